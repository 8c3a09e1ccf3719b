//! Problems written as TOML.

mod drift;
mod swarm;
mod system;
mod term;

pub use drift::TypedDrift;

use super::{Gaussian, Problem};
use crate::problem::{self, Document, Error, Scope, Table};
use std::path::Path;
use system::System;

const KEYS: [&str; 12] = [
    "variables",
    "drift",
    "diffusion",
    "t_end",
    "parameters",
    "initial",
    "times",
    "report_every",
    "drift_matrix",
    "particles",
    "pair_force",
    "title",
];

/// A problem file, read and checked.
///
/// ```
/// use wasserflow::evolve::ProblemFile;
///
/// let text = "variables = ['x']
///     drift = ['cos(t) - x']
///     diffusion = 0.5
///     t_end = 1
///     initial = { mean = 2, variance = 0.25 }";
/// let file = ProblemFile::parse(text, "driven.toml")?;
/// assert!(file.problem().drift.is_affine());
/// # Ok::<(), wasserflow::problem::Error>(())
/// ```
#[derive(Debug)]
pub struct ProblemFile {
    text: String,
    title: String,
    variables: Vec<String>,
    drift: TypedDrift,
    diffusion: Vec<f64>,
    initial: Gaussian,
    t_end: f64,
    times: Vec<f64>,
}

impl ProblemFile {
    /// Reads the file at `path`; `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&problem::read_text(path)?, &path.display().to_string())
    }

    /// Reads `text`. Messages call it `name`.
    pub fn parse(text: &str, name: &str) -> Result<Self, Error> {
        let document = Document::parse(text, name)?;
        let file = document.root().table(&KEYS)?;
        file.require("variables")?;
        let (diffusion, t_end) = (file.require("diffusion")?, file.require("t_end")?);
        let initial = file.require("initial")?.table(&Scope::GAUSSIAN)?;

        let mut system = System::new(&file, &KEYS)?;
        let drift = system.drift(&file)?;
        let (variables, sizes, mut scope) = (system.names(), system.sizes(), system.scope);
        if diffusion.items().iter().any(|entry| entry.is_list()) {
            return Err(diffusion.error("give the diagonal alone, one number a variable"));
        }
        let t_end = scope.positive(&t_end)?;
        let title = match file.get("title") {
            Some(title) => title.text().ok_or_else(|| title.expected("text"))?,
            None => "",
        };
        Ok(Self {
            text: text.into(),
            title: title.into(),
            variables,
            drift,
            diffusion: scope.numbers(&diffusion, sizes, Scope::not_negative)?,
            initial: scope.gaussian(&initial, sizes)?,
            t_end,
            times: times(&mut scope, &file, t_end)?,
        })
    }

    /// What to hand to [`evolve`](super::evolve).
    pub fn problem(&self) -> Problem<'_> {
        Problem {
            drift: &self.drift,
            diffusion: self.diffusion.clone(),
            initial: self.initial.clone(),
            t_end: self.t_end,
            times: self.times.clone(),
        }
    }

    /// The name of each coordinate. The `x` of the third of several particles is `x_3`.
    pub fn variables(&self) -> &[String] {
        &self.variables
    }

    /// The file's `title`, or nothing.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// The file as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// The output times that the file asks for.
fn times(scope: &mut Scope, file: &Table<'_>, t_end: f64) -> Result<Vec<f64>, Error> {
    let most = Problem::MAX_TIMES - 1;
    let mut times = Vec::new();
    match (file.get("times"), file.get("report_every")) {
        (Some(_), Some(both)) => return Err(both.error("give this or times, not both")),
        (Some(list), None) => {
            if !list.is_list() || list.items().len() > most {
                return Err(list.expected(format_args!("a list of up to {most} times")));
            }
            for item in list.items() {
                let time = scope.not_negative(&item)?;
                if time > t_end || times.last().is_some_and(|&last| time <= last) {
                    return Err(item.error("the times must increase, and not pass t_end"));
                }
                times.push(time);
            }
        }
        (None, Some(given)) => {
            let gap = scope.positive(&given)?;
            // A last gap that is only rounding error is no gap.
            let count = (t_end / gap * (1.0 - 1e-9)).ceil().max(1.0);
            if count > most as f64 {
                return Err(given.error(format_args!("this asks for more than {most} reports")));
            }
            // 3 × 0.1 is reported as 0.3.
            let tidy = |time: f64| format!("{time:.13e}").parse().unwrap_or(time);
            times.extend((0..count as u32).map(|k| tidy(f64::from(k) * gap)));
        }
        (None, None) => {}
    }
    Ok(times)
}
