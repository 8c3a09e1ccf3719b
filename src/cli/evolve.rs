//! `wasserflow evolve`

use crate::progress::Watch;
use crate::shared::{self, Failure, Options};
use crate::table::Reading;
use clap::ValueHint;
use clap::builder::RangedU64ValueParser;
use std::path::PathBuf;
use wasserflow::evolve::{self, Cause, Flow, Method, Points, ProblemFile, Report};
use wasserflow::evolve::{SavedFlow, Settings};
use wasserflow::folder;

const EXAMPLES: &str = "\
Examples:
  wasserflow evolve examples/van_der_pol.toml
  wasserflow evolve examples/double_well.toml --out well
  wasserflow evolve well --at points.csv --time 1.5";

/// Evolve a density under a drift and a diffusion, or evaluate a saved one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A problem file (TOML; - for standard input), or the folder of an earlier run
    #[arg(value_hint = ValueHint::AnyPath)]
    problem: PathBuf,
    /// Save the moments, the particles, the flow, plots and any log densities here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// Give the log density at the rows of this table or .npy array
    #[arg(long, value_name = "POINTS", value_hint = ValueHint::FilePath)]
    at: Option<PathBuf>,
    /// The time for --at [default: t_end]
    #[arg(long, value_name = "T", requires = "at", allow_negative_numbers = true)]
    time: Option<f64>,
    #[command(flatten)]
    solver: Solver,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The solver")]
struct Solver {
    /// How to fit the flow
    #[arg(long, value_enum, default_value_t)]
    method: Method,
    /// The largest error estimate to trust, as a KL divergence in nats
    #[arg(long, value_name = "NATS", allow_negative_numbers = true)]
    tolerance: Option<f64>,
    /// How many particles to save at each time
    #[arg(long, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 20))]
    particles: Option<usize>,
}

impl From<evolve::Error> for Failure {
    fn from(error: evolve::Error) -> Self {
        match error {
            evolve::Error::Cancelled(_) => Self::Interrupted,
            other => Self::input(other),
        }
    }
}

pub fn unwritten(error: folder::Error) -> Failure {
    match error {
        folder::Error::Cancelled(_) => Failure::Interrupted,
        other => Failure::input(other),
    }
}

fn remedy(cause: Cause) -> &'static str {
    match cause {
        Cause::BlowUp => "check the drift's signs, or end before that time",
        Cause::NotFinite => "the start is Gaussian, so the drift must be defined everywhere",
        Cause::Collapse => "add diffusion, or end before that time",
        Cause::Inaccurate { .. } => "end earlier, or accept more error with --tolerance",
        _ => "end earlier, or soften the fastest part of the drift",
    }
}

pub fn run(mut arguments: Arguments, options: &Options) -> Result<(), Failure> {
    let reading = std::mem::take(&mut arguments.reading).into();
    let path = &arguments.problem;
    match path.is_dir() || path.extension().is_some_and(|end| end == "safetensors") {
        true => arguments.reopen(&reading, options),
        false => arguments.solve(&reading, options),
    }
}

/// The points with their log density, unless the flow ended early and before their time.
fn evaluate(
    mut points: Points,
    file: &ProblemFile,
    flow: &Flow,
) -> Result<Option<Points>, Failure> {
    let problem = file.problem();
    if flow.end() < points.time {
        return Ok(None);
    }
    points.log_density = flow.log_density(problem.drift, points.time, &points.position)?;
    Ok(Some(points))
}

impl Arguments {
    /// The points of `--at`, with no log density yet.
    fn points(
        &self,
        file: &ProblemFile,
        reading: &wasserflow::table::Options,
    ) -> Result<Option<Points>, Failure> {
        let Some(path) = &self.at else {
            return Ok(None);
        };
        let t_end = file.problem().t_end;
        let time = self.time.unwrap_or(t_end);
        if !(0.0..=t_end).contains(&time) {
            return Err(Failure::input(format!(
                "--time must lie between 0 and t_end = {t_end}"
            )));
        }
        let (position, notes) =
            Points::read(path, file.variables(), reading).map_err(Failure::input)?;
        notes.iter().for_each(shared::note);
        Ok(Some(Points {
            variables: file.variables().to_vec(),
            time,
            position,
            log_density: Vec::new(),
        }))
    }

    fn solve(
        &self,
        reading: &wasserflow::table::Options,
        options: &Options,
    ) -> Result<(), Failure> {
        let file = ProblemFile::read(&self.problem).map_err(Failure::input)?;
        let mut settings = Settings {
            method: self.solver.method,
            seed: options.seed,
            device: options.device,
            ..Settings::default()
        };
        settings.tolerance = self.solver.tolerance.unwrap_or(settings.tolerance);
        settings.particles = self.solver.particles.unwrap_or(settings.particles);
        if settings.tolerance.is_nan() || settings.tolerance <= 0.0 {
            return Err(Failure::input("--tolerance must be above zero"));
        }
        // Whatever can be refused is refused before the solver starts.
        let points = self.points(&file, reading)?;
        if let Some(out) = &self.out {
            Report::check_folder(out).map_err(unwritten)?;
        }

        let mut watch = Watch::start();
        let solution = evolve::evolve(&file.problem(), &settings, &mut watch)?;
        let points = points.map_or(Ok(None), |points| evaluate(points, &file, &solution.flow))?;
        let report = Report::new(&file, &settings, &solution);
        if let Some(out) = &self.out {
            (report.save(out, points.as_ref(), &mut watch)).map_err(unwritten)?;
        }
        drop(watch);

        match (options.json, points) {
            (true, None) => shared::print(report.to_json())?,
            (true, Some(points)) => {
                let mut json = report.to_json();
                json["time"] = points.time.into();
                json["log_density"] = points.log_density.into();
                shared::print(json)?;
            }
            (false, None) => shared::print(report)?,
            (false, Some(points)) => shared::print(format_args!("{report}\n\n{points}"))?,
        }
        solution.distrust.map_or(Ok(()), |why| {
            Err(Failure::Untrusted(format!("{why}; {}", remedy(why.cause))))
        })
    }

    fn reopen(
        &self,
        reading: &wasserflow::table::Options,
        options: &Options,
    ) -> Result<(), Failure> {
        let saved = SavedFlow::open(&self.problem).map_err(Failure::input)?;
        let file = saved.problem_file()?;
        let points = self.points(file, reading)?;
        let Some(points) = points.filter(|_| self.solver == Solver::default()) else {
            return Err(Failure::input(format!(
                "{} is a saved flow; give --at POINTS, and none of the solver's options",
                self.problem.display()
            )));
        };
        let time = points.time;
        let points = evaluate(points, file, &saved.flow)?;
        if let (Some(out), Some(points)) = (&self.out, &points) {
            points.save(out, &mut Watch::start()).map_err(unwritten)?;
        }
        if options.json {
            shared::print(serde_json::json!({
                "time": time,
                "log_density": points.as_ref().map(|points| &points.log_density),
                "trusted": points.is_some() && saved.distrust.is_none(),
            }))?;
        } else if let Some(points) = &points {
            shared::print(points)?;
        }
        let ended = points.is_none().then(|| "it ended before that time".into());
        saved.distrust.or(ended).map_or(Ok(()), |why| {
            Err(Failure::Untrusted(format!("in the saved run, {why}")))
        })
    }
}
