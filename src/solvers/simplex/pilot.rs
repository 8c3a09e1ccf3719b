//! The first paths, which plan the legs and test the step.
//!
//! The Metropolis test makes the long-run law exact, but not the way there. So each of these paths
//! has a shadow, which takes longer steps on the same noise, and the two must agree.

use super::bundle::Ensemble;
use super::elimination::modes;
use super::schedule::{self, Grid, Leg, Longest, STRIDE, Step};
use super::solution::{Cause, Doubt, FLOOR, Paths};
use super::{Diagnostics, Error, Problem, Settings};
use crate::compute::expression::BATCH;
use crate::math::linalg::Matrix;
use crate::math::monitor::Monitor;

/// The bundles in the pilot run.
pub(super) const PILOT: usize = 1024 / BATCH;
/// The share of refused proposals at which a move is shortened, and the largest that is trusted.
const AIMED_REJECTIONS: f64 = 0.2;
pub(super) const REJECTIONS: f64 = 0.25;
/// The range of a mode's longest move, in its relaxation times. Euler's step is unstable from 2.
const BOLDNESS: [f64; 2] = [1e-4, 0.5];
/// Shadows part from their paths at this share of the first output time. Before it, their few steps
/// would not get them out of a corner.
const PARTING: f64 = 0.01;
/// The relaxation times that a slowed mode has in a leg, at least, before and after the parting.
/// Fewer would not keep up with paths that spread from a corner.
const RELAXATIONS: [f64; 2] = [2.0, 4.0];

/// Runs the pilot from `start` with steps up to `longest`, and gives its legs too. Unless the step
/// was given, it ends at the first doubt. Modes are slowed only if they `may_slow`.
pub(super) fn test(
    problem: &Problem,
    start: &[f64],
    longest: &Longest,
    may_slow: bool,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<(Paths, Vec<Leg>), Error> {
    let mut pilot = Ensemble::new(problem, start, settings.seed, 0..PILOT, 2);
    let grid = Grid::new(problem.t_end, longest, modes(problem, start, None).1[0]);
    let (mut clouds, mut legs, mut worst, mut doubt) =
        (Vec::new(), Vec::new(), Diagnostics::default(), None);
    let mut tunings = [(); 2].map(|()| Tuning::new(start.len(), may_slow));
    let (times, mut now) = (problem.output_times(), 0.0);
    let parting = PARTING * times[usize::from(times[0] == 0.0)];
    for time in times {
        let (span, mut rejections) = (time - now, 0.0);
        while now < time && !pilot.undefined() {
            if now < parting {
                pilot.rejoin();
            }
            let (order, rates) = modes(problem, &pilot.cloud(0).mean_row(), None);
            let rates = [
                rates,
                modes(problem, &pilot.cloud(1).mean_row(), Some(&order)).1,
            ];
            let limits = [0, 1].map(|track| tunings[track].limits(&order, &rates[track]));
            let (end, strides) = grid.leg(now, time);
            let needed = (end - now).min(RELAXATIONS[usize::from(now >= parting)] / rates[0][0]);
            let strides = strides.max((needed / limits[0][0] / STRIDE as f64).ceil() as usize);
            let stride = (end - now) / strides as f64;
            let length = stride / STRIDE as f64;
            let [step, long] = [(0, length), (1, stride)].map(|(track, length)| {
                let kept = Vec::from_iter(order.iter().map(|&state| tunings[track].kept[state]));
                schedule::step(length, &limits[track], &kept)
            });
            let leg = Leg {
                end,
                order,
                strides,
                step,
            };
            pilot.advance(&leg, Some(&long), now / problem.t_end, monitor)?;

            let refused = [(0, &leg.step), (1, &long)].map(|(track, step)| {
                tunings[track].learn(&pilot, track, &leg, step, &rates[track])
            });
            rejections += refused[0] * (end - now) / span;
            (now, worst.step) = (end, worst.step.max(length));
            legs.push(leg);
        }
        let points = pilot.cloud(0);
        let error = gap(&points, &pilot.cloud(1));
        clouds.push(points);
        worst.steps = pilot.steps;
        worst.rejections = worst.rejections.max(rejections);
        worst.step_error = worst.step_error.max(error);
        let cause = if pilot.undefined() {
            Cause::NotFinite
        } else if rejections > REJECTIONS {
            Cause::Rejections(rejections)
        } else if error > settings.tolerance {
            Cause::Inaccurate(error)
        } else {
            continue;
        };
        doubt.get_or_insert(Doubt { time, cause });
        if settings.step.is_none() || pilot.undefined() {
            break;
        }
    }
    Ok(((clouds, worst, doubt), legs))
}

/// What the last leg has shown of each state's mode, for the paths or for their shadows.
struct Tuning {
    /// The share of its time that refusals left it.
    kept: Vec<f64>,
    /// Its longest move, in its relaxation times. It is infinite if no mode may be slowed.
    boldness: Vec<f64>,
}

impl Tuning {
    fn new(states: usize, may_slow: bool) -> Self {
        Self {
            kept: vec![1.0; states],
            boldness: vec![if may_slow { BOLDNESS[1] } else { f64::INFINITY }; states],
        }
    }

    /// The longest move of each mode, which the later ones make too.
    fn limits(&self, order: &[usize], rates: &[f64]) -> Vec<f64> {
        let own = order
            .iter()
            .zip(rates)
            .map(|(&state, rate)| self.boldness[state] / rate);
        let mut limits: Vec<f64> = own.collect();
        for k in (1..limits.len()).rev() {
            limits[k - 1] = limits[k - 1].min(limits[k]);
        }
        limits
    }

    /// Takes in how a `track` fared with its `step`, and returns the largest share of refusals in
    /// any of the moves.
    fn learn(
        &mut self,
        pilot: &Ensemble<'_>,
        track: usize,
        leg: &Leg,
        step: &Step,
        rates: &[f64],
    ) -> f64 {
        let tracks = || pilot.bundles.iter().map(|bundle| &bundle.tracks[track]);
        let proposals = (PILOT * BATCH * leg.strides * [STRIDE, 1][track]) as f64;
        let refused =
            |at: usize| 1.0 - tracks().map(|track| track.moved[at]).sum::<f64>() / proposals;
        for (k, &state) in leg.order.iter().enumerate() {
            // A mode answers for the last move that it is in. Refusals fall as the root of the time.
            let later = leg.order.len() - k;
            let at = step
                .iter()
                .rposition(|times| times.len() >= later)
                .unwrap_or(0);
            let factor = (AIMED_REJECTIONS / refused(at)).powi(2).clamp(0.25, 1.25);
            let boldness = &mut self.boldness[state];
            if boldness.is_finite() {
                // The move's fastest mode sets the scale, so that the slower keep their distance.
                let used = step[at][0] * rates[leg.order.len() - step[at].len()];
                let from = if factor < 1.0 {
                    boldness.min(used)
                } else {
                    *boldness
                };
                *boldness = (from * factor).clamp(BOLDNESS[0], BOLDNESS[1]);
            }
            let [taken, all] =
                [0, 1].map(|part| tracks().map(|track| track.times[k][part]).sum::<f64>());
            self.kept[state] = taken / all;
        }
        (0..step.len()).map(refused).fold(0.0, f64::max)
    }
}

/// [`Diagnostics::step_error`] at one time. Paths and shadows are compared in pairs, which removes
/// most of the sampling error; four standard errors of what is left are taken off.
fn gap(paths: &Matrix, shadows: &Matrix) -> f64 {
    let count = paths.height() as f64;
    let beyond_noise = |[sum, square]: [f64; 2]| {
        let variance = (square / count - (sum / count).powi(2)).max(0.0);
        (sum / count).abs() - 4.0 * (variance / count).sqrt()
    };
    let (centres, shadow_centres) = (paths.mean_row(), shadows.mean_row());
    let of_state = |i: usize| {
        let (mut variance, mut sums) = (0.0, [[0.0; 2]; 2]);
        for (p, q) in paths.rows().zip(shadows.rows()) {
            let square = (p[i] - centres[i]).powi(2);
            variance += square / count;
            let changes = [p[i] - q[i], square - (q[i] - shadow_centres[i]).powi(2)];
            for (sums, change) in sums.iter_mut().zip(changes) {
                *sums = [sums[0] + change, sums[1] + change * change];
            }
        }
        let unit = variance.sqrt() + FLOOR;
        (beyond_noise(sums[0]) / unit).max(beyond_noise(sums[1]) / (2.0 * unit * unit))
    };
    (0..paths.width).map(of_state).fold(0.0, f64::max)
}
