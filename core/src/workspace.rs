//! Memory for the scalar backend's steps, owned by the caller and sized at compile time.

use crate::backend::{Kernel, Shape};
use crate::formula::{Drift, Formula};
use crate::rwpo::{Rwpo, Work};
use crate::scalar::{Bias, Float, Scalar, VALUES_PER_UNIT};
use crate::score::{self, Network, Triple};
use crate::{Element, Error, Particles};

/// Room for [`Rwpo`] steps on up to `N` particles in `D` dimensions.
///
/// `S` is the number of softmaxes a particle: 1 for [`Kernel::Joint`], `D` for
/// [`Kernel::Coordinate`]. The size is `N (2D + 4S)` values of `T`.
///
/// ```
/// use wasserflow_core::{Error, Particles, Rwpo, Workspace};
///
/// let mut cloud = Particles::<f32, 64, 2>::new();
/// let mut workspace = Workspace::<f32, 64, 2>::new();
/// cloud.push([0.0, 1.0])?;
/// cloud.push([0.2, 0.9])?;
/// // The velocity is minus the gradient of the smooth part of the potential, here |x|²/2.
/// workspace.step(&Rwpo::new(0.05, 1.0), &mut cloud, |[x, y]| [-x, -y])?;
/// assert!(cloud.rows()[0][1] < 1.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Workspace<T, const N: usize, const D: usize, const S: usize = 1> {
    drifted: [[T; D]; N],
    shift: [[T; D]; N],
    bias: [[Bias<T>; S]; N],
    own: [[T; S]; N],
}

impl<T: Float, const N: usize, const D: usize, const S: usize> Workspace<T, N, D, S> {
    /// All zeros, so a `static` workspace takes no flash and never passes through the stack.
    pub const fn new() -> Self {
        Self {
            drifted: [[T::ZERO; D]; N],
            shift: [[T::ZERO; D]; N],
            bias: [[Bias::ZERO; S]; N],
            own: [[T::ZERO; S]; N],
        }
    }

    /// Lends the part that [`Rwpo::step`] needs for a cloud of this shape.
    pub fn work(&mut self, shape: Shape, kernel: Kernel) -> Result<Work<'_, Scalar<T>>, Error> {
        let (size, softmaxes) = (shape.size()?, kernel.softmaxes(shape).size()?);
        Ok(Work {
            drifted: first(self.drifted.as_flattened_mut(), size)?,
            shift: first(self.shift.as_flattened_mut(), size)?,
            bias: first(self.bias.as_flattened_mut(), softmaxes)?,
            own: first(self.own.as_flattened_mut(), softmaxes)?,
        })
    }

    /// Moves `cloud` one step, with the `velocity` that each position has. On an error the cloud is
    /// as it was.
    ///
    /// Returns the mean self-attention weight. Near 1, the step is too small for the particles to
    /// feel each other, and they descend to the mode instead of spreading over the density.
    pub fn step<E: Element, const M: usize, V: FnMut([T; D]) -> [T; D]>(
        &mut self,
        layer: &Rwpo<'_, T>,
        cloud: &mut Particles<E, M, D>,
        mut velocity: V,
    ) -> Result<T, Error> {
        let shape = cloud.shape();
        let work = self.work(shape, layer.kernel)?;
        let mut drifted = work.drifted.iter_mut();
        for particle in cloud.rows() {
            let x = particle.map(E::to);
            for ((x, v), z) in x.into_iter().zip(velocity(x)).zip(&mut drifted) {
                *z = Drift::eval([x, v], [layer.step]);
            }
        }
        layer.finish::<_, E>(&mut Scalar::new(), shape, cloud.flat_mut(), work)?;
        let own = self.work(shape, layer.kernel)?.own;
        let sum = own.iter().fold(T::ZERO, |sum, &weight| sum + weight);
        Ok(sum / T::of_f32(own.len() as f32))
    }
}

impl<T: Float, const N: usize, const D: usize, const S: usize> Default for Workspace<T, N, D, S> {
    fn default() -> Self {
        Self::new()
    }
}

/// A particle of a score flow: where it is, and the log density and its gradient there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Carrier<T, const D: usize> {
    /// `x`.
    pub position: [T; D],
    /// `log ρ(x)`.
    pub log_density: T,
    /// `∇log ρ(x)`.
    pub score: [T; D],
}

impl<T: Float, const D: usize> Carrier<T, D> {
    /// All zeros, to fill a `static` with.
    pub const ZERO: Self = Self {
        position: [T::ZERO; D],
        log_density: T::ZERO,
        score: [T::ZERO; D],
    };

    fn lend(&mut self) -> Triple<&mut [T]> {
        Triple {
            position: &mut self.position,
            log_density: core::slice::from_mut(&mut self.log_density),
            score: &mut self.score,
        }
    }
}

/// Room for score-flow steps in `D` dimensions, along networks of up to `UNITS` hidden units in all.
///
/// Particles of a flow do not interact, so they are stepped one at a time and the size,
/// `5 (UNITS + 2D + 1)` values of `T`, does not depend on their number.
#[derive(Debug)]
pub struct FlowWorkspace<T, const D: usize, const UNITS: usize> {
    units: [[T; VALUES_PER_UNIT]; UNITS],
    slopes: [Carrier<T, D>; 4],
    next: Carrier<T, D>,
}

impl<T: Float, const D: usize, const UNITS: usize> FlowWorkspace<T, D, UNITS> {
    const ONE_PARTICLE: Shape = Shape { rows: 1, dim: D };

    /// All zeros, as [`Workspace::new`] is.
    pub const fn new() -> Self {
        Self {
            units: [[T::ZERO; VALUES_PER_UNIT]; UNITS],
            slopes: [Carrier::ZERO; 4],
            next: Carrier::ZERO,
        }
    }

    /// One [`score::euler`] step from `time` to `time + step`. On an error the particle is as it was.
    pub fn euler(
        &mut self,
        mut network: Network<'_, [T]>,
        times: [T; 2],
        particle: &mut Carrier<T, D>,
    ) -> Result<(), Error> {
        let on = &mut Scalar::with_memory(self.units.as_flattened_mut());
        let (from, slope, to) = (particle.lend(), self.slopes[0].lend(), self.next.lend());
        score::euler::<_, T>(
            on,
            &mut network,
            times,
            Self::ONE_PARTICLE,
            from.view(),
            slope,
            to,
        )?;
        *particle = self.next;
        Ok(())
    }

    /// One [`score::rk4`] step from `time` to `time + step`. On an error the particle is as it was.
    pub fn rk4(
        &mut self,
        mut network: Network<'_, [T]>,
        times: [T; 2],
        particle: &mut Carrier<T, D>,
    ) -> Result<(), Error> {
        let on = &mut Scalar::with_memory(self.units.as_flattened_mut());
        let slopes = self.slopes.each_mut().map(Carrier::lend);
        let (from, to) = (particle.lend(), self.next.lend());
        score::rk4::<_, T>(
            on,
            &mut network,
            times,
            Self::ONE_PARTICLE,
            from.view(),
            slopes,
            to,
        )?;
        *particle = self.next;
        Ok(())
    }
}

impl<T: Float, const D: usize, const UNITS: usize> Default for FlowWorkspace<T, D, UNITS> {
    fn default() -> Self {
        Self::new()
    }
}

fn first<V>(buffer: &mut [V], count: usize) -> Result<&mut [V], Error> {
    buffer.get_mut(..count).ok_or(Error::Capacity)
}
