//! Matrices with a column a reading.

use crate::math::linalg::{Matrix, share};

/// Each column of `rows` over its sd.
pub fn over(rows: &Matrix, sds: &[f64]) -> Matrix {
    let mut weighed = rows.clone();
    for row in weighed.rows_mut() {
        row.iter_mut().zip(sds).for_each(|(x, sd)| *x /= sd);
    }
    weighed
}

/// `rows rowsᵀ`, for half the work of a product.
pub fn gram(rows: &Matrix) -> Matrix {
    const BAND: usize = 96;
    let count = rows.height();
    let mut gram = Matrix::zeros(count, count);
    let bands = gram.values.chunks_mut(BAND * count).enumerate();
    share(bands, count * rows.values.len() / 2, |(index, band)| {
        let (top, height) = (index * BAND, band.len() / count);
        let lower = Matrix::product(
            rows.view().subrows(top, height),
            rows.t().subcols(0, top + height),
        );
        for (row, lower) in band.chunks_mut(count).zip(lower.rows()) {
            row[..lower.len()].copy_from_slice(lower);
        }
    });
    for (i, j) in (0..count).flat_map(|i| (0..i).map(move |j| (i, j))) {
        gram.values[j * count + i] = gram.values[i * count + j];
    }
    gram
}
