//! Memory for the scalar backend's steps, owned by the caller and sized at compile time.

use crate::backend::{Kernel, Shape};
use crate::formula::{Drift, Formula};
use crate::rwpo::{Rwpo, Work};
use crate::scalar::{Bias, Float, Scalar};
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

fn first<V>(buffer: &mut [V], count: usize) -> Result<&mut [V], Error> {
    buffer.get_mut(..count).ok_or(Error::Capacity)
}
