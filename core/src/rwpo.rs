//! The regularised Wasserstein proximal (RWPO) layer with an L1 prior.
//!
//! After Han, Osher and Li, arXiv 2502.16773 and 2510.16356. With `step` h, `lambda` λ and `beta` β:
//!
//! ```text
//! z_i  = x_i + h v_i
//! S(z) = sign(z) max(|z| - λh, 0)
//! a_il = softmax over l of β/(4h) (|z_l|² - |S(z_l)|² - |z_i - z_l|²)
//! x_i' = z_i + (S(z_i) - Σ_l a_il z_l) / 2
//! ```
//!
//! `|z|² - |S(z)|²` is 2h times the papers' Moreau envelope, `λ|S(z)|₁ + |S(z) - z|²/(2h)`.

use crate::Error;
use crate::backend::{
    Backend, Coefficient, Interaction, Kernel, Reals, Shape, require, require_penalty,
};
use crate::formula::{Convert, Drift, Formula, Value};
use crate::number::{Element, Format, Real};
use Coefficient::Uniform;

/// `z² - S(z)²`, factored so that nothing cancels. Coefficients: step, lambda, origin.
#[derive(Clone, Copy, Debug)]
pub struct KeyBias;

impl Formula<1, 3> for KeyBias {
    const NAME: &'static str = "key_bias";

    #[inline(always)]
    fn eval<V: Value>([stored]: [V; 1], [step, lambda, origin]: [V; 3]) -> V {
        let z = origin + stored;
        let pull = z.clip(lambda * step);
        pull * (z + z - pull)
    }
}

/// `z + (S(z) - mean)/2` from `shift = mean - z`, so that only the last sum rounds at the size
/// of `z`. Coefficients: step, lambda, origin.
#[derive(Clone, Copy, Debug)]
pub struct Blend;

impl Formula<2, 3> for Blend {
    const NAME: &'static str = "blend";

    #[inline(always)]
    fn eval<V: Value>([stored, shift]: [V; 2], [step, lambda, origin]: [V; 3]) -> V {
        let pull = (origin + stored).clip(lambda * step);
        stored - stored.constant(0.5) * (pull + shift)
    }
}

/// The settings of the layer. `Buffer` is where per-coordinate values live.
#[derive(Debug)]
pub struct Rwpo<'a, T, Buffer: ?Sized = [T]> {
    /// The step size h, above zero.
    pub step: T,
    /// The L1 penalty λ, zero or more.
    pub lambda: Coefficient<'a, T, Buffer>,
    /// The inverse temperature β, above zero.
    pub beta: T,
    /// Whether particles attend by whole position or coordinate by coordinate.
    pub kernel: Kernel,
    /// The point that stored positions are measured from. Set it near the mean of an `f16`
    /// cloud that lies far from zero, whose spread would otherwise be lost to rounding.
    pub origin: Coefficient<'a, T, Buffer>,
}

/// Memory that the caller lends to a step.
pub struct Work<'a, B: Backend> {
    /// As large as the cloud. Left holding the drifted particles z.
    pub drifted: &'a mut Reals<B>,
    /// As large as the cloud. Left holding `Σ_l a_il z_l - z_i`.
    pub shift: &'a mut Reals<B>,
    /// Of the shape [`Kernel::softmaxes`].
    pub bias: &'a mut B::Wide,
    /// Of the shape [`Kernel::softmaxes`]. Left holding the self-attention weights `a_ii`.
    /// When these are near 1 the step is too small for the particles to feel each other.
    pub own: &'a mut Reals<B>,
}

impl<T: Real, Buffer: ?Sized> Rwpo<'_, T, Buffer> {
    /// The joint kernel with one penalty for every coordinate, at β = 1.
    pub fn new(step: T, lambda: T) -> Self {
        Self {
            step,
            lambda: Uniform(lambda),
            beta: T::one(),
            kernel: Kernel::Joint,
            origin: Uniform(T::zero()),
        }
    }

    /// Moves `cloud` one step. Without a `velocity` there is no drift.
    ///
    /// On an error the cloud is as it was, unless the result overflowed the cloud's own format.
    /// That is [`Error::NotFinite`], and `work.drifted` still holds the particles after their drift.
    pub fn step<B, E>(
        &self,
        on: &mut B,
        shape: Shape,
        cloud: &mut B::Buffer<E>,
        velocity: Option<&B::Buffer<E>>,
        work: Work<'_, B>,
    ) -> Result<(), B::Error>
    where
        B: Backend<Real = T, Buffer<T> = Buffer>,
        E: Element,
    {
        let (step, z) = (Uniform(self.step), &mut *work.drifted);
        match velocity {
            Some(v) => on.map::<_, E, T, _, _>(Drift, shape, [cloud, v], [step], z)?,
            None => on.map::<_, E, T, _, _>(Convert, shape, [cloud], [], z)?,
        }
        self.finish::<B, E>(on, shape, cloud, work)
    }

    /// The rest of a step, once `work.drifted` holds z.
    pub(crate) fn finish<B, E>(
        &self,
        on: &mut B,
        shape: Shape,
        cloud: &mut B::Buffer<E>,
        work: Work<'_, B>,
    ) -> Result<(), B::Error>
    where
        B: Backend<Real = T, Buffer<T> = Buffer>,
        E: Element,
    {
        let interaction = self.interaction(shape, E::FORMAT)?;
        require_penalty::<B>(self.lambda)?;
        let Work {
            drifted: z,
            shift,
            bias,
            own,
        } = work;
        let coefficients = [Uniform(self.step), self.lambda, self.origin];

        require::<B, T>(z, T::finite, Error::NotFinite)?;
        on.bias(KeyBias, interaction, z, coefficients, bias)?;
        on.interact(interaction, z, bias, shift, own)?;
        require::<B, T>(shift, T::finite, Error::NotFinite)?;
        on.map::<_, T, E, _, _>(Blend, shape, [z, shift], coefficients, cloud)?;
        Ok(require::<B, E>(cloud, E::finite, Error::NotFinite)?)
    }

    /// The attention of this layer over a cloud of this shape, if h and β are allowed.
    fn interaction(&self, shape: Shape, storage: Format) -> Result<Interaction<T>, Error> {
        let positive = |x: T| x > T::zero() && x.finite();
        let sharpness = self.beta / self.step * T::of(0.25);
        if !positive(self.beta) {
            Err(Error::Beta)
        } else if !(positive(self.step) && positive(sharpness)) {
            Err(Error::StepSize)
        } else {
            Ok(Interaction {
                shape,
                kernel: self.kernel,
                sharpness,
                storage,
            })
        }
    }
}
