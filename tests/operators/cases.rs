//! Seeded inputs.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use wasserflow::core::Element;
use wasserflow::rwpo::{Kernel, Layer};

/// Runs `body` on `cases` values from a fixed seed. `PROPTEST_CASES` overrides their number.
pub fn check<S: Strategy>(cases: u32, strategy: S, body: impl Fn(S::Value)) {
    let chosen = std::env::var("PROPTEST_CASES")
        .ok()
        .and_then(|count| count.parse().ok());
    let config = Config {
        cases: chosen.unwrap_or(cases),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 32,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        body(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

pub fn normals(seed: u64, count: usize) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}

pub fn cast<A: Element, B: Element>(values: &[A]) -> Vec<B> {
    values.iter().map(|x| x.to()).collect()
}

/// The values as format `E` holds them.
pub fn rounded<E: Element>(values: &[f64]) -> Vec<f64> {
    cast::<E, f64>(&cast(values))
}

/// One particle, sizes beside every tile edge, and anything else.
pub fn sizes() -> impl Strategy<Value = usize> {
    let edges = vec![1, 2, 31, 33, 47, 48, 49, 97, 127, 129];
    prop_oneof![prop::sample::select(edges), 1..300_usize]
}

#[derive(Clone, Copy, Debug)]
pub enum Family {
    /// A standard normal cloud under a wide kernel.
    Dense,
    /// The same under a narrow one.
    Local,
    /// Tight modes at ±10 and 1,000, with a small step.
    FarModes,
    /// A spread of 0.01 or 1 around 10,000.
    Offset,
    /// Cauchy tails with a large penalty.
    HeavyTails,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub family: Family,
    pub rows: usize,
    pub dim: usize,
    pub kernel: Kernel,
    pub per_coordinate: bool,
    /// Where h and λ lie in the family's ranges, from 0 to 1.
    pub levels: [f64; 2],
    pub seed: u64,
}

pub fn clouds(
    rows: impl Strategy<Value = usize>,
    dim: impl Strategy<Value = usize>,
) -> impl Strategy<Value = Case> {
    use Family::*;
    let family = prop::sample::select(vec![Dense, Local, FarModes, Offset, HeavyTails]);
    let kernel = prop::sample::select(vec![Kernel::Joint, Kernel::Joint, Kernel::Coordinate]);
    (
        family,
        rows,
        dim,
        kernel,
        any::<bool>(),
        [0.0..1.0, 0.0..1.0],
        any::<u64>(),
    )
        .prop_map(
            |(family, rows, dim, kernel, per_coordinate, levels, seed)| Case {
                family,
                rows,
                dim,
                kernel,
                per_coordinate,
                levels,
                seed,
            },
        )
}

impl Case {
    /// The particles and the layer, with every number exact in format `T`.
    pub fn build<T: Element>(&self) -> (Vec<f64>, Layer) {
        let size = self.rows * self.dim;
        let (x, y) = (normals(self.seed, size), normals(!self.seed, size));
        let dim = self.dim as f64;
        let (steps, lambdas): ([f64; 2], [f64; 2]) = match self.family {
            Family::Dense => ([0.05 * dim, 2.0 * dim], [0.01, 2.0]),
            Family::Local => ([1e-5, 0.05 * dim], [0.01, 5.0]),
            Family::FarModes => ([1e-4, 1e-2], [0.01, 5.0]),
            Family::Offset => ([1e-5, 0.3], [0.01, 5.0]),
            Family::HeavyTails => ([0.01, 1.0], [5.0, 100.0]),
        };
        let between = |[low, high]: [f64; 2], level: f64| low * (high / low).powf(level);
        let (step, lambda) = (
            between(steps, self.levels[0]),
            between(lambdas, self.levels[1]),
        );
        let particle = |e: usize| match self.family {
            Family::Dense | Family::Local => x[e],
            Family::FarModes => [-10.0, 10.0, 1e3][e / self.dim % 3] + x[e] * 0.1 / dim.sqrt(),
            Family::Offset => 1e4 + x[e] * if step < 1e-3 { 0.01 } else { 1.0 },
            Family::HeavyTails => x[e] / y[e],
        };
        let penalty = |c: usize| {
            lambda
                * if self.per_coordinate {
                    (c % 3) as f64 / 2.0
                } else {
                    1.0
                }
        };
        let layer = Layer {
            step: rounded::<T>(&[step])[0],
            lambda: rounded::<T>(&(0..self.dim).map(penalty).collect::<Vec<_>>()),
            beta: [1.0, 0.75, 2.0][self.seed as usize % 3],
            kernel: self.kernel,
            allow_duplicates: true,
        };
        (
            rounded::<T>(&(0..size).map(particle).collect::<Vec<_>>()),
            layer,
        )
    }
}
