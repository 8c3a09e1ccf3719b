//! The sums between two tiles that are too wide, or whose biases differ too much, for one kernel to
//! serve both ways. These are right for any biases and any spread.
//!
//! A logit is measured from its query's peak: `gain - scale |z_i - z_l|²`, where the gain is the
//! key's bias less that peak. Under a large gain a logit that matters is a small difference of large
//! terms. Those few pairs are done one by one in `f64`, and only they raise a peak.

use super::layout::{Plan, Sums, Tile, bias_range};
use super::pair::{Scratch, mirror};
use crate::cpu::Tuned;
use crate::cpu::executor::Per;
use crate::cpu::tile::{
    Earlier, Matrix, Row, Square, SquaredGap, TILE, WeightedGap, contract, vectors,
};
use crate::simd::{exp2_above, load, splat, store};
use fearless_simd::{dispatch, prelude::*};

/// A pair's share of the rounding is its weight times its gain. That is below one rounding if
/// `logit + SLOPE gain < FLOOR`, where the slope also covers the error of the logit itself.
const SLOPE: f64 = 1.0 / 64.0;
const FLOOR: f64 = -6.0;

/// Adds what each tile takes from the other to its sums, if it is given them.
#[inline(never)]
pub fn sum<T: Tuned>(
    plan: Plan,
    scratch: &mut Scratch<T>,
    [a, b]: &[Tile<'_, T>; 2],
    [a_sums, b_sums]: [Option<Sums<'_, T>>; 2],
) {
    let (level, keys) = (plan.level, Matrix::Columns(b.points.as_flattened(), TILE));
    let squares = &mut scratch.kernel.0;
    contract(level, SquaredGap, a.points, keys, Earlier::Replace, squares);
    if let Some(sums) = b_sums {
        dispatch!(level, simd => mirror(simd, TILE, scratch));
        OneWay::new(plan, [b, a], sums).add(&mut scratch.transposed, &mut scratch.partial);
    }
    if let Some(sums) = a_sums {
        OneWay::new(plan, [a, b], sums).add(&mut scratch.kernel, &mut scratch.partial);
    }
}

/// What some queries take from some keys.
struct OneWay<'a, T> {
    plan: Plan,
    queries: &'a Tile<'a, T>,
    keys: &'a Tile<'a, T>,
    peaks: &'a mut Row<f64>,
    sums: &'a mut [Row<T>],
    /// The keys that some query gives weight to, and their number.
    heeded: (Row<u8>, usize),
    /// For each key, a bit for each query whose pair with it needs `f64`.
    doubtful: Row<u64>,
}

/// Numbers as sums of a high and a low part, which keeps the digits of their differences.
#[inline(always)]
fn parts<T: Tuned>(numbers: &Row<f64>) -> [Row<T>; 2] {
    let mut parts = [[T::zero(); TILE]; 2];
    for (lane, &number) in numbers.iter().enumerate() {
        parts[0][lane] = T::of(number);
        parts[1][lane] = T::of(number - parts[0][lane].to::<f64>());
    }
    parts
}

impl<'a, T: Tuned> OneWay<'a, T> {
    fn new(plan: Plan, [queries, keys]: [&'a Tile<'a, T>; 2], sums: Sums<'a, T>) -> Self {
        let (Per(peaks, _), Per(sums, _)) = sums;
        Self {
            plan,
            queries,
            keys,
            peaks: &mut peaks[0],
            sums,
            heeded: ([0; TILE], 0),
            doubtful: [!0; TILE],
        }
    }

    /// `squares` are the squared distances, a row a key.
    fn add(mut self, squares: &mut Square<T>, spare: &mut Square<T>) {
        if self.plan.in_range && self.queries.subtractable && self.keys.subtractable {
            self.weigh(squares);
            self.gather(&squares.0[..self.heeded.1], spare);
        }
        for key in 0..self.keys.count {
            let mut queries = self.doubtful[key] & ((1 << self.queries.count) - 1);
            while queries != 0 {
                self.add_pair(queries.trailing_zeros() as usize, key);
                queries &= queries - 1;
            }
        }
    }

    /// Leaves the weights of the heeded keys in the first rows, with zeros for doubtful pairs, and
    /// adds them to the totals.
    #[inline(never)]
    fn weigh(&mut self, rows: &mut Square<T>) {
        let (scale, cutoff) = (T::of(-self.plan.scale), T::of(-self.plan.cutoff));
        dispatch!(self.plan.level, simd => {
            let ([high, low], peaks) = (parts::<T>(self.keys.own_logits), parts::<T>(self.peaks));
            let [large, slope, floor] = [bias_range::<T>(), SLOPE, FLOOR].map(T::of);
            let (largest, hidden) = (splat(simd, T::max_value()), splat(simd, T::neg_infinity()));
            let mut totals = [T::zero(); TILE];
            for key in 0..self.keys.count {
                let (mut doubtful, mut top) = (0, hidden);
                for at in vectors::<T, _>(simd) {
                    let gain = (splat(simd, high[key]) - load(simd, &peaks[0][at..]))
                        + (splat(simd, low[key]) - load(simd, &peaks[1][at..]));
                    let logit = load(simd, &rows.0[key][at..]).min(largest).mul_add(scale, gain);
                    // No comparison holds of NaN.
                    let sure = gain.simd_le(large) | gain.mul_add(slope, logit).simd_lt(floor);
                    let logit = sure.select(logit, hidden);
                    store::<T, _>(logit, &mut rows.0[key][at..]);
                    (doubtful, top) = (doubtful | (!sure).to_bitmask() << at, top.max(logit));
                }
                self.doubtful[key] = doubtful;
                if top.simd_lt(cutoff).all_true() {
                    continue;
                }
                let (heeded, count) = &mut self.heeded;
                for at in vectors::<T, _>(simd) {
                    let weight = exp2_above::<T, _>(load(simd, &rows.0[key][at..]), cutoff);
                    store::<T, _>(weight, &mut rows.0[*count][at..]);
                    store::<T, _>(weight + load(simd, &totals[at..]), &mut totals[at..]);
                }
                (heeded[*count], *count) = (key as u8, *count + 1);
            }
            self.sums[0].iter_mut().zip(totals).for_each(|(sum, total)| *sum += total);
        });
    }

    /// Adds the weighted differences.
    fn gather(&mut self, weights: &[Row<T>], values: &mut Square<T>) {
        if weights.is_empty() {
            return;
        }
        let points = (self.queries.points.chunks(TILE)).zip(self.keys.points.chunks(TILE));
        for ((from, to), sums) in points.zip(self.sums[1..].chunks_mut(TILE)) {
            for (values, to) in values.0.iter_mut().zip(to) {
                for (value, &key) in values.iter_mut().zip(&self.heeded.0[..weights.len()]) {
                    *value = to[usize::from(key)];
                }
            }
            let (term, values) = (
                WeightedGap(from),
                Matrix::Rows(values.0.as_flattened(), TILE),
            );
            contract(self.plan.level, term, weights, values, Earlier::Add, sums);
        }
    }

    fn add_pair(&mut self, query: usize, key: usize) {
        let points = self.queries.points.iter().zip(self.keys.points);
        let gaps = points.map(|(from, to)| to[key].to::<f64>() - from[query].to::<f64>());
        let square: f64 = gaps.clone().map(|gap| gap * gap).sum();
        let logit = self.keys.own_logits[key] - self.plan.scale * square;
        let above = logit - self.peaks[query];
        if above < -self.plan.cutoff {
            return;
        }
        let share = libm::exp2(-above.abs());
        let (keep, weight) = if above > 0.0 {
            (share, 1.0)
        } else {
            (1.0, share)
        };
        self.peaks[query] = logit.max(self.peaks[query]);
        for (sum, value) in self.sums.iter_mut().zip([1.0].into_iter().chain(gaps)) {
            sum[query] = T::of(sum[query].to::<f64>() * keep + weight * value);
        }
    }
}
