//! The primitives of derivatives: matrix products from cuBLAS, and the rest from `derivatives.cu`.

use super::abi::{self, Add, Evaluate, Pointer, Strided, Weights};
use super::launch::{Grid, count, lanes};
use super::{Buffer, Cuda, Error};
use crate::compute::device::DeviceError;
use crate::compute::tape::Attended;
use crate::compute::tape::{
    Bias, Calculus, Function, Logits, Source, Target, Updating, View, common_length,
};
use cudarc::cublas::sys::{self, cublasOperation_t as Operation};
use cudarc::cublas::{CudaBlas, result::sgemm};
use wasserflow_core::Coefficient;
use wasserflow_core::backend::{CoefficientOn, Score};

/// The first entry of a view that has been checked.
pub(super) fn start<E>(buffer: &Buffer<E>, view: View) -> Pointer<E> {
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

/// The most terms that a warp sums. Longer sums are shared among warps, whose totals are then added.
const SHARE: u64 = 2048;

impl Cuda {
    /// Launches the kernel of this name, twice if the sums are long.
    ///
    /// # Safety
    ///
    /// The matrices must lie within their buffers, and no two entries of `to` share an element.
    pub(super) unsafe fn strided_add(&mut self, mut add: Add) -> Result<(), Error> {
        let (entries, terms) = (add.rows * add.columns, add.summed_rows * add.summed_columns);
        add.shares = terms.div_ceil(SHARE).min(SHARE);
        let grid = |add: &Add| Grid::covering((entries * add.shares) as usize * add.lanes as usize);
        if add.shares > 1 {
            add.partial = self.lend(&[entries as usize, add.shares as usize])?;
            // SAFETY: there is room for each share of each entry.
            unsafe { self.launch("strided_add", grid(&add), &add) }?;
            (add.summed_rows, add.summed_columns, add.shares) = (1, add.shares, 1);
        }
        // SAFETY: the caller vouches for the matrices.
        unsafe { self.launch("strided_add", grid(&add), &add) }
    }

    /// `to = keep to + scale a b`. With a `keep` of zero, `to` is not read.
    fn multiply(
        &mut self,
        [keep, scale]: [f32; 2],
        a: Source<'_, Self>,
        b: Source<'_, Self>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError> {
        View::check_product([(a.1, a.0.len()), (b.1, b.0.len()), (to.1, to.0.len())])?;
        let [a, b, to] = [a, b, (to.0, to.1)].map(|(buffer, view)| (buffer.pointer(), view));
        // SAFETY: each matrix lies within its buffer, and `to` is borrowed apart from the others.
        Ok(unsafe { self.gemm([keep, scale], a, b, to) }?)
    }

    /// [`Self::multiply`] on memory that starts at these pointers.
    ///
    /// # Safety
    ///
    /// The sizes must agree, each view must lie within its memory, and `to` must be apart.
    pub(super) unsafe fn gemm(
        &mut self,
        [keep, scale]: [f32; 2],
        a: (Pointer<f32>, View),
        b: (Pointer<f32>, View),
        to: (Pointer<f32>, View),
    ) -> Result<(), Error> {
        if !to.1.is_row_major() {
            let [a, b, to] = [b, a, to].map(|(pointer, view)| (pointer, view.t()));
            // SAFETY: these are the same matrices.
            return unsafe { self.gemm([keep, scale], a, b, to) };
        }
        self.stream.context().bind_to_thread()?;
        let blas = match &self.blas {
            Some(blas) => blas,
            // SAFETY: this only loads the system's library. cudarc panics if it is used without one.
            None if !unsafe { sys::is_culib_present() } => return Err(Error::NoBlas),
            None => self.blas.insert(CudaBlas::new(self.stream.clone())?),
        };
        // cuBLAS reads columns, so it is given the transposes: toᵀ += scale bᵀ aᵀ.
        let int = |n| count(n).map(|n| n as i32);
        let transposed = |(mut pointer, view): (Pointer<f32>, View)| -> Result<_, Error> {
            pointer.take(view.offset);
            let (operation, stored) = match view.is_row_major() {
                true => (Operation::CUBLAS_OP_N, view),
                false => (Operation::CUBLAS_OP_T, view.t()),
            };
            Ok((operation, pointer.raw(), int(stored.pitch())?))
        };
        let [m, n, k] = [to.1.sizes[1], to.1.sizes[0], a.1.sizes[1]].map(int);
        let (a, b, to) = (transposed(a)?, transposed(b)?, transposed(to)?);
        // SAFETY: the caller vouches for the matrices.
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
                &keep,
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
            ..Add::default()
        };
        self.scratch.reclaim();
        // SAFETY: each view lies within its buffer, and no two entries of `to` share an element.
        Ok(unsafe { self.strided_add(add) }?)
    }

    fn add_product(
        &mut self,
        scale: f32,
        a: Source<'_, Self>,
        b: Source<'_, Self>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError> {
        self.multiply([1.0, scale], a, b, to)
    }

    fn set_product(
        &mut self,
        scale: f32,
        a: Source<'_, Self>,
        b: Source<'_, Self>,
        to: Target<'_, Self>,
    ) -> Result<(), DeviceError> {
        self.multiply([0.0, scale], a, b, to)
    }

    fn update(&mut self, updating: Updating<'_, Self>) -> Result<(), DeviceError> {
        updating.check()?;
        let run = View::dense(1, updating.range.len()).at(updating.range.start);
        let mut job = Evaluate {
            size: updating.range.len() as u64,
            repeated: 1 << 4,
            ..Evaluate::default()
        };
        for (n, array) in updating.arrays.iter().enumerate() {
            (job.arguments[n].columns, job.results[n]) = (start(array, run), start(array, run));
        }
        job.arguments[3].columns = start(updating.gradient, run);
        job.arguments[4].columns = updating.square_norm.pointer();
        for (factor, value) in job.arguments[5..].iter_mut().zip(updating.coefficients) {
            factor.uniform = value;
        }
        let grid = Grid::covering(updating.range.len());
        // SAFETY: the range was checked, and a thread reads its element before it writes it.
        Ok(unsafe { self.launch("evaluate_adamw_11_3", grid, &job) }?)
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
