//! A problem is cut into blocks, and each goes to the method that suits it.

use super::blocks::{Terms, blocks};
use super::invalid::{Invalid, require};
use super::network::{self, Stop, Training};
use super::policy::{Block, Law, Policy};
use super::problem::{Population, Problem};
use super::sampling::{Use, subseed};
use super::settings::{Optimizer, Settings};
use super::solution::{Error, Solution, State};
use super::tally::{AIM, Counter, Flaw, Tally, scale};
use super::{gaussian, lattice, wells};
use crate::math::monitor::Monitor;

/// Finds the cheapest policy for `problem`. A run that does not converge, or a cost that is
/// unbounded below, is no `Err`: the solution says so in [`Solution::distrust`].
///
/// If the monitor stops the run, [`Error::Cancelled`] holds the state. No work is lost by stopping
/// in the stage "steering".
pub fn control<D: Population>(
    problem: &Problem<'_, D>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Solution, Error> {
    resume(problem, settings, State::default(), monitor)
}

/// Goes on with a cancelled run of the same problem and settings.
pub fn resume<D: Population>(
    problem: &Problem<'_, D>,
    settings: &Settings,
    state: State,
    monitor: &mut dyn Monitor,
) -> Result<Solution, Error> {
    solve(problem.checked()?, settings, state, monitor)
}

/// Fits densities to the samples that need one, and says what was changed.
fn prepare(problem: &mut Problem<'_>) -> Result<Vec<String>, Invalid> {
    let mut notes = Vec::new();
    if problem.is_noisy() && problem.steps.take().is_some() {
        notes.push("with diffusion the cost is that of continuous time, and `steps` only sets the times of the paths".into());
    }
    let is_needed = problem.crowding() > 0.0;
    let target = problem
        .target
        .iter_mut()
        .map(|target| ("target", &mut target.density));
    for (name, density) in is_needed
        .then_some(("initial", &mut problem.initial))
        .into_iter()
        .chain(target)
    {
        let (smooth, note) =
            (density.smoothed()).map_err(|fault| Invalid(format!("{name}: {fault}")))?;
        notes.extend(note.map(|note| format!("{name}: {note}")));
        *density = smooth;
    }
    Ok(notes)
}

fn solve(
    mut problem: Problem<'_>,
    settings: &Settings,
    mut state: State,
    monitor: &mut dyn Monitor,
) -> Result<Solution, Error> {
    require(settings.paths <= Settings::MAX_PATHS, || {
        format!("at most {} paths can be kept", Settings::MAX_PATHS)
    })?;
    let (dim, asked) = (problem.dim(), problem.steps);
    let mut notes = prepare(&mut problem)?;
    let mut groups = blocks(&problem);
    // A network for all the variables is a block, whatever else might have parted them.
    if state
        .training
        .as_ref()
        .is_some_and(|training| training.network.dim == dim)
    {
        groups = vec![(0..dim).collect()];
    }
    let widest = groups.iter().map(Vec::len).max().unwrap_or(1);
    let most = Problem::MAX_SIZE / widest.pow(2);
    require(problem.steps.unwrap_or(1) <= most, || {
        format!("with {widest} coupled variables there may be at most {most} steps")
    })?;
    let is_ours = state.finished.len() <= groups.len()
        && (state.finished.iter().zip(&groups))
            .all(|((block, _), group)| block.variables == *group);
    require(is_ours, || {
        "the state does not belong to this problem".into()
    })?;

    for (index, variables) in groups.iter().enumerate().skip(state.finished.len()) {
        let terms = Terms::new(&problem, variables);
        let sizes = [groups[..index].iter().map(Vec::len).sum(), variables.len()];
        let mut counter = Counter {
            monitor,
            before: state
                .finished
                .iter()
                .map(|(_, tally)| tally.iterations)
                .sum(),
            count: 0,
            most: settings.max_iterations,
            shares: sizes.map(|size| size as f64 / dim as f64),
            fraction: None,
        };
        // Blocks have separate streams, so that their errors are independent.
        let seed = settings.seed ^ (index as u64) << 40;
        let (own, settings) = (
            terms.problem(&problem, variables),
            Settings { seed, ..*settings },
        );
        let found = solve_block(&own, &settings, state.training.take(), &mut counter);
        let checked = found.and_then(|(law, mut tally)| {
            if tally.flaw.is_none() {
                tally.miss(wells::missed(&own, &law, seed, &mut counter)?);
            }
            Ok((law, tally))
        });
        match checked {
            Ok((law, tally)) => {
                let variables = variables.clone();
                state.finished.push((Block { variables, law }, tally));
            }
            Err(Stop::Invalid(fault)) => return Err(fault.into()),
            Err(Stop::Cancelled(training)) => {
                state.training = training.map(|training| *training);
                return Err(Error::Cancelled(Box::new(state)));
            }
        }
    }

    let (blocks, tallies): (Vec<Block>, Vec<Tally>) = state.finished.into_iter().unzip();
    let mut tally = Tally::sum(tallies.iter());
    if let Some(target) = &problem.target {
        tally.gap += target.weight * target.density.normalising_error();
    }
    tally.gap += problem.crowding() * problem.initial.normalising_error();
    if blocks
        .iter()
        .any(|block| matches!(block.law, Law::Fields(_)))
        && !problem.initial.is_smooth()
    {
        notes.push("initial: with diffusion, a network steers a mixture of Gaussians that is fitted to the samples".into());
    }
    let finest = blocks
        .iter()
        .map(|block| block.law.times().len() - 1)
        .max()
        .unwrap_or(1);
    // Paths show the law's own detail, as far as a table of them stays of a modest size.
    let shown = if problem.is_straight() {
        8
    } else {
        finest.min(256).min(2048 / dim).max(8)
    };
    let policy = Policy {
        dim,
        steps: asked.unwrap_or(shown),
        t_end: problem.t_end,
        diffusion: problem.diffusion.clone(),
        blocks,
    };
    crate::math::memory::require(8.0 * (settings.paths * dim * (policy.steps + 1)) as f64)?;
    let seed = subseed(settings.seed, Use::Steering, 0);
    Ok(Solution {
        paths: match settings.paths {
            0 => Vec::new(),
            count => policy.simulate(&problem.initial.draw(count, seed), seed)?,
        },
        policy,
        cost: tally.cost,
        cost_error: tally.cost_error,
        gap: tally.gap,
        iterations: tally.iterations,
        distrust: tally.distrust(problem.steps),
        history: tally.history,
        notes,
    })
}

/// Moments solve a quadratic problem, a lattice finds the global optimum of a few variables, and a
/// network takes the rest. Where both of those apply, each is the other's second opinion.
fn solve_block(
    problem: &Problem<'_>,
    settings: &Settings,
    training: Option<Training>,
    counter: &mut Counter<'_>,
) -> Result<(Law, Tally), Stop> {
    let is_free = settings.optimizer == Optimizer::Natural;
    if training.is_none() {
        counter.report("steering")?;
        if is_free
            && gaussian::admits(problem)
            && let Some((law, tally)) = gaussian::solve(problem, counter)?
        {
            return Ok((Law::Affine(law), tally));
        }
    }
    let train = |training, counter: &mut Counter<'_>| -> Result<(Law, Tally), Stop> {
        let (network, fields, tally) = network::solve(problem, settings, training, counter)?;
        Ok((fields.map_or(Law::Network(network), Law::Fields), tally))
    };
    // On steps that are known, a network that converges has more digits than a lattice.
    let is_opaque = problem
        .costs()
        .iter()
        .flatten()
        .any(|cost| cost.formula().is_none());
    let is_precise = problem.steps.is_some() || (is_opaque && problem.is_straight());
    let mut trained = None;
    if !is_free || is_precise || training.is_some() {
        let found = train(training, counter)?;
        if !is_free || found.1.flaw.is_some_and(|flaw| flaw != Flaw::Folded) {
            return Ok(found);
        }
        trained = Some(found);
    }
    let is_trusted = |tally: &Tally| tally.distrust(None).is_none();
    let known = trained
        .as_ref()
        .filter(|found| is_precise && is_trusted(&found.1))
        .map(|found| found.1.cost);
    let Some((tables, tally)) = lattice::solve(problem, (settings.seed, known), counter)? else {
        return trained.map_or_else(|| train(None, counter), Ok);
    };
    if trained.is_none() && !is_trusted(&tally) {
        trained = Some(train(None, counter)?);
    }
    let is_better = |(_, other): &(Law, Tally)| {
        let is_dearer = other.cost
            > tally.cost + AIM * scale(other.cost, other.energy) + 2.0 * tally.cost_error;
        let is_closer = other.gap + other.cost_error <= tally.gap + tally.cost_error
            || other.cost <= tally.cost
            || !is_trusted(&tally);
        other.flaw == Some(Flaw::Unbounded) || (is_trusted(other) && !is_dearer && is_closer)
    };
    Ok(trained
        .filter(is_better)
        .unwrap_or((Law::Tables(tables), tally)))
}
