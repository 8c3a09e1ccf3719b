//! The systems of tokens, with square, row-major matrices.

use super::{Divisor, Forces, Oracle, Tokens};
use crate::Error;
use crate::backend::{Attention, Reals, Score, require};
use crate::number::Element;

/// How tokens act on each other. Sums cover the tokens that `i` sees, `n_i` in number.
///
/// A force `-∇H` acts both ways, so only an unmasked system can be Hamiltonian.
#[derive(Debug)]
pub enum System<'a, Matrix: ?Sized> {
    /// With `z_i = Σ_j exp(x_iᵀA x_j) / n_i` and `κ_i = y_iᵀB y_i`, the velocity is `B y_i / z_i`, and
    /// the force is [`Forces::softmax_force`] on the values `U x_j`.
    ///
    /// If `U = A` and `B` are symmetric, the Hamiltonian is `Σ_i (κ_i / z_i - z_i) / 2`. Friction
    /// lowers it if `B` is positive definite.
    Softmax {
        /// `A`.
        score: &'a Matrix,
        /// `B`.
        mobility: &'a Matrix,
        /// `U`.
        value: &'a Matrix,
    },
    /// `F_i = Σ_j (x_jᵀA x_i) y_j / n_i` and `G_i = V x_i - Σ_j (y_i·y_j) A x_j / n_i`.
    ///
    /// If `A` and `V` are symmetric, the Hamiltonian is `Σ_i (y_i·F_i - x_iᵀV x_i) / 2`.
    Linear {
        /// `A`.
        score: &'a Matrix,
        /// `V`.
        potential: &'a Matrix,
        /// `n_i`.
        divisor: Divisor,
    },
}

impl<Matrix: ?Sized> Clone for System<'_, Matrix> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Matrix: ?Sized> Copy for System<'_, Matrix> {}

impl<'a, Matrix: ?Sized> System<'a, Matrix> {
    /// The system's oracle for whole sequences. It works in three clouds, and in two columns of a
    /// number a token, which for softmax attention are left holding `κ` and `ln z`.
    pub fn oracle<Cloud: ?Sized>(
        self,
        tokens: Tokens,
        clouds: [&'a mut Cloud; 3],
        columns: [&'a mut Matrix; 2],
    ) -> Attending<'a, Matrix, Cloud> {
        Attending {
            system: self,
            tokens,
            clouds,
            columns,
        }
    }
}

/// A [`System`] with memory to work in, which makes it an [`Oracle`].
pub struct Attending<'a, Matrix: ?Sized, Cloud: ?Sized> {
    system: System<'a, Matrix>,
    tokens: Tokens,
    clouds: [&'a mut Cloud; 3],
    columns: [&'a mut Matrix; 2],
}

impl<B: Forces, E: Element> Oracle<B, E> for Attending<'_, Reals<B>, B::Buffer<E>> {
    fn forces(
        &mut self,
        on: &mut B,
        [x, y]: [&B::Buffer<E>; 2],
        force: &mut B::Buffer<E>,
        velocity: Option<&mut B::Buffer<E>>,
    ) -> Result<(), B::Error> {
        let (tokens, shape) = (self.tokens, self.tokens.shape()?);
        match self.system {
            System::Softmax {
                score,
                mobility,
                value,
            } => {
                let ([q, v, by], [kappa, log_mass]) = (&mut self.clouds, &mut self.columns);
                on.project::<E>(shape, x, score, false, q)?;
                on.project::<E>(shape, x, value, true, v)?;
                on.project::<E>(shape, y, mobility, true, by)?;
                on.dot_rows::<E>(shape, [y, by], kappa)?;
                on.softmax_force::<E>(tokens, [q, x, v], kappa, None, force, log_mass)?;
                if let Some(velocity) = velocity {
                    on.weigh_rows::<E>(shape, by, log_mass, velocity)?;
                    require::<B, E>(velocity, E::finite, Error::NotFinite)?;
                }
            }
            System::Linear {
                score,
                potential,
                divisor,
            } => {
                let ([ax, position, recoil], one) = (&mut self.clouds, 1.0.into());
                on.project::<E>(shape, x, score, true, ax)?;
                on.project::<E>(shape, x, potential, true, force)?;
                on.linear_attention::<E>(tokens, divisor, [y, y, ax], None, recoil)?;
                on.combine::<E>(shape, force, Some(one), &[((-1.0).into(), recoil)])?;
                on.combine::<E>(shape, position, None, &[(one, x)])?;
                if let Some(velocity) = velocity {
                    Oracle::<B, E>::velocity(self, on, y, velocity)?;
                }
            }
        }
        Ok(require::<B, E>(force, E::finite, Error::NotFinite)?)
    }

    fn velocity(
        &mut self,
        on: &mut B,
        y: &B::Buffer<E>,
        out: &mut B::Buffer<E>,
    ) -> Result<(), B::Error> {
        let (tokens, shape) = (self.tokens, self.tokens.shape()?);
        match self.system {
            System::Softmax { mobility, .. } => {
                let ([_, _, by], [_, log_mass]) = (&mut self.clouds, &self.columns);
                on.project::<E>(shape, y, mobility, true, by)?;
                on.weigh_rows::<E>(shape, by, log_mass, out)?;
            }
            System::Linear { divisor, .. } => {
                let [ax, x, _] = &self.clouds;
                on.linear_attention::<E>(tokens, divisor, [ax, x, y], None, out)?;
            }
        }
        Ok(require::<B, E>(out, E::finite, Error::NotFinite)?)
    }
}

/// One Euler step of first-order attention, `x_i' = Σ_j softmax_j(x_iᵀA x_j) V x_j`, in place.
/// `work` is three more clouds.
///
/// Unmasked, with `A` symmetric and `V = BA` for a positive definite `B`, this flow lowers the
/// energy `-Σ_ij exp(x_iᵀA x_j)`.
pub fn attention_step<B: Forces, E: Element>(
    on: &mut B,
    tokens: Tokens,
    [score, value]: [&Reals<B>; 2],
    step: B::Weight,
    x: &mut B::Buffer<E>,
    [q, v, velocity]: [&mut B::Buffer<E>; 3],
) -> Result<(), B::Error> {
    let shape = tokens.shape()?;
    let attention = Attention {
        batches: tokens.batches,
        keys: tokens.keys(),
        causal: tokens.causal,
        ..Attention::square(tokens.rows, tokens.dim, Score::Dot, Element::of_f32(1.0))
    };
    on.project::<E>(shape, x, score, false, q)?;
    on.project::<E>(shape, x, value, true, v)?;
    attention.apply::<B, E>(on, [q, x, v], None, velocity)?;
    on.combine::<E>(shape, x, Some(1.0.into()), &[(step, velocity)])?;
    Ok(require::<B, E>(x, E::finite, Error::NotFinite)?)
}
