//! A table whose header is known and whose rows are still text.

use super::cell::{self, Cell, MissingMarks};
use super::reading::Reading;
use super::rows::{self, Body};
use super::{
    Cells, Column, Decimal, Error, Kind, MAX_BYTES, MAX_CELLS, Numbers, Options, Problem, Table,
};
use super::{header, names, numbers, separator, text, totals};
use crate::io::text::{self as file, Bytes};
use std::collections::{HashMap, HashSet};

use std::io::{self, Read};
use std::path::Path;

/// A table whose header has been read, so that columns can be chosen before any is parsed.
pub struct Source {
    name: String,
    text: Bytes,
    separator: u8,
    names: Vec<String>,
    /// Whether the header left each name blank.
    unnamed: Vec<bool>,
    /// The byte and the line at which the rows start.
    start: (usize, u32),
    missing: MissingMarks,
    decimal: Option<Decimal>,
    /// For new rows, the decimal mark that each column had in the table that was fitted.
    earlier: Option<Vec<Option<Decimal>>>,
    /// Whether the first rows prove each [`Decimal`], in any column.
    shown: [bool; 2],
    keep_totals: bool,
    keeps_codes: bool,
    notes: Vec<String>,
}

impl Source {
    /// Opens the file at `path`, gzipped or not; `-` is standard input.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        Self::of(file::read(path, MAX_BYTES), &file::name(path), options)
    }

    /// Takes a table from `input`, which messages will call `name`.
    pub fn from_reader(input: impl Read, name: &str, options: &Options) -> Result<Self, Error> {
        Self::of(file::read_from(input, MAX_BYTES), name, options)
    }

    /// Takes a table from the outcome of reading its bytes.
    pub(crate) fn of(
        bytes: io::Result<Bytes>,
        name: &str,
        options: &Options,
    ) -> Result<Self, Error> {
        let bytes = bytes.map_err(|cause| match cause.kind() {
            io::ErrorKind::FileTooLarge => Problem::TooLarge,
            _ => cause.into(),
        });
        let source = bytes.and_then(|bytes| Self::new(bytes, name, options));
        source.map_err(|problem| problem.within(name))
    }

    fn new(bytes: Bytes, name: &str, options: &Options) -> Result<Self, Problem> {
        let mut notes = Vec::new();
        let mut text = text::normalise(bytes)?;
        rows::blank_comments(&mut text);
        let detected = options
            .separator
            .or_else(|| separator::detect(rows::head(&text)));
        let mut separator = detected.unwrap_or(b',');
        let sole = match (&options.sole_column, options.separator) {
            (Some(name), None) => separator::sole_header(rows::head(&text), name, separator)?,
            _ => None,
        };
        if sole.is_some() {
            separator = separator::NONE;
        } else if separator == separator::SPACES {
            let tabbed = separator::spaces_to_tabs(&text);
            (text, separator) = (Box::new(tabbed), b'\t');
        }
        let first = rows::first(rows::head(&text), separator);
        let header = match sole {
            Some(skipped) => header::Header {
                names: vec![cell::label(first[skipped].cells[0].as_bytes())],
                skipped,
                present: true,
            },
            None if options.header => header::first(&first)?,
            None => header::find(&first, options.header_optional, separator)?,
        };
        let top = first[header.skipped].place.line;
        if header.skipped > 0 {
            let is_remark = |row: &rows::Row| row.cells[0].starts_with('#');
            let one_number = !header.present && header.names.len() == 2 && separator == b',';
            if one_number && options.separator.is_none() && !is_remark(&first[header.skipped - 1]) {
                return Err(Problem::OneColumnOrTwo { line: top });
            }
            notes.push(format!(
                "the table starts on line {top}; the text above it is left out"
            ));
        }
        let mut unnamed = Vec::new();
        let mut names = header.names;
        for (at, name) in names.iter_mut().enumerate() {
            // pandas writes this once it has read a table with an unnamed index.
            unnamed.push(header.present && (name.is_empty() || name.starts_with("Unnamed: ")));
            if name.is_empty() {
                *name = format!("column {}", at + 1);
            }
        }
        let data = &first[header.skipped + usize::from(header.present)..];
        let mut byte = data.first().ok_or(Problem::NoRows)?.place.byte;
        if header.present && names.len() == 1 {
            // The first cell may be a missing one, which was taken for a blank row.
            byte = first[header.skipped].place.end;
        }
        let shown = [Decimal::Point, Decimal::Comma].map(|mark| {
            let mut kinds = data.iter().flat_map(|row| &row.kinds);
            kinds.any(|kind| matches!(*kind, Cell::Number(_, Some(proven)) if proven == mark))
        });
        let line = memchr::memchr_iter(b'\n', &text[..byte]).count() as u32 + 1;
        Ok(Self {
            name: name.to_owned(),
            text,
            separator,
            names,
            unnamed,
            start: (byte, line),
            missing: MissingMarks::new(&options.missing),
            decimal: options.decimal,
            earlier: None,
            shown,
            keep_totals: options.keep_totals,
            keeps_codes: false,
            notes,
        })
    }

    /// The file's name, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The names of the columns. One that has none is called `column 3`, say.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether the header names the column at `position`, or there is no header.
    pub fn is_named(&self, position: usize) -> bool {
        !self.unnamed[position]
    }

    /// The position of the column called `name`, in any letter case if that leaves no doubt.
    pub fn find(&self, name: &str) -> Result<usize, Error> {
        let found = names::find(&self.names, name).and_then(|found| {
            Problem::all(self.duplicates(found.iter().copied())).map_or(Ok(found[0]), Err)
        });
        found.map_err(|problem| problem.within(&self.name))
    }

    /// The positions of all columns named in `lists`. Each list is a name, or names between commas.
    pub fn find_all(&self, lists: &[String]) -> Result<HashSet<usize>, Error> {
        let mut found = HashSet::new();
        for list in lists {
            let parts: Vec<_> = list.split(',').collect();
            let mut rest = &parts[..];
            while let [first, ..] = rest {
                // A name may hold commas itself, so the longest match is tried first.
                let is_name = |&count: &usize| self.names.contains(&rest[..count].join(","));
                let count = (2..=rest.len().min(8)).rev().find(is_name).unwrap_or(1);
                if count > 1 || !first.trim().is_empty() {
                    let named = names::find(&self.names, &rest[..count].join(","));
                    found.extend(named.map_err(|problem| problem.within(&self.name))?);
                }
                rest = &rest[count..];
            }
        }
        Ok(found)
    }

    /// Reads the columns at these positions. An unnamed column that is empty, or that labels the
    /// rows, is left out.
    ///
    /// # Panics
    /// If a position is past the last column.
    pub fn read(self, columns: &[(usize, Kind)]) -> Result<Table, Error> {
        let (table, error) = self.read_past_problems(columns)?;
        error.map_or(Ok(table), Err)
    }

    /// [`Self::read`] for a caller that has checks of its own to report in the same run. If there is
    /// an error beside the table, the rows at fault are left out and the cells at fault are missing.
    pub(crate) fn read_past_problems(
        self,
        columns: &[(usize, Kind)],
    ) -> Result<(Table, Option<Error>), Error> {
        let within = |problem: Problem| problem.within(&self.name);
        let (table, problems) = self.parse(columns).map_err(within)?;
        Ok((table, Problem::all(problems).map(within)))
    }

    /// Has columns of codes, such as `1`, `2`, `3+` or `007`, read as text. It suits a caller that
    /// gives cells back and computes nothing from their size.
    pub(crate) fn keeping_codes(mut self) -> Self {
        self.keeps_codes = true;
        self
    }

    /// Reads rows to predict, as [`Self::read`] does but for two things. No row is taken for
    /// totals, and each column comes with the [`Column::decimal`] of the table that was fitted,
    /// which settles `1.234` unless this table suggests the other mark.
    ///
    /// # Panics
    /// If a position is past the last column.
    pub fn read_new_rows(
        mut self,
        columns: &[(usize, Kind, Option<Decimal>)],
    ) -> Result<Table, Error> {
        let mut earlier = vec![None; self.names.len()];
        columns.iter().for_each(|&(at, _, mark)| earlier[at] = mark);
        (self.earlier, self.keep_totals) = (Some(earlier), true);
        let columns: Vec<_> = columns.iter().map(|&(at, kind, _)| (at, kind)).collect();
        self.read(&columns)
    }

    /// Whether it is safe to read numbers that prove no decimal mark with the `earlier` one.
    fn may_follow(&self, earlier: Option<Decimal>) -> bool {
        let usual = match self.separator {
            _ if self.names.len() == 1 => None,
            b',' => Some(Decimal::Point),
            b';' => Some(Decimal::Comma),
            _ => None,
        };
        let shown = |mark: Decimal| self.shown[mark as usize];
        match earlier {
            Some(mark) => !shown(mark.other()) && (shown(mark) || usual != Some(mark.other())),
            None => usual == Some(Decimal::Point) && !shown(Decimal::Comma),
        }
    }

    /// Reads every column, as numbers or as text.
    pub fn read_all(self) -> Result<Table, Error> {
        let columns: Vec<_> = (0..self.names.len())
            .map(|at| (at, Kind::Inferred))
            .collect();
        self.read(&columns)
    }

    /// Reads every column as numbers. Text or a missing cell is an error; an empty column is left out.
    pub fn read_numbers(self) -> Result<Numbers, Error> {
        self.read_numbers_except(&HashSet::new())
    }

    /// [`Self::read_numbers`] without the columns at these positions.
    pub fn read_numbers_except(self, dropped: &HashSet<usize>) -> Result<Numbers, Error> {
        let kind = |unnamed: &bool| {
            if *unnamed {
                Kind::Inferred
            } else {
                Kind::Numbers
            }
        };
        let columns = self.unnamed.iter().map(kind).enumerate();
        let columns: Vec<_> = columns.filter(|(at, _)| !dropped.contains(at)).collect();
        let within = |problem: Problem| problem.within(&self.name);
        let (table, mut problems) = self.parse(&columns).map_err(within)?;
        // The cells that could not be read look missing too.
        let has_words = |problem: &Problem| {
            matches!(
                problem,
                Problem::NotANumber { .. } | Problem::RowOfText { .. } | Problem::TotalsRow { .. }
            )
        };
        let are_gaps_real = !problems.iter().any(has_words);
        let (mut names, mut columns) = (Vec::new(), Vec::new());
        for Column { name, cells, .. } in table.columns {
            if let Cells::Numbers(values) = cells
                && !values.iter().all(|value| value.is_nan())
            {
                if are_gaps_real && let Some(row) = values.iter().position(|value| value.is_nan()) {
                    let (line, column) = (table.lines[row], name.clone());
                    problems.push(Problem::MissingCell { line, column });
                }
                names.push(name);
                columns.push(values);
            }
        }
        if let Some(problem) = Problem::all(problems) {
            return Err(within(problem));
        }
        if columns.is_empty() {
            return Err(Problem::Empty.within(&table.name));
        }
        let mut values = Vec::with_capacity(table.lines.len() * columns.len());
        for row in 0..table.lines.len() {
            values.extend(columns.iter().map(|column| column[row]));
        }
        Ok(Numbers {
            names,
            values,
            notes: table.notes,
        })
    }

    fn duplicates(&self, positions: impl Iterator<Item = usize>) -> Vec<Problem> {
        let mut seen = HashMap::new();
        let duplicate = |at: usize| {
            let first = seen
                .insert(&self.names[at], at)
                .filter(|&first| first != at)?;
            Some(Problem::DuplicateName {
                name: self.names[at].clone(),
                first: first + 1,
                second: at + 1,
            })
        };
        positions.filter_map(duplicate).collect()
    }

    /// The table as far as it can be read, and what is wrong with it.
    fn parse(&self, wanted: &[(usize, Kind)]) -> Result<(Table, Vec<Problem>), Problem> {
        let mut problems = self.duplicates(wanted.iter().map(|&(at, _)| at));
        let named = self
            .unnamed
            .iter()
            .rposition(|unnamed| !unnamed)
            .map_or(0, |last| last + 1);
        let body = Body {
            text: &self.text[self.start.0..],
            line: self.start.1,
            separator: self.separator,
            widths: (named, self.names.len()),
        };
        // A named cell takes a byte of text at least, so most tables need no count.
        if (body.text.len() / named.max(1)).saturating_mul(wanted.len()) > MAX_CELLS
            && memchr::memchr_iter(b'\n', body.text).count() * wanted.len() > MAX_CELLS
        {
            return Err(Problem::TooManyCells);
        }
        let unmarked: Vec<_> = wanted.iter().map(|&(at, _)| (at, self.decimal)).collect();
        let (parsed, scanned) = numbers::read(&body, &unmarked, &self.missing)?;
        problems.extend(scanned.problems);
        let mut reading = Reading {
            names: &self.names,
            unnamed: &self.unnamed,
            missing: &self.missing,
            decimal: self.decimal,
            earlier: self.earlier.as_deref(),
            may_follow: &|earlier| self.may_follow(earlier),
            wanted,
            body,
            lines: scanned.lines,
            notes: self.notes.clone(),
            problems,
            keeps_codes: self.keeps_codes,
            decimals: vec![None; wanted.len()],
        };
        let cells = reading.settle(parsed)?;
        let mut columns = Vec::new();
        for (k, (&(at, _), cells)) in wanted.iter().zip(cells).enumerate() {
            if !self.unnamed[at] {
                columns.push(Column {
                    name: self.names[at].clone(),
                    cells,
                    decimal: reading.decimals[k],
                });
            } else if let Err(problem) = reading.excuse_unnamed(at, &cells) {
                reading.problems.push(problem);
            }
        }
        let Reading {
            body,
            lines,
            notes,
            mut problems,
            ..
        } = reading;
        if !self.keep_totals {
            problems.extend(totals::take(&mut columns, &lines, scanned.last_line, &body));
        }
        let name = self.name.clone();
        Ok((
            Table {
                name,
                columns,
                lines,
                notes,
            },
            problems,
        ))
    }
}
