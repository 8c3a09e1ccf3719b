//! How to simulate, and why that may be refused.

use super::Fault;
use crate::math::monitor::Cancelled;

/// How to simulate. The defaults need no tuning.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Settings {
    /// How many paths. With no noise there is one.
    pub paths: usize,
    /// The same seed gives the same bits at any thread count.
    pub seed: u64,
    /// The largest [`step_error`](super::Diagnostics::step_error) that is trusted.
    pub tolerance: f64,
    /// The longest time step, if it is not to be chosen. It is judged all the same.
    pub step: Option<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            paths: 4096,
            seed: 0,
            tolerance: 0.02,
            step: None,
        }
    }
}

/// Why there is no solution at all. One that cannot be vouched for is not an error: see
/// [`Solution::distrust`](super::Solution::distrust).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The problem or the settings are unusable.
    #[error("{0}")]
    Invalid(String),
    /// The core refused the chain.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The monitor stopped the run.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

/// [`Error::Invalid`] with `complaint`, unless `holds`.
pub(super) fn require(holds: bool, complaint: impl std::fmt::Display) -> Result<(), Error> {
    match holds {
        true => Ok(()),
        false => Err(Error::Invalid(complaint.to_string())),
    }
}
