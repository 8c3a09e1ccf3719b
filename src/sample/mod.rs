//! Draws from any density of the form `exp(-f(x) - Σ λ_j |x_j|)`, with no tuning.

mod error;
mod posterior;
mod statistics;
mod target;

pub use error::Error;
pub use posterior::{Diagnostics, Distrust, Gate, Posterior, Route, Summary};
pub use statistics::StandardErrors;
pub(crate) use statistics::mean_and_sd;
pub use target::{Callback, Target, TargetError};

use crate::monitor::Monitor;

/// Which algorithm to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Method {
    /// The flow where its gate passes, and the exact route otherwise
    #[default]
    Auto,
    /// The noise-free attention flow alone, untrusted where its gate refuses
    Flow,
    /// Gibbs sampling for linear models, Hamiltonian Monte Carlo otherwise
    Exact,
    /// The RWPO layer as published, which is accurate only in one or two dimensions
    Rwpo,
}

/// How to sample. The defaults need no tuning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Settings {
    /// Which algorithm to use.
    pub method: Method,
    /// The same seed gives the same draws at any thread count.
    pub seed: u64,
    /// The exact route gives up, untrusted, after about this many evaluations.
    pub max_evaluations: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            seed: 0,
            max_evaluations: 4_000_000,
        }
    }
}

/// Draws from `target`. With [`Method::Flow`] this is the flow and its gate alone.
pub fn sample(
    _target: &mut dyn Target,
    _settings: &Settings,
    _monitor: &mut dyn Monitor,
) -> Result<Posterior, Error> {
    Err(Error::Invalid(
        "the general sampler is not built yet".into(),
    ))
}
