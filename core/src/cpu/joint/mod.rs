//! The joint kernel: a cloud's attention to itself, tile against tile.
//!
//! A weight is `K_il w_l`, with `K_il = 2^(-scale |z_i - z_l|²)` symmetric and `w_l = 2^bias_l`,
//! so one exponential serves two pairs and no running maximum is needed ([`pair`]).
//!
//! A *compact* cloud, a few kernel widths across, is centred and scored by dot products. Any other
//! is sorted into a k-d tree ([`order`]) and scored by differences, which never cancel, and pairs
//! of subtrees whose weights are all negligible are skipped ([`walk`]).

mod layout;
mod order;
mod pair;
mod walk;

use super::executor::{Arena, Executor, Fork, Per, enter, for_each};
use super::tile::{Row, TILE};
use super::{Job, Tuned};
use crate::simd::{exp2_above, load, store};
use crate::{Error, Shape};
use fearless_simd::{Level, dispatch};
use layout::{Buffers, Plan};

pub(super) fn run<T: Tuned>(
    level: Level,
    executor: &mut dyn Executor,
    job: Job<'_, T>,
) -> Result<(), Error> {
    let shape = job.spec.shape;
    let mut count = Arena::default();
    Buffers::<T>::carve(&mut count, shape);
    let (mut arena, fork) = count.borrow(executor)?;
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
    let out = (Per(job.shift, TILE * dim), Per(job.own, TILE));
    let task = |tile: usize, out: (Per<'_, T>, Per<'_, T>)| {
        finish(plan, &buffers, tile * TILE, out.0.0, out.1.0)
    };
    for_each(fork, 0..rows.div_ceil(TILE), TILE * (dim + 4), out, &task);
}

/// Turns sums into the shifts and own weights of up to a tile of particles, from the `first`.
fn finish<T: Tuned>(
    plan: Plan,
    buffers: &Buffers<'_, T>,
    first: usize,
    shifts: &mut [T],
    own: &mut [T],
) {
    let dim = plan.shape.dim;
    let mut lead = [T::zero(); TILE];
    for (at, (shift, own)) in shifts.chunks_exact_mut(dim).zip(&mut *own).enumerate() {
        let place = buffers.place[first + at] as usize;
        let (tile, lane) = (place / TILE, place % TILE);
        let sums = &buffers.sums[tile * (dim + 1)..][..=dim];
        *own = sums[0][lane].recip();
        lead[at] = T::of(buffers.own_logits[tile][lane] - buffers.peaks[tile][lane]);
        for ((shift, sum), point) in shift
            .iter_mut()
            .zip(&sums[1..])
            .zip(&buffers.points[tile * dim..])
        {
            *shift = sum[lane] * *own - if plan.compact { point[lane] } else { T::zero() };
        }
    }
    powers(plan.level, &mut lead);
    own.iter_mut()
        .zip(lead)
        .for_each(|(own, weight)| *own *= weight);
}

/// Replaces each `x` by `2^x`.
#[inline(never)]
fn powers<T: Tuned>(level: Level, row: &mut Row<T>) {
    dispatch!(level, simd => for at in super::tile::vectors::<T, _>(simd) {
        let power = exp2_above::<T, _>(load(simd, &row[at..]), T::of(-T::MAX_POWER));
        store::<T, _>(power, &mut row[at..]);
    });
}
