//! Forward and reverse derivatives of anything written on a [`Backend`](wasserflow_core::Backend).
//!
//! A [`Tape`] is itself a backend, so operators are differentiated unchanged. While they run it
//! writes down their linearisation `J`. [`Tape::push`] then gives `J v` and [`Tape::pull`] gives
//! `Jᵀw`, as often as wanted.
//!
//! Derivatives are of first order. A tape keeps every array in the device's working precision, even
//! where an operator asks for `f16`, and it checks no values: NaN in gives NaN out. At a kink, a
//! formula has the slope of the branch that it takes. Attention weights are recomputed and never
//! stored, so memory grows with the particles and not with their square.
//!
//! ```
//! use wasserflow::Cpu;
//! use wasserflow::tape::{Tanh, Tape};
//!
//! // The gradient in w of Σ tanh(X w).
//! let mut tape = Tape::new(Cpu::<f64>::default());
//! let x = tape.constant(&[1.0, 2.0, 3.0, 4.0])?.matrix(2, 2);
//! let w = tape.input(&[0.0, 0.0])?.matrix(2, 1);
//! let z = tape.sum(2, 1, &[x.dot(w)])?;
//! let [a, _, _] = tape.apply(Tanh, [z], [])?;
//! let total = tape.sum(1, 1, &[a.into()])?;
//! tape.pull(&[(total.var, &[1.0])])?;
//! assert_eq!(tape.read_derivative(w.var)?, [4.0, 6.0]);
//! # Ok::<(), wasserflow::device::DeviceError>(())
//! ```

mod attention;
mod backend;
mod calculus;
mod cpu;
mod elementwise;
mod forces;
mod function;
mod functions;
mod interaction;
mod layers;
mod memory;
mod network;
mod operands;
mod sums;
mod term;
mod view;
mod weight;

pub(crate) use calculus::common_length;
pub use calculus::{Bias, Calculus, Logits, Updating};
pub use function::{Analytic, Function, Plain};
pub use functions::{Exp, Gelu, Ln, Logistic, Silu, Softplus, Tanh, Update};
pub use functions::{Rectify, Squash, Surprise};
pub use layers::Indices;
pub use memory::{Array, Var};
pub use operands::{Attended, Embedding, Head, Layers, NORM_EPSILON, Norm, Source, Target};
pub use term::{Matrix, Term};
pub use view::View;
pub use weight::Weight;

pub(crate) use crate::compute::device::Result;
use memory::Memory;
use std::borrow::{Borrow, BorrowMut};
use std::sync::Arc;
use wasserflow_core::backend::Reals;
use wasserflow_core::{Error, Shape};

/// Which way a sweep goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sweep {
    /// Tangents, from inputs to outputs.
    Push,
    /// Adjoints, from outputs to inputs.
    Pull,
}

/// The derivatives of an operation that is not a sum of [`Term`]s. It adds to the [`Var::d`] of its
/// outputs or of its inputs. Variables that it creates last until it returns.
pub(crate) type Rule<'a, D> = Box<dyn Fn(&mut Tape<'a, D>, Sweep) -> Result<()> + 'a>;

enum Step<'a, D: Calculus> {
    /// No earlier step reads this variable, so its adjoint can be freed.
    Born(Var),
    /// The term is part of the matrix.
    Term(Term, Matrix),
    Rule(Rule<'a, D>),
}

/// Runs operators on device `D`, and records what their derivatives need.
///
/// Whatever format an operator asks for, every array is kept in the device's working precision.
/// As on a GPU, operators cannot check values, and NaN in gives NaN out.
pub struct Tape<'a, D: Calculus> {
    device: D,
    memory: Memory<D>,
    steps: Vec<Step<'a, D>>,
}

/// A tape between two recordings, which can move to another thread.
pub(crate) struct Blank<D: Calculus>(D, Memory<D>);

impl<D: Calculus> Blank<D> {
    pub fn device(&mut self) -> &mut D {
        &mut self.0
    }

    pub fn into_tape<'a>(self) -> Tape<'a, D> {
        Tape {
            device: self.0,
            memory: self.1,
            steps: Vec::new(),
        }
    }
}

impl<'a, D: Calculus> Tape<'a, D> {
    /// An empty tape.
    pub fn new(device: D) -> Self {
        Blank(device, Memory::new()).into_tape()
    }

    /// Clears the tape, and keeps its device and arrays.
    pub(crate) fn into_blank(mut self) -> Blank<D> {
        self.clear();
        Blank(self.device, self.memory)
    }

    /// The device, for work that is not to be differentiated.
    pub fn device(&mut self) -> &mut D {
        &mut self.device
    }

    /// Starts a new recording, which reuses this one's arrays. Its variables are refused from now on.
    pub fn clear(&mut self) {
        self.steps.clear();
        self.memory.clear();
    }

    /// How many elements the tape has ever allocated. A loop of equal recordings stops adding to it.
    pub fn allocated(&self) -> usize {
        self.memory.allocated
    }

    /// A variable to differentiate by.
    pub fn input(&mut self, values: &[D::Real]) -> Result<Var> {
        let var = self.constant(values)?;
        self.memory.node_mut(var)?.active = true;
        Ok(var)
    }

    /// A variable whose derivative is zero.
    pub fn constant(&mut self, values: &[D::Real]) -> Result<Var> {
        let mut array = self.memory.any(&mut self.device, values.len())?;
        self.device.write::<D::Real>(values, array.borrow_mut())?;
        let var = self.memory.create(values.len(), false);
        self.memory.put(var, array)?;
        Ok(var)
    }

    /// As [`Self::input`], from a buffer that is on the device already.
    pub fn input_from(&mut self, buffer: &Reals<D>) -> Result<Var> {
        let var = self.memory.create(D::length(buffer), true);
        self.add_buffer(buffer, var)?;
        Ok(var)
    }

    /// As [`Self::input`], with no copy: the tape holds on to the array until it is cleared.
    pub fn input_shared(&mut self, array: &Arc<Array<D>>) -> Result<Var> {
        let var = self.constant_shared(array)?;
        self.memory.node_mut(var)?.active = true;
        Ok(var)
    }

    /// As [`Self::constant`], with no copy.
    pub fn constant_shared(&mut self, array: &Arc<Array<D>>) -> Result<Var> {
        let var = self.memory.create(D::length((**array).borrow()), false);
        self.memory.node_mut(var)?.shared = Some(Arc::clone(array));
        Ok(var)
    }

    /// All of a variable, as one row.
    pub fn flat(&self, var: Var) -> Result<Matrix> {
        Ok(var.matrix(1, self.memory.node(var)?.length))
    }

    /// A copy of a matrix whose derivative is zero.
    pub fn detach(&mut self, matrix: Matrix) -> Result<Matrix> {
        let [rows, dim] = matrix.view.sizes;
        let copy = self.memory.create(Shape { rows, dim }.size()?, false);
        self.add(matrix.into(), copy.matrix(rows, dim))?;
        self.materialise(copy)?;
        Ok(copy.matrix(rows, dim))
    }

    /// Moves the array of a value or derivative out of the tape, which is left with zeros.
    pub(crate) fn take(&mut self, var: Var) -> Result<Array<D>> {
        self.memory.take(&mut self.device, var)
    }

    /// Gives the tape an array to use again.
    pub(crate) fn recycle(&mut self, array: Array<D>) {
        self.memory.recycle(array);
    }

    /// A variable's values, on the device.
    pub fn value(&self, var: Var) -> Result<&Reals<D>> {
        Ok(self.memory.get(var)?)
    }

    /// A variable's values, on the host.
    pub fn read(&mut self, var: Var) -> Result<Vec<D::Real>> {
        self.materialise(var)?;
        self.device.read::<D::Real>(self.memory.get(var)?)
    }

    /// The device, and the tangent of any variable after a [`Self::push`] or the adjoint of an
    /// input after a [`Self::pull`].
    pub fn derivative(&mut self, var: Var) -> Result<(&mut D, &Reals<D>)> {
        self.materialise(var.d())?;
        Ok((&mut self.device, self.memory.get(var.d())?))
    }

    /// [`Self::derivative`], on the host.
    pub fn read_derivative(&mut self, var: Var) -> Result<Vec<D::Real>> {
        self.read(var.d())
    }

    /// Forward mode: from tangents of some inputs, finds those of all variables.
    pub fn push(&mut self, tangents: &[(Var, &Reals<D>)]) -> Result<()> {
        self.seed(tangents)?;
        self.sweep(Sweep::Push)
    }

    /// Reverse mode: from adjoints of some variables, finds those of the inputs.
    pub fn pull(&mut self, adjoints: &[(Var, &Reals<D>)]) -> Result<()> {
        self.seed(adjoints)?;
        self.sweep(Sweep::Pull)
    }

    fn seed(&mut self, seeds: &[(Var, &Reals<D>)]) -> Result<()> {
        self.memory.forget_derivatives();
        let mut seeds = seeds.iter();
        seeds.try_for_each(|&(var, seed)| self.add_buffer(seed, var.d()))
    }

    /// Runs the recorded steps. A rule finds the tape empty of them, so it may record and sweep too.
    fn sweep(&mut self, sweep: Sweep) -> Result<()> {
        let (steps, count) = (std::mem::take(&mut self.steps), self.memory.count());
        let run = |step: &Step<'a, D>| match (step, sweep) {
            (Step::Born(_), Sweep::Push) => Ok(()),
            (&Step::Born(var), Sweep::Pull) => Ok(self.memory.release(var.d())?),
            (&Step::Term(term, of), _) => self.differentiate(term, of, sweep),
            (Step::Rule(rule), _) => {
                let outcome = rule(self, sweep);
                self.steps.clear();
                self.memory.truncate(count);
                outcome
            }
        };
        let outcome = match sweep {
            Sweep::Push => steps.iter().try_for_each(run),
            Sweep::Pull => steps.iter().rev().try_for_each(run),
        };
        self.steps = steps;
        outcome
    }

    /// A variable of zeros for a result that depends on `inputs`.
    pub(crate) fn output(
        &mut self,
        length: usize,
        inputs: impl IntoIterator<Item = Var>,
    ) -> Result<Var> {
        let mut active = false;
        for input in inputs {
            active |= self.memory.node(input)?.active;
        }
        let var = self.memory.create(length, active);
        if active {
            self.steps.push(Step::Born(var));
        }
        Ok(var)
    }

    /// Records the rule of an operation, unless this `output` of it depends on no input.
    pub(crate) fn record(&mut self, output: Var, rule: Rule<'a, D>) -> Result<()> {
        if self.memory.node(output)?.active {
            self.steps.push(Step::Rule(rule));
        }
        Ok(())
    }

    /// Gives a variable of zeros an array.
    fn materialise(&mut self, var: Var) -> Result<()> {
        if self.memory.find(var)?.is_none() {
            let array = self.memory.take(&mut self.device, var)?;
            self.memory.put(var, array)?;
        }
        Ok(())
    }

    /// Lends `job` the buffers of some distinct variables to write, and all others to read.
    fn write<const N: usize, T>(
        &mut self,
        vars: [Var; N],
        job: impl FnOnce(&mut D, &Memory<D>, [&mut Reals<D>; N]) -> Result<T>,
    ) -> Result<T> {
        vars.iter().try_for_each(|&var| self.materialise(var))?;
        self.write_over(vars, job)
    }

    /// As [`Self::write`], for a job that writes every element and reads none.
    fn write_over<const N: usize, T>(
        &mut self,
        vars: [Var; N],
        job: impl FnOnce(&mut D, &Memory<D>, [&mut Reals<D>; N]) -> Result<T>,
    ) -> Result<T> {
        let arrays = vars.map(|var| self.memory.take_any(&mut self.device, var));
        if arrays.iter().any(Result::is_err) {
            let cause = arrays.into_iter().find_map(Result::err);
            return Err(cause.unwrap_or(Error::Capacity.into()));
        }
        let mut arrays = arrays.map(|array| array.unwrap_or_else(|_| unreachable!()));
        let buffers = arrays.each_mut().map(BorrowMut::borrow_mut);
        let outcome = job(&mut self.device, &self.memory, buffers);
        for (var, array) in vars.into_iter().zip(arrays) {
            self.memory.put(var, array)?;
        }
        outcome
    }

    /// `to += buffer`.
    pub(crate) fn add_buffer(&mut self, buffer: &Reals<D>, to: Var) -> Result<()> {
        let all = View::dense(1, D::length(buffer));
        if self.memory.node(to)?.length != D::length(buffer) {
            return Err(Error::Shape.into());
        }
        let one = num_traits::one();
        self.write([to], |on, _, [to]| {
            on.add(one, (buffer, all), None, (to, all))
        })
    }
}
