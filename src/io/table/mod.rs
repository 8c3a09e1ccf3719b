//! The one reader of delimited text, for every command.
//!
//! A table as people save it reads the same as a clean one, or gives an [`Error`] that names the
//! line, the value and the fix, for all of its problems at once. [`read`]
//! takes every column, [`read_numbers`] a table of numbers
//! with or without a header, and [`Source`] lets the caller choose columns from the header first.
//!
//! ```
//! use wasserflow::table::{Cells, Options, Source};
//!
//! let text = "Trial 7\n\ndose;group\n1,5;treated\nNA;control\n";
//! let table = Source::from_reader(text.as_bytes(), "trial", &Options::default())?.read_all()?;
//! assert_eq!(table.lines, [4, 5]);
//! assert!(matches!(&table.column("dose")?.cells, Cells::Numbers(dose) if dose[0] == 1.5));
//! # Ok::<(), wasserflow::table::Error>(())
//! ```

mod cell;
mod columns;
mod error;
mod far;
mod grid;
mod header;
mod levels;
mod names;
mod numbers;
mod options;
mod reading;
mod rows;
mod separator;
mod source;
mod text;
mod totals;
mod words;
mod write;

pub(crate) use cell::canonical;
pub use columns::{Cells, Column, Numbers, Table};
pub use error::{Error, Problem};
pub(crate) use far::spelled;
pub use far::{FarCells, Limits};
pub use options::{Decimal, Kind, MAX_BYTES, MAX_CELLS, MAX_COLUMNS, Options};
pub use source::Source;
pub use write::{Writer, write_csv};

use std::path::Path;

/// Reads every column of the file at `path`, gzipped or not; `-` is standard input.
pub fn read(path: &Path, options: &Options) -> Result<Table, Error> {
    Source::open(path, options)?.read_all()
}

/// Reads a table of numbers, with or without a header. Text or a missing cell is an error.
pub fn read_numbers(path: &Path, options: &Options) -> Result<Numbers, Error> {
    let options = Options {
        header_optional: true,
        ..options.clone()
    };
    Source::open(path, &options)?.read_numbers()
}
