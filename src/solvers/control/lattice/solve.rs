//! The sequence of lattices, and the check on each.

use super::grid::MAX_DIM;
use super::motion::Kinetic;
use super::plan::{Need, Plan};
use super::reach::reach;
use super::scaling::{Lattice, Slice};
use super::simulate::{Measured, simulate};
use super::start::Start;
use super::tables::Tables;
use super::transform::Maximum;
use super::work::Work;
use crate::math::linalg::{add_scaled, dot};
use crate::math::monitor::Cancelled;
use crate::solvers::control::problem::{Problem, log_density};
use crate::solvers::control::tally::{AIM, Counter, Flaw, Record, Tally, scale};

/// The most nodes in a lattice, each of which takes up to 80 bytes.
const MOST_NODES: f64 = 8e6;
/// The most steps in a lattice.
const MOST_STEPS: usize = 4096;
/// More lattices than any run that settles was seen to need.
const MOST_LATTICES: usize = 48;
/// Where a population tears or joins with no noise, a law on a grid leaves a seam a cell wide, which
/// costs entropy. Cooling narrows it for half the work of more steps. Ripples up to this share of the
/// scale are taken for seams, and larger ones for steps that are too long.
const SEAMS: f64 = 0.03;
/// The fewest and the most particles that judge a law.
const PARTICLES: [usize; 2] = [2048, 65536];

/// The shape of the problem's kinetic cost, if a lattice can take the problem.
fn shape(problem: &Problem<'_>) -> Option<Kinetic> {
    let (dim, cost) = (problem.dim(), problem.kinetic_cost);
    let formula = cost.and_then(|cost| cost.formula());
    let is_separable = dim == 1 || formula.is_some_and(|formula| formula.is_separable());
    let (rest, drift) = problem.kinetic(&vec![0.0; dim]);
    let is_centred = rest.iter().chain(&drift).all(|&x| x == 0.0);
    let is_quadratic = formula.is_some_and(|formula| formula.is_quadratic());
    match dim {
        _ if dim > MAX_DIM || (dim > 2 && problem.pair_cost.is_some()) => None,
        _ if cost.is_none() || (is_separable && is_centred && is_quadratic) => {
            Some(Kinetic::Quadratic)
        }
        _ if is_separable => Some(Kinetic::Separable),
        2 => Some(Kinetic::Joint),
        _ => None,
    }
}

/// A law with what it costs, and what keeps it from the lower bound.
struct Level {
    law: Tables,
    measured: Measured,
    cost: f64,
    error: f64,
    bound: f64,
    /// The cost without any ripples.
    smoothed: f64,
    /// The parts of the gap that more steps, and a lower temperature, would close.
    gaps: [f64; 2],
}

/// Half the change in the trapezoid rule for the terms in the density when every other node is left out.
fn crowding_error(lattice: &Lattice<'_>) -> f64 {
    let (problem, times) = (lattice.problem, &lattice.plan.times);
    let rate = |slice: &Slice| {
        let entropy = match problem.entropy_weight {
            0.0 => 0.0,
            weight => weight * dot(&slice.masses(), &slice.density),
        };
        entropy + 0.5 * dot(&slice.guess.masses, &slice.guess.field)
    };
    let rates: Vec<f64> = lattice.slices.iter().map(rate).collect();
    let change = |(t, r): (&[f64], &[f64])| {
        (t[2] - t[0]) * r[1] - (t[2] - t[1]) * r[0] - (t[1] - t[0]) * r[2]
    };
    0.25 * times
        .windows(3)
        .zip(rates.windows(3))
        .step_by(2)
        .map(change)
        .sum::<f64>()
        .abs()
}

/// Bounds the least cost on a settled lattice, and measures the better of its laws.
fn judge(
    lattice: &mut Lattice<'_>,
    (start, particles): (&Start, usize),
    work: &mut Work<'_, '_>,
) -> Result<Level, Cancelled> {
    let (problem, mut laws) = (lattice.problem, Vec::new());
    // Only the soft law keeps to the lattice's densities, and only the hard one wastes nothing.
    if lattice.is_exact() || (problem.depends_on_density() && problem.initial.is_smooth()) {
        laws.push(lattice.law(Maximum::Soft));
    }
    if !lattice.is_exact() {
        lattice.sweep_back(Maximum::Hard, work)?;
        laws.extend((problem.crowding() == 0.0).then(|| lattice.law(Maximum::Hard)));
    }
    let (value, first) = (lattice.value(), &lattice.slices[0]);
    let (bound, bound_error) = start.mean(|set| {
        let rows = set.chunks(problem.dim());
        let mut costs: Vec<f64> = rows.map(|x| first.grid.cubic(&value, x)).collect();
        if problem.entropy_weight > 0.0 {
            let weight = first.span * problem.entropy_weight;
            add_scaled(&mut costs, weight, &log_density(&problem.initial, set));
        }
        costs
    });
    let mut levels = Vec::new();
    for law in laws {
        let measured = simulate(lattice, (&law, &value), (start, particles), work)?;
        let unexplained = measured.excess.abs() + measured.ripples;
        let (between, gaps) = match problem.steps {
            Some(_) => (0.0, [0.0, unexplained]),
            None => {
                let timing = measured.between.abs() + measured.corners + crowding_error(lattice);
                let gaps = match lattice.is_exact() {
                    true => [timing + unexplained, 0.0],
                    // With noise the two cannot be told apart.
                    false if problem.is_noisy() => [timing + 0.5 * unexplained, 0.5 * unexplained],
                    // A law that strays by more than the temperature explains has too long steps.
                    false => {
                        let seams = SEAMS * scale(bound, problem.energy(measured.kinetic));
                        let warmth = unexplained.min(
                            2.0 * problem.dim() as f64 * lattice.plan.temperature
                                + measured.ripples.min(seams),
                        );
                        [timing + unexplained - warmth, warmth]
                    }
                };
                (measured.between, gaps)
            }
        };
        levels.push(Level {
            law,
            cost: bound + measured.excess + between + measured.ripples,
            smoothed: bound + measured.excess + between,
            error: measured.error.hypot(bound_error),
            bound,
            gaps,
            measured,
        });
    }
    levels.sort_by(|a, b| a.cost.min(f64::MAX).total_cmp(&b.cost.min(f64::MAX)));
    Ok(levels.swap_remove(0))
}

/// Solves `problem`, or stops once nothing can be much cheaper than the cost of an `other` law.
/// `None` if no lattice can hold it.
pub(in crate::solvers::control) fn solve(
    problem: &Problem<'_>,
    (seed, other): (u64, Option<f64>),
    counter: &mut Counter<'_>,
) -> Result<Option<(Tables, Tally)>, Cancelled> {
    let Some(kinetic) = shape(problem) else {
        return Ok(None);
    };
    let (dim, start, moments) = (
        problem.dim(),
        Start::new(problem, seed),
        problem.initial.moments(),
    );
    let variances: Vec<f64> = moments
        .covariance
        .iter()
        .copied()
        .step_by(dim + 1)
        .collect();
    let ends = start.ends(dim);
    let spread = ends
        .iter()
        .fold(f64::MAX, |least, [low, high]| least.min(0.1 * (high - low)));
    let Some(ranges) = reach(problem, &moments.mean, spread) else {
        return Ok(None);
    };
    let widened = |a: usize| {
        let (range, noise) = (
            ranges[a],
            5.0 * (2.0 * problem.diffusion[a] * problem.t_end).sqrt(),
        );
        let margin = 0.15 * (range[1] - range[0]) + noise;
        [
            ends[a][0] + range[0] - margin,
            ends[a][1] + range[1] + margin,
        ]
    };
    let reach: Vec<[f64; 2]> = (0..dim).map(widened).collect();
    let speeds: Vec<f64> = reach
        .iter()
        .map(|[low, high]| 0.1 * (high - low) / problem.t_end)
        .collect();
    let mut plan = Plan::first(
        problem,
        (kinetic, problem.masses(&vec![0.0; dim], &speeds)),
        &ends,
        &reach,
    );
    (counter.count, counter.fraction) = (0, None);
    let mut work = Work {
        counter,
        outputs: 0.0,
    };
    let (mut last, mut best): (Option<Lattice<'_>>, Option<(Tables, Tally)>) = (None, None);
    let (mut history, mut particles) = (Vec::new(), PARTICLES[0]);
    let (mut previous, mut cheapest, mut tolerance) =
        ([f64::INFINITY; 2], f64::INFINITY, f64::INFINITY);
    for _ in 0..MOST_LATTICES {
        let sweep: f64 = (0..plan.steps()).map(|k| plan.work_of(k) as f64).sum();
        let sweeps = if problem.depends_on_density() {
            20.0
        } else {
            3.0
        };
        let is_sound = plan.temperature.is_normal() && plan.nodes() <= MOST_NODES;
        if !is_sound || plan.steps() > MOST_STEPS || !work.affords(sweeps * sweep) {
            break;
        }
        let mut lattice = Lattice::new(problem, &start, plan, last.take().as_ref());
        let unsettled =
            lattice.settle(tolerance.min(2e-3 * lattice.plan.temperature), &mut work)?;
        let mut level = judge(&mut lattice, (&start, particles), &mut work)?;
        let energy = problem.energy(level.measured.kinetic);
        let aim = if work.is_patient() { AIM } else { 2.0 * AIM } * scale(level.cost, energy);
        // Neither number has settled until two lattices agree on it.
        let change = f64::max(
            (level.smoothed - previous[0]).abs(),
            (level.bound - previous[1]).abs(),
        );
        let own = level.gaps[0] + level.gaps[1];
        let gap = if own.is_nan() {
            own
        } else {
            own.max(change / 3.0).max(unsettled)
        };
        previous = [level.smoothed, level.bound];
        cheapest = cheapest.min(level.cost);
        history.extend((level.cost + own).is_finite().then_some(Record {
            iteration: work.counter.count,
            cost: level.cost,
            gap: if gap.is_finite() { gap } else { own },
        }));

        // A path that is dearer on the lattice than a law that is known cannot be the best.
        let known = (cheapest - level.bound).clamp(0.0, f64::MAX);
        let (temperature, steps) = (lattice.plan.temperature, lattice.plan.steps());
        let needs = |slice: &Slice| Need::of(&slice.grid, &slice.masses(), known / temperature);
        let mut needs: Vec<Vec<Need>> = lattice.slices.iter().map(needs).collect();
        for (need, &ends) in needs[0].iter_mut().zip(&ends) {
            (need.ends, need.is_cramped) = (ends, false);
            if problem.crowding() == 0.0 {
                need.step = f64::MAX;
            }
        }
        let is_cramped = needs.iter().flatten().any(|need| need.is_cramped);
        let tally = Tally {
            cost: level.cost,
            cost_error: level.error,
            gap: if is_cramped { f64::INFINITY } else { gap },
            energy,
            between: level.measured.between,
            flaw: (!level.cost.is_finite()).then_some(Flaw::NotFinite),
            ..Tally::default()
        };
        let doubt = |tally: &Tally| (tally.gap + tally.cost_error).min(f64::MAX);
        let is_done = doubt(&tally) <= aim || (work.is_long() && tally.distrust(None).is_none());
        if level.law.is_sound(dim)
            && best
                .as_ref()
                .is_none_or(|best| doubt(&tally) <= doubt(&best.1))
        {
            best = Some((level.law, tally));
        }
        let is_confirmed = other.is_some_and(|other| {
            other <= level.bound + 2.0 * aim || (!work.is_patient() && other <= level.cost)
        });
        if is_done || (is_confirmed && !is_cramped && change.is_finite()) || work.is_spent() {
            break;
        }

        let [timing, warmth] = level.gaps.map(|gap| gap.min(f64::MAX));
        let floor = lattice.plan.least_temperature(problem);
        // While the noise sets the size of the boxes, cooling shrinks them as fast as the cells.
        let is_free = temperature
            > lattice
                .plan
                .matching_temperature(&variances)
                .max(known / 16.0);
        let cools = !lattice.is_exact() && (is_free || warmth >= 0.5 * timing);
        let doubles = problem.steps.is_none() && (!cools || timing > warmth.max(0.5 * aim));
        // Near the noise's own temperature, going all the way makes the lattice exact.
        let cooler = if 0.35 * temperature < floor {
            floor
        } else {
            0.5 * temperature
        };
        let (steps, temperature) = match is_cramped && own < 4.0 * aim {
            true => (steps, temperature),
            false => (
                steps << u32::from(doubles),
                if cools { cooler } else { temperature },
            ),
        };
        if kinetic != Kinetic::Quadratic && level.cost.is_finite() {
            let h = problem.t_end / steps as f64;
            let widths: Vec<f64> = lattice
                .plan
                .masses
                .iter()
                .map(|m| (temperature / (h * m)).sqrt())
                .collect();
            lattice.plan.masses =
                problem.masses(&std::mem::take(&mut level.measured.velocities), &widths);
        }
        plan = lattice.plan.next(problem, &needs, steps, temperature);
        if plan.nodes() > MOST_NODES && cools && doubles {
            plan = lattice.plan.next(problem, &needs, steps / 2, temperature);
        }
        if own < 16.0 * aim {
            let wanted = particles as f64 * (4.0 * level.measured.error / aim).powi(2);
            particles = (wanted.min(1e9) as usize)
                .next_power_of_two()
                .clamp(particles, PARTICLES[1]);
        }
        // Beside a large lattice particles are cheap, and their error may decide the verdict.
        if work.is_long() {
            particles = PARTICLES[1];
        }
        tolerance = 0.02 * aim.max(0.1 * own);
        work.counter.fraction = Some((aim / gap).sqrt()).filter(|share| *share <= 1.0);
        last = Some(lattice);
    }
    Ok(best.map(|(law, tally)| {
        let iterations = work.counter.count;
        (
            law,
            Tally {
                iterations,
                history,
                ..tally
            },
        )
    }))
}
