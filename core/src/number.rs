//! The number types: three that can be stored, two that can be computed in.

use crate::formula::Value;
use core::fmt::Debug;
use half::f16;
use num_traits::float::FloatCore;

/// Names an [`Element`] type at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// IEEE half precision.
    F16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

/// A storage format: `f16`, `f32` or `f64`. Arithmetic happens in a [`Real`].
pub trait Element:
    Copy + Default + Debug + PartialOrd + Send + Sync + sealed::Sealed + 'static
{
    /// Which format this is.
    const FORMAT: Format;

    /// Rounds an `f32` to this format.
    fn of_f32(x: f32) -> Self;
    /// Rounds an `f64` to this format.
    fn of(x: f64) -> Self;
    /// Rounds to another format, through `f64` only if one of the two is `f64`.
    fn to<E: Element>(self) -> E;
    /// Whether this is neither NaN nor infinite.
    fn finite(self) -> bool;
}

/// A type that sums are taken in: `f32` or `f64`.
pub trait Real: Element + FloatCore + Value + From<f32> {}

impl Element for f16 {
    const FORMAT: Format = Format::F16;

    #[inline(always)]
    fn of_f32(x: f32) -> Self {
        f16::from_f32(x)
    }
    #[inline(always)]
    fn of(x: f64) -> Self {
        f16::from_f64(x)
    }
    #[inline(always)]
    fn to<E: Element>(self) -> E {
        E::of_f32(self.to_f32())
    }
    #[inline(always)]
    fn finite(self) -> bool {
        self.is_finite()
    }
}

macro_rules! real {
    ($type:ty, $format:ident, $round:ident) => {
        impl Element for $type {
            const FORMAT: Format = Format::$format;

            #[inline(always)]
            fn of_f32(x: f32) -> Self {
                x as $type
            }
            #[inline(always)]
            fn of(x: f64) -> Self {
                x as $type
            }
            #[inline(always)]
            fn to<E: Element>(self) -> E {
                E::$round(self)
            }
            #[inline(always)]
            fn finite(self) -> bool {
                self.is_finite()
            }
        }

        impl Value for $type {
            #[inline(always)]
            fn constant(self, c: f64) -> Self {
                c as $type
            }
            #[inline(always)]
            fn if_less(self, other: Self, yes: Self, no: Self) -> Self {
                if self < other { yes } else { no }
            }
        }

        impl Real for $type {}
    };
}
real!(f32, F32, of_f32);
real!(f64, F64, of);

mod sealed {
    /// A pair of methods that give a slice back as one of `$type`, if that is what it is.
    macro_rules! view {
        ($type:ty, $read:ident, $write:ident, |$slice:pat_param| $result:expr) => {
            fn $read($slice: &[Self]) -> Option<&[$type]> {
                $result
            }
            fn $write($slice: &mut [Self]) -> Option<&mut [$type]> {
                $result
            }
        };
    }

    pub trait Sealed: Sized {
        view!(f32, as_f32, as_f32_mut, |_| None);
        view!(f64, as_f64, as_f64_mut, |_| None);
    }
    impl Sealed for half::f16 {}
    impl Sealed for f32 {
        view!(f32, as_f32, as_f32_mut, |slice| Some(slice));
    }
    impl Sealed for f64 {
        view!(f64, as_f64, as_f64_mut, |slice| Some(slice));
    }
}
