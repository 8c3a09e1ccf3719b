//! Exponentials and logarithms of whole lists, in SIMD lanes.

use fearless_simd::{Level, dispatch};
use wasserflow_core::simd;

/// Replaces each value, none of them positive, by its exponential. That is never subnormal.
pub(super) fn exponentiate(values: &mut [f64]) {
    dispatch!(Level::new(), token => map(token, values, Function::Exp));
}

/// Replaces each positive value by its logarithm.
pub(super) fn take_logarithms(values: &mut [f64]) {
    dispatch!(Level::new(), token => map(token, values, Function::Log));
}

#[derive(Clone, Copy)]
enum Function {
    Exp,
    Log,
    Tanh,
}

#[inline(always)]
fn map<S: fearless_simd::Simd>(token: S, values: &mut [f64], function: Function) {
    use fearless_simd::prelude::*;
    const BLOCK: usize = 32;
    let lanes = simd::Vector::<f64, S>::LEN;
    for chunk in values.chunks_mut(BLOCK) {
        let mut block = [1.0; BLOCK];
        block[..chunk.len()].copy_from_slice(chunk);
        for part in block.chunks_exact_mut(lanes) {
            let x = simd::load::<f64, S>(token, part);
            let [zero, one, floor] = [0.0, 1.0, -600.0].map(|c| simd::splat::<f64, S>(token, c));
            let y = match function {
                Function::Log => simd::ln::<S>(x),
                Function::Exp => simd::exp::<f64, S>(x.max(floor)),
                Function::Tanh => {
                    let decay = simd::exp::<f64, S>((zero - (x + x).abs()).max(floor));
                    ((one - decay) / (one + decay)).copysign(x)
                }
            };
            simd::store::<f64, S>(y, part);
        }
        chunk.copy_from_slice(&block[..chunk.len()]);
    }
}

/// Replaces each value by its hyperbolic tangent.
pub(super) fn take_tangents(values: &mut [f64]) {
    dispatch!(Level::new(), token => map(token, values, Function::Tanh));
}
