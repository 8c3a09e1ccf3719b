//! Moves clouds of particles so that they stand for a probability density.

pub mod files;
pub mod lasso;
pub mod monitor;
pub mod sample;
pub mod table;

pub use wasserflow_core as core;
