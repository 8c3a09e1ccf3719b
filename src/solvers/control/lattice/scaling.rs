//! The optimum on one lattice, by Sinkhorn's scaling.
//!
//! At a temperature `ε`, the best paths have the Gibbs law `exp(-cost / ε)`, which one sweep back in
//! time and one forth give exactly. With a quadratic kinetic cost, that is noise of `2D = ε / mass`.
//! What is left of the problem's own noise is added by convolution. A cost that depends on the
//! density is a potential made from a *guess* of the density, and the guesses are improved until
//! the paths reproduce them.
//!
//! The problem is convex unless a pair cost attracts, so any guesses give a lower bound on its cost.

use super::grid::{Frame, Grid, MAX_DIM};
use super::motion::{Direction, FORBIDDEN, Kernel, Kinetic, blur};
use super::pair::PairField;
use super::plan::Plan;
use super::start::Start;
use super::tables::{Table, Tables};
use super::transform::Maximum;
use super::work::Work;
use crate::math::linalg::{add_scaled, dot};
use crate::math::monitor::Cancelled;
use crate::solvers::control::cost::values;
use crate::solvers::control::elementwise::take_logarithms;
use crate::solvers::control::mesh::locate;
use crate::solvers::control::problem::{Problem, log_density};
use rayon::prelude::*;
use std::f64::consts::TAU;

/// What the potentials at one time are made from. A list that no cost needs is empty.
#[derive(Clone, Default)]
pub(super) struct Guess {
    /// The log density, for the entropy and the target.
    pub log: Vec<f64>,
    /// The mass at each node, for the pair cost.
    pub masses: Vec<f64>,
    /// The pair cost's field of those masses.
    pub field: Vec<f64>,
}

impl Guess {
    fn lists(&mut self) -> [&mut Vec<f64>; 3] {
        [&mut self.log, &mut self.masses, &mut self.field]
    }
}

/// The lattice at one time.
pub(super) struct Slice {
    pub grid: Grid,
    /// The trapezoid rule's weight.
    pub span: f64,
    /// The weight on the log density.
    pub crowding: f64,
    pub guess: Guess,
    pub pair: Option<PairField>,
    /// The log density of the paths.
    pub density: Vec<f64>,
    pub frame: Frame,
    /// `Q`, if there is one.
    running: Vec<f64>,
    /// The cost to go, without this slice's potential, over `-ε`.
    ahead: Vec<f64>,
    /// The same after the first half of the noise, if any is added by convolution.
    moved: Vec<f64>,
}

pub(super) struct Lattice<'a> {
    pub problem: &'a Problem<'a>,
    pub plan: Plan,
    pub slices: Vec<Slice>,
    kernels: Vec<Kernel>,
    /// `g` and the target's log density on the last slice, where there are such.
    terminal: Vec<f64>,
    pub goal: Vec<f64>,
}

/// Stands a high cost for one that is undefined.
fn allowed(mut costs: Vec<f64>, temperature: f64) -> Vec<f64> {
    let least = costs.iter().fold(f64::MAX, |least, &cost| least.min(cost));
    let most = if least < f64::MAX { least } else { 0.0 } - FORBIDDEN * temperature;
    costs.iter_mut().for_each(|cost| *cost = cost.min(most));
    costs
}

/// Stands a very low log density for one of `-∞`.
fn positive(mut logs: Vec<f64>) -> Vec<f64> {
    let finite = logs.iter().filter(|log| log.is_finite());
    let floor = finite.fold(0.0, |least, &log| log.min(least)) - 100.0;
    logs.iter_mut().for_each(|log| *log = log.max(floor));
    logs
}

impl<'a> Lattice<'a> {
    /// Lays out `plan`, and takes the first guesses from the lattice `before`.
    pub fn new(problem: &'a Problem<'a>, start: &Start, plan: Plan, before: Option<&Self>) -> Self {
        let (dim, steps, temperature) = (problem.dim(), plan.steps(), plan.temperature);
        let (times, target) = (&plan.times, problem.target.as_ref());
        let ends = plan.grids[steps].points();
        let goal = target.map_or(Vec::new(), |target| {
            positive(log_density(&target.density, &ends))
        });
        let slice = |(k, grid): (usize, &Grid)| {
            let (points, time) = (grid.points(), times[k]);
            let span = 0.5 * (times[steps.min(k + 1)] - times[k.saturating_sub(1)]);
            let weight = target
                .filter(|_| k == steps)
                .map_or(0.0, |target| target.weight);
            let crowding = if k == 0 {
                0.0
            } else {
                span * problem.entropy_weight + weight
            };
            let pair = problem
                .pair_cost
                .map(|cost| PairField::new(cost, time, grid));
            let mut density = match before {
                _ if k == 0 && problem.initial.is_smooth() => {
                    positive(log_density(&problem.initial, &points))
                }
                _ if k == 0 => start.deposited(grid),
                Some(before) if weight > 0.0 => before.ends_at(&points, &goal),
                Some(before) if crowding > 0.0 || pair.is_some() => {
                    before.density_at(time, &points)
                }
                None if weight > 0.0 => goal.clone(),
                _ => vec![0.0; grid.nodes()],
            };
            let masses = grid.normalise(&mut density);
            let guess = Guess {
                log: if crowding > 0.0 {
                    density.clone()
                } else {
                    Vec::new()
                },
                field: pair.as_ref().map_or(Vec::new(), |pair| pair.of(&masses)),
                masses: if pair.is_some() { masses } else { Vec::new() },
            };
            let running = problem
                .running_cost
                .map(|cost| values(cost, time, &points, dim));
            Slice {
                grid: grid.clone(),
                span,
                crowding,
                guess,
                pair,
                density,
                frame: Frame::default(),
                running: running.map_or(Vec::new(), |costs| allowed(costs, temperature)),
                ahead: vec![0.0; grid.nodes()],
                moved: Vec::new(),
            }
        };
        let kernel = |k: usize| {
            let (grids, h) = (
                [&plan.grids[k], &plan.grids[k + 1]],
                times[k + 1] - times[k],
            );
            Kernel::new(problem, plan.kinetic, &plan.masses, grids, [h, temperature])
        };
        let terminal = problem
            .terminal_cost
            .map(|cost| values(cost, problem.t_end, &ends, dim));
        Self {
            problem,
            slices: plan.grids.par_iter().enumerate().map(slice).collect(),
            kernels: (0..steps).map(kernel).collect(),
            terminal: terminal.map_or(Vec::new(), |costs| allowed(costs, temperature)),
            goal,
            plan,
        }
    }

    /// The last log density at `points`, where the target's is `goal`. Their difference is the
    /// smoother to interpolate.
    fn ends_at(&self, points: &[f64], goal: &[f64]) -> Vec<f64> {
        let (grid, excess) = (&self.plan.grids[self.plan.steps()], self.excess_over_goal());
        let rows = points.chunks(grid.dim()).zip(goal);
        rows.map(|(x, goal)| goal + grid.linear(&excess, x))
            .collect()
    }

    /// The last guess of the log density, less the target's.
    pub fn excess_over_goal(&self) -> Vec<f64> {
        let mut excess = self.slices[self.plan.steps()].guess.log.clone();
        add_scaled(&mut excess, -1.0, &self.goal);
        excess
    }

    /// The log density at `time` and `points`, roughly.
    fn density_at(&self, time: f64, points: &[f64]) -> Vec<f64> {
        let (k, share) = locate(&self.plan.times, time);
        let (ends, dim) = ([&self.slices[k], &self.slices[k + 1]], self.problem.dim());
        let places = ends[0].frame.places(&ends[1].frame, share);
        let at = |x: &[f64]| {
            let [from, to] = [0, 1].map(|end| {
                let (slice, mut y) = (ends[end], [0.0; MAX_DIM]);
                for (a, axis) in slice.grid.0.iter().enumerate() {
                    let ([gain, shift], [low, high]) = (places[end][a], axis.ends());
                    y[a] = (gain * x[a] + shift).clamp(low, high);
                }
                slice.grid.linear(&slice.density, &y)
            });
            // Samples have no density to blend with.
            if k == 0 {
                to
            } else {
                from + share * (to - from)
            }
        };
        points.chunks(dim).map(at).collect()
    }

    /// `weights` less the potential of slice `k` over `ε`, where the running terms count for `span`.
    fn charged(&self, k: usize, mut weights: Vec<f64>, span: f64) -> Vec<f64> {
        let (slice, per) = (&self.slices[k], -self.plan.temperature.recip());
        add_scaled(&mut weights, per * span, &slice.running);
        add_scaled(&mut weights, per * span, &slice.guess.field);
        add_scaled(
            &mut weights,
            per * span * self.problem.entropy_weight,
            &slice.guess.log,
        );
        if k == self.plan.steps() {
            add_scaled(&mut weights, per, &self.terminal);
            let weight = self.problem.target_weight();
            add_scaled(&mut weights, per * weight, &self.excess_over_goal());
        }
        weights
    }

    /// The variances of the noise that convolution adds in half of step `k`.
    fn half_noise(&self, k: usize, maximum: Maximum) -> Vec<f64> {
        let h = self.plan.times[k + 1] - self.plan.times[k];
        let shared = self.plan.shared_noise(self.problem);
        let own = |(d, shared): (&f64, f64)| match maximum {
            Maximum::Hard => d * h,
            Maximum::Soft => (d - shared) * h,
        };
        self.problem.diffusion.iter().zip(shared).map(own).collect()
    }

    /// The log weight of arriving at each node of slice `k`, before the second half of the noise.
    fn arrival(&self, k: usize, maximum: Maximum) -> Vec<f64> {
        let slice = &self.slices[k];
        let weights = self.charged(k, slice.ahead.clone(), slice.span);
        blur(
            &slice.grid,
            weights,
            &self.half_noise(k - 1, maximum),
            Direction::Back,
        )
    }

    /// Finds the cost to go under the present guesses.
    pub fn sweep_back(
        &mut self,
        maximum: Maximum,
        work: &mut Work<'_, '_>,
    ) -> Result<(), Cancelled> {
        for k in (0..self.plan.steps()).rev() {
            let (arrival, noise) = (self.arrival(k + 1, maximum), self.half_noise(k, maximum));
            let grids = [&self.plan.grids[k + 1], &self.plan.grids[k]];
            let mut moved = self.kernels[k].carry(arrival, grids, Direction::Back, maximum);
            if maximum == Maximum::Soft {
                // The heat kernel integrates to one.
                let heat =
                    TAU * self.plan.temperature * (self.plan.times[k + 1] - self.plan.times[k]);
                let volume: f64 = self.plan.masses.iter().map(|m| (heat / m).sqrt()).product();
                let shift = (grids[0].volume() / volume).ln();
                moved.iter_mut().for_each(|x| *x += shift);
            }
            let slice = &mut self.slices[k];
            if noise.iter().any(|&variance| variance > 0.0) {
                slice.moved.clone_from(&moved);
            }
            slice.ahead = blur(&slice.grid, moved, &noise, Direction::Back);
            work.spend(self.plan.work_of(k))?;
        }
        Ok(())
    }

    /// Follows the density. Given the paths' `stiffness`, each slice's guess is then corrected, and the density
    /// with it. Returns the duality gap: how much the guesses' errors may cost.
    fn sweep_forth(
        &mut self,
        stiffness: Option<f64>,
        work: &mut Work<'_, '_>,
    ) -> Result<f64, Cancelled> {
        let mut gap = 0.0;
        for k in 0..self.plan.steps() {
            let noise = self.half_noise(k, Maximum::Soft);
            let is_blurred = noise.iter().any(|&variance| variance > 0.0);
            let spread = |grid: &Grid, mut log: Vec<f64>| {
                if is_blurred {
                    log = blur(grid, grid.normalise(&mut log), &noise, Direction::Forth);
                    take_logarithms(&mut log);
                }
                log
            };
            let (from, grids) = (
                &self.slices[k],
                [&self.plan.grids[k], &self.plan.grids[k + 1]],
            );
            let mut leaving = spread(grids[0], from.density.clone());
            add_scaled(
                &mut leaving,
                -1.0,
                if is_blurred { &from.moved } else { &from.ahead },
            );
            let mut density =
                self.kernels[k].carry(leaving, grids, Direction::Forth, Maximum::Soft);
            add_scaled(&mut density, 1.0, &self.arrival(k + 1, Maximum::Soft));
            let slice = &mut self.slices[k + 1];
            slice.density = spread(grids[1], density);
            gap += slice.compare(stiffness);
            let across: usize = grids[1].0.iter().map(|axis| axis.count).sum();
            let rank = slice.pair.as_ref().map_or(0, PairField::rank);
            work.spend(self.plan.work_of(k) + rank * grids[1].nodes() * (1 + across / 128))?;
        }
        Ok(gap)
    }

    /// Improves the guesses, with Nesterov's momentum, until their gap is below `tolerance` or the
    /// work runs out. Returns the gap.
    pub fn settle(&mut self, tolerance: f64, work: &mut Work<'_, '_>) -> Result<f64, Cancelled> {
        /// More than any lattice was seen to need whose guesses settle at all.
        const MOST_SWEEPS: usize = 600;
        let guesses = |lattice: &Self| -> Vec<Guess> {
            lattice
                .slices
                .iter()
                .map(|slice| slice.guess.clone())
                .collect()
        };
        let (mut last, mut run, mut least) = (guesses(self), 0.0, f64::INFINITY);
        let mut boldness = 0.5;
        for _ in 0..if self.problem.depends_on_density() {
            MOST_SWEEPS
        } else {
            0
        } {
            self.sweep_back(Maximum::Soft, work)?;
            let gap = self.sweep_forth(Some(self.plan.stiffness(self.problem, boldness)), work)?;
            work.counter.count += 1;
            if gap.is_nan() || gap <= tolerance || work.is_spent() {
                break;
            }
            // Guesses that overshoot rise and fall, or stand still.
            boldness *= if gap > 0.95 * least { 0.6 } else { 1.0 };
            (run, least) = match gap > 1.2 * least {
                true => (0.0, gap),
                false => (run + 1.0, least.min(gap)),
            };
            let momentum = f64::max(run - 1.0, 0.0) / (run + 2.0);
            for (slice, last) in self.slices.iter_mut().zip(&mut last) {
                for (now, last) in slice.guess.lists().into_iter().zip(last.lists()) {
                    for (now, last) in now.iter_mut().zip(last) {
                        (*now, *last) = (*now + momentum * (*now - *last), *now);
                    }
                }
            }
        }
        for slice in self.slices.iter_mut().filter(|slice| slice.crowding > 0.0) {
            slice.grid.normalise(&mut slice.guess.log);
        }
        self.sweep_back(Maximum::Soft, work)?;
        let gap = self.sweep_forth(None, work)?;
        work.counter.count += 1;
        for slice in &mut self.slices {
            slice.frame = Frame::of(&slice.grid, &slice.masses());
        }
        Ok(gap)
    }

    /// The cost to go from each node of the first slice, after a sweep back. Its mean under the
    /// initial density is the lower bound, except for that density's own entropy.
    pub fn value(&self) -> Vec<f64> {
        let first = &self.slices[0];
        let twice = |slice: &Slice| slice.span * dot(&slice.guess.masses, &slice.guess.field);
        let counted_twice = 0.5 * self.slices.iter().map(twice).sum::<f64>();
        let weights = self.charged(0, first.ahead.clone(), first.span).into_iter();
        weights
            .map(|weight| -self.plan.temperature * weight - counted_twice)
            .collect()
    }

    /// The velocities at slice `k` that descend these log `weights`, as part of `step`.
    ///
    /// After a soft sweep they also follow the probability flow of the noise that the temperature
    /// added, so that the true system has the lattice's densities.
    fn table(&self, [k, step]: [usize; 2], weights: &[f64], maximum: Maximum) -> Table {
        /// Nats in a cell, past which the density is not resolved and its score means nothing.
        const STEEPEST: f64 = 4.0;
        let (plan, slice) = (&self.plan, &self.slices[k]);
        let (h, shared) = (
            plan.times[step + 1] - plan.times[step],
            plan.shared_noise(self.problem),
        );
        let slope = |a: usize| {
            let mut slope = slice.grid.slope(weights, a, f64::MAX);
            let added = 0.5 - plan.masses[a] * shared[a] / plan.temperature;
            if maximum == Maximum::Soft && added > 1e-9 {
                add_scaled(
                    &mut slope,
                    -added,
                    &slice.grid.slope(&slice.density, a, STEEPEST),
                );
            }
            slope
        };
        let mut moves: Vec<_> = (0..slice.grid.dim()).map(slope).collect();
        self.kernels[step].displace(&mut moves);
        let row = |node: usize| moves.iter().map(move |moves| (moves[node] / h) as f32);
        Table {
            grid: slice.grid.clone(),
            frame: slice.frame,
            velocities: (0..slice.grid.nodes()).flat_map(row).collect(),
        }
    }

    /// The law that descends the cost to go of the last sweep back.
    pub fn law(&self, maximum: Maximum) -> Tables {
        let (times, steps, is_noisy) =
            (&self.plan.times, self.plan.steps(), self.problem.is_noisy());
        let table = |k: usize| {
            let (slice, step) = (&self.slices[k], k.min(steps - 1));
            let h = times[step + 1] - times[step];
            if is_noisy {
                let weights = self.charged(
                    k,
                    slice.ahead.clone(),
                    if k == step { 0.5 * h } else { 0.0 },
                );
                return self.table([k, step], &weights, maximum);
            }
            let leaving = self.table([k, k], &slice.ahead, maximum);
            match maximum {
                Maximum::Soft => {
                    let arriving = self.table([k + 1, k], &self.arrival(k + 1, maximum), maximum);
                    let joined = leaving.joined(&arriving, h);
                    // Steps that the problem fixes can be so long that sharpening would fold them.
                    match self.problem.steps {
                        Some(_) => joined,
                        None => joined.sharpened(),
                    }
                }
                Maximum::Hard => leaving,
            }
        };
        Tables {
            times: times.clone(),
            tables: (0..steps + usize::from(is_noisy))
                .into_par_iter()
                .map(table)
                .collect(),
        }
    }

    /// Whether the soft maximum adds no noise but the problem's own.
    pub fn is_exact(&self) -> bool {
        self.plan.kinetic == Kinetic::Quadratic
            && self.plan.temperature <= self.plan.least_temperature(self.problem)
    }
}

impl Slice {
    /// The mass of the paths at each node.
    pub fn masses(&self) -> Vec<f64> {
        self.grid.normalise(&mut self.density.clone())
    }

    /// Normalises the density, and returns this slice's share of the duality gap.
    ///
    /// Given the `stiffness` of the paths, the potential that changes their density by a nat, it
    /// also moves the guess and the density to where they would meet.
    fn compare(&mut self, stiffness: Option<f64>) -> f64 {
        let (masses, guess, mut gap) =
            (self.grid.normalise(&mut self.density), &mut self.guess, 0.0);
        if self.crowding > 0.0 {
            self.grid.normalise(&mut guess.log);
            gap += self.crowding * (dot(&masses, &self.density) - dot(&masses, &guess.log)).abs();
        }
        let mut change = Vec::new();
        if let Some(pair) = &self.pair {
            let mut surplus = masses.clone();
            add_scaled(&mut surplus, -1.0, &guess.masses);
            change = pair.of(&surplus);
            gap += 0.5 * self.span * dot(&surplus, &change).abs();
            // A repulsion's eigenvalues sum to this, and an attraction needs no damping.
            let repulsion = pair.contact - dot(&masses, &change) - dot(&masses, &guess.field);
            let share = stiffness.map_or(0.0, |s| s / (s + self.span * repulsion.max(0.0)));
            change.iter_mut().for_each(|x| *x *= share);
            add_scaled(&mut guess.masses, share, &surplus);
            add_scaled(&mut guess.field, 1.0, &change);
        }
        if let Some(stiffness) = stiffness {
            add_scaled(&mut self.density, -self.span / stiffness, &change);
            let share = stiffness / (stiffness + self.crowding);
            for (density, guess) in self.density.iter_mut().zip(&mut guess.log) {
                *guess += share * (*density - *guess);
                *density = *guess;
            }
        }
        gap
    }
}
