//! A register of paths as one number. A step's loops are over a few states, so each pass needs
//! several vectors' work to hide its overhead and its latency.

use crate::compute::expression::{BATCH, Register};
use fearless_simd::prelude::*;
use std::ops::{Add, Div, Mul, Neg, Sub};
use wasserflow_core::formula::Value;
use wasserflow_core::simd::{Lanes, Vector, load, store};
use wasserflow_core::simplex::Number;

/// A number for each of [`BATCH`] paths.
#[derive(Clone, Copy)]
pub(super) struct Batch<S> {
    pub register: Register,
    simd: S,
}

impl<S: Simd> Batch<S> {
    #[inline(always)]
    pub fn new(simd: S, register: Register) -> Self {
        Self { register, simd }
    }

    /// Another number on the same instructions.
    #[inline(always)]
    pub fn with(self, register: Register) -> Self {
        Self::new(self.simd, register)
    }

    #[inline(always)]
    fn vector(&self, index: usize) -> Lanes<f64, S> {
        Lanes(
            load(self.simd, &self.register.0[index * Vector::<f64, S>::LEN..]),
            self.simd,
        )
    }
}

/// The batch of `body`, in which the names stand for one vector of their batch after another.
macro_rules! each {
    ($first:ident = $own:expr $(, $other:ident)* => $body:expr) => {{
        let mut out = $own;
        for index in 0..BATCH / Vector::<f64, S>::LEN {
            let $first = $own.vector(index);
            $(let $other = $other.vector(index);)*
            store::<f64, S>($body.0, &mut out.register.0[index * Vector::<f64, S>::LEN..]);
        }
        out
    }};
}

macro_rules! operators {
    ($($trait:ident::$method:ident),*) => {$(
        impl<S: Simd> $trait for Batch<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, b: Self) -> Self {
                each!(a = self, b => a.$method(b))
            }
        }
    )*};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<S: Simd> Neg for Batch<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        each!(a = self => a.neg())
    }
}

impl<S: Simd> Value for Batch<S> {
    #[inline(always)]
    fn constant(self, c: f64) -> Self {
        each!(a = self => a.constant(c))
    }

    #[inline(always)]
    fn if_less(self, b: Self, yes: Self, no: Self) -> Self {
        each!(a = self, b, yes, no => a.if_less(b, yes, no))
    }
}

impl<S: Simd> Number for Batch<S> {
    type Scalar = f64;

    #[inline(always)]
    fn splat(self, c: f64) -> Self {
        self.constant(c)
    }

    #[inline(always)]
    fn times_plus(self, factor: Self, addend: Self) -> Self {
        each!(a = self, factor, addend => a.times_plus(factor, addend))
    }

    #[inline(always)]
    fn root(self) -> Self {
        each!(a = self => a.root())
    }

    #[inline(always)]
    fn logarithm(self) -> Self {
        each!(a = self => a.logarithm())
    }

    #[inline(always)]
    fn any_positive(self) -> bool {
        let mut any = false;
        for index in 0..BATCH / Vector::<f64, S>::LEN {
            any |= self.vector(index).any_positive();
        }
        any
    }
}
