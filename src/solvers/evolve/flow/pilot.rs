//! A few paths that choose the time steps for all the others.

use super::dynamics::{Dynamics, normals};
use crate::math::linalg::{Matrix, add_scaled};
use crate::math::monitor::Monitor;
use crate::solvers::evolve::accuracy::largest;
use crate::solvers::evolve::error::Obstacle;
use crate::solvers::evolve::settings::Purpose;
use crate::solvers::evolve::{Error, forcing, grid};

const PATHS: usize = 256;
const MOST_STEPS: usize = 20_000;
/// Of each kept cloud, the points at which the drift's structure is looked at.
const PROBES: usize = 8;

pub(super) struct Plan {
    /// From the start to as far as the pilot came, with every output time and stop among them.
    /// Paths take two steps from each to the next.
    pub times: Vec<f64>,
    /// Some times, each with a few typical points.
    pub probes: Vec<(f64, Matrix)>,
    /// The greatest [`thinness`] that was met, in up to three variables.
    pub thinness: f64,
    pub ending: Result<(), Error>,
}

/// Each column's mean square, about its mean if it `is_centred`.
fn squares(rows: &Matrix, is_centred: bool) -> Vec<f64> {
    let mut sums = vec![0.0; rows.width];
    let centre = if is_centred {
        rows.mean_row()
    } else {
        sums.clone()
    };
    for row in rows.rows() {
        (sums.iter_mut().zip(row).zip(&centre))
            .for_each(|((sum, x), centre)| *sum += (x - centre).powi(2));
    }
    sums.into_iter()
        .map(|sum| sum / rows.height() as f64)
        .collect()
}

/// The product over the variables of each one's deviation, over its deviation given all the others.
fn thinness(points: &Matrix) -> f64 {
    let mut centred = points.clone();
    centred.shift_rows(-1.0, &points.mean_row());
    let scatter = Matrix::product(centred.t(), centred.view());
    scatter.cholesky().map_or(1.0, |(_, inverse)| {
        let precision = Matrix::product(inverse.t(), inverse.view());
        let ratios = (0..points.width).map(|k| scatter.row(k)[k] * precision.row(k)[k]);
        ratios.product::<f64>().sqrt()
    })
}

/// The fastest rate at which anything changes during a `step`: by noise, by the drift's response
/// to a displacement, or by its change along the way.
fn rate(
    dynamics: Dynamics<'_>,
    [time, step]: [f64; 2],
    points: &Matrix,
    drift: &Matrix,
    normals: &Matrix,
) -> f64 {
    let variances = squares(points, true);
    let change = |time: f64, moved: &Matrix| {
        let mut change = dynamics.velocity(time, moved);
        add_scaled(&mut change.values, -1.0, &drift.values);
        largest(
            squares(&change, false)
                .iter()
                .zip(&variances)
                .map(|(a, b)| a / b),
        )
        .sqrt()
    };
    const NUDGE: f64 = 0.05;
    let nudged = Matrix::from_fn(points.height(), points.width, |i, k| {
        points.row(i)[k] + NUDGE * variances[k].sqrt() * normals.row(i)[k]
    });
    let mut ahead = points.clone();
    add_scaled(&mut ahead.values, step, &drift.values);
    let spreading = dynamics
        .diffusion(time)
        .into_iter()
        .zip(&variances)
        .map(|(d, variance)| 2.0 * d / variance);
    largest([
        largest(spreading),
        change(time, &nudged) / NUDGE,
        (change(time + step, &ahead) / step).sqrt(),
    ])
}

/// Steps that are each the share `pace` of the shortest time scale.
pub(super) fn plan(
    dynamics: Dynamics<'_>,
    stops: &[f64],
    (pace, seed): (f64, u64),
    monitor: &mut dyn Monitor,
) -> Plan {
    let (problem, mut time) = (dynamics.problem, dynamics.start.time);
    let (mut times, mut probes) = (vec![time], Vec::new());
    let (mut points, mut generator) = dynamics.draw(PATHS, (seed, Purpose::Pilot), 0);
    let (first_spread, longest) = (largest(squares(&points, true)), problem.t_end * pace / 4.0);
    let (mut step, mut thinnest) = (longest, 1.0_f64);
    let ending = problem.output_times().into_iter().try_for_each(|goal| {
        while time < goal {
            monitor.report(
                "choosing steps",
                times.len() as u64,
                Some(time / problem.t_end),
            )?;
            let (drift, nudges) = (
                dynamics.velocity(time, &points),
                normals(&points, &mut generator),
            );
            let is_stuck = times.len() > MOST_STEPS + 2 * stops.len() + problem.times.len()
                || time + 1e-3 * step == time;
            if problem.diffusion.at(time, points.row(0)).is_none() {
                return Err(Obstacle::NegativeDiffusion.at(time));
            } else if is_stuck || !drift.is_finite() {
                let has_spread = largest(squares(&points, true)) > 1e6 * first_spread;
                let obstacle = if is_stuck {
                    Obstacle::Stiff
                } else {
                    Obstacle::NotFinite
                };
                return Err(if has_spread {
                    Obstacle::BlowUp
                } else {
                    obstacle
                }
                .at(time));
            }
            let stop = forcing::next_stop(stops, time, goal);
            // A step across a jump in time is as short as the jump could be pinned down.
            let is_jump = stop - time <= 1e-12 * problem.t_end;
            if !is_jump {
                let trial = step.min(0.5 * (stop - time));
                let allowed = pace / rate(dynamics, [time, trial], &points, &drift, &nudges);
                if allowed == 0.0 && trial < 1e-9 * longest {
                    return Err(Obstacle::NotFinite.at(time));
                }
                step = allowed.clamp(0.1 * trial, 2.0 * step).min(longest);
                if allowed < 0.5 * trial {
                    continue;
                }
            }
            let end = match ((stop - time) / (2.0 * step) * (1.0 - 1e-9)).ceil() {
                parts if parts <= 1.0 || is_jump => stop,
                parts => time + (stop - time) / parts,
            };
            for span @ [from, to] in [[time, 0.5 * (time + end)], [0.5 * (time + end), end]] {
                dynamics.drift_step(span, &mut points);
                dynamics.kick(
                    to,
                    to - from,
                    &normals(&points, &mut generator),
                    &mut points,
                );
            }
            time = end;
            times.push(time);
            if points.width <= grid::MAX_DIM {
                thinnest = thinnest.max(thinness(&dynamics.outward(&points)));
            }
            if time >= problem.t_end * (probes.len() + 1) as f64 / 4.0 {
                let rows = points.rows().skip(PROBES * probes.len()).take(PROBES);
                probes.push((
                    time,
                    dynamics
                        .outward(&Matrix::from_rows(points.width, rows))
                        .into_owned(),
                ));
            }
        }
        Ok(())
    });
    Plan {
        times,
        probes,
        thinness: thinnest,
        ending,
    }
}
