//! What the warm-up saw, and the cheapest sweep that it allows.
//!
//! Costs are rough nanoseconds worked out from the sizes. No clock is read, so that the same seed
//! gives the same draws on a busy machine.

use super::block::Form;
use super::chain::{Chain, Proposal, Sweep};
use super::model::Model;
use crate::sample::mean_and_sd;

/// The mean and sd across chains of each parameter.
pub(super) struct Spread {
    /// Of `u/t`.
    coefficients: Vec<(f64, f64)>,
    log_t: (f64, f64),
    log_rate: (f64, f64),
    /// Of the log rate over a whole window, which is less noisy.
    pooled_log_rate: (f64, f64),
}

impl Spread {
    pub fn new(chains: &[Chain], log_rates: &[f64]) -> Self {
        let of = |f: &dyn Fn(&Chain) -> f64| mean_and_sd(&chains.iter().map(f).collect::<Vec<_>>());
        let coefficient = |j: usize| of(&|chain| chain.state.u[j] / chain.state.t);
        Self {
            coefficients: (0..chains[0].state.u.len()).map(coefficient).collect(),
            log_t: of(&|chain| chain.state.t.ln()),
            log_rate: of(&|chain| chain.state.rate.ln()),
            pooled_log_rate: mean_and_sd(log_rates),
        }
    }

    /// Whether no mean has moved by more than an sd, and no sd by more than a factor of four.
    /// Chains that drift together agree with each other, so the stopping rule cannot see them.
    pub fn matches(&self, earlier: &Self) -> bool {
        let marginals =
            |spread: &Self| [&spread.coefficients[..], &[spread.log_t, spread.log_rate]].concat();
        let mut pairs = marginals(self).into_iter().zip(marginals(earlier));
        pairs.all(|(a, b)| {
            let (narrow, wide) = (a.1.min(b.1), a.1.max(b.1));
            (a.0 - b.0).abs() <= wide && wide <= 4.0 * narrow
        })
    }

    /// The variance of `log r` over its variance given `u`.
    fn rate_inflation(&self) -> f64 {
        self.pooled_log_rate.1.powi(2) * (self.coefficients.len() + 1) as f64
    }

    pub fn proposal(&self, model: &Model) -> Proposal {
        let (centre, scale) = self.pooled_log_rate;
        if model.rate.is_some() || self.rate_inflation() < 1.6 {
            return Proposal::None;
        }
        Proposal::Student { centre, scale }
    }
}

/// How to get from one draw to the next.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub sweep: Sweep,
    /// Sweeps for each draw that is kept.
    pub thinning: usize,
    sweep_cost: f64,
}

impl Plan {
    /// Block sweeps, which mix on any table.
    pub fn block(model: &Model, form: &Form, proposal: Proposal) -> Self {
        let (rank, p) = (model.data.rank() as f64, model.data.predictors() as f64);
        let product = match form {
            Form::Predictors { .. } => 0.0,
            Form::Rows => rank * rank * (p / 2.0 - rank / 3.0),
        };
        let factorisations = if matches!(proposal, Proposal::None) {
            1.0
        } else {
            2.0
        };
        let factorisation = rank * (50.0 + 1.5 * rank + rank * rank / 80.0);
        Self {
            sweep: Sweep::Block(proposal),
            thinning: 1,
            sweep_cost: 2.0 * coordinate_cost(model)
                + product / 16.0
                + factorisations * factorisation,
        }
    }

    /// Coordinate sweeps alone, unless they are hopeless. A parameter then takes a random walk,
    /// whose memory is about its variance over its variance given all the others.
    pub fn coordinates(model: &Model, spread: &Spread) -> Option<Self> {
        let data = &model.data;
        let precision = data.rows * (2.0 * spread.log_t.0).exp();
        let coefficients = spread
            .coefficients
            .iter()
            .map(|(_, sd)| sd * sd * precision);
        let t = spread.log_t.1.powi(2) * (2.0 * data.freedom() + data.predictors() as f64);
        let inflation = coefficients
            .chain([t, spread.rate_inflation()])
            .fold(1.0, f64::max);
        (inflation <= 50.0).then(|| Self {
            sweep: Sweep::Coordinates,
            thinning: inflation.round() as usize,
            sweep_cost: coordinate_cost(model),
        })
    }

    /// Of one draw.
    pub fn cost(&self) -> f64 {
        self.sweep_cost * self.thinning as f64
    }
}

fn coordinate_cost(model: &Model) -> f64 {
    let (rank, p) = (model.data.rank() as f64, model.data.predictors() as f64);
    45.0 * p + 0.45 * rank * (p - rank / 2.0)
}
