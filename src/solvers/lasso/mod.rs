//! The Bayesian lasso, for measurements, events and counts.
//!
//! Predictors are centred and divided by their population sd, and the intercept has a flat prior.
//! Each coefficient then has a Laplace prior of rate `λ`, or `λ/σ` where the noise level `σ` is
//! inferred (with prior `1/σ`). An inferred `λ` has an exponential prior of rate 0.1. The levels of
//! a [factor](Terms::factors) have normal effects instead, on a scale that is inferred too.

mod arguments;
mod design;
mod dispersion;
mod error;
mod family;
mod fitted;
mod flow;
mod gibbs;
mod model;
mod normal;
mod route;
mod scan;
mod settings;
mod table;
mod terms;

pub use error::Error;
pub use family::Family;
#[cfg(feature = "files")]
pub(crate) use family::Law;
pub use fitted::{Fit, Parameter};
pub use flow::Glm;
pub use route::{MAX_PREDICTORS, fit, fit_with};
pub use settings::{SEPARABLE_FLOOR, Settings};
pub use terms::Terms;
