//! Softmax-weighted means in one pass, with no room for the weights.

use super::float::{Float, exp};
use super::row;
use crate::backend::{Attention, Score};
use crate::number::Element;

/// Value coordinates summed in one pass over the keys. The sums live on the stack.
const COLUMNS: usize = 16;

/// Adds `e^gap` times `values` to `sums`, and `e^gap` to `total`.
///
/// `gap` is a logit less the caller's reference logit. Where it is too large the sums are rescaled
/// and the result is true: this logit is the reference from now on. Small excesses are let through,
/// because each rescaling rounds every sum.
#[inline(always)]
pub(super) fn accumulate<T: Float>(
    gap: T,
    values: impl Iterator<Item = T>,
    sums: &mut [T],
    total: &mut T,
) -> bool {
    let leads = gap > T::of(4.0);
    let small = exp(if leads { -gap } else { gap });
    let one = T::one();
    let (old, new) = if leads { (small, one) } else { (one, small) };
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = old * *sum + new * value;
    }
    *total = old * *total + new;
    leads
}

/// `|a - b|²`.
#[inline(always)]
pub(super) fn distance<T: Float, E: Element>(a: &[E], b: &[E]) -> T {
    let gaps = a.iter().zip(b).map(|(a, b)| a.to::<T>() - b.to());
    // Unlike zero, negative zero is an identity that the compiler may drop.
    gaps.fold(-T::ZERO, |sum, gap| sum + gap * gap)
}

/// Attention over buffers whose lengths have been checked.
pub(super) fn attend<T: Float, E: Element>(
    attention: Attention<T>,
    [queries, keys, values]: [&[E]; 3],
    bias: &[T],
    out: &mut [E],
) {
    let Attention { dim, value_dim, .. } = attention;
    let score = |query: &[E], key: &[E]| match attention.score {
        Score::Distance => -distance::<T, E>(query, key),
        Score::Dot => {
            (query.iter().zip(key)).fold(T::ZERO, |sum, (q, k)| sum + q.to::<T>() * k.to())
        }
    };
    let mut out = out.iter_mut();
    for batch in 0..attention.batches {
        let first = batch * attention.keys;
        for index in 0..attention.queries {
            let query = row(queries, batch * attention.queries + index, dim);
            let later = attention.queries - 1 - index;
            let seen = (attention.keys).saturating_sub(if attention.causal { later } else { 0 });
            for column in (0..value_dim.div_ceil(COLUMNS)).map(|pass| pass * COLUMNS) {
                let (mut sums, mut total, mut reference) = ([T::ZERO; COLUMNS], T::ZERO, None);
                for key in first..first + seen {
                    let bias = bias.get(key).copied().unwrap_or_default();
                    if bias == T::neg_infinity() {
                        continue;
                    }
                    let logit = attention.scale * score(query, row(keys, key, dim)) + bias;
                    let gap = logit - *reference.get_or_insert(logit);
                    let value = row(values, key, value_dim)
                        .get(column..)
                        .unwrap_or_default();
                    if accumulate(gap, value.iter().map(|x| x.to()), &mut sums, &mut total) {
                        reference = Some(logit);
                    }
                }
                let total = if reference.is_some() { total } else { T::one() };
                for (&sum, out) in sums.iter().take(value_dim - column).zip(&mut out) {
                    *out = (sum / total).to();
                }
            }
        }
    }
}
