//! Cholesky factors that are made and used many thousands of times, with no allocation.

use crate::math::linalg::{add_scaled, dot};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::traits::RealField;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use fearless_simd::{Level, dispatch};

/// The lower triangle of a matrix, and after [`factorise`](Self::factorise) its factor `L`.
pub struct Triangle {
    pub lower: Mat<f64>,
    /// The reciprocals of the diagonal of `L`.
    inverse: Vec<f64>,
    scratch: MemBuffer,
    level: Level,
}

impl Triangle {
    pub fn new(size: usize) -> Self {
        Self {
            lower: Mat::zeros(size, size),
            inverse: vec![0.0; size],
            scratch: MemBuffer::new(cholesky_in_place_scratch::<f64>(
                size,
                Par::Seq,
                Default::default(),
            )),
            level: Level::new(),
        }
    }

    pub fn size(&self) -> usize {
        self.inverse.len()
    }

    /// Column `j` from the diagonal down.
    #[inline(always)]
    pub fn column_mut(&mut self, j: usize) -> &mut [f64] {
        &mut self.lower.col_as_slice_mut(j)[j..]
    }

    /// Replaces the matrix by `L`. Returns false if rounding has made it indefinite.
    pub fn factorise(&mut self) -> bool {
        let (matrix, stack) = (self.lower.as_mut(), MemStack::new(&mut self.scratch));
        let outcome = cholesky_in_place(
            matrix,
            Default::default(),
            Par::Seq,
            stack,
            Default::default(),
        );
        dispatch!(self.level, _simd => {
            for (j, inverse) in self.inverse.iter_mut().enumerate() {
                *inverse = self.lower[(j, j)].recip();
            }
        });
        outcome.is_ok()
    }

    /// `log det(L Lᵀ)`.
    pub fn log_determinant(&self) -> f64 {
        -2.0 * log_product(&self.inverse)
    }

    /// The trace of `L Lᵀ`.
    pub fn trace(&self) -> f64 {
        let columns = (0..self.size()).map(|j| &self.lower.col_as_slice(j)[j..]);
        columns.map(|column| dot(column, column)).sum()
    }

    /// `x ← L⁻¹x`.
    pub fn solve(&self, x: &mut [f64]) {
        let x = &mut x[..self.size()];
        dispatch!(self.level, _simd => {
            for (j, inverse) in self.inverse.iter().enumerate() {
                let value = x[j] * inverse;
                x[j] = value;
                add_scaled(&mut x[j + 1..], -value, &self.lower.col_as_slice(j)[j + 1..]);
            }
        });
    }

    /// `x ← L⁻ᵀx`.
    pub fn solve_transposed(&self, x: &mut [f64]) {
        let x = &mut x[..self.size()];
        dispatch!(self.level, _simd => {
            for (j, inverse) in self.inverse.iter().enumerate().rev() {
                x[j] = (x[j] - dot(&self.lower.col_as_slice(j)[j + 1..], &x[j + 1..])) * inverse;
            }
        });
    }

    /// `x ← L x`.
    pub fn multiply(&self, x: &mut [f64]) {
        let x = &mut x[..self.size()];
        dispatch!(self.level, _simd => {
            for j in (0..x.len()).rev() {
                let value = std::mem::take(&mut x[j]);
                add_scaled(&mut x[j..], value, &self.lower.col_as_slice(j)[j..]);
            }
        });
    }

    /// `x ← Lᵀx`.
    pub fn multiply_transposed(&self, x: &mut [f64]) {
        let x = &mut x[..self.size()];
        dispatch!(self.level, _simd => {
            for j in 0..x.len() {
                x[j] = dot(&self.lower.col_as_slice(j)[j..], &x[j..]);
            }
        });
    }

    /// `L⁻¹`.
    pub fn inverted(&self) -> Mat<f64> {
        let mut inverse = Mat::zeros(self.size(), self.size());
        invert_lower_triangular(inverse.as_mut(), self.lower.as_ref(), Par::Seq);
        inverse
    }
}

/// `Σ ln x` for positive `x`, with one logarithm for as many factors as fit a float.
pub fn log_product(values: &[f64]) -> f64 {
    let (mut sum, mut product) = (0.0, 1.0);
    for value in values {
        product *= value;
        if !(1e-100..1e100).contains(&product) {
            (sum, product) = (sum + product.ln(), 1.0);
        }
    }
    sum + product.ln()
}

/// Adds `scale columns columnsᵀ` to the lower triangle of `sum`.
pub fn add_outer_products<T: RealField>(sum: MatMut<'_, T>, columns: MatRef<'_, T>, scale: T) {
    use BlockStructure::{Rectangular, TriangularLower};
    let rows = columns.transpose();
    #[rustfmt::skip]
    matmul(sum, TriangularLower, Accum::Add, columns, Rectangular, rows, Rectangular, scale, Par::Seq);
}
