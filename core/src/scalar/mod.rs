//! The backend for microcontrollers: no SIMD, no panics, little stack, and no `f64` in `f32` code.
//!
//! The same input gives the same bits on every target.

mod float;
mod interact;
mod pair;
mod softmax;
mod symp;
mod trace;

pub use float::Float;
pub use interact::Bias;
pub use trace::VALUES_PER_UNIT;

use crate::Error;
use crate::backend::{Attention, Backend, Coefficient, Interaction, Shape};
use crate::formula::Formula;
use crate::number::Element;
use core::marker::PhantomData;
use interact::Layout;
use pair::Pair;

/// Runs operators one number at a time, in `f32` or `f64`.
///
/// Only the Jacobian trace uses the memory `M`: [`VALUES_PER_UNIT`] values for each hidden unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scalar<T, M = [T; 0]> {
    memory: M,
    precision: PhantomData<T>,
}

impl<T> Scalar<T> {
    /// The backend with no memory.
    pub const fn new() -> Self {
        Self::with_memory([])
    }
}

impl<T, M: AsMut<[T]>> Scalar<T, M> {
    /// The backend with an array or a slice to work in. Too little gives [`Error::Capacity`].
    pub const fn with_memory(memory: M) -> Self {
        Self {
            memory,
            precision: PhantomData,
        }
    }
}

/// Row `index` of a matrix with `width` columns, or nothing if it has no such row.
#[inline(always)]
fn row<E>(matrix: &[E], index: usize, width: usize) -> &[E] {
    let start = index * width;
    matrix.get(start..start + width).unwrap_or_default()
}

/// An element that a length check has shown to exist. Indexing would link the panic handler.
#[inline(always)]
fn at<E: Element>(buffer: &[E], index: usize) -> E {
    buffer.get(index).copied().unwrap_or_default()
}

#[inline(always)]
fn in_column<T: Float>(coefficient: Coefficient<'_, T>, column: usize) -> T {
    match coefficient {
        Coefficient::Uniform(value) => value,
        Coefficient::PerColumn(values) => at(values, column),
    }
}

/// Calls `body` on `0..count`, writing out the first `FIXED` calls (three at most). Firmware is
/// usually built for size, which unrolls no loop and so keeps small arrays out of registers.
#[inline(always)]
fn repeat<const FIXED: usize>(count: usize, mut body: impl FnMut(usize)) {
    if FIXED > 0 {
        body(0);
    }
    if FIXED > 1 {
        body(1);
    }
    if FIXED > 2 {
        body(2);
    }
    for index in FIXED.min(3)..count {
        body(index);
    }
}

/// `core::array::from_fn`, which a build optimised for size would leave as a call.
#[inline(always)]
fn array<V: Copy, const N: usize>(blank: V, element: impl Fn(usize) -> V) -> [V; N] {
    let mut array = [blank; N];
    repeat::<N>(
        N,
        #[inline(always)]
        |index| {
            if let Some(slot) = array.get_mut(index) {
                *slot = element(index);
            }
        },
    );
    array
}

impl<T: Float, M> Backend for Scalar<T, M> {
    type Real = T;
    type Buffer<E: Element> = [E];
    type Wide = [Bias<T>];
    type Error = Error;

    #[inline(always)]
    fn peek<E: Element>(buffer: &[E]) -> Option<&[E]> {
        Some(buffer)
    }

    fn map<F: Formula<I, K>, In: Element, Out: Element, const I: usize, const K: usize>(
        &mut self,
        _: F,
        shape: Shape,
        inputs: [&[In]; I],
        coefficients: [Coefficient<'_, T>; K],
        out: &mut [Out],
    ) -> Result<(), Error> {
        shape.check([out.len()])?;
        shape.check(inputs.iter().map(|input| input.len()))?;
        coefficients.iter().try_for_each(|k| k.check(shape.dim))?;
        let mut column = 0;
        for (index, out) in out.iter_mut().enumerate() {
            let x = array(T::ZERO, |n| at(inputs[n], index).to());
            let k = array(T::ZERO, |n| in_column(coefficients[n], column));
            *out = F::eval(x, k).to();
            column = if column + 1 == shape.dim {
                0
            } else {
                column + 1
            };
        }
        Ok(())
    }

    #[inline(never)]
    fn bias<F: Formula<1, K>, const K: usize>(
        &mut self,
        _: F,
        interaction: Interaction<T>,
        cloud: &[T],
        coefficients: [Coefficient<'_, T>; K],
        out: &mut [Bias<T>],
    ) -> Result<(), Error> {
        let shape = interaction.shape;
        shape.check([cloud.len()])?;
        interaction.kernel.softmaxes(shape).check([out.len()])?;
        coefficients.iter().try_for_each(|k| k.check(shape.dim))?;
        let Layout { groups, width } = Layout::of(&interaction);
        let (mut cloud, mut column, zero) = (cloud.iter(), 0, Pair::new(T::ZERO));
        for out in out.iter_mut() {
            out.value = zero;
            for &z in cloud.by_ref().take(width) {
                let k = array(zero, |n| Pair::new(in_column(coefficients[n], column)));
                out.value = out.value + F::eval([Pair::new(z)], k);
                column = if column + 1 == shape.dim {
                    0
                } else {
                    column + 1
                };
            }
        }
        interact::weigh(interaction.sharpness, groups, out);
        Ok(())
    }

    fn interact(
        &mut self,
        interaction: Interaction<T>,
        cloud: &[T],
        bias: &[Bias<T>],
        shift: &mut [T],
        own: &mut [T],
    ) -> Result<(), Error> {
        let shape = interaction.shape;
        shape.check([cloud.len(), shift.len()])?;
        (interaction.kernel.softmaxes(shape)).check([bias.len(), own.len()])?;
        interact::interact(interaction, cloud, bias, shift, own);
        Ok(())
    }

    fn attend<E: Element>(
        &mut self,
        attention: Attention<T>,
        [q, k, v]: [&[E]; 3],
        bias: Option<&[T]>,
        out: &mut [E],
    ) -> Result<(), Error> {
        attention.check([q.len(), k.len(), v.len()], bias.map(<[T]>::len), out.len())?;
        softmax::attend(attention, [q, k, v], bias.unwrap_or_default(), out);
        Ok(())
    }
}
