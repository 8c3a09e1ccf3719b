//! The sampler, on a Python callback.

use crate::arrays::{Given, Lent, choice, give, rows, sizes};
use crate::running::{detached, invalid, watched};
use numpy::{AllowTypeChange, PyArray1, PyArrayLikeDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde_json::json;
use wasserflow::sample::{Callback, Error, Posterior, Settings, Summary};

/// The method, the seed and the most evaluations.
#[derive(FromPyObject)]
pub struct Sampler(String, u64, u64);

impl Sampler {
    pub fn settings(&self) -> PyResult<Settings> {
        Ok(Settings {
            method: choice("method", &self.0)?,
            seed: self.1,
            max_evaluations: self.2,
        })
    }
}

/// The draws, one a row, and all else about them as JSON.
pub type Drawn<'py> = (Given<'py>, String);

pub fn drawn(py: Python<'_>, posterior: Posterior, notes: Vec<String>) -> PyResult<Drawn<'_>> {
    let record = json!({
        "chains": posterior.chains,
        "route": posterior.route,
        "distrust": posterior.distrust.as_ref().map(|why| format!("{}; {}", why.reason, why.remedy)),
        "evaluations": posterior.evaluations,
        "diagnostics": posterior.diagnostics,
        "notes": notes,
    });
    let shape = [posterior.rows().len(), posterior.parameters];
    Ok((give(py, &shape, posterior.draws)?, record.to_string()))
}

/// Calls `function` on a copy of `points`, which it may keep or change.
fn call<'py>(
    function: &Bound<'py, PyAny>,
    points: &[f64],
    dim: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let points = PyArray1::from_slice(function.py(), points).reshape([points.len() / dim, dim])?;
    function.call1((points,))
}

/// Copies what a callback gave as its `what`, which may be anything that NumPy can convert.
fn take(what: &str, given: &Bound<'_, PyAny>, shape: &[usize], to: &mut [f64]) -> PyResult<()> {
    let array: PyArrayLikeDyn<'_, f64, AllowTypeChange> = given.extract()?;
    if array.shape() != shape {
        let (count, found) = (shape[0], array.shape());
        return Err(invalid(format!(
            "for {count} points, {what} must have the shape {shape:?}, not {found:?}"
        )));
    }
    match rows(&array) {
        Ok(values) => to.copy_from_slice(values),
        Err(_) => (to.iter_mut().zip(array.as_array())).for_each(|(to, value)| *to = *value),
    }
    Ok(())
}

#[pyfunction]
pub fn sample<'py>(
    py: Python<'py>,
    value_and_grad: Py<PyAny>,
    penalties: Vec<f64>,
    start: Option<Vec<f64>>,
    transform: Option<(Py<PyAny>, usize)>,
    one_mode: bool,
    sampler: Sampler,
) -> PyResult<Drawn<'py>> {
    let (settings, dim) = (sampler.settings()?, penalties.len());
    let evaluate = |py: Python<'_>, points: &[f64], values: &mut [f64], gradients: &mut [f64]| {
        let given = call(value_and_grad.bind(py), points, dim)?;
        let [potentials, slopes]: [Bound<'_, PyAny>; 2] = given.extract().map_err(|_| {
            PyTypeError::new_err("value_and_grad must return a pair: potentials and gradients")
        })?;
        take("the potentials", &potentials, &[values.len()], values)?;
        take("the gradients", &slopes, &[values.len(), dim], gradients)
    };
    let posterior = watched(py, |monitor| {
        let mut target = Callback::new(penalties, |points, values, gradients| {
            Ok(Python::attach(|py| {
                evaluate(py, points, values, gradients)
            })?)
        });
        if let Some(start) = start {
            target = target.starting_at(start);
        }
        if one_mode {
            target = target.with_one_mode();
        }
        if let Some((transform, count)) = &transform {
            target = target.reporting(*count, |points, quantities| {
                Ok(Python::attach(|py| {
                    let given = call(transform.bind(py), points, dim)?;
                    let shape = [points.len() / dim, *count];
                    take("the result of transform", &given, &shape, quantities)
                })?)
            });
        }
        wasserflow::sample::sample(&mut target, &settings, monitor).map_err(|error| match error {
            Error::Target(cause) => cause.downcast::<PyErr>().map_or_else(invalid, |own| *own),
            other => invalid(other),
        })
    })?;
    drawn(py, posterior, Vec::new())
}

/// The mean, the sd and the three quantiles of each column, as the rows of an array.
#[pyfunction]
pub fn summarise<'py>(py: Python<'py>, draws: Lent<'py>) -> PyResult<Given<'py>> {
    let ([_, width], values) = (sizes("draws", draws.shape())?, rows(&draws)?);
    let summaries = detached(py, || Summary::of_columns(values, width));
    give(py, &[width, 5], summaries.iter().flat_map(fields).collect())
}

pub fn fields(of: &Summary) -> [f64; 5] {
    [of.mean, of.sd, of.q05, of.q50, of.q95]
}
