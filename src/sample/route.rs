//! The order of the stages, and the choice between the flow's answer and the exact route.

use super::exact::exact;
use super::flow::{Flowed, flow};
use super::gaussian::Gaussian;
use super::layer::rwpo;
use super::locate::{Mode, gradient_is_sharp, locate};
use super::modes::{MAX_MODES, search};
use super::potential::Potential;
use super::{
    Diagnostics, Distrust, Error, Gate, Generator, Method, Posterior, Route, Settings, Target,
};
use crate::linalg::Matrix;
use crate::monitor::Monitor;
use rand::SeedableRng;

/// A run paused after its first Gaussian fit, from which a model can choose its coordinates.
pub(crate) struct Located {
    mode: Mode,
    settings: Settings,
    generator: Generator,
    pub evaluations: u64,
}

impl Located {
    pub fn new(
        target: &mut dyn Target,
        settings: &Settings,
        monitor: &mut dyn Monitor,
    ) -> Result<Self, Error> {
        let chosen = target.start().is_some();
        let mut potential = Potential::new(target, monitor)?;
        let mut generator = Generator::seed_from_u64(settings.seed);
        let start = Matrix::from_rows(potential.dimension(), [&potential.start]);
        if chosen {
            let value = potential.likelihood(&start, false)?.0[0];
            if !value.is_finite() {
                return Err(Error::NotFinite(format!(
                    "the potential is {value} at the start"
                )));
            }
        }
        let mode = locate(
            &mut potential,
            &start.values,
            &Matrix::scalar(start.width, 1.0),
            &mut generator,
        )?;
        Ok(Self {
            mode,
            settings: *settings,
            generator,
            evaluations: potential.evaluations,
        })
    }

    pub fn means(&self) -> &[f64] {
        &self.mode.gaussian.mean
    }

    pub fn sds(&self) -> &[f64] {
        &self.mode.gaussian.sds
    }

    /// Finishes the run on the same target.
    pub fn sample(
        self,
        target: &mut dyn Target,
        monitor: &mut dyn Monitor,
    ) -> Result<Posterior, Error> {
        let Self {
            mode,
            settings,
            mut generator,
            evaluations,
        } = self;
        let (unimodal, generator) = (target.unimodal(), &mut generator);
        let potential = &mut Potential::new(target, monitor)?;
        potential.evaluations = evaluations;
        let sharp = gradient_is_sharp(potential, &mode.gaussian, generator)?;
        let (modes, complete) = if unimodal {
            (vec![mode], true)
        } else {
            search(potential, mode, generator)?
        };
        let obstacle = if modes.len() > 1 {
            Some(format!("the density has {} separate modes", modes.len()))
        } else {
            (!sharp).then(|| "the gradient differs slightly from that of the values".to_owned())
        };

        let (fit, budget) = (&modes[0].gaussian, settings.max_evaluations);
        let tracked = &modes[..modes.len().min(MAX_MODES)];
        let mut posterior = match settings.method {
            Method::Flow => particles(potential, Route::Flow, flow, fit, obstacle, generator)?,
            Method::Rwpo => particles(potential, Route::Rwpo, rwpo, fit, obstacle, generator)?,
            Method::Auto if obstacle.is_none() => {
                let Flowed { points, gate, .. } = flow(potential, fit, generator)?;
                let mut posterior = if gate.is_some_and(|gate| gate.passes()) {
                    from_cloud(potential, &points, Route::Flow)?
                } else {
                    exact(potential, tracked, Some(points), budget, generator)?
                };
                posterior.diagnostics.gate = gate;
                posterior
            }
            Method::Auto | Method::Exact => exact(potential, tracked, None, budget, generator)?,
        };
        posterior.diagnostics.modes = (!unimodal).then_some(modes.len());
        if !complete {
            posterior.distrust = Some(Distrust::new(
                "the density has too many separate modes to be sure of finding them all",
                "remove its symmetries, for instance by ordering exchangeable parameters, or use a stronger prior",
            ));
        }
        Ok(posterior)
    }
}

type Mover = fn(&mut Potential<'_>, &Gaussian, &mut Generator) -> Result<Flowed, Error>;

/// The particles of one method, whatever the gate says of them.
fn particles(
    potential: &mut Potential<'_>,
    route: Route,
    mover: Mover,
    fit: &Gaussian,
    obstacle: Option<String>,
    generator: &mut Generator,
) -> Result<Posterior, Error> {
    let Flowed {
        points,
        gate,
        step_size,
    } = mover(potential, fit, generator)?;
    let mut posterior = from_cloud(potential, &points, route)?;
    posterior.diagnostics.step_size = step_size;
    posterior.diagnostics.gate = gate;
    posterior.distrust = obstacle
        .or_else(|| refusal(gate))
        .map(|reason| Distrust::new(reason, "use the automatic or the exact method"));
    Ok(posterior)
}

fn refusal(gate: Option<Gate>) -> Option<String> {
    let Some(gate) = gate else {
        return Some(
            "the particles collapsed or left the support, so these draws are only a Gaussian fit"
                .into(),
        );
    };
    let curved = |what: &str, value: f64, limit: f64| {
        format!(
            "{what} for particles alone: its non-affine drift is {value:.2}, and the limit {limit}"
        )
    };
    if gate.passes() {
        None
    } else if gate.smooth > Gate::SMOOTH {
        Some(curved(
            "the likelihood is too far from Gaussian",
            gate.smooth,
            Gate::SMOOTH,
        ))
    } else if gate.total > Gate::TOTAL {
        Some(curved("the penalty is too strong", gate.total, Gate::TOTAL))
    } else {
        Some(format!(
            "after {} layers the particles do not have the spread and shape that the gradients imply",
            gate.layers
        ))
    }
}

fn from_cloud(
    potential: &mut Potential<'_>,
    points: &Matrix,
    route: Route,
) -> Result<Posterior, Error> {
    let draws = potential.report(points)?;
    Ok(Posterior {
        draws: draws.values,
        chains: 1,
        parameters: draws.width,
        route,
        distrust: None,
        evaluations: potential.evaluations,
        diagnostics: Diagnostics::default(),
    })
}
