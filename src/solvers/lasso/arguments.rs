//! The checks of a response and its settings.

use super::design::{LARGEST, spread};
use super::{Error, Family, Settings, Terms};

/// Refuses settings that are out of range, and a response that the family cannot have.
pub(super) fn check(response: &[f64], terms: &Terms<'_>, settings: &Settings) -> Result<(), Error> {
    let family = settings.family;
    if let Some(lambda) = (settings.lambda).filter(|l| !(0.0..f64::INFINITY).contains(l)) {
        return Err(Error::Lambda(lambda));
    }
    settings.sampler.check()?;
    match settings.sigma {
        Some(_) if !family.has_sigma() => return Err(Error::NoSigma(family)),
        Some(sigma) if !(sigma > 0.0 && sigma.is_finite()) => return Err(Error::Sigma(sigma)),
        _ => {}
    }
    let mut rows = response.iter().enumerate();
    if let Some((row, &value)) =
        (rows.clone()).find(|&(row, &y)| !family.admits_among(y, terms.trials(row)))
    {
        return Err(Error::Response { row, value, family });
    }
    // Counts that never vary still have a rate, unless it is at the end of its range.
    let stuck = match family {
        Family::Gaussian | Family::Student => false,
        Family::Logistic if rows.all(|(row, &y)| y == terms.trials(row)) => true,
        _ => response.iter().all(|&y| y == 0.0),
    };
    match stuck {
        true => Err(Error::ConstantResponse(response[0].min(1.0))),
        false => Ok(()),
    }
}

/// Refuses a measured response that is constant, or whose square does not fit in an `f64`.
pub(super) fn check_spread(response: &[f64]) -> Result<(), Error> {
    if let Some(&value) = response.iter().find(|y| y.abs() > LARGEST) {
        return Err(Error::ResponseTooLarge(value));
    }
    match spread(response.iter().copied()) {
        0.0 => Err(Error::ConstantResponse(response[0])),
        spread if spread < LARGEST.recip() => Err(Error::ResponseTooSmall(spread)),
        _ => Ok(()),
    }
}
