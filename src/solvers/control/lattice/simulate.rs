//! What a law really costs: particles follow it off the lattice, in steps finer than its own.
//!
//! Each particle's cost is measured from the lattice's cost to go at its start. That takes most of
//! the sampling error away and changes no expectation.

use super::grid::Grid;
use super::scaling::{Lattice, Slice};
use super::start::{GROUPS, Start};
use super::tables::{Tables, determinant};
use super::work::Work;
use crate::math::linalg::{add_scaled, dot};
use crate::math::monitor::Cancelled;
use crate::math::seed::Generator;
use crate::solvers::control::cost::values;
use crate::solvers::control::problem::{Problem, log_density};
use crate::solvers::control::sampling::{
    Use, generator, mean, mean_and_error, noise, scattered_shares, subseed,
};
use rand::RngExt;
use rayon::prelude::*;

/// The steps of a noisy path in each step of the law.
const SUBSTEPS: usize = 2;
/// By the number of variables, the bins along each in which densities are compared.
const BINS: [usize; 3] = [32, 12, 6];

/// What the particles showed.
#[derive(Clone, Default)]
pub(super) struct Measured {
    /// Their cost less the lattice's cost to go. Without noise, `Q` is taken at the nodes alone.
    pub excess: f64,
    pub error: f64,
    /// What `Q` adds to that between the nodes.
    pub between: f64,
    /// About what paths that may bend at any time would save.
    pub corners: f64,
    /// Without noise, what the density adds to `excess` at scales finer than the bins.
    pub ripples: f64,
    pub kinetic: f64,
    /// Some of the velocities, a row each.
    pub velocities: Vec<f64>,
}

struct Group {
    points: Vec<f64>,
    /// The log density at each point, where there is no noise and the cost needs it.
    logs: Vec<f64>,
    /// The last velocity of each particle, then its momentum.
    last: [Vec<f64>; 2],
    generator: Generator,
    sums: Measured,
}

impl Group {
    /// Goes straight through step `k`, and carries the density by the exact determinant.
    fn stride(&mut self, problem: &Problem<'_>, law: &Tables, k: usize) {
        let (dim, time, field) = (problem.dim(), law.times[k], law.held(k));
        let (h, count) = (law.times[k + 1] - time, (self.points.len() / dim) as f64);
        let mut velocities = Vec::with_capacity(self.points.len());
        for (i, x) in self.points.chunks(dim).enumerate() {
            let jet = field.at(x);
            velocities.extend_from_slice(&jet.velocity[..dim]);
            if let Some(log) = self.logs.get_mut(i) {
                let volume = determinant(jet.stretch(h));
                *log -= volume.abs().ln();
                // Three sheets lie over a fold, and each counts only its own density.
                self.sums.ripples += f64::from(volume <= 0.0) * 3.0 * problem.crowding() / count;
            }
        }
        let (costs, momenta) = problem.kinetic(&velocities);
        self.charge_motion(h * mean(&costs), &velocities[..dim]);
        let changes = |now: &[f64], last: &[f64]| -> Vec<f64> {
            now.iter().zip(last).map(|(now, last)| now - last).collect()
        };
        let turn = dot(
            &changes(&velocities, &self.last[0]),
            &changes(&momenta, &self.last[1]),
        );
        self.sums.corners += h * turn / (24.0 * count);
        if let Some(cost) = problem.running_cost {
            let at = |share: f64| {
                let mut points = self.points.clone();
                add_scaled(&mut points, share * h, &velocities);
                mean(&values(cost, time + share * h, &points, dim))
            };
            // Places that differ from group to group and step to step miss no wall on average.
            let nodes = 0.5 * (at(0.0) + at(1.0));
            let shares = scattered_shares(&mut self.generator);
            self.sums.excess += h * nodes;
            self.sums.between += h * (mean(&shares.map(at)) - nodes);
        }
        add_scaled(&mut self.points, h, &velocities);
        self.last = [velocities, momenta];
    }

    fn charge_motion(&mut self, cost: f64, velocity: &[f64]) {
        self.sums.kinetic += cost;
        self.sums.excess += cost;
        self.sums.velocities.extend_from_slice(velocity);
    }

    /// One step of Heun's method, whose weak order is two.
    ///
    /// By Itô's formula, an optimal path's cost is its cost to go less `∫ momentum · noise`. That
    /// integral has mean zero under any law, and adding it removes the noise from the cost.
    fn wander(&mut self, problem: &Problem<'_>, masses: &[f64], law: &Tables, [time, h]: [f64; 2]) {
        let (dim, count) = (problem.dim(), (self.points.len() / problem.dim()) as f64);
        let spreads: Vec<f64> = problem
            .diffusion
            .iter()
            .map(|d| (2.0 * d * h).sqrt())
            .collect();
        let generator = &mut self.generator;
        let noise = |generator: &mut Generator| noise(generator, &spreads, count as usize);
        let (kicks, field) = (noise(generator), law.at(time));
        let (mut first, mut martingale) = (Vec::with_capacity(kicks.len()), 0.0);
        for (x, kick) in self.points.chunks(dim).zip(kicks.chunks(dim)) {
            let jet = field.at(x);
            first.extend_from_slice(&jet.velocity[..dim]);
            for (a, row) in jet.jacobian[..dim].iter().enumerate() {
                let square = kick[a] * dot(&row[..dim], kick) - row[a] * spreads[a].powi(2);
                martingale += 0.5 * masses[a] * square;
            }
        }
        let mut ends = self.points.clone();
        add_scaled(&mut ends, h, &first);
        add_scaled(&mut ends, 1.0, &kicks);
        let second = law.at(time + h).velocities(&ends);
        add_scaled(&mut ends, 0.5 * h, &second);
        add_scaled(&mut ends, -0.5 * h, &first);
        if let Some(cost) = problem.running_cost {
            // A Brownian bridge at a random time misses no wall on average.
            let (u, bridge): (f64, _) = (generator.random(), noise(generator));
            for (u, sign) in [(u, 1.0), (1.0 - u, -1.0)] {
                let mut points: Vec<f64> = self.points.iter().map(|x| (1.0 - u) * x).collect();
                add_scaled(&mut points, u, &ends);
                add_scaled(&mut points, sign * (u * (1.0 - u)).sqrt(), &bridge);
                self.sums.excess += 0.5 * h * mean(&values(cost, time + u * h, &points, dim));
            }
        }
        let (costs, momenta) = problem.kinetic(&first);
        self.sums.excess += (martingale + dot(&momenta, &kicks)) / count;
        // Each node between two steps counts for half of both.
        let before = self.last[0].first().copied().unwrap_or(0.0);
        self.charge_motion(0.5 * (before + h) * mean(&costs), &first[..dim]);
        (self.points, self.last[0]) = (ends, vec![h]);
    }

    /// Charges the terms in the density at one slice, as far as they are linear in the particles.
    fn charge_crowding(&mut self, problem: &Problem<'_>, slice: &Slice) {
        let guess = &slice.guess;
        if slice.pair.is_some() {
            let field = self.mean_of(&slice.grid, &guess.field);
            self.sums.excess += slice.span * (field - 0.5 * dot(&guess.masses, &guess.field));
        }
        if slice.crowding > 0.0 && problem.entropy_weight > 0.0 {
            let log = self.mean_of(&slice.grid, &guess.log);
            self.charge_log(slice.span * problem.entropy_weight, log, 0.0);
        }
    }

    /// Charges `weight` times the lattice's `log` ratio of the density to one whose mean log is `base`.
    fn charge_log(&mut self, weight: f64, log: f64, base: f64) {
        self.sums.excess += weight * log;
        if !self.logs.is_empty() {
            self.sums.ripples += weight * (mean(&self.logs) - base - log);
        }
    }

    fn charge_end(&mut self, lattice: &Lattice<'_>, law: &Tables) {
        let (problem, plan) = (lattice.problem, &lattice.plan);
        if let Some(cost) = problem.terminal_cost {
            self.sums.excess += mean(&values(cost, problem.t_end, &self.points, problem.dim()));
        }
        if let Some(target) = problem.target.as_ref() {
            let log = self.mean_of(&plan.grids[plan.steps()], &lattice.excess_over_goal());
            self.charge_log(
                target.weight,
                log,
                mean(&log_density(&target.density, &self.points)),
            );
        }
        if problem.is_noisy() {
            let last = law.at(problem.t_end).velocities(&self.points);
            self.charge_motion(
                0.5 * self.last[0][0] * mean(&problem.kinetic_values(&last)),
                &[],
            );
        }
    }

    fn mean_of(&self, grid: &Grid, values: &[f64]) -> f64 {
        let rows = self.points.chunks(grid.dim());
        rows.clone().map(|x| grid.cubic(values, x)).sum::<f64>() / rows.len() as f64
    }
}

/// What the particles' own density adds to the cost at one slice, beyond its first order about the
/// lattice's guess.
fn departure(problem: &Problem<'_>, slice: &Slice, groups: &[Group]) -> f64 {
    let (grid, guess, mut cost) = (&slice.grid, &slice.guess, 0.0);
    let rows = || {
        groups
            .iter()
            .flat_map(|group| group.points.chunks(grid.dim()))
    };
    let count = rows().count() as f64;
    if let Some(pair) = &slice.pair {
        let mut surplus: Vec<f64> = guess.masses.iter().map(|mass| -mass).collect();
        rows().for_each(|x| grid.deposit(&mut surplus, x, count.recip()));
        let own = pair.contact - dot(&guess.masses, &guess.field);
        let chance = if problem.is_noisy() { own / count } else { 0.0 };
        cost += 0.5 * slice.span * (dot(&surplus, &pair.of(&surplus)) - chance);
    }
    if slice.crowding > 0.0 {
        // A G-test: the divergence of the counts from the guess, less all that chance explains.
        let bins = BINS[grid.dim() - 1];
        let bin = |x: &[f64]| {
            (grid.0.iter().zip(x)).fold(0, |bin, (axis, &x)| {
                let node = (((x - axis.low) / axis.step + 0.5) as usize).min(axis.count - 1);
                bin * bins + node * bins / axis.count
            })
        };
        let mut table = vec![[0.0; 2]; bins.pow(grid.dim() as u32)];
        rows().for_each(|x| table[bin(x)][0] += 1.0);
        let masses = grid.normalise(&mut guess.log.clone());
        (grid.points().chunks(grid.dim()).zip(masses))
            .for_each(|(x, m)| table[bin(x)][1] += count * m);
        let term =
            |&[seen, due]: &[f64; 2]| seen * (seen.max(1.0) / due.max(0.1)).ln() - seen + due;
        let freedom: f64 = table.iter().map(|&[_, due]| due.min(1.0)).sum();
        let chance = 0.5 * freedom + 3.0 * (0.5 * freedom).sqrt();
        cost += slice.crowding * (table.iter().map(term).sum::<f64>() - chance).max(0.0) / count;
    }
    cost
}

/// Follows `law` with `count` particles. `value` is the cost to go on the first slice.
pub(super) fn simulate(
    lattice: &Lattice<'_>,
    (law, value): (&Tables, &[f64]),
    (start, count): (&Start, usize),
    work: &mut Work<'_, '_>,
) -> Result<Measured, Cancelled> {
    let (problem, plan) = (lattice.problem, &lattice.plan);
    let group = |index: usize| {
        let seed = subseed(start.seed, Use::Simulating, index as u64);
        let points = problem.initial.draw(count / GROUPS, seed);
        let mut group = Group {
            logs: match problem.crowding() > 0.0 && !problem.is_noisy() {
                true => log_density(&problem.initial, &points),
                false => Vec::new(),
            },
            points,
            last: Default::default(),
            generator: generator(seed, Use::Simulating, 0),
            sums: Measured::default(),
        };
        group.sums.excess -= group.mean_of(&plan.grids[0], value);
        group.charge_crowding(problem, &lattice.slices[0]);
        group
    };
    let mut groups: Vec<Group> = (0..GROUPS).into_par_iter().map(group).collect();
    let mut departures = departure(problem, &lattice.slices[0], &groups);
    for (k, slice) in lattice.slices[1..].iter().enumerate() {
        let h = (plan.times[k + 1] - plan.times[k]) / SUBSTEPS as f64;
        groups.par_iter_mut().for_each(|group| {
            match problem.is_noisy() {
                true => (0..SUBSTEPS).for_each(|part| {
                    group.wander(
                        problem,
                        &plan.masses,
                        law,
                        [plan.times[k] + h * part as f64, h],
                    );
                }),
                false => group.stride(problem, law, k),
            }
            group.charge_crowding(problem, slice);
        });
        departures += departure(problem, slice, &groups);
        work.spend(0)?;
    }
    groups
        .iter_mut()
        .for_each(|group| group.charge_end(lattice, law));
    let over_groups = |of: fn(&Measured) -> f64| {
        mean_and_error(
            &groups
                .iter()
                .map(|group| of(&group.sums))
                .collect::<Vec<_>>(),
        )
    };
    let (ripples, ripples_error) = over_groups(|sums| sums.ripples);
    let error = match problem.steps {
        Some(_) => over_groups(|sums| sums.excess).1,
        None => over_groups(|sums| sums.excess + sums.between).1,
    };
    Ok(Measured {
        excess: over_groups(|sums| sums.excess).0 + departures,
        error: error.hypot(ripples_error),
        between: over_groups(|sums| sums.between).0,
        corners: over_groups(|sums| sums.corners).0,
        ripples: (ripples - departures.max(0.0)).clamp(0.0, f64::MAX),
        kinetic: over_groups(|sums| sums.kinetic).0,
        velocities: groups
            .iter()
            .flat_map(|group| &group.sums.velocities)
            .copied()
            .collect(),
    })
}
