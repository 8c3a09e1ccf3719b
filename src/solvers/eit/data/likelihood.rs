//! The likelihood of a frame, with the device's effects and the image's smooth part integrated out.
//!
//! The readings are reduced to *modes*. Mode `j` has noise of variance `s²`, to which a smooth part
//! of variance `τ²` adds `τ² λ_j`. The modes are independent, so `s` and `τ` cost nothing to change.

use super::noise::Noise;
use super::protocol::Protocol;
use super::weighing::{gram, over};
use crate::math::linalg::{Matrix, add_scaled, dot, rms};
use crate::solvers::eit::Error;

/// The smooth part is never taken to explain less than this share of the change. It then stands
/// for the errors of the mesh and of the outlines, which look like small changes in the body.
const LEAST_SMOOTH: f64 = 0.01;

/// What the objects leave unexplained.
#[derive(Clone, Copy, Debug)]
pub struct Variances {
    /// `s²`. It is 1 if the noise is what repeated readings show, and errors that repeat raise it.
    pub noise: f64,
    /// `τ²`.
    pub smooth: f64,
}

pub struct Likelihood {
    pub data: Vec<f64>,
    /// Each mode's `λ`.
    pub spectrum: Vec<f64>,
    /// The least `τ²`.
    pub least: f64,
    /// From the entries of a response to modes.
    pub entries: Matrix,
    /// The modes of the baseline, and of each bump and each trial disc of the protocol.
    pub at_rest: Vec<f64>,
    pub bumps: Matrix,
    pub discs: Matrix,
    /// A row a mode: its coordinates.
    pub coordinates: Matrix,
}

impl Likelihood {
    pub fn new(protocol: &Protocol, noise: &Noise) -> Result<Self, Error> {
        let (basis, effects) = (
            over(&protocol.basis, &noise.sds),
            over(&noise.effects, &noise.sds),
        );
        let measured = &noise.change.measured;
        let data: Vec<f64> = measured
            .iter()
            .zip(&noise.sds)
            .map(|(y, sd)| y / sd)
            .collect();
        // Woodbury's identity takes the effects out of the coordinates' precision.
        let mut shared = gram(&effects);
        (shared.rows_mut().enumerate()).for_each(|(i, row)| row[i] += 1.0);
        let (_, inverse) = shared.cholesky().ok_or(Error::Singular)?;
        let overlap = Matrix::product(basis.view(), effects.t());
        let overlap = Matrix::product(overlap.view(), inverse.t());
        let mut precision = gram(&basis);
        // The effects can take all of a coordinate, and rounding must not take more.
        (precision.rows_mut().enumerate()).for_each(|(i, row)| row[i] *= 1.0 + 1e-8);
        precision.add_product(-1.0, overlap.view(), overlap.t());
        let mut pull = basis.apply(&data);
        add_scaled(
            &mut pull,
            -1.0,
            &overlap.apply(&inverse.apply(&effects.apply(&data))),
        );

        let (factor, inverse) = precision.cholesky().ok_or(Error::Singular)?;
        let bumps = Matrix::product(protocol.bumps.view(), factor.view());
        let smooth = Matrix::product(bumps.t(), bumps.view())
            .spectrum()
            .ok_or(Error::Singular)?;
        let modes = Matrix::product(smooth.vectors.view(), factor.t());
        let coordinates = Matrix::product(smooth.vectors.view(), inverse.view());
        let whole = dot(&protocol.bumps.values, &protocol.bumps.values) / measured.len() as f64;
        Ok(Self {
            data: coordinates.apply(&pull),
            spectrum: smooth.values.iter().map(|value| value.max(0.0)).collect(),
            least: (LEAST_SMOOTH * rms(measured)).powi(2) / whole,
            entries: Matrix::product(modes.view(), protocol.entries.view()),
            at_rest: modes.apply(&protocol.basis.apply(&protocol.at_rest)),
            bumps: Matrix::product(bumps.view(), smooth.vectors.t()),
            discs: Matrix::product(protocol.discs.view(), modes.t()),
            coordinates,
        })
    }

    /// Each mode's sd.
    pub fn sds(&self, Variances { noise, smooth }: Variances) -> Vec<f64> {
        self.spectrum
            .iter()
            .map(|value| (noise + smooth * value).sqrt())
            .collect()
    }
}
