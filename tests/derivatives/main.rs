//! Every primitive's derivatives against `f64` differences, and against each other, on every device.

mod algebra;
mod check;
mod flow;
mod layers;
mod operators;
mod symp;
mod training;
mod usage;

/// Makes a module of tests that runs every body on the device that `$make` gives.
macro_rules! on_device {
    ($name:ident, $make:expr, $attribute:meta) => {
        mod $name {
            on_device!(@bodies $make, $attribute;
                algebra::sums_and_products,
                algebra::functions,
                flow::interaction_across_tiles,
                flow::interaction_in_hard_regimes,
                flow::a_generative_flow_and_its_loss,
                layers::norm_and_gelu,
                layers::embedding_and_head,
                layers::long_sums,
                operators::step_and_shrinkage,
                operators::far_particles_have_the_gradients_of_f64,
                operators::attention,
                operators::one_key_or_none_gives_exact_gradients,
                operators::trace_and_steps,
                symp::attentions,
                symp::steps_with_learned_scalars,
                training::adamw_matches_its_definition,
                training::a_resumed_run_equals_an_unbroken_one,
                usage::misfits_are_refused,
            );
        }
    };
    (@bodies $make:expr, $attribute:meta; $($module:ident::$body:ident,)*) => {
        $(#[test]
        #[$attribute]
        fn $body() {
            crate::$module::$body(|| $make);
        })*
    };
}

on_device!(cpu_f64, wasserflow::Cpu::<f64>::default(), cfg(test));
on_device!(cpu_f32, wasserflow::Cpu::<f32>::default(), cfg(test));
#[cfg(feature = "cuda")]
on_device!(
    cuda,
    wasserflow::cuda::Cuda::new().unwrap(),
    ignore = "needs a GPU or the stand-in"
);
