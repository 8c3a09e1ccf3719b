//! Moves clouds of particles so that they stand for a probability density.

pub mod files;
pub mod folder;
pub mod lasso;
mod linalg;
pub mod monitor;
pub mod plot;
pub mod regression;
pub mod sample;
pub mod table;

pub use wasserflow_core as core;
