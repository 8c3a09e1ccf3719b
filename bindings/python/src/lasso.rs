//! The Bayesian lasso, on arrays or on the columns of a data frame.

use crate::arrays::{Given, Lent, choice, give, rows};
use crate::job::Run;
use crate::running::{detached, invalid, raise, watched};
use crate::sample::{Effort, fields};
use numpy::ndarray::ArrayView2;
use numpy::{PyArray2, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use std::io;
use wasserflow::command::{Finished, Pack};
use wasserflow::lasso::Settings;
use wasserflow::regression::{self, Design};
use wasserflow::table::{Cells, Column, Table};

/// The family, `λ`, `σ`, the sampler, and whether to report per predictor sd.
#[derive(FromPyObject)]
pub struct Model(String, Option<f64>, Option<f64>, Effort, bool);

impl Model {
    fn settings(&self) -> PyResult<Settings> {
        Ok(Settings {
            family: choice("family", &self.0)?,
            lambda: self.1,
            sigma: self.2,
            sampler: self.3.settings()?,
        })
    }
}

/// A column's name, its values with NaN where one is missing, and the levels that they index if
/// it is categorical.
#[derive(FromPyObject)]
pub struct Series<'py>(String, Lent<'py>, Option<Vec<String>>);

/// The columns that have a part other than a plain predictor's.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Choices {
    response: String,
    offset: Option<String>,
    weights: Option<String>,
    trials: Option<String>,
    keep: Vec<String>,
    unpenalized: Vec<String>,
    event: Option<String>,
    /// Whether the columns are a frame's. An array's are used as they are.
    screened: bool,
}

/// The frame as a table whose "lines" are its `count` rows, counted from 0.
fn table(frame: Vec<Series<'_>>, count: usize) -> PyResult<Table> {
    let column = |Series(name, values, levels): Series<'_>| {
        let values = rows(&values)?;
        if values.len() != count {
            let fault = format!("{name:?} has {} rows, and not {count}", values.len());
            return Err(invalid(fault));
        } else if let Some(row) = values.iter().position(|value| value.is_infinite()) {
            return Err(invalid(format!("{name:?} is infinite in row {row}")));
        }
        let code = |value: &f64| (!value.is_nan()).then_some(*value as u32);
        let cells = match levels {
            None => Cells::Numbers(values.to_vec()),
            Some(levels) => Cells::Text {
                levels,
                codes: values.iter().map(code).collect(),
            },
        };
        Ok(Column {
            name,
            cells,
            decimal: None,
        })
    };
    Ok(Table {
        name: "data frame".into(),
        columns: frame.into_iter().map(column).collect::<PyResult<_>>()?,
        lines: (0..u32::try_from(count)?).collect(),
        notes: Vec::new(),
    })
}

type Pointwise<'py> = (Given<'py>, usize, Given<'py>, Given<'py>);

/// A fitted regression.
#[pyclass(frozen, module = "wasserflow._native")]
pub struct Fit(regression::Fit);

#[pymethods]
impl Fit {
    #[new]
    fn new(
        py: Python<'_>,
        frame: Vec<Series<'_>>,
        choices: Choices,
        model: Model,
    ) -> PyResult<Self> {
        let settings = regression::Settings {
            keep: choices.keep,
            unpenalized: choices.unpenalized,
            offset: choices.offset,
            weights: choices.weights,
            trials: choices.trials,
            event: choices.event,
            standardized: model.4,
            model: model.settings()?,
            ..regression::Settings::new(choices.response)
        };
        let count = frame.first().map_or(0, |series| series.1.len());
        let table = table(frame, count)?;
        let design = if choices.screened {
            Design::from_table
        } else {
            Design::from_arrays
        };
        watched(py, |monitor| {
            let design = design(table, &settings).map_err(invalid)?;
            design
                .fit(monitor)
                .map(Self)
                .map_err(|error| raise(error.into()))
        })
    }

    /// A view of the draws, which may be most of the memory, and all else as JSON.
    fn drawn<'py>(this: Bound<'py, Self>) -> PyResult<(Bound<'py, PyArray2<f64>>, String)> {
        let fit = &this.get().0;
        let shape = [fit.draws().len(), fit.parameters().len()];
        let view = ArrayView2::from_shape(shape, fit.values()).map_err(invalid)?;
        // SAFETY: the array keeps this frozen object alive, and neither of them changes the draws.
        let draws = unsafe { PyArray2::borrow_from_array(&view, this.clone().into_any()) };
        draws.readwrite().make_nonwriteable();
        Ok((draws, serde_json::json!(fit.record()).to_string()))
    }

    /// The observed response, the thinning, and the log likelihood and a new response in each row.
    fn pointwise<'py>(
        &self,
        py: Python<'py>,
        most_values: usize,
    ) -> PyResult<Option<Pointwise<'py>>> {
        let (Some(observed), Some(found)) = (
            self.0.observed(),
            detached(py, || self.0.pointwise(most_values)),
        ) else {
            return Ok(None);
        };
        let (chains, count) = (self.0.record().chains, observed.response.len());
        let shape = [chains, found.predictive.len() / (chains * count), count];
        let response = give(py, &[count], observed.response.clone())?;
        let (logs, news) = (
            give(py, &shape, found.log_likelihood)?,
            give(py, &shape, found.predictive)?,
        );
        Ok(Some((response, found.thinning, logs, news)))
    }

    fn names(&self) -> Vec<&str> {
        let parameters = self.0.parameters().iter();
        parameters.map(|parameter| &*parameter.name).collect()
    }

    /// The summary of a new response in each row, and any notes.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        frame: Vec<Series<'py>>,
        count: usize,
        keep: Vec<String>,
    ) -> PyResult<(Given<'py>, Vec<String>)> {
        let (table, encoding) = (
            table(frame, count)?,
            self.0.record().encoding.keeping(&keep),
        );
        let (predictions, notes) = watched(py, |monitor| {
            let rows = encoding.encode_table(table).map_err(invalid)?;
            let predictions = self.0.predict(&rows, monitor).map_err(invalid)?;
            Ok((predictions.0, rows.notes))
        })?;
        let values = predictions.iter().flat_map(|row| fields(&row.response));
        Ok((give(py, &[predictions.len(), 5], values.collect())?, notes))
    }

    /// The fit as a result that can be saved or pickled.
    fn run(&self) -> Run {
        Run(Finished::new(
            Box::new(self.0.clone()),
            self.0.record().notes.clone(),
        ))
    }

    /// The fewest files that hold the whole fit.
    fn files(&self) -> PyResult<Pack> {
        let (run, mut files) = (self.run(), Pack::new());
        for name in self.0.stored_files() {
            files.extend(run.0.pack(Some(&name)).map_err(raise)?);
        }
        Ok(files)
    }

    /// The fit in those files.
    #[staticmethod]
    fn of_files(files: Pack) -> PyResult<Self> {
        let read = |name: &str| {
            files
                .get(name)
                .cloned()
                .ok_or(io::ErrorKind::NotFound.into())
        };
        regression::Fit::from_files("the pickle", &read)
            .map(Self)
            .map_err(invalid)
    }

    /// The fit in a result.
    #[staticmethod]
    fn of(run: &Run) -> PyResult<Self> {
        let read = |name: &str| {
            let mut files = run.0.pack(Some(name)).map_err(io::Error::other)?;
            files.remove(name).ok_or(io::ErrorKind::NotFound.into())
        };
        regression::Fit::from_files("the run", &read)
            .map(Self)
            .map_err(invalid)
    }
}
