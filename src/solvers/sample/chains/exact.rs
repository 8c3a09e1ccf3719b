//! The exact route: draw in windows, refit the transport between them while that still pays, and
//! stop when the errors are small.
//!
//! Several modes divide the space between them. Each has its own moves, which stay inside its
//! region, and chains change region by a jump with a Metropolis test.

use super::hamiltonian::Chain;
use super::record::{Record, STORED_SWEEPS};
use super::transition::Member;
use super::warm_up::{Level, Window};
use super::{CHAINS, Mode};
use crate::math::linalg::{Matrix, dot};
use crate::solvers::sample::assessment::Assessment;
use crate::solvers::sample::potential::Potential;
use crate::solvers::sample::transport::Layer;
use crate::solvers::sample::{Diagnostics, Distrust, Error, Generator, Posterior, Route};
use rand::RngExt;

/// The moves of each chain before the first fit.
const FIRST_WINDOW: usize = 32;
/// A fit takes at most this many draws of each chain.
const FITTED_SWEEPS: usize = 96;
/// Moves after a fit in which the step is tuned.
const TUNING_SWEEPS: usize = 8;
/// After this many evaluations, the forecast of how many are needed is taken to be right within a factor of 2.
const FORECAST_EVALUATIONS: f64 = 2e6;
/// Chains wait for each other, and their draws are reported, after about this many values.
const VALUES_A_STRETCH: usize = 1 << 18;

/// About the most memory that a wide target takes: two copies of its draws, and a few of a fit's sample.
pub(in super::super) fn bytes_needed(d: usize, reported: usize) -> f64 {
    let values = 2 * STORED_SWEEPS.0 * reported + 12 * FITTED_SWEEPS * d;
    (CHAINS * size_of::<f64>()) as f64 * values as f64
}

/// Draws from the posterior.
pub(in super::super) fn exact(
    potential: &mut Potential<'_>,
    modes: Vec<Mode>,
    generator: &mut Generator,
) -> Result<Posterior, Error> {
    let mut sampler = Sampler::new(modes);
    let mut record = Record::new(potential);
    let (mut sweeps, mut fits, mut fresh) = (FIRST_WINDOW, 0, true);
    let mut watched = Vec::new();
    potential.stage = "adapting";
    loop {
        let windows = sampler.run(potential, sweeps, fresh, &mut record, generator)?;
        let (spent, chains) = (potential.has_spent(1.0), record.chains());
        let used = (potential.evaluations - record.began) as f64;
        let doubt = 1.0 + FORECAST_EVALUATIONS / potential.evaluations as f64;
        let hopeless = |assessment: &Assessment| {
            potential.has_spent(1.0 / 16.0)
                && assessment.growth() * used > doubt * potential.budget() as f64
        };
        let ends =
            |assessment: &Assessment| assessment.growth() <= 1.0 || spent || hopeless(assessment);
        // While the quantities that lagged last time are still short, the rest need no look.
        let mut assessment = Assessment::new(&chains, &watched, potential, !spent);
        if ends(&assessment) || record.is_blocked() {
            assessment.complete(&chains, potential);
        }
        watched = assessment.laggards();
        let (growth, blocked) = (assessment.growth(), record.is_blocked());
        // A refit pays while most of the run is still ahead, unless moves are already short and good.
        let improvable = sampler.modes.iter().zip(&windows).any(|(mode, window)| {
            mode.kernel.steps() > 1 || window.tally.accepted < 0.85 * window.tally.moves as f64
        });
        let worthwhile =
            growth > 3.0 && (improvable || fits == 0 || fits < 6 && record.sweeps() > 400);
        fresh = (worthwhile || blocked && fits < 4) && !potential.has_spent(0.25);
        if fresh {
            let gain = sampler.refit(potential, &windows)?;
            fits += 1;
            // The draws of a much poorer kernel would only add noise to those that follow.
            if blocked || gain > 2.0 || assessment.is_unmixed(CHAINS) {
                record = Record::new(potential);
            }
            sweeps *= 2;
        } else if blocked && !spent && sampler.refine() {
            sweeps = record.sweeps().min(256);
            record = Record::new(potential);
        } else if ends(&assessment) || blocked {
            return Ok(sampler.conclude(potential, &record, &assessment));
        } else {
            (potential.stage, potential.fraction) = ("drawing", Some(growth.recip()));
            // The largest of many noisy errors overstates what is needed.
            sweeps =
                (record.sweeps() as f64 * (0.8 * (growth - 1.0)).clamp(0.1, 1.0)).ceil() as usize;
        }
    }
}

/// Chains, and the mode that each is in.
struct Sampler {
    modes: Vec<Mode>,
    chains: Vec<Chain>,
    homes: Vec<usize>,
}

impl Sampler {
    /// The modes get equal shares, whatever their masses: if jumps fail, the errors will show it.
    fn new(modes: Vec<Mode>) -> Self {
        let mut homes: Vec<usize> = (0..CHAINS).map(|i| i % modes.len()).collect();
        let within = |k: usize| {
            let chains = modes[k]
                .chains
                .iter()
                .zip(regions(&modes, &modes[k].points()));
            chains
                .filter(move |(_, region)| *region == k)
                .map(move |(chain, _)| (k, chain.clone()))
        };
        let chain = |(i, home): (usize, &mut usize)| {
            let own: Vec<_> = within(*home).collect();
            let other = || (0..modes.len()).flat_map(within).next();
            let found = own.get(i % own.len().max(1)).cloned().or_else(other);
            let (k, chain) = found.unwrap_or((*home, modes[*home].chains[i].clone()));
            *home = k;
            chain
        };
        let chains = homes.iter_mut().enumerate().map(chain).collect();
        Self {
            modes,
            chains,
            homes,
        }
    }

    /// Moves every chain `sweeps` times, and returns what each mode saw. `fresh` kernels are tuned first.
    fn run(
        &mut self,
        potential: &mut Potential<'_>,
        sweeps: usize,
        fresh: bool,
        record: &mut Record,
        generator: &mut Generator,
    ) -> Result<Vec<Window>, Error> {
        let mut windows: Vec<Window> = self.modes.iter().map(|_| Window::new()).collect();
        let tuning = if fresh {
            TUNING_SWEEPS.max(sweeps / 8).min(3 * TUNING_SWEEPS)
        } else {
            0
        };
        let (spacing, mut done) = (sweeps.div_ceil(FITTED_SWEEPS), 0);
        let longest = (VALUES_A_STRETCH / (CHAINS * potential.dimension())).max(32);
        while done < sweeps && (done == 0 || !potential.has_spent(1.0)) {
            let count = match done < tuning || self.modes.len() > 1 {
                true => 1,
                false => longest.min(sweeps - done),
            };
            for (k, window) in windows.iter_mut().enumerate() {
                let all = self
                    .chains
                    .iter_mut()
                    .zip(&mut record.traces)
                    .zip(&mut window.rows)
                    .zip(&self.homes);
                let mut members: Vec<Member<'_>> = Vec::new();
                for (((chain, trace), rows), _) in all.filter(|(_, home)| **home == k) {
                    let seen = move |chain: &Chain| {
                        trace.add(chain);
                        if trace.moves.is_multiple_of(spacing) {
                            rows.add(chain);
                        }
                    };
                    members.push((chain, Box::new(seen)));
                }
                let modes = &self.modes;
                let inside = |x: &[f64]| {
                    modes.len() == 1 || regions(modes, &Matrix::from_rows(x.len(), [x])) == [k]
                };
                let tally =
                    modes[k]
                        .kernel
                        .advance(potential, &mut members, count, &inside, generator)?;
                drop(members);
                if done < tuning {
                    let weight = tally.moves as f64 / CHAINS as f64;
                    self.modes[k]
                        .kernel
                        .tune(&tally, weight * 2.5 / (1.0 + 0.25 * done as f64));
                }
                window.tally.add(tally);
                record.tally.add(tally);
            }
            if self.modes.len() > 1 {
                self.jump(potential, generator)?;
            }
            record.flush(potential)?;
            done += count;
        }
        Ok(windows)
    }

    /// Fits each mode's transport to its window, and returns about how much faster the chains will mix.
    fn refit(&mut self, potential: &mut Potential<'_>, windows: &[Window]) -> Result<f64, Error> {
        let mut gain: f64 = 1.0;
        for (k, (mode, window)) in self.modes.iter_mut().zip(windows).enumerate() {
            let sample = window.sample(potential.dimension());
            let enough = sample.points.height() >= 8 * CHAINS;
            let Some(fit) = enough
                .then(|| mode.base.fit(&sample, !window.is_walled()))
                .flatten()
            else {
                continue;
            };
            let present = mode.kernel.transport.measure(&sample);
            gain = gain.max((1.0 + present.loss) / (1.0 + fit.loss));
            let fit = if present.loss < 0.8 * fit.loss {
                present
            } else {
                fit
            };
            mode.kernel.kinks = Level::of(&sample, &self.chains).kinks(potential);
            (mode.kernel.widest, mode.kernel.transport) = (fit.widest(), fit.transport);
            let own = self
                .chains
                .iter_mut()
                .zip(&self.homes)
                .filter(|(_, home)| **home == k);
            let mut members: Vec<&mut Chain> = own.map(|(chain, _)| chain).collect();
            if !members.is_empty() {
                mode.kernel.adopt(potential, &mut members)?;
            }
        }
        Ok(gain)
    }

    fn refine(&mut self) -> bool {
        (self.modes.iter_mut()).fold(false, |any, mode| mode.kernel.refine() | any)
    }

    /// Offers each chain the point with the same whitened coordinates in a random mode.
    fn jump(
        &mut self,
        potential: &mut Potential<'_>,
        generator: &mut Generator,
    ) -> Result<(), Error> {
        let d = potential.dimension();
        let goals: Vec<usize> = (0..CHAINS)
            .map(|_| generator.random_range(0..self.modes.len()))
            .collect();
        for (k, mode) in self.modes.iter().enumerate() {
            let movers: Vec<usize> = (0..CHAINS)
                .filter(|&i| goals[i] == k && self.homes[i] != k)
                .collect();
            if movers.is_empty() {
                continue;
            }
            let whitened = Matrix::from_rows(d, movers.iter().map(|&i| &self.chains[i].whitened));
            let offers = mode.kernel.chains(potential, &whitened)?;
            let landed = regions(&self.modes, &Chain::points(&offers, d));
            for ((i, offer), region) in movers.into_iter().zip(offers).zip(landed) {
                if generator.random::<f64>() < (self.chains[i].energy - offer.energy).exp()
                    && region == k
                {
                    (self.chains[i], self.homes[i]) = (offer, k);
                }
            }
        }
        Ok(())
    }

    fn conclude(
        &self,
        potential: &Potential<'_>,
        record: &Record,
        assessment: &Assessment,
    ) -> Posterior {
        let (divergent, stuck) = (record.divergent(), record.stuck());
        let distrust = if record.is_blocked() {
            Some(Distrust::new(
                format!(
                    "{:.1}% of Hamiltonian moves diverged and {:.1}% of draws were stuck, most of all at the extremes of {}, so part of the posterior may be out of reach",
                    100.0 * divergent,
                    100.0 * stuck,
                    potential.name(record.trouble_spot()),
                ),
                "transform constraints away, and write hierarchical scales in non-centred form",
            ))
        } else {
            assessment.distrust(potential)
        };
        Posterior {
            chains: CHAINS,
            parameters: potential.reported(),
            draws: record.chains().concat(),
            route: Route::Exact,
            distrust,
            notes: assessment.notes(potential),
            evaluations: potential.evaluations,
            diagnostics: Diagnostics {
                step_size: Some(self.modes[0].kernel.step),
                divergent: Some(divergent),
                ..assessment.diagnostics()
            },
        }
    }
}

/// The mode most likely to have produced each point.
fn regions(modes: &[Mode], points: &Matrix) -> Vec<usize> {
    let mut best = vec![(f64::INFINITY, 0); points.height()];
    for (k, mode) in modes.iter().enumerate().filter(|_| modes.len() > 1) {
        let offset = mode.free_energy + mode.fit.log_volume;
        for (best, y) in best.iter_mut().zip(mode.fit.inverse(points).rows()) {
            let surprise = offset + 0.5 * dot(y, y);
            if surprise < best.0 {
                *best = (surprise, k);
            }
        }
    }
    best.into_iter().map(|(_, k)| k).collect()
}
