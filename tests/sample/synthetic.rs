//! Random logistic and Poisson tables.

use crate::reference::Regression;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;
use wasserflow::lasso::{Family, Settings};

/// A table whose neighbouring predictors have the given `correlation`, and in which every third
/// predictor contributes to a linear predictor with sd near `signal`. `λ` is left to be inferred.
pub fn table(
    family: Family,
    [rows, columns]: [usize; 2],
    correlation: f64,
    signal: f64,
    seed: u64,
) -> Regression {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let size = signal / (columns.div_ceil(3) as f64).sqrt();
    let (mut predictors, mut response) = (Vec::new(), Vec::new());
    for _ in 0..rows {
        let (mut x, mut eta) = (random.sample::<f64, _>(StandardNormal), 0.3);
        for j in 0..columns {
            x = correlation * x
                + (1.0 - correlation * correlation).sqrt()
                    * random.sample::<f64, _>(StandardNormal);
            eta += [size, 0.0, 0.0, -size, 0.0, 0.0][j % 6] * x;
            predictors.push(j as f64 + (1 + j % 4) as f64 * x);
        }
        response.push(match family {
            Family::Logistic => f64::from(random.random::<f64>() < 1.0 / (1.0 + (-eta).exp())),
            _ => random.sample(Poisson::new(eta.exp()).unwrap()),
        });
    }
    Regression {
        predictors,
        columns,
        response,
        settings: Settings {
            family,
            ..Settings::default()
        },
    }
}
