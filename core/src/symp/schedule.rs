//! The clock, the step sizes and the damping, in any kind of number.

use crate::formula::{Formula, Value};
use crate::number::{Format, Real};
use core::ops::{Add, Mul, Sub};

/// What a [`Schedule`] is written in: a float, or a learned number on a tape.
pub trait Number: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// A constant of the same kind as `self`.
    fn known(self, c: f32) -> Self;
    /// `e^self`.
    fn exp(self) -> Self;
    /// The natural logarithm.
    fn ln(self) -> Self;
    /// A formula's value at `self`.
    fn apply<F: Formula<1, 0>>(self, formula: F) -> Self;
}

impl<T: Real> Number for T {
    #[inline]
    fn known(self, c: f32) -> Self {
        T::of_f32(c)
    }

    #[inline]
    fn exp(self) -> Self {
        match T::FORMAT {
            Format::F64 => T::of(libm::exp(self.to())),
            _ => T::of_f32(libm::expf(self.to())),
        }
    }

    #[inline]
    fn ln(self) -> Self {
        match T::FORMAT {
            Format::F64 => T::of(libm::log(self.to())),
            _ => T::of_f32(libm::logf(self.to())),
        }
    }

    #[inline]
    fn apply<F: Formula<1, 0>>(self, _: F) -> Self {
        F::eval([self], [])
    }
}

/// The friction `α(t) = log / t + linear`. Nesterov's flow has `log = 3`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Damping<W> {
    /// The coefficient of `ln t` in `η`.
    pub log: W,
    /// The coefficient of `t` in `η`.
    pub linear: W,
}

impl<W: Number> Damping<W> {
    /// `α(t)`.
    pub fn rate(self, time: W) -> W {
        self.log * (time.known(-1.0) * time.ln()).exp() + self.linear
    }

    /// `η(t) = log ln t + linear t`, whose derivative is `α`.
    pub fn integral(self, time: W) -> W {
        self.log * time.ln() + self.linear * time
    }
}

/// The scalars of one step. Those that an [`Integrator`](super::Integrator) has no use for are
/// not read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Schedule<W> {
    /// The clock, which is positive. It starts at 1 and gains `position_step` with each step.
    pub time: W,
    /// `hX`.
    pub position_step: W,
    /// `hY`.
    pub momentum_step: W,
    /// The friction.
    pub damping: Damping<W>,
    /// `a`, the share of momentum that plain Euler keeps. It has no other friction.
    pub retention: W,
    /// `θ`, by which Tao's and Strang's methods turn the gap between their two copies of the state.
    pub angle: W,
}

impl<W> Schedule<W> {
    /// The same schedule in another kind of number.
    pub fn map<V>(self, mut f: impl FnMut(W) -> V) -> Schedule<V> {
        Schedule {
            time: f(self.time),
            position_step: f(self.position_step),
            momentum_step: f(self.momentum_step),
            damping: Damping {
                log: f(self.damping.log),
                linear: f(self.damping.linear),
            },
            retention: f(self.retention),
            angle: f(self.angle),
        }
    }
}

/// Constants of the same kind as `$like`. A loop over `f64`s would convert them as it runs.
macro_rules! reciprocals {
    ($like:ident; $($number:literal),*) => {
        [$($like.constant(1.0 / $number)),*]
    };
}

/// `(1 - e^-x) / x` for `x` up to 1,000, with no cancellation or division near zero.
#[derive(Clone, Copy, Debug)]
pub struct MeanDecay;

impl Formula<1, 0> for MeanDecay {
    const NAME: &'static str = "mean_decay";

    #[inline(always)]
    fn eval<V: Value>([x]: [V; 1], []: [V; 0]) -> V {
        // The series at x / 2^10, then φ(2x) = φ(x) (1 - x φ(x) / 2) ten times.
        let (one, mut x) = (x.constant(1.0), x * x.constant(1.0 / 1024.0));
        let mut mean = one;
        for ratio in reciprocals!(x; 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0) {
            mean = one - x * ratio * mean;
        }
        for _ in 0..10 {
            (mean, x) = (mean - x.constant(0.5) * x * mean * mean, x + x);
        }
        mean
    }
}

/// `sin x` for `|x| ≤ 2π`, as a polynomial: a library's sine brings tables and `f64` to firmware.
#[derive(Clone, Copy, Debug)]
pub struct Sine;

impl Formula<1, 0> for Sine {
    const NAME: &'static str = "sine";

    #[inline(always)]
    fn eval<V: Value>([x]: [V; 1], []: [V; 0]) -> V {
        // The series at x / 27, then sin 3x = 3 sin x - 4 sin³x three times.
        let (one, x) = (x.constant(1.0), x * x.constant(1.0 / 27.0));
        let mut series = one;
        for ratio in reciprocals!(x; 110.0, 72.0, 42.0, 20.0, 6.0) {
            series = one - x * x * ratio * series;
        }
        let mut sine = x * series;
        for _ in 0..3 {
            sine = sine * (x.constant(3.0) - x.constant(4.0) * sine * sine);
        }
        sine
    }
}
