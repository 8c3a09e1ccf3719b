//! Brings chains from one point to the bulk of the mode around it.
//!
//! The chains share a linear fit, which is renewed every few moves. On a Gaussian that fit is exact
//! as soon as the points span the space, so the way down is much like a quasi-Newton method's. But
//! chains do not sink into the neck of a funnel, as an optimiser would.

use super::CHAINS;
use super::hamiltonian::{Chain, Kernel, MAX_STEPS, Path, Tally};
use crate::math::linalg::{Matrix, dot};
use crate::solvers::sample::gaussian::{Gaussian, normal};
use crate::solvers::sample::potential::{KINK, Potential, kinks};
use crate::solvers::sample::statistics::{largest, mean_and_sd, quantile};
use crate::solvers::sample::transport::{Layer, Linear, Moments, Sample, Transport};
use crate::solvers::sample::{Error, Generator};
use rand::RngExt;

const MAX_WINDOWS: usize = 48;
/// Chains that spread this far, in the target's units or in those of a fit that the caller gave,
/// will not come back.
const BOUNDLESS: f64 = 1e30;
/// Above this share of moves ending at a wall, the gradients do not tell the whole force.
const WALLED: f64 = 0.02;

/// Chains in one mode, and what they know of it.
pub(in super::super) struct Mode {
    pub(super) kernel: Kernel,
    pub(super) chains: Vec<Chain>,
    /// A dense fit that the caller gave, on which the transport builds, or else no layer.
    pub(super) base: Transport,
    /// The latest draws, and a Gaussian fit to them.
    pub sample: Sample,
    pub fit: Linear,
    /// Roughly minus the logarithm of the mode's mass, up to a constant of the target.
    pub free_energy: f64,
    /// Whether the mode reaches the edge of the support.
    pub walled: bool,
}

/// Some points of one chain, then the gradients there.
#[derive(Clone, Default)]
pub(super) struct Rows([Vec<f64>; 2]);

impl Rows {
    pub fn add(&mut self, chain: &Chain) {
        self.0[0].extend(&chain.point);
        self.0[1].extend(&chain.gradient);
    }
}

/// The states of each chain over some sweeps.
pub(super) struct Window {
    pub rows: Vec<Rows>,
    pub tally: Tally,
}

impl Window {
    pub fn new() -> Self {
        Self {
            rows: vec![Default::default(); CHAINS],
            tally: Tally::default(),
        }
    }

    fn add(&mut self, chains: &[Chain]) {
        (self.rows.iter_mut().zip(chains)).for_each(|(rows, chain)| rows.add(chain));
    }

    pub fn is_walled(&self) -> bool {
        self.tally.share(self.tally.walled) > WALLED
    }

    /// The rows, chain after chain.
    pub fn sample(&self, d: usize) -> Sample {
        let [points, gradients] =
            [0, 1].map(|k| Matrix::from_rows(d, self.rows.iter().map(|rows| &rows.0[k])));
        let mut sample = Sample { points, gradients };
        if self.is_walled() {
            sample.add_wall_forces();
        }
        sample
    }
}

impl Mode {
    /// Begins beside the target's start.
    pub fn from_start(
        potential: &mut Potential<'_>,
        generator: &mut Generator,
    ) -> Result<Self, Error> {
        let shape = Linear::new(potential.start.clone(), vec![1.0; potential.dimension()]);
        Self::beside(potential, &shape, generator)
    }

    /// Begins in a ball around the mean of `shape`, a tenth as wide as it or narrower.
    pub fn beside(
        potential: &mut Potential<'_>,
        shape: &Linear,
        generator: &mut Generator,
    ) -> Result<Self, Error> {
        let d = potential.dimension();
        let mut centre = shape.mean.clone();
        // The wide balls are for a start that is outside the support.
        let radii = [0.1, 1.0, 3.0]
            .into_iter()
            .chain((2..30).map(|k| 0.1_f64.powi(k)));
        let mut inside = false;
        for radius in radii {
            if inside && radius > 0.1 {
                continue;
            }
            let ball = shape.moved(&centre, radius);
            let kernel = Kernel::new(Transport::default().then(ball.clone()), kinks(&ball.sds()));
            let mut chains = kernel.chains(potential, &normal(CHAINS, d, generator))?;
            chains.retain(|chain| chain.energy.is_finite());
            if radius <= 0.1 && chains.len() > CHAINS / 2 {
                return Self::warm_up(potential, kernel, Transport::default(), chains, generator);
            }
            if let Some(chain) = chains.first().filter(|_| !inside) {
                inside = true;
                if !potential.is_finite_at(&centre)? {
                    centre.clone_from(&chain.point);
                }
            }
        }
        Err(potential.fault_beside(&centre))
    }

    /// Begins in a Gaussian fit that the caller has.
    pub fn around(
        potential: &mut Potential<'_>,
        fit: &Gaussian,
        generator: &mut Generator,
    ) -> Result<Self, Error> {
        let base = Transport::default().then(fit.clone());
        let kernel = Kernel::new(base.clone(), Kernel::kinks(potential, &fit.mean, &fit.sds));
        let mut chains = kernel.chains(potential, &normal(CHAINS, fit.mean.len(), generator))?;
        chains.retain(|chain| chain.energy.is_finite());
        if chains.len() < 2 {
            return Err(Error::NotFinite(
                "the potential is not finite at most points of its Gaussian fit".into(),
            ));
        }
        Self::warm_up(potential, kernel, base, chains, generator)
    }

    fn warm_up(
        potential: &mut Potential<'_>,
        mut kernel: Kernel,
        base: Transport,
        chains: Vec<Chain>,
        generator: &mut Generator,
    ) -> Result<Self, Error> {
        let d = potential.dimension();
        let mut window = Window::new();
        window.add(&chains);
        let mut chains: Vec<Chain> = chains.into_iter().cycle().take(CHAINS).collect();
        let (mut previous, mut calm, mut sample) = (None::<Level>, false, window.sample(d));
        let acceptance = std::mem::replace(&mut kernel.acceptance, 0.7);
        kernel.descending = true;
        for index in 0..MAX_WINDOWS {
            // A fit that the caller gave is better than one to its own first draws.
            if let Some(fit) = base
                .fit(&sample, false)
                .filter(|_| index > 0 || base.is_empty())
            {
                let level = Level::of(&sample, &chains);
                if level
                    .moments
                    .iter()
                    .any(|m| m.spread > BOUNDLESS * BOUNDLESS)
                {
                    return Err(Error::Improper);
                }
                calm = previous.is_some_and(|previous| level.repeats(&previous));
                kernel.kinks = level.kinks(potential);
                (kernel.widest, kernel.transport) = (fit.widest().min(4.0), fit.transport);
                kernel.adopt(potential, &mut Vec::from_iter(&mut chains))?;
                previous = Some(level);
            }
            if calm || potential.has_spent(0.5) {
                break;
            }
            // Long trajectories are wasted while the fit is poor.
            kernel.most_steps = (2.0 * 1.15_f64.powi(index as i32)) as usize;
            window = Window::new();
            let sweeps = 3 + index.min(24) / 2;
            let start = Chain::points(&chains, d);
            for sweep in 0..sweeps {
                let tally = descend(potential, &kernel, &mut chains, generator)?;
                kernel.tune(&tally, 2.5);
                window.tally.add(tally);
                if sweep >= sweeps / 4 {
                    window.add(&chains);
                }
            }
            replace_stragglers(&mut chains, &start, &mut window);
            sample = window.sample(d);
        }
        (kernel.descending, kernel.most_steps, kernel.acceptance) = (false, MAX_STEPS, acceptance);
        let surplus = |chain: &Chain| chain.energy - 0.5 * dot(&chain.whitened, &chain.whitened);
        let mut surpluses: Vec<f64> = chains.iter().map(surplus).collect();
        Ok(Self {
            fit: Linear::fit(&sample).ok_or(Error::Stuck)?,
            free_energy: quantile(&mut surpluses, 0.5),
            walled: window.tally.walled > 0,
            kernel,
            chains,
            base,
            sample,
        })
    }

    /// The potential at a typical draw.
    pub fn level(&self) -> f64 {
        quantile(
            &mut Vec::from_iter(self.chains.iter().map(|chain| chain.value)),
            0.5,
        )
    }

    /// Where the chains are now, one a row.
    pub fn points(&self) -> Matrix {
        Chain::points(&self.chains, self.fit.mean.len())
    }

    /// The mode's Gaussian fit, with a dense covariance.
    pub fn gaussian(&self) -> Result<Gaussian, Error> {
        let d = self.fit.mean.len();
        let mut root = Matrix::scalar(d, 1.0);
        self.fit.pull(&[], &mut root);
        Gaussian::new(self.fit.mean.clone(), &root)
    }
}

/// Moves every chain once. A long way down is accepted whatever its energy error, so this is not exact.
fn descend(
    potential: &mut Potential<'_>,
    kernel: &Kernel,
    chains: &mut [Chain],
    generator: &mut Generator,
) -> Result<Tally, Error> {
    let d = potential.dimension();
    let mut paths: Vec<Path> = (chains.iter())
        .map(|chain| {
            let mut launch = kernel.launch(d, generator);
            // The occasional short step lets a chain out of a stiff corner.
            if generator.random_bool(0.08) {
                launch.angle *= generator.random_range(0.1..0.5);
            }
            Path::new(chain, launch, true)
        })
        .collect();
    let mut positions = kernel.glide(potential, &mut Vec::from_iter(&mut paths))?;
    let shortened = shorten(kernel, &potential.start, chains, &mut positions);
    kernel.land(potential, &mut Vec::from_iter(&mut paths), &positions)?;
    let mut tally = Tally::default();
    for ((chain, path), shortened) in chains.iter_mut().zip(paths).zip(shortened) {
        let fall = chain.energy - path.end.energy;
        let acceptance = match shortened || fall > 10.0 + d as f64 {
            true => f64::from(fall > 0.0),
            false => (-path.error()).exp().min(1.0),
        };
        tally.moves += 1;
        tally.accepted += acceptance;
        tally.walled += usize::from(path.is_walled());
        if generator.random::<f64>() < acceptance {
            *chain = path.end;
        }
    }
    Ok(tally)
}

/// Cuts back each move that would add more than half to a coordinate's distance from the `start`,
/// and says which it cut. A steep fall in one coordinate could otherwise pay for throwing another,
/// such as a log scale, hundreds of units too far.
fn shorten(kernel: &Kernel, start: &[f64], chains: &[Chain], positions: &mut Matrix) -> Vec<bool> {
    let ends = kernel.transport.place(positions.clone(), false).points;
    let cut = |((chain, end), y): ((&Chain, &[f64]), &mut [f64])| {
        let allowed =
            |j: usize| 1.0 + 0.5 * (chain.point[j] - start[j]).abs() + 6.0 * kernel.kinks[j] / KINK;
        let excess = largest((0..y.len()).map(|j| (end[j] - chain.point[j]) / allowed(j)));
        if excess > 1.0 {
            (y.iter_mut().zip(&chain.whitened))
                .for_each(|(y, from)| *y = from + (*y - from) / excess);
        }
        excess > 1.0
    };
    chains
        .iter()
        .zip(ends.rows())
        .zip(positions.rows_mut())
        .map(cut)
        .collect()
}

/// Puts a copy of another chain in the place of each that has not moved from `start`, or has been
/// left far up the slope, and drops its rows: its gradients would swamp the fit.
fn replace_stragglers(chains: &mut [Chain], start: &Matrix, window: &mut Window) {
    let mut energies: Vec<f64> = chains.iter().map(|chain| chain.energy).collect();
    let (low, middle) = (quantile(&mut energies, 0.15), quantile(&mut energies, 0.5));
    // At rest the energies spread by about √(d/2), or a few times that in a funnel.
    let limit = middle + 10.0 + (5.0 * (middle - low)).min(3.0 * start.width as f64);
    let (sound, stragglers): (Vec<usize>, Vec<usize>) =
        (0..CHAINS).partition(|&i| chains[i].energy < limit && chains[i].point != start.row(i));
    if sound.len() >= CHAINS / 4 {
        for (&straggler, &model) in stragglers.iter().zip(sound.iter().cycle()) {
            chains[straggler] = chains[model].clone();
            window.rows[straggler] = Default::default();
        }
    }
}

/// Where the chains were in one window.
pub(super) struct Level {
    moments: Vec<Moments>,
    /// The mean and sd of the potential at its end.
    value: (f64, f64),
}

impl Level {
    pub fn of(sample: &Sample, chains: &[Chain]) -> Self {
        let values: Vec<f64> = chains.iter().map(|chain| chain.value).collect();
        Self {
            moments: sample.moments(),
            value: mean_and_sd(&values),
        }
    }

    pub fn kinks(&self, potential: &Potential<'_>) -> Vec<f64> {
        let (mean, sds): (Vec<f64>, Vec<f64>) = self
            .moments
            .iter()
            .map(|m| (m.mean, m.spread.sqrt()))
            .unzip();
        Kernel::kinks(potential, &mean, &sds)
    }

    /// Whether nothing has changed since `before` by more than so few chains' noise.
    fn repeats(&self, before: &Self) -> bool {
        let pairs = self.moments.iter().zip(&before.moments);
        let changes = pairs.flat_map(|(now, then)| {
            [
                (now.mean - then.mean) / now.spread.sqrt(),
                0.7 * (now.spread / then.spread).ln(),
            ]
        });
        let noise = 0.5 + 0.1 * (self.moments.len() as f64).ln();
        let spread = self.value.1.min(1.0 + self.moments.len() as f64);
        largest(changes) < noise
            && (self.value.0 - before.value.0).abs() < spread + 0.5
            && self.value.1 < 2.0 * spread + 1.0
    }
}
