//! The Fokker-Planck solvers against exact and independent answers.

mod marching;
mod systems;
