//! The operator applied to a density with no matrix.
//!
//! Values are packed so that one loop, on four lines at a time, serves every axis. Each element of
//! the first axis has a slab of its own, with both of its end planes, which one thread keeps in its
//! cache. Along the last axis the first nodes of all elements come first, then their second nodes,
//! and so on.

use super::element::{DEGREE, ELEMENT, NODES, Values};
use super::mesh::{Axis, Mesh};
use super::operator::{DAMPING, Operator};
use crate::math::linalg::{add_scaled, share};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x4};
use std::array::from_fn;

const LANES: usize = 4;
/// The nodes of an element up to its middle.
const HALF: usize = NODES.div_ceil(2);

/// The array of `$body` for each node of an element, written out so that it stays in registers.
macro_rules! nodes {
    ($j:ident => $body:expr) => {
        nodes!($j => $body; 0 1 2 3 4 5 6)
    };
    ($j:ident => $body:expr; $($node:literal)*) => {
        [$({
            let $j: usize = $node;
            $body
        }),*]
    };
}

/// An element is its own mirror image, so its matrices act on even and odd parts apart, which halves
/// the work. These are the sums of mirrored values, the middle one, and their differences.
#[inline(always)]
fn fold<S: Simd>([a, b, c, d, e, f, g]: [f64x4<S>; NODES]) -> [f64x4<S>; NODES] {
    [a + g, b + f, c + e, d, a - g, b - f, c - e]
}

/// The upper rows of an element's matrices, over their nodes' weights, to act on what [`fold`] gives.
struct Folded {
    weak_slopes: [Values; HALF],
    stiffness: [Values; HALF],
    damping: [f64; HALF],
    highest: Values,
}

impl Folded {
    fn new() -> Self {
        let element = &*ELEMENT;
        let rows = |matrix: &[Values; NODES]| {
            from_fn(|i| {
                let row = matrix[i].map(|entry| 0.5 * entry / element.weights[i]);
                from_fn(|j| match j.checked_sub(HALF) {
                    None => row[j] + row[DEGREE - j],
                    Some(j) => row[j] - row[DEGREE - j],
                })
            })
        };
        Self {
            weak_slopes: rows(&element.weak_slopes),
            stiffness: rows(&element.stiffness),
            damping: from_fn(|i| -DAMPING * element.highest[0][i] / element.weights[i]),
            highest: element.highest[0],
        }
    }
}

/// How the elements along one axis lie in a slab.
struct Direction {
    /// From an element's first node to each of its nodes.
    offsets: [usize; NODES],
    /// What turns integrals into rates at the first node, within and at the last: for each element,
    /// or along the last axis for each four. Lanes beyond the last element have zeros.
    scales: Vec<[[f64; LANES]; 3]>,
}

impl Direction {
    fn new(axis: &Axis, offsets: [usize; NODES], is_last: bool) -> Self {
        let (count, end) = (axis.elements(), ELEMENT.weights[0]);
        let scale = |e: usize, part: usize| match part {
            _ if e >= count => 0.0,
            1 => axis.width(e).recip(),
            _ => end / axis.weights[(e + part / 2) * DEGREE],
        };
        let step = usize::from(is_last);
        let scales = (0..count)
            .step_by(LANES.pow(step as u32))
            .map(|e| from_fn(|part| from_fn(|lane| scale(e + step * lane, part))));
        Self {
            offsets,
            scales: scales.collect(),
        }
    }
}

/// Lines through one element each, whose first nodes lie side by side in a slab.
struct Run {
    axis: usize,
    start: usize,
    vectors: usize,
    /// Of the middle axis.
    element: usize,
}

/// One slab of what acts along one axis.
struct Coefficients<'a> {
    drift: &'a [f64],
    /// At each node, or one number for all.
    diffusion: &'a [f64],
    /// The flux that comes from slopes along the other axes, if there is any.
    mixed: Option<&'a [f64]>,
}

/// An operator's coefficients, packed. Stencils of different times can be blended.
#[derive(Clone)]
pub(super) struct Stencil {
    /// For each axis, the drift and the diffusion.
    axes: Vec<[Vec<f64>; 2]>,
    mixed: Vec<([usize; 2], Vec<f64>)>,
    outflow: Vec<(usize, f64)>,
    pinned: Vec<usize>,
}

impl Stencil {
    /// Becomes the sum of `parts` times their `shares`. The surface stays as it is.
    pub fn blend(&mut self, parts: [&Self; 3], shares: [f64; 3]) {
        let blend = |out: &mut [f64], [a, b, c]: [&[f64]; 3]| {
            for (((out, a), b), c) in out.iter_mut().zip(a).zip(b).zip(c) {
                *out = shares[0] * a + shares[1] * b + shares[2] * c;
            }
        };
        for (k, own) in self.axes.as_flattened_mut().iter_mut().enumerate() {
            blend(own, parts.map(|part| &part.axes.as_flattened()[k][..]));
        }
        for (k, (_, own)) in self.mixed.iter_mut().enumerate() {
            blend(own, parts.map(|part| &part.mixed[k].1[..]));
        }
    }
}

/// What applies stencils on one mesh.
pub(super) struct Sweeper {
    mesh: Mesh,
    folded: Folded,
    /// The place in a row of each node of the last axis.
    columns: Vec<usize>,
    /// The packed lengths of a row, a plane and a slab.
    pitch: usize,
    plane: usize,
    slab: usize,
    slabs: usize,
    directions: Vec<Direction>,
    /// In the order of their starts.
    runs: Vec<Run>,
    /// The two places of each node on a periodic seam, and the first one's share of its volume.
    seams: Vec<([usize; 2], f64)>,
}

impl Sweeper {
    pub fn new(mesh: &Mesh) -> Self {
        let (dim, last) = (mesh.dim(), mesh.dim() - 1);
        let count = mesh.axes[last].elements();
        let column = |e: usize, j: usize| match j % DEGREE {
            0 => e + j / DEGREE,
            _ => j * count + 1 + e,
        };
        let pitch = (column(0, DEGREE - 1) + count.next_multiple_of(LANES)).next_multiple_of(LANES);
        let rows = if dim == 3 {
            mesh.axes[1].nodes.len()
        } else {
            1
        };
        let (plane, planes) = (rows * pitch, if dim == 1 { 1 } else { NODES });
        let directions = mesh.axes.iter().enumerate().map(|(k, axis)| {
            let offsets = from_fn(|j| match k {
                _ if k == last => column(0, j),
                0 => j * plane,
                _ => j * pitch,
            });
            Direction::new(axis, offsets, k == last)
        });
        let run = |axis, start, length: usize, element| Run {
            axis,
            start,
            vectors: length.div_ceil(LANES),
            element,
        };
        let mut runs = Vec::from_iter((dim > 1).then(|| run(0, 0, plane, 0)));
        for (start, row) in (0..planes * rows).map(|at| (at * pitch, at % rows)) {
            runs.push(run(last, start, count, 0));
            if row.is_multiple_of(DEGREE) && row + 1 < rows {
                runs.push(run(1, start, pitch, row / DEGREE));
            }
        }
        let mut sweeper = Self {
            mesh: mesh.clone(),
            folded: Folded::new(),
            columns: (0..=count * DEGREE)
                .map(|i| column(i / DEGREE, i % DEGREE))
                .collect(),
            pitch,
            plane,
            slab: planes * plane,
            slabs: if dim == 1 { 1 } else { mesh.axes[0].elements() },
            directions: directions.collect(),
            runs,
            seams: Vec::new(),
        };
        for (k, axis) in mesh.axes.iter().enumerate() {
            let end = axis.nodes.len() - 1;
            let share = axis.weights[0] / (axis.weights[0] + axis.weights[end]);
            for first in mesh.lines(k).take_while(|_| axis.range.is_periodic()) {
                let places = [first, first + end * mesh.stride(k)].map(|node| sweeper.place(node));
                sweeper.seams.push((places, share));
            }
        }
        sweeper
    }

    /// The length of a packed array.
    pub fn len(&self) -> usize {
        self.slabs * self.slab
    }

    /// Where a node is packed. One that two slabs share counts as the later one's.
    fn place(&self, node: usize) -> usize {
        let start = node / self.columns.len() * self.pitch;
        let slab = (start / (DEGREE * self.plane)).min(self.slabs - 1);
        start + slab * self.plane + self.columns[node % self.columns.len()]
    }

    /// Gives the last plane of each slab the values of the next one's first.
    fn copy_shared_planes(&self, packed: &mut [f64]) {
        for start in (1..self.slabs).map(|slab| slab * self.slab) {
            packed.copy_within(start..start + self.plane, start - self.plane);
        }
    }

    /// Writes the nodes' `values` into `packed`, whose padding must be zero.
    pub fn pack_into(&self, values: &[f64], packed: &mut [f64]) {
        for (row, values) in values.chunks(self.columns.len()).enumerate() {
            let row = &mut packed[self.place(row * values.len())..];
            (self.columns.iter().zip(values)).for_each(|(&column, &value)| row[column] = value);
        }
        self.copy_shared_planes(packed);
    }

    pub fn pack(&self, values: &[f64]) -> Vec<f64> {
        let mut packed = vec![0.0; self.len()];
        self.pack_into(values, &mut packed);
        packed
    }

    pub fn unpack(&self, packed: &[f64]) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.mesh.len());
        while values.len() < self.mesh.len() {
            let row = &packed[self.place(values.len())..];
            values.extend(self.columns.iter().map(|&column| row[column]));
        }
        values
    }

    /// With `is_uniform`, the diffusion is the same at every node.
    pub fn stencil(&self, operator: &Operator, is_uniform: bool) -> Stencil {
        let axes = operator.drift.iter().enumerate().map(|(k, drift)| {
            let diffusion = match operator.diagonal(k) {
                Some(values) if !is_uniform => self.pack(values),
                values => vec![values.map_or(0.0, |values| values[0])],
            };
            [self.pack(drift), diffusion]
        });
        let mixed = operator.mirrored().filter(|([i, j], _)| i != j);
        Stencil {
            axes: axes.collect(),
            mixed: mixed
                .map(|(entry, values)| (entry, values.to_vec()))
                .collect(),
            outflow: (operator.outflow.iter())
                .map(|&(node, rate)| (self.place(node), rate))
                .collect(),
            pinned: (operator.pinned.iter().map(|&node| self.place(node))).collect(),
        }
    }

    /// Adds to `out` the weak form on a `run` of slab number `index`, times `step`.
    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        (run, index, step): (&Run, usize, f64),
        on: &Coefficients<'_>,
        density: &[f64],
        out: &mut [f64],
    ) {
        let (
            &Direction {
                offsets,
                ref scales,
            },
            folded,
        ) = (&self.directions[run.axis], &self.folded);
        let (first, stride) = match run.axis {
            axis if axis + 1 == self.directions.len() => (0, 1),
            0 => (index, 0),
            _ => (run.element, 0),
        };
        let span = offsets[DEGREE].max(offsets[DEGREE - 1]) + LANES;
        // Checked here, the bounds need no check in the loop.
        nodes!(j => assert!(offsets[j] <= span && span - offsets[j] >= LANES));
        for vector in 0..run.vectors {
            let at = run.start + vector * LANES;
            macro_rules! load {
                ($values:expr) => {{
                    let window = &$values[at..][..span];
                    nodes!(j => f64x4::from_slice(simd, &window[offsets[j]..][..LANES]))
                }};
            }
            let scales = &scales[first + stride * vector];
            let [left, within, right] = nodes!(i => f64x4::from_slice(simd, &scales[i]); 0 1 2);
            let (rho, b) = (load!(density), load!(on.drift));
            let speed = nodes!(j => b[j].abs());
            let speed = (speed[0].max(speed[1]).max(speed[2].max(speed[3])))
                .max(speed[4].max(speed[5]).max(speed[6]));
            let mut flux = nodes!(j => rho[j] * b[j]);
            if let Some(mixed) = on.mixed {
                let mixed = load!(mixed);
                flux = nodes!(j => flux[j] + mixed[j]);
            }
            let (flux, parts) = (fold(flux), fold(rho));
            let spread = if let &[d] = on.diffusion {
                let factor = within * -d;
                nodes!(j => parts[j] * factor)
            } else {
                let d = load!(on.diffusion);
                fold(nodes!(j => rho[j] * d[j] * -within))
            };
            // `$sum` plus some entries of `$row` times those of `$parts`.
            macro_rules! dot {
                ($sum:expr, $row:expr, $parts:expr; $($j:literal)*) => {{
                    let sum = $sum;
                    $(let sum = $parts[$j].mul_add(f64x4::splat(simd, $row[$j]), sum);)*
                    sum
                }};
            }
            let top = speed * dot!(parts[0] * folded.highest[0], folded.highest, parts; 1 2 3);
            let (weak, stiff) = (&folded.weak_slopes, &folded.stiffness);
            let even = nodes!(i => {
                let sum = dot!(top * folded.damping[i], stiff[i], spread; 0 1 2 3);
                dot!(sum, weak[i], flux; 4 5 6)
            }; 0 1 2 3);
            let odd = nodes!(i => {
                let sum = dot!(flux[0] * weak[i][0], weak[i], flux; 1 2 3);
                dot!(sum, stiff[i], spread; 4 5 6)
            }; 0 1 2);
            let [left, within, right] = [left * step, within * step, right * step];
            let window = &mut out[at..][..span];
            let terms = [
                (even[0] + odd[0], left),
                (even[1] + odd[1], within),
                (even[2] + odd[2], within),
                (even[3], within),
                (even[2] - odd[2], within),
                (even[1] - odd[1], within),
                (even[0] - odd[0], right),
            ];
            nodes!(j => {
                let (sums, (term, scale)) = (&mut window[offsets[j]..][..LANES], terms[j]);
                term.mul_add(scale, f64x4::from_slice(simd, sums)).store_slice(sums);
            });
        }
    }

    /// For each axis, the flux that comes from slopes along the others, if there is any.
    fn mixed_fluxes(&self, stencil: &Stencil, density: &[f64]) -> Vec<Option<Vec<f64>>> {
        let mut fluxes = vec![None; self.directions.len()];
        for &([i, j], ref d) in &stencil.mixed {
            let mut spread = self.unpack(density);
            spread.iter_mut().zip(d).for_each(|(rho, d)| *rho *= d);
            let sum = fluxes[i].get_or_insert_with(|| vec![0.0; density.len()]);
            add_scaled(sum, -1.0, &self.pack(&self.mesh.slope(j, &spread)));
        }
        fluxes
    }

    /// Overwrites `out` with `base` plus `step` times the derivative of `density` in time. All
    /// three are packed.
    pub fn apply(
        &self,
        stencil: &Stencil,
        step: f64,
        [base, density]: [&[f64]; 2],
        out: &mut [f64],
    ) {
        let (mixed, level) = (self.mixed_fluxes(stencil, density), Level::new());
        let work = 32 * density.len();
        share(
            out.chunks_mut(self.slab).enumerate(),
            work,
            |(index, out)| {
                let start = index * self.slab;
                // A shared plane gets only what flows along the first axis.
                let own = self.slab - usize::from(index + 1 < self.slabs) * self.plane;
                out[..own].copy_from_slice(&base[start..][..own]);
                out[own..].fill(0.0);
                let density = &density[start..];
                dispatch!(level, simd => for run in self.runs.iter().take_while(|run| run.start < own) {
                    let [drift, diffusion] = &stencil.axes[run.axis];
                    let on = Coefficients {
                        drift: &drift[start..],
                        diffusion: diffusion.get(start..).unwrap_or(diffusion),
                        mixed: mixed[run.axis].as_ref().map(|flux| &flux[start..]),
                    };
                    self.sweep(simd, (run, index, step), &on, density, out);
                });
            },
        );
        for start in (1..self.slabs).map(|slab| slab * self.slab) {
            let (before, after) = out.split_at_mut(start);
            add_scaled(&mut after[..self.plane], 1.0, &before[start - self.plane..]);
        }
        for &(place, rate) in &stencil.outflow {
            out[place] -= step * rate * density[place];
        }
        for &([a, b], share) in &self.seams {
            out[a] = share * out[a] + (1.0 - share) * out[b];
            out[b] = out[a];
        }
        stencil.pinned.iter().for_each(|&place| out[place] = 0.0);
        self.copy_shared_planes(out);
    }
}
