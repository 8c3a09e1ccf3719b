//! Limited-memory BFGS from many points at once, one evaluation of each a batch.

use crate::math::linalg::{Matrix, add_scaled, dot};
use crate::solvers::sample::Error;
use crate::solvers::sample::potential::{Potential, kinks};
use crate::solvers::sample::transport::{Layer, Linear};
use std::collections::VecDeque;

const MEMORY: usize = 6;
/// A descent has settled when it expects to gain less than this.
const SETTLED: f64 = 1e-3;

/// The bottom of a basin.
#[derive(Clone)]
pub(super) struct Minimum {
    pub point: Vec<f64>,
    pub value: f64,
    /// Whether the descent stalled against a wall or a kink, or was beaten by rounding.
    pub stalled: bool,
    /// How many later descents have ended here.
    pub hits: usize,
}

/// How a descent ended.
pub(super) enum End {
    /// Beside the known minimum with this index.
    Known(usize),
    Settled(Minimum),
    /// Outside the support, or still on a slope.
    Nowhere,
}

/// One descent, in whitened coordinates.
struct Descent {
    index: usize,
    position: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    /// Recent steps and the changes of gradient over them.
    pairs: VecDeque<(Vec<f64>, Vec<f64>)>,
    /// The step to try next.
    step: Vec<f64>,
    /// The longest step allowed. It begins short, so as not to leave a narrow basin.
    radius: f64,
}

impl Descent {
    /// The two-loop recursion. Returns whether the descent has settled.
    fn aim(&mut self) -> bool {
        let mut step: Vec<f64> = self.gradient.iter().map(|g| -g).collect();
        let mut parts = Vec::with_capacity(MEMORY);
        for (s, y) in self.pairs.iter().rev() {
            parts.push(dot(s, &step) / dot(s, y));
            add_scaled(&mut step, -parts[parts.len() - 1], y);
        }
        // With no curvature measured, the step goes as far as it may.
        let scale = match self.pairs.back() {
            Some((s, y)) => dot(s, y) / dot(y, y),
            None => self.radius / dot(&step, &step).sqrt().max(1e-100),
        };
        step.iter_mut().for_each(|x| *x *= scale);
        for ((s, y), part) in self.pairs.iter().zip(parts.into_iter().rev()) {
            let correction = part - dot(y, &step) / dot(s, y);
            add_scaled(&mut step, correction, s);
        }
        let gain = -dot(&step, &self.gradient);
        let cut = (self.radius / dot(&step, &step).sqrt()).min(1.0);
        self.step = step.into_iter().map(|x| cut * x).collect();
        gain < SETTLED && dot(&self.gradient, &self.gradient) < 10.0 * SETTLED
    }

    /// Takes or refuses the step, whose end has this value and gradient. Returns whether the
    /// descent has settled, or stalled against a wall or a kink.
    fn advance(&mut self, value: f64, gradient: &[f64]) -> bool {
        let length = dot(&self.step, &self.step).sqrt();
        if value >= self.value {
            self.radius = length / 4.0;
            self.step.iter_mut().for_each(|x| *x /= 4.0);
            return length < 1e-3 && -dot(&self.step, &self.gradient) < 0.1 * SETTLED;
        }
        add_scaled(&mut self.position, 1.0, &self.step);
        let change: Vec<f64> = gradient
            .iter()
            .zip(&self.gradient)
            .map(|(a, b)| a - b)
            .collect();
        if dot(&change, &self.step) > 1e-10 * length * dot(&change, &change).sqrt() {
            if self.pairs.len() == MEMORY {
                self.pairs.pop_front();
            }
            self.pairs
                .push_back((std::mem::take(&mut self.step), change));
        } else {
            self.pairs.clear();
        }
        (self.value, self.radius) = (value, self.radius.max(4.0 * length));
        self.gradient.copy_from_slice(gradient);
        self.aim()
    }
}

/// Descends from each of the `starts`, preconditioned by `metric`.
pub(super) fn descend(
    potential: &mut Potential<'_>,
    metric: &Linear,
    starts: &Matrix,
    known: &[Minimum],
) -> Result<Vec<End>, Error> {
    let (d, kinks) = (starts.width, kinks(&metric.sds()));
    let mut probe = |positions: &Matrix| -> Result<_, Error> {
        let mut at = potential.evaluate(&metric.place(positions), &kinks)?;
        metric.pull(&[], &mut at.gradients);
        Ok((at, potential.has_spent(0.5)))
    };
    let bottoms = metric.inverse(&Matrix::from_rows(
        d,
        known.iter().map(|minimum| &minimum.point),
    ));
    let positions = metric.inverse(starts);
    let (at, _) = probe(&positions)?;
    let begin = |index: usize| {
        let position = positions.row(index).to_vec();
        let mut descent = Descent {
            index,
            radius: 0.02 * (1.0 + dot(&position, &position).sqrt()).min(20.0),
            position,
            value: at.smoothed[index],
            gradient: at.gradients.row(index).to_vec(),
            pairs: VecDeque::new(),
            step: Vec::new(),
        };
        descent.aim();
        descent
    };
    let inside = (0..starts.height()).filter(|&i| at.smoothed[i].is_finite());
    let mut moving: Vec<Descent> = inside.map(begin).collect();
    let mut ends: Vec<End> = starts.rows().map(|_| End::Nowhere).collect();
    for _ in 0..(40 + 2 * d).min(120) {
        if moving.is_empty() {
            break;
        }
        let mut trials = Matrix::from_rows(d, moving.iter().map(|descent| &descent.position));
        (trials.rows_mut().zip(&moving))
            .for_each(|(trial, descent)| add_scaled(trial, 1.0, &descent.step));
        let (at, spent) = probe(&trials)?;
        let mut outcomes = at.smoothed.iter().zip(at.gradients.rows());
        moving.retain_mut(|descent| {
            let settled = outcomes
                .next()
                .is_some_and(|(&value, gradient)| descent.advance(value, gradient));
            let beside = |(bottom, minimum): (&[f64], &Minimum)| {
                (descent.value - minimum.value).abs() < 0.5
                    && bottom
                        .iter()
                        .zip(&descent.position)
                        .map(|(a, b)| (a - b) * (a - b))
                        .sum::<f64>()
                        < 1.0
            };
            ends[descent.index] = match bottoms.rows().zip(known).position(beside) {
                Some(index) => End::Known(index),
                None if settled => End::Settled(Minimum {
                    point: metric
                        .place(&Matrix::from_rows(d, [&descent.position]))
                        .values,
                    value: descent.value,
                    hits: 0,
                    stalled: dot(&descent.gradient, &descent.gradient) > 10.0 * SETTLED,
                }),
                None => return !spent,
            };
            false
        });
    }
    Ok(ends)
}
