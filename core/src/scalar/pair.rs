//! Twice the digits of a float, from float arithmetic alone (Dekker, 1971).
//!
//! A chip with a single-precision unit runs these several times faster than emulated `f64`.

use super::Float;
use crate::formula::Value;
use core::ops::{Add, Mul, Neg, Sub};

/// The number `high + low`, where `high` is that sum rounded.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Pair<T> {
    pub high: T,
    low: T,
}

impl<T: Float> Pair<T> {
    pub const fn new(high: T) -> Self {
        Self { high, low: T::ZERO }
    }

    /// `large + small` exactly, where `|large| ≥ |small|`.
    #[inline(always)]
    fn normalised(large: T, small: T) -> Self {
        let high = large + small;
        let low = small - (high - large);
        Self { high, low }
    }
}

impl<T: Float> Add for Pair<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let sum = self.high + other.high;
        let taken = sum - self.high;
        let lost = (self.high - (sum - taken)) + (other.high - taken);
        Self::normalised(sum, lost + (self.low + other.low))
    }
}

impl<T: Float> Mul for Pair<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let halves = |x: T| (x.upper_half(), x - x.upper_half());
        let ((a, b), (c, d)) = (halves(self.high), halves(other.high));
        let product = self.high * other.high;
        let lost = (a * c - product) + a * d + b * c + b * d;
        let cross = self.high * other.low + self.low * other.high;
        Self::normalised(product, lost + cross)
    }
}

impl<T: Float> Neg for Pair<T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self {
            high: -self.high,
            low: -self.low,
        }
    }
}

impl<T: Float> Sub for Pair<T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl<T: Float> Value for Pair<T> {
    // Inlined, so that the compiler splits the constant and no `f64` arithmetic is linked.
    #[inline(always)]
    fn constant(self, c: f64) -> Self {
        let high = T::of(c);
        let low = T::of(c - high.to::<f64>());
        Self { high, low }
    }

    #[inline(always)]
    fn if_less(self, other: Self, yes: Self, no: Self) -> Self {
        let less = self.high < other.high || (self.high == other.high && self.low < other.low);
        if less { yes } else { no }
    }
}
