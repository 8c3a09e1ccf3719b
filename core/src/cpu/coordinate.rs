//! The coordinate kernel: a one-dimensional softmax for each coordinate, in about N log N.
//!
//! After sorting, the keys that matter to a query form a window, and the window only moves right
//! as the query does. So the middle query's window bounds the search on both sides of it.
//!
//! Queries within a kernel width of each other share the work, by a fast Gauss transform. Measure
//! in kernel widths a query `a` from its group's centre, a key `s` from its own group's, and let
//! the centres be `D` apart. Up to a factor that the softmax cancels, the weight is
//! `exp(bias - (D + s)²) exp(2aD) exp(2as)`. Only the last factor ties query to key, and its series
//! converges fast and to a *relative* error, so biases of any size are safe. All of it is in `f64`.

use super::executor::{Arena, Executor, Fork, GRAIN, Per, Split, enter, for_each, join};
use super::softmax::negligible;
use super::{Job, Tuned};
use crate::simd::{Vector, exp2_above, load_padded, splat, store_head};
use crate::{Error, Shape};
use core::f64::consts::LOG2_E;
use core::ops::Range;
use fearless_simd::{Level, dispatch, prelude::*};

/// A group of queries reaches this many kernel widths to each side.
const QUERY_REACH: f64 = 0.5;
/// And a group of keys this many, so that `|2as| ≤ 2`.
const KEY_REACH: f64 = 2.0;
/// Enough terms of `exp(±2)` for `f64`, and one more for the first moment.
const TERMS: usize = 30;
/// Nanoseconds for one element, roughly.
const COST: usize = 80;

/// Scratch memory, a column after a column.
struct Buffers<'a, T> {
    /// A sort key and a particle.
    order: &'a mut [[u64; 2]],
    /// Five arrays a column: the two of [`Line`] and the three of [`Sums`].
    sorted: &'a mut [f64],
    /// Shift and own weight, in the particles' order.
    results: &'a mut [[T; 2]],
}

fn carve<'a, T: Tuned>(arena: &mut Arena<'a>, Shape { rows, dim }: Shape) -> Buffers<'a, T> {
    Buffers {
        order: arena.take(dim, rows),
        sorted: arena.take(dim, 5 * rows),
        results: arena.take(dim, rows),
    }
}

pub(super) fn run<T: Tuned>(
    level: Level,
    executor: &mut dyn Executor,
    job: Job<'_, T>,
) -> Result<(), Error> {
    let Shape { rows, dim } = job.spec.shape;
    let mut count = Arena::default();
    carve::<T>(&mut count, job.spec.shape);
    let (mut arena, fork) = count.borrow(executor)?;
    let Buffers {
        order,
        sorted,
        results,
    } = carve(&mut arena, job.spec.shape);
    enter(fork, COST.saturating_mul(rows * dim), |fork| {
        let columns = (
            (Per(order, rows), Per(sorted, 5 * rows)),
            Per(results, rows),
        );
        for_each(fork, 0..dim, COST * rows, columns, &|column,
                                                       (
            (order, sorted),
            results,
        )| {
            let buffers = Buffers {
                order: order.0,
                sorted: sorted.0,
                results: results.0,
            };
            solve_column(level, fork, &job, column, buffers);
        });
        let out = (Per(job.shift, dim), Per(job.own, dim));
        for_each(fork, 0..rows, 2 * dim, out, &|row,
                                                (
            Per(shift, _),
            Per(own, _),
        )| {
            for (column, (shift, own)) in shift.iter_mut().zip(own).enumerate() {
                [*shift, *own] = results[column * rows + row];
            }
        });
    });
    Ok(())
}

fn solve_column<T: Tuned>(
    level: Level,
    fork: &dyn Fork,
    job: &Job<'_, T>,
    column: usize,
    Buffers {
        order,
        sorted,
        results,
    }: Buffers<'_, T>,
) {
    let Shape { rows, dim } = job.spec.shape;
    for (row, entry) in order.iter_mut().enumerate() {
        let bits = job.cloud[row * dim + column].to::<f64>().to_bits();
        // Flipping these bits makes floats compare as integers.
        *entry = [
            bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63),
            row as u64,
        ];
    }
    order.sort_unstable_by_key(|&[key, _]| key);

    let mut arrays = sorted.chunks_exact_mut(rows);
    let [points, bias, peak, total, shift] = [(); 5].map(|()| arrays.next().unwrap_or_default());
    let sharpness = job.spec.sharpness.to::<f64>();
    for ((point, bias), &[_, row]) in points.iter_mut().zip(&mut *bias).zip(&*order) {
        let at = row as usize * dim + column;
        *point = job.cloud[at].to();
        *bias = sharpness * LOG2_E * job.bias[at];
    }
    let line = Line {
        level,
        points,
        bias,
        per_width: libm::sqrt(sharpness),
        cutoff: negligible::<T>(rows),
        // An alternating series for exp(-2) loses a factor of exp(4), or six bits.
        tolerance: libm::scalbn(1.0, -6 - T::DIGITS as i32),
    };
    line.solve(
        fork,
        0,
        0..rows,
        ((Per(peak, 1), Per(total, 1)), Per(shift, 1)),
    );
    for ((&[_, row], &shift), &own) in order.iter().zip(&*shift).zip(&*total) {
        results[row as usize] = [T::of(shift), T::of(own)];
    }
}

/// One coordinate of every particle, in ascending order. Logits are in bits.
struct Line<'a> {
    level: Level,
    points: &'a [f64],
    bias: &'a [f64],
    /// Turns a length into kernel widths.
    per_width: f64,
    cutoff: f64,
    tolerance: f64,
}

/// For a run of queries: a reference logit, the total weight in its units, and the weighted shift.
/// A finished query has its own weight in place of the total, and its shift.
type Sums<'a> = ((Per<'a, f64>, Per<'a, f64>), Per<'a, f64>);

/// Some neighbouring points.
struct Group {
    members: Range<usize>,
    centre: f64,
    /// The farthest member from the centre, in kernel widths.
    reach: f64,
}

impl Line<'_> {
    /// Finishes the queries from `first` on, whose keys all lie in `keys`.
    fn solve(&self, fork: &dyn Fork, first: usize, keys: Range<usize>, sums: Sums<'_>) {
        let count = sums.1.0.len();
        if count == 0 {
            return;
        }
        let middle = first + count / 2;
        let queries = self.group(
            middle - self.within(QUERY_REACH, middle, count / 2, |step| middle - step)
                ..middle
                    + 1
                    + self.within(QUERY_REACH, middle, (count - 1) / 2, |step| middle + step),
        );
        let (left, rest) = sums.split(queries.members.start - first);
        let (sums, right) = rest.split(queries.members.len());
        let window = dispatch!(self.level, simd => self.attend(simd, &queries, keys.clone(), sums));

        let left = || self.solve(fork, first, keys.start..window.end, left);
        let right = || self.solve(fork, queries.members.end, window.start..keys.end, right);
        if count * COST > 2 * GRAIN {
            join(fork, left, right);
        } else {
            left();
            right();
        }
    }

    /// How many of the `most` points at `place(1)`, `place(2)`, ... are within `widths` of `from`.
    #[inline(always)]
    fn within(
        &self,
        widths: f64,
        from: usize,
        most: usize,
        place: impl Fn(usize) -> usize,
    ) -> usize {
        let near =
            |step| (self.points[place(step)] - self.points[from]).abs() * self.per_width <= widths;
        let (mut steps, mut stride) = (0, 1);
        while steps + stride <= most && near(steps + stride) {
            (steps, stride) = (steps + stride, 2 * stride);
        }
        while stride > 1 {
            stride /= 2;
            if steps + stride <= most && near(steps + stride) {
                steps += stride;
            }
        }
        steps
    }

    #[inline(always)]
    fn group(&self, members: Range<usize>) -> Group {
        let (low, high) = (self.points[members.start], self.points[members.end - 1]);
        let centre = f64::midpoint(low, high);
        let reach = (high - centre).max(centre - low) * self.per_width;
        Group {
            members,
            centre,
            reach,
        }
    }

    /// The logits of the vector of keys from `at` for a query at `x`; `-∞` from `end` on.
    #[inline(always)]
    fn logits<S: Simd>(&self, simd: S, x: f64, at: usize, end: usize) -> Vector<f64, S> {
        let gap = (load_padded(simd, &self.points[at..end], x) - x) * self.per_width;
        (gap * -LOG2_E).mul_add(
            gap,
            load_padded(simd, &self.bias[at..end], f64::NEG_INFINITY),
        )
    }

    #[inline(always)]
    fn peak<S: Simd>(&self, simd: S, x: f64, keys: &Range<usize>) -> f64 {
        let mut peak = splat(simd, f64::MIN);
        for at in keys.clone().step_by(Vector::<f64, S>::LEN) {
            peak = peak.max(self.logits(simd, x, at, keys.end));
        }
        peak.reduce_max()
    }

    /// The part of `keys` that matters to some query of the group.
    #[inline(always)]
    fn window<S: Simd>(&self, simd: S, queries: &Group, mut keys: Range<usize>) -> Range<usize> {
        let lost = |key: usize, x: f64, peak: f64| {
            let gap = (self.points[key] - x) * self.per_width;
            self.bias[key] - LOG2_E * gap * gap < peak - self.cutoff
        };
        let low = self.points[queries.members.start];
        let high = self.points[queries.members.end - 1];
        let mut peak = self.peak(simd, low, &keys);
        while keys.len() > 1 && lost(keys.start, low, peak) {
            keys.start += 1;
        }
        if high > low {
            peak = self.peak(simd, high, &keys);
        }
        while keys.len() > 1 && lost(keys.end - 1, high, peak) {
            keys.end -= 1;
        }
        keys
    }

    /// Finishes one group of queries, and returns their window.
    #[inline(always)]
    fn attend<S: Simd>(
        &self,
        simd: S,
        queries: &Group,
        keys: Range<usize>,
        ((Per(peaks, _), Per(totals, _)), Per(shifts, _)): Sums<'_>,
    ) -> Range<usize> {
        let window = self.window(simd, queries, keys);
        let (points, bias) = (
            &self.points[queries.members.clone()],
            &self.bias[queries.members.clone()],
        );
        let mut next = window.start;
        while next < window.end {
            let most = window.end - next - 1;
            // A lone query has `a = 0`, and needs no series however far its keys spread.
            let more = match queries.reach > 0.0 {
                true => self.within(2.0 * KEY_REACH, next, most, |step| next + step),
                false => most,
            };
            let keys = self.group(next..next + 1 + more);
            let (first, last) = (next == window.start, keys.members.end == window.end);
            next = keys.members.end;
            let (reference, anchor, moments, terms) = self.moments(simd, queries, &keys);
            let apart = (anchor - queries.centre) * self.per_width;

            for at in (0..points.len()).step_by(Vector::<f64, S>::LEN) {
                let a = (load_padded(simd, &points[at..], queries.centre) - queries.centre)
                    * self.per_width;
                let (mut total, mut shift) =
                    (splat::<f64, S>(simd, 0.0), splat::<f64, S>(simd, 0.0));
                for k in (0..terms).rev() {
                    let factor = a * TWICE_RECIPROCALS[k];
                    total = total.mul_add(factor, moments[k]);
                    shift = shift.mul_add(factor, moments[k + 1]);
                }
                shift = (splat::<f64, S>(simd, apart) - a).mul_add(total, shift);
                let mut peak = a.mul_add(2.0 * LOG2_E * apart, reference);
                if !first {
                    let (new, old) = (peak, load_padded(simd, &peaks[at..], 0.0));
                    peak = new.max(old);
                    let (new, old) = (power::<S>(new - peak), power::<S>(old - peak));
                    total = total.mul_add(new, old * load_padded(simd, &totals[at..], 0.0));
                    shift = shift.mul_add(new, old * load_padded(simd, &shifts[at..], 0.0));
                }
                if last {
                    let own = (a * LOG2_E).mul_add(a, load_padded(simd, &bias[at..], 0.0) - peak);
                    (total, shift) = (power::<S>(own) / total, shift / (total * self.per_width));
                }
                store_head::<f64, S>(peak, &mut peaks[at..]);
                store_head::<f64, S>(total, &mut totals[at..]);
                store_head::<f64, S>(shift, &mut shifts[at..]);
            }
        }
        window
    }

    /// A reference logit, the point that `s` is measured from, the sums `Σ weight s^k` in units of
    /// the reference at the queries' centre, and how many terms the series needs.
    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        simd: S,
        queries: &Group,
        keys: &Group,
    ) -> (f64, f64, [f64; TERMS], usize) {
        const ACROSS: usize = 3;
        let lanes = Vector::<f64, S>::LEN;
        let (mut terms, mut term) = (0, 1.0);
        while terms < TERMS - 1 && term > self.tolerance {
            term *= queries.reach * keys.reach * TWICE_RECIPROCALS[terms];
            terms += 1;
        }
        let anchor = if queries.reach > 0.0 {
            keys.centre
        } else {
            queries.centre
        };
        let reference = self.peak(simd, queries.centre, &keys.members);
        let end = keys.members.end;
        let mut sums = [splat::<f64, S>(simd, 0.0); TERMS];
        for first in keys.members.clone().step_by(ACROSS * lanes) {
            let (mut s, mut weight) = (
                [splat::<f64, S>(simd, 0.0); ACROSS],
                [splat::<f64, S>(simd, 0.0); ACROSS],
            );
            for (v, at) in (first..end).step_by(lanes).take(ACROSS).enumerate() {
                s[v] = (load_padded(simd, &self.points[at..end], anchor) - anchor) * self.per_width;
                weight[v] = power::<S>(self.logits(simd, queries.centre, at, end) - reference);
            }
            for sum in &mut sums[..=terms] {
                *sum += weight[0] + weight[1] + weight[2];
                weight = [weight[0] * s[0], weight[1] * s[1], weight[2] * s[2]];
            }
        }
        let mut moments = [0.0; TERMS];
        for (moment, sum) in moments.iter_mut().zip(&sums[..=terms]) {
            *moment = sum.reduce_sum();
        }
        (reference, anchor, moments, terms)
    }
}

/// `2 / (k + 1)`: the ratio of successive coefficients of `exp(2x)`.
const TWICE_RECIPROCALS: [f64; TERMS] = {
    let mut table = [0.0; TERMS];
    let mut k = 0;
    while k < TERMS {
        table[k] = 2.0 / (k + 1) as f64;
        k += 1;
    }
    table
};

/// `2^x`, dropping what is too small to count well before it turns subnormal.
#[inline(always)]
fn power<S: Simd>(x: Vector<f64, S>) -> Vector<f64, S> {
    exp2_above::<f64, S>(x, -200.0)
}
