//! Stochastic paths, and a score fitted to them that runs the flow of density backwards.
//!
//! 1. A small `pilot` chooses the steps, and `structure` finds which variables interact.
//! 2. A large `ensemble` gives the moments. A twin with steps twice as long checks them.
//! 3. The score is fitted to the ensemble by least squares, in a `basis` of local terms or `ridges`.
//! 4. Paths that took no part in the fit bound the `entropy` from both sides.

mod basis;
mod dynamics;
mod ensemble;
mod entropy;
mod estimate;
mod fit;
mod model;
mod pilot;
mod ridges;
mod score;
mod solve;
mod structure;
mod walk;

pub(super) use model::Model;
pub(super) use solve::{check, solve, thinness};
