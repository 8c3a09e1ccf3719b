//! Funnels, wide targets and stiff corners, on which the exact route has to learn its coordinates.

use crate::reference::Reference;
use crate::targets::{Batch, honest, normal_marginal, pointwise, right, run};
use rayon::ThreadPoolBuilder;
use std::ops::ControlFlow;
use wasserflow::monitor::{Progress, Silent};
use wasserflow::sample::{Callback, Error, Method, Role, Settings, Target, TargetError, sample};

/// `x_0` has sd `scale`, and the rest have variance `exp x_0`.
fn funnel(d: usize, scale: f64) -> Callback<'static, Batch<'static>> {
    pointwise(vec![0.0; d], move |x, gradient| {
        let (precision, half) = ((-x[0]).exp(), 0.5 * (d - 1) as f64);
        let spread: f64 = x[1..].iter().map(|x| 0.5 * precision * x * x).sum();
        (1..d).for_each(|j| gradient[j] = precision * x[j]);
        gradient[0] = x[0] / (scale * scale) + half - spread;
        0.5 * (x[0] / scale).powi(2) + half * x[0] + spread
    })
}

/// Reports the first `count` of `d` coordinates alone.
fn first<'a>(count: usize, d: usize, target: Callback<'a, Batch<'a>>) -> Callback<'a, Batch<'a>> {
    target.reporting(count, move |points, quantities| {
        let rows = quantities.chunks_mut(count).zip(points.chunks(d));
        rows.for_each(|(to, x)| to.copy_from_slice(&x[..count]));
        Ok(())
    })
}

fn normals(sd: f64, count: usize) -> Reference {
    Reference {
        marginals: vec![normal_marginal(0.0, sd); count],
        draws: f64::INFINITY,
    }
}

#[test]
fn the_neck_of_a_funnel_is_reached() {
    for (d, scale) in [(2, 3.0), (10, 1.0), (10, 3.0)] {
        right(
            "neck",
            &mut first(1, d, funnel(d, scale)),
            &normals(scale, 1),
        );
    }
}

#[test]
fn a_centred_hierarchy_takes_few_gradients() {
    // Group means around `x[0]` with sd `exp x[1]`, each seen once with unit noise.
    const Y: [f64; 8] = [2.1, -0.4, 1.3, 0.2, 1.5, -1.2, 0.6, 0.9];
    let prior = |x: &[f64]| x[0] * x[0] / 8.0 + 0.5 * (2.0 * x[1]).exp() - x[1];
    let target = pointwise(vec![0.0; 10], |x, gradient| {
        let (precision, mut value) = ((-2.0 * x[1]).exp(), prior(x));
        (gradient[0], gradient[1]) = (x[0] / 4.0, (2.0 * x[1]).exp() - 1.0);
        for (j, y) in (2..).zip(Y) {
            let gap = x[j] - x[0];
            gradient[j] = precision * gap + x[j] - y;
            gradient[0] -= precision * gap;
            gradient[1] += 1.0 - precision * gap * gap;
            value += 0.5 * (precision * gap * gap + (x[j] - y).powi(2)) + x[1];
        }
        value
    });
    let reference = Reference::by_quadrature(&[(-4.0, 5.0), (-14.0, 2.0)], 300, |x| {
        let variance = 1.0 + (2.0 * x[1]).exp();
        prior(x)
            + Y.iter()
                .map(|y| 0.5 * ((y - x[0]).powi(2) / variance + variance.ln()))
                .sum::<f64>()
    });
    assert!(right("centred", &mut first(2, 10, target), &reference).evaluations < 60_000);
}

#[test]
fn scales_of_their_own_take_few_gradients() {
    // Each of the first half is the log sd of its partner in the second, as under a horseshoe prior.
    const PAIRS: usize = 21;
    let target = pointwise(vec![0.0; 2 * PAIRS], |x, gradient| {
        let mut value = 0.0;
        for (j, k) in (0..PAIRS).zip(PAIRS..) {
            let precision = (-2.0 * x[j]).exp();
            gradient[j] = x[j] + 1.0 - precision * x[k] * x[k];
            gradient[k] = precision * x[k];
            value += 0.5 * (x[j] * x[j] + precision * x[k] * x[k]) + x[j];
        }
        value
    });
    let mut target = first(PAIRS, 2 * PAIRS, target);
    let posterior = run(&mut target, Method::Auto, 0);
    assert!(honest("pairs", &posterior, &normals(1.0, PAIRS)));
    assert!(posterior.evaluations < 100_000, "{}", posterior.evaluations);
}

#[test]
fn a_steep_wall_beside_a_slope_gets_its_mass() {
    // The step that suits the slope is far too long for the wall, so moves there are retried.
    let potential = |x: f64| {
        0.5 * x * x
            + 50.0 * (x - 0.5).max(0.0).powi(2)
            + 0.5 * (40.0 * x).cos() * f64::from(x > 0.0) * x.min(1.0)
    };
    let mut target = pointwise(vec![0.0], |x, gradient| {
        gradient[0] = (potential(x[0] + 1e-6) - potential(x[0] - 1e-6)) / 2e-6;
        potential(x[0])
    })
    .with_one_mode();
    let settings = Settings {
        precision: 0.01,
        ..Settings::default()
    };
    let posterior = sample(&mut target, &settings, &mut Silent).unwrap();
    let errors = Reference::by_quadrature(&[(-7.0, 2.0)], 9000, |x| potential(x[0]))
        .errors(&posterior.summary());
    assert!(
        posterior.trusted() && errors[0] < 0.01 && errors[1] < 0.01 && errors[2] < 0.03,
        "{errors:?}"
    );
}

#[test]
fn a_corner_that_no_step_can_enter_is_untrusted_and_named() {
    // Beyond a point, the second coordinate is squeezed a million times over, with no change of mass.
    let mut target = pointwise(vec![0.0; 2], |x, gradient| {
        let rise = 1.0 / (1.0 + (-4.0 * (x[0] - 1.0)).exp());
        let (precision, gap) = ((28.0 * rise).exp(), x[1] - (3.0 * x[0]).sin());
        gradient[1] = precision * gap;
        gradient[0] = x[0] + 56.0 * rise * (1.0 - rise) * (precision * gap * gap - 1.0)
            - gradient[1] * 3.0 * (3.0 * x[0]).cos();
        0.5 * (x[0] * x[0] + precision * gap * gap) - 14.0 * rise
    })
    .named(vec!["a".into(), "b".into()])
    .with_one_mode();
    let settings = Settings {
        max_evaluations: 400_000,
        ..Settings::default()
    };
    let reason = sample(&mut target, &settings, &mut Silent)
        .unwrap()
        .distrust
        .unwrap()
        .reason;
    assert!(
        reason.contains("of a") || reason.contains("of b") || reason.contains("on a"),
        "{reason}"
    );
}

#[test]
fn eight_thousand_coordinates_need_no_dense_covariance() {
    const D: usize = 8000;
    // Scales span four decades, and the sum of the scaled coordinates is pinned.
    let scales = Vec::from_iter((0..D).map(|j| 10_f64.powf((j % 5) as f64 * 0.5)));
    let target = pointwise(vec![0.0; D], |x, gradient| {
        let sum: f64 = x.iter().zip(&scales).map(|(x, scale)| x * scale).sum();
        let mut value = 0.005 * sum * sum;
        for ((x, scale), gradient) in x.iter().zip(&scales).zip(gradient) {
            *gradient = scale * (x * scale + 0.01 * sum);
            value += 0.5 * (x * scale).powi(2);
        }
        value
    });
    let settings = Settings {
        precision: 0.2,
        ..Settings::default()
    };
    let posterior = sample(
        &mut first(1, D, target).with_one_mode(),
        &settings,
        &mut Silent,
    )
    .unwrap();
    let errors = normals(1.0, 1).errors(&posterior.summary());
    assert!(
        posterior.trusted() && errors[0] < 0.2 && errors[1] < 0.2,
        "{errors:?}"
    );
    assert!(posterior.evaluations < 20_000, "{}", posterior.evaluations);
}

#[test]
fn a_parameter_with_no_sd_is_trusted_without_one() {
    let mut cauchy = pointwise(vec![0.0], |x, gradient| {
        gradient[0] = 2.0 * x[0] / (1.0 + x[0] * x[0]);
        (x[0] * x[0]).ln_1p()
    })
    .named(vec!["width".into()])
    .with_role(Role::Parameter);
    let posterior = run(&mut cauchy, Method::Auto, 0);
    let summary = posterior.summary()[0];
    assert!(
        posterior.trusted() && summary.mean.is_nan() && summary.sd.is_nan(),
        "{summary:?}"
    );
    assert!((summary.q95 / 6.314 - 1.0).abs() < 0.25 && posterior.notes[0].contains("width"));
}

/// Independent hyperbolic secants, which any thread may evaluate.
struct Forking;

impl Target for Forking {
    fn penalties(&self) -> &[f64] {
        &[0.0; 3]
    }

    fn evaluate(
        &mut self,
        points: &[f64],
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<(), TargetError> {
        (values.iter_mut().zip(points.chunks(3)))
            .for_each(|(value, x)| *value = x.iter().map(|x| x.cosh().ln()).sum());
        (gradients.iter_mut().zip(points)).for_each(|(gradient, x)| *gradient = x.tanh());
        Ok(())
    }

    fn fork(&self) -> Option<Box<dyn Target + Send + '_>> {
        Some(Box::new(Self))
    }
}

#[test]
fn forks_give_the_same_draws_on_any_threads_and_can_be_cancelled() {
    let on = |threads| {
        ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    };
    let [one, three] =
        [1, 3].map(|threads| on(threads).install(|| run(&mut Forking, Method::Exact, 0)));
    let reference = Reference {
        marginals: Reference::by_quadrature(&[(-25.0, 25.0)], 5000, |x| x[0].cosh().ln())
            .marginals
            .repeat(3),
        draws: f64::INFINITY,
    };
    assert!(one == three && honest("forks", &one, &reference));
    assert!(one.evaluations >= one.rows().len() as u64 && one.diagnostics.r_hat.unwrap() < 1.01);
    let mut monitor = |progress: Progress| match progress.work > one.evaluations - 500 {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let settings = Settings {
        method: Method::Exact,
        precision: 0.01,
        ..Settings::default()
    };
    assert!(matches!(
        sample(&mut Forking, &settings, &mut monitor),
        Err(Error::Cancelled(_))
    ));
}
