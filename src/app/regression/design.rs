//! From a table to the rows and predictors of a regression.

use super::encoding::Matrix;
use super::far::{self, Screened};
use super::observed::MOST_OBSERVED;
use super::roles::Roles;
use super::rows::complete_rows;
use super::{Encoding, Error, Fit, Observed, Prior, Record, Response, Settings, Term};
use crate::io::table::{Cells, Column, Limits, Source, Table};
use crate::math::monitor::Monitor;
use crate::solvers::lasso::{self, Family, MAX_PREDICTORS};
use rayon::prelude::*;
use serde_json::json;

/// A table made ready to fit: complete rows, with text turned into indicators.
#[derive(Debug)]
pub struct Design {
    settings: Settings,
    file: String,
    encoding: Encoding,
    response: Response,
    rows_dropped: usize,
    notes: Vec<String>,
    predictors: Matrix,
    values: Vec<f64>,
    /// The offset, the weights and the trials.
    per_row: [Option<Vec<f64>>; 3],
    lines: Vec<u32>,
}

impl Design {
    /// Reads the columns that `settings` choose, and checks that they make sense as predictors.
    pub fn new(source: Source, settings: &Settings) -> Result<Self, Error> {
        Self::with_all_faults(|faults| {
            Self::screened(Roles::read(source, settings, faults)?, settings, faults)
        })
    }

    /// As [`Self::new`], for columns that are in memory. Categories must be text already.
    pub fn from_table(table: Table, settings: &Settings) -> Result<Self, Error> {
        Self::with_all_faults(|faults| {
            Self::screened(Roles::choose(table, settings)?, settings, faults)
        })
    }

    /// Fails with every fault that `build` went past. An error that stops it after those may only
    /// follow from them, and is not reported.
    fn with_all_faults(
        build: impl FnOnce(&mut Vec<Error>) -> Result<Self, Error>,
    ) -> Result<Self, Error> {
        let mut faults = Vec::new();
        let design = build(&mut faults);
        Error::unless_none(faults).and(design)
    }

    /// From numeric columns that are used as they are: no row or column is left out or doubted.
    pub fn from_arrays(table: Table, settings: &Settings) -> Result<Self, Error> {
        let roles = Roles::choose(table, settings)?;
        let rows = Vec::from_iter(0..roles.table.rows());
        let response = Response {
            name: roles.response.name.clone(),
            levels: None,
        };
        let values = picked(&roles.response, &rows);
        Self::encoded(roles, &rows, (response, values), false, settings)
    }

    fn screened(
        mut roles: Roles,
        settings: &Settings,
        faults: &mut Vec<Error>,
    ) -> Result<Self, Error> {
        let rows = complete_rows(&mut roles, faults)?;
        let Roles {
            table,
            response: target,
            per_row,
            insisted,
            ..
        } = &mut roles;
        let (family, trials) = (
            settings.model.family,
            per_row[2].as_ref().map(|trials| picked(trials, &rows)),
        );
        let mut notes = std::mem::take(&mut table.notes);
        let response = Response::read(
            target,
            table,
            &rows,
            settings,
            trials.as_deref(),
            &mut notes,
        );
        let response = response.unwrap_or_else(|fault| {
            faults.push(fault);
            let name = target.name.clone();
            (Response { name, levels: None }, picked(target, &rows))
        });

        // The trials bound a logistic response, and a Student one is meant to have outliers.
        let own = (family != Family::Logistic).then_some((&*target, family == Family::Student));
        let others = table
            .columns
            .iter()
            .chain(&per_row[0])
            .map(|column| (column, false));
        let numeric = own
            .into_iter()
            .chain(others)
            .filter_map(|(column, is_robust)| match &column.cells {
                Cells::Numbers(values) if !insisted.contains(&column.name) => Some(Screened {
                    name: &column.name,
                    values,
                    is_robust,
                }),
                _ => None,
            });
        let lines: Vec<_> = rows.iter().map(|&row| table.lines[row]).collect();
        let numeric: Vec<_> = numeric.collect();
        match far::screen(&table.name, &numeric, &rows, &lines, &response.1) {
            Ok(borne) => notes.extend(borne),
            Err(fault) => faults.push(fault),
        }
        table.notes = notes;
        Self::encoded(roles, &rows, response, true, settings)
    }

    /// With `limited`, new rows are held to the range of the columns that the user has not insisted on.
    fn encoded(
        roles: Roles,
        rows: &[usize],
        (response, values): (Response, Vec<f64>),
        limited: bool,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let Roles {
            table,
            per_row,
            insisted,
            unpenalized,
            ..
        } = roles;
        let term = |column: &Column| {
            let mut term = Term::of(column, rows);
            let has_levels = term.levels.as_ref().is_some_and(|levels| levels.len() > 2);
            if unpenalized.contains(&column.name) {
                term.prior = Prior::Flat;
            } else if has_levels && settings.model.lambda != Some(0.0) {
                term.prior = Prior::Pooled;
            }
            if limited && term.levels.is_none() && !insisted.contains(&column.name) {
                term.limits = Limits::of(&picked(column, rows));
            }
            term
        };
        let encoding = Encoding {
            terms: table.columns.par_iter().map(term).collect(),
            offset: per_row[0].as_ref().map(term),
            trials: per_row[2].as_ref().map(|column| Term::of(column, rows)),
            missing: settings.table.missing.clone(),
        };
        let (file, predictors) = (table.name.clone(), encoding.width());
        if predictors > MAX_PREDICTORS {
            return Err(Error::TooManyPredictors { file, predictors });
        }
        Ok(Self {
            predictors: encoding.matrix(&table.columns, rows, &file, &table.lines)?,
            lines: rows.iter().map(|&row| table.lines[row]).collect(),
            per_row: per_row.map(|column| Some(picked(&column?, rows))),
            rows_dropped: table.rows() - rows.len(),
            notes: table.notes,
            settings: settings.clone(),
            file,
            encoding,
            response,
            values,
        })
    }

    /// How the columns became predictors.
    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// The predictors in the table's units, row after row.
    pub fn predictors(&self) -> &[f64] {
        &self.predictors
    }

    /// The response in each row.
    pub fn response(&self) -> &[f64] {
        &self.values
    }

    /// What was left out, inferred or doubted, to be shown to the user.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Samples the posterior.
    pub fn fit(&self, monitor: &mut dyn Monitor) -> Result<Fit, Error> {
        let (encoding, mut names) = (&self.encoding, self.encoding.names());
        let with = |prior| {
            encoding
                .spans()
                .filter(move |(term, _)| term.prior == prior)
                .map(|(_, span)| span)
        };
        let [offset, weights, trials] = self.per_row.each_ref().map(Option::as_deref);
        let terms = lasso::Terms {
            factors: &with(Prior::Pooled).collect::<Vec<_>>(),
            unpenalized: &with(Prior::Flat).flatten().collect::<Vec<_>>(),
            offset,
            weights,
            trials,
            names: &names,
        };
        let fit = match lasso::fit_with(
            &self.predictors,
            names.len(),
            &self.values,
            &terms,
            &self.settings.model,
            monitor,
        ) {
            Err(lasso::Error::Predictor { row, column })
                if !self.predictors[row * names.len() + column].is_nan() =>
            {
                let (file, line) = (self.file.clone(), self.lines[row]);
                return Err(Error::Overflow {
                    file,
                    line,
                    column: names.swap_remove(column),
                });
            }
            result => result?,
        };
        let is_small =
            self.values.len() <= MOST_OBSERVED.0 && self.predictors.len() <= MOST_OBSERVED.1;
        let observed = is_small.then(|| Observed {
            response: self.values.clone(),
            predictors: self.predictors.to_vec(),
            per_row: self.per_row.clone(),
        });
        let (record, draws) = self.recorded(fit);
        Ok(Fit::new(record, draws, observed))
    }

    fn recorded(&self, fit: lasso::Fit) -> (Record, Vec<f64>) {
        let (settings, means, sds) = (&self.settings, fit.means.clone(), fit.sds.clone());
        let posterior = if settings.standardized {
            fit.standardized
        } else {
            fit.into_table_units()
        };
        let record = Record {
            version: env!("CARGO_PKG_VERSION").into(),
            table: self.file.clone(),
            response: self.response.clone(),
            family: settings.model.family,
            lambda: settings.model.lambda,
            sigma: settings.model.sigma,
            seed: settings.model.sampler.seed,
            settings: json!({
                "sampler": settings.model.sampler,
                "drop": settings.drop,
                "keep": settings.keep,
            "weights": settings.weights,
                "categorical": settings.categorical,
                "separator": settings.table.separator.map(char::from),
                "decimal": settings.table.decimal,
                "keep_totals": settings.table.keep_totals,
            }),
            encoding: self.encoding.clone(),
            means,
            sds,
            standardized: settings.standardized,
            rows_used: self.values.len(),
            rows_dropped: self.rows_dropped,
            route: posterior.route.to_string(),
            distrust: posterior
                .distrust
                .map(|why| format!("{}; {}", why.reason, why.remedy)),
            evaluations: posterior.evaluations,
            diagnostics: json!(posterior.diagnostics),
            chains: posterior.chains,
            notes: self.notes.iter().cloned().chain(posterior.notes).collect(),
        };
        (record, posterior.draws)
    }
}

/// The numbers in these `rows`, or the places of their levels.
fn picked(column: &Column, rows: &[usize]) -> Vec<f64> {
    let value = |&row: &usize| match &column.cells {
        Cells::Numbers(values) => values[row],
        Cells::Text { codes, .. } => codes[row].map_or(f64::NAN, f64::from),
    };
    rows.iter().map(value).collect()
}
