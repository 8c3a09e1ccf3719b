//! Least-squares marching: Runge-Kutta steps of a cloud whose score is refitted at every stage.

use super::drift::zeros;
use super::features::{Basis, Features, Recipe};
use super::fit::{Fit, tempered};
use super::flow::network;
use super::judge::{Fitted, SmoothScore};
use super::points::{Purpose, generator, normals};
use super::ride::{Route, Stepper, Train, accumulate, mismatch};
use super::{Cause, Cloud, Distrust, Error, Piece, Problem, Triple};
use crate::Cpu;
use crate::linalg::{Matrix, add_scaled, dot};
use crate::monitor::Monitor;
use faer::MatRef;
use wasserflow_core::score::{Field, Trace};
use wasserflow_core::{Error as CoreError, Shape};

/// The sizes and tolerances of a march.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    /// Whether to fit the carried score, or positions alone.
    pub carried: bool,
    pub recipe: Recipe,
    pub particles: usize,
    /// The cloud is this much wider than the density, and weighted to make up for it.
    pub spread: f64,
    pub ridge: f64,
    /// The error allowed in a step, in standard deviations.
    pub step_error: f64,
    /// A step under a twentieth of the run is allowed less in proportion, down to this share, so
    /// that many steps do not add up to a large error.
    pub least_share: f64,
    /// The march ends early when its own cloud's bound on the divergence would pass this.
    pub budget: f64,
    /// It gives up after this many steps, not counting those that output times force.
    pub max_steps: usize,
}

/// A fit and the rates that it gives its own cloud.
#[derive(Clone)]
struct Stage {
    fit: Fit,
    network: Vec<f64>,
    rates: Cloud,
    /// How fast the cloud's bound on the divergence grows.
    mismatch: f64,
}

/// The velocity `b - D g`, with `g` fitted to whichever state it is asked about.
struct Refit<'a> {
    problem: &'a Problem<'a>,
    plan: Plan,
    features: Features,
    weights: Vec<f64>,
    /// The stages of the step under way. The first is the end of the step before.
    stages: Vec<Stage>,
    asked: usize,
    fits: u64,
}

impl Refit<'_> {
    fn stage(
        &mut self,
        on: &mut Cpu<f64>,
        time: f64,
        state: Triple<&[f64]>,
    ) -> Result<Stage, CoreError> {
        let (rows, dim, diffusion) = (
            self.weights.len(),
            self.problem.dim(),
            &self.problem.diffusion,
        );
        let score = self.plan.carried.then_some(state.score);
        self.fits += 1;
        let fit = Fit::new(
            &self.features,
            self.plan.ridge,
            state.position,
            score,
            &self.weights,
        )
        .ok_or(CoreError::Duplicate)?;
        let (widths, parameters) = ([fit.width()], fit.network(diffusion));
        let (mut rates, mut drift, mut growth) = (zeros(rows, dim), zeros(rows, dim), 0.0);
        let net = network(dim, &widths, &parameters);
        on.fields::<f64>(
            net,
            0.0,
            rows,
            [state.position, state.score],
            rates.view_mut(),
        )?;
        if self.plan.carried {
            let rows = rates
                .position
                .chunks_exact(dim)
                .zip(state.score.chunks_exact(dim));
            growth = rows
                .zip(&self.weights)
                .map(|((n, s), w)| w * mismatch(n, s, diffusion))
                .sum();
            self.problem
                .drift
                .fields(time, state.position, state.score, drift.view_mut());
        } else {
            rates.score.fill(0.0);
            self.problem
                .drift
                .velocity(time, state.position, &mut drift.position);
        }
        accumulate(rates.view_mut(), 1.0, &drift);
        Ok(Stage {
            fit,
            network: parameters,
            rates,
            mismatch: growth,
        })
    }

    /// The error of the step that ends in `last`, at `state`: its gap from the third-order step that
    /// takes `last` for its fourth stage.
    fn step_error(&self, step: f64, last: &Stage, state: &Cloud) -> f64 {
        let (basis, mut gap) = (&last.fit.basis, last.rates.clone());
        accumulate(gap.view_mut(), -1.0, &self.stages[3].rates);
        let mut square = mean_square(&gap.position, basis.inverse().transpose(), &self.weights);
        if self.plan.carried {
            let weights = tempered(basis, &state.score, &self.weights);
            square += mean_square(&gap.score, basis.factor.view(), &weights);
        }
        step / 6.0 * square.sqrt()
    }

    /// The error that comes from the drift's own change in time, which two stages at one time cannot
    /// show: Simpson's rule against a finer one, at a few fixed points.
    fn forcing_error(&self, [time, step]: [f64; 2], basis: &Basis, state: &Cloud) -> f64 {
        const PANELS: u32 = 4;
        let rows = self.weights.len().min(4);
        let points = &state.position[..rows * self.problem.dim()];
        let simpson = [(0.0, -1.0 / 6.0), (0.5, -2.0 / 3.0), (1.0, -1.0 / 6.0)];
        let gauss = (0..PANELS).flat_map(|panel| {
            let node =
                |side: f64| (f64::from(panel) + 0.5 + side / 12_f64.sqrt()) / f64::from(PANELS);
            [-1.0, 1.0].map(|side| (node(side), 0.5 / f64::from(PANELS)))
        });
        let (mut gap, mut velocity) = (vec![0.0; points.len()], vec![0.0; points.len()]);
        for (node, weight) in gauss.chain(simpson) {
            self.problem
                .drift
                .velocity(time + node * step, points, &mut velocity);
            add_scaled(&mut gap, step * weight, &velocity);
        }
        mean_square(
            &gap,
            basis.inverse().transpose(),
            &vec![1.0 / rows as f64; rows],
        )
        .sqrt()
    }
}

/// The weighted mean square of the entries of `rows` times `whitening`.
fn mean_square(rows: &[f64], whitening: MatRef<'_, f64>, weights: &[f64]) -> f64 {
    let dim = whitening.nrows();
    let whitened = Matrix::product(
        MatRef::from_row_major_slice(rows, weights.len(), dim),
        whitening,
    );
    whitened
        .rows()
        .zip(weights)
        .map(|(row, w)| w * dot(row, row))
        .sum::<f64>()
        / dim as f64
}

impl Field<Cpu<f64>, f64> for Refit<'_> {
    fn evaluate(
        &mut self,
        on: &mut Cpu<f64>,
        time: f64,
        _: Shape,
        state: Triple<&[f64]>,
        out: Triple<&mut [f64]>,
    ) -> Result<(), CoreError> {
        if self.asked == self.stages.len() {
            let stage = self.stage(on, time, state)?;
            self.stages.push(stage);
        }
        let rates = &self.stages[self.asked].rates;
        out.position.copy_from_slice(&rates.position);
        out.log_density.copy_from_slice(&rates.log_density);
        out.score.copy_from_slice(&rates.score);
        self.asked += 1;
        Ok(())
    }
}

/// The pairs of coordinates that the drift couples, if they are few among many. Random directions in
/// many dimensions resolve nothing, and these planes are where the score departs from a sum.
fn links(problem: &Problem<'_>, time: f64, cloud: &Cloud) -> Vec<[usize; 2]> {
    let dim = problem.dim();
    if dim < 6 || problem.drift.is_affine() {
        return Vec::new();
    }
    let points = cloud.position[..dim].repeat(dim);
    let [rows, slopes] = [1.0, 0.0].map(|scale| {
        let (score, mut out) = (Matrix::scalar(dim, scale), zeros(dim, dim));
        problem
            .drift
            .fields(time, &points, &score.values, out.view_mut());
        out.score
    });
    let acts = |i: usize, j: usize| rows[i * dim + j] != slopes[i * dim + j];
    let pairs = (0..dim).flat_map(|i| (0..i).map(move |j| [i, j]));
    let links: Vec<_> = pairs.filter(|&[i, j]| acts(i, j) || acts(j, i)).collect();
    if links.len() <= 2 * dim {
        links
    } else {
        Vec::new()
    }
}

/// A cloud on the march.
struct March<'a> {
    field: Refit<'a>,
    stepper: Stepper,
    state: Cloud,
}

impl<'a> March<'a> {
    /// A new cloud, brought to the end of what is `fitted` already.
    fn start(
        problem: &'a Problem<'a>,
        plan: Plan,
        seed: u64,
        fitted: &Fitted,
    ) -> Result<Self, Error> {
        let dim = problem.dim();
        let mut z = normals(0..plan.particles, dim, seed, Purpose::Fit);
        let excess = plan.spread * plan.spread - 1.0;
        let mut weights: Vec<f64> = z
            .rows()
            .map(|z| (-0.5 * excess * dot(z, z)).exp())
            .collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|w| *w /= total);
        z.values.iter_mut().for_each(|z| *z *= plan.spread);
        let route = Route {
            drift: problem.drift,
            flow: &fitted.flow,
            diffusion: None,
        };
        let mut train = Train::board(route, 0.0, &problem.initial.cloud(&z)?);
        train.run_to(fitted.flow.end());
        let state = train.cloud();
        let links = links(problem, fitted.flow.end(), &state);
        let features = Features::draw(
            plan.recipe,
            dim,
            &links,
            &mut generator(seed, Purpose::Features),
        );
        Ok(Self {
            field: Refit {
                problem,
                plan,
                features,
                weights,
                stages: Vec::new(),
                asked: 0,
                fits: 0,
            },
            stepper: Stepper::new(plan.particles, dim),
            state,
        })
    }

    /// Tries a step, and returns its last stage with its error as a share of what is allowed.
    fn attempt(&mut self, span: [f64; 2]) -> Result<(Stage, f64), CoreError> {
        let Self {
            field,
            stepper,
            state,
        } = self;
        field.stages.truncate(1);
        field.asked = 0;
        stepper.step(field, span, state)?;
        let last = field.stage(&mut stepper.cpu, span[0] + span[1], stepper.next.view())?;
        let error = field.step_error(span[1], &last, &stepper.next)
            + field.forcing_error(span, &last.fit.basis, state);
        let part = (20.0 * span[1] / field.problem.t_end).clamp(field.plan.least_share, 1.0);
        match error / (part * field.plan.step_error) {
            share if share.is_finite() => Ok((last, share)),
            _ => Err(CoreError::NotFinite),
        }
    }

    /// Takes the step just tried, which ends at `end`.
    fn accept(&mut self, last: Stage, end: f64, closing: bool) -> Piece {
        let stages = std::mem::take(&mut self.field.stages);
        let mut networks: Vec<_> = stages.into_iter().map(|stage| stage.network).collect();
        if closing {
            // No later piece holds the fit at this time, and it is better than the fourth stage's.
            networks[3].clone_from(&last.network);
        }
        let widths = vec![last.fit.width()];
        self.field.stages.push(last);
        std::mem::swap(&mut self.state, &mut self.stepper.next);
        Piece {
            end,
            steps: 1,
            widths,
            networks,
        }
    }
}

/// Extends `fitted` through each of `times`. It ends sooner if the plan's budget is spent, or with a
/// reason in [`Fitted::stop`]. Returns the last time at which little of the budget was spent.
pub(super) fn march(
    problem: &Problem<'_>,
    plan: Plan,
    seed: u64,
    times: &[f64],
    fitted: &mut Fitted,
    monitor: &mut dyn Monitor,
) -> Result<f64, Error> {
    let mut march = March::start(problem, plan, seed, fitted)?;
    let (mut time, mut bound, mut spare_steps) = (fitted.flow.end(), 0.0, plan.max_steps);
    let (mut step, mut cause) = (problem.t_end / 100.0, Cause::Stiff);
    let mut targets = &times[times.partition_point(|&target| target <= time)..];
    let mut sound = time;
    fitted.stop = None;
    while let Some(&target) = targets.first() {
        fitted.fits += std::mem::take(&mut march.field.fits);
        monitor.report("marching", fitted.fits, Some(time / problem.t_end))?;
        if spare_steps == 0 || step <= 1e-13 * time {
            fitted.stop = Some(Distrust { time, cause });
            break;
        }
        let count = ((target - time) / step).ceil();
        let end = if count > 1.0 {
            time + (target - time) / count
        } else {
            target
        };
        spare_steps -= usize::from(end < target);
        let (last, error) = match march.attempt([time, end - time]) {
            Ok(outcome) => outcome,
            Err(failure) => {
                cause = if failure == CoreError::Duplicate {
                    Cause::Collapse
                } else {
                    Cause::NotFinite
                };
                step = 0.2 * (end - time);
                continue;
            }
        };
        cause = Cause::Stiff;
        let longest = 3.0 * step;
        step = ((end - time) * (0.85 * error.powf(-0.25)).max(0.2)).min(longest);
        if error > 1.0 {
            continue;
        }
        bound += (end - time) * last.mismatch;
        if bound > plan.budget {
            break;
        }
        if end == target {
            targets = &targets[1..];
            if !plan.carried {
                let (width, network) = (
                    last.fit.width(),
                    last.fit.network(&vec![-1.0; problem.dim()]),
                );
                fitted.scores.push(SmoothScore {
                    time: end,
                    width,
                    network,
                });
            }
        }
        fitted
            .flow
            .pieces
            .push(march.accept(last, end, targets.is_empty()));
        time = end;
        if bound <= 0.02 * plan.budget {
            sound = end;
        }
    }
    fitted.fits += march.field.fits;
    Ok(sound)
}
