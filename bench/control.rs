//! Density control on one thread. With no arguments, whole runs of each optimiser on each problem.
//!
//! - `run PROBLEM OPTIMIZER SEED UPDATES`: one whole run, of at most so many updates.
//! - `count PROBLEM OPTIMIZER SEED GAP`: the updates that reach a gap to the optimum.
//! - `stop PROBLEM OPTIMIZER SEED UPDATES`: makes so many updates, to be timed from outside.

#[expect(dead_code, reason = "the tests have more problems")]
#[path = "../tests/control/problems.rs"]
mod problems;

use problems::{Case, crowd, linear_quadratic, obstacle};
use std::time::Instant;
use wasserflow::control::{Settings, assess, control};
use wasserflow::monitor::Silent;

fn run(mode: &str, name: &str, optimizer: &str, seed: u64, limit: f64) {
    let case: Case = match name {
        "lq" => linear_quadratic(8),
        "obstacle" => obstacle(),
        "crowd" => crowd(),
        _ => panic!("the problems are lq, obstacle and crowd"),
    };
    let (problem, optimizer) = (
        case.problem(),
        serde_json::from_value(optimizer.into()).unwrap(),
    );
    let settings = Settings {
        optimizer,
        seed,
        ..Settings::default()
    };
    match mode {
        "run" => {
            let (start, settings) = (
                Instant::now(),
                Settings {
                    max_iterations: limit as u64,
                    ..settings
                },
            );
            let solution = control(&problem, &settings, &mut Silent).unwrap();
            let (seconds, gap) = (start.elapsed().as_secs_f64(), solution.cost - case.optimum);
            let (error, updates, trusted) =
                (solution.cost_error, solution.iterations, solution.trusted());
            println!(
                "{name} {optimizer:?}: gap {gap:.1e} ± {error:.0e}, {updates} updates, {seconds:.3} s, trusted {trusted}"
            );
        }
        "stop" => drop(case.until(&settings, None, limit as u64).unwrap()),
        _ => {
            let mut state = case.until(&settings, None, 0).unwrap();
            // Assessing takes long, so it waits until the run's own estimate is near.
            let near = |cost: f64| cost - case.optimum <= 2.0 * limit;
            while !(near(state.history.last().unwrap().cost)
                && assess(&problem, &state.policy, seed).unwrap().cost - case.optimum <= limit)
            {
                let next = state.iterations + 2;
                state = case
                    .until(&settings, Some(state), next)
                    .expect("the run ended short of the gap");
            }
            println!("{}", state.iterations);
        }
    }
}

fn main() {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(1);
    threads.use_current_thread().build_global().unwrap();
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    if let [mode, name, optimizer, seed, limit] = &words[..] {
        return run(
            mode,
            name,
            optimizer,
            seed.parse().unwrap(),
            limit.parse().unwrap(),
        );
    }
    for name in ["lq", "obstacle", "crowd"] {
        for optimizer in ["natural", "adamw", "soap", "lbfgs"] {
            run(
                "run",
                name,
                optimizer,
                0,
                if name == "crowd" { 200.0 } else { 2000.0 },
            );
        }
    }
}
