//! Reference posteriors, and the accuracy that draws must have.

use serde_json::Value;
use std::path::{Path, PathBuf};
use wasserflow::lasso::{self, Family, Fit};
use wasserflow::monitor::Silent;
use wasserflow::sample::Summary;

/// A table and a model for it.
#[derive(Clone)]
pub struct Regression {
    pub predictors: Vec<f64>,
    pub columns: usize,
    pub response: Vec<f64>,
    pub settings: lasso::Settings,
}

impl Regression {
    pub fn fit(&self, seed: u64) -> Result<Fit, lasso::Error> {
        let mut settings = self.settings;
        settings.sampler.seed = seed;
        lasso::fit(
            &self.predictors,
            self.columns,
            &self.response,
            &settings,
            &mut Silent,
        )
    }

    /// The predictors, centred and divided by their population sds.
    pub fn standardized(&self) -> Vec<f64> {
        let (mut x, n) = (self.predictors.clone(), self.response.len() as f64);
        for j in 0..self.columns {
            let column = || self.predictors.iter().skip(j).step_by(self.columns);
            let mean = column().sum::<f64>() / n;
            let sd = (column().map(|x| (x - mean).powi(2)).sum::<f64>() / n).sqrt();
            x.iter_mut()
                .skip(j)
                .step_by(self.columns)
                .for_each(|x| *x = (*x - mean) / sd);
        }
        x
    }
}

/// Marginals known from elsewhere.
pub struct Reference {
    pub marginals: Vec<Summary>,
    /// The least effective number of draws behind them; infinite for a closed form.
    pub draws: f64,
}

fn path(file: &str) -> PathBuf {
    let folder = if file == "diabetes.csv" {
        "examples"
    } else {
        "tests/posteriors"
    };
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(folder)
        .join(file)
}

pub fn json(path: &Path) -> Value {
    let text = std::fs::read_to_string(path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    serde_json::from_str(&text).unwrap()
}

pub fn numbers(list: &Value) -> Vec<f64> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|x| x.as_f64().unwrap())
        .collect()
}

/// The regression of `tests/posteriors/NAME.json`.
pub fn regression(name: &str) -> Regression {
    let model = &json(&path(&format!("{name}.json")))["model"];
    let text = std::fs::read_to_string(path(model["data"].as_str().unwrap())).unwrap();
    let (mut predictors, mut response) = (Vec::new(), Vec::new());
    for line in text.lines().skip(1) {
        predictors.extend(line.split(',').map(|cell| cell.parse::<f64>().unwrap()));
        response.extend(predictors.pop());
    }
    let family = match model["likelihood"].as_str().unwrap() {
        text if text.contains("Bernoulli") => Family::Logistic,
        text if text.contains("Poisson") => Family::Poisson,
        _ => Family::Gaussian,
    };
    let settings = lasso::Settings {
        family,
        lambda: model["lambda"].as_f64(),
        sigma: model["sigma"].as_f64(),
        ..Default::default()
    };
    Regression {
        columns: predictors.len() / response.len(),
        predictors,
        response,
        settings,
    }
}

impl Reference {
    /// The marginals of `tests/posteriors/NAME.json`.
    pub fn named(name: &str) -> Self {
        let file = json(&path(&format!("{name}.json")));
        let [mean, sd, q05, q50, q95] =
            ["mean", "sd", "q05", "q50", "q95"].map(|key| numbers(&file[key]));
        let marginal = |j: usize| Summary {
            mean: mean[j],
            sd: sd[j],
            q05: q05[j],
            q50: q50[j],
            q95: q95[j],
        };
        Self {
            marginals: (0..mean.len()).map(marginal).collect(),
            draws: file["min_ess"].as_f64().unwrap_or(f64::INFINITY),
        }
    }

    /// The largest errors in means, sds and tail quantiles, in reference sds; NaN counts as
    /// infinite. Gaussian references leave out the intercept, so the last entries are compared.
    pub fn errors(&self, summary: &[Summary]) -> [f64; 3] {
        let extra = summary.len() - self.marginals.len();
        assert!(extra <= 1);
        let mut worst = [0.0_f64; 3];
        for (got, want) in summary[extra..].iter().zip(&self.marginals) {
            for (k, error) in [
                (0, got.mean - want.mean),
                (1, got.sd - want.sd),
                (2, got.q05 - want.q05),
                (2, got.q95 - want.q95),
            ] {
                let error = error.abs() / want.sd;
                worst[k] = if error.is_nan() {
                    f64::INFINITY
                } else {
                    worst[k].max(error)
                };
            }
        }
        worst
    }

    /// Whether the errors are within 0.05, 0.05 and 0.15, plus two standard errors of the reference.
    pub fn admits(&self, summary: &[Summary]) -> bool {
        let own = 2.0 / self.draws.sqrt();
        let [mean, sd, quantile] = self.errors(summary);
        mean <= 0.05 + own && sd <= 0.05 + own && quantile <= 0.15 + 2.1 * own
    }
}
