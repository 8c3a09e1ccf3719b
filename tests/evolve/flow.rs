//! The flow against the grid, on problems that are products of small ones in disguise.

use crate::{end, last, parsed, says, solve, solve_by, within};
use wasserflow::evolve::{
    Density, Drift, Error, Gaussian, Method, Problem, Report, SavedFlow, Settings, evolve,
};
use wasserflow::monitor::Silent;

const REST: &str =
    "diffusion = 0.25; t_end = 1; times = [1]; initial = { mean = 0, variance = 0.2 }";
/// Twice the usual error, for a quarter of the work.
const QUICK: f64 = 0.08;

#[test]
fn rotated_wells_have_the_entropy_and_the_density_of_their_parts() {
    let well = |k: f64| {
        parsed(&format!(
            "variables = ['u']; drift = ['{k}*(u - u^3) + 0.2']; {REST}"
        ))
    };
    let wells = [1.0, 1.5, 2.0, 2.5].map(well);
    // Hadamard's matrix over two is its own inverse.
    let signs = [[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]];
    let mixed = |name: &str| {
        signs.map(|[a, b, c, d]| {
            format!("({a}*{name}1 + {b}*{name}2 + {c}*{name}3 + {d}*{name}4)/2")
        })
    };
    let part = |(i, u): (usize, &String)| {
        format!(
            "u{0} = '{u}'; f{0} = '{1}*(u{0} - u{0}^3) + 0.2';",
            i + 1,
            1.0 + 0.5 * i as f64
        )
    };
    let parameters: String = mixed("x").iter().enumerate().map(part).collect();
    let file = parsed(&format!(
        "variables = 4; drift = {:?}; {REST}; [parameters]; {parameters}",
        mixed("f")
    ));
    let (solution, u, mut exact) = (
        solve_by(Method::Auto, QUICK, &file),
        [0.9, -0.6, 0.1, 1.0],
        [0.0; 5],
    );
    for (well, u) in wells.iter().zip(u) {
        let part = solve(well);
        let (at, log) = (
            last(&part),
            part.flow
                .log_density(&well.problem(), 1.0, &[u], &mut Silent)
                .unwrap(),
        );
        let terms = [
            at.entropy,
            log[0],
            at.mean[0] / 2.0,
            at.entropy_production.unwrap(),
            at.heat.unwrap(),
        ];
        exact
            .iter_mut()
            .zip(terms)
            .for_each(|(sum, term)| *sum += term);
    }
    let at = last(&solution);
    within(0.05, &[at.entropy, at.mean[0]], &[exact[0], exact[2]]);
    within(
        0.15,
        &[at.entropy_production.unwrap(), at.heat.unwrap()],
        &exact[3..],
    );

    let folder = tempfile::tempdir().unwrap();
    Report::new(&file, &Settings::default(), &solution)
        .save(folder.path(), None, &mut Silent)
        .unwrap();
    let saved = SavedFlow::open(folder.path()).unwrap();
    let x = signs.map(|row| {
        row.iter()
            .zip(u)
            .map(|(&sign, u)| f64::from(sign) * u / 2.0)
            .sum::<f64>()
    });
    within(0.15, &saved.log_density(1.0, &x).unwrap(), &[exact[1]]);
    assert!(matches!(
        saved.log_density(1.0, &[40.0; 4]),
        Err(Error::Untrusted { .. })
    ));
}

#[test]
fn a_pair_of_repelling_particles_matches_the_grid() {
    let file = parsed(&format!(
        "particles = 2; variables = ['x']; drift = ['-x^3']; pair_force = ['3*dx*exp(-2*dx^2)']; {REST}"
    ));
    let (flow, grid) = (solve_by(Method::Flow, 0.5, &file), solve(&file));
    let (flow, grid) = (&flow.snapshots[0], last(&grid));
    within(0.03, &flow.covariance, &grid.covariance);
    within(0.05, &[flow.entropy], &[grid.entropy]);
}

#[test]
fn a_force_that_depends_on_differences_is_taken_and_threads_change_no_bit() {
    let file = parsed(&format!(
        "particles = 6; variables = ['x']; pair_force = ['-sin(dx)/N']; {REST}"
    ));
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| solve_by(Method::Auto, 0.5, &file))
    });
    // The forces cancel in the sum, which therefore only diffuses.
    within(0.3, &[last(&one).covariance.iter().sum()], &[6.0 * 0.7]);
    assert!(last(&one).entropy.is_finite() && format!("{one:?}") == format!("{three:?}"));
}

#[test]
fn a_turning_needle_skips_the_grid_and_keeps_its_entropy() {
    // The drift is linear, so the Gaussian's equations give the exact answer.
    let file = parsed(
        "variables = ['x', 'y', 'z']; drift = ['8*y - 8*z', '8*z - 8*x', '8*x - 8*y + 20']; diffusion = 0.01; t_end = 0.3;
         times = [0.1]; initial = { mean = 0, variance = [9, 0.01, 0.01] }",
    );
    let (flow, exact) = (solve_by(Method::Flow, 0.3, &file), solve(&file));
    says(&flow.notes[0], "too fine for a grid");
    within(0.05, &[last(&flow).entropy], &[last(&exact).entropy]);
}

#[test]
fn a_flow_that_was_asked_for_answers_to_the_grid_at_each_point() {
    let file = parsed(&format!("variables = ['x']; drift = ['x - x^3']; {REST}"));
    let (flow, grid) = (solve_by(Method::Flow, 0.5, &file), solve(&file));
    within(0.04, &[last(&flow).entropy], &[last(&grid).entropy]);
    let points = [-1.0, 0.0, 0.7];
    let [ours, exact] = [&flow, &grid].map(|found| {
        found
            .flow
            .log_density(&file.problem(), 1.0, &points, &mut Silent)
    });
    within(0.15, &ours.unwrap(), &exact.unwrap());
}

/// `-x³` in four variables, with a divergence that is off by a planted amount.
struct Cubic(f64);

impl Drift for Cubic {
    fn dim(&self) -> usize {
        4
    }

    fn velocity(&self, _: f64, position: &[f64], out: &mut [f64]) {
        out.iter_mut()
            .zip(position)
            .for_each(|(b, x)| *b = -x.powi(3));
    }

    fn divergence(&self, time: f64, position: &[f64], out: &mut [f64], divergence: &mut [f64]) {
        self.velocity(time, position, out);
        (divergence.iter_mut().zip(position.chunks(4)))
            .for_each(|(sum, x)| *sum = self.0 - 3.0 * x.iter().map(|x| x * x).sum::<f64>());
    }
}

#[test]
fn a_wrong_divergence_or_a_jump_costs_the_entropy_and_not_the_moments() {
    let [sound, faulty] = [Cubic(0.0), Cubic(0.3)].map(|drift| {
        let start = Density::gaussian(Gaussian::isotropic(vec![0.0; 4], 0.2)).unwrap();
        let problem = Problem {
            times: vec![1.0],
            ..Problem::new(&drift, vec![0.25; 4], start, 1.0)
        };
        evolve(
            &problem,
            &Settings {
                tolerance: 0.3,
                ..Settings::default()
            },
            &mut Silent,
        )
        .unwrap()
    });
    within(
        0.1,
        &[last(&sound).entropy],
        &[4.0 * end(&format!("variables = ['x']; drift = ['-x^3']; {REST}")).entropy],
    );
    assert_eq!(last(&sound).covariance, last(&faulty).covariance);
    let jump = solve_by(
        Method::Auto,
        0.3,
        &parsed(&format!(
            "particles = 4; variables = ['x']; drift = ['-0.5*sign(x)']; {REST}"
        )),
    );
    for solution in [faulty, jump] {
        assert!(last(&solution).entropy.is_nan() && last(&solution).heat.is_none());
        says(
            &solution.notes[0],
            "the drift jumps, or its divergence is wrong",
        );
    }
}

#[test]
fn an_entropy_that_the_score_cannot_follow_is_left_out() {
    // Each variable splits into a comb of narrow wells, which no polynomial of low degree fits.
    let keys = "variables = ['x']; drift = ['-2*sin(4*x)']; diffusion = 0.1; t_end = 1; times = [1]; initial = { mean = 0, variance = 9 }";
    let solution = solve_by(
        Method::Auto,
        0.3,
        &parsed(&format!("particles = 4; {keys}")),
    );
    assert!(last(&solution).entropy.is_nan());
    within(
        0.5,
        &[last(&solution).variance(0)],
        &[end(keys).variance(0)],
    );
    says(&solution.notes[0], "too rough");
    let (_, bounds) = solution.notes[1].split_once("lies between ").unwrap();
    let bounds = Vec::from_iter(bounds.split(" and ").map(|x| x.parse::<f64>().unwrap()));
    let exact = 4.0 * end(keys).entropy;
    assert!(bounds[0] < exact && exact < bounds[1], "{bounds:?} {exact}");
}

#[test]
fn walls_need_the_grid() {
    let file = parsed(&format!(
        "particles = 4; variables = ['x']; drift = [0]; {REST}; bounds = {{ x = {{ lower = 0, kind = 'reflecting' }} }}"
    ));
    says(
        evolve(&file.problem(), &Settings::default(), &mut Silent).unwrap_err(),
        "up to three variables",
    );
}
