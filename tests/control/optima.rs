use crate::problems::{
    Case, crowd, linear_quadratic, obstacle, passage, quadratic, straight, transport,
};
use crate::solve;
use wasserflow::control::{Optimizer, Settings, control};
use wasserflow::monitor::Silent;

/// A cost clearly below the optimum is as wrong as one above it.
#[track_caller]
fn assert_reaches(case: &Case, seed: u64, allowed: f64) {
    let solution = solve(case, seed);
    let gap = solution.cost - case.optimum;
    println!(
        "seed {seed}: gap {gap:.2e} ± {:.0e}, estimated {:.1e}, {} updates",
        solution.cost_error, solution.gap, solution.iterations
    );
    assert_eq!(solution.distrust, None);
    assert!(
        gap.abs() <= allowed && solution.cost_error <= allowed,
        "gap {gap} on seed {seed}"
    );
}

#[test]
fn linear_quadratic_is_solved_at_any_number_of_steps() {
    assert!((linear_quadratic(8).optimum - 6.5614270285).abs() < 1e-9);
    for steps in [1, 8, 32] {
        assert_reaches(&linear_quadratic(steps), steps as u64, 1e-7);
    }
}

#[test]
fn linear_quadratic_is_solved_with_other_coefficients_and_dimensions() {
    let many: Vec<_> = (0..30)
        .map(f64::from)
        .map(|i| [i.sin(), 0.1 + i, 1.3_f64.powf(i), i.cos()])
        .collect();
    let stiff = [
        [5.0, 100.0, 1e4, 2.0],
        [1.0, 0.01, 0.1, -1.0],
        [-30.0, 9.0, 50.0, 3.0],
    ];
    let cases = [
        quadratic(&[[0.0, 2.0, 0.5, 7.0]], 9.0, 5, 0.2),
        quadratic(
            &[[1000.0, 1e-6, 4.0, 1001.0], [1.0, 4.0, 8.0, -1.0]],
            1e-6,
            8,
            1.0,
        ),
        quadratic(&stiff, 4.0, 16, 3.0),
        quadratic(&many, 1.0, 8, 1.0),
    ];
    for case in cases {
        assert_reaches(&case, 0, 1e-4);
    }
}

#[test]
fn the_crowd_passes_the_obstacle() {
    assert_reaches(&obstacle(), 0, 0.002);
}

#[test]
fn idle_coordinates_add_their_own_cost() {
    assert_reaches(&passage(14, 0.01, 19.6743 - 12.0 * 0.00818435), 0, 0.01);
}

#[test]
#[ignore = "takes several seconds"]
fn the_crowd_passes_the_obstacle_in_a_hundred_dimensions() {
    // In so many variables, a run ends once its gap is within 0.4%.
    assert_reaches(&crowd(), 0, 0.075);
}

#[test]
fn a_heavy_target_gives_optimal_transport() {
    assert_reaches(&transport(1e5), 0, 1e-4);
}

#[test]
fn a_terminal_cost_alone_gives_its_moreau_envelope() {
    assert_reaches(
        &straight(1, 0.5, 1.0, |x| [x.powi(4), 4.0 * x.powi(3)]),
        0,
        3e-4,
    );
    assert_reaches(&straight(2, -1.0, 2.0, |x| [x.exp(), x.exp()]), 0, 1e-3);
    assert_reaches(
        &straight(1, 0.3, 1.5, |x| [0.8 * x.cos(), -0.8 * x.sin()]),
        0,
        1e-3,
    );
}

#[test]
fn a_map_that_must_tear_is_right() {
    let case = straight(1, 0.2, 1.0, |x| {
        [(x * x - 1.0).powi(2), 4.0 * x * (x * x - 1.0)]
    });
    let solution = solve(&case, 0);
    let gap = solution.cost - case.optimum;
    assert!(gap.abs() < 1e-3 && solution.trusted(), "{gap}");
}

#[test]
fn the_other_optimisers_find_the_same_optimum() {
    let case = linear_quadratic(8);
    for optimizer in [Optimizer::AdamW, Optimizer::Soap, Optimizer::Lbfgs] {
        let settings = Settings {
            optimizer,
            max_iterations: 1500,
            ..Settings::default()
        };
        let solution = control(&case.problem(), &settings, &mut Silent).unwrap();
        let gap = solution.cost - case.optimum;
        assert!(
            solution.trusted() && gap.abs() < 1e-3,
            "{optimizer:?} leaves {gap}"
        );
    }
}
