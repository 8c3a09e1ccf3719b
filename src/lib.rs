//! Moves clouds of particles so that they stand for a probability density.
//!
//! | Module | Job |
//! |---|---|
//! | [`regression`], [`lasso`] | The Bayesian lasso, from a table or from arrays |
//! | [`sample`] | Draws from any density with a gradient |
//! | [`evolve`] | Fokker-Planck equations |
//! | [`control`] | Steering a density at least cost |
//! | [`simplex`] | Diffusion on a Markov chain's probability simplex |
//! | [`lm`] | A language model on accelerated attention |
//! | [`flow`] | Generative flows of RWPO layers |
//! | [`eit`] | Electrical impedance tomography |
//! | [`rwpo`] | The RWPO layer |
//! | [`core`] | The `no_std` operators and backends under all of these |

pub mod checkpoint;
mod columns;
pub mod control;
#[cfg(feature = "cuda")]
#[path = "../cuda/mod.rs"]
pub mod cuda;
pub mod device;
pub mod eit;
pub mod evolve;
pub mod expression;
pub mod files;
pub mod flow;
pub mod folder;
mod gpu;
pub mod lasso;
mod linalg;
pub mod lm;
#[cfg(doctest)]
mod manual;
pub mod monitor;
pub mod npy;
mod pages;
pub mod plot;
pub mod problem;
pub mod regression;
pub mod resume;
pub mod rwpo;
pub mod sample;
pub mod simplex;
mod sobol;
pub mod table;
pub mod tape;
pub mod text;
mod threads;
pub mod train;

pub use threads::{Cpu, Threads};
pub use wasserflow_core as core;
