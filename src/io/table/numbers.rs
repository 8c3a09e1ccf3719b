//! Reading columns as numbers, and settling each column's decimal mark.

use super::cell::{self, Cell, MissingMarks};
use super::grid::Grid;
use super::rows::{Body, Scanned};
use super::{Decimal, Problem};
use rayon::prelude::*;

/// How often something was seen in a column, and the first row that had it.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub count: usize,
    pub first: usize,
}

/// What the cells of a column looked like. The pairs are indexed by [`Decimal`].
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub text: Seen,
    unmarked: Seen,
    proven: [Seen; 2],
    ambiguous: [Seen; 2],
    /// Whether a cell starts as `007` does.
    padded: bool,
}

/// Why a column has no one decimal mark, with the rows that show it.
pub enum Doubt {
    Ambiguous(usize),
    Mixed { row: usize, against: Option<usize> },
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, cell: Cell, row: usize) {
        let seen = match cell {
            Cell::Missing => return,
            Cell::Text => &mut self.text,
            Cell::Number(_, None) => &mut self.unmarked,
            Cell::Number(_, Some(mark)) => &mut self.proven[mark as usize],
            Cell::Ambiguous(_, mark) => &mut self.ambiguous[mark as usize],
        };
        seen.extend(
            Seen {
                count: 1,
                first: row,
            },
            0,
        );
    }

    fn extend(&mut self, later: &Self, offset: usize) {
        self.padded |= later.padded;
        self.text.extend(later.text, offset);
        self.unmarked.extend(later.unmarked, offset);
        for mark in 0..2 {
            self.proven[mark].extend(later.proven[mark], offset);
            self.ambiguous[mark].extend(later.ambiguous[mark], offset);
        }
    }

    /// How many cells are numbers.
    pub fn numbers(&self) -> usize {
        let marked = self.proven.iter().chain(&self.ambiguous);
        self.unmarked.count + marked.map(|seen| seen.count).sum::<usize>()
    }

    /// Whether the numbers are whole and some have a leading zero, as postal codes do.
    pub fn has_codes(&self) -> bool {
        self.padded && self.unmarked.count == self.numbers()
    }

    /// Whether some cell can only be read with this decimal mark.
    pub fn proves(&self, mark: Decimal) -> bool {
        self.proven[mark as usize].count > 0
    }

    /// The first row that can only be read with this decimal mark.
    pub fn first_to_prove(&self, mark: Decimal) -> Option<usize> {
        self.proves(mark)
            .then_some(self.proven[mark as usize].first)
    }

    /// The first row whose value grows a thousandfold once `mark` is known to be the decimal mark.
    pub fn first_with_thousands(&self, mark: Decimal) -> Option<usize> {
        let other = self.ambiguous[1 - mark as usize];
        (other.count > 0).then_some(other.first)
    }

    /// The first row that reads both ways, unless another row settles it.
    pub fn first_in_doubt(&self) -> Option<usize> {
        let ambiguous = self.ambiguous.iter().filter(|seen| seen.count > 0);
        let first = ambiguous.map(|seen| seen.first).min();
        first.filter(|_| self.proven.iter().all(|seen| seen.count == 0))
    }

    /// The column's decimal mark: the one `given`, the one its own cells prove, or the one that
    /// the `others` agree on. `None` if nothing shows one and no cell needs one.
    pub fn decimal(
        &self,
        given: Option<Decimal>,
        others: Option<Decimal>,
        separator: u8,
    ) -> Result<Option<Decimal>, Doubt> {
        let [point, comma] = self.proven;
        if let Some(mark) = given {
            let other = self.proven[1 - mark as usize];
            return match other.count {
                0 => Ok(Some(mark)),
                _ => Err(Doubt::Mixed {
                    row: other.first,
                    against: None,
                }),
            };
        }
        let (mark, usual, rare) = match point.count >= comma.count {
            true => (Decimal::Point, point, comma),
            false => (Decimal::Comma, comma, point),
        };
        if rare.count > 0 {
            return Err(Doubt::Mixed {
                row: rare.first,
                against: Some(usual.first),
            });
        }
        if let Some(mark) = (usual.count > 0).then_some(mark).or(others) {
            return Ok(Some(mark));
        }
        let [point, comma] = self.ambiguous;
        // Three decimals throughout are common. Beside whole numbers, or where semicolons hint at
        // a decimal comma, the point may as well mark thousands.
        let suspect = separator == b';' || (separator != b',' && self.unmarked.count > 0);
        match (comma.count, point.count) {
            (1.., _) => Err(Doubt::Ambiguous(comma.first)),
            (0, 1..) if suspect => Err(Doubt::Ambiguous(point.first)),
            _ => Ok((point.count > 0).then_some(Decimal::Point)),
        }
    }
}

impl Seen {
    #[inline(always)]
    fn extend(&mut self, later: Self, offset: usize) {
        if self.count == 0 {
            self.first = later.first + offset;
        }
        self.count += later.count;
    }
}

/// A column read as numbers, with NaN for text.
#[derive(Clone, Default)]
pub struct Parsed {
    pub values: Vec<f64>,
    pub tally: Tally,
}

/// Reads the columns at these positions, each with its decimal mark if known.
pub fn read(
    body: &Body,
    columns: &[(usize, Option<Decimal>)],
    missing: &MissingMarks,
) -> Result<(Vec<Parsed>, Scanned), Problem> {
    let fill = |piece: &mut Vec<Parsed>, grid: &Grid| {
        piece.resize_with(columns.len(), Parsed::default);
        for (Parsed { values, tally }, &(at, decimal)) in piece.iter_mut().zip(columns) {
            *tally = Tally::default();
            values.resize(grid.lines.len(), 0.0);
            for (row, value) in values.iter_mut().enumerate() {
                let text = cell::trim(grid.cell(row, at));
                if let [first, second, ..] = *text {
                    tally.padded |= (first == b'0') & second.is_ascii_digit();
                }
                let cell = missing.read(text, decimal);
                tally.add(cell, row);
                *value = cell.value(decimal);
            }
        }
    };
    let mut whole = vec![Parsed::default(); columns.len()];
    let scanned = body.scan(fill, |pieces| {
        whole.par_iter_mut().enumerate().for_each(|(at, column)| {
            for piece in pieces {
                column.tally.extend(&piece[at].tally, column.values.len());
                column.values.extend_from_slice(&piece[at].values);
            }
        });
    })?;
    Ok((whole, scanned))
}
