//! The choice of a method, and what it hands back.

use super::accuracy::Accuracy;
use super::error::{Obstacle, distrust_at};
use super::evolution::Form;
use super::snapshot::Answer;
use super::{Diagnostics, Error, Evolution, Method, Problem, Settings, Snapshot};
use super::{flow, gaussian, grid};
use crate::math::monitor::Monitor;
use crate::solvers::Distrust;

/// The evolving density.
#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    /// One for each output time. After a blow-up, only for those that were reached.
    pub snapshots: Vec<Snapshot>,
    /// What gives the log density anywhere.
    pub flow: Evolution,
    /// Why the solution stopped being trustworthy, if it did.
    pub distrust: Option<Distrust>,
    /// When it did.
    pub distrust_time: Option<f64>,
    /// What was assumed, and which numbers were left out.
    pub notes: Vec<String>,
    /// How it was reached.
    pub diagnostics: Diagnostics,
}

impl Solution {
    fn new<K>(answer: Answer<K>, settings: &Settings, form: fn(K) -> Form) -> Result<Self, Error> {
        let (distrust_time, distrust) = match answer.ending {
            Ok(()) => (None, None),
            Err(Error::Untrusted { time, why }) => (Some(time), Some(why)),
            Err(error) => return Err(error),
        };
        let end = answer.snapshots.last().map_or(0.0, |at| at.time);
        Ok(Self {
            flow: Evolution::new(end, settings.tolerance, form(answer.kept)),
            snapshots: answer.snapshots,
            distrust,
            distrust_time,
            notes: answer.notes,
            diagnostics: answer.diagnostics,
        })
    }

    /// Whether `t_end` was reached, and every number given passed its check.
    pub fn trusted(&self) -> bool {
        self.distrust.is_none()
    }

    /// The times of the snapshots.
    pub fn times(&self) -> Vec<f64> {
        self.snapshots.iter().map(|at| at.time).collect()
    }
}

/// In few dimensions more is asked than sampling can vouch for, so the grid judges the flow.
fn judge(
    snapshots: &[Snapshot],
    exact: &[Snapshot],
    problem: &Problem<'_>,
    settings: &Settings,
) -> Result<(), Error> {
    let accuracy = Accuracy::few(settings.tolerance);
    for (ours, theirs) in snapshots.iter().zip(exact) {
        accuracy.compare(ours, theirs, "the grid's")?;
        let found = ours.entropy_production.unwrap_or(f64::NAN);
        let is_near = |exact: f64| {
            (found - exact).abs() <= 0.75 * accuracy.rate * exact + 1e-5 / problem.t_end
        };
        if !theirs.entropy_production.is_none_or(is_near) {
            let reason = "the entropy production differs from the grid's";
            return Err(distrust_at(ours.time, reason, "use the method auto"));
        }
    }
    Ok(())
}

/// The grid's answer, unless the flow is asked for or the density is too fine for a grid.
fn solve_small(
    problem: &Problem<'_>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Solution, Error> {
    let (is_forced, can_flow) = (settings.method == Method::Flow, flow::check(problem));
    if is_forced && let Err(refusal) = can_flow {
        return Err(refusal);
    }
    let may_flow = settings.method != Method::Grid && can_flow.is_ok();
    let is_thin = may_flow
        && problem.dim() == grid::MAX_DIM
        && flow::thinness(problem, monitor)? > grid::THINNEST;
    let exact = match is_thin {
        true => None,
        false => Some(grid::solve(problem, settings, monitor)?),
    };
    match exact.filter(|exact| !(may_flow && Obstacle::TooDetailed.caused(&exact.ending))) {
        Some(exact) if is_forced => {
            let mut answer = flow::solve(problem, settings, monitor)?;
            let verdict = || judge(&answer.snapshots, &exact.snapshots, problem, settings);
            answer.ending = answer.ending.and(exact.ending).and_then(|()| verdict());
            Solution::new(answer, settings, |model| {
                model.map_or(Form::Flow(None), Form::Judged)
            })
        }
        Some(exact) => Solution::new(exact, settings, Form::Grid),
        None => {
            let mut answer = flow::solve(problem, settings, monitor)?;
            let Accuracy {
                mean, covariance, ..
            } = Accuracy::many(problem.dim(), settings.tolerance);
            let note = format!(
                "the density is too fine for a grid, so the flow answered; its means are good to {mean:.2} \
                 standard deviations and its covariances to {covariance:.2} of their scale"
            );
            answer.notes.insert(0, note);
            Solution::new(answer, settings, Form::Flow)
        }
    }
}

/// Evolves the density of `problem`. A blow-up, or an error over tolerance, is no `Err`: the
/// solution then says why in [`Solution::distrust`], and may end early.
pub fn evolve(
    problem: &Problem<'_>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Solution, Error> {
    problem.check()?;
    settings.check(problem)?;
    crate::math::pages::keep_freed();
    let (problem, note) = problem.smoothed()?;
    let (problem, is_small) = (&problem, problem.dim() <= grid::MAX_DIM);
    let mut solution = match (settings.method, is_small) {
        (Method::Auto, _) if gaussian::applies(problem) => Solution::new(
            gaussian::solve(problem, settings, monitor)?,
            settings,
            |()| Form::Gaussian,
        ),
        (Method::Grid, _) | (_, true) => solve_small(problem, settings, monitor),
        _ => Solution::new(
            flow::solve(problem, settings, monitor)?,
            settings,
            Form::Flow,
        ),
    }?;
    solution.notes.splice(0..0, note);
    Ok(solution)
}
