//! Accuracy on random tables, against nuts-rs on a plain transcription of the model.

use crate::nuts;
use crate::reference::{Reference, Regression};
use nuts_rs::DiagNutsSettings;
use rand::{RngExt, SeedableRng};
use std::ops::Range;
use wasserflow::lasso::{Family, Fit};
use wasserflow::sample::Summary;

fn problem(seed: u64) -> (String, Regression) {
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut between = |low: f64, high: f64| random.random_range(low.ln()..high.ln()).exp();
    let (family, strongest) = if seed.is_multiple_of(2) {
        (Family::Logistic, 8.0)
    } else {
        (Family::Poisson, 2.0)
    };
    let shape = [between(15.0, 300.0) as usize, between(1.0, 50.0) as usize];
    let (correlation, signal) = (1.0 - between(0.02, 1.0), between(0.2, strongest));
    let mut table = crate::synthetic::table(family, shape, correlation, signal, seed);
    table.settings.lambda = seed.is_multiple_of(3).then(|| between(0.3, 20.0));
    let lambda = table
        .settings
        .lambda
        .map_or("inferred".into(), |lambda| format!("{lambda:.1}"));
    (
        format!(
            "{seed} {family} {shape:?} correlation {correlation:.2} signal {signal:.1} lambda {lambda}"
        ),
        table,
    )
}

/// Samples the intercept, `λ^power β` and `log(λ - floor)`. The last marginal is that of the
/// intercept in the table's units.
fn reference(table: &Regression, fit: &Fit, power: f64) -> (Reference, usize) {
    let floor = fit.lambda_floor.unwrap_or(0.0);
    let (x, p, given) = (table.standardized(), table.columns, table.settings.lambda);
    let d = p + 1 + usize::from(given.is_none());
    let lambda_at = |point: &[f64]| given.unwrap_or_else(|| floor + point[p + 1].exp());
    let potential = |point: &[f64], gradient: &mut [f64]| {
        let (lambda, u) = (lambda_at(point), &point[1..=p]);
        let (scale, mut value, mut along) = (lambda.powf(-power), 0.0, 0.0);
        gradient.fill(0.0);
        for (row, y) in x.chunks(p).zip(&table.response) {
            let effect = scale * row.iter().zip(u).map(|(x, u)| x * u).sum::<f64>();
            let eta = point[0] + effect;
            let odds = eta.exp();
            let (cumulant, mean) = match table.settings.family {
                Family::Logistic if eta > 40.0 => (eta, 1.0),
                Family::Logistic => ((1.0 + odds).ln(), odds / (1.0 + odds)),
                _ => (odds, odds),
            };
            value += cumulant - y * eta;
            along += (mean - y) * effect;
            gradient[0] += mean - y;
            gradient[1..]
                .iter_mut()
                .zip(row)
                .for_each(|(g, x)| *g += (mean - y) * scale * x);
        }
        let penalty = lambda * scale * u.iter().map(|u| u.abs()).sum::<f64>();
        gradient[1..]
            .iter_mut()
            .zip(u)
            .for_each(|(g, u)| *g += (lambda * scale).copysign(*u));
        if given.is_none() {
            value += 0.1 * lambda - point[p + 1] - p as f64 * (lambda * scale).ln();
            gradient[p + 1] = (lambda - floor)
                * (0.1 + ((1.0 - power) * (penalty - p as f64) - power * along) / lambda)
                - 1.0;
        }
        value + penalty
    };
    let mut settings = DiagNutsSettings {
        num_tune: 1_000,
        ..Default::default()
    };
    settings.adapt_options.step_size_settings.target_accept = 0.9;
    let run = nuts::run(settings, d, Box::new(potential), 0, 30_000, 20.0);
    let mut draws = f64::INFINITY;
    let marginal = |j: usize| {
        let quantity = |point: &Vec<f64>| match j {
            0 => point[0],
            _ if j <= p => point[j] * lambda_at(point).powf(-power),
            _ if j < d => lambda_at(point),
            _ => {
                point[0]
                    - lambda_at(point).powf(-power)
                        * (0..p)
                            .map(|k| point[k + 1] * fit.means[k] / fit.sds[k])
                            .sum::<f64>()
            }
        };
        let mut values: Vec<f64> = run.draws.iter().map(quantity).collect();
        let summary = Summary::of(&mut values.clone());
        draws = draws.min(nuts::effective_size(&values));
        // Heavy tails make the sd the less certain of the two.
        values
            .iter_mut()
            .for_each(|x| *x = ((*x - summary.mean) / summary.sd).powi(2));
        draws =
            draws.min(4.0 * nuts::effective_size(&values) / Summary::of(&mut values).sd.powi(2));
        summary
    };
    let marginals = (0..=d).map(marginal).collect();
    (Reference { marginals, draws }, run.diverged)
}

pub fn check(seeds: Range<u64>) {
    let (mut right, mut untrusted, mut wrong) = (0, 0, 0);
    for (name, table) in seeds.map(problem) {
        let fit = match table.fit(0) {
            Ok(fit) if fit.standardized.trusted() => fit,
            refused => {
                println!("{name}: {:?}", refused.map(|fit| fit.standardized.distrust));
                untrusted += 1;
                continue;
            }
        };
        let (posterior, mut summary) = (&fit.standardized, fit.standardized.summary());
        summary.push(fit.table_units().summary()[0]);
        let power = match table.response.len() / table.columns {
            0..2 => 0.9,
            2..20 => 0.5,
            _ => 0.1,
        };
        let (reference, diverged) = reference(&table, &fit, power);
        let good = reference.admits(&summary);
        *if good { &mut right } else { &mut wrong } += 1;
        println!(
            "{name}: {} {}, floor {:?}, errors {:.3?} against {:.0} draws ({diverged} diverged){}",
            posterior.route,
            posterior.evaluations,
            fit.lambda_floor,
            reference.errors(&summary),
            reference.draws,
            if good { "" } else { " WRONG" },
        );
    }
    println!("{right} right, {untrusted} refused or untrusted, {wrong} wrong and trusted");
    assert_eq!(wrong, 0);
}
