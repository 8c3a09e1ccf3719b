//! Functions for the score in up to three variables: smooth steps across the whitened cloud.
//!
//! They turn and stretch with the cloud, so they follow a thin, curved sheet in any direction.

use crate::compute::expression::{BATCH, Register};
use crate::math::linalg::{Matrix, dot};
use crate::solvers::evolve::gaussian::standard_normals;
use fearless_simd::{Level, dispatch};

pub(super) const MAX_DIM: usize = 3;
/// The steps in one, two and three variables.
const COUNTS: [usize; MAX_DIM] = [20, 64, 112];
/// One over the half width of the first step and of the last, in standard deviations.
const GAINS: [f64; 2] = [0.25, 0.9];
/// The scatter of the steps' middles, in standard deviations.
const SCATTER: f64 = 1.4;

pub(super) type Lanes = [f64; BATCH];

/// A step from -1 to 1 with two continuous derivatives, and its slope.
#[inline(always)]
fn step(z: f64) -> [f64; 2] {
    let z = z.clamp(-1.0, 1.0);
    let (square, rest) = (z * z, 1.0 - z * z);
    [
        z * (1.875 + square * (0.375 * square - 1.25)),
        1.875 * rest * rest,
    ]
}

/// A function of `direction · z + offset`, where `z` is a whitened point.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Ridge {
    direction: [f64; MAX_DIM],
    offset: f64,
    /// Otherwise it is that sum itself.
    is_step: bool,
}

/// The constant, the coordinates, and then steps from the gentlest to the sharpest.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Ridges(Vec<Ridge>);

impl Ridges {
    pub fn new(dim: usize) -> Self {
        let straight = (0..=dim).map(|k| Ridge {
            direction: std::array::from_fn(|j| f64::from(j + 1 == k)),
            offset: f64::from(k == 0),
            is_step: false,
        });
        let (count, normals) = (
            COUNTS[dim - 1],
            standard_normals(COUNTS[dim - 1], dim + 1, 0),
        );
        let steps = normals.rows().enumerate().map(|(m, row)| {
            let gain = GAINS[0] * (GAINS[1] / GAINS[0]).powf(m as f64 / count as f64);
            let scale = gain / dot(&row[1..], &row[1..]).sqrt();
            Ridge {
                direction: std::array::from_fn(|j| row.get(j + 1).map_or(0.0, |x| scale * x)),
                offset: gain * SCATTER * row[0],
                is_step: true,
            }
        });
        Self(straight.chain(steps).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// For each function, the slope of its argument along each axis, given the `whitening`.
    pub fn gradients(&self, whitening: &[f64], dim: usize) -> Matrix {
        Matrix::from_fn(self.len(), dim, |m, k| {
            (0..dim)
                .map(|j| self.0[m].direction[j] * whitening[j * dim + k])
                .sum()
        })
    }

    /// Each function's value and slope at a batch of whitened points.
    pub fn fill(&self, z: &[Register; MAX_DIM], values: &mut [Lanes], slopes: &mut [Lanes]) {
        dispatch!(Level::new(), _simd => for ((ridge, values), slopes) in self.0.iter().zip(values).zip(slopes) {
            ridge.each(z, #[inline(always)] |i, [value, slope]| (values[i], slopes[i]) = (value, slope));
        });
    }

    /// At a batch of whitened points, the sums of the values times each of the first three
    /// `weights` of their function, and if it `has_slopes`, of the slopes times the last.
    pub fn sums(
        &self,
        z: &[Register; MAX_DIM],
        weights: &[[f64; 4]],
        has_slopes: bool,
    ) -> [Register; 4] {
        dispatch!(Level::new(), _simd => {
            let [mut a, mut b, mut c, mut d] = [Register::ZERO; 4];
            for (ridge, &weights) in self.0.iter().zip(weights) {
                ridge.each(z, #[inline(always)] |i, [value, slope]| {
                    a.0[i] += weights[0] * value;
                    b.0[i] += weights[1] * value;
                    c.0[i] += weights[2] * value;
                    if has_slopes {
                        d.0[i] += weights[3] * slope;
                    }
                });
            }
            [a, b, c, d]
        })
    }
}

impl Ridge {
    #[inline(always)]
    fn each(self, [x, y, z]: &[Register; MAX_DIM], mut visit: impl FnMut(usize, [f64; 2])) {
        let [a, b, c] = self.direction;
        let sum = |i: usize| a * x.0[i] + b * y.0[i] + (c * z.0[i] + self.offset);
        match self.is_step {
            true => {
                for i in 0..BATCH {
                    visit(i, step(sum(i)))
                }
            }
            false => {
                for i in 0..BATCH {
                    visit(i, [sum(i), 1.0])
                }
            }
        }
    }
}
