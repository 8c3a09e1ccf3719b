//! What an image is made of, and its prior.

use super::diffuse::{self, Blob, Trend};
use super::object::{CONTRAST, Object, PARAMETERS, SHAPE};
use crate::math::linalg::add_scaled;

/// The prior sd of a change in the whole body's log conductivity, as from its temperature.
pub const DRIFT_SD: f64 = 0.2;
/// The means of the Poisson priors on the numbers of objects and of blobs. Each is as likely to be
/// of either sign.
pub const MEAN_OBJECTS: f64 = 3.0;
const MEAN_BLOBS: f64 = 0.5;
/// The log odds of a trend, less what the evidence would lose by integrating over its size and decay.
const TREND_ODDS: f64 = -5.0;
/// The prior correlation of two objects' contrasts, as one experiment tends to use like materials.
pub const ALIKE: f64 = 0.5;
/// A step of a centre or of a trend's term counts this many times as long as one of another parameter.
const SENSITIVE: f64 = 4.0;

/// The parameters are the drift, over its sd, then each object's, each blob's and the trend's. Later
/// objects lie on top.
#[derive(Clone, Debug, Default)]
pub struct Scene {
    pub drift: f64,
    pub objects: Vec<Object>,
    pub blobs: Vec<Blob>,
    pub trend: Option<Trend>,
    /// The mean of the objects' parameters of contrast. Its own prior has the variance [`ALIKE`].
    pub usual: f64,
}

impl Scene {
    /// Each parameter less its prior mean.
    pub fn offsets(&self) -> Vec<f64> {
        let offsets = |object: &Object| {
            let mut offsets = object.parameters;
            offsets[CONTRAST] -= self.usual;
            offsets
        };
        [self.drift]
            .into_iter()
            .chain(self.objects.iter().flat_map(offsets))
            .chain(self.blobs.iter().flat_map(|blob| blob.parameters))
            .chain(self.trend.iter().flat_map(|trend| trend.terms))
            .collect()
    }

    /// Their prior sds.
    pub fn sds(&self) -> Vec<f64> {
        let sds = |object: &Object| -> [f64; PARAMETERS] {
            std::array::from_fn(|k| match k {
                CONTRAST => (1.0 - ALIKE).sqrt(),
                SHAPE.. => object.roughness,
                _ => 1.0,
            })
        };
        [1.0]
            .into_iter()
            .chain(self.objects.iter().flat_map(sds))
            .chain(self.blobs.iter().flat_map(|_| [1.0; diffuse::PARAMETERS]))
            .chain(self.trend.iter().flat_map(Trend::sds))
            .collect()
    }

    /// The weight of each parameter in the length of a step.
    pub fn weights(&self) -> Vec<f64> {
        let part = |count: usize| (0..count).map(|k| if k < 2 { SENSITIVE } else { 1.0 });
        [1.0]
            .into_iter()
            .chain(self.objects.iter().flat_map(|_| part(PARAMETERS)))
            .chain(self.blobs.iter().flat_map(|_| part(diffuse::PARAMETERS)))
            .chain(self.trend.iter().flat_map(|t| t.terms.map(|_| SENSITIVE)))
            .collect()
    }

    pub fn moved(&self, step: &[f64]) -> Self {
        let (mut moved, (sharp, rest)) = (
            self.clone(),
            step[1..].split_at(self.objects.len() * PARAMETERS),
        );
        let (soft, trending) = rest.split_at(self.blobs.len() * diffuse::PARAMETERS);
        moved.drift += step[0];
        for (object, step) in moved.objects.iter_mut().zip(sharp.chunks(PARAMETERS)) {
            *object = object.moved(step);
        }
        for (blob, step) in (moved.blobs.iter_mut()).zip(soft.chunks(diffuse::PARAMETERS)) {
            add_scaled(&mut blob.parameters, 1.0, step);
        }
        if let Some(trend) = &mut moved.trend {
            add_scaled(&mut trend.terms, 1.0, trending);
        }
        moved
    }

    /// How many objects are resistive and how many conductive, the same of blobs, and the trends.
    pub fn counts(&self) -> [usize; 5] {
        let objects = |sign| self.objects.iter().filter(|o| o.sign == sign).count();
        let blobs = |sign| self.blobs.iter().filter(|b| b.sign == sign).count();
        let trends = self.trend.iter().count();
        [objects(-1.0), objects(1.0), blobs(-1.0), blobs(1.0), trends]
    }

    /// How many objects and blobs it has.
    pub fn inclusions(&self) -> usize {
        self.objects.len() + self.blobs.len()
    }

    pub fn is_sharp(&self) -> bool {
        self.blobs.is_empty() && self.trend.is_none()
    }

    /// The log prior odds of having these parts, against having none.
    pub fn odds(&self) -> f64 {
        (0.5 * MEAN_OBJECTS).ln() * self.objects.len() as f64
            + (0.5 * MEAN_BLOBS).ln() * self.blobs.len() as f64
            + self.trend.map_or(0.0, |_| TREND_ODDS)
    }
}
