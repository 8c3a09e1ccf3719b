//! Learned partial centring: many coordinates follow one scale and one location, or each follows
//! a scale of its own, which is then its location too.
//!
//! With `u` the standardised scale coordinate and `v` the location, each child becomes
//!
//! ```text
//! x = a + b v + σ(u) (z + c·φ(u, v)),    log σ = s·ψ(u).
//! ```
//!
//! Where `σ` is constant this is the centred form of a hierarchical model, and where it is `exp u`
//! the non-centred one. The features `ψ` are 1, `u`, a hyperbola and a smooth step. They are linear
//! far out, so a funnel is followed beyond the draws. `φ` is `ψ` with `v` and `v` times the step.

use super::lanes::{Lanes, total};
use super::layer::{Layer, Tape};
use crate::math::linalg::Matrix;
use fearless_simd::{Level, Simd, dispatch, prelude::*};
use std::array::from_fn;
use std::ops::Range;
use wasserflow_core::simd::{exp, load, load_padded, splat, store_head};

/// A child's `a`, `b`, `s` and `c`, in that order. All zeros leave a coordinate as it is.
pub(super) type Weights = [f64; 12];
pub(super) const LOG_SCALE: Range<usize> = 2..6;
pub(super) const SHIFT: Range<usize> = 6..12;
/// Neighbouring coordinates that are moved together, at least as many as a vector has lanes.
const BLOCK: usize = 8;

/// A coordinate on which others depend.
#[derive(Clone, Copy, Default)]
pub(super) struct Parent {
    pub index: usize,
    pub mean: f64,
    /// One over its sd.
    pub gain: f64,
}

impl Parent {
    #[inline(always)]
    fn at(&self, point: &[f64]) -> f64 {
        (point[self.index] - self.mean) * self.gain
    }
}

/// `φ`, and its derivatives along `u`.
#[inline(always)]
fn features<S: Simd>(u: Lanes<S>, v: Lanes<S>) -> [[Lanes<S>; 6]; 2] {
    let (zero, one) = (splat(u.token(), 0.0), splat(u.token(), 1.0));
    let (bend, ease) = ((u * u + 1.0).sqrt(), one / (u * u + 2.0).sqrt());
    let (step, rise) = (u * ease, ease * ease * ease * 2.0);
    [
        [one, u, bend - 1.4, step, v, v * step],
        [zero, one, u / bend, rise, zero, v * rise],
    ]
}

/// Each feature at every one of the `points`.
pub(super) fn feature_columns(scale: Parent, location: Parent, points: &Matrix) -> [Vec<f64>; 6] {
    #[inline(always)]
    fn with<S: Simd>(simd: S, [u, v]: &[Vec<f64>; 2], columns: &mut [Vec<f64>; 6]) {
        for at in (0..u.len()).step_by(Lanes::<S>::LEN) {
            let [values, _] = features::<S>(
                load_padded(simd, &u[at..], 0.0),
                load_padded(simd, &v[at..], 0.0),
            );
            for (column, value) in columns.iter_mut().zip(values) {
                store_head::<f64, S>(value, &mut column[at..]);
            }
        }
    }
    let parents = [scale, location].map(|parent| points.rows().map(|x| parent.at(x)).collect());
    let mut columns = from_fn(|_| vec![0.0; points.height()]);
    dispatch!(Level::new(), simd => with(simd, &parents, &mut columns));
    columns
}

/// A coordinate that follows a `scale`.
#[derive(Clone, Copy)]
pub(super) struct Child {
    pub index: usize,
    pub scale: Parent,
    pub weights: Weights,
}

/// Neighbouring coordinates from `start` on, of which some are children.
#[derive(Default)]
struct Block {
    start: usize,
    scales: [Parent; BLOCK],
    /// Each of the [`Weights`] across the block.
    weights: [[f64; BLOCK]; SHIFT.end],
}

pub(super) struct Centring {
    /// The scale and the location, if all children have the same.
    shared: Option<[Parent; 2]>,
    blocks: Vec<Block>,
}

impl Centring {
    /// No child may be a parent.
    pub fn new(shared: Option<[Parent; 2]>, mut children: Vec<Child>) -> Self {
        children.sort_by_key(|child| child.index);
        let mut blocks: Vec<Block> = Vec::new();
        for Child {
            index,
            scale,
            weights,
        } in children
        {
            if blocks
                .last()
                .is_none_or(|block| index - block.start >= BLOCK)
            {
                blocks.push(Block {
                    start: index,
                    ..Block::default()
                });
            }
            let last = blocks.len() - 1;
            let block = &mut blocks[last];
            let lane = index - block.start;
            block.scales[lane] = scale;
            (block.weights.iter_mut().zip(weights)).for_each(|(all, weight)| all[lane] = weight);
        }
        Self { shared, blocks }
    }

    /// Overwrites the children in `rows`, given the `points`, and adds to any `log_jacobians`.
    fn pass(&self, pass: Pass, points: &[f64], rows: &mut Matrix, log_jacobians: &mut [f64]) {
        dispatch!(Level::new(), simd => match pass {
            Pass::Forward => self.pass_with(simd, Pass::Forward, points, rows, log_jacobians),
            Pass::Inverse => self.pass_with(simd, Pass::Inverse, points, rows, log_jacobians),
            Pass::Pull => self.pass_with(simd, Pass::Pull, points, rows, log_jacobians),
        });
    }

    #[inline(always)]
    fn pass_with<S: Simd>(
        &self,
        simd: S,
        pass: Pass,
        points: &[f64],
        rows: &mut Matrix,
        log_jacobians: &mut [f64],
    ) {
        let (zero, lanes): (Lanes<S>, _) = (splat(simd, 0.0), Lanes::<S>::LEN);
        for (i, (point, row)) in points
            .chunks_exact(rows.width)
            .zip(rows.rows_mut())
            .enumerate()
        {
            let [scale, location] = self.shared.unwrap_or_default();
            let common = features::<S>(
                splat(simd, scale.at(point)),
                splat(simd, location.at(point)),
            );
            let (mut volume, mut all_along_u, mut all_along_v) = (zero, zero, zero);
            for block in &self.blocks {
                for lane in (0..BLOCK).step_by(lanes) {
                    let at = block.start + lane;
                    if at >= point.len() {
                        break;
                    }
                    let (mut weights, own) = ([zero; SHIFT.end], &block.scales[lane..][..lanes]);
                    for (weight, all) in weights.iter_mut().zip(&block.weights) {
                        *weight = load(simd, &all[lane..]);
                    }
                    let [values, slopes] = if self.shared.is_some() {
                        common
                    } else {
                        let mut u = [0.0; BLOCK];
                        (u.iter_mut().zip(own)).for_each(|(u, scale)| *u = scale.at(point));
                        features::<S>(load(simd, &u), load(simd, &u))
                    };
                    let x = load_padded(simd, &point[at..], 0.0);
                    let log_scale = combine::<S>(&weights[LOG_SCALE], &values);
                    let (line, shift) = (
                        weights[0] + weights[1] * values[4],
                        combine::<S>(&weights[SHIFT], &values),
                    );
                    let scale = exp::<f64, S>(log_scale);
                    volume += log_scale;
                    let outer = load_padded(simd, &row[at..], 0.0);
                    let inner = outer * scale;
                    let result = match pass {
                        Pass::Forward => line + scale * (x + shift),
                        Pass::Inverse => (x - line) / scale - shift,
                        Pass::Pull => inner,
                    };
                    store_head::<f64, S>(result, &mut row[at..]);
                    if pass != Pass::Pull {
                        continue;
                    }
                    let along_u = combine::<S>(&weights[LOG_SCALE], &slopes)
                        * (inner * (x + shift) - 1.0)
                        + inner * combine::<S>(&weights[SHIFT], &slopes);
                    let along_v =
                        outer * weights[1] + inner * (weights[10] + weights[11] * values[3]);
                    if self.shared.is_some() {
                        (all_along_u, all_along_v) = (all_along_u + along_u, all_along_v + along_v);
                    } else {
                        for (scale, along) in own.iter().zip((along_u + along_v).as_slice()) {
                            row[scale.index] += along * scale.gain;
                        }
                    }
                }
            }
            if pass == Pass::Pull {
                row[scale.index] += total::<S>(all_along_u) * scale.gain;
                row[location.index] += total::<S>(all_along_v) * location.gain;
            } else if let Some(sum) = log_jacobians.get_mut(i) {
                *sum += total::<S>(volume);
            }
        }
    }
}

/// What a pass over the children does to a row.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Forward,
    Inverse,
    Pull,
}

#[inline(always)]
fn combine<S: Simd>(weights: &[Lanes<S>], features: &[Lanes<S>; 6]) -> Lanes<S> {
    let mut sum = weights[0] * features[0];
    for (&weight, &feature) in weights.iter().zip(features).skip(1) {
        sum = weight.mul_add(feature, sum);
    }
    sum
}

/// The tape is a copy of the inputs.
impl Layer for Centring {
    fn forward(&self, rows: &mut Matrix, log_jacobians: &mut [f64]) -> Tape {
        let inputs = rows.values.clone();
        self.pass(Pass::Forward, &inputs, rows, log_jacobians);
        inputs
    }

    fn backward(&self, rows: &mut Matrix) -> Tape {
        let mut tape = rows.values.clone();
        self.pass(Pass::Inverse, &tape, rows, &mut []);
        tape.copy_from_slice(&rows.values);
        tape
    }

    fn pull(&self, inputs: &[f64], gradients: &mut Matrix) {
        self.pass(Pass::Pull, inputs, gradients, &mut []);
    }
}
