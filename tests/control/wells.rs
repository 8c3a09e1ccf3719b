//! Minima that no sample meets are not missed in silence, and those that do not pay raise no alarm.

use crate::{assert_distrusted, solve_text};
use wasserflow::control::file::ProblemFile;
use wasserflow::control::{Settings, Solution, control};
use wasserflow::monitor::Silent;

/// `s` runs across four variables. The keys are parted by semicolons.
fn solve_coupled(keys: &str) -> Solution {
    let shared = "variables = 4; parameters = { s = '(x1 + x2 + x3 + x4)/2' }
        initial = { mean = 0, variance = 0.04 }";
    solve_text(&format!("{shared}; {keys}").replace(';', "\n"))
}

#[test]
fn a_network_that_misses_a_narrow_well_is_not_trusted() {
    for keys in [
        // Only the particles on the right should go there.
        "terminal_cost = '-4.5*exp(-(s - 3.2)^2/0.0008)'",
        "terminal_cost = '0.5*norm2 - 12*exp(-(s - 3)^2/1e-8)'",
        "terminal_cost = 'min(0, 1e6*(s - 3)^2 - 9)'",
        "terminal_cost = '9*step(s - 3.001) - 9*step(s - 3)'",
        "terminal_cost = '-9*exp(-(x1 - 2)^2/1e-6 - (x2 + x3 - 1)^2/1e-3 - (x4 + 1)^2/0.01)'",
        "terminal_cost = '-9*step(0.01 - abs(s - 2))*step(x1 - 2)*step(2.01 - x1)'",
        "terminal_cost = '-12*exp(-(s - 3)^2/0.0008)'; diffusion = 0.1",
        "terminal_cost = '-12*exp(-(s - 3)^2/0.0008)'; entropy_weight = 0.1",
        "running_cost = '-40*exp(-(s - 3)^2/0.0008)'",
        "running_cost = '-40*exp(-(s - 2 - t)^2/0.0008)'; terminal_cost = 'norm2'",
    ] {
        println!("{keys}");
        assert_distrusted(&solve_coupled(keys), "lowest minimum");
    }
}

#[test]
fn a_well_that_does_not_pay_is_left_alone() {
    for keys in [
        "terminal_cost = '-2*exp(-(s - 3.2)^2/0.0008)'",
        "running_cost = '-5*exp(-(s - 3.2)^2/0.0008)'",
    ] {
        let solution = solve_coupled(keys);
        assert!(solution.trusted() && solution.cost.abs() < 1e-3, "{keys}");
    }
    // This one would pay, but for the price of holding the noise.
    let noisy = "terminal_cost = '0.5*norm2 - 10.5*exp(-(s - 3)^2/1e-8)'; diffusion = 0.5";
    let (solution, least) = (solve_coupled(noisy), 0.04 + 2.0 * 2.0_f64.ln());
    assert!(solution.trusted() && (solution.cost / least - 1.0).abs() < 5e-3);
}

#[test]
fn a_lattice_that_misses_a_narrow_well_is_not_trusted() {
    for (variables, well) in [(1, "(x1 - 1.2345)^2"), (2, "((x1 - 1)^2 + (x2 + 0.7)^2)")] {
        let text = format!(
            "variables = {variables}
            initial = {{ mean = 0, variance = 0.04 }}
            terminal_cost = '0.5*norm2 - 9*exp(-{well}/1e-12)'"
        );
        assert_distrusted(&solve_text(&text), "lowest minimum");
    }
}

#[test]
fn a_population_that_should_part_but_does_not_is_not_trusted() {
    let bridge = |variance: f64| {
        format!(
            "variables = 5; diffusion = 0.2; initial = {{ mean = 0.5, variance = 0.1 }}
            target.weight = 10
            target.mixture = [{{ share = 0.5, mean = 1, variance = 0.1 }}, \
                {{ share = 0.5, mean = -1, variance = {variance} }}]"
        )
    };
    // The far well is the dearer for any one particle, but noise makes it pay to use both.
    let wells = "variables = 4; diffusion = 0.5; initial = { mean = 0.2, variance = 0.01 }
        terminal_cost = '5*min(norm2 - 2*x1 - 2*x2, norm2 + 2*x1 + 2*x2)'";
    for text in [&bridge(0.1), &bridge(0.01), wells] {
        let file = ProblemFile::parse(&text.replace(';', "\n"), "p.toml").unwrap();
        let settings = Settings {
            max_iterations: 12,
            ..Settings::default()
        };
        let solution = control(&file.problem(), &settings, &mut Silent).unwrap();
        assert_distrusted(&solution, "lowest minimum");
    }
}
