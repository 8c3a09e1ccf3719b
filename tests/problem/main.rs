//! Expressions, problem files, checkpoints, and what `wasserflow evolve` writes.

mod checkpoint;
#[cfg(feature = "cli")]
mod command;
mod drift;
mod expression;
mod file;
mod fuzz;
mod output;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wasserflow::evolve::ProblemFile;

/// Seeded numbers, uniform in `low..high`.
fn uniform(seed: u64, count: usize, low: f64, high: f64) -> Vec<f64> {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count)
        .map(|_| generator.random_range(low..high))
        .collect()
}

/// A whole file around the keys that give a drift.
fn with_drift(keys: &str) -> String {
    format!("{keys}\ndiffusion = 0.5\nt_end = 1\ninitial = {{ mean = 0, variance = 1 }}\n")
}

#[track_caller]
fn parsed(text: &str) -> ProblemFile {
    ProblemFile::parse(text, "p.toml").unwrap_or_else(|fault| panic!("{fault}"))
}

/// Fails on NaN, and on a gap over `tolerance` times the larger of 1 and the expected size.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (a, b) in found.iter().zip(expected) {
        let close = (a - b).abs() <= tolerance * b.abs().max(1.0);
        assert!(close, "{what}: {a} is not {b}");
    }
}

#[track_caller]
fn assert_says(message: impl ToString, part: &str) {
    let message = message.to_string();
    assert!(message.contains(part), "{part:?} is not in: {message}");
}
