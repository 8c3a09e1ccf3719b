//! A check on any method's law: would its particles gain by a narrow well that it never saw?
//!
//! Lattices and batches only sample a cost. Its expression shows where a well can be, however
//! narrow or far. Each particle is offered routes by way of the nearest such place, and is credited
//! with no more than the narrow part of the well's depth, less the price of squeezing into it.

use super::cost::{Cost, Feature, slopes, values};
use super::policy::Law;
use super::problem::Problem;
use super::sampling::{Use, generator, mean, subseed};
use super::tally::Counter;
use crate::math::linalg::{Matrix, add_scaled, dot};
use crate::math::monitor::Cancelled;

/// The steps of a route, unless the problem has fewer.
const STEPS: usize = 32;
/// The offsets on each side of a feature at which a cost is probed. Each is half the last.
const OFFSETS: i32 = 24;

/// `from + share (to - from)`.
fn between(from: &[f64], to: &[f64], share: f64) -> Vec<f64> {
    (from.iter().zip(to).map(|(a, b)| a + share * (b - a))).collect()
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    (a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>()).sqrt()
}

/// The root of the rows' total variance.
fn spread(cloud: &Matrix) -> f64 {
    let centre = cloud.mean_row();
    let squares = cloud.rows().map(|row| distance(row, &centre).powi(2));
    mean(&Vec::from_iter(squares)).sqrt()
}

/// Each row of `points`, moved by its own multiple of its row of `directions`.
fn moved(points: &Matrix, directions: &Matrix, lengths: impl Fn(usize) -> f64) -> Matrix {
    let mut points = points.clone();
    for (i, (point, direction)) in points.rows_mut().zip(directions.rows()).enumerate() {
        add_scaled(point, lengths(i), direction);
    }
    points
}

/// The nearest place on a `feature` to each row of `cloud`, by conjugate gradients.
fn project(feature: &Feature, time: f64, cloud: &Matrix) -> Matrix {
    const ROUNDS: usize = 16;
    let (count, dim) = (cloud.height(), feature.variables.len());
    let mut points = Matrix::from_fn(count, dim, |i, j| cloud.row(i)[feature.variables[j]]);
    let (mut directions, mut last) = (Matrix::zeros(count, dim), vec![f64::INFINITY; count]);
    let first = values(&feature.distance, time, &points.values, dim);
    for _ in 0..ROUNDS {
        let (before, gradients) = slopes(&feature.distance, time, &points.values, dim);
        // The lengths at which the tangents reach zero.
        let mut guesses = vec![0.0; count];
        for (i, (direction, slope)) in directions.rows_mut().zip(gradients.chunks(dim)).enumerate()
        {
            let size = dot(slope, slope);
            let kept = size / std::mem::replace(&mut last[i], size);
            let is_moving = size.is_normal() && kept.is_finite();
            (direction.iter_mut().zip(slope))
                .for_each(|(x, slope)| *x = if is_moving { kept * *x - slope } else { 0.0 });
            guesses[i] = -before[i] / dot(direction, slope);
        }
        let (mut least, mut lengths) = (before.clone(), vec![0.0; count]);
        let coarse = (-6..8).map(|power| (false, 2.0_f64.powi(power)));
        let fine = (1..=10).flat_map(|n| [0.5_f64, 2.0].map(|by| (true, by.powf(0.5_f64.powi(n)))));
        for (is_fine, factor) in coarse.chain(fine) {
            let from = if is_fine { &lengths } else { &guesses };
            let tried = Vec::from_iter(from.iter().map(|length| factor * length));
            let places = moved(&points, &directions, |i| tried[i]);
            let found = values(&feature.distance, time, &places.values, dim);
            for i in 0..count {
                if found[i] < least[i] {
                    (least[i], lengths[i]) = (found[i], tried[i]);
                }
            }
        }
        points = moved(&points, &directions, |i| lengths[i]);
        if !(0..count).any(|i| least[i] < 0.999 * before[i] && least[i] > 1e-12 * first[i]) {
            break;
        }
    }
    let mut places = cloud.clone();
    for (place, point) in places.rows_mut().zip(points.rows()) {
        (feature.variables.iter().zip(point)).for_each(|(&a, &x)| place[a] = x);
    }
    places
}

/// What each particle finds of a cost at a feature, on the line that leads there.
struct Well {
    bottoms: Matrix,
    /// The cost at each bottom.
    costs: Vec<f64>,
    /// How far the cost rises on both sides, within a quarter of the way back.
    depths: Vec<f64>,
    /// Half the width at half that depth.
    widths: Vec<f64>,
    /// About how many directions it is narrow in: those in which the bottoms do not follow the particles.
    rank: f64,
}

impl Well {
    fn at(cost: &dyn Cost, feature: &Feature, time: f64, cloud: &Matrix) -> Self {
        let (dim, places, size) = (cloud.width, project(feature, time, cloud), spread(cloud));
        let halvings = || (0..OFFSETS).map(|n| 0.25 * 0.5_f64.powi(n));
        let shares = Vec::from_iter(halvings().map(|x| -x).chain(halvings().rev()));
        let mut well = Self {
            bottoms: Matrix::zeros(0, dim),
            costs: Vec::new(),
            depths: Vec::new(),
            widths: Vec::new(),
            rank: (dim as f64 * (1.0 - (spread(&places) / size).powi(2))).max(1.0),
        };
        for (place, point) in places.rows().zip(cloud.rows()) {
            let away = distance(place, point);
            let stretch = (size / away).clamp(1.0, 1e300);
            let line = Matrix::from_fn(shares.len(), dim, |n, j| {
                place[j] + shares[n] * stretch * (point[j] - place[j])
            });
            let mut costs = values(cost, time, &line.values, dim);
            costs.iter_mut().for_each(|x| *x = x.min(f64::MAX));
            let lowest = (0..costs.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b]));
            let lowest = lowest.unwrap_or(0);
            let depth = costs[0].min(costs[costs.len() - 1]) - costs[lowest];
            let is_outside = |n: &usize| costs[*n] >= costs[lowest] + 0.5 * depth;
            let left = (0..lowest).rfind(is_outside).unwrap_or(lowest);
            let right = (lowest..costs.len()).find(is_outside).unwrap_or(lowest);
            // Each edge lies within a factor of two of the first offset past it.
            let width = (shares[right] - shares[left]) * stretch * away / 8.0_f64.sqrt();
            well.bottoms.values.extend_from_slice(line.row(lowest));
            well.costs.push(costs[lowest]);
            well.depths.push(depth);
            well.widths.push(width);
        }
        well
    }

    /// The share of the rows of `cloud` that are in it.
    fn occupancy(&self, cloud: &Matrix) -> f64 {
        let is_inside = |i| distance(self.bottoms.row(i), cloud.row(i)) <= 2.0 * self.widths[i];
        mean(&Vec::from_iter(
            (0..cloud.height()).map(|i| f64::from(is_inside(i))),
        ))
    }
}

/// Some particles' paths under a law, with the noise left out.
struct Routes<'a> {
    problem: &'a Problem<'a>,
    times: Vec<f64>,
    clouds: Vec<Matrix>,
    /// What each costs, but for the terms in its own density.
    costs: Vec<f64>,
    /// The deviation of a variable at each time, with the noise.
    deviations: Vec<f64>,
    /// `D`, and the price `2 m D` that noise puts on a nat of squeezing, where they are least.
    noise: [f64; 2],
}

impl<'a> Routes<'a> {
    fn new(problem: &'a Problem<'a>, law: &Law, count: usize, seed: u64) -> Self {
        let (dim, steps) = (problem.dim(), problem.steps.unwrap_or(STEPS).min(STEPS));
        let time = |k: usize| problem.t_end * (k as f64 / steps as f64);
        let times = Vec::from_iter((0..=steps).map(time));
        let start = (problem.initial).draw(count, subseed(seed, Use::Searching, 0));
        let [clouds, noisy] = [&vec![0.0; dim], &problem.diffusion].map(|diffusion| {
            let mut generator = generator(seed, Use::Searching, 1);
            let clouds = law.paths(start.clone(), &times, diffusion, &mut generator);
            Vec::from_iter(clouds.iter().map(|rows| Matrix::from_rows(dim, [rows])))
        });
        let deviation = |cloud: &Matrix| spread(cloud) / (dim as f64).sqrt();
        let deviations = Vec::from_iter(noisy.iter().map(deviation));
        let speeds = vec![deviations[steps] / problem.t_end; dim];
        let masses = problem.masses(&vec![0.0; dim], &speeds);
        let diffusion = problem.diffusion.iter().copied().fold(f64::MAX, f64::min);
        let mut routes = Self {
            problem,
            times,
            clouds,
            costs: Vec::new(),
            deviations,
            noise: [diffusion, problem.noise_temperature(&masses)],
        };
        routes.costs = routes.cost_of(&routes.clouds);
        routes
    }

    fn last(&self) -> usize {
        self.times.len() - 1
    }

    /// The trapezoid rule's weight on node `k`.
    fn span(&self, k: usize) -> f64 {
        0.5 * (self.times[self.last().min(k + 1)] - self.times[k.saturating_sub(1)])
    }

    /// The cost of going straight from each row to its row in `to`, in so many `steps`.
    fn moving(&self, from: &Matrix, to: &Matrix, steps: usize) -> Vec<f64> {
        let time = self.times[steps];
        let strides = from.values.iter().zip(&to.values);
        let velocities = Vec::from_iter(strides.map(|(from, to)| (to - from) / time));
        let rates = self.problem.kinetic_values(&velocities);
        rates.iter().map(|rate| time * rate).collect()
    }

    fn cost_of(&self, clouds: &[Matrix]) -> Vec<f64> {
        let mut costs = self.problem.ending(&clouds[self.last()].values);
        for ends in clouds.windows(2) {
            add_scaled(&mut costs, 1.0, &self.moving(&ends[0], &ends[1], 1));
        }
        for (k, cloud) in clouds.iter().enumerate() {
            if let Some(cost) = self.problem.running_cost {
                let rates = values(cost, self.times[k], &cloud.values, cloud.width);
                add_scaled(&mut costs, self.span(k), &rates);
            }
        }
        costs
    }

    /// Whether a well is in use. Where squeezing has a price, that is the balance which the method
    /// struck, and it knows the price better than this check does.
    fn is_used(&self, well: &Well, k: usize) -> bool {
        let problem = self.problem;
        (problem.is_noisy() || problem.depends_on_density())
            && well.occupancy(&self.clouds[k]) > 0.25
    }

    /// What each particle gains by ending in a well of `g`, straight or along its own path.
    fn gains_at_end(&self, cost: &dyn Cost, feature: &Feature) -> Vec<f64> {
        let (problem, last) = (self.problem, self.last());
        let (start, end) = (&self.clouds[0], &self.clouds[last]);
        let well = Well::at(cost, feature, problem.t_end, end);
        if self.is_used(&well, last) {
            return Vec::new();
        }
        let [straight, bent] = [0.0, 1.0].map(|kept| {
            let node = |(k, own): (usize, &Matrix)| {
                let share = k as f64 / last as f64;
                let mut values = between(&start.values, &well.bottoms.values, share);
                add_scaled(&mut values, kept, &own.values);
                add_scaled(
                    &mut values,
                    -kept,
                    &between(&start.values, &end.values, share),
                );
                Matrix { values, ..*own }
            };
            self.cost_of(&Vec::from_iter(self.clouds.iter().enumerate().map(node)))
        });
        let temperature = self.noise[1] + problem.target_weight();
        let gain = |i: usize| {
            let saved = self.costs[i] - straight[i].min(bent[i]).min(f64::MAX);
            // Particles keep to where the cost is within the temperature of the bottom.
            let width = well.widths[i] * (temperature / well.depths[i]).sqrt().min(1.0);
            let nats = (self.deviations[last] / width).ln().clamp(0.0, 1e3);
            saved.min(well.depths[i]) - temperature * well.rank * nats
        };
        (0..end.height()).map(gain).collect()
    }

    /// What each particle gains by going straight to a well of `Q`, staying a while, and either
    /// ending there or going straight to its own end.
    fn gains_on_way(&self, cost: &dyn Cost, feature: &Feature) -> Vec<f64> {
        let (problem, last, own) = (self.problem, self.last(), &self.clouds);
        let (count, dim) = (own[0].height(), problem.dim());
        let well = |k: usize| Well::at(cost, feature, self.times[k], &own[k]);
        let wells = Vec::from_iter((0..=last).map(well));
        if (last.div_ceil(2)..=last).any(|k| self.is_used(&wells[k], k)) {
            return Vec::new();
        }
        let price = |k: usize, i: usize| {
            let width = wells[k].widths[i].max(1e-100);
            let nats = (self.deviations[k] / width).ln().max(0.0);
            let fisher = 0.5 * self.noise[0] * self.noise[1] / (width * width);
            self.span(k) * wells[k].rank * (fisher + problem.entropy_weight * nats)
        };
        // The best times to come and to leave, as if `Q` were the particle's own on the way.
        let (mut staying, mut best) = (vec![(f64::MAX, 1); count], vec![(f64::MAX, 1, 1); count]);
        for k in 1..=last {
            let (before, here) = (&wells[k - 1].bottoms, &wells[k].bottoms);
            let (coming, keeping) = (self.moving(&own[0], here, k), self.moving(before, here, 1));
            let mut leaving = problem.ending(&if k == last { here } else { &own[last] }.values);
            if k < last {
                add_scaled(&mut leaving, 1.0, &self.moving(here, &own[last], last - k));
            }
            let usual = values(cost, self.times[k], &own[k].values, dim);
            for (i, (total, entry)) in staying.iter_mut().enumerate() {
                *total += keeping[i];
                if coming[i] < total.min(f64::MAX) {
                    (*total, *entry) = (coming[i], k);
                }
                *total += self.span(k) * (wells[k].costs[i] - usual[i]) + price(k, i);
                if *total + leaving[i] < best[i].0 {
                    best[i] = (*total + leaving[i], *entry, k);
                }
            }
        }
        let node = |k: usize| {
            let place = |(i, &(_, entry, exit)): (usize, &(f64, usize, usize))| {
                let bottom = |k: usize| wells[k].bottoms.row(i);
                if k < entry {
                    between(own[0].row(i), bottom(entry), k as f64 / entry as f64)
                } else if k > exit {
                    let share = (k - exit) as f64 / (last - exit) as f64;
                    between(bottom(exit), own[last].row(i), share)
                } else {
                    bottom(k).to_vec()
                }
            };
            Matrix::from_rows(dim, best.iter().enumerate().map(place))
        };
        let costs = self.cost_of(&Vec::from_iter((0..=last).map(node)));
        let gain = |(i, &(_, entry, exit)): (usize, &(f64, usize, usize))| {
            let sum = |of: &dyn Fn(usize) -> f64| (entry..=exit).map(of).sum::<f64>();
            let credit = sum(&|k| self.span(k) * wells[k].depths[i]);
            (self.costs[i] - costs[i].min(f64::MAX)).min(credit) - sum(&|k| price(k, i))
        };
        best.iter().enumerate().map(gain).collect()
    }
}

/// What the particles of `law` would save on average by narrow wells of the costs' expressions.
pub(super) fn missed(
    problem: &Problem<'_>,
    law: &Law,
    seed: u64,
    counter: &mut Counter<'_>,
) -> Result<f64, Cancelled> {
    let [running, terminal] = [problem.running_cost, problem.terminal_cost].map(|cost| {
        let formula = cost.and_then(|cost| cost.formula());
        let features = formula.into_iter().flat_map(|formula| {
            (formula.features().into_iter()).map(move |feature| (formula, feature))
        });
        Vec::from_iter(features)
    });
    let size = (running.len() + terminal.len()) * problem.dim();
    if size == 0 {
        return Ok(0.0);
    }
    // Each feature takes work in proportion to the variables, so large problems get fewer particles.
    let count = (8192 / size).clamp(4, 64).next_power_of_two();
    let (routes, mut best) = (Routes::new(problem, law, count, seed), vec![0.0; count]);
    let on_way = (running.iter()).map(|(cost, feature)| routes.gains_on_way(*cost, feature));
    let at_end = (terminal.iter()).map(|(cost, feature)| routes.gains_at_end(*cost, feature));
    for gains in on_way.chain(at_end) {
        counter.report("checking")?;
        (best.iter_mut().zip(gains)).for_each(|(best, gain)| *best = gain.max(*best));
    }
    Ok(mean(&best))
}
