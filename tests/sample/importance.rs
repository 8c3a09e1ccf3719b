//! An oracle for small logistic and Poisson tables: draws from the prior, weighted by the likelihood.

use crate::reference::{Reference, Regression};
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;
use wasserflow::lasso::Family;
use wasserflow::sample::Summary;

/// The posterior of the intercept, the coefficients and `λ`, whose prior begins at `floor`.
pub fn posterior(table: &Regression, floor: f64, draws: usize) -> Reference {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(99);
    let x = table.standardized();
    let mut weighted = Vec::new();
    for _ in 0..draws {
        // Proposals favour small λ and widen the intercept with it, which covers the tails.
        let rate = if random.random() { 0.1 } else { 1.0 };
        let excess = random.sample::<f64, _>(Exp1) / rate;
        let lambda = floor + excess;
        let spread = 0.6 + 2.0 / lambda;
        let mut laplace =
            |scale: f64| scale * (random.sample::<f64, _>(Exp1) - random.sample::<f64, _>(Exp1));
        let mut draw = vec![laplace(spread)];
        draw.extend((0..table.columns).map(|_| laplace(1.0 / lambda)));
        draw.push(lambda);
        let mut log_weight =
            spread.ln() + draw[0].abs() / spread - (0.1 + (-0.9 * excess).exp()).ln();
        for (row, y) in x.chunks(table.columns).zip(&table.response) {
            let eta = draw[0] + row.iter().zip(&draw[1..]).map(|(x, b)| x * b).sum::<f64>();
            log_weight += y * eta
                - if table.settings.family == Family::Logistic {
                    eta.max(0.0) + (-eta.abs()).exp().ln_1p()
                } else {
                    eta.exp()
                };
        }
        weighted.push((log_weight, draw));
    }
    let top = weighted.iter().map(|pair| pair.0).fold(f64::MIN, f64::max);
    weighted.retain(|pair| pair.0 > top - 15.0);
    summarize(weighted)
}

/// The marginals of draws, each of which comes after the logarithm of its weight.
pub fn summarize(mut weighted: Vec<(f64, Vec<f64>)>) -> Reference {
    let top = weighted.iter().map(|pair| pair.0).fold(f64::MIN, f64::max);
    let total: f64 = weighted.iter().map(|pair| (pair.0 - top).exp()).sum();
    weighted
        .iter_mut()
        .for_each(|pair| pair.0 = (pair.0 - top).exp() / total);

    let marginal = |j: usize| {
        let mut values: Vec<(f64, f64)> = weighted
            .iter()
            .map(|(weight, draw)| (*weight, draw[j]))
            .collect();
        values.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
        let mean: f64 = values.iter().map(|(w, x)| w * x).sum();
        let sd = values
            .iter()
            .map(|(w, x)| w * (x - mean).powi(2))
            .sum::<f64>()
            .sqrt();
        let [q05, q50, q95] = [0.05, 0.5, 0.95].map(|mut level| {
            let reached = values.iter().find(|(weight, _)| {
                level -= weight;
                level <= 0.0
            });
            reached.unwrap().1
        });
        Summary {
            mean,
            sd,
            q05,
            q50,
            q95,
        }
    };
    let draws = weighted
        .iter()
        .map(|pair| pair.0 * pair.0)
        .sum::<f64>()
        .recip();
    assert!(
        draws > 5_000.0,
        "the oracle has only {draws} effective draws"
    );
    Reference {
        marginals: (0..weighted[0].1.len()).map(marginal).collect(),
        draws,
    }
}
