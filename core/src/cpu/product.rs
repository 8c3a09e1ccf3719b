//! A product of small matrices that reads them where they lie.

use super::tile::{Earlier, Matrix};
use crate::simd::{Lane, Vector, load, splat, store};
use fearless_simd::{Level, dispatch, prelude::*};

/// The columns of a [`Product`] are a multiple of this, which is a whole number of any vector.
pub const COLUMNS: usize = 16;

/// `a b`, where `b` is row-major. An entry's terms are summed in order.
#[derive(Clone, Copy)]
pub struct Product<'a, T> {
    /// Rows and columns of the result, and the terms in an entry.
    pub sizes: [usize; 3],
    /// The left factor.
    pub a: Matrix<'a, T>,
    /// The right factor, and the distance between its rows.
    pub b: (&'a [T], usize),
    /// Whether the product replaces the target or is added to it.
    pub earlier: Earlier,
}

impl<T: Lane> Product<'_, T> {
    #[inline(always)]
    pub(super) fn run(self, level: Level, to: (&mut [T], usize)) {
        assert!(self.sizes[1].is_multiple_of(COLUMNS));
        dispatch!(level, simd => self.with(simd, to));
    }

    #[inline(always)]
    fn with<S: Simd>(self, simd: S, (to, pitch): (&mut [T], usize)) {
        // AVX-512's thirty-two registers hold eight rows of two vectors, and sixteen hold six.
        let (wide, mut row) = (size_of::<Vector<T, S>>() == 64, 0);
        while row < self.sizes[0] {
            let to = (&mut to[row * pitch..], pitch);
            row += match self.sizes[0] - row {
                8.. if wide => self.rows::<S, 8>(simd, row, to),
                6 | 7 | 9.. if !wide => self.rows::<S, 6>(simd, row, to),
                4.. => self.rows::<S, 4>(simd, row, to),
                _ => self.rows::<S, 1>(simd, row, to),
            };
        }
    }

    /// Fills `DOWN` rows, and returns their number.
    #[inline(always)]
    fn rows<S: Simd, const DOWN: usize>(
        self,
        simd: S,
        row: usize,
        (to, pitch): (&mut [T], usize),
    ) -> usize {
        let (lanes, mut column) = (Vector::<T, S>::LEN, 0);
        while column + 2 * lanes <= self.sizes[1] {
            self.block::<S, DOWN, 2>(simd, [row, column], (to, pitch));
            column += 2 * lanes;
        }
        if lanes == COLUMNS && column < self.sizes[1] {
            self.block::<S, DOWN, 1>(simd, [row, column], (to, pitch));
        }
        DOWN
    }

    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "the loops index a register block"
    )]
    fn block<S: Simd, const DOWN: usize, const ACROSS: usize>(
        self,
        simd: S,
        [row, column]: [usize; 2],
        (to, pitch): (&mut [T], usize),
    ) {
        let (lanes, depth, (b, b_pitch)) = (Vector::<T, S>::LEN, self.sizes[2], self.b);
        let mut sums = [[splat(simd, T::zero()); ACROSS]; DOWN];
        let mut at = column;
        match self.a {
            Matrix::Rows(a, stride) => {
                let mut rows = [a; DOWN];
                for j in 0..DOWN {
                    rows[j] = &a[(row + j) * stride..][..depth];
                }
                for k in 0..depth {
                    add(simd, &mut sums, |j| rows[j][k], &b[at..][..ACROSS * lanes]);
                    at = at.wrapping_add(b_pitch);
                }
            }
            Matrix::Columns(a, stride) => {
                let mut from = row;
                for _ in 0..depth {
                    let a = &a[from..][..DOWN];
                    add(simd, &mut sums, |j| a[j], &b[at..][..ACROSS * lanes]);
                    (from, at) = (from.wrapping_add(stride), at.wrapping_add(b_pitch));
                }
            }
        }
        for j in 0..DOWN {
            let to = &mut to[j * pitch + column..][..ACROSS * lanes];
            for v in 0..ACROSS {
                if self.earlier == Earlier::Add {
                    sums[j][v] += load(simd, &to[v * lanes..]);
                }
                store::<T, S>(sums[j][v], &mut to[v * lanes..]);
            }
        }
    }
}

#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "the loops index a register block"
)]
fn add<T: Lane, S: Simd, const DOWN: usize, const ACROSS: usize>(
    simd: S,
    sums: &mut [[Vector<T, S>; ACROSS]; DOWN],
    a: impl Fn(usize) -> T,
    b: &[T],
) {
    for j in 0..DOWN {
        for v in 0..ACROSS {
            let b = load(simd, &b[v * Vector::<T, S>::LEN..]);
            sums[j][v] = b.mul_add(splat(simd, a(j)), sums[j][v]);
        }
    }
}
