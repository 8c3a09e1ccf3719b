//! The adjoints of the softmax force and of multi-head attention.
//!
//! A tile of rows adds to the adjoints of all the keys and values that it sees. So that threads can
//! share a long sequence, its tiles are dealt into parts with sums of their own. The number of parts
//! follows from the shape alone, and so do the bits.

use super::force::{self, Factors, place};
use super::heads::{self, Scale};
use super::job::Operands;
use super::pairs::{Head, KEYS, LANES, Line, Tile, take};
use crate::cpu::Tuned;
use crate::cpu::executor::{Fork, Per, for_each};
use crate::cpu::product::Product;
use crate::cpu::tile::{Earlier, Matrix};
use crate::symp::rows::{add_scaled, dot};
use core::ops::Range;

/// Tiles in a part.
fn span(head: Head) -> usize {
    let parts = (8 / head.tokens.batches).min(head.tokens.rows / 256);
    head.tiles().div_ceil(parts.max(1))
}

/// Whether the force's `κ̄` is found on the way. A causal row's terms come from later rows alone.
fn in_one_sweep(head: Head) -> bool {
    head.tokens.causal && span(head) == head.tiles()
}

/// The lines of each buffer of a [`Part`].
fn layout(head: Head, force: bool) -> [usize; 10] {
    let Head { width, padded, .. } = head;
    let strip = if force && in_one_sweep(head) {
        head.tokens.rows
    } else {
        KEYS
    };
    let (column, cloud) = (head.tiles(), head.tiles() * head.heads * padded);
    [
        width, width, width, padded, padded, strip, strip, cloud, cloud, column,
    ]
}

/// The scratch memory of a sequence.
pub fn lines(head: Head, force: bool) -> usize {
    head.tiles().div_ceil(span(head)) * layout(head, force).iter().sum::<usize>()
}

struct Part<'a, T> {
    /// The tile's queries, the adjoints of its outputs, and those of its queries: a line a coordinate.
    packed: [&'a mut [Line<T>]; 3],
    /// The first two as padded rows.
    spare: [&'a mut [Line<T>]; 2],
    /// A line a key.
    scores: &'a mut [Line<T>],
    changes: &'a mut [Line<T>],
    /// The part's sums for keys and values, with each head padded.
    bars: [&'a mut [T]; 2],
    kappa_bar: &'a mut [T],
}

impl<'a, T> Part<'a, T> {
    fn new(layout: [usize; 10], mut lines: &'a mut [Line<T>]) -> Self {
        let [
            q,
            g,
            sums,
            q_rows,
            g_rows,
            scores,
            changes,
            k_bar,
            v_bar,
            kappa_bar,
        ] = layout.map(|count| take(&mut lines, count));
        Self {
            packed: [q, g, sums],
            spare: [q_rows, g_rows],
            scores,
            changes,
            bars: [k_bar.as_flattened_mut(), v_bar.as_flattened_mut()],
            kappa_bar: kappa_bar.as_flattened_mut(),
        }
    }
}

/// What is read of a sequence. Multi-head attention has no `kappa`.
type Inputs<'a, T> = Operands<'a, T, T>;

impl<T: Tuned> Part<'_, T> {
    fn pack(&mut self, tile: Tile, inputs: &Inputs<'_, T>) {
        tile.pack(inputs.qkv[0], self.packed[0]);
        tile.pack(inputs.out_bar, self.packed[1]);
    }

    /// Adds the packed tile's terms of `κ̄`.
    fn survey(&mut self, tile: Tile, inputs: &Inputs<'_, T>, kept: bool) {
        let own = factors(tile, tile.rows(), inputs);
        for block in tile.blocks() {
            let lines = place(&block, kept);
            let (roots, changes) = (&mut self.scores[lines.clone()], &mut self.changes[lines]);
            multiply(tile, &self.packed, inputs, &block, [roots, changes]);
            let factors = (&own, &factors(tile, block.clone(), inputs));
            force::survey(tile, &block, factors, [roots, changes], self.kappa_bar);
        }
    }

    /// Writes the packed tile's `q_bar`, and adds to the sums for keys and values. `adjoints` turns a
    /// block's scores and changes into weights and the adjoints of the scores.
    fn pull(
        &mut self,
        tile: Tile,
        inputs: &Inputs<'_, T>,
        kept: bool,
        q_bar: &mut [T],
        adjoints: impl Fn(&Range<usize>, [&mut [Line<T>]; 2]),
    ) {
        let (head, [q, k, _], [q_rows, g_rows]) = (tile.head, inputs.qkv, &mut self.spare);
        let rows = [tile.factor(q, q_rows), tile.factor(inputs.out_bar, g_rows)];
        let pitch = head.heads * head.padded;
        for block in tile.blocks() {
            let lines = place(&block, kept);
            let (weights, changes) = (&mut self.scores[lines.clone()], &mut self.changes[lines]);
            if !kept {
                multiply(tile, &self.packed, inputs, &block, [weights, changes]);
            }
            adjoints(&block, [weights, changes]);
            tile.gather(changes, k, &block, self.packed[2]);
            for ((a, b), bar) in [changes, weights].into_iter().zip(rows).zip(&mut self.bars) {
                let product = Product {
                    sizes: [block.len(), head.padded, tile.count],
                    a: Matrix::Rows(a.as_flattened(), LANES),
                    b,
                    earlier: Earlier::Add,
                };
                let at = block.start * pitch + head.index * head.padded;
                T::multiply(head.level, product, (&mut bar[at..], pitch));
            }
        }
        tile.unpack(self.packed[2], q_bar);
    }

    fn pull_force(&mut self, tile: Tile, inputs: &Inputs<'_, T>, q_bar: &mut [T]) {
        let kept = in_one_sweep(tile.head);
        if kept {
            self.survey(tile, inputs, kept);
        }
        let own = factors(tile, tile.rows(), inputs);
        let through_mass = tile.line(T::zero(), |row| {
            inputs.log_mass_bar[row] - T::of(2.0) * inputs.kappa[row] * self.kappa_bar[row]
        });
        self.pull(tile, inputs, kept, q_bar, |block, lines| {
            let factors = (&own, &factors(tile, block.clone(), inputs));
            force::adjoints(tile.head.level, factors, &through_mass, lines);
        });
    }

    fn pull_head(&mut self, tile: Tile, inputs: &Inputs<'_, T>, q_bar: &mut [T]) {
        let (head, scale) = (tile.head, Scale::new(tile.head));
        let log_mass = tile.line(T::zero(), |row| {
            inputs.log_mass[row * head.heads + head.index]
        });
        let mean = tile.line(T::zero(), |row| {
            let part = head.at(row)..head.at(row) + head.width;
            dot(&inputs.attended[part.clone()], &inputs.out_bar[part])
        });
        self.pull(tile, inputs, false, q_bar, |block, lines| {
            heads::adjoints(tile, scale, block, [&log_mass, &mean], lines);
        });
    }
}

fn factors<T: Tuned, const N: usize>(
    tile: Tile,
    tokens: Range<usize>,
    inputs: &Inputs<'_, T>,
) -> Factors<T, N> {
    Factors::new(
        tile.head.level,
        tokens,
        inputs.kappa,
        [&[], inputs.log_mass],
    )
}

/// A block's scores, which for the force are turned into roots, and its changes.
fn multiply<T: Tuned>(
    tile: Tile,
    packed: &[&mut [Line<T>]; 3],
    inputs: &Inputs<'_, T>,
    block: &Range<usize>,
    [scores, changes]: [&mut [Line<T>]; 2],
) {
    tile.score(packed[0], inputs.qkv[1], block, scores);
    if !inputs.kappa.is_empty() {
        force::roots(tile, block, scores, &mut [T::zero(); LANES]);
    }
    tile.score(packed[1], inputs.qkv[2], block, changes);
}

/// The adjoints of one sequence.
pub fn run<T: Tuned>(
    head: Head,
    fork: &dyn Fork,
    mut operands: Operands<'_, T, T>,
    scratch: &mut [Line<T>],
) {
    let [q_bar, k_bar, v_bar] = core::mem::take(&mut operands.out);
    let (kappa_bar, inputs) = (core::mem::take(&mut operands.sums), &operands);
    let (force, span, dim) = (!inputs.kappa.is_empty(), span(head), head.tokens.dim);
    let (layout, parts) = (layout(head, force), head.tiles().div_ceil(span));
    let each: usize = layout.iter().sum();
    let scratch = &mut scratch[..parts * each];
    let tiles = |part: usize| part * span..head.tiles().min((part + 1) * span);

    kappa_bar.fill(T::zero());
    if force && !in_one_sweep(head) {
        for_each(
            fork,
            0..parts,
            usize::MAX,
            Per(&mut *scratch, each),
            &|index, lines| {
                let mut part = Part::new(layout, lines.0);
                part.kappa_bar.fill(T::zero());
                for tile in tiles(index).map(|index| head.tile(index)) {
                    part.pack(tile, inputs);
                    part.survey(tile, inputs, false);
                }
            },
        );
        for lines in scratch.chunks_mut(each) {
            add_scaled(kappa_bar, T::one(), Part::new(layout, lines).kappa_bar);
        }
    }
    let buffers = (Per(&mut *scratch, each), Per(q_bar, span * LANES * dim));
    for_each(
        fork,
        0..parts,
        usize::MAX,
        buffers,
        &|index, (lines, q_bar)| {
            let mut part = Part::new(layout, lines.0);
            part.kappa_bar[..kappa_bar.len()].copy_from_slice(kappa_bar);
            part.bars.iter_mut().for_each(|bar| bar.fill(T::zero()));
            for (index, q_bar) in tiles(index).zip(q_bar.0.chunks_mut(LANES * dim)).rev() {
                for tile in head.all().map(|head| head.tile(index)) {
                    part.pack(tile, inputs);
                    match force {
                        true => part.pull_force(tile, inputs, q_bar),
                        false => part.pull_head(tile, inputs, q_bar),
                    }
                }
            }
        },
    );

    let (first, rest) = scratch.split_at_mut(each);
    let first = Part::new(layout, first);
    kappa_bar.copy_from_slice(&first.kappa_bar[..kappa_bar.len()]);
    for (n, (total, out)) in first.bars.into_iter().zip([k_bar, v_bar]).enumerate() {
        for lines in rest.chunks_mut(each) {
            add_scaled(total, T::one(), Part::new(layout, lines).bars[n]);
        }
        if head.width == head.padded {
            out.copy_from_slice(&total[..out.len()]);
        } else {
            for (out, total) in out.chunks_mut(head.width).zip(total.chunks(head.padded)) {
                out.copy_from_slice(&total[..head.width]);
            }
        }
    }
}
