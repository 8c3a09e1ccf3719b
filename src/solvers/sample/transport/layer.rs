//! What every layer of a transport can do.

use crate::math::linalg::Matrix;
use crate::solvers::sample::gaussian::Gaussian;

/// What a layer keeps of a pass over some rows, from which it has its derivatives there. A linear
/// layer keeps nothing.
pub(in super::super) type Tape = Vec<f64>;

/// An invertible map of each row of a matrix.
pub(in super::super) trait Layer: Send + Sync {
    /// Replaces the rows by their images. Adds each one's log Jacobian to `log_jacobians`, which may be empty.
    fn forward(&self, rows: &mut Matrix, log_jacobians: &mut [f64]) -> Tape;

    /// Replaces images by the points that they came from.
    fn backward(&self, rows: &mut Matrix) -> Tape;

    /// Turns gradients of a potential at the images into gradients, at the inputs, of that
    /// potential less the log Jacobian.
    fn pull(&self, tape: &[f64], gradients: &mut Matrix);

    /// [`Self::backward`] of a copy.
    fn inverse(&self, images: &Matrix) -> Matrix {
        let mut rows = images.clone();
        self.backward(&mut rows);
        rows
    }
}

impl Layer for Gaussian {
    fn forward(&self, rows: &mut Matrix, log_jacobians: &mut [f64]) -> Tape {
        let volume = self.log_volume();
        log_jacobians.iter_mut().for_each(|sum| *sum += volume);
        *rows = self.place(rows);
        Tape::new()
    }

    fn backward(&self, rows: &mut Matrix) -> Tape {
        *rows = self.whiten(rows);
        Tape::new()
    }

    fn pull(&self, _: &[f64], gradients: &mut Matrix) {
        *gradients = self.pull_back(gradients);
    }
}
