//! Formulas over whole buffers, in runs short enough for the stack and plain enough to vectorise.

use super::executor::{Fork, Per, enter, for_each};
use crate::backend::{Coefficient, Shape};
use crate::formula::Formula;
use crate::number::{Element, Real};

const RUN: usize = 64;
/// Elements in a task, roughly. Each takes about half a nanosecond.
const BLOCK: usize = 1 << 14;

/// Copies `from` into another format.
#[inline(always)]
pub(super) fn convert<A: Element, B: Element>(from: &[A], to: &mut [B]) {
    to.iter_mut()
        .zip(from)
        .for_each(|(to, from)| *to = from.to());
}

/// Evaluates `F` in precision `W` over whole rows, and hands each run of values to `sink` with the
/// index of its first element.
#[inline(always)]
fn evaluate<F, T, W, In, const I: usize, const K: usize>(
    dim: usize,
    inputs: [&[In]; I],
    coefficients: [Coefficient<'_, T>; K],
    size: usize,
    mut sink: impl FnMut(usize, &[W]),
) where
    F: Formula<I, K>,
    T: Real,
    W: Real,
    In: Element,
{
    // A run is whole rows, so that per-column coefficients repeat, or else a piece of one row.
    let per_column = |k: &Coefficient<'_, T>| matches!(k, Coefficient::PerColumn(_));
    let width = if coefficients.iter().any(per_column) {
        dim
    } else {
        1
    };
    let span = (RUN / width).max(1) * width;
    let mut k = coefficients.map(|k| match k {
        Coefficient::Uniform(k) => [k.to::<W>(); RUN],
        Coefficient::PerColumn(k) => {
            let mut run = [W::zero(); RUN];
            run.chunks_mut(dim).for_each(|row| convert(k, row));
            run
        }
    });
    let (mut x, mut y) = ([[W::zero(); RUN]; I], [W::zero(); RUN]);
    for row in (0..size).step_by(span) {
        for column in (0..span).step_by(RUN) {
            let (first, count) = (
                row + column,
                RUN.min(span - column).min(size - row - column),
            );
            for (k, coefficient) in k.iter_mut().zip(coefficients) {
                if let (Coefficient::PerColumn(values), true) = (coefficient, span > RUN) {
                    convert(&values[column..], k);
                }
            }
            for (x, input) in x.iter_mut().zip(inputs) {
                convert(&input[first..][..count], x);
            }
            for (at, y) in y.iter_mut().enumerate() {
                *y = F::eval(
                    core::array::from_fn(|i| x[i][at]),
                    core::array::from_fn(|i| k[i][at]),
                );
            }
            sink(first, &y[..count]);
        }
    }
}

/// `out = F(inputs)` in precision `W`, summed over each row if `out` has only one element a row.
pub(super) fn map<F, T, W, In, Out, const I: usize, const K: usize>(
    fork: &dyn Fork,
    Shape { rows, dim }: Shape,
    inputs: [&[In]; I],
    coefficients: [Coefficient<'_, T>; K],
    out: &mut [Out],
) where
    F: Formula<I, K>,
    T: Real,
    W: Real,
    In: Element,
    Out: Element,
{
    let (block, out_dim) = (BLOCK.div_ceil(dim), out.len() / rows);
    let task = |index: usize, Per(out, _): Per<'_, Out>| {
        let inputs = inputs.map(|input| &input[index * block * dim..]);
        let size = out.len() / out_dim * dim;
        let (mut sums, mut sum, mut left) = (0, W::zero(), dim);
        evaluate::<F, T, W, In, I, K>(dim, inputs, coefficients, size, |first, values| {
            if out_dim == dim {
                return convert(values, &mut out[first..]);
            }
            for &value in values {
                (sum, left) = (sum + value, left - 1);
                if left == 0 {
                    out[sums] = sum.to();
                    (sums, sum, left) = (sums + 1, W::zero(), dim);
                }
            }
        });
    };
    enter(fork, rows * dim / 2, |fork| {
        for_each(
            fork,
            0..rows.div_ceil(block),
            BLOCK / 2,
            Per(out, block * out_dim),
            &task,
        );
    });
}
