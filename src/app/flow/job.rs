//! `wasserflow flow`

use super::{Data, Error, Format, KIND, Model, Run, Settings};
use crate::app::driver::{Done, Driver, Options, Reading};
use crate::app::outcome::{self, Outcome};
use crate::app::step::KernelName;
use crate::io::files::Content;
use crate::io::folder::{self, Files};
use crate::io::{table, text};
use crate::solvers::Distrust;
use clap::{Args, Subcommand, ValueHint};
use serde_json::{Value, json};
use std::fmt;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  wasserflow flow train examples/cross.csv --out run
  wasserflow flow generate run --count 1000 --out samples.npy
  wasserflow flow train train-images-idx3-ubyte.gz --out digits";

/// Learn a generative flow from a table or images, and draw from it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Job {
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
    /// Judge the flow on these rows, in place of the sixth of the data that is held out
    #[arg(long, value_name = "DATA", value_hint = ValueHint::FilePath)]
    test: Option<PathBuf>,
    /// Columns of a table to leave out
    #[arg(long, value_name = "A,B")]
    drop: Vec<String>,
    /// Columns whose values are categories, even if they are numbers
    #[arg(long, value_name = "A,B")]
    categorical: Vec<String>,
    /// The first line holds the columns' names, even if they are numbers [default: detected]
    #[arg(long)]
    header: bool,
    /// Each row is a grey image of this size [default: 28x28, for rows like MNIST's]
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
    /// Follow the drift with the RWPO layer [default: if ten columns are mostly zero]
    #[arg(long, conflicts_with = "no_layer")]
    layer: bool,
    /// Leave out the RWPO layer, for a plain flow
    #[arg(long)]
    no_layer: bool,
    /// The layer's L1 penalty, on columns scaled to unit spread [default: learned for each column]
    #[arg(long, value_name = "L")]
    lambda: Option<f64>,
    /// The layer's inverse temperature [default: 16]
    #[arg(long, value_name = "B")]
    beta: Option<f64>,
    /// Whether particles attend by whole position or coordinate by coordinate
    #[arg(long, value_enum, default_value_t = KernelName::Joint)]
    kernel: KernelName,
    /// Hidden layers of the drift
    #[arg(long, value_name = "K", default_value_t = Settings::default().layers)]
    layers: usize,
    /// Units in each of them [default: from the rows and the dimension]
    #[arg(long, value_name = "UNITS")]
    width: Option<usize>,
    /// Particles that attend to each other in the RWPO layer
    #[arg(long, value_name = "N", default_value_t = Settings::default().cohort)]
    cohort: usize,
    /// Updates of the flow [default: until held-out rows gain no more]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// The weight of the kinetic energy in the loss
    #[arg(long, value_name = "WEIGHT", default_value_t = 0.0)]
    transport_cost: f64,
    /// The length of an image's code [default: 16]
    #[arg(long, value_name = "D")]
    latent: Option<usize>,
    /// Updates of the encoder and decoder of images [default: until held-out images gain no more]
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

impl Job {
    pub(in crate::app) fn run(self, driver: &mut Driver<'_>) -> Done {
        match self.command {
            Command::Train(train) => train.run(driver),
            Command::Generate(generate) => generate.run(driver),
        }
    }
}

impl Choices {
    fn settings(&self, options: &Options) -> Settings {
        Settings {
            seed: options.seed,
            device: options.device,
            layer: (self.layer || self.no_layer).then_some(self.layer),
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
    fn run(self, driver: &mut Driver<'_>) -> Done {
        let folder = driver.claim(self.out.as_deref(), KIND, &[])?;
        let mut reading = super::Reading {
            table: table::Options {
                header: self.header,
                ..self.reading.into()
            },
            categorical: self.categorical,
            drop: self.drop,
            image: self.image,
        };
        let mut read = |path: &PathBuf, reading: &super::Reading| {
            let (name, bytes) = driver.read(path)?;
            Data::parse(&bytes, &name, reading).inspect(|data| driver.notes(data.notes()))
        };
        let data = read(&self.data, &reading)?;
        // The test rows may lack the words that showed a column to be text.
        let columns = data.names.iter().zip(&data.levels);
        let texts = columns.filter(|(_, levels)| levels.is_some());
        reading
            .categorical
            .extend(texts.map(|(name, _)| name.clone()));
        let test = self
            .test
            .as_ref()
            .map(|path| read(path, &reading))
            .transpose()?;
        let mut run = Run::new(&data, self.model.settings(&driver.options))?;
        if let Some(test) = &test {
            run = run.testing(test)?;
        }
        match folder {
            Some(folder) => run = run.saving_to(folder, self.resume)?,
            None => driver.unkept(),
        }
        driver.begin(self.resume, run.origin());
        let ended = run.finish(driver);
        let report = driver.end(ended)?;
        driver.notes(&report.notes);
        Ok(Box::new(report))
    }
}

/// Whether the file at `path` holds the rows that `model` was trained on.
fn is_training_data(path: &Path, model: &Model) -> bool {
    text::read(path, table::MAX_BYTES).is_ok_and(|bytes| {
        let reading = super::Reading {
            image: model
                .picture()
                .map(|picture| [picture.height, picture.width]),
            ..Default::default()
        };
        model.fingerprint.file == Some(crc32fast::hash(&bytes))
            || Data::parse(&bytes, "", &reading).is_ok_and(|data| model.was_trained_on(&data))
    })
}

impl Generate {
    fn run(self, driver: &mut Driver<'_>) -> Done {
        driver.on_cpu("samples are drawn")?;
        let model = driver.saved(&self.model, Model::open, Model::parse)?;
        if let Some(out) = &self.out {
            let content = match model.format_of(out, self.count)? {
                Format::Npy => Content::Array,
                Format::Csv => Content::Text,
                Format::Png => Content::Picture,
            };
            if matches!(content, Content::Array) && model.levels().iter().any(Option::is_some) {
                driver.note("an array holds each text as its place among the `levels` that --json lists; a .csv file holds the texts");
            }
            driver.check_file(out, content)?;
            if !driver.options.force && out.is_file() && is_training_data(out, &model) {
                return Err(Error::Unsaved(format!(
                    "{} holds the model's training data; choose another --out",
                    out.display()
                )));
            }
        }
        let rows = model.generate(self.count, driver.options.seed, driver)?;
        if let Some(out) = &self.out {
            model.save_samples(&rows, out)?;
        }
        let out = self.out;
        Ok(Box::new(Generated { model, rows, out }))
    }
}

struct Generated {
    model: Model,
    rows: Vec<f64>,
    /// The file that has them, which the text and the JSON then name in their place.
    out: Option<PathBuf>,
}

impl Generated {
    fn count(&self) -> usize {
        self.rows.len() / self.model.names().len()
    }

    /// What the columns are.
    fn columns(&self) -> Value {
        let (model, names) = (&self.model, self.model.names());
        let whole: Vec<_> = (0..names.len()).map(|c| model.is_whole(c)).collect();
        json!({ "names": names, "levels": model.levels(), "whole": whole, "image": model.picture() })
    }
}

impl fmt::Display for Generated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.out {
            Some(out) => write!(
                f,
                "generated       {} samples, in {}",
                self.count(),
                out.display()
            ),
            None => outcome::show(f, &mut |out| {
                self.model.write_samples(&self.rows, Format::Csv, out)
            }),
        }
    }
}

impl Outcome for Generated {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn fields(&self) -> Value {
        let cell = |(c, &cell): (usize, &f64)| match self.model.text(c, cell) {
            Some(text) => json!(text),
            None if self.model.is_whole(c) && cell.abs() < 1e15 => json!(cell as i64),
            None => json!(cell),
        };
        let row = |row: &[f64]| row.iter().enumerate().map(cell).collect::<Value>();
        let mut json = self.columns();
        json["count"] = self.count().into();
        json["cohort"] = self.model.cohort().into();
        match &self.out {
            Some(out) => json["out"] = out.to_string_lossy().into(),
            None => {
                json["samples"] = self
                    .rows
                    .chunks(self.model.names().len())
                    .map(row)
                    .collect()
            }
        }
        json
    }

    fn verdict(&self) -> Option<Distrust> {
        self.model.distrust().cloned()
    }

    fn files(&self, files: &mut dyn Files) -> Result<(), folder::Error> {
        files.offer("columns.json", &mut |out| write!(out, "{}", self.columns()))?;
        files.offer("samples.npy", &mut |out| {
            self.model.write_samples(&self.rows, Format::Npy, out)
        })
    }

    fn run(&self) -> Option<&dyn Outcome> {
        None
    }
}
