//! The `wasserflow` program. Each command is a thin layer over a library call.

mod shared;

use clap::{Parser, Subcommand};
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
enum Command {}

fn run(Arguments { command, options }: Arguments) -> Result<(), Failure> {
    options.start_threads()?;
    match command {}
}

fn main() -> ExitCode {
    run(Arguments::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
