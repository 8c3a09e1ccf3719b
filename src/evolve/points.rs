//! Low-discrepancy clouds that stand for the initial Gaussian.

use super::{Cloud, Error, Gaussian};
use crate::linalg::{Matrix, dot};
use rand::{RngExt, SeedableRng};
use std::f64::consts::{SQRT_2, TAU};
use std::ops::Range;

pub(crate) type Generator = rand_xoshiro::Xoshiro256PlusPlus;

/// What random numbers are drawn for. Each purpose has a stream of its own.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Fit = 1,
    Features,
    Passengers,
    Paths,
    Witness,
}

pub(crate) fn generator(seed: u64, purpose: Purpose) -> Generator {
    let mut generator = Generator::seed_from_u64(seed);
    (0..purpose as usize).for_each(|_| generator.long_jump());
    generator
}

/// The standard normal's quantile, to about seven digits.
fn quantile(p: f64) -> f64 {
    // Hastings's approximation, then one step of Newton's method.
    let tail = p.min(1.0 - p);
    let t = (-2.0 * tail.ln()).sqrt();
    let z = t
        - (2.515517 + t * (0.802853 + t * 0.010328))
            / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
    let z = z + (0.5 * libm::erfc(z / SQRT_2) - tail) * TAU.sqrt() * (0.5 * z * z).exp();
    z.copysign(p - 0.5)
}

/// Scrambled Sobol normals, whitened to a mean of exactly 0 and a covariance of exactly `I`.
/// `indices` must number more than `dim`, and end by 2¹⁶.
pub(crate) fn normals(indices: Range<usize>, dim: usize, seed: u64, purpose: Purpose) -> Matrix {
    const TABLE: usize = sobol_burley::NUM_DIMENSIONS as usize;
    let mut generator = generator(seed, purpose);
    let scrambles: Vec<u32> = (0..dim.div_ceil(TABLE))
        .map(|_| generator.random())
        .collect();
    let mut z = Matrix::from_fn(indices.len(), dim, |i, j| {
        let index = (indices.start + i) as u32;
        let u = sobol_burley::sample(index, (j % TABLE) as u32, scrambles[j / TABLE]);
        quantile(f64::from(u) + 0.25 * f64::from(f32::EPSILON))
    });
    z.shift_rows(-1.0, &z.mean_row());
    match Matrix::scaled_product(1.0 / indices.len() as f64, z.t(), z.view()).cholesky() {
        Some((_, inverse)) => Matrix::product(z.view(), inverse.t()),
        None => z,
    }
}

impl Gaussian {
    /// The particles `mean + L z`, with their log density and score.
    pub(crate) fn cloud(&self, z: &Matrix) -> Result<Cloud, Error> {
        let (factor, inverse) = self.factors(z.width)?;
        let mut position = Matrix::product(z.view(), factor.t());
        position.shift_rows(1.0, &self.mean);
        Ok(Cloud {
            position: position.values,
            log_density: log_densities(z, &factor),
            score: Matrix::scaled_product(-1.0, z.view(), inverse.view()).values,
        })
    }

    /// The log density at each row of `points`.
    pub(crate) fn log_density(&self, mut points: Matrix) -> Result<Vec<f64>, Error> {
        let (factor, inverse) = self.factors(points.width)?;
        points.shift_rows(-1.0, &self.mean);
        let z = Matrix::product(points.view(), inverse.t());
        Ok(log_densities(&z, &factor))
    }
}

fn log_densities(z: &Matrix, factor: &Matrix) -> Vec<f64> {
    let widths = (0..z.width).map(|i| (factor.row(i)[i] * TAU.sqrt()).ln());
    let peak = -widths.sum::<f64>();
    z.rows().map(|z| peak - 0.5 * dot(z, z)).collect()
}
