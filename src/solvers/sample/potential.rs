//! The potential `V = f + Σ λ_j |x_j|` of a target, and its smoothed form.
//!
//! With soft threshold `S_δ`, the smoothed sign is `c = (x - S_δ(x))/δ = clip(x/δ, -1, 1)`.
//! It is the derivative of `c x + δ(1 - c²)/2`, which stands in for `|x|`.

use super::{Error, PenaltyFactor, Role, Settings, Target, TargetError, Undefined};
use crate::math::linalg::{Matrix, dot};
use crate::math::monitor::{Cancelled, Monitor, Progress};
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How often the monitor hears of work on other threads.
const HEARTBEAT: Duration = Duration::from_millis(100);
/// The half-width `δ` of a smoothed kink, in sds of its coordinate.
pub(super) const KINK: f64 = 0.2;
/// The most coordinates a target may have. Memory runs out first: the draws of so many take 131 GB.
pub const MAX_DIMENSION: usize = 1_000_000;

/// The usual kink widths for coordinates with these sds.
pub(super) fn kinks(sds: &[f64]) -> Vec<f64> {
    sds.iter().map(|sd| KINK * sd).collect()
}

/// The potential at a batch of points. Where anything is not finite, both values are `+∞`.
pub(super) struct Evaluation {
    pub exact: Vec<f64>,
    pub smoothed: Vec<f64>,
    /// Of the smoothed potential, one row a point.
    pub gradients: Matrix,
}

/// A checked target, with the count of its evaluations and the monitor that hears of them.
pub(super) struct Potential<'a> {
    target: &'a mut dyn Target,
    monitor: &'a mut dyn Monitor,
    penalties: Vec<f64>,
    factor: Option<PenaltyFactor>,
    pub settings: Settings,
    pub began: Instant,
    /// The rows of the last batch at which the target was [`Undefined`], and why.
    failures: Vec<(usize, TargetError)>,
    pub start: Vec<f64>,
    pub evaluations: u64,
    pub stage: &'static str,
    pub fraction: Option<f64>,
}

impl<'a> Potential<'a> {
    pub fn new(
        target: &'a mut dyn Target,
        settings: &Settings,
        monitor: &'a mut dyn Monitor,
    ) -> Result<Self, Error> {
        settings.check()?;
        let (penalties, factor) = (target.penalties().to_vec(), target.penalty_factor());
        let d = penalties.len();
        let start = target.start().map_or(vec![0.0; d], <[f64]>::to_vec);
        let allowed = |x: f64| (0.0..f64::INFINITY).contains(&x);
        let fault = if d == 0 || target.reported() == 0 {
            "the target needs at least one coordinate and one reported quantity".into()
        } else if d > MAX_DIMENSION {
            format!("there are {d} coordinates to sample, and the limit is {MAX_DIMENSION}")
        } else if let Some(j) = penalties.iter().position(|&penalty| !allowed(penalty)) {
            format!(
                "penalty {j} is {}, but must be finite and not negative",
                penalties[j]
            )
        } else if start.len() != d {
            format!(
                "the start has {} coordinates, but there are {d} penalties",
                start.len()
            )
        } else if let Some(j) = start.iter().position(|x| !x.is_finite()) {
            format!("coordinate {j} of the start is {}", start[j])
        } else if factor
            .is_some_and(|f| penalties.get(f.coordinate) != Some(&0.0) || !allowed(f.floor))
        {
            "a penalty factor needs an unpenalised coordinate and a floor of zero or more".into()
        } else {
            return Ok(Self {
                target,
                monitor,
                penalties,
                factor,
                settings: *settings,
                began: Instant::now(),
                failures: Vec::new(),
                start,
                evaluations: 0,
                stage: "locating",
                fraction: None,
            });
        };
        Err(Error::Invalid(fault))
    }

    pub fn dimension(&self) -> usize {
        self.penalties.len()
    }

    pub fn reported(&self) -> usize {
        self.target.reported()
    }

    pub fn has_penalties(&self) -> bool {
        self.penalties.iter().any(|&penalty| penalty > 0.0)
    }

    /// What messages call a reported quantity.
    pub fn name(&self, index: usize) -> String {
        self.target.name(index)
    }

    pub fn roles(&self) -> Vec<Role> {
        (0..self.target.reported())
            .map(|j| self.target.role(j))
            .collect()
    }

    pub fn budget(&self) -> u64 {
        self.settings.max_evaluations
    }

    /// Whether this share of the time allowed has gone.
    pub fn is_late(&self, share: f64) -> bool {
        (self.settings.time_limit).is_some_and(|limit| self.began.elapsed() >= limit.mul_f64(share))
    }

    /// Whether this share of the evaluations, or of the time, has gone.
    pub fn has_spent(&self, share: f64) -> bool {
        self.evaluations as f64 >= share * self.budget() as f64 || self.is_late(share)
    }

    /// Runs `f` on each job. If the target forks, the jobs run side by side, and each may spend an
    /// equal share of the budget that is left.
    pub fn side_by_side<J: Send>(
        &mut self,
        jobs: &mut [J],
        f: impl Fn(&mut Potential<'_>, &mut J) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        if jobs.len() < 2 || !self.forks() {
            return jobs.iter_mut().try_for_each(|job| f(self, job));
        }
        let missing = || Error::Invalid("the target forked once, and then would not".into());
        let forks: Vec<_> = jobs
            .iter()
            .map(|_| self.target.fork().ok_or_else(missing))
            .collect::<Result<_, _>>()?;
        let max_evaluations = self
            .settings
            .max_evaluations
            .saturating_sub(self.evaluations)
            / jobs.len() as u64;
        let (settings, began) = (
            Settings {
                max_evaluations,
                ..self.settings
            },
            self.began,
        );
        let (spent, stopped) = (AtomicU64::new(self.evaluations), AtomicBool::new(false));
        let mut outcomes: Vec<Result<(), Error>> = jobs.iter().map(|_| Ok(())).collect();
        let helpers = rayon::current_num_threads().min(jobs.len()) - 1;
        // Each job holds a sender until it ends.
        let (running, finished) = mpsc::channel::<()>();
        let tokens = vec![running; jobs.len()];
        let queue = Mutex::new(forks.into_iter().zip(jobs).zip(&mut outcomes).zip(tokens));
        let drain = |heartbeat: &mut dyn FnMut()| {
            while let Some((((mut target, job), outcome), _running)) =
                queue.lock().ok().and_then(|mut queue| queue.next())
            {
                let mut counted = 0;
                let mut monitor = |progress: Progress| {
                    spent.fetch_add(
                        progress.work - std::mem::replace(&mut counted, progress.work),
                        Relaxed,
                    );
                    heartbeat();
                    if stopped.load(Relaxed) {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                };
                *outcome =
                    Potential::new(&mut *target, &settings, &mut monitor).and_then(|mut own| {
                        own.began = began;
                        f(&mut own, job)?;
                        Ok(own.monitor.report(own.stage, own.evaluations, None)?)
                    });
            }
        };
        // Only the calling thread may speak to the monitor.
        let mut heartbeat = || {
            let report = self
                .monitor
                .report(self.stage, spent.load(Relaxed), self.fraction);
            stopped.fetch_or(report.is_err(), Relaxed);
        };
        rayon::in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| drain(&mut || ())));
            drain(&mut heartbeat);
            while finished.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                heartbeat();
            }
        });
        drop(queue);
        self.evaluations = spent.into_inner();
        outcomes.into_iter().try_for_each(|outcome| outcome)?;
        match stopped.into_inner() {
            true => Err(Cancelled.into()),
            false => Ok(()),
        }
    }

    pub fn forks(&self) -> bool {
        self.target.fork().is_some()
    }

    /// The penalties that hold at `point`.
    pub fn penalties_at(&self, point: &[f64]) -> Vec<f64> {
        let scale = self.factor.map_or(1.0, |factor| factor.at(point).0);
        self.penalties
            .iter()
            .map(|penalty| scale * penalty)
            .collect()
    }

    /// `f` and `∇f` alone; with `rough`, the values are left at zero.
    pub fn likelihood(
        &mut self,
        points: &Matrix,
        rough: bool,
    ) -> Result<(Vec<f64>, Matrix), Error> {
        self.monitor
            .report(self.stage, self.evaluations, self.fraction)?;
        let count = points.height();
        self.evaluations += count as u64;
        let (mut values, mut gradients) = (vec![0.0; count], Matrix::zeros(count, points.width));
        // A point that overflowed is hidden from the target.
        let hidden = (!points.is_finite()).then(|| {
            let rows = points.rows().map(|row| {
                if row.iter().all(|x| x.is_finite()) {
                    row
                } else {
                    &self.start
                }
            });
            Matrix::from_rows(points.width, rows)
        });
        let shown = &hidden.as_ref().unwrap_or(points).values;
        self.failures.clear();
        self.call(0, shown, rough, &mut values, &mut gradients.values)?;
        if hidden.is_some() {
            for (i, row) in gradients.rows_mut().enumerate() {
                if points.row(i).iter().any(|x| !x.is_finite()) {
                    values[i] = f64::NAN;
                    row.fill(f64::NAN);
                }
            }
        }
        Ok((values, gradients))
    }

    /// Calls the target on the rows from `first` on. A batch in which it is [`Undefined`] is halved
    /// until the points at fault are found, and those count as outside the support.
    fn call(
        &mut self,
        first: usize,
        points: &[f64],
        rough: bool,
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<(), Error> {
        let outcome = match rough {
            true => self.target.rough_gradients(points, gradients),
            false => self.target.evaluate(points, values, gradients),
        };
        let Err(failure) = outcome else {
            return Ok(());
        };
        let Undefined(cause) = *failure.downcast().map_err(Error::Target)?;
        if values.len() == 1 {
            values.fill(f64::NAN);
            gradients.fill(f64::NAN);
            self.failures.push((first, cause));
            return Ok(());
        }
        let (half, known) = (values.len() / 2, self.failures.len());
        let (points, values) = (
            points.split_at(half * self.dimension()),
            values.split_at_mut(half),
        );
        let gradients = gradients.split_at_mut(points.0.len());
        self.evaluations += (values.0.len() + values.1.len()) as u64;
        self.call(first, points.0, rough, values.0, gradients.0)?;
        self.call(first + half, points.1, rough, values.1, gradients.1)?;
        // A failure that no point repeats is not a matter of the support.
        match self.failures.len() > known {
            true => Ok(()),
            false => Err(Error::Target(cause)),
        }
    }

    /// The target's own error, if it failed at a row of the last batch that `matters`.
    pub fn raise_failure(&mut self, matters: impl Fn(usize) -> bool) -> Result<(), Error> {
        match self.failures.drain(..).find(|(row, _)| matters(*row)) {
            Some((_, cause)) => Err(Error::Target(cause)),
            None => Ok(()),
        }
    }

    pub fn is_finite_at(&mut self, point: &[f64]) -> Result<bool, Error> {
        let (values, gradients) =
            self.likelihood(&Matrix::from_rows(point.len(), [point]), false)?;
        Ok(values[0].is_finite() && gradients.is_finite())
    }

    /// Refuses a start that the target chose and that is outside its support.
    pub fn check_start(&mut self) -> Result<(), Error> {
        if self.target.start().is_some() {
            let start = Matrix::from_rows(self.dimension(), [&self.start]);
            let value = self.likelihood(&start, false)?.0[0];
            self.raise_failure(|_| true)?;
            if !value.is_finite() {
                return Err(Error::NotFinite(format!(
                    "the potential is {value} at the start"
                )));
            }
        }
        Ok(())
    }

    /// What is wrong at `point`, around which no batch was finite.
    pub fn fault_beside(&mut self, point: &[f64]) -> Error {
        let at = self.likelihood(&Matrix::from_rows(point.len(), [point]), false);
        let (values, gradients) = match at.and_then(|at| self.raise_failure(|_| true).map(|()| at))
        {
            Ok(at) => at,
            Err(error) => return error,
        };
        let fault = if !values[0].is_finite() {
            format!("the potential is {}", values[0])
        } else if let Some(j) = gradients.values.iter().position(|g| !g.is_finite()) {
            format!("coordinate {j} of the gradient is {}", gradients.values[j])
        } else {
            "the potential is too steep or too cramped to measure".into()
        };
        Error::NotFinite(format!(
            "{fault} at the start, and no better beside the start"
        ))
    }

    /// The potential with kinks of half-widths `kinks`.
    pub fn evaluate(&mut self, points: &Matrix, kinks: &[f64]) -> Result<Evaluation, Error> {
        let (mut exact, mut gradients) = self.likelihood(points, false)?;
        for (value, gradient) in exact.iter_mut().zip(gradients.rows()) {
            if !(*value + dot(gradient, gradient)).is_finite() {
                *value = f64::INFINITY;
            }
        }
        let mut smoothed = exact.clone();
        self.add_penalty(points, kinks, &mut gradients, |i, gradient, scale, soft| {
            let sizes = points.row(i).iter().zip(&self.penalties);
            exact[i] += scale * sizes.map(|(x, penalty)| penalty * x.abs()).sum::<f64>();
            smoothed[i] += scale * soft;
            if !(exact[i] + dot(gradient, gradient)).is_finite() {
                (exact[i], smoothed[i]) = (f64::INFINITY, f64::INFINITY);
            }
        });
        Ok(Evaluation {
            exact,
            smoothed,
            gradients,
        })
    }

    /// Gradients of the smoothed potential, as rough as the target likes.
    pub fn rough_gradients(&mut self, points: &Matrix, kinks: &[f64]) -> Result<Matrix, Error> {
        let (_, mut gradients) = self.likelihood(points, true)?;
        self.add_penalty(points, kinks, &mut gradients, |_, _, _, _| {});
        Ok(gradients)
    }

    /// Adds the smoothed penalty's gradient, and shows `each` a row's index, its gradient, its
    /// penalty factor and its smoothed penalty before that factor.
    fn add_penalty(
        &self,
        points: &Matrix,
        kinks: &[f64],
        gradients: &mut Matrix,
        mut each: impl FnMut(usize, &[f64], f64, f64),
    ) {
        if !self.has_penalties() {
            return;
        }
        let d = self.dimension();
        let sharpness: Vec<f64> = kinks.iter().map(|kink| kink.recip()).collect();
        let mut sizes = vec![0.0; d];
        let (penalties, kinks, sharpness, sizes) = (
            &self.penalties[..d],
            &kinks[..d],
            &sharpness[..d],
            &mut sizes[..d],
        );
        for (i, (x, gradient)) in points.rows().zip(gradients.rows_mut()).enumerate() {
            let (scale, slope) = self.factor.map_or((1.0, 0.0), |factor| factor.at(x));
            let (x, gradient) = (&x[..d], &mut gradient[..d]);
            for j in 0..d {
                let sign = (x[j] * sharpness[j]).clamp(-1.0, 1.0);
                gradient[j] += scale * penalties[j] * sign;
                sizes[j] = sign * x[j] + 0.5 * kinks[j] * (1.0 - sign * sign);
            }
            let soft = dot(penalties, sizes);
            if let Some(factor) = self.factor {
                gradient[factor.coordinate] += slope * scale * soft;
            }
            each(i, gradient, scale, soft);
        }
    }

    /// The reported quantities at each point.
    pub fn report(&mut self, points: &Matrix) -> Result<Matrix, Error> {
        let mut quantities = Matrix::zeros(points.height(), self.target.reported());
        self.target
            .report(&points.values, &mut quantities.values)
            .map_err(Error::Target)?;
        let width = quantities.width;
        let mut faults = (quantities.values.iter().enumerate()).filter(|(_, x)| !x.is_finite());
        match faults.find(|(at, _)| self.target.role(at % width) == Role::Essential) {
            None => Ok(quantities),
            Some((at, value)) => Err(Error::Invalid(format!(
                "reported {} is {value} at a draw from the posterior",
                self.name(at % width),
            ))),
        }
    }
}
