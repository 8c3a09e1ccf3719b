//! The fitted score, at any time between its fits.

use super::basis::{Basis, Part};
use super::dynamics::{Dynamics, GAUSS};
use crate::math::linalg::{Matrix, add_scaled, dot};

/// A score over time.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Score {
    pub basis: Basis,
    /// Times in order, each with the numbers of its fit.
    pub knots: Vec<(f64, Vec<f64>)>,
}

impl Score {
    /// Adds `weight` times the slope at a knot to the knots' `shares`. It is that of the parabola
    /// through its neighbours, or that of their chord if one is so near as to magnify the noise.
    fn add_slope(&self, knot: usize, weight: f64, shares: &mut Vec<(usize, f64)>) {
        let time = |knot: usize| self.knots[knot].0;
        let (last, mut first) = (self.knots.len() - 1, knot.saturating_sub(1));
        if last > 1 {
            first = first.min(last - 2);
            let [a, b, c] = [0, 1, 2].map(|i| time(first + i));
            if (0.25..=4.0).contains(&((c - b) / (b - a))) {
                let slope =
                    |own: f64, p: f64, q: f64| (2.0 * time(knot) - p - q) / ((own - p) * (own - q));
                let slopes = [slope(a, b, c), slope(b, a, c), slope(c, a, b)];
                return shares.extend((first..).zip(slopes.map(|slope| weight * slope)));
            }
        }
        let [before, after] = [knot.saturating_sub(1), last.min(knot + 1)];
        let weight = weight / (time(after) - time(before));
        shares.extend([(before, -weight), (after, weight)]);
    }

    /// The score at `time`. Its numbers follow a cubic, for a straight line between two fits would
    /// leave a thin cloud that turns.
    pub fn at<'a>(&'a self, dynamics: Dynamics<'a>, time: f64) -> Fitted<'a> {
        let next = (self.knots.partition_point(|knot| knot.0 < time)).min(self.knots.len() - 1);
        let mut shares = vec![(next, 1.0)];
        if next > 0 && time < self.knots[next].0 {
            let span = self.knots[next].0 - self.knots[next - 1].0;
            let u = (time - self.knots[next - 1].0) / span;
            let rise = u * u * (3.0 - 2.0 * u);
            shares = vec![(next - 1, 1.0 - rise), (next, rise)];
            self.add_slope(next - 1, span * u * (1.0 - u) * (1.0 - u), &mut shares);
            self.add_slope(next, span * u * u * (u - 1.0), &mut shares);
        }
        let mut numbers = vec![0.0; self.knots[next].1.len()];
        let near = self.knots.iter().enumerate().take(next + 2);
        for (knot, (_, own)) in near.skip(next.saturating_sub(2)) {
            let share = shares
                .iter()
                .filter(|share| share.0 == knot)
                .map(|share| share.1);
            add_scaled(&mut numbers, share.sum(), own);
        }
        Fitted {
            dynamics,
            time,
            basis: &self.basis,
            numbers,
        }
    }
}

/// The score `ŝ` at one time.
pub(super) struct Fitted<'a> {
    dynamics: Dynamics<'a>,
    time: f64,
    basis: &'a Basis,
    numbers: Vec<f64>,
}

impl Fitted<'_> {
    pub fn part(&self, part: Part) -> &[f64] {
        &self.numbers[self.basis.range(part)]
    }

    /// The multiple of the drift in each coordinate's score, if there is any.
    fn drift_scales(&self) -> Option<Vec<f64>> {
        let share = Some(self.part(Part::Drift)[0]).filter(|&share| share != 0.0)?;
        let diffusion = self.dynamics.diffusion(self.time).into_iter();
        diffusion.map(|d| (d > 0.0).then(|| share / d)).collect()
    }

    /// `ŝ` at each point, where the `drift` may be known.
    pub fn values(&self, points: &Matrix, drift: Option<&Matrix>) -> Matrix {
        let mut scores = self.basis.score(&self.numbers, points, &[]).0;
        match (self.drift_scales(), drift) {
            (None, _) => {}
            (Some(scales), Some(drift)) => add_columns(&mut scores, &scales, drift),
            (Some(scales), None) => add_columns(
                &mut scores,
                &scales,
                &self.dynamics.velocity(self.time, points),
            ),
        }
        scores
    }

    /// `ŝ` at each point, and `D div ŝ`, given the `drift` there and its `divergence`.
    pub fn jet(&self, points: &Matrix, drift: &Matrix, divergence: &[f64]) -> (Matrix, Vec<f64>) {
        let diffusion = self.dynamics.diffusion(self.time);
        let (mut scores, mut slopes) = self.basis.score(&self.numbers, points, &diffusion);
        if let Some(scales) = self.drift_scales() {
            add_columns(&mut scores, &scales, drift);
            add_scaled(&mut slopes, self.part(Part::Drift)[0], divergence);
        }
        (scores, slopes)
    }

    /// The integral of `ŝ` along the line from each row to its other.
    pub fn line_integrals(&self, [from, to]: [&Matrix; 2]) -> Vec<f64> {
        let (mut chords, mut sums) = (to.clone(), vec![0.0; from.height()]);
        add_scaled(&mut chords.values, -1.0, &from.values);
        for place in GAUSS {
            let mut points = from.clone();
            add_scaled(&mut points.values, place, &chords.values);
            let scores = self.values(&points, None);
            (sums.iter_mut().zip(scores.rows()).zip(chords.rows()))
                .for_each(|((sum, score), chord)| *sum += 0.5 * dot(score, chord));
        }
        sums
    }
}

/// Adds each column of `rows`, times its one of `scales`.
fn add_columns(sums: &mut Matrix, scales: &[f64], rows: &Matrix) {
    for (sums, row) in sums.rows_mut().zip(rows.rows()) {
        (sums.iter_mut().zip(row).zip(scales)).for_each(|((sum, x), scale)| *sum += scale * x);
    }
}
