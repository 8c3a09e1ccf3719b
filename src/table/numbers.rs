//! Reading columns as numbers, and settling each column's decimal mark.

use super::cell::{self, Cell, MissingMarks};
use super::rows::Body;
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
}

/// Why a column has no one decimal mark, with the rows that show it.
pub enum Doubt {
    Ambiguous(usize),
    Mixed { row: usize, against: Option<usize> },
}

impl Tally {
    #[inline]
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

    /// Whether some cell can only be read with this decimal mark.
    pub fn proves(&self, mark: Decimal) -> bool {
        self.proven[mark as usize].count > 0
    }

    /// The first row whose value grows a thousandfold once `mark` is known to be the decimal mark.
    pub fn first_with_thousands(&self, mark: Decimal) -> Option<usize> {
        let other = self.ambiguous[1 - mark as usize];
        (other.count > 0).then_some(other.first)
    }

    /// The column's decimal mark: the one `given`, the one its own cells prove, or the one that
    /// the `others` agree on.
    pub fn decimal(
        &self,
        given: Option<Decimal>,
        others: Option<Decimal>,
        separator: u8,
    ) -> Result<Decimal, Doubt> {
        let [point, comma] = self.proven;
        if let Some(mark) = given {
            let other = self.proven[1 - mark as usize];
            return match other.count {
                0 => Ok(mark),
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
            return Ok(mark);
        }
        let [point, comma] = self.ambiguous;
        // Three decimals throughout are common. Beside whole numbers, or where semicolons hint at
        // a decimal comma, the point may as well mark thousands.
        let suspect = separator == b';' || (separator != b',' && self.unmarked.count > 0);
        match (comma.count, point.count) {
            (1.., _) => Err(Doubt::Ambiguous(comma.first)),
            (0, 1..) if suspect => Err(Doubt::Ambiguous(point.first)),
            _ => Ok(Decimal::Point),
        }
    }
}

impl Seen {
    #[inline]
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

/// Reads the columns at these positions, each with its decimal mark if known. Also gives the
/// line of each row.
pub fn read(
    body: &Body,
    columns: &[(usize, Option<Decimal>)],
    missing: &MissingMarks,
) -> Result<(Vec<Parsed>, Vec<u32>), Problem> {
    // A piece keeps its rows whole, so that parsing writes to one place in memory.
    let start = || (Vec::new(), vec![Tally::default(); columns.len()], 0);
    let (mut whole, mut all_lines) = (vec![Parsed::default(); columns.len()], Vec::new());
    body.fold(
        start,
        |(values, tallies, row), record| {
            values.extend(columns.iter().zip(tallies).map(|(&(at, decimal), tally)| {
                let cell = missing.read(cell::trim(record.get(at).unwrap_or_default()), decimal);
                tally.add(cell, *row);
                cell.value(decimal)
            }));
            *row += 1;
        },
        |pieces| {
            const GROUP: usize = 8;
            whole
                .par_chunks_mut(GROUP)
                .enumerate()
                .for_each(|(group, parsed)| {
                    for ((values, tallies, _), _) in &pieces {
                        for (at, column) in (group * GROUP..).zip(parsed.iter_mut()) {
                            column.tally.extend(&tallies[at], column.values.len());
                            column
                                .values
                                .extend(values.chunks_exact(columns.len()).map(|row| row[at]));
                        }
                    }
                });
            all_lines.extend(pieces.iter().flat_map(|(_, lines)| lines));
        },
    )?;
    Ok((whole, all_lines))
}
