//! The stages of one frame: a pilot fit that settles the noise, independent searches, and the draws.

use super::draws::{DRAWS, Draw, Member};
use super::fit::Fit;
use super::prediction::Model;
use super::scene::{DRIFT_SD, Scene};
use super::search::{Search, is_poor};
use crate::math::linalg::{Matrix, add_scaled, rms, share};
use crate::math::monitor::Monitor;
use crate::math::seed::generator;
use crate::solvers::eit::data::likelihood::{Likelihood, Variances};
use crate::solvers::eit::data::noise::{Change, Noise, Signal};
use crate::solvers::eit::data::protocol::Protocol;
use crate::solvers::eit::geometry::body::Body;
use crate::solvers::eit::model::network::Network;
use crate::solvers::eit::{Error, Settings};
use rayon::prelude::*;

/// There is a search for so many draws, and at least two, which is all that a frame gets if it follows
/// on from the last. If no two reach the best evidence, there are as many again.
const DRAWS_A_SEARCH: usize = 128;
/// Two values of the log evidence this close are the same, for all that Laplace's method can tell.
const SAME_EVIDENCE: f64 = 3.0;
/// A mode that leaves little unexplained is at most about this far below one that was missed.
const MOST_MISSED: f64 = 15.0;
/// The noise is fitted again until the objects gain less log evidence than this, or so many times.
const SETTLED: f64 = 30.0;
const MOST_PILOTS: u64 = 5;
/// Noise that is carried over from the last frame holds if a fit changes its level by less than this factor.
const SAME_NOISE: f64 = 1.5;
/// A frame starts from the last one's scene if their difference is less than this share of its change.
const NEAR: f64 = 0.5;
/// Members made between two reports of progress.
const BATCH: usize = 8;

/// The purposes of the random streams.
const PILOT: u8 = 0;
const SEARCH: u8 = 1;
const MEMBER: u8 = 2;
const DRAW: u8 = 3;
pub const PARTICLES: u8 = 4;

/// Where the fit of a frame begins.
#[derive(Clone)]
pub struct Start {
    pub noise: Noise,
    scene: Scene,
    /// Whether the noise was fitted to the objects of an earlier frame.
    carried: bool,
}

impl Start {
    /// For a frame that may be read as any of these `changes`. It takes over what it can from where
    /// the `last` frame ended.
    pub fn new(
        protocol: &Protocol,
        changes: Vec<Change>,
        last: Option<Self>,
        monitor: &mut dyn Monitor,
    ) -> Result<Self, Error> {
        let carry = |last: Self| {
            let noise = last.noise.carried(&changes)?;
            let mut step = noise.change.measured.clone();
            add_scaled(&mut step, -1.0, &last.noise.change.measured);
            let near = rms(&step) < NEAR * rms(&noise.change.measured);
            Some(Self {
                scene: if near { last.scene } else { Scene::default() },
                noise,
                carried: true,
            })
        };
        match last.and_then(carry) {
            Some(start) => Ok(start),
            None => Ok(Self {
                noise: first_noise(protocol, changes, monitor)?,
                scene: Scene::default(),
                carried: false,
            }),
        }
    }
}

/// The noise of the likeliest of these `changes`, with a smooth image standing in for the objects.
fn first_noise(
    protocol: &Protocol,
    changes: Vec<Change>,
    monitor: &mut dyn Monitor,
) -> Result<Noise, Error> {
    let count = protocol.probes.len();
    let drift = Signal {
        mean: vec![0.0; count],
        resistances: Matrix::scalar(protocol.resistances.width, 0.0),
        slopes: Matrix::from_fn(1, count, |_, at| DRIFT_SD * protocol.at_rest[at]),
    };
    let mut fitted: Vec<Noise> = changes.into_iter().map(Noise::new).collect();
    for noise in &mut fitted {
        for round in 0..2 {
            monitor.report("weighing the readings", round, None)?;
            noise.refit(protocol, &drift)?;
        }
    }
    let best = fitted
        .into_iter()
        .max_by(|a, b| a.evidence.total_cmp(&b.evidence));
    best.ok_or(Error::Singular)
}

/// One frame's noise, and a first fit under it.
pub struct Pilot<'a> {
    body: &'a Body,
    network: &'a Network,
    protocol: &'a Protocol,
    likelihood: Likelihood,
    pub noise: Noise,
    pub fit: Fit,
    /// Whether an earlier frame's noise and scene held, so that they count as a search.
    followed: bool,
    seed: u64,
    draws: usize,
}

/// The modes that the searches found.
pub struct Modes {
    /// The best is first.
    pub fits: Vec<Fit>,
    pub searches: usize,
    /// How far the second best search fell short of the best.
    pub gap: f64,
}

impl<'a> Pilot<'a> {
    /// Searches for the objects and fits the noise to what they leave, in turn.
    pub fn new(
        body: &'a Body,
        network: &'a Network,
        protocol: &'a Protocol,
        Start {
            noise,
            scene,
            carried,
        }: Start,
        &Settings { seed, draws, .. }: &Settings,
        monitor: &mut dyn Monitor,
    ) -> Result<Self, Error> {
        let likelihood = Likelihood::new(protocol, &noise)?;
        let model = Model {
            body,
            network,
            likelihood: &likelihood,
        };
        let fit = settled(
            model,
            scene,
            Variances {
                noise: 1.0,
                smooth: noise.smooth.powi(2),
            },
        )?;
        let mut pilot = Self {
            body,
            network,
            protocol,
            likelihood,
            noise,
            fit,
            followed: false,
            seed,
            draws,
        };
        for round in 0..MOST_PILOTS {
            let mut search = Search::new(pilot.fit.clone(), generator(seed, PILOT, round));
            // Every other round only adds objects, which is enough to show whether any is missing.
            while !search.is_done() && (round % 2 == 1 || search.is_growing()) {
                monitor.report("placing objects", round, None)?;
                search.advance(pilot.model(), &protocol.trials);
            }
            let gain = search.modes[0].evidence - pilot.fit.evidence;
            pilot.fit = search.modes.swap_remove(0);
            let level = rms(&pilot.noise.sds);
            pilot.noise.refit(protocol, &pilot.signal()?)?;
            let held = carried && (rms(&pilot.noise.sds) / level).ln().abs() < SAME_NOISE.ln();
            monitor.report("placing objects", round, None)?;
            pilot.likelihood = Likelihood::new(protocol, &pilot.noise)?;
            pilot.fit = settled(pilot.model(), pilot.fit.scene.clone(), pilot.fit.variances)?;
            if (round >= 2 || held) && gain < SETTLED {
                pilot.followed = round == 0;
                break;
            }
        }
        Ok(pilot)
    }

    /// A start for the next frame, if this one ends with `scene`.
    pub fn end(&self, scene: Scene) -> Start {
        Start {
            noise: self.noise.clone(),
            scene,
            carried: true,
        }
    }

    pub fn model(&self) -> Model<'_> {
        Model {
            body: self.body,
            network: self.network,
            likelihood: &self.likelihood,
        }
    }

    /// The readings of the fit's scene, as a linear function of standard normal parameters.
    fn signal(&self) -> Result<Signal, Error> {
        let modes = self.likelihood.data.len();
        let mut slopes = Matrix::from_rows(modes, self.fit.slopes.rows().map(|row| &row[..modes]));
        let moved = slopes.transposed().apply(&self.fit.scene.offsets());
        let mean: Vec<f64> = self
            .fit
            .values
            .iter()
            .zip(moved)
            .map(|(value, moved)| value - moved)
            .collect();
        for (row, sd) in slopes.rows_mut().zip(self.fit.scene.sds()) {
            row.iter_mut().for_each(|x| *x *= sd);
        }
        slopes.values.extend(mean);
        let mut slopes = self.readings(&slopes);
        let mean = slopes.values.split_off(slopes.values.len() - slopes.width);
        let (prediction, drift) = (
            self.model().predict(self.fit.scene.clone()),
            -DRIFT_SD * self.fit.scene.drift,
        );
        let mut resistances = self
            .network
            .resistances(&prediction.ok_or(Error::Singular)?.response);
        resistances
            .values
            .iter_mut()
            .for_each(|x| *x *= drift.exp() / self.protocol.conductivity);
        add_scaled(
            &mut resistances.values,
            drift.exp_m1(),
            &self.protocol.resistances.values,
        );
        Ok(Signal {
            mean,
            slopes,
            resistances,
        })
    }

    /// The readings of each row of `modes`.
    pub fn readings(&self, modes: &Matrix) -> Matrix {
        let coordinates = Matrix::product(modes.view(), self.likelihood.coordinates.view());
        Matrix::product(coordinates.view(), self.protocol.basis.view())
    }

    /// Searches on from the pilot's fit, and afresh from its trend alone.
    pub fn search(&self, monitor: &mut dyn Monitor) -> Result<Modes, Error> {
        let (model, mut searches) = (self.model(), Vec::<Search>::new());
        let empty = Scene {
            trend: self.fit.scene.trend,
            ..Scene::default()
        };
        let empty = settled(model, empty, self.fit.variances)?;
        let wanted = if self.followed {
            0
        } else {
            self.draws / DRAWS_A_SEARCH
        };
        let batch = wanted.max(2);
        loop {
            for index in searches.len()..searches.len() + batch {
                let start = if index == 0 { &self.fit } else { &empty };
                searches.push(Search::new(
                    start.clone(),
                    generator(self.seed, SEARCH, index as u64),
                ));
            }
            for moves in 0.. {
                let count = searches.len() as f64;
                let busy: Vec<_> = searches
                    .iter_mut()
                    .filter(|search| !search.is_done())
                    .collect();
                if busy.is_empty() {
                    break;
                }
                monitor.report("searching", moves, Some(1.0 - busy.len() as f64 / count))?;
                share(busy.into_iter(), usize::MAX, |search| {
                    search.advance(model, &self.protocol.trials)
                });
            }
            searches.sort_by(|a, b| b.modes[0].evidence.total_cmp(&a.modes[0].evidence));
            let gap = searches[0].modes[0].evidence - searches[1].modes[0].evidence;
            if gap < SAME_EVIDENCE || searches.len() > batch {
                let count = searches.len();
                let mut fits: Vec<Fit> = searches
                    .into_iter()
                    .flat_map(|search| search.modes)
                    .collect();
                fits.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
                return Ok(Modes {
                    fits,
                    searches: count,
                    gap,
                });
            }
        }
    }

    /// Draws about the `modes`, in proportion to a power of their evidence. The power allows for
    /// the error of Laplace's method, and is lower where no second search confirmed the best mode.
    pub fn draw(&self, modes: &Modes, monitor: &mut dyn Monitor) -> Result<Vec<Draw>, Error> {
        let model = self.model();
        let temperature = match is_poor(model, &modes.fits[0]) {
            true => modes.gap.max(SAME_EVIDENCE),
            false => modes.gap.clamp(SAME_EVIDENCE, MOST_MISSED),
        };
        let weight = |fit: &Fit| ((fit.evidence - modes.fits[0].evidence) / temperature).exp();
        let (sums, count) = (
            cumulative(modes.fits.iter().map(weight)),
            2 * self.draws.div_ceil(2 * DRAWS),
        );
        let (mut members, indices) = (Vec::new(), Vec::from_iter(0..count as u64));
        for batch in indices.chunks(BATCH) {
            monitor.report("drawing", batch[0], Some(batch[0] as f64 / count as f64))?;
            members.par_extend(batch.par_iter().map(|index| {
                let (pair, side) = (index / 2, [1.0, -1.0][*index as usize % 2]);
                let place = (2 * pair + 1) as f64 / count as f64;
                let mode = &modes.fits[sums.partition_point(|&sum| sum < place)];
                Member::new(model, mode, side, &mut generator(self.seed, MEMBER, pair))
            }));
        }
        let members: Vec<_> = members
            .into_iter()
            .collect::<Option<_>>()
            .ok_or(Error::Singular)?;
        monitor.report("drawing", count as u64, Some(1.0))?;
        let sums = cumulative(members.iter().map(|member| member.weight));
        let up_to = |k: usize| (sums[k] * (count * DRAWS) as f64).round() as usize;
        let draws = |(k, member): (usize, &Member)| {
            let own = up_to(k) - k.checked_sub(1).map_or(0, up_to);
            member.draws(
                model,
                self.protocol,
                own,
                &mut generator(self.seed, DRAW, k as u64),
            )
        };
        Ok(members
            .par_iter()
            .enumerate()
            .flat_map_iter(draws)
            .collect())
    }
}

/// The running sums of `weights`, as shares of the last.
fn cumulative(weights: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sums: Vec<f64> = weights.collect();
    (1..sums.len()).for_each(|k| sums[k] += sums[k - 1]);
    sums.iter().map(|sum| sum / sums[sums.len() - 1]).collect()
}

/// The mode nearest `scene`.
fn settled(model: Model, scene: Scene, variances: Variances) -> Result<Fit, Error> {
    let fit = Fit::at(model, scene, variances).and_then(|fit| fit.climb(model, f64::NEG_INFINITY));
    fit.ok_or(Error::Singular)
}
