//! Softmax attention.

use crate::Status;
use crate::memory::{Outputs, settings};
use wasserflow_core::attention::Score;
use wasserflow_core::{Scalar, Shape};

/// The sizes and settings of softmax attention.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Attention {
    /// The number of queries.
    pub queries: usize,
    /// The number of keys, and so of values.
    pub keys: usize,
    /// Coordinates of a query or key.
    pub dim: usize,
    /// Coordinates of a value or output.
    pub value_dim: usize,
    /// The factor on scores.
    pub scale: f32,
    /// Whether the score is `-|q - k|^2` and not `q . k`.
    pub by_distance: bool,
    /// Whether query `i` sees only keys `j <= i + keys - queries`.
    pub causal: bool,
}

/// `out_i = sum over j of softmax_j(scale score(q_i, k_j) + bias_j) v_j`.
///
/// `bias` is null or one value a key. A bias of minus infinity hides its key, and a query that sees
/// no key gives zeros.
///
/// # Safety
///
/// Each pointer is null or valid for the size that `attention` implies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wasserflow_attend(
    attention: *const Attention,
    queries: *const f32,
    keys: *const f32,
    values: *const f32,
    bias: *const f32,
    out: *mut f32,
) -> Status {
    let size = |rows, dim| Shape { rows, dim }.size();
    Status::of(|| {
        // SAFETY: the caller vouches for each pointer with these sizes.
        let (sizes, qkv, bias, [out]) = unsafe {
            let sizes = settings(attention)?;
            let (taken, out) = Outputs::new([(out, size(sizes.queries, sizes.value_dim)?)])?;
            let qkv = [
                taken.input(queries, size(sizes.queries, sizes.dim)?)?,
                taken.input(keys, size(sizes.keys, sizes.dim)?)?,
                taken.input(values, size(sizes.keys, sizes.value_dim)?)?,
            ];
            (sizes, qkv, taken.optional(bias, sizes.keys)?, out)
        };
        let attention = wasserflow_core::attention::Attention {
            batches: 1,
            queries: sizes.queries,
            keys: sizes.keys,
            dim: sizes.dim,
            value_dim: sizes.value_dim,
            score: if sizes.by_distance {
                Score::Distance
            } else {
                Score::Dot
            },
            scale: sizes.scale,
            causal: sizes.causal,
        };
        Ok(attention.apply::<_, f32>(&mut Scalar::new(), qkv, bias, out)?)
    })
}
