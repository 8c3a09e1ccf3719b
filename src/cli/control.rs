//! `wasserflow control`

use crate::progress::Watch;
use crate::shared::{self, Device, Failure, Options};
use crate::table::Reading;
use clap::ValueHint;
use clap::builder::RangedU64ValueParser;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use wasserflow::control::file::ProblemFile;
use wasserflow::control::output::{Error, Keep, Points, Report, Run, SavedPolicy, Steered};
use wasserflow::control::{Cause, Optimizer, Settings};
use wasserflow::device::Placement;
use wasserflow::table;

const EXAMPLES: &str = "\
Examples:
  wasserflow control examples/linear_quadratic.toml
  wasserflow control examples/obstacle.toml --out run
  wasserflow control run --apply starts.csv --paths";

/// Steer a density at least cost, or apply a saved policy to new points
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A problem file (TOML; - for standard input), or the folder or policy of an earlier run
    #[arg(value_hint = ValueHint::AnyPath)]
    problem: PathBuf,
    /// Save checkpoints, then the policy, sample paths, plots and any steered points here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// Steer the rows of this table or .npy array; without --out they are printed as CSV
    #[arg(long, value_name = "POINTS", value_hint = ValueHint::FilePath)]
    apply: Option<PathBuf>,
    /// Give the whole path of each of those points, and not only its end
    #[arg(long, requires = "apply")]
    paths: bool,
    #[command(flatten)]
    solver: Solver,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The solver")]
struct Solver {
    /// What updates the policy
    #[arg(long, value_enum, default_value_t)]
    optimizer: Optimizer,
    /// The most updates to make, if the run has not converged by then
    #[arg(long, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<u64>::new().range(1..=1_000_000))]
    max_iterations: Option<u64>,
    /// Go on from the checkpoint in --out, if there is one
    #[arg(long, requires = "out")]
    resume: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Cancelled(_) => Self::Interrupted,
            other => Self::input(other),
        }
    }
}

fn remedy(cause: Cause) -> &'static str {
    match cause {
        Cause::Unbounded => "; check the signs of the costs",
        Cause::NotFinite => "; the start is Gaussian, so the costs must be defined everywhere",
        Cause::NotConverged { .. } => "; try smoother costs, more steps or --max-iterations",
        _ => "",
    }
}

pub fn run(mut arguments: Arguments, options: &Options) -> Result<(), Failure> {
    let reading = std::mem::take(&mut arguments.reading).into();
    if arguments.problem == Path::new("-") && arguments.apply.as_ref() == Some(&arguments.problem) {
        return Err(Failure::input("only one file can come from standard input"));
    }
    let path = &arguments.problem;
    let distrust = match path.is_dir() || path.extension().is_some_and(|end| end == "safetensors") {
        true => arguments.reopen(&reading, options)?,
        false => arguments.solve(&reading, options)?,
    };
    distrust.map_or(Ok(()), |why| Err(Failure::Untrusted(why)))
}

impl Arguments {
    fn keep(&self) -> Keep {
        if self.paths { Keep::Paths } else { Keep::Ends }
    }

    fn points(&self, names: &[String], reading: &table::Options) -> Result<Option<Points>, Error> {
        let read = |path: &PathBuf| Points::read(path, names, reading);
        let points = self.apply.as_ref().map(read).transpose()?;
        (points.iter().flat_map(|points| &points.notes)).for_each(shared::note);
        Ok(points)
    }

    /// Solves a problem file, and gives the reason to distrust the result, if there is one.
    fn solve(
        &self,
        reading: &table::Options,
        options: &Options,
    ) -> Result<Option<String>, Failure> {
        let file = ProblemFile::read(&self.problem).map_err(Failure::input)?;
        let usual = Settings::default();
        let settings = Settings {
            optimizer: self.solver.optimizer,
            seed: options.seed,
            device: options.device,
            max_iterations: self.solver.max_iterations.unwrap_or(usual.max_iterations),
            ..usual
        };
        // Whatever can be refused is refused before the solver starts.
        let points = self.points(file.variables(), reading)?;
        let mut run = Run::start(&file, settings);
        if let Some(out) = &self.out {
            let steered = (points.as_ref()).map(|points| self.keep().file_name(points.format));
            Report::check_folder(out, steered)?;
            run = run.saving_in(out, self.solver.resume)?;
        }
        match (self.solver.resume, run.resumes_at()) {
            (_, Some(done)) => shared::note(format_args!("going on after {done} iterations")),
            (true, None) => shared::note("there is no checkpoint, so this run starts afresh"),
            (false, None) => {}
        }

        let mut watch = Watch::start();
        let report = run.finish(&mut watch).inspect_err(|error| {
            if matches!(error, Error::Cancelled(_)) && self.out.is_some() {
                shared::note("the run is saved; repeat the command with --resume to go on");
            }
        })?;
        let steer = |points| report.policy().steer(&points, self.keep(), &mut watch);
        let steered = points.map(steer).transpose();
        if let Some(out) = &self.out {
            // The solution is kept even if the points fail, or Ctrl-C comes now.
            let steered = steered.as_ref().ok().and_then(Option::as_ref);
            report.save(out, steered, &mut wasserflow::monitor::Silent)?;
        }
        drop(watch);
        let steered = steered?;

        if let Placement::Cpu {
            instead_of_gpu: Some(cause),
        } = &report.solution.placement
        {
            shared::note(format_args!("ran on the CPU, because {cause}"));
        }
        match (&steered, options.json, &self.out) {
            (None, true, _) => shared::print(report.to_json())?,
            (None, false, _) | (_, false, Some(_)) => shared::print(&report)?,
            // Standard output is for the CSV alone.
            (Some(_), false, None) => shared::note(format_args!("solved\n{report}")),
            (Some(_), true, _) => {}
        }
        if let Some(steered) = &steered {
            self.print(steered, options.json.then(|| report.to_json()))?;
        }
        let Some(cause) = report.solution.distrust else {
            return Ok(steered.and_then(|steered| steered.distrust));
        };
        if let Some(out) = &self.out {
            shared::note(format_args!("the last good policy is in {}", out.display()));
        }
        Ok(Some(format!("{cause}{}", remedy(cause))))
    }

    /// Applies a saved policy, and gives the reason to distrust the result, if there is one.
    fn reopen(
        &self,
        reading: &table::Options,
        options: &Options,
    ) -> Result<Option<String>, Failure> {
        let misused = || {
            Failure::input(format!(
                "{} is not a problem file; give one to solve or to --resume, \
                 or give --apply POINTS and none of the solver's options to use a saved policy",
                self.problem.display()
            ))
        };
        if self.solver != Solver::default() {
            return Err(misused());
        } else if options.device == Device::Cuda {
            return Err(Failure::input(
                "a saved policy is applied on the CPU; leave out --device cuda",
            ));
        }
        let saved = SavedPolicy::open(&self.problem)?;
        let points = self.points(&saved.variables, reading)?;
        let mut watch = Watch::start();
        let steered = saved.steer(&points.ok_or_else(misused)?, self.keep(), &mut watch)?;
        if let Some(out) = &self.out {
            steered.save(out, &mut watch)?;
        }
        drop(watch);
        self.print(&steered, options.json.then(|| json!({})))?;
        Ok(steered.distrust)
    }

    /// Prints the points, or the name of the file that has them; with `json`, as part of that.
    fn print(&self, steered: &Steered, json: Option<Value>) -> Result<(), Failure> {
        let file = self.out.as_ref().map(|out| out.join(steered.file_name()));
        let Some(Value::Object(mut json)) = json else {
            return match file {
                Some(file) => shared::print(format_args!(
                    "steered         {} points, in {}",
                    steered.count(),
                    file.display()
                )),
                None => {
                    let mut csv = Vec::new();
                    steered.write_csv(&mut csv).map_err(Failure::input)?;
                    shared::print(String::from_utf8_lossy(&csv).trim_end())
                }
            };
        };
        if let Value::Object(added) = match file {
            Some(file) => json!({ "steered": file.to_string_lossy() }),
            None => steered.to_json(),
        } {
            json.extend(added);
        }
        json.insert("trusted".into(), steered.distrust.is_none().into());
        json.insert("distrust".into(), json!(steered.distrust));
        shared::print(Value::Object(json))
    }
}
