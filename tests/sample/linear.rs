//! The gaussian family, against stored references and an independent sampler.

use crate::linear_oracle::{gibbs, table};
use crate::reference::{Reference, Regression, regression};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use wasserflow::sample::{Method, Route};

const STORED: [&str; 10] = [
    "diabetes_weak",
    "diabetes_strong",
    "diabetes_sigma",
    "diabetes_sigma_lambda",
    "diabetes64",
    "diabetes64_sigma",
    "diabetes64_sigma_lambda",
    "wide",
    "wide_sigma",
    "wide_sigma_lambda",
];

/// Asserts that the fit is trusted and right, and returns the route that it took.
pub fn assert_right(name: &str, problem: &Regression, reference: &Reference, seed: u64) -> Route {
    let posterior = problem
        .fit(seed)
        .unwrap_or_else(|error| panic!("{name}: {error}"))
        .standardized;
    let summary = reference.filled(&posterior, 1 + problem.columns);
    let (route, errors) = (posterior.route, reference.errors(&summary));
    let seen = format!(
        "{name}, seed {seed}: {route} in {} evaluations, errors {errors:.3?} against {:.0} draws, {:.3?}",
        posterior.evaluations, reference.draws, posterior.diagnostics.gate
    );
    println!("{seen}");
    assert!(posterior.trusted(), "{seen}: {:?}", posterior.distrust);
    assert!(
        reference.draws > 2000.0 && reference.admits(&summary),
        "{seen}"
    );
    route
}

pub fn by(method: Method, problem: &Regression) -> Regression {
    let mut problem = problem.clone();
    problem.settings.sampler.method = method;
    problem
}

pub fn given(sigma: Option<f64>, lambda: Option<f64>, mut problem: Regression) -> Regression {
    (problem.settings.sigma, problem.settings.lambda) = (sigma, lambda);
    problem
}

#[test]
fn stored_references_are_met_by_default_and_by_gibbs_alone() {
    for name in STORED {
        let (problem, reference) = (regression(name), Reference::named(name));
        if assert_right(name, &problem, &reference, 0) == Route::Flow {
            assert_right(name, &by(Method::Exact, &problem), &reference, 0);
        }
    }
}

#[test]
fn the_flow_carries_an_unknown_lambda_that_the_data_pin_down() {
    let fit = regression("diabetes_sigma_lambda").fit(0).unwrap();
    assert_eq!(fit.standardized.route, Route::Flow);
}

#[test]
fn the_flow_alone_is_untrusted_where_lambda_is_vague() {
    // The gate passes this cloud, yet its sd for λ is 12% off.
    let problem = by(Method::Flow, &regression("diabetes64_sigma_lambda"));
    assert!(!problem.fit(0).unwrap().standardized.trusted());
}

#[test]
#[ignore = "slow"]
fn stored_references_are_met_on_five_seeds() {
    for name in STORED {
        let (problem, reference) = (regression(name), Reference::named(name));
        for seed in 1..5 {
            assert_right(name, &problem, &reference, seed);
        }
    }
}

/// A table of random shape, correlation and signal, under each choice of unknowns in turn.
fn check_random_problem(seed: u64) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut between = |low: f64, high: f64| random.random_range(low.ln()..high.ln()).exp();
    let columns = between(1.0, 20.0) as usize;
    let rows = columns + between(12.0, 150.0) as usize;
    let (correlation, noise) = (1.0 - between(0.08, 1.0), between(0.03, 30.0));
    let signal = noise * between(0.05, 10.0);
    let effects: Vec<f64> = (0..columns)
        .map(|_| signal * (between(0.01, 1.0) - 0.1))
        .collect();
    let sigma = (seed % 4 < 2).then_some(noise);
    let strength = between(0.05, 3.0) * (rows as f64).sqrt() / sigma.unwrap_or(1.0);
    let lambda = seed.is_multiple_of(2).then_some(strength);
    let problem = given(
        sigma,
        lambda,
        table([rows, columns], correlation, &effects, noise, seed),
    );

    let name = format!("{rows} x {columns}, sigma {sigma:.2?}, lambda {lambda:.2?}");
    let reference = gibbs(&problem, 50_000, 4);
    if assert_right(&name, &problem, &reference, seed) == Route::Flow {
        assert_right(&name, &by(Method::Exact, &problem), &reference, seed);
    }
}

#[test]
fn random_problems_agree_with_a_textbook_sampler() {
    (0..8).for_each(check_random_problem);
}

#[test]
#[ignore = "slow"]
fn many_random_problems_agree_with_a_textbook_sampler() {
    (8..28).into_par_iter().for_each(check_random_problem);
}

#[test]
#[ignore = "slow"]
fn large_tables_agree_with_a_textbook_sampler() {
    let effects = [3.0, 0.0, -2.0, 1.0];
    let wide = table([40, 200], 0.5, &effects, 1.0, 5);
    let problems = [
        ("wide, sigma given", given(Some(2.0), None, wide.clone()), 5),
        ("wide, lambda given", given(None, Some(12.0), wide), 4),
        ("tall", table([300, 160], 0.3, &effects, 1.0, 6), 2),
    ];
    problems.par_iter().for_each(|(name, problem, thinning)| {
        assert_right(name, problem, &gibbs(problem, 25_000, *thinning), 0);
    });
}
