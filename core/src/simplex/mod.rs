//! Wasserstein diffusion on the probability simplex (Li, arXiv 2307.00678; Gao, Li and Liu, arXiv
//! 2408.08505).
//!
//! A reversible chain has rates `Q`, a stationary law `π` and conductances `ω_ij = π_i Q_ij`. With
//! `θ_ij` a [`Mean`] of `p_i/π_i` and `p_j/π_j`, a free energy `ψ` and a noise level `ε`:
//!
//! ```text
//! K(p) = Σ_{i<j} ω_ij θ_ij (e_i - e_j)(e_i - e_j)ᵀ
//! dp   = [-K∇ψ + ε (div K - ½ K ∇log pdet K)] dt + √(2εK) dW
//! ```
//!
//! The invariant density is proportional to `exp(-ψ/ε) / √pdet K`. A step is Euler's, followed by a
//! Metropolis test, which keeps that law exact and the point inside the simplex.
//!
//! [`Diffusion`] is one path, with its size in its type. [`Walker`] is the same step on lent memory,
//! for any number of states and for a path in each SIMD lane.

mod chain;
mod diffusion;
mod laplacian;
mod mean;
mod number;
mod walker;

pub use chain::{Fault, balance};
pub use diffusion::Diffusion;
pub use mean::Mean;
pub use number::Number;
pub use walker::{Dynamics, Walker};
