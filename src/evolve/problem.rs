//! What is to be solved.

use super::error::require;
use super::{Drift, Error};
use crate::linalg::Matrix;
use crate::problem::{check_times, output_times};

/// A normal distribution.
#[derive(Clone, Debug, PartialEq)]
pub struct Gaussian {
    /// One entry a coordinate.
    pub mean: Vec<f64>,
    /// Row-major, symmetric and positive definite.
    pub covariance: Vec<f64>,
}

impl Gaussian {
    /// Independent coordinates with the same `variance`.
    pub fn isotropic(mean: Vec<f64>, variance: f64) -> Self {
        let covariance = Matrix::scalar(mean.len(), variance).values;
        Self { mean, covariance }
    }

    /// The covariance's lower Cholesky factor and its inverse, if this is a density in `dim`
    /// dimensions.
    pub(crate) fn factors(&self, dim: usize) -> Result<(Matrix, Matrix), Error> {
        let (means, entries) = (self.mean.len(), self.covariance.len());
        require(dim > 0 && means == dim && entries == dim * dim, || {
            format!(
                "the initial mean has {means} entries and its covariance {entries}, for {dim} variables"
            )
        })?;
        let mut numbers = self.mean.iter().chain(&self.covariance);
        require(numbers.all(|x| x.is_finite()), || {
            "the initial mean and covariance must be finite".into()
        })?;
        let at = |i: usize, j: usize| self.covariance[i * dim + j];
        let mirrored =
            |i, j| (at(i, j) - at(j, i)).abs() <= 1e-9 * (at(i, i) * at(j, j)).abs().sqrt();
        require((0..dim).all(|i| (0..i).all(|j| mirrored(i, j))), || {
            "the initial covariance must be symmetric".into()
        })?;
        Matrix::from_fn(dim, dim, at).cholesky().ok_or_else(|| {
            Error::Invalid(
                "the initial covariance must be positive definite; for a point, give a small variance"
                    .into(),
            )
        })
    }
}

/// `dX = b(t, X) dt + √(2D) dW`, from a Gaussian at time zero.
#[derive(Clone)]
pub struct Problem<'a> {
    /// `b`.
    pub drift: &'a dyn Drift,
    /// The diagonal of `D`. Zeros are allowed.
    pub diffusion: Vec<f64>,
    /// The density at time zero.
    pub initial: Gaussian,
    /// When to stop.
    pub t_end: f64,
    /// When to report: increasing, and within `[0, t_end]`. If there are none, the reports are at
    /// zero and after each twentieth of `t_end`. There is always one at `t_end`.
    pub times: Vec<f64>,
}

impl Problem<'_> {
    /// The most variables that a problem may have.
    pub const MAX_DIM: usize = 1024;

    /// The coordinates of a particle.
    pub fn dim(&self) -> usize {
        self.drift.dim()
    }

    /// The times of a complete solution's snapshots.
    pub fn output_times(&self) -> Vec<f64> {
        output_times(&self.times, self.t_end, 20)
    }

    /// Names the first thing that is wrong with the problem, if any is.
    pub fn check(&self) -> Result<(), Error> {
        let (dim, given) = (self.dim(), self.diffusion.len());
        require((1..=Self::MAX_DIM).contains(&dim), || {
            format!(
                "there are {dim} variables; the range is 1 to {}",
                Self::MAX_DIM
            )
        })?;
        require(given == dim, || {
            format!("the diffusion has {given} entries, for {dim} variables")
        })?;
        require(
            self.diffusion.iter().all(|d| d.is_finite() && *d >= 0.0),
            || "the diffusion must be finite and not negative".into(),
        )?;
        check_times(&self.times, self.t_end).map_err(Error::Invalid)?;
        self.initial.factors(dim).map(drop)
    }
}
