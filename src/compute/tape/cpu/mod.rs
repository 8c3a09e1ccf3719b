//! The primitives of derivatives on the CPU. Their bits do not depend on the number of threads.

mod add;
mod head;
mod layers;
mod update;
mod weights;

use super::Attended;
use super::function::evaluate;
use super::{Analytic, Calculus, Function, Logits, Result, Updating, View, common_length};
use crate::compute::threads::Cpu;
use crate::math::linalg::product;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef};
use fearless_simd::{Level, dispatch, prelude::*};
use wasserflow_core::Coefficient::{self, PerColumn, Uniform};
use wasserflow_core::Error;
use wasserflow_core::cpu::Tuned;
use wasserflow_core::formula::Value;
use wasserflow_core::number::Format;
use wasserflow_core::score::{Network, Triple};
use wasserflow_core::simd::{self, Lane, Lanes, Vector, load_padded, splat, store_head};

impl<T: Lane, S: Simd> Analytic for Lanes<T, S> {
    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.sqrt(), self.1)
    }

    #[inline(always)]
    fn exp(self) -> Self {
        Self(simd::exp::<T, S>(self.0), self.1)
    }

    #[inline(always)]
    fn ln(mut self) -> Self {
        for x in self.0.as_mut_slice() {
            *x = T::of(libm::log(x.to()));
        }
        self
    }

    #[inline(always)]
    fn logistic(self) -> Self {
        simd::logistic(self)
    }

    #[inline(always)]
    fn softplus(self) -> Self {
        simd::softplus(self)
    }

    #[inline(always)]
    fn erfc(mut self) -> Self {
        if T::FORMAT == Format::F64 {
            for x in self.0.as_mut_slice() {
                *x = T::of(libm::erfc(x.to()));
            }
            return self;
        }
        // Abramowitz and Stegun's formula 7.1.26, with an absolute error below 1.5e-7.
        let (x, one) = (self, self.constant(1.0));
        let t = one.0 / x.0.abs().mul_add(x.constant(0.327_591_1).0, one.0);
        let mut series = x.constant(1.061_405_429).0;
        for c in [-1.453_152_027, 1.421_413_741, -0.284_496_736, 0.254_829_592] {
            series = series.mul_add(t, x.constant(c).0);
        }
        let tail = Self(series * t, x.1) * (-(x * x)).exp();
        x.if_less(x.constant(0.0), x.constant(2.0) - tail, tail)
    }
}

impl<T: Tuned + RealField> Calculus for Cpu<T> {
    /// Three arrays of as many fit a core's second-level cache.
    const WEIGHTS: usize = 1 << 15;

    fn length(buffer: &[T]) -> usize {
        buffer.len()
    }

    fn clear(&mut self, buffer: &mut [T]) -> Result<()> {
        buffer.fill(T::default());
        Ok(())
    }

    fn add(
        &mut self,
        scale: T,
        a: (&[T], View),
        b: Option<(&[T], View)>,
        to: (&mut [T], View),
    ) -> Result<()> {
        add::add::<T, true>(scale, a, b, to)
    }

    fn set(
        &mut self,
        scale: T,
        a: (&[T], View),
        b: Option<(&[T], View)>,
        to: (&mut [T], View),
    ) -> Result<()> {
        add::add::<T, false>(scale, a, b, to)
    }

    fn add_product(
        &mut self,
        scale: T,
        a: (&[T], View),
        b: (&[T], View),
        to: (&mut [T], View),
    ) -> Result<()> {
        multiply(Accum::Add, scale, a, b, to)
    }

    fn set_product(
        &mut self,
        scale: T,
        a: (&[T], View),
        b: (&[T], View),
        to: (&mut [T], View),
    ) -> Result<()> {
        multiply(Accum::Replace, scale, a, b, to)
    }

    fn update(&mut self, updating: Updating<'_, Self>) -> Result<()> {
        updating.check()?;
        update::update(updating);
        Ok(())
    }

    fn evaluate<F: Function<I, K, O>, const I: usize, const K: usize, const O: usize>(
        &mut self,
        _: F,
        arguments: &[Coefficient<'_, T>],
        by: Option<usize>,
        results: &mut [&mut [T]],
    ) -> Result<()> {
        let length = common_length::<Self>(arguments, results, [I + K, O])?;
        let results: &mut [&mut [T]; O] = results.try_into().map_err(|_| Error::Shape)?;
        let results = results.each_mut().map(|result| &mut **result);
        dispatch!(Level::new(), simd => match by {
            // Known to have no derivative, the function compiles to its plain arithmetic.
            None => evaluate_lanes::<T, _, F, I, K, O>(simd, length, arguments, None, results),
            _ => evaluate_lanes::<T, _, F, I, K, O>(simd, length, arguments, by, results),
        });
        Ok(())
    }

    fn pull_interaction(
        &mut self,
        attended: Attended<'_, Self>,
        gradients: [&mut [T]; 2],
    ) -> Result<()> {
        let (spec, read) = (attended.interaction, (attended.cloud, attended.bias));
        Ok(self.pull_interact(spec, read, attended.outputs, attended.adjoints, gradients)?)
    }

    fn weights(&mut self, logits: Logits<'_, Self>, out: &mut [T]) -> Result<()> {
        logits.check(<[f64]>::len, out.len())?;
        weights::weights(&logits, out)
    }

    fn pull_fields(
        &mut self,
        network: Network<'_, [T]>,
        time: T,
        state: [&[T]; 2],
        cotangent: Triple<&[T]>,
        gradients: [&mut [T]; 3],
    ) -> Result<bool> {
        let fused = network.widths.len() == 1;
        if fused {
            self.pull_one_layer(network, time, state, cotangent, gradients)?;
        }
        Ok(fused)
    }
}

/// `to (+)= scale a b`.
fn multiply<T: Tuned + RealField>(
    accumulate: Accum,
    scale: T,
    a: (&[T], View),
    b: (&[T], View),
    (buffer, view): (&mut [T], View),
) -> Result<()> {
    View::check_product([(a.1, a.0.len()), (b.1, b.0.len()), (view, buffer.len())])?;
    if !view.is_row_major() {
        let (a, b) = ((b.0, b.1.t()), (a.0, a.1.t()));
        return multiply(accumulate, scale, a, b, (buffer, view.t()));
    }
    let ([rows, columns], buffer) = (view.sizes, &mut buffer[view.offset..]);
    let transpose =
        MatMut::from_column_major_slice_with_stride_mut(buffer, columns, rows, view.pitch());
    let (a, b) = (matrix(a).transpose(), matrix(b).transpose());
    product(transpose, accumulate, scale, b, a);
    Ok(())
}

fn matrix<T>((buffer, view): (&[T], View)) -> MatRef<'_, T> {
    if !view.is_row_major() {
        return matrix((buffer, view.t())).transpose();
    }
    let ([rows, columns], buffer) = (view.sizes, &buffer[view.offset..]);
    MatRef::from_column_major_slice_with_stride(buffer, columns, rows, view.pitch()).transpose()
}

#[inline(always)]
fn evaluate_lanes<T: Lane, S: Simd, F, const I: usize, const K: usize, const O: usize>(
    simd: S,
    length: usize,
    arguments: &[Coefficient<'_, T>],
    by: Option<usize>,
    mut results: [&mut [T]; O],
) where
    F: Function<I, K, O>,
{
    let zero = Lanes::<T, S>(splat(simd, T::default()), simd);
    for at in (0..length).step_by(Vector::<T, S>::LEN) {
        let values = evaluate::<F, _, I, K, O>(
            zero,
            #[inline(always)]
            |n| match arguments[n] {
                Uniform(value) => Lanes(splat(simd, value), simd),
                PerColumn(values) => Lanes(load_padded(simd, &values[at..], T::default()), simd),
            },
            by,
        );
        for (result, value) in results.iter_mut().zip(&values) {
            store_head::<T, S>(value.0, &mut result[at..]);
        }
    }
}
