//! Cheaper paths than a policy's, sought from dispersed starts and by no network.
//!
//! Moving all the particles together changes neither their entropy nor their pair cost, so such a
//! move is always a fair trial. Where particles do not feel each other, each may also move alone.

use super::objective::{Objective, Paths};
use super::points::{add_dots, centre, normals, plus, scale_rows, shifted};
use crate::math::linalg::{Matrix, add_scaled, dot, rms};
use crate::math::monitor::Cancelled;
use crate::solvers::control::sampling::{Use, dispersed, generator, mean};
use crate::solvers::control::tally::Counter;
use std::f64::consts::PI;

/// The particles that are tried.
const PARTICLES: usize = 32;

/// Whether some path, along one of these or straight, gets ever cheaper as it is stretched.
pub(super) fn is_unbounded(objective: &Objective<'_>, paths: &Paths) -> bool {
    const TRIED: usize = 32;
    let (start, steps) = (&paths.positions[0], objective.layout.steps);
    let largest = |clouds: &[Matrix]| {
        clouds
            .iter()
            .flat_map(|x| &x.values)
            .fold(1e-300, |most, x| x.abs().max(most))
    };
    let rays = normals(&mut generator(0, Use::Checking, 1), start.height(), TRIED);
    let few = |cloud: &Matrix| Matrix::from_fn(cloud.height(), TRIED, |j, i| cloud.row(j)[i]);
    let own: Vec<Matrix> = paths
        .positions
        .iter()
        .map(|x| plus(few(x), -1.0, &few(start)))
        .collect();
    let straight = (0..=steps).map(|k| plus(Matrix::zeros(start.height(), TRIED), k as f64, &rays));
    let reach = 1.0 + largest(&paths.positions);
    [own, straight.collect()].iter().any(|shape| {
        let [near, far] = [1e6, 1e9].map(|radius| {
            let stretch = (radius * reach / largest(shape)).min(1e300);
            objective
                .mechanics(shape.iter().map(|x| plus(few(start), stretch, x)).collect())
                .costs
        });
        near.iter()
            .zip(far)
            .any(|(&near, far)| near < 0.0 && far <= 1e3 * near)
    })
}

/// Whether `cloud` is clear of itself when it is moved by `shift`: all but 1% of a Gaussian would be.
fn is_apart(cloud: &Matrix, shift: &[f64]) -> bool {
    let mut along = Matrix::product(Matrix::from_rows(shift.len(), [shift]).view(), cloud.view());
    centre(&mut along);
    dot(shift, shift) > 5.0 * rms(&along.values)
}

/// Four places where the potential of node `k` is low, and which the population's `cloud` there
/// tells apart if it can. The first two are the most promising, and the others the deepest.
///
/// Each start slides down its gradient by whichever of many lengths gains most. So a well is found
/// from its faintest skirts, where the cost itself is flat to rounding.
fn wells(
    objective: &Objective<'_>,
    (k, cloud): (usize, &Matrix),
    centre: &[f64],
    radii: [f64; 2],
) -> Vec<Vec<f64>> {
    const STARTS: usize = 48;
    const LENGTHS: usize = 64;
    let (dim, mut generator) = (centre.len(), generator(0, Use::Searching, 2 + k as u64));
    let mut places = dispersed(&mut generator, centre, radii, STARTS);
    if let Some(target) =
        (objective.problem.target.as_ref()).filter(|_| k == objective.layout.steps)
    {
        places.values.extend(target.density.draw(STARTS, 0));
    }
    let count = places.height();
    let length =
        |n: usize| 0.03 * radii[0] * (30.0 * radii[1] / radii[0]).powf(n as f64 / LENGTHS as f64);
    let mut costs = vec![0.0; count];
    for _ in 0..5 {
        costs.fill(0.0);
        let slopes = objective
            .add_potential(k, &places.transposed(), &mut costs)
            .transposed();
        for ((place, slope), cost) in places.rows_mut().zip(slopes.rows()).zip(&mut costs) {
            let largest = slope
                .iter()
                .fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most));
            let tried = Matrix::from_fn(dim, LENGTHS, |j, n| {
                place[j] - length(n) * (slope[j] / largest)
            });
            let mut found = vec![0.0; LENGTHS];
            objective.add_potential(k, &tried, &mut found);
            for (n, found) in found.into_iter().enumerate() {
                if found < *cost {
                    *cost = found;
                    (place.iter_mut().zip(tried.rows())).for_each(|(x, row)| *x = row[n]);
                }
            }
        }
    }
    let t_end = objective.layout.t_end;
    let velocities = Matrix::from_fn(dim, count, |j, i| (places.row(i)[j] - centre[j]) / t_end);
    let weight = if k == objective.layout.steps {
        1.0
    } else {
        t_end / objective.quadrature(k)
    };
    let moving = objective.kinetic(&velocities).0;
    let total = |i: usize| (costs[i] * weight + t_end * moving[i]).min(f64::MAX);
    let mut order = Vec::from_iter(0..count);
    order.sort_by(|&a, &b| total(a).total_cmp(&total(b)));
    // The deepest count too, since a shorter way to them may be found.
    let mut deepest = order.clone();
    deepest.sort_by(|&a, &b| costs[a].min(f64::MAX).total_cmp(&costs[b].min(f64::MAX)));
    let mut found = vec![Vec::from_iter(cloud.rows().map(mean))];
    for (ranking, fallback) in [(&order, 0), (&order, 6), (&deepest, 0), (&deepest, 12)] {
        let is_new = |&&i: &&usize| {
            found.iter().all(|known| {
                let shift = places.row(i).iter().zip(known).map(|(x, y)| x - y);
                is_apart(cloud, &Vec::from_iter(shift))
            })
        };
        let chosen = ranking.iter().find(is_new).unwrap_or(&ranking[fallback]);
        found.push(places.row(*chosen).to_vec());
    }
    found.split_off(1)
}

/// Some paths, in groups that each take one displacement at each node.
struct Trials<'a> {
    objective: &'a Objective<'a>,
    /// At each node, with the members of a group side by side.
    paths: Vec<Matrix>,
    members: usize,
}

impl Trials<'_> {
    /// The mean cost of each group under these `shifts`, and its mean force at each node.
    fn evaluate(&self, shifts: &[Matrix]) -> (Vec<f64>, Vec<Matrix>) {
        let moved = |(cloud, shift): (&Matrix, &Matrix)| {
            let mut cloud = cloud.clone();
            let groups = cloud.values.chunks_mut(self.members).zip(&shift.values);
            groups.for_each(|(group, shift)| group.iter_mut().for_each(|x| *x += shift));
            cloud
        };
        let paths = self
            .objective
            .mechanics(self.paths.iter().zip(shifts).map(moved).collect());
        let means = |values: &[f64]| Vec::from_iter(values.chunks(self.members).map(mean));
        let forces = paths
            .forces
            .iter()
            .map(|force| Matrix::from_rows(shifts[0].width, [means(&force.values)]));
        (
            means(&paths.costs)
                .iter()
                .map(|cost| cost.min(f64::MAX))
                .collect(),
            forces.collect(),
        )
    }

    /// Descends in the kinetic metric, with Barzilai and Borwein's lengths. Returns the costs.
    fn descend(
        &self,
        shifts: &mut [Matrix],
        masses: &[f64],
        counter: &mut Counter<'_>,
    ) -> Result<Vec<f64>, Cancelled> {
        const ROUNDS: usize = 30;
        let (layout, count) = (&self.objective.layout, shifts[0].width);
        let ((mut costs, mut forces), mut lengths) = (self.evaluate(shifts), vec![0.1; count]);
        for _ in 0..ROUNDS {
            counter.report("searching")?;
            let mut moves = forces.clone();
            for k in (1..layout.steps).rev() {
                moves[k] = plus(moves[k + 1].clone(), 1.0, &moves[k]);
            }
            moves[0].values.fill(0.0);
            for k in 0..layout.steps {
                let stride = scale_rows(moves[k + 1].clone(), |j| layout.step(k) / masses[j]);
                moves[k + 1] = plus(stride, 1.0, &moves[k]);
            }
            let mut tried = shifts.to_vec();
            for (tried, moves) in tried.iter_mut().zip(&moves) {
                let steps = moves.values.iter().zip(lengths.iter().cycle());
                (tried.values.iter_mut().zip(steps))
                    .for_each(|(x, (step, length))| *x -= length * step);
            }
            let (new_costs, new_forces) = self.evaluate(&tried);
            let [before, after] = [&forces, &new_forces].map(|forces| {
                let mut works = vec![0.0; count];
                (forces.iter().zip(&moves)).for_each(|(f, m)| add_dots(&mut works, 1.0, f, m));
                works
            });
            for i in 0..count {
                let is_better = new_costs[i] < costs[i];
                let ratio = before[i] / (before[i] - after[i]);
                lengths[i] *= match is_better {
                    true if ratio > 0.0 => ratio.min(8.0),
                    true => 4.0,
                    false => 0.25,
                };
                if is_better {
                    costs[i] = new_costs[i];
                    let lists =
                        (shifts.iter_mut().zip(&tried)).chain(forces.iter_mut().zip(&new_forces));
                    for (old, new) in lists {
                        (old.rows_mut().zip(new.rows())).for_each(|(old, new)| old[i] = new[i]);
                    }
                }
            }
        }
        Ok(costs)
    }
}

/// Descends from dispersed starts, for the first particles of `paths` in groups of `members`.
/// Returns what each trial saves and its shifts. Trial `i` is of the group `i % groups`.
fn explore(
    objective: &Objective<'_>,
    (paths, masses): (&Paths, &[f64]),
    members: usize,
    counter: &mut Counter<'_>,
) -> Result<(Vec<f64>, Vec<Matrix>), Cancelled> {
    const BENDS: usize = 6;
    let (layout, groups) = (&objective.layout, PARTICLES / members);
    let (dim, last, t_end) = (layout.dim, layout.steps, layout.t_end);
    let centre = |k: usize, group: usize, size: usize| -> Vec<f64> {
        paths.positions[k]
            .rows()
            .map(|row| mean(&row[group * size..][..size]))
            .collect()
    };
    let (start, mut travel) = (centre(0, 0, PARTICLES), centre(last, 0, PARTICLES));
    add_scaled(&mut travel, -1.0, &start);
    let spread = objective
        .covariance
        .values
        .iter()
        .step_by(dim + 1)
        .sum::<f64>()
        .sqrt()
        .max(1e-9);
    let size = spread + dot(&travel, &travel).sqrt();
    let radii = [spread, 30.0 * (size + t_end.sqrt())];
    let wells = |k: usize| {
        let few = Matrix::from_fn(dim, PARTICLES, |j, i| paths.positions[k].row(j)[i]);
        wells(objective, (k, &few), &start, radii)
    };
    let ends = wells(last);
    let stays = Vec::from_iter(
        (objective.problem.running_cost)
            .iter()
            .flat_map(|_| wells(last.div_ceil(2))),
    );
    // With no running cost, the best paths have no bends and nowhere to stay.
    let bends = dispersed(
        &mut generator(0, Use::Searching, 0),
        &vec![0.0; dim],
        [0.1 * size, 2.0 * size],
        BENDS,
    );
    let starts = 1 + ends.len() + if stays.is_empty() { 0 } else { 2 + BENDS };
    let shift = |k: usize| {
        let (share, mut columns) = (layout.time(k) / t_end, Matrix::zeros(starts * groups, dim));
        for (i, shift) in columns.rows_mut().enumerate() {
            let mut towards = |place: &[f64], node: usize, share: f64| {
                add_scaled(shift, share, place);
                add_scaled(shift, -share, &centre(node, i % groups, members));
            };
            match i / groups {
                0 => {}
                n @ 1..=4 => towards(&ends[n - 1], last, share),
                n @ 5..=6 => towards(&stays[2 * (n - 5)], k, (4.0 * share).min(1.0)),
                n => add_scaled(shift, (PI * share).sin(), bends.row(n - 7)),
            }
        }
        columns.transposed()
    };
    let repeated = |cloud: &Matrix| {
        Matrix::from_fn(dim, starts * PARTICLES, |j, i| cloud.row(j)[i % PARTICLES])
    };
    let trials = Trials {
        objective,
        paths: paths.positions.iter().map(repeated).collect(),
        members,
    };
    let mut shifts: Vec<Matrix> = (0..=last).map(shift).collect();
    let before = trials.evaluate(&shifts).0;
    let costs = trials.descend(&mut shifts, masses, counter)?;
    Ok((
        costs
            .iter()
            .enumerate()
            .map(|(i, cost)| before[i % groups] - cost)
            .collect(),
        shifts,
    ))
}

/// The displacements of one `trial`.
fn column(shifts: &[Matrix], trial: usize) -> Vec<Vec<f64>> {
    let own = |shift: &Matrix| shift.rows().map(|row| row[trial]).collect();
    shifts.iter().map(own).collect()
}

/// What is saved by sending the best share of the population along a copy of `paths` that is
/// displaced by `shifts`, and perhaps ends wider or narrower.
///
/// Where the two are apart, the mixture gains the entropy of the choice at a price `τ` a nat. So a
/// copy that saves `s`, which may be negative, is worth `τ log(1 + exp(s/τ))`.
fn shared_saving(
    objective: &Objective<'_>,
    (paths, masses): (&Paths, &[f64]),
    shifts: &[Vec<f64>],
) -> f64 {
    let (problem, layout) = (objective.problem, &objective.layout);
    let noise = problem.noise_temperature(masses);
    let apart = (0..=layout.steps).filter(|&k| is_apart(&paths.positions[k], &shifts[k]));
    let weights = apart.map(|k| objective.entropy(k));
    // A pair cost may hold the population together.
    let temperature = (weights.reduce(|a, b| a + b))
        .filter(|_| problem.pair_cost.is_none())
        .map_or(0.0, |crowding| crowding + noise);
    let before = objective.mechanics(paths.positions.clone()).cost();
    let saving = |&dilation: &f64| {
        let (mut price, mut clouds) = (0.0, Vec::new());
        for (k, (cloud, shift)) in paths.positions.iter().zip(shifts).enumerate() {
            let (growth, mut centred) = (
                (dilation - 1.0) * layout.time(k) / layout.t_end,
                cloud.clone(),
            );
            centre(&mut centred);
            clouds.push(plus(shifted(cloud.clone(), 1.0, shift), growth, &centred));
            price -= objective.entropy(k) * growth.ln_1p();
        }
        price += noise * (-dilation.ln()).max(0.0);
        before - objective.mechanics(clouds).cost() - layout.dim as f64 * price
    };
    if temperature == 0.0 {
        return saving(&1.0);
    }
    let dilations = [0.1, 0.18, 0.3, 0.55, 1.0, 1.8, 3.0];
    let saved = dilations.iter().map(saving).fold(f64::MIN, f64::max);
    saved.max(0.0) + temperature * (-saved.abs() / temperature).exp().ln_1p()
}

/// The best displacement of the whole population at each node, and what it saves on all of `paths`.
pub(super) fn together(
    objective: &Objective<'_>,
    found @ (paths, _): (&Paths, &[f64]),
    counter: &mut Counter<'_>,
) -> Result<(f64, Vec<Vec<f64>>), Cancelled> {
    let (savings, shifts) = explore(objective, found, PARTICLES, counter)?;
    let best = (0..savings.len())
        .max_by(|&a, &b| savings[a].total_cmp(&savings[b]))
        .unwrap_or(0);
    let shifts = column(&shifts, best);
    let cost = |scale: f64| {
        let moved = paths.positions.iter().zip(&shifts);
        objective
            .mechanics(moved.map(|(x, by)| shifted(x.clone(), scale, by)).collect())
            .cost()
    };
    Ok((cost(0.0) - cost(1.0), shifts))
}

/// What the best paths that can be found save on average, by whatever moves are fair.
pub(super) fn savings(
    objective: &Objective<'_>,
    found: (&Paths, &[f64]),
    counter: &mut Counter<'_>,
) -> Result<f64, Cancelled> {
    if objective.problem.depends_on_density() || objective.problem.is_noisy() {
        let (savings, shifts) = explore(objective, found, PARTICLES, counter)?;
        let shared = |trial| shared_saving(objective, found, &column(&shifts, trial));
        return Ok((0..savings.len()).map(shared).fold(0.0, f64::max));
    }
    let (savings, _) = explore(objective, found, 1, counter)?;
    let best = |i: usize| {
        savings[i..]
            .iter()
            .step_by(PARTICLES)
            .fold(0.0, |most, x| x.max(most))
    };
    Ok((0..PARTICLES).map(best).sum::<f64>() / PARTICLES as f64)
}
