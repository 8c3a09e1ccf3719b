//! One tile's pass through a network, in the notation of [`crate::score::Network`]'s module.

use super::Prepared;
use crate::cpu::Tuned;
use crate::cpu::tile::{Earlier, Matrix, Product, Row, TILE, contract, vectors};
use crate::cpu::transpose::transpose;
use crate::score::{Activation, Network};
use crate::simd::{Lanes, decay, load, softplus, splat, store};
use core::ops::Range;
use fearless_simd::{Level, dispatch, prelude::*};

/// One tile's memory.
pub struct Room<'a, T> {
    /// Row-major: `x` before a pass and `f` after it.
    pub(super) position: &'a mut [T],
    /// Row-major: `s` before a pass and `Jᵀs + ∇div f` after it.
    pub(super) score: &'a mut [T],
    /// A row a coordinate: `x`, `s` and a result.
    coordinates: [&'a mut [Row<T>]; 3],
    /// A row for each unit of each layer: `a`, `p`, `q`, `e` and `y`.
    units: [&'a mut [Row<T>]; 5],
}

impl<'a, T: Tuned> Room<'a, T> {
    /// The rows of memory that a tile needs.
    pub(super) fn rows(network: Network<'_, [T]>) -> usize {
        5 * (network.dim + network.widths.iter().sum::<usize>())
    }

    pub(super) fn new(network: Network<'_, [T]>, mut rows: &'a mut [Row<T>]) -> Self {
        let mut take = |count: usize| rows.split_off_mut(..count).unwrap_or_default();
        Self {
            position: take(network.dim).as_flattened_mut(),
            score: take(network.dim).as_flattened_mut(),
            coordinates: [network.dim; 3].map(&mut take),
            units: [network.widths.iter().sum(); 5].map(&mut take),
        }
    }
}

/// One hidden layer.
struct Layer<'a, T> {
    /// `W`, and its transpose.
    forth: &'a [T],
    back: &'a [T],
    bias: &'a [T],
    /// Its rows among all layers' units, and those of the layer before, which the first lacks.
    units: Range<usize>,
    inputs: Range<usize>,
}

impl<T: Tuned> Prepared<'_, T> {
    fn layer(&self, index: usize) -> Layer<'_, T> {
        let (mut layers, mut inputs, mut done) = (self.weights.layers(), 0..0, 0);
        for (w, b) in layers.by_ref().take(index) {
            (inputs, done) = (inputs.end..inputs.end + b.len(), done + w.len());
        }
        let (forth, bias) = layers.next().unwrap_or_default();
        Layer {
            forth,
            back: &self.hidden_back[done..][..forth.len()],
            bias: if index == 0 { self.first_bias } else { bias },
            units: inputs.end..inputs.end + bias.len(),
            inputs,
        }
    }
}

impl<T> Layer<'_, T> {
    /// The rows of this layer's inputs, and of its units.
    fn split<'a>(&self, rows: &'a mut [Row<T>]) -> (&'a mut [Row<T>], &'a mut [Row<T>]) {
        rows[self.inputs.start..self.units.end].split_at_mut(self.inputs.len())
    }
}

/// `out = matrix input`.
fn multiply<T: Tuned>(level: Level, matrix: &[T], input: &[Row<T>], out: &mut [Row<T>]) {
    contract(
        level,
        Product,
        input,
        Matrix::Rows(matrix, input.len()),
        Earlier::Replace,
        out,
    );
}

/// Takes `count` particles through the network, and returns `div f`.
pub fn run<T: Tuned>(
    level: Level,
    net: &Prepared<'_, T>,
    count: usize,
    room: &mut Room<'_, T>,
) -> Row<T> {
    let (dim, depth, weights) = (net.network.dim, net.network.widths.len(), net.weights);
    let ([x, s, result], [a, p, q, e, y]) = (&mut room.coordinates, &mut room.units);
    for (particles, lanes) in [(&*room.position, &mut **x), (&*room.score, &mut **s)] {
        lanes
            .iter_mut()
            .for_each(|row| row[count..].fill(T::zero()));
        transpose(
            level,
            [count, dim],
            (particles, dim),
            (lanes.as_flattened_mut(), TILE),
        );
    }
    let (bottom, top) = (net.layer(0), net.layer(depth - 1));

    for layer in (0..depth).map(|index| net.layer(index)) {
        let (inputs, z) = layer.split(a);
        multiply(
            level,
            layer.forth,
            if inputs.is_empty() { x } else { inputs },
            z,
        );
        let slopes = [&mut p[layer.units.clone()], &mut q[layer.units]];
        activate(level, net.network.activation, layer.bias, z, slopes);
    }
    for (row, &offset) in result.iter_mut().zip(weights.offset) {
        *row = [offset; TILE];
    }
    let add = |matrix: &[T], input: &[Row<T>], out: &mut [Row<T>]| {
        if !matrix.is_empty() {
            contract(
                level,
                Product,
                input,
                Matrix::Rows(matrix, input.len()),
                Earlier::Add,
                out,
            );
        }
    };
    add(weights.output, &a[top.units.clone()], result);
    add(weights.skip, x, result);
    transpose(
        level,
        [dim, count],
        (result.as_flattened(), TILE),
        (room.position, dim),
    );

    match depth {
        1 => {}
        2 => {
            let (m, m_back) = net.closed_form.split_at(top.forth.len());
            multiply(
                level,
                m_back,
                &p[top.units.clone()],
                &mut e[bottom.units.clone()],
            );
            multiply(
                level,
                m,
                &p[bottom.units.clone()],
                &mut e[top.units.clone()],
            );
        }
        _ => recur(level, net, p, [a, y], e),
    }

    let mut divergence = [T::zero(); TILE];
    multiply(level, net.output_back, s, &mut y[top.units]);
    for layer in (0..depth).rev().map(|index| net.layer(index)) {
        let (inputs, y) = layer.split(y);
        let [p, q, e] = [&**p, q, e].map(|rows| &rows[layer.units.clone()]);
        let constant = (depth == 1).then_some(&*net.closed_form);
        divergence = pull_back(level, [p, q, e], constant, y);
        multiply(
            level,
            layer.back,
            y,
            if inputs.is_empty() { result } else { inputs },
        );
    }
    add(net.skip_back, s, result);
    transpose(
        level,
        [dim, count],
        (result.as_flattened(), TILE),
        (room.score, dim),
    );

    let skip_trace: T = weights.skip.iter().step_by(dim + 1).sum();
    divergence.map(|sum| sum + skip_trace)
}

/// Replaces each `z` by `σ(z + bias)`, and writes σ' and σ''.
#[inline(never)]
fn activate<T: Tuned>(
    level: Level,
    activation: Activation,
    bias: &[T],
    z: &mut [Row<T>],
    [p, q]: [&mut [Row<T>]; 2],
) {
    // A loop for each activation, so that none branches.
    dispatch!(level, simd => match activation {
        Activation::Tanh => activate_with(simd, Activation::Tanh, bias, z, p, q),
        Activation::Softplus => activate_with(simd, Activation::Softplus, bias, z, p, q),
        Activation::Silu => activate_with(simd, Activation::Silu, bias, z, p, q),
    });
}

#[inline(always)]
fn activate_with<T: Tuned, S: Simd>(
    simd: S,
    activation: Activation,
    bias: &[T],
    z: &mut [Row<T>],
    p: &mut [Row<T>],
    q: &mut [Row<T>],
) {
    // The exponential and the division each end a pass. In one pass their chain is too long for
    // the processor to overlap enough vectors.
    for ((z, p), &bias) in z.iter().zip(&mut *p).zip(bias) {
        for at in vectors::<T, S>(simd) {
            let input = Lanes::<T, S>(load(simd, &z[at..]) + bias, simd);
            store::<T, S>(decay(activation.log_odds(input)).0, &mut p[at..]);
        }
    }
    for (((z, p), q), &bias) in z.iter_mut().zip(p).zip(q).zip(bias) {
        for at in vectors::<T, S>(simd) {
            let input = Lanes::<T, S>(load(simd, &z[at..]) + bias, simd);
            let logistic = Lanes((load(simd, &p[at..]) + T::one()).recip(), simd);
            let [value, slope, curvature] = activation.jet(input, |_| logistic, softplus);
            store::<T, S>(value.0, &mut z[at..]);
            store::<T, S>(slope.0, &mut p[at..]);
            store::<T, S>(curvature.0, &mut q[at..]);
        }
    }
}

/// Replaces `y` by `p y + q e`, and returns `p · e`. A `constant` stands in for `e` in every lane.
#[inline(never)]
fn pull_back<T: Tuned>(
    level: Level,
    [p, q, e]: [&[Row<T>]; 3],
    constant: Option<&[T]>,
    y: &mut [Row<T>],
) -> Row<T> {
    dispatch!(level, simd => {
        let mut sum = [T::zero(); TILE];
        for (unit, (((y, p), q), e)) in y.iter_mut().zip(p).zip(q).zip(e).enumerate() {
            for at in vectors::<T, _>(simd) {
                let e = match constant {
                    Some(e) => splat(simd, e[unit]),
                    None => load(simd, &e[at..]),
                };
                let p = load(simd, &p[at..]);
                let pulled = p.mul_add(load(simd, &y[at..]), e * load(simd, &q[at..]));
                store::<T, _>(pulled, &mut y[at..]);
                store::<T, _>(p.mul_add(e, load(simd, &sum[at..])), &mut sum[at..]);
            }
        }
        sum
    })
}

/// `e` at any depth: `e_l = Σ_i (∂z_l/∂x_i) (∂f_i/∂a_l)`, one coordinate `i` at a time.
fn recur<T: Tuned>(
    level: Level,
    net: &Prepared<'_, T>,
    p: &[Row<T>],
    [tangent, carried]: [&mut [Row<T>]; 2],
    e: &mut [Row<T>],
) {
    let depth = net.network.widths.len();
    let (bottom, top) = (net.layer(0), net.layer(depth - 1));
    let spread = |values: &[T], rows: &mut [Row<T>]| {
        rows.iter_mut()
            .zip(values)
            .for_each(|(row, &x)| *row = [x; TILE]);
    };
    e.fill([T::zero(); TILE]);
    let columns = bottom.back.chunks(bottom.units.len());
    for (column, row) in columns.zip(net.weights.output.chunks(top.units.len())) {
        spread(column, tangent);
        for layer in (1..depth).map(|index| net.layer(index)) {
            let (inputs, units) = layer.split(tangent);
            let gated = &mut carried[..inputs.len()];
            gated.copy_from_slice(inputs);
            gate(gated, &p[layer.inputs]);
            multiply(level, layer.forth, gated, units);
        }
        spread(row, &mut carried[top.units.clone()]);
        for layer in (0..depth).rev().map(|index| net.layer(index)) {
            let (inputs, units) = layer.split(carried);
            let terms = tangent[layer.units.clone()]
                .as_flattened()
                .iter()
                .zip(units.as_flattened());
            for (e, (&forth, &back)) in e[layer.units.clone()]
                .as_flattened_mut()
                .iter_mut()
                .zip(terms)
            {
                *e += forth * back;
            }
            gate(units, &p[layer.units]);
            multiply(level, layer.back, units, inputs);
        }
    }
}

fn gate<T: Tuned>(rows: &mut [Row<T>], slopes: &[Row<T>]) {
    let pairs = rows
        .as_flattened_mut()
        .iter_mut()
        .zip(slopes.as_flattened());
    pairs.for_each(|(x, &slope)| *x *= slope);
}
