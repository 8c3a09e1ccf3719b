//! Score-flow steps along a network.

use crate::Status;
use crate::memory::{Outputs, settings};
use wasserflow_core::score::{self, Triple};
use wasserflow_core::{Scalar, Shape};

/// The non-linearity of a network.
#[derive(Clone, Copy, Debug)]
#[repr(i32)]
pub enum Activation {
    /// `tanh z`.
    Tanh = 0,
    /// `ln(1 + e^z)`.
    Softplus = 1,
    /// `z / (1 + e^-z)`.
    Silu = 2,
}

/// How a step is taken. The value is the number of times that it evaluates the network.
#[derive(Clone, Copy, Debug)]
#[repr(i32)]
pub enum Method {
    /// Euler's, of order one.
    Euler = 1,
    /// Classical Runge-Kutta, of order four.
    Rk4 = 4,
}

/// A velocity `f = V a_L + c + A x`, where `a_l` is the activation of `W_l a_(l-1) + b_l` and the
/// first layer takes `W_1 x + b_1 + u t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Network {
    /// The coordinates of a particle.
    pub dim: usize,
    /// The number of hidden layers, one at least.
    pub layers: usize,
    /// The units in each hidden layer.
    pub widths: *const usize,
    /// A `WasserflowActivation`.
    pub activation: i32,
    /// Whether there is a term `A x`.
    pub skip: bool,
    /// `u, V, c`, then `A` if there is one, then `W_l, b_l` for each layer. Matrices have a row an
    /// output. They may be in flash.
    pub parameters: *const f32,
    /// The length of `parameters`.
    pub parameter_count: usize,
}

/// Takes room for a state of this shape off the front of `work`.
fn state<'a>(work: &mut &'a mut [f32], shape: Shape) -> Result<Triple<&'a mut [f32]>, Status> {
    let mut take = |count| work.split_off_mut(..count).ok_or(Status::Capacity);
    Ok(Triple {
        position: take(shape.size()?)?,
        log_density: take(shape.rows)?,
        score: take(shape.size()?)?,
    })
}

/// Carries `rows` particles along a network from `time` to `time + step`, with the log density and
/// the score (its gradient) at each. On an error they are as they were.
///
/// `method` is a `WasserflowMethod`. `work` is `work_count` floats of scratch: see
/// `WASSERFLOW_FLOW_WORK`. Particles do not interact, so passing one at a time saves memory.
///
/// # Safety
///
/// Each pointer is null or valid for its size: `rows` by `dim` for `positions` and `scores`, and
/// `rows` for `log_densities`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wasserflow_flow_step(
    network: *const Network,
    method: i32,
    time: f32,
    step: f32,
    rows: usize,
    positions: *mut f32,
    log_densities: *mut f32,
    scores: *mut f32,
    work: *mut f32,
    work_count: usize,
) -> Status {
    Status::of(|| {
        // SAFETY: the caller vouches for each pointer with these sizes.
        let (mut field, [position, log_density, score, mut work]) = unsafe {
            let network = settings(network)?;
            let size = Shape {
                rows,
                dim: network.dim,
            }
            .size()?;
            let (taken, outputs) = Outputs::new([
                (positions, size),
                (log_densities, rows),
                (scores, size),
                (work, work_count),
            ])?;
            let field = score::Network {
                dim: network.dim,
                widths: taken.input(network.widths, network.layers)?,
                activation: match network.activation {
                    code if code == Activation::Tanh as i32 => score::Activation::Tanh,
                    code if code == Activation::Softplus as i32 => score::Activation::Softplus,
                    code if code == Activation::Silu as i32 => score::Activation::Silu,
                    _ => return Err(Status::Setting),
                },
                skip: network.skip,
                parameters: taken.input(network.parameters, network.parameter_count)?,
            };
            (field, outputs)
        };
        let (shape, times) = (
            Shape {
                rows,
                dim: field.dim,
            },
            [time, step],
        );
        let from = Triple {
            position,
            log_density,
            score,
        };
        let mut take = || state(&mut work, shape);
        let mut to = take()?;
        if method == Method::Euler as i32 {
            let (slope, on) = (take()?, &mut Scalar::with_memory(work));
            score::euler::<_, f32>(
                on,
                &mut field,
                times,
                shape,
                from.view(),
                slope,
                to.view_mut(),
            )?;
        } else if method == Method::Rk4 as i32 {
            let slopes = [take()?, take()?, take()?, take()?];
            let on = &mut Scalar::with_memory(work);
            score::rk4::<_, f32>(
                on,
                &mut field,
                times,
                shape,
                from.view(),
                slopes,
                to.view_mut(),
            )?;
        } else {
            return Err(Status::Setting);
        }
        let parts = [
            (from.position, to.position),
            (from.log_density, to.log_density),
            (from.score, to.score),
        ];
        for (old, new) in parts {
            old.iter_mut().zip(new).for_each(|(old, new)| *old = *new);
        }
        Ok(())
    })
}
