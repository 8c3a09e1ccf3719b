//! A tanh network for each step, trained by the natural gradient. It serves any number of variables.
//!
//! Step `k` moves `x` to `x + h (V tanh(W x + b) + A x + c)`. An update draws a fresh Sobol batch,
//! finds the force `ξ` left on each node of each path, and solves `(E 𝒥ᵀH𝒥 + μP) Δ = E 𝒥ᵀξ` by
//! conjugate gradients. `H` is the cost's curvature along a path, and `P` is a Kronecker product for
//! each layer. Forces vanish particle by particle at the optimum, so the gradient's noise does too.
//!
//! A run starts with `A` and `c` alone. When it stalls, it moves to any cheaper route that a search
//! finds, doubles the steps, or adds units. The gap is `½ E ξᵀH⁻¹ξ` plus what the steps hide, or else
//! what the search can still save.

mod assess;
mod baselines;
mod curvature;
mod density;
mod derivatives;
mod feedback;
mod field;
mod flow;
mod gram;
mod grow;
mod layout;
mod natural;
mod objective;
mod points;
mod run;
mod search;
mod state;
mod timing;
mod update;
mod weights;

pub use derivatives::{Derivatives, Sampled};
pub(crate) use feedback::Fields;
pub(super) use run::solve;
pub(crate) use state::{Stop, Training};
pub use weights::Network;
