//! The joint kernel: a cloud's attention to itself, tile against tile.
//!
//! A weight is `K_il w_l`, with `K_il = 2^(-scale |z_i - z_l|²)` symmetric and `w_l = 2^bias_l`,
//! so one exponential serves two pairs and no running maximum is needed ([`pair`]).
//!
//! A *compact* cloud, a few kernel widths across, is centred and scored by dot products. Any other
//! is sorted into a k-d tree ([`order`]) and scored by differences, which never cancel, and pairs
//! of subtrees whose weights are all negligible are skipped ([`walk`]). Tiles that are wide or steeply
//! biased get a weight each way ([`uneven`]). A compact cloud of a few particles needs no tiles ([`small`]).

mod layout;
mod order;
mod pair;
pub(super) mod pull;
mod small;
mod uneven;
mod walk;

use super::executor::{Arena, Executor, Fork, Per, enter, for_each};
use super::tile::{Row, TILE};
use super::transpose::transpose;
use super::{Job, Tuned};
use crate::simd::{exp2_above, load, store};
use crate::{Error, Shape};
use fearless_simd::{Level, dispatch};
use layout::{Buffers, Plan};
use small::Small;

pub(super) fn run<T: Tuned>(
    level: Level,
    executor: &mut dyn Executor,
    mut job: Job<'_, T>,
) -> Result<(), Error> {
    let shape = job.spec.shape;
    let mut count = Arena::default();
    Buffers::<T>::carve(&mut count, shape);
    Small::carve(&mut count, level, job.spec);
    let (mut arena, fork) = count.borrow(executor)?;
    if Small::carve(&mut arena, level, job.spec).interact(&mut job) {
        return Ok(());
    }
    let buffers = Buffers::carve(&mut arena, shape);
    let tiles = shape.rows.div_ceil(TILE);
    let cost = walk::nanoseconds::<T>(tiles, tiles.div_ceil(2), shape.dim);
    enter(fork, cost, |fork| interact(level, fork, job, buffers));
    Ok(())
}

fn interact<T: Tuned>(level: Level, fork: &dyn Fork, job: Job<'_, T>, mut buffers: Buffers<'_, T>) {
    let Shape { rows, dim } = job.spec.shape;
    let plan = Plan::new(level, &job, buffers.mean);
    for (index, entry) in (0..).zip(&mut *buffers.order) {
        *entry = index;
    }
    if !plan.compact {
        order::sort(fork, job.cloud, dim, buffers.order);
    }
    buffers.fill(fork, plan, &job);
    let (cloud, sums) = buffers.lend(plan);
    walk::all_pairs(fork, &cloud, sums);

    for (place, &entry) in (0..).zip(&*buffers.order) {
        buffers.place[order::index(entry)] = place;
    }
    // The results go row-major first, so that fetching a particle's takes one cache miss.
    let (tiles, cost) = (0..rows.div_ceil(TILE), TILE * (dim + 2));
    let rows = (Per(buffers.sums, dim + 1), Per(buffers.values, dim + 1));
    for_each(fork, tiles.clone(), cost, rows, &|tile, (sums, results)| {
        let logits = [&buffers.own_logits[tile], &buffers.peaks[tile]];
        finish(plan, logits, &buffers.points[tile * dim..], sums.0);
        let (from, to) = (sums.0.as_flattened(), results.0.as_flattened_mut());
        transpose(level, [dim + 1, TILE], (from, TILE), (to, dim + 1));
    });
    let (results, place) = (buffers.values.as_flattened(), &*buffers.place);
    let out = (Per(job.shift, TILE * dim), Per(job.own, TILE));
    for_each(fork, tiles, cost, out, &|tile, (shifts, own)| {
        let particles = shifts.0.chunks_exact_mut(dim).zip(own.0);
        for ((shift, own), &place) in particles.zip(&place[tile * TILE..]) {
            let result = &results[place as usize * (dim + 1)..][..=dim];
            *own = result[0];
            shift.copy_from_slice(&result[1..]);
        }
    });
}

/// Turns a tile's total into its own weights, and its other sums into its shifts.
fn finish<T: Tuned>(
    plan: Plan,
    [own_logits, peaks]: [&Row<f64>; 2],
    points: &[Row<T>],
    sums: &mut [Row<T>],
) {
    let share = sums[0].map(T::recip);
    for (sum, point) in sums[1..].iter_mut().zip(points) {
        for ((sum, share), &point) in sum.iter_mut().zip(share).zip(point) {
            *sum = *sum * share - if plan.compact { point } else { T::zero() };
        }
    }
    let own = &mut sums[0];
    *own = core::array::from_fn(|lane| T::of(own_logits[lane] - peaks[lane]));
    powers(plan.level, own);
    own.iter_mut()
        .zip(share)
        .for_each(|(own, share)| *own *= share);
}

/// Replaces each `x` by `2^x`.
#[inline(never)]
fn powers<T: Tuned>(level: Level, row: &mut Row<T>) {
    dispatch!(level, simd => for at in super::tile::vectors::<T, _>(simd) {
        let power = exp2_above::<T, _>(load(simd, &row[at..]), T::of(-T::MAX_POWER));
        store::<T, _>(power, &mut row[at..]);
    });
}
