//! Where a lattice has its nodes: the times, a box at each time, and the spacing in each box.

use super::grid::{Axis, Grid};
use super::motion::Kinetic;
use crate::math::linalg::dot;
use crate::solvers::control::Problem;
use crate::solvers::control::cost::{Cost, Formula};
use crate::solvers::control::mesh::{locate, node_time};

/// By the number of variables, the cells across the first lattice and the fewest across any.
const CELLS: [[f64; 2]; 3] = [[384.0, 96.0], [56.0, 32.0], [24.0, 20.0]];
/// How many times finer than a move's kernel a narrow density may ask its grid to be.
const DETAIL: [f64; 3] = [16.0, 4.0, 2.0];
/// The mass left outside each face of a box.
const TAIL: f64 = 1e-8;
/// With more mass than this on a face, the box grows.
const CROWDED: f64 = 1e-6;
/// With more than this, the box has changed the answer.
const CRAMPED: f64 = 1e-4;

/// What a solved slice asks of the next grid, along one variable.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub ends: [f64; 2],
    /// The widest spacing that resolves the density.
    pub step: f64,
    pub is_cramped: bool,
}

impl Need {
    /// The needs of these masses. A box keeps every node that is within `margin` nats of mattering.
    pub fn of(grid: &Grid, masses: &[f64], margin: f64) -> Vec<Self> {
        let roots: Vec<f64> = masses.iter().map(|mass| mass.sqrt()).collect();
        let need = |(a, &axis): (usize, &Axis)| {
            let marginal = grid.marginal(masses, a);
            let outside = |nodes: &mut dyn Iterator<Item = &f64>| {
                let mut sum = 0.0;
                let tail = nodes.take_while(|&mass| {
                    sum += mass;
                    sum < TAIL * (-margin).exp()
                });
                (tail.count() as f64 - 1.5).max(0.0) * axis.step
            };
            let [low, high] = axis.ends();
            let cut = [
                outside(&mut marginal.iter()),
                outside(&mut marginal.iter().rev()),
            ];
            let faces = [marginal[0], marginal[axis.count - 1]];
            let width = high - low - cut[0] - cut[1];
            let [left, right] = [0, 1].map(|side| match faces[side] > CROWDED {
                true => 0.25 * width,
                false => -cut[side],
            });
            // Fisher's information is one over the squared width of the density's features.
            let (stride, mut information) = (grid.stride(a), 0.0);
            grid.each(a, |node, i| {
                if i + 1 < axis.count {
                    information += 4.0 * (roots[node + stride] - roots[node]).powi(2);
                }
            });
            Self {
                ends: [low - left, high + right],
                step: 0.5 * axis.step / information.sqrt(),
                is_cramped: faces[0].max(faces[1]) > CRAMPED,
            }
        };
        grid.0.iter().enumerate().map(need).collect()
    }

    /// The need at `share` of the way to `next`.
    fn towards(self, next: Self, share: f64) -> Self {
        let [from, to] = [self, next].map(
            |Self {
                 ends: [low, high], ..
             }| { [0.5 * (low + high), 0.5 * (high - low)] },
        );
        let (centre, half) = (from[0] + share * (to[0] - from[0]), from[1].max(to[1]));
        match share {
            ..1e-9 => self,
            0.999_999_999.. => next,
            _ => Self {
                ends: [centre - half, centre + half],
                step: self.step.max(next.step),
                is_cramped: false,
            },
        }
    }
}

#[derive(Clone)]
pub(super) struct Plan {
    pub kinetic: Kinetic,
    /// The curvature of the kinetic cost in each variable, at the velocities in use.
    pub masses: Vec<f64>,
    /// `ε`.
    pub temperature: f64,
    pub times: Vec<f64>,
    pub grids: Vec<Grid>,
}

impl Plan {
    /// The coarsest lattice: `start` is the box at time zero, and `reach` that at all later times.
    pub fn first(
        problem: &Problem<'_>,
        (kinetic, masses): (Kinetic, Vec<f64>),
        start: &[[f64; 2]],
        reach: &[[f64; 2]],
    ) -> Self {
        let is_straight = problem.running_cost.is_none() && !problem.is_noisy();
        let steps = problem.steps.unwrap_or(if is_straight { 4 } else { 8 });
        let (dim, h) = (problem.dim(), problem.t_end / steps as f64);
        let cell = |[low, high]: [f64; 2]| (high - low) / CELLS[dim - 1][0];
        let hottest = (reach.iter().zip(&masses)).map(|(&ends, m)| m * cell(ends).powi(2) / h);
        let mut plan = Self {
            kinetic,
            temperature: hottest.fold(0.0, f64::max),
            masses,
            times: vec![0.0, problem.t_end],
            grids: Vec::new(),
        };
        // The guesses of a pair cost's field settle slowly unless they start from a warmer lattice's.
        if dim == 1 && problem.pair_cost.is_some() {
            plan.temperature *= 32.0;
        }
        plan.temperature = plan.temperature.max(plan.least_temperature(problem));
        // A pair cost's work grows as the square of the nodes, so it gets no detail that is not needed.
        let is_plain = |cost: &dyn Cost| cost.formula().is_some_and(Formula::is_quadratic);
        let is_detailed =
            problem.pair_cost.is_none() || !problem.terminal_cost.is_none_or(is_plain);
        let needs = |k: usize| {
            let need = |&ends: &[f64; 2]| Need {
                ends,
                // A narrow well in the terminal cost must be seen before the boxes shrink.
                step: if k == steps && is_detailed {
                    cell(ends) / DETAIL[dim - 1]
                } else {
                    f64::MAX
                },
                is_cramped: false,
            };
            (if k == 0 { start } else { reach })
                .iter()
                .map(need)
                .collect()
        };
        plan.times = times(problem, steps);
        plan.lay_out((0..=steps).map(needs).collect());
        plan
    }

    /// A lattice of `steps` steps at `temperature`, for these `needs` of this one's slices.
    pub fn next(
        &self,
        problem: &Problem<'_>,
        needs: &[Vec<Need>],
        steps: usize,
        temperature: f64,
    ) -> Self {
        let times = times(problem, steps);
        let at = |&time: &f64| -> Vec<Need> {
            let (k, share) = locate(&self.times, time);
            let pairs = needs[k].iter().zip(&needs[k + 1]);
            pairs.map(|(from, &to)| from.towards(to, share)).collect()
        };
        let mut needs: Vec<_> = times.iter().map(at).collect();
        for (need, axis) in needs[steps].iter_mut().zip(&self.grids[self.steps()].0) {
            need.step = need.step.min(axis.step);
        }
        let mut plan = Self {
            temperature,
            times,
            ..self.clone()
        };
        plan.lay_out(needs);
        plan
    }

    /// A sum over nodes is an integral to many digits once they are a kernel's width apart.
    fn lay_out(&mut self, needs: Vec<Vec<Need>>) {
        let (steps, dim) = (self.steps(), self.masses.len());
        let length = |k: usize| self.times[k.min(steps - 1) + 1] - self.times[k.min(steps - 1)];
        let grid = |(k, needs): (usize, &Vec<Need>)| {
            let h = length(k).min(length(k.saturating_sub(1)));
            let axis = |(need, mass): (&Need, &f64)| {
                let kernel = (self.temperature * h / mass).sqrt();
                let fewest = (need.ends[1] - need.ends[0]) / CELLS[dim - 1][1];
                let step = need.step.max(kernel / DETAIL[dim - 1]).min(kernel);
                Axis::spanning(need.ends, step.min(fewest))
            };
            Grid(needs.iter().zip(&self.masses).map(axis).collect())
        };
        self.grids = needs.iter().enumerate().map(grid).collect();
    }

    pub fn steps(&self) -> usize {
        self.times.len() - 1
    }

    pub fn nodes(&self) -> f64 {
        self.grids.iter().map(|grid| grid.nodes() as f64).sum()
    }

    /// The outputs of all the transforms that carry a function through step `k`.
    pub fn work_of(&self, k: usize) -> usize {
        let (from, to) = (&self.grids[k], &self.grids[k + 1]);
        let passes = match self.kinetic {
            Kinetic::Quadratic => from.dim(),
            Kinetic::Separable => 3 * from.dim(),
            Kinetic::Joint => from.0[0].count + to.0[0].count,
        };
        passes.saturating_mul(from.nodes() / 2 + to.nodes() / 2)
    }

    /// The temperature at which the soft maximum is the problem's own noise in some variable, and
    /// no more than it in any. It is zero if there is no such temperature.
    pub fn least_temperature(&self, problem: &Problem<'_>) -> f64 {
        match self.kinetic {
            Kinetic::Quadratic => problem.noise_temperature(&self.masses),
            _ => 0.0,
        }
    }

    /// The part of each variable's `D` that the soft maximum supplies.
    pub fn shared_noise(&self, problem: &Problem<'_>) -> Vec<f64> {
        let shared = |(&d, m): (&f64, &f64)| match self.kinetic {
            Kinetic::Quadratic if 2.0 * d * m <= self.temperature => d,
            Kinetic::Quadratic => 0.5 * self.temperature / m,
            _ => 0.0,
        };
        problem
            .diffusion
            .iter()
            .zip(&self.masses)
            .map(shared)
            .collect()
    }

    /// The least potential that can change the density of the paths by a nat. Noise adds to it in
    /// proportion to the mass, so where that varies only the share `boldness` of the mean is counted.
    pub fn stiffness(&self, problem: &Problem<'_>, boldness: f64) -> f64 {
        match self.kinetic {
            Kinetic::Quadratic => self.temperature,
            _ => self.temperature + boldness * problem.noise_temperature(&self.masses),
        }
    }

    /// The temperature below which the start's `variances`, and not the noise, set the boxes' size.
    pub fn matching_temperature(&self, variances: &[f64]) -> f64 {
        2.0 * dot(variances, &self.masses) / (variances.len() as f64 * self.times[self.steps()])
    }
}

fn times(problem: &Problem<'_>, steps: usize) -> Vec<f64> {
    let time = |k| node_time(problem.t_end, steps, problem.is_noisy(), k);
    (0..=steps).map(time).collect()
}
