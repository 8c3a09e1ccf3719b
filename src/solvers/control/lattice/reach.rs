//! How far a best path can go: no further than what it could gain there pays for.

use crate::math::linalg::{Matrix, add_scaled};
use crate::solvers::control::cost::values;
use crate::solvers::control::problem::Problem;
use crate::solvers::control::sampling::{Use, dispersed, generator};

/// The places that are probed, by the number of variables.
const PROBES: [usize; 3] = [1 << 12, 1 << 15, 1 << 16];
/// The times at which a running cost is probed.
const TIMES: usize = 16;

/// The least running cost at each of `points`, over the span.
fn staying(problem: &Problem<'_>, points: &[f64]) -> Vec<f64> {
    let Some(cost) = problem.running_cost else {
        return vec![0.0; points.len() / problem.dim()];
    };
    let mut least = vec![f64::INFINITY; points.len() / problem.dim()];
    for k in 0..=TIMES {
        let costs = values(
            cost,
            problem.t_end * k as f64 / TIMES as f64,
            points,
            problem.dim(),
        );
        (least.iter_mut().zip(costs))
            .for_each(|(least, cost)| *least = least.min(problem.t_end * cost));
    }
    least
}

/// The indices of `costs`, cheapest first. Undefined costs come last.
fn ranked(costs: &[f64]) -> Vec<usize> {
    let (mut order, key) = (Vec::from_iter(0..costs.len()), |i: usize| {
        costs[i].min(f64::MAX)
    });
    order.sort_unstable_by(|&a, &b| key(a).total_cmp(&key(b)).then(a.cmp(&b)));
    order
}

/// For each variable, the least and greatest useful displacement of a particle from `centre`.
/// `None` if the gains keep up with the cost of moving as far as was probed.
pub(super) fn reach(problem: &Problem<'_>, centre: &[f64], spread: f64) -> Option<Vec<[f64; 2]>> {
    let (dim, t_end) = (problem.dim(), problem.t_end);
    let mut generator = generator(0, Use::Searching, 0);
    let radii = [0.1 * spread, 1e4 * spread.max(t_end.sqrt())];
    let mut places = dispersed(&mut generator, centre, radii, PROBES[dim - 1]);
    let far = radii[1] / 4.0;
    places.values.extend_from_slice(centre);
    if let Some(target) = problem.target.as_ref() {
        places.values.extend(target.density.draw(1024, 0));
    }
    // The foot of a narrow well leads to its bottom.
    for is_ending in [true, false, true, false] {
        let costs = match is_ending {
            true => problem.ending(&places.values),
            false => staying(problem, &places.values),
        };
        let best = places.row(ranked(&costs)[0]).to_vec();
        let around = dispersed(&mut generator, &best, radii, PROBES[dim - 1] / 8);
        places.values.extend(around.values);
    }
    let mut moves = places.clone();
    moves.shift_rows(-1.0, centre);
    let velocities: Vec<f64> = moves.values.iter().map(|x| x / t_end).collect();
    let moving: Vec<f64> = problem
        .kinetic_values(&velocities)
        .iter()
        .map(|k| t_end * k)
        .collect();
    let (ends, stays) = (
        problem.ending(&places.values),
        staying(problem, &places.values),
    );

    // Any straight path bounds the least cost from above.
    let direct: Vec<f64> = moving
        .iter()
        .zip(&ends)
        .map(|(moving, end)| moving + end)
        .collect();
    let order = ranked(&direct).into_iter().enumerate();
    let tried: Vec<usize> = order
        .filter(|(rank, _)| *rank < 256 || rank % 32 == 0)
        .map(|(_, i)| i)
        .collect();
    let mut totals: Vec<f64> = tried.iter().map(|&i| direct[i]).collect();
    for k in 0..if problem.running_cost.is_some() {
        16 * TIMES
    } else {
        0
    } {
        let share = (k as f64 + 0.5) / (16 * TIMES) as f64;
        let on = Matrix::from_fn(tried.len(), dim, |i, a| {
            centre[a] + share * moves.row(tried[i])[a]
        });
        let costs = values(problem.running_cost?, share * t_end, &on.values, dim);
        add_scaled(&mut totals, t_end / (16 * TIMES) as f64, &costs);
    }
    let most = totals[ranked(&totals)[0]];

    let (mut ranges, mut floors) = (vec![[0.0_f64; 2]; dim], [f64::INFINITY; 2]);
    for i in ranked(&moving) {
        floors = [floors[0].min(ends[i]), floors[1].min(stays[i])];
        // A far gain must pay for the way there, and a near one is in reach anyway.
        if moving[i] + floors[0] + floors[1] <= most {
            for (range, &x) in ranges.iter_mut().zip(moves.row(i)) {
                *range = [range[0].min(x), range[1].max(x)];
            }
        }
    }
    let is_bounded = ranges.iter().flatten().all(|x| x.abs() < far);
    (most.is_finite() && is_bounded).then_some(ranges)
}
