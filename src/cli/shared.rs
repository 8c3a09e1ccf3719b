//! What every command shares: options, output streams and exit codes.

use clap::Args;
use clap::builder::RangedU64ValueParser;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
pub use wasserflow::device::Choice as Device;

/// Options that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// Print one JSON object on standard output, and nothing else
    #[arg(long, global = true)]
    pub json: bool,
    /// Seed of all randomness; a seed gives the same bits at any thread count
    #[arg(long, global = true, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// Worker threads [default: one a core]
    #[arg(long, global = true, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    threads: Option<usize>,
    /// Where to compute
    #[arg(long, global = true, value_enum, default_value_t = Device::Auto)]
    pub device: Device,
}

impl Options {
    /// Starts the worker threads.
    pub fn start_threads(&self) -> Result<(), Failure> {
        rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads.unwrap_or(0))
            // From outside the pool, every parallel loop would cost a sleep and a wake.
            .use_current_thread()
            .build_global()
            .map_err(|cause| Failure::input(format!("{cause}; try a smaller --threads")))
    }
}

/// The exit code after Ctrl-C, as shells report it.
pub const INTERRUPTED: u8 = 130;

/// Why a command did not end with a result to rely on.
pub enum Failure {
    /// Bad input or arguments: exit code 2.
    Input(String),
    /// It ran, but the result is not to be trusted: exit code 3.
    Untrusted(String),
    /// Ctrl-C stopped it.
    Interrupted,
}

impl Failure {
    /// Bad input, with a message that names the cause and the remedy.
    pub fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    /// Prints the message and gives the exit code.
    pub fn report(self) -> ExitCode {
        let (label, message, code) = match self {
            Self::Input(message) => ("error", message, 2),
            Self::Untrusted(message) => ("untrusted", message, 3),
            Self::Interrupted => ("interrupted", "stopped by Ctrl-C".into(), INTERRUPTED),
        };
        tell(label, message);
        ExitCode::from(code)
    }
}

/// Prints a result on standard output. A reader that has left, as `head` does, is no failure.
pub fn print(text: impl Display) -> Result<(), Failure> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::input(format!("cannot print the result: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Prints a remark on standard error.
pub fn note(text: impl Display) {
    tell("note", text);
}

fn tell(label: &str, text: impl Display) {
    // With standard error closed there is nowhere left to complain.
    let _ = writeln!(io::stderr().lock(), "{label}: {text}");
}
