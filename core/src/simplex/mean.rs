//! The density on an edge, from the densities at its ends.

use super::Number;

/// How `θ` is made of `a = p_i/π_i` and `b = p_j/π_j`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mean {
    /// `(a - b) / (ln a - ln b)`. With it, the gradient flow of `KL(p‖π)` is the master equation.
    #[default]
    Logarithmic,
    /// `√(a b)`.
    Geometric,
    /// `(a + b) / 2`.
    Arithmetic,
}

impl Mean {
    /// `a ∂θ/∂a` and `b ∂θ/∂b`, given `x = ln a - ln b`. A mean is homogeneous, so their sum is `θ`.
    #[inline(always)]
    pub(super) fn parts<V: Number>(self, a: V, b: V, x: V) -> [V; 2] {
        let half = a.constant(0.5);
        match self {
            Self::Arithmetic => [half * a, half * b],
            Self::Geometric => [half * (a * b).root(); 2],
            Self::Logarithmic => {
                let inverse = a.constant(1.0) / x;
                let mean = (a - b) * inverse;
                let far = [(a - mean) * inverse, (mean - b) * inverse];

                // Those cancel near `a = b`. There `θ = (a + b) tanh(x/2) / x`, of which the first
                // part has the share `1/(1 - e^-x) - 1/x`, and both are taken as series.
                let square = x * x;
                let mut mean =
                    square.times_plus(a.constant(-17.0 / 40320.0), a.constant(1.0 / 240.0));
                mean = mean.times_plus(square, a.constant(-1.0 / 24.0));
                mean = mean.times_plus(square, half) * (a + b);
                let mut tilt =
                    square.times_plus(a.constant(1.0 / 30240.0), a.constant(-1.0 / 720.0));
                tilt = tilt.times_plus(square, a.constant(1.0 / 12.0)) * x;
                let near = a.constant(1.0 / 256.0);
                [
                    square.if_less(near, mean * (half + tilt), far[0]),
                    square.if_less(near, mean * (half - tilt), far[1]),
                ]
            }
        }
    }
}
