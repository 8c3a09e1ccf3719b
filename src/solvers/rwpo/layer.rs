//! The settings of the layer, and what a run of its steps reports.

use wasserflow_core::Kernel;

/// The settings of the layer.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    /// The step size h, above zero.
    pub step: f64,
    /// The L1 penalty λ, zero or more: one value, or one a coordinate.
    pub lambda: Vec<f64>,
    /// The inverse temperature β, above zero.
    pub beta: f64,
    /// Whether particles attend by whole position or coordinate by coordinate.
    pub kernel: Kernel,
    /// Whether to accept particles that coincide. They move as one for ever. Ties that rounding to
    /// the particles' format explains are always accepted.
    pub allow_duplicates: bool,
}

impl Layer {
    /// The joint kernel with one penalty for every coordinate, at β = 1.
    pub fn new(step: f64, lambda: f64) -> Self {
        Self {
            step,
            lambda: vec![lambda],
            beta: 1.0,
            kernel: Kernel::Joint,
            allow_duplicates: false,
        }
    }
}

/// What [`step`](super::step) measured.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Report {
    /// Wall time of one step, without the set-up.
    pub seconds_per_step: f64,
    /// The mean weight that a particle gave itself in the last step. Near 1, the step size is too
    /// small for particles to feel each other, and the layer only shrinks.
    pub self_attention: f64,
}

impl Report {
    /// What a user should know of steps of this `layer` on so many `particles`.
    pub fn notes(&self, layer: &Layer, particles: usize) -> Vec<&'static str> {
        /// Above this mean self-attention, the interaction is as good as off.
        const ISOLATED: f64 = 0.95;
        let lambda = layer.lambda.iter().copied().fold(0.0, f64::max);
        let notes = [
            (particles > 1 && self.self_attention > ISOLATED)
                .then_some("the particles attend almost only to themselves; a larger step size lets them interact"),
            (layer.beta * lambda * lambda * layer.step >= 1.0)
                .then_some("beta lambda^2 h is 1 or more, where repeated steps collapse a cloud; a smaller step size avoids that"),
        ];
        notes.into_iter().flatten().collect()
    }
}
