//! The statistics of particles that took no part in the fit.

use super::drift::zeros;
use super::features::{Moments, largest};
use super::flow::network;
use super::judge::Fitted;
use super::points::{Purpose, normals};
use super::ride::{Route, Train};
use super::witness::Witness;
use super::{Cloud, Error, Method, Problem, Settings};
use crate::Cpu;
use crate::linalg::{Matrix, add_scaled};
use crate::monitor::Monitor;
use std::ops::Range;
use wasserflow_core::score::Trace;

/// The sampling error at which there are enough passengers, in the units of [`Moments::gap`].
const SETTLED: f64 = 0.004;

/// Means over passengers at one time.
pub(super) struct Tally {
    pub time: f64,
    pub moments: Moments,
    pub entropy: f64,
    pub entropy_rate: f64,
    pub entropy_production: f64,
    pub bound: f64,
    /// The means of the witness's test functions, if it has any at this time.
    pub tests: Vec<f64>,
    pub particles: Cloud,
}

impl Tally {
    /// Takes in a tally of as many passengers again, and returns the sampling error that their
    /// difference shows.
    fn merge(&mut self, mut other: Self, keep: usize) -> f64 {
        let error = 0.5
            * self
                .moments
                .gap(&other.moments)
                .max((self.entropy - other.entropy).abs());
        let (ours, theirs) = (&mut self.moments, &other.moments);
        let shift: Vec<f64> = ours
            .mean
            .iter()
            .zip(&theirs.mean)
            .map(|(a, b)| 0.5 * (b - a))
            .collect();
        let dim = shift.len();
        add_scaled(&mut ours.mean, 1.0, &shift);
        ours.covariance = Matrix::from_fn(dim, dim, |i, j| {
            0.5 * (ours.covariance.row(i)[j] + theirs.covariance.row(i)[j]) + shift[i] * shift[j]
        });
        let scalars = [
            (&mut self.entropy, other.entropy),
            (&mut self.entropy_rate, other.entropy_rate),
            (&mut self.entropy_production, other.entropy_production),
            (&mut self.bound, other.bound),
        ];
        for (ours, theirs) in scalars
            .into_iter()
            .chain(self.tests.iter_mut().zip(other.tests))
        {
            *ours = 0.5 * (*ours + theirs);
        }
        self.particles
            .position
            .append(&mut other.particles.position);
        self.particles
            .log_density
            .append(&mut other.particles.log_density);
        self.particles.score.append(&mut other.particles.score);
        self.particles = head(&self.particles, keep, dim);
        error
    }
}

/// The first `rows` particles, or all there are.
fn head(cloud: &Cloud, rows: usize, dim: usize) -> Cloud {
    let rows = rows.min(cloud.log_density.len());
    Cloud {
        position: cloud.position[..rows * dim].to_vec(),
        log_density: cloud.log_density[..rows].to_vec(),
        score: cloud.score[..rows * dim].to_vec(),
    }
}

/// What passengers found, at the output times that all of them reached.
pub(super) struct Census {
    pub tallies: Vec<Tally>,
    /// When the first passenger escaped, if one did.
    pub lost: Option<f64>,
    pub passengers: usize,
    pub sampling_error: f64,
}

/// All that a journey of passengers needs.
pub(super) struct Journey<'a> {
    pub problem: &'a Problem<'a>,
    pub settings: &'a Settings,
    pub fitted: &'a Fitted,
    pub witness: &'a Witness,
}

impl Journey<'_> {
    /// Doubles the passengers until the statistics settle.
    pub fn census(&self, monitor: &mut dyn Monitor) -> Result<Census, Error> {
        let (dim, keep) = (self.problem.dim(), self.settings.particles);
        if self.problem.drift.is_affine() && self.fitted.method == Method::LeastSquares {
            // An affine flow keeps whitened passengers exact in every statistic.
            return self.ride(0..keep.max(2 * dim + 2), monitor);
        }
        let mut census = self.ride(0..(8 * dim).next_power_of_two().max(2048), monitor)?;
        loop {
            let count = census.passengers;
            let more = self.ride(count..2 * count, monitor)?;
            census.tallies.truncate(more.tallies.len());
            census.lost = [census.lost, more.lost]
                .into_iter()
                .flatten()
                .reduce(f64::min);
            census.passengers *= 2;
            let pairs = census.tallies.iter_mut().zip(more.tallies);
            census.sampling_error = largest(pairs.map(|(ours, theirs)| ours.merge(theirs, keep)));
            let hopeless = census.lost.is_some() || self.fitted.stop.is_some();
            let enough =
                census.sampling_error <= SETTLED || census.passengers >= 1 << 15 || hopeless;
            if enough && census.passengers >= keep {
                return Ok(census);
            }
        }
    }

    fn ride(&self, seats: Range<usize>, monitor: &mut dyn Monitor) -> Result<Census, Error> {
        let (problem, flow) = (self.problem, &self.fitted.flow);
        let z = normals(
            seats.clone(),
            problem.dim(),
            self.settings.seed,
            Purpose::Passengers,
        );
        let route = Route {
            drift: problem.drift,
            flow,
            diffusion: Some(&problem.diffusion),
        };
        let mut train = Train::board(route, 0.0, &problem.initial.cloud(&z)?);
        let mut census = Census {
            tallies: Vec::new(),
            lost: None,
            passengers: seats.len(),
            sampling_error: 0.0,
        };
        let covered = |time: &f64| *time <= flow.end() && !flow.pieces.is_empty();
        for time in problem.output_times().into_iter().take_while(covered) {
            monitor.report("measuring", seats.end as u64, Some(time / problem.t_end))?;
            train.run_to(time);
            census.lost = train.lost().flatten().reduce(f64::min);
            if census.lost.is_some() {
                break;
            }
            census.tallies.push(self.tally(route, time, &train)?);
        }
        Ok(census)
    }

    fn tally(&self, route: Route<'_>, time: f64, train: &Train<'_>) -> Result<Tally, Error> {
        let (dim, cloud) = (self.problem.dim(), train.cloud());
        let count = cloud.log_density.len() as f64;
        let fields = route.fields(time, &cloud)?;
        let squares = fields
            .position
            .iter()
            .zip(self.problem.diffusion.iter().cycle());
        let mut particles = head(&cloud, self.settings.particles, dim);
        let rows = particles.log_density.len();
        if let Some(smooth) = self
            .fitted
            .scores
            .iter()
            .find(|score| score.time == time && rows > 0)
        {
            let (widths, mut out) = ([smooth.width], zeros(rows, dim));
            let (net, x) = (network(dim, &widths, &smooth.network), &*particles.position);
            Cpu::<f64>::default().fields::<f64>(net, 0.0, rows, [x, x], out.view_mut())?;
            particles.score = out.position;
        }
        let tests = self
            .witness
            .at(time)
            .and_then(|sighting| sighting.tests.as_ref());
        Ok(Tally {
            time,
            moments: Moments::equal(&cloud.position, dim),
            entropy: -cloud.log_density.iter().sum::<f64>() / count,
            entropy_rate: fields.log_density.iter().sum::<f64>() / count,
            entropy_production: squares.map(|(f, d)| f * f / d).sum::<f64>() / count,
            bound: train.bound(),
            tests: tests.map_or(Vec::new(), |tests| tests.means_over(&cloud.position)),
            particles,
        })
    }
}
