//! A Metropolis-adjusted Euler move of the modes from some mode on, for a batch of paths.
//!
//! Mode `k` is given a time `δ_k`, and the proposal is `y = p + C z` with
//! `z_k = -δ_k (Cᵀ∇ψ)_k + √(2εδ_k) ξ_k`. The modes that move span the same states at every point, so
//! the move can be undone, and the test keeps `exp(-ψ/ε) / √pdet K` exact. The test also supplies
//! the drift's term in `ε`, since a reversible diffusion is fixed by its mobility and its law.

use super::Problem;
use super::batch::Batch;
use super::elimination::Pattern;
use super::geometry::theta;
use crate::compute::expression::{Machine, Register};
use fearless_simd::Simd;
use wasserflow_core::formula::Value;
use wasserflow_core::simplex::Number;

/// A point, with all that a move from it needs.
#[derive(Clone)]
struct Site<S> {
    point: Vec<Batch<S>>,
    /// `ψ`.
    energy: Batch<S>,
    /// `m`.
    shares: Vec<Batch<S>>,
    /// For each mode, `√d`, its inverse and `Cᵀ∇ψ`.
    modes: Vec<[Batch<S>; 3]>,
}

/// A path in each lane.
pub(super) struct Walker<'a, S> {
    problem: &'a Problem,
    pattern: &'a Pattern,
    typed: Option<Machine<'a>>,
    here: Site<S>,
    trial: Site<S>,
    /// At the trial point, `p/π`, its logarithm and `∇ψ`.
    states: Vec<[Batch<S>; 3]>,
    change: Vec<Batch<S>>,
    /// Whether a path met a free energy that is not finite.
    pub undefined: bool,
}

impl<'a, S: Simd> Walker<'a, S> {
    /// Paths at `points`.
    #[inline(always)]
    pub fn new(simd: S, problem: &'a Problem, pattern: &'a Pattern, points: &[Register]) -> Self {
        let zero = Batch::new(simd, Register::ZERO);
        let site = Site {
            point: points.iter().map(|&p| Batch::new(simd, p)).collect(),
            energy: zero,
            shares: vec![zero; pattern.neighbours.len()],
            modes: vec![[zero; 3]; pattern.modes.len()],
        };
        let mut walker = Self {
            problem,
            pattern,
            typed: (problem.free_energy.as_ref()).map(|energy| energy.machine(0.0)),
            here: site.clone(),
            trial: site,
            states: vec![[zero; 3]; points.len()],
            change: vec![zero; points.len()],
            undefined: false,
        };
        walker.survey();
        std::mem::swap(&mut walker.here, &mut walker.trial);
        walker
    }

    pub fn points(&self) -> Vec<Register> {
        self.here.point.iter().map(|p| p.register).collect()
    }

    /// Proposes to move the last modes, each for one of `times`, and returns one in the lanes where
    /// they moved. The `uniform` number is in `(0, 1]`.
    #[inline(always)]
    pub fn attempt(&mut self, times: &[f64], normals: &[Register], uniform: &Register) -> Batch<S> {
        let (zero, one) = (
            self.here.energy.constant(0.0),
            self.here.energy.constant(1.0),
        );
        let surprise = self.propose(times, normals);
        self.survey();
        let taken = self
            .objection(times, zero.with(*uniform))
            .if_less(surprise, one, zero);
        let (here, trial) = (&mut self.here, &self.trial);
        for (old, new) in [
            (&mut here.point[..], &trial.point[..]),
            (
                std::slice::from_mut(&mut here.energy),
                std::slice::from_ref(&trial.energy),
            ),
            (&mut here.shares[..], &trial.shares[..]),
            (here.modes.as_flattened_mut(), trial.modes.as_flattened()),
        ] {
            for (old, &new) in old.iter_mut().zip(new) {
                *old = zero.if_less(taken, new, *old);
            }
        }
        taken
    }

    /// Sets the trial point. Returns `|ξ|²/2`, or minus infinity where the proposal left the simplex;
    /// the present point then stands in for it.
    #[inline(always)]
    fn propose(&mut self, times: &[f64], normals: &[Register]) -> Batch<S> {
        let (
            Pattern {
                modes, neighbours, ..
            },
            here,
        ) = (self.pattern, &self.here);
        let zero = here.energy.constant(0.0);
        let (first, mut square) = (modes.len() - times.len(), zero);
        self.change.fill(zero);
        for (k, (&time, &normal)) in (first..).zip(times.iter().zip(normals)) {
            let ((state, places), [root, _, slope], normal) =
                (&modes[k], here.modes[k], zero.with(normal));
            let spread = zero.constant((2.0 * self.problem.noise * time).sqrt());
            let gain = root * normal.times_plus(spread, zero.constant(-time) * slope);
            self.change[*state] = self.change[*state] + gain;
            for place in places.clone() {
                let change = &mut self.change[neighbours[place]];
                *change = (-gain).times_plus(here.shares[place], *change);
            }
            square = normal.times_plus(normal, square);
        }
        // Rounding would otherwise let the sum wander from one.
        let (mut scale, mut surprise) = (zero.constant(2.0), zero.constant(0.5) * square);
        for ((y, &p), &change) in self
            .trial
            .point
            .iter_mut()
            .zip(&here.point)
            .zip(&self.change)
        {
            *y = p + change;
            scale = scale - *y;
            surprise =
                zero.constant(1e-300)
                    .if_less(*y, surprise, zero.constant(f64::NEG_INFINITY));
        }
        for (y, &p) in self.trial.point.iter_mut().zip(&here.point) {
            *y = surprise.if_less(zero, p, *y * scale);
        }
        surprise
    }

    /// Works out `ψ`, `C` and `Cᵀ∇ψ` at the trial point.
    #[inline(always)]
    fn survey(&mut self) {
        let (
            Pattern {
                modes,
                neighbours,
                places,
            },
            chain,
        ) = (self.pattern, &self.problem.chain);
        let (
            Site {
                point,
                energy,
                shares,
                modes: found,
            },
            states,
        ) = (&mut self.trial, &mut self.states);
        let zero = energy.constant(0.0);
        *energy = zero;
        for ((state, &p), mass) in states.iter_mut().zip(&*point).zip(chain.stationary()) {
            let density = p * zero.constant(mass.recip());
            let log = density.logarithm();
            (*state, *energy) = ([density, log, log], p.times_plus(log, *energy));
        }
        if let Some(machine) = &mut self.typed {
            for (input, p) in machine.inputs().iter_mut().zip(&*point) {
                *input = p.register;
            }
            let outputs = machine.run();
            for x in outputs.iter().flat_map(|output| &output.0) {
                self.undefined |= !x.is_finite();
            }
            energy.register = outputs[0];
            for (state, &slope) in states.iter_mut().zip(&outputs[1..]) {
                state[2].register = slope;
            }
        }

        if shares.len() > chain.edges.len() {
            shares.fill(zero);
        }
        for &([i, j], conductance) in &chain.edges {
            let ([a, log_a, _], [b, log_b, _]) = (&states[i], &states[j]);
            let theta = theta(self.problem.mean, *a, *b, *log_a - *log_b);
            shares[places[i][j]] = zero.constant(conductance) * theta;
        }
        for ((state, own), found) in modes.iter().zip(found) {
            let (mut total, mut flux) = (zero, zero);
            for place in own.clone() {
                total = total + shares[place];
                flux = shares[place]
                    .times_plus(states[*state][2] - states[neighbours[place]][2], flux);
            }
            let root = total.root();
            let inverse = zero.constant(1.0) / root;
            for place in own.clone() {
                let (share, places) = (
                    shares[place] * inverse * inverse,
                    &places[neighbours[place]],
                );
                for other in place + 1..own.end {
                    let joined = places[neighbours[other]];
                    shares[joined] = share.times_plus(shares[other], shares[joined]);
                }
                shares[place] = share;
            }
            *found = [root, inverse, flux * inverse];
        }
    }

    /// `ln uniform + Δψ/ε + |ξ_back|²/2` and the change in the determinants of the law and of the
    /// proposal, which `|ξ|²/2` must exceed for a move.
    #[inline(always)]
    fn objection(&mut self, times: &[f64], uniform: Batch<S>) -> Batch<S> {
        let (
            Pattern {
                modes, neighbours, ..
            },
            here,
            trial,
        ) = (self.pattern, &self.here, &self.trial);
        let (first, mut odds, mut cost) = (
            modes.len() - times.len(),
            uniform,
            trial.energy - here.energy,
        );
        for (k, (state, places)) in modes.iter().enumerate() {
            let [root, inverse, slope] = trial.modes[k];
            let growth = root * here.modes[k][1];
            odds = odds * growth;
            if k < first {
                continue;
            }
            let (gain, time) = (self.change[*state], times[k - first]);
            for place in places.clone() {
                let change = &mut self.change[neighbours[place]];
                *change = gain.times_plus(trial.shares[place], *change);
            }
            let back = slope * odds.constant(time) - gain * inverse;
            cost = (back * back).times_plus(odds.constant(0.25 / time), cost);
            odds = odds * growth;
        }
        cost.times_plus(odds.constant(self.problem.noise.recip()), odds.logarithm())
    }
}
