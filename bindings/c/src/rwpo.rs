//! The RWPO layer and its soft threshold.

use crate::Status;
use crate::memory::{Outputs, settings};
use wasserflow_core::Coefficient::{PerColumn, Uniform};
use wasserflow_core::rwpo::Work;
use wasserflow_core::scalar::{Bias, Scalar};
use wasserflow_core::{Kernel, Shape, shrinkage};

/// The settings of the RWPO layer. Only `step` and `beta` must be other than zero.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Rwpo {
    /// The step size h, above zero.
    pub step: f32,
    /// The L1 penalty, zero or more.
    pub lambda: f32,
    /// The inverse temperature, above zero. Usually 1.
    pub beta: f32,
    /// Whether each coordinate is its own one-dimensional problem.
    pub by_coordinate: bool,
    /// Null, or one penalty a coordinate in place of `lambda`.
    pub lambdas: *const f32,
    /// Null, or the point that the cloud's positions are measured from.
    pub origin: *const f32,
}

/// Divides a workspace as `WASSERFLOW_RWPO_WORK` counts it.
fn divide(work: &mut [f32], size: usize, softmaxes: usize) -> Option<Work<'_, Scalar<f32>>> {
    let (drifted, work) = work.split_at_mut_checked(size)?;
    let (shift, work) = work.split_at_mut_checked(size)?;
    let (own, work) = work.split_at_mut_checked(softmaxes)?;
    let bias = work.as_chunks_mut::<3>().0.get_mut(..softmaxes)?;
    const { assert!(size_of::<Bias<f32>>() == size_of::<[f32; 3]>()) };
    // SAFETY: a `Bias<f32>` is laid out as three floats, and any bits will do.
    let bias = unsafe { &mut *(core::ptr::from_mut(bias) as *mut [Bias<f32>]) };
    Some(Work {
        drifted,
        shift,
        bias,
        own,
    })
}

/// Moves a `rows` by `dim` cloud one RWPO step. On an error the cloud is as it was.
///
/// `velocity` has the cloud's shape, or is null for no drift. `work` is `work_count` floats of
/// scratch: see `WASSERFLOW_RWPO_WORK`. Unless null, `self_attention` receives the mean weight that
/// a particle gives itself; near 1, the step is too small for particles to feel each other.
///
/// # Safety
///
/// Each pointer is null or valid for the size stated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wasserflow_rwpo_step(
    layer: *const Rwpo,
    rows: usize,
    dim: usize,
    cloud: *mut f32,
    velocity: *const f32,
    work: *mut f32,
    work_count: usize,
    self_attention: *mut f32,
) -> Status {
    let mut unwanted = 0.0;
    let mean = if self_attention.is_null() {
        &raw mut unwanted
    } else {
        self_attention
    };
    Status::of(|| {
        let shape = Shape { rows, dim };
        let size = shape.size()?;
        // SAFETY: the caller vouches for each pointer with these sizes.
        let (layer, [cloud, work, mean], velocity, lambdas, origin) = unsafe {
            let layer = settings(layer)?;
            let (taken, outputs) = Outputs::new([(cloud, size), (work, work_count), (mean, 1)])?;
            let (lambdas, origin) = (
                taken.optional(layer.lambdas, dim)?,
                taken.optional(layer.origin, dim)?,
            );
            (
                layer,
                outputs,
                taken.optional(velocity, size)?,
                lambdas,
                origin,
            )
        };
        let layer = wasserflow_core::Rwpo {
            step: layer.step,
            lambda: lambdas.map_or(Uniform(layer.lambda), PerColumn),
            beta: layer.beta,
            kernel: if layer.by_coordinate {
                Kernel::Coordinate
            } else {
                Kernel::Joint
            },
            origin: origin.map_or(Uniform(0.0), PerColumn),
        };
        let softmaxes = layer.kernel.softmaxes(shape).size()?;
        let lent = divide(work, size, softmaxes).ok_or(Status::Capacity)?;
        layer.step::<_, f32>(&mut Scalar::new(), shape, cloud, velocity, lent)?;
        let own = divide(work, size, softmaxes).ok_or(Status::Capacity)?.own;
        mean.fill(own.iter().sum::<f32>() / softmaxes as f32);
        Ok(())
    })
}

/// Checks a starting cloud: every value finite, and no two particles equal, because a step never
/// separates those.
///
/// # Safety
///
/// `cloud` is null or valid for `rows` by `dim` floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wasserflow_check_cloud(
    rows: usize,
    dim: usize,
    cloud: *const f32,
) -> Status {
    Status::of(|| {
        let size = Shape { rows, dim }.size()?;
        // SAFETY: the caller vouches for the pointer with this size.
        let mut rest = unsafe { Outputs::new([])?.0.input(cloud, size)? };
        if !rest.iter().all(|x| x.is_finite()) {
            return Err(Status::NotFinite);
        }
        while let Some((particle, others)) = rest.split_at_checked(dim) {
            if others
                .chunks_exact(dim.max(1))
                .any(|other| other == particle)
            {
                return Err(Status::Duplicate);
            }
            rest = others;
        }
        Ok(())
    })
}

/// Moves each of `count` values towards zero by `threshold`, stopping at zero. NaN stays NaN.
///
/// # Safety
///
/// `values` is null or valid for `count` floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wasserflow_shrink(
    count: usize,
    values: *mut f32,
    threshold: f32,
) -> Status {
    Status::of(|| {
        // SAFETY: the caller vouches for the pointer with this size.
        let (_, [values]) = unsafe { Outputs::new([(values, count)])? };
        // The operator does not work in place, so each piece goes through a copy.
        for piece in values.chunks_mut(16) {
            let mut copy = [0.0; 16];
            copy.iter_mut()
                .zip(&*piece)
                .for_each(|(to, from)| *to = *from);
            let (rows, on) = (piece.len(), &mut Scalar::<f32>::new());
            let copy = copy.get(..rows).unwrap_or_default();
            shrinkage::shrink::<_, f32>(
                on,
                Shape { rows, dim: 1 },
                copy,
                Uniform(threshold),
                piece,
            )?;
        }
        Ok(())
    })
}
