//! A feedback law, as plain arrays.

use super::error::require;
use super::{Error, Problem};
use wasserflow_core::score::{Activation, Network};

/// The velocity to take at each step, from any position: `x ← x + h f_k(x)`, `h = t_end / steps`.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The coordinates of a particle.
    pub dim: usize,
    /// How many equal steps cross the span.
    pub steps: usize,
    /// When the span ends.
    pub t_end: f64,
    /// The units in each hidden layer.
    pub widths: Vec<usize>,
    /// Tanh networks with a skip term, each laid out as [`Network::parameters`]: one for each step
    /// in turn, or one for all steps.
    pub parameters: Vec<f64>,
}

impl Policy {
    pub(super) fn network<'a>(&'a self, parameters: &'a [f64]) -> Network<'a, [f64]> {
        Network {
            dim: self.dim,
            widths: &self.widths,
            activation: Activation::Tanh,
            skip: true,
            parameters,
        }
    }

    /// Checks that the arrays, which may come from a file, make a policy.
    pub fn check(&self) -> Result<(), Error> {
        let each = self.network(&[]).parameter_count().unwrap_or(0);
        let counts = [Some(each), each.checked_mul(self.steps)];
        let sound = (1..=Problem::MAX_STEPS).contains(&self.steps)
            && self.t_end.is_finite()
            && self.t_end > 0.0
            && each > 0
            && counts.contains(&Some(self.parameters.len()))
            && self.parameters.iter().all(|x| x.is_finite());
        require(sound, || "the policy is malformed".into())
    }

    /// The time of each node of a path, from zero to `t_end`.
    pub fn times(&self) -> Vec<f64> {
        let time = |k: usize| self.t_end * k as f64 / self.steps as f64;
        (0..=self.steps).map(time).collect()
    }

    /// Steers the rows of `points`. The result has a row-major cloud for each of [`Self::times`],
    /// one after another, and the first is `points`.
    pub fn apply(&self, points: &[f64]) -> Result<Vec<f64>, Error> {
        self.check()?;
        Err(Error::Invalid(format!("not built yet: {}", points.len())))
    }
}
