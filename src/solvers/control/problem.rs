//! What is to be solved.

use super::cost::{Cost, slopes, values};
use super::invalid::{Invalid, require};
use super::sampling::{Use, dispersed, generator};
use crate::compute::density::Density;
use crate::math::linalg::{add_scaled, dot};
use std::fmt::Display;

/// Adds `weight · KL(final density ‖ density)` to the cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Target<D = Density> {
    /// Where the population should end.
    pub density: D,
    /// `λ`, which is not negative.
    pub weight: f64,
}

/// Steers a population that obeys `dX = v dt + √(2D) dW`, so as to minimise
///
/// `E[∫ K(v) + Q(t, X) + ½ W(X - X') + γ log ρ dt + g(X_end)] + λ KL(ρ_end ‖ target)`,
///
/// where `X'` is another member of it. The densities are each a [`Density`], or each a
/// [`Gaussian`](crate::density::Gaussian).
#[derive(Clone)]
pub struct Problem<'a, D = Density> {
    /// The density at time zero.
    pub initial: D,
    /// `None` for continuous time. Otherwise paths are so many straight segments, and the integral
    /// is taken by the trapezoid rule. Noisy paths are never straight, so with diffusion this only
    /// sets the times at which paths are given.
    pub steps: Option<usize>,
    /// When the span ends.
    pub t_end: f64,
    /// `D`: one number for all variables, or one each.
    pub diffusion: Vec<f64>,
    /// `K`, a convex function of the velocity alone. `None` is half its squared length.
    pub kinetic_cost: Option<&'a dyn Cost>,
    /// `Q`.
    pub running_cost: Option<&'a dyn Cost>,
    /// `W`, a function of the difference of two positions.
    pub pair_cost: Option<&'a dyn Cost>,
    /// `g`, which is given the time `t_end`.
    pub terminal_cost: Option<&'a dyn Cost>,
    /// `γ`, the price of crowding, which is not negative.
    pub entropy_weight: f64,
    /// The density to end near.
    pub target: Option<Target<D>>,
}

/// A [`Density`], or what makes one.
pub trait Population: Clone + TryInto<Density, Error: Display> {}

impl<D: Clone + TryInto<Density, Error: Display>> Population for D {}

impl<'a, D: Population> Problem<'a, D> {
    /// A unit of time, with no noise and no cost but that of moving.
    pub fn new(initial: D) -> Self {
        Self {
            initial,
            steps: None,
            t_end: 1.0,
            diffusion: vec![0.0],
            kinetic_cost: None,
            running_cost: None,
            pair_cost: None,
            terminal_cost: None,
            entropy_weight: 0.0,
            target: None,
        }
    }

    /// Names the first thing that is wrong with the problem, if any is.
    pub fn check(&self) -> Result<(), Invalid> {
        self.checked().map(drop)
    }

    /// The problem with a diffusion for each variable, and with no target of weight zero.
    pub(super) fn checked(&self) -> Result<Problem<'a>, Invalid> {
        let density = |given: &D, name: &str| {
            let made = given.clone().try_into();
            made.map_err(|fault| Invalid(format!("in the {name} density, {fault}")))
        };
        let target = |target: &Target<D>| -> Result<_, Invalid> {
            Ok(Target {
                density: density(&target.density, "target")?,
                weight: target.weight,
            })
        };
        let problem = Problem {
            initial: density(&self.initial, "initial")?,
            steps: self.steps,
            t_end: self.t_end,
            diffusion: self.diffusion.clone(),
            kinetic_cost: self.kinetic_cost,
            running_cost: self.running_cost,
            pair_cost: self.pair_cost,
            terminal_cost: self.terminal_cost,
            entropy_weight: self.entropy_weight,
            target: self.target.as_ref().map(target).transpose()?,
        };
        problem.completed()
    }
}

impl Problem<'_> {
    /// The most variables that a problem may have.
    pub const MAX_DIM: usize = 512;
    /// The most steps that a problem may ask for.
    pub const MAX_STEPS: usize = 1024;
    /// The largest `steps · dim²` for variables that are coupled, which memory grows with.
    pub const MAX_SIZE: usize = 1 << 23;

    /// The coordinates of a particle.
    pub fn dim(&self) -> usize {
        self.initial.dim()
    }

    fn completed(mut self) -> Result<Self, Invalid> {
        let (dim, t_end) = (self.dim(), self.t_end);
        for (name, count, most) in [
            ("variables", dim, Self::MAX_DIM),
            ("steps", self.steps.unwrap_or(1), Self::MAX_STEPS),
        ] {
            require((1..=most).contains(&count), || {
                format!("there are {count} {name}; the range is 1 to {most}")
            })?;
        }
        require(t_end.is_finite() && t_end > 0.0, || {
            format!("t_end must be positive and finite, not {t_end}")
        })?;
        let given = self.diffusion.len();
        require(given == 1 || given == dim, || {
            format!("there are {given} diffusions, for {dim} variables")
        })?;
        self.diffusion = self.diffusion.repeat(dim / given);
        let weights = [
            ("entropy weight", self.entropy_weight),
            ("target's weight", self.target_weight()),
        ];
        for (name, x) in (self.diffusion.iter().map(|&d| ("diffusion", d))).chain(weights) {
            require(x.is_finite() && x >= 0.0, || {
                format!("the {name} must be finite and not negative, not {x}")
            })?;
        }
        let target = self.target.iter().map(|target| ("target", &target.density));
        for (name, density) in target.chain([("initial", &self.initial)]) {
            require(density.dim() == dim, || {
                format!("the {name} has {} variables, not {dim}", density.dim())
            })?;
            require(density.is_smooth() || density.rows().is_some(), || {
                format!("the {name} covariance must be positive definite; give a small variance")
            })?;
        }
        self.target.take_if(|target| target.weight == 0.0);
        self.require_convex_motion()?;
        Ok(self)
    }

    /// Tries `K` on velocities of all sizes: it must lie above its tangents, and rise far out.
    fn require_convex_motion(&self) -> Result<(), Invalid> {
        const TRIED: usize = 1024;
        let (dim, mut generator) = (self.dim(), generator(0, Use::Searching, 1));
        if self.kinetic_cost.is_none() {
            return Ok(());
        }
        let tried = dispersed(&mut generator, &vec![0.0; dim], [1e-3, 1e3], TRIED);
        let (costs, momenta) = self.kinetic(&tried.values);
        let is_concave = |i: usize| {
            let (from, to, momentum) = (tried.row(i), tried.row(i + 1), &momenta[i * dim..][..dim]);
            let tangent = dot(momentum, to) - dot(momentum, from);
            let slack = 1e-9 * (costs[i].abs() + costs[i + 1].abs() + tangent.abs());
            costs[i] + tangent > costs[i + 1] + slack
        };
        let rest = self.kinetic_values(&vec![0.0; dim])[0];
        require(rest.is_finite() && !(0..TRIED - 1).any(is_concave), || {
            "the kinetic cost must be convex, and finite at rest".into()
        })?;
        let on_axis = |(a, speed): (usize, f64)| {
            let velocity: Vec<f64> = (0..dim).map(|b| if a == b { speed } else { 0.0 }).collect();
            self.kinetic_values(&velocity)[0]
        };
        let is_free = |&a: &usize| [1e9, -1e9].iter().any(|&far| on_axis((a, far)) <= rest);
        let free = (0..dim).find(is_free);
        require(free.is_none(), || {
            let number = free.unwrap_or(0) + 1;
            format!(
                "the kinetic cost must grow with each velocity, and that of variable {number} is free"
            )
        })
    }

    pub(super) fn target_weight(&self) -> f64 {
        self.target.as_ref().map_or(0.0, |target| target.weight)
    }

    /// The whole weight on log densities.
    pub(super) fn crowding(&self) -> f64 {
        self.entropy_weight * self.t_end + self.target_weight()
    }

    /// Whether a particle's cost depends on where the others are.
    pub(super) fn depends_on_density(&self) -> bool {
        self.crowding() > 0.0 || self.pair_cost.is_some()
    }

    pub(super) fn is_noisy(&self) -> bool {
        self.diffusion.iter().any(|&d| d > 0.0)
    }

    /// Whether the best paths are straight, so that any number of steps is exact.
    pub(super) fn is_straight(&self) -> bool {
        let is_forced = self.running_cost.is_some() || self.pair_cost.is_some();
        !is_forced && self.entropy_weight == 0.0 && !self.is_noisy()
    }

    /// `K`, `Q`, `W` and `g`, where they are given.
    pub(super) fn costs(&self) -> [Option<&dyn Cost>; 4] {
        [
            self.kinetic_cost,
            self.running_cost,
            self.pair_cost,
            self.terminal_cost,
        ]
    }

    /// The cost of ending at each row of `points`, with a target's taken as that of one particle.
    pub(super) fn ending(&self, points: &[f64]) -> Vec<f64> {
        let mut costs = match self.terminal_cost {
            Some(cost) => values(cost, self.t_end, points, self.dim()),
            None => vec![0.0; points.len() / self.dim()],
        };
        if let Some(target) = &self.target {
            add_scaled(
                &mut costs,
                -target.weight,
                &log_density(&target.density, points),
            );
        }
        costs
    }

    /// The least `2 D m` over variables with these `masses`: what the noise charges for each nat
    /// by which the paths are less varied than it would make them.
    pub(super) fn noise_temperature(&self, masses: &[f64]) -> f64 {
        let each = self.diffusion.iter().zip(masses);
        each.fold(f64::MAX, |least, (d, m)| least.min(2.0 * d * m))
    }

    /// `K` of each row of `velocities`.
    pub(super) fn kinetic_values(&self, velocities: &[f64]) -> Vec<f64> {
        match self.kinetic_cost {
            Some(cost) => values(cost, 0.0, velocities, self.dim()),
            None => (velocities.chunks(self.dim()).map(|v| 0.5 * dot(v, v))).collect(),
        }
    }

    /// `K` of each row of `velocities`, and the momentum `∇K`.
    pub(super) fn kinetic(&self, velocities: &[f64]) -> (Vec<f64>, Vec<f64>) {
        match self.kinetic_cost {
            Some(cost) => slopes(cost, 0.0, velocities, self.dim()),
            None => (self.kinetic_values(velocities), velocities.to_vec()),
        }
    }

    /// The mean curvature of `K` in each variable, over `± widths` about the rows of `velocities`.
    pub(super) fn masses(&self, velocities: &[f64], widths: &[f64]) -> Vec<f64> {
        let dim = self.dim();
        let mass = |(a, &width): (usize, &f64)| {
            let [up, down] = [width, -width].map(|by| {
                let mut moved = velocities.to_vec();
                moved[a..].iter_mut().step_by(dim).for_each(|v| *v += by);
                self.kinetic(&moved).1
            });
            let rises = up[a..]
                .iter()
                .zip(&down[a..])
                .step_by(dim)
                .map(|(up, down)| up - down);
            let rises: Vec<f64> = rises.filter(|rise| rise.is_finite()).collect();
            let mass = rises.iter().sum::<f64>() / (2.0 * width * rises.len() as f64);
            if mass.is_normal() && mass > 0.0 {
                mass
            } else {
                1.0
            }
        };
        match self.kinetic_cost {
            Some(_) => widths.iter().enumerate().map(mass).collect(),
            None => vec![1.0; dim],
        }
    }

    /// The size of what the control can change, which no constant in a cost alters: the `kinetic`
    /// cost, a nat of crowding, and a little for a population that should stay put.
    pub(super) fn energy(&self, kinetic: f64) -> f64 {
        let (dim, t_end) = (self.dim(), self.t_end);
        let variances = self
            .initial
            .moments()
            .covariance
            .into_iter()
            .step_by(dim + 1);
        let drifts = (variances.zip(&self.diffusion))
            .map(|(variance, d)| (1e-6 * variance + 1e-2 * d * t_end).sqrt() / t_end);
        let velocities: Vec<f64> = drifts.chain(vec![0.0; dim]).collect();
        let costs = self.kinetic_values(&velocities);
        let [little, rest] = [0, 1].map(|row| t_end * costs[row]);
        (kinetic - rest).abs() + self.entropy_weight * t_end + (little - rest).abs()
    }
}

/// The log density at each row of `points`.
pub(super) fn log_density(density: &Density, points: &[f64]) -> Vec<f64> {
    let mut logs = vec![0.0; points.len() / density.dim()];
    density.log_density(points, &mut logs, &mut vec![0.0; points.len()]);
    logs
}
