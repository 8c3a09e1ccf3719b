//! The Jacobian-trace primitive, one particle at a time.
//!
//! Every depth takes the same route, with a pass for each coordinate to find `e`. Precomputing it for
//! one or two layers would save little in few dimensions, and cost RAM as large as the weights.

use super::float::{Float, exp};
use super::{Scalar, at, row};
use crate::score::{Network, Trace, Triple, Weights};
use crate::{Element, Error};

/// Values of memory that [`Trace::fields`] needs for each hidden unit.
pub const VALUES_PER_UNIT: usize = 5;

type Unit<T> = [T; VALUES_PER_UNIT];
/// `p`, `q` and `e`, then what the current pass carries towards the output or the input.
const SLOPE: usize = 0;
const BEND: usize = 1;
const TRACE: usize = 2;
const UP: usize = 3;
const DOWN: usize = 4;

fn logistic<T: Float>(z: T) -> T {
    let small = exp(-z.abs());
    z.if_less(T::ZERO, small, T::one()) / (T::one() + small)
}

fn softplus<T: Float>(z: T) -> T {
    z.if_less(T::ZERO, T::ZERO, z) + exp(-z.abs()).log1p()
}

#[inline(always)]
fn dot<T: Float, V>(weights: &[T], values: &[V], of: impl Fn(&V) -> T) -> T {
    let terms = weights.iter().zip(values);
    terms.fold(T::ZERO, |sum, (&weight, value)| sum + weight * of(value))
}

/// [`dot`] with one column of a matrix that is `width` wide.
#[inline(always)]
fn column_dot<T: Float, V>(
    matrix: &[T],
    [column, width]: [usize; 2],
    values: &[V],
    of: impl Fn(&V) -> T,
) -> T {
    let terms = values.iter().enumerate();
    terms.fold(T::ZERO, |sum, (index, value)| {
        sum + at(matrix, index * width + column) * of(value)
    })
}

/// Goes from the first layer to the last, which it returns. `visit` gets each unit, its bias and its
/// input: `first(index, weights)` in the first layer, then the weighted sum of what is `carried`.
#[inline(always)]
fn ascend<'a, T: Float>(
    weights: &Weights<'_, T>,
    dim: usize,
    mut units: &'a mut [Unit<T>],
    first: impl Fn(usize, &[T]) -> T,
    carried: impl Fn(&Unit<T>) -> T,
    visit: impl Fn(&mut Unit<T>, T, T),
) -> &'a mut [Unit<T>] {
    let mut below: &mut [Unit<T>] = &mut [];
    for (matrix, biases) in weights.layers() {
        let layer = units.split_off_mut(..biases.len()).unwrap_or_default();
        for (index, (unit, &bias)) in layer.iter_mut().zip(biases).enumerate() {
            let input = match below.len() {
                0 => first(index, row(matrix, index, dim)),
                width => dot(row(matrix, index, width), below, &carried),
            };
            visit(unit, bias, input);
        }
        below = layer;
    }
    below
}

/// Goes from the last layer to the first, which it returns with its matrix. A unit's `DOWN` is set
/// to `last(index)` or to the weighted sum of the layer above, and then the unit is visited.
#[inline(always)]
fn descend<'a, 'w, T: Float>(
    weights: &Weights<'w, T>,
    depth: usize,
    mut units: &'a mut [Unit<T>],
    last: impl Fn(usize) -> T,
    visit: impl Fn(&mut Unit<T>),
) -> (&'w [T], &'a [Unit<T>]) {
    let (mut outgoing, mut above): (&[T], &[Unit<T>]) = (&[], &[]);
    for (matrix, biases) in (0..depth).rev().filter_map(|l| weights.layers().nth(l)) {
        let start = units.len().saturating_sub(biases.len());
        let layer = units.split_off_mut(start..).unwrap_or_default();
        for (index, unit) in layer.iter_mut().enumerate() {
            unit[DOWN] = match above {
                [] => last(index),
                _ => column_dot(outgoing, [index, biases.len()], above, |unit| unit[DOWN]),
            };
            visit(unit);
        }
        (outgoing, above) = (matrix, layer);
    }
    (outgoing, above)
}

fn put<T: Float, E: Element>(buffer: &mut [E], index: usize, value: T) {
    if let Some(slot) = buffer.get_mut(index) {
        *slot = value.to();
    }
}

impl<T: Float, M: AsMut<[T]>> Trace for Scalar<T, M> {
    fn fields<E: Element>(
        &mut self,
        network: Network<'_, [T]>,
        time: T,
        rows: usize,
        [positions, scores]: [&[E]; 2],
        out: Triple<&mut [E]>,
    ) -> Result<(), Error> {
        let lengths = Triple {
            position: out.position.len(),
            log_density: out.log_density.len(),
            score: out.score.len(),
        };
        let inputs = [positions.len(), scores.len()];
        network.check(network.parameters.len(), rows, inputs, lengths)?;
        let (weights, dim, depth) = (network.weights()?, network.dim, network.widths.len());
        let width = network.widths.last().copied().unwrap_or_default();
        let units = self.memory.as_mut().as_chunks_mut().0;
        let units = units.get_mut(..network.widths.iter().sum());
        let units = units.ok_or(Error::Capacity)?;
        let real = |value: &E| value.to::<T>();

        for particle in 0..rows {
            let (x, score) = (row(positions, particle, dim), row(scores, particle, dim));
            let drive = |unit, row: &[T]| dot(row, x, real) + time * at(weights.time, unit);
            let activate = |unit: &mut Unit<T>, bias, input| {
                let [a, p, q] = network.activation.jet(input + bias, logistic, softplus);
                (unit[UP], unit[SLOPE], unit[BEND], unit[TRACE]) = (a, p, q, T::ZERO);
            };
            let last = ascend(&weights, dim, units, drive, |unit| unit[UP], activate);
            for i in 0..dim {
                let learned = dot(row(weights.output, i, width), last, |unit| unit[UP]);
                let affine = at(weights.offset, i) + dot(row(weights.skip, i, dim), x, real);
                put(out.position, particle * dim + i, learned + affine);
            }

            // e is the sum over coordinates of (∂z/∂x_i)(∂f_i/∂a), unit by unit.
            let mut divergence = T::ZERO;
            for i in 0..dim {
                let onward = |unit: &Unit<T>| unit[SLOPE] * unit[UP];
                let keep = |unit: &mut Unit<T>, _, input| unit[UP] = input;
                let last = ascend(&weights, dim, units, |_, row| at(row, i), onward, keep);
                let output = row(weights.output, i, width);
                divergence = divergence + dot(output, last, onward) + at(weights.skip, i * dim + i);
                let meet = |unit: &mut Unit<T>| {
                    unit[TRACE] = unit[TRACE] + unit[UP] * unit[DOWN];
                    unit[DOWN] = unit[SLOPE] * unit[DOWN];
                };
                descend(&weights, depth, units, |unit| at(output, unit), meet);
            }
            put(out.log_density, particle, divergence);

            let seed = |unit| column_dot(weights.output, [unit, width], score, real);
            let pull = |unit: &mut Unit<T>| {
                unit[DOWN] = unit[SLOPE] * unit[DOWN] + unit[BEND] * unit[TRACE];
            };
            let (matrix, first) = descend(&weights, depth, units, seed, pull);
            for i in 0..dim {
                let mut sum = column_dot(matrix, [i, dim], first, |unit| unit[DOWN]);
                if network.skip {
                    sum = sum + column_dot(weights.skip, [i, dim], score, real);
                }
                put(out.score, particle * dim + i, sum);
            }
        }
        Ok(())
    }
}
