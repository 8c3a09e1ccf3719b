//! Finds a hierarchy in draws and their gradients, and fits a [`Centring`] layer to it.

use super::centring::{Centring, Child, LOG_SCALE, Parent, SHIFT, Weights, feature_columns};
use super::lanes::{dot, exponentiate, ridged, zip};
use super::{Moments, Sample};
use crate::math::linalg::{Matrix, add_scaled, share};
use crate::solvers::sample::statistics::{mean_and_sd, sum_of};
use std::array::from_fn;

/// The times that a child's mean is fitted, with a step for its scale between them.
const ROUNDS: usize = 4;
/// A child's twelve weights need no more draws than this.
const MOST_DRAWS: usize = 768;
/// The most coordinates that are considered as the scale.
const CANDIDATES: usize = 24;
/// Likewise where each child has a scale of its own.
const OWN_CANDIDATES: usize = 1024;
/// A dependence counts as evidence for a scale beyond this many squared standard errors.
const SIGNIFICANT: f64 = 12.0;
/// Once the scale is chosen, less makes a coordinate its child.
const SUGGESTIVE: f64 = 4.0;
/// In the search for dependence, one draw counts as at most this many sds.
const CLIP: f64 = 3.0;

/// A sample, laid out for the search.
pub(super) struct Search {
    sample: Sample,
    /// How many independent draws it is worth.
    effective: f64,
    moments: Vec<Moments>,
    /// These four have a coordinate a row. The last two are standardised.
    points: Matrix,
    gradients: Matrix,
    x: Matrix,
    g: Matrix,
}

impl Search {
    pub fn new(sample: &Sample) -> Self {
        let effective = sample.effective().min(0.8 * MOST_DRAWS as f64);
        let sample = sample.thinned(MOST_DRAWS);
        let (points, gradients) = (sample.points.transposed(), sample.gradients.transposed());
        Self {
            moments: sample.moments(),
            x: standardized(&points, 1),
            // A funnel's few huge gradients would leave all the others near zero after one pass.
            g: standardized(&gradients, 3),
            sample,
            effective,
            points,
            gradients,
        }
    }

    /// The likeliest scales. A scale's gradient is a sum over its children, so its own marginal fits it badly.
    fn candidates(&self, count: usize, refused: &[usize]) -> Vec<usize> {
        let mut all = Vec::from_iter((0..self.moments.len()).filter(|j| !refused.contains(j)));
        all.sort_by(|&a, &b| self.moments[b].loss().total_cmp(&self.moments[a].loss()));
        all.truncate(count);
        all
    }

    fn parent(&self, index: usize) -> Parent {
        Parent {
            index,
            mean: self.moments[index].mean,
            gain: self.moments[index].spread.sqrt().recip(),
        }
    }

    /// Finds the coordinate on which others depend most, apart from those `refused`, and fits them.
    pub fn shared(&self, refused: &[usize]) -> Option<(usize, Centring)> {
        let (n, d, effective) = (self.x.width, self.moments.len(), self.effective);
        let candidates = self.candidates(CANDIDATES, refused);
        let (widths, evidence) = dependence(&self.x, &self.g, &candidates, effective);
        let score = |row: usize| -> f64 {
            let children = evidence.row(row).iter().zip(widths.row(row));
            children
                .map(|(e, size)| size * (1.0 - SIGNIFICANT / e).max(0.0))
                .sum()
        };
        let best = (0..candidates.len()).max_by(|&a, &b| score(a).total_cmp(&score(b)))?;
        let scale = (score(best) > 0.0).then_some(candidates[best])?;
        let mut children: Vec<usize> = (0..d)
            .filter(|&j| evidence.row(best)[j] > SUGGESTIVE)
            .collect();

        // The location moves with the children, and its gradient against theirs.
        let correlations = |columns: &Matrix| {
            let mut sum = vec![0.0; n];
            (children.iter())
                .for_each(|&j| add_scaled(&mut sum, widths.row(best)[j], columns.row(j)));
            let scale = (n as f64 * dot(&sum, &sum)).sqrt().recip();
            Vec::from_iter(columns.rows().map(|column| scale * dot(column, &sum)))
        };
        let (along, against) = (correlations(&self.x), correlations(&self.g));
        let tie = |j: &usize| (along[*j] - against[*j]).abs();
        let others = (0..d).filter(|&j| {
            j != scale && children != [j] && tie(&j).powi(2) * effective > 2.0 * SIGNIFICANT
        });
        let location = others
            .max_by(|a, b| tie(a).total_cmp(&tie(b)))
            .unwrap_or(scale);
        children.retain(|&j| j != location);

        let parents = [scale, location].map(|index| self.parent(index));
        let basis = Basis::new(feature_columns(parents[0], parents[1], &self.sample.points));
        let fits = self.each(&children, |&index| self.child(index, parents[0], &basis));
        Some((
            scale,
            Centring::new(Some(parents), fits.into_iter().flatten().collect()),
        ))
    }

    /// Finds pairs in which one coordinate is the scale of the other, as under a horseshoe prior, and fits them.
    pub fn pairs(&self) -> Option<Centring> {
        let (d, candidates) = (self.moments.len(), self.candidates(OWN_CANDIDATES, &[]));
        let (_, evidence) = dependence(&self.x, &self.g, &candidates, self.effective);
        let mut links = Vec::new();
        for (&scale, row) in candidates.iter().zip(evidence.rows()) {
            let children = row.iter().zip(0..).filter(|(e, _)| **e > SIGNIFICANT);
            links.extend(children.map(|(&e, child)| (e, [child, scale])));
        }
        links.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut taken, mut pairs) = (vec![false; d], Vec::new());
        for (_, [a, b]) in links {
            if !(taken[a] || taken[b]) {
                (taken[a], taken[b]) = (true, true);
                pairs.push([a, b]);
            }
        }
        // The evidence does not tell which of the two should follow the other, so both ways are tried.
        let [straight, reversed] = [0, 1].map(|first| {
            let fits = self.each(&pairs, |pair| {
                let scale = self.parent(pair[1 - first]);
                let basis = Basis::new(feature_columns(scale, scale, &self.sample.points));
                self.child(pair[first], scale, &basis)
            });
            let layer = Centring::new(None, fits.iter().flatten().copied().collect());
            let moments = self.sample.through(&layer).moments();
            let losses = pairs
                .iter()
                .map(|&[a, b]| moments[a].loss() + moments[b].loss());
            Vec::from_iter(losses.zip(fits))
        });
        let both_ways = pairs.iter().zip(straight).zip(reversed);
        let children = Vec::from_iter(both_ways.filter_map(|((&[a, b], one), other)| {
            let (loss, child) = if other.0 < one.0 { other } else { one };
            child.filter(|_| loss < self.moments[a].loss() + self.moments[b].loss())
        }));
        (!children.is_empty()).then(|| Centring::new(None, children))
    }

    /// Makes a fit for each of the `jobs`, side by side.
    fn each<J: Sync>(
        &self,
        jobs: &[J],
        fit: impl Fn(&J) -> Option<Child> + Sync,
    ) -> Vec<Option<Child>> {
        let mut fits = vec![None; jobs.len()];
        let work = 1000 * self.x.width * jobs.len();
        share(fits.iter_mut().zip(jobs), work, |(out, job)| {
            *out = fit(job)
        });
        fits
    }

    /// Fits how a coordinate follows the features in `basis`, unless it does not.
    fn child(&self, index: usize, scale: Parent, basis: &Basis) -> Option<Child> {
        let (m, x, g) = (
            self.moments[index],
            self.points.row(index),
            self.gradients.row(index),
        );
        let size = sum_of(g, |g| g.abs().sqrt()) / g.len() as f64;
        // For a standard normal, the mean of √|g| squared is 0.68.
        let unit = (m.spread.sqrt() * 0.68).sqrt() / size;
        let mut weights = basis.fit(
            &zip(x, x, |x, _| (x - m.mean) / unit),
            &zip(g, g, |g, _| g * unit),
        )?;
        (weights[0], weights[1]) = (m.mean + unit * weights[0], unit * weights[1]);
        weights[LOG_SCALE.start] += unit.ln();
        Some(Child {
            index,
            scale,
            weights,
        })
    }
}

/// The rows, standardised and clipped `passes` times.
fn standardized(rows: &Matrix, passes: usize) -> Matrix {
    let mut rows = rows.clone();
    for row in rows.rows_mut() {
        for _ in 0..passes {
            let (mean, sd) = mean_and_sd(row);
            let scale = sd.recip();
            row.iter_mut()
                .for_each(|x| *x = ((*x - mean) * scale).clamp(-CLIP, CLIP));
        }
    }
    rows
}

/// How each coordinate's width, and the bend of its mean, depend on each candidate: the squared
/// size of that dependence, and the same in squared standard errors. `x` and `g` hold one
/// standardised coordinate a row, and the results one candidate a row.
fn dependence(x: &Matrix, g: &Matrix, candidates: &[usize], effective: f64) -> (Matrix, Matrix) {
    let (d, n) = (x.height(), x.width as f64);
    let (mut sizes, mut evidence) = (
        Matrix::zeros(candidates.len(), d),
        Matrix::zeros(candidates.len(), d),
    );
    let u = Matrix::from_rows(x.width, candidates.iter().map(|&j| x.row(j))).values;
    let bent = zip(&u, &u, |u, _| {
        (u * u - 1.0) * std::f64::consts::FRAC_1_SQRT_2
    });
    let tests = [
        [u, zip(&x.values, &g.values, |x, g| g * g - x * x)],
        [bent, zip(&x.values, &g.values, |x, g| g - x)],
    ];
    for test in tests {
        let [probes, responses] = test.map(|values| Matrix {
            values,
            width: x.width,
        });
        let means = Matrix::scaled_product(1.0 / n, probes.view(), responses.t());
        let noises: Vec<f64> = responses
            .rows()
            .map(|r| dot(r, r) / (n * effective) + 1e-12)
            .collect();
        for (row, &candidate) in candidates.iter().enumerate() {
            for j in (0..d).filter(|&j| j != candidate) {
                let size = means.row(row)[j].powi(2);
                sizes.values[row * d + j] += size;
                evidence.values[row * d + j] += size / noises[j];
            }
        }
    }
    (sizes, evidence)
}

/// The features at every draw, which all children share.
struct Basis {
    features: [Vec<f64>; 6],
    /// The product of each feature of the scale with itself and each before it.
    products: [Vec<Vec<f64>>; 4],
    /// The lower triangle of the features' Gram matrix.
    gram: [[f64; 6]; 6],
}

impl Basis {
    fn new(features: [Vec<f64>; 6]) -> Self {
        Self {
            products: from_fn(|k| {
                (0..=k)
                    .map(|l| zip(&features[k], &features[l], |a, b| a * b))
                    .collect()
            }),
            gram: from_fn(|k| {
                from_fn(|l| {
                    if l <= k {
                        dot(&features[k], &features[l])
                    } else {
                        0.0
                    }
                })
            }),
            features,
        }
    }

    /// The sum of the first features with these weights.
    fn combination(&self, weights: &[f64]) -> Vec<f64> {
        let mut sum = vec![0.0; self.features[0].len()];
        (weights.iter().zip(&self.features))
            .for_each(|(&weight, feature)| add_scaled(&mut sum, weight, feature));
        sum
    }

    /// Minimises `Σ (σ g - z)²` over the scale and the mean in turn, for `x` and `g` of like size.
    /// `None` if the child is no better for it than with a constant scale and a linear mean.
    fn fit(&self, x: &[f64], g: &[f64]) -> Option<Weights> {
        let (n, features) = (x.len() as f64, &self.features);
        // The logarithms give a start that is near even where the scale spans decades.
        let mut logs = zip(g, g, |g, _| g * g + 1e-3);
        exponentiate(&mut logs, true);
        logs.iter_mut().for_each(|log| *log = -0.5 * *log - 0.6);
        let ridges = [0.0, 1.0, 0.01 * n, 0.01 * n];
        let mut log_scale = ridged(
            |k, l| self.gram[k][l],
            ridges,
            from_fn(|k| dot(&features[k], &logs)),
        );
        let (mut round, mut noise) = (0, 1.0);
        let (mean, loss) = loop {
            let mut sigmas = self.combination(&log_scale);
            exponentiate(&mut sigmas, false);
            let inverses = zip(&sigmas, &sigmas, |sigma, _| sigma.recip());
            let line = [
                zip(&features[4], &inverses, |v, inverse| v * inverse),
                inverses,
            ];
            let steep = zip(&sigmas, g, |sigma, g| sigma * g);
            let mut misses = zip(
                &zip(x, &line[1], |x, inverse| x * inverse),
                &steep,
                |z, g| z - g,
            );
            let design = |k: usize| {
                if k < 2 {
                    &line[1 - k]
                } else {
                    &features[k - 2]
                }
            };
            let gram = |k: usize, l: usize| {
                if l < 2 {
                    dot(design(k), design(l))
                } else {
                    self.gram[k - 2][l - 2]
                }
            };
            let mean: [f64; 8] =
                ridged(gram, prior(noise, 2), from_fn(|k| dot(design(k), &misses)));
            (0..8).for_each(|k| add_scaled(&mut misses, -mean[k], design(k)));
            let loss = dot(&misses, &misses) / n;
            round += 1;
            if round == ROUNDS {
                break (mean, loss);
            }
            noise = loss;

            // The overall size has a closed form, and the rest takes a step of Newton's method.
            let wide = zip(&misses, &steep, |miss, g| miss + g);
            let size = (dot(&wide, &wide) / dot(&steep, &steep)).sqrt();
            let shrinkage = size.recip();
            log_scale[0] += 0.5 * size.ln();
            let curvature = zip(&wide, &steep, |z, g| {
                2.0 * (z * z * shrinkage + g * g * size)
            });
            let excess = zip(&wide, &steep, |z, g| z * z * shrinkage - g * g * size);
            let ridges = prior::<4>(loss, 1);
            let pulls = from_fn(|k| dot(&features[k], &excess) - ridges[k] * log_scale[k]);
            let step = ridged(|k, l| dot(&self.products[k][l], &curvature), ridges, pulls);
            log_scale = from_fn(|k| log_scale[k] + step[k]);
        };
        const LINEAR: [usize; 3] = [0, 1, 4];
        let misses = zip(x, g, |x, g| x - g);
        let pulls = LINEAR.map(|k| dot(&features[k], &misses));
        let explained = dot(
            &ridged(|k, l| self.gram[LINEAR[k]][LINEAR[l]], [1e-6; 3], pulls),
            &pulls,
        );
        let plain = (dot(&misses, &misses) - explained) / n;
        let mut weights = Weights::default();
        weights[..2].copy_from_slice(&mean[..2]);
        weights[LOG_SCALE].copy_from_slice(&log_scale);
        weights[SHIFT].copy_from_slice(&mean[2..]);
        // Nine more weights would gain about 18/n from noise alone.
        (loss < plain * (1.0 - 24.0 / n)).then_some(weights)
    }
}

/// A prior of sd about 1/2 on all but the first `free` coefficients, against noise of variance `loss`.
fn prior<const K: usize>(loss: f64, free: usize) -> [f64; K] {
    from_fn(|k| if k < free { 0.0 } else { 8.0 * loss + 1e-4 })
}
