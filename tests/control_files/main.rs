//! Density control from files: problems, saved policies, checkpoints, plots and the command.

#[cfg(feature = "cli")]
mod command;
mod policy;
mod reading;
mod resuming;

use std::path::{Path, PathBuf};
use wasserflow::control::file::ProblemFile;

/// The problem that `format-1.safetensors` solves. See [`best_end`].
const PULL: &str = "variables = ['x', 'y']
steps = 2
terminal_cost = '2*(x - 2)^2 + 0.5*y^2'
initial = { mean = [0, 1], variance = 1 }
";

/// Paths in [`PULL`] are straight, and minimise `½|end - start|² + g(end)`.
fn best_end(start: &[f64]) -> [f64; 2] {
    [(start[0] + 8.0) / 5.0, start[1] / 2.0]
}

/// Fails unless the rows of `ends` are where [`PULL`] should take those of `starts`.
#[track_caller]
fn assert_best(starts: &[f64], ends: &[f64]) {
    assert_eq!(starts.len(), ends.len());
    for (best, end) in starts.chunks(2).flat_map(best_end).zip(ends) {
        assert!((best - end).abs() < 0.01, "{end} should be {best}");
    }
}

fn parse(text: &str) -> ProblemFile {
    ProblemFile::parse(text, "p.toml").unwrap()
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn stored_policy() -> PathBuf {
    in_repository("tests/control_files/format-1.safetensors")
}

#[track_caller]
fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    let missing: Vec<_> = parts
        .iter()
        .filter(|part| !message.contains(**part))
        .collect();
    assert!(missing.is_empty(), "{missing:?} not in: {message}");
}
