//! The logistic and Poisson lasso.

use crate::reference::{Reference, Regression, regression};
use crate::synthetic::table;
use crate::{importance, targets::honest};
use wasserflow::lasso::{self, Family, Glm, SEPARABLE_FLOOR};
use wasserflow::sample::{Route, Target};

#[test]
fn the_references_are_met_on_five_seeds() {
    for (name, route) in [("poisson", Route::Flow), ("breast", Route::Exact)] {
        let (table, reference) = (regression(name), Reference::named(name));
        for seed in 0..5 {
            let posterior = table.fit(seed).unwrap().standardized;
            assert!(honest(name, &posterior, &reference));
            assert_eq!(posterior.route, route);
        }
    }
}

fn small(family: Family, predictors: &[f64], response: &[f64]) -> Regression {
    Regression {
        predictors: predictors.to_vec(),
        columns: predictors.len() / response.len(),
        response: response.to_vec(),
        settings: lasso::Settings {
            family,
            ..Default::default()
        },
    }
}

#[test]
fn an_inferred_lambda_matches_importance_sampling() {
    let separable = small(
        Family::Logistic,
        &[1.0, 2.0, 3.0, 4.0, 6.0, 7.0],
        &[0.0, 0.0, 0.0, 1.0, 1.0, 1.0],
    );
    let cases = [
        (
            "logistic",
            table(Family::Logistic, [24, 3], 0.5, 1.0, 1),
            None,
        ),
        (
            "wide poisson",
            table(Family::Poisson, [4, 5], 0.5, 0.4, 2),
            None,
        ),
        (
            "wide logistic",
            table(Family::Logistic, [8, 10], 0.5, 2.0, 3),
            Some(SEPARABLE_FLOOR),
        ),
        ("separable", separable, Some(SEPARABLE_FLOOR)),
    ];
    for (name, table, floor) in cases {
        // In ten dimensions a few heavy weights decide the oracle's tails.
        let draws = 500_000 * (1 + 3 * (table.columns / 10));
        let reference = importance::posterior(&table, floor.unwrap_or(0.0), draws);
        let fit = table.fit(0).unwrap();
        assert_eq!(fit.lambda_floor, floor, "{name}");
        let summary = reference.filled(&fit.standardized, 1 + table.columns);
        assert!(
            fit.standardized.trusted() && reference.admits(&summary),
            "{name}: {:.3?}",
            reference.errors(&summary)
        );
    }
}

/// Sds that thousands of draws cannot give are all left out, and not just those that look imprecise.
#[test]
fn a_wide_logistic_fit_mixes_and_reports_no_sd_by_luck() {
    let mut wide = table(Family::Logistic, [30, 600], 0.5, 2.0, 8);
    wide.settings.sampler.max_evaluations = 32_000;
    let posterior = wide.fit(0).unwrap().standardized;
    let errors = posterior.diagnostics.standard_errors.unwrap();
    assert!(errors.mean < 0.04, "{errors:?}");
    assert!(posterior.summary()[1..=600].iter().all(|b| b.sd.is_nan()));
}

#[test]
fn the_gradient_matches_a_plain_loop_at_sizes_off_the_block_grid() {
    for (family, rows, count) in [
        (Family::Logistic, 13, 1),
        (Family::Logistic, 4_099, 35),
        (Family::Poisson, 257, 33),
    ] {
        let mut table = table(family, [rows, 3], 0.3, 1.0, 4);
        table.settings.lambda = Some(1.0);
        let mut glm = Glm::new(&table.predictors, 3, &table.response, &table.settings).unwrap();
        let reach = if family == Family::Logistic {
            30.0
        } else {
            1.0
        };
        let points: Vec<f64> = (0..4 * count)
            .map(|i| reach * (i as f64).sin().powi(3))
            .collect();
        let (mut values, mut gradients) = (vec![0.0; count], vec![0.0; 4 * count]);
        glm.evaluate(&points, &mut values, &mut gradients).unwrap();
        let x = table.standardized();
        for ((point, value), gradient) in points.chunks(4).zip(values).zip(gradients.chunks(4)) {
            let mut expected = [0.0; 5];
            for (row, y) in x.chunks(3).zip(&table.response) {
                let row = [1.0, row[0], row[1], row[2]];
                let eta: f64 = row.iter().zip(point).map(|(x, b)| x * b).sum();
                let (cumulant, mean) = match family {
                    Family::Logistic => (eta.exp().ln_1p(), 1.0 / (1.0 + (-eta).exp())),
                    _ => (eta.exp(), eta.exp()),
                };
                (0..4).for_each(|j| expected[j] += (mean - y) * row[j]);
                expected[4] += cumulant - y * eta;
            }
            for (got, want) in gradient.iter().chain([&value]).zip(expected) {
                assert!(
                    (got - want).abs() < 1e-10 * (1.0 + want.abs()),
                    "{got} for {want}"
                );
            }
        }
    }
}

#[test]
fn table_units_predict_what_standardised_ones_do() {
    let table = table(Family::Poisson, [60, 3], 0.5, 0.5, 5);
    let fit = table.fit(0).unwrap();
    let predict =
        |draw: &[f64], row: &[f64]| draw[0] + (0..3).map(|j| draw[j + 1] * row[j]).sum::<f64>();
    let x = table.standardized();
    for (raw, standard) in fit.table_units().rows().zip(fit.standardized.rows()) {
        assert!((predict(raw, &table.predictors) - predict(standard, &x)).abs() < 1e-10);
        assert_eq!(raw[4], standard[4]);
    }
}

#[test]
fn the_bits_do_not_depend_on_the_thread_count() {
    let mut tall = table(Family::Poisson, [4_200, 6], 0.5, 0.5, 6);
    tall.settings.lambda = Some(1.0);
    for table in [tall, table(Family::Logistic, [400, 50], 0.5, 1.0, 7)] {
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap();
            pool.install(|| table.fit(1).unwrap())
        });
        assert!(one == three && one.standardized.trusted());
    }
}

#[test]
fn bad_tables_and_settings_name_their_cause() {
    let (x, y) = ([1.0, 2.0, 3.0, 5.0], [0.0, 1.0, 0.0, 1.0]);
    let with = |mut table: Regression, lambda, sigma| {
        (table.settings.lambda, table.settings.sigma) = (lambda, sigma);
        table
    };
    let logistic = |x: &[f64], y: &[f64]| small(Family::Logistic, x, y);
    for (table, cause) in [
        (logistic(&x, &[1.0; 4]), "1 in every row"),
        (logistic(&x, &[0.0, 1.0, 2.0, 1.0]), "needs 0 or 1"),
        (
            small(Family::Poisson, &x, &[0.0, 1.5, 2.0, 1.0]),
            "1.5 in row 1",
        ),
        (
            small(Family::Poisson, &x, &[0.0, -1.0, 2.0, 1.0]),
            "needs counts",
        ),
        (
            small(Family::Gaussian, &x, &[0.0, f64::NAN, 2.0, 1.0]),
            "NaN in row 1",
        ),
        (logistic(&[1.0, 2.0, f64::NAN, 5.0], &y), "in row 2"),
        (logistic(&[0.1; 4], &y), "predictor 0 is constant"),
        (logistic(&[1.0; 5], &y), "do not make 4 rows"),
        (logistic(&x[..2], &y[..2]), "at least 3 rows"),
        (with(logistic(&x, &y), Some(-1.0), None), "lambda must be"),
        (with(logistic(&x, &y), None, Some(1.0)), "has no sigma"),
        (
            with(small(Family::Gaussian, &x, &y), None, Some(0.0)),
            "sigma must be",
        ),
        (
            with(logistic(&x, &[0.0, 0.0, 1.0, 1.0]), Some(0.0), None),
            "separate the two classes",
        ),
        (
            with(
                logistic(&[0.0, 0.0, 1.0, 1.0], &[0.0, 0.0, 0.0, 1.0]),
                Some(0.0),
                None,
            ),
            "quasi-separation",
        ),
        (
            with(
                small(
                    Family::Poisson,
                    &[0.0, 0.0, 1.0, 1.0],
                    &[0.0, 0.0, 2.0, 1.0],
                ),
                Some(0.0),
                None,
            ),
            "counts are all 0",
        ),
        (
            small(Family::Gaussian, &x, &y.map(|y| y * 1e-170)),
            "varies by only 1.0e-170",
        ),
        (
            small(Family::Gaussian, &x, &y.map(|y| y * 1e160)),
            "reaches 1.0e160",
        ),
        (
            logistic(&x.map(|x| x * 1e-170), &y),
            "predictor 0 varies by only 4.0e-170",
        ),
    ] {
        let message = table.fit(0).map(|_| ()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
