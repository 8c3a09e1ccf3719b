//! What the scalar backend needs of a number beyond arithmetic.

use crate::number::Real;
use num_traits::ConstZero;

/// A precision that [`Scalar`](super::Scalar) computes in: `f32` or `f64`.
pub trait Float: Real + ConstZero {
    /// Bits of significand, the hidden one included.
    const BITS: i16;

    /// `self` with the lower half of its significand cleared, so that products of halves are exact.
    fn upper_half(self) -> Self;

    /// `2^self` for `-126 ≤ self < 128`, and meaningless elsewhere.
    ///
    /// In `f32` the relative error is below 2e-7, and whole powers are exact.
    fn power_of_two(self) -> Self;
}

/// `2^(k/32)` in units of 2^-30.
static POWERS: [u32; 32] = {
    let (mut table, mut power, mut k) = ([0; 32], (1 << 30) as f64, 0);
    while k < 32 {
        table[k] = (power + 0.5) as u32;
        power *= 1.021_897_148_654_116_6;
        k += 1;
    }
    table
};

/// `2^(r/32) - 1 ≈ r (LINEAR + r QUADRATIC)` on `[0, 1]`, in units of 2^-32. Minimax, with a
/// relative error below 6.6e-8.
const LINEAR: u32 = 93_029_492;
const QUADRATIC: u32 = 1_017_759;

impl Float for f32 {
    const BITS: i16 = 24;

    #[inline(always)]
    fn upper_half(self) -> Self {
        Self::from_bits(self.to_bits() & (!0 << 12))
    }

    // In fixed point, this is some twenty instructions even with no floating-point unit.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        let fixed = (self * (1 << 24) as f32) as i32;
        let times = |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32;
        let (coarse, rest) = (POWERS[(fixed >> 19) as usize % 32], (fixed as u32) << 13);
        let significand = coarse + times(coarse, times(rest, LINEAR + times(rest, QUADRATIC)));
        // The significand's leading one makes up the exponent's bias of 127.
        let exponent = (((fixed >> 24) + 126) as u32) << 23;
        Self::from_bits(exponent.wrapping_add((significand + 64) >> 7))
    }
}

impl Float for f64 {
    const BITS: i16 = 53;

    #[inline(always)]
    fn upper_half(self) -> Self {
        Self::from_bits(self.to_bits() & (!0 << 27))
    }

    #[inline(always)]
    fn power_of_two(self) -> Self {
        libm::exp2(self)
    }
}

/// `e^x` for `x ≤ 88`: zero below -87, and NaN for NaN.
#[inline(never)]
pub(super) fn exp<T: Float>(x: T) -> T {
    if x >= T::of(-87.0) {
        (x * T::of(core::f64::consts::LOG2_E)).power_of_two()
    } else if x.is_nan() {
        x
    } else {
        T::ZERO
    }
}

/// The binary depth below the largest of `count` terms at which all may be left out of their sum.
#[inline(always)]
pub(super) fn negligible_bits<T: Float>(count: usize) -> i16 {
    T::BITS + 2 + (usize::BITS - count.leading_zeros()) as i16
}
