//! The one table of tolerances, and the comparison that applies it.

use wasserflow::core::Element;
use wasserflow::core::number::Format;

/// For each storage format: the error allowed in a result of order one, and the relative rounding
/// of the output itself, which comes on top.
fn table(format: Format) -> (f64, f64) {
    match format {
        Format::F16 => (2e-3, 0.5f64.powi(11)),
        Format::F32 => (2e-5, 0.5f64.powi(24)),
        Format::F64 => (1e-10, 0.5f64.powi(53)),
    }
}

/// Checks a result stored as `E` against the exact one. NaN on either side fails.
#[track_caller]
pub fn assert_close<E: Element>(actual: &[E], exact: &[f64]) {
    assert_within(1.0, actual, exact);
}

/// [`assert_close`] with `results` times the tolerance, for comparing that many computed results.
#[track_caller]
pub fn assert_within<E: Element>(results: f64, actual: &[E], exact: &[f64]) {
    assert_eq!(actual.len(), exact.len());
    let (tolerance, rounding) = table(E::FORMAT);
    // The oracle's output is rounded too.
    let rounding = rounding + table(Format::F64).1;
    for (at, (actual, exact)) in actual.iter().zip(exact).enumerate() {
        let error = (actual.to::<f64>() - exact).abs();
        let allowed = results * (tolerance + rounding * exact.abs());
        assert!(
            error <= allowed,
            "element {at} is {actual:?}, not {exact}: off by {error:e}"
        );
    }
}

#[test]
#[should_panic(expected = "element 1")]
fn the_comparison_fails_on_nan() {
    assert_close(&[0.0, f32::NAN], &[0.0, 0.0]);
}

#[test]
#[should_panic(expected = "element 0")]
fn the_comparison_fails_just_past_the_tolerance() {
    assert_close(&[3e-5_f32], &[0.0]);
}
