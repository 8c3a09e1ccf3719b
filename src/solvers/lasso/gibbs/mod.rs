//! The exact route: Gibbs chains for every family, run until they agree.
//!
//! A sweep draws the local scales that make each Laplace prior normal, then the coefficients and
//! the scales of their priors given those. Every move leaves the posterior invariant, so what the
//! warm-up learns affects the speed alone.
//!
//! The autocovariances of each chain's draws give the Monte Carlo errors. The largest of many
//! estimated errors overstates the truth, so the goals widen a little with the number of parameters.

mod chain;
mod coordinates;
mod draws;
mod gaussian;
mod hamiltonian;
mod plan;
mod precision;
mod random;
mod rows;
mod run;

pub(super) use draws::LEAST_ROOM;
pub(super) use plan::Start;
pub(super) use run::{pilot, sample};
