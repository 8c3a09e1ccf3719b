//! The result: an image with its uncertainty.

use super::{Background, Cells, Mesh, Method, Point};
use crate::solvers::Distrust;
use serde::Serialize;

/// The posterior of `log(σ/σ₀)` at the centre of one cell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The cell's centre, to the right.
    pub x: f64,
    /// The cell's centre, upwards.
    pub y: f64,
    /// Mean. It is positive where the body conducts better than before.
    pub mean: f64,
    /// Standard deviation.
    pub sd: f64,
    /// 5% quantile.
    pub q05: f64,
    /// 95% quantile.
    pub q95: f64,
    /// The probability that it is below minus [`Reconstruction::threshold`].
    pub p_resistive: f64,
    /// The probability that it is above that threshold.
    pub p_conductive: f64,
}

/// What has become of a point of the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It conducts about as before, or lies outside the body.
    Unchanged = 0,
    /// It conducts worse.
    Resistive = 1,
    /// It conducts better.
    Conductive = 2,
}

impl Class {
    /// The pixels along each side of [`Reconstruction::classes`].
    pub const PIXELS: usize = 256;
}

/// An object or a blob of the most probable image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Inclusion {
    /// The middle of its outline.
    pub centre: Point,
    /// The radius of a disc of the same area. A blob's outline is at half its peak.
    pub radius: f64,
    /// Its `log(σ/σ₀)`, or a blob's peak.
    pub contrast: f64,
    /// Whether it is an object with an edge, and not a blob that fades away.
    pub sharp: bool,
}

/// How the posterior was explored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Diagnostics {
    /// The independent searches for the objects.
    pub searches: usize,
    /// How much less log evidence the second best of them found than the best.
    pub evidence_gap: f64,
    /// The images behind each estimate.
    pub draws: usize,
    /// The sd of the smooth part of the image.
    pub smooth_sd: f64,
}

/// An image of the change between two frames.
#[derive(Clone, Debug)]
pub struct Reconstruction {
    /// One for each of the [`Cells`].
    pub estimates: Vec<Estimate>,
    /// The most probable class of each pixel of the mesh's bounding square, row by row from the top.
    pub classes: Vec<Class>,
    /// The size of `log(σ/σ₀)` beyond which a point is resistive or conductive.
    pub threshold: f64,
    /// The objects of the most probable image.
    pub inclusions: Vec<Inclusion>,
    /// Why the image should not be believed, or `None` if it passed every check.
    pub distrust: Option<Distrust>,
    /// What was inferred or passed over, to be shown to the user.
    pub notes: Vec<String>,
    /// How the posterior was explored.
    pub diagnostics: Diagnostics,
    /// How the images were drawn.
    pub method: Method,
    /// Whether the model was linearised.
    pub linear: bool,
    /// Whether the channels' gains were unequal, so that the ratio of the frames was imaged.
    pub ratio: bool,
    /// The body before the change.
    pub background: Background,
    /// The readings that were used: those on electrodes that carry no current.
    pub readings: usize,
    /// The rms over them of the measured change.
    pub change_rms: f64,
    /// The rms of what the most probable image leaves unexplained.
    pub residual_rms: f64,
    /// The rms of the readings' independent noise.
    pub noise: f64,
    pub(crate) mesh: Mesh,
    pub(crate) cells: Cells,
}

impl Reconstruction {
    /// Whether the image passed every check.
    pub fn trusted(&self) -> bool {
        self.distrust.is_none()
    }
}
