//! The attentions and their adjoints as they are defined, a pair at a time, for whole sequences.

use wasserflow::core::symp::{Divisor, Tokens};

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Every `(i, j, n_i)` in which token `i` sees token `j`.
fn pairs(tokens: Tokens) -> impl Iterator<Item = (usize, usize, f64)> {
    (0..tokens.batches * tokens.rows).flat_map(move |i| {
        let first = i - i % tokens.rows;
        let end = if tokens.causal {
            i + 1
        } else {
            first + tokens.rows
        };
        (first..end).map(move |j| (i, j, (end - first) as f64))
    })
}

fn row(x: &[f64], i: usize, width: usize) -> &[f64] {
    &x[i * width..(i + 1) * width]
}

fn add(to: &mut [f64], i: usize, weight: f64, x: &[f64]) {
    for (to, x) in to[i * x.len()..].iter_mut().zip(x) {
        *to += weight * x;
    }
}

/// An attention's outputs, and the adjoints of its inputs.
#[derive(Debug, Default, PartialEq)]
pub struct Results {
    pub out: Vec<f64>,
    pub log_mass: Vec<f64>,
    pub bars: [Vec<f64>; 3],
    pub kappa_bar: Vec<f64>,
}

fn zeros(size: usize) -> Results {
    Results {
        out: vec![0.0; size],
        bars: [(); 3].map(|_| vec![0.0; size]),
        ..Results::default()
    }
}

pub fn force(tokens: Tokens, [q, k, v, g]: [&[f64]; 4], kappa: &[f64], l_bar: &[f64]) -> Results {
    let (d, mut results) = (tokens.dim, zeros(q.len()));
    let terms: Vec<_> = pairs(tokens)
        .map(|(i, j, n)| {
            (
                i,
                j,
                dot(row(q, i, d), row(k, j, d)).exp() / n,
                dot(row(g, i, d), row(v, j, d)),
            )
        })
        .collect();
    let (mut z, mut r_bar) = (vec![0.0; kappa.len()], vec![0.0; kappa.len()]);
    for &(i, j, a, e) in &terms {
        z[i] += a;
        r_bar[i] += a * e / 2.0;
        r_bar[j] += a * e / 2.0;
    }
    let r = |i: usize| kappa[i] / (z[i] * z[i]);
    for &(i, j, a, e) in &terms {
        let w = a * (1.0 + (r(i) + r(j)) / 2.0);
        let s_bar = w * e + (l_bar[i] - 2.0 * r(i) * r_bar[i]) * a / z[i];
        add(&mut results.out, i, w, row(v, j, d));
        add(&mut results.bars[0], i, s_bar, row(k, j, d));
        add(&mut results.bars[1], j, s_bar, row(q, i, d));
        add(&mut results.bars[2], j, w, row(g, i, d));
    }
    results.kappa_bar = r_bar.iter().zip(&z).map(|(r, z)| r / (z * z)).collect();
    results.log_mass = z.iter().map(|z| z.ln()).collect();
    results
}

pub fn linear(tokens: Tokens, divisor: Divisor, [q, k, v, g]: [&[f64]; 4]) -> Results {
    let (d, mut results) = (tokens.dim, zeros(q.len()));
    for (i, j, seen) in pairs(tokens) {
        let n = if let Divisor::Fixed(n) = divisor {
            n as f64
        } else {
            seen
        };
        let (w, e) = (
            dot(row(q, i, d), row(k, j, d)) / n,
            dot(row(g, i, d), row(v, j, d)) / n,
        );
        add(&mut results.out, i, w, row(v, j, d));
        add(&mut results.bars[0], i, e, row(k, j, d));
        add(&mut results.bars[1], j, e, row(q, i, d));
        add(&mut results.bars[2], j, w, row(g, i, d));
    }
    results
}

pub fn heads(tokens: Tokens, heads: usize, [q, k, v, g]: [&[f64]; 4]) -> Results {
    let (d, mut results) = (tokens.dim / heads, zeros(q.len()));
    let scale = (d as f64).powf(-0.5);
    let logits: Vec<_> = pairs(tokens)
        .flat_map(|(i, j, _)| (0..heads).map(move |head| (i * heads + head, j * heads + head)))
        .map(|(i, j)| (i, j, scale * dot(row(q, i, d), row(k, j, d))))
        .collect();
    let mut l = vec![f64::NEG_INFINITY; q.len() / d];
    for &(i, _, s) in &logits {
        l[i] = l[i].max(s) + (-(l[i] - s).abs()).exp().ln_1p();
    }
    for &(i, j, s) in &logits {
        add(&mut results.out, i, (s - l[i]).exp(), row(v, j, d));
    }
    for &(i, j, s) in &logits {
        let p = (s - l[i]).exp();
        let change = dot(row(g, i, d), row(v, j, d)) - dot(row(g, i, d), row(&results.out, i, d));
        add(&mut results.bars[0], i, scale * p * change, row(k, j, d));
        add(&mut results.bars[1], j, scale * p * change, row(q, i, d));
        add(&mut results.bars[2], j, p, row(g, i, d));
    }
    results.log_mass = l;
    results
}
