//! The rows and columns that can be fitted.

use super::Error;
use super::error::some_of;
use super::roles::{PER_ROW, Roles};
use super::screen::{self, Finding};
use crate::io::table::{Cells, Column, Table};
use rayon::prelude::*;
use std::collections::HashSet;

/// The rows that have every cell and count for something. It leaves out constant predictors, and
/// those that would spoil the fit, which it adds to `faults`.
pub fn complete_rows(roles: &mut Roles, faults: &mut Vec<Error>) -> Result<Vec<usize>, Error> {
    let Roles {
        table,
        response: target,
        per_row,
        insisted,
        ..
    } = roles;
    let (file, mut notes) = (table.name.clone(), std::mem::take(&mut table.notes));
    let mut columns = std::mem::take(&mut table.columns);
    let counted = counted_rows(table, per_row)?;
    let uncounted = counted.iter().filter(|&&counted| !counted).count();
    if uncounted > 0 {
        notes.push(format!(
            "left out {uncounted} of {} rows for a weight or trials of 0",
            table.rows()
        ));
    }
    let needed: Vec<&Column> = per_row.iter().flatten().chain([&*target]).collect();
    let answered: Vec<_> = (0..table.rows())
        .filter(|&row| counted[row] && !needed.iter().any(|column| column.cells.is_missing(row)))
        .collect();
    if answered.is_empty() {
        return Err(Error::Response {
            file,
            column: target.name.clone(),
            fault: "has no values".into(),
        });
    }
    let mut constant = Vec::new();
    take_constant(&mut columns, &answered, &mut constant);

    let gaps: Vec<_> = columns
        .par_iter()
        .map(|column| gaps(&column.cells, &answered))
        .collect();
    let mut missing = vec![0_u32; table.rows()];
    gaps.iter().flatten().for_each(|&row| missing[row] += 1);
    let rows: Vec<_> = answered
        .iter()
        .copied()
        .filter(|&row| missing[row] == 0)
        .collect();

    let findings: Vec<_> = (columns.par_iter().zip(&gaps))
        .map(|(column, gaps)| {
            let alone = gaps.iter().filter(|&&row| missing[row] == 1).count();
            let sparse = (2 * gaps.len() > answered.len() || alone > rows.len()).then(|| {
                let (empty, all) = (gaps.len(), answered.len());
                Finding::Unusable(format!(
                    "is missing in {empty} of {all} rows, and would take them with it"
                ))
            });
            let finding = || sparse.or_else(|| screen::inspect(column, &table.lines));
            (!insisted.contains(&column.name)).then(finding).flatten()
        })
        .collect();
    let findings = columns.iter().zip(findings);
    let named = findings.filter_map(|(column, finding)| Some((&column.name, finding?)));
    match screen::judge(&file, named) {
        Ok(doubts) => notes.extend(doubts),
        Err(error) => {
            if let Error::Columns {
                columns: unusable, ..
            } = &error
            {
                let names: HashSet<_> = unusable.iter().map(|found| &found.column).collect();
                table.columns = columns
                    .into_iter()
                    .filter(|kept| !names.contains(&kept.name))
                    .collect();
            }
            faults.push(error);
            return complete_rows(roles, faults);
        }
    }

    let counts = columns
        .iter()
        .zip(&gaps)
        .map(|(column, gaps)| (&column.name, gaps.len()));
    let own = |column: &Column| {
        (0..table.rows())
            .filter(|&row| column.cells.is_missing(row))
            .count()
    };
    let blame = blame(counts.chain(needed.iter().map(|column| (&column.name, own(column)))));
    if rows.len() < 3 {
        return Err(Error::TooFewRows {
            file,
            complete: rows.len(),
            rows: table.rows(),
            help: blame,
        });
    }
    let rows_dropped = table.rows() - uncounted - rows.len();
    if rows_dropped > 0 {
        notes.push(format!(
            "left out {rows_dropped} of {} rows for a missing cell{blame}",
            table.rows()
        ));
    }
    take_constant(&mut columns, &rows, &mut constant);
    if !constant.is_empty() {
        notes.push(format!(
            "left out as constant or empty: {}",
            some_of(&constant)
        ));
    }
    (table.columns, table.notes) = (columns, notes);
    Ok(rows)
}

/// The rows whose weight and trials are not zero. Fails on a value that they cannot have.
fn counted_rows(table: &Table, per_row: &[Option<Column>; 3]) -> Result<Vec<bool>, Error> {
    let mut counted = vec![true; table.rows()];
    for (column, option) in per_row.iter().zip(PER_ROW).skip(1) {
        let Some(Column {
            name,
            cells: Cells::Numbers(values),
            ..
        }) = column
        else {
            continue;
        };
        let is_bad = |value: &f64| *value < 0.0 || (option == "trials" && value.fract() > 0.0);
        if let Some(row) = values.iter().position(is_bad) {
            let fault = format!(
                "is {} on line {}, which the {option} cannot be",
                values[row], table.lines[row]
            );
            return Err(Error::Role {
                file: table.name.clone(),
                column: name.clone(),
                fault,
            });
        }
        counted
            .iter_mut()
            .zip(values)
            .for_each(|(counted, &value)| *counted &= value != 0.0);
    }
    Ok(counted)
}

/// Those of `rows` that have no value.
fn gaps(cells: &Cells, rows: &[usize]) -> Vec<usize> {
    match cells {
        // Most columns have none, which a loop with no early exit tells at the speed of memory.
        Cells::Numbers(values) if !values.iter().fold(false, |any, value| any | value.is_nan()) => {
            Vec::new()
        }
        _ => rows
            .iter()
            .copied()
            .filter(|&row| cells.is_missing(row))
            .collect(),
    }
}

/// Removes the columns that do not vary in these `rows`, and adds their names to `names`.
fn take_constant(columns: &mut Vec<Column>, rows: &[usize], names: &mut Vec<String>) {
    let constant = columns.extract_if(.., |column| {
        screen::is_constant(&column.cells, rows.iter().copied())
    });
    names.extend(constant.map(|column| column.name));
}

/// The columns with the most missing cells, as the end of a sentence.
fn blame<'a>(counts: impl Iterator<Item = (&'a String, usize)>) -> String {
    let mut counts: Vec<_> = counts.filter(|&(_, count)| count > 0).collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let worst: Vec<_> = counts
        .iter()
        .take(4)
        .map(|(name, count)| format!("{count} in {name:?}"))
        .collect();
    match counts.len() {
        0 => String::new(),
        1..=4 => format!(" ({})", worst.join(", ")),
        _ => format!(" ({}, …)", worst.join(", ")),
    }
}
