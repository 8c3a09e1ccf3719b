//! `wasserflow step`: the RWPO layer on an array.

use super::Error;
use super::driver::{Done, Driver, Printed};
use crate::compute::device::Placement;
use crate::io::files::Content;
use crate::io::npy::{Array, Values};
use crate::solvers::rwpo::{self, Kernel, Layer};
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use std::path::PathBuf;

/// Apply the RWPO layer, with no drift, to an array of particles
#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Job {
    /// Particles: an N x d array of floats, integers or booleans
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
    /// Where to write the moved particles, in the same shape and type; integers become float64
    #[arg(long, value_name = "OUT.npy")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum KernelName {
    Joint,
    Coordinate,
}

impl Job {
    pub(super) fn run(self, driver: &mut Driver<'_>) -> Done {
        self.out
            .iter()
            .try_for_each(|out| driver.check_file(out, Content::Array))?;
        let (name, bytes) = driver.read(&self.cloud)?;
        let mut array = Array::parse(&bytes).map_err(|cause| Error::unusable(&name, cause))?;
        drop(bytes);
        let layer = &Layer {
            step: self.step_size,
            lambda: self.lambda,
            beta: self.beta,
            kernel: match self.kernel {
                KernelName::Joint => Kernel::Joint,
                KernelName::Coordinate => Kernel::Coordinate,
            },
            allow_duplicates: self.allow_duplicates,
        };
        let (rows, dim, steps) = (array.rows, array.columns.unwrap_or(1), self.steps);
        let on = driver.options.device;
        let (report, placement) = match &mut array.values {
            Values::F16(particles) => rwpo::step_watched(on, particles, dim, layer, steps, driver),
            Values::F32(particles) => rwpo::step_watched(on, particles, dim, layer, steps, driver),
            Values::F64(particles) => rwpo::step_watched(on, particles, dim, layer, steps, driver),
        }
        .map_err(|cause| {
            let message = format!("cannot step {name}: {cause}");
            match cause {
                rwpo::Error::Cancelled(cancelled) => cancelled.into(),
                rwpo::Error::Overflow => Error::Failed(message),
                rwpo::Error::Duplicate(..) => {
                    Error::Input(message + ", or pass --allow-duplicates")
                }
                _ => Error::Input(message),
            }
        })?;
        if let Some(out) = &self.out {
            driver.write_file(out, &mut |out| array.write_to(out))?;
        }

        driver.placed(&placement);
        for note in report.notes(layer, rows) {
            driver.note(note.replace("step size", "--step-size"));
        }
        let device = if let Placement::Cuda = placement {
            "cuda"
        } else {
            "cpu"
        };
        Ok(Box::new(Printed {
            kind: "step",
            text: format!(
                "particles        {rows} x {dim}\n\
                 steps            {steps}\n\
                 device           {device}\n\
                 time a step      {:.3} ms\n\
                 self-attention   {:.4}",
                report.seconds_per_step * 1e3,
                report.self_attention
            ),
            fields: serde_json::json!({
                "particles": rows,
                "dimension": dim,
                "steps": steps,
                "device": device,
                "seconds_per_step": report.seconds_per_step,
                "self_attention": report.self_attention,
            }),
        }))
    }
}
