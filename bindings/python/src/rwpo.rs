//! Steps of the RWPO layer on a NumPy array.

use crate::arrays::{Lent, give, rows, sizes};
use crate::running::{device_failure, invalid, watched};
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use wasserflow::core::Element;
use wasserflow::rwpo::{Error, Kernel, Layer, drift_watched};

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

/// The moved particles, and any notes.
type Stepped<'py> = (Bound<'py, PyAny>, Vec<&'static str>);

#[pyfunction]
pub fn rwpo_step<'py>(
    particles: &Bound<'py, PyAny>,
    velocity: &Bound<'py, PyAny>,
    settings: Settings,
    steps: usize,
    allow_duplicates: bool,
) -> PyResult<Stepped<'py>> {
    let Settings(size, lambda, beta, name) = settings;
    let layer = Layer {
        step: size,
        lambda,
        beta,
        kernel: kernel(&name)?,
        allow_duplicates,
    };
    match particles.cast::<numpy::PyArrayDyn<f32>>() {
        Ok(_) => step::<f32>(particles.extract()?, velocity.extract()?, &layer, steps),
        Err(_) => step::<f64>(particles.extract()?, velocity.extract()?, &layer, steps),
    }
}

fn step<'py, E: numpy::Element + Element>(
    particles: Lent<'py, E>,
    velocity: Option<Lent<'py, E>>,
    layer: &Layer,
    steps: usize,
) -> PyResult<Stepped<'py>> {
    let (py, shape) = (particles.py(), sizes::<2>("particles", particles.shape())?);
    if let Some(found) = velocity.as_ref().map(|velocity| velocity.shape())
        && found != shape
    {
        let fault = format!("velocity must have the shape {shape:?}, not {found:?}");
        return Err(invalid(fault));
    }
    let (mut moved, velocity) = (
        rows(&particles)?.to_vec(),
        velocity.as_ref().map(rows).transpose()?,
    );
    let report = watched(py, |monitor| {
        drift_watched(&mut moved, velocity, shape[1], layer, steps, monitor).map_err(failure)
    })?;
    Ok((
        give(py, &shape, moved)?.into_any(),
        report.notes(layer, shape[0]),
    ))
}
