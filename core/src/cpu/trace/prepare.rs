//! What depends on the weights but not on the particles.

use crate::cpu::Tuned;
use crate::cpu::executor::Arena;
use crate::cpu::tile::{Earlier, Matrix, Product, Row, TILE, contract};
use crate::cpu::transpose::transpose;
use crate::score::{Network, Weights};
use fearless_simd::Level;

/// A network with its transposes, since a product reads a matrix fastest along its rows.
pub struct Prepared<'a, T> {
    pub(super) network: Network<'a, [T]>,
    pub(super) weights: Weights<'a, T>,
    /// `b_1 + u t`.
    pub(super) first_bias: &'a mut [T],
    /// Each `W_lᵀ`, from the first.
    pub(super) hidden_back: &'a mut [T],
    /// `Vᵀ`.
    pub(super) output_back: &'a mut [T],
    /// `Aᵀ`.
    pub(super) skip_back: &'a mut [T],
    /// `e` for one layer; `M` and then `Mᵀ` for two.
    pub(super) closed_form: &'a mut [T],
}

impl<'a, T: Tuned> Prepared<'a, T> {
    pub(in crate::cpu) fn carve<'m: 'a>(
        arena: &mut Arena<'m>,
        network: Network<'a, [T]>,
        weights: Weights<'a, T>,
    ) -> Self {
        Self {
            network,
            weights,
            first_bias: arena.take(1, weights.time.len()),
            hidden_back: arena.take(1, weights.layers().map(|(w, _)| w.len()).sum()),
            output_back: arena.take(1, weights.output.len()),
            skip_back: arena.take(1, weights.skip.len()),
            closed_form: match *network.widths {
                [width] => arena.take(1, width),
                [first, second] => arena.take(2, first * second),
                _ => &mut [],
            },
        }
    }
}

/// Fills `net`, using `room`, which is one tile's.
pub fn prepare<T: Tuned>(level: Level, net: &mut Prepared<'_, T>, time: T, room: &mut [Row<T>]) {
    let (dim, weights) = (net.network.dim, net.weights);
    let flip = |from: &[T], rows: usize, to: &mut [T]| {
        let columns = from.len() / rows;
        transpose(level, [rows, columns], (from, columns), (to, rows));
    };
    let mut done = 0;
    for (w, b) in weights.layers() {
        flip(w, b.len(), &mut net.hidden_back[done..]);
        done += w.len();
    }
    flip(weights.output, dim, net.output_back);
    flip(weights.skip, dim, net.skip_back);

    let mut layers = weights.layers();
    let (first, bias) = layers.next().unwrap_or_default();
    for ((sum, &b), &u) in net.first_bias.iter_mut().zip(bias).zip(weights.time) {
        *sum = b + u * time;
    }
    let width = bias.len();
    match (layers.next(), layers.next()) {
        (None, _) => {
            net.closed_form.fill(T::zero());
            for (w, v) in net
                .hidden_back
                .chunks(width)
                .zip(weights.output.chunks(width))
            {
                for ((e, &w), &v) in net.closed_form.iter_mut().zip(w).zip(v) {
                    *e += w * v;
                }
            }
        }
        (Some((second, bias)), None) => {
            let (m, m_back) = net.closed_form.split_at_mut(second.len());
            let (units, products) = room[..dim + bias.len()].split_at_mut(dim);
            // The first layer's units take the lanes, as particles do.
            for (tile, rows) in first.chunks(TILE * dim).enumerate() {
                let count = rows.len() / dim;
                units.fill([T::zero(); TILE]);
                transpose(
                    level,
                    [count, dim],
                    (rows, dim),
                    (units.as_flattened_mut(), TILE),
                );
                let output = Matrix::Rows(net.output_back, dim);
                contract(level, Product, units, output, Earlier::Replace, products);
                for ((m, w), products) in m
                    .chunks_mut(width)
                    .zip(second.chunks(width))
                    .zip(&*products)
                {
                    for ((m, &w), &product) in m.iter_mut().zip(w).skip(tile * TILE).zip(products) {
                        *m = w * product;
                    }
                }
            }
            flip(m, bias.len(), m_back);
        }
        _ => {}
    }
}
