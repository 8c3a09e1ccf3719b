//! The training loop: AdamW (Loshchilov and Hutter, arXiv 1711.05101) on a [`Tape`].
//!
//! Parameters, gradients and moments stay on the device. Only a [`Check`] waits for it.
//!
//! On a CPU the fast way is a loss in parts of a few hundred rows, each of which stays in one thread's
//! cache. A resumed run has the bits of an unbroken one if the loss's random choices depend on the
//! step alone.

mod objective;
mod settings;
mod state;

pub use objective::{Loss, Objective, PartLoss, Parts, Slope, Whole, Workers};
pub use settings::{AdamW, Group};
pub use state::State;

use crate::compute::device::DeviceError;
use crate::compute::tape::{Array, Calculus, Tape, Updating, View};
use crate::math::monitor::{Cancelled, Monitor};
use std::borrow::{Borrow, BorrowMut};
use std::sync::Arc;
use wasserflow_core::Element;

/// Why a run ended early. Its [`State`] is then the last one that was seen to be sound.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of its range.
    #[error(
        "AdamW needs finite rates and decays of zero or more, a floor in [0, 1], betas in [0, 1), \
         a positive epsilon and clip, and groups in order"
    )]
    Settings,
    /// The loss or the parameters ran away.
    #[error(
        "training diverged by update {step}, with a loss of {loss:.3e}; try a lower learning rate"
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

/// A look at a run that was found sound: every [`AdamW::check_every`] updates, at the end, and when
/// the monitor cancels.
pub struct Check<'a, D: Calculus> {
    /// What a checkpoint needs.
    pub state: &'a State<D::Real>,
    /// The same parameters, on the device. No clone may outlast the hook.
    pub parameters: &'a Arc<Array<D>>,
    /// The loss there.
    pub loss: f64,
    /// The mean loss of the updates since the last regular look, or `loss` if there were none.
    pub mean_loss: f64,
    /// The norm of the gradient there before clipping, over the groups that are clipped.
    pub gradient_norm: f64,
    /// The learning rate of the next update.
    pub rate: f64,
    /// Whether the run ends here, because it is done or cancelled.
    pub last: bool,
}

/// Is given the objective and each [`Check`], to write metrics and checkpoints. An error ends the run.
pub type Hook<'f, O, D, E> = &'f mut dyn FnMut(&mut O, Check<'_, D>) -> Result<(), E>;

impl AdamW {
    /// Makes the updates that `state` still lacks, and returns the final loss.
    pub fn minimise<'a, D: Calculus>(
        &self,
        tape: &mut Tape<'a, D>,
        state: &mut State<D::Real>,
        monitor: &mut dyn Monitor,
        loss: Loss<'_, 'a, D>,
    ) -> Result<f64, Error> {
        self.run(&mut Whole::new(tape, loss), state, monitor, &mut |_, _| {
            Ok(())
        })
    }

    /// [`Self::minimise`] for any objective, with a hook.
    pub fn run<D: Calculus, O: Objective<D>, E: From<Error>>(
        &self,
        objective: &mut O,
        state: &mut State<D::Real>,
        monitor: &mut dyn Monitor,
        hook: Hook<'_, O, D, E>,
    ) -> Result<f64, E> {
        let groups = self.cover(state.parameters().len());
        let mut run = Run::new(
            self,
            groups.ok_or(Error::Settings)?,
            objective.device(),
            state,
        )
        .map_err(Error::from)?;
        let mut spent = None;
        loop {
            let (step, done) = (run.step, run.step >= self.steps);
            let verdict = match done {
                true => Ok(()),
                false => monitor.report("training", step, Some(step as f64 / self.steps as f64)),
            };
            let last = done || verdict.is_err();
            let looks = last || step.is_multiple_of(self.check_every.max(1));
            let slope = objective.slope(&run.parameters, step, spent);
            let slope = slope.map_err(Error::from)?;
            (run.measure(objective.device(), &slope, looks)).map_err(Error::from)?;
            if looks {
                let check = run.check(objective.device(), &slope, state, last)?;
                let loss = check.loss;
                hook(objective, check)?;
                verdict.map_err(Error::from)?;
                if done {
                    return Ok(loss);
                }
            }
            (run.update(objective.device(), &slope)).map_err(Error::from)?;
            spent = Some(slope);
        }
    }
}

/// What a run keeps on the device.
struct Run<'a, D: Calculus> {
    settings: &'a AdamW,
    groups: Vec<Group>,
    step: u64,
    parameters: Arc<Array<D>>,
    moments: [Array<D>; 2],
    square_norm: Array<D>,
    /// The sum of the losses since the last regular look, and how many they are.
    losses: (Array<D>, u64),
}

impl<'a, D: Calculus> Run<'a, D> {
    fn new(
        settings: &'a AdamW,
        groups: Vec<Group>,
        on: &mut D,
        state: &State<D::Real>,
    ) -> Result<Self, DeviceError> {
        let [parameters, mean, square] = state.arrays.each_ref().map(|array| on.upload(array));
        Ok(Self {
            settings,
            groups,
            step: state.step,
            parameters: Arc::new(parameters?),
            moments: [mean?, square?],
            square_norm: on.zeros(1)?,
            losses: (on.upload(&[state.losses.0])?, state.losses.1),
        })
    }

    /// Finds the gradient's norm if it will be used.
    fn measure(&mut self, on: &mut D, slope: &Slope<D>, looks: bool) -> Result<(), DeviceError> {
        if !looks && self.settings.clip.is_none() {
            return Ok(());
        }
        on.clear(self.square_norm.borrow_mut())?;
        for Group { range, .. } in self.groups.iter().filter(|group| group.clipped) {
            let run = (
                slope[1].borrow(),
                View::dense(1, range.len()).at(range.start),
            );
            let sum = (self.square_norm.borrow_mut(), View::dense(1, 1));
            on.add(D::Real::of(1.0), run, Some(run), sum)?;
        }
        Ok(())
    }

    /// Copies the arrays to `state`, if they and their losses are sound.
    fn check<'c>(
        &'c mut self,
        on: &mut D,
        slope: &Slope<D>,
        state: &'c mut State<D::Real>,
        last: bool,
    ) -> Result<Check<'c, D>, Error> {
        let mut read = |array: &Array<D>| on.read::<D::Real>(array.borrow());
        let numbers = [&slope[0], &self.losses.0, &self.square_norm].map(&mut read);
        let [loss, sum, square_norm] = numbers.map(|read| read.map(|x| x[0].to::<f64>()));
        let (step, loss, sum, count) = (self.step, loss?, sum?, self.losses.1);
        let mean_loss = if count > 0 { sum / count as f64 } else { loss };
        let first_loss = if step == 0 { loss } else { state.first_loss };
        if !(loss.is_finite() && loss <= self.settings.runaway * first_loss.abs().max(1.0)) {
            return Err(Error::Diverged { step, loss });
        }
        let [mean, square] = &self.moments;
        let arrays = [read(&self.parameters)?, read(mean)?, read(square)?];
        // A fold has no early exit, so it vectorises.
        if !(arrays.iter().flatten()).fold(true, |all, x| all & x.finite()) {
            return Err(Error::Diverged { step, loss });
        }
        let mut losses = (D::Real::of(sum), count);
        if step.is_multiple_of(self.settings.check_every.max(1)) {
            on.clear(self.losses.0.borrow_mut())?;
            (losses, self.losses.1) = Default::default();
        }
        *state = State {
            step,
            arrays,
            first_loss,
            losses,
        };
        Ok(Check {
            state,
            parameters: &self.parameters,
            loss,
            mean_loss,
            gradient_norm: square_norm?.sqrt(),
            rate: self.settings.rate_at(step),
            last,
        })
    }

    fn update(&mut self, on: &mut D, [loss, gradient]: &Slope<D>) -> Result<(), DeviceError> {
        objective::add_to(on, loss, &mut self.losses.0)?;
        self.losses.1 += 1;
        let (settings, [mean, square]) = (self.settings, &mut self.moments);
        let parameters = Arc::get_mut(&mut self.parameters).expect("no clone outlasts its call");
        let gain = |beta: f64| (1.0 - beta) / (1.0 - libm::pow(beta, (self.step + 1) as f64));
        let [mean_gain, square_gain] = settings.betas.map(gain);
        for group in &self.groups {
            let limit = settings.clip.filter(|_| group.clipped);
            let coefficients = [
                settings.rate_at(self.step) * group.rate,
                group.decay,
                mean_gain,
                square_gain,
                settings.epsilon,
                limit.unwrap_or(f64::INFINITY),
            ];
            on.update(Updating {
                arrays: [&mut *parameters, mean, square].map(BorrowMut::borrow_mut),
                gradient: gradient.borrow(),
                range: group.range.clone(),
                square_norm: self.square_norm.borrow(),
                coefficients: coefficients.map(D::Real::of),
            })?;
        }
        self.step += 1;
        Ok(())
    }
}
