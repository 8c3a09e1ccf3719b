//! The numbers of a solution, and the verdict on them.

use crate::math::monitor::{Cancelled, Monitor};
use crate::solvers::Distrust;
use serde::{Deserialize, Serialize};

/// The gap at which refinement stops, as a share of [`scale`].
pub(super) const AIM: f64 = 3e-3;
/// The largest gap, with twice the standard error, that is trusted.
pub(super) const TRUSTED: f64 = 8e-3;
/// The most that a policy of given `steps` may really cost above its cost at the nodes.
const BETWEEN: f64 = 1e-2;

/// What gaps are measured against: the cost's own size, unless a constant in it has made that much
/// larger or smaller than the `energy` of moving.
pub(super) fn scale(cost: f64, energy: f64) -> f64 {
    cost.abs().max(0.1 * energy).min(4.0 * energy)
}

/// One point of the convergence history.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Iterations so far.
    pub iteration: u64,
    /// The cost of the policy at that time. It is finite.
    pub cost: f64,
    /// Its [`Solution::gap`](super::Solution::gap). It is finite and not negative.
    pub gap: f64,
}

/// What makes a cost meaningless, whatever its gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Flaw {
    Folded,
    Unbounded,
    NotFinite,
}

impl Flaw {
    fn distrust(self) -> Distrust {
        match self {
            Self::Folded => Distrust::new(
                "the map folds: paths cross within a step, so the entropy is not the one computed",
                "try more steps",
            ),
            Self::Unbounded => Distrust::new(
                "the cost is unbounded below: particles run off to infinity",
                "check the signs of the costs",
            ),
            Self::NotFinite => Distrust::new(
                "a cost or its gradient is not finite where there are particles",
                "define the costs wherever the population can be",
            ),
        }
    }
}

/// The numbers of a solution. Those of independent blocks add.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub cost: f64,
    pub cost_error: f64,
    pub gap: f64,
    /// The size of what the control can change.
    pub energy: f64,
    /// What the running cost between the nodes adds to its trapezoid rule.
    pub between: f64,
    /// What a well or a route that the policy does not use would save. The gap is no less.
    pub missed: f64,
    pub flaw: Option<Flaw>,
    pub iterations: u64,
    pub history: Vec<Record>,
}

impl Tally {
    /// The numbers of a problem that has no solution.
    pub(super) fn flawed(flaw: Flaw) -> Self {
        Self {
            cost: f64::NAN,
            cost_error: f64::NAN,
            gap: f64::INFINITY,
            flaw: Some(flaw),
            ..Self::default()
        }
    }

    /// The totals. In the history, the blocks that are yet to be solved count at their final cost.
    pub(super) fn sum<'a>(tallies: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let total = |of: fn(&Self) -> f64| tallies.clone().map(of).sum::<f64>();
        let mut sum = Self {
            cost: total(|tally| tally.cost),
            cost_error: total(|tally| tally.cost_error.powi(2)).sqrt(),
            gap: total(|tally| tally.gap),
            energy: total(|tally| tally.energy),
            between: total(|tally| tally.between),
            missed: total(|tally| tally.missed),
            flaw: tallies.clone().find_map(|tally| tally.flaw),
            ..Self::default()
        };
        for own in tallies {
            let others = [sum.cost - own.cost, sum.gap - own.gap];
            let [cost, gap] = others.map(|x| if x.is_finite() { x } else { 0.0 });
            sum.history.extend(own.history.iter().map(|record| Record {
                iteration: sum.iterations + record.iteration,
                cost: cost + record.cost,
                gap: gap.max(0.0) + record.gap,
            }));
            sum.iterations += own.iterations;
        }
        sum
    }

    /// Records a saving that the policy misses.
    pub(super) fn miss(&mut self, saving: f64) {
        self.missed = self.missed.max(saving);
        if saving > self.gap {
            self.gap = saving;
        }
    }

    /// Why the cost cannot be vouched for, if it cannot. `steps` are the problem's, if it has any.
    pub(super) fn distrust(&self, steps: Option<usize>) -> Option<Distrust> {
        let (scale, gap) = (
            scale(self.cost, self.energy),
            self.gap + 2.0 * self.cost_error,
        );
        let exceeds = |value: f64, limit: f64| value.is_nan() || value > limit;
        if let Some(flaw) = self.flaw {
            Some(flaw.distrust())
        } else if let Some(steps) = steps.filter(|_| exceeds(self.between, BETWEEN * scale)) {
            Some(Distrust::new(
                format!(
                    "the paths pass the running cost between the nodes of their {steps} steps: \
                     they really cost {:.6}, not {:.6}",
                    self.cost + self.between,
                    self.cost
                ),
                "leave out `steps`, or give more",
            ))
        } else if self.missed > (TRUSTED * scale).max(0.9 * self.gap) {
            Some(Distrust::new(
                format!(
                    "the run did not converge on the lowest minimum: a well, a route or a part of \
                     the target that the policy misses would save about {:.3e}",
                    self.missed
                ),
                "widen any narrow well, or choose variables so that at most three are coupled",
            ))
        } else {
            exceeds(gap, TRUSTED * scale).then(|| {
                Distrust::new(
                    format!(
                        "the run did not converge: the cost may be {gap:.3e} from its minimum, \
                         and {:.3e} is allowed",
                        TRUSTED * scale
                    ),
                    "try smoother costs, some diffusion, a lighter target or more iterations",
                )
            })
        }
    }
}

/// Counts the iterations of one method on one block, and keeps the monitor informed.
pub(super) struct Counter<'a> {
    pub monitor: &'a mut dyn Monitor,
    /// Iterations made before this method began.
    pub before: u64,
    pub count: u64,
    pub most: u64,
    /// The share of all the variables that is solved, and the share that this block has.
    pub shares: [f64; 2],
    /// The share of this block's work that is done, if that can be told.
    pub fraction: Option<f64>,
}

impl Counter<'_> {
    pub fn report(&mut self, stage: &'static str) -> Result<(), Cancelled> {
        let [done, own] = self.shares;
        let fraction = self.fraction.or((done > 0.0).then_some(0.0));
        (self.monitor).report(
            stage,
            self.before + self.count,
            fraction.map(|share| done + own * share),
        )
    }

    pub fn is_spent(&self) -> bool {
        self.count >= self.most
    }
}
