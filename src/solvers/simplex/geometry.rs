//! The mobility `K` and the free energy `ψ`.

use super::{Mean, Problem};
use crate::math::linalg::Matrix;
use crate::math::seed;
use rand::RngExt;
use rand_distr::StandardNormal;
use wasserflow_core::simplex::Number;

/// `θ` of the densities `a` and `b`, given `x = ln a - ln b`.
#[inline(always)]
pub(super) fn theta<V: Number>(mean: Mean, a: V, b: V, x: V) -> V {
    match mean {
        Mean::Arithmetic => a.constant(0.5) * (a + b),
        Mean::Geometric => a.root() * b.root(),
        Mean::Logarithmic => {
            // The quotient cancels near `a = b`, where `θ = (a + b) tanh(x/2) / x` is a series.
            let square = x * x;
            let near = square.times_plus(a.constant(-17.0 / 40320.0), a.constant(1.0 / 240.0));
            let near = near.times_plus(square, a.constant(-1.0 / 24.0));
            let near = near.times_plus(square, a.constant(0.5)) * (a + b);
            square.if_less(a.constant(1.0 / 256.0), near, (a - b) / x)
        }
    }
}

impl Problem {
    /// `ω θ` at the point `p`, for each of the chain's edges.
    pub(super) fn weights(&self, p: &[f64]) -> Vec<f64> {
        let densities = p.iter().zip(self.chain.stationary());
        let densities: Vec<_> = densities
            .map(|(p, mass)| (p / mass, (p / mass).ln()))
            .collect();
        let weight = |&([i, j], conductance): &([usize; 2], f64)| {
            let ((a, log_a), (b, log_b)) = (densities[i], densities[j]);
            conductance * theta(self.mean, a, b, log_a - log_b)
        };
        self.chain.edges.iter().map(weight).collect()
    }

    /// `∇ψ` at each row of `points`.
    pub(super) fn gradients(&self, points: &Matrix) -> Matrix {
        let (rows, law) = (points.height(), self.chain.stationary());
        let Some(energy) = &self.free_energy else {
            return Matrix::from_fn(rows, law.len(), |row, i| (points.row(row)[i] / law[i]).ln());
        };
        let mut gradients = Matrix::zeros(rows, law.len());
        energy.gradients(
            0.0,
            &points.values,
            &mut vec![0.0; rows],
            &mut gradients.values,
        );
        gradients
    }

    /// The Hessian of `ψ` at `p`, by differences.
    pub(super) fn hessian(&self, p: &[f64]) -> Matrix {
        const SHIFT: f64 = 1e-6;
        let n = p.len();
        let moved = |row, i: usize| p[i] * if row == i { 1.0 + SHIFT } else { 1.0 };
        let slopes = self.gradients(&Matrix::from_fn(n + 1, n, moved));
        // The shift of the larger probability gives more digits.
        Matrix::from_fn(n, n, |i, j| {
            let (i, j) = if p[i] >= p[j] { (i, j) } else { (j, i) };
            (slopes.row(i)[j] - slopes.row(n)[j]) / (SHIFT * p[i])
        })
    }

    /// Whether `ψ` is convex, but for ripples below the noise, at points all over the simplex. There
    /// is then no barrier behind which paths can wait.
    pub(super) fn is_convex(&self) -> bool {
        const POINTS: u64 = 256;
        let n = self.states();
        let is_convex_at = |index: u64| {
            // From near the centre to near the faces, where a few states share the mass.
            let (mut generator, spread) = (
                seed::generator(0, 0, index),
                [0.5, 1.0, 2.0, 4.0][index as usize % 4],
            );
            let draw = |_| (spread * generator.sample::<f64, _>(StandardNormal)).exp();
            let p: Vec<f64> = (0..n).map(draw).collect();
            let total: f64 = p.iter().sum();
            let p: Vec<f64> = p.iter().map(|p| (p / total).max(1e-6)).collect();
            // Along the simplex, with mass taken from the fullest state.
            let fullest = (0..n).max_by(|&i, &j| p[i].total_cmp(&p[j])).unwrap_or(0);
            let hessian = self.hessian(&p);
            let across = |i: usize, j: usize| hessian.row(i)[j] - hessian.row(i)[fullest];
            let ripple = |i: usize, j: usize| {
                if i == j {
                    (self.noise + 1e-5) / p[i]
                } else {
                    0.0
                }
            };
            let along = |i, j| across(i, j) - across(fullest, j) + ripple(i, j);
            Matrix::from_fn(n, n, along).cholesky().is_some()
        };
        self.free_energy.is_none() || (0..POINTS).all(is_convex_at)
    }
}
