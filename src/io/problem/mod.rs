//! The [`Error`] of a problem file.
//!
//! Within the crate, this is what the TOML files of all solvers share: values that know their place
//! in the file, variables, parameters and densities.

mod density;
mod document;
mod error;
mod scope;
#[cfg(test)]
mod tests;
mod times;

pub(crate) use density::Space;
pub(crate) use document::{Document, Table, Value, read_text};
pub use error::Error;
pub(crate) use scope::Scope;
