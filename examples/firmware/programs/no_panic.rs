//! Links only if no operator can panic on the scalar backend, whatever its arguments.
//!
//! To cover a new operator, add its path to `operators`. CI fails while one is missing.
#![no_std]
#![no_main]

mod bare;

use wasserflow_core::scalar::{Float, Scalar};
use wasserflow_core::score::Network;
use wasserflow_core::{Element, FlowWorkspace, Particles, Workspace, f16};
use wasserflow_core::{attention, rwpo, score, shrinkage, simplex, symp};

/// Lets the address of each function escape, so that it is compiled for any arguments.
macro_rules! keep {
    ($($function:expr),* $(,)?) => {
        $(core::hint::black_box($function as *const ());)*
    };
}

/// Everything that computes in `T` on buffers of `E`.
fn operators<T: Float + simplex::Number<Scalar = T>, E: Element>() {
    keep![
        attention::Attention::apply::<Scalar<T>, E>,
        rwpo::Rwpo::step::<Scalar<T>, E>,
        score::euler::<Scalar<T, &mut [T]>, E>
            as fn(_, &mut Network<'static, [T]>, _, _, _, _, _) -> _,
        score::rk4::<Scalar<T, &mut [T]>, E>
            as fn(_, &mut Network<'static, [T]>, _, _, _, _, _) -> _,
        <Scalar<T, &mut [T]> as score::Trace>::fields::<E>,
        shrinkage::shrink::<Scalar<T>, E>,
        simplex::balance::<T>,
        simplex::Diffusion::<T, 5>::new,
        simplex::Diffusion::<T, 5>::place,
        simplex::Diffusion::<T, 5>::step::<fn() -> u32>,
        simplex::Diffusion::<T, 5>::step_with::<fn(&[T; 5]) -> (T, [T; 5]), fn() -> u32>,
        symp::attention_step::<Scalar<T, &mut [T]>, E>,
        symp::Integrator::plan::<T>,
        symp::Plan::<T>::step::<Scalar<T, &mut [T]>, E>
            as fn(_, _, &mut symp::Attending<'static, [T], [E]>, _, _, _) -> _,
        <Scalar<T, &mut [T]> as symp::Forces>::attend_heads::<E>,
        <Scalar<T, &mut [T]> as symp::Forces>::linear_attention::<E>,
        <Scalar<T, &mut [T]> as symp::Forces>::softmax_force::<E>,
        symp::TokenWorkspace::<T, 64, 3>::step::<65>,
        Particles::<E, 64, 3>::push,
        Workspace::<T, 64, 3>::work,
        Workspace::<T, 64, 3>::step::<E, 65, fn([T; 3]) -> [T; 3]>,
        FlowWorkspace::<T, 3, 32>::euler,
        FlowWorkspace::<T, 3, 32>::rk4,
    ];
}

fn main() {
    operators::<f32, f32>();
    operators::<f32, f16>();
    #[cfg(feature = "f64")]
    operators::<f64, f64>();
    #[cfg(feature = "planted-panic")]
    planted::keep();
}

#[cfg(feature = "planted-panic")]
mod planted {
    use wasserflow_core::formula::{Formula, Value};
    use wasserflow_core::{Backend, Scalar};

    /// Reads past its inputs for all the compiler knows.
    #[derive(Clone, Copy)]
    struct Indexes;

    impl Formula<1, 0> for Indexes {
        const NAME: &'static str = "indexes";

        fn eval<V: Value>(inputs: [V; 1], []: [V; 0]) -> V {
            inputs[core::hint::black_box(0)]
        }
    }

    pub fn keep() {
        keep![Scalar::<f32>::map::<Indexes, f32, f32, 1, 0>];
    }
}
