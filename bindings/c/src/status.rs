//! How a call ended.

use core::ffi::c_char;
use wasserflow_core::Error;

/// How a call ended. `wasserflow_status_text` describes each.
#[derive(Clone, Copy, Debug)]
#[repr(i32)]
pub enum Status {
    /// Success.
    Ok = 0,
    /// A required pointer is null, or a pointer is misaligned.
    Pointer = 1,
    /// An array that the call writes overlaps another argument.
    Overlap = 2,
    /// The sizes disagree, or their product does not fit in memory.
    Shape = 3,
    /// The workspace is too small.
    Capacity = 4,
    /// A size is zero.
    Empty = 5,
    /// A value is NaN or infinite, or the arithmetic overflowed.
    NotFinite = 6,
    /// Two particles coincide.
    Duplicate = 7,
    /// The step size is not allowed.
    StepSize = 8,
    /// A penalty or threshold is negative or not finite.
    Penalty = 9,
    /// The inverse temperature is not positive and finite.
    Beta = 10,
    /// Some other setting is not allowed.
    Setting = 11,
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Shape => Self::Shape,
            Error::Capacity => Self::Capacity,
            Error::Empty => Self::Empty,
            Error::NotFinite => Self::NotFinite,
            Error::Duplicate => Self::Duplicate,
            Error::StepSize => Self::StepSize,
            Error::Penalty => Self::Penalty,
            Error::Beta => Self::Beta,
            _ => Self::Setting,
        }
    }
}

impl Status {
    pub(crate) fn of(call: impl FnOnce() -> Result<(), Self>) -> Self {
        call().err().unwrap_or(Self::Ok)
    }
}

/// A constant sentence that describes a `WasserflowStatus`.
#[unsafe(no_mangle)]
pub extern "C" fn wasserflow_status_text(status: i32) -> *const c_char {
    let texts = [
        (Status::Ok, c"success"),
        (Status::Pointer, c"a pointer is null or misaligned"),
        (Status::Overlap, c"an output overlaps another argument"),
        (Status::Shape, c"the sizes disagree or are too large"),
        (Status::Capacity, c"the workspace is too small"),
        (Status::Empty, c"a size is zero"),
        (Status::NotFinite, c"a value is not finite or overflowed"),
        (Status::Duplicate, c"two particles coincide"),
        (Status::StepSize, c"the step size is out of range"),
        (Status::Penalty, c"a penalty is negative or not finite"),
        (Status::Beta, c"beta must be positive and finite"),
        (Status::Setting, c"a setting is out of range"),
    ];
    let found = texts.iter().find(|(code, _)| *code as i32 == status);
    found.map_or(c"unknown status", |(_, text)| text).as_ptr()
}
