//! Regressions whose inferred `λ` has a mode near its prior and another near zero.

use crate::ladder_oracle::posterior;
use crate::linear::{assert_right, by};
use crate::reference::Regression;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use wasserflow::lasso::{Family, Settings};
use wasserflow::sample::Method;

/// Each model, with an effect that the data show beyond doubt.
const MODELS: [(Family, Option<f64>, f64); 4] = [
    (Family::Gaussian, None, 2.0),
    (Family::Gaussian, Some(1.0), 1.5),
    (Family::Logistic, None, 3.5),
    (Family::Poisson, None, 0.8),
];

/// 300 rows, in which the response follows a hidden variable that `columns` turns into four
/// predictors, with the help of three irrelevant ones.
fn table(
    family: Family,
    sigma: Option<f64>,
    effect: f64,
    columns: impl Fn([f64; 4]) -> [f64; 4],
) -> Regression {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut predictors, mut response) = (Vec::new(), Vec::new());
    for row in 0..300 {
        let variables: [f64; 4] = std::array::from_fn(|_| random.sample(StandardNormal));
        predictors.extend(columns(variables));
        let (eta, mut noise) = (
            effect * variables[0],
            Xoshiro256PlusPlus::seed_from_u64(100 + row),
        );
        response.push(match family {
            Family::Gaussian => eta + noise.sample::<f64, _>(StandardNormal),
            Family::Logistic => f64::from(noise.random::<f64>() < 1.0 / (1.0 + (-eta).exp())),
            _ => noise.sample(Poisson::new(eta.exp()).unwrap()),
        });
    }
    let settings = Settings {
        family,
        sigma,
        ..Settings::default()
    };
    Regression {
        predictors,
        columns: 4,
        response,
        settings,
    }
}

/// Only the difference of two nearly identical predictors explains the response.
fn twins(family: Family, sigma: Option<f64>, effect: f64, gap: f64) -> Regression {
    table(family, sigma, effect, |[hidden, a, b, c]| {
        [a, a + gap * hidden, b, c]
    })
}

#[test]
fn a_dominant_far_mode_is_found() {
    for (family, sigma, effect) in MODELS {
        for gap in [1e-2, 1e-4] {
            let problem = twins(family, sigma, effect, gap);
            let (reference, log_odds) = posterior(&problem, 20_000, 0.3);
            let name = format!("{family}, sigma {sigma:?}, gap {gap}");
            assert!(log_odds > 30.0, "{name}: {log_odds}");
            for method in [Method::Auto, Method::Exact] {
                assert_right(&name, &by(method, &problem), &reference, 0);
            }
        }
    }
}

#[test]
fn one_outlying_cell_does_not_hide_its_predictor() {
    let mut problem = table(Family::Logistic, None, 3.0, |variables| variables);
    let row = problem.response.iter().position(|&y| y == 1.0).unwrap();
    problem.predictors[4 * row] = 99_999.0;
    let (reference, _) = posterior(&problem, 20_000, 0.3);
    assert!(reference.marginals[1].mean > 1e4);
    assert_right("outlier", &problem, &reference, 0);
}

/// Raises the effect from nothing, through the point at which the two modes have equal mass. The
/// oracle is asked on both sides of each change of verdict, where a wrong one would be.
#[test]
#[ignore = "slow"]
fn no_answer_across_the_crossover_is_trusted_and_wrong() {
    const STEPS: u32 = 12;
    const GAP: f64 = 1e-3;
    MODELS.into_par_iter().for_each(|(family, sigma, strong)| {
        let fits = Vec::from_iter((0..=STEPS).map(|step| {
            let effect = strong * (f64::from(step) / f64::from(STEPS)).powf(1.5);
            let problem = twins(family, sigma, effect, GAP);
            (
                problem.fit(step.into()).unwrap().standardized,
                problem,
                effect,
            )
        }));
        let changes = Vec::from_iter(
            fits.windows(2)
                .filter(|pair| pair[0].0.trusted() != pair[1].0.trusted()),
        );
        assert!(
            fits[0].0.trusted() && changes.len() == 2,
            "{family}: {} changes",
            changes.len()
        );
        for (drawn, problem, effect) in changes.into_iter().flatten() {
            let (reference, log_odds) = posterior(problem, 20_000, 0.3);
            let name =
                format!("{family}, sigma {sigma:?}, effect {effect:.2}, log odds {log_odds:.1}");
            let Some(distrust) = &drawn.distrust else {
                let summary = reference.filled(drawn, 1 + problem.columns);
                assert!(reference.admits(&summary), "{name}: {summary:?}");
                continue;
            };
            // A mode shows in an sd while its mass is above the squared ratio of the scales.
            assert!(
                log_odds.abs() < 16.0 - 2.0 * GAP.ln(),
                "{name} is untrusted"
            );
            assert!(distrust.remedy.starts_with("give lambda"), "{distrust:?}");
        }
        let mut reasons = fits
            .iter()
            .filter_map(|fit| Some(&fit.0.distrust.as_ref()?.reason));
        assert!(
            reasons.any(|reason| reason.contains("two modes")),
            "{family}"
        );
    });
}
