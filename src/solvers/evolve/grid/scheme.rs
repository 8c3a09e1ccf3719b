//! Explicit steps, as polynomials in the operator.

/// A step `h` multiplies the density by `1 + a₁hL (1 + a₂hL (1 + …))`. It is stable if `1/h` is at
/// least `advective |b|/H` plus `diffusive D/H²` on every element of width `H`. Both numbers are from
/// the element's eigenvalues.
#[derive(Clone, Copy)]
pub(super) struct Scheme {
    pub factors: &'static [f64],
    pub advective: f64,
    pub diffusive: f64,
}

impl Scheme {
    /// Runge and Kutta's, of order four. It is the cheaper where the drift limits the step.
    pub const CLASSICAL: Self = Self {
        factors: &[1.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0],
        advective: 5.75,
        diffusive: 275.0,
    };

    /// Of order three. Its other factors come from a linear programme that keeps the polynomial
    /// within one on the triangle with the corners `±3i` and `-22.6`, which is eight times as far
    /// along the real axis as the classical one reaches.
    pub const DIFFUSIVE: Self = Self {
        factors: &[
            1.0,
            1.0 / 2.0,
            1.0 / 3.0,
            0.210_237_648,
            0.118_383_399,
            0.063_799_897_1,
            0.032_061_693,
            0.012_631_009_9,
        ],
        advective: 5.75,
        diffusive: 34.0,
    };

    /// The work of a step, in classical ones.
    pub fn effort(self) -> f64 {
        self.factors.len() as f64 / 4.0
    }
}
