//! Draws from any density of the form `exp(-f(x) - Σ λ_j |x_j|)`, with no tuning.
//!
//! A few chains find the bulk of the density, and a search looks for other modes. Where the density
//! is nearly Gaussian a noise-free attention flow gives the draws, if its gate passes. Otherwise
//! Hamiltonian Monte Carlo runs, in coordinates that it learns, until its standard errors are small.
//!
//! ```
//! use wasserflow::monitor::Silent;
//! use wasserflow::sample::{Callback, Settings, sample};
//!
//! // exp(-(x - 1)²/2 - 2|x|)
//! let mut target = Callback::new(vec![2.0], |points, values, gradients| {
//!     for ((x, value), gradient) in points.iter().zip(values).zip(gradients) {
//!         (*value, *gradient) = (0.5 * (x - 1.0) * (x - 1.0), x - 1.0);
//!     }
//!     Ok(())
//! });
//! let posterior = sample(&mut target, &Settings::default(), &mut Silent)?;
//! assert!(posterior.trusted());
//! assert!((posterior.summary()[0].mean - 0.269).abs() < 0.01);
//! # Ok::<(), wasserflow::sample::Error>(())
//! ```

mod assessment;
mod chains;
mod error;
mod gaussian;
mod gradient;
mod located;
mod modes;
mod particles;
mod posterior;
mod potential;
mod precision;
mod route;
mod statistics;
mod tails;
mod target;
mod transport;

pub use crate::solvers::Distrust;
pub use error::Error;
pub(crate) use located::Located;
pub use posterior::{Diagnostics, Gate, Posterior, Route, Search, Summary};
pub use potential::MAX_DIMENSION;
pub use precision::StandardErrors;
pub use route::sample;
pub(crate) use statistics::mean_and_sd;
pub use target::{Callback, PenaltyFactor, Role, Target, TargetError, Undefined};

use crate::math::seed::Generator;
use std::time::Duration;

/// Which algorithm to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Method {
    /// The flow where its gate passes, and the exact route otherwise
    #[default]
    Auto,
    /// The noise-free attention flow alone, untrusted where its gate refuses
    Flow,
    /// Gibbs sampling for linear models, Hamiltonian Monte Carlo otherwise
    Exact,
    /// The RWPO layer as published, which is accurate only in one or two dimensions
    Rwpo,
}

/// How to sample. The defaults need no tuning.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Settings {
    /// Which algorithm to use.
    pub method: Method,
    /// The same seed gives the same draws at any thread count.
    pub seed: u64,
    /// The exact route gives up, untrusted, after about this many evaluations, or sooner once it
    /// is plain that they would not be enough.
    pub max_evaluations: u64,
    /// The accuracy wanted of each mean, in posterior sds. Sds are then right to the same share,
    /// and 5% and 95% quantiles to three times as many sds. The work goes as its inverse square.
    pub precision: f64,
    /// The run stops after about this long, and is untrusted unless it has reached the precision.
    /// With a limit, the draws depend on the machine's speed.
    pub time_limit: Option<Duration>,
}

impl Settings {
    /// The default of [`max_evaluations`](Self::max_evaluations).
    pub const MAX_EVALUATIONS: u64 = 16_000_000;
    /// The default of [`precision`](Self::precision).
    pub const PRECISION: f64 = 0.05;

    /// Refuses a precision that is out of range, or that the method cannot reach.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let (precision, usual) = (self.precision, Self::PRECISION);
        let demand = if !(precision > 0.0 && precision <= 1.0) {
            "must be above 0 and at most 1 posterior sd".into()
        } else if precision < usual && matches!(self.method, Method::Flow | Method::Rwpo) {
            format!("particles reach only {usual}; use the automatic or the exact method")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "precision is {precision}, but {demand}"
        )))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            seed: 0,
            max_evaluations: Self::MAX_EVALUATIONS,
            precision: Self::PRECISION,
            time_limit: None,
        }
    }
}
