//! Steers a whole population from one density to another at least cost.
//!
//! ```
//! use wasserflow::control::{Gaussian, Problem, Settings, control};
//! use wasserflow::monitor::Silent;
//!
//! // A particle at x ends at (x + 6) / 4, and pays 3 (x - 2)² / 8.
//! let miss = |_time: f64, x: &[f64], gradient: &mut [f64]| {
//!     gradient[0] = 3.0 * (x[0] - 2.0);
//!     1.5 * (x[0] - 2.0).powi(2)
//! };
//! let mut problem = Problem::new(Gaussian::isotropic(vec![0.0], 1.0));
//! problem.terminal_cost = Some(&miss);
//! let solution = control(&problem, &Settings::default(), &mut Silent)?;
//! assert!(solution.trusted() && (solution.cost - 1.875).abs() < 1e-6);
//! assert!((solution.policy.apply(&[-2.0])?[8] - 1.0).abs() < 1e-3);
//! # Ok::<(), wasserflow::control::Error>(())
//! ```

mod blocks;
mod cost;
mod elementwise;
mod gaussian;
mod invalid;
mod lattice;
mod mesh;
mod network;
mod policy;
mod problem;
mod sampling;
mod settings;
mod solution;
mod solve;
mod tally;
mod wells;

pub use crate::compute::density::{Density, Gaussian};
pub use cost::{Cost, Formula};
pub use invalid::Invalid;
pub use network::{Derivatives, Network, Sampled};
pub use policy::Policy;
pub use problem::{Population, Problem, Target};
pub use settings::{Optimizer, Settings};
pub use solution::{Error, Solution, State};
pub use solve::{control, resume};
pub use tally::Record;

/// The parts of policies and states, for the files that hold them.
#[cfg(feature = "files")]
pub(crate) mod parts {
    pub(crate) use super::gaussian::Affine;
    pub(crate) use super::lattice::Tables;
    pub(crate) use super::network::{Fields, Training};
    pub(crate) use super::policy::{Block, Law};
    pub(crate) use super::tally::{Flaw, Tally};
}
