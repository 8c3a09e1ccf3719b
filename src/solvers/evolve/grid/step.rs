//! The ways to advance a density on a fixed mesh.

use super::element::{DEGREE, ELEMENT, NODES, apply};
use super::frontal::{Dissection, Factors};
use super::operator::{Layout, Operator};
use super::scheme::Scheme;
use super::stencil::{Stencil, Sweeper};
use crate::math::linalg::{add_scaled, dot};
use crate::solvers::evolve::{Error, Problem};
use std::cell::OnceCell;
use std::rc::Rc;

/// Hairer and Wanner's L-stable, singly diagonally implicit Runge-Kutta method of order four:
/// each stage's time and its weights of the stages before. The last stage is the result.
const DIAGONAL: f64 = 0.25;
const STAGES: [(f64, [f64; 4]); 5] = [
    (0.25, [0.0; 4]),
    (0.75, [0.5, 0.0, 0.0, 0.0]),
    (0.55, [17.0 / 50.0, -1.0 / 25.0, 0.0, 0.0]),
    (0.5, [371.0 / 1360.0, -137.0 / 2720.0, 15.0 / 544.0, 0.0]),
    (1.0, [25.0 / 24.0, -49.0 / 48.0, 125.0 / 16.0, -85.0 / 12.0]),
];
/// The weights of its embedded method of order three.
const EMBEDDED: [f64; 5] = [59.0 / 48.0, -17.0 / 96.0, 225.0 / 32.0, -85.0 / 12.0, 0.0];

/// The shares of the coefficients at the start, the middle and the end of so many `steps` that are
/// held fixed during one of them. Each pair of steps takes its mean, less and plus its slope times a
/// third of its length, which is Blanes and Moan's commutator-free method of order four.
fn shares(step: usize, steps: usize) -> [f64; 3] {
    let (centre, length) = ((step | 1) as f64 / steps as f64, 2.0 / steps as f64);
    let shift = [-length, length][step % 2] / 3.0;
    let square = centre * centre + length * length / 12.0 + 2.0 * centre * shift;
    let (u, middle) = (centre + shift, 4.0 * (centre + shift - square));
    [1.0 - u - 0.5 * middle, middle, u - 0.5 * middle]
}

/// A density after some steps.
pub(super) struct Advance {
    pub density: Vec<f64>,
    /// The estimated error of an implicit step.
    pub error: Option<Vec<f64>>,
    /// The integrals over the steps of the rate of heat and of the mass.
    pub integrals: [f64; 2],
    /// The greatest [`Operator::rate`] that was met.
    pub rate: f64,
}

/// An operator, and its stencil once that is needed.
pub(super) struct Prepared {
    pub operator: Operator,
    time: f64,
    stencil: OnceCell<Stencil>,
}

/// A mesh, with whatever has been worked out on it so far.
pub(super) struct Stepper<'a> {
    problem: &'a Problem<'a>,
    pub layout: Layout,
    /// The nodes at which the density is not negligible.
    matters: Vec<bool>,
    latest: Option<Rc<Prepared>>,
    /// Those that may be used. The first operator on a mesh chooses for all that follow.
    schemes: Vec<Scheme>,
    sweeper: Sweeper,
    dissection: Option<Dissection>,
    factors: Option<Factors>,
}

impl<'a> Stepper<'a> {
    pub fn new(problem: &'a Problem<'a>, layout: Layout) -> Self {
        // Longer steps slow more of the drift, which is of no use where all steps are implicit.
        let is_implicit = problem.dim() == 1 || problem.dim() == 2 && problem.is_stationary();
        let mut schemes = vec![Scheme::CLASSICAL];
        schemes.extend((!is_implicit).then_some(Scheme::DIFFUSIVE));
        Self {
            problem,
            schemes,
            matters: vec![false; layout.volumes.len()],
            latest: None,
            sweeper: Sweeper::new(&layout.mesh),
            dissection: None,
            factors: None,
            layout,
        }
    }

    /// Notes where the density now `matters`, as well as where it did if that is to be `kept`.
    /// Says whether the drift had been slowed anywhere there.
    pub fn attend(&mut self, matters: impl Iterator<Item = bool>, kept: bool) -> bool {
        (self.matters.iter_mut().zip(matters)).for_each(|(own, new)| *own = new || kept && *own);
        let Some(Prepared { operator, .. }) = self.latest.as_deref() else {
            return false;
        };
        let demand = operator.demand(&self.matters);
        let was_slowed = demand > operator.rate;
        if was_slowed || demand < 0.6 * operator.rate && !kept && self.factors.is_none() {
            (self.latest, self.factors) = (None, None);
        }
        was_slowed
    }

    /// The operator at `time`.
    pub fn at(&mut self, time: f64) -> Result<Rc<Prepared>, Error> {
        let time = if self.problem.is_autonomous() && !time.is_finite() {
            0.0
        } else {
            time
        };
        match &self.latest {
            Some(latest) if latest.time == time || self.problem.is_autonomous() => {
                Ok(latest.clone())
            }
            _ => {
                let prepared = Rc::new(Prepared {
                    operator: Operator::new(
                        self.problem,
                        &self.layout,
                        time,
                        &self.matters,
                        &self.schemes,
                    )?,
                    time,
                    stencil: OnceCell::new(),
                });
                self.schemes.truncate(1);
                (self.schemes[0], self.factors) = (prepared.operator.scheme, None);
                Ok(self.latest.insert(prepared).clone())
            }
        }
    }

    fn stencil<'p>(&self, prepared: &'p Prepared) -> &'p Stencil {
        prepared.stencil.get_or_init(|| {
            self.sweeper
                .stencil(&prepared.operator, !self.problem.diffusion.uses_state())
        })
    }

    /// The derivative of `density` in time.
    pub fn rates(&self, prepared: &Prepared, density: &[f64]) -> Vec<f64> {
        let (sweeper, stencil) = (&self.sweeper, self.stencil(prepared));
        let [zero, mut rates] = [(); 2].map(|()| vec![0.0; sweeper.len()]);
        sweeper.apply(stencil, 1.0, [&zero, &sweeper.pack(density)], &mut rates);
        sweeper.unpack(&rates)
    }

    /// Adds `weight` times the rate of heat and the mass of `density`.
    fn tally(&self, integrals: &mut [f64; 2], weight: f64, operator: &Operator, density: &[f64]) {
        integrals[0] += weight
            * operator
                .heat
                .as_ref()
                .map_or(f64::NAN, |heat| dot(heat, density));
        integrals[1] += weight * dot(&self.layout.volumes, density);
    }

    /// An even number of explicit steps. Between the two ends of their `span` and its middle, the
    /// coefficients follow a parabola.
    pub fn explicit(
        &mut self,
        [start, end]: [f64; 2],
        steps: usize,
        from: &[f64],
    ) -> Result<Advance, Error> {
        let marks = [
            self.at(start)?,
            self.at(0.5 * (start + end))?,
            self.at(end)?,
        ];
        let stencils = marks.each_ref().map(|mark| self.stencil(mark));
        let mut blended = (!self.problem.is_autonomous()).then(|| stencils[1].clone());
        let (step, sweeper, mut integrals) =
            ((end - start) / steps as f64, &self.sweeper, [0.0; 2]);
        let mut density = from.to_vec();
        (marks[1].operator.pinned.iter()).for_each(|&node| density[node] = 0.0);
        // A vector that straddles two cache lines is slow to load.
        let mut room = vec![0.0; 3 * sweeper.len() + 4];
        let skipped = room.as_ptr().align_offset(32).min(4);
        let (mut base, rest) = room[skipped..].split_at_mut(sweeper.len());
        let (mut stage, rest) = rest.split_at_mut(sweeper.len());
        let mut next = &mut rest[..sweeper.len()];
        sweeper.pack_into(&density, base);
        for (mark, weight) in [1.0, 4.0, 1.0].into_iter().enumerate() {
            for done in mark.saturating_sub(1) * steps / 2..mark * steps / 2 {
                if let Some(blended) = &mut blended {
                    blended.blend(stencils, shares(done, steps));
                }
                let stencil = blended.as_ref().unwrap_or(stencils[0]);
                for (i, factor) in self.schemes[0].factors.iter().rev().enumerate() {
                    let latest = if i == 0 { &*base } else { &*stage };
                    sweeper.apply(stencil, factor * step, [base, latest], next);
                    (stage, next) = (next, stage);
                }
                (base, stage) = (stage, base);
            }
            if mark > 0 {
                density = sweeper.unpack(base);
            }
            let weight = weight * (end - start) / 6.0;
            self.tally(&mut integrals, weight, &marks[mark].operator, &density);
        }
        Ok(Advance {
            density,
            error: None,
            integrals,
            rate: marks
                .iter()
                .fold(0.0, |most, mark| mark.operator.rate.max(most)),
        })
    }

    /// `x`, where `(1 - step L) x` is `right` for the operator at `time`.
    fn solve(&mut self, time: f64, step: f64, right: &[f64]) -> Result<Vec<f64>, Error> {
        let (prepared, layout) = (self.at(time)?, &self.layout);
        let dissection = self
            .dissection
            .get_or_insert_with(|| Dissection::new(&layout.mesh));
        self.factors
            .take_if(|factors| (factors.step / step - 1.0).abs() > 1e-12);
        let factors = self
            .factors
            .get_or_insert_with(|| dissection.factor(layout, &prepared.operator, step));
        Ok(dissection.solve(layout, factors, right))
    }

    /// One implicit step, which may be of any length.
    pub fn implicit(&mut self, [start, end]: [f64; 2], from: &[f64]) -> Result<Advance, Error> {
        let (step, mut changes) = (end - start, Vec::<Vec<f64>>::new());
        let (mut density, mut error, mut integrals) = (Vec::new(), vec![0.0; from.len()], [0.0; 2]);
        for (i, (at, earlier)) in STAGES.into_iter().enumerate() {
            let (mut known, time) = (from.to_vec(), (start + at * step).min(end));
            (changes.iter().zip(earlier))
                .for_each(|(change, weight)| add_scaled(&mut known, weight, change));
            density = self.solve(time, DIAGONAL * step, &known)?;
            let change: Vec<_> = density
                .iter()
                .zip(known)
                .map(|(new, old)| (new - old) / DIAGONAL)
                .collect();
            let (weight, prepared) = (
                STAGES[4].1.get(i).copied().unwrap_or(DIAGONAL),
                self.at(time)?,
            );
            self.tally(&mut integrals, weight * step, &prepared.operator, &density);
            add_scaled(&mut error, weight - EMBEDDED[i], &change);
            changes.push(change);
        }
        Ok(Advance {
            density,
            // One more solve damps the stiff part of the estimate, as the step itself does.
            error: Some(self.solve(end, DIAGONAL * step, &error)?),
            integrals,
            rate: 0.0,
        })
    }

    /// A long way towards the stationary state, with no care for the path: one backward Euler step.
    pub fn leap(&mut self, step: f64, from: &[f64]) -> Result<Advance, Error> {
        let prepared = self.at(0.0)?;
        let density = match self.boltzmann(&prepared.operator) {
            Some(exact) => exact,
            None => self.solve(0.0, step, from)?,
        };
        Ok(Advance {
            density,
            error: None,
            integrals: [f64::NAN; 2],
            rate: 0.0,
        })
    }

    /// On a line with no flux, the stationary state is `exp(∫ b/D) / D`. Unlike a linear solve, that
    /// weighs two wells rightly however high the barrier between them.
    fn boltzmann(&self, operator: &Operator) -> Option<Vec<f64>> {
        let [axis] = &self.layout.mesh.axes[..] else {
            return None;
        };
        let d = operator
            .diagonal(0)
            .filter(|d| d.iter().all(|&d| d > 0.0))?;
        if axis.range.is_periodic() || self.problem.absorbs() {
            return None;
        }
        let drift = self.problem.velocity(0.0, &self.layout.points);
        let slopes: Vec<_> = drift.values.iter().zip(d).map(|(b, d)| b / d).collect();
        // Row `i` integrates from an element's start to its node `i`.
        let partial = ELEMENT.nodes.map(|end| {
            let mut row = [0.0; NODES];
            for (at, weight) in ELEMENT.nodes.iter().zip(ELEMENT.weights) {
                add_scaled(&mut row, end * weight, &ELEMENT.basis(end * at));
            }
            row
        });
        let mut logs = vec![0.0];
        for e in 0..axis.elements() {
            let (before, slopes) = (logs[e * DEGREE], &slopes[e * DEGREE..]);
            logs.extend(
                partial[1..]
                    .iter()
                    .map(|row| before + axis.width(e) * apply(row, slopes)),
            );
        }
        let top = logs.iter().copied().fold(f64::MIN, f64::max);
        (drift.is_finite()).then(|| {
            logs.iter()
                .zip(d)
                .map(|(log, d)| (log - top).exp() / d)
                .collect()
        })
    }
}
