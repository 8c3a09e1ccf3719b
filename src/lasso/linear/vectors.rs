//! Products of short vectors, which a sweep takes by the thousand.
//!
//! They inline into the sweep, which is compiled once for each instruction set. A library call
//! for each would cost more than the arithmetic.

use faer::MatRef;

/// `a · b` over the length of `a`, in a fixed order.
#[inline(always)]
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a_groups, a_rest) = a.as_chunks::<8>();
    let (b_groups, b_rest) = b[..a.len()].as_chunks::<8>();
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    if a_groups.is_empty() {
        return rest;
    }
    let mut sums = [0.0; 8];
    for (a, b) in a_groups.iter().zip(b_groups) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let half: [f64; 4] = std::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
    rest + ((half[0] + half[2]) + (half[1] + half[3]))
}

/// `y += scale x` over the length of `x`.
#[inline(always)]
pub(super) fn add_scaled(y: &mut [f64], scale: f64, x: &[f64]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += scale * x;
    }
}

/// `Σ |x|`.
#[inline(always)]
pub(super) fn norm_1(x: &[f64]) -> f64 {
    x.iter().map(|x| x.abs()).sum()
}

/// Column `j` of a matrix stored by columns.
#[inline(always)]
pub(super) fn column(matrix: MatRef<'_, f64>, j: usize) -> &[f64] {
    let column = matrix.col(j).try_as_col_major();
    column.expect("the matrix is stored by columns").as_slice()
}
