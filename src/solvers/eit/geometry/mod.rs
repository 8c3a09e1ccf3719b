//! The body: its mesh, and the grids that are laid over it.

pub(super) mod body;
pub(super) mod cells;
pub(super) mod disc;
pub(crate) mod mesh;
pub(super) mod polynomials;
