//! Which tokens see which, and the lengths of buffers that follow from it.

use crate::{Error, Shape};

/// Batches of sequences of tokens. Buffers are `[batch][row][coordinate]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tokens {
    /// The number of independent sequences.
    pub batches: usize,
    /// The tokens of a sequence that results are wanted for.
    pub rows: usize,
    /// Coordinates of a token.
    pub dim: usize,
    /// Whether a token sees only itself and earlier ones.
    pub causal: bool,
    /// Tokens that came before the rows, when a causal sequence is continued from a cache.
    pub past: usize,
}

/// The `n_i` that divides token `i`'s sum in linear attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divisor {
    /// The number of tokens that it sees.
    Count,
    /// One positive number for all, such as the longest context.
    Fixed(usize),
}

impl Divisor {
    /// `n_i` for a row.
    #[inline]
    pub const fn at(self, tokens: Tokens, row: usize) -> usize {
        match self {
            Self::Count => tokens.seen(row),
            Self::Fixed(count) => count,
        }
    }
}

impl Tokens {
    /// Whole sequences in which every token sees all.
    pub const fn unmasked(batches: usize, rows: usize, dim: usize) -> Self {
        Self {
            batches,
            rows,
            dim,
            causal: false,
            past: 0,
        }
    }

    /// Whole sequences in which no token sees a later one.
    pub const fn causal(batches: usize, rows: usize, dim: usize) -> Self {
        Self {
            causal: true,
            ..Self::unmasked(batches, rows, dim)
        }
    }

    /// The tokens of a sequence, the past ones included.
    #[inline]
    pub const fn keys(self) -> usize {
        self.past.saturating_add(self.rows)
    }

    /// How many tokens a row sees, counted from the first of the past.
    #[inline]
    pub const fn seen(self, row: usize) -> usize {
        match self.causal {
            true => self.past + row + 1,
            false => self.rows,
        }
    }

    /// The rows of all batches as one cloud.
    #[inline]
    pub fn shape(self) -> Result<Shape, Error> {
        self.cloud(self.rows, self.dim)
    }

    #[inline]
    fn cloud(self, rows: usize, dim: usize) -> Result<Shape, Error> {
        let allowed = (self.causal || self.past == 0) && self.keys() < usize::MAX;
        let rows = rows.checked_mul(self.batches).filter(|_| allowed);
        rows.map(|rows| Shape { rows, dim }).ok_or(Error::Shape)
    }

    /// Checks the lengths of queries, keys, values and the output.
    fn check_pairs(self, [q, k, v]: [usize; 3], out: usize) -> Result<(), Error> {
        self.shape()?.check([q, out])?;
        self.cloud(self.keys(), self.dim)?.check([k, v])
    }

    /// Checks the lengths of the buffers of [`Forces::softmax_force`](super::Forces::softmax_force).
    pub fn check_force(
        self,
        qkv: [usize; 3],
        kappa: usize,
        earlier: Option<usize>,
        [force, log_mass]: [usize; 2],
    ) -> Result<(), Error> {
        self.check_pairs(qkv, force)?;
        self.cloud(self.keys(), 1)?.check([kappa])?;
        self.cloud(self.rows, 1)?.check([log_mass])?;
        let fits = earlier.unwrap_or(0) == self.cloud(self.past, 1)?.rows;
        fits.then_some(()).ok_or(Error::Shape)
    }

    /// Checks those of [`Forces::attend_heads`](super::Forces::attend_heads).
    pub fn check_heads(
        self,
        heads: usize,
        qkv: [usize; 3],
        [out, log_mass]: [usize; 2],
    ) -> Result<(), Error> {
        self.check_pairs(qkv, out)?;
        self.cloud(self.rows, heads)?.check([log_mass])?;
        let fits = self.dim.is_multiple_of(heads);
        fits.then_some(()).ok_or(Error::Shape)
    }

    /// Checks those of an adjoint: its clouds, and its columns of a number for each head of a row.
    pub fn check_adjoint(
        self,
        heads: usize,
        clouds: impl IntoIterator<Item = usize>,
        columns: impl IntoIterator<Item = usize>,
    ) -> Result<(), Error> {
        self.shape()?.check(clouds)?;
        self.cloud(self.rows, heads)?.check(columns)?;
        let fits = self.past == 0 && self.dim.is_multiple_of(heads);
        fits.then_some(()).ok_or(Error::Shape)
    }

    /// Checks those of [`Forces::linear_attention`](super::Forces::linear_attention).
    pub fn check_linear(
        self,
        divisor: Divisor,
        [q, k, v]: [usize; 3],
        state: Option<usize>,
        out: usize,
    ) -> Result<(), Error> {
        self.shape()?.check([q, k, v, out])?;
        match (divisor, state) {
            (Divisor::Fixed(0), _) => Err(Error::Empty),
            (_, Some(state)) if self.causal => self.cloud(self.dim, self.dim)?.check([state]),
            (_, None) if self.past == 0 => Ok(()),
            _ => Err(Error::Shape),
        }
    }
}
