//! Public tables as they were found, and as they might be saved again.

use crate::{assert_mentions, design, resave::resavings};
use wasserflow::monitor::Silent;
use wasserflow::regression::Settings;

fn read(file: &str) -> Vec<u8> {
    let folder = std::env::var("TABLES").expect("TABLES names the folder of public tables");
    std::fs::read(format!("{folder}/{file}")).unwrap()
}

/// Fits the file, and checks that each re-saving gives the same design. Returns the rows used,
/// the rows left out, the predictors, and the sum of the response.
fn check(file: &str, separator: char, settings: &Settings) -> (usize, usize, usize, f64) {
    let text = String::from_utf8(read(file)).unwrap();
    let found = design(&text, settings).unwrap();
    let cells = |line: &str| {
        line.split(separator)
            .map(|cell| cell.trim_matches(['"', '\u{FEFF}']).to_owned())
            .collect()
    };
    let mut rows: Vec<Vec<String>> = text.split(['\r', '\n']).map(cells).collect();
    rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
    for (name, bytes) in resavings(&rows) {
        let again = design(bytes, settings).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(again.encoding().names(), found.encoding().names(), "{name}");
        assert!(
            again.predictors() == found.predictors() && again.response() == found.response(),
            "{name}"
        );
    }
    let fit = found.fit(&mut Silent).unwrap();
    assert!(fit.trusted());
    let total = found.response().iter().sum::<f64>().round();
    (
        fit.record().rows_used,
        fit.record().rows_dropped,
        fit.coefficients().len(),
        total,
    )
}

// The expected figures are from pandas.

#[test]
#[ignore = "needs the public tables that TABLES names"]
fn wine_quality() {
    assert_eq!(
        check("winequality-red.csv", ';', &Settings::new("quality")),
        (1599, 0, 11, 9012.0)
    );
}

#[test]
#[ignore = "needs the public tables that TABLES names"]
fn student_performance() {
    assert_eq!(
        check("student-mat.csv", ';', &Settings::new("G3")),
        (395, 0, 41, 4114.0)
    );
}

#[test]
#[ignore = "needs the public tables that TABLES names"]
fn air_quality() {
    let (file, mut settings) = ("AirQualityUCI-resaved.csv", Settings::new("C6H6(GT)"));
    let bytes = read(file);
    let undated = Settings {
        drop: vec!["Date,Time".into()],
        ..settings.clone()
    };
    assert_mentions(design(&bytes, &undated).unwrap_err(), &["--na -200"]);
    settings.table.missing = vec!["-200".into()];
    assert_mentions(
        design(&bytes, &settings).unwrap_err(),
        &["--drop 'Date,Time,NMHC(GT)'"],
    );
    settings.drop = vec!["Date,Time,NMHC(GT)".into()];
    assert_eq!(check(file, ',', &settings), (6941, 2416, 11, 73259.0));
}
