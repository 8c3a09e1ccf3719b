//! Five models of stan-dev/posteriordb. `POSTERIORDB` names a folder with their data as JSON
//! and `reference.csv`, the summaries of their 10,000 reference draws.

use crate::reference::{Reference, json, numbers};
use crate::targets::{pointwise, right};
use serde_json::Value;
use std::path::PathBuf;
use wasserflow::sample::{Summary, Target};

fn load(name: &str) -> (Value, Reference) {
    let folder = PathBuf::from(std::env::var_os("POSTERIORDB").expect("POSTERIORDB is not set"));
    let table = std::fs::read_to_string(folder.join("reference.csv")).unwrap();
    let marginal = |line: &str| {
        let cells: Vec<f64> = line
            .split(',')
            .skip(2)
            .map(|cell| cell.parse().unwrap())
            .collect();
        Summary {
            mean: cells[0],
            sd: cells[1],
            q05: cells[2],
            q50: cells[3],
            q95: cells[4],
        }
    };
    let marginals: Vec<Summary> = table
        .lines()
        .filter(|line| line.starts_with(name))
        .map(marginal)
        .collect();
    assert!(!marginals.is_empty());
    (
        json(&folder.join(format!("{name}.json"))),
        Reference {
            marginals,
            draws: 10_000.0,
        },
    )
}

/// `y ~ N(columns · b, σ)` in `b` and `log σ`. `prior` takes `b` and `σ`, and adds its gradient
/// in `b` and `log σ`.
fn linear(
    columns: Vec<Vec<f64>>,
    y: Vec<f64>,
    prior: impl Fn(&[f64], f64, &mut [f64]) -> f64 + 'static,
) -> impl Target {
    let p = columns.len();
    let target = pointwise(vec![0.0; p + 1], move |x, gradient| {
        let (sigma, freedom) = (x[p].exp(), y.len() as f64 - 1.0);
        let mut misfit = 0.0;
        for (i, y) in y.iter().enumerate() {
            let z = ((0..p).map(|j| columns[j][i] * x[j]).sum::<f64>() - y) / sigma;
            (0..p).for_each(|j| gradient[j] += z / sigma * columns[j][i]);
            misfit += z * z;
        }
        gradient[p] = freedom - misfit;
        0.5 * misfit + freedom * x[p] + prior(&x[..p], sigma, gradient)
    });
    target.reporting(p + 1, move |points, quantities| {
        quantities.copy_from_slice(points);
        quantities
            .chunks_mut(p + 1)
            .for_each(|row| row[p] = row[p].exp());
        Ok(())
    })
}

fn normal(x: f64, mean: f64, sd: f64, slope: &mut f64) -> f64 {
    *slope += (x - mean) / (sd * sd);
    0.5 * ((x - mean) / sd).powi(2)
}

/// The slope is in `log x`.
fn half_cauchy(x: f64, scale: f64, slope: &mut f64) -> f64 {
    *slope += 2.0 * x * x / (scale * scale + x * x);
    (x / scale).powi(2).ln_1p()
}

#[test]
#[ignore = "needs the posteriordb data"]
fn mesquite() {
    let (data, reference) = load("mesquite");
    let log = |key: &str| {
        numbers(&data[key])
            .into_iter()
            .map(f64::ln)
            .collect::<Vec<_>>()
    };
    let mut columns = vec![vec![1.0; 46]];
    columns.extend(["diam1", "diam2", "canopy_height", "total_height", "density"].map(log));
    columns.push(numbers(&data["group"]));
    right(
        "mesquite",
        &mut linear(columns, log("weight"), |_, _, _| 0.0),
        &reference,
    );
}

#[test]
#[ignore = "needs the posteriordb data"]
fn sblrc() {
    let (data, reference) = load("sblrc");
    let rows: Vec<Vec<f64>> = data["X"].as_array().unwrap().iter().map(numbers).collect();
    let columns = (0..5)
        .map(|j| rows.iter().map(|row| row[j]).collect())
        .collect();
    let mut target = linear(columns, numbers(&data["y"]), |b, sigma, gradient| {
        gradient[5] += sigma * sigma / 100.0;
        sigma * sigma / 200.0
            + (0..5)
                .map(|j| normal(b[j], 0.0, 10.0, &mut gradient[j]))
                .sum::<f64>()
    });
    right("sblrc", &mut target, &reference);
}

#[test]
#[ignore = "needs the posteriordb data"]
fn kidiq() {
    let (data, reference) = load("kidiq");
    let columns = vec![
        vec![1.0; 434],
        numbers(&data["mom_hs"]),
        numbers(&data["mom_iq"]),
    ];
    let mut target = linear(
        columns,
        numbers(&data["kid_score"]),
        |_, sigma, gradient| half_cauchy(sigma, 2.5, &mut gradient[3]),
    );
    right("kidiq", &mut target, &reference);
}

#[test]
#[ignore = "needs the posteriordb data"]
fn kilpisjarvi() {
    let (data, reference) = load("kilpisjarvi_mod");
    let prior = ["pmualpha", "psalpha", "pmubeta", "psbeta"].map(|key| data[key].as_f64().unwrap());
    let columns = vec![vec![1.0; 62], numbers(&data["x"])];
    let mut target = linear(columns, numbers(&data["y"]), move |b, _, gradient| {
        (0..2)
            .map(|j| normal(b[j], prior[2 * j], prior[2 * j + 1], &mut gradient[j]))
            .sum()
    });
    right("kilpisjarvi", &mut target, &reference);
}

#[test]
#[ignore = "needs the posteriordb data"]
fn eight_schools() {
    let (data, reference) = load("eight_schools");
    let (y, sigma) = (numbers(&data["y"]), numbers(&data["sigma"]));
    let target = pointwise(vec![0.0; 10], |x, gradient| {
        let (mu, tau) = (x[8], x[9].exp());
        gradient[9] = -1.0;
        let mut value =
            normal(mu, 0.0, 5.0, &mut gradient[8]) + half_cauchy(tau, 5.0, &mut gradient[9]) - x[9];
        for j in 0..8 {
            let mut slope = 0.0;
            value += normal(x[j], 0.0, 1.0, &mut gradient[j])
                + normal(mu + tau * x[j], y[j], sigma[j], &mut slope);
            gradient[j] += slope * tau;
            gradient[8] += slope;
            gradient[9] += slope * tau * x[j];
        }
        value
    });
    let mut target = target.reporting(10, |points, quantities| {
        for (x, row) in points.chunks(10).zip(quantities.chunks_mut(10)) {
            (row[8], row[9]) = (x[8], x[9].exp());
            (0..8).for_each(|j| row[j] = row[8] + row[9] * x[j]);
        }
        Ok(())
    });
    right("eight_schools", &mut target, &reference);
}
