//! The decisions that need a whole column: numbers or text, and which decimal mark.

use super::cell::{self, Cell, MissingMarks};
use super::numbers::{self, Doubt, Parsed};
use super::rows::Body;
use super::{Cells, Decimal, Kind, Problem, levels, words};
use std::collections::HashSet;

/// Where codes are kept, a column of numbers and words holds text if it has at most this many
/// different values, which repeat, or at least this many different words.
const FEW_LEVELS: usize = 20;

/// A table part-way through being read.
pub struct Reading<'a> {
    pub names: &'a [String],
    pub unnamed: &'a [bool],
    pub missing: &'a MissingMarks,
    pub decimal: Option<Decimal>,
    pub earlier: Option<&'a [Option<Decimal>]>,
    pub may_follow: &'a (dyn Fn(Option<Decimal>) -> bool + Sync),
    pub wanted: &'a [(usize, Kind)],
    pub body: Body<'a>,
    pub lines: Vec<u32>,
    pub notes: Vec<String>,
    /// What is wrong so far. The cells at fault are read as missing.
    pub problems: Vec<Problem>,
    /// Whether a column that may hold codes is read as text.
    pub keeps_codes: bool,
    /// Each wanted column's decimal mark, once settled.
    pub decimals: Vec<Option<Decimal>>,
}

impl Reading<'_> {
    /// The line, the column's name and the cell's text, for a message.
    fn cite(&self, at: usize, row: usize) -> (u32, String, String) {
        let record = self.body.row_on(self.lines[row]);
        let value = crate::math::text::excerpt(cell::trim(record.get(at).unwrap_or_default()));
        (self.lines[row], self.names[at].clone(), value)
    }

    /// The cells of each wanted column, given its reading as numbers.
    pub fn settle(&mut self, mut parsed: Vec<Parsed>) -> Result<Vec<Cells>, Problem> {
        let may_be_text = |&k: &usize| {
            let tally = &parsed[k].tally;
            match self.wanted[k].1 {
                Kind::Inferred if self.keeps_codes => tally.text.count > 0 || tally.has_codes(),
                Kind::Inferred => tally.numbers() < tally.text.count,
                kind => kind == Kind::Text,
            }
        };
        let candidates: Vec<_> = (0..parsed.len()).filter(may_be_text).collect();
        let positions: Vec<_> = candidates.iter().map(|&k| self.wanted[k].0).collect();
        let mut texts = vec![None; parsed.len()];
        for (k, text) in
            (candidates.into_iter()).zip(levels::read(&self.body, &positions, self.missing)?)
        {
            if self.is_text(k, &parsed[k], &text) {
                (texts[k], parsed[k].values) = (Some(text), Vec::new());
            }
        }
        let numeric: Vec<_> = (0..parsed.len()).filter(|&k| texts[k].is_none()).collect();
        self.check_for_words(&numeric, &parsed)?;
        self.settle_decimals(&numeric, &mut parsed)?;
        let cells = texts.into_iter().zip(parsed);
        Ok(cells
            .map(|(text, column)| text.unwrap_or(Cells::Numbers(column.values)))
            .collect())
    }

    /// Whether a column that may be `text` is. One of many numbers and a word is numeric, however
    /// often the word comes.
    fn is_text(&mut self, k: usize, Parsed { tally, .. }: &Parsed, text: &Cells) -> bool {
        let ((at, Kind::Inferred), Cells::Text { levels, .. }) = (self.wanted[k], text) else {
            return true;
        };
        let is_word = |level: &&String| !Cell::of(level.as_bytes()).is_number();
        let words = levels.iter().filter(is_word).count();
        if tally.numbers() < tally.text.count && 2 * words > levels.len() {
            return true;
        }
        let repeats = levels.len() <= FEW_LEVELS.min(self.lines.len() / 2);
        let is_mixed = words > 0 && (repeats || words >= FEW_LEVELS);
        let has_codes = self.keeps_codes && (is_mixed || (words == 0 && tally.has_codes()));
        if has_codes {
            let is_padded = |level: &&String| level.len() > 1 && level.starts_with('0');
            let example = levels
                .iter()
                .find(is_word)
                .or(levels.iter().find(is_padded));
            self.notes.push(format!(
                "column {:?} is read as text, since it has {:?} among its numbers",
                self.names[at],
                example.map_or("", String::as_str)
            ));
        }
        has_codes
    }

    /// Records the words in these columns.
    fn check_for_words(&mut self, numeric: &[usize], parsed: &[Parsed]) -> Result<(), Problem> {
        if numeric.iter().all(|&k| parsed[k].tally.text.count == 0) {
            return Ok(());
        }
        let positions: Vec<_> = numeric.iter().map(|&k| self.wanted[k].0).collect();
        for word in words::find(&self.body, &positions, self.missing)? {
            let k = numeric[word.column];
            let (line, column, value) = self.cite(self.wanted[k].0, word.row);
            self.problems.push(match word.fills_row {
                true => Problem::RowOfText {
                    line,
                    column,
                    value,
                },
                false => Problem::NotANumber {
                    line,
                    column,
                    value,
                    may_be_text: self.wanted[k].1 == Kind::Inferred
                        && parsed[k].tally.text.count > 1,
                },
            });
        }
        Ok(())
    }

    /// Finds each column's decimal mark, and reads again those where the other marks thousands.
    fn settle_decimals(&mut self, numeric: &[usize], parsed: &mut [Parsed]) -> Result<(), Problem> {
        let proven = |mark| numeric.iter().any(|&k| parsed[k].tally.proves(mark));
        let agreed = match (proven(Decimal::Point), proven(Decimal::Comma)) {
            (true, false) => Some(Decimal::Point),
            (false, true) => Some(Decimal::Comma),
            _ => None,
        };
        let (given, fitted, wanted) = (self.decimal, self.earlier, self.wanted);
        let earlier = |k: usize| Some(fitted?[wanted[k].0]);
        // Columns that only prove the marks they had in the earlier table say nothing of the rest.
        let news = agreed.filter(|&mark| {
            let is_new = |&k: &usize| earlier(k) != Some(Some(mark));
            (numeric.iter().filter(|k| is_new(k))).any(|&k| parsed[k].tally.proves(mark))
        });
        let (mut again, mut marks) = (Vec::new(), Vec::new());
        for &k in numeric {
            let (at, tally) = (self.wanted[k].0, parsed[k].tally);
            let (mut others, mut reason) = (agreed, "since others show the decimal mark");
            if let (None, Some(earlier), Some(row)) = (given, earlier(k), tally.first_in_doubt())
                && news.is_none()
                && (agreed.is_none() || earlier.is_some_and(|mark| Some(mark) != agreed))
            {
                if !(self.may_follow)(earlier) {
                    self.doubt(at, Doubt::Ambiguous(row), &mut parsed[k]);
                    continue;
                }
                (others, reason) = (earlier, "by the decimal mark of the table that was fitted");
            }
            match tally.decimal(given, others, self.body.separator) {
                Ok(mark) => self.decimals[k] = mark,
                Err(doubt) => self.doubt(at, doubt, &mut parsed[k]),
            }
            let Some(mark) = self.decimals[k] else {
                continue;
            };
            if let (None, Some(row)) = (given, tally.first_with_thousands(mark)) {
                if again.is_empty() {
                    let (line, column, value) = self.cite(at, row);
                    self.notes.push(format!(
                        "numbers such as {value:?} (line {line}, column {column:?}) are read as \
                         thousands, {reason}"
                    ));
                }
                again.push(k);
                marks.push((at, Some(mark)));
            }
        }
        // A fit has settled that these columns hold numbers.
        if self.earlier.is_none() {
            self.problems
                .extend(self.check_one_mark(numeric, parsed).err());
        }
        if !again.is_empty() {
            let (columns, ..) = numbers::read(&self.body, &marks, self.missing)?;
            again
                .into_iter()
                .zip(columns)
                .for_each(|(k, column)| parsed[k] = column);
        }
        Ok(())
    }

    /// Fails if one column proves a decimal point and another a comma. No program writes both, so
    /// one of them holds something else, such as the lists `1,3` of a tick-all-that-apply answer.
    fn check_one_mark(&self, numeric: &[usize], parsed: &[Parsed]) -> Result<(), Problem> {
        let proof = |mark| {
            let first =
                |&k: &usize| Some((self.wanted[k].0, parsed[k].tally.first_to_prove(mark)?));
            // A column with both marks has been reported already.
            let mut settled = numeric.iter().filter(|&&k| self.decimals[k].is_some());
            settled.find_map(first)
        };
        let (Some(mut usual), Some(mut odd)) = (proof(Decimal::Point), proof(Decimal::Comma))
        else {
            return Ok(());
        };
        if self.body.separator == b';' {
            std::mem::swap(&mut usual, &mut odd);
        }
        let (line, column, value) = self.cite(odd.0, odd.1);
        let (_, other_column, other) = self.cite(usual.0, usual.1);
        Err(Problem::TwoDecimalMarks {
            line,
            column,
            value,
            other: format!("{other:?} in column {other_column:?}"),
        })
    }

    /// Records that a `column` has no one decimal mark, and blanks it.
    fn doubt(&mut self, at: usize, doubt: Doubt, column: &mut Parsed) {
        column.values.fill(f64::NAN);
        // One option settles every number that reads both ways.
        let is_ambiguous = |problem: &Problem| matches!(problem, Problem::AmbiguousNumber { .. });
        let problem = self.explain(at, doubt);
        if !(is_ambiguous(&problem) && self.problems.iter().any(is_ambiguous)) {
            self.problems.push(problem);
        }
    }

    fn explain(&self, at: usize, doubt: Doubt) -> Problem {
        match doubt {
            Doubt::Ambiguous(row) => {
                let (line, column, value) = self.cite(at, row);
                Problem::AmbiguousNumber {
                    line,
                    column,
                    value,
                }
            }
            Doubt::Mixed { row, against } => {
                let (line, column, value) = self.cite(at, row);
                let other = against.map_or("--decimal gives".to_owned(), |row| {
                    let (line, _, value) = self.cite(at, row);
                    format!("{value:?} on line {line}")
                });
                Problem::MixedDecimals {
                    line,
                    column,
                    value,
                    other,
                }
            }
        }
    }

    /// Fails unless a column with no name is empty, or is the index that pandas and R write.
    pub fn excuse_unnamed(&mut self, at: usize, cells: &Cells) -> Result<(), Problem> {
        let rows = self.lines.len();
        let Some(row) = (0..rows).find(|&row| !cells.is_missing(row)) else {
            return Ok(());
        };
        let labels_rows = match cells {
            Cells::Numbers(values) => {
                values
                    .iter()
                    .all(|value| value.fract() == 0.0 && *value >= 0.0)
                    && {
                        let distinct: HashSet<_> =
                            values.iter().map(|value| value.to_bits()).collect();
                        distinct.len() == rows
                    }
            }
            Cells::Text { levels, .. } => levels.len() == rows,
        };
        if !labels_rows || !self.unnamed[..at].iter().all(|&unnamed| unnamed) {
            return Err(Problem::Unnamed {
                position: at + 1,
                line: self.lines[row],
            });
        }
        self.notes.push(format!(
            "column {} has no name and labels the rows, so it is left out",
            at + 1
        ));
        Ok(())
    }
}
