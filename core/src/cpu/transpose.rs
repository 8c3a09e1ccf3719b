//! Transposes, which move particles between rows of memory and SIMD lanes.

use crate::simd::{Lane, Vector, load, splat, store};
use fearless_simd::{Level, dispatch, prelude::*};

/// Transposes one square as wide as a vector. Each matrix comes with the distance between its rows.
#[inline(always)]
pub(super) fn transpose_block<T: Lane, S: Simd>(
    simd: S,
    (from, from_stride): (&[T], usize),
    (to, to_stride): (&mut [T], usize),
) {
    let lanes = Vector::<T, S>::LEN;
    let mut block = [splat(simd, T::zero()); 16];
    for j in 0..lanes {
        block[j] = load(simd, &from[j * from_stride..]);
    }
    // Each perfect shuffle trades one bit of the row index for one of the column index.
    for _ in 0..lanes.ilog2() {
        let before = block;
        for j in 0..lanes / 2 {
            (block[2 * j], block[2 * j + 1]) = before[j].interleave(before[j + lanes / 2]);
        }
    }
    for j in 0..lanes {
        store::<T, S>(block[j], &mut to[j * to_stride..]);
    }
}

/// Transposes the top left `rows` by `columns` of a matrix.
#[inline(never)]
pub(super) fn transpose<T: Lane>(
    level: Level,
    [rows, columns]: [usize; 2],
    (from, from_stride): (&[T], usize),
    (to, to_stride): (&mut [T], usize),
) {
    dispatch!(level, simd => {
        let lanes = splat(simd, T::zero()).as_slice().len();
        if rows.min(columns) < lanes {
            for column in 0..columns {
                for (row, to) in to[column * to_stride..][..rows].iter_mut().enumerate() {
                    *to = from[row * from_stride + column];
                }
            }
            return;
        }
        // The last block of a side overlaps the one before, which spares a scalar edge.
        for row in (0..rows).step_by(lanes).map(|row| row.min(rows - lanes)) {
            for column in (0..columns).step_by(lanes).map(|column| column.min(columns - lanes)) {
                let from = (&from[row * from_stride + column..], from_stride);
                transpose_block(simd, from, (&mut to[column * to_stride + row..], to_stride));
            }
        }
    });
}
