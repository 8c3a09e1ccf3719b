//! `wasserflow completions`

use crate::shared::{self, Failure};
use clap_complete::Shell;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example: source <(wasserflow completions bash)")]
pub struct Arguments {
    shell: Shell,
}

pub fn run(arguments: Arguments, mut command: clap::Command) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "wasserflow", &mut script);
    shared::print(String::from_utf8_lossy(&script).trim_end())
}
