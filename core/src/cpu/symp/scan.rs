//! Linear attention in chunks: pairs within a chunk, and the state `Σ k vᵀ` between chunks.

use super::job::Operands;
use super::pairs::{Head, LANES, Line, Tile, take, vectors};
use crate::cpu::Tuned;
use crate::cpu::product::{COLUMNS, Product};
use crate::cpu::tile::{Earlier, Matrix};
use crate::cpu::transpose::transpose;
use crate::simd::{Lane, lanes, load, load_padded, splat, store, store_head};
use crate::symp::Divisor;
use fearless_simd::{Level, dispatch, prelude::*};

fn layout(dim: usize) -> [usize; 5] {
    let padded = dim.next_multiple_of(COLUMNS);
    [
        dim.saturating_mul(padded).div_ceil(LANES),
        dim,
        padded,
        padded,
        LANES,
    ]
}

/// The scratch memory of a sequence.
pub fn lines(dim: usize) -> usize {
    layout(dim).into_iter().fold(0, usize::saturating_add)
}

/// Rows in `state`, `values` and `sums` are padded.
struct Scan<'a, T> {
    head: Head,
    state: &'a mut [T],
    /// A line a coordinate.
    keys: &'a mut [Line<T>],
    values: &'a mut [T],
    sums: &'a mut [T],
    /// A line a query.
    scores: &'a mut [Line<T>],
}

/// Copies rows between two pitches, each times its factor. The wider is padded with zeros.
#[inline(never)]
fn copy<T: Lane>(
    level: Level,
    factors: impl Iterator<Item = T>,
    from: (&[T], usize),
    to: (&mut [T], usize),
) {
    dispatch!(level, simd => {
        let rows = from.0.chunks_exact(from.1).zip(to.0.chunks_exact_mut(to.1));
        let lanes = lanes::<T, _>(simd);
        let whole = from.1.min(to.1) / lanes * lanes;
        for ((from, to), factor) in rows.zip(factors) {
            for (from, to) in from[..whole].chunks_exact(lanes).zip(to.chunks_exact_mut(lanes)) {
                store::<T, _>(load(simd, from) * factor, to);
            }
            for at in (whole..to.len()).step_by(lanes) {
                let x = load_padded(simd, from.get(at..).unwrap_or_default(), T::zero());
                store_head::<T, _>(x * factor, &mut to[at..]);
            }
        }
    });
}

/// Zeroes the scores of later keys, or of earlier ones if `reversed`, in the squares on the diagonal.
#[inline(never)]
fn mask<T: Lane>(level: Level, reversed: bool, scores: &mut [Line<T>]) {
    let places: [T; COLUMNS] = core::array::from_fn(|lane| T::of_f32(lane as f32));
    dispatch!(level, simd => {
        let (zero, step) = (splat(simd, T::zero()), T::of_f32(if reversed { -1.0 } else { 1.0 }));
        for at in vectors::<T, _>(simd) {
            // How far each key comes after the query.
            let mut ahead = load(simd, &places[at % COLUMNS..]) * step;
            for line in &mut scores[at - at % COLUMNS..][..COLUMNS] {
                store::<T, _>(ahead.simd_le(zero).select(load(simd, &line[at..]), zero), &mut line[at..]);
                ahead -= step;
            }
        }
    });
}

impl<'a, T: Tuned> Scan<'a, T> {
    fn new(head: Head, mut lines: &'a mut [Line<T>]) -> Self {
        let [state, keys, values, sums, scores] = layout(head.width).map(|n| take(&mut lines, n));
        let [state, values, sums] = [state, values, sums].map(<[Line<T>]>::as_flattened_mut);
        Self {
            head,
            state,
            keys,
            values,
            sums,
            scores,
        }
    }

    /// `sums = queries state`.
    fn recall(&mut self, tile: Tile, q: &[T]) {
        let Head {
            level,
            width,
            padded,
            ..
        } = self.head;
        let product = Product {
            sizes: [tile.count, padded, width],
            a: Matrix::Rows(&q[tile.first * width..], width),
            b: (self.state, padded),
            earlier: Earlier::Replace,
        };
        T::multiply(level, product, (self.sums, padded));
    }

    /// `state += keysᵀ values`.
    fn absorb(&mut self, tile: Tile, k: &[T], earlier: Earlier) {
        let Head {
            level,
            width,
            padded,
            ..
        } = self.head;
        let product = Product {
            sizes: [width, padded, tile.count],
            a: Matrix::Columns(&k[tile.first * width..], width),
            b: (self.values, padded),
            earlier,
        };
        T::multiply(level, product, (self.state, padded));
    }

    /// Adds the pairs within a chunk to the sums. It goes by halves, to skip the hidden quarter.
    fn attend(&mut self, tile: Tile, [q, k]: [&[T]; 2], reversed: bool, earlier: Earlier) {
        let Head {
            level,
            width,
            padded,
            ..
        } = self.head;
        tile.pack(k, self.keys);
        let halves = (0..tile.count).step_by(COLUMNS).map(|row| {
            let keys = if reversed {
                row..LANES
            } else {
                0..row + COLUMNS
            };
            (row, COLUMNS.min(tile.count - row), keys)
        });
        for (row, count, keys) in halves.clone() {
            let product = Product {
                sizes: [count, keys.len(), width],
                a: Matrix::Rows(&q[(tile.first + row) * width..], width),
                b: (&self.keys.as_flattened()[keys.start..], LANES),
                earlier: Earlier::Replace,
            };
            let to = &mut self.scores[row..].as_flattened_mut()[keys.start..];
            T::multiply(level, product, (to, LANES));
        }
        mask(level, reversed, self.scores);
        for (row, count, keys) in halves {
            let product = Product {
                sizes: [count, padded, keys.end.min(tile.count) - keys.start],
                a: Matrix::Rows(&self.scores[row..].as_flattened()[keys.start..], LANES),
                b: (&self.values[keys.start * padded..], padded),
                earlier,
            };
            T::multiply(level, product, (&mut self.sums[row * padded..], padded));
        }
    }

    fn load(&mut self, tile: Tile, v: &[T], factors: Line<T>) {
        let Head {
            level,
            width,
            padded,
            ..
        } = self.head;
        copy(
            level,
            factors.into_iter(),
            (&v[tile.first * width..], width),
            (self.values, padded),
        );
    }

    fn write(&self, tile: Tile, out: &mut [T], factors: Line<T>) {
        let Head {
            level,
            width,
            padded,
            ..
        } = self.head;
        copy(
            level,
            factors.into_iter(),
            (self.sums, padded),
            (&mut out[tile.first * width..], width),
        );
    }
}

/// Linear attention within one sequence.
pub fn run<T: Tuned>(
    head: Head,
    divisor: Divisor,
    reversed: bool,
    operands: Operands<'_, T, T>,
    lines: &mut [Line<T>],
) {
    let Operands {
        qkv: [q, k, v],
        out: [out, ..],
        sums: carried,
        ..
    } = operands;
    let (
        Head {
            level,
            width,
            padded,
            ..
        },
        last,
    ) = (head, head.tiles() - 1);
    let mut scan = Scan::new(head, lines);
    let tiles = (0..=last).map(|n| (n, head.tile(if reversed { last - n } else { n })));
    // `n_i` belongs to the token that sees, which in reverse is the one that gives its value.
    let shares = |tile: Tile, divides: bool| {
        let count = |row| T::of(divisor.at(head.tokens, row) as f64);
        match divides {
            true => tile.line(T::one(), count).map(|count| T::one() / count),
            false => [T::one(); LANES],
        }
    };
    let ones = core::iter::repeat(T::one());
    copy(level, ones.clone(), (carried, width), (scan.state, padded));
    for (n, tile) in tiles.clone() {
        let earlier = if n == 0 && carried.is_empty() {
            Earlier::Replace
        } else {
            Earlier::Add
        };
        scan.load(tile, v, shares(tile, reversed));
        if head.tokens.causal {
            if earlier == Earlier::Add {
                scan.recall(tile, q);
            }
            scan.attend(tile, [q, k], reversed, earlier);
            scan.write(tile, out, shares(tile, !reversed));
        }
        if !head.tokens.causal || n < last || !carried.is_empty() {
            scan.absorb(tile, k, earlier);
        }
    }
    copy(level, ones, (scan.state, padded), (carried, width));
    for (_, tile) in tiles.filter(|_| !head.tokens.causal) {
        scan.recall(tile, q);
        scan.write(tile, out, shares(tile, !reversed));
    }
}

/// Rows times a matrix, which takes the place of the state.
pub fn project<T: Tuned>(
    head: Head,
    transposed: bool,
    operands: Operands<'_, T, T>,
    lines: &mut [Line<T>],
) {
    let Operands {
        qkv: [x, ..],
        matrix,
        out: [out, ..],
        ..
    } = operands;
    let (
        Head {
            level,
            width,
            padded,
            ..
        },
        mut scan,
    ) = (head, Scan::new(head, lines));
    if transposed {
        scan.state.fill(T::zero());
        transpose(level, [width; 2], (matrix, width), (scan.state, padded));
    } else {
        copy(
            level,
            core::iter::repeat(T::one()),
            (matrix, width),
            (scan.state, padded),
        );
    }
    for tile in (0..head.tiles()).map(|index| head.tile(index)) {
        scan.recall(tile, x);
        scan.write(tile, out, [T::one(); LANES]);
    }
}
