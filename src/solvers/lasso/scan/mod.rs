//! Approximate fits, which find where the posterior lies before any sampler starts.
//!
//! Sampling starts in the dominant mode of `log λ`. A long tail or a shallow valley rules out the
//! particle flow. A mode behind a deep valley that would add 3% to a coefficient's sd makes the fit
//! untrusted, and one that changes only the moments of `λ` leaves those out.

mod ladder;
mod newton;
mod outliers;
mod ridge;

pub use ladder::Scan;
pub use newton::Newton;
pub use outliers::student_modes;
