//! Memory for steps of tokens on the scalar backend, sized at compile time.

use super::{Integrator, Plan, Schedule, System, Tokens};
use crate::scalar::{Float, Scalar};
use crate::{Error, Particles};

/// Room for steps of up to `N` tokens in `D` dimensions: `N (10D + 2) + D²` values of `T`. It also
/// remembers the step before, for the two-step methods.
///
/// ```
/// use wasserflow_core::symp::{Damping, Integrator, Schedule, System, TokenWorkspace};
/// use wasserflow_core::{Error, Particles};
///
/// let mut tokens = Particles::<f32, 16, 2>::new();
/// tokens.push([0.5, 0.0])?;
/// tokens.push([0.0, 0.5])?;
/// let (mut momenta, identity) = ([[0.0; 2]; 2], &[1.0, 0.0, 0.0, 1.0][..]);
/// let system = System::Softmax { score: identity, mobility: identity, value: identity };
/// let schedule = Schedule {
///     time: 1.0,
///     position_step: 0.1,
///     momentum_step: 0.1,
///     damping: Damping { log: 3.0, linear: 0.0 },
///     ..Schedule::default()
/// };
/// let mut workspace = TokenWorkspace::<f32, 16, 2>::new();
/// workspace.step(system, false, Integrator::PresympEuler, schedule, &mut tokens, &mut momenta)?;
/// assert!(tokens.rows()[0][1] > 0.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct TokenWorkspace<T, const N: usize, const D: usize> {
    next: [[[T; D]; N]; 2],
    rates: [[[T; D]; N]; 5],
    clouds: [[[T; D]; N]; 3],
    columns: [[T; N]; 2],
    state: [[T; D]; D],
    /// The last step's plan, and the number of its tokens.
    before: Option<(Plan<T>, usize)>,
}

impl<T: Float, const N: usize, const D: usize> TokenWorkspace<T, N, D> {
    /// A workspace that has taken no step.
    pub const fn new() -> Self {
        Self {
            next: [[[T::ZERO; D]; N]; 2],
            rates: [[[T::ZERO; D]; N]; 5],
            clouds: [[[T::ZERO; D]; N]; 3],
            columns: [[T::ZERO; N]; 2],
            state: [[T::ZERO; D]; D],
            before: None,
        }
    }

    /// Forgets the last step, so that the next may start another run.
    pub fn restart(&mut self) {
        self.before = None;
    }

    /// Moves the tokens and their momenta one step. On an error both are as they were.
    pub fn step<const M: usize>(
        &mut self,
        system: System<'_, [T]>,
        causal: bool,
        integrator: Integrator,
        schedule: Schedule<T>,
        positions: &mut Particles<T, M, D>,
        momenta: &mut [[T; D]],
    ) -> Result<(), Error> {
        let (shape, rows) = (positions.shape(), momenta.len());
        let state = [positions.flat_mut(), momenta.as_flattened_mut()];
        shape.check([state[1].len()])?;
        if rows > N {
            return Err(Error::Capacity);
        }
        let before = self.before.take().filter(|&(_, count)| count == rows);
        let plan = integrator.plan(schedule, before.as_ref().map(|(plan, _)| plan));
        let tokens = Tokens {
            causal,
            ..Tokens::unmasked(1, rows, D)
        };
        let columns = self.columns.each_mut().map(|x| first(x, rows));
        let mut oracle = system.oracle(tokens, lend(&mut self.clouds, rows), columns);
        let [x, y] = lend(&mut self.next, rows);
        copy(state[0], x);
        copy(state[1], y);
        let on = &mut Scalar::with_memory(self.state.as_flattened_mut());
        plan.step::<_, T>(on, &mut oracle, shape, [x, y], lend(&mut self.rates, rows))?;
        copy(x, state[0]);
        copy(y, state[1]);
        self.before = Some((plan, rows));
        Ok(())
    }
}

impl<T: Float, const N: usize, const D: usize> Default for TokenWorkspace<T, N, D> {
    fn default() -> Self {
        Self::new()
    }
}

fn first<V>(buffer: &mut [V], count: usize) -> &mut [V] {
    buffer.get_mut(..count).unwrap_or_default()
}

fn lend<T, const D: usize, const N: usize, const K: usize>(
    clouds: &mut [[[T; D]; N]; K],
    rows: usize,
) -> [&mut [T]; K] {
    clouds.each_mut().map(|x| first(x, rows).as_flattened_mut())
}

/// `copy_from_slice` would link the panic handler.
fn copy<T: Copy>(from: &[T], to: &mut [T]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from);
}
