//! Problems in continuous time. The least costs are from Riccati equations, the Hopf-Lax formula
//! and Sinkhorn scaling on fine grids, in NumPy.

use crate::solve_text;
use std::f64::consts::TAU;
use wasserflow::control::Policy;

/// The keys of each problem are parted by semicolons.
#[track_caller]
fn assert_costs(tolerance: f64, cases: &[(&str, f64)]) {
    for (text, least) in cases {
        let solution = solve_text(&text.replace(';', "\n"));
        assert_eq!(solution.distrust, None, "{text}");
        let cost = solution.cost;
        assert!(
            (cost / least - 1.0).abs() <= tolerance,
            "{cost} is not {least} for {text}"
        );
    }
}

#[test]
fn quadratic_problems_have_five_digits() {
    let plain = "variables = ['x', 'y']; initial = { mean = [-1, 1], variance = 0.25 }
        running_cost = '0.5*x^2 + 2*y^2'; terminal_cost = '2*(x - 2)^2 + 4*(y + 1)^2'";
    let noisy = "variables = ['x', 'y']; diffusion = [0.5, 0.1]; t_end = 1.5
        initial = { mean = [-1, 1], covariance = [[0.3, 0.1], [0.1, 0.2]] }
        running_cost = '0.5*x^2 + (x - y)^2'; terminal_cost = '2*(x - 1)^2 + 4*(y + 0.5)^2'";
    let swarm =
        "variables = ['x', 'y']; diffusion = 0.2; initial = { mean = [-1, 0], variance = [1, 0.5] }
        pair_cost = '2*dx^2 + 0.5*dy^2'; terminal_cost = '(x - 1)^2 + (y - 1)^2'";
    // Each variable pays `m κ (μ² + σ²) / 2(m + κ) + D m ln(1 + κ/m)`, with mass 2 and κ = 6.
    let many = "variables = 200; diffusion = 0.3; initial = { mean = 1, variance = 3 }
        kinetic_cost = 'norm2'; terminal_cost = '3*norm2'";
    let each = 3.0 + 0.6 * 4.0_f64.ln();
    assert_costs(
        2e-5,
        &[
            (plain, 6.533171),
            (noisy, 5.353568),
            (swarm, 3.612149),
            (many, 200.0 * each),
        ],
    );
}

const TUNNEL: &str = "variables = ['x', 'y']; running_cost = '1000*exp(-y^2/0.02)'
    initial = { mean = [0, -3.3], variance = 0.01 }
    target = { mean = [0, 2.7], variance = 0.01, weight = 10 }";

#[test]
fn a_wall_is_paid_for() {
    assert_costs(3e-3, &[(TUNNEL, 30.500236)]);
}

#[test]
fn the_deepest_well_is_found() {
    let trap = "variables = ['x']; initial = { mean = -1, variance = 0.01 }
        terminal_cost = '-5*exp(-4*(x + 1)^2) - 50*exp(-4*(x - 2)^2)'";
    let parted = "variables = ['x']; initial = { mean = 0.3, variance = 1 }; terminal_cost = '2*(x^2 - 1)^2'";
    let far = |dim: usize| {
        format!(
            "variables = {dim}; initial = {{ mean = 0, variance = 0.01 }}
            terminal_cost = '100*(1 - exp(-(norm2 - 10*x1 + 25)/0.5))'"
        )
    };
    // Each further variable is drawn to the well's axis, for 0.005.
    assert_costs(
        3e-3,
        &[
            (trap, -45.506236),
            (parted, 0.199026),
            (&far(2), 12.478798),
            (&far(5), 12.4938),
        ],
    );
}

#[test]
fn densities_may_be_mixtures_or_expressions() {
    let bridge = "variables = ['x']; diffusion = 0.2
        initial.mixture = [{ share = 0.3, mean = -1, variance = 0.1 }, { share = 0.7, mean = 1, variance = 0.2 }]
        target.mixture = [{ share = 0.6, mean = -1.5, variance = 0.2 }, { share = 0.4, mean = 1.5, variance = 0.15 }]
        target.weight = 10";
    let formulas = "variables = ['x']; initial = { log_density = '-(x^2 - 1)^2/0.6' }
        target = { log_density = '3 - (x - 1)^4', weight = 4 }";
    assert_costs(4e-3, &[(bridge, 0.569546), (formulas, 0.531439)]);
}

#[test]
fn a_start_of_samples_is_those_rows() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.csv");
    std::fs::write(&path, "x\n-1\n0.5\n3\n").unwrap();
    // From `x`, the cost `|y|` is best met by moving `min(|x|, 1)` towards zero.
    let text = format!("variables = ['x']; terminal_cost = 'abs(x)'; initial.samples = {path:?}");
    assert_costs(4e-3, &[(&text, (0.5 + 0.125 + 2.5) / 3.0)]);
}

#[test]
fn a_kinetic_cost_is_the_same_on_a_lattice_and_in_a_network() {
    let plain = "variables = ['x', 'y']; initial = { mean = -1, variance = 0.2 }
        kinetic_cost = '0.5*x_dot^2 + y_dot^4'; terminal_cost = '2*(x - y)^2 + 5*(y - 1.5)^2'";
    let turned = "variables = 4; initial = { mean = [-1, 0, -1, 0], variance = 0.2 }
        parameters = { x = '(x1 + x2 + x3 + x4)/2', y = '(x1 - x2 + x3 - x4)/2' }
        kinetic_cost = '0.5*norm2 - (x1_dot - x2_dot + x3_dot - x4_dot)^2/8 + (x1_dot - x2_dot + x3_dot - x4_dot)^4/16'
        terminal_cost = '2*(x - y)^2 + 5*(y - 1.5)^2'";
    assert_costs(3e-3, &[(plain, 11.460768), (turned, 11.460768)]);
}

#[test]
fn a_noisy_swarm_repels_itself() {
    let swarm = "variables = ['x']; diffusion = 0.3; initial = { mean = -0.5, variance = 0.1 }
        pair_cost = '4*exp(-dx^2/0.5)'; terminal_cost = '(x - 0.5)^2'";
    assert_costs(3e-3, &[(swarm, 1.820391)]);
}

#[test]
fn a_separable_quartic_holds_in_twenty_variables() {
    let terms = Vec::from_iter((1..=20).map(|i| format!("x{i}^4/4"))).join(" + ");
    let text = format!(
        "variables = 20; initial = {{ mean = 0.3, variance = 1 }}; terminal_cost = '{terms}'"
    );
    assert_costs(3e-3, &[(&text, 3.382706)]);
}

/// The cost of a swarm's own paths, with its density from finite differences of the map, so that
/// the seam where its halves join is paid for.
fn cost_round_the_disc(policy: &Policy) -> f64 {
    const COUNT: usize = 1 << 14;
    const NUDGE: f64 = 1e-7;
    let sunflower = |i: usize| {
        let radius = (-0.4 * ((i as f64 + 0.5) / COUNT as f64).ln()).sqrt();
        let (sin, cos) = (TAU * 0.618_033_988_749_895 * i as f64).sin_cos();
        let (x, y) = (radius * cos, radius * sin - 3.0);
        [x, y, x + NUDGE, y, x, y + NUDGE]
    };
    let starts = Vec::from_iter((0..COUNT).flat_map(sunflower));
    let (paths, h) = (policy.apply(&starts).unwrap(), 1.0 / policy.steps as f64);
    let log_normal =
        |x: &[f64], mean: f64| -(x[0].powi(2) + (x[1] - mean).powi(2)) / 0.4 - (TAU * 0.2).ln();
    let cost = |i: usize| {
        let at = |k: usize| &paths[k * starts.len() + 6 * i..][..6];
        let log = |k: usize| {
            let x = at(k);
            let area = (x[2] - x[0]) * (x[5] - x[1]) - (x[3] - x[1]) * (x[4] - x[0]);
            log_normal(at(0), -3.0) - (area / NUDGE / NUDGE).abs().ln()
        };
        let step = |k: usize| {
            let (from, to) = (at(k), at(k + 1));
            let disc = |n: u8| {
                let [x, y] =
                    [0, 1].map(|j| from[j] + (f64::from(n) + 0.5) / 4.0 * (to[j] - from[j]));
                100.0 / (1.0 + (10.0 * (x * x + y * y - 1.0)).exp())
            };
            ((to[0] - from[0]).powi(2) + (to[1] - from[1]).powi(2)) / (2.0 * h)
                + h * (0..4).map(disc).sum::<f64>() / 4.0
                + h * 0.05 * (log(k) + log(k + 1))
        };
        (0..policy.steps).map(step).sum::<f64>()
            + 10.0 * (log(policy.steps) - log_normal(at(policy.steps), 3.0))
    };
    (0..COUNT).map(cost).sum::<f64>() / COUNT as f64
}

#[test]
#[ignore = "takes half a minute of one core"]
fn a_swarm_splits_round_a_disc() {
    let solution = solve_text(
        "variables = ['x', 'y']
        initial = { mean = [0, -3], variance = 0.2 }
        target = { mean = [0, 3], variance = 0.2, weight = 10 }
        running_cost = '100*sigmoid(10*(1 - x^2 - y^2))'
        entropy_weight = 0.1",
    );
    assert_eq!(solution.distrust, None);
    assert!(
        (solution.cost / 19.503 - 1.0).abs() < 8e-3,
        "{}",
        solution.cost
    );
    let real = cost_round_the_disc(&solution.policy);
    assert!(
        (solution.cost - real).abs() < 0.05,
        "{} is not {real}",
        solution.cost
    );
    let paths = solution.policy.apply(&[-0.2, -3.0, 0.2, -3.0]).unwrap();
    let halfway = &paths[4 * (solution.policy.steps / 2)..];
    assert!(halfway[0] < -1.0 && halfway[2] > 1.0);
}

#[test]
fn the_density_settles_under_a_quartic_kinetic_cost_or_a_cold_repulsion() {
    let noisy = "variables = ['x']; diffusion = 0.2; kinetic_cost = 'x_dot^4'
        initial = { mean = -1, variance = 0.2 }; target = { mean = 1, variance = 0.1, weight = 5 }";
    let cold = "variables = ['x']; pair_cost = '4*exp(-dx^2/0.5)'
        initial = { mean = -0.5, variance = 0.1 }; terminal_cost = '(x - 0.5)^2'";
    for text in [noisy, cold].map(|text| text.replace(';', "\n")) {
        let solution = solve_text(&text);
        assert!(
            solution.trusted() && solution.iterations < 500,
            "{} {text}",
            solution.iterations
        );
    }
}
