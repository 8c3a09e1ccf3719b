//! The entropy, between two bounds that hold however wrong the fitted score is.
//!
//! The log density that the score implies along a true path is too high on average, by the score's
//! squared error summed over time. Along a backward path from the same point it is too low. Pooling
//! several backward paths, with the true one and without it, closes in from both sides (the
//! bidirectional Monte Carlo of Grosse, Ghahramani and Adams).

use super::basis::Part;
use super::dynamics::{Dynamics, normals};
use super::estimate::{Estimate, Excess};
use super::model::{Tracer, log_mean};
use super::score::Score;
use super::walk::{Walk, Walkers, walk};
use crate::math::linalg::{Matrix, add_scaled};
use crate::math::monitor::Monitor;
use crate::math::seed::generator;
use crate::solvers::evolve::accuracy::{Accuracy, Omitted, largest};
use crate::solvers::evolve::gaussian::cloud;
use crate::solvers::evolve::settings::Purpose;
use crate::solvers::evolve::snapshot::finite;
use crate::solvers::evolve::{Cloud, Density, Error, Gaussian, Settings, Snapshot};
use rayon::prelude::*;

/// Held-out paths times variables. Three standard errors are then under half of the allowed error.
const VALUES: f64 = 250_000.0;
/// They are multiplied by this, once, if that would save an entropy.
const GROWTH: usize = 3;
/// One block in so many has twins, with steps half as long. The score was fitted to paths with the
/// usual steps, so those alone would hide the error which it shares with them.
const TWINNED: usize = 4;
/// The most output times from which backward paths are sent. The excess grows with time, so at any
/// other it lies between those before and after.
const MOST_CHECKS: usize = 4;
/// The backward paths from each point in each round, until the bounds are close enough.
const ROUNDS: [usize; 3] = [2, 6, 16];
/// The share of a Gaussian that is mixed into their estimate, to cover the far tails.
const COVER: f64 = 1e-3;

const STAGE: &str = "bounding the entropy";

/// Paths that took no part in the fit.
#[derive(Default)]
struct HeldOut {
    blocks: Vec<Walkers>,
    /// Of the blocks that have twins, in order.
    twins: Vec<Walkers>,
}

/// What held-out paths show at one time.
struct Reading {
    /// The entropy that the score implies along the twins.
    implied: Estimate,
    /// The bias of their steps, and the error of the start's normalisation.
    other_doubt: f64,
    /// `E D |∇log ρ|²`.
    information: f64,
    /// Each of these comes in two forms that differ by an integration by parts. The first suffers
    /// little from the error of the steps, and the second from that of the score.
    heat: [Estimate; 2],
    rate: [Estimate; 2],
    production: [Estimate; 2],
    /// Whether the drift's divergence is what its differences say.
    is_continuous: bool,
    excess: Option<Excess>,
}

/// Terms whose mean is zero, unless the drift jumps or its divergence is wrong.
fn divergence_faults(
    dynamics: Dynamics<'_>,
    time: f64,
    points: &Matrix,
    divergence: &[f64],
    reach: &[f64],
    block: usize,
) -> Vec<f64> {
    let mut nudges = normals(
        points,
        &mut generator(0, Purpose::Probe as u8, block as u64),
    );
    (nudges.values.iter_mut().zip(reach.iter().cycle()))
        .for_each(|(z, reach)| *z = (0.002 * reach).copysign(*z));
    let [ahead, behind] = [1.0, -1.0].map(|sign| {
        let mut moved = points.clone();
        add_scaled(&mut moved.values, sign, &nudges.values);
        dynamics.velocity(time, &moved)
    });
    let slopes = |row: usize| {
        (0..points.width)
            .map(|k| 0.5 * (ahead.row(row)[k] - behind.row(row)[k]) / nudges.row(row)[k])
            .sum::<f64>()
    };
    divergence
        .iter()
        .enumerate()
        .map(|(row, exact)| slopes(row) - exact)
        .collect()
}

/// What is known of the entropies that were left out.
pub(super) enum Finding {
    /// Nothing, for the drift jumps or its divergence is wrong.
    Jump,
    /// The last time at which one has bounds, and those.
    Bounds(Option<(f64, [f64; 2])>),
}

/// The entropy's bounds, the heat and the rates.
pub(super) struct Bounder<'a> {
    pub dynamics: Dynamics<'a>,
    pub score: &'a Score,
    pub times: &'a [f64],
    pub settings: &'a Settings,
}

impl Bounder<'_> {
    fn accuracy(&self) -> Accuracy {
        Accuracy::many(self.dynamics.dim(), self.settings.tolerance)
    }

    /// The ends of the steps between two output times.
    fn span(&self, from: f64, to: f64) -> &[f64] {
        let place = |time: f64| self.times.partition_point(|&at| at < time);
        &self.times[place(from)..=place(to)]
    }

    /// Blocks of draws from the start, each with its number and its rows.
    fn walkers(&self, blocks: impl Iterator<Item = [usize; 2]>, purpose: Purpose) -> Vec<Walkers> {
        let block = |[index, rows]: [usize; 2]| {
            let mut block = Walkers::new(self.dynamics.draw(
                rows,
                (self.settings.seed, purpose),
                index,
            ));
            block.change = self.dynamics.start_log_density(&block.points);
            block
        };
        Vec::from_iter(blocks).into_par_iter().map(block).collect()
    }

    /// The first `count` draws for a `purpose`.
    fn first_walkers(&self, count: usize, purpose: Purpose) -> Vec<Walkers> {
        let rows = self.dynamics.block_rows();
        let blocks = (0..count.div_ceil(rows)).map(|index| [index, rows.min(count - index * rows)]);
        self.walkers(blocks, purpose)
    }

    /// Brings `paths`, which are at `time`, up to so many `blocks`.
    fn enlarge(
        &self,
        paths: &mut HeldOut,
        blocks: usize,
        time: f64,
        monitor: &mut dyn Monitor,
    ) -> Result<(), Error> {
        let new = (paths.blocks.len()..blocks).map(|index| [index, self.dynamics.block_rows()]);
        let has_twins = |[index, _]: &[usize; 2]| index.is_multiple_of(TWINNED);
        let mut more = HeldOut {
            blocks: self.walkers(new.clone(), Purpose::HeldOut),
            twins: self.walkers(new.clone().filter(has_twins), Purpose::HeldOut),
        };
        (more.blocks.iter_mut().zip(new))
            .for_each(|(block, own)| block.has_twins = has_twins(&own));
        self.advance_both(&mut more, [self.times[0], time], monitor)?;
        paths.blocks.append(&mut more.blocks);
        paths.twins.append(&mut more.twins);
        Ok(())
    }

    fn advance_both(
        &self,
        paths: &mut HeldOut,
        times: [f64; 2],
        monitor: &mut dyn Monitor,
    ) -> Result<(), Error> {
        self.advance(&mut paths.blocks, Walk::Forward, times, STAGE, monitor)?;
        self.advance(&mut paths.twins, Walk::Fine, times, STAGE, monitor)
    }

    /// Takes `blocks` from one output time to another.
    fn advance(
        &self,
        blocks: &mut [Walkers],
        how: Walk,
        times @ [from, to]: [f64; 2],
        stage: &'static str,
        monitor: &mut dyn Monitor,
    ) -> Result<(), Error> {
        let how = (self.dynamics, self.score, how);
        let fractions = times.map(|time| time / self.dynamics.problem.t_end);
        walk(
            blocks,
            how,
            self.span(from, to),
            (stage, fractions),
            monitor,
        )
    }

    fn read(&self, time: f64, HeldOut { blocks, twins }: &HeldOut) -> Reading {
        let (dynamics, fitted) = (self.dynamics, self.score.at(self.dynamics, time));
        let (diffusion, reach) = (dynamics.diffusion(time), fitted.part(Part::Reach));
        let terms = |(index, Walkers { points, .. }): (usize, &Walkers)| {
            let (drift, divergence) = dynamics.divergence(time, points);
            let (scores, slopes) = fitted.jet(points, &drift, &divergence);
            let [heat, corrections] = dynamics.heat(time, [points, &drift, &scores], &divergence);
            let faults = divergence_faults(dynamics, time, points, &divergence, reach, index);
            let terms = scores.rows().enumerate().map(|(row, score)| {
                let square: f64 = score.iter().zip(&diffusion).map(|(s, d)| d * s * s).sum();
                let information = -2.0 * slopes[row] - square;
                let rate = information + divergence[row];
                let direct = rate + 2.0 * (slopes[row] + square) + corrections[row];
                [
                    information,
                    faults[row],
                    direct,
                    rate,
                    direct + heat[row] + corrections[row],
                    rate + heat[row],
                ]
            });
            terms.collect::<Vec<_>>()
        };
        let terms: Vec<_> = blocks.par_iter().enumerate().flat_map_iter(terms).collect();

        let [
            information,
            fault,
            direct_rate,
            rate,
            direct_production,
            production,
        ] = [0, 1, 2, 3, 4, 5].map(|i| Estimate::of(terms.iter().map(|terms| terms[i])));
        // The excess is the twins', so the entropy is moved to what they imply. Their own bias is a
        // third of that move.
        let pairs = blocks.iter().filter(|block| block.has_twins).zip(twins);
        let pairs = pairs.flat_map(|(block, twins)| block.change.iter().zip(&twins.change));
        let shift = Estimate::of(pairs.map(|(own, twin)| own - twin));
        let implied = Estimate::of(
            blocks
                .iter()
                .flat_map(|block| &block.change)
                .map(|log| -log),
        );
        Reading {
            implied: Estimate(implied.0 + shift.0, implied.1.hypot(shift.1)),
            other_doubt: shift.0.abs() / 3.0 + dynamics.start.density.normalising_error(),
            heat: [0, 1].map(|form| {
                Estimate::of(blocks.iter().flat_map(|block| &block.heat[form]).copied())
            }),
            information: information.0,
            rate: [direct_rate, rate],
            production: [direct_production, production],
            is_continuous: fault.0.abs()
                <= 4.0 * fault.1 + 0.3 * self.accuracy().entropy / dynamics.problem.t_end,
            excess: None,
        }
    }

    /// The excess, from the first of `blocks`. Paths are added while its doubt is over what is `allowed`.
    fn excess(
        &self,
        at: &Snapshot,
        (blocks, implied): (&[Walkers], Estimate),
        allowed: f64,
        monitor: &mut dyn Monitor,
    ) -> Result<Excess, Error> {
        let (dynamics, dim) = (self.dynamics, self.dynamics.dim());
        let count = (2 * blocks.len() * dynamics.block_rows() / 3).max(256);
        let points: Vec<_> = blocks
            .iter()
            .flat_map(|block| block.points.rows())
            .take(count)
            .collect();
        let gaussian = Density::gaussian(Gaussian {
            mean: at.mean.clone(),
            covariance: at.covariance.clone(),
        });
        let gaussian = gaussian.map_err(|fault| Error::Invalid(fault.to_string()))?;
        let cover = cloud(
            &gaussian,
            dynamics
                .outward(&Matrix::from_rows(dim, &points))
                .into_owned()
                .values,
        )
        .log_density;
        let stream = self.settings.seed ^ at.time.to_bits();
        let mut tracer = Tracer {
            dynamics,
            score: self.score,
            times: self.span(0.0, at.time),
            stream,
        };
        let (mut logs, mut excess) = (vec![Vec::new(); count], Excess::default());
        for paths in ROUNDS {
            let found = tracer.trace(
                &points,
                paths,
                (STAGE, at.time / dynamics.problem.t_end),
                monitor,
            )?;
            let each = logs
                .iter_mut()
                .zip(found.chunks(paths))
                .zip(blocks.iter().flat_map(|block| &block.change));
            let terms = each.zip(&cover).map(|(((logs, found), &forward), cover)| {
                logs.extend(found);
                let without = log_mean(&[
                    log_mean(logs)[0] + (2.0 - 2.0 * COVER).ln(),
                    cover + (2.0 * COVER).ln(),
                ])[0];
                [
                    forward - log_mean(&[&logs[1..], &[forward]].concat())[0],
                    forward - without,
                ]
            });
            let terms: Vec<_> = terms.collect();
            excess = Excess {
                bounds: [0, 1].map(|side| Estimate::of(terms.iter().map(|terms| terms[side])).0),
                error: Estimate::of(terms.iter().map(|[low, high]| 0.5 * (low + high))).1,
            };
            // At best the gap falls in proportion to the paths. The sampling error stays.
            let left = logs[0].len() as f64 / ROUNDS.iter().sum::<usize>() as f64;
            let gap = excess.doubt(implied) - excess.noise(implied);
            if excess.doubt(implied) <= allowed
                || left * gap + excess.noise(implied.with_more(GROWTH)) > allowed
            {
                break;
            }
        }
        Ok(excess)
    }

    fn readings(
        &self,
        snapshots: &[Snapshot],
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<Reading>, Error> {
        let dynamics = self.dynamics;
        let effort = (Settings::default().tolerance / self.settings.tolerance).min(16.0);
        let count = ((effort * VALUES / dynamics.dim() as f64) as usize).max(2048);
        let (usual, mut paths) = (count.div_ceil(dynamics.block_rows()), HeldOut::default());
        let (mut readings, mut time) = (Vec::new(), self.times[0]);
        self.enlarge(&mut paths, usual, time, monitor)?;
        let stride = snapshots.len().div_ceil(MOST_CHECKS);
        for (index, at) in snapshots.iter().enumerate() {
            self.advance_both(&mut paths, [time, at.time], monitor)?;
            time = at.time;
            let mut reading = self.read(time, &paths);
            if time == self.times[0] {
                reading.excess = Some(Excess::default());
            }
            let is_due = (snapshots.len() - 1 - index).is_multiple_of(stride);
            if is_due && reading.is_continuous && reading.excess.is_none() {
                let (implied, allowed) = (
                    reading.implied,
                    self.accuracy().entropy - reading.other_doubt,
                );
                let twins = &paths.twins[..usual.div_ceil(TWINNED)];
                let excess = self.excess(at, (twins, implied), allowed, monitor)?;
                let doubts =
                    [implied, implied.with_more(GROWTH)].map(|implied| excess.doubt(implied));
                if paths.blocks.len() == usual && doubts[0] > allowed && doubts[1] <= allowed {
                    self.enlarge(&mut paths, GROWTH * usual, time, monitor)?;
                    reading = self.read(time, &paths);
                }
                reading.excess = Some(excess);
            }
            // Once the bounds are far apart, they stay so.
            let is_near =
                |excess: Excess| excess.doubt(reading.implied) < 2.0 * self.accuracy().entropy;
            let is_lost = !(reading.is_continuous && reading.excess.is_none_or(is_near));
            readings.push(reading);
            if is_lost {
                break;
            }
        }
        Ok(readings)
    }

    /// Gives `snapshots` every number that passes its check.
    pub fn measure(
        &self,
        snapshots: &mut [Snapshot],
        omitted: &mut Omitted,
        monitor: &mut dyn Monitor,
    ) -> Result<Finding, Error> {
        let (readings, accuracy, start) = (
            self.readings(snapshots, monitor)?,
            self.accuracy(),
            self.dynamics.start,
        );
        if !readings.iter().all(|reading| reading.is_continuous) {
            return Ok(Finding::Jump);
        }
        let first = self
            .first_walkers(1 << 14, Purpose::HeldOut)
            .into_iter()
            .flat_map(|block| block.change);
        let initial_entropy = if start.time > 0.0 {
            f64::NAN
        } else {
            -Estimate::of(first).0
        };
        let found = (readings.iter().zip(&*snapshots))
            .filter_map(|(reading, at)| Some((at.time, reading.excess?)));
        let checks: Vec<_> = [(start.time, Excess::default())]
            .into_iter()
            .chain(found.filter(|check| check.0 > start.time))
            .collect();
        let mut bounds = None;
        for (at, reading) in snapshots.iter_mut().zip(&readings) {
            let next = checks.partition_point(|check| check.0 < at.time).max(1);
            let ((before, earlier), Some(&(time, later))) = (checks[next - 1], checks.get(next))
            else {
                break;
            };
            // The score's squared error is the rate at which the excess grows.
            let deficit = ((later.middle() - earlier.middle()) / (time - before))
                .max(later.middle().abs() / time);
            let excess = reading.excess.unwrap_or(Excess {
                bounds: [earlier.bounds[0], later.bounds[1]],
                ..later
            });
            let (implied, doubt) = (
                reading.implied,
                excess.doubt(reading.implied) + reading.other_doubt,
            );
            at.error = excess.bounds[1].abs();
            let is_sure = doubt <= accuracy.entropy;
            if is_sure {
                at.entropy = implied.0 + excess.middle();
            } else if doubt.is_finite() {
                let range = [-doubt, doubt].map(|side| implied.0 + excess.middle() + side);
                bounds = Some((at.time, range));
            }
            // The two forms must agree. `excess` is what the score's squared error adds to the first.
            let mut keep = |name, [first, second]: [Estimate; 2], excess: f64, span: f64| {
                let doubt = largest([excess.max(0.0), first.0 - second.0]) + 3.0 * first.1;
                let allowed = accuracy.rate * first.0.abs().max(reading.information * span);
                let is_close = doubt <= allowed + 1e-3 * accuracy.entropy * span / time;
                if !is_close && !second.0.is_nan() && is_sure {
                    omitted.add(name, at.time);
                }
                finite(first.0).filter(|_| is_close)
            };
            let rate = keep("entropy rate", reading.rate, deficit, 1.0);
            let production = keep("entropy production", reading.production, deficit, 1.0);
            let heat = keep("heat", reading.heat, 0.0, at.time);
            at.entropy_rate = rate.filter(|_| is_sure).unwrap_or(f64::NAN);
            at.entropy_production = production.filter(|_| is_sure).map(|rate| rate.max(0.0));
            at.set_heat(heat.unwrap_or(f64::NAN), initial_entropy);
        }
        Ok(Finding::Bounds(bounds))
    }

    /// Gives each of `snapshots` that has an entropy particles with a log density and a score.
    pub fn carry_particles(
        &self,
        snapshots: &mut [Snapshot],
        monitor: &mut dyn Monitor,
    ) -> Result<(), Error> {
        let dynamics = self.dynamics;
        let (mut blocks, mut time) = (
            self.first_walkers(self.settings.particles, Purpose::Particles),
            self.times[0],
        );
        for at in snapshots.iter_mut().filter(|at| at.entropy.is_finite()) {
            self.advance(
                &mut blocks,
                Walk::Forward,
                [time, at.time],
                "moving particles",
                monitor,
            )?;
            time = at.time;
            let mut particles = Cloud::default();
            for Walkers { points, change, .. } in &blocks {
                let scores = self.score.at(dynamics, time).values(points, None);
                let turned = dynamics
                    .frame
                    .map(|frame| Matrix::product(scores.view(), frame.forward.view()));
                particles.position.extend(&dynamics.outward(points).values);
                particles.log_density.extend(change);
                particles.score.extend(turned.unwrap_or(scores).values);
            }
            at.particles = particles;
        }
        Ok(())
    }
}
