//! The readings that a scene predicts, and their derivatives.

use super::diffuse::{self, Blob};
use super::object::{CONTRAST, Cover, Object, PARAMETERS};
use super::scene::{DRIFT_SD, Scene};
use crate::math::linalg::{Matrix, add_scaled};
use crate::solvers::eit::data::likelihood::Likelihood;
use crate::solvers::eit::geometry::body::Body;
use crate::solvers::eit::model::network::{Network, Potentials};
use std::borrow::Cow;

/// A triangle that an outline cuts conducts as a Maxwell Garnett mixture with this depolarisation.
/// Round grains have a half; a little more makes up for the stiffness of linear elements.
const DEPOLARISATION: f64 = 0.6;
/// An overlap of area `a` costs `½ (OVERLAP_COST a / (a + OVERLAP_AREA))²`. Objects thus keep apart and
/// off the boundary, unless the data insist.
const OVERLAP_COST: f64 = 4.0;
const OVERLAP_AREA: f64 = 0.015;
/// The width of the strip along the boundary that counts as an overlap.
const WALL: f64 = 0.06;

/// The model of one frame.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub body: &'a Body,
    pub network: &'a Network,
    pub likelihood: &'a Likelihood,
}

/// A scene on the mesh, and what it predicts.
pub struct Prediction<'a> {
    model: Model<'a>,
    pub scene: Scene,
    /// The likelihood's modes, and then a residual for each overlap.
    pub values: Vec<f64>,
    /// The change in the network's response, before the drift.
    pub response: Vec<f64>,
    covers: Vec<Vec<Cover>>,
    /// A row an object: its share of each triangle.
    shares: Matrix,
    /// Each triangle's polarisation, which is what mixes in proportion to area.
    mixed: Vec<f64>,
    /// Each triangle's part in the blobs and the trend.
    diffuse: Vec<f64>,
    potentials: Cow<'a, Potentials>,
}

impl<'a> Model<'a> {
    /// An object's polarisation `(σ - 1) / (1 + N (σ - 1))`, and the derivative by its parameter.
    fn polarisation(&self, object: &Object) -> [f64; 2] {
        let [contrast, slope] = object.contrast();
        let n = self.depolarisation();
        let below = 1.0 + n * contrast.exp_m1();
        [
            contrast.exp_m1() / below,
            slope * contrast.exp() / (below * below),
        ]
    }

    fn depolarisation(&self) -> f64 {
        if self.network.is_linear() {
            0.5
        } else {
            DEPOLARISATION
        }
    }

    /// The change in a triangle's conductivity, from its polarisation and its `diffuse` change in the
    /// log, and then the derivatives by those two.
    fn change(&self, polarisation: f64, diffuse: f64) -> [f64; 3] {
        if self.network.is_linear() {
            // The readings of a lone disc are linear in its polarisation at any contrast.
            return [polarisation + diffuse, 1.0, 1.0];
        }
        let (scale, below) = (diffuse.exp(), 1.0 - DEPOLARISATION * polarisation);
        let ratio = scale * (1.0 + polarisation / below);
        [ratio - 1.0, scale / (below * below), ratio]
    }

    /// Each triangle's part in the blobs and the trend of `scene`.
    fn diffuse(&self, scene: &Scene) -> Vec<f64> {
        let Body {
            triangles, terms, ..
        } = self.body;
        let mut logs = match &scene.trend {
            Some(trend) => terms.apply(&trend.terms),
            None => vec![0.0; triangles.len()],
        };
        for profile in scene.blobs.iter().map(Blob::profile) {
            for (log, triangle) in logs.iter_mut().zip(triangles) {
                *log += profile.value(triangle.centroid);
            }
        }
        logs
    }

    /// Nothing, if the equations are singular.
    pub fn predict(self, scene: Scene) -> Option<Prediction<'a>> {
        let triangles = &self.body.triangles;
        let covers: Vec<_> = scene
            .objects
            .iter()
            .map(|object| object.outline().cover(triangles))
            .collect();
        let (mut shares, mut mixed) = (
            Matrix::zeros(covers.len(), triangles.len()),
            vec![0.0; triangles.len()],
        );
        for ((object, cover), shares) in scene.objects.iter().zip(&covers).zip(shares.rows_mut()) {
            let [own, _] = self.polarisation(object);
            for &Cover {
                triangle, share, ..
            } in cover
            {
                shares[triangle] = share;
                mixed[triangle] += share * (own - mixed[triangle]);
            }
        }
        let diffuse = self.diffuse(&scene);
        let changes: Vec<_> = (0..triangles.len())
            .filter(|&at| mixed[at] != 0.0 || diffuse[at] != 0.0)
            .map(|at| (at, self.change(mixed[at], diffuse[at])[0]))
            .collect();
        let (response, potentials) = self.network.solve(&changes)?;
        let drift = -DRIFT_SD * scene.drift;
        let mut values = self.likelihood.entries.apply(&response);
        values.iter_mut().for_each(|value| *value *= drift.exp());
        add_scaled(&mut values, drift.exp_m1(), &self.likelihood.at_rest);
        let mut found = Prediction {
            model: self,
            scene,
            values,
            response,
            covers,
            shares,
            mixed,
            diffuse,
            potentials,
        };
        let costs: Vec<f64> = found.pairs().map(|(i, j)| found.overlap(i, j)[0]).collect();
        found.values.extend(costs);
        found
            .values
            .iter()
            .all(|value| value.is_finite())
            .then_some(found)
    }
}

impl Prediction<'_> {
    /// Each triangle's conductivity over the background's.
    pub fn ratios(&self) -> impl Iterator<Item = f64> {
        let n = self.model.depolarisation();
        let ratio = move |(q, log): (&f64, &f64)| log.exp() * (1.0 + q / (1.0 - n * q));
        self.mixed.iter().zip(&self.diffuse).map(ratio)
    }

    fn change(&self, triangle: usize) -> [f64; 3] {
        (self.model).change(self.mixed[triangle], self.diffuse[triangle])
    }

    /// The pairs of objects that may overlap. An object with itself stands for it with the wall.
    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        (0..self.covers.len()).flat_map(|i| (0..=i).map(move |j| (i, j)))
    }

    /// The area of a triangle that object `i` has to share with `j`, if it covers it.
    fn taken(&self, i: usize, j: usize, at: usize) -> f64 {
        let triangle = &self.model.body.triangles[at];
        triangle.area
            * if i == j {
                f64::from(triangle.depth < WALL)
            } else {
                self.shares.row(j)[at]
            }
    }

    /// The residual of an overlap, and its derivative by the area.
    fn overlap(&self, i: usize, j: usize) -> [f64; 2] {
        let parts = self.covers[i]
            .iter()
            .map(|cover| cover.share * self.taken(i, j, cover.triangle));
        let area: f64 = parts.sum();
        let sum = area + OVERLAP_AREA;
        [area / sum, OVERLAP_AREA / (sum * sum)].map(|x| OVERLAP_COST * x)
    }

    /// The derivatives of [`Self::values`], a row a parameter.
    pub fn slopes(&self) -> Matrix {
        let Model {
            network,
            likelihood,
            ..
        } = self.model;
        let entries = Matrix::from_rows(
            network.entries(),
            (0..self.covers.len())
                .map(|i| self.object_slopes(i).values)
                .chain([self.diffuse_slopes().values]),
        );
        let modes = Matrix::scaled_product(
            (-DRIFT_SD * self.scene.drift).exp(),
            entries.view(),
            likelihood.entries.t(),
        );
        let mut slopes = Matrix::zeros(1 + modes.height(), self.values.len());
        add_scaled(&mut slopes.values[..modes.width], -DRIFT_SD, &self.values);
        add_scaled(&mut slopes.values, -DRIFT_SD, &likelihood.at_rest);
        for (row, modes) in slopes.rows_mut().skip(1).zip(modes.rows()) {
            row[..modes.len()].copy_from_slice(modes);
        }
        for (column, (i, j)) in (modes.width..).zip(self.pairs()) {
            let [_, rate] = self.overlap(i, j);
            for (i, j) in [(i, j), (j, i)]
                .into_iter()
                .take(if i == j { 1 } else { 2 })
            {
                let mut sum = [0.0; PARAMETERS];
                for Cover {
                    triangle, slopes, ..
                } in &self.covers[i]
                {
                    slopes.iter().for_each(|slopes| {
                        add_scaled(&mut sum, rate * self.taken(i, j, *triangle), &**slopes)
                    });
                }
                for (row, slope) in slopes.rows_mut().skip(1 + i * PARAMETERS).zip(sum) {
                    row[column] = slope;
                }
            }
        }
        slopes
    }

    /// The derivatives of the response by parameters that change the conductivities of these
    /// `triangles` at their own rate times the `motions`, a row a triangle.
    fn response_slopes(&self, triangles: &[(usize, f64)], motions: &Matrix) -> Matrix {
        // So many triangles' derivatives stay in the cache.
        const BATCH: usize = 128;
        let network = self.model.network;
        let mut slopes = Matrix::zeros(motions.width, network.entries());
        for (index, batch) in triangles.chunks(BATCH).enumerate() {
            let mut by_triangle = Matrix::zeros(batch.len(), slopes.width);
            for (row, &weight) in by_triangle.rows_mut().zip(batch) {
                network.add_slopes(&self.potentials, &[weight], row);
            }
            let motions = motions.t().subcols(index * BATCH, batch.len());
            slopes.add_product(1.0, motions, by_triangle.view());
        }
        slopes
    }

    /// The derivatives of the response by the parameters of the blobs and the trend.
    fn diffuse_slopes(&self) -> Matrix {
        let Model { body, network, .. } = self.model;
        if self.scene.is_sharp() {
            return Matrix::zeros(0, network.entries());
        }
        let profiles: Vec<_> = self.scene.blobs.iter().map(Blob::profile).collect();
        let terms = self.scene.trend.map_or(0, |trend| trend.terms.len());
        let mut motions = Matrix::zeros(0, profiles.len() * diffuse::PARAMETERS + terms);
        let mut touched = Vec::new();
        for at in (0..self.diffuse.len()).filter(|&at| terms > 0 || self.diffuse[at] != 0.0) {
            for profile in &profiles {
                let slopes = profile.slopes(body.triangles[at].centroid);
                motions.values.extend(slopes.unwrap_or_default());
            }
            motions.values.extend(&body.terms.row(at)[..terms]);
            touched.push((at, self.change(at)[2]));
        }
        self.response_slopes(&touched, &motions)
    }

    /// The derivatives of the response by the parameters of object `i`.
    fn object_slopes(&self, i: usize) -> Matrix {
        let model = self.model;
        let polarisations: Vec<_> = self
            .scene
            .objects
            .iter()
            .map(|object| model.polarisation(object))
            .collect();
        let [own, by_contrast] = polarisations[i];
        let (mut inside, mut edge, mut motions) =
            (Vec::new(), Vec::new(), Matrix::zeros(0, PARAMETERS));
        for Cover {
            triangle,
            share,
            slopes,
        } in &self.covers[i]
        {
            let share_of = |j: usize| self.shares.row(j)[*triangle];
            let showing: f64 = (i + 1..self.covers.len())
                .map(|j| 1.0 - share_of(j))
                .product();
            let rate = showing * self.change(*triangle)[1];
            let Some(slopes) = slopes else {
                inside.push((*triangle, rate * by_contrast));
                continue;
            };
            let beneath = (0..i).fold(0.0, |q, j| q + share_of(j) * (polarisations[j][0] - q));
            let mut motion = slopes.map(|slope| slope * (own - beneath));
            motion[CONTRAST] = share * by_contrast;
            motions.values.extend(motion);
            edge.push((*triangle, rate));
        }
        let mut slopes = self.response_slopes(&edge, &motions);
        let width = slopes.width;
        model.network.add_slopes(
            &self.potentials,
            &inside,
            &mut slopes.values[CONTRAST * width..][..width],
        );
        slopes
    }
}
