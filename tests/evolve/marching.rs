//! The default solver against closed forms, grid solves and long stochastic simulations.

use crate::systems::{self, System};
use wasserflow::evolve::{Cause, Evidence, Settings, Snapshot, Solution, evolve};
use wasserflow::monitor::Silent;

fn solve(system: &System) -> Solution {
    evolve(&system.problem(), &Settings::default(), &mut Silent).unwrap()
}

fn end(system: &System) -> Snapshot {
    let mut solution = solve(system);
    assert_eq!(solution.distrust, None);
    solution.snapshots.pop().unwrap()
}

fn second(at: &Snapshot, i: usize, j: usize) -> f64 {
    at.covariance[i * at.mean.len() + j] + at.mean[i] * at.mean[j]
}

#[track_caller]
fn within(tolerance: f64, got: &[f64], want: &[f64]) {
    let close = got
        .iter()
        .zip(want)
        .all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close && got.len() == want.len(), "{got:?} against {want:?}");
}

#[test]
fn linear_problems_match_their_closed_forms() {
    within(1e-4, &[end(&systems::ou()).entropy], &[1.89525821]);
    let langevin = end(&systems::langevin());
    within(1e-4, &[langevin.entropy], &[2.64169126]);
    assert_eq!(langevin.entropy_production, None);

    let at = end(&systems::harmonic());
    let (pi, decay) = (std::f64::consts::PI, (-1.0_f64).exp());
    let (centre, rest) = (0.25 - 0.1875 * decay * decay, 0.5 - 0.4375 * decay);
    let ratios = [
        at.entropy / 87.4021486,
        at.entropy_rate / 23.4860793,
        at.entropy_production.unwrap() / 1366.67354,
        at.mean[0] / (2.0 * (pi * pi * decay - 1.0) / (1.0 + pi * pi)),
        at.covariance[0] / (0.02 * centre + 0.98 * rest),
        at.covariance[2] / (0.02 * (centre - rest)),
    ];
    within(1e-4, &ratios, &[1.0; 6]);
}

#[test]
fn the_flow_gives_the_log_density_between_steps() {
    let system = systems::plane(true, [0.5; 2], ([1.0, 0.0], 2.0), 1.0, |_, x, y| {
        [[-x, -y], [-1.0, 0.0], [0.0, -1.0], [0.0; 2]]
    });
    let flow = solve(&system).flow;
    for time in [0.0_f64, 0.337, 1.0] {
        let variance = 0.5 + 1.5 * (-2.0 * time).exp();
        let want = -0.5 * ((2.0 - (-time).exp()).powi(2) + 1.0) / variance
            - (std::f64::consts::TAU * variance).ln();
        within(
            1e-4,
            &flow
                .log_density(&*system.drift, time, &[2.0, -1.0])
                .unwrap(),
            &[want],
        );
    }
    assert!(flow.log_density(&*system.drift, 1.1, &[0.0; 2]).is_err());
}

#[test]
fn fast_forcing_is_resolved() {
    let system = systems::plane(true, [0.0; 2], ([0.0; 2], 1.0), 1.0, |t, _, _| {
        [
            [100.0 * (250.0 * t).cos(), 0.0],
            [0.0; 2],
            [0.0; 2],
            [0.0; 2],
        ]
    });
    within(1e-4, &end(&system).mean, &[0.4 * 250_f64.sin(), 0.0]);
}

#[test]
fn nonlinear_problems_in_the_plane_match_grid_solves() {
    let at = end(&systems::well());
    within(
        0.005,
        &[at.entropy, at.mean[0], second(&at, 0, 0)],
        &[1.80277, 0.20117, 0.80338],
    );
    let at = end(&systems::langevin_well());
    within(
        0.005,
        &[at.entropy, second(&at, 0, 0), second(&at, 1, 1)],
        &[2.29845, 0.96136, 0.48292],
    );
    let at = end(&systems::van_der_pol(2.0));
    let got = [
        at.entropy,
        second(&at, 0, 0),
        second(&at, 0, 1),
        second(&at, 1, 1),
    ];
    within(0.005, &got, &[2.8612, 1.4538, 0.2084, 1.1351]);
}

/// The carried score is near its limit here, and falling back on positions costs time and accuracy.
#[test]
fn van_der_pol_keeps_its_bound_and_its_accuracy_on_other_seeds() {
    let system = systems::van_der_pol(2.0);
    for seed in 1..=6 {
        let settings = Settings {
            seed,
            ..Settings::default()
        };
        let solution = evolve(&system.problem(), &settings, &mut Silent).unwrap();
        let at = solution.snapshots.last().unwrap();
        assert_eq!((solution.distrust, at.evidence), (None, Evidence::Bound));
        let got = [
            at.entropy,
            second(at, 0, 0),
            second(at, 0, 1),
            second(at, 1, 1),
        ];
        within(0.005, &got, &[2.8612, 1.4538, 0.2084, 1.1351]);
    }
}

#[test]
fn the_kept_particles_leave_the_statistics_alone() {
    for system in [systems::ou(), systems::van_der_pol(0.3)] {
        let [none, few] = [0, 3].map(|particles| {
            let settings = Settings {
                particles,
                ..Settings::default()
            };
            evolve(&system.problem(), &settings, &mut Silent)
                .unwrap()
                .snapshots
                .pop()
                .unwrap()
        });
        assert_eq!(
            (none.particles.score.len(), few.particles.score.len()),
            (0, 6)
        );
        assert_eq!(
            (none.entropy, none.covariance),
            (few.entropy, few.covariance)
        );
    }
}

#[test]
fn lorenz_matches_stochastic_paths() {
    let at = end(&systems::lorenz(0.5));
    within(
        0.02,
        &[
            at.covariance[0] / 63.3,
            at.covariance[4] / 109.3,
            at.covariance[8] / 118.9,
        ],
        &[1.0; 3],
    );
}

#[test]
#[ignore = "takes half a minute"]
fn van_der_pol_survives_a_long_horizon() {
    let at = end(&systems::van_der_pol(6.0));
    let got = [
        at.entropy,
        second(&at, 0, 0),
        second(&at, 0, 1),
        second(&at, 1, 1),
    ];
    within(0.02, &got, &[2.779, 2.351, -0.106, 1.711]);
}

#[test]
fn what_cannot_be_solved_is_distrusted_with_its_time_and_cause() {
    // A path from x reaches infinity at 1 / x.
    let blow_up = systems::line(0.001, (1.0, 0.001), 2.0, |_, x| [x * x, 2.0 * x, 2.0]);
    let distrust = solve(&blow_up).distrust.unwrap();
    assert_eq!(distrust.cause, Cause::BlowUp);
    within(0.15, &[distrust.time], &[0.85]);
    let jump = systems::line(0.5, (1.0, 0.1), 2.0, |_, x| [-x.signum(), 0.0, 0.0]);
    assert_eq!(solve(&jump).distrust.unwrap().cause, Cause::Rough);
}

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| solve(&systems::van_der_pol(0.5)))
    });
    assert!(one == three);
}

#[test]
#[ignore = "takes half a minute"]
fn ten_coupled_wells_match_stochastic_paths() {
    // Means over the ring of x_i x_(i+k), from 50,000 stochastic Heun paths.
    let reference = [0.6156, 0.2714, 0.1276, 0.0826, 0.0724, 0.0718];
    let at = end(&systems::coupled_wells(10, 0.25));
    for (lag, want) in reference.into_iter().enumerate() {
        let got: Vec<f64> = (0..10).map(|i| second(&at, i, (i + lag) % 10)).collect();
        within(0.03 * reference[0], &got, &[want; 10]);
    }
}

#[test]
#[ignore = "takes half a minute"]
fn other_systems_in_the_plane_match_stochastic_paths() {
    let cases = [
        (systems::duffing(), [0.7461, 0.2736]),
        (systems::ring(), [0.3587, 0.4573]),
        (systems::pendulum(), [7.021, 1.3673]),
    ];
    for (system, want) in cases {
        let at = end(&system);
        within(
            0.03,
            &[at.covariance[0] / want[0], at.covariance[3] / want[1]],
            &[1.0; 2],
        );
    }
}
