//! Which columns of a table are read, and the part that each plays.

use super::{Error, MAX_PREDICTORS, Settings};
use crate::io::table::{self, Cells, Column, Kind, Source, Table};
use std::collections::HashSet;

/// A table's columns, by their part in the model.
pub struct Roles {
    /// The rows' lines and the reader's notes, with the predictors as its columns.
    pub table: Table,
    pub response: Column,
    /// The offset, the weights and the trials.
    pub per_row: [Option<Column>; 3],
    /// The columns that are used whatever they look like.
    pub insisted: HashSet<String>,
    pub unpenalized: HashSet<String>,
}

/// The options that name those three columns.
pub const PER_ROW: [&str; 3] = ["offset", "weights", "trials"];

impl Settings {
    fn per_row(&self) -> [Option<&String>; 3] {
        [&self.offset, &self.weights, &self.trials].map(Option::as_ref)
    }
}

impl Roles {
    /// Reads the columns that `settings` choose. The problems that it can read past go to `faults`.
    pub fn read(
        source: Source,
        settings: &Settings,
        faults: &mut Vec<Error>,
    ) -> Result<Self, Error> {
        let response = source.find(&settings.response)?;
        let dropped = source.find_all(&settings.drop)?;
        let categorical = source.find_all(&settings.categorical)?;
        let names = source.names();
        let named = |list: &[String]| -> Result<HashSet<_>, table::Error> {
            Ok(source
                .find_all(list)?
                .iter()
                .map(|&at| names[at].clone())
                .collect())
        };
        let insisted = &named(&settings.keep)? | &named(&settings.categorical)?;
        let unpenalized = named(&settings.unpenalized)?;
        if dropped.contains(&response) {
            return Err(Error::ResponseDropped(names[response].clone()));
        }
        if !source.is_named(response) {
            let (file, column) = (source.name().into(), names[response].clone());
            let fault = "has no name in the header; give it one".into();
            return Err(Error::Response {
                file,
                column,
                fault,
            });
        }
        let per_row = settings
            .per_row()
            .into_iter()
            .flatten()
            .map(|name| source.find(name));
        let per_row = per_row.collect::<Result<Vec<_>, _>>()?;
        let is_used =
            |at: &usize| *at != response && (!dropped.contains(at) || per_row.contains(at));
        let kind = |at| match at {
            _ if per_row.contains(&at) => Kind::Numbers,
            _ if categorical.contains(&at) => Kind::Text,
            _ => Kind::Inferred,
        };
        let wanted: Vec<_> = [response]
            .into_iter()
            .chain((0..names.len()).filter(is_used))
            .map(|at| (at, kind(at)))
            .collect();
        let predictors = wanted[1..]
            .iter()
            .filter(|(at, _)| source.is_named(*at) && !per_row.contains(at))
            .count();
        if predictors > MAX_PREDICTORS {
            return Err(Error::TooManyPredictors {
                file: source.name().into(),
                predictors,
            });
        }
        let (table, error) = source.read_past_problems(&wanted)?;
        faults.extend(error.map(Error::from));
        Self::new(table, settings, insisted, unpenalized)
    }

    /// [`Self::read`], from columns that are in memory.
    pub fn choose(mut table: Table, settings: &Settings) -> Result<Self, Error> {
        let find = |name: &String| table.column(name).map(|column| column.name.clone());
        let all = |names: &[String]| names.iter().map(find).collect::<Result<HashSet<_>, _>>();
        let (response, dropped) = (find(&settings.response)?, all(&settings.drop)?);
        let insisted = &all(&settings.keep)? | &all(&settings.categorical)?;
        let unpenalized = all(&settings.unpenalized)?;
        if dropped.contains(&response) {
            return Err(Error::ResponseDropped(response));
        }
        table
            .columns
            .retain(|column| !dropped.contains(&column.name));
        table.columns.sort_by_key(|column| column.name != response);
        Self::new(table, settings, insisted, unpenalized)
    }

    /// From a table whose first column is the response.
    fn new(
        mut table: Table,
        settings: &Settings,
        insisted: HashSet<String>,
        unpenalized: HashSet<String>,
    ) -> Result<Self, Error> {
        let mut per_row = [None, None, None];
        for ((slot, name), option) in per_row.iter_mut().zip(settings.per_row()).zip(PER_ROW) {
            let Some(name) = name else { continue };
            let column = table.column(name)?;
            let reason = match column.cells {
                _ if column.name == table.columns[0].name => "is the response",
                Cells::Text { .. } => "holds text",
                Cells::Numbers(_) => {
                    *slot = Some(column.clone());
                    continue;
                }
            };
            let (file, column) = (table.name.clone(), column.name.clone());
            return Err(Error::Role {
                file,
                column,
                fault: format!("{reason}, so it cannot be the {option}"),
            });
        }
        let response = table.columns.remove(0);
        table.columns.retain(|column| {
            !per_row
                .iter()
                .flatten()
                .any(|taken: &Column| taken.name == column.name)
        });
        if let Some(name) = unpenalized
            .iter()
            .filter(|&name| !table.columns.iter().any(|column| column.name == *name))
            .min()
        {
            let fault = "is not a predictor, so it cannot be unpenalized".into();
            return Err(Error::Role {
                file: table.name,
                column: name.clone(),
                fault,
            });
        }
        Ok(Self {
            table,
            response,
            per_row,
            insisted,
            unpenalized,
        })
    }
}
