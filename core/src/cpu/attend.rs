//! General attention: each tile of queries streams over the keys.

use super::executor::{Arena, Executor, Fork, Per, enter, for_each};
use super::softmax::{negligible, weigh};
use super::tile::{
    Earlier, Matrix, Product, Row, Square, SquaredGap, TILE, contract, pack, unpack,
};
use super::{Tuned, map::convert};
use crate::backend::{Attention, Score};
use crate::{Element, Error};
use core::f64::consts::LOG2_E;
use fearless_simd::Level;

/// The inputs in working precision, with the queries in tiles and the biases in bits.
pub struct Operands<'a, T> {
    queries: &'a mut [Row<T>],
    keys: &'a mut [T],
    values: &'a mut [T],
    bias: &'a mut [T],
}

fn carve<'a, T: Tuned>(
    arena: &mut Arena<'a>,
    spec: Attention<T>,
) -> (Operands<'a, T>, &'a mut [Row<T>]) {
    let tiles = spec.batches * spec.queries.div_ceil(TILE);
    let keys = spec.batches * spec.keys;
    let operands = Operands {
        queries: arena.take(tiles, spec.dim),
        keys: arena.take(keys, spec.dim),
        values: arena.take(keys, spec.value_dim),
        bias: arena.take(keys, 1),
    };
    (operands, arena.take(tiles, spec.value_dim))
}

pub(super) fn attend<T: Tuned, E: Element>(
    level: Level,
    executor: &mut dyn Executor,
    spec: Attention<T>,
    [q, k, v]: [&[E]; 3],
    bias: Option<&[T]>,
    out: &mut [E],
) -> Result<(), Error> {
    let mut count = Arena::default();
    carve(&mut count, spec);
    let (mut arena, fork) = count.borrow(executor)?;
    let (operands, sums) = carve(&mut arena, spec);

    let batches = q.chunks(spec.queries * spec.dim);
    let queries = batches.flat_map(|batch| batch.chunks(TILE * spec.dim));
    for (queries, tile) in queries.zip(operands.queries.chunks_mut(spec.dim)) {
        pack(queries, tile);
    }
    convert(k, operands.keys);
    convert(v, operands.values);
    for (key, bits) in operands.bias.iter_mut().enumerate() {
        *bits = bias.map_or(T::zero(), |bias| bias[key] * T::of(LOG2_E));
    }

    T::stream(level, fork, spec, &operands, sums);

    let batches = out.chunks_mut(spec.queries * spec.value_dim);
    let outputs = batches.flat_map(|batch| batch.chunks_mut(TILE * spec.value_dim));
    for (outputs, tile) in outputs.zip(sums.chunks(spec.value_dim)) {
        unpack(tile, outputs);
    }
    Ok(())
}

/// Fills `out` with the attended values, in tiles.
pub(super) fn stream<T: Tuned>(
    level: Level,
    fork: &dyn Fork,
    spec: Attention<T>,
    operands: &Operands<'_, T>,
    out: &mut [Row<T>],
) {
    let tiles = out.len() / spec.value_dim;
    let cost = spec.keys.saturating_mul(spec.dim + spec.value_dim + 16);
    enter(fork, cost.saturating_mul(tiles), |fork| {
        for_each(fork, 0..tiles, cost, Per(out, spec.value_dim), &|tile,
                                                                   Per(
            sums,
            _,
        )| {
            stream_tile(level, spec, operands, tile, sums);
        });
    });
}

#[inline(never)]
fn stream_tile<T: Tuned>(
    level: Level,
    spec: Attention<T>,
    operands: &Operands<'_, T>,
    tile: usize,
    sums: &mut [Row<T>],
) {
    let Attention { dim, value_dim, .. } = spec;
    let tiles = spec.queries.div_ceil(TILE);
    let (first_key, first_query) = (tile / tiles * spec.keys, tile % tiles * TILE);
    let queries = &operands.queries[tile * dim..][..dim];
    let seen_by = |lane: usize| match spec.causal {
        true => (first_query + lane + 1 + spec.keys).saturating_sub(spec.queries),
        false => spec.keys,
    };
    let seen = seen_by(TILE - 1).min(spec.keys);
    let cutoff = T::of(negligible::<T>(spec.keys));
    let scale = spec.scale
        * T::of(if spec.score == Score::Dot {
            LOG2_E
        } else {
            -LOG2_E
        });

    let mut square = Square::new();
    let (mut peak, mut total) = ([T::min_value(); TILE], [T::zero(); TILE]);
    sums.fill(total);
    for start in (0..seen).step_by(TILE) {
        let scores = &mut square.0[..TILE.min(seen - start)];
        let key = first_key + start;
        let keys = Matrix::Rows(&operands.keys[key * dim..], dim);
        match spec.score {
            Score::Dot => contract(level, Product, queries, keys, Earlier::Replace, scores),
            Score::Distance => contract(level, SquaredGap, queries, keys, Earlier::Replace, scores),
        }
        let mut logits = (scale, &operands.bias[key..]);
        let no_bias = [T::zero(); TILE];
        if start + scores.len() > seen_by(0) {
            // The mask goes on after the scale, which may be zero or negative.
            for ((row, &bias), key) in scores.iter_mut().zip(logits.1).zip(start..) {
                for (lane, x) in row.iter_mut().enumerate() {
                    *x = if key < seen_by(lane) {
                        *x * scale + bias
                    } else {
                        T::neg_infinity()
                    };
                }
            }
            logits = (T::one(), &no_bias);
        }
        let Some(update) = weigh(level, scores, logits, cutoff, &mut peak) else {
            continue;
        };
        if update.keep != [T::one(); TILE] {
            for row in sums.iter_mut().chain([&mut total]) {
                row.iter_mut()
                    .zip(update.keep)
                    .for_each(|(x, keep)| *x *= keep);
            }
        }
        total
            .iter_mut()
            .zip(update.total)
            .for_each(|(x, new)| *x += new);
        let values = Matrix::Columns(&operands.values[key * value_dim..], value_dim);
        contract(level, Product, scores, values, Earlier::Add, sums);
    }
    // The largest weight is 1, so only a query that saw no key has a total below it.
    let share = total.map(|total| {
        if total == T::zero() {
            total
        } else {
            total.recip()
        }
    });
    for row in sums {
        row.iter_mut().zip(share).for_each(|(x, share)| *x *= share);
    }
}
