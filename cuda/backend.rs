//! The core's primitives: each checks its lengths and describes its buffers to the kernels.

use super::abi::{self, Factor, Map, PACKET, RowSum, Rows, Softmax};
use super::buffer::width;
use super::launch::{Grid, count, lanes};
use super::{Buffer, Cuda, Error};
use std::f64::consts::LOG2_E;
use wasserflow_core::backend::{Attention, CoefficientOn, Interaction, Score};
use wasserflow_core::formula::Formula;
use wasserflow_core::{Backend, Coefficient, Element, Kernel, Shape};

impl Backend for Cuda {
    type Real = f32;
    type Buffer<E: Element> = Buffer<E>;
    type Wide = Buffer<f64>;
    type Error = Error;

    fn peek<E: Element>(_: &Buffer<E>) -> Option<&[E]> {
        None
    }

    fn map<F: Formula<I, K>, In: Element, Out: Element, const I: usize, const K: usize>(
        &mut self,
        _: F,
        shape: Shape,
        inputs: [&Buffer<In>; I],
        coefficients: [CoefficientOn<'_, Self>; K],
        out: &mut Buffer<Out>,
    ) -> Result<(), Error> {
        shape.check(inputs.map(Buffer::len).into_iter().chain([out.len()]))?;
        let map = Map {
            inputs: padded(&inputs.map(|input| input.pointer().cast())),
            input_width: width::<In>()?,
            factors: factors(coefficients, shape)?,
            out: out.pointer().cast(),
            out_width: width::<Out>()?,
            size: out.len() as u64,
            dim: shape.dim as u64,
        };
        let grid = Grid::blocks(out.len().div_ceil(PACKET * abi::THREADS));
        // SAFETY: every buffer has `size` elements, and every column of coefficients `dim`.
        unsafe { self.launch(&format!("map_{}", F::NAME), grid, &map) }
    }

    fn bias<F: Formula<1, K>, const K: usize>(
        &mut self,
        _: F,
        Interaction { shape, kernel, .. }: Interaction<f32>,
        cloud: &Buffer<f32>,
        coefficients: [CoefficientOn<'_, Self>; K],
        out: &mut Buffer<f64>,
    ) -> Result<(), Error> {
        shape.check([cloud.len()])?;
        kernel.softmaxes(shape).check([out.len()])?;
        let terms = cloud.len() / out.len();
        let row_sum = RowSum {
            input: cloud.pointer(),
            factors: factors(coefficients, shape)?,
            out: out.pointer(),
            sums: out.len() as u64,
            terms: terms as u64,
            dim: shape.dim as u64,
            lanes: lanes(terms) as u32,
        };
        let grid = Grid::covering(out.len() * lanes(terms));
        // SAFETY: the cloud has `sums * terms` elements, and every column of coefficients `dim`.
        unsafe { self.launch(&format!("row_sum_{}", F::NAME), grid, &row_sum) }
    }

    fn interact(
        &mut self,
        interaction: Interaction<f32>,
        cloud: &Buffer<f32>,
        bias: &Buffer<f64>,
        shift: &mut Buffer<f32>,
        own: &mut Buffer<f32>,
    ) -> Result<(), Error> {
        let Interaction { shape, kernel, .. } = interaction;
        shape.check([cloud.len(), shift.len()])?;
        kernel.softmaxes(shape).check([bias.len(), own.len()])?;
        // The coordinate kernel is a batch of one-dimensional problems, interleaved.
        let (batches, dim) = match kernel {
            Kernel::Joint => (1, shape.dim),
            Kernel::Coordinate => (shape.dim, 1),
        };
        let points = rows(cloud, 1, shape.dim);
        let scale = base_two(interaction.sharpness);
        let softmax = Softmax {
            q: points,
            k: points,
            v: points,
            bias: rows(bias, 1, batches),
            out: rows(shift, 1, shape.dim),
            own: rows(own, 1, batches),
            batches: count(batches)?,
            queries: count(shape.rows)?,
            keys: count(shape.rows)?,
            dim: count(dim)?,
            value_dim: count(dim)?,
            score: abi::SHIFT as u32,
            scale,
            bias_scale: scale.into(),
            ..Softmax::default()
        };
        // SAFETY: the lengths were checked above.
        unsafe { self.softmax(softmax, interaction.storage) }
    }

    fn attend<E: Element>(
        &mut self,
        attention: Attention<f32>,
        qkv @ [q, k, v]: [&Buffer<E>; 3],
        bias: Option<&Buffer<f32>>,
        out: &mut Buffer<E>,
    ) -> Result<(), Error> {
        width::<E>()?;
        attention.check(qkv.map(Buffer::len), bias.map(Buffer::len), out.len())?;
        let batched = |buffer: &Buffer<E>, dim| rows(buffer, buffer.len() / attention.batches, dim);
        let softmax = Softmax {
            q: batched(q, attention.dim),
            k: batched(k, attention.dim),
            v: batched(v, attention.value_dim),
            bias: bias.map_or_else(Rows::default, |bias| rows(bias, attention.keys, 1)),
            out: batched(out, attention.value_dim),
            batches: count(attention.batches)?,
            queries: count(attention.queries)?,
            keys: count(attention.keys)?,
            dim: count(attention.dim)?,
            value_dim: count(attention.value_dim)?,
            score: match attention.score {
                Score::Dot => abi::DOT as u32,
                Score::Distance => abi::DISTANCE as u32,
            },
            causal: attention.causal.into(),
            scale: base_two(attention.scale),
            bias_scale: LOG2_E,
            ..Softmax::default()
        };
        // SAFETY: the lengths were checked above.
        unsafe { self.softmax(softmax, E::FORMAT) }
    }
}

/// A factor on logits for `exp2`, which is the card's own exponential.
fn base_two(scale: f32) -> f32 {
    ((f64::from(scale) * LOG2_E) as f32).clamp(f32::MIN, f32::MAX)
}

pub(super) fn rows<E>(buffer: &Buffer<E>, batch_stride: usize, row_stride: usize) -> Rows {
    Rows {
        data: buffer.pointer().cast(),
        width: size_of::<E>() as u32,
        batch_stride: batch_stride as u64,
        row_stride: row_stride as u64,
    }
}

/// `items`, then defaults. A formula with more than `N` has no kernel: it does not compile.
fn padded<T: Copy + Default, const N: usize>(items: &[T]) -> [T; N] {
    std::array::from_fn(|i| items.get(i).copied().unwrap_or_default())
}

fn factors<const K: usize>(
    coefficients: [CoefficientOn<'_, Cuda>; K],
    shape: Shape,
) -> Result<[Factor; abi::MAX_COEFFICIENTS], Error> {
    let mut factors = [Factor::default(); K];
    for (factor, coefficient) in factors.iter_mut().zip(coefficients) {
        match coefficient {
            Coefficient::Uniform(value) => factor.uniform = value,
            Coefficient::PerColumn(values) => {
                Shape { rows: 1, ..shape }.check([values.len()])?;
                factor.columns = values.pointer();
            }
        }
    }
    Ok(padded(&factors))
}
