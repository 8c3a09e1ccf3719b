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

/// `(2^f - 1) / f` on `[0, 1]` in units of 2^-32, highest power first. Minimax for the relative
/// error of `2^f`, which is below 9.3e-8.
const EXP2: [u32; 5] = [
    0x007b_29bd,
    0x024d_3bdc,
    0x0e4a_21fe,
    0x3d7b_13f8,
    0xb172_6472,
];

impl Float for f32 {
    const BITS: i16 = 24;

    #[inline(always)]
    fn upper_half(self) -> Self {
        Self::from_bits(self.to_bits() & (!0 << 12))
    }

    // In fixed point, a term is two instructions whether or not the chip has a floating-point unit.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        let fixed = (self * (1 << 24) as f32) as i32;
        let fraction = u64::from((fixed as u32) << 8);
        let mut excess = 0_u32;
        for coefficient in EXP2 {
            excess = ((u64::from(excess + coefficient) * fraction) >> 32) as u32;
        }
        let exponent = (((fixed >> 24) + 127) as u32) << 23;
        Self::from_bits(exponent.wrapping_add(((excess >> 8) + 1) >> 1))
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
