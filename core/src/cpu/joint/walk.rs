//! Visits every pair of tiles that matters, in an order that no thread count changes.
//!
//! Two runs of tiles are each halved. Of the four pairs of halves, the two like pairs share no
//! sums and run side by side, and then so do the two crossed pairs.

use super::layout::{Bounds, Sums, Tiles, bias_range};
use super::order::left_tiles;
use super::pair::{self, Scratch};
use super::uneven;
use crate::cpu::Tuned;
use crate::cpu::executor::{Fork, GRAIN, Per, Split, join};
use crate::cpu::tile::TILE;

/// About how long all pairs of `a` and `b` tiles take.
pub fn nanoseconds<T>(a: usize, b: usize, dim: usize) -> usize {
    a.saturating_mul(b)
        .saturating_mul(35 * size_of::<T>() * (dim + 6))
}

/// A subtree, with the sums of its particles.
struct Span<'a, T> {
    first: usize,
    node: usize,
    sums: Sums<'a, T>,
}

impl<T: Tuned> Span<'_, T> {
    fn tiles(&self) -> usize {
        self.sums.0.0.len()
    }

    /// The same span for a while.
    fn lend(&mut self) -> Span<'_, T> {
        let (Per(peaks, _), Per(sums, rows)) = &mut self.sums;
        Span {
            first: self.first,
            node: self.node,
            sums: (Per(peaks, 1), Per(sums, *rows)),
        }
    }

    fn halves(&mut self) -> [Span<'_, T>; 2] {
        let tiles = left_tiles(self.tiles());
        let Span { first, node, sums } = self.lend();
        let (left, right) = sums.split(tiles);
        [
            (first, node + 1, left),
            (first + tiles, node + 2 * tiles, right),
        ]
        .map(|(first, node, sums)| Span { first, node, sums })
    }
}

/// A subtree with itself, or with another.
struct Task<'a, T>(Span<'a, T>, Option<Span<'a, T>>);

/// A task is shared among threads until it is small, and only then gets scratch on the stack.
enum Mode<'a, T> {
    Parallel(&'a dyn Fork),
    Serial(&'a mut Scratch<T>),
}

pub fn all_pairs<T: Tuned>(fork: &dyn Fork, cloud: &Tiles<'_, T>, sums: Sums<'_, T>) {
    let root = Span {
        first: 0,
        node: 0,
        sums,
    };
    visit(cloud, &mut Mode::Parallel(fork), Task(root, None));
}

fn visit<T: Tuned>(cloud: &Tiles<'_, T>, mode: &mut Mode<'_, T>, task: Task<'_, T>) {
    let other = task.1.as_ref().unwrap_or(&task.0);
    let heeds = match cloud.plan.compact {
        true => [true; 2],
        false => heeds(cloud, cloud.bounds(task.0.node), cloud.bounds(other.node)),
    };
    let sizes = [task.0.tiles(), other.tiles()];
    let is_skipped = heeds == [false; 2];
    let small = nanoseconds::<T>(sizes[0], sizes[1], cloud.plan.shape.dim) < 2 * GRAIN;
    match (mode, task) {
        (Mode::Parallel(fork), task) if is_skipped || small || sizes == [1, 1] => {
            let pairs =
                sizes[0] as f64 * sizes[1] as f64 * if task.1.is_some() { 2.0 } else { 1.0 };
            if !is_skipped {
                serially(cloud, task);
            }
            let tiles = cloud.plan.shape.rows.div_ceil(TILE) as f64;
            fork.advance(pairs / (tiles * tiles));
        }
        _ if is_skipped => {}
        (Mode::Serial(scratch), task) if sizes == [1, 1] => sum(cloud, scratch, task, heeds),
        (mode, Task(mut whole, None)) => {
            let [mut a, mut b] = whole.halves();
            both(cloud, mode, Task(a.lend(), None), Task(b.lend(), None));
            visit(cloud, mode, Task(a, Some(b)));
        }
        (mode, Task(mut a, Some(mut b))) if !sizes.contains(&1) => {
            let ([mut a0, mut a1], [mut b0, mut b1]) = (a.halves(), b.halves());
            both(
                cloud,
                mode,
                Task(a0.lend(), Some(b0.lend())),
                Task(a1.lend(), Some(b1.lend())),
            );
            both(cloud, mode, Task(a0, Some(b1)), Task(a1, Some(b0)));
        }
        (mode, Task(a, Some(b))) => {
            let (mut single, mut several) = if sizes[0] == 1 { (a, b) } else { (b, a) };
            for half in several.halves() {
                visit(cloud, mode, Task(single.lend(), Some(half)));
            }
        }
    }
}

fn both<T: Tuned>(cloud: &Tiles<'_, T>, mode: &mut Mode<'_, T>, a: Task<'_, T>, b: Task<'_, T>) {
    if let Mode::Parallel(fork) = *mode {
        let run = |task: Task<'_, T>| visit(cloud, &mut Mode::Parallel(fork), task);
        join(fork, || run(a), || run(b));
    } else {
        visit(cloud, mode, a);
        visit(cloud, mode, b);
    }
}

#[inline(never)]
fn serially<T: Tuned>(cloud: &Tiles<'_, T>, task: Task<'_, T>) {
    visit(cloud, &mut Mode::Serial(&mut Scratch::new()), task);
}

/// Whether any particle in `a` may give weight to one in `b`, and the reverse.
///
/// A particle's total is at least its own weight. No logit from `b` exceeds `b`'s largest bias less
/// the gap between the boxes, so past the cutoff all that is skipped is under one rounding.
fn heeds<T: Tuned>(cloud: &Tiles<'_, T>, a: &Bounds, b: &Bounds) -> [bool; 2] {
    let gap = |(a, b): (&[f64; 2], &[f64; 2])| (a[0] - b[1]).max(b[0] - a[1]).max(0.0);
    let squared: f64 = a[1..]
        .iter()
        .zip(&b[1..])
        .map(gap)
        .map(|gap| gap * gap)
        .sum();
    let loss = cloud.plan.scale * squared - cloud.plan.cutoff;
    let ([a_low, a_high], [b_low, b_high]) = (a[0], b[0]);
    [b_high - a_low, a_high - b_low].map(|gain| gain >= loss || gain.is_nan())
}

/// Adds the weights between two tiles, or within one, to their sums.
fn sum<T: Tuned>(
    cloud: &Tiles<'_, T>,
    scratch: &mut Scratch<T>,
    Task(a, b): Task<'_, T>,
    heeds: [bool; 2],
) {
    let plan = cloud.plan;
    let other = b.as_ref().unwrap_or(&a);
    let tiles = [cloud.tile(a.first), cloud.tile(other.first)];
    if plan.compact {
        return pair::symmetric(plan, scratch, &tiles, 0.0, a.sums, b.map(|b| b.sums));
    }
    let [[a_low, a_high], [b_low, b_high]] = [&a, other].map(|span| cloud.bounds(span.node)[0]);
    let range = a_high.max(b_high) - a_low.min(b_low);
    let b = b.map(|b| b.sums);
    if tiles[0].tight && tiles[1].tight && range <= bias_range::<T>() {
        return pair::symmetric(plan, scratch, &tiles, range, a.sums, b);
    }
    let sums = [heeds[0].then_some(a.sums), b.filter(|_| heeds[1])];
    uneven::sum(plan, scratch, &tiles, sums);
}
