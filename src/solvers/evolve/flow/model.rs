//! A fitted flow, and the log density that it gives at a point.

use super::dynamics::{Dynamics, Frame};
use super::score::Score;
use super::walk::{Walk, Walkers, walk};
use crate::math::linalg::Matrix;
use crate::math::monitor::Monitor;
use crate::math::seed::generator;
use crate::solvers::evolve::error::distrust_at;
use crate::solvers::evolve::settings::Purpose;
use crate::solvers::evolve::start::Start;
use crate::solvers::evolve::{Error, Problem, forcing};

/// The backward paths from a point in each round, until its standard error is small enough.
const ROUNDS: [usize; 4] = [32, 96, 384, 1536];
/// The points that are worked on at one time.
const GROUP: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::solvers::evolve) struct Model {
    pub(super) frame: Option<Frame>,
    pub(super) score: Score,
    /// The ends of the steps, for as long as the score passed its check.
    pub(super) times: Vec<f64>,
}

/// The log of the mean exponential, and its standard error.
pub(super) fn log_mean(logs: &[f64]) -> [f64; 2] {
    let (top, count) = (
        logs.iter().copied().fold(f64::MIN, f64::max),
        logs.len() as f64,
    );
    let [sum, squares] = [1.0, 2.0].map(|power| {
        logs.iter()
            .map(|log| (power * (log - top)).exp())
            .sum::<f64>()
    });
    let excess = count * squares / (sum * sum) - 1.0;
    [
        top + (sum / count).ln(),
        (excess.abs() / (count - 1.0)).sqrt(),
    ]
}

/// Backward paths through `times`, with noise from a `stream` that each call moves on from.
pub(super) struct Tracer<'a> {
    pub dynamics: Dynamics<'a>,
    pub score: &'a Score,
    pub times: &'a [f64],
    pub stream: u64,
}

impl Tracer<'_> {
    /// What each of so many `paths` from each of `points` says of that point's log density.
    pub fn trace(
        &mut self,
        points: &[&[f64]],
        paths: usize,
        stage: (&'static str, f64),
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<f64>, Error> {
        let (dynamics, dim) = (self.dynamics, self.dynamics.dim());
        crate::math::memory::require(16.0 * (points.len() * paths * (dim + 2)) as f64)?;
        self.stream = self.stream.wrapping_add(1);
        let copies: Vec<_> = points
            .iter()
            .flat_map(|point| std::iter::repeat_n(point, paths))
            .collect();
        let block = |(index, rows): (usize, &[&&[f64]])| {
            Walkers::new((
                Matrix::from_rows(dim, rows),
                generator(self.stream, Purpose::Backward as u8, index as u64),
            ))
        };
        let mut blocks: Vec<_> = copies
            .chunks(dynamics.block_rows())
            .enumerate()
            .map(block)
            .collect();
        let times: Vec<_> = self.times.iter().rev().copied().collect();
        walk(
            &mut blocks,
            (dynamics, self.score, Walk::Backward),
            &times,
            (stage.0, [stage.1; 2]),
            monitor,
        )?;
        Ok(blocks
            .iter()
            .flat_map(|block| block.first_log_density(dynamics))
            .collect())
    }
}

impl Model {
    pub fn dim(&self) -> usize {
        self.score.basis.dim()
    }

    pub fn end(&self) -> f64 {
        self.times[self.times.len() - 1]
    }

    /// The log density at `time`, to within about `allowed`. Weighted backward paths give it, and
    /// the worse the score is around a point, the more of them it takes.
    pub fn log_density(
        &self,
        problem: &Problem<'_>,
        (time, allowed): (f64, f64),
        points: &[f64],
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<f64>, Error> {
        let (start, dim) = (
            &Start::new(problem, &forcing::stops(problem)?, 1.0)?,
            self.dim(),
        );
        if time < start.time {
            return Err(distrust_at(
                time,
                "the start has not yet spread from its point",
                "choose a later time",
            ));
        }
        let dynamics = Dynamics {
            problem,
            start,
            frame: self.frame.as_ref(),
        };
        let times: Vec<_> = self
            .times
            .iter()
            .copied()
            .filter(|&at| at < time)
            .chain([time])
            .collect();
        let mut tracer = Tracer {
            dynamics,
            score: &self.score,
            times: &times,
            stream: 0,
        };
        let (mut values, groups) = (Vec::new(), points.len().div_ceil(GROUP * dim));
        for (index, group) in points.chunks(GROUP * dim).enumerate() {
            let group = dynamics.inward(Matrix {
                values: group.to_vec(),
                width: dim,
            });
            let (mut logs, mut open) = (
                vec![Vec::new(); group.height()],
                Vec::from_iter(0..group.height()),
            );
            for paths in ROUNDS {
                let rows: Vec<_> = open.iter().map(|&row| group.row(row)).collect();
                let found = tracer.trace(
                    &rows,
                    paths,
                    ("evaluating", index as f64 / groups as f64),
                    monitor,
                )?;
                (open.iter().zip(found.chunks(paths)))
                    .for_each(|(&row, found)| logs[row].extend(found));
                open.retain(|&row| log_mean(&logs[row])[1] > 0.4 * allowed);
            }
            for logs in &logs {
                let [value, error] = log_mean(logs);
                if !(error <= 0.5 * allowed && value.is_finite()) {
                    let reason = format!(
                        "point {} lies further down a tail than the score was fitted",
                        values.len() + 1
                    );
                    return Err(distrust_at(
                        time,
                        reason,
                        "leave out the points that lie so far from the mass",
                    ));
                }
                values.push(value);
            }
        }
        Ok(values)
    }
}

#[cfg(feature = "files")]
impl Model {
    /// The steps, the frame, the basis and the fits.
    pub fn arrays(&self) -> Vec<Vec<f64>> {
        let Score { basis, knots } = &self.score;
        let frame = self
            .frame
            .as_ref()
            .map(|frame| [&frame.forward.values[..], &frame.back.values].concat());
        let mut arrays = vec![
            self.times.clone(),
            frame.unwrap_or_default(),
            vec![basis.particles as f64],
        ];
        let lists = [&basis.places].into_iter().chain(&basis.neighbours);
        arrays.extend(lists.map(|list| list.iter().map(|&k| k as f64).collect()));
        arrays.extend(
            knots
                .iter()
                .map(|(time, numbers)| [&[*time][..], numbers].concat()),
        );
        arrays
    }

    /// The reverse of [`Model::arrays`], if these make a model in `dim` variables.
    pub fn from_arrays(arrays: &mut dyn Iterator<Item = Vec<f64>>, dim: usize) -> Option<Self> {
        use super::basis::{Basis, Part};
        let times = arrays
            .next()
            .filter(|times| !times.is_empty() && times.is_sorted())?;
        let frame = match &arrays.next()?[..] {
            [] => None,
            both if both.len() == 2 * dim * dim => {
                let [forward, back] = [0, dim]
                    .map(|first| Matrix::from_rows(dim, both.chunks(dim).skip(first).take(dim)));
                Some(Frame { forward, back })
            }
            _ => return None,
        };
        let particles = Some(*arrays.next()?.first()? as usize)
            .filter(|&count| dim > 0 && dim.is_multiple_of(count))?;
        let width = dim / particles;
        let mut list = |most: usize| {
            let list: Vec<_> = arrays.next()?.into_iter().map(|k| k as usize).collect();
            (list.len() <= most && list.iter().all(|&k| k < width)).then_some(list)
        };
        let places = list(width)?;
        let neighbours = (0..width)
            .map(|_| list(super::structure::MOST_NEIGHBOURS))
            .collect::<Option<_>>()?;
        let basis = Basis::new(particles, neighbours, places);
        let length = 1 + basis.range(Part::Drift).end;
        let knot =
            |array: Vec<f64>| (array.len() == length).then(|| (array[0], array[1..].to_vec()));
        let knots = arrays
            .map(knot)
            .collect::<Option<Vec<_>>>()
            .filter(|knots| !knots.is_empty())?;
        Some(Self {
            frame,
            score: Score { basis, knots },
            times,
        })
    }
}
