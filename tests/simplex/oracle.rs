//! The equations as they are written, with dense matrices and finite differences.

use std::array::from_fn;
use wasserflow::simplex::Mean;

/// A triangle whose stationary law is known.
pub const LAW: [f64; 3] = [0.5, 0.3, 0.2];
pub const RATES: [[f64; 3]; 3] = [[0.0, 0.6, 0.2], [1.0, 0.0, 2.0], [0.5, 3.0, 0.0]];
pub const MEANS: [(Mean, &str); 3] = [
    (Mean::Logarithmic, "logarithmic"),
    (Mean::Geometric, "geometric"),
    (Mean::Arithmetic, "arithmetic"),
];

pub struct Oracle<const N: usize> {
    pub rates: [[f64; N]; N],
    pub law: [f64; N],
    pub mean: Mean,
}

impl<const N: usize> Oracle<N> {
    /// `K(p)`.
    pub fn mobility(&self, p: [f64; N]) -> [[f64; N]; N] {
        let mut k = [[0.0; N]; N];
        for (i, j) in (0..N).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let (a, b) = (p[i] / self.law[i], p[j] / self.law[j]);
            let theta = match self.mean {
                Mean::Logarithmic if a == b => a,
                Mean::Logarithmic => (a - b) / ((a - b) / b).ln_1p(),
                Mean::Geometric => (a * b).sqrt(),
                Mean::Arithmetic => (a + b) / 2.0,
            };
            let weight = self.law[i] * self.rates[i][j] * theta;
            (k[i][i], k[j][j], k[i][j], k[j][i]) =
                (k[i][i] + weight, k[j][j] + weight, -weight, -weight);
        }
        k
    }

    /// Adding `11ᵀ/N` turns the zero eigenvalue into one.
    pub fn pdet(&self, p: [f64; N]) -> f64 {
        let mut a = self.mobility(p).map(|row| row.map(|k| k + 1.0 / N as f64));
        for (k, i) in (0..N).flat_map(|k| (k + 1..N).map(move |i| (k, i))) {
            a[i] = from_fn(|j| a[i][j] - a[i][k] / a[k][k] * a[k][j]);
        }
        (0..N).map(|k| a[k][k]).product()
    }

    pub fn divergence(&self, p: [f64; N]) -> f64 {
        p.iter()
            .zip(self.law)
            .map(|(p, mass)| p * (p / mass).ln())
            .sum()
    }

    /// `-K∇ψ + ε (div K - ½ K ∇log pdet K)`, for the default `ψ`.
    pub fn drift(&self, p: [f64; N], noise: f64) -> [f64; N] {
        let slope = |j: usize, f: &dyn Fn([f64; N]) -> f64| {
            let moved = |by: f64| from_fn(|m| p[m] + if m == j { by } else { 0.0 });
            (f(moved(1e-6)) - f(moved(-1e-6))) / 2e-6
        };
        let potential = |p| self.divergence(p) + 0.5 * noise * self.pdet(p).ln();
        let term = |i: usize, j: usize| {
            noise * slope(j, &|p| self.mobility(p)[i][j])
                - self.mobility(p)[i][j] * slope(j, &potential)
        };
        from_fn(|i| (0..N).map(|j| term(i, j)).sum())
    }

    /// The solution of `p' = Qᵀp`, by squaring the transition matrix of a very short time.
    pub fn master(&self, p: [f64; N], time: f64) -> [f64; N] {
        let times = |p: [f64; N], matrix: [[f64; N]; N]| {
            let row: [f64; N] = from_fn(|j| (0..N).map(|i| p[i] * matrix[i][j]).sum());
            row.map(|x| x / row.iter().sum::<f64>())
        };
        let short = time / 2_f64.powi(60);
        let mut matrix: [[f64; N]; N] =
            from_fn(|i| from_fn(|j| f64::from(i == j) + short * self.rates[i][j]));
        for _ in 0..60 {
            matrix = matrix.map(|row| times(row, matrix));
        }
        times(p, matrix)
    }
}

/// The triangle of [`RATES`], with both rates between its first two states multiplied.
pub fn stiffened(factor: f64) -> Oracle<3> {
    let mut rates = RATES;
    (rates[0][1], rates[1][0]) = (factor * rates[0][1], factor * rates[1][0]);
    Oracle {
        rates,
        law: LAW,
        mean: Mean::Logarithmic,
    }
}

/// The means and standard deviations under `exp(-ψ/ε) / √pdet K` on the triangle of [`RATES`]. The
/// midpoint rule is taken in angles, which smooths the density at the edges.
pub fn quadrature(mean: Mean, noise: f64, energy: impl Fn(f64, [f64; 3]) -> f64) -> [[f64; 3]; 2] {
    quadrature_of(
        &Oracle {
            mean,
            ..stiffened(1.0)
        },
        noise,
        energy,
    )
}

/// [`quadrature`] for any triangle.
pub fn quadrature_of(
    oracle: &Oracle<3>,
    noise: f64,
    energy: impl Fn(f64, [f64; 3]) -> f64,
) -> [[f64; 3]; 2] {
    let angles = || (0..200).map(|k| (f64::from(k) + 0.5) * std::f64::consts::PI / 400.0);
    let mut sums = [[0.0; 3]; 3];
    for (u, v) in angles().flat_map(|u| angles().map(move |v| (u, v))) {
        let rest = u.cos().powi(2);
        let p = [1.0 - rest, rest * v.sin().powi(2), rest * v.cos().powi(2)];
        let area = (2.0 * u).sin() * (2.0 * v).sin() * rest;
        let weight =
            area * (-energy(oracle.divergence(p), p) / noise).exp() / oracle.pdet(p).sqrt();
        for (sums, power) in sums.iter_mut().zip(0..) {
            *sums = from_fn(|i| sums[i] + weight * p[i].powi(power));
        }
    }
    let centre = sums[1].map(|sum| sum / sums[0][0]);
    [
        centre,
        from_fn(|i| (sums[2][i] / sums[0][0] - centre[i].powi(2)).sqrt()),
    ]
}
