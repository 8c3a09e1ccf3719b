//! The gaussian family.

use super::{Design, Error, Settings};
use crate::monitor::Monitor;
use crate::sample::Posterior;

/// Draws of the intercept (at centred predictors), the coefficients per predictor sd, then `σ`
/// and `λ` where they are inferred. The arguments have been checked: the response is finite and
/// not constant, and a given `σ` or `λ` is in range.
pub(super) fn fit(
    design: &Design<'_>,
    _response: &[f64],
    _settings: &Settings,
    _monitor: &mut dyn Monitor,
) -> Result<Posterior, Error> {
    let _ = (
        design.rows,
        design.standardized(0),
        super::LAMBDA_PRIOR_RATE,
    );
    Err(crate::sample::Error::Invalid("the gaussian family is not built yet".into()).into())
}
