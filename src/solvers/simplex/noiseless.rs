//! With no noise the path solves `p' = -K∇ψ`, which is stiff when the rates are far apart.
//!
//! A step extrapolates the linearly implicit Euler method (Hairer and Wanner, *Solving Ordinary
//! Differential Equations II*, IV.9). Its order does not depend on the Jacobian being exact.

use super::solution::{Cause, Doubt, FLOOR, Paths};
use super::{Diagnostics, Error, Problem, Settings};
use crate::math::linalg::{Matrix, add_scaled};
use crate::math::monitor::Monitor;
use faer::linalg::solvers::Solve;
use faer::{ColMut, Mat};

/// The order of a step.
const ORDER: usize = 4;
/// The least density `p/π`, which stands for zero.
const EMPTY: f64 = 1e-14;
/// Below this probability, a state's growth is too small for the estimate of error to see.
const FAINT: f64 = 1e-6;
/// The least error of a step that rounding lets it aim for.
const TIGHTEST: f64 = 1e-13;
/// The most steps that may fail between two output times.
const FAILURES: usize = 10_000;

/// Tightens the error of a step, a hundredfold at a time, until two whole paths agree.
pub(super) fn solve(
    problem: &Problem,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Paths, Error> {
    let longest = settings.step.unwrap_or(problem.t_end);
    let mut aim = (0.01 * settings.tolerance * FLOOR).clamp(100.0 * TIGHTEST, 1e-6);
    let mut coarse = integrate(problem, aim, longest, monitor)?.0;
    loop {
        aim = (0.01 * aim).max(TIGHTEST);
        let (points, mut diagnostics, doubt) = integrate(problem, aim, longest, monitor)?;
        let mut inaccuracy = None;
        for (at, (time, point)) in problem.output_times().into_iter().zip(&points).enumerate() {
            if doubt.is_some_and(|doubt| doubt.time == time) {
                break;
            }
            let error = coarse
                .get(at)
                .map_or(1.0, |other| distance(&point.values, &other.values))
                / FLOOR;
            diagnostics.step_error = diagnostics.step_error.max(error);
            if error > settings.tolerance {
                inaccuracy.get_or_insert(Doubt {
                    time,
                    cause: Cause::Inaccurate(error),
                });
            }
        }
        if inaccuracy.is_none() || aim == TIGHTEST {
            return Ok((points, diagnostics, inaccuracy.or(doubt)));
        }
        coarse = points;
    }
}

/// The largest difference, which is infinite if any is NaN.
fn distance(a: &[f64], b: &[f64]) -> f64 {
    let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    gaps.fold(0.0, |most, gap| {
        if gap.is_nan() {
            f64::INFINITY
        } else {
            most.max(gap)
        }
    })
}

/// One path, in steps whose error is at most `aim`. It ends with the first output time in doubt.
fn integrate(
    problem: &Problem,
    aim: f64,
    longest: f64,
    monitor: &mut dyn Monitor,
) -> Result<Paths, Error> {
    let (mut p, n) = (inside(problem, &problem.initial), problem.states());
    let (mut points, mut diagnostics, mut now) = (Vec::new(), Diagnostics::default(), 0.0);
    let mut next = aim / distance(&velocity(problem, &p), &vec![0.0; n]);
    for time in problem.output_times() {
        let (mut cause, mut failures) = (None, 0);
        while now < time && cause.is_none() {
            monitor.report(
                "simulating",
                diagnostics.steps as u64,
                Some(now / problem.t_end),
            )?;
            let (v, jacobian) = linearise(problem, &p);
            // An implicit step would damp growth that is quicker than itself.
            let faint = (0..n).filter(|&i| p[i] < FAINT && v[i] > 0.0);
            let growth = faint.map(|i| jacobian.row(i)[i]).fold(0.0, f64::max);
            let h = next.min(longest).min(0.25 / growth.abs()).min(time - now);
            let leaves = |i: usize| {
                p[i] <= 2.0 * EMPTY * problem.chain.stationary()[i] && h * v[i] < -0.01 * aim
            };
            if !v.iter().all(|v| v.is_finite()) {
                cause = Some(Cause::NotFinite);
            } else if (0..n).any(leaves) {
                cause = Some(Cause::Boundary);
            } else {
                let (y, error) = step(problem, &p, &jacobian, h);
                let error = y.iter().fold(error, |error, y| error.max(-y));
                let factor = (0.8 * (aim / error).powf(1.0 / ORDER as f64)).clamp(0.1, 4.0);
                if error <= aim {
                    let total: f64 = y.iter().sum();
                    p = inside(problem, &Vec::from_iter(y.iter().map(|y| y / total)));
                    now = if h == time - now { time } else { now + h };
                    (diagnostics.steps, diagnostics.step) =
                        (diagnostics.steps + 1, diagnostics.step.max(h));
                } else if failures == FAILURES || h < f64::EPSILON * now {
                    cause = Some(if error.is_finite() {
                        Cause::Inaccurate(error / FLOOR)
                    } else {
                        Cause::NotFinite
                    });
                } else {
                    failures += 1;
                }
                // A step that was cut short says nothing against a longer one.
                next = if factor < 1.0 {
                    h * factor
                } else {
                    next.max(h * factor)
                };
            }
        }
        points.push(Matrix::from_rows(n, [&p]));
        if let Some(cause) = cause {
            return Ok((points, diagnostics, Some(Doubt { time, cause })));
        }
    }
    Ok((points, diagnostics, None))
}

/// The velocity at `p`, and its Jacobian by differences.
fn linearise(problem: &Problem, p: &[f64]) -> (Vec<f64>, Matrix) {
    let n = p.len();
    let shift = |j: usize| (1e-7 * p[j]).max(1e-12).min(0.01 * p[j]);
    let shifted = Matrix::from_fn(n + 1, n, |j, i| p[i] + if i == j { shift(j) } else { 0.0 });
    let shifted = velocities(problem, &shifted);
    let slope = |i, j| (shifted.row(j)[i] - shifted.row(n)[i]) / shift(j);
    (shifted.row(n).to_vec(), Matrix::from_fn(n, n, slope))
}

/// The point a time `h` after `p`, and an estimate of its error.
fn step(problem: &Problem, p: &[f64], jacobian: &Matrix, h: f64) -> (Vec<f64>, f64) {
    let n = p.len();
    // Row `k` has been extrapolated `k` times.
    let mut table: Vec<Vec<f64>> = Vec::new();
    for parts in 1..=ORDER {
        let h = h / parts as f64;
        let entry = |i: usize, j: usize| f64::from(i == j) - h * jacobian.row(i)[j];
        let (system, mut y) = (Mat::from_fn(n, n, entry).partial_piv_lu(), p.to_vec());
        for _ in 0..parts {
            let mut change = velocity(problem, &inside(problem, &y));
            system.solve_in_place(ColMut::from_slice_mut(&mut change).as_mat_mut());
            add_scaled(&mut y, h, &change);
        }
        for (times, earlier) in (1..).zip(&mut table) {
            let weight = (parts - times) as f64 / times as f64;
            let better = y
                .iter()
                .zip(&*earlier)
                .map(|(y, earlier)| y + weight * (y - earlier))
                .collect();
            *earlier = std::mem::replace(&mut y, better);
        }
        table.push(y);
    }
    let error = distance(&table[ORDER - 1], &table[ORDER - 2]);
    (table.swap_remove(ORDER - 1), error)
}

fn inside(problem: &Problem, p: &[f64]) -> Vec<f64> {
    let least = problem.chain.stationary().iter().map(|mass| EMPTY * mass);
    p.iter().zip(least).map(|(p, least)| p.max(least)).collect()
}

fn velocity(problem: &Problem, p: &[f64]) -> Vec<f64> {
    velocities(problem, &Matrix::from_rows(p.len(), [p])).values
}

/// `-K∇ψ` at each row of `points`.
fn velocities(problem: &Problem, points: &Matrix) -> Matrix {
    let (gradients, mut velocities) = (
        problem.gradients(points),
        Matrix::zeros(points.height(), points.width),
    );
    for ((v, p), slope) in velocities
        .rows_mut()
        .zip(points.rows())
        .zip(gradients.rows())
    {
        for (&([i, j], _), weight) in problem.chain.edges.iter().zip(problem.weights(p)) {
            let flux = weight * (slope[i] - slope[j]);
            (v[i], v[j]) = (v[i] - flux, v[j] + flux);
        }
    }
    velocities
}
