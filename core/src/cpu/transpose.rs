//! Transposes, which move particles between rows of memory and SIMD lanes.

use crate::simd::{Lane, Vector};
use fearless_simd::{Level, dispatch, prelude::*};

/// 128 bits of `T`. Wider shuffles cross halves of a register, which costs more than they save.
type Block<T, S> = <Vector<T, S> as SimdBase<S>>::Block;

/// Transposes the top left `rows` by `columns` of a matrix. Each matrix comes with the distance
/// between its rows.
#[inline(never)]
pub fn transpose<T: Lane>(
    level: Level,
    size: [usize; 2],
    from: (&[T], usize),
    to: (&mut [T], usize),
) {
    dispatch!(level, simd => transpose_with(simd, size, from, to));
}

/// [`transpose`] in line, for callers whose sizes are constants.
#[inline(always)]
pub fn transpose_with<T: Lane, S: Simd>(
    simd: S,
    [rows, columns]: [usize; 2],
    (from, from_stride): (&[T], usize),
    (to, to_stride): (&mut [T], usize),
) {
    let side = Block::<T, S>::LEN;
    let (whole_rows, whole_columns) = (rows / side * side, columns / side * side);
    for row in (0..rows / side).map(|block| block * side) {
        let mut sources = [from; 4];
        for (j, source) in sources[..side].iter_mut().enumerate() {
            *source = &from[(row + j) * from_stride..][..whole_columns];
        }
        for column in (0..columns / side).map(|block| block * side) {
            let mut block = [Block::<T, S>::splat(simd, T::zero()); 4];
            for (vector, source) in block[..side].iter_mut().zip(sources) {
                *vector = Block::<T, S>::from_slice(simd, &source[column..column + side]);
            }
            // Each perfect shuffle trades one bit of the row index for one of the column index.
            for _ in 0..side.ilog2() {
                let before = block;
                for j in 0..side / 2 {
                    (block[2 * j], block[2 * j + 1]) = before[j].interleave(before[j + side / 2]);
                }
            }
            for (j, vector) in block[..side].iter().enumerate() {
                let at = (column + j) * to_stride + row;
                vector.store_slice(&mut to[at..at + side]);
            }
        }
    }
    for (rows, columns) in [
        (0..whole_rows, whole_columns..columns),
        (whole_rows..rows, 0..columns),
    ] {
        for column in columns {
            for row in rows.clone() {
                to[column * to_stride + row] = from[row * from_stride + column];
            }
        }
    }
}
