//! A cloud attending to itself.
//!
//! `a_il ∝ K_il w_l`, where `K_il = exp(-sharpness |z_i - z_l|²)` is symmetric and
//! `w_l = exp(sharpness (bias_l - max bias))`. So one exponential serves two particles. Where the
//! biases are too far apart for that, each softmax is taken by itself in wide precision.

use super::float::{Float, exp, negligible_bits};
use super::pair::Pair;
use super::softmax::{accumulate, distance};
use super::{at, repeat};
use crate::backend::{Interaction, Kernel};
use crate::formula::Value;
use core::f64::consts::{LN_2, LOG2_E};

/// `-log2` of the smallest `w` that the symmetric form takes. An exponent this large is rounded by
/// 4e-6 in `f32`.
const MAX_DEPTH: i16 = 40;

/// A softmax bias in wide precision: an element of the scalar backend's
/// [`Wide`](crate::Backend::Wide) buffers. It serves only the [`Interaction`] it was computed for.
///
/// Its layout is that of `[T; 3]`, so a C caller can lend memory for it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Bias<T> {
    pub(super) value: Pair<T>,
    weight: T,
}

impl<T: Float> Bias<T> {
    /// A value to fill new buffers with. Its bytes are all zero.
    pub const ZERO: Self = Self {
        value: Pair::new(T::ZERO),
        weight: T::ZERO,
    };
}

impl<T: Float> Default for Bias<T> {
    fn default() -> Self {
        Self::ZERO
    }
}

/// How a particle's coordinates divide among its softmaxes.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// Softmaxes a particle.
    pub groups: usize,
    /// Coordinates a softmax.
    pub width: usize,
}

impl Layout {
    #[inline(always)]
    pub fn of<T>(interaction: &Interaction<T>) -> Self {
        let (groups, width) = match interaction.kernel {
            Kernel::Joint => (1, interaction.shape.dim),
            Kernel::Coordinate => (interaction.shape.dim, 1),
        };
        Self { groups, width }
    }
}

/// Sets each `w` from the values of the biases.
#[inline(always)]
pub(super) fn weigh<T: Float>(sharpness: T, groups: usize, biases: &mut [Bias<T>]) {
    for group in 0..groups {
        let (mut top, mut index) = (Pair::new(T::neg_infinity()), group);
        while let Some(bias) = biases.get(index) {
            top = top.if_less(bias.value, bias.value, top);
            index += groups;
        }
        index = group;
        while let Some(bias) = biases.get_mut(index) {
            bias.weight = exp(sharpness * (bias.value - top).high);
            index += groups;
        }
    }
}

/// Consecutive softmaxes: for each, `width` coordinates and shifts, one bias and one total weight.
struct Run<'a, T> {
    cloud: &'a [T],
    bias: &'a [Bias<T>],
    shift: &'a mut [T],
    total: &'a mut [T],
}

/// One softmax's coordinates, bias, unnormalised shift and total weight.
type Softmax<'a, T> = (&'a [T], &'a Bias<T>, &'a mut [T], &'a mut T);

impl<'a, T> Run<'a, T> {
    /// The first softmax and the rest.
    #[inline(always)]
    fn next(self, width: usize) -> Option<(Softmax<'a, T>, Self)> {
        let (z, cloud) = self.cloud.split_at_checked(width)?;
        let (own, bias) = self.bias.split_first()?;
        let (sums, shift) = self.shift.split_at_mut_checked(width)?;
        let (sum, total) = self.total.split_first_mut()?;
        Some((
            (z, own, sums, sum),
            Self {
                cloud,
                bias,
                shift,
                total,
            },
        ))
    }
}

/// [`Backend::interact`](crate::Backend::interact) over buffers whose lengths have been checked.
#[inline(always)]
pub(super) fn interact<T: Float>(
    interaction: Interaction<T>,
    cloud: &[T],
    bias: &[Bias<T>],
    shift: &mut [T],
    own: &mut [T],
) {
    let layout = Layout::of(&interaction);
    let margin = negligible_bits::<T>(interaction.shape.rows);
    let rate = interaction.sharpness * T::of(LOG2_E);
    let floor = T::of(1.0 / (1_u64 << MAX_DEPTH) as f64);
    let (mut lightest, mut narrow) = (T::one(), rate.finite());
    shift.fill(T::ZERO);
    for (own, bias) in own.iter_mut().zip(bias) {
        *own = bias.weight;
        narrow &= bias.weight >= floor;
        lightest = lightest.if_less(bias.weight, lightest, bias.weight);
    }
    let run = Run {
        cloud,
        bias,
        shift,
        total: own,
    };
    if !narrow {
        let reach = T::of_f32(margin.into()) * T::of(LN_2);
        return one_by_one(run, layout, interaction.sharpness, reach);
    }

    // Beyond `reach`, even the heaviest particle is negligible beside the lightest's own weight.
    let depth = 1 - T::BITS - lightest.integer_decode().1;
    let reach = T::of_f32((depth + margin).into());
    in_pairs(run, layout, rate, reach);
}

/// The symmetric form. `rate` turns a squared distance into `-log2 K`, and pairs in which that
/// exceeds `reach` are left out.
#[inline(never)]
fn in_pairs<T: Float>(mut run: Run<'_, T>, layout: Layout, rate: T, reach: T) {
    let pair_off = match (layout.groups, layout.width) {
        (1, 1) => joint::<T, 1>,
        (1, 2) => joint::<T, 2>,
        (1, 3) => joint::<T, 3>,
        _ => any_layout,
    };
    while let Some(((z, own, shift, total), mut rest)) = run.next(layout.width) {
        pair_off(
            (z, own, shift, total),
            &mut rest,
            layout.groups,
            rate,
            reach,
        );
        normalise(shift, total, own.weight);
        run = rest;
    }
}

/// Divides `shift` by `total`, and replaces `total` by the share that `own` has in it.
#[inline(never)]
fn normalise<T: Float>(shift: &mut [T], total: &mut T, own: T) {
    shift.iter_mut().for_each(|x| *x = *x / *total);
    *total = own / *total;
}

/// Adds what two particles give each other to their shifts and totals.
#[inline(always)]
fn exchange<T: Float, const FIXED: usize>(
    (z_a, bias_a, shift_a, total_a): Softmax<'_, T>,
    (z_b, bias_b, shift_b, total_b): Softmax<'_, T>,
    rate: T,
    reach: T,
) {
    let mut squared = -T::ZERO;
    repeat::<FIXED>(
        z_a.len(),
        #[inline(always)]
        |j| {
            let gap = at(z_b, j) - at(z_a, j);
            squared = squared + gap * gap;
        },
    );
    let exponent = rate * squared;
    if exponent < reach {
        let kernel = (-exponent).power_of_two();
        let (to_a, to_b) = (kernel * bias_b.weight, kernel * bias_a.weight);
        (*total_a, *total_b) = (*total_a + to_a, *total_b + to_b);
        repeat::<FIXED>(
            z_a.len(),
            #[inline(always)]
            |j| {
                if let (Some(a), Some(b)) = (shift_a.get_mut(j), shift_b.get_mut(j)) {
                    let gap = at(z_b, j) - at(z_a, j);
                    (*a, *b) = (*a + to_a * gap, *b - to_b * gap);
                }
            },
        );
    }
}

/// As [`any_layout`], for a joint kernel in so few dimensions that `first` stays in registers.
#[inline(never)]
fn joint<T: Float, const D: usize>(
    first: Softmax<'_, T>,
    rest: &mut Run<'_, T>,
    _: usize,
    rate: T,
    reach: T,
) {
    let (z, &own, shift, total) = first;
    let (Some(&z), Some(shift)) = (z.first_chunk::<D>(), shift.first_chunk_mut::<D>()) else {
        return;
    };
    let (mut sums, mut sum) = (*shift, *total);
    let keys = rest.cloud.as_chunks::<D>().0.iter().zip(rest.bias);
    let shifts = rest.shift.as_chunks_mut::<D>().0.iter_mut();
    for ((&z_l, bias), (shift, total)) in keys.zip(shifts.zip(&mut *rest.total)) {
        let first = (&z[..], &own, &mut sums[..], &mut sum);
        exchange::<T, D>(first, (&z_l, bias, shift, total), rate, reach);
    }
    (*shift, *total) = (sums, sum);
}

/// Pairs `first` with the same softmax of each later particle: every `groups`-th of `rest`.
#[inline(never)]
fn any_layout<T: Float>(
    first: Softmax<'_, T>,
    rest: &mut Run<'_, T>,
    groups: usize,
    rate: T,
    reach: T,
) {
    let (z, own, sums, sum) = first;
    let (width, mut index) = (z.len(), groups - 1);
    while let Some(bias) = rest.bias.get(index)
        && let Some(total) = rest.total.get_mut(index)
        && let Some(z_l) = rest.cloud.get(index * width..(index + 1) * width)
        && let Some(shift) = rest.shift.get_mut(index * width..(index + 1) * width)
    {
        exchange::<T, 1>((z, own, sums, sum), (z_l, bias, shift, total), rate, reach);
        index += groups;
    }
}

/// Each softmax by itself. Logits more than `reach` below the reference are left out.
#[inline(never)]
fn one_by_one<T: Float>(mut run: Run<'_, T>, layout: Layout, sharpness: T, reach: T) {
    let Layout { groups, width } = layout;
    let (cloud, biases) = (run.cloud, run.bias);
    let mut group = 0;
    while let Some(((query, own, shift, total), rest)) = run.next(width) {
        let (mut reference, mut index) = (own.value, group);
        *total = T::ZERO;
        while let Some(bias) = biases.get(index)
            && let Some(key) = cloud.get(index * width..(index + 1) * width)
        {
            index += groups;
            // The factor outweighs the rounding of the distance, so no key is dropped wrongly.
            let least = distance::<T, T>(query, key) * T::of(0.99);
            if sharpness * (least - (bias.value - reference).high) > reach {
                continue;
            }
            let mut score = bias.value;
            for (&z_i, &z_l) in query.iter().zip(key) {
                let gap = Pair::new(z_l) - Pair::new(z_i);
                score = score - gap * gap;
            }
            let gaps = query.iter().zip(key).map(|(&z_i, &z_l)| z_l - z_i);
            if accumulate(sharpness * (score - reference).high, gaps, shift, total) {
                reference = score;
            }
        }
        normalise(shift, total, exp(sharpness * (own.value - reference).high));
        group = if group + 1 == groups { 0 } else { group + 1 };
        run = rest;
    }
}
