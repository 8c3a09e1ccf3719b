//! The score-flow fields by brute force: second derivatives from hyper-dual numbers.

#[derive(Clone, Copy, Debug)]
pub enum Sigma {
    Tanh,
    Softplus,
    Silu,
}

/// Row-major weights, named as in `z = W x + b + u t` and `f = V σ(z) + c + A x`. `a` may be empty.
pub struct Net {
    pub sigma: Sigma,
    pub w: Vec<Vec<f64>>,
    pub b: Vec<Vec<f64>>,
    pub u: Vec<f64>,
    pub v: Vec<f64>,
    pub c: Vec<f64>,
    pub a: Vec<f64>,
}

/// A value, its derivatives along two directions, and its mixed second derivative.
type Jet = [f64; 4];

fn chain([_, i, j, ij]: Jet, [value, first, second]: [f64; 3]) -> Jet {
    [value, first * i, first * j, first * ij + second * i * j]
}

fn affine(matrix: &[f64], x: &[Jet], mut out: Vec<Jet>) -> Vec<Jet> {
    for (row, out) in matrix.chunks(x.len()).zip(&mut out) {
        for (weight, x) in row.iter().zip(x) {
            (0..4).for_each(|part| out[part] += weight * x[part]);
        }
    }
    out
}

impl Net {
    fn activate(&self, z: Jet) -> Jet {
        let (x, g) = (z[0], 1.0 / (1.0 + (-z[0]).exp()));
        let g1 = 1.0 / (2.0 + 2.0 * x.cosh());
        let g2 = -g1 * (x / 2.0).tanh();
        let derivatives = match self.sigma {
            Sigma::Tanh => [
                x.tanh(),
                x.cosh().powi(-2),
                -2.0 * x.tanh() * x.cosh().powi(-2),
            ],
            Sigma::Softplus => [if x > 40.0 { x } else { x.exp().ln_1p() }, g, g1],
            Sigma::Silu => [x * g, g + x * g1, 2.0 * g1 + x * g2],
        };
        chain(z, derivatives)
    }

    fn velocity(&self, t: f64, x: &[Jet]) -> Vec<Jet> {
        let constants = |values: &[f64]| {
            values
                .iter()
                .map(|&x| [x, 0.0, 0.0, 0.0])
                .collect::<Vec<_>>()
        };
        let mut a = x.to_vec();
        for (layer, (w, b)) in self.w.iter().zip(&self.b).enumerate() {
            let mut z = affine(w, &a, constants(b));
            if layer == 0 {
                z = affine(&self.u, &constants(&[t]), z);
            }
            a = z.into_iter().map(|z| self.activate(z)).collect();
        }
        affine(&self.a, x, affine(&self.v, &a, constants(&self.c)))
    }

    /// `f`, `div f` and `Jᵀs + ∇div f` for row-major particles.
    pub fn fields(&self, t: f64, x: &[f64], s: &[f64]) -> [Vec<f64>; 3] {
        let d = self.c.len();
        let (mut f, mut div, mut pull) = (x.to_vec(), vec![0.0; x.len() / d], vec![0.0; x.len()]);
        for (n, x) in x.chunks(d).enumerate() {
            for (i, j) in (0..d * d).map(|pair| (pair / d, pair % d)) {
                let seed = |c: usize| [x[c], f64::from(c == i), f64::from(c == j), 0.0];
                let [value, by_i, by_j, by_both] =
                    self.velocity(t, &(0..d).map(seed).collect::<Vec<_>>())[i];
                f[n * d + i] = value;
                div[n] += if i == j { by_i } else { 0.0 };
                pull[n * d + j] += by_j * s[n * d + i] + by_both;
            }
        }
        [f, div, pull]
    }
}
