//! Accelerated attention a pair of tokens at a time.

use super::softmax::accumulate;
use super::{Float, Scalar, at, row};
use crate::symp::rows::{self, add_scaled, dot};
use crate::symp::{Divisor, Forces, Number, Tokens};
use crate::{Element, Error, Shape};

/// Output coordinates summed in one pass over the tokens. The sums live on the stack.
const COLUMNS: usize = 16;

/// Fills `out` some columns at a time. `sum` gets the first of them, and returns their factor.
#[inline(always)]
fn by_columns<T: Float, E: Element>(out: &mut [E], mut sum: impl FnMut(usize, &mut [T]) -> T) {
    for (pass, out) in out.chunks_mut(COLUMNS).enumerate() {
        let mut sums = [T::ZERO; COLUMNS];
        let factor = sum(pass * COLUMNS, &mut sums);
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = (factor * sum).to();
        }
    }
}

#[inline(always)]
fn from<E>(row: &[E], column: usize) -> &[E] {
    row.get(column..).unwrap_or_default()
}

/// Each row of `out`, with its batch and its place in that.
#[inline(always)]
fn each_row<E>(
    tokens: Tokens,
    out: &mut [E],
    width: usize,
) -> impl Iterator<Item = ([usize; 2], &mut [E])> {
    let rows = tokens.rows.max(1);
    let out = out.chunks_mut(width.max(1)).enumerate();
    out.map(move |(index, out)| ([index / rows, index % rows], out))
}

#[inline(always)]
fn reciprocal<T: Float>(count: usize) -> T {
    T::one() / T::of_f32(count as f32)
}

/// Linear attention needs `dim²` values of the backend's memory, unless it is given a state.
impl<T: Float, M: AsMut<[T]>> Forces for Scalar<T, M> {
    type Weight = T;

    fn softmax_force<E: Element>(
        &mut self,
        tokens: Tokens,
        qkv @ [q, k, v]: [&[E]; 3],
        kappa: &[T],
        earlier: Option<&[T]>,
        force: &mut [E],
        log_mass: &mut [T],
    ) -> Result<(), Error> {
        let outputs = [force.len(), log_mass.len()];
        let past = earlier.map(<[T]>::len);
        tokens.check_force(qkv.map(<[E]>::len), kappa.len(), past, outputs)?;
        let (
            Tokens {
                rows, dim, past, ..
            },
            keys,
        ) = (tokens, tokens.keys());
        let half = T::of_f32(0.5);
        let roots = |[batch, i]: [usize; 2]| {
            let (query, share) = (
                row(q, batch * rows + i, dim),
                reciprocal::<T>(tokens.seen(i)).ln(),
            );
            (0..tokens.seen(i)).map(move |j| {
                let score: T = dot(query, row(k, batch * keys + j, dim));
                (half * (score + share)).exp()
            })
        };
        for (place, log_mass) in each_row(tokens, log_mass, 1) {
            log_mass.fill(roots(place).fold(T::ZERO, |sum, b| sum + b * b).ln());
        }
        for (place @ [batch, i], force) in each_row(tokens, force, dim) {
            let factors = |j: usize| {
                let log_mass = match j.checked_sub(past) {
                    Some(j) => at(log_mass, batch * rows + j),
                    None => at(earlier.unwrap_or_default(), batch * past + j),
                };
                (half * at(kappa, batch * keys + j), (-log_mass).exp())
            };
            let own = factors(past + i);
            by_columns(force, |column, sums| {
                for (j, b) in roots(place).enumerate() {
                    let term = |(kappa, u): (T, T)| kappa * (b * u) * (b * u);
                    let weight = b * b + term(own) + term(factors(j));
                    add_scaled(sums, weight, from(row(v, batch * keys + j, dim), column));
                }
                T::one()
            });
        }
        Ok(())
    }

    fn linear_attention<E: Element>(
        &mut self,
        tokens: Tokens,
        divisor: Divisor,
        qkv @ [q, k, v]: [&[E]; 3],
        state: Option<&mut [T]>,
        out: &mut [E],
    ) -> Result<(), Error> {
        let carried = state.as_deref().map(<[T]>::len);
        tokens.check_linear(divisor, qkv.map(<[E]>::len), carried, out.len())?;
        let Tokens { rows, dim, .. } = tokens;
        let size = dim.checked_mul(dim).ok_or(Error::Capacity)?;
        let states = state.unwrap_or(self.memory.as_mut());
        for ([batch, i], out) in each_row(tokens, out, dim) {
            let first = carried.map_or(0, |_| batch * size);
            let state = states.get_mut(first..first + size).ok_or(Error::Capacity)?;
            if i == 0 && carried.is_none() {
                state.fill(T::ZERO);
            }
            let new = match (tokens.causal, i) {
                (true, _) => i..i + 1,
                (false, 0) => 0..rows,
                (false, _) => 0..0,
            };
            for j in new.map(|j| batch * rows + j) {
                for (line, key) in state.chunks_mut(dim.max(1)).zip(row(k, j, dim)) {
                    add_scaled(line, key.to(), row(v, j, dim));
                }
            }
            by_columns(out, |column, sums| {
                for (c, query) in row(q, batch * rows + i, dim).iter().enumerate() {
                    add_scaled(sums, query.to(), from(row(state, c, dim), column));
                }
                reciprocal::<T>(divisor.at(tokens, i))
            });
        }
        Ok(())
    }

    fn attend_heads<E: Element>(
        &mut self,
        tokens: Tokens,
        heads: usize,
        qkv @ [q, k, v]: [&[E]; 3],
        out: &mut [E],
        log_mass: &mut [T],
    ) -> Result<(), Error> {
        tokens.check_heads(heads, qkv.map(<[E]>::len), [out.len(), log_mass.len()])?;
        let (width, keys) = ((tokens.dim / heads.max(1)).max(1), tokens.keys());
        let scale = (T::of_f32(0.5) * reciprocal::<T>(width).ln()).exp();
        let mut log_mass = log_mass.iter_mut();
        for ([batch, i], out) in each_row(tokens, out, tokens.dim) {
            for ((head, out), log_mass) in out.chunks_mut(width).enumerate().zip(&mut log_mass) {
                let query = row(q, (batch * tokens.rows + i) * heads + head, width);
                by_columns(out, |column, sums| {
                    let (mut total, mut reference) = (T::ZERO, None);
                    for key in (0..tokens.seen(i)).map(|j| (batch * keys + j) * heads + head) {
                        let logit = scale * dot(query, row(k, key, width));
                        let gap = logit - *reference.get_or_insert(logit);
                        let value = from(row(v, key, width), column).iter().map(|x| x.to());
                        if accumulate(gap, value, sums, &mut total) {
                            reference = Some(logit);
                        }
                    }
                    *log_mass = reference.unwrap_or_default() + total.ln();
                    T::one() / total
                });
            }
        }
        Ok(())
    }

    fn dot_rows<E: Element>(
        &mut self,
        shape: Shape,
        factors: [&[E]; 2],
        out: &mut [T],
    ) -> Result<(), Error> {
        rows::dot_rows(shape, factors, out)
    }

    fn weigh_rows<E: Element>(
        &mut self,
        shape: Shape,
        x: &[E],
        log_mass: &[T],
        out: &mut [E],
    ) -> Result<(), Error> {
        rows::weigh_rows(shape, x, log_mass, out)
    }

    fn project<E: Element>(
        &mut self,
        shape: Shape,
        x: &[E],
        matrix: &[T],
        transposed: bool,
        out: &mut [E],
    ) -> Result<(), Error> {
        rows::check_projection(shape, [x.len(), matrix.len(), out.len()])?;
        let dim = shape.dim.max(1);
        let [down, across] = if transposed { [1, dim] } else { [dim, 1] };
        for (out, x) in out.chunks_mut(dim).zip(x.chunks(dim)) {
            for (column, out) in out.iter_mut().enumerate() {
                let term =
                    |(c, x): (usize, &E)| x.to::<T>() * at(matrix, c * down + column * across);
                let terms = x.iter().enumerate().map(term);
                *out = terms.fold(T::ZERO, |sum, term| sum + term).to();
            }
        }
        Ok(())
    }

    fn combine<E: Element>(
        &mut self,
        shape: Shape,
        to: &mut [E],
        keep: Option<T>,
        terms: &[(T, &[E])],
    ) -> Result<(), Error> {
        rows::combine(shape, to, keep, terms)
    }
}
