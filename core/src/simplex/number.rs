//! What a step computes with, and loops over rows of it that cannot panic.

use crate::formula::Value;
use crate::number::Real;
use core::ops::{Div, Range};

/// One path's number, or a SIMD vector with a path in each lane.
pub trait Number: Value + Div<Output = Self> {
    /// What a lane holds.
    type Scalar: Real;

    /// `c` in every lane.
    fn splat(self, c: Self::Scalar) -> Self;
    /// `self factor + addend`.
    fn times_plus(self, factor: Self, addend: Self) -> Self;
    /// The square root.
    fn root(self) -> Self;
    /// The natural logarithm of a positive normal number.
    fn logarithm(self) -> Self;
    /// Whether any lane is above zero.
    fn any_positive(self) -> bool;
}

macro_rules! number {
    ($type:ty, $sqrt:ident, $log:ident) => {
        impl Number for $type {
            type Scalar = Self;

            fn splat(self, c: Self) -> Self {
                c
            }
            fn times_plus(self, factor: Self, addend: Self) -> Self {
                self * factor + addend
            }
            fn root(self) -> Self {
                libm::$sqrt(self)
            }
            fn logarithm(self) -> Self {
                libm::$log(self)
            }
            fn any_positive(self) -> bool {
                self > 0.0
            }
        }
    };
}
number!(f32, sqrtf, logf);
number!(f64, sqrt, log);

#[cfg(feature = "simd")]
mod lanes {
    use crate::simd::{Lanes, ln, splat};
    use fearless_simd::prelude::*;

    impl<S: Simd> super::Number for Lanes<f64, S> {
        type Scalar = f64;

        #[inline(always)]
        fn splat(self, c: f64) -> Self {
            Self(splat(self.1, c), self.1)
        }
        #[inline(always)]
        fn times_plus(self, factor: Self, addend: Self) -> Self {
            Self(self.0.mul_add(factor.0, addend.0), self.1)
        }
        #[inline(always)]
        fn root(self) -> Self {
            Self(self.0.sqrt(), self.1)
        }
        #[inline(always)]
        fn logarithm(self) -> Self {
            Self(ln::<S>(self.0), self.1)
        }
        #[inline(always)]
        fn any_positive(self) -> bool {
            self.0.simd_gt(splat(self.1, 0.0_f64)).any_true()
        }
    }
}

/// The `columns` of a row of a matrix that is `n` wide.
#[inline(always)]
pub(super) fn row<V>(matrix: &[V], n: usize, row: usize, columns: Range<usize>) -> &[V] {
    (matrix.get(row * n + columns.start..row * n + columns.end)).unwrap_or_default()
}

/// [`row`], to be written.
#[inline(always)]
pub(super) fn row_mut<V>(
    matrix: &mut [V],
    n: usize,
    row: usize,
    columns: Range<usize>,
) -> &mut [V] {
    (matrix.get_mut(row * n + columns.start..row * n + columns.end)).unwrap_or_default()
}

/// `values[index] = value`.
#[inline(always)]
pub(super) fn put<V>(values: &mut [V], index: usize, value: V) {
    if let Some(entry) = values.get_mut(index) {
        *entry = value;
    }
}

/// `values[index] += value`.
#[inline(always)]
pub(super) fn add<V: Number>(values: &mut [V], index: usize, value: V) {
    if let Some(entry) = values.get_mut(index) {
        *entry = *entry + value;
    }
}

/// `y += a x`.
#[inline(always)]
pub(super) fn add_scaled<V: Number>(y: &mut [V], a: V, x: &[V]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = a.times_plus(x, *y);
    }
}

/// `sum + a · b`.
#[inline(always)]
pub(super) fn add_dot<V: Number>(mut sum: V, a: &[V], b: &[V]) -> V {
    for (&a, &b) in a.iter().zip(b) {
        sum = a.times_plus(b, sum);
    }
    sum
}

/// `sum + Σ values`.
#[inline(always)]
pub(super) fn add_all<V: Number>(mut sum: V, values: &[V]) -> V {
    for &value in values {
        sum = sum + value;
    }
    sum
}

/// Replaces `old` by `new` in the lanes where `taken` is positive.
#[inline(always)]
pub(super) fn adopt<V: Number>(old: &mut [V], new: &[V], taken: V) {
    for (old, &new) in old.iter_mut().zip(new) {
        *old = taken.constant(0.0).if_less(taken, new, *old);
    }
}
