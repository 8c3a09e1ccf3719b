//! What the warm-up has learnt, and the moves that follow from it.
//!
//! Costs are rough nanoseconds worked out from the sizes. No clock is read, so that the same seed
//! gives the same draws on a busy machine.

use super::random::normal;
use crate::math::seed::Generator;
use crate::solvers::lasso::model::{Model, Scale, Scales, State};
use crate::solvers::lasso::normal::{Basis, Quadratic, Site, Solver};
use crate::solvers::lasso::table::{Point, Table};
use crate::solvers::sample::{Summary, mean_and_sd};
use rand::RngExt;
use std::f64::consts::FRAC_PI_2;

/// A scale moves with the coefficients if its variance is this many times that given them.
const INFLATION: f64 = 1.6;
/// Scales that are proposed together. With more, too few proposals are accepted.
const GROUP: usize = 4;
/// The share of proposals that are random steps, which find what the warm-up did not see.
const WALKS: f64 = 0.15;
/// Stretching the coefficients is worth a pass over the table if it moves `λ` by this share of
/// the variance of a draw given them.
const LEAST_STRETCH: f64 = 0.4;
/// A normal posterior allows a Hamiltonian step of π/2. One that is far from it allows less than this.
const FAR_FROM_NORMAL: f64 = 0.95;
/// The most steps of a Hamiltonian move.
pub const MOST_STEPS: f64 = 64.0;
/// Rows that the parabolas of one plan may visit, over all the states that they average.
const SITE_VISITS: usize = 1 << 19;

/// Where chains begin.
pub struct Start {
    /// States across the bulk of the posterior, the likeliest first.
    pub bulk: Vec<State>,
    /// The centres of any separate modes, between which chains jump.
    pub modes: Vec<State>,
}

/// A logistic density with another width on each side of its median.
#[derive(Clone, Copy)]
struct Marginal {
    median: f64,
    widths: [f64; 2],
    sd: f64,
}

impl Marginal {
    fn of(values: &mut [f64]) -> Self {
        // A little wider than the values, since the 5% quantile is 2.94 widths out.
        let Summary {
            sd, q05, q50, q95, ..
        } = Summary::of(values);
        Self {
            median: q50,
            widths: [q50 - q05, q95 - q50].map(|reach| reach.max(0.5 * sd) / 2.7),
            sd,
        }
    }

    fn draw(&self, random: &mut Generator) -> f64 {
        let level: f64 = random.sample(rand_distr::Open01);
        self.median + self.widths[usize::from(level > 0.5)] * (level / (1.0 - level)).ln()
    }

    fn log_density(&self, x: f64) -> f64 {
        let width = self.widths[usize::from(x > self.median)];
        let distance = (x - self.median).abs() / width;
        -distance - 2.0 * (-distance).exp().ln_1p() - width.ln()
    }
}

/// How to sweep.
pub struct Plan<'a> {
    pub model: &'a Model<'a>,
    pub basis: &'a Basis,
    pub modes: &'a [State],
    /// The loss of a gaussian model.
    exact: &'a Quadratic,
    /// For another family, the parabolas that stand in for it.
    approximate: Option<Quadratic>,
    /// The scales that move together with the coefficients, a group at a time.
    pub groups: Vec<Vec<Scale>>,
    /// The law of each scale's logarithm. That of `σ` is net of `slope` times that of `λ`.
    marginals: Vec<(Scale, Marginal)>,
    slope: f64,
    /// The sd of `log σ` and of the log of the shape, or a bound on them.
    pub spreads: [f64; 2],
    /// The step of a Hamiltonian move, or of one row's linear predictor, in sds.
    pub step: f64,
    /// Whether such moves should often go further.
    pub is_far_from_normal: bool,
    /// The sd of the log of a factor on all the coefficients, if such a move pays.
    pub stretch: Option<f64>,
    /// Sweeps from one move of all the coefficients at once to the next.
    pub period: usize,
    /// Whether each row has its own linear predictor to move.
    free_rows: bool,
    /// Changes in the coefficients that the data cannot see, if they are few.
    pub null_directions: Vec<Vec<f64>>,
    /// Of the local scales and of a factorisation.
    costs: [f64; 2],
}

impl<'a> Plan<'a> {
    /// The plan before anything has been measured.
    pub fn blind(
        model: &'a Model<'a>,
        basis: &'a Basis,
        exact: &'a Quadratic,
        start: &'a Start,
    ) -> Self {
        let costs = Solver::new(model, basis).costs();
        let free_rows = basis
            .reduced()
            .is_some_and(|reduced| reduced.flat() == 1 && 1 + reduced.rank() == model.rows());
        let mut plan = Self {
            model,
            basis,
            modes: &start.modes,
            exact,
            approximate: None,
            groups: Vec::new(),
            marginals: Vec::new(),
            slope: 0.0,
            spreads: [0.5; 2],
            step: 0.5,
            is_far_from_normal: false,
            stretch: None,
            period: 1,
            free_rows: free_rows && !model.family.has_sigma(),
            null_directions: match basis.reduced() {
                Some(reduced) if reduced.order.len() <= 2 * reduced.rank() => {
                    reduced.null_directions().collect()
                }
                _ => Vec::new(),
            },
            costs,
        };
        plan.groups = plan.movable().map(|scale| vec![scale]).collect();
        if basis.table.is_none() && basis.reduced().is_none() {
            // As much time goes to one kind of move as to the other, so neither is far from the better.
            let ratio = (2.0 * costs[1] / plan.coordinate_cost()) as usize;
            plan.period = if ratio < 8 { 1 } else { ratio };
        }
        plan.approximate(&start.bulk[..1]);
        plan
    }

    /// Passes over the rows in a sweep, if they are free: enough for their random walk to cross the
    /// posterior, unless that would take several times as long as the rest of the sweep.
    pub fn row_passes(&self) -> Option<usize> {
        let affordable = 2.5 * (self.costs[0] + self.costs[1] / 2.0) / self.row_pass_cost();
        let passes = (5.0 / (self.step * self.step)).min(affordable);
        self.free_rows.then(|| (passes as usize).clamp(5, 64))
    }

    fn row_pass_cost(&self) -> f64 {
        let rows = self.model.rows() as f64;
        rows * (ROW_COST + rows / 2.0)
    }

    /// The loss, or its stand-in.
    pub fn quadratic(&self) -> &Quadratic {
        self.approximate.as_ref().unwrap_or(self.exact)
    }

    /// The scales that a proposal may hold. A gaussian `σ` has a closed form, and free rows move
    /// `λ` by themselves unless there is a factor beside it.
    fn movable(&self) -> impl Iterator<Item = Scale> {
        self.model
            .inferred()
            .into_iter()
            .filter(|scale| match scale {
                Scale::Sigma => self.basis.table.is_some(),
                Scale::Shape => false,
                _ => !self.free_rows || !self.model.factors.is_empty(),
            })
    }

    /// Learns from the `scales` of every sweep of a window, and from some of its `states`.
    pub fn learn(&mut self, scales: &[Scales], states: &[State]) {
        let model = self.model;
        let logs = |scale: Scale| Vec::from_iter(scales.iter().map(|scales| scales[scale].ln()));
        let (sigmas, lambdas) = (logs(Scale::Sigma), logs(Scale::Lambda));
        let ((sigma, sigma_sd), (lambda, lambda_sd)) =
            (mean_and_sd(&sigmas), mean_and_sd(&lambdas));
        self.spreads = [sigma_sd, mean_and_sd(&logs(Scale::Shape)).1];
        if self.basis.table.is_some() && model.sigma.or(model.lambda).is_none() {
            let products = sigmas
                .iter()
                .zip(&lambdas)
                .map(|(s, l)| (s - sigma) * (l - lambda));
            self.slope = products.sum::<f64>() / (scales.len() as f64 * lambda_sd * lambda_sd);
        }
        let marginal = |scale: Scale| {
            let mut values: Vec<_> = scales
                .iter()
                .map(|scales| self.coordinate(scales, scale))
                .collect();
            (scale, Marginal::of(&mut values))
        };
        self.marginals = self.movable().map(marginal).collect();
        let is_inflated = |(scale, marginal): &&(Scale, Marginal)| {
            let precision = match *scale {
                Scale::Factor(factor) => 2.0 * model.factors[factor].levels.len() as f64,
                Scale::Lambda => (model.penalized.len() + 1) as f64,
                _ => model.count + model.penalized.len() as f64,
            };
            precision * marginal.sd.powi(2) > INFLATION
        };
        let inflated: Vec<_> = self
            .marginals
            .iter()
            .filter(is_inflated)
            .map(|pair| pair.0)
            .collect();
        let size = inflated
            .len()
            .div_ceil(inflated.len().div_ceil(GROUP).max(1));
        self.groups = inflated.chunks(size.max(1)).map(Vec::from).collect();
        // Where the local scales are most of the work, more proposals are nearly free.
        let repeats = ((self.costs[0] / (4.0 * self.costs[1])) as usize).clamp(1, 4);
        self.groups = vec![self.groups.clone(); repeats].concat();
        self.is_far_from_normal = self.step < FAR_FROM_NORMAL;
        self.approximate(states);
    }

    /// Gives each row the parabola with its loss's average slope and curvature over `states`.
    fn approximate(&mut self, states: &[State]) {
        let Some(table) = self.basis.table.as_ref().filter(|_| !self.free_rows) else {
            return;
        };
        let states = states
            .iter()
            .step_by((states.len() * table.rows).div_ceil(SITE_VISITS).min(8));
        let (share, mut point) = ((states.len() as f64).recip(), Point::new(Some(table)));
        let mut means = vec![[0.0; 3]; table.rows];
        for state in states {
            point.phi.copy_from_slice(&state.phi);
            table.evaluate(&mut point, &state.scales, false);
            for (row, (means, &eta)) in means.iter_mut().zip(&point.eta).enumerate() {
                let [slope, curvature] = table.derivatives(row, eta, &state.scales);
                *means = [
                    means[0] + share * eta,
                    means[1] + share * slope,
                    means[2] + share * curvature,
                ];
            }
        }
        let sites: Vec<_> = means
            .iter()
            .map(|&[eta, slope, curvature]| Site::at(eta, [slope, curvature]))
            .collect();
        self.approximate = Some(Quadratic::of_table(table, &sites));
        let stiffness = 1.0
            + means
                .iter()
                .map(|[eta, _, curvature]| curvature * eta * eta)
                .sum::<f64>();
        let pays =
            !self.model.family.has_sigma() && self.model.width() as f64 > LEAST_STRETCH * stiffness;
        self.stretch = pays.then(|| stiffness.sqrt().recip());
    }

    fn coordinate(&self, scales: &Scales, scale: Scale) -> f64 {
        scales[scale].ln()
            - if scale == Scale::Sigma {
                self.slope * scales.lambda.ln()
            } else {
                0.0
            }
    }

    /// New values for a group, and the log of the proposal density backwards over that forwards.
    pub fn propose(&self, group: &[Scale], from: &Scales, random: &mut Generator) -> (Scales, f64) {
        let (mut to, mut log_ratio) = (from.clone(), 0.0);
        let walker = (self.marginals.is_empty() || random.random::<f64>() < WALKS)
            .then(|| random.random_range(0..group.len()));
        for (at, &scale) in group
            .iter()
            .enumerate()
            .filter(|(at, _)| walker.is_none_or(|walker| walker == *at))
        {
            let marginal = self
                .marginals
                .iter()
                .find(|pair| pair.0 == scale)
                .map(|pair| pair.1);
            let step = match marginal {
                Some(marginal) if walker != Some(at) => {
                    let (old, new) = (self.coordinate(from, scale), marginal.draw(random));
                    log_ratio += marginal.log_density(old) - marginal.log_density(new);
                    new - old
                }
                Some(marginal) => {
                    marginal.sd * random.random_range(-1.0..1.5_f64).exp() * normal(random)
                }
                None => random.random_range(-2.5..1.5_f64).exp() * normal(random),
            };
            to[scale] *= step.exp();
            if scale == Scale::Lambda {
                to.sigma *= (self.slope * step).exp();
            }
        }
        (to, log_ratio)
    }

    fn coordinate_cost(&self) -> f64 {
        self.model.width() as f64 * (45.0 + self.model.dense() as f64 / 4.0)
    }

    /// Of one sweep.
    pub fn cost(&self) -> f64 {
        let ([locals, solve], proposals) = (self.costs, self.groups.len() as f64);
        let block = 500.0 + locals + solve * (1.0 + proposals);
        let rows = self.model.rows() as f64;
        let pass = |table: &Table| {
            rows * (6.0 + table.dense as f64 / 4.0) + 300.0 + 0.4 * (table.dense as f64).powi(2)
        };
        match (&self.basis.table, self.row_passes()) {
            (None, _) if self.period > 1 => self.coordinate_cost() + block / self.period as f64,
            (None, _) => block,
            (Some(_), Some(passes)) => locals + solve / 2.0 + passes as f64 * self.row_pass_cost(),
            (Some(table), None) => {
                let others = f64::from(self.stretch.is_some())
                    + 4.0 * f64::from(self.model.family.shape().is_some());
                block
                    + pass(table)
                        * (steps(self.step) * if self.is_far_from_normal { 1.5 } else { 1.0 }
                            + proposals
                            + others)
            }
        }
    }
}

/// Nanoseconds to draw one row's linear predictor, but for the products.
const ROW_COST: f64 = 150.0;

/// The steps of about this size in which a Hamiltonian move turns a quarter of a circle.
pub fn steps(step: f64) -> f64 {
    (FRAC_PI_2 / step - 0.15).ceil().clamp(1.0, MOST_STEPS)
}
