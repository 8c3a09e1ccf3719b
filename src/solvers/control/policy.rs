//! A feedback law for all the variables, made of one for each independent block.

use super::gaussian::Affine;
use super::invalid::{Invalid, require, require_points};
use super::lattice::Tables;
use super::mesh::locate;
use super::network::{Fields, Network};
use super::sampling::{Use, generator, noise};
use crate::math::linalg::add_scaled;
use crate::math::seed::Generator;
use rayon::prelude::*;

/// The law of one block.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Law {
    Affine(Affine),
    Tables(Tables),
    Network(Network),
    Fields(Fields),
}

impl Law {
    pub fn times(&self) -> Vec<f64> {
        match self {
            Self::Affine(law) => law.times.clone(),
            Self::Tables(law) => law.times.clone(),
            Self::Network(law) => law.times(),
            Self::Fields(law) => law.times.clone(),
        }
    }

    pub fn is_sound(&self, dim: usize) -> bool {
        match self {
            Self::Affine(law) => law.is_sound(dim),
            Self::Tables(law) => law.is_sound(dim),
            Self::Network(law) => law.dim == dim && law.check().is_ok(),
            Self::Fields(law) => law.is_sound(dim),
        }
    }

    /// The velocity of each row of `points` at `time`, which is in `step` of the law's `times`.
    fn velocities(&self, times: &[f64], step: usize, time: f64, points: &[f64]) -> Vec<f64> {
        /// Each round takes at least a third off the error, where the step halves or doubles lengths.
        const ROUNDS: usize = 24;
        let held = |points: &[f64]| match self {
            Self::Affine(law) => law.velocities(step, time, points),
            Self::Fields(law) => law.velocities(step, time, points),
            Self::Tables(law) if law.is_held() => law.held(step).velocities(points),
            Self::Tables(law) => law.at(time).velocities(points),
            Self::Network(law) => law.velocities(step, points),
        };
        let is_held =
            matches!(self, Self::Network(_)) || matches!(self, Self::Tables(law) if law.is_held());
        let (elapsed, mut velocities) = (time - times[step], held(points));
        // Such a law chooses a velocity where the step begins, so that place is sought.
        let share = (1.0 + 0.5 * elapsed / (times[step + 1] - times[step])).recip();
        for _ in 0..if is_held && elapsed > 0.0 { ROUNDS } else { 0 } {
            let mut origins = points.to_vec();
            add_scaled(&mut origins, -elapsed, &velocities);
            (velocities.iter_mut().zip(held(&origins)))
                .for_each(|(v, new)| *v += share * (new - *v));
        }
        velocities
    }

    /// The clouds at the `wanted` times, which ascend from zero to the end, under this `diffusion`.
    pub(super) fn paths(
        &self,
        mut points: Vec<f64>,
        wanted: &[f64],
        diffusion: &[f64],
        generator: &mut Generator,
    ) -> Vec<Vec<f64>> {
        let (times, mut clouds) = (self.times(), Vec::new());
        let (is_noisy, count) = (
            diffusion.iter().any(|&d| d > 0.0),
            points.len() / diffusion.len(),
        );
        let mut wanted = wanted.iter().copied().peekable();
        for (step, ends) in times.windows(2).enumerate() {
            let (mut time, middle) = (ends[0], 0.5 * (ends[0] + ends[1]));
            let mut velocities = self.velocities(&times, step, time, &points);
            while time < ends[1] {
                clouds.extend(wanted.next_if(|&due| due <= time).map(|_| points.clone()));
                let due = wanted.peek().map_or(ends[1], |due| due.min(ends[1]));
                let next = if is_noisy && time < middle {
                    due.min(middle)
                } else {
                    due
                };
                let h = next - time;
                add_scaled(&mut points, h, &velocities);
                // Heun's method, whose weak order is two. Without noise a step is straight.
                if is_noisy {
                    let deviations: Vec<f64> =
                        diffusion.iter().map(|d| (2.0 * d * h).sqrt()).collect();
                    add_scaled(&mut points, 1.0, &noise(generator, &deviations, count));
                    let after = self.velocities(&times, step, next, &points);
                    add_scaled(&mut points, 0.5 * h, &after);
                    add_scaled(&mut points, -0.5 * h, &velocities);
                    velocities = self.velocities(&times, step, next, &points);
                }
                time = next;
            }
        }
        clouds.push(points);
        clouds
    }
}

/// Some variables, in ascending order, and their law.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Block {
    pub variables: Vec<usize>,
    pub law: Law,
}

impl Block {
    fn gather(&self, rows: &[f64], dim: usize) -> Vec<f64> {
        let own = rows
            .chunks(dim)
            .flat_map(|row| self.variables.iter().map(|&a| row[a]));
        own.collect()
    }

    fn scatter(&self, own: &[f64], rows: &mut [f64], dim: usize) {
        for (row, own) in rows.chunks_mut(dim).zip(own.chunks(self.variables.len())) {
            (self.variables.iter().zip(own)).for_each(|(&a, &x)| row[a] = x);
        }
    }
}

/// The feedback `v(t, x)`, which steers `dX = v dt + √(2D) dW`.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The coordinates of a particle.
    pub dim: usize,
    /// How many equal steps lie between the times at which paths are given.
    pub steps: usize,
    /// When the span ends.
    pub t_end: f64,
    /// `D`, for each variable.
    pub diffusion: Vec<f64>,
    pub(crate) blocks: Vec<Block>,
}

impl From<Network> for Policy {
    fn from(network: Network) -> Self {
        Self {
            dim: network.dim,
            steps: network.steps,
            t_end: network.t_end,
            diffusion: vec![0.0; network.dim],
            blocks: vec![Block {
                variables: (0..network.dim).collect(),
                law: Law::Network(network),
            }],
        }
    }
}

impl Policy {
    /// The rows that are steered together, and share a stream of noise.
    const BATCH: usize = 256;

    /// Checks that these numbers, which may come from a file, make a policy.
    pub fn check(&self) -> Result<(), Invalid> {
        let mut variables: Vec<usize> = self
            .blocks
            .iter()
            .flat_map(|block| block.variables.clone())
            .collect();
        variables.sort_unstable();
        let is_whole = |block: &Block| {
            let times = block.law.times();
            times.len() > 1
                && times.is_sorted_by(|a, b| a < b)
                && [times[0], times[times.len() - 1]] == [0.0, self.t_end]
        };
        let is_sound = (1..=Network::MAX_STEPS).contains(&self.steps)
            && self.t_end.is_finite()
            && self.dim > 0
            && variables.into_iter().eq(0..self.dim)
            && self.diffusion.len() == self.dim
            && self.diffusion.iter().all(|&d| d.is_finite() && d >= 0.0)
            && (self.blocks.iter())
                .all(|block| block.law.is_sound(block.variables.len()) && is_whole(block));
        require(is_sound, || "the policy is malformed".into())
    }

    /// The times at which paths are given, from zero to `t_end`.
    pub fn times(&self) -> Vec<f64> {
        let time = |k: usize| self.t_end * k as f64 / self.steps as f64;
        (0..self.steps).map(time).chain([self.t_end]).collect()
    }

    /// `v` at `time`, for each row of `points`.
    pub fn velocities(&self, time: f64, points: &[f64]) -> Result<Vec<f64>, Invalid> {
        self.check()?;
        require_points(points, self.dim)?;
        require((0.0..=self.t_end).contains(&time), || {
            format!("the time must be from 0 to {}, not {time}", self.t_end)
        })?;
        let (mut velocities, size) = (vec![0.0; points.len()], Self::BATCH * self.dim);
        for block in &self.blocks {
            let times = block.law.times();
            (velocities.par_chunks_mut(size).zip(points.par_chunks(size))).for_each(
                |(out, rows)| {
                    let own = block.gather(rows, self.dim);
                    let own = block
                        .law
                        .velocities(&times, locate(&times, time).0, time, &own);
                    block.scatter(&own, out, self.dim);
                },
            );
        }
        Ok(velocities)
    }

    /// [`Policy::simulate`] with the seed zero.
    pub fn apply(&self, points: &[f64]) -> Result<Vec<f64>, Invalid> {
        self.simulate(points, 0)
    }

    /// Steers the rows of `points`, with any noise drawn from `seed`. The result has a row-major
    /// cloud for each of [`Self::times`], one after another, and the first is `points`.
    pub fn simulate(&self, points: &[f64], seed: u64) -> Result<Vec<f64>, Invalid> {
        self.check()?;
        self.steer(points, seed, 0)
    }

    /// The same for a policy that has been checked, as piece number `piece` of a larger set.
    pub(crate) fn steer(&self, points: &[f64], seed: u64, piece: u64) -> Result<Vec<f64>, Invalid> {
        require_points(points, self.dim)?;
        let (times, size) = (self.times(), Self::BATCH * self.dim);
        crate::math::memory::require(8.0 * points.len() as f64 * times.len() as f64)?;
        let mut paths = vec![0.0; points.len() * times.len()];
        let mut batches: Vec<Vec<&mut [f64]>> = points.chunks(size).map(|_| Vec::new()).collect();
        for cloud in paths.chunks_mut(points.len()) {
            (batches.iter_mut().zip(cloud.chunks_mut(size)))
                .for_each(|(batch, rows)| batch.push(rows));
        }
        (batches
            .into_par_iter()
            .zip(points.par_chunks(size))
            .enumerate())
        .for_each(|(index, (mut outs, rows))| {
            let mut generator = generator(seed, Use::Steering, piece << 28 | index as u64);
            for block in &self.blocks {
                let (own, diffusion) = (
                    block.gather(rows, self.dim),
                    block.gather(&self.diffusion, self.dim),
                );
                let clouds = block.law.paths(own, &times, &diffusion, &mut generator);
                (outs.iter_mut().zip(clouds))
                    .for_each(|(out, own)| block.scatter(&own, out, self.dim));
            }
        });
        Ok(paths)
    }

    /// For each variable whose law is a table, the least and greatest start that it covers.
    #[cfg(feature = "files")]
    pub(crate) fn coverage(&self) -> Vec<Option<[f64; 2]>> {
        let mut ranges = vec![None; self.dim];
        for block in &self.blocks {
            if let Law::Tables(law) = &block.law {
                let axes = law.tables[0].grid.0.iter();
                (block.variables.iter().zip(axes))
                    .for_each(|(&a, axis)| ranges[a] = Some(axis.ends()));
            }
        }
        ranges
    }
}
