//! The layers of `wasserflow.torch`: an operator is recorded on a tape, and pulled back later.

use crate::running::{detached, device_failure};
use crate::rwpo::kernel;
use crate::tensors::{Place, Rented, Shared, Tensor};
use pyo3::prelude::*;
use std::sync::{Mutex, PoisonError};
use wasserflow::Cpu;
use wasserflow::core::rwpo::{Rwpo, Work};
use wasserflow::core::symp::{Divisor, Oracle, System, Tokens};
use wasserflow::core::{Coefficient, Element, Error, Kernel, Shape};
use wasserflow::cuda::Cuda;
use wasserflow::device::DeviceError;
use wasserflow::tape::{Calculus, Tape, Var};

/// An operator and its settings.
#[pyclass(frozen, module = "wasserflow._native")]
pub struct Operator(Kind);

#[derive(Clone, Copy)]
enum Kind {
    /// From the particles and perhaps a penalty for each coordinate, to the moved particles.
    Rwpo {
        shape: Shape,
        step: f64,
        lambda: f64,
        beta: f64,
        kernel: Kernel,
    },
    /// From `x`, `y`, `A`, `B` and `U`, to `F` and `G`.
    Softmax(Tokens),
    /// From `x`, `y`, `A` and `V`, to `F` and `G`.
    Linear(Tokens, Divisor),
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
    fn rwpo(shape: [usize; 2], step: f64, l1: f64, beta: f64, name: &str) -> PyResult<Self> {
        let [rows, dim] = shape;
        Ok(Self(Kind::Rwpo {
            shape: Shape { rows, dim },
            step,
            lambda: l1,
            beta,
            kernel: kernel(name)?,
        }))
    }

    #[staticmethod]
    fn softmax(shape: [usize; 3], causal: bool) -> Self {
        Self(Kind::Softmax(tokens(shape, causal)))
    }

    #[staticmethod]
    fn linear(shape: [usize; 3], causal: bool, divisor: Option<usize>) -> Self {
        let divisor = divisor.map_or(Divisor::Count, Divisor::Fixed);
        Self(Kind::Linear(tokens(shape, causal), divisor))
    }

    /// Writes `outputs`, and returns what gives the gradients in the `wanted` inputs.
    fn apply(
        &self,
        py: Python<'_>,
        place: Place,
        inputs: Vec<Tensor>,
        wanted: Vec<bool>,
        outputs: Vec<Tensor>,
    ) -> PyResult<Recording> {
        let record = match place {
            Place::Cpu { double: false } => record::<Cpu<f32>>,
            Place::Cpu { double: true } => record::<Cpu<f64>>,
            Place::Cuda { .. } => record::<Cuda>,
        };
        let recorded = detached(py, || record(self.0, place, &inputs, &wanted, &outputs));
        Ok(Recording(Mutex::new(recorded.map_err(device_failure)?)))
    }
}

impl Kind {
    fn run<D: Calculus>(
        self,
        tape: &mut Tape<'_, D>,
        inputs: &[Var],
    ) -> Result<Vec<Var>, DeviceError> {
        let [mut a, mut b, mut c, mut d, mut e] = [Var::default(); 5];
        let (tokens, system, x, y) = match (self, inputs) {
            (
                Self::Rwpo {
                    shape,
                    step,
                    lambda,
                    beta,
                    kernel,
                },
                [particles, penalties @ ..],
            ) => {
                let mut layer = Rwpo::new(step.to(), lambda.to());
                (layer.beta, layer.kernel) = (beta.to(), kernel);
                layer.lambda = (penalties.first()).map_or(layer.lambda, Coefficient::PerColumn);
                let work = Work {
                    drifted: &mut a,
                    shift: &mut b,
                    bias: &mut c,
                    own: &mut d,
                };
                let mut moved = *particles;
                layer.step::<_, D::Real>(tape, shape, &mut moved, None, work)?;
                return Ok(vec![moved]);
            }
            (Self::Softmax(tokens), [x, y, score, mobility, value]) => {
                let system = System::Softmax {
                    score,
                    mobility,
                    value,
                };
                (tokens, system, x, y)
            }
            (Self::Linear(tokens, divisor), &[x, y, score, potential])
                if !tokens.causal && tokens.batches == 1 && tokens.rows > tokens.dim =>
            {
                return from_moments(tape, tokens, divisor, [x, y, score, potential]);
            }
            (Self::Linear(tokens, divisor), [x, y, score, potential]) => {
                let system = System::Linear {
                    score,
                    potential,
                    divisor,
                };
                (tokens, system, x, y)
            }
            _ => return Err(Error::Shape.into()),
        };
        let (clouds, columns) = ([&mut a, &mut b, &mut c], [&mut d, &mut e]);
        let mut oracle = system.oracle(tokens, clouds, columns);
        let [mut velocity, mut force] = [Var::default(); 2];
        Oracle::<_, D::Real>::forces(&mut oracle, tape, [x, y], &mut force, Some(&mut velocity))?;
        Ok(vec![velocity, force])
    }
}

/// The linear forces on one unmasked cloud, in four tall products instead of six: with `S = XᵀY/n`,
/// `F = X (AᵀS)` and `G = X Vᵀ - Y (A S)ᵀ`.
fn from_moments<D: Calculus>(
    tape: &mut Tape<'_, D>,
    tokens @ Tokens { rows, dim, .. }: Tokens,
    divisor: Divisor,
    [x, y, score, potential]: [Var; 4],
) -> Result<Vec<Var>, DeviceError> {
    let [x, y] = [x, y].map(|cloud| cloud.matrix(rows, dim));
    let [a, v] = [score, potential].map(|square| square.matrix(dim, dim));
    let share = 1.0 / divisor.at(tokens, 0) as f64;
    let s = tape.sum(dim, dim, &[x.t().dot(y).scaled(share)])?;
    let carry = tape.sum(dim, dim, &[a.t().dot(s)])?;
    let recoil = tape.sum(dim, dim, &[a.dot(s).scaled(-1.0)])?;
    let velocity = tape.sum(rows, dim, &[x.dot(carry)])?;
    let force = tape.sum(rows, dim, &[x.dot(v.t()), y.dot(recoil.t())])?;
    Ok(vec![velocity.var, force.var])
}

/// Writes the gradients of `⟨adjoints, outputs⟩` in those inputs that have a tensor for it.
type Pull = Box<dyn FnMut(&[Tensor], &[Option<Tensor>]) -> Result<(), DeviceError> + Send>;

fn record<D: Shared>(
    kind: Kind,
    place: Place,
    inputs: &[Tensor],
    wanted: &[bool],
    outputs: &[Tensor],
) -> Result<Pull, DeviceError> {
    let mut rented = Rented::<D>::at(place)?;
    let tape = rented.tape();
    let copy_in = |(input, &wanted): (&Tensor, _)| {
        let buffer = tape.device().reader(input)?;
        match wanted {
            true => tape.input_from(&buffer),
            false => tape.constant_from(&buffer),
        }
    };
    let inputs = inputs.iter().zip(wanted).map(copy_in);
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let results = kind.run(tape, &inputs)?;
    for (&result, output) in results.iter().zip(outputs) {
        let mut buffer = tape.device().writer(output)?;
        tape.copy_value(result, &mut buffer)?;
    }
    Ok(Box::new(move |adjoints, gradients| {
        let tape = rented.tape();
        let buffers = adjoints.iter().map(|adjoint| tape.device().reader(adjoint));
        let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
        let seeds = results.iter().zip(&buffers);
        tape.pull(&Vec::from_iter(seeds.map(|(&var, seed)| (var, &**seed))))?;
        for (&input, gradient) in inputs.iter().zip(gradients) {
            if let Some(gradient) = gradient {
                let mut buffer = tape.device().writer(gradient)?;
                tape.copy_derivative(input, &mut buffer)?;
            }
        }
        Ok(())
    }))
}

/// One application of an [`Operator`].
#[pyclass(frozen, module = "wasserflow._native")]
pub struct Recording(Mutex<Pull>);

#[pymethods]
impl Recording {
    fn pull(
        &self,
        py: Python<'_>,
        adjoints: Vec<Tensor>,
        gradients: Vec<Option<Tensor>>,
    ) -> PyResult<()> {
        let pull = || self.0.lock().unwrap_or_else(PoisonError::into_inner)(&adjoints, &gradients);
        detached(py, pull).map_err(device_failure)
    }
}
