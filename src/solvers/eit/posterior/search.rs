//! A randomised search over the number of objects and blobs and their places, judged by the evidence.

use super::diffuse::{Blob, Trend};
use super::fit::Fit;
use super::object::{CONTRAST, Object};
use super::prediction::Model;
use super::scene::Scene;
use crate::math::linalg::{Matrix, dot};
use crate::math::seed::Generator;
use crate::solvers::eit::data::protocol::Trial;
use crate::solvers::eit::data::weighing::over;
use crate::solvers::eit::geometry::mesh::distance;
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use std::f64::consts::PI;

pub const MOST_OBJECTS: usize = 8;
/// The least share of an object that lies in the body.
const LEAST_INSIDE: f64 = 0.4;
/// A search ends after this many moves, even if it is still gaining.
const MOST_MOVES: usize = 60;
/// A gain in log evidence that makes every move worth another try.
const NEWS: f64 = 3.0;
/// A good fit of a measured tank leaves variances of up to about this many times the least.
const POOR: f64 = 30.0;
/// A smooth part with this many times its least variance may be hiding a blob from the trial discs.
const UNEVEN: f64 = 2.0;
/// A disc of ratio 20, as a first guess, since the readings saturate beyond it.
const MOST_POLARISATION: f64 = 1.8;

/// What the residuals say of one trial disc. With the polarisation `q = 2 tanh(contrast/2)`, it
/// would raise the log evidence by `q pull - q² stiffness / 2`, to first order.
pub struct Hint<'a> {
    pub trial: &'a Trial,
    pull: f64,
    stiffness: f64,
}

impl Hint<'_> {
    pub fn gain(&self, polarisation: f64) -> f64 {
        polarisation * (self.pull - 0.5 * polarisation * self.stiffness)
    }

    pub fn disc(&self, polarisation: f64) -> Object {
        Object::disc(
            self.trial.centre,
            self.trial.radius,
            2.0 * (0.5 * polarisation).atanh(),
        )
    }
}

/// A hint for each trial disc that is clear of the objects, which are free to make room for it.
pub fn hints<'a>(model: Model, fit: &Fit, trials: &'a [Trial]) -> Vec<Hint<'a>> {
    let likelihood = model.likelihood;
    let sds = likelihood.sds(fit.variances);
    let residuals: Vec<f64> = (0..sds.len())
        .map(|j| (likelihood.data[j] - fit.values[j]) / sds[j])
        .collect();
    let (discs, slopes) = (over(&likelihood.discs, &sds), over(&fit.slopes, &sds));
    let directions = Matrix::product(fit.root.view(), slopes.view().subcols(0, sds.len()));
    let mimicked = Matrix::product(discs.view(), directions.t());
    // A fit that stopped short of its mode leaves a pull that is the objects' own to take up.
    let mut own = Vec::from_iter(slopes.rows().map(|row| dot(&row[..sds.len()], &residuals)));
    for ((own, x), sd) in own.iter_mut().zip(fit.scene.offsets()).zip(fit.scene.sds()) {
        *own -= x / (sd * sd);
    }
    let own = fit.root.apply(&own);
    let outlines: Vec<_> = fit.scene.objects.iter().map(Object::outline).collect();
    let clear = |&Trial {
                     centre: [x, y],
                     radius,
                     ..
                 }: &Trial| {
        let reach = 0.8 * radius;
        let points = [
            [x, y],
            [x + reach, y],
            [x - reach, y],
            [x, y + reach],
            [x, y - reach],
        ];
        !outlines
            .iter()
            .any(|outline| points.iter().any(|&point| outline.holds(point)))
    };
    let hint = |((trial, disc), mimicked): ((&'a Trial, &[f64]), &[f64])| Hint {
        trial,
        pull: dot(disc, &residuals) - dot(mimicked, &own),
        stiffness: (dot(disc, disc) - dot(mimicked, mimicked)).max(1e-100),
    };
    let all = trials.iter().zip(discs.rows()).zip(mimicked.rows());
    all.filter(|((trial, _), _)| clear(trial))
        .map(hint)
        .collect()
}

/// Whether the variances are so large that they may be standing in for an object.
pub fn is_poor(model: Model, fit: &Fit) -> bool {
    fit.variances
        .noise
        .max(fit.variances.smooth / model.likelihood.least)
        > POOR
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Add,
    Remove(usize),
    Split(usize),
    Merge(usize, usize),
    /// Starts an object again from a disc.
    Reset(usize),
    /// Turns an object into a blob, or all of them.
    Soften(Option<usize>),
    /// Turns a blob into an object.
    Harden(usize),
    AddBlob,
    RemoveBlob(usize),
    /// Adds a trend, or removes it.
    Trend,
    /// Puts a trend in place of everything.
    OnlyTrend,
}

pub struct Search {
    random: Generator,
    /// The best mode for each count of a scene's parts, the best of all first.
    pub modes: Vec<Fit>,
    /// At first objects are only added, to this fit. One that does not pay alone may with the next.
    growing: Option<Fit>,
    waiting: Vec<Move>,
    moves: usize,
}

impl Search {
    pub fn new(start: Fit, random: Generator) -> Self {
        Self {
            random,
            modes: vec![start.clone()],
            growing: Some(start),
            waiting: Vec::new(),
            moves: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.moves >= MOST_MOVES || (self.growing.is_none() && self.waiting.is_empty())
    }

    pub fn is_growing(&self) -> bool {
        self.growing.is_some()
    }

    /// Tries one move.
    pub fn advance(&mut self, model: Model, trials: &[Trial]) {
        self.moves += 1;
        let best = self.modes[0].clone();
        if let Some(fit) = self.growing.take() {
            let grown = self.attempt(model, trials, &fit, Move::Add, fit.evidence);
            grown.iter().for_each(|grown| self.keep(grown.clone()));
            let most = self.modes[0].scene.objects.len() + 1;
            let hopeful =
                |fit: &Fit| fit.scene.objects.len() < most + 2 * usize::from(is_poor(model, fit));
            self.growing = grown.filter(hopeful);
            self.plan(false);
        } else if let Some(next) = self.waiting.pop() {
            let Some(found) = self.attempt(model, trials, &best, next, best.evidence) else {
                return;
            };
            let renew = found.evidence > best.evidence + NEWS
                || (found.evidence > best.evidence && found.scene.counts() != best.scene.counts());
            self.keep(found);
            if renew {
                self.plan(true);
            }
        }
    }

    fn keep(&mut self, fit: Fit) {
        self.modes.push(fit);
        self.modes.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
        let mut seen = std::collections::BTreeSet::new();
        self.modes.retain(|mode| seen.insert(mode.scene.counts()));
    }

    /// Lists the moves from the best mode, in a random order.
    fn plan(&mut self, add: bool) {
        let Scene {
            objects,
            blobs,
            trend,
            ..
        } = &self.modes[0].scene;
        self.waiting = Vec::from_iter(add.then_some(Move::Add));
        self.waiting
            .extend((objects.len() > 1).then_some(Move::Soften(None)));
        (self.waiting)
            .extend((0..blobs.len()).flat_map(|i| [Move::Harden(i), Move::RemoveBlob(i)]));
        for (i, object) in objects.iter().enumerate() {
            self.waiting.extend([
                Move::Remove(i),
                Move::Split(i),
                Move::Reset(i),
                Move::Soften(Some(i)),
            ]);
            let near = |&j: &usize| {
                let other = &objects[j];
                other.sign == object.sign
                    && distance(other.centre(), object.centre())
                        < 2.0 * (other.radius() + object.radius())
            };
            self.waiting
                .extend((0..i).filter(near).map(|j| Move::Merge(j, i)));
        }
        self.waiting.extend([Move::AddBlob, Move::Trend]);
        self.waiting.shuffle(&mut self.random);
        // Objects may be standing in for a trend, and no other move is worth making until that is known.
        if !add && trend.is_none() {
            self.waiting.push(Move::OnlyTrend);
        }
    }

    fn attempt(
        &mut self,
        model: Model,
        trials: &[Trial],
        from: &Fit,
        next: Move,
        rival: f64,
    ) -> Option<Fit> {
        let scene = self.propose(model, trials, from, next)?;
        let found = Fit::at(model, scene, from.variances)?.climb(model, rival)?;
        // An object that only grazes the body from outside stands for a fault of an electrode.
        let within = |object: &Object| {
            let triangles = &model.body.triangles;
            let covers = object.outline().cover(triangles);
            let parts = covers.iter().map(|c| c.share * triangles[c.triangle].area);
            parts.sum::<f64>() > LEAST_INSIDE * object.area()
        };
        // A trend that does not pay has shrunk to nothing, and is no other mode.
        let idle = found.scene.trend.is_some()
            && from.scene.trend.is_none()
            && found.evidence < rival - NEWS;
        (!idle && found.scene.objects.iter().all(within)).then_some(found)
    }

    fn propose(&mut self, model: Model, trials: &[Trial], from: &Fit, next: Move) -> Option<Scene> {
        let mut scene = from.scene.clone();
        let Scene {
            objects,
            blobs,
            trend,
            ..
        } = &mut scene;
        let mut normal = || self.random.sample::<f64, _>(StandardNormal);
        let disc = |like: &Object, centre, area: f64| {
            let mut disc = Object::disc(centre, (area / PI).sqrt(), like.sign);
            disc.parameters[CONTRAST] = like.parameters[CONTRAST].min(0.5);
            disc
        };
        // A disc's readings saturate with its contrast, and a blob starts out as strong as they are.
        let soft = |object: Object| {
            let strength = 2.0 * (0.5 * object.contrast()[0]).tanh();
            Blob::like_disc(object.centre(), (object.area() / PI).sqrt(), strength)
        };
        match next {
            Move::Add | Move::AddBlob => {
                let rate = |hint: &Hint| {
                    let q =
                        (hint.pull / hint.stiffness).clamp(-MOST_POLARISATION, MOST_POLARISATION);
                    // A faint disc is less likely than a clear one. The noise varies the searches.
                    let gain =
                        hint.gain(q) * (1.0 + 0.08 * normal()) + (hint.trial.share * q.abs()).ln();
                    (gain, hint.gain(q), hint.disc(q))
                };
                let rated = hints(model, from, trials);
                let (_, gain, object) =
                    rated.iter().map(rate).max_by(|a, b| a.0.total_cmp(&b.0))?;
                let excess = from.variances.smooth / model.likelihood.least;
                match next {
                    Move::Add if gain > NEWS || is_poor(model, from) => objects.push(object),
                    Move::AddBlob if gain > NEWS || excess > UNEVEN => blobs.push(soft(object)),
                    _ => return None,
                }
            }
            Move::Soften(Some(i)) => blobs.push(soft(objects.remove(i))),
            Move::Soften(None) => blobs.extend(objects.drain(..).map(soft)),
            Move::Harden(i) => {
                let (centre, radius, contrast) = blobs.remove(i).disc();
                objects.push(Object::disc(centre, radius, contrast));
            }
            Move::RemoveBlob(i) => _ = blobs.remove(i),
            Move::Trend => *trend = trend.xor(Some(Trend::default())),
            Move::OnlyTrend => {
                (*objects, *blobs, *trend) = (vec![], vec![], Some(Trend::default()))
            }
            Move::Remove(i) => _ = objects.remove(i),
            Move::Split(i) => {
                let whole = objects.remove(i);
                let ((sin, cos), [x, y]) =
                    ((whole.axis() + 0.3 * normal()).sin_cos(), whole.centre());
                for reach in [-0.8, 0.8].map(|side| side * whole.radius()) {
                    objects.push(disc(
                        &whole,
                        [x + reach * cos, y + reach * sin],
                        0.45 * whole.area(),
                    ));
                }
            }
            Move::Merge(i, j) => {
                let (b, a) = (objects.remove(j), objects.remove(i));
                let weight =
                    |object: &Object| object.area() * (0.5 * object.contrast()[0].abs()).tanh();
                let share = weight(&b) / (weight(&a) + weight(&b));
                let way = [0, 1].map(|k| b.centre()[k] - a.centre()[k]);
                let centre = [0, 1].map(|k| a.centre()[k] + share * way[k]);
                let like = if share > 0.5 { &b } else { &a };
                let area = like.area() / share.max(1.0 - share);
                objects.push(disc(like, centre, area).stretched(way, 1.2 * share * (1.0 - share)));
            }
            Move::Reset(i) => {
                objects[i] = disc(&objects[i], objects[i].centre(), objects[i].area())
            }
        }
        (scene.inclusions() <= MOST_OBJECTS).then_some(scene)
    }
}
