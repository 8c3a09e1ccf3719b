//! Many paths of the Wasserstein diffusion on a Markov chain's probability simplex.
//!
//! The equation is in [`core::simplex`](crate::core::simplex). This module chooses the steps,
//! however stiff the rates, runs paths in SIMD lanes on all threads, and judges the result.
//!
//! ```
//! use wasserflow::monitor::Silent;
//! use wasserflow::simplex::{ProblemFile, Settings, simulate};
//!
//! let text = "rates = [[0, 1], [3, 0]]
//!     noise = 0.001
//!     initial = [0.2, 0.8]
//!     t_end = 2";
//! let file = ProblemFile::parse(text, "switch.toml")?;
//! let solution = simulate(&file.problem, &Settings::default(), &mut Silent)?;
//! assert!(solution.trusted());
//! assert!((solution.snapshots[100].mean[0] - 0.75).abs() < 0.01);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod file;
#[cfg(feature = "cli")]
pub(super) mod job;
mod report;

pub use crate::solvers::simplex::*;
pub use file::ProblemFile;
pub use report::Report;

pub(super) const KIND: &str = "simplex";
