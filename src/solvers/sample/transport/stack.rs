//! A stack of layers, and the choice of which to fit.

use super::hierarchy::Search;
use super::layer::{Layer, Tape};
use super::linear::{self, Linear};
use super::marginal::Marginals;
use super::sample::Sample;
use crate::math::linalg::{Matrix, dot};
use std::sync::Arc;

/// The most scale parameters that are followed on each side of the linear layer.
const MAX_CENTRINGS: usize = 6;
/// A nonlinear layer stays if it leaves at most this share of the loss.
const WORTHWHILE: f64 = 0.95;
/// A loss of this much a coordinate, once shared scales are followed, suggests scales of their own.
const STUBBORN: f64 = 0.25;
/// A loss this small already lets nearly every move be accepted.
const NEGLIGIBLE: f64 = 0.03;

/// Layers, from the target's coordinates inwards.
#[derive(Clone, Default)]
pub(in super::super) struct Transport(Vec<Arc<dyn Layer>>);

/// Points on their way through a [`Transport`].
pub(in super::super) struct Image {
    /// Of each layer, innermost first.
    tapes: Vec<Tape>,
    pub points: Matrix,
    pub log_jacobians: Vec<f64>,
}

impl Transport {
    /// This map, with one more layer on the inside.
    pub fn then(&self, layer: impl Layer + 'static) -> Self {
        let mut longer = self.clone();
        longer.0.push(Arc::new(layer));
        longer
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `x` for each row `y`, and its log Jacobian if that is `wanted`.
    pub fn place(&self, whitened: Matrix, wanted: bool) -> Image {
        let mut image = Image {
            tapes: Vec::with_capacity(self.0.len()),
            log_jacobians: vec![0.0; if wanted { whitened.height() } else { 0 }],
            points: whitened,
        };
        for layer in self.0.iter().rev() {
            (image.tapes).push(layer.forward(&mut image.points, &mut image.log_jacobians));
        }
        image
    }

    /// `y` for each row `x`.
    pub fn whiten(&self, points: &Matrix) -> Matrix {
        (self.0.iter()).fold(points.clone(), |points, layer| layer.inverse(&points))
    }

    /// Gradients of the potential in `y`, which includes the Jacobian, from those in `x`.
    pub fn pull(&self, image: &Image, mut gradients: Matrix) -> Matrix {
        for (layer, tape) in self.0.iter().zip(image.tapes.iter().rev()) {
            layer.pull(tape, &mut gradients);
        }
        gradients
    }

    /// How well this map fits `sample` as it is.
    pub fn measure(&self, sample: &Sample) -> Fit {
        let sample = (self.0.iter()).fold(sample.clone(), |sample, layer| sample.through(&**layer));
        Fit::new(self.clone(), sample)
    }

    /// This map with more layers inside it, fitted to `sample`. They are linear unless `curved`.
    /// `None` if the sample does not spread in every coordinate.
    pub fn fit(&self, sample: &Sample, curved: bool) -> Option<Fit> {
        let start = self.measure(sample);
        let plain = start.with(Linear::fit(&start.sample)?);
        if !curved || plain.loss < NEGLIGIBLE {
            return Some(plain);
        }
        // A funnel is simplest in the model's own coordinates, and a correlated block once it is
        // whitened, so both orders are tried.
        let mut best = plain.centred();
        let mut centred = start.centred();
        if best.loss > STUBBORN * sample.points.width as f64 {
            centred = centred.paired();
        }
        if centred.transport.0.len() > self.0.len()
            && let Some(linear) = Linear::fit(&centred.sample)
        {
            let other = centred.with(linear).centred();
            if other.loss < best.loss {
                best = other;
            }
        }
        if let Some(reshaped) = Marginals::fit(&best.sample).map(|layer| best.with(layer))
            && reshaped.loss < best.loss
        {
            best = reshaped;
        }
        Some(best.with(Linear::diagonal(&best.sample)?))
    }
}

/// A map, and the sample that it was fitted to in its inner coordinates.
pub(in super::super) struct Fit {
    pub transport: Transport,
    pub sample: Sample,
    /// The Fisher divergence that is left.
    pub loss: f64,
}

impl Fit {
    fn new(transport: Transport, sample: Sample) -> Self {
        Self {
            transport,
            loss: sample.loss(),
            sample,
        }
    }

    fn with(&self, layer: impl Layer + 'static) -> Self {
        let sample = self.sample.through(&layer);
        Self::new(self.transport.then(layer), sample)
    }

    /// Adds centring layers for as long as they help.
    fn centred(mut self) -> Self {
        let mut refused = Vec::new();
        for _ in 0..MAX_CENTRINGS {
            if self.loss < NEGLIGIBLE || refused.len() > 1 {
                break;
            }
            let Some((scale, layer)) = Search::new(&self.sample).shared(&refused) else {
                break;
            };
            match self.with(layer) {
                next if next.loss < WORTHWHILE * self.loss => self = next,
                _ => refused.push(scale),
            }
        }
        self
    }

    /// Adds a centring layer in which each child has a scale of its own, if that helps.
    fn paired(self) -> Self {
        let next = Search::new(&self.sample)
            .pairs()
            .map(|layer| self.with(layer));
        next.filter(|next| next.loss < WORTHWHILE * self.loss)
            .unwrap_or(self)
    }

    /// The largest sd that is left in any direction. Trajectories must be longer by this factor.
    pub fn widest(&self) -> f64 {
        let (first, second) = linear::halves(&self.sample.points);
        let variance = |rows: &Matrix, direction: &[f64]| {
            let along = rows.apply(direction);
            dot(&along, &along) / along.len() as f64
        };
        // A direction that one half of the sample chose is measured on the other.
        let across = |chooser: &Matrix, measured: &Matrix| {
            let axes = linear::principal_axes(chooser, 4.min(chooser.width));
            (axes.rows().map(|axis| variance(measured, axis))).fold(0.0, f64::max)
        };
        let joint = 0.5 * (across(&first, &second) + across(&second, &first));
        let single = self.sample.moments().into_iter().map(|m| m.spread);
        let noise = 1.0 + 3.0 * (2.0 / self.sample.effective()).sqrt();
        (joint.max(single.fold(0.0, f64::max)) / noise)
            .max(1.0)
            .sqrt()
    }
}
