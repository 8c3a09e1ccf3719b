//! From the arguments to the draws: the checks, the start and the choice of sampler.

use super::model::{Model, State};
use super::normal::{Basis, Quadratic};
use super::scan::{self, Newton, Scan};
use super::{Error, Family, Fit, SEPARABLE_FLOOR, Settings, Terms, dispersion, flow, gibbs};
use crate::math::memory;
use crate::math::monitor::Monitor;
use crate::solvers::sample::{self, Method, Posterior};
use std::time::Instant;

/// The most predictors. The draws take about 80 kB for each.
pub const MAX_PREDICTORS: usize = 50_000;
/// The most that `min(rows, predictors)² × predictors`, the work of one sweep, may be.
const MOST_WORK: f64 = 1e10;

/// Fits `response` to `predictors`, a row-major matrix of raw values with `columns` columns.
pub fn fit(
    predictors: &[f64],
    columns: usize,
    response: &[f64],
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Fit, Error> {
    fit_with(
        predictors,
        columns,
        response,
        &Terms::default(),
        settings,
        monitor,
    )
}

/// [`fit`], with factors, unpenalised columns, an offset, weights or trials.
pub fn fit_with(
    predictors: &[f64],
    columns: usize,
    response: &[f64],
    terms: &Terms<'_>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Fit, Error> {
    let began = Instant::now();
    let mut model = Model::new(predictors, columns, response, terms, settings)?;
    check_size(&model)?;
    flow::check(&model, settings.sampler.method)?;
    let (basis, quadratic) = Basis::new(&model)?;
    check_flat(&model, &basis)?;
    // So many predictors can separate any labelling.
    if model.family == Family::Logistic
        && model.lambda.is_none()
        && terms.trials.is_none()
        && basis.is_saturated(&model)
    {
        model.floor = SEPARABLE_FLOOR;
    }
    let mut standardized = loop {
        match draw(
            &model,
            &basis,
            &quadratic,
            &settings.sampler,
            began,
            monitor,
        ) {
            Err(Error::Separated) if model.floor == 0.0 => model.floor = SEPARABLE_FLOOR,
            result => break result?,
        }
    };
    let lambda_floor = (model.floor > 0.0).then_some(model.floor);
    standardized.notes.extend(lambda_floor.map(|floor| {
        let cause = match model.family {
            Family::Logistic => "can separate the two classes, in all rows or in some",
            _ => "single out rows whose counts are all 0",
        };
        format!("the predictors {cause}, so the prior of lambda starts at {floor}; with no floor the coefficients would be unbounded")
    }));
    standardized.distrust = dispersion::check(&model, &standardized).or(standardized.distrust);
    Ok(Fit {
        standardized,
        parameters: model.parameters(),
        means: model.design.means,
        sds: model.design.sds,
        lambda_floor,
    })
}

fn draw(
    model: &Model<'_>,
    basis: &Basis,
    quadratic: &Quadratic,
    settings: &sample::Settings,
    began: Instant,
    monitor: &mut dyn Monitor,
) -> Result<Posterior, Error> {
    let scan = Scan::new(model, basis, quadratic, monitor)?;
    if model.floor == 0.0
        && !model.family.has_sigma()
        && scan.has_tail_below(SEPARABLE_FLOOR)
        && Newton::finds_no_maximum(model, basis, true)
    {
        return Err(Error::Separated);
    }
    let modes = scan::student_modes(model, basis, &scan.peak().state, settings.seed, monitor)?;
    let bulk: Vec<State> = match modes.first() {
        Some(best) => vec![best.clone()],
        None => scan.starts(),
    };
    let start = gibbs::Start { bulk, modes };
    let cloud = flow::attempt(model, basis, quadratic, &scan, &start, settings, monitor)?;
    let mut posterior = match cloud {
        Some(cloud) if cloud.trusted() || settings.method != Method::Auto => cloud,
        refused => {
            let time_limit =
                (settings.time_limit).map(|limit| limit.saturating_sub(began.elapsed()));
            let settings = sample::Settings {
                time_limit,
                ..*settings
            };
            let mut posterior = gibbs::sample(model, basis, quadratic, &start, &settings, monitor)?;
            if let Some(cloud) = refused {
                posterior.evaluations += cloud.evaluations;
                posterior.diagnostics.gate = cloud.diagnostics.gate;
            }
            posterior
        }
    };
    scan.judge(model, &mut posterior);
    Ok(posterior)
}

fn check_size(model: &Model<'_>) -> Result<(), Error> {
    let (rows, predictors, dense) = (model.rows(), model.design.columns, model.dense() - 1);
    let cause = if predictors > MAX_PREDICTORS {
        format!("{predictors} predictors are more than the limit of {MAX_PREDICTORS}; drop some")
    } else if (rows.min(dense) as f64).powi(2) * dense as f64 > MOST_WORK {
        format!(
            "{rows} rows by {dense} predictors is past the limit: min(rows, predictors)² × predictors may be at most {MOST_WORK:e}; drop some predictors"
        )
    } else {
        let table = if model.family == Family::Gaussian {
            0
        } else {
            rows * dense
        };
        return Ok(memory::require(
            8.0 * (table + gibbs::LEAST_ROOM * predictors) as f64,
        )?);
    };
    Err(sample::Error::Invalid(cause).into())
}

/// Refuses coefficients with a flat prior that the data do not bound.
fn check_flat(model: &Model<'_>, basis: &Basis) -> Result<(), Error> {
    if model.family.has_sigma()
        || model.flat() == 1
        || !Newton::finds_no_maximum(model, basis, false)
    {
        return Ok(());
    }
    let cause = match model.family {
        Family::Logistic => "separate the two classes, in all rows or in some (quasi-separation)",
        _ => "single out rows whose counts are all 0",
    };
    Err(Error::Improper(match model.terms.unpenalized {
        [] => format!(
            "the predictors {cause}, and lambda is 0; give a positive lambda or leave it out"
        ),
        _ => format!("the unpenalized predictors {cause}; leave them penalized"),
    }))
}
