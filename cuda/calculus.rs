//! The primitives of derivatives: matrix products from cuBLAS, and the rest from `derivatives.cu`.

use super::abi::{self, Add, Evaluate, Pointer, Strided, Weights};
use super::launch::{Grid, count, lanes};
use super::{Buffer, Cuda, Error};
use crate::device::DeviceError;
use crate::tape::Attended;
use crate::tape::{Bias, Calculus, Function, Logits, Source, Target, View, common_length};
use cudarc::cublas::sys::{self, cublasOperation_t as Operation};
use cudarc::cublas::{CudaBlas, result::sgemm};
use wasserflow_core::backend::{CoefficientOn, Score};
use wasserflow_core::{Coefficient, Shape};

/// The first entry of a view that has been checked.
fn start<E>(buffer: &Buffer<E>, view: View) -> Pointer<E> {
    let mut pointer = buffer.pointer();
    pointer.take(view.offset);
    pointer
}

fn strided(buffer: &Buffer<f32>, view: View) -> Strided {
    let [row_stride, column_stride] = view.strides.map(|stride| stride as u64);
    Strided {
        data: start(buffer, view),
        row_stride,
        column_stride,
    }
}

impl Cuda {
    /// `to += scale a b`, where `to` is row-major and the views have been checked.
    fn gemm(
        &mut self,
        scale: f32,
        a: Source<'_, Self>,
        b: Source<'_, Self>,
        to: Target<'_, Self>,
    ) -> Result<(), Error> {
        self.stream.context().bind_to_thread()?;
        let blas = match &self.blas {
            Some(blas) => blas,
            // SAFETY: this only loads the system's library. cudarc panics if it is used without one.
            None if !unsafe { sys::is_culib_present() } => return Err(Error::NoBlas),
            None => self.blas.insert(CudaBlas::new(self.stream.clone())?),
        };
        // cuBLAS reads columns, so it is given the transposes: toᵀ += scale bᵀ aᵀ.
        let int = |n| count(n).map(|n| n as i32);
        let transposed = |(buffer, view): Source<'_, Self>| -> Result<_, Error> {
            let (operation, stored) = match view.is_row_major() {
                true => (Operation::CUBLAS_OP_N, view),
                false => (Operation::CUBLAS_OP_T, view.t()),
            };
            Ok((operation, start(buffer, view).raw(), int(stored.pitch())?))
        };
        let [m, n, k] = [to.1.sizes[1], to.1.sizes[0], a.1.sizes[1]].map(int);
        let (a, b, to) = (transposed(a)?, transposed(b)?, transposed((to.0, to.1))?);
        // SAFETY: each matrix lies within its buffer, and `to` is borrowed apart from the others.
        unsafe {
            sgemm(
                *blas.handle(),
                b.0,
                a.0,
                m?,
                n?,
                k?,
                &scale,
                b.1,
                b.2,
                a.1,
                a.2,
                &1.0,
                to.1,
                to.2,
            )
        }?;
        Ok(())
    }
}

impl Calculus for Cuda {
    const WEIGHTS: usize = 1 << 22;

    fn length(buffer: &Buffer<f32>) -> usize {
        buffer.len()
    }

    fn clear(&mut self, buffer: &mut Buffer<f32>) -> Result<(), DeviceError> {
        Ok(buffer.clear()?)
    }

    fn add(
        &mut self,
        scale: f32,
        a: Source<'_, Self>,
        b: Option<Source<'_, Self>>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError> {
        let views = [a, b.unwrap_or(a), (to.0, to.1)].map(|(buffer, view)| (view, buffer.len()));
        let ([of_a, of_b, of_to], [rows, columns]) = (View::stretch(views)?, to.1.sizes);
        let summed = [of_to.sizes[0] / rows, of_to.sizes[1] / columns];
        let lanes = lanes(summed[0].saturating_mul(summed[1]));
        let add = Add {
            a: strided(a.0, of_a),
            b: b.map_or_else(Strided::default, |b| strided(b.0, of_b)),
            to: strided(to.0, of_to),
            rows: rows as u64,
            columns: columns as u64,
            summed_rows: summed[0] as u64,
            summed_columns: summed[1] as u64,
            lanes: lanes as u32,
            scale,
        };
        // SAFETY: each view lies within its buffer, and no two entries of `to` share an element.
        Ok(unsafe { self.launch("strided_add", Grid::covering(rows * columns * lanes), &add) }?)
    }

    fn add_product(
        &mut self,
        scale: f32,
        a: Source<'_, Self>,
        b: Source<'_, Self>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError> {
        View::check_product([(a.1, a.0.len()), (b.1, b.0.len()), (to.1, to.0.len())])?;
        Ok(match to.1.is_row_major() {
            true => self.gemm(scale, a, b, to),
            false => self.gemm(scale, (b.0, b.1.t()), (a.0, a.1.t()), (to.0, to.1.t())),
        }?)
    }

    fn evaluate<F: Function<I, K, O>, const I: usize, const K: usize, const O: usize>(
        &mut self,
        _: F,
        arguments: &[CoefficientOn<'_, Self>],
        by: Option<usize>,
        results: &mut [&mut Buffer<f32>],
    ) -> Result<(), DeviceError> {
        let size = common_length::<Self>(arguments, results, [I + K, O])?;
        let mut job = Evaluate {
            size: size as u64,
            by: by.map_or(0, |by| by.min(I + K) as u32 + 1),
            ..Evaluate::default()
        };
        for (factor, argument) in job.arguments.iter_mut().zip(arguments) {
            match argument {
                Coefficient::Uniform(value) => factor.uniform = *value,
                Coefficient::PerColumn(values) => factor.columns = values.pointer(),
            }
        }
        for (pointer, result) in job.results.iter_mut().zip(results) {
            *pointer = result.pointer();
        }
        // The counts are in the name, so that no other function's kernel can answer to it.
        let name = format!("evaluate_{}_{}_{O}", F::NAME, I + K);
        // SAFETY: there are as many buffers as the kernel takes, each of `size` elements.
        Ok(unsafe { self.launch(&name, Grid::covering(size), &job) }?)
    }

    fn pull_interaction(
        &mut self,
        attended: Attended<'_, Self>,
        gradients: [&mut Buffer<f32>; 2],
    ) -> Result<(), DeviceError> {
        Ok(self.interaction_adjoint(attended, gradients)?)
    }

    fn by_rank(
        &mut self,
        shape: Shape,
        values: &Buffer<f32>,
        sorted: &Buffer<f32>,
        out: &mut Buffer<f32>,
    ) -> Result<(), DeviceError> {
        Ok(self.pair_by_rank(shape, [values, sorted], out)?)
    }

    fn weights(
        &mut self,
        logits: Logits<'_, Self>,
        out: &mut Buffer<f32>,
    ) -> Result<(), DeviceError> {
        logits.check(Buffer::len, out.len())?;
        let Logits { queries, keys, .. } = logits;
        let mut job = Weights {
            q: strided(queries.0, queries.1),
            k: strided(keys.0, keys.1),
            out: out.pointer(),
            queries: queries.1.sizes[0] as u64,
            keys: keys.1.sizes[0] as u64,
            dim: count(keys.1.sizes[1])?,
            score: match logits.score {
                Score::Dot => abi::DOT as u32,
                Score::Distance => abi::DISTANCE as u32,
            },
            scale: logits.scale,
            level: logits.level as u64,
            causal: logits.causal.into(),
            ..Weights::default()
        };
        match logits.bias {
            Bias::None => {}
            Bias::Logit(bias, view) => {
                (job.bias, job.bias_stride) = (start(bias, view), view.strides[0] as u64)
            }
            Bias::Wide(bias, view) => {
                (job.wide_bias, job.bias_stride) = (start(bias, view), view.strides[0] as u64)
            }
        }
        // SAFETY: every view was checked, and `out` has a weight for each query and key.
        Ok(unsafe {
            self.launch(
                "softmax_weights",
                Grid::covering(32 * queries.1.sizes[0]),
                &job,
            )
        }?)
    }
}
