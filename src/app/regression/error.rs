//! Why a table was not fitted, or a fit not saved, opened or used.

use crate::io::folder;
use crate::io::table::{self, MAX_CELLS};
use crate::math::monitor::Cancelled;
use crate::math::text::shell_word;
use crate::solvers::lasso::{self, Family, MAX_PREDICTORS};
use crate::solvers::sample;

/// A column that would spoil the fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unusable {
    /// Its name.
    pub column: String,
    /// What is wrong, as the rest of a sentence that starts with the name.
    pub reason: String,
}

/// Why a table was not fitted, or a fit not saved, opened or used. Lines count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Table(#[from] table::Error),
    #[error("{file}: {}", list_unusable(.columns))]
    Columns {
        file: String,
        columns: Vec<Unusable>,
    },
    #[error(
        "{file}: {found}. That would decide the result. Correct it if it is a slip, give {as_missing} if it marks a missing cell, or insist with --keep {columns}"
    )]
    FarCells {
        file: String,
        found: String,
        as_missing: String,
        columns: String,
    },
    #[error("{file}: column {column:?} {fault}")]
    Role {
        file: String,
        column: String,
        fault: String,
    },
    #[error("{0:?} is the response, so it cannot be dropped")]
    ResponseDropped(String),
    #[error("{file}: the response {column:?} {fault}")]
    Response {
        file: String,
        column: String,
        fault: String,
    },
    #[error("{file}: line {line}: the response {column:?} is {value}, but the {family} family needs {}", family.support())]
    ResponseValue {
        file: String,
        line: u32,
        column: String,
        value: f64,
        family: Family,
    },
    #[error(
        "{file}: line {line}: {column:?} is too large to square; rescale the column, or give --na if the value marks a missing cell"
    )]
    Overflow {
        file: String,
        line: u32,
        column: String,
    },
    #[error(
        "{file}: a regression needs 3 rows with no missing cell, and {complete} of {rows} have none{help}"
    )]
    TooFewRows {
        file: String,
        complete: usize,
        rows: usize,
        help: String,
    },
    #[error(
        "{file}: {predictors} predictors are more than the limit of {MAX_PREDICTORS}; leave some out with --drop"
    )]
    TooManyPredictors { file: String, predictors: usize },
    #[error(
        "{file}: {rows} rows of {predictors} predictors are more than the limit of {MAX_CELLS} cells"
    )]
    TooManyCells {
        file: String,
        rows: usize,
        predictors: usize,
    },
    #[error(
        "{file}: line {line}: column {column:?} has the level {level:?}, which the fit never saw; it knows {known}"
    )]
    UnseenLevel {
        file: String,
        line: u32,
        column: String,
        level: String,
        known: String,
    },
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Several(Vec<Error>),
    #[error("the predictors do not fit in memory: {0}")]
    Memory(std::io::Error),
    #[error("the new rows were encoded for another fit")]
    ForeignRows,
    #[error("{folder} holds no usable fit: {fault}")]
    SavedFit { folder: String, fault: String },
    #[error(transparent)]
    Folder(folder::Error),
    #[error(transparent)]
    Model(lasso::Error),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Error {
    /// Fails with all of `errors`, if there are any.
    pub(super) fn unless_none(mut errors: Vec<Self>) -> Result<(), Self> {
        match errors.len() {
            0 | 1 => errors.pop().map_or(Ok(()), Err),
            _ => Err(Self::Several(errors)),
        }
    }
}

impl From<lasso::Error> for Error {
    fn from(error: lasso::Error) -> Self {
        match error {
            lasso::Error::Sampler(sample::Error::Cancelled(cancelled)) => cancelled.into(),
            other => Self::Model(other),
        }
    }
}

impl From<folder::Error> for Error {
    fn from(error: folder::Error) -> Self {
        match error {
            folder::Error::Cancelled(cancelled) => cancelled.into(),
            other => Self::Folder(other),
        }
    }
}

fn list_unusable(columns: &[Unusable]) -> String {
    let (subject, object) = match columns.len() {
        1 => ("a column would", "it"),
        _ => ("some columns would", "them"),
    };
    let reasons: String = (columns.iter().take(20))
        .map(|Unusable { column, reason }| format!("\n  {column:?} {reason}"))
        .collect();
    let names: Vec<_> = columns.iter().map(|found| &*found.column).collect();
    format!(
        "{subject} spoil the fit:{reasons}\nLeave {object} out with --drop {}, or insist with --keep",
        shell_word(&names.join(","))
    )
}

/// The first few of `names`, quoted.
pub(super) fn some_of<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names
        .by_ref()
        .take(10)
        .map(|name| format!("{name:?}"))
        .collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
