//! The solver that trains through the trajectory.

use std::ops::ControlFlow;
use wasserflow::evolve::{
    Cause, Drift, Error, Gaussian, Method, Problem, Settings, Solution, Triple, evolve,
};
use wasserflow::monitor::{Progress, Silent};

type Pair = [f64; 2];

/// From a position and a score: `b`, `div b` and `Jᵀs + ∇div b`.
struct Plane(fn(Pair, Pair) -> (Pair, f64, Pair));

impl Drift for Plane {
    fn dim(&self) -> usize {
        2
    }

    fn fields(&self, _: f64, x: &[f64], s: &[f64], out: Triple<&mut [f64]>) {
        for (i, divergence) in out.log_density.iter_mut().enumerate() {
            let (b, div, pull) = self.0([x[2 * i], x[2 * i + 1]], [s[2 * i], s[2 * i + 1]]);
            out.position[2 * i..][..2].copy_from_slice(&b);
            out.score[2 * i..][..2].copy_from_slice(&pull);
            *divergence = div;
        }
    }
}

const DECAY: Plane = Plane(|[x, y], [s, t]| ([-x, -y], -2.0, [-s, -t]));

fn problem(
    drift: &Plane,
    diffusion: [f64; 2],
    mean: [f64; 2],
    variance: f64,
    t_end: f64,
) -> Problem<'_> {
    let initial = Gaussian::isotropic(mean.into(), variance);
    Problem {
        drift,
        diffusion: diffusion.into(),
        initial,
        t_end,
        times: Vec::new(),
    }
}

fn adam() -> Settings {
    Settings {
        method: Method::Adam,
        ..Settings::default()
    }
}

fn solve(problem: &Problem<'_>) -> Solution {
    evolve(problem, &adam(), &mut Silent).unwrap()
}

#[track_caller]
fn assert_near(actual: f64, exact: f64, tolerance: f64) {
    assert!(
        (actual - exact).abs() <= tolerance,
        "{actual} is not {exact}"
    );
}

#[test]
fn a_moving_gaussian_matches_its_closed_form() {
    let solution = solve(&problem(&DECAY, [0.5, 0.5], [30.0, -1.0], 1.0, 0.05));
    assert!(solution.trusted() && solution.snapshots.len() == 21);
    for at in &solution.snapshots {
        let anywhere = solution
            .flow
            .log_density(&DECAY, at.time, &at.particles.position)
            .unwrap();
        assert_eq!(anywhere.len(), 1024);
        for (&anywhere, &carried) in anywhere.iter().zip(&at.particles.log_density) {
            assert_near(anywhere, carried, 1e-6);
        }
        let (decay, variance) = ((-at.time).exp(), 0.5 + 0.5 * (-2.0 * at.time).exp());
        let peak = -(std::f64::consts::TAU * variance).ln();
        let production = 2.0 * (901.0 * decay * decay + 2.0 * (0.5 - variance).powi(2) / variance);
        assert_near(at.mean[0], 30.0 * decay, 1e-3);
        assert_near(at.covariance[0], variance, 1e-3);
        assert_near(at.entropy, 1.0 - peak, 1e-3);
        assert_near(at.entropy_rate, 1.0 / variance - 2.0, 5e-3);
        assert_near(at.entropy_production.unwrap() / production, 1.0, 1e-3);
        for (x, &log_density) in at
            .particles
            .position
            .chunks(2)
            .zip(&at.particles.log_density)
        {
            let square = (x[0] - 30.0 * decay).powi(2) + (x[1] + decay).powi(2);
            assert_near(log_density, peak - 0.5 * square / variance, 0.01);
        }
    }
}

/// The reference is a Fourier solve on a grid.
#[test]
fn langevin_dynamics_in_a_double_well_matches_a_grid_solve() {
    let drift = Plane(|[x, v], [s, t]| {
        (
            [v, x - x.powi(3) - v],
            -1.0,
            [(1.0 - 3.0 * x * x) * t, s - t],
        )
    });
    let solution = solve(&problem(&drift, [0.0, 0.5], [0.0; 2], 0.25, 2.0));
    let last = solution.snapshots.last().unwrap();
    println!(
        "{} {:?}, with a bound of {:.1e}",
        last.entropy, last.covariance, last.error
    );
    assert_eq!((solution.distrust, last.time), (None, 2.0));
    assert_near(last.entropy, 2.29845, 0.02);
    assert_near(last.covariance[0], 0.96136, 0.02);
    assert_near(last.covariance[3], 0.48292, 0.02);
}

#[test]
#[ignore = "takes several seconds"]
fn van_der_pol_is_trusted_and_matches_a_grid_solve() {
    let solution = solve(&crate::systems::van_der_pol(2.0).problem());
    assert_eq!(solution.distrust, None);
    let last = solution.snapshots.last().unwrap();
    assert_near(last.entropy, 2.8612, 0.01);
    assert_near(last.covariance[0], 1.4538, 0.01);
    assert_near(last.covariance[3], 1.1351, 0.01);
}

#[test]
fn a_blow_up_is_reported_before_it_is_complete() {
    let square = Plane(|[x, y], [s, t]| ([x * x, -y], 2.0 * x - 1.0, [2.0 * x * s + 2.0, -t]));
    let solution = solve(&problem(&square, [0.01, 0.01], [1.0, 0.0], 0.01, 2.0));
    let distrust = solution.distrust.unwrap();
    println!("{distrust}");
    assert!(matches!(
        distrust.cause,
        Cause::BlowUp | Cause::Inaccurate { .. }
    ));
    assert!((0.3..1.0).contains(&distrust.time) && solution.flow.end() < 1.0);
}

#[test]
fn an_error_over_tolerance_is_distrusted_and_a_monitor_can_cancel() {
    let problem = problem(&DECAY, [0.5, 0.5], [0.0; 2], 1.0, 0.1);
    let strict = Settings {
        tolerance: 1e-30,
        ..adam()
    };
    let distrust = evolve(&problem, &strict, &mut Silent).unwrap().distrust;
    assert!(matches!(distrust.unwrap().cause, Cause::Inaccurate { .. }));
    let outcome = evolve(&problem, &adam(), &mut |_: Progress| ControlFlow::Break(()));
    assert!(matches!(outcome, Err(Error::Cancelled(_))));
}
