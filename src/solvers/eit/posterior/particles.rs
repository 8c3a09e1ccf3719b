//! The splitting scheme of Han, Osher and Li (arXiv 2502.16773) on the posterior of the objects.
//!
//! Each particle takes a gradient step, and then the RWPO layer with the coordinate kernel spreads
//! the cloud. The coordinates are those in which the best mode's Gaussian is standard.

use super::draws::{self, Draw};
use super::explore::PARTICLES;
use super::fit::Fit;
use super::prediction::Model;
use crate::Cpu;
use crate::math::linalg::{Matrix, add_scaled, dot, rms, share};
use crate::math::monitor::Monitor;
use crate::math::seed::generator;
use crate::solvers::Distrust;
use crate::solvers::eit::data::protocol::Protocol;
use crate::solvers::eit::{Error, Estimate};
use crate::solvers::rwpo::{Cloud, Kernel, Layer};

const COUNT: usize = 32;
/// Together they are time enough for a standard normal cloud to forget its start.
const STEPS: u64 = 40;
const STEP: f64 = 0.1;
/// The posterior's valleys have walls that would throw a particle out, so a velocity's rms is held to this.
const FASTEST: f64 = 1.5;
/// The rms errors in the cells' means and sds that pass, over the rms sd.
const TOLERANCE: f64 = 0.4;

/// The images of particles that start about `mode` and move with the `layer` or without it.
pub fn draws(
    model: Model,
    protocol: &Protocol,
    mode: &Fit,
    layer: bool,
    seed: u64,
    monitor: &mut dyn Monitor,
) -> Result<Vec<Draw>, Error> {
    let (width, random) = (mode.root.width, &mut generator(seed, PARTICLES, 0));
    let mut cloud = Matrix {
        values: draws::normals(random, COUNT * width),
        width,
    };
    let settings = Layer {
        kernel: Kernel::Coordinate,
        allow_duplicates: true,
        ..Layer::new(STEP, 0.0)
    };
    let spread =
        layer.then(|| Cloud::<_, f64>::new(Cpu::<f64>::default(), &cloud.values, width, &settings));
    let mut spread = spread.transpose().map_err(|_| Error::Singular)?;
    for taken in 0..STEPS {
        monitor.report("moving particles", taken, Some(taken as f64 / STEPS as f64))?;
        let mut velocities = Matrix::product(cloud.view(), mode.root.view());
        share(velocities.rows_mut(), usize::MAX, |row| {
            let velocity = velocity(model, mode, row).unwrap_or_else(|| vec![0.0; width]);
            row.copy_from_slice(&velocity);
        });
        match &mut spread {
            Some(spread) => {
                let moved = spread
                    .step_with(&velocities.values)
                    .and_then(|()| spread.particles());
                cloud.values = moved.map_err(|_| Error::Singular)?;
            }
            None => add_scaled(&mut cloud.values, STEP, &velocities.values),
        }
    }
    // Each particle gets several backgrounds.
    let steps = Matrix::product(cloud.view(), mode.root.view());
    let steps = Matrix::from_rows(width, [&steps.values; draws::DRAWS]);
    Ok(draws::images(model, protocol, mode, &steps, random))
}

/// The gradient of the log density at `step` from the mode, in the cloud's coordinates.
fn velocity(model: Model, mode: &Fit, step: &[f64]) -> Option<Vec<f64>> {
    const SMALL: f64 = 1e-3;
    let there = Fit::at(model, mode.scene.moved(step), mode.variances)?;
    let (gradient, offsets) = (there.gradient(model), there.scene.offsets());
    // A step also corrects each radius, which a difference takes into the chain rule.
    let along = |direction: &[f64]| {
        let mut further = step.to_vec();
        add_scaled(&mut further, SMALL, direction);
        let mut change = mode.scene.moved(&further).offsets();
        add_scaled(&mut change, -1.0, &offsets);
        dot(&gradient, &change) / SMALL
    };
    let velocity: Vec<f64> = mode.root.rows().map(along).collect();
    let scale = (FASTEST / rms(&velocity)).min(1.0);
    Some(velocity.iter().map(|v| scale * v).collect())
}

/// Why the particles' estimates are not those of the ensemble, if they are not.
pub fn judge(particles: &[Estimate], ensemble: &[Estimate]) -> Option<Distrust> {
    let over_cells = |f: fn(&Estimate, &Estimate) -> f64| {
        rms(&Vec::from_iter(
            particles.iter().zip(ensemble).map(|(a, b)| f(a, b)),
        ))
    };
    let usual = over_cells(|_, b| b.sd);
    let [means, sds] = [
        over_cells(|a, b| a.mean - b.mean) / usual,
        over_cells(|a, b| a.sd - b.sd) / usual,
    ];
    let reason = format!(
        "the particles' means are {means:.2} sd from the ensemble's and their sds {sds:.2}, as an rms, where {TOLERANCE} is allowed"
    );
    let close = means <= TOLERANCE && sds <= TOLERANCE;
    (!close).then(|| Distrust::new(reason, "use --method ensemble"))
}
