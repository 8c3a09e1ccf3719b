//! Softmax attention with a bias a key, in memory that grows with the rows and not their square.

use crate::Error;
use crate::backend::{Backend, Reals, require};
use crate::number::Element;
use num_traits::float::FloatCore;

pub use crate::backend::{Attention, Score};

impl<T: Element> Attention<T> {
    /// One unmasked batch in which queries, keys and values are all `rows` by `dim`.
    pub const fn square(rows: usize, dim: usize, score: Score, scale: T) -> Self {
        Self {
            batches: 1,
            queries: rows,
            keys: rows,
            dim,
            value_dim: dim,
            score,
            scale,
            causal: false,
        }
    }

    /// Writes the attended values to `out`. `qkv` is the queries, keys and values.
    ///
    /// A bias of `-∞` hides its key, and a query that sees no key gives zeros.
    pub fn apply<B: Backend<Real = T>, E: Element>(
        self,
        on: &mut B,
        qkv: [&B::Buffer<E>; 3],
        bias: Option<&Reals<B>>,
        out: &mut B::Buffer<E>,
    ) -> Result<(), B::Error>
    where
        T: FloatCore,
    {
        if !self.scale.finite() {
            return Err(Error::NotFinite.into());
        }
        for buffer in qkv {
            require::<B, E>(buffer, E::finite, Error::NotFinite)?;
        }
        if let Some(bias) = bias {
            require::<B, T>(bias, |b| b < T::infinity(), Error::NotFinite)?;
        }
        on.attend(self, qkv, bias, out)?;
        Ok(require::<B, E>(out, E::finite, Error::NotFinite)?)
    }
}
