//! What is to be simulated.

use super::settings::require;
use super::{Error, Fault, Mean};
use crate::compute::expression::Function;
use wasserflow_core::simplex::balance;

/// A connected, reversible Markov chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    stationary: Vec<f64>,
    /// The two states of each edge, and its conductance `ω`.
    pub(super) edges: Vec<([usize; 2], f64)>,
}

impl Chain {
    /// The most states that a problem may have.
    pub const MAX_STATES: usize = 256;

    /// The chain with these square `rates`, which are row-major with a row the state that is left.
    /// Their diagonal is ignored.
    pub fn new(rates: &[f64]) -> Result<Self, Fault> {
        let mut stationary = vec![0.0; rates.len().isqrt()];
        let mut conductance = vec![0.0; rates.len()];
        balance(rates, &mut stationary, &mut conductance)?;
        let n = stationary.len();
        let pairs = (0..n).flat_map(|i| (i + 1..n).map(move |j| [i, j]));
        let edges = pairs.map(|[i, j]| ([i, j], conductance[i * n + j]));
        let edges = edges.filter(|edge| edge.1 > 0.0).collect();
        Ok(Self { stationary, edges })
    }

    /// The stationary law, `π`.
    pub fn stationary(&self) -> &[f64] {
        &self.stationary
    }
}

/// A diffusion on the simplex, from one point at time zero.
#[derive(Clone, Debug)]
pub struct Problem {
    /// Gives the simplex its geometry.
    pub chain: Chain,
    /// `θ`.
    pub mean: Mean,
    /// `ε`, which may be zero.
    pub noise: f64,
    /// `ψ`, as a function of the probabilities, if it is not `KL(p‖π)`.
    pub free_energy: Option<Function>,
    /// Probabilities that sum to one. A start with zeros is the limit of starts near it.
    pub initial: Vec<f64>,
    /// When to stop.
    pub t_end: f64,
    /// When to report: increasing, and within `[0, t_end]`. If there are none, the reports are at
    /// zero and after each hundredth of `t_end`. There is always one at `t_end`.
    pub times: Vec<f64>,
}

impl Problem {
    /// The number of states.
    pub fn states(&self) -> usize {
        self.chain.stationary.len()
    }

    /// The times of a complete solution's snapshots.
    pub fn output_times(&self) -> Vec<f64> {
        crate::math::times::output_times(&self.times, self.t_end, 100)
    }

    /// Names the first thing that is wrong with the problem, if any is.
    pub fn check(&self) -> Result<(), Error> {
        let (n, most) = (self.states(), Chain::MAX_STATES);
        require(
            n <= most,
            format_args!("there are {n} states; the limit is {most}"),
        )?;
        crate::math::times::check_times(&self.times, self.t_end).map_err(Error::Invalid)?;
        require(
            self.noise.is_finite() && self.noise >= 0.0,
            "the noise must be finite and not negative",
        )?;
        let inputs = self.free_energy.as_ref().map_or(n, Function::dim);
        require(
            self.initial.len() == n && inputs == n,
            format_args!("the start and the free energy must each have the chain's {n} states"),
        )?;
        let total: f64 = self.initial.iter().sum();
        require(
            self.initial.iter().all(|&p| p >= 0.0) && (total - 1.0).abs() <= 1e-9,
            "the start's probabilities must not be negative, and must sum to one",
        )
    }
}
