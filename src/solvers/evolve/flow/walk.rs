//! Stochastic paths that add up the change in log density which a fitted score `ŝ` implies.
//!
//! The density flows with the velocity `v = b - D ŝ`, so along any path its logarithm changes by
//! `ŝ ∘ dx - (div v + ŝ · v) dt`. That sum is exact if `ŝ` is, however long the steps. It is also the
//! log of the ratio of a path's probabilities backwards, with the drift `b - 2 D ŝ`, and forwards.
//! So whatever `ŝ` is, the mean of its exponential over backward paths gives the true density.

use super::dynamics::{Dynamics, each_block, normals};
use super::score::Score;
use crate::math::linalg::{Matrix, add_scaled};
use crate::math::monitor::Monitor;
use crate::math::seed::Generator;
use crate::solvers::evolve::Error;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Walk {
    Forward,
    /// Forwards in steps half as long, and with no heat.
    Fine,
    /// In steps as short as those.
    Backward,
}

/// What is known at the points of some walkers.
struct Node {
    /// The drift of their walk.
    drift: Matrix,
    /// `∂ log ρ / ∂t`.
    growth: Vec<f64>,
    /// Terms of the rate of heat.
    heat: Vec<f64>,
}

pub(super) struct Walkers {
    pub points: Matrix,
    /// The change in log density so far.
    pub change: Vec<f64>,
    /// The heat so far, on a forward walk: as work along the path, and as a sum of rates.
    pub heat: [Vec<f64>; 2],
    /// Whether to draw noise as a fine walk does, and so feel the same.
    pub has_twins: bool,
    node: Option<Node>,
    generator: Generator,
}

/// Turns `b` into `b - 2 D ŝ`.
fn reverse(drift: &mut Matrix, scores: &Matrix, diffusion: &[f64]) {
    for (drift, score) in drift.rows_mut().zip(scores.rows()) {
        drift
            .iter_mut()
            .zip(score)
            .zip(diffusion)
            .for_each(|((b, s), d)| *b -= 2.0 * d * s);
    }
}

impl Walkers {
    pub fn new((points, generator): (Matrix, Generator)) -> Self {
        let zeros = vec![0.0; points.height()];
        Self {
            points,
            change: zeros.clone(),
            heat: [zeros.clone(), zeros],
            has_twins: false,
            node: None,
            generator,
        }
    }

    fn look(&self, (dynamics, score, walk): (Dynamics<'_>, &Score, Walk), time: f64) -> Node {
        let (diffusion, (mut drift, divergence)) = (
            dynamics.diffusion(time),
            dynamics.divergence(time, &self.points),
        );
        let (scores, mut growth) = score
            .at(dynamics, time)
            .jet(&self.points, &drift, &divergence);
        add_scaled(&mut growth, -1.0, &divergence);
        for ((growth, score), drift) in growth.iter_mut().zip(scores.rows()).zip(drift.rows()) {
            *growth += score
                .iter()
                .zip(drift)
                .zip(&diffusion)
                .map(|((s, b), d)| s * (d * s - b))
                .sum::<f64>();
        }
        let mut heat = Vec::new();
        match walk {
            Walk::Forward => {
                [heat, _] = dynamics.heat(time, [&self.points, &drift, &scores], &divergence)
            }
            Walk::Fine => {}
            Walk::Backward => reverse(&mut drift, &scores, &diffusion),
        }
        Node {
            drift,
            growth,
            heat,
        }
    }

    /// One step. Forwards it is the ensemble's, and backwards Heun's with the noise added.
    fn step(
        &mut self,
        how @ (dynamics, score, walk): (Dynamics<'_>, &Score, Walk),
        [from, to]: [f64; 2],
    ) {
        let before = self.node.take().unwrap_or_else(|| self.look(how, from));
        let (first, half, middle) = (self.points.clone(), 0.5 * (to - from), 0.5 * (from + to));
        let (points, mut noise) = (&mut self.points, || normals(&first, &mut self.generator));
        if walk != Walk::Backward {
            let kicks = 1 + u8::from(self.has_twins);
            let span = half / f64::from(kicks);
            (0..kicks).for_each(|_| dynamics.kick(from, span, &noise(), points));
            dynamics.drift_step([from, to], points);
            (0..kicks).for_each(|_| dynamics.kick(to, span, &noise(), points));
            if walk == Walk::Forward {
                let work = dynamics.work([middle, to - from], [&first, points]);
                add_scaled(&mut self.heat[0], 1.0, &work);
            }
        } else {
            dynamics.kick(middle, from - to, &noise(), points);
            add_scaled(&mut points.values, 2.0 * half, &before.drift.values);
            let (mut drift, diffusion) = (dynamics.velocity(to, points), dynamics.diffusion(to));
            let scores = score.at(dynamics, to).values(points, Some(&drift));
            reverse(&mut drift, &scores, &diffusion);
            add_scaled(&mut points.values, -half, &before.drift.values);
            add_scaled(&mut points.values, half, &drift.values);
        }
        add_scaled(
            &mut self.change,
            1.0,
            &score.at(dynamics, middle).line_integrals([&first, points]),
        );
        let after = self.look(how, to);
        for node in [&before, &after] {
            add_scaled(&mut self.change, half, &node.growth);
            add_scaled(&mut self.heat[1], half, &node.heat);
        }
        self.node = Some(after);
    }

    /// The log density where the walk began, now that it has gone back to the start.
    pub fn first_log_density(&self, dynamics: Dynamics<'_>) -> Vec<f64> {
        let mut logs = dynamics.start_log_density(&self.points);
        add_scaled(&mut logs, -1.0, &self.change);
        logs.into_iter()
            .map(|log| {
                if log.is_finite() {
                    log
                } else {
                    f64::NEG_INFINITY
                }
            })
            .collect()
    }
}

/// Takes all `blocks` through `times`.
pub(super) fn walk(
    blocks: &mut [Walkers],
    how: (Dynamics<'_>, &Score, Walk),
    times: &[f64],
    (stage, [first, last]): (&'static str, [f64; 2]),
    monitor: &mut dyn Monitor,
) -> Result<(), Error> {
    let steps = times.len() - 1;
    (0..steps).try_for_each(|step| {
        let fractions =
            [step, step + 1].map(|done| first + (last - first) * done as f64 / steps as f64);
        let (from, to) = (times[step], times[step + 1]);
        let parts = if how.2 == Walk::Forward { 2 } else { 4 };
        let ends = (0..parts).map(|part| from + (to - from) * f64::from(part) / f64::from(parts));
        let ends = Vec::from_iter(ends.chain([to]));
        each_block(blocks, (stage, fractions), monitor, |block| {
            ends.windows(2)
                .for_each(|span| block.step(how, [span[0], span[1]]));
        })
    })
}
