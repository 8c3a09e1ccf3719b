//! Accelerated attention.

pub mod kernels;
mod laws;
mod oracle;
mod rig;
pub mod vectors;

/// Makes a module of tests that runs these bodies on the device that `$make` gives.
macro_rules! on_device {
    ($name:ident, $make:expr, $attribute:meta, forward) => {
        on_device!($name, $make, $attribute;);
    };
    ($name:ident, $make:expr, $attribute:meta, both_ways) => {
        on_device!($name, $make, $attribute;
            vectors::adjoint_matches_the_published_vectors,
            kernels::adjoints_match_the_oracle,
            kernels::adjoints_match_in_parts_and_in_many_dimensions,
            kernels::every_kernel_holds_at_its_edges,
            kernels::one_key_or_distant_scores_give_finite_gradients,
        );
    };
    ($name:ident, $make:expr, $attribute:meta; $($more:tt)*) => {
        on_device!(@bodies $name, $make, $attribute;
            vectors::kernel_matches_the_published_vectors,
            vectors::forces_match_the_published_vectors,
            vectors::steps_match_the_published_vectors,
            kernels::attentions_match_the_oracle,
            kernels::changing_or_cutting_later_tokens_changes_no_earlier_bit,
            kernels::continuing_from_a_cache_equals_the_whole_pass,
            kernels::masses_far_apart_keep_their_terms_and_overflow_shows,
            kernels::misfits_are_refused,
            $($more)*
        );
    };
    (@bodies $name:ident, $make:expr, $attribute:meta; $($module:ident::$body:ident,)*) => {
        mod $name {
            $(#[test]
            #[$attribute]
            fn $body() {
                super::$module::$body(&mut $make);
            })*
        }
    };
}

on_device!(
    cpu_f32,
    wasserflow::Cpu::<f32>::default(),
    cfg(test),
    both_ways
);
on_device!(
    cpu_f64,
    wasserflow::Cpu::<f64>::default(),
    cfg(test),
    both_ways
);
on_device!(
    baseline_f32,
    wasserflow::Cpu::<f32>::with_level(Default::default(), fearless_simd::Level::baseline()),
    cfg(test),
    both_ways
);
#[cfg(feature = "cuda")]
on_device!(
    on_gpu,
    wasserflow::cuda::Cuda::new().unwrap(),
    ignore = "needs a GPU or the stand-in",
    both_ways
);
on_device!(
    scalar_f32,
    wasserflow::core::Scalar::with_memory(vec![f32::NAN; 8192]),
    cfg(test),
    forward
);
on_device!(
    scalar_f64,
    wasserflow::core::Scalar::with_memory(vec![f64::NAN; 8192]),
    cfg(test),
    forward
);
