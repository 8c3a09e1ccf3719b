//! Accelerated attention: tokens as particles with a position `x` and a momentum `y`.
//!
//! An [`Oracle`] gives the velocity `F` and the force `G` in
//!
//! ```text
//! X' = F        Y' = G - α(t) Y
//! ```
//!
//! A [`System`] is the oracle of softmax or linear attention, [`Damping`] is `α`, and an
//! [`Integrator`] makes the [`Plan`] of one step. [`attention_step`] is the flow without momentum.

mod forces;
mod integrator;
pub(crate) mod rows;
mod schedule;
mod system;
mod tokens;
mod workspace;

pub use forces::{Adjoints, Forces};
pub use integrator::{Integrator, Oracle, Plan};
pub use schedule::{Damping, MeanDecay, Number, Schedule, Sine};
pub use system::{Attending, System, attention_step};
pub use tokens::{Divisor, Tokens};
pub use workspace::TokenWorkspace;
