//! The errors of a device, as a linear mixed model that is fitted to each frame.
//!
//! A frame's change is that of the body, plus independent noise, plus the [`effects`] that many
//! readings share.
//! Each kind of effect has one scale, which maximises the marginal likelihood (MacKay's updates).

use super::effects::{self, Effects, PAIRS};
use super::protocol::Protocol;
use super::weighing::{gram, over};
use crate::math::linalg::{Matrix, add_scaled, dot, rms};
use crate::solvers::eit::Error;
use std::collections::BTreeMap;

/// A pair's variance is drawn towards the common one as if by this many readings.
const POOLING: f64 = 12.0;
/// Updates of the scales in one fit. The next fit goes on from there.
const ROUNDS: usize = 4;
/// No mesh is better than this, relative to the change's rms.
const LEAST_NOISE: f64 = 2e-3;
/// A baseline voltage below this share of the rms cannot tell its channel's gain.
const FAINT: f64 = 0.03;

/// The errors of a frame are a start for those of another whose change is within this factor in size.
const SIMILAR: f64 = 2.5;

/// The readings of one frame, in the model's units.
#[derive(Clone)]
pub struct Change {
    /// The frame less the baseline, over the gain.
    pub measured: Vec<f64>,
    /// What the model misses in the baseline, over the gain.
    missed: Vec<f64>,
    gains: Vec<f64>,
    /// From 0 for a gain that is known to 1 for one that is a guess.
    doubts: Vec<f64>,
}

impl Change {
    /// For channels with one gain.
    pub fn difference(at_rest: &[f64], baseline: &[f64], frame: &[f64]) -> Self {
        let less = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a - b).collect();
        Self {
            measured: less(frame, baseline),
            missed: less(baseline, at_rest),
            gains: vec![1.0; frame.len()],
            doubts: vec![0.0; frame.len()],
        }
    }

    pub fn is_ratio(&self) -> bool {
        self.gains.iter().any(|&gain| gain != 1.0)
    }

    /// For a gain a reading, which the baseline shows.
    pub fn ratio(at_rest: &[f64], baseline: &[f64], frame: &[f64]) -> Self {
        let (mut change, faint) = (
            Self::difference(at_rest, baseline, frame),
            FAINT * rms(at_rest),
        );
        for (at, (model, measured)) in at_rest.iter().zip(baseline).enumerate() {
            let known = model.abs() > 0.1 * faint && measured / model > 1e-3;
            let gain = if known { measured / model } else { 1.0 };
            change.gains[at] = gain;
            change.doubts[at] = if known {
                (faint / model.abs()).min(1.0)
            } else {
                1.0
            };
            change.measured[at] /= gain;
            change.missed[at] = 0.0;
        }
        change
    }
}

/// What is known of the body's own change: `mean`, and `slopes` times standard normal numbers.
pub struct Signal {
    pub mean: Vec<f64>,
    pub slopes: Matrix,
    /// The present estimate of the change in the electrodes' resistance matrix.
    pub resistances: Matrix,
}

#[derive(Clone)]
pub struct Noise {
    pub change: Change,
    /// Each reading's independent noise.
    pub sds: Vec<f64>,
    /// The shared effects, a row each, times their sds.
    pub effects: Matrix,
    /// The sd of the image's smooth part.
    pub smooth: f64,
    /// The log marginal likelihood of the voltages.
    pub evidence: f64,
    /// Each kind of effect's rms over the change's, and how many parameters the objects then had.
    shares: Vec<f64>,
    parameters: usize,
    /// The body's own change, and what is left after it and the effects.
    explained: Vec<f64>,
    residuals: Option<Vec<f64>>,
}

impl Noise {
    /// A start for [`Self::refit`].
    pub fn new(change: Change) -> Self {
        let count = change.measured.len();
        Self {
            sds: vec![0.03 * rms(&change.measured); count],
            effects: Matrix::zeros(0, count),
            smooth: 0.0,
            evidence: f64::NEG_INFINITY,
            shares: Vec::new(),
            parameters: 0,
            explained: vec![0.0; count],
            residuals: None,
            change,
        }
    }

    /// These errors as a start for another frame, if one of its `changes` is read in the same way and
    /// is of a similar size.
    pub fn carried(&self, changes: &[Change]) -> Option<Self> {
        let change = changes.iter().find(|c| c.gains == self.change.gains)?;
        let growth = rms(&change.measured) / rms(&self.change.measured);
        (growth.ln().abs() < SIMILAR.ln()).then(|| Self {
            change: change.clone(),
            ..self.clone()
        })
    }

    /// Weighs the readings by the last fit's residuals, and fits the scales again.
    pub fn refit(&mut self, protocol: &Protocol, signal: &Signal) -> Result<(), Error> {
        let size = rms(&self.change.measured);
        if let Some(residuals) = self.residuals.take() {
            let pattern = self.pattern(protocol, &residuals);
            self.sds = pattern;
        }
        let offsets: Vec<f64> = self.change.gains.iter().map(|gain| gain.recip()).collect();
        let mut kinds = effects::all(protocol, &signal.resistances, &self.change.missed, &offsets);
        // The last two kinds are the body's own: its smooth part, and the objects.
        let (count, smooth) = (self.sds.len(), kinds.len());
        kinds.extend([&protocol.smooth, &signal.slopes].map(|rows| Effects {
            rows: rows.clone(),
            most: f64::INFINITY,
        }));
        // The scale at which a kind of effect would be as large as the whole change.
        let whole = |kind: &Effects| {
            size * (count as f64 / dot(&kind.rows.values, &kind.rows.values).max(1e-200)).sqrt()
        };
        let wholes: Vec<f64> = kinds.iter().map(whole).collect();
        // Effects that stood in for an object are slow to shrink once it is found, so they start afresh.
        if self.parameters != signal.slopes.height() {
            self.parameters = signal.slopes.height();
            self.shares = vec![0.01; kinds.len()];
            self.shares[smooth] = if self.parameters == 1 { 1.0 } else { 0.1 };
        }
        let owners: Vec<usize> = (0..kinds.len())
            .flat_map(|k| vec![k; kinds[k].rows.height()])
            .collect();
        let all = Matrix::from_rows(count, kinds.iter().map(|kind| &kind.rows.values));
        let weighed = over(&all, &self.sds);
        let mut left = self.change.measured.clone();
        add_scaled(&mut left, -1.0, &signal.mean);
        let data: Vec<f64> = left.iter().zip(&self.sds).map(|(y, sd)| y / sd).collect();
        let (gram, pulls) = (gram(&weighed), weighed.apply(&data));
        let least = LEAST_NOISE * size / rms(&self.sds);
        let (mut level, mut scales, mut amounts) = (least.max(1.0), Vec::new(), Vec::new());
        for round in (0..ROUNDS).rev() {
            for (share, kind) in self.shares.iter_mut().zip(&kinds) {
                *share = share.max(3e-4).min(kind.most / size);
            }
            self.shares[smooth + 1] = wholes[smooth + 1].recip();
            scales = self
                .shares
                .iter()
                .zip(&wholes)
                .map(|(share, whole)| share * whole)
                .collect();
            let sds: Vec<f64> = owners.iter().map(|&k| scales[k] / level).collect();
            let precision = Matrix::from_fn(sds.len(), sds.len(), |i, j| {
                sds[i] * sds[j] * gram.values[i * sds.len() + j] + f64::from(i == j)
            });
            let (factor, inverse) = precision.cholesky().ok_or(Error::Singular)?;
            let pull: Vec<f64> = pulls
                .iter()
                .zip(&sds)
                .map(|(pull, sd)| pull * sd / level)
                .collect();
            let transposed = inverse.transposed();
            let scores = transposed.apply(&inverse.apply(&pull));
            amounts = scores
                .iter()
                .zip(&sds)
                .map(|(u, sd)| u * sd * level)
                .collect();
            let mut misfit = data.clone();
            (weighed.rows().zip(&amounts)).for_each(|(row, x)| add_scaled(&mut misfit, -x, row));
            let volume: f64 = (factor.rows().enumerate().map(|(i, row)| row[i].ln()))
                .chain(
                    (self.sds.iter().zip(&self.change.gains))
                        .map(|(sd, gain)| (level * sd * gain).ln()),
                )
                .sum();
            self.evidence =
                -0.5 * (dot(&misfit, &misfit) / (level * level) + dot(&scores, &scores)) - volume;
            if round == 0 {
                break;
            }
            // For each kind: the squares of its standardised effects, and how many the data fix.
            let mut sums = vec![[1e-9; 2]; kinds.len()];
            for ((&k, score), row) in owners.iter().zip(&scores).zip(transposed.rows()) {
                sums[k] = [
                    sums[k][0] + score * score,
                    sums[k][1] + (1.0 - dot(row, row)).max(0.0),
                ];
            }
            for (share, [squares, fixed]) in self.shares.iter_mut().zip(&sums) {
                *share *= (squares / fixed).sqrt().clamp(0.1, 10.0);
            }
            let spare = count as f64 - sums.iter().map(|sum| sum[1]).sum::<f64>();
            level = (dot(&misfit, &misfit) / spare.max(1.0)).sqrt().max(least);
        }
        let shared = owners.partition_point(|&k| k < smooth);
        self.explained.clone_from(&signal.mean);
        for (at, (row, &amount)) in all.rows().zip(&amounts).enumerate() {
            add_scaled(&mut left, -amount, row);
            add_scaled(&mut self.explained, amount * f64::from(at >= shared), row);
        }
        self.effects = Matrix::from_fn(shared, count, |i, j| {
            scales[owners[i]] * all.values[i * count + j]
        });
        self.sds.iter_mut().for_each(|sd| *sd *= level);
        (self.smooth, self.residuals) = (scales[smooth], Some(left));
        Ok(())
    }

    /// The sds that `residuals` suggest. Noise may be constant before or after the gain, or grow with
    /// the voltage or its change. A pair of electrodes, or one reading, may be worse than the rest.
    fn pattern(&self, protocol: &Protocol, residuals: &[f64]) -> Vec<f64> {
        let Change { gains, doubts, .. } = &self.change;
        let sources = Matrix::from_fn(residuals.len(), 5, |at, source| {
            let change = self.explained[at];
            [
                1.0,
                gains[at].recip(),
                protocol.at_rest[at],
                change,
                change * doubts[at],
            ][source]
                .powi(2)
        });
        let squares: Vec<f64> = residuals.iter().map(|r| r * r + 1e-200).collect();
        let start = 0.2 * rms(residuals).powi(2);
        let mut amounts: Vec<f64> = sources
            .mean_row()
            .iter()
            .map(|mean| start / mean.max(1e-100))
            .collect();
        for _ in 0..20 {
            let (mut seen, mut expected) = ([1e-200; 5], [1e-200; 5]);
            for (row, square) in sources.rows().zip(&squares) {
                let variance = dot(row, &amounts);
                add_scaled(&mut seen, square / variance / variance, row);
                add_scaled(&mut expected, variance.recip(), row);
            }
            (0..5).for_each(|k| amounts[k] *= seen[k] / expected[k]);
        }
        let mut variances = sources.apply(&amounts);
        for pair in PAIRS {
            let mut groups = BTreeMap::new();
            for ((probe, square), variance) in protocol.probes.iter().zip(&squares).zip(&variances)
            {
                let (sum, count) = groups.entry(pair(probe)).or_insert((POOLING, POOLING));
                (*sum, *count) = (*sum + square / variance, *count + 1.0);
            }
            for (probe, variance) in protocol.probes.iter().zip(&mut variances) {
                let (sum, count) = groups[&pair(probe)];
                *variance *= sum / count;
            }
        }
        let mut sorted = variances.clone();
        sorted.sort_by(f64::total_cmp);
        // No reading counts as more than three sds off, or as far better than the usual one.
        let least = 0.1 * sorted[sorted.len() / 2];
        let sd = |(variance, square): (&f64, &f64)| variance.max(square / 9.0).max(least).sqrt();
        variances.iter().zip(&squares).map(sd).collect()
    }
}
