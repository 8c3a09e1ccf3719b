//! Means over paths, and bounds that are made of them.

/// A mean and its standard error.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Estimate(pub f64, pub f64);

impl Estimate {
    /// What to expect of so many `times` as many terms.
    pub fn with_more(self, times: usize) -> Self {
        Self(self.0, self.1 / (times as f64).sqrt())
    }

    pub fn of(terms: impl IntoIterator<Item = f64>) -> Self {
        let terms = Vec::from_iter(terms);
        let count = terms.len() as f64;
        let mean = terms.iter().sum::<f64>() / count;
        Self(
            mean,
            terms.iter().map(|x| (x - mean).powi(2)).sum::<f64>().sqrt() / count,
        )
    }
}

/// By how much the implied log density is too high on average: between two bounds, with the
/// standard error of their middle.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Excess {
    pub bounds: [f64; 2],
    pub error: f64,
}

impl Excess {
    pub fn middle(self) -> f64 {
        0.5 * (self.bounds[0] + self.bounds[1])
    }

    /// How far off an entropy may be that rests on this and on `implied`.
    pub fn doubt(self, implied: Estimate) -> f64 {
        0.5 * (self.bounds[1] - self.bounds[0]).abs() + self.noise(implied)
    }

    /// The part of that which is three standard errors.
    pub fn noise(self, implied: Estimate) -> f64 {
        3.0 * self.error.hypot(implied.1)
    }
}
