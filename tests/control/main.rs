//! Density control: its derivatives, its optima, and how it fails.

mod derivatives;
mod failures;
mod optima;
mod problems;
mod runs;

use wasserflow::control::{Settings, Solution, control};
use wasserflow::monitor::Silent;

fn solve(case: &problems::Case, seed: u64) -> Solution {
    control(
        &case.problem(),
        &Settings {
            seed,
            ..Settings::default()
        },
        &mut Silent,
    )
    .unwrap()
}
