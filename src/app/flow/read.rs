//! The rows of a table, a NumPy array or an IDX file.

use super::{Data, Error, idx};
use crate::io::table::{self, Cells, FarCells, Kind, Limits, Source, Table};
use crate::io::{npy, text};
use std::path::Path;

/// The most values: 2 GiB of them.
const MAX_VALUES: usize = 1 << 28;
/// The height and width of MNIST's digits.
const MNIST: [usize; 2] = [28, 28];
/// The most columns whose far cells get a note.
const MAX_NOTES: usize = 16;

/// How to read a file.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// For a table.
    pub table: table::Options,
    /// Columns of a table to leave out. Each entry is a name, or names between commas.
    pub drop: Vec<String>,
    /// Columns whose values are categories, even if they are numbers. Likewise.
    pub categorical: Vec<String>,
    /// The height and width of the image in each row. Rows like MNIST's need no telling.
    pub image: Option<[usize; 2]>,
}

impl Data {
    /// Reads a table, a `.npy` array or IDX images, gzipped or not. `-` is standard input.
    pub fn read(path: &Path, reading: &Reading) -> Result<Self, Error> {
        let name = text::name(path);
        let bytes =
            text::read(path, table::MAX_BYTES).map_err(|cause| Error::unusable(&name, cause))?;
        Self::parse(&bytes, &name, reading)
    }

    /// [`Self::read`] for a file's unzipped bytes, which messages will call `name`.
    pub fn parse(bytes: &[u8], name: &str, reading: &Reading) -> Result<Self, Error> {
        let (is_array, is_idx) = (bytes.starts_with(npy::MAGIC), idx::is_idx(bytes));
        if (is_array || is_idx) && !(reading.drop.is_empty() && reading.categorical.is_empty()) {
            return Err(Error::unusable(
                name,
                "it is not a table, so its columns have no names",
            ));
        }
        let (mut data, lines, size) = if is_idx {
            let (data, size) = images(bytes, name, reading.image)?;
            (data, None, Some(size))
        } else if is_array {
            let array = npy::Array::parse(bytes).map_err(|fault| Error::unusable(name, fault))?;
            (
                Self::called(name, array.values.widen(), array.columns.unwrap_or(1))?,
                None,
                reading.image,
            )
        } else {
            let table = read_table(bytes, name, reading)?;
            (cells(&table)?, Some(table.lines), reading.image)
        };
        data.file = Some(crc32fast::hash(bytes));
        if let Some(size) = size {
            return Ok(data.images(size)?);
        } else if data.is_like_mnist() {
            data.notes
                .push("the rows are taken for 28 × 28 images, as MNIST's are".into());
            return Ok(data.images(MNIST)?);
        }
        data.note_far_cells(lines.as_deref());
        Ok(data)
    }

    /// Whether the rows are 784 grey levels, and maybe a label, in which a pixel is plainly more like
    /// the one below it than the one half a line on. In a series or a spectrum it is the reverse.
    fn is_like_mnist(&self) -> bool {
        let [pixels, line] = [MNIST[0] * MNIST[1], MNIST[1]];
        let is_grey =
            |&x: &f64| (0.0..=1.0).contains(&x) || (x.fract() == 0.0 && (0.0..=255.0).contains(&x));
        let gap = |lag: usize| {
            let pairs = self
                .each_row()
                .take(1000)
                .flat_map(|row| row[1..pixels].iter().zip(&row[1 + lag..pixels]));
            pairs.map(|(a, b)| (a - b).powi(2)).sum::<f64>()
        };
        [pixels, pixels + 1].contains(&self.dim())
            && self.values().iter().all(is_grey)
            && 2.0 * gap(line) < gap(line / 2)
    }

    /// A flow repeats far cells as faithfully as any others, so they need a note and no refusal.
    fn note_far_cells(&mut self, lines: Option<&[u32]>) {
        let note = |c: usize| {
            let far = FarCells::of(&self.each_row().map(|row| row[c]).collect::<Vec<_>>())
                .filter(FarCells::decisive)?;
            let (found, remedy) = match lines {
                Some(lines) => (
                    far.describe(&self.names[c], lines),
                    format!("give {}", far.as_missing()),
                ),
                None => {
                    let rows: Vec<_> = (1..).take(self.rows()).collect();
                    (
                        far.describe(&self.names[c], &rows).replace("line ", "row "),
                        "make it NaN".into(),
                    )
                }
            };
            Some(format!(
                "{found}; generated rows will have that too, so if it marks a missing cell, {remedy}"
            ))
        };
        let numeric = (0..self.dim()).filter(|&c| self.levels[c].is_none());
        let notes: Vec<_> = numeric.filter_map(note).take(MAX_NOTES).collect();
        self.notes.extend(notes);
    }
}

/// The rows of an IDX file, and the size of its images.
fn images(
    bytes: &[u8],
    name: &str,
    given: Option<[usize; 2]>,
) -> Result<(Data, [usize; 2]), Error> {
    let (size @ [height, width], pixels) =
        idx::images(bytes).map_err(|fault| Error::unusable(name, fault))?;
    if pixels.len() > MAX_VALUES {
        return Err(Error::unusable(
            name,
            format!("it has over {MAX_VALUES} pixels; use fewer images"),
        ));
    } else if given.is_some_and(|given| given != size) {
        return Err(Error::unusable(
            name,
            format!("its images are {height} × {width}; leave out --image"),
        ));
    }
    let values = pixels.iter().map(|&level| level.into()).collect();
    Ok((Data::called(name, values, height * width)?, size))
}

/// The columns of a table that are not dropped.
fn read_table(bytes: &[u8], name: &str, reading: &Reading) -> Result<Table, Error> {
    let open = |header| {
        let options = table::Options {
            header_optional: true,
            header,
            ..reading.table.clone()
        };
        Source::from_reader(bytes, name, &options)
    };
    let mut source = open(reading.table.header)?;
    let is_headless = source.is_named(0) && source.names()[0] == "column 1";
    let is_numbered = is_headless
        && open(false)?
            .read_all()
            .is_ok_and(|table| starts_with_names(&table));
    if is_numbered {
        source = open(true)?;
    }
    let [dropped, categorical] = [
        source.find_all(&reading.drop)?,
        source.find_all(&reading.categorical)?,
    ];
    let kind = |at| {
        (
            at,
            if categorical.contains(&at) {
                Kind::Text
            } else {
                Kind::Inferred
            },
        )
    };
    let kept = (0..source.names().len()).filter(|at| !dropped.contains(at));
    let mut table = source
        .keeping_codes()
        .read(&kept.map(kind).collect::<Vec<_>>())?;
    if is_numbered {
        table
            .notes
            .push("the numbers on the first line are taken for the columns' names".into());
    }
    Ok(table)
}

/// Whether the numbers in the first row are names, such as years or wavelengths. They rise, and
/// are either all far from their columns or evenly spaced as no other row is.
fn starts_with_names(table: &Table) -> bool {
    let columns = table
        .columns
        .iter()
        .filter_map(|column| match &column.cells {
            Cells::Numbers(values) => Some(values),
            Cells::Text { .. } => None,
        });
    let columns: Vec<_> = columns.collect();
    let is_even = |row: usize| {
        let step = |pair: &[&Vec<f64>]| pair[1][row] - pair[0][row];
        let first = step(&columns);
        columns
            .windows(2)
            .all(|pair| (step(pair) - first).abs() <= 1e-6 * first)
    };
    let is_far = |values: &&Vec<f64>| {
        Limits::of(&values[1..]).is_some_and(|limits| limits.exclude(values[0]))
    };
    table.lines.first() == Some(&1)
        && columns.len() >= 2
        && columns.is_sorted_by(|a, b| a[0] < b[0])
        && (columns.iter().all(is_far)
            || (columns.len() > 2 && is_even(0) && !(1..table.rows()).any(is_even)))
}

/// A table as rows of cells.
fn cells(table: &Table) -> Result<Data, Error> {
    if table.columns.is_empty() {
        return Err(Error::unusable(&table.name, "no column is left"));
    }
    let cell = |row: usize, cells: &Cells| match cells {
        Cells::Numbers(values) => values[row],
        Cells::Text { codes, .. } => codes[row].map_or(f64::NAN, f64::from),
    };
    let values = (0..table.rows()).flat_map(|row| {
        table
            .columns
            .iter()
            .map(move |column| cell(row, &column.cells))
    });
    let columns = table.columns.iter().map(|column| match &column.cells {
        Cells::Numbers(_) => (column.name.clone(), None),
        Cells::Text { levels, .. } => (column.name.clone(), Some(levels.clone())),
    });
    let mut data = Data::called(&table.name, values.collect(), table.columns.len())?
        .with_columns(columns.collect())?;
    data.notes.clone_from(&table.notes);
    Ok(data)
}
