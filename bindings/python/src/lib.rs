//! `wasserflow._native`: the library's calls on NumPy arrays. The package around it, in
//! `../wasserflow`, gives them their defaults, their documentation and their result types.

mod arrays;
mod evolve;
mod job;
mod lasso;
mod layers;
mod openmp;
mod restore;
mod running;
mod rwpo;
mod sample;
mod tensors;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        job::{Run, load, run},
        lasso::Fit,
        layers::Operator,
        restore::restore_linear,
        rwpo::rwpo_step,
        sample::{sample, sample_stan, summarise},
        tensors::empty_cache,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_DIMENSION: usize = wasserflow::sample::MAX_DIMENSION;
    #[pymodule_export]
    const MAX_EVALUATIONS: u64 = wasserflow::sample::Settings::MAX_EVALUATIONS;
    #[pymodule_export]
    const PRECISION: f64 = wasserflow::sample::Settings::PRECISION;
}
