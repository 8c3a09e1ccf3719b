//! Soft thresholding, the proximal map of the L1 norm.

use crate::backend::{Backend, CoefficientOn, Shape, require_penalty};
use crate::formula::{Formula, Value};
use crate::number::Element;

/// `sign(z) max(|z| - threshold, 0)`.
///
/// Subtracting the clipped value needs no sign or branch, and gives an exact zero in the dead
/// zone, which sparsity counts depend on.
#[derive(Clone, Copy, Debug)]
pub struct Shrink;

impl Formula<1, 1> for Shrink {
    const NAME: &'static str = "shrink";

    #[inline(always)]
    fn eval<V: Value>([z]: [V; 1], [threshold]: [V; 1]) -> V {
        z - z.clip(threshold)
    }
}

/// Moves every coordinate towards zero by `threshold`, stopping at zero. NaN stays NaN.
pub fn shrink<B: Backend, E: Element>(
    on: &mut B,
    shape: Shape,
    cloud: &B::Buffer<E>,
    threshold: CoefficientOn<'_, B>,
    out: &mut B::Buffer<E>,
) -> Result<(), B::Error> {
    require_penalty::<B>(threshold)?;
    on.map(Shrink, shape, [cloud], [threshold], out)
}
