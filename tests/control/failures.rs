use crate::problems::{Case, linear_quadratic, obstacle, separable};
use crate::{assert_distrusted, solve, solve_text};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use wasserflow::control::{Error, Gaussian, Problem, Settings, Target, control};
use wasserflow::monitor::{Progress, Silent};

fn ending_with(g: fn(f64) -> [f64; 2]) -> Case {
    let mut case = Case::new(Gaussian::isotropic(vec![0.3], 1.0), f64::NAN);
    case.terminal = separable(move |_, x| g(x));
    case
}

#[test]
fn a_cost_unbounded_below_is_named_even_beside_a_local_minimum() {
    let mut bulging = ending_with(|x| [500.0 * x * x, 1000.0 * x]);
    bulging.running = separable(|_, x| [-8.0 * x * x, -16.0 * x]);
    let cubic = ending_with(|x| [0.01 * x.powi(3), 0.03 * x * x]);
    for case in [ending_with(|x| [-x * x, -2.0 * x]), cubic, bulging] {
        let solution = solve(&case, 0);
        assert_distrusted(&solution, "unbounded");
        assert!(solution.policy.check().is_ok() && solution.cost.is_finite());
    }
    // Moving costs more than this gains.
    assert!(solve(&ending_with(|x| [-0.4 * x * x, -0.8 * x]), 0).trusted());
}

#[test]
fn a_cost_undefined_at_the_start_is_named() {
    let solution = solve(&ending_with(|x| [x.ln(), 1.0 / x]), 0);
    assert_distrusted(&solution, "not finite");
    assert!(solution.policy.check().is_ok());
}

#[test]
fn a_cost_that_stops_being_finite_keeps_the_last_good_policy() {
    let (case, broken) = (obstacle(), AtomicBool::new(false));
    let spoiler = |_: f64, _: &[f64], _: &mut [f64]| {
        if broken.load(Ordering::Relaxed) {
            f64::NAN
        } else {
            0.0
        }
    };
    let problem = Problem {
        terminal_cost: Some(&spoiler),
        ..case.problem()
    };
    let mut monitor = |progress: Progress| {
        broken.store(progress.work >= 9, Ordering::Relaxed);
        ControlFlow::Continue(())
    };
    let solution = control(&problem, &Settings::default(), &mut monitor).unwrap();
    assert_distrusted(&solution, "not finite");
    let ends = solution.policy.apply(&[0.0, 3.0]).unwrap();
    assert!((ends[17] + 2.7).abs() < 0.2, "{ends:?}");
}

#[test]
fn without_steps_each_method_names_a_cost_with_no_minimum() {
    for (variables, cost) in [(1, "-x1^2"), (1, "-x1^4"), (4, "-norm2^2")] {
        let text = format!(
            "variables = {variables}\nterminal_cost = '{cost}'\ninitial = {{ mean = 0, variance = 1 }}"
        );
        assert_distrusted(&solve_text(&text), "unbounded");
    }
}

#[test]
fn steps_that_jump_a_wall_are_not_trusted() {
    for (variables, place) in [(1, "x1"), (4, "((x1 + x2 + x3 + x4)/4)")] {
        let text = format!(
            "variables = {variables}
            steps = 8
            running_cost = '1000*exp(-{place}^2/0.02)'
            initial = {{ mean = -3.3, variance = 0.001 }}
            target = {{ mean = 2.7, variance = 0.001, weight = 10 }}"
        );
        assert_distrusted(&solve_text(&text), "between the nodes");
    }
}

#[test]
fn a_run_that_is_pressed_to_fold_keeps_a_policy_that_does_not() {
    let mut case = ending_with(|x| [10.0 * (x * x - 1.0).powi(2), 40.0 * x * (x * x - 1.0)]);
    (case.bare.steps, case.bare.entropy_weight) = (Some(1), 0.01);
    let points: Vec<f64> = (-300..=300).map(|i| 0.3 + 0.01 * f64::from(i)).collect();
    let paths = solve(&case, 0).policy.apply(&points).unwrap();
    assert!(paths[points.len()..].is_sorted_by(|a, b| a < b));
}

#[test]
fn a_run_cut_short_is_not_trusted() {
    let settings = Settings {
        max_iterations: 1,
        ..Settings::default()
    };
    let solution = control(&obstacle().problem(), &settings, &mut Silent).unwrap();
    assert_distrusted(&solution, "did not converge");
}

#[test]
fn bad_input_is_named() {
    let case = linear_quadratic(8);
    let target = |variance, weight| {
        Some(Target {
            density: Gaussian::isotropic(vec![0.0; 2], variance),
            weight,
        })
    };
    let wavy = |_: f64, v: &[f64], slope: &mut [f64]| {
        (slope[0], slope[1]) = (v[0].sin(), 2.0 * v[1]);
        v[1] * v[1] - v[0].cos()
    };
    let problems = [
        (
            "steps",
            Problem {
                steps: Some(0),
                ..case.problem()
            },
        ),
        (
            "diffusion",
            Problem {
                diffusion: vec![-1.0],
                ..case.problem()
            },
        ),
        (
            "convex",
            Problem {
                kinetic_cost: Some(&wavy),
                ..case.problem()
            },
        ),
        (
            "t_end",
            Problem {
                t_end: f64::NAN,
                ..case.problem()
            },
        ),
        (
            "entropy",
            Problem {
                entropy_weight: -1.0,
                ..case.problem()
            },
        ),
        (
            "covariance must be positive definite",
            Problem {
                target: target(0.0, 1.0),
                ..case.problem()
            },
        ),
        (
            "target's weight",
            Problem {
                target: target(1.0, f64::INFINITY),
                ..case.problem()
            },
        ),
    ];
    for (cause, problem) in problems {
        let outcome = control(&problem, &Settings::default(), &mut Silent);
        assert!(
            matches!(outcome, Err(Error::Invalid(text)) if text.contains(cause)),
            "{cause}"
        );
    }
    let mut policy = solve(&case, 0).policy;
    assert!(policy.apply(&[1.0]).is_err() && policy.apply(&[1.0, f64::NAN]).is_err());
    policy.diffusion.pop();
    assert!(policy.apply(&[1.0, 2.0]).is_err());
}
