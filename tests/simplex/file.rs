//! Problem files.

use crate::within;
use wasserflow::simplex::{Error, ProblemFile};

fn parse(keys: &str) -> Result<ProblemFile, wasserflow::problem::Error> {
    ProblemFile::parse(&format!("noise = 0.1\nt_end = 1\n{keys}"), "p.toml")
}

#[test]
fn every_way_to_write_the_rates_gives_one_chain() -> Result<(), Error> {
    let plain = parse("rates = [[0, 2, 0], [1, 0, 1], [0, 2, 0]]").unwrap();
    within(1e-15, &plain.problem.initial, &[0.25, 0.5, 0.25]);
    for keys in [
        "rates = [[-2, 2, 0], [1, -2, 1], [0, 2, -2]]",
        "states = 3\nrates = [[0, 'k', 0], [1, 0, 1], [0, 'k', 0]]\nparameters = { k = 2 }",
        "states = ['a', 'mean', 'c']\n[rates]\na.mean = 2\nmean = { a = 1, c = 1 }\nc.mean = 2",
    ] {
        let file = parse(keys).unwrap_or_else(|fault| panic!("{fault}"));
        file.problem.check()?;
        assert_eq!(file.problem.chain, plain.problem.chain);
    }
    Ok(())
}

#[test]
fn a_faulty_file_is_refused_with_the_reason() {
    let pair = "rates = [[0, 1], [1, 0]]";
    for (keys, reason) in [
        (
            "rates = [[0, 2, 1], [1, 0, 2], [2, 1, 0]]",
            "not reversible: round a cycle through p2 and p3",
        ),
        (
            "states = ['on', 'off']\nrates = [[0, 0], [1, 0]]",
            "not reversible: there is a rate from off to on",
        ),
        (
            "rates = [[0, 1, 0], [1, 0, 0], [0, 0, 0]]",
            "not connected: no path leads from p1 to p3",
        ),
        (
            "rates = [[0, -1], [1, 0]]",
            "from p1 to p2 must not be negative",
        ),
        ("rates = [[-1, 3], [1, -3]]", "transpose"),
        (
            "rates = [[0.9, 0.1], [0.5, 0.5]]",
            "rates, not probabilities",
        ),
        ("rates = [[0, 1], [1]]", "expected a list of 2"),
        ("rates = []", "2 to 256 states"),
        ("states = 100000\nrates = {}", "from 2 to 256"),
        ("rates = { a = { b = 1 } }", "list the names in states"),
        (
            &format!("{pair}\ninitial = [1.1, -0.1]"),
            "p2 must not be negative",
        ),
        (&format!("{pair}\ninitial = [1, 2]"), "sum to 3"),
        (&format!("{pair}\nmean = 'harmonic'"), "\"geometric\""),
        (
            &format!("{pair}\nfree_energy = 'kl*t'"),
            "cannot use the time",
        ),
        (
            &format!("{pair}\n[parameters]\nfree_energy = 0"),
            "move it above [parameters]",
        ),
    ] {
        let message = parse(keys).unwrap_err().to_string();
        assert!(message.contains(reason), "{reason:?} is not in: {message}");
    }
}
