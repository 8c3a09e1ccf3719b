//! The primitives of derivatives on the CPU. Their bits do not depend on the number of threads.

mod add;
mod interaction;
mod ranks;
mod trace;
mod weights;

use super::function::evaluate;
use super::{Analytic, Calculus, Function, Logits, Result, View, common_length};
use super::{Attended, check_ranks};
use crate::Cpu;
use crate::linalg::add_product;
use faer::traits::RealField;
use faer::{MatMut, MatRef};
use fearless_simd::{Level, dispatch, prelude::*};
use wasserflow_core::Coefficient::{self, PerColumn, Uniform};
use wasserflow_core::Shape;
use wasserflow_core::cpu::Tuned;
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
        let one = [T::of(1.0)];
        let b = b.unwrap_or((&one, View::dense(1, 1)));
        let views = View::stretch([(a.1, a.0.len()), (b.1, b.0.len()), (to.1, to.0.len())])?;
        add::add(scale, a.0, b.0, to.0, views);
        Ok(())
    }

    fn add_product(
        &mut self,
        scale: T,
        a: (&[T], View),
        b: (&[T], View),
        to: (&mut [T], View),
    ) -> Result<()> {
        View::check_product([(a.1, a.0.len()), (b.1, b.0.len()), (to.1, to.0.len())])?;
        let (buffer, view) = to;
        if !view.is_row_major() {
            return self.add_product(scale, (b.0, b.1.t()), (a.0, a.1.t()), (buffer, view.t()));
        }
        let ([rows, columns], buffer) = (view.sizes, &mut buffer[view.offset..]);
        let transpose =
            MatMut::from_column_major_slice_with_stride_mut(buffer, columns, rows, view.pitch());
        add_product(
            transpose,
            scale,
            matrix(b).transpose(),
            matrix(a).transpose(),
        );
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
        dispatch!(Level::new(), simd => {
            evaluate_lanes::<T, _, F, I, K, O>(simd, length, arguments, by, results)
        });
        Ok(())
    }

    fn pull_interaction(
        &mut self,
        attended: Attended<'_, Self>,
        gradients: [&mut [T]; 2],
    ) -> Result<()> {
        attended.check(<[f64]>::len, &gradients)?;
        interaction::pull(&attended, gradients)
    }

    fn by_rank(&mut self, shape: Shape, values: &[T], sorted: &[T], out: &mut [T]) -> Result<()> {
        check_ranks(shape, [values.len(), sorted.len(), out.len()])?;
        ranks::by_rank(shape, values, sorted, out)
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
            trace::pull(network, time, state, cotangent, gradients)?;
        }
        Ok(fused)
    }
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
    results: &mut [&mut [T]],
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
