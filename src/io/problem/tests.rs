//! Each form of a density, read from a file and held to its closed form.

use super::{Document, Error, Scope, Space};
use crate::compute::density::Density;
use std::f64::consts::{PI, TAU};

/// Fails on NaN, and on a gap over `tolerance` times the larger of 1 and the expected size.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (a, b) in found.iter().zip(expected) {
        let close = (a - b).abs() <= tolerance * b.abs().max(1.0);
        assert!(close, "{what}: {a} is not {b}");
    }
}

#[track_caller]
fn assert_says(message: impl ToString, part: &str) {
    let message = message.to_string();
    assert!(message.contains(part), "{part:?} is not in: {message}");
}

fn read_in(name: &str, dim: usize, support: &[[f64; 2]], form: &str) -> Result<Density, Error> {
    let (text, names) = (
        format!("initial = {{ {form} }}"),
        (1..=dim).map(|k| format!("x{k}")),
    );
    let (document, names) = (Document::parse(&text, name)?, Vec::from_iter(names));
    let table = document.root().table(&["initial"])?.require("initial")?;
    let space = Space {
        names: &names,
        support,
        admits_points: true,
    };
    Ok(Scope::new(&names)
        .density(&table.table(&Scope::DENSITY)?, space)?
        .0)
}

fn read(dim: usize, form: &str) -> Density {
    read_in("p.toml", dim, &[], form).unwrap_or_else(|fault| panic!("{fault}"))
}

fn at(density: &Density, point: &[f64]) -> (f64, Vec<f64>) {
    let (mut value, mut score) = ([0.0], vec![0.0; point.len()]);
    density.log_density(point, &mut value, &mut score);
    (value[0], score)
}

/// Both the stated moments and those of the draws must be these.
#[track_caller]
fn assert_moments(density: &Density, mean: &[f64], covariance: &[f64], tolerance: f64) {
    let drawn = Density::samples(density.draw(8192, 1), density.dim()).unwrap();
    for moments in [density.moments(), drawn.moments()] {
        assert_close(&moments.mean, mean, tolerance, "mean");
        assert_close(&moments.covariance, covariance, tolerance, "covariance");
    }
}

const PAIR: &str = "mixture = [{ share = 3, mean = -1, variance = 0.1 }, \
    { share = 7, mean = 2, variance = 0.2 }]";

#[test]
fn a_mixture_has_its_moments_density_and_score() {
    let density = read(1, PAIR);
    assert_moments(&density, &[1.1], &[0.17 + 0.21 * 9.0], 2e-3);
    let part =
        |x: f64, mean: f64, v: f64| (-(x - mean).powi(2) / (2.0 * v)).exp() / (TAU * v).sqrt();
    let exact = |x| (0.3 * part(x, -1.0, 0.1) + 0.7 * part(x, 2.0, 0.2)).ln();
    let (value, score) = at(&density, &[0.3]);
    let slope = (exact(0.3 + 1e-6) - exact(0.3 - 1e-6)) / 2e-6;
    assert_close(
        &[value, score[0]],
        &[exact(0.3), slope],
        1e-7,
        "log density",
    );
}

#[test]
fn a_point_has_draws_and_no_density() {
    let point = read(2, "mean = [1, 2], variance = 0");
    assert_eq!(point.draw(2, 0), [1.0, 2.0, 1.0, 2.0]);
    assert_says(point.smoothed().unwrap_err(), "no density");
}

#[test]
fn a_formula_is_normalised_wherever_its_mass_lies() {
    let far = read(1, "log_density = '7 - (x1 - 5000)^2/0.0002'");
    let peak = -0.5 * (TAU * 1e-4).ln();
    assert_close(&[at(&far, &[5000.0]).0], &[peak], 1e-6, "narrow and far");
    let gamma = read(1, "log_density = '2*log(x1) - x1'");
    assert_moments(&gamma, &[3.0], &[3.0], 3e-3);
    assert_eq!(at(&gamma, &[-1.0]).0, f64::NEG_INFINITY);
    let banana = read(2, "log_density = '-x1^2/2 - 2*(x2 - x1^2/2)^2'");
    assert_close(&[at(&banana, &[0.0; 2]).0], &[-PI.ln()], 1e-5, "banana");
    assert_moments(&banana, &[0.0, 0.5], &[1.0, 0.0, 0.0, 0.75], 0.01);
    let flat = read_in("p.toml", 1, &[[1.0, 5.0]], "log_density = 0").unwrap();
    assert_close(&[at(&flat, &[2.0]).0], &[-(4f64.ln())], 1e-9, "uniform");
}

#[test]
fn a_formula_in_many_variables_is_normalised() {
    let terms = |term: &dyn Fn(usize) -> String, count| {
        let terms: Vec<_> = (1..=count).map(term).collect();
        format!("log_density = '-x1^2/2 - {}'", terms.join(" - "))
    };
    let apart = read(100, &terms(&|k| format!("x{}^2/2", k + 1), 99));
    let peak = -50.0 * TAU.ln();
    assert_close(&[at(&apart, &[0.0; 100]).0], &[peak], 1e-7, "independent");
    // A random walk, whose covariance is the lesser of the two step numbers.
    let walk = read(6, &terms(&|k| format!("(x{} - x{k})^2/2", k + 1), 5));
    let gap = at(&walk, &[0.0; 6]).0 + 3.0 * TAU.ln();
    assert!(gap.abs() < 0.1 && walk.normalising_error() < 0.2, "{gap}");
    let covariance = Vec::from_iter((0..36).map(|at| (1 + (at / 6).min(at % 6)) as f64));
    assert_moments(&walk, &[0.0; 6], &covariance, 0.12);
}

#[test]
fn samples_are_found_beside_the_file_and_smoothed() {
    let (folder, truth) = (tempfile::tempdir().unwrap(), read(1, PAIR));
    let rows = truth.draw(1000, 2);
    let lines: String = rows.iter().map(|x| format!("{x},1\n")).collect();
    std::fs::write(
        folder.path().join("cloud.csv"),
        format!("x1,other\n{lines}"),
    )
    .unwrap();
    let name = folder.path().join("p.toml").display().to_string();
    let density = read_in(&name, 1, &[], "samples = 'cloud.csv'").unwrap();
    assert_eq!(density.rows(), Some(&rows[..]));
    let (smooth, note) = density.smoothed().unwrap();
    assert_says(note.unwrap(), "a mixture of 2 Gaussians");
    for x in [-1.0, 1.5, 2.0] {
        assert_close(&[at(&smooth, &[x]).0], &[at(&truth, &[x]).0], 0.03, "fit");
    }
}

#[test]
fn what_is_no_density_is_refused() {
    for (dim, form, says) in [
        (1, "log_density = 'x1'", "fall away"),
        (1, "log_density = 0", "fall away"),
        (2, "log_density = '-(x1 - x2)^2'", "fall away"),
        (1, "log_density = 'log(-1 - x1^2)'", "finite"),
        (1, "log_density = '-x1^2*t'", "not t"),
        (1, "mean = 0, variance = 1, log_density = 0", "only one"),
        (1, "mixture = []", "a list of 1 to"),
        (
            1,
            "mixture = [{ share = 0, mean = 0, variance = 1 }]",
            "above zero",
        ),
        (2, "mean = 0, covariance = [[1, 2], [2, 1]]", "definite"),
        (1, "samples = 'absent.csv'", "absent.csv"),
    ] {
        assert_says(read_in("p.toml", dim, &[], form).unwrap_err(), says);
    }
}
