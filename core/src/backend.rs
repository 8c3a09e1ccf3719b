//! The primitives that operators are written in.

use crate::Error;
use crate::formula::Formula;
use crate::number::{Element, Format, Real};

/// A row-major array of `rows` particles with `dim` coordinates each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of particles.
    pub rows: usize,
    /// The number of coordinates of a particle.
    pub dim: usize,
}

impl Shape {
    /// The number of elements, if there are some and the count fits a `usize`.
    #[inline]
    pub const fn size(self) -> Result<usize, Error> {
        match self.rows.checked_mul(self.dim) {
            Some(0) => Err(Error::Empty),
            Some(size) => Ok(size),
            None => Err(Error::Shape),
        }
    }

    /// Checks that buffers of these lengths hold exactly this shape.
    #[inline]
    pub fn check(self, lengths: impl IntoIterator<Item = usize>) -> Result<(), Error> {
        let size = self.size()?;
        let fits = lengths.into_iter().all(|length| length == size);
        if fits { Ok(()) } else { Err(Error::Shape) }
    }
}

/// A coefficient of a [`Formula`], shared by all particles.
#[derive(Debug)]
pub enum Coefficient<'a, T, Buffer: ?Sized = [T]> {
    /// One value for every coordinate.
    Uniform(T),
    /// A buffer of one value a coordinate.
    PerColumn(&'a Buffer),
}

impl<T: Copy, Buffer: ?Sized> Clone for Coefficient<'_, T, Buffer> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Copy, Buffer: ?Sized> Copy for Coefficient<'_, T, Buffer> {}

impl<T: Copy> Coefficient<'_, T> {
    /// Checks that there is a value for each of `dim` coordinates.
    #[inline]
    pub fn check(self, dim: usize) -> Result<(), Error> {
        match self {
            Self::PerColumn(values) if values.len() != dim => Err(Error::Shape),
            _ => Ok(()),
        }
    }
}

/// A buffer of a backend's working precision.
pub type Reals<B> = <B as Backend>::Buffer<<B as Backend>::Real>;

/// A [`Coefficient`] that lives on backend `B`.
pub type CoefficientOn<'a, B> = Coefficient<'a, <B as Backend>::Real, Reals<B>>;

/// Which coordinates of two particles share an attention weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernel {
    /// All of them: one weight for a pair of particles.
    #[default]
    Joint,
    /// None: each coordinate is its own one-dimensional problem.
    Coordinate,
}

impl Kernel {
    /// The shape of whatever comes once for each softmax over a cloud of this shape.
    #[inline]
    pub const fn softmaxes(self, shape: Shape) -> Shape {
        match self {
            Self::Joint => Shape { dim: 1, ..shape },
            Self::Coordinate => shape,
        }
    }
}

/// A cloud attending to itself by distance: `a_il = softmax_l(sharpness (bias_l - |z_i - z_l|²))`.
#[derive(Clone, Copy, Debug)]
pub struct Interaction<T> {
    /// The shape of the cloud.
    pub shape: Shape,
    /// Whether distances span all coordinates or one.
    pub kernel: Kernel,
    /// The factor that turns a squared distance into a logit. Positive and finite.
    pub sharpness: T,
    /// The format that the moved cloud is stored in. A backend need not be more accurate.
    pub storage: Format,
}

/// How a query and a key are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Score {
    /// `q · k`.
    Dot,
    /// `-|q - k|²`, which keeps its accuracy far from the origin.
    Distance,
}

/// Softmax attention, `out_i = Σ_j softmax_j(scale score(q_i, k_j) + bias_j) v_j`, for each batch.
#[derive(Clone, Copy, Debug)]
pub struct Attention<T> {
    /// The number of independent problems, stored one after another.
    pub batches: usize,
    /// Queries in a batch.
    pub queries: usize,
    /// Keys, and so values, in a batch.
    pub keys: usize,
    /// Coordinates of a query or key.
    pub dim: usize,
    /// Coordinates of a value or output.
    pub value_dim: usize,
    /// How a query and a key are compared.
    pub score: Score,
    /// The factor on scores.
    pub scale: T,
    /// Whether query `i` sees only keys `j ≤ i + keys - queries`, so that the last sees them all.
    pub causal: bool,
}

impl<T> Attention<T> {
    /// Checks the lengths of queries, keys, values, biases (if any) and outputs.
    pub fn check(&self, qkv: [usize; 3], bias: Option<usize>, out: usize) -> Result<(), Error> {
        let shape = |rows: usize, dim| {
            let rows = rows.checked_mul(self.batches).ok_or(Error::Shape)?;
            Ok(Shape { rows, dim })
        };
        let [q, k, v] = qkv;
        shape(self.queries, self.dim)?.check([q])?;
        shape(self.keys, self.dim)?.check([k])?;
        shape(self.keys, self.value_dim)?.check([v])?;
        shape(self.keys, 1)?.check(bias)?;
        shape(self.queries, self.value_dim)?.check([out])
    }
}

/// Where operators run. No primitive returns a number, so an operator cannot stall a device.
///
/// Buffers hold any [`Element`], and every sum is taken in [`Backend::Real`] or wider.
/// A primitive checks the lengths of its buffers; operators check their own settings.
pub trait Backend {
    /// The working precision.
    type Real: Real;
    /// A run of elements in the backend's memory.
    type Buffer<E: Element>: ?Sized;
    /// A run of numbers with well over `f32`'s digits. Softmax biases need them: only their
    /// differences count, and those can be tiny beside the biases themselves.
    type Wide: ?Sized;
    /// Why a primitive failed.
    type Error: From<Error>;

    /// A buffer's contents where reading them costs nothing, so that operators can check values.
    fn peek<E: Element>(buffer: &Self::Buffer<E>) -> Option<&[E]>;

    /// `out = formula(inputs, coefficients)`, element by element.
    fn map<F: Formula<I, K>, In: Element, Out: Element, const I: usize, const K: usize>(
        &mut self,
        formula: F,
        shape: Shape,
        inputs: [&Self::Buffer<In>; I],
        coefficients: [CoefficientOn<'_, Self>; K],
        out: &mut Self::Buffer<Out>,
    ) -> Result<(), Self::Error>;

    /// Evaluates `formula` in wide precision and sums it over the coordinates that share a
    /// softmax. `out` has the shape [`Kernel::softmaxes`].
    fn bias<F: Formula<1, K>, const K: usize>(
        &mut self,
        formula: F,
        interaction: Interaction<Self::Real>,
        cloud: &Reals<Self>,
        coefficients: [CoefficientOn<'_, Self>; K],
        out: &mut Self::Wide,
    ) -> Result<(), Self::Error>;

    /// `shift_i = Σ_l a_il (z_l - z_i)` and `own_i = a_ii`, for the weights of [`Interaction`].
    /// `bias` and `own` have the shape [`Kernel::softmaxes`].
    ///
    /// The shift, unlike the attended mean, keeps its digits when the cloud is far from the origin.
    fn interact(
        &mut self,
        interaction: Interaction<Self::Real>,
        cloud: &Reals<Self>,
        bias: &Self::Wide,
        shift: &mut Reals<Self>,
        own: &mut Reals<Self>,
    ) -> Result<(), Self::Error>;

    /// Softmax [`Attention`]. A bias of `-∞` hides a key, and a query that sees no key gives zeros.
    fn attend<E: Element>(
        &mut self,
        attention: Attention<Self::Real>,
        qkv: [&Self::Buffer<E>; 3],
        bias: Option<&Reals<Self>>,
        out: &mut Self::Buffer<E>,
    ) -> Result<(), Self::Error>;
}

/// Fails with `error` if a value that can be read for free is not `allowed`.
#[inline]
pub(crate) fn require<B: Backend, E: Element>(
    buffer: &B::Buffer<E>,
    allowed: impl Fn(E) -> bool,
    error: Error,
) -> Result<(), Error> {
    // A fold has no early exit, so it vectorises.
    let values = B::peek(buffer).unwrap_or_default();
    let all = values.iter().fold(true, |all, &x| all & allowed(x));
    if all { Ok(()) } else { Err(error) }
}

/// Fails unless a penalty or threshold is finite and not negative.
#[inline]
pub(crate) fn require_penalty<B: Backend>(penalty: CoefficientOn<'_, B>) -> Result<(), Error> {
    let allowed = |x: B::Real| x.finite() && x >= B::Real::default();
    match penalty {
        Coefficient::Uniform(x) if allowed(x) => Ok(()),
        Coefficient::Uniform(_) => Err(Error::Penalty),
        Coefficient::PerColumn(x) => require::<B, _>(x, allowed, Error::Penalty),
    }
}
