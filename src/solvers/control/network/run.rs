//! The loop that every optimiser shares: update, check on unseen particles, grow, stop.

use super::assess::{assess, batch_size, unseen};
use super::curvature::Curvature;
use super::feedback::{Fields, discrepancy};
use super::grow::{grow, halve_steps};
use super::layout::{Layout, load};
use super::objective::{Objective, Paths};
use super::points::{normals, whitened};
use super::search::{self, is_unbounded};
use super::state::{Progress, STAGES, Stop, Training};
use super::timing::Timing;
use super::update::Batch;
use super::weights::Network;
use super::{baselines, natural};
use crate::compute::tape::Tape;
use crate::compute::threads::Cpu;
use crate::math::linalg::add_scaled;
use crate::solvers::control::invalid::{Invalid, require};
use crate::solvers::control::problem::Problem;
use crate::solvers::control::sampling::{Use, generator};
use crate::solvers::control::settings::{Optimizer, Settings};
use crate::solvers::control::tally::{AIM, Counter, Flaw, Record, TRUSTED, Tally, scale};

/// The steps that a policy starts with, and the most that it is given, unless the problem has its own.
const STEPS: [usize; 2] = [8, 256];
/// Later stages are entered only while the gap is too large to trust with a margin.
const USUAL_STAGES: usize = 3;
/// With more variables than this, each update takes long enough to be missed.
const MANY_VARIABLES: usize = 64;

struct Run<'a> {
    objective: Objective<'a>,
    settings: &'a Settings,
    iterations: u64,
    history: Vec<Record>,
    now: Progress,
    tape: Tape<'static, Cpu<f64>>,
    /// The paths of the particles that every check uses, under the best parameters.
    best: Paths,
}

/// Whether to go on, and if not, what went wrong.
type Verdict = std::ops::ControlFlow<Option<Flaw>>;

impl<'a> Run<'a> {
    fn new(
        problem: &'a Problem<'a>,
        settings: &'a Settings,
        state: Option<Training>,
    ) -> Result<Self, Invalid> {
        let steps = problem
            .steps
            .or(state.as_ref().map(|state| state.network.steps));
        // Straight paths need only one step. More make a richer map, of use in few variables.
        let is_one_enough = problem.is_straight() && problem.dim() > MANY_VARIABLES;
        let objective = Objective::new(
            problem,
            steps.unwrap_or(if is_one_enough { 1 } else { STEPS[0] }),
        );
        let zeros = vec![0.0; objective.layout.count()];
        let mut run = Self {
            objective,
            settings,
            iterations: 0,
            history: Vec::new(),
            now: Progress {
                damping: 0.01,
                parameters: zeros.clone(),
                best: zeros,
                ..Progress::default()
            },
            tape: Tape::new(Cpu::default()),
            best: Paths::default(),
        };
        if let Some(state) = state {
            let foreign = || "the state does not belong to this problem and optimiser".to_owned();
            let now = Progress::unpack(&state.memory, &run.objective.layout);
            run.now = now.ok_or_else(|| Invalid(foreign()))?;
            require(
                state.optimizer == settings.optimizer && state.network == run.network(),
                foreign,
            )?;
            (run.iterations, run.history) = (state.iterations, state.history);
        }
        run.restart()?;
        Ok(run)
    }

    /// Goes on from the best parameters, which have been changed.
    fn restart(&mut self) -> Result<(), Invalid> {
        let (layout, mut generator) = (
            self.layout(),
            generator(self.settings.seed, Use::Checking, 0),
        );
        let count = batch_size(&layout, (8192 / layout.dim).clamp(512, 1024));
        let start = self
            .objective
            .start(&whitened(normals(&mut generator, layout.dim, count)));
        self.best = self
            .objective
            .follow(&mut self.tape, &layout, &self.now.best, &start)?;
        Ok(())
    }

    fn network(&self) -> Network {
        Network::new(&self.layout(), &self.now.best)
    }

    fn layout(&self) -> Layout {
        self.objective.layout.with_width(STAGES[self.now.stage].0)
    }

    /// The updates between checks, and the stalls that end a stage.
    fn patience(&self) -> (usize, usize) {
        match self.settings.optimizer {
            Optimizer::Natural if self.now.stage == 0 => (2, 8),
            Optimizer::Natural => (4, if self.now.stage == 1 { 1 } else { 3 }),
            Optimizer::Lbfgs => (25, 2),
            Optimizer::AdamW | Optimizer::Soap => (50, 4),
        }
    }

    /// Makes one update, unless the batch is not finite.
    fn update(&mut self) -> Result<bool, Invalid> {
        let (layout, optimizer, now) = (self.layout(), self.settings.optimizer, &mut self.now);
        let multiple = STAGES[now.stage].1;
        let pairs = (64 * multiple)
            .max((layout.dim + layout.width()) * (4 + multiple) / 4)
            .next_multiple_of(8);
        let (index, pairs) = match optimizer {
            Optimizer::Lbfgs => (now.stage as u64, 4 * pairs),
            _ => (self.iterations, pairs),
        };
        let pairs = pairs.min(batch_size(&layout, 2 * pairs));
        let rng = generator(self.settings.seed, Use::Training, index);
        let mut batch = Batch::draw(
            &mut self.tape,
            &self.objective,
            &layout,
            &now.parameters,
            rng,
            pairs,
        )?;
        if !batch.paths.is_finite() {
            return Ok(false);
        }
        let rate = if now.stage < 2 {
            1.0
        } else {
            0.5_f64.powi(now.stalls as i32)
        };
        let slowed = 0.4_f64.powi((now.stalls + now.stage.min(1)) as i32);
        match optimizer {
            Optimizer::Natural => {
                natural::update(&mut batch, &mut now.parameters, &mut now.damping, rate)
            }
            Optimizer::AdamW => baselines::adamw(
                &mut now.parameters,
                &batch.gradient,
                &mut now.memory,
                slowed,
            ),
            Optimizer::Soap => baselines::soap(
                &layout,
                &mut now.parameters,
                &batch.gradient,
                &mut now.memory,
                slowed,
            ),
            Optimizer::Lbfgs => baselines::lbfgs(&mut batch, &mut now.parameters, &mut now.memory),
        }?;
        Ok(true)
    }

    /// Keeps the parameters if they are the best yet, and returns how much they saved.
    fn compare(&mut self) -> Result<f64, Invalid> {
        let (layout, now) = (self.layout(), &mut self.now);
        let paths = self.objective.follow(
            &mut self.tape,
            &layout,
            &now.parameters,
            &self.best.positions[0],
        )?;
        let mut fall = self.objective.fall(&self.best, &paths);
        if fall > 0.0 && layout.width() > 0 && self.objective.has_entropy() {
            // A fold in the tails costs next to nothing, so batches would not object to it.
            let mut tails = normals(
                &mut generator(self.settings.seed, Use::Checking, 3),
                layout.dim,
                256,
            );
            tails.values.iter_mut().for_each(|z| *z *= 1.7);
            let tails = self.objective.start(&tails);
            if self
                .objective
                .follow(&mut self.tape, &layout, &now.parameters, &tails)?
                .folds
                > 0
            {
                fall = f64::NEG_INFINITY;
            }
        }
        if fall > 0.0 {
            (now.best, self.best) = (now.parameters.clone(), paths);
        } else {
            now.parameters.clone_from(&now.best);
            now.damping *= 4.0;
            now.memory.clear();
        }
        now.unchecked = 0;
        Ok(fall)
    }

    /// Takes these parameters as the best, for a fresh try at this stage.
    fn adopt(&mut self, parameters: Vec<f64>) -> Result<Verdict, Stop> {
        let now = &mut self.now;
        (now.parameters, now.best, now.stalls) = (parameters.clone(), parameters, 0);
        now.damping = now.damping.min(1.0);
        now.memory.clear();
        self.restart()?;
        Ok(Verdict::Continue(()))
    }

    /// The affine parameters under which the whole population is displaced by `shifts`.
    fn displaced(&self, shifts: &[Vec<f64>]) -> Vec<f64> {
        let (layout, mut parameters) = (self.layout(), self.now.best.clone());
        for (k, ends) in shifts.windows(2).enumerate() {
            let weights = layout.weights(k);
            let felt = load(&parameters, weights.skip).apply(&ends[0]);
            let offset = &mut parameters[weights.offset.index(0, 0)..][..layout.dim];
            add_scaled(offset, -1.0, &felt);
            add_scaled(offset, layout.step(k).recip(), &ends[1]);
            add_scaled(offset, -layout.step(k).recip(), &ends[0]);
        }
        parameters
    }

    /// The stopping rule, after the cost has dropped by `fall`.
    fn judge(&mut self, fall: f64, counter: &mut Counter<'_>) -> Result<Verdict, Stop> {
        let (problem, layout, stage) = (self.objective.problem, self.layout(), self.now.stage);
        if is_unbounded(&self.objective, &self.best) {
            return Ok(Verdict::Break(Some(Flaw::Unbounded)));
        }
        let curvature =
            (self.best.is_finite()).then(|| Curvature::new(&self.objective, &self.best));
        let Some(curvature) = curvature.flatten() else {
            return Ok(Verdict::Break(Some(Flaw::NotFinite)));
        };
        let (cost, gap, energy) = (
            self.best.cost(),
            curvature.gap,
            problem.energy(self.best.kinetic),
        );
        let (iteration, aim) = (self.iterations, 0.5 * AIM * scale(cost, energy));
        self.history.push(Record {
            iteration,
            cost,
            gap,
        });
        counter.fraction = Some((aim / gap).sqrt()).filter(|share| *share <= 1.0);
        // Once most of the gap is not affine, an affine policy has no more to give.
        let outgrown = stage == 0 && curvature.affine_gap < 0.5 * gap;
        // Digits that the steps in time cannot match are not worth having.
        let is_exact = problem.steps.is_some() || problem.is_straight();
        let negligible = if is_exact { 1e-10 * energy } else { 0.1 * aim };
        // Where updates are slow, a gap that is trusted with a margin will do.
        let is_slow = layout.dim > MANY_VARIABLES || (!is_exact && stage + 1 >= USUAL_STAGES);
        let will_do = is_slow && gap <= 0.5 * TRUSTED * scale(cost, energy);
        if gap > negligible && !outgrown && !will_do {
            let worthwhile = if stage == 0 {
                0.0
            } else {
                negligible.max(1e-5 * energy)
            };
            let is_falling = fall > (0.05 * gap).max(worthwhile);
            self.now.stalls += usize::from(!is_falling);
            if is_falling || self.now.stalls < self.patience().1 {
                return Ok(Verdict::Continue(()));
            }
        }

        // This policy has no more to give, so the next is elsewhere, finer in time, or wider.
        if stage == 0 {
            let (saved, shifts) =
                search::together(&self.objective, (&self.best, &curvature.masses), counter)?;
            if saved > aim.max(gap) {
                return self.adopt(self.displaced(&shifts));
            }
        }
        let enough = if stage + 1 < USUAL_STAGES && is_exact {
            1e-6 * energy
        } else {
            aim
        };
        let is_last = gap <= enough || will_do || stage + 1 == STAGES.len();
        if !is_exact && 2 * layout.steps <= STEPS[1].min(Problem::MAX_SIZE / layout.dim.pow(2)) {
            let generator = generator(self.settings.seed, Use::Checking, 4);
            let timing = Timing::of(
                &self.objective,
                (&layout, &self.now.best),
                &self.best,
                generator,
            );
            if timing.gap() > (2.0 * aim).max(if is_last { 0.5 * gap } else { gap }) {
                self.objective = Objective::new(problem, 2 * layout.steps);
                let halved = halve_steps(
                    &layout,
                    &self.layout(),
                    &self.now.best,
                    &self.best,
                    &curvature,
                );
                return self.adopt(halved);
            }
        }
        if is_last {
            return Ok(Verdict::Break(None));
        }
        self.now.stage += 1;
        self.now.damping = self.now.damping.max(0.1);
        let generator = generator(self.settings.seed, Use::Growing, self.now.stage as u64);
        let paths = (stage > 0 && gap > 3.0 * aim).then_some(&self.best);
        self.adopt(grow(
            &layout,
            &self.layout(),
            &self.now.best,
            &curvature,
            paths,
            generator,
        ))
    }

    /// Updates until the stopping rule says to stop. Returns the failure, if there was one.
    /// `saved` is kept at the state before the latest update.
    fn minimise(
        &mut self,
        saved: &mut Option<Box<Training>>,
        counter: &mut Counter<'_>,
    ) -> Result<Option<Flaw>, Stop> {
        let mut verdict = match self.history.is_empty() {
            true => self.judge(f64::INFINITY, counter)?,
            false => Verdict::Continue(()),
        };
        while verdict.is_continue() && self.iterations < self.settings.max_iterations {
            counter.count = self.iterations;
            *saved = Some(Box::new(Training {
                network: self.network(),
                optimizer: self.settings.optimizer,
                iterations: self.iterations,
                history: self.history.clone(),
                memory: self.now.pack(),
            }));
            counter.report("steering")?;
            let finite = self.update()?;
            if !finite && self.now.parameters == self.now.best {
                return Ok(Some(Flaw::NotFinite));
            }
            self.iterations += 1;
            self.now.unchecked += 1;
            if !finite
                || self.now.unchecked >= self.patience().0
                || self.iterations == self.settings.max_iterations
            {
                let fall = self.compare()?;
                verdict = self.judge(fall, counter)?;
            }
        }
        Ok(verdict.break_value().flatten())
    }

    /// Judges the best policy on new particles, against other starts, and under real noise.
    fn finish(
        self,
        failure: Option<Flaw>,
        counter: &mut Counter<'_>,
    ) -> Result<(Network, Option<Fields>, Tally), Stop> {
        let (objective, seed) = (&self.objective, self.settings.seed);
        let policy = (&self.layout(), &self.now.best[..]);
        counter.report("checking")?;
        let (mut tally, outer) = assess(objective, policy, seed)?;
        tally.flaw = failure.or(tally.flaw);
        if let Some(curvature) =
            Curvature::new(objective, &self.best).filter(|_| tally.flaw.is_none())
        {
            let saved = search::savings(objective, (&self.best, &curvature.masses), counter)?;
            tally.miss(saved);
        }
        let mut fields = None;
        if objective.problem.is_noisy() {
            let paths = unseen(
                objective,
                policy,
                [seed, 1 << 32],
                batch_size(policy.0, 4096),
            )?;
            let fitted = Fields::fit(objective, policy, &paths);
            tally.gap += discrepancy(objective, &fitted, (&paths, outer), seed, counter)?;
            fields = Some(fitted);
        }
        let network = self.network();
        (tally.iterations, tally.history) = (self.iterations, self.history);
        Ok((network, fields, tally))
    }
}

/// Trains a network, or goes on from `state`. With noise that is the probability flow, and the
/// feedback law comes with it.
pub(in crate::solvers::control) fn solve(
    problem: &Problem<'_>,
    settings: &Settings,
    state: Option<Training>,
    counter: &mut Counter<'_>,
) -> Result<(Network, Option<Fields>, Tally), Stop> {
    let mut problem = problem.clone();
    if problem.is_noisy() {
        let smoothed = problem.initial.smoothed();
        problem.initial = smoothed
            .map_err(|fault| Invalid(format!("initial: {fault}")))?
            .0;
    }
    let mut run = Run::new(&problem, settings, state)?;
    let mut saved = None;
    let failure = run.minimise(&mut saved, counter);
    match failure.and_then(|failure| run.finish(failure, counter)) {
        Err(Stop::Cancelled(_)) => Err(Stop::Cancelled(saved)),
        outcome => outcome,
    }
}
