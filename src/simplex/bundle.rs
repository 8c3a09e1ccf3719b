//! A batch of paths that one thread moves, a path in each SIMD lane.

use super::{Fault, Problem};
use crate::expression::{BATCH, Machine, Register};
use fearless_simd::{Level, dispatch, prelude::*};
use rand::RngExt;
use rand_distr::{OpenClosed01, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;
use wasserflow_core::simd::{Lanes, Vector, load, splat, store};
use wasserflow_core::simplex::Walker;

/// A shadow takes one step for this many of its path's, with the same noise.
pub(super) const STRIDE: usize = 4;

/// [`BATCH`] paths, as a register a state.
pub(super) struct Bundle {
    pub points: Vec<Register>,
    /// The same paths taken in longer strides, if they are to be compared.
    pub shadows: Option<Vec<Register>>,
    pub generator: Xoshiro256PlusPlus,
    /// Proposals that were taken, over all paths.
    pub moves: f64,
    /// Whether a path met a free energy that is not finite.
    pub undefined: bool,
}

impl Bundle {
    /// Takes `strides` times [`STRIDE`] steps of length `step`.
    pub fn advance(&mut self, problem: &Problem, step: f64, strides: usize) -> Result<(), Fault> {
        dispatch!(Level::new(), simd => self.advance_with(simd, problem, step, strides))
    }

    #[inline(always)]
    fn advance_with<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        step: f64,
        strides: usize,
    ) -> Result<(), Fault> {
        let (n, mut memory) = (problem.states(), [Vec::new(), Vec::new()]);
        let mut teams = Vec::new();
        let starts = [Some(&self.points), self.shadows.as_ref()]
            .into_iter()
            .flatten();
        for ((start, memory), length) in starts.zip(&mut memory).zip([1, STRIDE]) {
            teams.push(Team::new(
                simd,
                problem,
                step * length as f64,
                start,
                memory,
            )?);
        }

        // The normals, and in the last register the uniform number: of a step, and of a stride.
        let mut draws = [vec![Register::ZERO; n], vec![Register::ZERO; n]];
        for count in 1..=strides * STRIDE {
            if problem.noise > 0.0 {
                self.draw(&mut draws, count % STRIDE == 1);
            }
            let due = if count % STRIDE == 0 { 2 } else { 1 };
            for (team, draws) in teams.iter_mut().zip(&draws).take(due) {
                team.step(draws);
            }
        }

        (self.moves, self.undefined) = (
            self.moves + teams[0].moves,
            self.undefined | teams[0].undefined,
        );
        let ends = [Some(&mut self.points), self.shadows.as_mut()]
            .into_iter()
            .flatten();
        for (team, end) in teams.iter().zip(ends) {
            for (at, walker) in &team.walkers {
                for (p, register) in walker.point().iter().zip(&mut *end) {
                    store::<f64, S>(p.0, &mut register.0[*at..]);
                }
            }
        }
        Ok(())
    }

    /// Draws a step's numbers, and adds them to the stride's. The order is the same for any vector width.
    #[inline(always)]
    fn draw(&mut self, [step, stride]: &mut [Vec<Register>; 2], first: bool) {
        let (last, mut generator) = (step.len() - 1, self.generator.clone());
        for normals in &mut step[..last] {
            normals.0.fill_with(|| generator.sample(StandardNormal));
        }
        step[last].0.fill_with(|| generator.sample(OpenClosed01));
        self.generator = generator;
        if self.shadows.is_some() {
            if first {
                stride.fill(Register::ZERO);
                stride[last] = step[last];
            }
            for (sums, normals) in stride.iter_mut().zip(&step[..last]) {
                for (sum, normal) in sums.0.iter_mut().zip(&normals.0) {
                    *sum += normal / (STRIDE as f64).sqrt();
                }
            }
        }
    }
}

/// The walkers that fill a batch.
struct Team<'a, S: Simd> {
    simd: S,
    /// Each with the first of its lanes.
    walkers: Vec<(usize, Walker<'a, Lanes<f64, S>>)>,
    /// The free energy, unless it is the default.
    typed: Option<Machine<'a>>,
    energies: Register,
    vector: Vec<Lanes<f64, S>>,
    moves: f64,
    undefined: bool,
}

impl<'a, S: Simd> Team<'a, S> {
    #[inline(always)]
    fn new(
        simd: S,
        problem: &'a Problem,
        step: f64,
        start: &[Register],
        memory: &'a mut Vec<Lanes<f64, S>>,
    ) -> Result<Self, Fault> {
        let (n, lanes, zero) = (
            start.len(),
            Vector::<f64, S>::LEN,
            Lanes(splat(simd, 0.0_f64), simd),
        );
        let [squares, vectors] = Walker::<f64>::lengths(n);
        memory.resize(BATCH / lanes * (squares + vectors), zero);
        let mut team = Self {
            simd,
            walkers: Vec::new(),
            typed: problem
                .free_energy
                .as_ref()
                .map(|energy| energy.machine(0.0)),
            energies: Register::ZERO,
            vector: vec![zero; n],
            moves: 0.0,
            undefined: false,
        };
        for (at, memory) in (0..)
            .step_by(lanes)
            .zip(memory.chunks_mut(squares + vectors))
        {
            let mut walker =
                Walker::new(problem.dynamics(step), memory.split_at_mut(squares).into())?;
            take_lanes(&mut team.vector, start, at);
            walker.offer(&team.vector);
            team.walkers.push((at, walker));
        }
        team.evaluate();
        for (at, walker) in &mut team.walkers {
            walker.settle(Lanes(load(simd, &team.energies.0[*at..]), simd));
        }
        Ok(team)
    }

    /// Works out the free energy and its gradient at the trial points.
    #[inline(always)]
    fn evaluate(&mut self) {
        let Some(machine) = &mut self.typed else {
            for (at, walker) in &mut self.walkers {
                store::<f64, S>(walker.divergence().0, &mut self.energies.0[*at..]);
            }
            return;
        };
        for (at, walker) in &mut self.walkers {
            for (p, input) in walker.trial().0.iter().zip(machine.inputs()) {
                store::<f64, S>(p.0, &mut input.0[*at..]);
            }
        }
        let outputs = machine.run();
        for output in outputs {
            self.undefined |= output.0.iter().fold(false, |any, x| any | !x.is_finite());
        }
        self.energies = outputs[0];
        for (at, walker) in &mut self.walkers {
            take_lanes(walker.trial().1, &outputs[1..], *at);
        }
    }

    #[inline(always)]
    fn step(&mut self, draws: &[Register]) {
        let (simd, last) = (self.simd, draws.len() - 1);
        for (at, walker) in &mut self.walkers {
            take_lanes(&mut self.vector, &draws[..last], *at);
            walker.propose(&self.vector[..last]);
        }
        self.evaluate();
        let mut moves = splat(simd, 0.0_f64);
        for (at, walker) in &mut self.walkers {
            let energy = Lanes(load(simd, &self.energies.0[*at..]), simd);
            moves += walker
                .decide(energy, Lanes(load(simd, &draws[last].0[*at..]), simd))
                .0;
        }
        self.moves += moves.as_slice().iter().sum::<f64>();
    }
}

/// Fills each of `vectors` from its register, beginning with the lane `at`.
#[inline(always)]
fn take_lanes<S: Simd>(vectors: &mut [Lanes<f64, S>], registers: &[Register], at: usize) {
    for (vector, register) in vectors.iter_mut().zip(registers) {
        vector.0 = load(vector.1, &register.0[at..]);
    }
}
