//! The nearest mode of a scene's posterior, by damped Gauss-Newton steps, and its Laplace evidence.

use super::object::{CONTRAST, PARAMETERS, ROUGHNESS, SHAPE};
use super::prediction::{Model, Prediction};
use super::scene::{ALIKE, Scene};
use crate::math::linalg::{Matrix, add_scaled, dot};
use crate::solvers::eit::data::likelihood::Variances;
use crate::solvers::eit::data::weighing::over;

/// No step moves a parameter by more than this, over its weight.
const LONGEST_STEP: f64 = 1.2;
/// Steps in one climb, and the fall in cost that is not worth a step.
const MOST_STEPS: usize = 25;
const NEGLIGIBLE: f64 = 0.05;
/// The prior on a roughness weighs as much as this many measured parameters of the shape.
const ROUGHNESS_WEIGHT: f64 = 3.0;
/// Rougher outlines cross themselves.
const MOST_ROUGHNESS: f64 = 1.6;

/// The posterior of a scene's parameters, linearised at one scene.
#[derive(Clone)]
pub struct Fit {
    pub scene: Scene,
    pub variances: Variances,
    /// The [`Prediction`]'s values, and their derivatives, a row a parameter.
    pub values: Vec<f64>,
    pub slopes: Matrix,
    /// The inverse Cholesky factor of the parameters' precision.
    pub root: Matrix,
    /// The log posterior probability of this mode, up to a constant.
    pub evidence: f64,
    damping: f64,
}

/// What a fit aims at: the data, and the prior's mean. Either may have been perturbed.
#[derive(Clone)]
pub struct Aim {
    pub data: Vec<f64>,
    pub mean: Vec<f64>,
}

impl Aim {
    /// The data as measured and the prior as it is, for scenes of the size of `fit`'s.
    pub fn exact(model: Model, fit: &Fit) -> Self {
        let mut data = model.likelihood.data.clone();
        data.resize(fit.values.len(), 0.0);
        Self {
            data,
            mean: vec![0.0; fit.slopes.height()],
        }
    }
}

/// The least-squares problem of one step, with every residual over its sd.
struct Squares<'a> {
    aim: &'a Aim,
    sds: Vec<f64>,
    prior_sds: Vec<f64>,
    weights: Vec<f64>,
    slopes: Matrix,
    precision: Matrix,
}

impl<'a> Squares<'a> {
    fn new(model: Model, fit: &Fit, aim: &'a Aim) -> Self {
        let (sds, prior_sds) = (fit.sds(model), fit.scene.sds());
        let slopes = over(&fit.slopes, &sds);
        let mut precision = Matrix::product(slopes.view(), slopes.t());
        for (k, row) in precision.rows_mut().enumerate() {
            row[k] += prior_sds[k].powi(-2);
        }
        Self {
            aim,
            sds,
            prior_sds,
            weights: fit.scene.weights(),
            slopes,
            precision,
        }
    }

    /// The residuals of the data, and those of the prior.
    fn residuals(&self, scene: &Scene, values: &[f64]) -> [Vec<f64>; 2] {
        let gaps = |aims: &[f64], values: &[f64], sds: &[f64]| {
            (0..sds.len())
                .map(|k| (aims[k] - values[k]) / sds[k])
                .collect()
        };
        [
            gaps(&self.aim.data, values, &self.sds),
            gaps(&self.aim.mean, &scene.offsets(), &self.prior_sds),
        ]
    }

    fn cost(&self, scene: &Scene, values: &[f64]) -> f64 {
        self.residuals(scene, values)
            .iter()
            .map(|r| 0.5 * dot(r, r))
            .sum()
    }

    /// Minus the cost's gradient.
    fn pull(&self, scene: &Scene, values: &[f64]) -> Vec<f64> {
        let [data, prior] = self.residuals(scene, values);
        let mut pull = self.slopes.apply(&data);
        (0..pull.len()).for_each(|k| pull[k] += prior[k] / self.prior_sds[k]);
        pull
    }

    /// The step for this `pull`, with `damping` raised as far as it takes to keep it short.
    fn step(&self, pull: &[f64], damping: &mut f64) -> Option<Vec<f64>> {
        while damping.is_finite() {
            let mut damped = self.precision.clone();
            (damped.rows_mut().enumerate())
                .for_each(|(k, row)| row[k] += *damping * self.weights[k].powi(2));
            let (_, root) = damped.cholesky()?;
            let step = root.transposed().apply(&root.apply(pull));
            if (0..step.len()).all(|k| self.weights[k] * step[k].abs() < LONGEST_STEP) {
                return Some(step);
            }
            *damping = 4.0 * *damping + 0.3;
        }
        None
    }
}

impl Fit {
    /// The fit at `scene` as it stands, with a first guess of the `variances`.
    pub fn at(model: Model, scene: Scene, variances: Variances) -> Option<Self> {
        let prediction = model.predict(scene)?;
        let mut fit = Self {
            slopes: prediction.slopes(),
            scene: prediction.scene,
            values: prediction.values,
            variances,
            root: Matrix::zeros(0, 1),
            evidence: f64::NEG_INFINITY,
            damping: 1.0,
        };
        fit.weigh(model)?;
        Some(fit)
    }

    /// The sd of each of [`Self::values`].
    pub fn sds(&self, model: Model) -> Vec<f64> {
        let mut sds = model.likelihood.sds(self.variances);
        sds.resize(self.values.len(), 1.0);
        sds
    }

    /// Brings the root and the evidence up to date.
    pub fn weigh(&mut self, model: Model) -> Option<()> {
        let aim = Aim::exact(model, self);
        let squares = Squares::new(model, self, &aim);
        let factor;
        (factor, self.root) = squares.precision.cholesky()?;
        let pivots = factor.rows().enumerate().map(|(k, row)| &row[k]);
        let volume: f64 = pivots
            .chain(&squares.sds)
            .chain(&squares.prior_sds)
            .map(|x| x.ln())
            .sum();
        let roughness = self.scene.objects.iter().map(|object| {
            let ratio = (ROUGHNESS / object.roughness).powi(2);
            0.5 * ROUGHNESS_WEIGHT * (ratio.ln() + 1.0 - ratio)
        });
        let usual = 0.5 * self.scene.usual.powi(2) / ALIKE;
        self.evidence = roughness.sum::<f64>() + self.scene.odds()
            - usual
            - squares.cost(&self.scene, &self.values)
            - volume;
        Some(())
    }

    /// Moves the variances, the usual contrast, each roughness and the trend's prior towards the most evidence (MacKay's
    /// updates). While the objects fit badly the variances are large, which anneals the fit.
    pub fn adapt(&mut self, model: Model) -> Option<()> {
        let (likelihood, sds) = (model.likelihood, self.sds(model));
        let fitted = Matrix::product(self.slopes.t(), self.root.t());
        let (mut seen, mut expected) = ([1e-200; 2], [1e-200; 2]);
        for (j, (value, row)) in likelihood.spectrum.iter().zip(fitted.rows()).enumerate() {
            let (variance, residual) = (sds[j] * sds[j], likelihood.data[j] - self.values[j]);
            let parts = [1.0 / variance, value / variance];
            add_scaled(&mut seen, residual * residual / variance, &parts);
            add_scaled(
                &mut expected,
                (1.0 - dot(row, row) / variance).max(0.0),
                &parts,
            );
        }
        let [noise, smooth] = [0, 1].map(|k| (seen[k] / expected[k]).clamp(0.1, 100.0));
        self.variances = Variances {
            noise: (self.variances.noise * noise).max(1.0),
            smooth: (self.variances.smooth * smooth).max(likelihood.least),
        };
        let contrasts = self
            .scene
            .objects
            .iter()
            .map(|object| object.parameters[CONTRAST]);
        self.scene.usual =
            contrasts.sum::<f64>() / (self.scene.objects.len() as f64 - 1.0 + 1.0 / ALIKE);
        let columns = self.root.transposed();
        for (i, object) in self.scene.objects.iter_mut().enumerate() {
            let own = columns
                .rows()
                .skip(1 + i * PARAMETERS)
                .take(PARAMETERS)
                .skip(SHAPE);
            let fixed: f64 = own
                .map(|row| 1.0 - dot(row, row) / object.roughness.powi(2))
                .sum();
            let shape = &object.parameters[SHAPE..];
            let squares = dot(shape, shape) + ROUGHNESS_WEIGHT * ROUGHNESS * ROUGHNESS;
            object.roughness = (squares / (fixed.max(0.0) + ROUGHNESS_WEIGHT))
                .sqrt()
                .min(MOST_ROUGHNESS);
        }
        if let Some(trend) = &mut self.scene.trend {
            let own = columns.rows().skip(columns.height() - trend.terms.len());
            trend.adapt(&Vec::from_iter(own.map(|row| dot(row, row))));
        }
        self.weigh(model)
    }

    /// The gradient of the log posterior density.
    pub fn gradient(&self, model: Model) -> Vec<f64> {
        Squares::new(model, self, &Aim::exact(model, self)).pull(&self.scene, &self.values)
    }

    /// Takes one step towards `aim`, and returns the fall in cost. The root is then out of date.
    pub fn descend(&mut self, model: Model, aim: &Aim) -> f64 {
        let squares = Squares::new(model, self, aim);
        let (before, pull) = (
            squares.cost(&self.scene, &self.values),
            squares.pull(&self.scene, &self.values),
        );
        let gain = |there: &Prediction| before - squares.cost(&there.scene, &there.values);
        for _ in 0..4 {
            let Some(step) = squares.step(&pull, &mut self.damping) else {
                break;
            };
            let hoped = dot(&step, &pull) - 0.5 * dot(&step, &squares.precision.apply(&step));
            if hoped < NEGLIGIBLE {
                break;
            }
            let mut there = model.predict(self.scene.moved(&step));
            // A straight step leaves the floor of a curved valley. The old slopes show the way back.
            if let Some(off) = there.as_ref().filter(|there| gain(there) < 0.3 * hoped) {
                let mut bend = off.values.clone();
                add_scaled(&mut bend, -1.0, &self.values);
                (self.slopes.rows().zip(&step)).for_each(|(row, x)| add_scaled(&mut bend, -x, row));
                bend.iter_mut()
                    .zip(&squares.sds)
                    .for_each(|(x, sd)| *x /= -sd);
                let back = squares.step(&squares.slopes.apply(&bend), &mut self.damping.clone());
                let bent = back.and_then(|back| model.predict(off.scene.moved(&back)));
                if bent.as_ref().is_some_and(|bent| gain(bent) > gain(off)) {
                    there = bent;
                }
            }
            match there.map(|there| (gain(&there), there)) {
                Some((gain, there)) if gain > 0.0 => {
                    self.damping = if gain > 0.4 * hoped {
                        self.damping / 4.0
                    } else {
                        2.0 * self.damping + 0.1
                    };
                    (self.slopes, self.scene, self.values) =
                        (there.slopes(), there.scene, there.values);
                    return gain;
                }
                _ => self.damping = 6.0 * self.damping + 2.0,
            }
        }
        0.0
    }

    /// Climbs to a mode, unless at its present pace it will not come near an evidence of `rival`.
    pub fn climb(mut self, model: Model, rival: f64) -> Option<Self> {
        let aim = Aim::exact(model, &self);
        self.adapt(model)?;
        let mut pace = f64::INFINITY;
        for step in 0..MOST_STEPS {
            let before = self.evidence;
            let gain = self.descend(model, &aim);
            self.weigh(model)?;
            self.adapt(model)?;
            let last = std::mem::replace(&mut pace, gain.max(self.evidence - before));
            if pace + last < 0.6
                || (step >= 2 && self.evidence + 4.0 * (pace + last) + 10.0 < rival)
            {
                break;
            }
        }
        Some(self)
    }
}
