//! Low-discrepancy clouds that stand for the initial Gaussian.

use super::{Cloud, Error, Gaussian};
use crate::linalg::{Matrix, dot};
use rand::SeedableRng;
use std::f64::consts::TAU;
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

/// Scrambled Sobol normals, whitened to a mean of exactly 0 and a covariance of exactly `I`.
/// `indices` must number more than `dim`, and end by 2¹⁶.
pub(crate) fn normals(indices: Range<usize>, dim: usize, seed: u64, purpose: Purpose) -> Matrix {
    let normal = crate::sobol::normals(&mut generator(seed, purpose), dim);
    let mut z = Matrix::from_fn(indices.len(), dim, |i, j| normal(indices.start + i, j));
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
