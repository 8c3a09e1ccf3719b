//! Riccati's recursion on a mesh, the cost of its law in continuous time, and the next mesh.

use super::affine::{Affine, Move};
use super::covariance::Mesh;
use super::model::{Charge, Model, inverted, plus, sandwich, times};
use crate::math::linalg::{Matrix, add_scaled, dot};
use crate::math::monitor::Cancelled;
use crate::solvers::control::cost::Cost;
use crate::solvers::control::mesh::{locate, node_time};
use crate::solvers::control::problem::Problem;
use crate::solvers::control::tally::{Counter, Flaw, Record, Tally, scale};

/// Gauss's rule on the unit interval, as places and weights.
const GAUSS: [[f64; 2]; 3] = [
    [0.112_701_665_379_258_3, 5.0 / 18.0],
    [0.5, 8.0 / 18.0],
    [0.887_298_334_620_741_7, 5.0 / 18.0],
];
/// The most steps of a mesh.
const MOST_STEPS: usize = 4096;

/// Whether the best law is affine, and the moments give its cost.
pub(in crate::solvers::control) fn admits(problem: &Problem<'_>) -> bool {
    let is_quadratic =
        |cost: &dyn Cost| cost.formula().is_some_and(|formula| formula.is_quadratic());
    let mut densities =
        (problem.target.iter().map(|target| &target.density)).chain([&problem.initial]);
    problem.costs().into_iter().flatten().all(is_quadratic)
        && (problem.crowding() == 0.0 || densities.all(|density| density.as_gaussian().is_some()))
}

fn mesh<'a>(model: &'a Model<'a>, times: &[f64]) -> Mesh<'a> {
    let last = times.len() - 1;
    let charge = |k: usize| {
        let span = 0.5 * (times[last.min(k + 1)] - times[k.saturating_sub(1)]);
        let (mut charge, mut weight) = (
            model.running(times[k], span),
            span * model.problem.entropy_weight,
        );
        if k == last {
            charge.mean.add(1.0, &model.terminal.mean);
            charge.spread = plus(charge.spread, 1.0, &model.terminal.spread);
            weight += model.problem.target_weight();
        }
        (charge, weight)
    };
    Mesh {
        model,
        lengths: times.windows(2).map(|ends| ends[1] - ends[0]).collect(),
        charges: (0..=last).map(charge).collect(),
    }
}

/// For costs with these `curvatures` at the nodes, each step's best map `(I + h P)⁻¹`, where `P`
/// is the curvature of the cost to go. `None` if the cost is unbounded below.
fn riccati<'a>(lengths: &[f64], curvatures: impl Fn(usize) -> &'a Matrix) -> Option<Vec<Matrix>> {
    let (mut ahead, mut maps) = (curvatures(lengths.len()).clone(), Vec::new());
    for (k, &h) in lengths.iter().enumerate().rev() {
        let (map, _) = inverted(&plus(Matrix::scalar(ahead.width, 1.0), h, &ahead))?;
        ahead = plus(times(&map, &ahead), 1.0, curvatures(k));
        maps.push(map);
    }
    maps.reverse();
    Some(maps)
}

/// The best mean at each node.
fn means(mesh: &Mesh<'_>) -> Option<Vec<Vec<f64>>> {
    let maps = riccati(&mesh.lengths, |k| &mesh.charges[k].0.mean.curvature)?;
    let (mut slope, mut shifts) = (mesh.charges[maps.len()].0.mean.slope.clone(), Vec::new());
    for (map, (charge, _)) in maps.iter().zip(&mesh.charges).rev() {
        slope = map.apply(&slope);
        shifts.push(slope.clone());
        add_scaled(&mut slope, 1.0, &charge.mean.slope);
    }
    let mut means = vec![vec![0.0; slope.len()]];
    for (k, shift) in shifts.iter().rev().enumerate() {
        means.push(maps[k].apply(&means[k]));
        add_scaled(&mut means[k + 1], -mesh.lengths[k], shift);
    }
    Some(means)
}

/// The cost of `moves` on the mesh.
fn discrete_cost(mesh: &Mesh<'_>, moves: &[Move], maps: &[Matrix], means: &[Vec<f64>]) -> f64 {
    let (noise, mut covariance, mut cost) = (&mesh.model.diffusion, mesh.model.start.clone(), 0.0);
    for (k, (charge, weight)) in mesh.charges.iter().enumerate() {
        cost += charge.of(&means[k], &covariance) + mesh.model.crowding(*weight, &covariance);
        if let Some(own) = moves.get(k) {
            let (h, before) = (mesh.lengths[k], plus(covariance, mesh.lengths[k], noise));
            let stride = plus(Matrix::scalar(before.width, -1.0), 1.0, &maps[k]);
            cost += 0.5 * h * dot(&own.velocity, &own.velocity);
            cost += 0.5 / h * dot(&times(&stride, &before).values, &stride.values);
            covariance = plus(sandwich(&maps[k], &before), h, noise);
        }
    }
    cost
}

/// The cost of `moves` in continuous time, with the noise acting throughout, and its kinetic part.
fn true_cost(model: &Model<'_>, nodes: &[f64], moves: &[Move]) -> [f64; 2] {
    let (problem, dim) = (model.problem, model.centre.len());
    let (mut covariance, mut mean) = (model.start.clone(), vec![0.0; dim]);
    let (mut cost, mut kinetic) = (0.0, 0.0);
    for (own, ends) in moves.iter().zip(nodes.windows(2)) {
        let (h, rates, back) = (ends[1] - ends[0], &own.rates, own.axes.transposed());
        let (first, noise) = (
            sandwich(&own.axes, &covariance),
            sandwich(&own.axes, &model.diffusion),
        );
        // Along the axes, `Σ' = κ Σ + Σ κ + 2D` with `κ = rate / (1 + τ rate)` has a closed form.
        let after = |tau: f64| {
            Matrix::from_fn(dim, dim, |i, j| {
                let [a, b] = [i, j].map(|axis| 1.0 + tau * rates[axis]);
                let ratio = (a - b) / b;
                let mean_log = if ratio == 0.0 {
                    1.0
                } else {
                    ratio.ln_1p() / ratio
                };
                a * (b * first.row(i)[j] + 2.0 * noise.row(i)[j] * tau * mean_log)
            })
        };
        for [share, weight] in GAUSS {
            let (tau, span, mut mean) = (share * h, weight * h, own.mean.clone());
            add_scaled(&mut mean, tau, &own.velocity);
            let along = after(tau);
            let spreading =
                |i: usize| (rates[i] / (1.0 + tau * rates[i])).powi(2) * along.row(i)[i];
            kinetic += 0.5
                * span
                * (dot(&own.velocity, &own.velocity) + (0..dim).map(spreading).sum::<f64>());
            cost += model.crowding(span * problem.entropy_weight, &along);
            if problem.running_cost.or(problem.pair_cost).is_some() {
                cost += model
                    .running(ends[0] + tau, span)
                    .of(&mean, &sandwich(&back, &along));
            }
        }
        (covariance, mean) = (sandwich(&back, &after(h)), own.mean.clone());
        add_scaled(&mut mean, h, &own.velocity);
    }
    cost += model.terminal.of(&mean, &covariance)
        + model.crowding(problem.target_weight(), &covariance);
    [cost + kinetic, kinetic]
}

/// Twice as many steps, each with an equal share of the time, the change of scale and the turning.
fn refined(nodes: &[f64], moves: &[Move]) -> Vec<f64> {
    let (steps, t_end) = (moves.len(), nodes[moves.len()]);
    let turn = |k: usize| {
        let (before, after) = (&moves[k.saturating_sub(1)], &moves[(k + 1).min(steps - 1)]);
        let changes = before.velocity.iter().zip(&after.velocity);
        changes.map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
    };
    let speed = moves
        .iter()
        .map(|own| dot(&own.velocity, &own.velocity).sqrt())
        .fold(1e-300, f64::max);
    let weight = |k: usize| {
        let h = nodes[k + 1] - nodes[k];
        let scaling = moves[k].rates.iter().map(|rate| (h * rate).ln_1p().abs());
        h / t_end + 0.5 * scaling.fold(0.0, f64::max) + 0.25 * turn(k) / speed
    };
    let weights: Vec<f64> = (0..steps).map(weight).collect();
    let (each, mut out, mut passed) = (
        weights.iter().sum::<f64>() / (2 * steps) as f64,
        Vec::new(),
        0.0,
    );
    for (weight, ends) in weights.iter().zip(nodes.windows(2)) {
        while out.len() < 2 * steps && out.len() as f64 * each < passed + weight {
            out.push(ends[0] + (ends[1] - ends[0]) * (out.len() as f64 * each - passed) / weight);
        }
        passed += weight;
    }
    out.push(t_end);
    out
}

/// The covariances at the times `to`, from those at the times `from`.
fn interpolated(from: &[f64], covariances: &[Matrix], to: &[f64]) -> Vec<Matrix> {
    let at = |&time: &f64| {
        let (k, share) = locate(from, time);
        let change = plus(covariances[k + 1].clone(), -1.0, &covariances[k]);
        plus(covariances[k].clone(), share, &change)
    };
    to.iter().map(at).collect()
}

/// Solves a problem that this method [`admits`]. `None` if its matrices cannot be factored.
pub(in crate::solvers::control) fn solve(
    problem: &Problem<'_>,
    counter: &mut Counter<'_>,
) -> Result<Option<(Affine, Tally)>, Cancelled> {
    let (Some(model), dim, t_end) = (Model::new(problem), problem.dim(), problem.t_end) else {
        return Ok(None);
    };
    // A step's work grows as the cube of the variables, so large blocks get fewer digits.
    let aim = (1e-5 * (dim as f64 / 8.0).max(1.0).powi(2)).min(2e-3);
    // One straight step has no finer one to agree with, and a pulse in time must not be missed.
    let least = if dim <= 32 && problem.running_cost.or(problem.pair_cost).is_some() {
        64
    } else {
        0
    };
    let steps = problem
        .steps
        .unwrap_or(if problem.is_straight() { 1 } else { 4 });
    let even = |steps| Vec::from_iter((0..=steps).map(|k| node_time(t_end, steps, false, k)));
    let mut nodes = even(steps);
    let end = model
        .goal
        .clone()
        .unwrap_or_else(|| plus(model.start.clone(), t_end, &model.diffusion));
    let mut known = (vec![0.0, t_end], vec![model.start.clone(), end]);
    let (mut history, mut previous) = (Vec::new(), f64::INFINITY);
    loop {
        counter.report("refining")?;
        let mesh = mesh(&model, &nodes);
        let is_finite = |(charge, _): &(Charge, f64)| {
            charge.spread.is_finite() && charge.mean.value.is_finite()
        };
        let (Some(means), Some(mut maps)) = (
            means(&mesh),
            riccati(&mesh.lengths, |k| &mesh.charges[k].0.spread),
        ) else {
            // Long steps can make a bounded problem seem unbounded.
            if problem.steps.is_none() && !problem.is_straight() && nodes.len() < 64 && dim <= 128 {
                nodes = even(64);
                continue;
            }
            let flaw = if mesh.charges.iter().all(is_finite) {
                Flaw::Unbounded
            } else {
                Flaw::NotFinite
            };
            return Ok(Some((Affine::still(dim, t_end), Tally::flawed(flaw))));
        };
        let mut left = 0.0;
        counter.count += 1;
        if problem.crowding() > 0.0 {
            let guess = interpolated(&known.0, &known.1, &nodes);
            let mut widened = guess.clone();
            for (covariance, &h) in widened[1..].iter_mut().zip(&mesh.lengths) {
                add_scaled(&mut covariance.values, 1.5 * h, &model.diffusion.values);
            }
            let Some(mut path) = mesh.path(guess).or_else(|| mesh.path(widened)) else {
                return Ok(None);
            };
            let tolerance = 1e-11 * problem.energy(0.0).max(problem.crowding().min(1.0));
            left = mesh.minimise(
                &mut path,
                tolerance.max(aim.powi(3) * problem.energy(0.0)),
                counter,
            )?;
            (maps, known) = (path.maps(), (nodes.clone(), path.covariances));
        }
        let step = |(k, map): (usize, &Matrix)| {
            let (spectrum, h) = (map.spectrum()?, mesh.lengths[k]);
            Some(Move {
                mean: means[k].clone(),
                velocity: (means[k + 1]
                    .iter()
                    .zip(&means[k])
                    .map(|(to, from)| (to - from) / h))
                .collect(),
                rates: spectrum.values.iter().map(|f| (f - 1.0) / h).collect(),
                axes: spectrum.vectors,
            })
        };
        let Some(mut moves) = maps
            .iter()
            .enumerate()
            .map(step)
            .collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        let (discrete, [real, kinetic]) = (
            discrete_cost(&mesh, &moves, &maps, &means),
            true_cost(&model, &nodes, &moves),
        );
        let energy = problem.energy(kinetic + t_end * model.kinetic.value);
        let (cost, gap) = match problem.steps {
            Some(_) => (discrete, left),
            None if problem.is_straight() => (real, left + (real - discrete).abs()),
            None => (
                real,
                left + f64::max((real - discrete).abs(), (real - previous).abs() / 3.0),
            ),
        };
        let iteration = counter.count;
        history.extend((cost + gap).is_finite().then_some(Record {
            iteration,
            cost,
            gap,
        }));
        let is_settled = gap <= aim * scale(cost, energy) && moves.len() >= least;
        let is_full = 2 * moves.len() > MOST_STEPS.min(Problem::MAX_SIZE / (dim * dim));
        let is_final = problem.steps.is_some() || problem.is_straight() || !cost.is_finite();
        if !(is_final || is_settled || is_full || counter.is_spent()) {
            (nodes, previous) = (refined(&nodes, &moves), real);
            continue;
        }
        let origin = model.whiten.apply(&model.centre);
        moves
            .iter_mut()
            .for_each(|own| add_scaled(&mut own.mean, 1.0, &origin));
        let law = Affine {
            times: nodes,
            whiten: model.whiten.clone(),
            unwhiten: model.unwhiten.clone(),
            moves,
        };
        let tally = Tally {
            cost,
            cost_error: 0.0,
            gap,
            energy,
            between: real - discrete,
            missed: 0.0,
            flaw: (!cost.is_finite()).then_some(Flaw::NotFinite),
            iterations: counter.count,
            history,
        };
        return Ok(law.is_sound(dim).then_some((law, tally)));
    }
}
