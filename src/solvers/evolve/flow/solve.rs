//! The whole method, with more paths or shorter steps until the moments pass their checks.

use super::basis::Basis;
use super::dynamics::{Dynamics, Frame};
use super::ensemble::Ensemble;
use super::entropy::{Bounder, Finding};
use super::fit::fit;
use super::model::Model;
use super::pilot::{Plan, plan};
use super::score::Score;
use super::structure;
use crate::math::monitor::Monitor;
use crate::solvers::evolve::accuracy::{Accuracy, Omitted};
use crate::solvers::evolve::error::{Obstacle, distrust_at, require, when};
use crate::solvers::evolve::snapshot::Answer;
use crate::solvers::evolve::start::Start;
use crate::solvers::evolve::{
    Cloud, Diagnostics, Error, Evidence, Problem, Route, Settings, Snapshot, forcing,
};

/// The first try's step, as a share of the shortest time scale.
const PACE: f64 = 0.2;
const ATTEMPTS: usize = 4;
/// Four standard errors may take this share of the allowed error, and the steps take the rest.
const SAMPLING_SHARE: f64 = 0.7;
/// The most times at which the score is fitted, apart from the output times.
const MOST_KNOTS: usize = 32;
/// Above this, a fit's precision matrix costs more than all else, and only moments are given.
const MOST_FITTED: usize = 256;
/// Paths times steps times variables: some minutes.
const MOST_WORK: f64 = 1e10;

/// How hard to try.
#[derive(Clone, Copy, PartialEq)]
struct Effort {
    paths: usize,
    pace: f64,
}

struct Solver<'a> {
    problem: &'a Problem<'a>,
    settings: &'a Settings,
    stops: Vec<f64>,
    start: Start,
    particles: usize,
    plain: Option<Frame>,
    /// The paths of the first attempt. More would only slow the fit.
    most_fitted: usize,
}

impl Solver<'_> {
    fn dynamics<'f>(&'f self, frame: Option<&'f Frame>) -> Dynamics<'f> {
        Dynamics {
            problem: self.problem,
            start: &self.start,
            frame,
        }
    }

    /// The moments and some paths. A failed check changes `effort` to what might pass it.
    fn snapshot(
        &self,
        time: f64,
        ensemble: &Ensemble<'_>,
        dynamics: Dynamics<'_>,
        effort: &mut Effort,
    ) -> (Snapshot, f64, Result<(), Error>) {
        let (dim, accuracy) = (
            dynamics.dim(),
            Accuracy::many(dynamics.dim(), self.settings.tolerance),
        );
        let (both, errors) = ensemble.moments(self.particles);
        let [mut ours, theirs] = both.map(|moments| Snapshot::new(time, moments));
        let blocks = ensemble
            .blocks()
            .into_iter()
            .flat_map(|block| dynamics.outward(block).into_owned().values);
        ours.evidence = Evidence::Bound;
        ours.particles = Cloud {
            position: blocks.take(self.settings.particles * dim).collect(),
            log_density: vec![f64::NAN; self.settings.particles],
            score: vec![f64::NAN; self.settings.particles * dim],
        };
        let mut verdict = accuracy.compare(&ours, &theirs, "that of steps twice as long");
        let excess =
            4.0 / SAMPLING_SHARE * (errors[0] / accuracy.mean).max(errors[1] / accuracy.covariance);
        if verdict.is_err() {
            effort.pace *= 0.5;
        } else if excess > 1.0 {
            effort.paths =
                (effort.paths as f64 * (1.5 * excess * excess).clamp(2.0, 16.0)) as usize;
            let reason = format!(
                "a variance has a sampling error of {:.1e} of its size, for the tails are heavy",
                errors[1]
            );
            verdict = Err(distrust_at(
                time,
                reason,
                "end earlier, or accept more error with a larger tolerance",
            ));
        }
        (ours, errors[0].max(errors[1]), verdict)
    }

    /// The moments and the fitted score.
    fn attempt(
        &self,
        effort: &mut Effort,
        monitor: &mut dyn Monitor,
    ) -> Result<Answer<Option<Model>>, Error> {
        let (problem, dim, seed, paths) = (
            self.problem,
            self.problem.dim(),
            self.settings.seed,
            effort.paths,
        );
        let Plan {
            mut times,
            probes,
            mut ending,
            ..
        } = plan(
            self.dynamics(self.plain.as_ref()),
            &self.stops,
            (effort.pace, seed),
            monitor,
        );
        if let Err(Error::Cancelled(cancelled)) = ending {
            return Err(cancelled.into());
        }
        let (outputs, affordable) = (
            problem.output_times(),
            (MOST_WORK / (2 * paths * dim) as f64) as usize + 1,
        );
        if times.len() > affordable {
            ending = ending.and(Err(Obstacle::Stiff.at(times[affordable])));
        }
        // What cannot end is followed only as far as is quick.
        let reached = times[(times.len() - 1).min(if ending.is_ok() {
            usize::MAX
        } else {
            affordable / 64
        })];
        let last = outputs
            .iter()
            .rfind(|&&time| time <= reached)
            .map_or(0.0, |&time| time);
        times.truncate(times.partition_point(|&time| time <= last).max(1));

        let is_fitted = dim <= MOST_FITTED && ending.is_ok();
        let (frame, neighbours) = match is_fitted {
            true => structure::find(problem, self.plain.clone(), self.particles, &probes),
            false => (self.plain.clone(), Vec::new()),
        };
        let places = (0..neighbours.len())
            .filter(|k| !problem.velocities.contains(k))
            .collect();
        let (basis, dynamics) = (
            Basis::new(self.particles, neighbours, places),
            self.dynamics(frame.as_ref()),
        );
        let mut ensemble = Ensemble::new(dynamics, paths.max(self.settings.particles), seed)?;
        let (mut snapshots, mut knots) = (Vec::new(), is_fitted.then(Vec::new));
        let mut diagnostics = Diagnostics::new(Route::Flow, 2 * (times.len() - 1));
        diagnostics.paths = ensemble.blocks().len() * dynamics.block_rows();
        if outputs[0] < self.start.time {
            snapshots.push(Start::singular_snapshot(
                problem,
                self.settings.particles,
                seed,
            ));
        }
        let (steps, stride) = ((times.len() - 1).max(1), times.len().div_ceil(MOST_KNOTS));
        let mut last_knot = 0;
        let marched = times.iter().enumerate().try_for_each(|(step, &time)| {
            if step > 0 {
                let fractions = [step - 1, step].map(|done| done as f64 / steps as f64);
                ensemble.advance([times[step - 1], time], fractions, monitor)?;
            }
            if !ensemble.is_finite() {
                effort.pace *= 0.5;
                return Err(Obstacle::BlowUp.at(time));
            }
            let is_output = outputs.binary_search_by(|at| at.total_cmp(&time)).is_ok();
            // Every output time is a knot if they are few, and then no other crowds it.
            let is_due = |step: usize| {
                let is_output =
                    |time: &f64| outputs.binary_search_by(|at| at.total_cmp(time)).is_ok();
                step == 0
                    || step == steps
                    || outputs.len() <= MOST_KNOTS && times.get(step).is_some_and(is_output)
            };
            let is_knot = is_due(step)
                || step >= last_knot + stride && !(step..=step + stride / 2).any(is_due);
            last_knot = if is_knot { step } else { last_knot };
            if let Some(fits) = knots.as_mut().filter(|_| is_knot) {
                // Each half of the paths, or lesser part, takes its turn, so the fits' errors tend to cancel.
                let blocks = ensemble.blocks();
                let half = blocks
                    .chunks_exact(
                        (blocks.len() / 2)
                            .max(1)
                            .min(self.most_fitted.div_ceil(dynamics.block_rows())),
                    )
                    .cycle()
                    .nth(fits.len());
                match half.and_then(|half| fit(dynamics, time, &basis, half)) {
                    Some(numbers) => fits.push((time, numbers)),
                    None => knots = None,
                }
            }
            if !is_output {
                return Ok(());
            }
            let (snapshot, error, verdict) = self.snapshot(time, &ensemble, dynamics, effort);
            diagnostics.sampling_error = diagnostics.sampling_error.max(error);
            snapshots.push(snapshot);
            verdict
        });
        diagnostics.fits = knots.as_ref().map_or(0, Vec::len) as u64;
        let kept = knots.map(|knots| Model {
            frame: frame.clone(),
            score: Score { basis, knots },
            times,
        });
        let ending = match marched {
            Err(Error::Untrusted { .. }) if ending.is_err() => ending,
            _ => marched.and(ending),
        };
        Ok(Answer {
            snapshots,
            ending,
            notes: Vec::new(),
            diagnostics,
            kept,
        })
    }

    /// Adds what needs the score, and cuts the model short where it fails its check.
    fn finish(
        &self,
        answer: &mut Answer<Option<Model>>,
        monitor: &mut dyn Monitor,
    ) -> Result<(), Error> {
        let first = answer
            .snapshots
            .partition_point(|at| at.time < self.start.time);
        let (snapshots, mut omitted) = (&mut answer.snapshots[first..], Omitted::default());
        let mut why = match self.problem.dim() > MOST_FITTED {
            true => format!("no score is fitted in more than {MOST_FITTED} variables"),
            false => "the fitted score is too rough to vouch for it".into(),
        };
        let mut bounds = None;
        if let Some(Model {
            frame,
            score,
            times,
        }) = &answer.kept
        {
            let bounder = Bounder {
                dynamics: self.dynamics(frame.as_ref()),
                score,
                times,
                settings: self.settings,
            };
            match bounder.measure(snapshots, &mut omitted, monitor)? {
                Finding::Jump => why = "the drift jumps, or its divergence is wrong; write sign(x) as tanh(x/0.1), or the like".into(),
                Finding::Bounds(found) => bounds = found,
            }
            bounder.carry_particles(snapshots, monitor)?;
        }
        for at in snapshots.iter().filter(|at| at.entropy.is_nan()) {
            omitted.add("entropy, with its rates and the log density,", at.time);
        }
        answer.notes.extend(omitted.notes(&why));
        answer.notes.extend(bounds.map(|(time, [low, high])| {
            format!(
                "{}, the entropy lies between {low:.2} and {high:.2}",
                when(time)
            )
        }));
        let sure = snapshots
            .iter()
            .take_while(|at| at.entropy.is_finite())
            .last();
        answer.kept = answer.kept.take().zip(sure).map(|(mut model, last)| {
            model.times.retain(|&time| time <= last.time);
            model
        });
        Ok(())
    }
}

/// Fails if `problem` has anything that the flow cannot take.
pub(in crate::solvers::evolve) fn check(problem: &Problem<'_>) -> Result<(), Error> {
    for (is_asked, what) in [
        (problem.has_walls(), "[bounds]"),
        (problem.is_stationary(), "t_end = inf"),
        (
            problem.diffusion.uses_state(),
            "a diffusion that depends on the variables",
        ),
    ] {
        require(!is_asked, || {
            format!(
                "{what} needs the grid, which serves up to three variables; the flow cannot take it"
            )
        })?;
    }
    structure::plain_frame(problem).map(drop)
}

/// The most, over time, that the box around the mass exceeds the volume which the mass fills, as a few
/// paths and a Gaussian tell it. A cloud along the axes gives one.
pub(in crate::solvers::evolve) fn thinness(
    problem: &Problem<'_>,
    monitor: &mut dyn Monitor,
) -> Result<f64, Error> {
    let (stops, frame) = (forcing::stops(problem)?, structure::plain_frame(problem)?);
    let (start, frame) = (&Start::new(problem, &stops, 1.0)?, frame.as_ref());
    let Plan {
        thinness, ending, ..
    } = plan(
        Dynamics {
            problem,
            start,
            frame,
        },
        &stops,
        (PACE, 0),
        monitor,
    );
    match ending {
        Ok(()) => Ok(thinness),
        // Whatever stopped the paths, they say nothing.
        Err(Error::Untrusted { .. }) => Ok(1.0),
        Err(error) => Err(error),
    }
}

pub(in crate::solvers::evolve) fn solve(
    problem: &Problem<'_>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Answer<Option<Model>>, Error> {
    check(problem)?;
    let (stops, particles) = (forcing::stops(problem)?, structure::exchangeable(problem));
    let (start, plain) = (
        Start::new(problem, &stops, 1.0)?,
        structure::plain_frame(problem)?,
    );
    // These pass the check of sampling up to a kurtosis of four. Few variables afford a better fit.
    let usual = (65_536 / particles).max((1 << 20) / problem.dim().max(4)) as f64;
    let scale = (Settings::default().tolerance / settings.tolerance).min(16.0);
    let mut effort = Effort {
        paths: ((scale * usual) as usize).max(4096),
        pace: PACE * scale.powf(-0.25).min(1.2),
    };
    let solver = Solver {
        problem,
        settings,
        stops,
        start,
        particles,
        plain,
        most_fitted: effort.paths,
    };
    let mut tried = effort;
    let mut answer = solver.attempt(&mut effort, monitor)?;
    for _ in 1..ATTEMPTS {
        let work = (effort.paths * answer.diagnostics.steps * problem.dim()) as f64 * tried.pace
            / effort.pace;
        if effort == tried || work > MOST_WORK || effort.paths * problem.dim() > 1 << 26 {
            break;
        }
        tried = effort;
        answer = solver.attempt(&mut effort, monitor)?;
    }
    match answer.ending {
        Ok(()) => solver.finish(&mut answer, monitor)?,
        Err(_) => answer.kept = None,
    }
    Ok(answer)
}
