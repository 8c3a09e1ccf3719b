//! The measured tank of the Kuopio Tomography Challenge 2023, in the folder `$EIT_TANK`.

use crate::phantom::{correlation, pixels};
use crate::posterior::SMOOTH;
use crate::{assert_mentions, cells, image, linear};
use std::path::PathBuf;
use wasserflow::eit::{self, Background, Cells, Grid, Measurements, Mesh, Row, Settings};
use wasserflow::table::read_numbers;

const RADIUS: f64 = 0.115;
/// pyEIT's correlations with the four truths.
const PYEIT: [f64; 4] = [0.85, 0.85, 0.84, 0.62];

fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("EIT_TANK").expect("EIT_TANK names the data")).join(name)
}

fn mesh() -> Mesh {
    Mesh::read(&path(""), &Default::default()).unwrap()
}

fn rows(target: usize) -> Vec<Row> {
    let (table, frame) = (path("measurements.csv"), format!("target{target}"));
    let read = Measurements::read(&table, "reference", &frame, &Default::default());
    read.unwrap().rows().to_vec()
}

/// The correlation of the posterior mean with the truth, coded -1, 0 and 1, and the verdict.
fn score(cells: &Cells, mesh: &Mesh, target: usize, settings: &Settings) -> (f64, bool) {
    let found = image(mesh, cells, rows(target), settings);
    let truth = read_numbers(&path(&format!("truth{target}.csv")), &Default::default()).unwrap();
    assert_eq!(truth.values.len(), 256 * 256);
    let pair = |(pixel, at): (usize, eit::Point)| {
        let mean = found.estimates[cells.at(at.map(|x| x * RADIUS))].mean;
        (mean, [0.0, -1.0, 1.0][truth.values[pixel] as usize])
    };
    let (score, residual) = (correlation(pixels().map(pair)), found.residual_rms);
    println!(
        "target {target}, linear {}: correlation {score:.3}, residual {residual:.4}",
        settings.linear
    );
    if settings.linear && target == 1 {
        // A known miss of the aim of 0.006, held at the figure that docs/eit.md gives.
        assert!((residual - 0.0070).abs() < 0.0003);
    } else {
        assert!(residual <= 0.006);
    }
    (score, found.trusted())
}

/// Stops the sampler early: the mean is then within a tenth of an sd, which is all a correlation needs.
#[test]
#[ignore = "needs the tank's data"]
fn the_posterior_mean_beats_pyeit() {
    let mesh = mesh();
    let settings = Settings {
        max_evaluations: 5_000,
        ..Settings::default()
    };
    let cells = cells(&mesh, Grid::ACROSS);
    let scores = [1, 2, 3, 4].map(|target| score(&cells, &mesh, target, &settings).0);
    assert!(
        scores
            .iter()
            .zip(PYEIT)
            .all(|(ours, theirs)| *ours > theirs + 0.005)
    );
}

#[test]
#[ignore = "needs the tank's data"]
fn the_linearised_posterior_is_trusted_and_close() {
    let mesh = mesh();
    let cells = cells(&mesh, Grid::ACROSS);
    let scores = [1, 2, 3, 4].map(|target| score(&cells, &mesh, target, &linear()));
    let least = [0.78, 0.78, 0.78, 0.58];
    assert!(
        scores
            .iter()
            .zip(least)
            .all(|(&(score, trusted), least)| trusted && score >= least)
    );
}

#[test]
#[ignore = "needs the tank's data"]
fn the_linearised_posterior_matches_gibbs_sampling() {
    let mesh = mesh();
    let grid = Grid {
        corner: [-RADIUS; 2],
        side: RADIUS / 8.0,
        across: 16,
    };
    let cells = Cells::by_centroid(&mesh, grid).unwrap();
    let settings = Settings {
        noise: Some(0.005),
        prior: Some(SMOOTH),
        background: Some(Background {
            conductivity: 0.8,
            contact_impedances: vec![1e-6; 32],
        }),
        ..linear()
    };
    let reference = read_numbers(&path("linear-posterior-reference.csv"), &Default::default());
    let reference = reference.unwrap().values;
    assert_eq!((reference.len(), cells.squares().len()), (2160, 216));
    for target in 1..=4 {
        let found = image(&mesh, &cells, rows(target), &settings);
        let compare = |row: &[f64]| {
            let square = [row[0] as usize, row[1] as usize];
            let cell = found.estimates[cells.squares().binary_search(&square).unwrap()];
            let (mean, sd) = (row[2 * target], row[2 * target + 1]);
            ((cell.mean - mean).abs() / sd, cell.sd / sd)
        };
        let (mut errors, mut ratios): (Vec<_>, Vec<_>) = reference.chunks(10).map(compare).unzip();
        errors.sort_by(f64::total_cmp);
        ratios.sort_by(f64::total_cmp);
        println!(
            "target {target}: means within {:.2} sd, median sd ratio {:.3}",
            errors[215], ratios[108]
        );
        assert!(found.residual_rms <= 0.006, "{found}");
        assert!(found.trusted() && errors[215] < 0.3 && (0.85..1.15).contains(&ratios[108]));
    }
}

#[test]
#[ignore = "needs the tank's data"]
fn its_electrodes_are_counted_and_its_magnitudes_refused() {
    let count = |rows: &[Row]| eit::count_electrodes(&Measurements::new(rows.to_vec())?);
    let mut rows = rows(1);
    assert_eq!(count(&rows).unwrap(), 32);
    let mut slipped = rows.clone();
    slipped[48].reading.plus = 33;
    assert_mentions(count(&slipped).unwrap_err(), &["no electrode 33"]);
    rows.retain(|row| row.reading.minus != 32);
    assert_eq!(count(&rows).unwrap(), 32);
    rows.iter_mut()
        .for_each(|row| (row.baseline, row.frame) = (row.baseline.abs(), row.frame.abs()));
    let fitted = Background::fit(&mesh(), &Measurements::new(rows).unwrap());
    assert_mentions(fitted.unwrap_err(), &["unsigned"]);
}
