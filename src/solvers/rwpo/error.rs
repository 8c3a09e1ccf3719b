//! Why the layer could not be applied.

use crate::compute::device::DeviceError;
use crate::math::monitor::Cancelled;

/// Why the layer could not be applied. Particles and coordinates count from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The array is empty, or is not whole particles.
    #[error("{length} values do not make one or more particles of dimension {dim}")]
    Shape {
        /// The number of values.
        length: usize,
        /// The stated dimension.
        dim: usize,
    },
    /// The number of penalties is neither one nor the dimension.
    #[error("there are {count} values of lambda for {dim} coordinates; give one, or one each")]
    Penalties {
        /// The number of penalties.
        count: usize,
        /// The dimension.
        dim: usize,
    },
    /// A position or velocity is NaN or infinite.
    #[error(
        "coordinate {column} of {what} {row} (counting from 0) is {value}, not a finite number"
    )]
    NotFinite {
        /// "particle" or "velocity".
        what: &'static str,
        /// The particle.
        row: usize,
        /// The coordinate.
        column: usize,
        /// The value as stored.
        value: f64,
    },
    /// A sound setting is too large or too small for the format of the sums.
    #[error("{what} is {value:e}, which is outside the range of float{bits}; {}",
        if *.bits == 64 { "rescale the problem" } else { "rescale the problem, or give the particles as float64" })]
    Range {
        /// The setting.
        what: &'static str,
        /// Its value.
        value: f64,
        /// The size of the format.
        bits: usize,
    },
    /// Two particles coincide, and rounding to their format does not explain it.
    #[error(
        "particles {0} and {1} (counting from 0) are duplicates, and a noise-free step never \
         separates them; remove or jitter one"
    )]
    Duplicate(usize, usize),
    /// The particles left the range of their format.
    #[error("the particles overflowed their number format; rescale them or take a smaller step")]
    Overflow,
    /// The device failed, or the operator refused a setting.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The monitor stopped the steps.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}
