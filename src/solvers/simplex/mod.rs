//! Many paths of the Wasserstein diffusion on a Markov chain's probability simplex.
//!
//! The equation is in [`core::simplex`](crate::core::simplex). This module chooses the steps,
//! however stiff the rates, runs paths in SIMD lanes on all threads, and judges the result.

mod batch;
mod bundle;
mod elimination;
mod geometry;
mod noiseless;
mod pilot;
mod problem;
mod run;
mod schedule;
mod settings;
mod solution;
mod walker;

pub use problem::{Chain, Problem};
pub use run::simulate;
pub use settings::{Error, Settings};
pub use solution::{Diagnostics, Snapshot, Solution};
pub use wasserflow_core::simplex::{Fault, Mean};
