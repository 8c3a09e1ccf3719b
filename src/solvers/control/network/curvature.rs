//! The cost's second variation along a path, as far as a batch shows it.
//!
//! It is the time Laplacian plus, at each node, the potentials' mean Hessian, that of the entropy of
//! a Gaussian, and a diagonal for each particle that meets more curvature than those.

use super::objective::{Objective, Paths};
use super::points::{centre, diagonal, plus, scale_rows, second_moment};
use crate::math::linalg::{Matrix, dot, rms};
use crate::solvers::control::sampling::{Use, generator, mean};
use rand::RngExt;

/// Curvature below this share of the kinetic term's is left out.
const NEGLIGIBLE: f64 = 0.05;

/// Fisher's information resists a ripple of wavenumber `k` as `k⁴`, but twins measure only `k²`.
/// This stands for the other factor: the square of a usual wavenumber of the tanh units, per deviation.
/// On a hill in four variables, steps overshot at 10, now and then at 25, and crept at 80.
const RIPPLE: f64 = 40.0;

pub(super) struct Node {
    pub mean: Vec<f64>,
    /// Turns a centred position into a column of `white`.
    pub whitener: Matrix,
    /// The cloud, with mean zero and covariance one.
    pub white: Matrix,
    /// The entropy's weight, or zero if it is negligible.
    pub entropy: f64,
    /// The weight on the gradient of a disturbance, where `entropy` is not zero.
    pub ripple: f64,
    /// `Rᵀ R` is what the potentials' Hessian has beyond that of `entropy · KL(· ‖ cloud)`.
    pub root: Option<Matrix>,
    /// The whole curvature against a dilation.
    pub total: Matrix,
    /// Further curvature in each coordinate of each particle, unless all of it is negligible.
    pub local: Option<Matrix>,
}

/// A sign for each coordinate of each particle, along which the gradients are differenced.
struct Probe {
    signs: Matrix,
    /// `E signs dualᵀ = I`.
    dual: Matrix,
}

impl Probe {
    fn new(dim: usize, count: usize) -> Option<Self> {
        let mut rng = generator(0, Use::Checking, 2);
        let signs = Matrix::from_fn(dim, count, |_, _| if rng.random() { 1.0 } else { -1.0 });
        let dual = Matrix::product(
            inverse(&second_moment(&signs, &signs))?.view(),
            signs.view(),
        );
        Some(Self { signs, dual })
    }

    /// The potentials' mean Hessian at node `k`, and how far each particle's own diagonal exceeds it.
    fn hessian(
        &self,
        objective: &Objective<'_>,
        paths: &Paths,
        k: usize,
        lengths: &[f64],
    ) -> (Matrix, Matrix) {
        let (moves, dim) = (
            scale_rows(self.signs.clone(), |j| lengths[j]),
            lengths.len(),
        );
        let moved = plus(paths.positions[k].clone(), 1.0, &moves);
        let slope = objective.add_potential(k, &moved, &mut vec![0.0; moved.width]);
        let mut change = plus(slope, -1.0, &paths.slopes[k]);
        change
            .values
            .iter_mut()
            .filter(|x| !x.is_finite())
            .for_each(|x| *x = 0.0);
        // Of an entry's two estimates, the one from the longer move counts for more.
        let fit = second_moment(&change, &self.dual);
        let mean = Matrix::from_fn(dim, dim, |i, j| {
            (fit.row(i)[j] * lengths[j] + fit.row(j)[i] * lengths[i])
                / (lengths[i].powi(2) + lengths[j].powi(2))
        });
        change.add_product(-1.0, mean.view(), moves.view());
        change
            .values
            .iter_mut()
            .zip(&moves.values)
            .for_each(|(x, step)| *x = (*x / step).max(0.0));
        (mean, change)
    }
}

impl Node {
    fn new(
        objective: &Objective<'_>,
        paths: &Paths,
        probe: &Probe,
        masses: &[f64],
        k: usize,
    ) -> Option<Self> {
        let (layout, mut cloud) = (&objective.layout, paths.positions[k].clone());
        let (dim, mean) = (layout.dim, centre(&mut cloud));
        let covariance = second_moment(&cloud, &cloud);
        let spread = covariance.spectrum()?;
        let floor = 1e-14 * spread.values[dim - 1] + 1e-26 * dot(&mean, &mean) + 1e-200;
        let variance = |i: usize| spread.values[i].max(floor);
        let whitener = scale_rows(spread.vectors.clone(), |i| variance(i).sqrt().recip());
        let white = Matrix::product(whitener.view(), cloud.view());
        let total = Matrix::zeros(dim, dim);
        let mut node = Self {
            mean,
            whitener,
            white,
            entropy: 0.0,
            ripple: 0.0,
            root: None,
            total,
            local: None,
        };
        if k == 0 {
            return Some(node);
        }
        let initial = |j: usize| objective.covariance.row(j)[j].sqrt();
        let length = |j: usize| {
            0.03 * covariance.row(j)[j].sqrt() + 1e-5 * initial(j) + 1e-7 * node.mean[j].abs()
        };
        let (mut excess, mut local) = probe.hessian(
            objective,
            paths,
            k,
            &(0..dim).map(length).collect::<Vec<_>>(),
        );
        let least = NEGLIGIBLE * masses.iter().fold(f64::MAX, |least, &m| least.min(m))
            / layout.t_end
            / if k < layout.steps {
                layout.steps as f64
            } else {
                1.0
            };
        // The cost of noise is an entropy at the end and Fisher's information throughout, which
        // resists a dilation as an entropy of this weight does.
        let noise = |j: usize| {
            let d = objective.problem.diffusion[j];
            let precision: f64 = node.whitener.rows().map(|row| row[j] * row[j]).sum();
            masses[j]
                * d
                * (f64::from(k == layout.steps) + 1.5 * d * precision * objective.quadrature(k))
        };
        let noise = (0..dim).map(noise).sum::<f64>() / dim as f64;
        let [entropy, ripple] = [1.0, RIPPLE].map(|share| objective.entropy(k) + share * noise);
        if ripple / variance(0) > least {
            (node.entropy, node.ripple) = (entropy, ripple);
            node.total
                .add_product(2.0 * node.entropy, node.whitener.t(), node.whitener.view());
            excess = plus(excess, -0.5, &node.total);
            // Where the density is steeper than the Gaussian, it is that much dearer to disturb.
            let mut steep = paths.scores[k].clone();
            steep.add_product(1.0, node.whitener.t(), node.white.view());
            local
                .values
                .iter_mut()
                .zip(&steep.values)
                .for_each(|(x, s)| *x += node.entropy * s * s);
        }
        node.local = local
            .values
            .iter()
            .any(|&x| x > 10.0 * least)
            .then_some(local);
        let excess = excess.spectrum()?;
        let first = excess.values.partition_point(|&value| value <= least);
        if first < dim {
            let axes = Matrix::from_rows(dim, excess.vectors.rows().skip(first));
            let root = scale_rows(axes, |i| excess.values[first + i].sqrt());
            node.total.add_product(1.0, root.t(), root.view());
            node.root = Some(root);
        }
        Some(node)
    }

    /// The `forces` at `time`, each reduced so that under `total` alone it would save about what it
    /// saves against the `local` curvature too.
    fn relieved(&self, forces: &Matrix, masses: &[f64], time: f64) -> Matrix {
        let mut forces = forces.clone();
        for (j, (forces, local)) in forces
            .rows_mut()
            .zip(self.local.iter().flat_map(Matrix::rows))
            .enumerate()
        {
            let give = (masses[j] / time + self.total.row(j)[j]).recip();
            forces
                .iter_mut()
                .zip(local)
                .for_each(|(force, local)| *force /= (1.0 + give * local).sqrt());
        }
        forces
    }
}

pub(super) struct Curvature {
    pub nodes: Vec<Node>,
    /// The mean curvature of the kinetic cost in each variable.
    pub masses: Vec<f64>,
    /// For each step, the Newton correction to each particle's stride, with its sign reversed.
    pub corrections: Vec<Matrix>,
    /// What those corrections would save: `½ E ξᵀH⁻¹ξ` for the forces `ξ`.
    pub gap: f64,
    /// The part of `gap` that is affine in the initial position.
    pub affine_gap: f64,
}

/// The inverse of a positive definite matrix.
pub(super) fn inverse(matrix: &Matrix) -> Option<Matrix> {
    let (_, root) = matrix.cholesky()?;
    Some(Matrix::product(root.t(), root.view()))
}

/// The curvature of `K` over the velocities of some particles at all times.
fn masses(objective: &Objective<'_>, paths: &Paths) -> Vec<f64> {
    let (dim, steps) = (objective.layout.dim, paths.velocities.len());
    let mut some = Matrix::from_fn(dim, 128, |j, i| paths.velocities[i % steps].row(j)[i]);
    let rows = some.transposed().values;
    centre(&mut some);
    let width = |(j, row): (usize, &[f64])| {
        let least = objective.covariance.row(j)[j].sqrt() / objective.layout.t_end;
        (0.5 * rms(row)).max(0.25 * least)
    };
    let widths: Vec<f64> = some.rows().enumerate().map(width).collect();
    objective.problem.masses(&rows, &widths)
}

impl Curvature {
    /// `None` if the numbers overflow.
    pub fn new(objective: &Objective<'_>, paths: &Paths) -> Option<Self> {
        let (layout, masses) = (&objective.layout, masses(objective, paths));
        let (dim, steps, mass) = (layout.dim, layout.steps, diagonal(&masses));
        let probe = Probe::new(dim, paths.costs.len())?;
        let nodes: Vec<Node> = (0..=steps)
            .map(|k| Node::new(objective, paths, &probe, &masses, k))
            .collect::<Option<_>>()?;
        // Block elimination from the last node, where `pivot` is the inverse of the one after.
        let (mut gap, mut affine_gap) = (0.0, 0.0);
        let (mut corrections, mut pivot) = (Vec::<Matrix>::new(), Matrix::zeros(dim, dim));
        for k in (1..=steps).rev() {
            let mut block = plus(nodes[k].total.clone(), layout.step(k - 1).recip(), &mass);
            let mut force = nodes[k].relieved(&paths.forces[k], &masses, layout.time(k));
            if let Some(next) = corrections.last() {
                let link = |j: usize| masses[j] / layout.step(k);
                let passed = Matrix::from_fn(dim, dim, |i, j| link(i) * pivot.row(i)[j] * link(j));
                block = plus(plus(block, layout.step(k).recip(), &mass), -1.0, &passed);
                force = plus(force, 1.0, &scale_rows(next.clone(), link));
            }
            pivot = inverse(&block)?;
            let correction = Matrix::product(pivot.view(), force.view());
            gap += 0.5 * dot(&force.values, &correction.values) / force.width as f64;
            let slope = second_moment(&force, &nodes[0].white);
            let means: Vec<f64> = force.rows().map(mean).collect();
            let answer = Matrix::product(pivot.view(), slope.view());
            affine_gap +=
                0.5 * (dot(&slope.values, &answer.values) + dot(&means, &pivot.apply(&means)));
            corrections.push(correction);
        }
        corrections.reverse();
        gap.is_finite().then_some(Self {
            nodes,
            masses,
            corrections,
            gap: gap.max(0.0),
            affine_gap,
        })
    }
}
