//! One density on its way through time, with a mesh and steps that follow it.

use super::adapt::{Profile, Resolution, bends};
use super::mesh::{Field, Mesh};
use super::operator::Layout;
use super::step::{Advance, Stepper};
use super::{initial, measure};
use crate::math::linalg::dot;
use crate::math::monitor::Monitor;
use crate::solvers::evolve::accuracy::largest;
use crate::solvers::evolve::error::Obstacle;
use crate::solvers::evolve::start::Start;
use crate::solvers::evolve::{Error, Problem, Snapshot, forcing};

/// Explicit steps between two looks at the mesh. In so many, nothing crosses more than an element.
const STEPS_PER_LOOK: usize = 6;
/// Steps that end with this [`Profile::strain`] are taken again, on a better mesh.
const SEVERE: f64 = 6.0;
/// The error of an implicit step, as a share of the roughness that is allowed.
const STEP_SHARE: f64 = 0.1;
/// Nodes times explicit steps, or the like in implicit ones: a few minutes.
const MOST_WORK: f64 = 6e9;
/// A grid with more nodes than this is given up at once if the work ahead is over about a minute.
const LARGE: usize = 600_000;
const MOST_FORESEEN: f64 = 1e9;
/// A direct solve on more nodes than this takes too much memory in three dimensions.
const MOST_SOLVED: usize = 80_000;

pub(super) struct March<'a> {
    problem: &'a Problem<'a>,
    stops: &'a [f64],
    resolution: Resolution,
    stepper: Stepper<'a>,
    /// Its mass is one.
    density: Vec<f64>,
    profiles: Vec<Profile>,
    bends: Vec<Vec<f64>>,
    pub time: f64,
    /// The next implicit step, unless explicit ones are cheaper.
    implicit: Option<f64>,
    /// The explicit steps to go before an implicit one is tried, and how many were last waited,
    /// both in units of its cost.
    patience: [f64; 2],
    /// The mass that has not been absorbed, or with no absorbing wall, has not left the box.
    survival: f64,
    /// Of the rate of heat and of the survival.
    integrals: [f64; 2],
    initial_entropy: f64,
    initial_sd: f64,
    work: f64,
    pub steps: usize,
    pub most_nodes: usize,
}

impl<'a> March<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        stops: &'a [f64],
        start: &Start,
        resolution: Resolution,
    ) -> Result<Self, Error> {
        let Field { mesh, values } = initial::field(problem, &start.density, &resolution)?;
        let layout = Layout::new(mesh);
        let entropy = measure::entropy(&layout, &values);
        let mut march = Self {
            problem,
            stops,
            resolution,
            stepper: Stepper::new(problem, layout),
            density: values,
            profiles: Vec::new(),
            bends: Vec::new(),
            time: start.time,
            implicit: None,
            patience: [0.0, 1.0],
            survival: 1.0,
            integrals: [0.0, start.time],
            initial_entropy: if start.time > 0.0 { f64::NAN } else { entropy },
            initial_sd: 0.0,
            work: 0.0,
            steps: 0,
            most_nodes: 0,
        };
        march.settle_in();
        march.initial_sd = march.sd();
        if start.time > 0.0 {
            // The heat of the short time in which a point spread.
            let heat = &march.stepper.at(start.time)?.operator.heat;
            march.integrals[0] = heat
                .as_ref()
                .map_or(f64::NAN, |heat| start.time * dot(heat, &march.density));
        }
        Ok(march)
    }

    fn mesh(&self) -> &Mesh {
        &self.stepper.layout.mesh
    }

    fn sd(&self) -> f64 {
        largest(self.profiles.iter().map(Profile::sd))
    }

    pub fn field(&self) -> Field {
        Field {
            mesh: self.mesh().clone(),
            values: self.density.clone(),
        }
    }

    fn profiles_of(&self, density: &[f64]) -> Vec<Profile> {
        let field = [&self.stepper.layout.volumes, density];
        let profile =
            |k: usize| Profile::new(self.mesh(), k, field, &self.bends[k], &self.resolution);
        (0..self.problem.dim()).map(profile).collect()
    }

    fn strain(&self, profiles: &[Profile]) -> f64 {
        largest(
            profiles
                .iter()
                .zip(&self.mesh().axes)
                .map(|(profile, axis)| profile.strain(axis)),
        )
    }

    /// Tells the stepper where `density` matters. See [`Stepper::attend`].
    fn attend(stepper: &mut Stepper<'_>, floor: f64, density: &[f64], kept: bool) -> bool {
        let (peak, lowest) = density
            .iter()
            .fold((0.0, 0.0), |(a, b), &x| (x.max(a), x.min(b)));
        // Ripples reach as far above zero as below it.
        let least = (100.0 * floor * peak).max((-3.0 * lowest).min(1e-5 * peak));
        let least = if stepper.layout.mesh.dim() == 1 {
            floor * peak
        } else {
            least
        };
        stepper.attend(density.iter().map(|&value| value > least), kept)
    }

    /// Works out what is kept about the density and the drift, on a mesh that is new.
    fn settle_in(&mut self) {
        let (layout, density) = (&self.stepper.layout, &mut self.density);
        let mass = dot(density, &layout.volumes);
        density.iter_mut().for_each(|value| *value /= mass);
        let peak = (0..density.len()).max_by(|&a, &b| density[a].total_cmp(&density[b]));
        let (peak, time) = (
            layout.points.row(peak.unwrap_or(0)),
            self.time.min(f64::MAX),
        );
        let axes = layout.mesh.axes.iter().enumerate();
        self.bends = axes
            .map(|(k, axis)| bends(self.problem, time, axis, k, peak))
            .collect();
        self.profiles = self.profiles_of(&self.density);
        self.most_nodes = self.most_nodes.max(self.density.len());
        Self::attend(
            &mut self.stepper,
            self.resolution.floor,
            &self.density,
            false,
        );
    }

    /// Moves the density to a mesh that suits `profiles`, on the axes that need it or would gain.
    fn remesh(&mut self, profiles: &[Profile]) -> Result<(), Error> {
        let is_needed = self.strain(profiles) > 1.0;
        let narrowest = |edges: &[f64]| {
            edges
                .windows(2)
                .map(|e| e[1] - e[0])
                .fold(f64::MAX, f64::min)
        };
        let axes = profiles
            .iter()
            .zip(&self.mesh().axes)
            .map(|(profile, old)| {
                let new = profile.propose(old, &self.resolution);
                let gain = old.elements() as f64 / new.elements() as f64 * narrowest(&new.edges)
                    / narrowest(&old.edges);
                let is_due = is_needed && profile.strain(old) > 0.6;
                if is_due || gain > 1.45 {
                    new
                } else {
                    old.clone()
                }
            });
        let mesh = Mesh {
            axes: axes.collect(),
        };
        if mesh == *self.mesh() {
            return Ok(());
        }
        if mesh
            .axes
            .iter()
            .any(|axis| !axis.nodes.is_sorted_by(|a, b| a < b))
        {
            return Err(Obstacle::Collapse.at(self.time));
        } else if mesh.len() > self.resolution.most_nodes {
            return Err(self.or_blow_up(Obstacle::TooDetailed));
        }
        self.density = self.mesh().transfer(&self.density, &mesh);
        self.work += 8.0 * mesh.len() as f64 + 2e4;
        self.stepper = Stepper::new(self.problem, Layout::new(mesh));
        self.settle_in();
        Ok(())
    }

    /// `obstacle`, unless the density has spread so far that this is the likelier cause.
    fn or_blow_up(&self, obstacle: Obstacle) -> Error {
        match (
            self.sd() > 1e6 * self.initial_sd,
            self.problem.is_stationary(),
        ) {
            (true, true) => Obstacle::Unsettled,
            (true, false) => Obstacle::BlowUp,
            (false, _) => obstacle,
        }
        .at(self.time)
    }

    /// How many classical explicit steps cost as much as one implicit step.
    fn implicit_cost(&self) -> f64 {
        let factorings = if self.problem.is_autonomous() {
            1.0
        } else {
            5.0
        };
        match (self.problem.dim(), self.density.len()) {
            (1, _) => 0.0,
            (2, _) => 60.0 + 100.0 * factorings,
            (_, nodes @ ..MOST_SOLVED) => 250.0 + (600.0 + nodes as f64 / 50.0) * factorings,
            _ => f64::INFINITY,
        }
    }

    /// Takes `advance` as the density at `time`, unless the mesh or the slowed drift failed it.
    /// Then those are changed, and the steps must be taken again.
    fn accept(
        &mut self,
        advance: Advance,
        mut profiles: Vec<Profile>,
        time: f64,
        may_refuse: bool,
    ) -> Result<bool, Error> {
        let Advance {
            mut density,
            integrals,
            ..
        } = advance;
        let (floor, mass) = (
            self.resolution.floor,
            dot(&density, &self.stepper.layout.volumes),
        );
        density.iter_mut().for_each(|value| *value /= mass);
        if !density.iter().all(|value| value.is_finite()) {
            return Err(self.or_blow_up(Obstacle::Stiff));
        }
        if may_refuse && self.strain(&profiles) > SEVERE {
            profiles
                .iter_mut()
                .zip(&self.profiles)
                .for_each(|(new, old)| new.include(old));
            return self.remesh(&profiles).map(|()| false);
        }
        let is_long = self.implicit.is_some();
        if may_refuse && is_long && Self::attend(&mut self.stepper, floor, &density, true) {
            return Ok(false);
        }
        Self::attend(&mut self.stepper, floor, &density, false);
        (0..2).for_each(|k| self.integrals[k] += self.survival * integrals[k]);
        (self.density, self.time, self.survival) = (density, time, self.survival * mass);
        self.profiles = profiles.clone();
        if self.sd() > 1e15 * self.initial_sd {
            return Err(self.or_blow_up(Obstacle::BlowUp));
        }
        self.remesh(&profiles).map(|()| true)
    }

    /// Tries to advance towards `stop`, and says whether it did.
    fn advance(&mut self, stop: f64, may_refuse: bool) -> Result<bool, Error> {
        let (time, now) = (self.time, self.stepper.at(self.time)?);
        let (stable, effort) = (now.operator.rate.recip(), now.operator.scheme.effort());
        let (cost, work) = (
            self.implicit_cost() / effort,
            effort * self.density.len() as f64,
        );
        drop(now);
        if self.density.len() > LARGE
            && work * (self.problem.t_end - time) / stable > MOST_FORESEEN
            && !self.problem.is_stationary()
        {
            return Err(self.or_blow_up(Obstacle::TooDetailed));
        }
        if self.implicit.is_none()
            && (cost == 0.0 || self.patience[0] <= 0.0 && stop - time > 4.0 * cost * stable)
        {
            self.implicit = Some(((1.5 * cost).max(10.0) * stable).min(stop - time));
        }
        // The way to the stop is cut evenly.
        let end = |span: f64| match ((stop - time) / span * (1.0 - 1e-9)).ceil() {
            ..=1.0 => stop,
            parts => time + (stop - time) / parts,
        };
        let Some(step) = self.implicit.filter(|_| cost.is_finite()) else {
            self.implicit = None;
            let stable = stable
                * if self.problem.is_autonomous() {
                    1.0
                } else {
                    0.92
                };
            let mut span = [time, end(STEPS_PER_LOOK as f64 * stable)];
            let mut steps = 2
                * (0.5 * (span[1] - time) / stable * (1.0 - 1e-6))
                    .ceil()
                    .max(1.0) as usize;
            loop {
                let advance = self.stepper.explicit(span, steps, &self.density)?;
                self.work += steps as f64 * work;
                if advance.rate * (span[1] - time) <= 1.01 * steps as f64 {
                    (self.steps, self.patience[0]) =
                        (self.steps + steps, self.patience[0] - steps as f64 / cost);
                    let profiles = self.profiles_of(&advance.density);
                    return self.accept(advance, profiles, span[1], may_refuse);
                }
                // The coefficients grew meanwhile.
                steps = STEPS_PER_LOOK;
                span[1] = (time + 0.9 * steps as f64 / advance.rate).min(span[1]);
            }
        };
        let end = end(step);
        let advance = self.stepper.implicit([time, end], &self.density)?;
        self.work += (cost + 30.0 / effort) * work;
        let (profiles, layout) = (self.profiles_of(&advance.density), &self.stepper.layout);
        let mass = dot(&advance.density, &layout.volumes);
        let error = [
            &layout.volumes[..],
            advance.error.as_deref().unwrap_or_default(),
        ];
        let excesses = profiles
            .iter()
            .enumerate()
            .map(|(k, profile)| profile.excess_of(&layout.mesh, k, error, &self.resolution));
        let excess = largest(excesses) / (STEP_SHARE * mass.max(0.0));
        let proposal = (end - time) * (0.85 * excess.powf(-0.25)).clamp(0.2, 4.0);
        // A step across a jump in time is as short as the jump could be pinned down.
        let is_accurate = excess <= 1.0 || end - time <= 1e-12 * end;
        // A step that stays the same keeps its factors.
        let next =
            if is_accurate && proposal < 1.3 * step && (excess < 0.7 || end - time < 0.5 * step) {
                step
            } else {
                proposal
            };
        let is_accepted = is_accurate && self.accept(advance, profiles, end, may_refuse)?;
        self.steps += usize::from(is_accepted);
        self.implicit = Some(if is_accurate && !is_accepted {
            0.7 * (end - time)
        } else {
            next
        });
        if next < 0.7 * cost * stable {
            (self.implicit, self.patience) = (None, [2.0 * self.patience[1]; 2]);
        }
        Ok(is_accepted || !is_accurate)
    }

    fn check_work(&self, monitor: &mut dyn Monitor) -> Result<(), Error> {
        let fraction = (!self.problem.is_stationary()).then(|| self.time / self.problem.t_end);
        monitor.report("solving", self.steps as u64, fraction)?;
        let most = if self.problem.dim() == 1 {
            0.1 * MOST_WORK
        } else {
            MOST_WORK
        };
        let is_stuck = self
            .implicit
            .is_some_and(|step| self.time + step == self.time);
        match self.work > most || is_stuck {
            true => Err(self.or_blow_up(Obstacle::Stiff)),
            false => Ok(()),
        }
    }

    pub fn run_to(&mut self, goal: f64, monitor: &mut dyn Monitor) -> Result<(), Error> {
        let mut refusals = 0;
        while self.time < goal {
            self.check_work(monitor)?;
            let has_advanced = self.advance(
                forcing::next_stop(self.stops, self.time, goal),
                refusals < 12,
            )?;
            refusals = if has_advanced { 0 } else { refusals + 1 };
            if !self.problem.absorbs()
                && !self.problem.is_stationary()
                && (self.survival - 1.0).abs() > 1e-3
            {
                return Err(Obstacle::BlowUp.at(self.time));
            }
        }
        Ok(())
    }

    /// Goes on until the density, or with an absorbing wall its shape, no longer changes.
    pub fn run_to_rest(&mut self, monitor: &mut dyn Monitor) -> Result<(), Error> {
        let can_solve = self.problem.dim() < 3;
        let leaps = can_solve && !self.problem.absorbs();
        let first = (100.0 / self.stepper.at(self.time)?.operator.rate).min(1e6);
        let (mut span, mut before, mut calm) = (first, self.field(), 0);
        for _ in 0..if leaps { 300 } else { 70 } {
            if leaps {
                self.implicit = Some(span);
                for attempt in 0..20 {
                    self.check_work(monitor)?;
                    let advance = self.stepper.leap(span, &self.density)?;
                    self.work += (self.implicit_cost() + 10.0) * self.density.len() as f64;
                    let profiles = self.profiles_of(&advance.density);
                    // The way does not matter, so only a leap that may be the last is done again.
                    let may_refuse = attempt < 19 && (calm > 0 || self.problem.dim() == 1);
                    if self.accept(advance, profiles, self.time + span, may_refuse)? {
                        break;
                    }
                }
                self.steps += 1;
            } else {
                self.run_to(self.time + span, monitor)?;
            }
            let now = self.field();
            let is_same =
                measure::divergence(&now, &before) < self.resolution.roughness.powi(2) * 0.01;
            (before, calm) = (now, if is_same { calm + 1 } else { 0 });
            // A slow escape from a well looks like rest, until the time is long enough to tell.
            let longest = 1e13 / self.stepper.at(self.time)?.operator.rate;
            let has_waited = !can_solve || span >= longest || self.survival < 1e-6 && !leaps;
            if calm > 1 && has_waited {
                let leaving = -dot(&self.rates()?, &self.stepper.layout.volumes);
                self.integrals = [f64::NAN, self.integrals[1] + self.survival / leaving];
                (self.time, self.survival) = (f64::INFINITY, 0.0);
                return Ok(());
            }
            span = if leaps {
                (span * if is_same { 300.0 } else { 8.0 }).min(longest)
            } else {
                self.time
            };
        }
        Err(Obstacle::Unsettled.at(self.time))
    }

    fn rates(&mut self) -> Result<Vec<f64>, Error> {
        let prepared = self.stepper.at(self.time)?;
        Ok(self.stepper.rates(&prepared, &self.density))
    }

    /// All but the particles and the error.
    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        let (rates, prepared) = (self.rates()?, self.stepper.at(self.time)?);
        let layout = &self.stepper.layout;
        let mut at = measure::snapshot(self.time, layout, &self.density, &rates);
        if self.problem.absorbs() {
            at.survival = self.survival.min(1.0);
            at.first_passage_density =
                Some((-self.survival * dot(&rates, &layout.volumes)).max(0.0));
            at.mean_survival_time = Some(self.integrals[1]);
        }
        if prepared.operator.heat.is_some() {
            at.entropy_production = Some(measure::production(
                self.problem,
                layout,
                &prepared.operator,
                &self.density,
            ));
        }
        if self.time.is_infinite() {
            at.entropy_rate = 0.0;
        }
        at.set_heat(self.integrals[0], self.initial_entropy);
        Ok(at)
    }
}
