//! Particles that stay on a device from step to step.

use super::{Error, Layer, input};
use crate::compute::device::{Device, DeviceError};
use std::borrow::{Borrow, BorrowMut};
use wasserflow_core::backend::Reals;
use wasserflow_core::number::Format;
use wasserflow_core::rwpo::{Rwpo, Work};
use wasserflow_core::{Coefficient, Element, Kernel, Shape};

/// Particles stored as `S` on device `D`, with the layer that moves them and its working memory.
///
/// `f16` storage holds offsets from the middle of the starting cloud, so that a cloud far from
/// zero keeps its spread.
///
/// ```
/// use wasserflow::Cpu;
/// use wasserflow::rwpo::{Cloud, Layer};
///
/// // Towards the density exp(-x²/2 - |x|): the drift is -x and lambda is 1.
/// let start: Vec<f64> = (0..200).map(|i| f64::from(i) / 50.0).collect();
/// let mut cloud = Cloud::<_, f64>::new(Cpu::<f64>::default(), &start, 1, &Layer::new(0.02, 1.0))?;
/// for _ in 0..500 {
///     let velocity: Vec<f64> = cloud.particles::<f64>()?.iter().map(|x| -x).collect();
///     cloud.step_with(&velocity)?;
/// }
/// assert!(cloud.particles::<f64>()?.iter().sum::<f64>().abs() / 200.0 < 0.05); // sd 0.66
/// # Ok::<(), wasserflow::rwpo::Error>(())
/// ```
pub struct Cloud<D: Device, S: Element> {
    device: D,
    shape: Shape,
    step: D::Real,
    beta: D::Real,
    kernel: Kernel,
    lambda: Columns<D>,
    origin: Columns<D>,
    particles: D::Array<S>,
    velocity: Option<D::Array<S>>,
    drifted: D::Array<D::Real>,
    shift: D::Array<D::Real>,
    bias: D::WideArray,
    own: D::Array<D::Real>,
}

/// One value, or one a coordinate with a copy on the device.
struct Columns<D: Device> {
    values: Vec<D::Real>,
    resident: Option<D::Array<D::Real>>,
}

impl<D: Device> Columns<D> {
    fn new(device: &mut D, values: &[f64]) -> Result<Self, DeviceError> {
        let values: Vec<D::Real> = values.iter().map(|x| x.to()).collect();
        let varies = values.iter().any(|&x| x != values[0]);
        let resident = varies.then(|| device.upload(&values)).transpose()?;
        Ok(Self { values, resident })
    }

    fn coefficient(&self) -> Coefficient<'_, D::Real, Reals<D>> {
        match &self.resident {
            Some(array) => Coefficient::PerColumn(array.borrow()),
            None => Coefficient::Uniform(self.values[0]),
        }
    }

    /// The value for each element of a row-major array.
    fn cycle(&self) -> impl Iterator<Item = f64> {
        self.values.iter().map(|x| x.to()).cycle()
    }
}

impl<D: Device, S: Element> Cloud<D, S> {
    /// Checks the layer and the row-major `particles` of dimension `dim`, and copies them over.
    pub fn new<E: Element>(
        mut device: D,
        particles: &[E],
        dim: usize,
        layer: &Layer,
    ) -> Result<Self, Error> {
        let (length, count) = (particles.len(), layer.lambda.len());
        if length == 0 || !length.is_multiple_of(dim) {
            return Err(Error::Shape { length, dim });
        }
        if count != 1 && count != dim {
            return Err(Error::Penalties { count, dim });
        }
        input::require_in_range::<D::Real>(layer)?;
        if !layer
            .lambda
            .iter()
            .all(|&x| x >= 0.0 && x.to::<D::Real>().finite())
        {
            return Err(DeviceError::from(wasserflow_core::Error::Penalty).into());
        }
        input::require_finite("particle", particles, dim)?;

        let origin = match S::FORMAT {
            Format::F16 => input::origin(particles, dim),
            Format::F32 | Format::F64 => vec![0.0],
        };
        let origin = Columns::new(&mut device, &origin)?;
        let offset = |(x, origin): (&E, f64)| S::of(x.to::<f64>() - origin);
        let stored: Vec<S> = particles.iter().zip(origin.cycle()).map(offset).collect();
        if !stored.iter().all(|x| x.finite()) {
            return Err(Error::Overflow);
        }
        if !layer.allow_duplicates
            && let Err(duplicate) = input::require_distinct(&stored, dim)
            && !input::may_tie(particles, dim, E::FORMAT)
            && !input::may_tie(&stored, dim, S::FORMAT)
        {
            return Err(duplicate);
        }

        let shape = Shape {
            rows: length / dim,
            dim,
        };
        let softmaxes = shape.rows * layer.kernel.softmaxes(shape).dim;
        Ok(Self {
            shape,
            step: layer.step.to(),
            beta: layer.beta.to(),
            kernel: layer.kernel,
            lambda: Columns::new(&mut device, &layer.lambda)?,
            origin,
            particles: device.upload(&stored)?,
            velocity: None,
            drifted: device.zeros(length)?,
            shift: device.zeros(length)?,
            bias: device.wide(softmaxes)?,
            own: device.zeros(softmaxes)?,
            device,
        })
    }

    /// How many particles there are, and their dimension.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Changes the step size of later steps.
    pub fn set_step_size(&mut self, step: f64) {
        self.step = step.to();
    }

    /// Takes one step with no drift.
    pub fn step(&mut self) -> Result<(), Error> {
        self.advance(false)
    }

    /// Takes one step with a row-major velocity, such as `-∇f`, for each particle.
    pub fn step_with(&mut self, velocity: &[S]) -> Result<(), Error> {
        self.shape
            .check([velocity.len()])
            .map_err(DeviceError::from)?;
        input::require_finite("velocity", velocity, self.shape.dim)?;
        match &mut self.velocity {
            Some(array) => self.device.write(velocity, array.borrow_mut())?,
            None => self.velocity = Some(self.device.upload(velocity)?),
        }
        self.advance(true)
    }

    fn advance(&mut self, drift: bool) -> Result<(), Error> {
        let layer = Rwpo {
            step: self.step,
            lambda: self.lambda.coefficient(),
            beta: self.beta,
            kernel: self.kernel,
            origin: self.origin.coefficient(),
        };
        let work = Work {
            drifted: self.drifted.borrow_mut(),
            shift: self.shift.borrow_mut(),
            bias: self.bias.borrow_mut(),
            own: self.own.borrow_mut(),
        };
        let velocity = self.velocity.as_ref().filter(|_| drift).map(Borrow::borrow);
        let particles = self.particles.borrow_mut();
        let moved = layer.step::<D, S>(&mut self.device, self.shape, particles, velocity, work);
        moved.map_err(|error| match error.into() {
            // What came in was finite.
            DeviceError::Refused(wasserflow_core::Error::NotFinite) => Error::Overflow,
            other => other.into(),
        })
    }

    /// The particles, row-major, in any format.
    pub fn particles<E: Element>(&mut self) -> Result<Vec<E>, Error> {
        let stored = self.device.read::<S>(self.particles.borrow())?;
        let position = |(x, origin): (S, f64)| E::of(x.to::<f64>() + origin);
        let particles: Vec<E> = stored
            .into_iter()
            .zip(self.origin.cycle())
            .map(position)
            .collect();
        let finite = particles.iter().all(|x| x.finite());
        finite.then_some(particles).ok_or(Error::Overflow)
    }

    /// The mean weight that a particle gave itself in the last step; zero before the first.
    pub fn self_attention(&mut self) -> Result<f64, Error> {
        let own = self.device.read::<D::Real>(self.own.borrow())?;
        Ok(own.iter().map(|x| x.to::<f64>()).sum::<f64>() / own.len() as f64)
    }
}
