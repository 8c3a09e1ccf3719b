//! Electrical impedance tomography: the posterior of a change in conductivity, from voltages
//! measured on a body's boundary before and after it.
//!
//! The unknown is `x = log(σ/σ₀)`: a few objects of unknown outline and contrast, and any blobs or
//! trend with no edge, on a smooth background. The conductivity `σ₀`, the contacts and the
//! device's errors all come from the data.

mod data;
mod error;
pub(crate) mod geometry;
mod imager;
mod model;
pub(crate) mod origin;
mod posterior;
mod reconstruction;
mod settings;

pub use data::background::{Background, count_electrodes};
pub use data::measurements::{MAX_READINGS, Measurements, Probe, Reading, Row};
pub use error::Error;
pub use geometry::cells::{Cells, Grid};
pub use geometry::disc::{Arc, Disc};
pub use geometry::mesh::{Contact, MAX_ELECTRODES, MAX_NODES, Mesh, Point};
pub use imager::{Imager, reconstruct};
pub use model::forward::{Fields, Forward};
pub use reconstruction::{Class, Diagnostics, Estimate, Inclusion, Reconstruction};
pub use settings::{Method, Settings};
