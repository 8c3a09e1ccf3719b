//! The exact route: Markov chains that leave the posterior invariant.
//!
//! If too many moves diverge or too many draws are stuck, the step is halved and drawing begins
//! again. When that no longer helps, the result is untrusted.

mod exact;
mod hamiltonian;
mod record;
mod transition;
mod warm_up;

pub(super) use exact::{bytes_needed, exact};
pub(super) use warm_up::Mode;

/// Each chain pays for its own way to the posterior, and R-hat needs each to be long, so there
/// are few. These are still enough for a batch to repay a call into Python, or a second thread.
const CHAINS: usize = 16;
