//! The cost of a network's policy against time, on one thread.
//!
//! `PROBLEM.toml SEED COST` prints `[seconds, cost]` for runs that are stopped after more and more
//! updates, until one reaches `COST`. The time ends with the last update, and the cost is that of continuous time, on
//! particles that took no part in training.

use std::ops::ControlFlow;
use wasserflow::control::file::ProblemFile;
use wasserflow::control::{Settings, control};
use wasserflow::monitor::Progress;

/// The CPU seconds of this thread, or on other systems than Linux the time since `start`.
fn seconds(start: std::time::Instant) -> f64 {
    let line = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanoseconds = line
        .split(' ')
        .next()
        .and_then(|word| word.parse::<f64>().ok());
    nanoseconds.map_or(start.elapsed().as_secs_f64(), |count| 1e-9 * count)
}

fn main() {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(1);
    threads.use_current_thread().build_global().unwrap();
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let [path, seed, enough] = &words[..] else {
        return println!("give a problem of bench/control_problems, a seed, and the cost to reach");
    };
    let (file, clock) = (
        ProblemFile::read(path.as_ref()).unwrap(),
        std::time::Instant::now(),
    );
    for max_iterations in [2, 4, 6, 10, 14, 18, 22, 26, 34, 42, 58] {
        let (start, mut end) = (seconds(clock), None);
        let mut monitor = |progress: Progress| {
            if progress.stage == "checking" {
                end.get_or_insert_with(|| seconds(clock));
            }
            ControlFlow::Continue(())
        };
        let settings = Settings {
            seed: seed.parse().unwrap(),
            max_iterations,
            ..Settings::default()
        };
        let solution = control(&file.problem(), &settings, &mut monitor).unwrap();
        let taken = end.expect("this problem does not go to a network") - start;
        println!("[{taken:.3}, {:.5}]", solution.cost);
        if solution.iterations < max_iterations || solution.cost <= enough.parse().unwrap() {
            break;
        }
    }
}
