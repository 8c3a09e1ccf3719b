//! Element-wise arithmetic, generic over what a number is.

use core::ops::{Add, Mul, Neg, Sub};

/// What a [`Formula`] computes with: a float, or anything that behaves as one.
pub trait Value:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// A constant of the same kind as `self`.
    fn constant(self, c: f64) -> Self;

    /// `yes` where `self < other`, else `no`.
    fn if_less(self, other: Self, yes: Self, no: Self) -> Self;

    /// `self` held within `-bound..=bound`.
    #[inline(always)]
    fn clip(self, bound: Self) -> Self {
        let capped = bound.if_less(self, bound, self);
        capped.if_less(-bound, -bound, capped)
    }
}

/// A function of `I` inputs and `K` coefficients, applied to every element of a buffer.
pub trait Formula<const I: usize, const K: usize>: Copy + Send + Sync + 'static {
    /// Identifies the formula to backends that compile it ahead of time.
    const NAME: &'static str;

    /// The value at one element.
    fn eval<V: Value>(inputs: [V; I], coefficients: [V; K]) -> V;
}

/// The identity, which changes only the storage format.
#[derive(Clone, Copy, Debug)]
pub struct Convert;

impl Formula<1, 0> for Convert {
    const NAME: &'static str = "convert";

    #[inline(always)]
    fn eval<V: Value>([x]: [V; 1], []: [V; 0]) -> V {
        x
    }
}

/// One Euler step, `x + step * velocity`.
#[derive(Clone, Copy, Debug)]
pub struct Drift;

impl Formula<2, 1> for Drift {
    const NAME: &'static str = "drift";

    #[inline(always)]
    fn eval<V: Value>([x, velocity]: [V; 2], [step]: [V; 1]) -> V {
        x + step * velocity
    }
}
