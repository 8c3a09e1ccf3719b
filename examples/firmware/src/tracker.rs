//! Tracks the posterior of a sparse disturbance `x` in the plane from readings `y = a·x + noise`.
//!
//! The prior is Laplace and old readings fade, so the posterior is proportional to
//! `exp(-xᵀPx/2 + q·x - λ|x|₁)`, where a reading updates `P` and `q`. The cloud that stood for the
//! last posterior is the start for the next.

use crate::sensor::turn;
use core::array::from_fn;
use wasserflow_core::{Error, Particles, Rwpo, Workspace};

/// The variance of a reading's noise.
pub const NOISE_VARIANCE: f32 = 5.0;
/// The rate λ of the Laplace prior.
pub const LAMBDA: f32 = 0.5;
/// The share of its weight that a reading keeps when the next arrives.
pub const MEMORY: f32 = 0.9;

const PARTICLES: usize = 64;
const STEPS: usize = 24;
/// The step size, in units of the posterior's variance.
const RELATIVE_STEP: f32 = 0.06;

// A small cloud attends partly to itself, which leaves it too narrow and weakens the prior. These
// two factors undo that. They were fitted against quadrature, and hold for this particle count,
// dimension and relative step.
const BETA: f32 = 0.75;
const PRIOR_GAIN: f32 = 1.1;

/// One measurement.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The unit vector `a` along which the probe pointed.
    pub direction: [f32; 2],
    /// What it measured, `y`.
    pub value: f32,
}

/// The cloud, its workspace and the sums over past readings.
#[derive(Debug, Default)]
pub struct Tracker {
    cloud: Particles<f32, PARTICLES, 2>,
    workspace: Workspace<f32, PARTICLES, 2>,
    precision: [[f32; 2]; 2],
    evidence: [f32; 2],
}

fn dot(a: [f32; 2], b: [f32; 2]) -> f32 {
    a[0] * b[0] + a[1] * b[1]
}

/// `q - Px`, minus the gradient of the smooth part of the potential.
fn velocity(precision: [[f32; 2]; 2], evidence: [f32; 2], x: [f32; 2]) -> [f32; 2] {
    from_fn(|j| evidence[j] - dot(precision[j], x))
}

impl Tracker {
    /// A tracker that has seen nothing.
    pub const fn new() -> Self {
        Self {
            cloud: Particles::new(),
            workspace: Workspace::new(),
            precision: [[0.0; 2]; 2],
            evidence: [0.0; 2],
        }
    }

    /// Takes in a reading. The cloud stands for the posterior from the twelfth on.
    pub fn update(&mut self, Reading { direction, value }: Reading) -> Result<(), Error> {
        if !(value * dot(direction, direction)).is_finite() {
            return Err(Error::NotFinite);
        }
        if self.cloud.rows().is_empty() {
            self.scatter()?;
        }
        let (mean, covariance) = self.moments();
        let before = velocity(self.precision, self.evidence, mean);
        for (j, a) in direction
            .map(|a| a / NOISE_VARIANCE)
            .into_iter()
            .enumerate()
        {
            self.precision[j] = from_fn(|k| MEMORY * self.precision[j][k] + a * direction[k]);
            self.evidence[j] = MEMORY * self.evidence[j] + a * value;
        }
        let (precision, evidence) = (self.precision, self.evidence);

        // To first order, the mean moves by the covariance times the change of force. Making that
        // move at once leaves the steps only the shape to mend.
        let after = velocity(precision, evidence, mean);
        let push = covariance.map(|row| dot(row, from_fn(|j| after[j] - before[j])));
        for x in self.cloud.rows_mut() {
            *x = from_fn(|j| x[j] + push[j]);
        }

        let variance = 2.0 / (precision[0][0] + precision[1][1] + LAMBDA * LAMBDA);
        let layer = Rwpo {
            beta: BETA,
            ..Rwpo::new(RELATIVE_STEP * variance, PRIOR_GAIN * LAMBDA)
        };
        for _ in 0..STEPS {
            let velocity = |x| velocity(precision, evidence, x);
            self.workspace.step(&layer, &mut self.cloud, velocity)?;
        }
        Ok(())
    }

    /// The particles.
    pub fn particles(&self) -> &[[f32; 2]] {
        self.cloud.rows()
    }

    /// The mean and covariance of the cloud.
    pub fn moments(&self) -> ([f32; 2], [[f32; 2]; 2]) {
        let average = |of: &dyn Fn(&[f32; 2]) -> f32| {
            self.particles().iter().map(of).sum::<f32>() / PARTICLES as f32
        };
        let mean: [f32; 2] = from_fn(|j| average(&|x| x[j]));
        let covariance =
            from_fn(|j| from_fn(|k| average(&|x| (x[j] - mean[j]) * (x[k] - mean[k]))));
        (mean, covariance)
    }

    /// Lays the particles on a spiral, a golden angle apart.
    fn scatter(&mut self) -> Result<(), Error> {
        let mut direction = [1.0, 0.0];
        (0..PARTICLES).try_for_each(|index| {
            direction = turn(direction, [-0.737_368_9, 0.675_490_3]);
            let radius = 0.4 + 0.05 * index as f32;
            self.cloud.push(direction.map(|x| radius * x))
        })
    }
}
