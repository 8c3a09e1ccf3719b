//! The likelihood of every family but the gaussian, and its gradient, in one pass over the rows.

use super::Family;
use super::family::{logistic, student_constant};
use super::model::{Model, Scales};
use crate::math::linalg::dot;
use fearless_simd::{Level, Simd, dispatch, prelude::*};
use rayon::prelude::*;
use wasserflow_core::simd::{Vector, exp, exp2_above, ln, load, splat, store};

/// One row on the wrong side of a hyperplane costs more than this by itself.
pub(super) const SEPARATED_LOSS: f64 = 0.69;
/// Rows taken together. Their linear predictors fit in registers.
const PANEL: usize = 32;
/// Vectors that are summed side by side, to hide the latency of an addition.
const REGISTERS: usize = 8;
/// Partial sums kept for each entry of the gradient: the widest vector.
const LANES: usize = 8;

/// Numbers that start a cache line, so that no vector of them straddles two.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned<const N: usize>([f64; N]);

/// All but the predictors of a panel. Rows past the last have no weight.
#[derive(Clone, Default)]
struct Responses {
    weight: [f64; PANEL],
    response: [f64; PANEL],
    trials: [f64; PANEL],
    offset: [f64; PANEL],
}

/// The rows, as a linear predictor `η = X φ` and a loss for each.
pub(super) struct Table {
    family: Family,
    pub rows: usize,
    /// Columns that are stored in full.
    pub dense: usize,
    /// Those, and the levels that `codes` stand for.
    pub width: usize,
    /// Each panel's columns.
    cells: Vec<Aligned<PANEL>>,
    /// Each row's level of the largest factor, if that is kept apart.
    pub codes: Vec<u32>,
    responses: Vec<Responses>,
    /// The length of the longest row.
    pub longest: f64,
    /// Each distinct count, and the weight of the rows that have it.
    counts: Vec<(f64, f64)>,
    total_weight: f64,
    least_weight: f64,
}

/// The loss at some coefficients.
pub(super) struct Point {
    pub phi: Vec<f64>,
    /// Minus the log likelihood, but for the terms in [`Table::log_constant`].
    pub loss: f64,
    pub gradient: Vec<f64>,
    /// Each row's linear predictor, without its offset.
    pub eta: Vec<f64>,
    /// The derivative of each row's loss.
    pub slopes: Vec<f64>,
    sums: Vec<Aligned<LANES>>,
}

impl Point {
    /// Space for a point of `table`, or for none.
    pub fn new(table: Option<&Table>) -> Self {
        let [width, dense, rows] = table.map_or([0; 3], |table| {
            [table.width, table.dense, table.responses.len() * PANEL]
        });
        Self {
            phi: vec![0.0; width],
            loss: f64::NAN,
            gradient: vec![0.0; width],
            eta: vec![0.0; rows],
            slopes: vec![0.0; rows],
            sums: vec![Aligned([0.0; LANES]); dense],
        }
    }
}

impl Table {
    /// `load` writes a row's `dense` columns. With `coded`, the largest factor follows them.
    pub fn new(
        model: &Model<'_>,
        dense: usize,
        coded: bool,
        load: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Self {
        let (rows, terms) = (model.rows(), model.terms);
        let panels = rows.div_ceil(PANEL);
        let (mut cells, mut responses) = (
            vec![Aligned([0.0; PANEL]); panels * dense],
            vec![Responses::default(); panels],
        );
        let fill =
            |(panel, (cells, responses)): (usize, (&mut [Aligned<PANEL>], &mut Responses))| {
                let (mut values, mut square) = (vec![0.0; dense], 0.0_f64);
                for (i, row) in (panel * PANEL..rows).take(PANEL).enumerate() {
                    load(row, &mut values);
                    (cells.iter_mut().zip(&values)).for_each(|(column, &x)| column.0[i] = x);
                    square = square.max(dot(&values, &values));
                    responses.weight[i] = terms.weight(row);
                    responses.response[i] = model.response[row];
                    responses.trials[i] = terms.trials(row);
                    if !model.family.has_sigma() {
                        responses.offset[i] = terms.offset(row);
                    }
                }
                square
            };
        let work = cells.par_chunks_mut(dense).zip(&mut responses).enumerate();
        let square = work.with_min_len(256).map(fill).reduce(|| 0.0, f64::max);

        let mut counts = Vec::new();
        if model.family == Family::NegativeBinomial {
            let mut all: Vec<_> = (0..rows)
                .map(|row| (model.response[row], terms.weight(row)))
                .collect();
            all.sort_by(|a, b| a.0.total_cmp(&b.0));
            let same = all.chunk_by(|a, b| a.0 == b.0);
            counts.extend(same.map(|rows| (rows[0].0, rows.iter().map(|row| row.1).sum::<f64>())));
        }
        let factor = model.largest_factor().filter(|_| coded);
        Self {
            family: model.family,
            rows,
            dense,
            width: dense + factor.map_or(0, |factor| factor.levels.len()),
            cells,
            codes: factor.map_or(Vec::new(), |factor| factor.codes.clone()),
            responses,
            longest: (square + f64::from(factor.is_some())).sqrt(),
            counts,
            total_weight: model.count,
            least_weight: (0..rows)
                .map(|row| terms.weight(row))
                .fold(f64::INFINITY, f64::min),
        }
    }

    /// Writes a row's dense columns.
    pub fn load(&self, row: usize, out: &mut [f64]) {
        let columns = &self.cells[row / PANEL * self.dense..][..self.dense];
        (out.iter_mut().zip(columns)).for_each(|(out, column)| *out = column.0[row % PANEL]);
    }

    /// The weight of a row.
    pub fn weight(&self, row: usize) -> f64 {
        self.responses[row / PANEL].weight[row % PANEL]
    }

    /// Fills in `point` from its coefficients. The loss is left out unless `with_loss`.
    pub fn evaluate(&self, point: &mut Point, scales: &Scales, with_loss: bool) {
        let Point {
            phi,
            gradient,
            eta,
            slopes,
            sums,
            ..
        } = point;
        let ((phi, effects), losses) = (phi.split_at(self.dense), Losses::new(self.family, scales));
        let (gradient, level_sums) = gradient.split_at_mut(self.dense);
        sums.fill(Aligned([0.0; LANES]));
        level_sums.fill(0.0);
        point.loss = dispatch!(Level::new(), simd => {
            let (mut loss, mut codes) = (0.0, self.codes.chunks(PANEL));
            let panels = self.cells.chunks_exact(self.dense).zip(&self.responses);
            let outputs = eta.as_chunks_mut().0.iter_mut().zip(slopes.as_chunks_mut().0);
            for ((columns, responses), (eta, slopes)) in panels.zip(outputs) {
                let codes = codes.next().unwrap_or_default();
                combine(simd, columns, phi, eta);
                (eta.iter_mut().zip(codes)).for_each(|(eta, &code)| *eta += effects[code as usize]);
                loss += losses.of(simd, responses, eta, slopes, with_loss);
                project(simd, columns, *slopes, sums);
                (slopes.iter().zip(codes)).for_each(|(slope, &code)| level_sums[code as usize] += slope);
            }
            loss
        });
        (gradient.iter_mut().zip(&point.sums))
            .for_each(|(entry, sums)| *entry = sums.0.iter().sum());
    }

    /// The loss at `factor` times these linear predictors.
    pub fn loss(&self, eta: &[f64], factor: f64, scales: &Scales) -> f64 {
        let losses = Losses::new(self.family, scales);
        dispatch!(Level::new(), simd => {
            let mut loss = 0.0;
            for (responses, eta) in self.responses.iter().zip(eta.as_chunks::<PANEL>().0) {
                loss += losses.of(simd, responses, &eta.map(|eta| factor * eta), &mut [0.0; PANEL], true);
            }
            loss
        })
    }

    /// The log likelihood at these linear predictors, up to a constant of the table.
    pub fn log_likelihood(&self, eta: &[f64], scales: &Scales) -> f64 {
        self.log_constant(scales) - self.loss(eta, 1.0, scales)
    }

    /// The terms of the log likelihood that depend on `σ` and the shape alone.
    pub fn log_constant(&self, scales: &Scales) -> f64 {
        if self.family == Family::Student {
            return self.total_weight * (student_constant(scales.shape) - scales.sigma.ln());
        }
        let size = scales.shape.recip();
        // `ln Γ(y + size) - ln Γ(size)`, which between near counts grows by the log of a short product.
        let (mut last, mut rise, mut sum) = (0.0, 0.0, 0.0);
        for &(y, weight) in &self.counts {
            rise += match y - last {
                gap @ ..=8.0 => (0..gap as u8)
                    .map(|k| size + last + f64::from(k))
                    .product::<f64>()
                    .ln(),
                _ => libm::lgamma(y + size) - libm::lgamma(last + size),
            };
            (last, sum) = (y, sum + weight * rise);
        }
        sum
    }

    /// For a row with no events or nothing else, whose likelihood only rises on one side: the sign
    /// of that side, and its offset.
    pub fn open_side(&self, row: usize) -> Option<(f64, f64)> {
        let (responses, i) = (&self.responses[row / PANEL], row % PANEL);
        let y = responses.response[i];
        let is_full = self.family == Family::Logistic && y == responses.trials[i];
        (y == 0.0 || is_full).then(|| (if is_full { 1.0 } else { -1.0 }, responses.offset[i]))
    }

    /// One count's loss at the linear predictor `eta`.
    pub fn row_loss(&self, row: usize, eta: f64, scales: &Scales) -> f64 {
        let (responses, i) = (&self.responses[row / PANEL], row % PANEL);
        let (y, eta) = (responses.response[i], eta + responses.offset[i]);
        let (total, odds) = match self.family {
            Family::Logistic => (responses.trials[i], eta),
            Family::NegativeBinomial => (y + scales.shape.recip(), eta + scales.shape.ln()),
            _ => return responses.weight[i] * (eta.exp() - y * eta),
        };
        responses.weight[i]
            * (total * (odds.max(0.0) + (1.0 + (-odds.abs()).exp()).ln()) - y * odds)
    }

    /// The first two derivatives of a row's loss in `η`, times `σ²`, with all their digits in the
    /// tails. Student's loss is not convex, so it gets a curvature that is right on average.
    pub fn derivatives(&self, row: usize, eta: f64, scales: &Scales) -> [f64; 2] {
        let (responses, i) = (&self.responses[row / PANEL], row % PANEL);
        let (y, eta, weight) = (
            responses.response[i],
            eta + responses.offset[i],
            responses.weight[i],
        );
        let (others, odds) = match self.family {
            Family::Logistic => (responses.trials[i] - y, eta),
            Family::NegativeBinomial => (scales.shape.recip(), eta + scales.shape.ln()),
            Family::Poisson => return [weight * (eta.exp() - y), weight * eta.exp()],
            Family::Gaussian | Family::Student => {
                let nu = scales.shape;
                let mixing = weight * (nu + 1.0) / (nu + ((eta - y) / scales.sigma).powi(2));
                return [mixing * (eta - y), mixing * (nu + 1.0) / (nu + 3.0)];
            }
        };
        let (yes, no) = (logistic(odds), logistic(-odds));
        [
            weight * (others * yes - y * no),
            weight * (y + others) * yes * no,
        ]
    }

    /// Whether every row is on the right side of a hyperplane, given the loss there.
    pub fn is_separated(&self, loss: f64) -> bool {
        self.family == Family::Logistic && loss < SEPARATED_LOSS * self.least_weight
    }
}

/// Writes `Σ_j φ_j x_j` for the rows of a panel.
#[inline(always)]
fn combine<S: Simd>(simd: S, columns: &[Aligned<PANEL>], phi: &[f64], eta: &mut [f64; PANEL]) {
    let lanes = Vector::<f64, S>::LEN;
    for first in (0..PANEL).step_by(REGISTERS * lanes) {
        let (mut sums, count) = ([splat(simd, 0.0); REGISTERS], REGISTERS.min(PANEL / lanes));
        for (Aligned(column), &phi) in columns.iter().zip(phi) {
            for (k, sum) in sums.iter_mut().enumerate().take(count) {
                *sum = load(simd, &column[first + k * lanes..]).mul_add(splat(simd, phi), *sum);
            }
        }
        for (k, &sum) in sums.iter().enumerate().take(count) {
            store::<f64, S>(sum, &mut eta[first + k * lanes..]);
        }
    }
}

/// Adds each column's products with `slopes` to its partial sums.
#[inline(always)]
fn project<S: Simd>(
    simd: S,
    columns: &[Aligned<PANEL>],
    slopes: [f64; PANEL],
    sums: &mut [Aligned<LANES>],
) {
    let lanes = Vector::<f64, S>::LEN;
    for (Aligned(column), Aligned(sums)) in columns.iter().zip(sums) {
        for lane in (0..LANES).step_by(lanes) {
            let mut sum = load(simd, &sums[lane..]);
            for k in 0..PANEL / LANES {
                let at = k * LANES + lane;
                sum = load(simd, &column[at..]).mul_add(load(simd, &slopes[at..]), sum);
            }
            store::<f64, S>(sum, &mut sums[lane..]);
        }
    }
}

/// A row's loss as a function of its linear predictor.
#[derive(Clone, Copy)]
enum Losses {
    /// `m ln(1 + exp z) - y z` at `z = η + shift`. For events among trials, `m` is the trials.
    /// The negative binomial has `m = y + size` and `shift = -ln size`.
    Odds { size: Option<f64>, shift: f64 },
    /// `exp η - y η`.
    Poisson,
    /// `(ν + 1)/2 ln(1 + (η - y)² / νσ²)`.
    Student { power: f64, inverse_square: f64 },
}

impl Losses {
    fn new(family: Family, &Scales { sigma, shape, .. }: &Scales) -> Self {
        match family {
            Family::Logistic => Self::Odds {
                size: None,
                shift: 0.0,
            },
            Family::NegativeBinomial => Self::Odds {
                size: Some(shape.recip()),
                shift: shape.ln(),
            },
            Family::Poisson => Self::Poisson,
            Family::Gaussian | Family::Student => Self::Student {
                power: (shape + 1.0) / 2.0,
                inverse_square: (shape * sigma * sigma).recip(),
            },
        }
    }

    /// Writes the derivatives for a panel, and returns the sum of its losses if `with_loss`.
    #[inline(always)]
    fn of<S: Simd>(
        self,
        simd: S,
        responses: &Responses,
        eta: &[f64; PANEL],
        slopes: &mut [f64; PANEL],
        with_loss: bool,
    ) -> f64 {
        let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
        let mut sum = zero;
        for at in (0..PANEL).step_by(Vector::<f64, S>::LEN) {
            let (weight, y) = (
                load(simd, &responses.weight[at..]),
                load(simd, &responses.response[at..]),
            );
            let eta = load(simd, &eta[at..]) + load(simd, &responses.offset[at..]);
            // The loss is `plain + factor ln(argument)`.
            let (slope, plain, factor, argument) = match self {
                Self::Odds { size, shift } => {
                    let m = match size {
                        Some(size) => y + size,
                        None => load(simd, &responses.trials[at..]),
                    };
                    let z = eta + shift;
                    let odds = exp2_above::<f64, S>(z.abs() * -std::f64::consts::LOG2_E, -256.0);
                    let chance = z.simd_gt(zero).select(one, odds) / (one + odds);
                    (m * chance - y, m * z.max(zero) - y * z, m, one + odds)
                }
                Self::Poisson => {
                    let mean = exp::<f64, S>(eta);
                    (mean - y, mean - y * eta, zero, one)
                }
                Self::Student {
                    power,
                    inverse_square,
                } => {
                    let pull = (eta - y) * inverse_square;
                    let argument = one + pull * (eta - y);
                    (
                        pull * (2.0 * power) / argument,
                        zero,
                        splat(simd, power),
                        argument,
                    )
                }
            };
            store::<f64, S>(weight * slope, &mut slopes[at..]);
            if with_loss {
                // The product with zero keeps a NaN or an overflow, which `ln` would drop.
                sum += weight * (plain + factor * ln::<S>(argument) + zero * argument);
            }
        }
        sum.reduce_sum()
    }
}
