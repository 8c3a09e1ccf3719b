//! The Fokker-Planck solvers against exact and independent answers.

mod adam;
mod marching;
mod systems;
