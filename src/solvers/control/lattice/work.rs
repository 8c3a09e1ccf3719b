//! The work that a run has done, counted so that the same seed stops at the same place.

use crate::math::monitor::Cancelled;
use crate::solvers::control::tally::Counter;

/// The outputs of all transforms in a run: about a minute on one thread.
const MOST_WORK: f64 = 1.2e9;

/// About a second.
const BRIEF_WORK: f64 = 2e7;

/// About five seconds.
const LONG_WORK: f64 = 1e8;

pub(super) struct Work<'a, 'm> {
    /// It counts sweeps.
    pub counter: &'a mut Counter<'m>,
    pub outputs: f64,
}

impl Work<'_, '_> {
    pub fn spend(&mut self, outputs: usize) -> Result<(), Cancelled> {
        self.outputs += outputs as f64;
        self.counter.report("refining")
    }

    pub fn affords(&self, outputs: f64) -> bool {
        self.outputs + outputs <= MOST_WORK
    }

    /// Whether the run is still short enough to aim for more than it needs to be trusted.
    pub fn is_patient(&self) -> bool {
        self.outputs < BRIEF_WORK
    }

    /// Whether the run is so long that it should end as soon as it can be trusted.
    pub fn is_long(&self) -> bool {
        self.outputs > LONG_WORK
    }

    /// Whether only the last sweep of a lattice is left.
    pub fn is_spent(&self) -> bool {
        !self.affords(0.0) || self.counter.count + 1 >= self.counter.most
    }
}
