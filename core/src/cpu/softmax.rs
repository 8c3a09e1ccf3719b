//! One tile's turn in a streaming softmax. Logits are in bits: a weight is `2^logit`.

use super::tile::{Row, TILE, vectors};
use crate::simd::{Lane, exp2_above, load, splat, store};
use fearless_simd::{Level, dispatch, prelude::*};

/// How many bits below a softmax's largest weight all of `keys` weights can be dropped, and
/// together still change its total by less than one rounding of `T`.
pub(super) fn negligible<T: Lane>(keys: usize) -> f64 {
    f64::from(T::DIGITS + usize::BITS - keys.leading_zeros())
}

/// What a tile of keys does to each query's running sums.
pub(super) struct Update<T> {
    /// The factor on the sums so far.
    pub keep: Row<T>,
    /// The total of the new weights.
    pub total: Row<T>,
}

/// Turns `scores`, a row a key, into the weights `2^(scale score + bias - peak)`, first raising
/// `peak` to the largest logit. Gives nothing if every logit is `cutoff` bits under the peak.
#[inline(never)]
pub(super) fn weigh<T: Lane>(
    level: Level,
    scores: &mut [Row<T>],
    (scale, bias): (T, &[T]),
    cutoff: T,
    peak: &mut Row<T>,
) -> Option<Update<T>> {
    dispatch!(level, simd => {
        let mut top = [T::neg_infinity(); TILE];
        for (row, &bias) in scores.iter_mut().zip(bias) {
            for at in vectors::<T, _>(simd) {
                let logit = load(simd, &row[at..]).mul_add(scale, bias);
                store::<T, _>(logit, &mut row[at..]);
                store::<T, _>(logit.max(load(simd, &top[at..])), &mut top[at..]);
            }
        }
        let lost = |all, (&top, &peak): (&T, &T)| all & (top < peak - cutoff);
        if top.iter().zip(&*peak).fold(true, lost) {
            return None;
        }
        let mut update = Update { keep: top, total: top };
        for at in vectors::<T, _>(simd) {
            let before = load(simd, &peak[at..]);
            let after = before.max(load(simd, &top[at..]));
            let mut total = splat(simd, T::zero());
            for row in scores.iter_mut() {
                let weight = exp2_above::<T, _>(load(simd, &row[at..]) - after, -cutoff);
                store::<T, _>(weight, &mut row[at..]);
                total += weight;
            }
            store::<T, _>(after, &mut peak[at..]);
            // Not `cutoff`: the symmetric kernel adds weights far above the peak to the same sums.
            let keep = exp2_above::<T, _>(before - after, T::of(-T::MAX_POWER / 2.0));
            store::<T, _>(keep, &mut update.keep[at..]);
            store::<T, _>(total, &mut update.total[at..]);
        }
        Some(update)
    })
}
