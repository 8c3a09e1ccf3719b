//! The primitives of accelerated attention. Each needs memory in proportion to the tokens.

use super::{Divisor, Tokens};
use crate::backend::{Backend, Reals, Shape};
use crate::number::Element;

/// A backend that can move tokens. Sums over `j` cover the tokens that `i` sees, `n_i` in number.
///
/// As with every primitive, lengths are checked and values are not.
pub trait Forces: Backend {
    /// A factor in [`Self::combine`]: a number, or on a tape one that may be learned.
    type Weight: Copy + From<f32>;

    /// The softmax force `G`, and each token's log mass `ℓ`:
    ///
    /// ```text
    /// s_ij = q_i·k_j - ln n_i        ℓ_i = ln Σ_j exp(s_ij)        R_i = κ_i exp(-2ℓ_i)
    /// G_i = Σ_j exp(s_ij) (1 + (R_i + R_j)/2) v_j
    /// ```
    ///
    /// Keys, values and `kappa` start with the past tokens, and `earlier` is the `ℓ` of those.
    ///
    /// `G` scales as `exp(±ℓ)`, so it is not finite once `|ℓ|` passes about 87 in `f32`. Up to there
    /// nothing overflows on the way: with `b = exp(s_ij/2)` and `u = exp(-ℓ)`, a weight is
    /// `b² + κ_i (b u_i)²/2 + κ_j (b u_j)²/2`.
    fn softmax_force<E: Element>(
        &mut self,
        tokens: Tokens,
        qkv: [&Self::Buffer<E>; 3],
        kappa: &Reals<Self>,
        earlier: Option<&Reals<Self>>,
        force: &mut Self::Buffer<E>,
        log_mass: &mut Reals<Self>,
    ) -> Result<(), Self::Error>;

    /// `out_i = Σ_j (q_i·k_j) v_j / n_i`, in time that is linear in the tokens too.
    ///
    /// All buffers hold the new rows alone. A causal sequence is continued through its `state`,
    /// `Σ_j k_j v_jᵀ` for each batch, which starts as zeros and is brought up to date.
    fn linear_attention<E: Element>(
        &mut self,
        tokens: Tokens,
        divisor: Divisor,
        qkv: [&Self::Buffer<E>; 3],
        state: Option<&mut Reals<Self>>,
        out: &mut Self::Buffer<E>,
    ) -> Result<(), Self::Error>;

    /// Multi-head softmax attention. The heads lie side by side in a row, and a score is divided by
    /// the root of their width. Keys and values start with the past tokens.
    ///
    /// `log_mass`, `[batch][row][head]`, is the log of each softmax's total, for the adjoint.
    fn attend_heads<E: Element>(
        &mut self,
        tokens: Tokens,
        heads: usize,
        qkv: [&Self::Buffer<E>; 3],
        out: &mut Self::Buffer<E>,
        log_mass: &mut Reals<Self>,
    ) -> Result<(), Self::Error>;

    /// `out_i = a_i·b_i`.
    fn dot_rows<E: Element>(
        &mut self,
        shape: Shape,
        factors: [&Self::Buffer<E>; 2],
        out: &mut Reals<Self>,
    ) -> Result<(), Self::Error>;

    /// `out_i = exp(-ℓ_i) x_i`.
    fn weigh_rows<E: Element>(
        &mut self,
        shape: Shape,
        x: &Self::Buffer<E>,
        log_mass: &Reals<Self>,
        out: &mut Self::Buffer<E>,
    ) -> Result<(), Self::Error>;

    /// `out = X M` for a square, row-major `M`, or `X Mᵀ` if `transposed`.
    fn project<E: Element>(
        &mut self,
        shape: Shape,
        x: &Self::Buffer<E>,
        matrix: &Reals<Self>,
        transposed: bool,
        out: &mut Self::Buffer<E>,
    ) -> Result<(), Self::Error>;

    /// `to = keep to + Σ weight x`. Without `keep`, what `to` held is not read.
    fn combine<E: Element>(
        &mut self,
        shape: Shape,
        to: &mut Self::Buffer<E>,
        keep: Option<Self::Weight>,
        terms: &[(Self::Weight, &Self::Buffer<E>)],
    ) -> Result<(), Self::Error>;
}

/// The adjoints of the attentions in [`Forces`], for whole sequences: [`Tokens::past`] is zero.
///
/// Each takes the adjoints of the outputs, written with a bar, and overwrites those of the inputs.
pub trait Adjoints: Forces {
    /// The adjoint of [`Forces::softmax_force`], from the `log_mass` that it gave.
    #[expect(clippy::too_many_arguments, reason = "the inputs and their adjoints")]
    fn pull_softmax_force<E: Element>(
        &mut self,
        tokens: Tokens,
        qkv: [&Self::Buffer<E>; 3],
        kappa: &Reals<Self>,
        log_mass: &Reals<Self>,
        force_and_log_mass_bar: (&Self::Buffer<E>, &Reals<Self>),
        qkv_bar: [&mut Self::Buffer<E>; 3],
        kappa_bar: &mut Reals<Self>,
    ) -> Result<(), Self::Error>;

    /// The adjoint of [`Forces::attend_heads`], from the `out` and `log_mass` that it gave.
    fn pull_heads<E: Element>(
        &mut self,
        tokens: Tokens,
        heads: usize,
        qkv: [&Self::Buffer<E>; 3],
        out_and_bar: [&Self::Buffer<E>; 2],
        log_mass: &Reals<Self>,
        qkv_bar: [&mut Self::Buffer<E>; 3],
    ) -> Result<(), Self::Error>;

    /// Linear attention with the roles reversed: `out_j = Σ_i (q_j·k_i) v_i / n_i`, over the tokens
    /// `i` that see `j`.
    fn reversed_linear_attention<E: Element>(
        &mut self,
        tokens: Tokens,
        divisor: Divisor,
        qkv: [&Self::Buffer<E>; 3],
        out: &mut Self::Buffer<E>,
    ) -> Result<(), Self::Error>;

    /// The adjoint of [`Forces::linear_attention`].
    fn pull_linear_attention<E: Element>(
        &mut self,
        tokens: Tokens,
        divisor: Divisor,
        [q, k, v]: [&Self::Buffer<E>; 3],
        out_bar: &Self::Buffer<E>,
        [q_bar, k_bar, v_bar]: [&mut Self::Buffer<E>; 3],
    ) -> Result<(), Self::Error> {
        self.linear_attention::<E>(tokens, divisor, [out_bar, v, k], None, q_bar)?;
        self.reversed_linear_attention::<E>(tokens, divisor, [v, out_bar, q], k_bar)?;
        self.reversed_linear_attention::<E>(tokens, divisor, [k, q, out_bar], v_bar)
    }
}
