//! Student-t targets, whose sds lie largely in tails that chains and particles seldom reach.

use crate::targets::{pointwise, run};
use wasserflow::sample::{Method, Posterior, StandardErrors, Target};

/// The first `shared` of `d` coordinates are jointly Student-t, and the rest standard normal.
fn student(freedom: f64, shared: usize, d: usize) -> impl Target {
    pointwise(vec![0.0; d], move |x, gradient| {
        let square = |x: &[f64]| x.iter().map(|x| x * x).sum::<f64>();
        let (power, base) = (freedom + shared as f64, freedom + square(&x[..shared]));
        gradient.copy_from_slice(x);
        (gradient[..shared].iter_mut()).for_each(|slope| *slope *= power / base);
        0.5 * (power * base.ln() + square(&x[shared..]))
    })
}

/// Draws from [`student`], which must have every sd within 5% if they are trusted.
fn checked(freedom: f64, shared: usize, d: usize, method: Method, seed: u64) -> Posterior {
    let posterior = run(&mut student(freedom, shared, d), method, seed);
    let wide = (freedom / (freedom - 2.0)).sqrt();
    for (j, marginal) in posterior.summary().iter().enumerate() {
        let ratio = marginal.sd / if j < shared { wide } else { 1.0 };
        assert!(
            !posterior.trusted() || (ratio - 1.0).abs() <= 0.05,
            "{freedom} degrees, {shared} of {d} coordinates, seed {seed}: sd {j} is {ratio} times the truth"
        );
    }
    posterior
}

#[test]
fn chains_reach_a_heavy_tail_before_they_stop() {
    for freedom in [4.0, 5.0, 7.0] {
        for seed in 0..20 {
            assert!(checked(freedom, 1, 1, Method::Auto, seed).trusted());
        }
    }
}

#[test]
fn the_gate_sees_a_scale_that_many_coordinates_share() {
    // Each coordinate's drift is nearly affine here, and the particles' sds are 11% too small.
    for (shared, d) in [(60, 60), (40, 70)] {
        assert!(!checked(10.0, shared, d, Method::Flow, 0).trusted());
        assert!(checked(10.0, shared, d, Method::Auto, 0).trusted());
    }
}

#[test]
fn the_flow_still_carries_a_mild_tail() {
    assert!(checked(20.0, 1, 1, Method::Flow, 0).trusted());
    assert!(checked(100.0, 10, 10, Method::Flow, 0).trusted());
}

#[test]
fn an_infinite_variance_is_untrusted() {
    for freedom in [1.0, 2.0] {
        assert!(!run(&mut student(freedom, 1, 1), Method::Auto, 0).trusted());
    }
}

#[test]
fn chains_that_all_stop_short_of_a_tail_are_not_precise() {
    // Every chain holds the same evenly spaced quantiles, so they agree perfectly.
    let errors = |quantile: fn(f64) -> f64| {
        let chain = (0..2000).map(|i| quantile((f64::from(i) + 0.5) / 2000.0));
        StandardErrors::between(&chain.collect::<Vec<_>>().repeat(8), 8, 1)
    };
    assert!(errors(|level| (level / (1.0 - level)).ln()).precise());
    assert!(!errors(|level| level.powf(-1.0 / 3.0)).precise());
}

#[test]
#[ignore = "slow"]
fn heavy_tails_are_never_wrong_and_trusted_on_many_seeds() {
    for (freedom, d, seeds) in [(3.0, 1, 10), (5.0, 1, 100), (6.0, 3, 40), (20.0, 10, 20)] {
        (0..seeds).for_each(|seed| drop(checked(freedom, d, d, Method::Auto, seed)));
    }
}
