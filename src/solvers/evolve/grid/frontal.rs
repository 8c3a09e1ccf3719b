//! Solves `(1 - h L) x = y` directly, by nested dissection of the elements.
//!
//! Each element's matrix is dense. The nodes that only it touches are eliminated, what is left
//! joins its neighbour's, and so on up a tree. There is no pivoting: the symmetric part of the
//! matrix is the mass plus the diffusion.

use super::element::{DEGREE, NODES};
use super::mesh::Mesh;
use super::operator::{Layout, Operator};
use crate::math::linalg::{Matrix, add_scaled, dot, product};
use faer::{Accum, MatMut};
use fearless_simd::{Level, dispatch};
use std::ops::Range;

/// Pivots that are taken before the rest of the matrix is updated by one product.
const PANEL: usize = 16;
/// A part whose factors have more numbers than this has its halves factored side by side.
const SHARED: usize = 1 << 16;

enum Source {
    Element {
        widths: Vec<f64>,
        nodes: Vec<usize>,
        places: Vec<usize>,
    },
    Parts {
        /// Where the nodes that the two parts left go.
        places: [Vec<usize>; 2],
        /// The number of the second part's fronts.
        second: usize,
    },
}

struct Front {
    /// Those that are eliminated here come first.
    nodes: Vec<usize>,
    pivots: usize,
    source: Source,
}

impl Front {
    /// How many of [`Factors::numbers`] are its own.
    fn len(&self) -> usize {
        self.pivots * (2 * self.nodes.len() - self.pivots)
    }
}

/// The order of elimination on one mesh. Parts come before their whole.
pub(super) struct Dissection {
    fronts: Vec<Front>,
    /// The node that stands for each: itself, or across a seam its twin.
    twins: Vec<usize>,
}

impl Dissection {
    pub fn new(mesh: &Mesh) -> Self {
        let offsets = |k: usize| {
            let (axis, last) = (&mesh.axes[k], mesh.axes[k].nodes.len() - 1);
            let wrap = |i: usize| {
                if axis.range.is_periodic() {
                    i % last
                } else {
                    i
                }
            };
            (0..=last)
                .map(|i| (wrap(i) * mesh.stride(k)) as f64)
                .collect()
        };
        let twins = mesh
            .combine(0.0, offsets, |a, b| a + b)
            .into_iter()
            .map(|at| at as usize);
        let mut dissection = Self {
            fronts: Vec::new(),
            twins: twins.collect(),
        };
        let all: Vec<_> = mesh.axes.iter().map(|axis| 0..axis.elements()).collect();
        dissection.divide(mesh, &all, &mut vec![0; mesh.len()]);
        dissection
    }

    /// Adds the fronts of a box of elements, and gives the nodes that it leaves.
    fn divide(&mut self, mesh: &Mesh, part: &[Range<usize>], places: &mut [usize]) -> Vec<usize> {
        let longest = (0..part.len()).max_by_key(|&k| part[k].len()).unwrap_or(0);
        let Range { start, end } = part[longest];
        let (mut own, mut before) = (vec![0], 0);
        let lists = if end - start == 1 {
            for (k, range) in part.iter().enumerate() {
                let line = |at: usize| {
                    (0..NODES).map(move |i| at + (range.start * DEGREE + i) * mesh.stride(k))
                };
                own = own.into_iter().flat_map(line).collect();
            }
            [
                own.iter().map(|&node| self.twins[node]).collect(),
                Vec::new(),
            ]
        } else {
            [start..(start + end) / 2, (start + end) / 2..end].map(|half| {
                let mut part = part.to_vec();
                (part[longest], before) = (half, self.fronts.len());
                self.divide(mesh, &part, places)
            })
        };
        let is_within = |node: usize| {
            mesh.axes
                .iter()
                .zip(part)
                .enumerate()
                .all(|(k, (axis, range))| {
                    let (i, last) = (
                        node / mesh.stride(k) % axis.nodes.len(),
                        axis.nodes.len() - 1,
                    );
                    let is_end = i % last == 0
                        && (!axis.range.is_periodic() || range.len() == axis.elements());
                    is_end || range.start * DEGREE < i && i < range.end * DEGREE
                })
        };
        let mut nodes = lists.concat();
        nodes.sort_unstable();
        nodes.dedup();
        let (mut nodes, left): (Vec<_>, Vec<_>) =
            nodes.into_iter().partition(|&node| is_within(node));
        let pivots = nodes.len();
        nodes.extend(&left);
        nodes
            .iter()
            .enumerate()
            .for_each(|(place, &node)| places[node] = place);
        let [first, second] = lists.map(|list| list.iter().map(|&node| places[node]).collect());
        let source = match end - start {
            1 => Source::Element {
                widths: mesh
                    .axes
                    .iter()
                    .zip(part)
                    .map(|(axis, range)| axis.width(range.start))
                    .collect(),
                nodes: own,
                places: first,
            },
            _ => Source::Parts {
                places: [first, second],
                second: self.fronts.len() - before,
            },
        };
        self.fronts.push(Front {
            nodes,
            pivots,
            source,
        });
        left
    }

    /// The factors of `1 - step L`.
    pub fn factor(&self, layout: &Layout, operator: &Operator, step: f64) -> Factors {
        let mut diagonal = vec![0.0; self.twins.len()];
        (self.twins.iter().zip(&layout.volumes))
            .for_each(|(&node, volume)| diagonal[node] += volume);
        for &(node, rate) in &operator.outflow {
            diagonal[self.twins[node]] += step * rate * layout.volumes[node];
        }
        // An infinite pivot gives its node the value zero, and no effect on the others.
        operator
            .pinned
            .iter()
            .for_each(|&node| diagonal[self.twins[node]] = f64::INFINITY);
        let mut numbers = vec![0.0; self.fronts.iter().map(Front::len).sum()];
        factor_part(&self.fronts, (operator, step, &diagonal), &mut numbers);
        Factors { numbers, step }
    }

    /// `x`, where `(1 - step L) x` is `right`.
    pub fn solve(&self, layout: &Layout, factors: &Factors, right: &[f64]) -> Vec<f64> {
        let (mut x, mut local) = (vec![0.0; right.len()], Vec::new());
        for ((&node, volume), right) in self.twins.iter().zip(&layout.volumes).zip(right) {
            x[node] += volume * right;
        }
        let mut at = 0;
        dispatch!(Level::new(), _simd => {
            for front in &self.fronts {
                let (size, pivots, numbers) = (front.nodes.len(), front.pivots, &factors.numbers[at..]);
                local.clear();
                for (i, &node) in front.nodes.iter().enumerate() {
                    let known = i.min(pivots);
                    let row = &numbers[known * size + (i - known) * pivots..][..known];
                    x[node] -= dot(row, &local[..known]);
                    local.push(x[node]);
                }
                at += front.len();
            }
            for front in self.fronts.iter().rev() {
                at -= front.len();
                local.clear();
                local.extend(front.nodes.iter().map(|&node| x[node]));
                for i in (0..front.pivots).rev() {
                    let row = &factors.numbers[at + i * local.len()..][..local.len()];
                    local[i] = (local[i] - dot(&row[i + 1..], &local[i + 1..])) * row[i];
                    x[front.nodes[i]] = local[i];
                }
            }
        });
        self.twins.iter().map(|&node| x[node]).collect()
    }
}

pub(super) struct Factors {
    /// For each front, its pivots' rows and then the start of each other row.
    numbers: Vec<f64>,
    pub step: f64,
}

/// Writes the factors of a part's `fronts` into `numbers`, and gives the matrix of the nodes that it
/// leaves.
fn factor_part(
    mut fronts: &[Front],
    how @ (operator, step, diagonal): (&Operator, f64, &[f64]),
    mut numbers: &mut [f64],
) -> Vec<f64> {
    let mut remainders = Vec::new();
    if let [
        parts @ ..,
        Front {
            source: Source::Parts { second, .. },
            ..
        },
    ] = fronts
        && numbers.len() > SHARED
    {
        let halves = parts.split_at(parts.len() - second);
        let [first, second] = [halves.0, halves.1].map(|half| {
            let length = half.iter().map(Front::len).sum();
            let own = numbers.split_off_mut(..length).unwrap_or_default();
            move || factor_part(half, how, own)
        });
        let (first, second) = rayon::join(first, second);
        (remainders, fronts) = ([first, second].concat(), &fronts[parts.len()..]);
    }
    let mut matrix = Matrix::zeros(0, 1);
    for front @ Front {
        nodes,
        pivots,
        source,
    } in fronts
    {
        let size = nodes.len();
        matrix.width = size;
        matrix.values.clear();
        matrix.values.resize(size * size, 0.0);
        match source {
            Source::Element {
                widths,
                nodes,
                places,
            } => operator.add_element(widths, nodes, places, -step, &mut matrix),
            Source::Parts { places: parts, .. } => {
                for places in parts.iter().rev() {
                    let first = remainders.len() - places.len().pow(2);
                    for (&i, part) in places
                        .iter()
                        .zip(remainders[first..].chunks_exact(places.len()))
                    {
                        let row = &mut matrix.values[i * size..][..size];
                        places
                            .iter()
                            .zip(part)
                            .for_each(|(&j, value)| row[j] += value);
                    }
                    remainders.truncate(first);
                }
            }
        }
        (0..*pivots).for_each(|i| matrix.values[i * (size + 1)] += diagonal[nodes[i]]);
        eliminate(&mut matrix, *pivots);
        let own = numbers.split_off_mut(..front.len()).unwrap_or_default();
        let (upper, lower) = own.split_at_mut(pivots * size);
        upper.copy_from_slice(&matrix.values[..pivots * size]);
        for (i, row) in matrix.rows().skip(*pivots).enumerate() {
            lower[i * pivots..][..*pivots].copy_from_slice(&row[..*pivots]);
            remainders.extend_from_slice(&row[*pivots..]);
        }
    }
    remainders
}

/// Gaussian elimination of the first `pivots` unknowns, in place. Each pivot is left as its inverse.
fn eliminate(matrix: &mut Matrix, pivots: usize) {
    let size = matrix.width;
    for start in (0..pivots).step_by(PANEL) {
        let end = pivots.min(start + PANEL);
        // A few rows below the panel are not worth a product.
        let rows = if size - end < PANEL { size } else { end };
        for p in start..end {
            let (above, below) = matrix.values[..rows * size].split_at_mut((p + 1) * size);
            let (inverse, pivot) = above[p * size + p..].split_at_mut(1);
            inverse[0] = inverse[0].recip();
            for row in below.chunks_exact_mut(size) {
                row[p] *= inverse[0];
                let factor = -row[p];
                add_scaled(&mut row[p + 1..], factor, pivot);
            }
        }
        if rows == size {
            continue;
        }
        // The rows below are multiplied by the inverse of the panel's upper triangle.
        let (width, mut inverse) = (end - start, [[0.0; PANEL]; PANEL]);
        for p in (0..width).rev() {
            let (entries, mut row) = (&matrix.row(start + p)[start..end], [0.0; PANEL]);
            row[p] = 1.0;
            (p + 1..width).for_each(|q| add_scaled(&mut row, -entries[q], &inverse[q]));
            inverse[p] = row.map(|x| x * entries[p]);
        }
        dispatch!(Level::new(), _simd => for row in matrix.rows_mut().skip(end) {
            let mut sums = [0.0; PANEL];
            for (&entry, inverse) in row[start..end].iter().zip(&inverse) {
                add_scaled(&mut sums, entry, inverse);
            }
            row[start..end].copy_from_slice(&sums[..width]);
        });
        let all = MatMut::from_row_major_slice_mut(&mut matrix.values, size, size);
        let (_, upper, lower, rest) = all.split_at_mut(end, end);
        let (lower, upper) = (
            lower.as_ref().subcols(start, width),
            upper.as_ref().subrows(start, width),
        );
        product(rest, Accum::Add, -1.0, lower, upper);
    }
}
