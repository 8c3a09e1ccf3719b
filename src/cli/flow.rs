//! `wasserflow flow`

use crate::progress::Watch;
use crate::shared::{self, Device, Failure, Options};
use crate::step::KernelName;
use crate::table::Reading;
use clap::{Args, Subcommand, ValueHint};
use serde_json::json;
use std::path::{Path, PathBuf};
use wasserflow::flow::{self, Data, Error, Format, Model, Run, Settings};
use wasserflow::monitor::Silent;

const EXAMPLES: &str = "\
Examples:
  wasserflow flow train examples/cross.csv --out run
  wasserflow flow generate run --count 1000 --out samples.npy
  wasserflow flow train train-images-idx3-ubyte.gz --out digits";

/// Learn a generative flow of RWPO layers from rows or images, and draw from it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fit a flow to data, and judge it
    Train(Box<Train>),
    /// Draw new rows or images from a trained flow
    Generate(Generate),
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
struct Train {
    /// A table, a .npy array or IDX images, gzipped or not; - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    data: PathBuf,
    /// Save checkpoints, then the model, a summary and pictures of samples here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// Go on from the checkpoint in --out, if there is one
    #[arg(long, requires = "out")]
    resume: bool,
    /// Judge the flow on these rows, and not on the training data
    #[arg(long, value_name = "DATA", value_hint = ValueHint::FilePath)]
    test: Option<PathBuf>,
    /// Columns of a table to leave out
    #[arg(long, value_name = "A,B")]
    drop: Vec<String>,
    /// Each row is a grey image of this size [default: 28x28, for rows of 784 grey levels]
    #[arg(long, value_name = "HEIGHTxWIDTH", value_parser = image_size)]
    image: Option<[usize; 2]>,
    #[command(flatten)]
    model: Choices,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
#[command(next_help_heading = "The model")]
struct Choices {
    /// Leave out the RWPO layer, for a plain flow
    #[arg(long)]
    no_layer: bool,
    /// The L1 penalty, on columns scaled to unit spread [default: from each column's share of zeros]
    #[arg(long, value_name = "L")]
    lambda: Option<f64>,
    /// The inverse temperature [default: from the distances between rows]
    #[arg(long, value_name = "B")]
    beta: Option<f64>,
    /// Whether particles attend by whole position or coordinate by coordinate
    #[arg(long, value_enum, default_value_t = KernelName::Joint)]
    kernel: KernelName,
    /// Steps from the base to the data
    #[arg(long, value_name = "K", default_value_t = Settings::default().layers)]
    layers: usize,
    /// Hidden units of each potential [default: from the dimension]
    #[arg(long, value_name = "UNITS")]
    width: Option<usize>,
    /// Particles that move together
    #[arg(long, value_name = "N", default_value_t = Settings::default().cohort)]
    cohort: usize,
    /// Updates of the flow [default: from the dimension]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// The weight of the kinetic energy in the loss
    #[arg(long, value_name = "WEIGHT", default_value_t = 0.0)]
    transport_cost: f64,
    /// The length of an image's code [default: 16]
    #[arg(long, value_name = "D")]
    latent: Option<usize>,
    /// Updates of the encoder and decoder of images [default: 5000]
    #[arg(long, value_name = "N")]
    autoencoder_steps: Option<u64>,
}

#[derive(Args)]
struct Generate {
    /// The folder or the model file of a run
    #[arg(value_hint = ValueHint::AnyPath)]
    model: PathBuf,
    /// How many rows or images to draw
    #[arg(long, value_name = "N")]
    count: usize,
    /// A .npy, .csv or, for images, .png file; without it the rows are printed as CSV
    #[arg(long, value_name = "SAMPLES", value_hint = ValueHint::FilePath)]
    out: Option<PathBuf>,
}

fn image_size(text: &str) -> Result<[usize; 2], &'static str> {
    let sides = text.split_once(['x', 'X', '×']);
    let size = sides.and_then(|(height, width)| Some([height.parse().ok()?, width.parse().ok()?]));
    size.ok_or("give a height and a width, as in 28x28")
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Cancelled(_) => Self::Interrupted,
            Error::Diverged => Self::Untrusted(error.to_string()),
            other => Self::input(other),
        }
    }
}

pub fn run(arguments: Arguments, options: &Options) -> Result<(), Failure> {
    let model = match arguments.command {
        Command::Train(train) => train.run(options)?,
        Command::Generate(generate) => generate.run(options)?,
    };
    let advice = |why| {
        Failure::Untrusted(format!(
            "{why}; train with more --steps, --layers or --width"
        ))
    };
    model.distrust().map(advice).map_or(Ok(()), Err)
}

impl Choices {
    fn settings(&self, options: &Options) -> Settings {
        Settings {
            seed: options.seed,
            device: options.device,
            layer: !self.no_layer,
            lambda: self.lambda,
            beta: self.beta,
            by_coordinate: matches!(self.kernel, KernelName::Coordinate),
            layers: self.layers,
            width: self.width,
            cohort: self.cohort,
            steps: self.steps,
            transport_cost: self.transport_cost,
            latent: self.latent,
            autoencoder_steps: self.autoencoder_steps,
        }
    }
}

impl Train {
    fn run(self, options: &Options) -> Result<Model, Failure> {
        if self.data == Path::new("-") && self.test.as_ref() == Some(&self.data) {
            return Err(Failure::input("only one file can come from standard input"));
        }
        let reading = flow::Reading {
            table: self.reading.into(),
            drop: self.drop,
            image: self.image,
        };
        let read = |path: &PathBuf| {
            Data::read(path, &reading).inspect(|data| data.notes().iter().for_each(shared::note))
        };
        let (data, test) = (read(&self.data)?, self.test.as_ref().map(read).transpose()?);
        let mut run = Run::new(&data, self.model.settings(options))?;
        if let Some(test) = &test {
            run = run.testing(test)?;
        }
        match &self.out {
            Some(out) => run = run.saving_in(out, self.resume)?,
            None => shared::note("without --out the model is judged, and not kept"),
        }
        match (self.resume, run.resumes()) {
            (_, true) => shared::note("going on from the checkpoint"),
            (true, false) => shared::note("there is no checkpoint, so this run starts afresh"),
            (false, false) => {}
        }

        let report = run.finish(&mut Watch::start()).inspect_err(|error| {
            if matches!(error, Error::Cancelled(_)) && self.out.is_some() {
                shared::note("the run is saved; repeat the command with --resume to go on");
            }
        })?;
        if let Some(out) = &self.out {
            report.save(out, &mut Silent)?;
        }
        match options.json {
            true => shared::print(report.to_json())?,
            false => shared::print(&report)?,
        }
        Ok(report.model)
    }
}

impl Generate {
    fn run(self, options: &Options) -> Result<Model, Failure> {
        if options.device == Device::Cuda {
            return Err(Failure::input(
                "samples are drawn on the CPU; leave out --device cuda",
            ));
        }
        let model = Model::open(&self.model)?;
        if let Some(out) = &self.out {
            model.format_of(out, self.count)?;
        }
        let rows = model.generate(self.count, options.seed, &mut Watch::start())?;
        if let Some(out) = &self.out {
            model.save_samples(&rows, out)?;
        }
        let mut json = json!({
            "count": self.count,
            "names": model.names(),
            "cohort": model.cohort(),
            "trusted": model.distrust().is_none(),
            "distrust": model.distrust(),
        });
        match (&self.out, options.json) {
            (Some(out), true) => json["out"] = out.to_string_lossy().into(),
            (None, true) => json["samples"] = rows.chunks(model.names().len()).collect(),
            (Some(out), false) => shared::print(format_args!(
                "generated       {} samples, in {}",
                self.count,
                out.display()
            ))?,
            (None, false) => {
                let mut csv = Vec::new();
                model
                    .write_samples(&rows, Format::Csv, &mut csv)
                    .map_err(Failure::input)?;
                shared::print(String::from_utf8_lossy(&csv).trim_end())?;
            }
        }
        if options.json {
            shared::print(json)?;
        }
        Ok(model)
    }
}
