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
    /// In `f32` the relative error is below 2.5e-7, and whole powers are exact.
    fn power_of_two(self) -> Self;

    /// `ln(1 + self)`.
    fn log1p(self) -> Self;
}

/// `2^f - 1 - f` on each thirty-second of `[0, 1]`: the parabola through its ends and middle.
/// The coefficients are scaled by 2^31, 2^32 and 2^33 for the arithmetic of `power_of_two`.
static BENDS: [[i32; 3]; 32] = {
    const HALF_STEP: f64 = 1.010_889_286_051_700_5; // 2^(1/64)
    const ONE: f64 = (1_u64 << 31) as f64;
    let (mut table, mut start, mut k) = ([[0; 3]; 32], 1.0, 0);
    while k < 32 {
        let (middle, end) = (start * HALF_STEP, start * HALF_STEP * HALF_STEP);
        let constant = start - 1.0 - k as f64 / 32.0;
        let quadratic = 2.0 * (start + end - 2.0 * middle);
        let linear = end - start - 1.0 / 32.0 - quadratic;
        // The 128 makes the last shift round to nearest.
        table[k] = [
            (ONE * constant) as i32 + 128,
            (2.0 * ONE * linear) as i32,
            (4.0 * ONE * quadratic) as i32,
        ];
        (start, k) = (end, k + 1);
    }
    table
};

impl Float for f32 {
    const BITS: i16 = 24;

    #[inline(always)]
    fn upper_half(self) -> Self {
        Self::from_bits(self.to_bits() & (!0 << 12))
    }

    // Read as a float, the fixed-point number `127 + n + f` is `2^n (1 + f)`, so only the bend from
    // `1 + f` to `2^f` is left to add. That takes ten integer instructions on any of these chips.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        let fixed = (self * (1 << 23) as f32) as i32;
        let [constant, linear, quadratic] = BENDS[(fixed >> 18) as usize % 32];
        let within = ((fixed as u32) << 14 >> 1) as i32;
        let times = |x: i32| ((i64::from(within) * i64::from(x)) >> 32) as i32;
        let bend = constant + times(linear + times(quadratic));
        Self::from_bits(fixed.wrapping_add((127 << 23) + (bend >> 8)) as u32)
    }

    fn log1p(self) -> Self {
        libm::log1pf(self)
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

    fn log1p(self) -> Self {
        libm::log1p(self)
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
