//! A cloud with its capacity in its type.

use crate::Error;
use crate::backend::Shape;
use crate::number::Element;

/// Up to `N` distinct particles in `D` dimensions, stored inline.
///
/// Operators take [`Particles::shape`] and [`Particles::flat_mut`], so none is compiled again for
/// another capacity.
///
/// ```
/// use wasserflow_core::{Error, Particles};
///
/// let mut cloud = Particles::<f32, 2, 3>::new();
/// cloud.push([0.0, 1.0, 2.0])?;
/// assert_eq!(cloud.push([0.0, 1.0, 2.0]), Err(Error::Duplicate));
/// cloud.push([3.0, 4.0, 5.0])?;
/// assert_eq!(cloud.push([6.0, 7.0, 8.0]), Err(Error::Capacity));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Particles<T, const N: usize, const D: usize>(heapless::Vec<[T; D], N>);

impl<T: Element, const N: usize, const D: usize> Particles<T, N, D> {
    /// An empty cloud. Being `const`, it can fill a `static` without passing through the stack.
    pub const fn new() -> Self {
        Self(heapless::Vec::new())
    }

    /// Adds a particle, unless it is not finite, is there already, or there is no room.
    pub fn push(&mut self, particle: [T; D]) -> Result<(), Error> {
        if !particle.iter().all(|x| x.finite()) {
            return Err(Error::NotFinite);
        }
        if self.0.contains(&particle) {
            return Err(Error::Duplicate);
        }
        self.0.push(particle).map_err(|_| Error::Capacity)
    }

    /// Removes every particle.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// How many particles there are, and their dimension.
    pub fn shape(&self) -> Shape {
        Shape {
            rows: self.0.len(),
            dim: D,
        }
    }

    /// The particles.
    pub fn rows(&self) -> &[[T; D]] {
        &self.0
    }

    /// The particles, to be moved.
    pub fn rows_mut(&mut self) -> &mut [[T; D]] {
        &mut self.0
    }

    /// All coordinates, particle after particle.
    pub fn flat(&self) -> &[T] {
        self.0.as_flattened()
    }

    /// All coordinates, as operators take them.
    pub fn flat_mut(&mut self) -> &mut [T] {
        self.0.as_flattened_mut()
    }
}
