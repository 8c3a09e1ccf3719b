//! The kernels of `wasserflow.torch`. They work in PyTorch's memory and keep nothing: what a
//! gradient needs of a forward call is among that call's outputs.

use crate::openmp::while_asleep;
use crate::running::{detached, device_failure};
use crate::rwpo::kernel;
use crate::tensors::{Place, Shared, Tensor, with_device};
use pyo3::prelude::*;
use rayon::prelude::*;
use std::borrow::BorrowMut;
use wasserflow::Cpu;
use wasserflow::core::Coefficient::{PerColumn, Uniform};
use wasserflow::core::backend::Interaction;
use wasserflow::core::rwpo::{Blend, KeyBias};
use wasserflow::core::symp::{Divisor, Tokens};
use wasserflow::core::{Element, Error, Kernel, Shape};
use wasserflow::cuda::Cuda;
use wasserflow::device::DeviceError;
use wasserflow::tape::Attended;

/// A kernel and its settings. Its tensors are listed with its inputs first. A bar marks an adjoint.
#[pyclass(frozen, module = "wasserflow._native")]
pub struct Operator(Kind);

#[derive(Clone, Copy)]
enum Kind {
    /// Forward: `z`, `λh`; then the moved particles, the shifts and the own weights.
    ///
    /// Backward: `z`, `λh`, the shifts, the own weights and the bars of those two; then the bars of
    /// `z` and of the biases, which are added to.
    Rwpo(Clouds),
    /// Forward: `q`, `k`, `v`, `κ`; then `G` and `ℓ`.
    ///
    /// Backward: those inputs, `ℓ` and the bars of `G` and `ℓ`; then the bars of the inputs.
    Softmax(Tokens),
    /// Forward: `q`, `k`, `v`; then the attention. Backward: the same, with the roles reversed.
    Linear(Tokens, Divisor),
}

/// Clouds of one shape, each in a row of every tensor.
#[derive(Clone, Copy)]
struct Clouds {
    count: usize,
    shape: Shape,
    /// `β / 4h`.
    sharpness: f64,
    kernel: Kernel,
}

fn tokens([batches, rows, dim]: [usize; 3], causal: bool) -> Tokens {
    Tokens {
        causal,
        ..Tokens::unmasked(batches, rows, dim)
    }
}

#[pymethods]
impl Operator {
    #[staticmethod]
    fn rwpo(shape: [usize; 3], sharpness: f64, name: &str) -> PyResult<Self> {
        let [count, rows, dim] = shape;
        Ok(Self(Kind::Rwpo(Clouds {
            count,
            shape: Shape { rows, dim },
            sharpness,
            kernel: kernel(name)?,
        })))
    }

    #[staticmethod]
    fn softmax(shape: [usize; 3], causal: bool) -> Self {
        Self(Kind::Softmax(tokens(shape, causal)))
    }

    #[staticmethod]
    fn linear(shape: [usize; 3], divisor: Option<usize>) -> Self {
        let divisor = divisor.map_or(Divisor::Count, Divisor::Fixed);
        Self(Kind::Linear(tokens(shape, true), divisor))
    }

    /// `openmp` is the address of PyTorch's `GOMP_parallel`, if its threads are to be put to sleep.
    fn run(
        &self,
        py: Python<'_>,
        place: Place,
        backward: bool,
        tensors: Vec<Tensor>,
        openmp: Option<usize>,
    ) -> PyResult<()> {
        let run = match place {
            Place::Cpu { double: false } => run::<Cpu<f32>>,
            Place::Cpu { double: true } => run::<Cpu<f64>>,
            Place::Cuda { .. } => run::<Cuda>,
        };
        let job = || run(self.0, place, backward, &tensors);
        let quietly = || match openmp {
            // SAFETY: the only caller vouches for this address, as it does for the tensors'.
            Some(parallel) => unsafe { while_asleep(parallel, job) },
            None => job(),
        };
        detached(py, quietly).map_err(device_failure)
    }
}

/// Shadows tensors with their buffers on a device.
macro_rules! borrow {
    ($on:ident; $($input:ident),* => $($output:ident),*) => {
        $(let $input = &*$on.reader($input)?;)*
        $(let $output = &mut *$on.writer($output)?;)*
    };
}

fn run<D: Shared>(
    kind: Kind,
    place: Place,
    backward: bool,
    tensors: &[Tensor],
) -> Result<(), DeviceError> {
    match kind {
        Kind::Rwpo(clouds) => clouds.run::<D>(place, backward, tensors),
        Kind::Softmax(tokens) => with_device::<D>(place, |on| match (backward, tensors) {
            (false, [q, k, v, kappa, force, log_mass]) => {
                borrow!(on; q, k, v, kappa => force, log_mass);
                on.softmax_force::<D::Real>(tokens, [q, k, v], kappa, None, force, log_mass)
                    .map_err(Into::into)
            }
            (true, [q, k, v, kappa, log_mass, force_bar, mass_bar, bars @ ..]) => {
                let [q_bar, k_bar, v_bar, kappa_bar] = bars else {
                    return Err(Error::Shape.into());
                };
                borrow!(on; q, k, v, kappa, log_mass, force_bar, mass_bar => q_bar, k_bar, v_bar, kappa_bar);
                let (qkv, seeds, bars) = ([q, k, v], (force_bar, mass_bar), [q_bar, k_bar, v_bar]);
                on.pull_softmax_force::<D::Real>(
                    tokens, qkv, kappa, log_mass, seeds, bars, kappa_bar,
                )
                .map_err(Into::into)
            }
            _ => Err(Error::Shape.into()),
        }),
        Kind::Linear(tokens, divisor) => with_device::<D>(place, |on| {
            let [q, k, v, out] = tensors else {
                return Err(Error::Shape.into());
            };
            borrow!(on; q, k, v => out);
            match backward {
                false => on.linear_attention::<D::Real>(tokens, divisor, [q, k, v], None, out),
                true => on.reversed_linear_attention::<D::Real>(tokens, divisor, [q, k, v], out),
            }
            .map_err(Into::into)
        }),
    }
}

impl Clouds {
    fn run<D: Shared>(
        self,
        place: Place,
        backward: bool,
        tensors: &[Tensor],
    ) -> Result<(), DeviceError> {
        let interaction = Interaction {
            shape: self.shape,
            kernel: self.kernel,
            sharpness: D::Real::of(self.sharpness),
            storage: D::Real::FORMAT,
        };
        if !(interaction.sharpness.finite() && interaction.sharpness.to::<f64>() > 0.0) {
            return Err(Error::StepSize.into());
        }
        let each = match place {
            Place::Cpu { .. } => self.count.div_ceil(4 * rayon::current_num_threads()),
            Place::Cuda { .. } => self.count,
        };
        let group = |first: usize| {
            with_device::<D>(place, |on| {
                let mut bias = on.wide(self.kernel.softmaxes(self.shape).size()?)?;
                (first..self.count.min(first + each)).try_for_each(|index| {
                    let cloud = Cloud::<D> {
                        interaction,
                        bias: bias.borrow_mut(),
                        row: [index, self.count],
                    };
                    match backward {
                        false => cloud.step(on, tensors),
                        true => cloud.pull(on, tensors),
                    }
                })
            })
        };
        // A lone group stays on the calling thread, where its card is current.
        match each == self.count {
            true => group(0),
            false => ((0..self.count).into_par_iter().step_by(each)).try_for_each(group),
        }
    }
}

/// One of some [`Clouds`].
struct Cloud<'a, D: Shared> {
    interaction: Interaction<D::Real>,
    bias: &'a mut D::Wide,
    /// Its index, and the number of clouds.
    row: [usize; 2],
}

impl<D: Shared> Cloud<'_, D> {
    /// The elements in its particles, its thresholds and its own weights.
    fn lengths(&self) -> Result<[usize; 3], Error> {
        let Interaction { shape, kernel, .. } = self.interaction;
        Ok([shape.size()?, shape.dim, kernel.softmaxes(shape).size()?])
    }

    /// Its part of each tensor.
    fn parts<const N: usize>(
        &self,
        tensors: &[Tensor],
        lengths: [usize; N],
    ) -> Result<[Tensor; N], Error> {
        let mut parts: [Tensor; N] = tensors.try_into().map_err(|_| Error::Shape)?;
        for (part, length) in parts.iter_mut().zip(lengths) {
            *part = part.row::<D::Real>(self.row, length)?;
        }
        Ok(parts)
    }

    /// As `Rwpo::step` with `h = 1`, but not in place, and NaN in gives NaN out.
    fn step(self, on: &mut D, tensors: &[Tensor]) -> Result<(), DeviceError> {
        let ([cloud, row, column], spec) = (self.lengths()?, self.interaction);
        let [z, threshold, moved, shift, own] =
            &self.parts(tensors, [cloud, row, cloud, cloud, column])?;
        borrow!(on; z, threshold => moved, shift, own);
        let [step, origin] = [1.0, 0.0].map(|value| Uniform(D::Real::of(value)));
        let coefficients = [step, PerColumn(threshold), origin];
        on.bias(KeyBias, spec, z, coefficients, self.bias)
            .and_then(|()| on.interact(spec, z, self.bias, shift, own))
            .and_then(|()| {
                on.map::<_, D::Real, D::Real, _, _>(
                    Blend,
                    spec.shape,
                    [z, shift],
                    coefficients,
                    moved,
                )
            })
            .map_err(Into::into)
    }

    fn pull(self, on: &mut D, tensors: &[Tensor]) -> Result<(), DeviceError> {
        let [cloud, row, column] = self.lengths()?;
        let lengths = [cloud, row, cloud, column, cloud, column, cloud, column];
        let [
            z,
            threshold,
            shift,
            own,
            shift_bar,
            own_bar,
            z_bar,
            bias_bar,
        ] = &self.parts(tensors, lengths)?;
        borrow!(on; z, threshold, shift, own, shift_bar, own_bar => z_bar, bias_bar);
        let [step, origin] = [1.0, 0.0].map(|value| Uniform(D::Real::of(value)));
        let coefficients = [step, PerColumn(threshold), origin];
        on.bias(KeyBias, self.interaction, z, coefficients, self.bias)
            .map_err(Into::into)?;
        let attended = Attended {
            interaction: self.interaction,
            cloud: z,
            bias: &*self.bias,
            outputs: [shift, own],
            adjoints: [shift_bar, own_bar],
        };
        on.pull_interaction(attended, [z_bar, bias_bar])
    }
}
