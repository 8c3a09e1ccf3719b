//! Drifts written in code, with their derivatives worked out by hand.

use wasserflow::evolve::{Drift, Gaussian, Problem, Triple};

/// `(t, x, s)` to `b` and `Jᵀs + ∇div b`, which are written, and `div b`, which is returned.
pub trait Rule: Fn(f64, &[f64], &[f64], &mut [f64], &mut [f64]) -> f64 + Sync + 'static {}
impl<F: Fn(f64, &[f64], &[f64], &mut [f64], &mut [f64]) -> f64 + Sync + 'static> Rule for F {}

/// A drift given one particle at a time.
struct Pointwise<F> {
    dim: usize,
    affine: bool,
    rule: F,
}

impl<F: Rule> Drift for Pointwise<F> {
    fn dim(&self) -> usize {
        self.dim
    }

    fn is_affine(&self) -> bool {
        self.affine
    }

    fn fields(&self, time: f64, position: &[f64], score: &[f64], out: Triple<&mut [f64]>) {
        let inputs = position.chunks(self.dim).zip(score.chunks(self.dim));
        let outputs = out
            .position
            .chunks_mut(self.dim)
            .zip(out.score.chunks_mut(self.dim));
        for (((x, s), (b, pull)), div) in inputs.zip(outputs).zip(out.log_density) {
            *div = (self.rule)(time, x, s, b, pull);
        }
    }
}

/// A problem that owns its drift.
pub struct System {
    pub drift: Box<dyn Drift>,
    pub diffusion: Vec<f64>,
    pub initial: Gaussian,
    pub t_end: f64,
}

impl System {
    pub fn new(
        affine: bool,
        diffusion: &[f64],
        (mean, variance): (&[f64], f64),
        t_end: f64,
        rule: impl Rule,
    ) -> Self {
        Self {
            drift: Box::new(Pointwise {
                dim: mean.len(),
                affine,
                rule,
            }),
            diffusion: diffusion.to_vec(),
            initial: Gaussian::isotropic(mean.to_vec(), variance),
            t_end,
        }
    }

    pub fn problem(&self) -> Problem<'_> {
        Problem {
            drift: &*self.drift,
            diffusion: self.diffusion.clone(),
            initial: self.initial.clone(),
            t_end: self.t_end,
            times: Vec::new(),
        }
    }
}

/// `x' = b(t, x)` on a line, from `b` and its first two derivatives.
pub fn line(
    diffusion: f64,
    start: (f64, f64),
    t_end: f64,
    jet: impl Fn(f64, f64) -> [f64; 3] + Sync + 'static,
) -> System {
    System::new(
        false,
        &[diffusion],
        (&[start.0], start.1),
        t_end,
        move |t, x: &[f64], s: &[f64], b: &mut [f64], pull: &mut [f64]| {
            let [value, slope, curvature] = jet(t, x[0]);
            (b[0], pull[0]) = (value, slope * s[0] + curvature);
            slope
        },
    )
}

/// A drift in the plane, from `[b, row 1 of J, row 2 of J, ∇div b]`.
pub fn plane(
    affine: bool,
    diffusion: [f64; 2],
    start: ([f64; 2], f64),
    t_end: f64,
    jet: impl Fn(f64, f64, f64) -> [[f64; 2]; 4] + Sync + 'static,
) -> System {
    System::new(
        affine,
        &diffusion,
        (&start.0, start.1),
        t_end,
        move |t, x: &[f64], s: &[f64], b: &mut [f64], pull: &mut [f64]| {
            let [value, first, second, slope] = jet(t, x[0], x[1]);
            for i in 0..2 {
                (b[i], pull[i]) = (value[i], first[i] * s[0] + second[i] * s[1] + slope[i]);
            }
            first[0] + second[1]
        },
    )
}

pub fn ou() -> System {
    plane(true, [0.5; 2], ([1.0, -1.0], 1.0), 1.0, |_, x, y| {
        [
            [y - x, -0.5 * x - 2.0 * y],
            [-1.0, 1.0],
            [-0.5, -2.0],
            [0.0; 2],
        ]
    })
}

pub fn langevin() -> System {
    plane(true, [0.0, 1.0], ([1.0, 0.0], 0.25), 2.0, |_, x, v| {
        [[v, -x - v], [0.0, 1.0], [-1.0, -1.0], [0.0; 2]]
    })
}

pub fn well() -> System {
    plane(false, [0.25; 2], ([0.25, 0.0], 0.25), 2.0, |_, x, y| {
        [
            [x - x * x * x, -y],
            [1.0 - 3.0 * x * x, 0.0],
            [0.0, -1.0],
            [-6.0 * x, 0.0],
        ]
    })
}

pub fn langevin_well() -> System {
    plane(false, [0.0, 0.5], ([0.0; 2], 0.25), 2.0, |_, x, v| {
        [
            [v, x - x * x * x - v],
            [0.0, 1.0],
            [1.0 - 3.0 * x * x, -1.0],
            [0.0; 2],
        ]
    })
}

pub fn van_der_pol(t_end: f64) -> System {
    plane(false, [0.1; 2], ([0.0; 2], 0.25), t_end, |_, x, y| {
        [
            [y, (1.0 - x * x) * y - x],
            [0.0, 1.0],
            [-2.0 * x * y - 1.0, 1.0 - x * x],
            [-2.0 * x, 0.0],
        ]
    })
}

pub fn lorenz(t_end: f64) -> System {
    System::new(
        false,
        &[2.0; 3],
        (&[1.0, 1.0, 20.0], 1.0),
        t_end,
        |_, p: &[f64], s: &[f64], b: &mut [f64], pull: &mut [f64]| {
            let (x, y, z) = (p[0], p[1], p[2]);
            b.copy_from_slice(&[10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z]);
            pull[0] = -10.0 * s[0] + (28.0 - z) * s[1] + y * s[2];
            pull[1] = 10.0 * s[0] - s[1] + x * s[2];
            pull[2] = -x * s[1] - 8.0 / 3.0 * s[2];
            -11.0 - 8.0 / 3.0
        },
    )
}

/// Fifty particles in the plane, drawn to each other and to a trap that circles.
pub fn harmonic() -> System {
    let attract = |x: &[f64], out: &mut [f64]| {
        let centre = [0, 1].map(|axis| x.iter().skip(axis).step_by(2).sum::<f64>() / 50.0);
        (0..100).for_each(|i| out[i] = -0.5 * (x[i] + centre[i % 2]));
    };
    System::new(
        true,
        &[0.25; 100],
        (&[2.0, 0.0].repeat(50), 0.0625),
        1.0,
        move |t: f64, x: &[f64], s: &[f64], b: &mut [f64], pull: &mut [f64]| {
            let (sine, cosine) = (std::f64::consts::PI * t).sin_cos();
            attract(x, b);
            attract(s, pull);
            (0..100).for_each(|i| b[i] += 2.0 * [cosine, sine][i % 2]);
            -51.0
        },
    )
}

/// A ring of double wells, each tied to its two neighbours by a spring.
pub fn coupled_wells(dim: usize, spring: f64) -> System {
    System::new(
        false,
        &vec![0.25; dim],
        (&vec![0.25; dim], 0.25),
        2.0,
        move |_, x: &[f64], s: &[f64], b: &mut [f64], pull: &mut [f64]| {
            let mut div = 0.0;
            for i in 0..dim {
                let (left, right) = (
                    if i == 0 { dim - 1 } else { i - 1 },
                    if i + 1 == dim { 0 } else { i + 1 },
                );
                let slope = 1.0 - 3.0 * x[i] * x[i] - 2.0 * spring;
                b[i] = x[i] - x[i].powi(3) + spring * (x[left] + x[right] - 2.0 * x[i]);
                pull[i] = slope * s[i] + spring * (s[left] + s[right]) - 6.0 * x[i];
                div += slope;
            }
            div
        },
    )
}

/// A forced, damped oscillator in a double well, with noise on the velocity alone.
pub fn duffing() -> System {
    plane(false, [0.0, 0.1], ([0.5, 0.0], 0.05), 5.0, |t, x, v| {
        [
            [v, x - x * x * x - 0.4 * v + 0.3 * (1.2 * t).cos()],
            [0.0, 1.0],
            [1.0 - 3.0 * x * x, -0.4],
            [0.0; 2],
        ]
    })
}

/// The normal form of a Hopf bifurcation: a blob spreads round a ring.
pub fn ring() -> System {
    plane(false, [0.05; 2], ([0.5, 0.0], 0.1), 8.0, |_, x, y| {
        let growth = 1.0 - x * x - y * y;
        [
            [growth * x - 2.0 * y, growth * y + 2.0 * x],
            [growth - 2.0 * x * x, -2.0 * x * y - 2.0],
            [2.0 - 2.0 * x * y, growth - 2.0 * y * y],
            [-8.0 * x, -8.0 * y],
        ]
    })
}

/// A damped pendulum, thrown hard enough that part of the density goes over the top.
pub fn pendulum() -> System {
    plane(false, [0.0, 0.1], ([0.0, 2.0], 0.1), 4.0, |_, x: f64, v| {
        [
            [v, -x.sin() - 0.2 * v],
            [0.0, 1.0],
            [-x.cos(), -0.2],
            [0.0; 2],
        ]
    })
}
