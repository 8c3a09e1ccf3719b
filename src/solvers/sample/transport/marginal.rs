//! Skew and tail weight for single coordinates:
//!
//! ```text
//! x = centre + scale sinh(power (asinh w + skew)) / power,    w² = (exp(tail y²) - 1) / tail.
//! ```
//!
//! The first map is Jones and Pewsey's. The logarithm of a scale parameter has one exponential tail
//! and one steep wall. Hamiltonian moves cross the first slowly and overshoot the second, until both
//! are made Gaussian. The second map gives the tails of a Student-t with about `1/tail` degrees of
//! freedom, which moves would otherwise reach too seldom.

use super::Sample;
use super::lanes::{self, Lanes, dot, ridged};
use super::layer::{Layer, Tape};
use crate::math::linalg::{Matrix, share};
use fearless_simd::{Level, Simd, dispatch, prelude::*};
use std::array::from_fn;
use wasserflow_core::simd::{exp, ln, load, splat, store};

/// A shape is kept if it gains this much Fisher divergence, and more than noise would.
const LEAST_GAIN: f64 = 0.004;
/// Five numbers need no more draws than this.
const MOST_DRAWS: usize = 768;

/// As many values as the widest vector has lanes.
const LANES: usize = 8;

pub(super) struct Marginals {
    /// The coordinates that are reshaped, and their shapes.
    indices: Vec<usize>,
    shapes: Shapes,
}

/// Each parameter of some shapes, repeated to fill whole vectors. Values take the shapes in turn.
struct Shapes([Vec<f64>; 5]);

#[derive(Clone, Copy)]
struct Shape {
    centre: f64,
    scale: f64,
    skew: f64,
    power: f64,
    tail: f64,
}

/// `asinh x` and `√(1 + x²)`.
#[inline(always)]
fn arc<S: Simd>(x: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
    let root = (x * x + 1.0).sqrt();
    (ln::<S>(x.abs() + root).copysign(x), root)
}

#[inline(always)]
fn sinh_cosh<S: Simd>(x: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
    let rising = exp::<f64, S>(x) * 0.5;
    let falling = splat(x.token(), 0.25) / rising;
    (rising - falling, rising + falling)
}

impl Shape {
    /// Bounds the parameters. Lighter tails would squeeze a wall into a cliff.
    fn bounded([centre, log_scale, skew, power, tail]: [f64; 5]) -> [f64; 5] {
        [
            centre,
            log_scale,
            skew,
            power.clamp(0.7, 4.0),
            tail.clamp(0.0, 0.5),
        ]
    }

    fn of([centre, log_scale, skew, power, tail]: [f64; 5]) -> Self {
        Self {
            centre,
            scale: log_scale.exp(),
            skew,
            power,
            tail,
        }
    }

    /// Levenberg-Marquardt steps on the Fisher divergence, for `x` and `g` of like size.
    fn fit(x: &[f64], g: &[f64]) -> Option<Self> {
        let n = x.len() as f64;
        let mut now = lanes::zip(g, x, |g, x| g - x);
        let plain = dot(&now, &now) / n;
        let enough = LEAST_GAIN.max(20.0 * plain / n);
        // The linear term of the gain rules most coordinates out before any fit.
        let hermite = [
            lanes::zip(x, x, |x, _| x * x - 1.0),
            lanes::zip(x, x, |x, _| x * (x * x - 3.0)),
        ];
        let promise =
            hermite.map(|feature| dot(&feature, &now).powi(2) / (n * dot(&feature, &feature)));
        if promise[0] + promise[1] < enough {
            return None;
        }
        let misses = |parameters: [f64; 5]| -> Vec<f64> {
            let mut y = x.to_vec();
            let tape = Shapes::new(&[Self::of(parameters)]).apply(&mut y, true);
            let (slopes, bends) = tape.split_at(tape.len() / 2);
            (g.iter().zip(slopes).zip(bends).zip(y))
                .map(|(((g, slope), bend), y)| g * slope - bend - y)
                .collect()
        };
        let (mut parameters, mut damping) = ([0.0, 0.0, 0.0, 1.0, 0.0], 0.01 * n);
        for _ in 0..10 {
            let slopes: [Vec<f64>; 5] = from_fn(|k| {
                let nudged = misses(from_fn(|l| parameters[l] + if k == l { 1e-5 } else { 0.0 }));
                lanes::zip(&nudged, &now, |a, b| 1e5 * (a - b))
            });
            let (pulls, mut ridges) = (from_fn(|k| -dot(&slopes[k], &now)), [damping; 5]);
            let mut step = ridged(|k, l| dot(&slopes[k], &slopes[l]), ridges, pulls);
            if parameters[4] == 0.0 && step[4] < 0.0 {
                // The tail is at its bound, and stays there while the rest move.
                ridges[4] = 1e30;
                step = ridged(|k, l| dot(&slopes[k], &slopes[l]), ridges, pulls);
            }
            let trial = Self::bounded(from_fn(|k| parameters[k] + step[k]));
            let next = misses(trial);
            let gain = (dot(&now, &now) - dot(&next, &next)) / n;
            if gain > 0.0 {
                (parameters, now, damping) = (trial, next, damping / 5.0);
                if gain < 0.05 * enough {
                    break;
                }
            } else {
                damping *= 20.0;
            }
        }
        (plain - dot(&now, &now) / n > enough).then(|| Self::of(parameters))
    }
}

impl Shapes {
    fn new(shapes: &[Shape]) -> Self {
        let parameters = |shape: &Shape| {
            [
                shape.centre,
                shape.scale,
                shape.skew,
                shape.power,
                shape.tail,
            ]
        };
        Self(from_fn(|k| {
            Vec::from_iter(shapes.iter().map(|shape| parameters(shape)[k])).repeat(LANES)
        }))
    }

    /// Replaces each of the `values` by its image, or with `inverse` by the point whose image it is.
    /// The two halves of the result hold `dx/dy` and the derivative of its logarithm along `y`.
    fn apply(&self, values: &mut Vec<f64>, inverse: bool) -> Tape {
        let count = values.len();
        values.resize(count.next_multiple_of(LANES), 0.0);
        let mut tape = vec![0.0; 2 * values.len()];
        let (slopes, bends) = tape.split_at_mut(values.len());
        dispatch!(Level::new(), simd => self.apply_with(simd, values, inverse, slopes, bends));
        values.truncate(count);
        tape
    }

    /// The centres, scales, skews, powers and tails of the values from `at` on.
    #[inline(always)]
    fn at<S: Simd>(&self, simd: S, at: usize) -> [Lanes<S>; 5] {
        let [a, b, c, d, e] = &self.0;
        [
            load(simd, &a[at..]),
            load(simd, &b[at..]),
            load(simd, &c[at..]),
            load(simd, &d[at..]),
            load(simd, &e[at..]),
        ]
    }

    /// There is a loop for each exponential or logarithm, so that the processor can overlap the
    /// work on several vectors. Until the last, `slopes` and `bends` carry what is half done.
    #[inline(always)]
    fn apply_with<S: Simd>(
        &self,
        simd: S,
        values: &mut [f64],
        inverse: bool,
        slopes: &mut [f64],
        bends: &mut [f64],
    ) {
        let starts = |count: usize| (0..count).step_by(Lanes::<S>::LEN);
        let places = starts(values.len()).zip(starts(self.0[0].len()).cycle());
        // Below this, the first terms of a series are more accurate than a difference.
        let (small, one) = (splat(simd, 1e-5), splat(simd, 1.0));
        // Here and below, `q = tail y²` and `ratio = w/y`.
        for (at, shape) in places.clone() {
            let (given, [centre, scale, _, power, tail]) =
                (load(simd, &values[at..]), self.at(simd, shape));
            let angle_or_ratio = if inverse {
                arc::<S>((given - centre) * (power / scale)).0
            } else {
                let q = given * given * tail;
                (q.simd_lt(small))
                    .select(q * 0.5 + 1.0, (exp::<f64, S>(q) - 1.0) / q)
                    .sqrt()
            };
            store::<f64, S>(angle_or_ratio, &mut slopes[at..]);
        }
        for (at, shape) in places.clone() {
            let (first, [_, _, skew, power, _]) = (load(simd, &slopes[at..]), self.at(simd, shape));
            let w_or_angle = if inverse {
                sinh_cosh::<S>(first / power - skew).0
            } else {
                (arc::<S>(load(simd, &values[at..]) * first).0 + skew) * power
            };
            store::<f64, S>(w_or_angle, &mut bends[at..]);
        }
        for (at, shape) in places {
            let (given, [centre, scale, _, power, tail]) =
                (load(simd, &values[at..]), self.at(simd, shape));
            let (first, second) = (load(simd, &slopes[at..]), load(simd, &bends[at..]));
            let (result, y, w, q, ratio, sinh, cosh);
            if inverse {
                (sinh, w) = ((given - centre) * (power / scale), second);
                cosh = (sinh * sinh + 1.0).sqrt();
                let growth = w * w * tail;
                q = ln::<S>(growth + 1.0);
                ratio = q.simd_lt(small).select(q * 0.5 + 1.0, growth / q).sqrt();
                y = w / ratio;
                result = y;
            } else {
                (y, w, q, ratio) = (given, given * first, given * given * tail, first);
                (sinh, cosh) = sinh_cosh::<S>(second);
                result = sinh * (scale / power) + centre;
            }
            let (flat, back) = (one / (w * w + 1.0).sqrt(), one / ratio);
            let inner = (w * w * tail + 1.0) * back;
            let easing = q
                .simd_lt(small)
                .select(splat(simd, 0.5), (inner * back - 1.0) / q);
            let bend = inner * (sinh / cosh * power - w * flat) * flat - y * (easing - 2.0) * tail;
            store::<f64, S>(result, &mut values[at..]);
            store::<f64, S>(inner * cosh * flat * scale, &mut slopes[at..]);
            store::<f64, S>(bend, &mut bends[at..]);
        }
    }
}

impl Marginals {
    /// Reshapes the coordinates that gain by it, if any do.
    pub fn fit(sample: &Sample) -> Option<Self> {
        let sample = sample.thinned(MOST_DRAWS);
        let (points, gradients) = (sample.points.transposed(), sample.gradients.transposed());
        let mut shapes = vec![None; points.height()];
        let jobs = shapes.iter_mut().zip(sample.moments()).enumerate();
        share(jobs, 200 * points.values.len(), |(j, (shape, m))| {
            let unit = (m.spread / m.steepness).sqrt().sqrt();
            let x: Vec<f64> = points.row(j).iter().map(|x| (x - m.mean) / unit).collect();
            let g: Vec<f64> = gradients.row(j).iter().map(|g| g * unit).collect();
            *shape = Shape::fit(&x, &g).map(|shape| {
                let (centre, scale) = (m.mean + unit * shape.centre, unit * shape.scale);
                (
                    j,
                    Shape {
                        centre,
                        scale,
                        ..shape
                    },
                )
            });
        });
        let (indices, shapes): (Vec<_>, Vec<_>) = shapes.into_iter().flatten().unzip();
        (!indices.is_empty()).then(|| Self {
            indices,
            shapes: Shapes::new(&shapes),
        })
    }

    /// [`Shapes::apply`] on the reshaped coordinates of `rows`.
    fn apply(&self, rows: &mut Matrix, inverse: bool) -> Tape {
        let mut values = Vec::with_capacity(rows.height() * self.indices.len() + LANES);
        (rows.rows()).for_each(|row| values.extend(self.indices.iter().map(|&j| row[j])));
        let tape = self.shapes.apply(&mut values, inverse);
        for (row, values) in rows.rows_mut().zip(values.chunks(self.indices.len())) {
            (self.indices.iter().zip(values)).for_each(|(&j, &value)| row[j] = value);
        }
        tape
    }
}

impl Layer for Marginals {
    fn forward(&self, rows: &mut Matrix, log_jacobians: &mut [f64]) -> Tape {
        let (tape, count) = (self.apply(rows, false), self.indices.len());
        let mut logs = tape[..log_jacobians.len() * count].to_vec();
        lanes::exponentiate(&mut logs, true);
        for (sum, logs) in log_jacobians.iter_mut().zip(logs.chunks(count)) {
            *sum += logs.iter().sum::<f64>();
        }
        tape
    }

    fn backward(&self, rows: &mut Matrix) -> Tape {
        self.apply(rows, true)
    }

    fn pull(&self, tape: &[f64], gradients: &mut Matrix) {
        let ((slopes, bends), count) = (tape.split_at(tape.len() / 2), self.indices.len());
        for ((row, slopes), bends) in gradients
            .rows_mut()
            .zip(slopes.chunks(count))
            .zip(bends.chunks(count))
        {
            for ((&j, slope), bend) in self.indices.iter().zip(slopes).zip(bends) {
                row[j] = row[j] * slope - bend;
            }
        }
    }
}
