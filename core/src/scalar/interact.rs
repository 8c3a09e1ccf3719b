//! A cloud attending to itself.
//!
//! `a_il ∝ K_il w_l`, where `K_il = exp(-sharpness |z_i - z_l|²)` is symmetric and
//! `w_l = exp(sharpness (bias_l - max bias))`. So one exponential serves two particles. Where the
//! biases are too far apart for that, each softmax is taken by itself in wide precision.

use super::float::{Float, exp, negligible_bits};
use super::pair::Pair;
use super::softmax::{accumulate, distance};
use crate::backend::{Interaction, Kernel};
use crate::formula::Value;
use core::f64::consts::{LN_2, LOG2_E};
use core::slice::{from_mut, from_ref};

/// `-log2` of the smallest `w` that the symmetric form takes. An exponent this large is rounded by
/// 4e-6 in `f32`.
const MAX_DEPTH: i16 = 40;

/// A softmax bias in wide precision: an element of the scalar backend's
/// [`Wide`](crate::Backend::Wide) buffers. It serves only the [`Interaction`] it was computed for.
#[derive(Clone, Copy, Debug)]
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

impl<'a, T> Run<'a, T> {
    /// The first `count` softmaxes and the rest.
    #[inline(always)]
    fn split(self, count: usize, width: usize) -> Option<(Self, Self)> {
        let cloud = self.cloud.split_at_checked(count * width)?;
        let bias = self.bias.split_at_checked(count)?;
        let shift = self.shift.split_at_mut_checked(count * width)?;
        let total = self.total.split_at_mut_checked(count)?;
        Some((
            Self::new(cloud.0, bias.0, shift.0, total.0),
            Self::new(cloud.1, bias.1, shift.1, total.1),
        ))
    }

    #[inline(always)]
    fn new(cloud: &'a [T], bias: &'a [Bias<T>], shift: &'a mut [T], total: &'a mut [T]) -> Self {
        Self {
            cloud,
            bias,
            shift,
            total,
        }
    }

    #[inline(always)]
    fn reborrow(&mut self) -> Run<'_, T> {
        Run::new(self.cloud, self.bias, self.shift, self.total)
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
    let mut run = Run::new(cloud, bias, shift, own);
    if !narrow {
        let reach = T::of_f32(margin.into()) * T::of(LN_2);
        return one_by_one(run, layout, interaction.sharpness, reach);
    }

    // Beyond `reach`, even the heaviest particle is negligible beside the lightest's own weight.
    let depth = 1 - T::BITS - lightest.integer_decode().1;
    let reach = T::of_f32((depth + margin).into());
    match (layout.groups, layout.width) {
        (1, 2) => joint::<T, 2>(run.reborrow(), rate, reach),
        (1, 3) => joint::<T, 3>(run.reborrow(), rate, reach),
        _ => any_layout(run.reborrow(), layout, rate, reach),
    }
    while let Some((first, rest)) = run.split(1, layout.width) {
        if let ([bias], [total]) = (first.bias, first.total) {
            normalise(first.shift, total, bias.weight);
        }
        run = rest;
    }
}

/// Divides `shift` by `total`, and replaces `total` by the share that `own` has in it.
#[inline(never)]
fn normalise<T: Float>(shift: &mut [T], total: &mut T, own: T) {
    shift.iter_mut().for_each(|x| *x = *x / *total);
    *total = own / *total;
}

/// Adds what two particles give each other to their unnormalised shifts and totals.
/// `rate` turns a squared distance into `-log2 K`.
#[inline(always)]
fn exchange<T: Float>(a: Run<'_, T>, b: Run<'_, T>, rate: T, reach: T) {
    let exponent = rate * distance::<T, T>(a.cloud, b.cloud);
    if exponent < reach
        && let ([bias_a], [bias_b], [total_a], [total_b]) = (a.bias, b.bias, a.total, b.total)
    {
        let kernel = (-exponent).power_of_two();
        let (to_a, to_b) = (kernel * bias_b.weight, kernel * bias_a.weight);
        *total_a = *total_a + to_a;
        *total_b = *total_b + to_b;
        let shifts = a.shift.iter_mut().zip(b.shift);
        for ((&z_a, &z_b), (shift_a, shift_b)) in a.cloud.iter().zip(b.cloud).zip(shifts) {
            *shift_a = *shift_a + to_a * (z_b - z_a);
            *shift_b = *shift_b - to_b * (z_b - z_a);
        }
    }
}

/// Every pair, for a joint kernel whose first particle's sums can stay in registers.
#[inline(never)]
fn joint<T: Float, const D: usize>(mut run: Run<'_, T>, rate: T, reach: T) {
    while let Some((first, mut rest)) = run.split(1, D) {
        let (Some(&z), &[bias], Some(shift), [total]) = (
            first.cloud.first_chunk::<D>(),
            first.bias,
            first.shift.first_chunk_mut::<D>(),
            first.total,
        ) else {
            return;
        };
        let (mut sums, mut sum) = (*shift, *total);
        let others = rest.reborrow();
        let keys = others.cloud.as_chunks::<D>().0.iter().zip(others.bias);
        let shifts = others.shift.as_chunks_mut::<D>().0.iter_mut();
        for ((z_l, bias_l), (shift_l, total_l)) in keys.zip(shifts.zip(others.total)) {
            let a = Run::new(&z, from_ref(&bias), &mut sums, from_mut(&mut sum));
            let b = Run::new(z_l, from_ref(bias_l), shift_l, from_mut(total_l));
            exchange(a, b, rate, reach);
        }
        (*shift, *total) = (sums, sum);
        run = rest;
    }
}

/// Every pair, for any kernel and dimension.
#[inline(never)]
fn any_layout<T: Float>(mut run: Run<'_, T>, layout: Layout, rate: T, reach: T) {
    let Layout { groups, width } = layout;
    while let Some((mut first, mut rest)) = run.split(1, width) {
        let mut others = rest.reborrow();
        while let Some((_, ahead)) = others.split(groups - 1, width)
            && let Some((other, further)) = ahead.split(1, width)
        {
            exchange(first.reborrow(), other, rate, reach);
            others = further;
        }
        run = rest;
    }
}

/// Each softmax by itself. Logits more than `reach` below the reference are left out.
#[inline(never)]
fn one_by_one<T: Float>(mut run: Run<'_, T>, layout: Layout, sharpness: T, reach: T) {
    let Layout { groups, width } = layout;
    let (cloud, biases) = (run.cloud, run.bias);
    let mut group = 0;
    while let Some((query, rest)) = run.split(1, width)
        && let ([own], [total]) = (query.bias, query.total)
    {
        let (mut reference, mut index) = (own.value, group);
        *total = T::ZERO;
        while let Some(bias) = biases.get(index)
            && let Some(key) = cloud.get(index * width..(index + 1) * width)
        {
            index += groups;
            // The factor outweighs the rounding of the distance, so no key is dropped wrongly.
            let least = distance::<T, T>(query.cloud, key) * T::of(0.99);
            if sharpness * (least - (bias.value - reference).high) > reach {
                continue;
            }
            let mut score = bias.value;
            for (&z_i, &z_l) in query.cloud.iter().zip(key) {
                let gap = Pair::new(z_l) - Pair::new(z_i);
                score = score - gap * gap;
            }
            let gaps = query.cloud.iter().zip(key).map(|(&z_i, &z_l)| z_l - z_i);
            if accumulate(
                sharpness * (score - reference).high,
                gaps,
                query.shift,
                total,
            ) {
                reference = score;
            }
        }
        normalise(
            query.shift,
            total,
            exp(sharpness * (own.value - reference).high),
        );
        group = if group + 1 == groups { 0 } else { group + 1 };
        run = rest;
    }
}
