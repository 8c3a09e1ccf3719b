//! The scalar backend's exponential.

use wasserflow_core::scalar::Float;

fn relative_error(x: f32) -> f64 {
    (f64::from(x.power_of_two()) / f64::from(x).exp2() - 1.0).abs()
}

#[test]
fn the_error_is_within_its_stated_bound() {
    // Only the fraction of the argument matters, and it is cut to 23 bits. So these are all the
    // fractions, each with the argument that loses most.
    let fractions = (1..=1 << 23).map(|k| (k as f32 / (1 << 23) as f32).next_down());
    let whole_range = (-126_000..128_000).map(|k| k as f32 / 1000.0);
    for x in fractions.flat_map(|f| [f, -f]).chain(whole_range) {
        assert!(relative_error(x) < 2.5e-7, "{x}: {}", relative_error(x));
    }
}

#[test]
fn whole_powers_are_exact() {
    for n in -126..128_i16 {
        assert_eq!(relative_error(n.into()), 0.0);
    }
}
