//! What the operators' benchmarks share.

use criterion::Criterion;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use std::time::Duration;

/// Settings that take under a second a shape. As in the program, the calling thread is a worker too.
pub fn quick() -> Criterion {
    rayon::ThreadPoolBuilder::new()
        .use_current_thread()
        .build_global()
        .unwrap();
    Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500))
}

/// The words of `WASSERFLOW_SHAPES`, or else of `usual`.
pub fn shapes(usual: &str) -> Vec<String> {
    let chosen = std::env::var("WASSERFLOW_SHAPES");
    chosen
        .as_deref()
        .unwrap_or(usual)
        .split_whitespace()
        .map(str::to_owned)
        .collect()
}

pub fn normals(seed: u64, count: usize) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}
