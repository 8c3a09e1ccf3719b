//! Moves clouds of particles so that they stand for a probability density.

pub mod files;

pub use wasserflow_core as core;
