//! `wasserflow sample`

use super::store::{FILES, KIND, PREDICTIONS};
use super::{Design, Encoding, Fit, NewRows, Predictions, Settings};
use crate::app::driver::{Done, Driver, Reading};
use crate::app::{Error, Outcome};
use crate::io::folder::{self, Files};
use crate::io::table;
use crate::solvers::Distrust;
use crate::solvers::lasso::{self, Family};
use crate::solvers::sample::{self, Method};
use clap::ValueHint;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  wasserflow sample examples/diabetes.csv --response y
  wasserflow sample trial.csv --response cured --family logistic --drop id --out fit
  wasserflow sample claims.csv --response n --family negative-binomial --offset log_years
  wasserflow sample fit --predict new.csv";

/// Fit a Bayesian lasso to a table, or predict from a saved fit
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Job {
    /// A table (CSV or the like, gzipped or not; - for standard input), or the folder of a saved fit
    #[arg(value_hint = ValueHint::AnyPath)]
    table: PathBuf,
    /// Give means and 90% predictive intervals for the rows of this table
    #[arg(long, value_name = "NEW", value_hint = ValueHint::FilePath)]
    predict: Option<PathBuf>,
    /// Save the summary, the draws (CSV and Zarr), a plot, the fit and any predictions here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// Columns to use as they are, although they look like identifiers, dates or mistakes
    #[arg(long, value_name = "A,B")]
    keep: Vec<String>,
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
    /// The noise level of a gaussian or student response [default: inferred]
    #[arg(long, value_name = "S", allow_negative_numbers = true)]
    sigma: Option<f64>,
    /// Columns to leave out
    #[arg(long, value_name = "A,B")]
    drop: Vec<String>,
    /// Columns whose coefficients are not shrunk, such as a treatment
    #[arg(long, value_name = "A,B")]
    unpenalized: Vec<String>,
    /// A column to add to the linear predictor, such as the log of an exposure
    #[arg(long, value_name = "NAME")]
    offset: Option<String>,
    /// A column that says how many rows each row counts as
    #[arg(long, value_name = "NAME")]
    weights: Option<String>,
    /// A column of trials, among which a logistic response counts the events
    #[arg(long, value_name = "NAME")]
    trials: Option<String>,
    /// The value of a logistic response whose probability is modelled [default: the one that sorts last]
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    event: Option<String>,
    /// Columns whose values are categories, even if they are numbers
    #[arg(long, value_name = "A,B")]
    categorical: Vec<String>,
    /// Report coefficients per sd of each predictor
    #[arg(long)]
    standardized: bool,
    /// How to sample
    #[arg(long, value_enum, default_value_t)]
    method: Method,
    /// The accuracy wanted of each mean, in posterior sds; the time goes as its inverse square [default: 0.05]
    #[arg(long, value_name = "SDS", allow_negative_numbers = true)]
    precision: Option<f64>,
    /// Stop sampling after about this long; the fit is untrusted unless it has reached the precision
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    time_limit: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let limit = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (limit.filter(|limit| !limit.is_zero())).ok_or("give a positive number of seconds")
}

impl From<super::Error> for Error {
    fn from(error: super::Error) -> Self {
        match error {
            super::Error::Cancelled(cancelled) => cancelled.into(),
            super::Error::Model(lasso::Error::Memory(cause)) => cause.into(),
            super::Error::Folder(cause) => cause.into(),
            other => Self::input(other),
        }
    }
}

impl Job {
    pub(in crate::app) fn run(mut self, driver: &mut Driver<'_>) -> Done {
        driver.on_cpu("the samplers run")?;
        let (model, reading) = (std::mem::take(&mut self.model), self.reading.clone().into());
        if !self.table.is_dir() {
            return self.fit(model, reading, driver);
        } else if model != Model::default() {
            return Err(Error::input(format_args!(
                "{} is a folder; give a table to fit, or leave out the model's options to use a saved fit",
                self.table.display()
            )));
        }
        let fit = Fit::open(&self.table)?;
        let rows = self.new_rows(&fit.record().encoding, &reading, driver)?;
        driver.claim(self.out.as_deref(), KIND, &[])?;
        Ok(match rows {
            Some(rows) => Box::new(Predicted(fit.predict(&rows, driver)?, fit)),
            None => Box::new(fit),
        })
    }

    fn fit(&self, model: Model, reading: table::Options, driver: &mut Driver<'_>) -> Done {
        let Some(response) = model.response else {
            return Err(Error::input(
                "name the column to explain with --response NAME",
            ));
        };
        let sampler = sample::Settings {
            method: model.method,
            seed: driver.options.seed,
            precision: model.precision.unwrap_or(sample::Settings::PRECISION),
            time_limit: model.time_limit,
            ..Default::default()
        };
        let settings = Settings {
            response,
            drop: model.drop,
            keep: self.keep.clone(),
            unpenalized: model.unpenalized,
            offset: model.offset,
            weights: model.weights,
            trials: model.trials,
            event: model.event,
            categorical: model.categorical,
            standardized: model.standardized,
            table: reading,
            model: lasso::Settings {
                family: model.family,
                lambda: model.lambda,
                sigma: model.sigma,
                sampler,
            },
        };
        // Whatever can be refused is refused before the sampler starts.
        let files: Vec<_> = (self.predict.iter().map(|_| PREDICTIONS))
            .chain(FILES)
            .collect();
        driver.claim(self.out.as_deref(), KIND, &files)?;
        let design = Design::new(driver.table(&self.table, &settings.table)?, &settings)?;
        driver.notes(design.notes());
        let rows = self.new_rows(design.encoding(), &settings.table, driver)?;

        let fit = design.fit(driver)?;
        driver.notes(&fit.record().notes[design.notes().len()..]);
        drop(design);
        let predictions = rows.map(|rows| Ok(fit.predict(&rows, driver)?));
        driver.join(fit, predictions, false)
    }

    fn new_rows(
        &self,
        encoding: &Encoding,
        reading: &table::Options,
        driver: &mut Driver<'_>,
    ) -> Result<Option<NewRows>, Error> {
        let Some(path) = &self.predict else {
            return Ok(None);
        };
        driver.take(path)?;
        let rows = encoding.keeping(&self.keep).read(path, reading)?;
        driver.notes(&rows.notes);
        Ok(Some(rows))
    }
}

/// The predictions of a saved fit, which are as trusted as it is.
struct Predicted(Predictions, Fit);

impl fmt::Display for Predicted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Outcome for Predicted {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn fields(&self) -> serde_json::Value {
        let mut fields = self.1.fields();
        fields["predictions"] = serde_json::json!(self.0);
        fields
    }

    fn verdict(&self) -> Option<Distrust> {
        self.1.verdict()
    }

    fn files(&self, files: &mut dyn Files) -> Result<(), folder::Error> {
        self.0.files(files)
    }

    fn run(&self) -> Option<&dyn Outcome> {
        None
    }
}
