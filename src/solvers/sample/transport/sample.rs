//! Draws with their gradients, to which every layer is fitted.

use super::layer::Layer;
use crate::math::linalg::Matrix;

/// Draws and the potential's gradients there, one a row. Neighbouring rows may be correlated, but
/// the first half is nearly independent of the second.
#[derive(Clone)]
pub(in super::super) struct Sample {
    pub points: Matrix,
    pub gradients: Matrix,
}

impl Sample {
    /// The sample in the coordinates that `layer` takes as its input.
    pub(super) fn through(&self, layer: &dyn Layer) -> Self {
        let mut inner = self.clone();
        layer.pull(&layer.backward(&mut inner.points), &mut inner.gradients);
        inner
    }

    /// At most `count` of the rows, evenly spaced.
    pub(super) fn thinned(&self, count: usize) -> Self {
        let stride = self.points.height().div_ceil(count);
        let [points, gradients] = [&self.points, &self.gradients]
            .map(|rows| Matrix::from_rows(rows.width, rows.rows().step_by(stride)));
        Self { points, gradients }
    }

    /// Roughly how many independent draws the rows are worth.
    pub(super) fn effective(&self) -> f64 {
        0.5 * self.points.height() as f64
    }

    /// The Fisher divergence from a standard normal, after the best shift and scale of each coordinate.
    pub(super) fn loss(&self) -> f64 {
        self.moments().iter().map(Moments::loss).sum()
    }

    pub fn moments(&self) -> Vec<Moments> {
        let means = self.points.mean_row().into_iter();
        let mut all: Vec<Moments> = (means.zip(self.gradients.mean_row()))
            .map(|(mean, drift)| Moments {
                mean,
                drift,
                ..Moments::default()
            })
            .collect();
        let weight = 1.0 / self.points.height() as f64;
        for (x, g) in self.points.rows().zip(self.gradients.rows()) {
            for ((m, x), g) in all.iter_mut().zip(x).zip(g) {
                let (x, g) = (x - m.mean, g - m.drift);
                m.spread += weight * x * x;
                m.steepness += weight * g * g;
                m.virial += weight * x * g;
            }
        }
        all
    }

    /// Adds the force that the walls of the support exert on average, which no gradient shows. It
    /// is what restores Stein's identities `⟨g⟩ = 0` and `⟨x g⟩ = 1` in each coordinate.
    pub fn add_wall_forces(&mut self) {
        let moments = self.moments();
        for (x, g) in self.points.rows().zip(self.gradients.rows_mut()) {
            for ((m, x), g) in moments.iter().zip(x).zip(g) {
                *g += (1.0 - m.virial).max(0.0) * (x - m.mean) / m.spread - m.drift;
            }
        }
    }
}

/// The moments of one coordinate `x` and of the gradient `g` along it.
#[derive(Clone, Copy, Default)]
pub(in super::super) struct Moments {
    pub mean: f64,
    /// The mean of `g`.
    pub drift: f64,
    /// The variance of `x`.
    pub spread: f64,
    /// The variance of `g`.
    pub steepness: f64,
    /// Their covariance.
    pub virial: f64,
}

impl Moments {
    /// This coordinate's part of [`Sample::loss`].
    pub(super) fn loss(&self) -> f64 {
        2.0 * ((self.spread * self.steepness).sqrt() - self.virial)
    }
}
