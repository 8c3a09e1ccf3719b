//! Whether there are enough draws, and which summaries they cannot give.
//!
//! A parameter with a heavy tail may have a mean or an sd that no run of sensible length can
//! estimate, or none at all. So chains are judged with the tails drawn in, which vouches for the
//! quantiles. The mean and the sd are reported if their own errors are small too.

use super::draws::{CHAINS, Draws};
use crate::solvers::sample::{StandardErrors, Summary};
use rayon::prelude::*;
use std::ops::Range;

/// A mean or an sd is withheld if its error is this many times the goal.
pub const WITHHELD: f64 = 4.0 / 3.0;
/// The relative sd of an estimated error, and that of a quantile's, which takes a density as well.
const NOISE: [f64; 2] = [0.06, 0.12];
/// Columns gathered in one pass over the draws.
const GATHER: usize = 8;
/// An error under this share of its goal will still meet it after more draws.
const SAFE: f64 = 0.9;
/// Draws that give the centre and the scale about which tails are drawn in.
const ENOUGH_FOR_SCALE: usize = 2048;

/// The errors of one parameter.
#[derive(Clone, Copy, Default)]
pub struct Errors {
    /// Those that must meet their goals.
    pub required: StandardErrors,
    /// The errors of the mean and of the sd themselves, over their goals, unless they are well within.
    optional: [f64; 2],
    /// The sweeps behind them.
    sweeps: usize,
}

impl Errors {
    fn of(values: &mut [f64], sweeps: usize, slack: f64) -> Self {
        let errors = |values: &mut [f64]| StandardErrors::of_chains(values, CHAINS);
        let (raw, goal) = (errors(values), StandardErrors::GOAL);
        if raw.excess() < SAFE * slack {
            return Self {
                required: raw,
                optional: [0.0; 2],
                sweeps,
            };
        }
        let spaced = values
            .iter()
            .step_by(values.len().div_ceil(ENOUGH_FOR_SCALE));
        let Summary { q05, q50, q95, .. } = Summary::of(&mut Vec::from_iter(spaced.copied()));
        // The sd of a normal law with the same quantiles, over that of the draws.
        let spread = (q95 - q05) / 3.29;
        for x in &mut *values {
            // The inverse sinh, in a third of the time: digits next to zero do not matter here.
            let z = (*x - q50) / spread;
            *x = (z.abs() + (1.0 + z * z).sqrt()).ln().copysign(z);
        }
        // An sd that is not known is no measure for the mean.
        let unit = if raw.sd > WITHHELD * slack * goal.sd {
            spread.recip().max(1.0)
        } else {
            1.0
        };
        let mut required = errors(values);
        required.quantile = required.quantile.max(raw.quantile);
        Self {
            required,
            optional: [unit * raw.mean / goal.mean, raw.sd / goal.sd],
            sweeps,
        }
    }
}

/// The errors of every parameter.
pub struct Precision {
    columns: Vec<Errors>,
    /// Parameters that owe their tails to one prior.
    alike: Range<usize>,
    /// The least that the error of their sds is taken to be. Where a heavy tail is common to thousands,
    /// some look precise just because their draws have missed it, and those sds are too small.
    common: f64,
    /// The precision asked for, over the usual one.
    slack: f64,
    /// What the goals are multiplied by. Among many estimates of an error, the largest is too large.
    pub allowance: f64,
    /// The same for quantiles.
    for_quantiles: f64,
}

impl Precision {
    /// For so many parameters, at a precision that is `slack` times the usual one.
    pub fn new(width: usize, alike: Range<usize>, slack: f64) -> Self {
        let allow = |estimates: usize, noise: f64| {
            slack * (1.0 + noise * ((2.0 * (estimates as f64).ln()).sqrt() - 2.0).max(0.0))
        };
        Self {
            columns: vec![Errors::default(); width],
            alike,
            common: 0.0,
            slack,
            allowance: allow(width, NOISE[0]),
            for_quantiles: allow(2 * width, NOISE[1]),
        }
    }

    /// The largest ratio of a required error to what is allowed.
    fn excess(&self, column: &Errors) -> f64 {
        let mut required = column.required;
        required.quantile *= self.allowance / self.for_quantiles;
        required.excess() / self.allowance
    }

    /// The errors of a parameter's mean and sd over their goals, when they were last looked at.
    fn optional(&self, j: usize) -> [f64; 2] {
        let [mean, sd] = self.columns[j].optional;
        match self.alike.contains(&j) && sd < self.common {
            true => [mean, self.common],
            false => [mean, sd],
        }
    }

    /// What those errors should come to after so many `sweeps`.
    pub fn expected(&self, j: usize, sweeps: usize) -> [f64; 2] {
        let gain = (self.columns[j].sweeps as f64 / sweeps as f64).sqrt();
        self.optional(j).map(|error| gain * error)
    }

    /// Looks at the draws of so many `sweeps`, in the columns that may not have met their goals.
    pub fn update(&mut self, draws: &Draws, sweeps: usize) {
        let in_doubt = |&j: &usize| {
            let column = &self.columns[j];
            let may_be_known = |(last, expected): (f64, f64)| {
                last > self.allowance && expected <= WITHHELD * self.allowance
            };
            self.excess(column) > SAFE
                || (self.optional(j).into_iter().zip(self.expected(j, sweeps))).any(may_be_known)
                || 2 * column.sweeps < sweeps
        };
        let doubtful: Vec<_> = (0..draws.width).filter(in_doubt).collect();
        let slack = self.slack;
        let assess = |group: &[usize]| {
            let mut columns = vec![vec![0.0; CHAINS * draws.length]; group.len()];
            for (at, draw) in draws.values.chunks_exact(draws.width).enumerate() {
                columns
                    .iter_mut()
                    .zip(group)
                    .for_each(|(column, &j)| column[at] = draw[j]);
            }
            columns
                .into_iter()
                .map(move |mut column| Errors::of(&mut column, sweeps, slack))
        };
        let size = GATHER.min(doubtful.len().div_ceil(CHAINS)).max(1);
        let found: Vec<_> = doubtful.par_chunks(size).flat_map_iter(assess).collect();
        doubtful
            .into_iter()
            .zip(found)
            .for_each(|(j, errors)| self.columns[j] = errors);
        if !self.alike.is_empty() {
            let errors = self.columns[self.alike.clone()].iter();
            let mut errors = Vec::from_iter(errors.map(|column| column.optional[1]));
            // A median has no noise to allow for.
            self.common = Summary::of(&mut errors).q50 * self.allowance / self.slack;
        }
    }

    /// The parameter whose required errors are furthest from their goals, and their ratio to those.
    pub fn worst(&self) -> (usize, f64) {
        let ratios = self.columns.iter().map(|column| self.excess(column));
        ratios
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or_default()
    }

    /// The largest of each required error.
    pub fn largest(&self) -> StandardErrors {
        let mut largest = self.columns[self.worst().0].required;
        for Errors { required, .. } in &self.columns {
            largest.mean = largest.mean.max(required.mean);
            largest.sd = largest.sd.max(required.sd);
            largest.quantile = largest.quantile.max(required.quantile);
        }
        largest
    }

    /// The parameters whose mean (0) or sd (1) is withheld.
    pub fn withheld(&self, summary: usize) -> Vec<usize> {
        let is_known = |j: usize| self.optional(j)[summary] <= WITHHELD * self.allowance;
        (0..self.columns.len()).filter(|&j| !is_known(j)).collect()
    }
}
