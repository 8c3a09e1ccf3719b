//! The mobility as `K = C Cᵀ`, by removing one state after another, the fastest first.
//!
//! Removing state `k`, whose edges weigh `d_k` in all, hands them to its neighbours in shares `m_kj`
//! that sum to one. Its column of `C` is the *mode* `√d_k (e_k - Σ_j m_kj e_j)`, and `pdet K` is
//! `n Π d_k`. The later modes make up the mobility of the chain that is left, in which a fast
//! intermediate state has become a slow edge.

use super::{Chain, Problem};
use std::ops::Range;

/// How much stiffer the noise makes a state near the boundary, in units of `ε/p²`. With it, a step
/// of half the relaxation time leaves the simplex about once in five.
const BOUNDARY: f64 = 4.0;

/// The order in which to remove all states but one, and for each a bound on the rate at which its
/// mode and the later ones relax near the point `p`. The order is the fastest first, unless it is `given`.
pub(super) fn modes(
    problem: &Problem,
    p: &[f64],
    given: Option<&[usize]>,
) -> (Vec<usize>, Vec<f64>) {
    let (n, hessian) = (p.len(), problem.hessian(p));
    let curvature = |i: usize| hessian.row(i)[i].abs() + BOUNDARY * problem.noise / (p[i] * p[i]);
    let curvatures: Vec<f64> = (0..n).map(curvature).collect();
    let mut weights = vec![vec![0.0; n]; n];
    for (&([i, j], _), weight) in problem.chain.edges.iter().zip(problem.weights(p)) {
        (weights[i][j], weights[j][i]) = (weight, weight);
    }
    let mut totals: Vec<f64> = weights.iter().map(|row| row.iter().sum()).collect();
    let (mut left, mut order, mut rates) = (Vec::from_iter(0..n), Vec::new(), Vec::new());
    while left.len() > 1 {
        let rate = |&at: &usize| totals[left[at]] * curvatures[left[at]];
        let next = match given {
            Some(given) => left.iter().position(|&k| k == given[order.len()]),
            None => (0..left.len()).max_by(|a, b| rate(a).total_cmp(&rate(b))),
        };
        let k = left.remove(next.unwrap_or(0));
        let (edges, total) = (std::mem::take(&mut weights[k]), totals[k]);
        let mut curvature = curvatures[k];
        for &i in left.iter().filter(|&&i| edges[i] > 0.0) {
            let share = edges[i] / total;
            curvature += share * share * curvatures[i];
            for &j in left.iter().filter(|&&j| j != i) {
                weights[i][j] += share * edges[j];
            }
            totals[i] = left.iter().map(|&j| weights[i][j]).sum();
        }
        order.push(k);
        rates.push(total * curvature);
    }
    for k in (1..rates.len()).rev() {
        rates[k - 1] = rates[k - 1].max(rates[k]);
    }
    (order, rates)
}

/// Where the shares that are not zero lie, for one order of removal.
pub(super) struct Pattern {
    /// Each mode's state, and the places of its shares.
    pub modes: Vec<(usize, Range<usize>)>,
    /// The state `j` of each share.
    pub neighbours: Vec<usize>,
    /// The place of the share between two states.
    pub places: Vec<Vec<usize>>,
}

impl Pattern {
    pub fn new(chain: &Chain, order: &[usize]) -> Self {
        let n = chain.stationary().len();
        let mut joined = vec![vec![false; n]; n];
        for &([i, j], _) in &chain.edges {
            (joined[i][j], joined[j][i]) = (true, true);
        }
        let (mut modes, mut neighbours, mut places) = (Vec::new(), Vec::new(), vec![vec![0; n]; n]);
        for &k in order {
            let start = neighbours.len();
            neighbours.extend((0..n).filter(|&j| j != k && joined[k][j]));
            for (&i, place) in neighbours[start..].iter().zip(start..) {
                (places[k][i], places[i][k], joined[i][k]) = (place, place, false);
                neighbours[start..]
                    .iter()
                    .for_each(|&j| joined[i][j] = true);
            }
            modes.push((k, start..neighbours.len()));
        }
        Self {
            modes,
            neighbours,
            places,
        }
    }
}
