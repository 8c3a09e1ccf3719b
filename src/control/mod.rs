//! Steers a whole population from one density to another at least cost.

mod error;
mod policy;
mod problem;
mod solution;

pub use crate::evolve::Gaussian;
pub use error::Error;
pub use policy::Policy;
pub use problem::{Cost, Problem, Target};
pub use solution::{Cause, Record, Solution, State};

use crate::device::Choice;
use crate::monitor::Monitor;

/// What updates the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum), value(rename_all = "lower"))]
pub enum Optimizer {
    /// The natural gradient; the others are there to compare with
    #[default]
    Natural,
    /// Adam with weight decay
    AdamW,
    /// Adam in the eigenbases of each layer's gradients
    Soap,
    /// Limited-memory BFGS
    Lbfgs,
}

/// How to solve. The defaults need no tuning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// What updates the policy.
    pub optimizer: Optimizer,
    /// The same seed gives the same bits at any thread count.
    pub seed: u64,
    /// Where the flow and its derivatives run.
    pub device: Choice,
    /// The most updates to make, if the stopping rule has not ended the run by then.
    pub max_iterations: u64,
    /// How many sample paths the solution keeps.
    pub paths: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            optimizer: Optimizer::Natural,
            seed: 0,
            device: Choice::Auto,
            max_iterations: 5000,
            paths: 256,
        }
    }
}

/// Finds the cheapest policy for `problem`. A folded map, a cost unbounded below or a state that is
/// not finite is no `Err`: the solution keeps the last good policy and says why in
/// [`Solution::distrust`].
///
/// The monitor hears of every update. If it stops the run, [`Error::Cancelled`] holds the state.
pub fn control(
    problem: &Problem<'_>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Solution, Error> {
    solve(problem, settings, None, monitor)
}

/// Goes on with a cancelled run of the same problem and settings.
pub fn resume(
    problem: &Problem<'_>,
    settings: &Settings,
    state: State,
    monitor: &mut dyn Monitor,
) -> Result<Solution, Error> {
    solve(problem, settings, Some(state), monitor)
}

fn solve(
    problem: &Problem<'_>,
    _: &Settings,
    _: Option<State>,
    _: &mut dyn Monitor,
) -> Result<Solution, Error> {
    problem.check()?;
    Err(Error::Invalid("the solver is not built yet".into()))
}
