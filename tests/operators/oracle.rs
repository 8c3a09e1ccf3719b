//! The operators as the papers write them, in `f64`, sharing no code with the library.

pub fn soft_threshold(z: f64, threshold: f64) -> f64 {
    z.signum() * (z.abs() - threshold).max(0.0)
}

fn softmax(logits: &[f64]) -> Vec<f64> {
    let top = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if top == f64::NEG_INFINITY {
        return vec![0.0; logits.len()];
    }
    let weights: Vec<f64> = logits.iter().map(|logit| (logit - top).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

/// One RWPO step from the drifted particles `z`, with a penalty for each coordinate.
/// Returns the particles and the mean self-attention.
pub fn rwpo(z: &[f64], h: f64, lambda: &[f64], beta: f64, joint: bool) -> (Vec<f64>, f64) {
    let (d, n) = (lambda.len(), z.len() / lambda.len());
    let shrunk: Vec<f64> = (0..n * d)
        .map(|e| soft_threshold(z[e], lambda[e % d] * h))
        .collect();
    let envelope: Vec<f64> = (0..n * d)
        .map(|e| lambda[e % d] * shrunk[e].abs() + (shrunk[e] - z[e]).powi(2) / (2.0 * h))
        .collect();
    let width = if joint { d } else { 1 };
    let (mut moved, mut own) = (z.to_vec(), 0.0);
    for i in 0..n {
        for first in (0..d).step_by(width) {
            // Row i's own envelope is the same for all keys. Taking it off keeps the logits small.
            let term = |l: usize, c: usize| {
                let (key, query) = (l * d + c, i * d + c);
                envelope[key] - envelope[query] - (z[query] - z[key]).powi(2) / (2.0 * h)
            };
            let logit = |l| beta / 2.0 * (first..first + width).map(|c| term(l, c)).sum::<f64>();
            let a = softmax(&(0..n).map(logit).collect::<Vec<_>>());
            own += a[i] / (n * d / width) as f64;
            for e in i * d + first..i * d + first + width {
                let pull: f64 = (0..n).map(|l| a[l] * (z[l * d + e % d] - z[e])).sum();
                moved[e] += (shrunk[e] - z[e] - pull) / 2.0;
            }
        }
    }
    (moved, own)
}

/// One batch of attention, given the logit of each query and key.
pub fn attention(
    queries: usize,
    values: &[f64],
    width: usize,
    logit: impl Fn(usize, usize) -> f64,
) -> Vec<f64> {
    let keys = values.len() / width;
    let mut out = Vec::new();
    for i in 0..queries {
        let a = softmax(&(0..keys).map(|j| logit(i, j)).collect::<Vec<_>>());
        out.extend(
            (0..width).map(|c| (0..keys).map(|j| a[j] * values[j * width + c]).sum::<f64>()),
        );
    }
    out
}
