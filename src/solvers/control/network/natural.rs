//! The natural gradient: a damped Gauss-Newton step in the metric of [`Curvature`].

use super::curvature::{Curvature, Node, inverse};
use super::flow::Result;
use super::gram::{Block, Gram};
use super::layout::load;
use super::points::{diagonal, plus, scale_rows, second_moment};
use super::update::Batch;
use crate::compute::tape::{Calculus, View};
use crate::math::linalg::{Matrix, add_scaled, dot};

/// The inverse second moment of the features `[a; x; 1]`. The ridge keeps units that nearly repeat
/// each other from taking large weights that cancel, and the covariance `blur` does the same for a
/// cloud that has collapsed.
fn feature_precision(node: &Node, units: Option<&Matrix>, blur: &Matrix) -> Option<Matrix> {
    let (dim, count, width) = (
        node.mean.len(),
        node.white.width,
        units.map_or(0, Matrix::height),
    );
    let (size, ones) = (width + dim + 1, vec![1.0; count]);
    let features = units
        .into_iter()
        .flat_map(Matrix::rows)
        .chain(node.white.rows());
    let features = Matrix::from_rows(count, features.chain([ones.as_slice()]));
    let blur = Matrix::product(
        Matrix::product(node.whitener.view(), blur.view()).view(),
        node.whitener.t(),
    );
    let mut moment = second_moment(&features, &features);
    for (i, row) in moment.rows_mut().enumerate() {
        match i.checked_sub(width) {
            None => row[i] += 1e-3,
            Some(j) if j < dim => add_scaled(&mut row[width..], 1.0, blur.row(j)),
            Some(_) => {}
        }
    }
    let origin = node.whitener.apply(&node.mean);
    let change = Matrix::from_fn(size, size, |i, j| {
        match (i.checked_sub(width), j.checked_sub(width)) {
            (Some(i), Some(j)) if i < dim && j < dim => node.whitener.row(i)[j],
            (Some(i), Some(_)) if i < dim => -origin[i],
            _ => f64::from(i == j),
        }
    });
    let root = Matrix::product(moment.cholesky()?.1.view(), change.view());
    Some(Matrix::product(root.t(), root.view()))
}

/// The inverse of each layer's own block of `G`, as if the flow's Jacobian were its mean.
///
/// Without entropy, `G` has no other blocks at the optimum: there, the policy itself makes the best
/// of a disturbance.
fn factors<D: Calculus>(
    batch: &Batch<'_, '_, D>,
    parameters: &[f64],
    curvature: &Curvature,
) -> Option<Vec<(Vec<View>, Matrix, Matrix)>> {
    let (layout, mut blocks) = (batch.layout, Vec::new());
    let (dim, mass) = (layout.dim, diagonal(&curvature.masses));
    let tiny = 1e-5;
    let blur = Matrix::from_fn(dim, dim, |i, j| tiny * batch.objective.covariance.row(i)[j]);
    // The Hessian of the cost still to come.
    let mut ahead = curvature.nodes[layout.steps].total.clone();
    for k in (0..layout.steps).rev() {
        let (weights, node, units) = (
            layout.weights(k),
            &curvature.nodes[k],
            batch.paths.units.get(k),
        );
        let h = layout.step(k);
        let stiffness = plus(scale_rows(mass.clone(), |_| h), h * h, &ahead);
        let (mut jacobian, mut parts) = (
            load(parameters, weights.skip),
            vec![weights.skip, weights.offset],
        );
        if let Some(a) = units {
            let [w, b] = weights.layers[0];
            let (v, slope) = (load(parameters, weights.output), |j| {
                a.row(j).iter().map(|a| 1.0 - a * a)
            });
            let sloped = scale_rows(load(parameters, w), |j| {
                slope(j).sum::<f64>() / a.width as f64
            });
            jacobian.add_product(1.0, v.view(), sloped.view());
            parts.insert(0, weights.output);
            // A unit with next to no output must still not move far.
            let floor = curvature.gap / layout.steps as f64 + 1e-30;
            let reach = Matrix::product(v.t(), Matrix::product(stiffness.view(), v.view()).view());
            // Nor may the units together have more freedom than the batch can pin down.
            let share = (1.0 + 2.0 * (a.height() * dim) as f64 / a.width as f64).powi(-2);
            let weight =
                |j: usize| reach.row(j)[j] * slope(j).map(|p| p * p).sum::<f64>() / a.width as f64;
            let left = scale_rows(Matrix::scalar(a.height(), 1.0), |j| {
                share / (weight(j) + floor)
            });
            blocks.push((vec![w, b], left, feature_precision(node, None, &blur)?));
        }
        blocks.push((
            parts,
            inverse(&stiffness)?,
            feature_precision(node, units, &blur)?,
        ));
        let map = plus(Matrix::scalar(dim, 1.0), h, &jacobian);
        let carried = Matrix::product(ahead.view(), map.view());
        ahead = node.total.clone();
        ahead.add_product(1.0, map.t(), carried.view());
        let momenta = scale_rows(jacobian.clone(), |j| curvature.masses[j]);
        ahead.add_product(h, jacobian.t(), momenta.view());
    }
    Some(blocks)
}

/// One update, shortened by `rate`. The `damping` follows how well the model foretold the fall.
pub(super) fn update<D: Calculus>(
    batch: &mut Batch<'_, '_, D>,
    parameters: &mut Vec<f64>,
    damping: &mut f64,
    rate: f64,
) -> Result<()> {
    let Some(curvature) = Curvature::new(batch.objective, &batch.paths) else {
        return Ok(());
    };
    let Some(factors) = factors(batch, parameters, &curvature) else {
        return Ok(());
    };
    let (tape, layout) = (&mut *batch.tape, batch.layout);
    let blocks = factors
        .into_iter()
        .map(|(parts, left, right)| Block::new(tape.device(), parts, &left, &right));
    let mut blocks = blocks.collect::<Result<Vec<_>>>()?;
    let mut gram = Gram::kinetic(tape, &batch.flow, layout, &curvature.masses)?;
    for (node, &x) in curvature.nodes.iter().zip(&batch.flow.positions) {
        if let Some(root) = &node.root {
            gram.add_curvature(tape, root, x)?;
        }
        if let Some(local) = &node.local {
            gram.add_diagonal(tape, local, x)?;
        }
        if node.entropy > 0.0 {
            gram.add_entropy(
                tape,
                [node.entropy, node.ripple],
                [&node.whitener, &node.white, &curvature.nodes[0].white],
                x,
            )?;
        }
    }
    // A batch with few particles for its features would be overfitted by a full step.
    let crowding = 2.0 * (layout.dim + layout.width()) as f64 / batch.paths.costs.len() as f64;
    let (least, cap) = if layout.width() == 0 {
        (1e-9, 20)
    } else {
        (crowding * crowding, 10)
    };
    *damping = damping.clamp(least, 1e12);
    let direction = gram.solve(tape, &mut blocks, &batch.gradient, *damping, (0.1, cap))?;
    let slope = dot(&direction, &batch.gradient);
    let (length, fall) = batch.backtrack(parameters, &direction, rate)?;
    let ratio = fall / (slope * length * (1.0 - 0.5 * length));
    *damping *= match ratio {
        _ if length < rate => 4.0,
        0.5.. => 0.25,
        0.25.. => 1.0,
        _ => 2.0,
    };
    Ok(())
}
