//! Steps of the RWPO layer on a NumPy array.

use crate::arrays::{Lent, give, rows, sizes};
use crate::running::{device_failure, invalid, watched};
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use wasserflow::Cpu;
use wasserflow::core::Element;
use wasserflow::device::Device;
use wasserflow::rwpo::{Cloud, Error, Kernel, Layer};

/// The step size, the penalties, `β` and the kernel.
#[derive(FromPyObject)]
pub struct Settings(f64, Vec<f64>, f64, String);

pub fn kernel(name: &str) -> PyResult<Kernel> {
    match name {
        "joint" => Ok(Kernel::Joint),
        "coordinate" => Ok(Kernel::Coordinate),
        _ => Err(invalid(format!(
            r#"kernel must be "joint" or "coordinate", not {name:?}"#
        ))),
    }
}

fn failure(error: Error) -> PyErr {
    match error {
        Error::Device(cause) => device_failure(cause),
        other => invalid(other),
    }
}

#[pyfunction]
pub fn rwpo_step<'py>(
    particles: &Bound<'py, PyAny>,
    velocity: &Bound<'py, PyAny>,
    settings: Settings,
    steps: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let Settings(size, lambda, beta, name) = settings;
    let layer = Layer {
        step: size,
        lambda,
        beta,
        kernel: kernel(&name)?,
        allow_duplicates: false,
    };
    match particles.cast::<numpy::PyArrayDyn<f32>>() {
        Ok(_) => step::<Cpu<f32>>(particles.extract()?, velocity.extract()?, &layer, steps),
        Err(_) => step::<Cpu<f64>>(particles.extract()?, velocity.extract()?, &layer, steps),
    }
}

fn step<'py, D: Device<Real: numpy::Element + Element> + Default>(
    particles: Lent<'py, D::Real>,
    velocity: Option<Lent<'py, D::Real>>,
    layer: &Layer,
    steps: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, shape) = (particles.py(), sizes::<2>("particles", particles.shape())?);
    if let Some(found) = velocity.as_ref().map(|velocity| velocity.shape())
        && found != shape
    {
        let fault = format!("velocity must have the shape {shape:?}, not {found:?}");
        return Err(invalid(fault));
    }
    let (start, velocity) = (rows(&particles)?, velocity.as_ref().map(rows).transpose()?);
    let moved = watched(py, |monitor| {
        let cloud = Cloud::<D, D::Real>::new(D::default(), start, shape[1], layer);
        let mut cloud = cloud.map_err(failure)?;
        for done in 0..steps {
            monitor.report("stepping", done, None).map_err(invalid)?;
            let stepped = match velocity {
                Some(velocity) => cloud.step_with(velocity),
                None => cloud.step(),
            };
            stepped.map_err(failure)?;
        }
        cloud.particles::<D::Real>().map_err(failure)
    })?;
    Ok(give(py, &shape, moved)?.into_any())
}
