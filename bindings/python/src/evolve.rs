//! The Fokker-Planck solver.

use crate::arrays::{Given, Lent, choice, give, rows};
use crate::running::{detached, invalid, unsaved, watched};
use pyo3::prelude::*;
use std::path::PathBuf;
use wasserflow::evolve::{Cloud, ProblemFile, Report, Settings, Solution, evolve};

/// A problem file's path, or its text.
#[derive(FromPyObject)]
pub enum Problem {
    Text(String),
    File(PathBuf),
}

/// What messages call a problem that came as text.
pub const UNNAMED: &str = "problem";

/// A solved problem.
#[pyclass(frozen, module = "wasserflow._native")]
pub struct Flow {
    file: ProblemFile,
    settings: Settings,
    solution: Solution,
}

impl Flow {
    fn report(&self) -> Report<'_> {
        Report::new(&self.file, &self.settings, &self.solution)
    }
}

#[pymethods]
impl Flow {
    #[new]
    fn new(
        py: Python<'_>,
        problem: Problem,
        method: &str,
        seed: u64,
        tolerance: Option<f64>,
        particles: Option<usize>,
    ) -> PyResult<Self> {
        let mut settings = Settings::default();
        (settings.method, settings.seed) = (choice("method", method)?, seed);
        settings.tolerance = tolerance.unwrap_or(settings.tolerance);
        settings.particles = particles.unwrap_or(settings.particles);
        watched(py, |monitor| {
            let file = match problem {
                Problem::Text(text) => ProblemFile::parse(&text, UNNAMED),
                Problem::File(path) => ProblemFile::read(&path),
            };
            let file = file.map_err(invalid)?;
            let solution = evolve(&file.problem(), &settings, monitor).map_err(invalid)?;
            Ok(Self {
                file,
                settings,
                solution,
            })
        })
    }

    fn record(&self) -> String {
        let mut record = self.report().to_json();
        record["distrust"] = self.solution.distrust.map(|why| why.to_string()).into();
        record.to_string()
    }

    /// The particles' positions and scores, by time, particle and variable.
    fn particles<'py>(&self, py: Python<'py>) -> PyResult<(Given<'py>, Given<'py>)> {
        let (snapshots, dim) = (&self.solution.snapshots, self.file.variables().len());
        let count = (snapshots.first()).map_or(0, |at| at.particles.log_density.len());
        let stack = |part: fn(&Cloud) -> &[f64]| {
            let values = snapshots.iter().flat_map(|at| part(&at.particles));
            give(
                py,
                &[snapshots.len(), count, dim],
                values.copied().collect(),
            )
        };
        Ok((stack(|of| &of.position)?, stack(|of| &of.score)?))
    }

    fn log_density<'py>(&self, points: Lent<'py>, time: f64) -> PyResult<Given<'py>> {
        let (py, points, flow) = (points.py(), rows(&points)?, &self.solution.flow);
        let found = detached(py, || {
            flow.log_density(self.file.problem().drift, time, points)
        });
        let values = found.map_err(invalid)?;
        give(py, &[values.len()], values)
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
