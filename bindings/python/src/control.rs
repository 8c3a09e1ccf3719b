//! Density control.

use crate::arrays::{Given, Lent, choice, give, rows};
use crate::evolve::{Problem, UNNAMED};
use crate::running::{device_failure, invalid, unsaved, watched};
use pyo3::prelude::*;
use std::path::PathBuf;
use wasserflow::control::file::ProblemFile;
use wasserflow::control::output::{Keep, Points, Report};
use wasserflow::control::{Error, Settings, Solution, control};

/// A solved problem.
#[pyclass(frozen, module = "wasserflow._native")]
pub struct Policy {
    file: ProblemFile,
    settings: Settings,
    solution: Solution,
}

impl Policy {
    fn report(&self) -> Report<'_> {
        Report::new(&self.file, self.settings, self.solution.clone())
    }

    fn by_time<'py>(&self, py: Python<'py>, paths: Vec<f64>) -> PyResult<Given<'py>> {
        let (times, dim) = (self.solution.policy.steps + 1, self.solution.policy.dim);
        give(py, &[times, paths.len() / (times * dim), dim], paths)
    }
}

#[pymethods]
impl Policy {
    #[new]
    fn new(
        py: Python<'_>,
        problem: Problem,
        optimizer: &str,
        device: &str,
        seed: u64,
        max_iterations: Option<u64>,
    ) -> PyResult<Self> {
        let mut settings = Settings::default();
        (settings.optimizer, settings.seed) = (choice("optimizer", optimizer)?, seed);
        settings.device = choice("device", device)?;
        settings.max_iterations = max_iterations.unwrap_or(settings.max_iterations);
        watched(py, |monitor| {
            let file = match problem {
                Problem::Text(text) => ProblemFile::parse(&text, UNNAMED),
                Problem::File(path) => ProblemFile::read(&path),
            };
            let file = file.map_err(invalid)?;
            let solved = control(&file.problem(), &settings, monitor);
            let solution = solved.map_err(|error| match error {
                Error::Device(cause) => device_failure(cause),
                other => invalid(other),
            })?;
            Ok(Self {
                file,
                settings,
                solution,
            })
        })
    }

    fn record(&self) -> String {
        let mut record = self.report().to_json();
        record["times"] = self.solution.policy.times().into();
        record.to_string()
    }

    /// The sample paths, by time, particle and variable.
    fn paths<'py>(&self, py: Python<'py>) -> PyResult<Given<'py>> {
        self.by_time(py, self.solution.paths.clone())
    }

    /// The paths of `points`, and any reason to distrust them.
    fn steer<'py>(&self, points: Lent<'py>) -> PyResult<(Given<'py>, Option<String>)> {
        let (py, start) = (points.py(), Points::new(rows(&points)?.to_vec()));
        let steered = watched(py, |monitor| {
            (self.report().policy().steer(&start, Keep::Paths, monitor)).map_err(invalid)
        })?;
        Ok((
            self.by_time(py, steered.values().to_vec())?,
            steered.distrust,
        ))
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        watched(py, |monitor| {
            (self.report().save(&folder, None, monitor)).map_err(unsaved)
        })
    }

    fn __str__(&self) -> String {
        self.report().to_string()
    }
}
