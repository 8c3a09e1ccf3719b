//! Particles that carry their own log density and score along a velocity field.
//!
//! For a velocity `f` with Jacobian `J`, a particle at `x` with log density `ℓ` and score `s = ∇ℓ` obeys
//!
//! ```text
//! x' = f        ℓ' = -div f        s' = -(Jᵀs + ∇div f)
//! ```
//!
//! A [`Network`] gives the three right-hand sides in one pass, and [`euler`] and [`rk4`] step them.

mod network;
mod step;

pub use network::{Activation, Network, Trace, Weights};
pub use step::{Field, RungeKutta, euler, rk4};

/// Three buffers for a cloud: its state `(x, ℓ, s)`, or the fields `(f, div f, Jᵀs + ∇div f)` that
/// move each part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Triple<Buffer> {
    /// `x` or `f`: a row a particle.
    pub position: Buffer,
    /// `ℓ` or `div f`: a number a particle.
    pub log_density: Buffer,
    /// `s` or `Jᵀs + ∇div f`: a row a particle.
    pub score: Buffer,
}

impl<Owner> Triple<Owner> {
    /// Lends the buffers for reading.
    pub fn view<Buffer: ?Sized>(&self) -> Triple<&Buffer>
    where
        Owner: core::borrow::Borrow<Buffer>,
    {
        Triple {
            position: self.position.borrow(),
            log_density: self.log_density.borrow(),
            score: self.score.borrow(),
        }
    }

    /// Lends the buffers for writing.
    pub fn view_mut<Buffer: ?Sized>(&mut self) -> Triple<&mut Buffer>
    where
        Owner: core::borrow::BorrowMut<Buffer>,
    {
        Triple {
            position: self.position.borrow_mut(),
            log_density: self.log_density.borrow_mut(),
            score: self.score.borrow_mut(),
        }
    }
}
