//! Spectral elements on a grid that follows the density, in up to three dimensions.
//!
//! Every problem is solved twice, with different boxes, meshes, steps and starts. The finer answer
//! is reported, and the coarser one's distance from it is the error. If that is too large, both
//! are refined.

mod adapt;
mod element;
mod frontal;
mod initial;
mod march;
mod measure;
mod mesh;
mod operator;
mod scheme;
mod stencil;
mod step;

pub(super) use mesh::Field;

use super::accuracy::{Accuracy, Omitted};
use super::error::{distrust_at, require};
use super::gaussian::standard_normals;
use super::snapshot::Answer;
use super::start::Start;
use super::{Density, Diagnostics, Error, Gaussian, Problem, Route, Settings, Snapshot};
use super::{Wall, forcing};
use crate::math::linalg::{Matrix, add_scaled, dot};
use crate::math::monitor::Monitor;
use adapt::Resolution;
use march::March;

pub(super) const MAX_DIM: usize = 3;
/// A round cloud in three variables takes 40,000 nodes or more. One whose box exceeds it by this
/// factor would take twice as many as any grid may have.
pub(super) const THINNEST: f64 = 100.0;
/// The values kept for the log density at the output times. The last time is always kept.
const MOST_KEPT: usize = 1 << 20;

/// The coarse grid's divergence may be this multiple of the square of the allowed error in the log
/// density. The fine grid's is some twenty times less.
const COARSE_DIVERGENCE: f64 = 3.0;

/// The fine and the coarse grid at some of the output times.
type Fields = Vec<(f64, [Field; 2])>;

/// How hard to try.
#[derive(Clone, Copy)]
struct Effort {
    /// Each level allows a fifth of the roughness of the one before.
    level: i32,
    /// The least mass of interest, if that is in a far tail.
    depth: Option<f64>,
}

impl Effort {
    fn resolution(self, problem: &Problem<'_>, start: &Start) -> Resolution {
        let dim = problem.dim();
        // Mass leaks over the edge of the box for the whole run, and a slow leak may lead to
        // another well. So the longer the run, in the time that the start takes to spread, the
        // less is negligible.
        let (moments, entries) = (start.density.moments(), problem.diffusion.entries().iter());
        let spreads = entries.zip(problem.diffusion.values(start.time, &moments.mean));
        let spreads = spreads.map(|(&[i, j], d)| {
            if i == j {
                d / moments.covariance[i * (dim + 1)]
            } else {
                0.0
            }
        });
        let length = match start.time {
            0.0 => problem.t_end * (spreads.sum::<f64>() + f64::MIN_POSITIVE),
            _ => problem.t_end * 100.0,
        };
        let (roughness, roughest, floor, least, narrowest, fewest, most_nodes) = match dim {
            1 => (4e-3, 0.1, 1e-9, 1e-100, 1e-7, 12, 20_000),
            2 => (4e-2, f64::MAX, 1e-4, 1e-12, 4e-4, 6, 600_000),
            _ => (6e-2, f64::MAX, 1e-4, 1e-8, 2e-3, 5, 2_000_000),
        };
        let finer = 5_f64.powi(-self.level);
        let variance_left = (3.0 * floor * finer).max(1e-6);
        let floor = (floor / (1.0 + length)).max(least);
        Resolution {
            roughness: roughness * finer,
            roughest: self.depth.map_or(roughest, |_| 0.03) * finer.sqrt(),
            floor: self.depth.map_or(floor, |depth| depth.min(floor)) * finer,
            variance_left,
            narrowest: narrowest * finer.sqrt(),
            fewest: fewest + self.level as usize * fewest / 3,
            most_nodes,
        }
    }
}

/// A start that shares no history with `found`: small clouds where the drift gathers points from
/// far around it. If both come to the same rest, no well has been overlooked.
fn scattered(problem: &Problem<'_>, found: &Snapshot) -> Result<Start, Error> {
    let dim = problem.dim();
    let sd: Vec<_> = (0..dim).map(|k| found.variance(k).sqrt()).collect();
    let mut points = standard_normals(64, dim, 0);
    let reach = |row: usize| 4.0 * 3_f64.powi(row as i32 % 4);
    let place = |points: &Matrix| {
        Matrix::from_fn(points.height(), dim, |row, k| {
            let range = problem.range(k);
            range
                .wrap(found.mean[k] + sd[k] * points.row(row)[k])
                .clamp(range.ends[0], range.ends[1])
        })
    };
    (points.rows_mut().enumerate())
        .for_each(|(row, z)| z.iter_mut().for_each(|z| *z *= reach(row)));
    // Strides along the drift, in standard deviations, that shrink from the reach to almost nothing.
    for round in 0..400 {
        let mut drift = problem.velocity(0.0, &place(&points));
        for (row, (z, b)) in points.rows_mut().zip(drift.rows_mut()).enumerate() {
            b.iter_mut().zip(&sd).for_each(|(b, sd)| *b /= sd);
            let stride = 0.1 * reach(row) * 0.985_f64.powi(round) / dot(b, b).sqrt();
            add_scaled(z, if stride.is_finite() { stride } else { f64::NAN }, b);
        }
    }
    let mut kept: Vec<&[f64]> = vec![&[0.0; MAX_DIM][..dim]];
    for z in points.rows().filter(|z| dot(z, z) < 1e4) {
        let is_apart = |other: &&[f64]| z.iter().zip(*other).any(|(a, b)| (a - b).abs() > 3.0);
        if kept.len() < 6 && kept.iter().all(is_apart) {
            kept.push(z);
        }
    }
    let covariance = Matrix::from_fn(dim, dim, |i, j| f64::from(i == j) * sd[i] * sd[i]).values;
    let means = place(&Matrix::from_rows(dim, kept));
    let clouds = means.rows().map(|mean| {
        (
            1.0,
            Gaussian {
                mean: mean.to_vec(),
                covariance: covariance.clone(),
            },
        )
    });
    let density =
        Density::mixture(clouds.collect()).map_err(|fault| Error::Invalid(fault.to_string()))?;
    Ok(Start { time: 0.0, density })
}

/// The solution at the level above `effort`, checked against that at `effort`. Says whether
/// refining could improve it.
fn attempt(
    problem: &Problem<'_>,
    settings: &Settings,
    (stops, effort): (&[f64], Effort),
    monitor: &mut dyn Monitor,
) -> Result<(Answer<Fields>, bool), Error> {
    let accuracy = Accuracy::few(settings.tolerance);
    let normals = standard_normals(settings.particles, problem.dim(), settings.seed);
    let (mut snapshots, mut fields, mut omitted) = (Vec::new(), Vec::new(), Omitted::default());
    let (mut verdict, mut diagnostics, mut kept) = (Ok(()), Diagnostics::new(Route::Grid, 0), 0);
    let finer = Effort {
        level: effort.level + 1,
        ..effort
    };
    let begin = |effort: Effort, start: Option<Start>| {
        let start =
            start.map_or_else(|| Start::new(problem, stops, 3_f64.powi(-effort.level)), Ok)?;
        March::new(problem, stops, &start, effort.resolution(problem, &start))
    };
    let mut run = || {
        let (mut fine, mut coarse) = (begin(finer, None)?, begin(effort, None)?);
        for time in problem.output_times() {
            if time < fine.time {
                snapshots.push(Start::singular_snapshot(
                    problem,
                    settings.particles,
                    settings.seed,
                ));
                continue;
            } else if problem.is_stationary() {
                fine.run_to_rest(monitor)?;
                // The time to absorption depends on the start, which must then stay.
                if !problem.absorbs() {
                    coarse = begin(effort, Some(scattered(problem, &fine.snapshot()?)?))?;
                }
                coarse.run_to_rest(monitor)?;
            }
            coarse.run_to(time, monitor)?;
            fine.run_to(time, monitor)?;
            (diagnostics.steps, diagnostics.nodes) = (fine.steps, fine.most_nodes);
            let (mut ours, theirs, pair) = (
                fine.snapshot()?,
                coarse.snapshot()?,
                [fine.field(), coarse.field()],
            );
            ours.error = measure::divergence(&pair[0], &pair[1]);
            ours.particles = measure::particles(&pair[0], &normals);
            let other = if problem.is_stationary() {
                "a coarser grid's from another start"
            } else {
                "a coarser grid's"
            };
            if verdict.is_ok() {
                let reason = format!(
                    "the density differs from {other} by {:.1e} nats",
                    ours.error
                );
                verdict = accuracy.compare(&ours, &theirs, other).and(
                    match ours.error <= COARSE_DIVERGENCE * accuracy.log_density.powi(2) {
                        true => Ok(()),
                        false => Err(distrust_at(
                            time,
                            reason,
                            "accept more error with a larger tolerance",
                        )),
                    },
                );
            }
            accuracy.confirm_rates(
                &mut ours,
                &theirs,
                1e-3 * natural_rate(problem, &theirs),
                &mut omitted,
            );
            snapshots.push(ours);
            kept += pair[0].nodes() + pair[1].nodes();
            if kept <= MOST_KEPT || time == problem.t_end {
                fields.push((time, pair));
            }
        }
        Ok(())
    };
    let ending = match run() {
        Err(error) if !matches!(error, Error::Untrusted { .. }) => return Err(error),
        ending => ending,
    };
    // The finest grid costs too much to be spent on a rate alone.
    let wants_rates = omitted.any_after_start() && effort.level + (problem.dim() as i32) < 4;
    let could_improve = ending.is_ok() && (verdict.is_err() || wants_rates);
    let solution = Answer {
        kept: fields,
        snapshots,
        ending: ending.and(verdict),
        notes: omitted
            .notes("a coarser grid gives another value")
            .collect(),
        diagnostics,
    };
    Ok((solution, could_improve))
}

/// The rate at which noise alone would change the entropy of a Gaussian like `at`, or time alone.
fn natural_rate(problem: &Problem<'_>, at: &Snapshot) -> f64 {
    let values = problem.diffusion.values(at.time.min(f64::MAX), &at.mean);
    let entries = problem
        .diffusion
        .entries()
        .iter()
        .zip(values)
        .filter(|([i, j], _)| i == j);
    entries.map(|(&[k, _], d)| d / at.variance(k)).sum::<f64>() + problem.t_end.recip()
}

fn refine(
    problem: &Problem<'_>,
    settings: &Settings,
    mut effort: Effort,
    monitor: &mut dyn Monitor,
) -> Result<Answer<Fields>, Error> {
    let stops = forcing::stops(problem)?;
    let (mut solution, mut could_improve) = attempt(problem, settings, (&stops, effort), monitor)?;
    while could_improve && effort.level < 5 - problem.dim() as i32 {
        effort.level += 1;
        let next;
        (next, could_improve) = attempt(problem, settings, (&stops, effort), monitor)?;
        if next.snapshots.len() == solution.snapshots.len()
            && (next.ending.is_ok() || solution.ending.is_err())
        {
            solution = next;
        }
    }
    Ok(solution)
}

pub(super) fn solve(
    problem: &Problem<'_>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Answer<Fields>, Error> {
    require(problem.dim() <= MAX_DIM, || {
        format!(
            "a grid serves up to {MAX_DIM} variables, and there are {}",
            problem.dim()
        )
    })?;
    refine(
        problem,
        settings,
        Effort {
            level: 0,
            depth: None,
        },
        monitor,
    )
}

/// The log density at `point`, if both grids agree on it.
fn agreed(problem: &Problem<'_>, pair: &[Field; 2], point: &[f64], allowed: f64) -> Option<f64> {
    let [ours, theirs] = pair
        .each_ref()
        .map(|field| field.mesh.value(&field.values, point));
    let is_beyond = point.iter().enumerate().any(|(k, &x)| {
        let range = problem.range(k);
        let absorbs = |end: usize| x == range.ends[end] && range.walls[end] == Wall::Absorbing;
        !(range.ends[0]..=range.ends[1]).contains(&range.wrap(x))
            || ours <= 0.0 && (0..2).any(absorbs)
    });
    // Far down a tail, the error is judged against the depth.
    let peak = pair[0].values.iter().copied().fold(0.0, f64::max);
    let allowed = allowed * (0.2 * (peak / ours).ln()).max(1.0);
    match is_beyond {
        true => Some(f64::NEG_INFINITY),
        false => (ours > 0.0 && (ours / theirs).ln().abs() <= allowed).then(|| ours.ln()),
    }
}

/// The log density at `time` of each of `points`. Where the `known` grids do not reach or do not
/// agree, the problem is solved again, further down the tails.
pub(super) fn log_density(
    problem: &Problem<'_>,
    tolerance: f64,
    (time, known): (f64, Option<&[Field; 2]>),
    points: &[f64],
    monitor: &mut dyn Monitor,
) -> Result<Vec<f64>, Error> {
    let (dim, allowed) = (problem.dim(), Accuracy::few(tolerance).log_density);
    let mut values = vec![None; points.len() / dim];
    let mut fill = |pair: &[Field; 2]| {
        for (value, point) in values
            .iter_mut()
            .zip(points.chunks(dim))
            .filter(|(value, _)| value.is_none())
        {
            *value = agreed(problem, pair, point, allowed);
        }
        values.iter().position(Option::is_none)
    };
    let mut missing = known.map_or((!points.is_empty()).then_some(0), &mut fill);
    let efforts: &[(i32, Option<f64>)] = match dim {
        1 => &[
            (0, None),
            (0, Some(1e-18)),
            (0, Some(1e-40)),
            (0, Some(1e-100)),
        ],
        2 => &[(0, None), (1, None), (0, Some(1e-12))],
        _ => &[(0, None), (1, None)],
    };
    let until = Problem {
        t_end: if time > 0.0 { time } else { problem.t_end },
        times: Vec::from_iter((time == 0.0).then_some(0.0)),
        ..problem.clone()
    };
    let stops = forcing::stops(&until)?;
    for &(level, depth) in &efforts[usize::from(known.is_some())..] {
        if missing.is_none() {
            break;
        }
        let mut solve = |level: i32| {
            let start = Start::new(&until, &stops, 3_f64.powi(-level))?;
            let mut march = March::new(
                &until,
                &stops,
                &start,
                Effort { level, depth }.resolution(&until, &start),
            )?;
            match until.is_stationary() && time > 0.0 {
                true => march.run_to_rest(monitor)?,
                false => march.run_to(time, monitor)?,
            }
            Ok(march.field())
        };
        match solve(level + 1).and_then(|fine| Ok([fine, solve(level)?])) {
            Ok(pair) => {
                missing = fill(&pair);
                // A deeper grid costs far more, and does not reach twice as far.
                let is_remote = |(axis, &x): (&mesh::Axis, &f64)| {
                    let [low, high] = [axis.end(0), axis.end(1)];
                    (2.0 * axis.range.wrap(x) - low - high).abs() > 2.0 * (high - low)
                };
                let is_hopeless = |row: usize| {
                    pair[0]
                        .mesh
                        .axes
                        .iter()
                        .zip(&points[row * dim..])
                        .any(is_remote)
                };
                if depth.is_some() && missing.is_some_and(is_hopeless) {
                    break;
                }
            }
            Err(Error::Untrusted { .. }) => break,
            Err(error) => return Err(error),
        }
    }
    match missing {
        None => Ok(values.into_iter().flatten().collect()),
        Some(row) => Err(distrust_at(
            time,
            format!(
                "point {} lies further down a tail than the grid resolves the density",
                row + 1
            ),
            "leave out the points that lie so far from the mass",
        )),
    }
}
