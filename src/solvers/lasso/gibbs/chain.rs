//! A chain, and the moves that every family has.

use super::plan::Plan;
use super::random::{gamma, local_variance, slice};
use crate::math::linalg::{add_scaled, dot};
use crate::math::seed::Generator;
use crate::solvers::lasso::model::{Model, State};
use crate::solvers::lasso::normal::{Solver, System};
use crate::solvers::lasso::settings::LAMBDA_PRIOR_RATE;
use crate::solvers::lasso::table::Point;
use rand::seq::IndexedRandom;

/// Few standardised coefficients are larger than this.
const LONGEST_SLIDE: f64 = 4.0;

/// A position and its random stream.
pub struct Chain {
    pub state: State,
    pub random: Generator,
    pub sweeps: usize,
    /// Passes over the table for a gradient.
    pub evaluations: u64,
    /// The step of its moves, which it tunes while `adapting`.
    pub step: f64,
    pub adapting: bool,
}

/// Scratch space for moving chains by one plan.
pub struct Mover<'a> {
    pub model: &'a Model<'a>,
    pub plan: &'a Plan<'a>,
    pub solver: Solver<'a>,
    /// The factorisations at the chain's scales and at proposed ones.
    pub current: System,
    pub proposed: System,
    /// The loss at the chain's coefficients and at proposed ones.
    pub point: Point,
    pub trial: Point,
    /// Each has a value for every column of the table, or for every coefficient if there is none.
    pub vectors: [Vec<f64>; 4],
}

impl<'a> Mover<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let (model, table) = (plan.model, plan.basis.table.as_ref());
        let solver = Solver::new(model, plan.basis);
        Self {
            model,
            plan,
            current: solver.system(),
            proposed: solver.system(),
            solver,
            point: Point::new(table),
            trial: Point::new(table),
            vectors: [(); 4].map(|()| vec![0.0; table.map_or(model.width(), |table| table.width)]),
        }
    }

    /// Draws the local scales given the coefficients.
    pub fn draw_locals(&mut self, Chain { state, random, .. }: &mut Chain) {
        let rate = state.scales.lambda / self.model.unit(state.scales.sigma);
        let penalized = state.beta[self.model.penalized.clone()].iter();
        self.solver
            .set_locals(penalized.map(|b| local_variance(rate * b.abs(), random)));
    }

    /// Moves along a direction that the data cannot see, under the Laplace prior itself. Given the
    /// local scales, twin columns with a large effect trade it only in tiny steps.
    pub fn slide(&self, Chain { state, random, .. }: &mut Chain) {
        let Some(direction) = self.plan.null_directions.choose(random) else {
            return;
        };
        let mut moved = state.clone();
        let mut level = |step: f64| {
            moved.beta.copy_from_slice(&state.beta);
            add_scaled(&mut moved.beta, step, direction);
            self.model.log_joint_prior(&moved)
        };
        let step = slice(LONGEST_SLIDE, random, &mut level);
        add_scaled(&mut state.beta, step, direction);
    }

    /// Draws `λ` and each factor's sd given the coefficients, with the local scales integrated out.
    pub fn draw_scales(&self, Chain { state, random, .. }: &mut Chain) {
        let (model, State { beta, scales, .. }) = (self.model, state);
        if model.lambda.is_none() {
            let total = model.size(beta) / model.unit(scales.sigma) + LAMBDA_PRIOR_RATE;
            let lambda = gamma((model.penalized.len() + 1) as f64, random) / total;
            if lambda >= model.floor {
                scales.lambda = lambda;
            }
        }
        for (factor, ratio) in model.factors.iter().zip(&mut scales.factors) {
            let (effects, tau) = (&beta[factor.levels.clone()], *ratio * scales.sigma);
            let (count, squares) = (effects.len() as f64, dot(effects, effects) / (tau * tau));
            let mut level = |step: f64| {
                let growth = step.exp();
                (1.0 - count) * step - squares / (2.0 * growth * growth) - tau * growth
            };
            *ratio *= slice(5.0 / count.sqrt(), random, &mut level).exp();
        }
    }
}

/// Draws `σ` given the coefficients and each `τ`, within an interval of this `width` in `log σ`.
pub fn draw_sigma(
    model: &Model<'_>,
    chain: &mut Chain,
    width: f64,
    log_likelihood: &dyn Fn(f64) -> f64,
) {
    let State { beta, scales, .. } = &mut chain.state;
    let (penalty, count) = (
        scales.lambda * model.size(beta),
        model.penalized.len() as f64,
    );
    let mut level = |step: f64| {
        let sigma = scales.sigma * step.exp();
        log_likelihood(sigma) - count * step - penalty / sigma
    };
    let step = slice(width, &mut chain.random, &mut level);
    scales.set_sigma(scales.sigma * step.exp());
}
