//! A batch of paths that one thread moves, a path in each SIMD lane.

use super::Problem;
use super::batch::Batch;
use super::elimination::Pattern;
use super::schedule::{Leg, STRIDE, Step};
use super::walker::Walker;
use crate::compute::expression::{BATCH, Register};
use crate::math::linalg::Matrix;
use crate::math::monitor::{Cancelled, Monitor};
use crate::math::seed::{self, Generator};
use fearless_simd::{Level, Simd, dispatch};
use rand::RngExt;
use rand_distr::{OpenClosed01, StandardNormal};
use rayon::prelude::*;
use std::ops::Range;
use wasserflow_core::formula::Value;
use wasserflow_core::simplex::Number;

/// Paths, as a register a state, and what became of their proposals in the present leg.
#[derive(Clone, Default)]
pub(super) struct Track {
    pub points: Vec<Register>,
    /// For each move of a step, the proposals that were taken.
    pub moved: Vec<f64>,
    /// For each mode, the sum of `δ ξ²` over the proposals that were taken, and over all.
    pub times: Vec<[f64; 2]>,
}

/// A batch of paths.
pub(super) struct Bundle {
    /// The paths, and then their shadows if they have any.
    pub tracks: Vec<Track>,
    generator: Generator,
    /// Whether a path met a free energy that is not finite.
    pub undefined: bool,
}

/// Bundles that move together.
pub(super) struct Ensemble<'a> {
    problem: &'a Problem,
    pub bundles: Vec<Bundle>,
    pub steps: usize,
}

impl<'a> Ensemble<'a> {
    /// The bundles with these `numbers`, at `start`. A bundle's noise depends on its number alone.
    pub fn new(
        problem: &'a Problem,
        start: &[f64],
        seed: u64,
        numbers: Range<usize>,
        tracks: usize,
    ) -> Self {
        let track = Track {
            points: start.iter().map(|&p| Register([p; BATCH])).collect(),
            ..Track::default()
        };
        let bundle = |number| Bundle {
            tracks: vec![track.clone(); tracks],
            generator: seed::generator(seed, 1, number as u64),
            undefined: false,
        };
        Self {
            problem,
            bundles: numbers.map(bundle).collect(),
            steps: 0,
        }
    }

    /// Runs one leg, in which any shadows take the `long` step. So much of the run is `done` before it.
    pub fn advance(
        &mut self,
        leg: &Leg,
        long: Option<&Step>,
        done: f64,
        monitor: &mut dyn Monitor,
    ) -> Result<(), Cancelled> {
        let (problem, pattern) = (self.problem, Pattern::new(&self.problem.chain, &leg.order));
        let steps: Vec<&Step> = [&leg.step].into_iter().chain(long).collect();
        for bundle in &mut self.bundles {
            for (track, step) in bundle.tracks.iter_mut().zip(&steps) {
                (track.moved, track.times) =
                    (vec![0.0; step.len()], vec![[0.0; 2]; leg.order.len()]);
            }
        }
        // The monitor is asked several times a second.
        let work: usize = pattern
            .modes
            .iter()
            .map(|mode| (mode.1.len() + 4).pow(2))
            .sum();
        let between = ((1 << 20) / (1 + self.bundles.len() * leg.step.len() * work)).max(1);
        let stage = if long.is_some() {
            "testing the step"
        } else {
            "simulating"
        };
        for first in (0..leg.strides).step_by(between) {
            monitor.report(stage, self.steps as u64, Some(done))?;
            let strides = between.min(leg.strides - first);
            self.bundles.par_iter_mut().for_each(|bundle| {
                dispatch!(Level::new(), simd => bundle.advance(simd, problem, &pattern, &steps, strides));
            });
            self.steps += strides * STRIDE;
        }
        Ok(())
    }

    /// Puts each shadow where its path is.
    pub fn rejoin(&mut self) {
        for bundle in &mut self.bundles {
            bundle.tracks[1].points = bundle.tracks[0].points.clone();
        }
    }

    pub fn undefined(&self) -> bool {
        self.bundles.iter().any(|bundle| bundle.undefined)
    }

    /// One `track` of every bundle, as a row a path.
    pub fn cloud(&self, track: usize) -> Matrix {
        let mut cloud = Matrix::zeros(self.bundles.len() * BATCH, self.problem.states());
        for (bundle, block) in self
            .bundles
            .iter()
            .zip(cloud.values.chunks_mut(BATCH * cloud.width))
        {
            Register::scatter(&bundle.tracks[track].points, block);
        }
        cloud
    }
}

impl Bundle {
    /// Takes so many `strides`, each track with its own of the `steps`.
    #[inline(always)]
    fn advance<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        pattern: &Pattern,
        steps: &[&Step],
        strides: usize,
    ) {
        let (zero, modes) = (Batch::new(simd, Register::ZERO), pattern.modes.len());
        let (mut walkers, mut tallies, mut draws) = (Vec::new(), Vec::new(), Vec::new());
        for (track, step) in self.tracks.iter().zip(steps) {
            walkers.push(Walker::new(simd, problem, pattern, &track.points));
            tallies.push((vec![zero; step.len()], vec![[zero; 2]; modes]));
            draws.push(Vec::from_iter(
                step.iter()
                    .map(|times| vec![Register::ZERO; times.len() + 1]),
            ));
        }
        // Each mode's Brownian increment over the stride, and its variance.
        let mut increments = vec![(zero, 0.0); modes];
        for turn in 0..strides * (STRIDE + walkers.len() - 1) {
            let track = usize::from(turn % (STRIDE + walkers.len() - 1) == STRIDE);
            let (step, draws, (moved, kept)) =
                (steps[track], &mut draws[track], &mut tallies[track]);
            draw(&mut self.generator, draws);
            if track == 1 {
                condition(step, draws, &increments);
                increments.fill((zero, 0.0));
            }
            for ((times, draws), moved) in step.iter().zip(&*draws).zip(moved) {
                let taken = walkers[track].attempt(times, draws, &draws[times.len()]);
                // Only the pilot, which has shadows, is measured.
                if steps.len() == 1 {
                    continue;
                }
                *moved = *moved + taken;
                for (k, (&time, &normal)) in (modes - times.len()..).zip(times.iter().zip(draws)) {
                    let increment = zero.constant(time.sqrt()) * zero.with(normal);
                    let square = increment * increment;
                    kept[k] = [square.times_plus(taken, kept[k][0]), square + kept[k][1]];
                    if track == 0 {
                        increments[k] = (increments[k].0 + increment, increments[k].1 + time);
                    }
                }
            }
        }
        self.undefined |= walkers[0].undefined;
        let total = |batch: &Batch<S>| batch.register.0.iter().sum::<f64>();
        for ((track, walker), (moved, kept)) in self.tracks.iter_mut().zip(walkers).zip(tallies) {
            track.points = walker.points();
            let sums = track.moved.iter_mut().chain(track.times.as_flattened_mut());
            sums.zip(moved.iter().chain(kept.as_flattened()))
                .for_each(|(sum, batch)| *sum += total(batch));
        }
    }
}

/// For each move, its normals and then a uniform number.
#[inline(never)]
fn draw(stream: &mut Generator, draws: &mut [Vec<Register>]) {
    let mut generator = stream.clone();
    for (uniform, normals) in draws.iter_mut().filter_map(|draws| draws.split_last_mut()) {
        for normal in normals.iter_mut().flat_map(|normals| &mut normals.0) {
            *normal = generator.sample(StandardNormal);
        }
        uniform.0.fill_with(|| generator.sample(OpenClosed01));
    }
    *stream = generator;
}

/// Makes the normals of a shadow's `step` add up to its path's `increments`, as a Brownian bridge
/// does. They stay independent standard normals.
#[inline(always)]
fn condition<S: Simd>(step: &Step, draws: &mut [Vec<Register>], increments: &[(Batch<S>, f64)]) {
    for (later, &(increment, variance)) in increments.iter().rev().enumerate() {
        // The moves in which this mode takes part come first.
        let moves = || {
            step.iter()
                .map_while(|times| Some((times, times.len().checked_sub(later + 1)?)))
        };
        let total: f64 = moves().map(|(times, k)| times[k]).sum();
        let mut missing = increment * increment.constant(variance.sqrt().recip());
        for ((times, k), draws) in moves().zip(&*draws) {
            missing =
                missing - missing.constant((times[k] / total).sqrt()) * missing.with(draws[k]);
        }
        for ((times, k), draws) in moves().zip(&mut *draws) {
            let weight = missing.constant((times[k] / total).sqrt());
            draws[k] = weight.times_plus(missing, missing.with(draws[k])).register;
        }
    }
}
