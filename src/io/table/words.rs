//! Finding the words that stand among a column's numbers.

use super::Problem;
use super::cell::{self, Cell, MissingMarks};
use super::error::LISTED;
use super::grid::Grid;
use super::rows::Body;

/// The most different words that are named in a column.
const EACH: usize = 3;

/// The first cell with some word.
#[derive(Clone)]
pub struct Word {
    pub row: usize,
    /// Its place among the columns that were searched.
    pub column: usize,
    /// Whether its row has other words in those columns, and no number.
    pub fills_row: bool,
    text: Vec<u8>,
}

/// Adds `word` to those `found`, unless it tells nothing new.
fn keep(found: &mut Vec<Word>, word: Word) {
    let alike = || {
        let is_alike =
            |other: &&Word| (other.column, other.fills_row) == (word.column, word.fills_row);
        found.iter().filter(is_alike)
    };
    if found.len() < 2 * LISTED
        && alike().count() < EACH
        && (word.fills_row || alike().all(|other| other.text != word.text))
    {
        found.push(word);
    }
}

/// The first few words in the columns at these positions, row by row.
pub fn find(body: &Body, columns: &[usize], missing: &MissingMarks) -> Result<Vec<Word>, Problem> {
    let fill = |(rows, found): &mut (usize, Vec<Word>), grid: &Grid| {
        (*rows, *found) = (grid.lines.len(), Vec::new());
        for row in 0..*rows {
            let text = |column: usize| cell::trim(grid.cell(row, columns[column]));
            let (mut words, mut has_number) = (Vec::new(), false);
            for column in 0..columns.len() {
                match missing.read(text(column), None) {
                    Cell::Text => words.push(column),
                    cell => has_number |= cell.is_number(),
                }
            }
            let fills_row = words.len() > 1 && !has_number;
            for column in words.into_iter().take(if fills_row { 1 } else { LISTED }) {
                let text = text(column).to_vec();
                keep(
                    found,
                    Word {
                        row,
                        column,
                        fills_row,
                        text,
                    },
                );
            }
        }
    };
    let (mut all, mut first) = (Vec::new(), 0);
    body.scan(fill, |pieces| {
        for (rows, found) in pieces {
            for word in found {
                keep(
                    &mut all,
                    Word {
                        row: first + word.row,
                        ..word.clone()
                    },
                );
            }
            first += rows;
        }
    })?;
    Ok(all)
}
