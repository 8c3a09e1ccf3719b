//! The functions that networks and their training use. Each is also compiled for the GPU.

use super::function::{Analytic, Function};
use wasserflow_core::score::Activation;

/// An activation and its first two derivatives.
#[inline(always)]
pub(crate) fn jet<V: Analytic>(activation: Activation, z: V) -> [V; 3] {
    activation.jet(
        z,
        #[inline(always)]
        |z: V| Analytic::logistic(z),
        #[inline(always)]
        |z: V| Analytic::softplus(z),
    )
}

macro_rules! activation {
    ($(#[$doc:meta])* $type:ident, $name:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $type;

        impl Function<1, 0, 3> for $type {
            const NAME: &'static str = $name;

            #[inline(always)]
            fn eval<V: Analytic>([z]: [V; 1], []: [V; 0]) -> [V; 3] {
                jet(Activation::$type, z)
            }
        }
    };
}
activation!(
    /// `tanh z` and its first two derivatives.
    Tanh,
    "tanh"
);
activation!(
    /// `ln(1 + e^z)` and its first two derivatives.
    Softplus,
    "softplus"
);
activation!(
    /// `z / (1 + e^-z)` and its first two derivatives.
    Silu,
    "silu"
);

/// `tanh z` and its derivative.
#[derive(Clone, Copy, Debug)]
pub struct Squash;

impl Function<1, 0, 2> for Squash {
    const NAME: &'static str = "squash";

    #[inline(always)]
    fn eval<V: Analytic>([z]: [V; 1], []: [V; 0]) -> [V; 2] {
        let [value, slope, _] = jet(Activation::Tanh, z);
        [value, slope]
    }
}

/// `max(z, 0)` and its derivative.
#[derive(Clone, Copy, Debug)]
pub struct Rectify;

impl Function<1, 0, 2> for Rectify {
    const NAME: &'static str = "rectify";

    #[inline(always)]
    fn eval<V: Analytic>([z]: [V; 1], []: [V; 0]) -> [V; 2] {
        let zero = z.constant(0.0);
        [
            z.if_less(zero, zero, z),
            z.if_less(zero, zero, z.constant(1.0)),
        ]
    }
}

/// The cross-entropy of a share in `[0, 1]` under the probability with this logit.
#[derive(Clone, Copy, Debug)]
pub struct Surprise;

impl Function<2, 0, 1> for Surprise {
    const NAME: &'static str = "surprise";

    #[inline(always)]
    fn eval<V: Analytic>([logit, share]: [V; 2], []: [V; 0]) -> [V; 1] {
        [logit.softplus() - share * logit]
    }
}

/// `e^x`.
#[derive(Clone, Copy, Debug)]
pub struct Exp;

impl Function<1, 0, 1> for Exp {
    const NAME: &'static str = "exp";

    #[inline(always)]
    fn eval<V: Analytic>([x]: [V; 1], []: [V; 0]) -> [V; 1] {
        [x.exp()]
    }
}

/// `ln x`.
#[derive(Clone, Copy, Debug)]
pub struct Ln;

impl Function<1, 0, 1> for Ln {
    const NAME: &'static str = "ln";

    #[inline(always)]
    fn eval<V: Analytic>([x]: [V; 1], []: [V; 0]) -> [V; 1] {
        [x.ln()]
    }
}

/// `1 / (1 + e^-x)`.
#[derive(Clone, Copy, Debug)]
pub struct Logistic;

impl Function<1, 0, 1> for Logistic {
    const NAME: &'static str = "logistic";

    #[inline(always)]
    fn eval<V: Analytic>([x]: [V; 1], []: [V; 0]) -> [V; 1] {
        [x.logistic()]
    }
}

/// `x Φ(x)` and its derivative, where `Φ` is the normal distribution function (Hendrycks and Gimpel,
/// arXiv 1606.08415).
#[derive(Clone, Copy, Debug)]
pub struct Gelu;

impl Function<1, 0, 2> for Gelu {
    const NAME: &'static str = "gelu";

    #[inline(always)]
    fn eval<V: Analytic>([x]: [V; 1], []: [V; 0]) -> [V; 2] {
        use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
        let z = x * x.constant(-FRAC_1_SQRT_2);
        let share = z.erfc() * x.constant(0.5);
        let density = (-(z * z)).exp() * x.constant(0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI);
        [x * share, share + x * density]
    }
}

/// One AdamW update of a parameter and its two moments, given its gradient and a squared norm.
///
/// The gradient is first scaled by what brings that norm within a limit. The moments are kept free
/// of their bias towards zero, so each moves by a `gain` of `(1 - β) / (1 - β^step)`.
/// Coefficients: rate, weight decay, the two gains, epsilon, the limit.
#[derive(Clone, Copy, Debug)]
pub struct Update;

impl Function<5, 6, 3> for Update {
    const NAME: &'static str = "adamw";

    #[inline(always)]
    fn eval<V: Analytic>(
        [parameter, mean, square, gradient, square_norm]: [V; 5],
        [rate, decay, mean_gain, square_gain, epsilon, limit]: [V; 6],
    ) -> [V; 3] {
        let norm = square_norm.sqrt();
        let gradient = gradient * limit.if_less(norm, limit / norm, norm.constant(1.0));
        let mean = mean + mean_gain * (gradient - mean);
        let square = square + square_gain * (gradient * gradient - square);
        let direction = mean / (square.sqrt() + epsilon) + decay * parameter;
        [parameter - rate * direction, mean, square]
    }
}
