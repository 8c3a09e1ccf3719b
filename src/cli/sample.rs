//! `wasserflow sample`

use crate::progress::Watch;
use crate::shared::{self, Device, Failure, Options};
use crate::table::Reading;
use clap::ValueHint;
use std::path::{Path, PathBuf};
use wasserflow::lasso::{self, Family};
use wasserflow::regression::{self, Design, Encoding, Error, Fit, NewRows, Predictions, Settings};
use wasserflow::sample::{self, Method};
use wasserflow::table::{self, Source};

const EXAMPLES: &str = "\
Examples:
  wasserflow sample examples/diabetes.csv --response y
  wasserflow sample trial.csv --response cured --family logistic --drop id --out fit
  wasserflow sample fit --predict new.csv";

/// Fit a Bayesian lasso to a table, or predict from a saved fit
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A table (CSV or the like, gzipped or not; - for standard input), or the folder of a saved fit
    #[arg(value_hint = ValueHint::AnyPath)]
    table: PathBuf,
    /// Give means and 90% predictive intervals for the rows of this table
    #[arg(long, value_name = "NEW", value_hint = ValueHint::FilePath)]
    predict: Option<PathBuf>,
    /// Save the summary, the draws (CSV and Zarr), a plot, the fit and any predictions here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The model")]
struct Model {
    /// The column to explain; all others are predictors
    #[arg(long, value_name = "NAME")]
    response: Option<String>,
    /// The distribution of the response
    #[arg(long, value_enum, default_value_t)]
    family: Family,
    /// The penalty on standardised predictors [default: inferred]
    #[arg(long, value_name = "L", allow_negative_numbers = true)]
    lambda: Option<f64>,
    /// The noise level of a gaussian response [default: inferred]
    #[arg(long, value_name = "S", allow_negative_numbers = true)]
    sigma: Option<f64>,
    /// Columns to leave out
    #[arg(long, value_name = "A,B")]
    drop: Vec<String>,
    /// Columns to use as they are, although they look like identifiers, dates or mistakes
    #[arg(long, value_name = "A,B")]
    keep: Vec<String>,
    /// Columns whose values are categories, even if they are numbers
    #[arg(long, value_name = "A,B")]
    categorical: Vec<String>,
    /// Report coefficients per sd of each predictor
    #[arg(long)]
    standardized: bool,
    /// How to sample
    #[arg(long, value_enum, default_value_t)]
    method: Method,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Cancelled(_) => Self::Interrupted,
            other => Self::input(other),
        }
    }
}

/// What is left of the arguments once the model is settled.
struct Job<'a> {
    table: &'a Path,
    reading: table::Options,
    predict: Option<&'a Path>,
    out: Option<&'a Path>,
}

pub fn run(arguments: Arguments, options: &Options) -> Result<(), Failure> {
    if options.device == Device::Cuda {
        return Err(Failure::input(
            "the samplers run on the CPU; leave out --device cuda",
        ));
    }
    let job = Job {
        table: &arguments.table,
        reading: arguments.reading.into(),
        predict: arguments.predict.as_deref(),
        out: arguments.out.as_deref(),
    };
    if job.table == Path::new("-") && job.predict == Some(job.table) {
        return Err(Failure::input(
            "only one table can come from standard input",
        ));
    }
    let saved = job.table.is_dir();
    let (fit, predictions) = match saved {
        true if arguments.model != Model::default() => {
            return Err(Failure::input(format!(
                "{} is a folder; give a table to fit, or leave out the model's options to use a saved fit",
                job.table.display()
            )));
        }
        true => job.reopen()?,
        false => job.fit(arguments.model, options.seed)?,
    };

    if options.json {
        let mut json = fit.to_json();
        if let Some(predictions) = &predictions {
            json["predictions"] = serde_json::json!(predictions);
        }
        shared::print(json)?;
    } else {
        match (&predictions, saved) {
            (None, _) => shared::print(&fit)?,
            (Some(predictions), true) => shared::print(predictions)?,
            (Some(predictions), false) => shared::print(format_args!("{fit}\n\n{predictions}"))?,
        }
    }
    fit.record()
        .distrust
        .clone()
        .map_or(Ok(()), |why| Err(Failure::Untrusted(why)))
}

impl Job<'_> {
    fn fit(&self, model: Model, seed: u64) -> Result<(Fit, Option<Predictions>), Failure> {
        let Some(response) = model.response else {
            return Err(Failure::input(
                "name the column to explain with --response NAME",
            ));
        };
        let sampler = sample::Settings {
            method: model.method,
            seed,
            ..Default::default()
        };
        let settings = Settings {
            response,
            drop: model.drop,
            keep: model.keep,
            categorical: model.categorical,
            standardized: model.standardized,
            table: self.reading.clone(),
            model: lasso::Settings {
                family: model.family,
                lambda: model.lambda,
                sigma: model.sigma,
                sampler,
            },
        };
        // Whatever can be refused is refused before the sampler starts.
        if let Some(out) = self.out {
            regression::check_folder(out, self.predict.is_some())?;
        }
        let source = Source::open(self.table, &self.reading).map_err(Failure::input)?;
        let design = Design::new(source, &settings)?;
        design.notes().iter().for_each(shared::note);
        let new_rows = self.new_rows(design.encoding())?;

        let mut watch = Watch::start();
        let fit = design.fit(&mut watch)?;
        fit.record().notes[design.notes().len()..]
            .iter()
            .for_each(shared::note);
        drop(design);
        let predictions = new_rows
            .map(|rows| fit.predict(&rows, &mut watch))
            .transpose()?;
        if let Some(out) = self.out {
            fit.save(out, predictions.as_ref(), &mut watch)?;
        }
        Ok((fit, predictions))
    }

    fn reopen(&self) -> Result<(Fit, Option<Predictions>), Failure> {
        let fit = Fit::open(self.table)?;
        let new_rows = self.new_rows(&fit.record().encoding)?;
        let mut watch = Watch::start();
        let predictions = new_rows
            .map(|rows| fit.predict(&rows, &mut watch))
            .transpose()?;
        match (self.out, &predictions) {
            (Some(out), Some(predictions)) => predictions.save(out, &mut watch)?,
            (Some(out), None) => fit.save(out, None, &mut watch)?,
            (None, _) => {}
        }
        Ok((fit, predictions))
    }

    fn new_rows(&self, encoding: &Encoding) -> Result<Option<NewRows>, Failure> {
        let rows = self
            .predict
            .map(|path| encoding.read(path, &self.reading))
            .transpose()?;
        rows.iter()
            .flat_map(|rows| &rows.notes)
            .for_each(shared::note);
        Ok(rows)
    }
}
