//! The Monte Carlo errors of draws.

use super::Role;
use super::statistics::{mean_and_sd, per_column, quantile, sum_of, worse};
use super::tails::Tails;
use crate::math::linalg::dot;
use crate::math::normal;
use serde::Serialize;

/// A chain's draws are summed in at most this many blocks before their autocovariances are taken.
const BLOCKS: usize = 128;
/// Past this kurtosis an sd needs over twice the draws of a mean, and soon a hundred times.
const HEAVY: f64 = 12.0;
/// A standard normal's density at its 5% quantile.
const TAIL_DENSITY: f64 = 0.1031;
/// An excused mean or sd is withheld where its error is more than this many times the goal.
pub(super) const WITHHELD: f64 = 4.0 / 3.0;

/// The largest Monte Carlo standard errors over all parameters, in posterior sds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct StandardErrors {
    /// Of a mean.
    pub mean: f64,
    /// Of a standard deviation. On a heavy tail it allows for the part that few draws have reached.
    pub sd: f64,
    /// Of a 5% or 95% quantile.
    pub quantile: f64,
    /// The index of the parameter that is furthest from the [goal](Self::GOAL).
    pub parameter: usize,
}

impl StandardErrors {
    /// At the default precision, sampling stops at these. Each is under a third of the accuracy promised.
    pub const GOAL: Self = Self {
        mean: 0.015,
        sd: 0.015,
        quantile: 0.045,
        parameter: 0,
    };
    pub(super) const UNKNOWN: Self = Self {
        mean: f64::INFINITY,
        sd: f64::INFINITY,
        quantile: f64::INFINITY,
        parameter: 0,
    };

    /// Estimates errors from the spread between `groups` equal runs of consecutive rows in
    /// `draws`: independent chains, or batches much longer than a chain's memory. Rows left
    /// over are ignored. The estimates are themselves uncertain by `1/√(2 groups)`.
    pub fn between(draws: &[f64], groups: usize, parameters: usize) -> Self {
        let length = draws.len() / (groups * parameters);
        if length == 0 || groups < 2 {
            return Self::UNKNOWN;
        }
        let layout = Layout {
            length,
            block: length,
            with_r_hat: false,
        };
        let draws = &draws[..groups * length * parameters];
        Self::largest(per_column(
            &[draws],
            parameters,
            &Vec::from_iter(0..parameters),
            |_, column| Column::of(column, layout, Role::Essential, true).errors,
        ))
    }

    /// Estimates the errors of one quantity from the autocovariances of its `chains`, which lie end
    /// to end in `draws`. Overwrites the draws with their standardised values.
    pub(crate) fn of_chains(draws: &mut [f64], chains: usize) -> Self {
        let layout = Layout {
            with_r_hat: false,
            ..Layout::of_chains(draws.len() / chains)
        };
        Column::of(draws, layout, Role::Essential, true).errors
    }

    pub(super) fn largest(columns: impl IntoIterator<Item = Self>) -> Self {
        let columns = columns.into_iter().enumerate();
        columns.fold(Self::default(), |a, (j, b)| Self {
            mean: worse(a.mean, b.mean),
            sd: worse(a.sd, b.sd),
            quantile: worse(a.quantile, b.quantile),
            parameter: if b.excess() > a.excess() {
                j
            } else {
                a.parameter
            },
        })
    }

    /// The largest ratio of an error to its [goal](Self::GOAL). Meeting every goal takes about
    /// the square of this times the present number of draws.
    pub fn excess(&self) -> f64 {
        self.worst().0
    }

    /// [`Self::excess`], and the summary that has it.
    pub(super) fn worst(&self) -> (f64, &'static str) {
        let ratios = [
            (worse(self.mean / Self::GOAL.mean, 0.0), "mean"),
            (worse(self.sd / Self::GOAL.sd, 0.0), "sd"),
            (
                worse(self.quantile / Self::GOAL.quantile, 0.0),
                "5% or 95% quantile",
            ),
        ];
        ratios
            .into_iter()
            .fold(ratios[0], |a, b| if b.0 > a.0 { b } else { a })
    }

    /// Whether every error meets its [goal](Self::GOAL).
    pub fn precise(&self) -> bool {
        self.excess() <= 1.0
    }
}

/// How a column divides into chains, and each chain into blocks.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    length: usize,
    block: usize,
    with_r_hat: bool,
}

impl Layout {
    pub fn of_chains(length: usize) -> Self {
        Self {
            length,
            block: length.div_ceil(BLOCKS),
            with_r_hat: true,
        }
    }

    /// The standard error of the mean of `f`, by Geyer's initial positive sequence on block sums.
    /// They are centred on the mean of all chains, so chains that disagree never decorrelate.
    fn error(self, column: &[f64], f: impl Fn(f64) -> f64) -> f64 {
        let (n, count) = (column.len() as f64, self.length.div_ceil(self.block));
        let mut sums = Vec::with_capacity(column.len() / self.length * count);
        for chain in column.chunks_exact(self.length) {
            let blocks = chain.chunks(self.block);
            sums.extend(blocks.map(|block| block.iter().map(|&x| f(x)).sum::<f64>()));
        }
        let mean = sum_of(&sums, |sum| sum) / n;
        for chain in sums.chunks_exact_mut(count) {
            chain
                .iter_mut()
                .for_each(|sum| *sum -= mean * self.block as f64);
            chain[count - 1] += mean * (count * self.block - self.length) as f64;
        }
        let lagged = |lag: usize| -> f64 {
            let chains = sums.chunks_exact(count).filter(|_| lag < count);
            chains
                .map(|chain| dot(&chain[lag..], &chain[..count - lag]))
                .sum()
        };
        let (square, mut lags) = (lagged(0), 2);
        let mut variance = square + 2.0 * lagged(1);
        while let pair = lagged(lags) + lagged(lags + 1)
            && pair > 0.0
        {
            (variance, lags) = (variance + 2.0 * pair, lags + 2);
        }
        let centring = 1.0 - (2 * lags - 1).min(count) as f64 / sums.len() as f64;
        (worse(variance, 0.3 * square) / centring).sqrt() / n
    }

    /// Gelman and Rubin's ratio over the two halves of each chain.
    fn r_hat(self, column: &[f64]) -> f64 {
        let half = self.length / 2;
        let chains = column.chunks_exact(self.length);
        let halves = chains.flat_map(|chain| [&chain[..half], &chain[self.length - half..]]);
        let (means, sds): (Vec<f64>, Vec<f64>) = halves.map(mean_and_sd).unzip();
        let (groups, n) = (means.len() as f64, half as f64);
        let within = dot(&sds, &sds) / groups * n / (n - 1.0);
        match mean_and_sd(&means).1.powi(2) * groups / (groups - 1.0) {
            0.0 => 1.0,
            between => worse((1.0 - 1.0 / n + between / within).sqrt(), 0.0),
        }
    }

    /// The rank-normalised R-hat of Vehtari and others, as Stan and ArviZ report it.
    fn ranked_r_hat(self, column: &[f64]) -> f64 {
        let median = quantile(&mut column.to_vec(), 0.5);
        let of = |f: &dyn Fn(f64) -> f64| {
            let mut order: Vec<(f64, usize)> = column.iter().map(|&x| f(x)).zip(0..).collect();
            order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let (mut scores, mut below) = (vec![0.0; column.len()], 0.0);
            for ties in order.chunk_by(|a, b| a.0 == b.0) {
                let rank = below + 0.5 * (ties.len() + 1) as f64;
                let score = normal::quantile((rank - 0.375) / (column.len() as f64 + 0.25));
                ties.iter().for_each(|&(_, i)| scores[i] = score);
                below += ties.len() as f64;
            }
            self.r_hat(&scores)
        };
        worse(of(&|x| x), of(&|x| (x - median).abs()))
    }
}

/// What is known of one quantity.
#[derive(Clone, Copy, Default)]
pub(super) struct Column {
    /// The errors that must meet the goal.
    pub errors: StandardErrors,
    pub r_hat: f64,
    /// The errors of its mean and sd, if its [`Role`] says that they need not.
    pub excused: [f64; 2],
}

impl Column {
    /// Overwrites `column`. A run that is `stopping` as soon as its errors look small needs a margin.
    pub(super) fn of(column: &mut [f64], layout: Layout, role: Role, stopping: bool) -> Self {
        let nuisance = role != Role::Essential;
        let (mean, sd) = mean_and_sd(column);
        if !(mean + sd).is_finite() {
            return match role {
                Role::Essential => Self {
                    errors: StandardErrors::UNKNOWN,
                    ..Self::default()
                },
                _ => Self {
                    excused: [f64::INFINITY; 2],
                    ..Self::default()
                },
            };
        } else if sd <= 4.0 * f64::EPSILON * mean.abs() || column.iter().all(|&x| x == column[0]) {
            return Self::default();
        }
        let scale = sd.recip();
        column.iter_mut().for_each(|x| *x = (*x - mean) * scale);
        let mut errors = StandardErrors {
            mean: layout.error(column, |z| z),
            sd: layout.error(column, |z| z * z) / 2.0,
            ..StandardErrors::default()
        };
        if role == Role::Derived {
            return Self {
                excused: [errors.mean, errors.sd],
                ..Self::default()
            };
        }

        let kurtosis = sum_of(column, |z| (z * z) * (z * z)) / column.len() as f64;
        let mut tails = Tails::of(column);
        let unseen = tails.unseen_variance(column, layout.length) / 2.0;
        let heavy = nuisance && (kurtosis > HEAVY || unseen > StandardErrors::GOAL.sd);
        // Past the Laplace law's kurtosis of 6, a run whose error looks small tends to be one whose
        // sd is too small, and stopping would select it.
        let selection = (kurtosis / 7.0).clamp(1.0, if stopping { 1.25 } else { 1.0 });
        errors.sd = worse(selection * errors.sd, unseen);

        let cuts = [0.05, 0.95].map(|level| (level, tails.quantile(level)));
        for (level, cut) in cuts {
            let error = layout.error(column, |z| f64::from(z <= cut));
            // The density is measured over a fixed span, since a short one's noise would add to the errors'.
            let reach = error.clamp(0.015, 0.05);
            let span =
                (tails.quantile(level + reach) - tails.quantile(level - reach)) / (2.0 * reach);
            // The error in probability counts too, since a heavy tail's sd makes any span look small.
            // It is all that counts for a heavy tail, or for a parameter whose values repeat.
            let repeats = sum_of(column, |z| f64::from(z == cut)) > 0.005 * column.len() as f64;
            let span = if heavy || nuisance && repeats {
                0.0
            } else {
                span
            };
            errors.quantile = worse(
                errors.quantile,
                error
                    * if repeats {
                        span
                    } else {
                        worse(span, TAIL_DENSITY.recip())
                    },
            );
        }
        let (mut r_hat, mut excused) = (0.0, [0.0; 2]);
        if layout.with_r_hat {
            // Clipped values stand in for ranks, which take a sort, unless the answer is close.
            let mut clipped: Vec<f64> = column
                .iter()
                .map(|z| z.max(cuts[0].1).min(cuts[1].1))
                .collect();
            let (centre, spread) = mean_and_sd(&clipped);
            r_hat = layout.r_hat(&clipped);
            if heavy {
                excused = [errors.mean, errors.sd];
                errors.mean = if spread > 0.0 {
                    layout.error(&clipped, |z| z) / spread
                } else {
                    0.0
                };
                errors.sd = 0.0;
            }
            clipped.iter_mut().for_each(|z| *z = (*z - centre).abs());
            r_hat = worse(r_hat, layout.r_hat(&clipped));
            if (1.005..1.02).contains(&r_hat) && errors.precise() {
                r_hat = layout.ranked_r_hat(column);
            }
        }
        if nuisance {
            // Short of a heavy tail, such an sd is pursued only as far as it takes not to be withheld.
            errors.sd /= (kurtosis / 4.0).clamp(1.0, WITHHELD);
        }
        Self {
            errors,
            r_hat,
            excused,
        }
    }
}
