//! The primitives that derivatives are written in.

use super::{Attended, Source, Target};
use super::{Function, Layers, View};
use crate::compute::device::{Device, DeviceError};
use std::ops::Range;
use wasserflow_core::backend::{CoefficientOn, Reals, Score};
use wasserflow_core::score::{Network, Trace, Triple};
use wasserflow_core::symp::Adjoints;
use wasserflow_core::{Coefficient, Error};

/// What is added to each key's score: a column with an entry a key.
pub enum Bias<'a, D: Device> {
    /// Nothing.
    None,
    /// A logit, as in attention.
    Logit(&'a Reals<D>, View),
    /// A score, which is scaled with the others, as in an interaction.
    Wide(&'a D::Wide, View),
}

/// The logits of some queries against all keys.
pub struct Logits<'a, D: Device> {
    /// A row a query.
    pub queries: Source<'a, D>,
    /// A row a key.
    pub keys: Source<'a, D>,
    /// What is added to each key's score.
    pub bias: Bias<'a, D>,
    /// How a query and a key are compared.
    pub score: Score,
    /// The factor on scores.
    pub scale: D::Real,
    /// The key that is level with the first query. Wide biases are measured from that of a query's
    /// own key.
    pub level: isize,
    /// Whether a query sees no key past the one level with it.
    pub causal: bool,
}

impl<D: Calculus> Logits<'_, D> {
    /// Checks every view, given the lengths of the wide biases and of the weights.
    pub(crate) fn check(&self, wide: impl Fn(&D::Wide) -> usize, out: usize) -> Result<(), Error> {
        let (queries, keys) = (self.queries.1, self.keys.1);
        View::check_product([
            (queries, D::length(self.queries.0)),
            (keys.t(), D::length(self.keys.0)),
            (View::dense(queries.sizes[0], keys.sizes[0]), out),
        ])?;
        let (view, length) = match self.bias {
            Bias::None => return Ok(()),
            Bias::Logit(buffer, view) => (view, D::length(buffer)),
            Bias::Wide(buffer, view) => (view, wide(buffer)),
        };
        let fits = view.sizes == [keys.sizes[0], 1];
        fits.then_some(()).ok_or(Error::Shape)?;
        view.check(length)
    }
}

/// The arguments of [`Update`](super::Update) for a run of parameters.
pub struct Updating<'a, D: Device> {
    /// The parameters, and the running means of their gradient and of its square.
    pub arrays: [&'a mut Reals<D>; 3],
    /// The gradient, which has their length.
    pub gradient: &'a Reals<D>,
    /// The elements of these to use.
    pub range: Range<usize>,
    /// One element: the squared norm that clipping goes by.
    pub square_norm: &'a Reals<D>,
    /// The function's coefficients.
    pub coefficients: [D::Real; 6],
}

impl<D: Calculus> Updating<'_, D> {
    /// Checks the lengths and the range.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let (length, range) = (D::length(self.gradient), &self.range);
        let fits = self.arrays.iter().all(|array| D::length(array) == length)
            && D::length(self.square_norm) == 1;
        fits.then_some(()).ok_or(Error::Shape)?;
        View::dense(1, range.len()).at(range.start).check(length)
    }
}

/// A [`Device`] that a [`Tape`](super::Tape) can run on. Every primitive checks its views.
pub trait Calculus: Layers + Trace + Adjoints {
    /// How many attention weights are worth holding at a time.
    const WEIGHTS: usize;

    /// The elements in a buffer.
    fn length(buffer: &Reals<Self>) -> usize;

    /// Fills a buffer with zeros.
    fn clear(&mut self, buffer: &mut Reals<Self>) -> Result<(), DeviceError>;

    /// `to += scale a ∘ b`, entry by entry. A single row or column is repeated if it is `a` or `b`,
    /// and receives a sum if it is `to`. So this also copies, transposes, and takes dot products.
    fn add(
        &mut self,
        scale: Self::Real,
        a: Source<'_, Self>,
        b: Option<Source<'_, Self>>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError>;

    /// `to += scale a b`, the matrix product.
    fn add_product(
        &mut self,
        scale: Self::Real,
        a: Source<'_, Self>,
        b: Source<'_, Self>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError>;

    /// [`Self::add`] to zeros, where `to` is the whole of its buffer.
    fn set(
        &mut self,
        scale: Self::Real,
        a: Source<'_, Self>,
        b: Option<Source<'_, Self>>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError> {
        self.clear(to.0)?;
        self.add(scale, a, b, to)
    }

    /// `to = scale a b`, the matrix product.
    fn set_product(
        &mut self,
        scale: Self::Real,
        a: Source<'_, Self>,
        b: Source<'_, Self>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError>;

    /// Applies [`Update`](super::Update) in place.
    fn update(&mut self, updating: Updating<'_, Self>) -> Result<(), DeviceError>;

    /// Writes the `O` results of a function, or their derivatives `by` one of its `I + K`
    /// arguments. The buffers are one row each, of one length.
    fn evaluate<F: Function<I, K, O>, const I: usize, const K: usize, const O: usize>(
        &mut self,
        function: F,
        arguments: &[CoefficientOn<'_, Self>],
        by: Option<usize>,
        results: &mut [&mut Reals<Self>],
    ) -> Result<(), DeviceError>;

    /// The adjoint of an interaction, with no N × N array: adds the gradients of
    /// `⟨adjoints, outputs⟩` in the cloud and in the biases.
    fn pull_interaction(
        &mut self,
        attended: Attended<'_, Self>,
        gradients: [&mut Reals<Self>; 2],
    ) -> Result<(), DeviceError>;

    /// Writes the softmax of each query's logits as a row of `out`, or zeros if it sees no key.
    fn weights(
        &mut self,
        logits: Logits<'_, Self>,
        out: &mut Reals<Self>,
    ) -> Result<(), DeviceError>;

    /// The adjoint of [`Trace::fields`] in one pass: adds the gradients of `⟨cotangent, fields⟩` in
    /// the parameters, positions and scores. Returns `false`, and adds nothing, if the device has
    /// no such kernel for this network.
    fn pull_fields(
        &mut self,
        _network: Network<'_, Reals<Self>>,
        _time: Self::Real,
        _position_and_score: [&Reals<Self>; 2],
        _cotangent: Triple<&Reals<Self>>,
        _gradients: [&mut Reals<Self>; 3],
    ) -> Result<bool, DeviceError> {
        Ok(false)
    }
}

/// The common length of the buffers given to [`Calculus::evaluate`], if their counts are these.
pub(crate) fn common_length<D: Calculus>(
    arguments: &[CoefficientOn<'_, D>],
    results: &[&mut Reals<D>],
    counts: [usize; 2],
) -> Result<usize, Error> {
    let length = results.first().map_or(0, |first| D::length(first));
    let fits = |buffer: &Reals<D>| D::length(buffer) == length;
    let all_fit = results.iter().all(|result| fits(result))
        && arguments.iter().all(|argument| match argument {
            Coefficient::Uniform(_) => true,
            Coefficient::PerColumn(buffer) => fits(buffer),
        });
    match length {
        0 => Err(Error::Empty),
        _ if all_fit && counts == [arguments.len(), results.len()] => Ok(length),
        _ => Err(Error::Shape),
    }
}
