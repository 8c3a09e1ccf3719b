//! Why a table cannot be read.

use super::{MAX_BYTES, MAX_CELLS, MAX_COLUMNS};
use crate::math::text::shell_word;

/// A [`Problem`], and the file that has it.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct Error {
    /// The file's name.
    pub file: String,
    /// What is wrong.
    pub problem: Problem,
}

/// What is wrong with a table. Lines and column positions count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its variant and fields")]
pub enum Problem {
    #[error("cannot read it: {0}")]
    Io(#[from] std::io::Error),
    #[error("it holds more than the limit of {} GiB of text; use a sample of the rows", MAX_BYTES >> 30)]
    TooLarge,
    #[error("it has more than the limit of {MAX_COLUMNS} columns")]
    TooWide,
    #[error("it has more than the limit of {MAX_CELLS} cells; use a sample of the rows")]
    TooManyCells,
    #[error("it is {0}, not delimited text; save it as CSV in UTF-8")]
    NotText(&'static str),
    #[error("line {line} is not UTF-8 text; save the file as \"CSV UTF-8\"")]
    NotUnicode { line: usize },
    #[error("it is empty")]
    Empty,
    #[error("it has a header and no rows")]
    NoRows,
    #[error("line {line} holds numbers where the names should be; add a row of column names")]
    NoHeader { line: u32 },
    #[error(
        "line {line} reads as one number with a decimal comma, or as two; \
         give --separator ';' for one or --separator ',' for two"
    )]
    OneColumnOrTwo { line: u32 },
    #[error(
        "line {line} reads as one number with a space between thousands, or as a row's label and a number; \
         give --separator ';' for one, or name the column of labels"
    )]
    NumberOrLabel { line: u32 },
    #[error(
        "line {line} has {found} of the table's {expected} cells ({start:?}); \
         write NA for a missing cell, or delete the line if it is a remark or was cut short"
    )]
    ShortRow {
        line: u32,
        found: usize,
        expected: usize,
        start: String,
    },
    #[error(
        "line {line} has {found} cells and the table has {expected} columns ({start:?}); \
         put quotes around any cell that holds the separator, or name the extra column"
    )]
    LongRow {
        line: u32,
        found: usize,
        expected: usize,
        start: String,
    },
    #[error("line {line} opens a quotation mark that runs over the next rows; close or delete it")]
    OpenQuote { line: u32 },
    #[error("there is no column {name:?}; {help}")]
    NoSuchColumn { name: String, help: String },
    #[error("columns {first} and {second} are both named {name:?}; rename one")]
    DuplicateName {
        name: String,
        first: usize,
        second: usize,
    },
    #[error(
        "column {position} has no name, yet has a value on line {line}; \
         name it, or leave it out with --drop 'column {position}'"
    )]
    Unnamed { position: usize, line: u32 },
    #[error(
        "line {line}: {value:?} in the numeric column {column:?} is not a number; correct it, \
         or give --na {} if it marks a missing cell{}",
        shell_word(.value),
        if *.may_be_text {
            format!(", or --categorical {} if the column holds categories", shell_word(.column))
        } else {
            String::new()
        }
    )]
    NotANumber {
        line: u32,
        column: String,
        value: String,
        may_be_text: bool,
    },
    #[error(
        "line {line} has text where the numbers should be, such as {value:?} in column {column:?}; \
         delete the line if it holds units or is a second header"
    )]
    RowOfText {
        line: u32,
        column: String,
        value: String,
    },
    #[error("line {line}: column {column:?} has no value; fill it in or delete the row")]
    MissingCell { line: u32, column: String },
    #[error(
        "line {line}: {value:?} in column {column:?} may have a decimal mark or a thousands mark; \
         give --decimal point or --decimal comma"
    )]
    AmbiguousNumber {
        line: u32,
        column: String,
        value: String,
    },
    #[error(
        "line {line}: {value:?} in column {column:?} has another decimal mark than {other}; \
         use one mark throughout"
    )]
    MixedDecimals {
        line: u32,
        column: String,
        value: String,
        other: String,
    },
    #[error(
        "line {line}: {value:?} in column {column:?} has another decimal mark than {other}; \
         use one mark throughout, or give --categorical {} if that column holds codes or lists",
        shell_word(.column)
    )]
    TwoDecimalMarks {
        line: u32,
        column: String,
        value: String,
        other: String,
    },
    #[error(
        "line {line} holds the {what} of the other rows; delete it, or give --keep-totals if it is data"
    )]
    TotalsRow { line: u32, what: &'static str },
    #[error("{0} more lines have too few or too many cells")]
    MoreRagged(usize),
    #[error("it has {} problems:{}", .0.len(), list(.0))]
    Several(Vec<Problem>),
}

/// The most problems that a message lists.
pub(super) const LISTED: usize = 20;

fn list(problems: &[Problem]) -> String {
    let listed = problems.iter().take(LISTED);
    let more =
        (problems.len() > LISTED).then(|| format!("\n  and {} more", problems.len() - LISTED));
    listed
        .map(|problem| format!("\n  {problem}"))
        .chain(more)
        .collect()
}

impl Problem {
    /// All of `problems` as one, if there are any.
    pub(super) fn all(mut problems: Vec<Self>) -> Option<Self> {
        match problems.len() {
            0 | 1 => problems.pop(),
            _ => Some(Self::Several(problems)),
        }
    }

    pub(super) fn within(self, file: &str) -> Error {
        Error {
            file: file.to_owned(),
            problem: self,
        }
    }
}
