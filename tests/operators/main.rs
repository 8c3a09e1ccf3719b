//! The operators against slow `f64` transcriptions of their definitions, on every backend.

mod attention;
mod cases;
#[cfg(feature = "cuda")]
mod gpu;
mod host;
mod oracle;
mod oracle_flow;
#[cfg(feature = "cli")]
mod program;
mod rwpo;
mod score;
mod shrinkage;
mod symp;
mod tolerance;

/// Makes a module of tests that runs every body on the device that `$make` gives.
macro_rules! on_device {
    ($name:ident, $make:expr) => {
        on_device!($name, $make, cfg(test));
    };
    ($name:ident, $make:expr, $attribute:meta) => {
        mod $name {
            on_device!(@bodies $make, $attribute;
                rwpo::matches_the_published_vectors,
                rwpo::matches_the_oracle,
                rwpo::matches_the_oracle_across_many_tiles,
                rwpo::matches_the_oracle_in_many_dimensions,
                rwpo::drifts_before_it_attends,
                rwpo::relabelling_particles_commutes_with_a_step,
                rwpo::translation_commutes_with_an_unpenalised_step,
                rwpo::half_storage_keeps_the_spread_of_an_offset_cloud,
                attention::attention_matches_the_oracle,
                attention::one_key_gives_its_value,
                attention::hidden_keys_and_blind_queries_are_exact,
                attention::half_storage_survives_logits_beyond_its_range,
                score::trace_and_steps_match_the_published_vectors,
                score::trace_matches_the_oracle,
                score::saturated_units_stay_finite,
                shrinkage::shrinkage_matches_its_definition,
                shrinkage::shrinkage_is_non_expansive,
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

on_device!(cpu_f32, wasserflow::Cpu::<f32>::default());
on_device!(cpu_f64, wasserflow::Cpu::<f64>::default());
// The narrowest vectors, with no fused multiply-add on x86-64.
on_device!(
    baseline_f32,
    wasserflow::Cpu::<f32>::with_level(Default::default(), fearless_simd::Level::baseline())
);
#[cfg(feature = "cuda")]
on_device!(
    cuda_plain,
    crate::gpu::plain(),
    ignore = "needs a GPU or the stand-in"
);
#[cfg(feature = "cuda")]
on_device!(
    cuda_eager,
    crate::gpu::eager(),
    ignore = "needs a GPU or the stand-in"
);
on_device!(
    scalar_f32,
    wasserflow::core::Scalar::with_memory(vec![f32::NAN; 8192])
);
on_device!(
    scalar_f64,
    wasserflow::core::Scalar::with_memory(vec![f64::NAN; 8192])
);
