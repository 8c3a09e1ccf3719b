//! Rows of totals or averages, which spreadsheets leave in and around a table and which read as data.

use super::cell;
use super::rows::Body;
use super::{Cells, Column, Problem};
use rayon::prelude::*;

/// Rows at the foot of the table that are examined, besides the first.
const FOOT: usize = 3;
/// The share by which a sum may be off, since cells may have been rounded after it was taken.
const ROUNDING: f64 = 1e-3;
const TOTAL_WORDS: [&str; 4] = ["total", "sum", "gesamt", "somme"];
const MEAN_WORDS: [&str; 6] = [
    "average",
    "avg",
    "mean",
    "mittelwert",
    "moyenne",
    "promedio",
];

/// A summary of some cells of a column.
#[derive(Clone, Copy, Default)]
struct Summary {
    count: f64,
    sum: f64,
    largest: f64,
}

impl Summary {
    fn with(self, values: &[f64]) -> Self {
        let present = values.iter().filter(|value| !value.is_nan());
        present.fold(self, |so_far, value| Self {
            count: so_far.count + 1.0,
            sum: so_far.sum + value,
            largest: so_far.largest.max(value.abs()),
        })
    }
}

/// The rows that sum or average the others, among the first and the last few, and the labelled
/// subtotals anywhere. Their numbers become missing.
pub fn take(columns: &mut [Column], lines: &[u32], last_line: u32, body: &Body) -> Vec<Problem> {
    let mut found = find(columns, lines, last_line, body);
    found.extend(subtotals(columns).into_iter().map(|row| (row, "subtotals")));
    found.sort_by_key(|&(row, _)| row);
    found.dedup_by_key(|&mut (row, _)| row);
    for column in columns {
        if let Cells::Numbers(values) = &mut column.cells {
            found.iter().for_each(|&(row, _)| values[row] = f64::NAN);
        }
    }
    let problem = |(row, what): (usize, _)| Problem::TotalsRow {
        line: lines[row],
        what,
    };
    found.into_iter().map(problem).collect()
}

/// The rows that a text column labels as totals, if in some column most of them sum the run of rows
/// before them, or most the run after them.
fn subtotals(columns: &[Column]) -> Vec<usize> {
    let labelled = columns.iter().filter_map(|column| {
        let Cells::Text { levels, codes } = &column.cells else {
            return None;
        };
        let names_total = |level: &String| mentions(level, &TOTAL_WORDS);
        let totals: Vec<bool> = levels.iter().map(names_total).collect();
        let is_total = |row: &usize| codes[*row].is_some_and(|code| totals[code as usize]);
        (totals.contains(&true)).then(|| Vec::from_iter((0..codes.len()).filter(is_total)))
    });
    let mut found = labelled.filter(|rows| {
        columns.iter().any(|column| match &column.cells {
            Cells::Numbers(values) => sum_their_runs(rows, values),
            Cells::Text { .. } => false,
        })
    });
    found.next().unwrap_or_default()
}

/// Whether most of these rows, and at least two, hold the sum of the run on one side of them.
fn sum_their_runs(rows: &[usize], values: &[f64]) -> bool {
    let starts = [0].into_iter().chain(rows.iter().map(|row| row + 1));
    let ends = rows.iter().copied().chain([values.len()]);
    let summary = |(start, end): (usize, usize)| Summary::default().with(&values[start..end]);
    let runs: Vec<_> = starts.zip(ends).map(summary).collect();
    let is_sum = |&(&row, run): &(&usize, &Summary)| {
        run.sum.abs() > run.largest && (values[row] - run.sum).abs() <= ROUNDING * run.sum.abs()
    };
    [&runs[..], &runs[1..]].into_iter().any(|runs| {
        let sums = rows.iter().zip(runs).filter(is_sum).count();
        sums > 1 && 2 * sums > rows.len()
    })
}

fn mentions(label: &str, words: &[&str]) -> bool {
    let label = label.to_lowercase();
    words.iter().any(|word| label.contains(word))
}

/// Each row at the head or foot that sums or averages the others, and what it holds.
fn find(
    columns: &[Column],
    lines: &[u32],
    last_line: u32,
    body: &Body,
) -> Vec<(usize, &'static str)> {
    let (rows, mut found) = (lines.len(), Vec::new());
    if rows < 5 {
        return found;
    }
    let foot = (rows - FOOT).max(4);
    let numeric = || {
        columns.par_iter().filter_map(|column| match &column.cells {
            Cells::Numbers(values) => Some(values),
            Cells::Text { .. } => None,
        })
    };
    for row in (foot..rows).chain([0]) {
        let record = match row {
            0 => body.row_on(lines[0]),
            _ => body.row_near_end(lines[row], last_line),
        };
        let labelled = |words: &[&str]| {
            (record.iter()).any(|cell| mentions(&cell::label(cell::trim(cell)), words))
        };
        let towers = |values: &Vec<f64>| {
            let height = values[row].abs();
            height > 0.0 && !values[1..foot].iter().any(|value| value.abs() >= height)
        };
        if !labelled(&MEAN_WORDS) && !numeric().any(towers) {
            continue;
        }
        let numeric: Vec<_> = numeric()
            .map(|values| (values, Summary::default().with(&values[1..foot])))
            .collect();
        let (mut telling, mut sums, mut filled, mut means) = (0, 0, 0, 0);
        for (values, middle) in numeric.iter().filter(|(values, _)| !values[row].is_nan()) {
            let others = match row {
                0 => middle.with(&values[foot..]),
                _ => middle.with(&values[..1]).with(&values[foot..row]),
            };
            let near =
                |target: f64, share: f64| (values[row] - target).abs() <= share * target.abs();
            // A sum no larger than its terms is matched by chance too often.
            if others.sum.abs() > 1.5 * others.largest && others.count >= 4.0 {
                telling += 1;
                sums += usize::from(near(others.sum, ROUNDING));
            }
            filled += 1;
            means += usize::from(near(others.sum / others.count, 1e-2));
        }
        let what = if (sums > 1 && 2 * sums > telling)
            || (sums > 0 && (sums == filled || labelled(&TOTAL_WORDS)))
        {
            "totals"
        } else if means > 1 && 4 * means >= 3 * filled && labelled(&MEAN_WORDS) {
            "averages"
        } else {
            continue;
        };
        found.push((row, what));
    }
    found
}
