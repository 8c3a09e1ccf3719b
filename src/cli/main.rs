//! The `wasserflow` program. Each command is a thin layer over a library call.

mod completions;
mod control;
mod eit;
mod evolve;
mod flow;
mod lm;
mod progress;
mod sample;
mod shared;
mod simplex;
mod step;
mod table;

use clap::{CommandFactory, Parser, Subcommand};
use shared::{Failure, Options};
use std::process::ExitCode;

/// Moves clouds of particles so that they stand for a probability density.
#[derive(Parser)]
#[command(name = "wasserflow", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    Sample(Box<sample::Arguments>),
    /// Apply the RWPO layer, with no drift, to an array of particles
    Step(step::Arguments),
    Evolve(evolve::Arguments),
    Control(Box<control::Arguments>),
    Simplex(simplex::Arguments),
    Lm(lm::Arguments),
    Flow(flow::Arguments),
    Eit(Box<eit::Arguments>),
    Completions(completions::Arguments),
}

fn run(Arguments { command, options }: Arguments) -> Result<(), Failure> {
    options.start_threads()?;
    match command {
        Command::Sample(arguments) => sample::run(*arguments, &options),
        Command::Step(arguments) => step::run(arguments, &options),
        Command::Evolve(arguments) => evolve::run(arguments, &options),
        Command::Control(arguments) => control::run(*arguments, &options),
        Command::Simplex(arguments) => simplex::run(arguments, &options),
        Command::Lm(arguments) => lm::run(arguments, &options),
        Command::Flow(arguments) => flow::run(arguments, &options),
        Command::Eit(arguments) => eit::run(*arguments, &options),
        Command::Completions(arguments) => completions::run(arguments, Arguments::command()),
    }
}

fn main() -> ExitCode {
    run(Arguments::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
