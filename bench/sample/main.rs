//! Times `lasso::fit` on every reference regression and on tables of 5,000 rows.
//!
//!     cargo bench --bench sample --features nuts-rs -- [NAME...]
//!     cargo bench --bench sample --features nuts-rs -- --fresh FIRST_SEED COUNT
//!
//! With the feature, nuts-rs is timed beside it; `--alone` leaves that out. `--fresh` checks
//! accuracy on random logistic and Poisson tables against long runs of nuts-rs.

#[cfg(feature = "nuts-rs")]
mod fresh;
#[cfg(feature = "nuts-rs")]
mod nuts;
#[path = "../../tests/sample/reference.rs"]
#[allow(dead_code, reason = "shared with the tests")]
mod reference;
#[path = "../../tests/sample/synthetic.rs"]
mod synthetic;

use reference::{Reference, Regression, regression};
use std::time::Instant;
use wasserflow::lasso::Family;

const REFERENCES: [&str; 12] = [
    "diabetes_weak",
    "diabetes_strong",
    "diabetes_sigma",
    "diabetes_sigma_lambda",
    "diabetes64",
    "diabetes64_sigma",
    "diabetes64_sigma_lambda",
    "wide",
    "wide_sigma",
    "wide_sigma_lambda",
    "poisson",
    "breast",
];

/// Seconds that the other sampler takes.
const PEER: Option<fn(&Regression) -> f64> = cfg_select! {
    feature = "nuts-rs" => Some(nuts::seconds),
    _ => None,
};

fn cases() -> Vec<(&'static str, Regression, Option<Reference>)> {
    let mut cases =
        Vec::from(REFERENCES.map(|name| (name, regression(name), Some(Reference::named(name)))));
    for (name, source) in [("poisson_lambda", "poisson"), ("breast_lambda", "breast")] {
        let mut table = regression(source);
        table.settings.lambda = None;
        cases.push((name, table, None));
    }
    cases.push((
        "logistic5000",
        synthetic::table(Family::Logistic, [5_000, 20], 0.5, 1.5, 0),
        None,
    ));
    cases.push((
        "poisson5000",
        synthetic::table(Family::Poisson, [5_000, 20], 0.5, 0.7, 0),
        None,
    ));
    cases
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = arguments
        .iter()
        .map(String::as_str)
        .filter(|word| !word.starts_with("--"))
        .collect();
    #[cfg(feature = "nuts-rs")]
    if arguments.iter().any(|word| word == "--fresh") {
        let number = |at: usize| words[at].parse::<u64>().expect("a whole number");
        return fresh::check(number(0)..number(0) + number(1));
    }
    let mut log_ratios = Vec::<f64>::new();
    println!(
        "{:24} route  evaluations  ms (median of 5)  worst errors",
        ""
    );
    for (name, table, reference) in cases()
        .into_iter()
        .filter(|case| words.is_empty() || words.contains(&case.0))
    {
        let mut worst = [0.0_f64; 3];
        let mut runs = [0, 1, 2, 3, 4].map(|seed| {
            let began = Instant::now();
            let posterior = table.fit(seed).expect("the table is valid").standardized;
            let summary = posterior.summary();
            let seconds = began.elapsed().as_secs_f64();
            assert!(posterior.trusted(), "{name}: {:?}", posterior.distrust);
            if let Some(reference) = &reference {
                assert!(reference.admits(&summary), "{name} misses its reference");
                worst
                    .iter_mut()
                    .zip(reference.errors(&summary))
                    .for_each(|(worst, error)| *worst = worst.max(error));
            }
            (seconds, posterior.route.to_string(), posterior.evaluations)
        });
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (seconds, route, evaluations) = &runs[2];
        let errors = reference.map_or(String::new(), |_| format!("{worst:.3?}"));
        print!(
            "{name:24} {route:5} {evaluations:12} {:9.1}  {errors:22}",
            1e3 * seconds
        );
        if let Some(peer) = PEER.filter(|_| !arguments.iter().any(|word| word == "--alone")) {
            let peer = peer(&table);
            print!("  nuts-rs {:9.1} ms {:7.1}x", 1e3 * peer, peer / seconds);
            log_ratios.push((peer / seconds).ln());
        }
        println!();
    }
    if !log_ratios.is_empty() {
        println!(
            "geometric mean {:.1}x",
            (log_ratios.iter().sum::<f64>() / log_ratios.len() as f64).exp()
        );
    }
}
