//! nuts-rs on a regression: one chain a core, with the better of its two mass matrices.

use crate::reference::Regression;
use faer::{Accum, ColMut, ColRef, Mat, MatRef, Par, linalg::matmul::matmul};
use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError,
    LowRankNutsSettings, Settings,
};
use rand::SeedableRng;
use rayon::prelude::*;
use std::collections::HashMap;
use std::time::Instant;
use wasserflow::lasso::{Family, Glm};
use wasserflow::sample::Target;

/// The least effective sample size that gives a standard error of 0.015 sd.
const WANTED: f64 = 4_400.0;

/// Returns minus the log density, and writes its gradient.
pub type Potential<'a> = Box<dyn FnMut(&[f64], &mut [f64]) -> f64 + 'a>;

struct Density<'a>(usize, Potential<'a>);

#[derive(Debug, thiserror::Error)]
enum Never {}

impl LogpError for Never {
    fn is_recoverable(&self) -> bool {
        false
    }
}

impl HasDims for Density<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.0 as u64)])
    }
}

impl CpuLogpFunc for Density<'_> {
    type LogpError = Never;
    type ExpandedVector = Vec<f64>;
    type FlowParameters = ();

    fn dim(&self) -> usize {
        self.0
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Never> {
        let value = (self.1)(position, gradient);
        gradient.iter_mut().for_each(|x| *x = -*x);
        Ok(-value)
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        position: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}

/// One chain's draws, and its seconds of warm-up and of drawing.
pub struct Run {
    pub draws: Vec<Vec<f64>>,
    pub diverged: usize,
    seconds: [f64; 2],
}

/// Warms up, then draws `count` times or for `limit` seconds.
pub fn run(
    settings: impl Settings,
    d: usize,
    potential: Potential<'_>,
    seed: u64,
    count: usize,
    limit: f64,
) -> Run {
    let mut began = Instant::now();
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut chain = settings
        .new_chain(seed, CpuMath::new(Density(d, potential)), &mut random)
        .unwrap();
    chain.set_position(&vec![0.01; d]).unwrap();
    let mut run = Run {
        draws: Vec::new(),
        diverged: 0,
        seconds: [0.0; 2],
    };
    while run.draws.len() < count && run.seconds[1] < limit {
        let (draw, progress) = chain.draw().unwrap();
        run.seconds[usize::from(!progress.tuning)] += std::mem::replace(&mut began, Instant::now())
            .elapsed()
            .as_secs_f64();
        if !progress.tuning {
            run.draws.push(draw.to_vec());
            run.diverged += usize::from(progress.diverging);
        }
    }
    run
}

/// Geyer's initial positive sequence estimate.
pub fn effective_size(values: &[f64]) -> f64 {
    let n = values.len();
    let mean = values.iter().sum::<f64>() / n as f64;
    let covariance = |lag: usize| {
        values
            .iter()
            .zip(&values[lag..])
            .map(|(a, b)| (a - mean) * (b - mean))
            .sum::<f64>()
    };
    let pairs = (0..n / 2).map(|k| covariance(2 * k) + covariance(2 * k + 1));
    let time = 2.0 * pairs.take_while(|&pair| pair > 0.0).sum::<f64>() / covariance(0) - 1.0;
    n as f64 / time.max(0.2)
}

/// Seconds to warm up and reach the wanted effective size, scaled from a shorter run.
pub fn seconds(table: &Regression) -> f64 {
    time(table, DiagNutsSettings::default()).min(time(table, LowRankNutsSettings::default()))
}

fn time(table: &Regression, settings: impl Settings) -> f64 {
    let chain = |seed: usize| {
        let (d, potential) = if table.settings.family == Family::Gaussian {
            gaussian(table)
        } else {
            glm(table)
        };
        run(settings, d, potential, seed as u64, 2_500, 0.5)
    };
    let runs: Vec<Run> = (0..rayon::current_num_threads())
        .into_par_iter()
        .map(chain)
        .collect();
    let rate = |j: usize| -> f64 {
        let of = |run: &Run| {
            effective_size(&run.draws.iter().map(|draw| draw[j]).collect::<Vec<_>>())
                / run.seconds[1]
        };
        runs.iter().map(of).sum()
    };
    let slowest = (0..runs[0].draws[0].len())
        .map(rate)
        .fold(f64::INFINITY, f64::min);
    runs.iter().map(|run| run.seconds[0]).sum::<f64>() / runs.len() as f64 + WANTED / slowest
}

/// Adds the gradient of `rate |x|₁`, and returns that penalty.
fn penalize(rate: f64, x: &[f64], gradient: &mut [f64]) -> f64 {
    gradient
        .iter_mut()
        .zip(x)
        .for_each(|(g, x)| *g += rate.copysign(*x));
    rate * x.iter().map(|x| x.abs()).sum::<f64>()
}

/// The library's own gradient code, one point at a time.
fn glm(table: &Regression) -> (usize, Potential<'_>) {
    let mut target = Glm::new(
        &table.predictors,
        table.columns,
        &table.response,
        &table.settings,
    )
    .unwrap();
    let (d, end) = (target.penalties().len(), table.columns + 1);
    let potential = move |x: &[f64], gradient: &mut [f64]| {
        let mut value = [0.0];
        target.evaluate(x, &mut value, gradient).unwrap();
        let rate = table.settings.lambda.unwrap_or_else(|| x[end].exp());
        let penalty = penalize(rate, &x[1..end], &mut gradient[1..end]);
        gradient[end..].iter_mut().for_each(|g| *g += penalty);
        value[0] + penalty
    };
    (d, Box::new(potential))
}

/// From the Gram matrix, as the library works, in `β/σ`, `log(1/σ)` and `log λ`.
fn gaussian(table: &Regression) -> (usize, Potential<'_>) {
    let (n, p, model) = (table.response.len(), table.columns, table.settings);
    let x = table.standardized();
    let x = MatRef::from_row_major_slice(&x, n, p);
    let mean = table.response.iter().sum::<f64>() / n as f64;
    let y = Mat::from_fn(n, 1, |i, _| table.response[i] - mean);
    let scale = model.sigma.unwrap_or(y.norm_l2() / (n as f64).sqrt());
    let gram = x.transpose() * x;
    let moment: Vec<f64> = (x.transpose() * &y)
        .col(0)
        .iter()
        .map(|m| m / scale)
        .collect();
    let n = n as f64;
    let potential = move |x: &[f64], gradient: &mut [f64]| {
        let (u, (slope, rest)) = (&x[..p], gradient.split_at_mut(p));
        matmul(
            ColMut::from_slice_mut(slope).as_mat_mut(),
            Accum::Replace,
            &gram,
            ColRef::from_slice(u).as_mat(),
            1.0,
            Par::Seq,
        );
        let precision = if model.sigma.is_some() {
            1.0
        } else {
            x[p].exp()
        };
        let dot = |v: &[f64]| ColRef::from_slice(u).transpose() * ColRef::from_slice(v);
        let fit = precision * dot(&moment);
        let mut value = 0.5 * dot(slope) - fit;
        slope
            .iter_mut()
            .zip(&moment)
            .for_each(|(g, m)| *g -= precision * m);
        let rate = model.lambda.unwrap_or_else(|| x[p + 1].exp()) * model.sigma.unwrap_or(1.0);
        let penalty = penalize(rate, u, slope);
        if model.sigma.is_none() {
            value += 0.5 * n * precision * precision - (n - 1.0) * x[p];
            rest[0] = n * precision * precision - fit - (n - 1.0);
        }
        if model.lambda.is_none() {
            value += 0.1 * rate - (p + 1) as f64 * x[p + 1];
            rest[1] = 0.1 * rate - (p + 1) as f64 + penalty;
        }
        value + penalty
    };
    (
        p + usize::from(model.sigma.is_none()) + usize::from(model.lambda.is_none()),
        Box::new(potential),
    )
}
