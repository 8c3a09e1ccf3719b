//! Draws of whole images, by randomised maximum likelihood.
//!
//! A *member* of the ensemble is the fit to perturbed data under a perturbed prior. For a linear
//! model that is an exact draw; here it follows the curved valleys that a Gaussian would leave.
//! Some of the variance is kept back and drawn from the member's own Gaussian, several times over.

use super::fit::{Aim, Fit};
use super::prediction::Model;
use super::scene::{ALIKE, DRIFT_SD, MEAN_OBJECTS, Scene};
use super::search::hints;
use crate::math::linalg::{Matrix, dot};
use crate::math::seed::Generator;
use crate::solvers::eit::data::likelihood::Variances;
use crate::solvers::eit::data::protocol::Protocol;
use rand::RngExt;
use rand_distr::StandardNormal;

/// The draws from an average member, and their share of the variance.
pub const DRAWS: usize = 8;
const KEPT_BACK: f64 = 0.25;
/// The sds of the logs of the noise's level, the size of the smooth part or the trend, and a roughness. Each rests on
/// few numbers, and varies from member to member.
const NOISE_SD: f64 = 0.15;
const SMOOTH_SD: f64 = 0.3;
const ROUGHNESS_SD: f64 = 0.35;
/// The sd of the log of the whole change's scale, which rests on the fit of the baseline.
const GAIN_SD: f64 = 0.02;
/// The errors were sized on the data that the objects were fitted to, and are taken as this much larger.
const CAUTION: f64 = 1.25;
/// Polarisations that stand for equal parts of the prior on a contrast.
const POLARISATIONS: [f64; 6] = [-1.98, -1.7, -0.8, 0.8, 1.7, 1.98];
/// A larger gain in log evidence than this is beyond a linear estimate, and for the search to judge.
const MOST_GAIN: f64 = 2.0;
/// The members' weights are tempered by this power, so that a few do not take all the draws.
const WEIGHT_POWER: f64 = 0.7;
/// Gauss-Newton steps for one member. Most need half as many.
const MOST_STEPS: usize = 16;

/// An image: `log(σ/σ₀)` is the background, the scene's blobs and trend, and the contrast of the
/// last object that holds a point.
pub struct Draw {
    /// At each site of the lattice.
    pub background: Vec<f64>,
    pub scene: Scene,
}

pub fn normals(random: &mut Generator, count: usize) -> Vec<f64> {
    (0..count).map(|_| random.sample(StandardNormal)).collect()
}

/// A fit to perturbed data.
pub struct Member {
    fit: Fit,
    /// A fit does not feel how much room the data leave round it, and this makes up for that.
    pub weight: f64,
}

impl Member {
    /// A member about `mode`. The same `random` with the other `side` mirrors it.
    pub fn new(model: Model, mode: &Fit, side: f64, random: &mut Generator) -> Option<Self> {
        let mut normal = |sd: f64| side * sd * random.sample::<f64, _>(StandardNormal);
        let mut fit = mode.clone();
        fit.variances.noise *= normal(2.0 * NOISE_SD).exp();
        fit.variances.smooth *= normal(2.0 * SMOOTH_SD).exp();
        fit.scene.usual += normal((ALIKE / mode.scene.objects.len().max(1) as f64).sqrt());
        fit.scene
            .objects
            .iter_mut()
            .for_each(|object| object.roughness *= normal(ROUGHNESS_SD).exp());
        if let Some(trend) = &mut fit.scene.trend {
            trend.size *= normal(SMOOTH_SD).exp();
        }
        let (mut aim, gain) = (Aim::exact(model, &fit), normal(GAIN_SD).exp());
        let share = (1.0 - KEPT_BACK).sqrt();
        for (datum, sd) in aim.data.iter_mut().zip(model.likelihood.sds(fit.variances)) {
            *datum = gain * *datum + normal(CAUTION * share * sd);
        }
        aim.mean = fit
            .scene
            .sds()
            .iter()
            .map(|sd| normal(share * sd))
            .collect();
        let mut pace = f64::INFINITY;
        for _ in 0..MOST_STEPS {
            let last = std::mem::replace(&mut pace, fit.descend(model, &aim));
            if pace + last < 0.5 {
                break;
            }
        }
        fit.weigh(model)?;

        // The evidence of the unperturbed problem as linearised here, which a linear model keeps constant.
        let mut plain = fit.clone();
        (plain.variances, plain.scene.usual) = (mode.variances, mode.scene.usual);
        (plain.scene.objects.iter_mut().zip(&mode.scene.objects))
            .for_each(|(own, like)| own.roughness = like.roughness);
        (plain.scene.trend.iter_mut().zip(&mode.scene.trend))
            .for_each(|(own, like)| own.size = like.size);
        plain.weigh(model)?;
        let way = plain.root.apply(&plain.gradient(model));
        let gain = plain.evidence + 0.5 * dot(&way, &way) - mode.evidence;
        Some(Self {
            fit,
            weight: (WEIGHT_POWER * gain.clamp(-100.0, MOST_GAIN)).exp(),
        })
    }

    pub fn draws(
        &self,
        model: Model,
        protocol: &Protocol,
        count: usize,
        random: &mut Generator,
    ) -> Vec<Draw> {
        let root = &self.fit.root;
        let scores = Matrix {
            values: normals(random, count * root.width),
            width: root.width,
        };
        let steps = Matrix::scaled_product(KEPT_BACK.sqrt(), scores.view(), root.view());
        images(model, protocol, &self.fit, &steps, random)
    }
}

/// The images at these `steps` from `fit`, each with a smooth part and any unseen objects.
pub fn images(
    model: Model,
    protocol: &Protocol,
    fit: &Fit,
    steps: &Matrix,
    random: &mut Generator,
) -> Vec<Draw> {
    let (likelihood, count) = (model.likelihood, steps.height());
    // The smooth part's least variance stands for errors of the model, and only the rest is in the body.
    let (own, sds) = (
        (fit.variances.smooth - likelihood.least).max(0.0),
        likelihood.sds(fit.variances),
    );
    let errors = likelihood.sds(Variances {
        smooth: fit.variances.smooth - own,
        ..fit.variances
    });
    // A draw from its prior is corrected by what it and fresh errors leave unexplained.
    let mut bumps = Matrix::from_fn(count, likelihood.bumps.height(), |_, _| {
        own.sqrt() * random.sample::<f64, _>(StandardNormal)
    });
    let mut left = Matrix::product(bumps.view(), likelihood.bumps.view());
    left.add_product(1.0, steps.view(), fit.slopes.view().subcols(0, left.width));
    for row in left.rows_mut() {
        for (j, (x, normal)) in row.iter_mut().zip(normals(random, sds.len())).enumerate() {
            *x = (likelihood.data[j] - fit.values[j] - *x - errors[j] * normal) / (sds[j] * sds[j]);
        }
    }
    bumps.add_product(own, left.view(), likelihood.bumps.t());
    let smooth = Matrix::product(bumps.view(), protocol.heights.view());

    // Where the readings are blind, objects turn up as often as the prior says.
    let hints = hints(model, fit, &protocol.trials);
    let unseen: Vec<_> = (hints
        .iter()
        .flat_map(|hint| POLARISATIONS.map(|q| (hint, q))))
    .map(|(hint, q)| {
        let prior = MEAN_OBJECTS * hint.trial.share / POLARISATIONS.len() as f64;
        (prior * hint.gain(q).min(MOST_GAIN).exp(), hint, q)
    })
    .collect();
    let draw = |(step, smooth): (&[f64], &[f64])| {
        let mut scene = fit.scene.moved(step);
        let present = unseen
            .iter()
            .filter(|(chance, ..)| random.random::<f64>() < *chance);
        (scene.objects).splice(..0, present.map(|(_, hint, q)| hint.disc(*q)));
        Draw {
            background: smooth.iter().map(|x| x + DRIFT_SD * scene.drift).collect(),
            scene,
        }
    };
    steps.rows().zip(smooth.rows()).map(draw).collect()
}
