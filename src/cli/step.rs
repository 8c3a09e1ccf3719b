//! `wasserflow step`: the RWPO layer on an array.

use crate::shared::{Failure, Options, note, print};
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use std::path::PathBuf;
use wasserflow::device::Placement;
use wasserflow::npy::{Array, Values};
use wasserflow::rwpo::{self, Kernel, Layer};

/// Above this mean self-attention, the interaction is as good as off.
const ISOLATED: f64 = 0.95;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// Particles: an N x d array of float16, float32 or float64
    #[arg(value_name = "CLOUD.npy")]
    cloud: PathBuf,
    /// The step size h
    #[arg(long, value_name = "H")]
    step_size: f64,
    /// The L1 penalty: one value, or one a coordinate with commas between
    #[arg(long, value_name = "L", value_delimiter = ',', default_value = "0")]
    lambda: Vec<f64>,
    /// The inverse temperature
    #[arg(long, value_name = "B", default_value_t = 1.0)]
    beta: f64,
    /// Whether particles attend by whole position or coordinate by coordinate
    #[arg(long, value_enum, default_value_t = KernelName::Joint)]
    kernel: KernelName,
    /// How many steps to take
    #[arg(long, value_name = "K", default_value_t = 1)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    steps: usize,
    /// Accept particles that coincide; they move as one for ever
    #[arg(long)]
    allow_duplicates: bool,
    /// Where to write the moved particles, in the same type and shape
    #[arg(long, value_name = "OUT.npy")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum KernelName {
    Joint,
    Coordinate,
}

pub fn run(arguments: Arguments, options: &Options) -> Result<(), Failure> {
    let name = arguments.cloud.display();
    let mut array = Array::read(&arguments.cloud)
        .map_err(|cause| Failure::input(format!("cannot use {name}: {cause}")))?;
    let layer = Layer {
        step: arguments.step_size,
        lambda: arguments.lambda,
        beta: arguments.beta,
        kernel: match arguments.kernel {
            KernelName::Joint => Kernel::Joint,
            KernelName::Coordinate => Kernel::Coordinate,
        },
        allow_duplicates: arguments.allow_duplicates,
    };
    let (rows, dim, steps) = (array.rows, array.columns.unwrap_or(1), arguments.steps);
    let (report, placement) = match &mut array.values {
        Values::F16(particles) => rwpo::step_where(options.device, particles, dim, &layer, steps),
        Values::F32(particles) => rwpo::step_where(options.device, particles, dim, &layer, steps),
        Values::F64(particles) => rwpo::step_where(options.device, particles, dim, &layer, steps),
    }
    .map_err(|cause| {
        let message = format!("cannot step {name}: {cause}");
        match cause {
            rwpo::Error::Overflow => Failure::Untrusted(message),
            rwpo::Error::Duplicate(..) => Failure::Input(message + ", or pass --allow-duplicates"),
            _ => Failure::Input(message),
        }
    })?;
    if let Some(out) = &arguments.out {
        let failure = |cause| Failure::input(format!("cannot write {}: {cause}", out.display()));
        array.write(out).map_err(failure)?;
    }

    let device = match placement {
        Placement::Cuda => "cuda",
        Placement::Cpu { instead_of_gpu } => {
            if let Some(cause) = instead_of_gpu {
                note(format_args!("ran on the CPU, because {cause}"));
            }
            "cpu"
        }
    };
    if rows > 1 && report.self_attention > ISOLATED {
        note(
            "the particles attend almost only to themselves; a larger --step-size lets them interact",
        );
    }
    let lambda = layer.lambda.iter().copied().fold(0.0, f64::max);
    if layer.beta * lambda * lambda * layer.step >= 1.0 {
        note(
            "beta lambda^2 h is 1 or more, where repeated steps collapse a cloud; a smaller --step-size avoids that",
        );
    }
    if options.json {
        return print(serde_json::json!({
            "particles": rows,
            "dimension": dim,
            "steps": steps,
            "device": device,
            "seconds_per_step": report.seconds_per_step,
            "self_attention": report.self_attention,
        }));
    }
    print(format_args!(
        "particles        {rows} x {dim}\n\
         steps            {steps}\n\
         device           {device}\n\
         time a step      {:.3} ms\n\
         self-attention   {:.4}",
        report.seconds_per_step * 1e3,
        report.self_attention
    ))
}
