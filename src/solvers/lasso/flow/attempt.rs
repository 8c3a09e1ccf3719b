//! Where the flow is worth trying, and what its gate cannot see.

use super::Glm;
use super::gaussian::Gaussian;
use crate::math::monitor::Monitor;
use crate::solvers::lasso::gibbs::Start;
use crate::solvers::lasso::model::Model;
use crate::solvers::lasso::normal::{Basis, Quadratic};
use crate::solvers::lasso::scan::Scan;
use crate::solvers::lasso::{Error, Family};
use crate::solvers::sample::{self, Distrust, Located, Method, Posterior};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The flow holds several arrays of `16 p²` values, so it is refused above this many predictors.
const MOST_FOR_PARTICLES: usize = 1_000;
/// Above this many predictors, the flow takes several times as long as Gibbs sampling.
const FLOW_AFFORDABLE: usize = 128;
/// With fewer degrees of freedom, an inferred `σ` has tails that the particles do not reach.
const FLOW_FREEDOM: f64 = 30.0;
/// The most that the log of the penalty's slope may vary, as an sd, for the flow to be trusted.
const FLOW_WANDER: f64 = 0.15;
/// Likewise for the sd of the penalty itself, in nats. The flow shapes marginals and correlations
/// but not the law of `|u|₁`, whose errors reach `λ` in proportion to this: 0.1 sd at 8 nats.
const FLOW_PENALTY_SD: f64 = 1.6;
/// For counts and events, the gate has a chance only with this many rows for each coefficient.
const FLOW_ROWS: usize = 8;
/// The flow may carry their inferred `λ` where the prior has less than this share of the precision
/// of the coefficients. Beyond it they form a funnel with `λ`.
const FLOW_PRIOR_SHARE: f64 = 0.1;
/// With fewer predictors, the law of that `λ` is too skewed to pass the gate.
const FLOW_LEAST_PREDICTORS: usize = 8;

fn takes_particles(model: &Model<'_>) -> bool {
    model.is_plain() && model.family.shape().is_none()
}

/// Refuses a `method` that insists on particles which this model cannot have.
pub fn check(model: &Model<'_>, method: Method) -> Result<(), Error> {
    let predictors = model.design.columns;
    let cause = if !matches!(method, Method::Flow | Method::Rwpo) {
        return Ok(());
    } else if !takes_particles(model) {
        "particles serve the gaussian, logistic and poisson families, with no factor of three levels or more, offset, weights, trials or unpenalized column".into()
    } else if predictors > MOST_FOR_PARTICLES {
        format!(
            "{predictors} predictors are more than the limit of {MOST_FOR_PARTICLES} for particles"
        )
    } else {
        return Ok(());
    };
    Err(sample::Error::Invalid(format!("{cause}; use the exact method")).into())
}

/// A cloud of particles, trusted or not, unless the flow has no chance or is not wanted.
pub fn attempt(
    model: &Model<'_>,
    basis: &Basis,
    quadratic: &Quadratic,
    scan: &Scan,
    start: &Start,
    settings: &sample::Settings,
    monitor: &mut dyn Monitor,
) -> Result<Option<Posterior>, Error> {
    let (width, optional) = (model.width(), settings.method == Method::Auto);
    let promising = match model.family {
        // The flow's dense covariances cannot hold nearly collinear predictors.
        Family::Gaussian => basis.reduced().is_none() || model.rows() <= width,
        _ => {
            let share = scan.peak().undecided() / model.penalized.len() as f64;
            model.rows() >= FLOW_ROWS * width
                && (model.lambda.is_some()
                    || (share < FLOW_PRIOR_SHARE && width > FLOW_LEAST_PREDICTORS))
        }
    };
    let worthwhile = takes_particles(model)
        && width <= FLOW_AFFORDABLE + 1
        && settings.precision >= sample::Settings::PRECISION
        && promising
        && scan.is_compact();
    if settings.method == Method::Exact || (optional && !worthwhile) {
        return Ok(None);
    }
    let method = if optional {
        Method::Flow
    } else {
        settings.method
    };
    let settings = sample::Settings {
        method,
        ..*settings
    };
    let cloud = if model.family == Family::Gaussian {
        let mut target = Gaussian::new(model, basis, quadratic, start)?;
        let obstacle = beyond_particles(model, &target);
        let cloud = match method {
            _ if optional && obstacle.is_some() => return Ok(None),
            Method::Rwpo => sample::sample(&mut target, &settings, monitor),
            _ => two_clouds(&mut target, &settings, monitor),
        };
        cloud.map(|cloud| Posterior {
            distrust: cloud.distrust.or(obstacle),
            ..cloud
        })
    } else {
        let mut target = Glm::starting_at(model, &scan.peak().state);
        Located::new(&mut target, &settings, monitor)
            .and_then(|run| run.sample(&mut target, monitor))
    };
    match cloud {
        Ok(cloud) => Ok(Some(cloud)),
        // The only way in which these targets fail.
        Err(sample::Error::Target(_)) => Err(Error::Separated),
        // The posterior is known to be proper, so any other failure is the flow's own.
        Err(error) if optional && !matches!(error, sample::Error::Cancelled(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Runs the flow from two seeds side by side, and pools the particles.
///
/// That is as good as one cloud of twice the size, whose small products would not share well.
fn two_clouds(
    target: &mut Gaussian<'_>,
    settings: &sample::Settings,
    monitor: &mut dyn Monitor,
) -> Result<Posterior, sample::Error> {
    let flow = |target: &mut Gaussian<'_>, seed, monitor: &mut dyn Monitor| {
        let settings = sample::Settings {
            method: Method::Flow,
            seed,
            ..*settings
        };
        let mut run = Located::new(target, &settings, monitor)?;
        run.paired = true;
        run.sample(target, monitor)
    };
    let (mut twin, mut second, failed) = (target.clone(), None, AtomicBool::new(false));
    let mut follow = |_| match failed.load(Relaxed) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let mut pooled = rayon::in_place_scope(|scope| {
        scope.spawn(|_| second = Some(flow(&mut twin, !settings.seed, &mut follow)));
        flow(target, settings.seed, monitor).inspect_err(|_| failed.store(true, Relaxed))
    })?;
    let second = second.expect("the scope waits for its job")?;
    pooled.draws.extend(second.draws);
    pooled.evaluations += second.evaluations;
    if pooled.trusted() && second.distrust.is_some() {
        (pooled.distrust, pooled.diagnostics) = (second.distrust, second.diagnostics);
    }
    Ok(pooled)
}

/// What the gate cannot see: it judges the cloud's coordinates, not the quantities made of them.
fn beyond_particles(model: &Model<'_>, target: &Gaussian<'_>) -> Option<Distrust> {
    let wander = FLOW_WANDER.min(FLOW_PENALTY_SD / (model.penalized.len() + 1) as f64);
    let reason = if model.sigma.is_none() && model.freedom() < FLOW_FREEDOM {
        "with so few rows, sigma has tails that the particles do not reach"
    } else if model.lambda.is_none() && target.wander > wander {
        "the data say too little about lambda for one cloud of particles to cover it"
    } else {
        return None;
    };
    Some(Distrust::new(reason, "use the exact method"))
}
