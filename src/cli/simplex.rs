//! `wasserflow simplex`

use crate::evolve::unwritten;
use crate::progress::Watch;
use crate::shared::{self, Device, Failure, Options};
use clap::ValueHint;
use std::path::PathBuf;
use wasserflow::simplex::{self, Cause, ProblemFile, Report, Settings};

const EXAMPLES: &str = "\
Examples:
  wasserflow simplex examples/three_states.toml
  wasserflow simplex examples/three_states.toml --paths 20000 --out run";

/// Simulate Wasserstein diffusion on a Markov chain's probability simplex
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A problem file (TOML; - for standard input)
    #[arg(value_hint = ValueHint::FilePath)]
    problem: PathBuf,
    /// Save the moments, the paths and a plot here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// How many paths
    #[arg(long, value_name = "N", default_value_t = Settings::default().paths)]
    paths: usize,
    /// The largest time-stepping error to trust, in standard deviations
    #[arg(long, value_name = "E", default_value_t = Settings::default().tolerance)]
    #[arg(allow_negative_numbers = true)]
    tolerance: f64,
    /// The longest time step [default: chosen to meet the tolerance]
    #[arg(long, value_name = "H", allow_negative_numbers = true)]
    step: Option<f64>,
}

pub fn run(arguments: Arguments, options: &Options) -> Result<(), Failure> {
    if options.device == Device::Cuda {
        return Err(Failure::input(
            "this command runs on the CPU; leave out --device cuda",
        ));
    }
    let file = &ProblemFile::read(&arguments.problem).map_err(Failure::input)?;
    let settings = &Settings {
        paths: arguments.paths,
        seed: options.seed,
        tolerance: arguments.tolerance,
        step: arguments.step,
    };
    if let Some(out) = &arguments.out {
        Report::check_folder(out).map_err(unwritten)?;
    }

    let mut watch = Watch::start();
    let solution =
        &simplex::simulate(&file.problem, settings, &mut watch).map_err(|error| match error {
            simplex::Error::Cancelled(_) => Failure::Interrupted,
            other => Failure::input(other),
        })?;
    let report = Report {
        file,
        settings,
        solution,
    };
    if let Some(out) = &arguments.out {
        report.save(out, &mut watch).map_err(unwritten)?;
    }
    drop(watch);

    match options.json {
        true => shared::print(report.to_json())?,
        false => shared::print(report)?,
    }
    solution.distrust.map_or(Ok(()), |why| {
        let remedy = match why.cause {
            Cause::NotFinite => "it and its gradient must be defined all over the simplex",
            _ if settings.step.is_some() => "shorten --step, or leave it out",
            Cause::Boundary => "end earlier, add noise, or add kl to the free energy",
            _ => "end earlier, slow the fastest rates, or start further from the boundary",
        };
        Err(Failure::Untrusted(format!("{why}; {remedy}")))
    })
}
