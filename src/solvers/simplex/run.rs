//! Shortens the step until the pilot passes, then runs the other paths over the pilot's legs.

use super::bundle::Ensemble;
use super::pilot::{self, PILOT, REJECTIONS};
use super::schedule::Longest;
use super::settings::require;
use super::solution::{Cause, Doubt, Paths};
use super::{Error, Problem, Settings, Snapshot, Solution, noiseless};
use crate::compute::expression::BATCH;
use crate::math::monitor::Monitor;
use rayon::prelude::*;

/// The fewest and the most steps that `t_end` is cut into.
const STEPS: [f64; 2] = [800.0, (1 << 24) as f64];
/// With noise, the empty states start with at most this mass in all, which is below the tolerance
/// of any moment, and each with at most this times ten times the noise.
const TRACE: f64 = 1e-5;

/// Simulates the paths of `problem`. Steps that cannot be made short enough are no `Err`: the
/// solution then says so in [`Solution::distrust`].
pub fn simulate(
    problem: &Problem,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Solution, Error> {
    problem.check()?;
    let (times, shortest) = (problem.output_times(), problem.t_end / STEPS[1]);
    require(settings.tolerance > 0.0, "the tolerance must be above zero")?;
    require(
        settings
            .step
            .is_none_or(|step| step >= shortest && step.is_finite()),
        format_args!("the step must be finite and at least {shortest:.1e}"),
    )?;
    let (mut clouds, mut diagnostics, doubt) = match problem.noise > 0.0 {
        true => with_noise(problem, settings, monitor)?,
        false => noiseless::solve(problem, settings, monitor)?,
    };
    diagnostics.paths = clouds[0].height();
    diagnostics.doubted_from = doubt.map(|doubt| doubt.time);
    if times[0] == 0.0 {
        clouds[0]
            .rows_mut()
            .for_each(|row| row.copy_from_slice(&problem.initial));
    }
    let snapshots = times.into_par_iter().zip(clouds);
    Ok(Solution {
        snapshots: snapshots
            .map(|(time, cloud)| Snapshot::new(time, cloud))
            .collect(),
        distrust: doubt.map(|doubt| doubt.verdict(settings.step.is_some())),
        diagnostics,
    })
}

fn with_noise(
    problem: &Problem,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Paths, Error> {
    let (times, n, paths) = (problem.output_times(), problem.states(), settings.paths);
    require(paths > 0, "there must be one path at least")?;
    require(
        paths.max(PILOT * BATCH).saturating_mul(n * times.len()) <= 1 << 28,
        "the paths would take over 2 GiB; ask for fewer paths or output times",
    )?;
    crate::math::pages::keep_freed();

    let trace = (TRACE * (10.0 * problem.noise).min(1.0 / n as f64)).max(1e-100);
    let mut start: Vec<f64> = problem.initial.iter().map(|p| p.max(trace)).collect();
    let total: f64 = start.iter().sum();
    start.iter_mut().for_each(|p| *p /= total);

    // A slowed mode would wait behind a barrier that it should have crossed, and so would its shadow.
    let (may_slow, shortest) = (problem.is_convex(), problem.t_end / STEPS[1]);
    let first = settings.step.unwrap_or(problem.t_end / STEPS[0]);
    let mut longest = Longest(vec![[problem.t_end, first]]);
    let ((mut clouds, diagnostics, mut doubt), legs) = loop {
        let tested = pilot::test(problem, &start, &longest, may_slow, settings, monitor)?;
        let Some(Doubt { time, cause }) = tested.0.2 else {
            break tested;
        };
        // Rejections fall as the root of the step, and the error at best as the step.
        let excess = match cause {
            Cause::Rejections(share) => (share / REJECTIONS).powi(2),
            Cause::Inaccurate(error) => error / settings.tolerance,
            Cause::NotFinite | Cause::Boundary => break tested,
        };
        let step = longest.at(time);
        if settings.step.is_some() || step <= shortest {
            break tested;
        }
        // Errors build up for a while, so the shorter step is kept well past the doubt.
        longest.0.push([
            4.0 * time,
            (step / (1.5 * excess).clamp(2.0, 8.0)).max(shortest),
        ]);
    };

    let mut rest = Ensemble::new(
        problem,
        &start,
        settings.seed,
        PILOT..paths.div_ceil(BATCH),
        1,
    );
    let mut legs = legs.iter().peekable();
    for (&time, cloud) in times.iter().zip(&mut clouds) {
        while let Some(leg) = legs.next_if(|leg| leg.end <= time) {
            rest.advance(leg, None, leg.end / problem.t_end, monitor)?;
        }
        cloud.values.extend(rest.cloud(0).values);
        cloud.values.truncate(paths * n);
        if rest.undefined() && doubt.is_none_or(|doubt| time < doubt.time) {
            doubt = Some(Doubt {
                time,
                cause: Cause::NotFinite,
            });
        }
    }
    Ok((clouds, diagnostics, doubt))
}
