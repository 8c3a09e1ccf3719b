//! Wasserstein diffusion on the simplex: the core's step, many paths, and the command.

#[cfg(feature = "cli")]
mod command;
mod file;
mod oracle;
mod paths;
mod step;

/// Fails on NaN, and on a gap over `tolerance`.
#[track_caller]
fn within(tolerance: f64, got: &[f64], want: &[f64]) {
    let close = got
        .iter()
        .zip(want)
        .all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close && got.len() == want.len(), "{got:?} against {want:?}");
}
