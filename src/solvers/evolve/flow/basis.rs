//! The functions that each coordinate's score is a sum of.
//!
//! They are the score of the Gaussian with the same moments; products of Chebyshev polynomials in
//! the coordinate and its neighbours, continued as straight lines beyond the mass; the same in the
//! coordinate and its innovation, which is what a straight line through all others misses of it; and
//! for identical particles, sums over the others of a displacement times a function of distance.
//! Identical particles share their coefficients, so relabelling them relabels the score.
//!
//! In up to three variables, [`Ridges`] take the place of all these.

use super::ridges::{self, Lanes, Ridges};
use crate::compute::expression::{BATCH, Register};
use crate::math::linalg::{Matrix, add_scaled};
use fearless_simd::{Level, dispatch};
use std::ops::Range;

/// Degrees up to eleven follow a double well as it forms.
const ORDERS: usize = 12;
/// The most products for a coordinate: degree eight in two variables.
const MOST_PRODUCTS: usize = 45;
/// The functions of distance, each of which reaches half as far, squared, as the one before.
const RADII: usize = 6;
/// The degrees in a coordinate and in its innovation. They follow a pull towards a crowd.
#[rustfmt::skip]
const INNOVATIONS: [[usize; 2]; 13] = [
    [0, 2], [1, 1], [0, 3], [2, 1], [1, 2], [0, 4], [3, 1], [2, 2], [0, 5], [4, 1], [0, 6], [0, 7], [0, 9],
];
/// The reach of an innovation's polynomials, in its standard deviations.
const INNOVATION_REACH: f64 = 3.5;
/// What a function's squared coefficient costs, as a share of its mean square. That keeps apart
/// functions that are almost the same.
const PENALTY: f64 = 1e-6;
/// The Gaussian's score and the innovation may be almost the coordinate itself. Large terms that
/// cancel in each fit would not between two, so theirs cost more.
const HIGH_PENALTY: f64 = 1e-3;

type Visit<'a> = dyn FnMut(usize, usize, [&[Lanes]; 2]) + 'a;
const ZERO: Lanes = [0.0; BATCH];

/// `out[lane] = body` for each lane, in a form that the compiler makes vectors of.
macro_rules! lanes {
    ($out:expr, $lane:ident => $body:expr) => {{
        let out: &mut Lanes = &mut $out;
        for ($lane, out) in out.iter_mut().enumerate() {
            *out = $body;
        }
    }};
}

/// The numbers that make a score at one time, end to end, so that two times are easily blended.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Mean,
    /// The precision, or for ridges the matrix that whitens.
    Shape,
    /// The middle of the mass along each coordinate of a particle.
    Middle,
    /// Half of its width.
    Reach,
    Coefficients,
    /// The multiple of `D⁻¹b` that is added. That is the whole score in equilibrium.
    Drift,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Basis {
    pub particles: usize,
    /// For each coordinate of a particle.
    pub neighbours: Vec<Vec<usize>>,
    /// The coordinates of a particle in which distance is measured.
    pub places: Vec<usize>,
    /// For each coordinate of a particle, simplest first: the rows of the table of polynomials
    /// that each product multiplies. The first is the coordinate's own.
    products: Vec<Vec<[usize; 3]>>,
    pub ridges: Option<Ridges>,
}

fn products(own: usize, neighbours: &[usize]) -> Vec<[usize; 3]> {
    let mut all = Vec::new();
    for cost in 0..ORDERS {
        let mut level = vec![[own * ORDERS + cost, 0, 0]];
        for (at, &j) in neighbours.iter().enumerate() {
            for b in 1..=cost {
                level.push([own * ORDERS + cost - b, j * ORDERS + b, 0]);
                // A product of two neighbours counts as one degree more.
                for (&l, c) in neighbours[..at]
                    .iter()
                    .flat_map(|l| (1..cost - b).map(move |c| (l, c)))
                {
                    level.push([
                        own * ORDERS + cost - 1 - b - c,
                        j * ORDERS + b,
                        l * ORDERS + c,
                    ]);
                }
            }
        }
        match all.len() + level.len() <= MOST_PRODUCTS {
            true => all.extend(level),
            false if cost < 8 => all.push(level[0]),
            false => break,
        }
    }
    all
}

/// Chebyshev's polynomials of `(x - middle) / reach` and their slopes in that.
#[inline(always)]
fn polynomials(x: &Lanes, [middle, reach]: [f64; 2], values: &mut [Lanes], slopes: &mut [Lanes]) {
    let (mut z, mut within, scale) = (ZERO, ZERO, reach.recip());
    lanes!(z, i => (x[i] - middle) * scale);
    lanes!(within, i => z[i].clamp(-1.0, 1.0));
    (values[0], slopes[0], values[1], slopes[1]) = ([1.0; BATCH], ZERO, within, [1.0; BATCH]);
    for n in 2..ORDERS {
        let ((v, value), (s, slope)) = (values.split_at_mut(n), slopes.split_at_mut(n));
        let (v1, v2, s1, s2) = (&v[n - 1], &v[n - 2], &s[n - 1], &s[n - 2]);
        lanes!(value[0], i => 2.0 * within[i] * v1[i] - v2[i]);
        lanes!(slope[0], i => 2.0 * (v1[i] + within[i] * s1[i]) - s2[i]);
    }
    for (value, slope) in values.iter_mut().zip(slopes) {
        for i in 0..BATCH {
            value[i] += slope[i] * (z[i] - within[i]);
        }
    }
}

impl Basis {
    pub fn new(particles: usize, neighbours: Vec<Vec<usize>>, places: Vec<usize>) -> Self {
        let products = neighbours
            .iter()
            .enumerate()
            .map(|(own, others)| products(own, others))
            .collect();
        let is_small = particles == 1 && (1..=ridges::MAX_DIM).contains(&neighbours.len());
        Self {
            ridges: is_small.then(|| Ridges::new(neighbours.len())),
            particles,
            neighbours,
            places,
            products,
        }
    }

    /// The coordinates of a particle.
    pub fn width(&self) -> usize {
        self.products.len()
    }

    pub fn dim(&self) -> usize {
        self.width() * self.particles
    }

    fn radii(&self) -> usize {
        if self.particles > 1 { RADII } else { 0 }
    }

    fn innovations(&self, coordinate: usize) -> &[[usize; 2]] {
        let is_alone = self.particles == 1 && self.neighbours[coordinate].is_empty();
        if is_alone { &[] } else { &INNOVATIONS }
    }

    /// The number of functions for a coordinate of a particle.
    pub fn size(&self, c: usize) -> usize {
        let local = 1 + self.products[c].len() + self.radii() + self.innovations(c).len();
        self.ridges.as_ref().map_or(local, Ridges::len)
    }

    /// What the squared coefficient of one of those functions costs.
    pub fn penalty(&self, coordinate: usize, function: usize) -> f64 {
        let is_innovation = function + self.innovations(coordinate).len() >= self.size(coordinate);
        match self.ridges.is_none() && (function == 0 || is_innovation) {
            true => HIGH_PENALTY,
            false => PENALTY,
        }
    }

    pub fn range(&self, part: Part) -> Range<usize> {
        let (dim, width) = (self.dim(), self.width());
        let lengths = [
            dim,
            dim * dim,
            width,
            width,
            (0..width).map(|c| self.size(c)).sum(),
            1,
        ];
        let start = lengths[..part as usize].iter().sum();
        start..start + lengths[part as usize]
    }

    /// For each coordinate and radius, the sum over the other particles, and its slope.
    #[inline(always)]
    fn pair_sums(&self, x: &[Register], reach: &[f64], has_slopes: bool, sums: &mut [[Lanes; 2]]) {
        let width = self.width();
        let scale = self.places.len() as f64
            / self
                .places
                .iter()
                .map(|&c| reach[c] * reach[c])
                .sum::<f64>();
        sums.fill([ZERO; 2]);
        let (mut base, mut gap, mut bend, mut powers) = (ZERO, ZERO, ZERO, [ZERO; RADII]);
        for a in (0..x.len()).step_by(width) {
            for b in (0..a).step_by(width) {
                let mut sum = [1.0; BATCH];
                for &c in &self.places {
                    let (own, other) = (&x[a + c].0, &x[b + c].0);
                    for i in 0..BATCH {
                        sum[i] += scale * (own[i] - other[i]) * (own[i] - other[i]);
                    }
                }
                lanes!(base, i => 1.0 / sum[i]);
                let mut last = &base;
                for power in &mut powers {
                    lanes!(*power, i => last[i] * last[i]);
                    last = power;
                }
                for (c, reach) in reach.iter().enumerate() {
                    let (own, other, unit) = (&x[a + c].0, &x[b + c].0, reach.recip());
                    let pull = if self.places.contains(&c) {
                        2.0 * scale * reach * reach
                    } else {
                        0.0
                    };
                    lanes!(gap, i => (own[i] - other[i]) * unit);
                    lanes!(bend, i => pull * gap[i] * gap[i] * base[i]);
                    let (before, after) = sums.split_at_mut(a * RADII);
                    let each = after[c * RADII..]
                        .iter_mut()
                        .zip(&mut before[(b + c) * RADII..]);
                    for (m, ((own, other), power)) in each.zip(&powers).enumerate() {
                        let exponent = f64::from(2_u32 << m);
                        for i in 0..BATCH {
                            own[0][i] += gap[i] * power[i];
                            other[0][i] -= gap[i] * power[i];
                        }
                        if has_slopes {
                            for i in 0..BATCH {
                                let slope = power[i] * (1.0 - exponent * bend[i]);
                                own[1][i] += slope;
                                other[1][i] += slope;
                            }
                        }
                    }
                }
            }
        }
    }

    /// Each row less the mean, times the matrix of [`Part::Shape`].
    fn shaped(&self, numbers: &[f64], points: &Matrix) -> Matrix {
        let (dim, mut centred) = (self.dim(), points.clone());
        centred.shift_rows(-1.0, &numbers[self.range(Part::Mean)]);
        let shape = faer::MatRef::from_row_major_slice(&numbers[self.range(Part::Shape)], dim, dim);
        Matrix::product(centred.view(), shape.transpose())
    }

    /// Calls `visit` for each batch of `points` and each coordinate, with the batch's first row,
    /// the coordinate, the functions' values, and their slopes per reach of that coordinate.
    pub fn each(&self, numbers: &[f64], points: &Matrix, visit: &mut Visit<'_>) {
        let Some(ridges) = &self.ridges else {
            return self.each_local(numbers, points, true, visit);
        };
        let (dim, white) = (self.dim(), self.shaped(numbers, points));
        let gradients = ridges.gradients(&numbers[self.range(Part::Shape)], dim);
        let [mut values, mut own, mut slopes] = [(); 3].map(|()| vec![ZERO; ridges.len()]);
        let mut z = [Register::ZERO; ridges::MAX_DIM];
        for first in (0..points.height()).step_by(BATCH) {
            Register::gather(&mut z[..dim], &white.values[first * dim..]);
            ridges.fill(&z, &mut values, &mut own);
            for (k, reach) in numbers[self.range(Part::Reach)].iter().enumerate() {
                for ((slope, own), gradient) in slopes.iter_mut().zip(&own).zip(gradients.rows()) {
                    let scale = reach * gradient[k];
                    lanes!(*slope, i => scale * own[i]);
                }
                visit(first, k, [&values, &slopes]);
            }
        }
    }

    /// [`Basis::each`] with no ridges. Unless it `has_slopes`, those are meaningless.
    fn each_local(
        &self,
        numbers: &[f64],
        points: &Matrix,
        has_slopes: bool,
        visit: &mut Visit<'_>,
    ) {
        let (dim, width, radii) = (self.dim(), self.width(), self.radii());
        let [middle, reach, precision] =
            [Part::Middle, Part::Reach, Part::Shape].map(|part| &numbers[self.range(part)]);
        let pulls = self.shaped(numbers, points);
        let [mut x, mut pull] = [(); 2].map(|()| vec![Register::ZERO; dim]);
        let [mut table, mut table_slopes] = [(); 2].map(|()| vec![ZERO; width * ORDERS]);
        let [mut new, mut new_slopes] = [[ZERO; ORDERS]; 2];
        let most = (0..width).map(|c| self.size(c)).max().unwrap_or(0);
        let [mut values, mut slopes] = [(); 2].map(|()| vec![ZERO; most]);
        let mut sums = vec![[ZERO; 2]; dim * radii];
        dispatch!(Level::new(), _simd => for first in (0..points.height()).step_by(BATCH) {
            Register::gather(&mut x, &points.values[first * dim..]);
            Register::gather(&mut pull, &pulls.values[first * dim..]);
            if radii > 0 {
                self.pair_sums(&x, reach, has_slopes, &mut sums);
            }
            for particle in (0..dim).step_by(width) {
                let rows = (table.as_chunks_mut::<ORDERS>().0.iter_mut()).zip(table_slopes.as_chunks_mut::<ORDERS>().0);
                for (c, (values, slopes)) in rows.enumerate() {
                    polynomials(&x[particle + c].0, [middle[c], reach[c]], values, slopes);
                }
                for (c, products) in self.products.iter().enumerate() {
                    let (k, reach) = (particle + c, reach[c]);
                    let (pull, stiffness) = (&pull[k].0, precision[k * (dim + 1)]);
                    lanes!(values[0], i => -reach * pull[i]);
                    slopes[0] = [-reach * reach * stiffness; BATCH];
                    for ((&[a, b, c], value), slope) in products.iter().zip(&mut values[1..]).zip(&mut slopes[1..]) {
                        let (own, own_slope, b, c) = (&table[a], &table_slopes[a], &table[b], &table[c]);
                        lanes!(*value, i => own[i] * (b[i] * c[i]));
                        if has_slopes {
                            lanes!(*slope, i => own_slope[i] * (b[i] * c[i]));
                        }
                    }
                    let mut size = 1 + products.len();
                    for [value, slope] in &sums[k * radii..][..radii] {
                        (values[size], slopes[size]) = (*value, *slope);
                        size += 1;
                    }
                    // The pull is the innovation over its variance, which is one over the stiffness.
                    let (innovations, span) = (self.innovations(c), INNOVATION_REACH * stiffness.sqrt());
                    if !innovations.is_empty() {
                        polynomials(pull, [0.0, span], &mut new, &mut new_slopes);
                    }
                    let rate = reach * stiffness / span;
                    for &[a, b] in innovations {
                        let (own, own_slope) = (&table[c * ORDERS + a], &table_slopes[c * ORDERS + a]);
                        let (new, new_slope) = (&new[b], &new_slopes[b]);
                        lanes!(values[size], i => own[i] * new[i]);
                        if has_slopes {
                            lanes!(slopes[size], i => own_slope[i] * new[i] + rate * own[i] * new_slope[i]);
                        }
                        size += 1;
                    }
                    visit(first, k, [&values[..size], &slopes[..size]]);
                }
            }
        });
    }

    /// The functions' part of the score at each point, and the sum of its slopes along their own axes
    /// times `weights`, if any are given.
    pub fn score(&self, numbers: &[f64], points: &Matrix, weights: &[f64]) -> (Matrix, Vec<f64>) {
        let (dim, width, level) = (self.dim(), self.width(), Level::new());
        let [reach, mut rest] =
            [Part::Reach, Part::Coefficients].map(|part| &numbers[self.range(part)]);
        let coefficients: Vec<_> = (0..width)
            .filter_map(|c| rest.split_off(..self.size(c)))
            .collect();
        let (mut score, has_slopes) = (Matrix::zeros(points.height(), dim), !weights.is_empty());
        let mut divergence = vec![0.0; points.height()];
        if let Some(ridges) = &self.ridges {
            let gradients = ridges.gradients(&numbers[self.range(Part::Shape)], dim);
            let shares = gradients.rows().enumerate().map(|(m, gradient)| {
                let mut shares = [0.0; 4];
                (0..dim).for_each(|k| shares[k] = coefficients[k][m] / reach[k]);
                shares[3] = (weights.iter().zip(gradient).zip(shares))
                    .map(|((w, g), s)| w * g * s)
                    .sum();
                shares
            });
            let (shares, white) = (Vec::from_iter(shares), self.shaped(numbers, points));
            let mut z = [Register::ZERO; ridges::MAX_DIM];
            for (batch, divergence) in divergence.chunks_mut(BATCH).enumerate() {
                Register::gather(&mut z[..dim], &white.values[batch * BATCH * dim..]);
                let sums = ridges.sums(&z, &shares, has_slopes);
                Register::scatter(&sums[..dim], &mut score.values[batch * BATCH * dim..]);
                divergence.copy_from_slice(&sums[3].0[..divergence.len()]);
            }
            return (score, divergence);
        }
        self.each_local(numbers, points, has_slopes, &mut |first, k, functions| {
            let (mut sums, reach) = ([ZERO; 2], reach[k % width]);
            dispatch!(level, _simd => for (out, functions) in sums.iter_mut().zip(functions).take(1 + usize::from(has_slopes)) {
                let mut sum = ZERO;
                for (function, coefficient) in functions.iter().zip(coefficients[k % width]) {
                    for i in 0..BATCH {
                        sum[i] += coefficient * function[i];
                    }
                }
                *out = sum;
            });
            let (unit, column) = (reach.recip(), score.values[first * dim + k..].iter_mut());
            (column.step_by(dim).zip(&sums[0])).for_each(|(s, sum)| *s = unit * sum);
            if has_slopes {
                add_scaled(&mut divergence[first..], weights[k] * unit * unit, &sums[1]);
            }
        });
        (score, divergence)
    }
}
