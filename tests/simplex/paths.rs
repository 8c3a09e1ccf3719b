//! Many paths, with the step chosen for them.

use crate::oracle::{MEANS, RATES, quadrature, quadrature_of, stiffened};
use crate::within;
use std::ops::ControlFlow;
use wasserflow::monitor::{Progress, Silent};
use wasserflow::simplex::{Error, Problem, ProblemFile, Settings, Solution, simulate};

fn problem(text: &str) -> Problem {
    ProblemFile::parse(text, "p.toml")
        .unwrap_or_else(|fault| panic!("{fault}"))
        .problem
}

fn triangle(keys: &str) -> Problem {
    problem(&format!("rates = {RATES:?}\n{keys}"))
}

/// A trusted run, in which every point is on the simplex.
fn run(problem: &Problem, paths: usize) -> Solution {
    let solution = simulate(
        problem,
        &Settings {
            paths,
            ..Settings::default()
        },
        &mut Silent,
    )
    .unwrap();
    assert_eq!(solution.distrust, None);
    for p in solution
        .snapshots
        .iter()
        .flat_map(|at| at.points.chunks(problem.states()))
    {
        assert!(
            p.iter().all(|&p| p >= 0.0) && (p.iter().sum::<f64>() - 1.0).abs() < 1e-14,
            "{p:?}"
        );
    }
    solution
}

#[test]
fn with_no_noise_the_path_is_the_master_equations_at_any_stiffness() {
    for (factor, start) in [
        (1.0, [0.0, 0.0, 1.0]),
        (1e3, [1.0, 0.0, 0.0]),
        (1e9, [0.0, 0.5, 0.5]),
    ] {
        let oracle = stiffened(factor);
        let keys = format!("rates = {:?}\ninitial = {start:?}", oracle.rates);
        let solution = run(&problem(&format!("{keys}\nnoise = 0\nt_end = 2")), 100);
        assert_eq!(
            (solution.diagnostics.paths, solution.snapshots.len()),
            (1, 101)
        );
        assert!(solution.diagnostics.steps < 2000);
        for at in &solution.snapshots {
            within(1e-7, &at.mean, &oracle.master(start, at.time));
        }
    }
}

/// With two like states and the geometric mean, `p' = √(pq) ln(q/p)`. It leaves zero in a finite
/// time, which the quadrature finds with `p = sin² u`.
#[test]
fn with_no_noise_the_geometric_mean_leaves_a_corner_on_time() {
    let width = std::f64::consts::FRAC_PI_6 / 1e5;
    let angles = (0..100_000).map(|k| (f64::from(k) + 0.5) * width);
    let time: f64 = angles.map(|u| -width / u.tan().ln()).sum();
    let keys = "rates = [[0, 1], [1, 0]]\nmean = 'geometric'\nnoise = 0\ninitial = [0, 1]";
    let end = run(&problem(&format!("{keys}\nt_end = {time}")), 1)
        .snapshots
        .pop();
    within(2e-6, &end.unwrap().mean, &[0.25, 0.75]);
}

/// With weak noise the mean follows the master equation. From `π` the covariance is
/// `Σ - exp(Qᵀt) Σ exp(Qt)`, where `Σ = ε (diag π - ππᵀ)`.
#[test]
fn stiff_rates_take_few_steps_and_keep_the_slow_motion() {
    let corners = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    for factor in [1e3, 1e6] {
        let (oracle, noise) = (stiffened(factor), 0.001);
        let keys = format!(
            "rates = {:?}\nnoise = {noise}\nt_end = 1\ntimes = [0.1, 0.3]",
            oracle.rates
        );
        let [relaxing, spreading] = ["initial = [0.1, 0.1, 0.8]", ""]
            .map(|start| run(&problem(&format!("{keys}\n{start}")), 2048));
        assert!(relaxing.diagnostics.steps < 30_000);
        for (relaxing, spreading) in relaxing.snapshots.iter().zip(&spreading.snapshots) {
            within(
                0.002,
                &relaxing.mean,
                &oracle.master([0.1, 0.1, 0.8], relaxing.time),
            );
            let (law, ends) = (
                oracle.law,
                corners.map(|p| oracle.master(p, spreading.time)),
            );
            let kept = |i: usize| (0..3).map(|j| law[j] * ends[j][i].powi(2)).sum::<f64>();
            let exact = [0, 1, 2].map(|i| (noise * (law[i] - kept(i))).sqrt());
            within(0.0009, &spreading.deviation, &exact);
        }
    }
}

#[test]
fn stiff_rates_and_strong_noise_end_in_the_moments_of_a_quadrature() {
    let oracle = stiffened(1e6);
    let keys = format!(
        "rates = {:?}\nnoise = 0.2\nt_end = 4\ntimes = [4]",
        oracle.rates
    );
    let end = run(&problem(&keys), 4096).snapshots.pop().unwrap();
    let [centre, deviation] = quadrature_of(&oracle, 0.2, |kl, _| kl);
    within(0.012, &end.mean, &centre);
    within(0.008, &end.deviation, &deviation);
}

/// These paths cross the barrier many times, but would not if their one mode were slowed.
#[test]
fn a_fast_mode_behind_a_barrier_is_not_slowed() {
    let keys = "rates = [[0, 1e9], [1e9, 0]]\nfree_energy = '200*((p1 - 0.5)^2 - 0.09)^2'";
    let problem = problem(&format!(
        "{keys}\nnoise = 0.1\ninitial = [0.8, 0.2]\nt_end = 1\ntimes = [1]"
    ));
    let settings = Settings {
        step: Some(1e-3),
        paths: 1,
        ..Settings::default()
    };
    let why = simulate(&problem, &settings, &mut Silent).unwrap().distrust;
    assert!(why.unwrap().reason.contains("of them are refused"));
}

#[test]
fn two_states_with_the_geometric_mean_and_no_energy_end_in_a_beta_law() {
    let keys =
        "rates = [[0, 1], [3, 0]]\nmean = 'geometric'\nfree_energy = 0\nnoise = 0.5\nt_end = 1.5";
    let end = run(&problem(keys), 16384).snapshots.pop().unwrap();
    let mut draws: Vec<f64> = end.points.iter().step_by(2).copied().collect();
    draws.sort_by(f64::total_cmp);
    // With `p = sin² u`, the density of Beta(3/4, 3/4) is proportional to `√sin 2u`.
    let angles: Vec<f64> = (0..4000)
        .map(|k| (f64::from(k) + 0.5) * std::f64::consts::PI / 8000.0)
        .collect();
    let total: f64 = angles.iter().map(|u| (2.0 * u).sin().sqrt()).sum();
    let mut below = 0.0;
    for u in angles {
        below += (2.0 * u).sin().sqrt() / total;
        let share = draws.partition_point(|&p| p < u.sin().powi(2)) as f64 / draws.len() as f64;
        // Kolmogorov's limit at 0.1%. The uniform law is 0.046 away.
        within(1.95 / 128.0, &[share], &[below]);
    }
}

#[test]
fn three_states_end_in_the_moments_of_a_quadrature() {
    for (mean, name) in MEANS {
        let keys = format!(
            "mean = '{name}'\nfree_energy = 'kl + 2*p1*p2'\nnoise = 0.1\nt_end = 8\ntimes = [8]"
        );
        let end = run(&triangle(&keys), 8192).snapshots.pop().unwrap();
        let [centre, deviation] = quadrature(mean, 0.1, |kl, p| kl + 2.0 * p[0] * p[1]);
        within(0.008, &end.mean, &centre);
        within(0.005, &end.deviation, &deviation);
    }
}

/// With two states the arithmetic mean makes `K` constant, so `p1` is an Ornstein-Uhlenbeck process.
#[test]
fn the_way_to_equilibrium_is_right_too_when_it_is_fast() {
    let keys = "rates = [[0, 50], [50, 0]]\nmean = 'arithmetic'\nfree_energy = '(p1 - 0.5)^2'";
    let solution = run(
        &problem(&format!(
            "{keys}\nnoise = 0.001\ninitial = [0.8, 0.2]\nt_end = 0.5"
        )),
        4096,
    );
    for at in &solution.snapshots {
        let decay = (-50.0 * at.time).exp();
        let exact = [0.5 + 0.3 * decay, (0.0005 * (1.0 - decay * decay)).sqrt()];
        within(0.0015, &[at.mean[0], at.deviation[0]], &exact);
    }
}

#[test]
fn a_start_in_a_corner_or_on_a_face_is_the_limit_of_starts_near_it() {
    for (mean, start) in [
        ("logarithmic", [1.0, 0.0, 0.0]),
        ("geometric", [0.0, 0.0, 1.0]),
        ("arithmetic", [0.0, 0.5, 0.5]),
    ] {
        let [on, near] = [start, start.map(|p: f64| p.max(1e-4))].map(|start| {
            let keys = format!("mean = '{mean}'\nnoise = 0.01\ninitial = {start:?}");
            run(
                &triangle(&format!("{keys}\nt_end = 0.2\ntimes = [0, 0.2]")),
                1024,
            )
            .snapshots
        });
        assert_eq!(on[0].mean, start);
        within(0.008, &on[1].mean, &near[1].mean);
    }
}

#[test]
fn a_path_depends_on_neither_the_threads_nor_the_other_paths() {
    let problem = triangle("noise = 0.01\nt_end = 0.1");
    let [one, three] = [(1, 1100), (3, 1500)].map(|(threads, paths)| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| run(&problem, paths))
            .snapshots
            .pop()
            .unwrap()
            .points
    });
    assert!(one.len() == 3300 && one == three[..3300]);
    let mut firsts: Vec<_> = three.iter().step_by(3).map(|p| p.to_bits()).collect();
    firsts.sort_unstable();
    firsts.dedup();
    assert_eq!(firsts.len(), 1500);
}

#[test]
fn what_cannot_be_vouched_for_is_distrusted_with_its_cause() {
    let cause = |keys: &str, step| {
        let settings = Settings {
            step,
            paths: 1,
            ..Settings::default()
        };
        simulate(&triangle(keys), &settings, &mut Silent)
            .unwrap()
            .distrust
            .unwrap()
            .reason
    };
    for (keys, step, words) in [
        (
            "noise = 1e-4\ninitial = [0.1, 0.1, 0.8]\nt_end = 4",
            Some(0.01),
            "over the tolerance",
        ),
        (
            "noise = 0.1\nfree_energy = 'sqrt(p1 - 0.45)'\nt_end = 1",
            None,
            "not finite",
        ),
        (
            "noise = 0\nmean = 'arithmetic'\nfree_energy = 'p1'\nt_end = 500",
            None,
            "boundary",
        ),
    ] {
        assert!(cause(keys, step).contains(words), "{keys}");
    }
    let cancel = &mut |_: Progress| ControlFlow::Break(());
    let outcome = simulate(
        &triangle("noise = 1\nt_end = 1"),
        &Settings::default(),
        cancel,
    );
    assert!(matches!(outcome, Err(Error::Cancelled(_))));
}
