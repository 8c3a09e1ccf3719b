//! Accelerated attention on tiles. The kernels work in the backend's precision, on converted
//! copies if the buffers hold another.

mod force;
mod heads;
mod job;
mod pairs;
mod pull;
mod scan;

pub use job::{Job, Lent};

use super::{Cpu, Executor, Tuned};
use crate::symp::{Adjoints, Divisor, Forces, Tokens, rows};
use crate::{Element, Error, Shape};
use fearless_simd::dispatch;
use job::{Kernel, Operands};

impl<T: Tuned, X: Executor> Forces for Cpu<T, X> {
    type Weight = T;

    fn softmax_force<E: Element>(
        &mut self,
        tokens: Tokens,
        qkv: [&[E]; 3],
        kappa: &[T],
        earlier: Option<&[T]>,
        force: &mut [E],
        log_mass: &mut [T],
    ) -> Result<(), Error> {
        let (past, outputs) = (earlier.map(<[T]>::len), [force.len(), log_mass.len()]);
        tokens.check_force(qkv.map(<[E]>::len), kappa.len(), past, outputs)?;
        let operands = Operands {
            kappa,
            log_mass: earlier.unwrap_or_default(),
            sums: log_mass,
            ..Operands::new(qkv, force)
        };
        self.run(Kernel::Force, tokens, operands)
    }

    fn linear_attention<E: Element>(
        &mut self,
        tokens: Tokens,
        divisor: Divisor,
        qkv: [&[E]; 3],
        state: Option<&mut [T]>,
        out: &mut [E],
    ) -> Result<(), Error> {
        let carried = state.as_deref().map(<[T]>::len);
        tokens.check_linear(divisor, qkv.map(<[E]>::len), carried, out.len())?;
        let operands = Operands {
            sums: state.unwrap_or_default(),
            ..Operands::new(qkv, out)
        };
        let reversed = false;
        self.run(Kernel::Scan { divisor, reversed }, tokens, operands)
    }

    fn attend_heads<E: Element>(
        &mut self,
        tokens: Tokens,
        heads: usize,
        qkv: [&[E]; 3],
        out: &mut [E],
        log_mass: &mut [T],
    ) -> Result<(), Error> {
        tokens.check_heads(heads, qkv.map(<[E]>::len), [out.len(), log_mass.len()])?;
        let operands = Operands {
            sums: log_mass,
            ..Operands::new(qkv, out)
        };
        self.run(Kernel::Heads(heads), tokens, operands)
    }

    fn dot_rows<E: Element>(
        &mut self,
        shape: Shape,
        factors: [&[E]; 2],
        out: &mut [T],
    ) -> Result<(), Error> {
        dispatch!(self.level, _simd => rows::dot_rows(shape, factors, out))
    }

    fn weigh_rows<E: Element>(
        &mut self,
        shape: Shape,
        x: &[E],
        log_mass: &[T],
        out: &mut [E],
    ) -> Result<(), Error> {
        dispatch!(self.level, _simd => rows::weigh_rows(shape, x, log_mass, out))
    }

    fn project<E: Element>(
        &mut self,
        shape: Shape,
        x: &[E],
        matrix: &[T],
        transposed: bool,
        out: &mut [E],
    ) -> Result<(), Error> {
        rows::check_projection(shape, [x.len(), matrix.len(), out.len()])?;
        let operands = Operands {
            matrix,
            ..Operands::new([x, &[], &[]], out)
        };
        let tokens = Tokens::unmasked(1, shape.rows, shape.dim);
        self.run(Kernel::Project { transposed }, tokens, operands)
    }

    fn combine<E: Element>(
        &mut self,
        shape: Shape,
        to: &mut [E],
        keep: Option<T>,
        terms: &[(T, &[E])],
    ) -> Result<(), Error> {
        dispatch!(self.level, _simd => rows::combine(shape, to, keep, terms))
    }
}

impl<T: Tuned, X: Executor> Adjoints for Cpu<T, X> {
    fn pull_softmax_force<E: Element>(
        &mut self,
        tokens: Tokens,
        qkv: [&[E]; 3],
        kappa: &[T],
        log_mass: &[T],
        (out_bar, log_mass_bar): (&[E], &[T]),
        out: [&mut [E]; 3],
        kappa_bar: &mut [T],
    ) -> Result<(), Error> {
        let columns = [kappa, log_mass, log_mass_bar, kappa_bar].map(<[T]>::len);
        let clouds = qkv.into_iter().chain([out_bar, out[0], out[1], out[2]]);
        tokens.check_adjoint(1, clouds.map(<[E]>::len), columns)?;
        let operands = Operands {
            out_bar,
            kappa,
            log_mass,
            log_mass_bar,
            out,
            sums: kappa_bar,
            ..Operands::new(qkv, &mut [])
        };
        self.run(Kernel::PullForce, tokens, operands)
    }

    fn pull_heads<E: Element>(
        &mut self,
        tokens: Tokens,
        heads: usize,
        qkv: [&[E]; 3],
        [attended, out_bar]: [&[E]; 2],
        log_mass: &[T],
        out: [&mut [E]; 3],
    ) -> Result<(), Error> {
        let clouds = [attended, out_bar, out[0], out[1], out[2]];
        let clouds = qkv.into_iter().chain(clouds).map(<[E]>::len);
        tokens.check_adjoint(heads, clouds, [log_mass.len()])?;
        let operands = Operands {
            attended,
            out_bar,
            log_mass,
            out,
            ..Operands::new(qkv, &mut [])
        };
        self.run(Kernel::PullHeads(heads), tokens, operands)
    }

    fn reversed_linear_attention<E: Element>(
        &mut self,
        tokens: Tokens,
        divisor: Divisor,
        qkv: [&[E]; 3],
        out: &mut [E],
    ) -> Result<(), Error> {
        tokens.check_linear(divisor, qkv.map(<[E]>::len), None, out.len())?;
        let (reversed, operands) = (true, Operands::new(qkv, out));
        self.run(Kernel::Scan { divisor, reversed }, tokens, operands)
    }
}
