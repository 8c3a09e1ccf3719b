//! The warm-up, the drawing and the verdict.

use super::chain::{Chain, Mover};
use super::draws::{CHAINS, Draws, LEAST_LENGTH};
use super::plan::{Plan, Start};
use super::precision::{Precision, WITHHELD};
use crate::math::memory;
use crate::math::monitor::Monitor;
use crate::math::seed::generator;
use crate::solvers::lasso::model::{Model, Scales, State};
use crate::solvers::lasso::normal::{Basis, Quadratic, ROUNDING};
use crate::solvers::lasso::{Error, Family};
use crate::solvers::sample::{self, Diagnostics, Distrust, Posterior, Route, mean_and_sd};
use rayon::prelude::*;
use std::time::Instant;

/// Draws in a chain at the first check: what independent ones would need.
const SHORTEST: usize = 448;
/// Warm-up windows double from the first length to the second, and to the third while chains drift.
const WINDOWS: [usize; 3] = [8, 32, 1024];
/// Draws that repeat each other are thinned once they pass both this length and 64 MB.
const LONG: usize = 1024;
const MANY_VALUES: usize = 1 << 23;
/// Nanoseconds of estimated work between reports to the monitor.
const ROUND: f64 = 1e8;
/// Nanoseconds of estimated work, and sweeps, past both of which a run gives up.
const PATIENCE: (f64, f64) = (2e11, 150e3);
/// What may be spent on the mean and sd of a coefficient, and on those of a scale: so much work and
/// so many sweeps, or in any case so many times what the quantiles took.
const PURSUIT: [(f64, f64, f64); 2] = [(8e9, 4e5, 2.0), (4e7, 1e5, 1.5)];

/// Makes one sweep.
fn sweep(mover: &mut Mover<'_>, chain: &mut Chain, resuming: bool) -> Result<(), Error> {
    let (model, plan) = (mover.model, mover.plan);
    let age = chain.sweeps % plan.period;
    chain.sweeps += 1;
    match &plan.basis.table {
        None if age == 0 => mover.move_gaussian(chain)?,
        None => mover.move_coordinates(chain, resuming && age > 1),
        Some(table) => {
            if !resuming {
                mover.arrive(table, chain);
            }
            if let Some(sd) = plan.stretch {
                mover.stretch(table, chain, sd);
            }
            if model.family.shape().is_some() {
                mover.draw_shape(table, chain);
            }
            if plan.stretch.is_some() || model.family.shape().is_some() {
                mover.arrive(table, chain);
            }
            if plan.modes.len() > 1 {
                mover.jump(table, chain);
            }
            match plan.row_passes() {
                Some(passes) => mover.move_rows(table, chain, passes)?,
                None => mover.move_in_white(table, chain)?,
            }
            if model.lambda.is_none() && model.floor == 0.0 && table.is_separated(mover.point.loss)
            {
                return Err(Error::Separated);
            } else if model.family == Family::Student && chain.state.scales.sigma < 10.0 * ROUNDING
            {
                return Err(Error::Improper("the predictors fit most rows exactly, which drives sigma to zero; give sigma, or another family".into()));
            }
        }
    }
    mover.slide(chain);
    mover.draw_scales(chain);
    Ok(())
}

fn chain(plan: &Plan<'_>, start: &Start, seed: u64, index: usize) -> Chain {
    Chain {
        state: start.bulk[index % start.bulk.len()].clone(),
        random: generator(seed, 1, index as u64),
        sweeps: 0,
        evaluations: 0,
        step: plan.step,
        adapting: true,
    }
}

/// The states of one short chain with a fixed stream.
pub fn pilot(
    model: &Model<'_>,
    basis: &Basis,
    quadratic: &Quadratic,
    start: &Start,
    sweeps: usize,
) -> Result<Vec<State>, Error> {
    const DISCARDED: usize = 16;
    let mut plan = Plan::blind(model, basis, quadratic, start);
    plan.period = 1;
    let (mut mover, mut chain) = (Mover::new(&plan), chain(&plan, start, 0, 0));
    let state = |age: usize| sweep(&mut mover, &mut chain, age > 0).map(|()| chain.state.clone());
    let mut states = (0..DISCARDED + sweeps)
        .map(state)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(states.split_off(DISCARDED))
}

/// Samples until the Monte Carlo errors meet their goals or the budget is spent.
pub fn sample(
    model: &Model<'_>,
    basis: &Basis,
    quadratic: &Quadratic,
    start: &Start,
    settings: &sample::Settings,
    monitor: &mut dyn Monitor,
) -> Result<Posterior, Error> {
    let plan = Plan::blind(model, basis, quadratic, start);
    let chains = (0..CHAINS)
        .map(|index| chain(&plan, start, settings.seed, index))
        .collect();
    let mut run = Run {
        began: Instant::now(),
        plan,
        chains,
        monitor,
    };
    run.warm_up(settings)?;
    let (draws, precision) = run.draw(settings)?;

    let parameters = model.parameters();
    let (worst, excess) = precision.worst();
    let distrust = (excess > 1.0).then(|| {
        let (name, evaluations) = (model.name(parameters[worst]), run.evaluations());
        let fault = format!("after {evaluations} evaluations the Monte Carlo error of {name} is still {excess:.1} times its goal");
        match (settings.time_limit).is_some_and(|limit| 2 * run.began.elapsed() >= limit) {
            true => Distrust::new(
                format!("at the time limit, {fault}, for a precision of {:.2} sd", settings.precision * excess),
                "allow more time, or ask for less precision",
            ),
            false => Distrust::new(
                fault,
                "give lambda, add rows, or drop predictors that are nearly identical or decide the response by themselves",
            ),
        }
    });
    let [unknown_means, unknown_sds] = [0, 1].map(|summary| precision.withheld(summary));
    let note = |(what, withheld): (&str, &Vec<usize>)| {
        let first = model.name(parameters[*withheld.first()?]);
        let more = if withheld.len() > 1 {
            format!(" and {} more", withheld.len() - 1)
        } else {
            String::new()
        };
        Some(format!(
            "the {what} of {first}{more} is left out, since the tail is too heavy to estimate it; use the quantiles"
        ))
    };
    Ok(Posterior {
        notes: [("mean", &unknown_means), ("sd", &unknown_sds)]
            .into_iter()
            .filter_map(note)
            .collect(),
        distrust,
        draws: draws.values,
        chains: CHAINS,
        parameters: draws.width,
        route: Route::Exact,
        evaluations: run.evaluations(),
        diagnostics: Diagnostics {
            standard_errors: Some(precision.largest()),
            precision: Some(settings.precision * excess),
            unknown_means,
            unknown_sds,
            ..Diagnostics::default()
        },
    })
}

struct Run<'a> {
    plan: Plan<'a>,
    chains: Vec<Chain>,
    began: Instant,
    monitor: &'a mut dyn Monitor,
}

impl Run<'_> {
    fn evaluations(&self) -> u64 {
        self.chains
            .iter()
            .map(|chain| chain.sweeps as u64 + chain.evaluations)
            .sum()
    }

    /// Sweeps and revises the plan, until the scales end a window where they began it.
    fn warm_up(&mut self, settings: &sample::Settings) -> Result<(), Error> {
        let (model, wants_states) = (self.plan.model, self.plan.basis.table.is_some());
        let (mut window, mut earlier) = (WINDOWS[0], Vec::<Scales>::new());
        loop {
            let mut records = vec![Vec::new(); CHAINS];
            self.advance(
                "warm-up",
                window,
                self.plan.period,
                &mut records,
                &|state, _, record| {
                    let phi = if wants_states {
                        state.phi.clone()
                    } else {
                        Vec::new()
                    };
                    record.push(State {
                        beta: Vec::new(),
                        phi,
                        scales: state.scales.clone(),
                    });
                },
            )?;
            let scales: Vec<_> = records
                .iter()
                .flatten()
                .map(|state| state.scales.clone())
                .collect();
            let late = records.into_iter().flat_map(|record| {
                record
                    .into_iter()
                    .skip(window / 2)
                    .step_by(window.div_ceil(16))
            });
            let steps: Vec<_> = self.chains.iter().map(|chain| chain.step.ln()).collect();
            self.plan.step = mean_and_sd(&steps).0.exp();
            self.plan.learn(&scales, &late.collect::<Vec<_>>());
            self.chains
                .iter_mut()
                .for_each(|chain| chain.step = self.plan.step);

            let settled = model.inferred().into_iter().all(|scale| {
                let [(before, _), (mean, sd)] = [&earlier, &scales].map(|all| {
                    mean_and_sd(&Vec::from_iter(all.iter().map(|scales| scales[scale].ln())))
                });
                (mean - before).abs() <= 0.7 * sd
            });
            if (settled && window >= WINDOWS[1] / self.plan.period.min(2))
                || window >= WINDOWS[2]
                || 4 * self.evaluations() >= settings.max_evaluations
                || (settings.time_limit).is_some_and(|limit| 4 * self.began.elapsed() >= limit)
            {
                self.chains
                    .iter_mut()
                    .for_each(|chain| chain.adapting = false);
                return Ok(());
            }
            (window, earlier) = (2 * window, scales);
        }
    }

    fn draw(&mut self, settings: &sample::Settings) -> Result<(Draws, Precision), Error> {
        let (model, cost) = (self.plan.model, self.plan.cost());
        let mut draws = Draws {
            values: Vec::new(),
            length: 0,
            width: model.parameters().len(),
        };
        let slack = settings.precision / sample::Settings::PRECISION;
        let saturated = self.plan.basis.is_saturated(model);
        let alike = 1..1 + if saturated { model.design.columns } else { 0 };
        let mut precision = Precision::new(draws.width, alike, slack);
        let mut shortest = ((SHORTEST as f64 / (slack * slack)) as usize).clamp(32, SHORTEST);
        // Where there is room for little more, a look at every column costs more than it could save.
        if 3 * shortest > 2 * draws.room() {
            shortest = draws.room();
        }
        // `enough` is the sweeps that the quantiles took.
        let (mut thinning, mut wanted, mut enough) = (1, shortest, 0);
        loop {
            let made = |run: &Self| (CHAINS * run.chains[0].sweeps) as f64;
            // The sweeps that are left in the budget.
            let left = |run: &Self| {
                let evaluations = settings.max_evaluations.saturating_sub(run.evaluations()) as f64;
                let in_time = settings.time_limit.map_or(f64::INFINITY, |limit| {
                    limit.div_duration_f64(run.began.elapsed()) - 1.0
                });
                (made(run) * in_time.min(evaluations / run.evaluations() as f64))
                    .min(PATIENCE.1.max(PATIENCE.0 / cost) - made(run))
            };
            let affordable = draws.length + left(self) as usize / (CHAINS * thinning);
            let length = wanted
                .min(affordable)
                .max(draws.length + 1)
                .next_multiple_of(LEAST_LENGTH);
            self.extend(&mut draws, length, thinning)?;
            let sweeps = CHAINS * length * thinning;
            self.monitor.report("checking", 0, None)?;
            precision.update(&draws, sweeps);

            let mut growth = precision.worst().1.powi(2);
            if growth > 1.0 || enough == 0 {
                enough = sweeps;
            }
            for j in 0..draws.width {
                let (work, most, times) = PURSUIT[usize::from(j > model.design.columns)];
                let reach = (most.min(work / cost).max(times * enough as f64) / sweeps as f64)
                    .min((draws.room() / length) as f64);
                for excess in precision.expected(j, sweeps) {
                    // The goal if it is within reach, or else what it takes not to be withheld.
                    let needs =
                        [1.0, WITHHELD].map(|goal| (excess / (goal * precision.allowance)).powi(2));
                    growth = needs
                        .into_iter()
                        .find(|&need| need <= reach)
                        .map_or(growth, |need| growth.max(need));
                }
            }
            let hopeless = made(self) > PATIENCE.1 && growth * sweeps as f64 > 5.0 * left(self);
            if growth <= 1.0 || length >= affordable || hopeless {
                return Ok((draws, precision));
            }
            // The worst of many noisy errors overstates the need, so approach it from below.
            wanted = ((1.05 * growth).powf(0.8).clamp(1.15, 2.0) * length as f64) as usize;
            let memory = precision.largest().mean.powi(2) * (CHAINS * length) as f64;
            let repetitive =
                memory > 4.0 && wanted > LONG.max(MANY_VALUES / (CHAINS * draws.width));
            if wanted > draws.room() && length < draws.room() {
                wanted = draws.room();
            } else if repetitive || wanted > draws.room() {
                draws.halve();
                (wanted, thinning) = (
                    if repetitive { wanted / 2 } else { draws.room() },
                    2 * thinning,
                );
            }
        }
    }

    /// Makes each chain's draws this `length`.
    fn extend(&mut self, draws: &mut Draws, length: usize, thinning: usize) -> Result<(), Error> {
        let (model, first, width) = (self.plan.model, draws.length, draws.width);
        memory::require(
            8.0 * (CHAINS * length * width).saturating_sub(draws.values.capacity()) as f64,
        )?;
        draws.grow(length - first);
        let mut shares: Vec<_> = draws
            .values
            .chunks_exact_mut(length * width)
            .map(|share| &mut share[first * width..])
            .collect();
        self.advance(
            "sampling",
            length - first,
            thinning,
            &mut shares,
            &|state, at, share| {
                model.report(state, &mut share[at * width..][..width]);
            },
        )
    }

    /// Has each chain make `count` records, one in every `thinning` sweeps.
    fn advance<R: Send>(
        &mut self,
        stage: &'static str,
        count: usize,
        thinning: usize,
        records: &mut [R],
        record: &(dyn Fn(&State, usize, &mut R) + Sync),
    ) -> Result<(), Error> {
        let (plan, sweeps) = (&self.plan, count * thinning);
        let round = ((ROUND / (plan.cost() * CHAINS as f64)) as usize).max(2);
        for first in (0..sweeps).step_by(round) {
            let evaluations = self.evaluations();
            self.monitor
                .report(stage, evaluations, Some(first as f64 / sweeps as f64))?;
            let outcomes: Vec<_> = (self.chains.par_iter_mut().zip(&mut *records))
                .map_init(
                    || Mover::new(plan),
                    |mover, (chain, records)| {
                        for age in first..sweeps.min(first + round) {
                            sweep(mover, chain, age > first)?;
                            if (age + 1).is_multiple_of(thinning) {
                                record(&chain.state, age / thinning, records);
                            }
                        }
                        Ok(())
                    },
                )
                .collect();
            outcomes.into_iter().collect::<Result<(), Error>>()?;
        }
        Ok(())
    }
}
