//! AdamW (Loshchilov and Hutter, arXiv 1711.05101) on a [`Tape`], with a cosine schedule.

mod state;

pub use state::State;

use crate::device::DeviceError;
use crate::monitor::{Cancelled, Monitor};
use crate::tape::{Array, Calculus, Tape, Update, Var};
use std::borrow::{Borrow, BorrowMut};
use wasserflow_core::Coefficient::{PerColumn, Uniform};
use wasserflow_core::Element;

/// A loss this many times the first, or one if that is larger, has diverged.
const RUNAWAY: f64 = 1e6;

/// The settings of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamW {
    /// The updates in the whole run.
    pub steps: u64,
    /// The largest learning rate. It falls to zero along half a cosine.
    pub rate: f64,
    /// The updates over which the rate first rises from zero.
    pub warm_up: u64,
    /// How much of the running means of the gradient and of its square an update keeps.
    pub betas: [f64; 2],
    /// Added to the gradient's root mean square before dividing by it.
    pub epsilon: f64,
    /// The weight decay, as a multiple of the rate.
    pub decay: f64,
    /// The updates between two looks at the loss. Each look waits for the device.
    pub check_every: u64,
}

/// Why a run ended early. Its [`State`] is then the last one that was seen to be sound.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of its range.
    #[error(
        "AdamW needs a finite rate and decay of zero or more, betas in [0, 1), and a positive epsilon"
    )]
    Settings,
    /// The loss or the parameters ran away.
    #[error(
        "training diverged by update {step}, with a loss of {loss:e}; try a lower learning rate"
    )]
    Diverged {
        /// The updates made when it was seen.
        step: u64,
        /// The loss then.
        loss: f64,
    },
    /// A primitive failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The monitor stopped the run.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

/// Records a loss of one element, given the parameters and the number of updates so far.
///
/// If its random choices depend on that number alone, a resumed run has the bits of an unbroken one.
pub type Loss<'f, 'a, D> =
    &'f mut dyn FnMut(&mut Tape<'a, D>, Var, u64) -> Result<Var, DeviceError>;

impl AdamW {
    /// A run of this length and rate, with no warm-up or weight decay.
    pub fn new(steps: u64, rate: f64) -> Self {
        Self {
            steps,
            rate,
            warm_up: 0,
            betas: [0.9, 0.99],
            epsilon: 1e-8,
            decay: 0.0,
            check_every: 16,
        }
    }

    /// The learning rate of the update that follows `step` others.
    pub fn rate_at(&self, step: u64) -> f64 {
        let rise = ((step + 1) as f64 / self.warm_up as f64).min(1.0);
        let angle = std::f64::consts::PI * step as f64 / self.steps as f64;
        self.rate * rise * 0.5 * (1.0 + libm::cos(angle))
    }

    /// Makes the updates that `state` still lacks, and returns the final loss.
    pub fn minimise<'a, D: Calculus>(
        &self,
        tape: &mut Tape<'a, D>,
        state: &mut State<D::Real>,
        monitor: &mut dyn Monitor,
        loss: Loss<'_, 'a, D>,
    ) -> Result<f64, Error> {
        let ranges = [self.rate, self.decay]
            .iter()
            .all(|x| (0.0..f64::INFINITY).contains(x));
        if !(ranges && self.epsilon > 0.0 && self.betas.iter().all(|x| (0.0..1.0).contains(x))) {
            return Err(Error::Settings);
        }
        let mut upload = || -> Result<Vec<_>, _> {
            state
                .arrays
                .iter()
                .map(|array| tape.device().upload(array))
                .collect()
        };
        let (mut current, mut next) = (upload()?, upload()?);
        let (one, mut step) = (tape.device().upload(&[D::Real::of(1.0)])?, state.step);
        loop {
            tape.clear();
            let parameters = tape.input_from(current[0].borrow())?;
            let total = loss(tape, parameters, step)?;
            if step >= self.steps || step.is_multiple_of(self.check_every.max(1)) {
                let loss = tape.read(total)?[0].to();
                state.advance(tape.device(), &current, step, loss)?;
                if step >= self.steps {
                    return Ok(loss);
                }
                monitor.report("training", step, Some(step as f64 / self.steps as f64))?;
            }

            tape.pull(&[(total, one.borrow())])?;
            let (on, gradient) = tape.derivative(parameters)?;
            let gain = |beta: f64| (1.0 - beta) / (1.0 - libm::pow(beta, (step + 1) as f64));
            let [mean_gain, square_gain] = self.betas.map(gain);
            let coefficients = [
                self.rate_at(step),
                self.decay,
                mean_gain,
                square_gain,
                self.epsilon,
            ];
            let inputs = current
                .iter()
                .map(Borrow::borrow)
                .chain([gradient])
                .map(PerColumn);
            let arguments: Vec<_> = inputs
                .chain(coefficients.map(|c| Uniform(D::Real::of(c))))
                .collect();
            let mut results: Vec<_> = next.iter_mut().map(BorrowMut::borrow_mut).collect();
            on.evaluate(Update, &arguments, None, &mut results)?;
            (current, next, step) = (next, current, step + 1);
        }
    }
}

impl<T: Element> State<T> {
    /// Takes over the arrays on the device, if they and their loss are sound.
    fn advance<D: Calculus<Real = T>>(
        &mut self,
        on: &mut D,
        arrays: &[Array<D>],
        step: u64,
        loss: f64,
    ) -> Result<(), Error> {
        let first_loss = if step == 0 { loss } else { self.first_loss };
        let [parameters, mean, square] = [0, 1, 2].map(|n| on.read::<T>(arrays[n].borrow()));
        let arrays = [parameters?, mean?, square?];
        let bounded = loss.is_finite() && loss <= RUNAWAY * first_loss.abs().max(1.0);
        if !(bounded && arrays.iter().flatten().all(|x| x.finite())) {
            return Err(Error::Diverged { step, loss });
        }
        *self = Self {
            step,
            arrays,
            first_loss,
        };
        Ok(())
    }
}
