//! Why an operator refused its arguments.

use core::fmt;

/// Why an operator refused its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A buffer's length disagrees with the stated shape.
    Shape,
    /// A fixed-capacity buffer is full, or a workspace is too small.
    Capacity,
    /// There are no particles, or they have no coordinates.
    Empty,
    /// A value is NaN or infinite, or the arithmetic overflowed.
    NotFinite,
    /// Two particles coincide. A noise-free step never separates them.
    Duplicate,
    /// The step size is not positive and finite.
    StepSize,
    /// A penalty or threshold is negative or not finite.
    Penalty,
    /// The inverse temperature is not positive and finite.
    Beta,
    /// A derivative was asked of a sequence that was continued from a cache.
    Cached,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shape => "a buffer's length disagrees with the stated shape",
            Self::Capacity => "a fixed-capacity buffer is full or too small; give it more room",
            Self::Empty => "there must be at least one particle with at least one coordinate",
            Self::NotFinite => "a value is NaN or infinite, or too large for this precision",
            Self::Duplicate => "two particles coincide, and a noise-free step never separates them",
            Self::StepSize => "the step size must be positive and finite",
            Self::Penalty => "the penalty lambda must be finite and not negative",
            Self::Cached => "a sequence that is continued from a cache has no derivatives",
            Self::Beta => "the inverse temperature beta must be positive and finite",
        })
    }
}

impl core::error::Error for Error {}
