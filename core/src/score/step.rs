//! Explicit steps of position, log density and score.

use super::{Network, Trace, Triple};
use crate::Error;
use crate::backend::{Backend, Coefficient::Uniform, Reals, Shape, require};
use crate::formula::{Drift, Formula, Value};
use crate::number::Element;

type Read<'a, B, E> = Triple<&'a <B as Backend>::Buffer<E>>;
type Write<'a, B, E> = Triple<&'a mut <B as Backend>::Buffer<E>>;

/// A velocity field that knows its own derivatives.
pub trait Field<B: Backend, E: Element> {
    /// Writes `f`, `div f` and `Jᵀs + ∇div f` at `time` for the particles of `state`.
    fn evaluate(
        &mut self,
        on: &mut B,
        time: B::Real,
        shape: Shape,
        state: Read<'_, B, E>,
        out: Write<'_, B, E>,
    ) -> Result<(), B::Error>;
}

impl<B: Trace, E: Element> Field<B, E> for Network<'_, Reals<B>> {
    fn evaluate(
        &mut self,
        on: &mut B,
        time: B::Real,
        shape: Shape,
        state: Read<'_, B, E>,
        out: Write<'_, B, E>,
    ) -> Result<(), B::Error> {
        on.fields::<E>(*self, time, shape.rows, [state.position, state.score], out)
    }
}

/// `y + step (k1 + 2 k2 + 2 k3 + k4) / 6`.
#[derive(Clone, Copy, Debug)]
pub struct RungeKutta;

impl Formula<5, 1> for RungeKutta {
    const NAME: &'static str = "runge_kutta";

    #[inline(always)]
    fn eval<V: Value>([y, k1, k2, k3, k4]: [V; 5], [step]: [V; 1]) -> V {
        y + step * y.constant(1.0 / 6.0) * (k1 + k4 + y.constant(2.0) * (k2 + k3))
    }
}

/// Applies `formula` to each part: forwards for the position, backwards for the other two, whose
/// equations carry a minus sign.
fn advance<B: Backend, E: Element, F: Formula<I, 1>, const I: usize>(
    on: &mut B,
    formula: F,
    shape: Shape,
    step: B::Real,
    inputs: [Read<'_, B, E>; I],
    to: Write<'_, B, E>,
) -> Result<(), B::Error> {
    let column = Shape { dim: 1, ..shape };
    for (shape, inputs, step, to) in [
        (shape, inputs.map(|x| x.position), step, to.position),
        (column, inputs.map(|x| x.log_density), -step, to.log_density),
        (shape, inputs.map(|x| x.score), -step, to.score),
    ] {
        on.map::<F, E, E, I, 1>(formula, shape, inputs, [Uniform(step)], to)?;
        require::<B, E>(to, E::finite, Error::NotFinite)?;
    }
    Ok(())
}

/// One Euler step from `time` to `time + step`, which may be earlier. `slope` is working memory of
/// the state's size. A state that is not finite is an error, and `from` is never changed.
pub fn euler<B: Backend, E: Element>(
    on: &mut B,
    field: &mut impl Field<B, E>,
    [time, step]: [B::Real; 2],
    shape: Shape,
    from: Read<'_, B, E>,
    mut slope: Write<'_, B, E>,
    to: Write<'_, B, E>,
) -> Result<(), B::Error> {
    field.evaluate(on, time, shape, from, slope.view_mut())?;
    advance::<B, E, _, _>(on, Drift, shape, step, [from, slope.view()], to)
}

/// One classical Runge-Kutta step, of order four; otherwise as [`euler`].
pub fn rk4<B: Backend, E: Element>(
    on: &mut B,
    field: &mut impl Field<B, E>,
    [time, step]: [B::Real; 2],
    shape: Shape,
    from: Read<'_, B, E>,
    slopes: [Write<'_, B, E>; 4],
    mut to: Write<'_, B, E>,
) -> Result<(), B::Error> {
    let [mut k1, mut k2, mut k3, mut k4] = slopes;
    field.evaluate(on, time, shape, from, k1.view_mut())?;
    let mut stage = |ahead, along: Read<'_, B, E>, slope: Write<'_, B, E>| {
        advance::<B, E, _, _>(on, Drift, shape, ahead, [from, along], to.view_mut())?;
        field.evaluate(on, time + ahead, shape, to.view(), slope)
    };
    let half = step * Element::of(0.5);
    stage(half, k1.view(), k2.view_mut())?;
    stage(half, k2.view(), k3.view_mut())?;
    stage(step, k3.view(), k4.view_mut())?;
    let inputs = [from, k1.view(), k2.view(), k3.view(), k4.view()];
    advance::<B, E, _, _>(on, RungeKutta, shape, step, inputs, to)
}
