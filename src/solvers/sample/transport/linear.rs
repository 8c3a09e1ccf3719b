//! The linear layer: a shift, a scale for each coordinate, and a stretch along a few axes.
//!
//! The covariance nearest the target in Fisher divergence is the geometric mean of the draws'
//! covariance and the inverse of their gradients' (Seyboldt, Carlson and Carpenter's metric for
//! nutpie). It is exact for a Gaussian from any points that span the space.

use super::Sample;
use super::layer::{Layer, Tape};
use crate::math::linalg::{Matrix, dot};

/// Up to this dimension every direction is examined, given enough draws.
const WHOLE_SPACE: usize = 256;
/// Otherwise this many of the widest directions are, and as many of the stiffest.
const MAX_AXES: usize = 96;
/// A fit is at most this many times wider than its draws, however flat the potential is there.
const MAX_GROWTH: f64 = 10.0;

/// `x = mean + scales ⊙ (y + Σ (stretch - 1) (axis·y) axis)`, with orthonormal axes.
#[derive(Clone, Debug)]
pub(in super::super) struct Linear {
    pub mean: Vec<f64>,
    scales: Vec<f64>,
    axes: Matrix,
    stretches: Vec<f64>,
    pub log_volume: f64,
}

impl Linear {
    pub fn new(mean: Vec<f64>, scales: Vec<f64>) -> Self {
        Self {
            axes: Matrix::zeros(0, mean.len()),
            stretches: Vec::new(),
            log_volume: scales.iter().map(|scale| scale.ln()).sum(),
            mean,
            scales,
        }
    }

    /// The best fit with no axes; `None` if a coordinate does not vary.
    pub fn diagonal(sample: &Sample) -> Option<Self> {
        let fit = |m: super::Moments| {
            let scale = ((m.spread / m.steepness).sqrt().sqrt()).min(MAX_GROWTH * m.spread.sqrt());
            (m.mean - scale * scale * m.drift, scale)
        };
        let (mean, scales) = sample.moments().into_iter().map(fit).unzip();
        Some(Self::new(mean, scales)).filter(|fit| fit.log_volume.is_finite())
    }

    /// The best fit with the axes that stand out from the noise.
    pub fn fit(sample: &Sample) -> Option<Self> {
        let mut fit = Self::diagonal(sample)?;
        let scaled = sample.through(&fit);
        if let Some((axes, stretches)) = stretched_axes(&scaled) {
            fit.log_volume += stretches.iter().map(|s| s.ln()).sum::<f64>();
            (fit.axes, fit.stretches) = (axes, stretches);
        }
        // Newton's step from the draws' mean.
        let mut drift = Matrix::from_rows(fit.mean.len(), [sample.gradients.mean_row()]);
        fit.pull(&[], &mut drift);
        drift.values.iter_mut().for_each(|g| *g = -*g);
        fit.mean = sample.points.mean_row();
        fit.mean = fit.place(&drift).values;
        Some(fit).filter(|fit| fit.mean.iter().all(|x| x.is_finite()))
    }

    /// The same shape around another mean, `factor` times as wide.
    pub fn moved(&self, mean: &[f64], factor: f64) -> Self {
        Self {
            mean: mean.to_vec(),
            scales: self.scales.iter().map(|scale| factor * scale).collect(),
            log_volume: self.log_volume + mean.len() as f64 * factor.ln(),
            ..self.clone()
        }
    }

    /// Multiplies each row's part along each axis by `factor` of the axis's stretch.
    fn stretch(&self, rows: &mut Matrix, factor: impl Fn(f64) -> f64) {
        if self.stretches.is_empty() {
            return;
        }
        let mut parts = Matrix::product(rows.view(), self.axes.t());
        for row in parts.rows_mut() {
            (row.iter_mut().zip(&self.stretches)).for_each(|(part, &s)| *part *= factor(s) - 1.0);
        }
        rows.add_product(1.0, parts.view(), self.axes.view());
    }

    /// `x` for each row `y`.
    pub fn place(&self, whitened: &Matrix) -> Matrix {
        let mut points = whitened.clone();
        self.forward(&mut points, &mut []);
        points
    }

    /// The squared distance of `point` from the mean, in sds along its own direction.
    pub fn squared_distance(&self, point: &[f64]) -> f64 {
        let y = self.inverse(&Matrix::from_rows(point.len(), [point]));
        dot(&y.values, &y.values)
    }

    /// The sd of each coordinate.
    pub fn sds(&self) -> Vec<f64> {
        let mut variances = vec![1.0; self.mean.len()];
        for (axis, s) in self.axes.rows().zip(&self.stretches) {
            (variances.iter_mut().zip(axis)).for_each(|(v, a)| *v += (s * s - 1.0) * a * a);
        }
        let sds = variances.iter().zip(&self.scales);
        sds.map(|(v, scale)| scale * v.max(1e-16).sqrt()).collect()
    }
}

impl Layer for Linear {
    fn forward(&self, rows: &mut Matrix, log_jacobians: &mut [f64]) -> Tape {
        (log_jacobians.iter_mut()).for_each(|sum| *sum += self.log_volume);
        self.stretch(rows, |s| s);
        for row in rows.rows_mut() {
            for ((x, scale), mean) in row.iter_mut().zip(&self.scales).zip(&self.mean) {
                *x = mean + scale * *x;
            }
        }
        Tape::new()
    }

    fn backward(&self, rows: &mut Matrix) -> Tape {
        for row in rows.rows_mut() {
            for ((x, scale), mean) in row.iter_mut().zip(&self.scales).zip(&self.mean) {
                *x = (*x - mean) / scale;
            }
        }
        self.stretch(rows, f64::recip);
        Tape::new()
    }

    fn pull(&self, _: &[f64], gradients: &mut Matrix) {
        for row in gradients.rows_mut() {
            (row.iter_mut().zip(&self.scales)).for_each(|(g, scale)| *g *= scale);
        }
        self.stretch(gradients, |s| s);
    }
}

fn centred(rows: &Matrix) -> Matrix {
    let mut centred = rows.clone();
    centred.shift_rows(-1.0, &rows.mean_row());
    centred
}

/// The first and the second half of the rows, less the mean of all.
pub(super) fn halves(rows: &Matrix) -> (Matrix, Matrix) {
    let mut first = centred(rows);
    let values = first.values.split_off(rows.height() / 2 * rows.width);
    let width = rows.width;
    (first, Matrix { values, width })
}

/// An orthonormal basis of the span of the rows, along their principal directions.
fn orthonormal(rows: &Matrix) -> Matrix {
    let mut basis = Matrix::zeros(0, rows.width);
    if let Some(gram) = (rows.height() > 0)
        .then(|| Matrix::product(rows.view(), rows.t()).spectrum())
        .flatten()
    {
        let floor = 1e-9 * gram.values[gram.values.len() - 1];
        let turned = Matrix::product(gram.vectors.view(), rows.view());
        for (row, value) in turned.rows().zip(gram.values).filter(|(_, v)| *v > floor) {
            let scale = value.sqrt().recip();
            basis.values.extend(row.iter().map(|x| scale * x));
        }
    }
    basis
}

/// Up to `count` directions in which the centred `rows` spread most, by subspace iteration.
pub(super) fn principal_axes(rows: &Matrix, count: usize) -> Matrix {
    let spaced = rows.rows().step_by((rows.height() / count).max(1));
    let mut axes = orthonormal(&Matrix::from_rows(rows.width, spaced.take(count)));
    for _ in 0..3 {
        if axes.height() > 0 {
            let parts = Matrix::product(axes.view(), rows.t());
            axes = orthonormal(&Matrix::product(parts.view(), rows.view()));
        }
    }
    axes
}

/// The axes along which a scaled sample is not yet round, and its sds along them.
fn stretched_axes(sample: &Sample) -> Option<(Matrix, Vec<f64>)> {
    let (n, d) = (sample.points.height(), sample.points.width);
    if d <= WHOLE_SPACE && n >= 3 * d {
        return geometric_mean(&centred(&sample.points), &centred(&sample.gradients));
    }
    // One half chooses a subspace and the other measures it, or noise would pass for structure.
    let (points, gradients) = (halves(&sample.points), halves(&sample.gradients));
    let count = (n / 12).clamp(1, MAX_AXES);
    let mut basis = principal_axes(&points.0, count);
    (basis.values).extend(principal_axes(&gradients.0, count).values);
    // A second pass removes the rounding errors of the first.
    let basis = orthonormal(&orthonormal(&basis));
    let project = |rows: &Matrix| Matrix::product(rows.view(), basis.t());
    let (axes, stretches) = (basis.height() > 0)
        .then(|| geometric_mean(&project(&points.1), &project(&gradients.1)))??;
    Some((Matrix::product(axes.view(), basis.view()), stretches))
}

/// [`stretched_axes`] among all directions, for centred rows.
fn geometric_mean(points: &Matrix, gradients: &Matrix) -> Option<(Matrix, Vec<f64>)> {
    let (n, d) = (points.height() as f64, points.width);
    let covariance = |rows: &Matrix| {
        let ridge = 1e-12 * dot(&rows.values, &rows.values) / (n * d as f64);
        let mut covariance = Matrix::scalar(d, ridge);
        covariance.add_product(1.0 / n, rows.t(), rows.view());
        covariance
    };
    // With the draws' covariance C Cᵀ, the geometric mean is C (Cᵀ G C)^(-1/2) Cᵀ.
    let (factor, _) = covariance(points).cholesky()?;
    let inner = covariance(&Matrix::product(gradients.view(), factor.view())).spectrum()?;
    let root = inner.map(|w| w.max(0.0).powf(-0.25).min(MAX_GROWTH));
    let root = Matrix::product(factor.view(), root.view());
    let spectrum = Matrix::product(root.view(), root.t()).spectrum()?;

    // Noise spreads the log eigenvalues over a semicircle, whose radius follows the loss.
    let virial = dot(&points.values, &gradients.values) / n;
    let loss = 2.0 * (inner.values.iter().map(|w| w.max(0.0).sqrt()).sum::<f64>() - virial);
    let noise = (4.0 * loss.max(0.0) / n).sqrt().clamp(0.01, 0.7);
    let (mut axes, mut stretches) = (Matrix::zeros(0, d), Vec::new());
    for (axis, &variance) in spectrum.vectors.rows().zip(&spectrum.values) {
        if variance > 0.0 && variance.ln().abs() > noise {
            axes.values.extend(axis);
            stretches.push(variance.sqrt());
        }
    }
    Some((axes, stretches))
}
