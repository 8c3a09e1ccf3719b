//! The grid against closed forms, and against a Fourier solver that shares no code with it.

use crate::{end, last, parsed, says, solve, solve_by, within};
use std::f64::consts::{E, PI, TAU};
use wasserflow::evolve::{Error, Method, Route};
use wasserflow::monitor::Silent;

#[test]
fn nonlinear_problems_in_the_plane_match_fourier_solves() {
    for (keys, mean, want) in [
        (
            "drift = ['x - x^3', '-y']; diffusion = 0.25",
            0.25,
            [1.80277, 0.80338],
        ),
        (
            "drift = ['y', 'x - x^3 - y']; diffusion = [0, 0.5]",
            0.0,
            [2.29845, 0.96136],
        ),
        (
            "drift = ['y', '(1 - x^2)*y - x']; diffusion = 0.1",
            0.0,
            [2.8612, 1.4538],
        ),
    ] {
        let start = format!("initial = {{ mean = [{mean}, 0], variance = 0.25 }}");
        let at = end(&format!(
            "variables = ['x', 'y']; {keys}; t_end = 2; times = [2]; {start}"
        ));
        within(
            1e-3,
            &[at.entropy, at.variance(0) + at.mean[0].powi(2)],
            &want,
        );
    }
}

#[test]
fn three_variables_with_correlated_noise_match_the_gaussian() {
    let file = parsed(
        "variables = 3; drift = ['x2 - x1', '-x2', 'sin(t) - x3']; t_end = 0.1; times = [0.1]
        diffusion_matrix = [[0.2, 0.1, 0], [0.1, 0.3, 0], [0, 0, '0.1 + t']]
        initial = { mean = 1, variance = 0.5 }",
    );
    let [exact, grid] = [Method::Auto, Method::Grid].map(|method| solve_by(method, 0.02, &file));
    assert_eq!(grid.diagnostics.method, Route::Grid);
    let (exact, grid) = (last(&exact), last(&grid));
    within(1e-3, &grid.covariance, &exact.covariance);
    within(
        1e-3,
        &[
            grid.entropy,
            grid.entropy_production.unwrap() / exact.entropy_production.unwrap(),
        ],
        &[exact.entropy, 1.0],
    );
}

#[test]
fn the_log_density_is_right_far_down_a_tail_or_is_refused() {
    let file = parsed(
        "variables = ['x']; drift = ['x - x^3']; diffusion = 0.5; t_end = 12; initial = { mean = 0, variance = 0.25 }",
    );
    let flow = solve(&file).flow;
    let at = |points: &[f64]| flow.log_density(&file.problem(), 12.0, points, &mut Silent);
    let found = at(&[0.0, 1.0, 3.0]).unwrap();
    within(
        0.02,
        &[found[1] - found[0], found[2] - found[0]],
        &[0.5, 9.0 - 40.5],
    );
    assert!(matches!(at(&[30.0]), Err(Error::Untrusted { .. })));
}

#[test]
fn absorbing_walls_give_the_survival_and_the_mean_first_passage_time() {
    let keys = "variables = ['x']; drift = [0]; diffusion = 0.5; t_end = 1; initial = { mean = 0.5, variance = 0 }
        bounds = { x = { lower = -1, upper = 1, kind = 'absorbing' } }";
    let mode = |n: f64| 4.0 / (n * PI) * (n * PI * 0.75).sin() * (-n * n * PI * PI / 8.0).exp();
    within(1e-4, &[end(keys).survival], &[mode(1.0) + mode(3.0)]);
    within(
        1e-3,
        &[end(&keys.replace("t_end = 1", "t_end = inf"))
            .mean_survival_time
            .unwrap()],
        &[0.75],
    );
}

#[test]
fn stationary_states_match_their_closed_forms() {
    let state = |keys: &str| end(&format!("variables = ['x']; t_end = inf; {keys}"));
    // Cox, Ingersoll and Ross's gamma density, and Laplace's under a drift with a jump.
    let at = state(
        "drift = ['1.5*(1 - x)']; diffusion = ['0.375*x']; bounds = { x = { lower = 0, kind = 'reflecting' } }",
    );
    within(1e-3, &[at.mean[0], at.variance(0)], &[1.0, 0.25]);
    let at = state("drift = ['-sign(x)']; diffusion = 1");
    within(2e-3, &[at.entropy, at.variance(0)], &[(2.0 * E).ln(), 2.0]);
    let at = state(
        "drift = [3]; diffusion = 0.5; bounds = { x = { lower = 0, upper = '2*pi', kind = 'periodic' } }",
    );
    within(
        1e-3,
        &[at.entropy, at.entropy_production.unwrap()],
        &[TAU.ln(), 18.0],
    );
}

#[test]
fn every_form_of_start_relaxes_as_its_moments_say() {
    for (start, mean, variance) in [
        (
            "mixture = [{ share = 0.3, mean = -1, variance = 0.1 }, { share = 0.7, mean = 2, variance = 0 }]",
            1.1,
            1.92,
        ),
        ("log_density = '-abs(x - 1)'", 1.0, 2.0),
    ] {
        let at = end(&format!(
            "variables = ['x']; drift = ['-x']; diffusion = 1; t_end = 1; initial = {{ {start} }}"
        ));
        within(
            1e-3,
            &[at.mean[0], at.variance(0)],
            &[mean / E, 1.0 + (variance - 1.0) / (E * E)],
        );
    }
}

#[test]
fn what_cannot_be_solved_is_distrusted_with_its_cause() {
    let file = |keys: &str| {
        parsed(&format!(
            "variables = ['x']; diffusion = 0.001; initial = {{ mean = 1, variance = 0.001 }}; {keys}"
        ))
    };
    // A path from x reaches infinity at 1 / x.
    let blow_up = solve(&file("drift = ['x^2']; t_end = 2"));
    says(blow_up.distrust.unwrap(), "blows up");
    within(0.15, &[blow_up.distrust_time.unwrap()], &[0.85]);
    says(
        solve(&file("drift = ['-1 - sqrt(x)']; t_end = 2"))
            .distrust
            .unwrap(),
        "not finite",
    );
    says(
        solve_by(Method::Auto, 1e-30, &file("drift = ['-x^3']; t_end = 0.1"))
            .distrust
            .unwrap(),
        "a coarser grid",
    );
}

/// A line takes implicit steps and has a closed form at rest, so it shares neither with its product.
#[test]
fn independent_variables_evolve_as_each_does_alone() {
    let ring = "{ lower = 0, upper = 2, kind = 'periodic' }";
    let moving = [
        ("x", "1 + sin(pi*x)", "0.2", format!("x = {ring}")),
        ("y", "1 - y", "0.2 + 0.05*sin(y)", String::new()),
        ("z", "2*cos(9*t)", "0.3", format!("z = {ring}")),
    ];
    let resting = [
        ("x", "x - x^3 + 0.05", "0.05", String::new()),
        ("y", "3 - y", "0.5", String::new()),
    ];
    for (parts, t_end) in [(&moving[..], "0.3; times = [0.3]"), (&resting, "inf")] {
        let solve = |parts: &[(&str, &str, &str, String)]| {
            let names = Vec::from_iter(parts.iter().map(|part| part.0));
            let drift = Vec::from_iter(parts.iter().map(|part| part.1));
            let diffusion = Vec::from_iter(parts.iter().map(|part| part.2));
            let bounds = Vec::from_iter(parts.iter().map(|part| &part.3[..])).join(";");
            end(&format!(
                "variables = {names:?}; drift = {drift:?}; diffusion = {diffusion:?}; t_end = {t_end}
                 initial = {{ mean = -0.7, variance = 0.2 }}; [bounds]; {bounds}"
            ))
        };
        let (whole, lines) = (solve(parts), Vec::from_iter(parts.chunks(1).map(solve)));
        let means = Vec::from_iter(lines.iter().map(|line| line.mean[0]));
        within(1e-3, &whole.mean, &means);
        let entropy = lines.iter().map(|line| line.entropy).sum();
        within(2e-3, &[whole.entropy], &[entropy]);
    }
}
