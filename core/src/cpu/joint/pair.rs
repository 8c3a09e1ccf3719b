//! The sums between two tiles, both ways from one kernel.

use super::layout::{Plan, Sums, Tile};
use crate::cpu::Tuned;
use crate::cpu::executor::Per;
use crate::cpu::tile::{
    Earlier, Matrix, Product, Row, Square, SquaredGap, TILE, contract, vectors,
};
use crate::cpu::transpose::transpose_with;
use crate::simd::{exp2_above, exp2_scaled, load, splat, store};
use fearless_simd::{Level, dispatch, prelude::*};

/// The kernel between two tiles, its transpose, and a run of weighted sums.
pub struct Scratch<T> {
    pub kernel: Square<T>,
    pub transposed: Square<T>,
    pub partial: Square<T>,
}

impl<T: Tuned> Scratch<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            kernel: Square::new(),
            transposed: Square::new(),
            partial: Square::new(),
        }
    }
}

/// Sums both ways from one kernel. `range` bounds the difference of any two biases, and `b_sums`
/// is absent when a tile meets itself.
pub fn symmetric<T: Tuned>(
    plan: Plan,
    scratch: &mut Scratch<T>,
    [a, b]: &[Tile<'_, T>; 2],
    range: f64,
    a_sums: Sums<'_, T>,
    b_sums: Option<Sums<'_, T>>,
) {
    let (level, kernel) = (plan.level, &mut scratch.kernel.0[..b.count]);
    let keys = Matrix::Columns(b.points.as_flattened(), TILE);
    if plan.compact {
        contract(level, Product, a.points, keys, Earlier::Replace, kernel);
        let scale = T::of(2.0 * plan.scale);
        dispatch!(level, simd => exponentiate::<T, _, false>(simd, scale, T::zero(), kernel));
    } else {
        contract(level, SquaredGap, a.points, keys, Earlier::Replace, kernel);
        let far = T::of((plan.cutoff + range) / plan.scale);
        if all_beyond(level, kernel, far) {
            return;
        }
        let scale = T::of(-plan.scale);
        dispatch!(level, simd => exponentiate::<T, _, true>(simd, scale, far, kernel));
    }
    gather(plan, &scratch.kernel, a, b, &mut scratch.partial, a_sums);
    if let Some(b_sums) = b_sums {
        dispatch!(level, simd => mirror(simd, b.count, scratch));
        gather(
            plan,
            &scratch.transposed,
            b,
            a,
            &mut scratch.partial,
            b_sums,
        );
    }
}

/// Whether no score is below `far`. Boxes say little in many dimensions, and this still saves
/// two thirds of the work.
fn all_beyond<T: Tuned>(level: Level, scores: &[Row<T>], far: T) -> bool {
    dispatch!(level, simd => {
        for row in scores {
            let mut least = splat(simd, far);
            for at in vectors::<T, _>(simd) {
                least = least.min(load(simd, &row[at..]));
            }
            if least.simd_lt(far).any_true() {
                return false;
            }
        }
        true
    })
}

/// Replaces each score by `2^(scale score)`. With `CAP`, scores count as at most `far`, where
/// weights are negligible but not yet subnormal.
#[inline(always)]
fn exponentiate<T: Tuned, S: Simd, const CAP: bool>(
    simd: S,
    scale: T,
    far: T,
    scores: &mut [Row<T>],
) {
    let (scale, far) = (splat(simd, scale), splat(simd, far));
    for row in scores {
        for at in vectors::<T, S>(simd) {
            let score = load(simd, &row[at..]);
            let score = if CAP { score.min(far) } else { score };
            store::<T, S>(exp2_scaled::<T, S>(score, scale), &mut row[at..]);
        }
    }
}

/// Transposes at least the first `rows` of the kernel. Any more go to lanes that hold no particle.
#[inline(always)]
pub fn mirror<T: Tuned, S: Simd>(simd: S, rows: usize, scratch: &mut Scratch<T>) {
    let from = (scratch.kernel.0.as_flattened(), TILE);
    let to = (scratch.transposed.0.as_flattened_mut(), TILE);
    transpose_with(simd, [rows.next_multiple_of(4).min(TILE), TILE], from, to);
}

/// Adds what `queries` take from `keys` to their sums. `kernel` has a row a key.
#[inline(never)]
fn gather<T: Tuned>(
    plan: Plan,
    kernel: &Square<T>,
    queries: &Tile<'_, T>,
    keys: &Tile<'_, T>,
    partial: &mut Square<T>,
    (Per(peaks, _), Per(sums, _)): Sums<'_, T>,
) {
    let (level, kernel) = (plan.level, &kernel.0[..keys.count]);
    if plan.compact {
        let values = Matrix::Rows(keys.values.as_flattened(), TILE);
        return contract(level, Product, kernel, values, Earlier::Add, sums);
    }
    let mut total = [T::zero(); TILE];
    dispatch!(level, simd => {
        let mut gain = total;
        for (gain, peak) in gain.iter_mut().zip(&peaks[0]) {
            *gain = T::of(keys.reference - peak);
        }
        for at in vectors::<T, _>(simd) {
            let power = exp2_above::<T, _>(load(simd, &gain[at..]), T::of(-T::MAX_POWER));
            store::<T, _>(power, &mut gain[at..]);
        }
        for first in (0..sums.len()).step_by(TILE) {
            let partial = &mut partial.0[..TILE.min(sums.len() - first)];
            let values = Matrix::Rows(keys.values[first..].as_flattened(), TILE);
            contract(level, Product, kernel, values, Earlier::Replace, partial);
            for (row, partial) in (first..).zip(&*partial) {
                let sum = &mut sums[row];
                if row == 0 {
                    total = *partial;
                }
                // The values are measured from the keys' centre, and the sums from each query.
                let origin = row.checked_sub(1).map(|c| (&queries.points[c], keys.centre[c]));
                for at in vectors::<T, _>(simd) {
                    let mut new = load(simd, &partial[at..]);
                    if let Some((points, centre)) = origin {
                        let offset = splat(simd, centre) - load(simd, &points[at..]);
                        new = offset.mul_add(load(simd, &total[at..]), new);
                    }
                    let new = new.mul_add(load(simd, &gain[at..]), load(simd, &sum[at..]));
                    store::<T, _>(new, &mut sum[at..]);
                }
            }
        }
    });
}
