//! Moves clouds of particles so that they stand for a probability density.

pub mod checkpoint;
pub mod control;
#[cfg(feature = "cuda")]
#[path = "../cuda/mod.rs"]
pub mod cuda;
pub mod device;
pub mod evolve;
pub mod expression;
pub mod files;
pub mod folder;
pub mod lasso;
mod linalg;
pub mod monitor;
pub mod npy;
mod pages;
pub mod plot;
pub mod problem;
pub mod regression;
pub mod rwpo;
pub mod sample;
pub mod table;
pub mod tape;
mod threads;
pub mod train;

pub use threads::{Cpu, Threads};
pub use wasserflow_core as core;
