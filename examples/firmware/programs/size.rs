//! The flash that a step adds is the growth of this program with the feature `step` or `flow`.
#![no_std]
#![no_main]

mod bare;

fn main() {
    // Taking its address keeps the whole step, with both kernels and any dimension.
    #[cfg(feature = "step")]
    {
        use wasserflow_core::{Rwpo, Scalar};
        core::hint::black_box(Rwpo::step::<Scalar<f32>, f32> as *const ());
    }
    #[cfg(feature = "flow")]
    core::hint::black_box(wasserflow_core::FlowWorkspace::<f32, 3, 32>::rk4 as *const ());
}
