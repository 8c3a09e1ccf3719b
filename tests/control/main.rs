//! Density control: its derivatives, its optima, and how it fails.

mod derivatives;
mod failures;
mod mean_field;
mod noise;
mod optima;
mod problems;
mod runs;
mod wells;

use wasserflow::control::file::ProblemFile;
use wasserflow::control::{Settings, Solution, control};
use wasserflow::monitor::Silent;

fn solve_text(text: &str) -> Solution {
    let file = ProblemFile::parse(text, "p.toml").unwrap();
    control(&file.problem(), &Settings::default(), &mut Silent).unwrap()
}

#[track_caller]
fn assert_distrusted(solution: &Solution, part: &str) {
    let reason = &solution.distrust.as_ref().expect("it is trusted").reason;
    assert!(reason.contains(part), "{reason}");
}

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
