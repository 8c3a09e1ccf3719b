//! The sampler, on a Python callback or a Stan model.

use crate::arrays::{Given, Lent, choice, give, rows, sizes};
use crate::running::{detached, invalid, watched};
use numpy::{AllowTypeChange, PyArray1, PyArrayLikeDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyException, PyMemoryError, PyTypeError};
use pyo3::prelude::*;
use serde_json::json;
use std::path::PathBuf;
use std::time::Duration;
use wasserflow::sample::{
    Callback, Error, Posterior, Role, Settings, Summary, TargetError, Undefined,
};
use wasserflow::stan::Model;

/// The method, the seed, the most evaluations, the precision, and the time limit in seconds.
#[derive(FromPyObject)]
pub struct Effort(String, u64, u64, f64, Option<f64>);

impl Effort {
    pub fn settings(&self) -> PyResult<Settings> {
        let limit = |seconds| {
            let limit = Duration::try_from_secs_f64(seconds)
                .ok()
                .filter(|limit| !limit.is_zero());
            limit.ok_or_else(|| {
                invalid(format!(
                    "time_limit is {seconds}, but must be a positive number of seconds"
                ))
            })
        };
        Ok(Settings {
            method: choice("method", &self.0)?,
            seed: self.1,
            max_evaluations: self.2,
            precision: self.3,
            time_limit: self.4.map(limit).transpose()?,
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
        "notes": ([notes, posterior.notes.clone()].concat()),
        "search": posterior.diagnostics.search.map(|search| search.to_string()),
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

/// The sampler's error as an exception. One that a callback raised comes back as it was.
fn raise(error: Error) -> PyErr {
    match error {
        Error::Target(cause) => cause.downcast::<PyErr>().map_or_else(invalid, |own| *own),
        Error::Memory(shortage) => PyMemoryError::new_err(shortage.to_string()),
        other => invalid(other),
    }
}

/// The reported quantities: their names, the function that gives them unless they are the
/// coordinates, and whether they are a model's parameters, whose sds need not exist.
#[derive(FromPyObject)]
pub struct Quantities(Vec<String>, Option<Py<PyAny>>, bool);

#[pyfunction]
pub fn sample<'py>(
    py: Python<'py>,
    value_and_grad: Py<PyAny>,
    penalties: Vec<f64>,
    start: Option<Vec<f64>>,
    quantities: Quantities,
    one_mode: bool,
    effort: Effort,
) -> PyResult<Drawn<'py>> {
    let (settings, dim) = (effort.settings()?, penalties.len());
    let Quantities(names, transform, parameters) = quantities;
    let count = names.len();
    let evaluate = |py: Python<'_>,
                    points: &[f64],
                    values: &mut [f64],
                    gradients: &mut [f64]|
     -> Result<(), TargetError> {
        // Ctrl-C and the like are not the callback's verdict on a point.
        let undefined = |error: PyErr| -> TargetError {
            match error.is_instance_of::<PyException>(py) {
                true => Box::new(Undefined(error.into())),
                false => error.into(),
            }
        };
        let given = call(value_and_grad.bind(py), points, dim).map_err(undefined)?;
        let [potentials, slopes]: [Bound<'_, PyAny>; 2] = given.extract().map_err(|_| {
            PyTypeError::new_err("value_and_grad must return a pair: potentials and gradients")
        })?;
        take("the potentials", &potentials, &[values.len()], values)?;
        Ok(take(
            "the gradients",
            &slopes,
            &[values.len(), dim],
            gradients,
        )?)
    };
    let posterior = watched(py, |monitor| {
        let mut target = Callback::new(penalties, |points, values, gradients| {
            Python::attach(|py| evaluate(py, points, values, gradients))
        })
        .named(names);
        if let Some(start) = start {
            target = target.starting_at(start);
        }
        if one_mode {
            target = target.with_one_mode();
        }
        if parameters {
            target = target.with_role(Role::Parameter);
        }
        if let Some(transform) = &transform {
            target = target.reporting(count, |points, quantities| {
                Ok(Python::attach(|py| {
                    let given = call(transform.bind(py), points, dim)?;
                    let shape = [points.len() / dim, count];
                    take("the result of transform", &given, &shape, quantities)
                })?)
            });
        }
        wasserflow::sample::sample(&mut target, &settings, monitor).map_err(raise)
    })?;
    drawn(py, posterior, Vec::new())
}

/// A Stan model in some library.
#[derive(FromPyObject)]
pub enum Stan {
    /// The address of one that `bridgestan` has built, and keeps alive meanwhile.
    Built(usize),
    /// The data and the seed to build one from.
    Recipe(String, u32),
}

/// The names and the draws of a Stan model.
#[pyfunction]
pub fn sample_stan<'py>(
    py: Python<'py>,
    library: PathBuf,
    model: Stan,
    effort: Effort,
) -> PyResult<(Vec<String>, Drawn<'py>)> {
    let settings = effort.settings()?;
    let (names, posterior) = watched(py, |monitor| {
        // SAFETY: the package passes only a library that `bridgestan` or `stanli` has already
        // loaded, and the address of a live model of that library.
        let opened = unsafe {
            match model {
                Stan::Built(address) => Model::borrow(&library, address as *mut _, settings.seed),
                Stan::Recipe(data, seed) => Model::open(&library, &data, seed, settings.seed),
            }
        };
        let mut model = opened.map_err(invalid)?;
        let posterior =
            wasserflow::sample::sample(&mut model, &settings, monitor).map_err(raise)?;
        Ok((model.names().to_vec(), posterior))
    })?;
    Ok((names, drawn(py, posterior, Vec::new())?))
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
