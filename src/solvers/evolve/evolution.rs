//! What is kept of a solution, to give its log density at any point and time.

use super::accuracy::{Accuracy, largest};
use super::error::{distrust_at, require};
use super::flow::Model;
use super::grid::Field;
use super::networks::Networks;
use super::{Error, Problem, gaussian, grid};
use crate::math::monitor::Monitor;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    /// Solving again costs next to nothing.
    Gaussian,
    /// The fine and the coarse grid at some of the output times.
    Grid(Vec<(f64, [Field; 2])>),
    /// There is none if no fitted score passed its check.
    Flow(Option<Model>),
    /// A flow that is held against the grid.
    Judged(Model),
    #[cfg_attr(not(feature = "files"), expect(dead_code))]
    Networks(Networks),
}

/// A density over time.
#[derive(Clone, Debug, PartialEq)]
pub struct Evolution {
    end: f64,
    tolerance: f64,
    form: Form,
}

impl Evolution {
    pub(super) fn new(end: f64, tolerance: f64, form: Form) -> Self {
        Self {
            end,
            tolerance,
            form,
        }
    }

    /// The last time that is covered.
    pub fn end(&self) -> f64 {
        self.end
    }

    /// The log density at `time` of each row of `points`, for the `problem` that was solved. It is
    /// `-∞` only at or beyond a wall. A value that no check confirms is [`Error::Untrusted`].
    pub fn log_density(
        &self,
        problem: &Problem<'_>,
        time: f64,
        points: &[f64],
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<f64>, Error> {
        let (dim, end, tolerance) = (problem.dim(), self.end, self.tolerance);
        require((0.0..=end).contains(&time), || {
            format!("the solution covers the times from 0 to {end}, not {time}")
        })?;
        require(
            points.len().is_multiple_of(dim) && points.iter().all(|x| x.is_finite()),
            || format!("each point must be {dim} finite numbers"),
        )?;
        require(self.fits(dim), || {
            format!("this solution is not one of a problem in {dim} variables")
        })?;
        let problem = &problem.smoothed()?.0;
        require(time > 0.0 || problem.initial.is_smooth(), || {
            "the start is a point, which has no density; choose a later time".into()
        })?;
        match &self.form {
            Form::Gaussian => gaussian::log_density(problem, time, points, monitor),
            Form::Networks(networks) => networks.log_density(problem.drift, time, points),
            Form::Grid(fields) => {
                let known = fields
                    .iter()
                    .find(|(at, _)| *at == time)
                    .map(|(_, pair)| pair);
                grid::log_density(problem, tolerance, (time, known), points, monitor)
            }
            Form::Flow(Some(model)) if time <= model.end() => {
                let allowed = Accuracy::many(dim, tolerance).log_density;
                model.log_density(problem, (time, allowed), points, monitor)
            }
            Form::Judged(model) if time <= model.end() => {
                let allowed = 0.75 * Accuracy::few(tolerance).log_density;
                let ours = model.log_density(problem, (time, allowed), points, monitor)?;
                let exact = grid::log_density(problem, tolerance, (time, None), points, monitor)?;
                let gap = largest(ours.iter().zip(exact).map(|(ours, exact)| ours - exact));
                let reason = format!("a log density differs from the grid's by {gap:.1e} nats");
                (gap <= allowed)
                    .then_some(ours)
                    .ok_or_else(|| distrust_at(time, reason, "use the method auto"))
            }
            Form::Flow(_) | Form::Judged(_) => Err(distrust_at(
                time,
                "the fitted score is too rough to give the log density",
                "choose an earlier time, or solve with a larger tolerance",
            )),
        }
    }

    fn fits(&self, dim: usize) -> bool {
        match &self.form {
            Form::Gaussian => true,
            Form::Grid(fields) => {
                dim <= grid::MAX_DIM && fields.iter().all(|(_, pair)| pair[0].dim() == dim)
            }
            Form::Flow(model) => model.as_ref().is_none_or(|model| model.dim() == dim),
            Form::Judged(model) => model.dim() == dim && dim <= grid::MAX_DIM,
            Form::Networks(networks) => networks.check(dim).is_ok(),
        }
    }
}

#[cfg(feature = "files")]
impl Evolution {
    /// A flow that was saved in format 1.
    pub(crate) fn of_networks(networks: Networks, dim: usize) -> Result<Self, Error> {
        networks.check(dim)?;
        Ok(Self::new(
            networks.end(),
            f64::NAN,
            Form::Networks(networks),
        ))
    }

    /// All of it as lists of numbers. The first has the form, the end and the tolerance.
    pub(crate) fn arrays(&self) -> Vec<Vec<f64>> {
        let (form, rest) = match &self.form {
            Form::Gaussian => (0.0, Vec::new()),
            Form::Grid(fields) => {
                let times = fields.iter().map(|(time, _)| *time).collect();
                let fields = fields
                    .iter()
                    .flat_map(|(_, pair)| pair)
                    .flat_map(Field::arrays);
                (1.0, [times].into_iter().chain(fields).collect())
            }
            Form::Flow(Some(model)) => (2.0, model.arrays()),
            Form::Judged(model) => (4.0, model.arrays()),
            Form::Flow(None) | Form::Networks(_) => (3.0, Vec::new()),
        };
        [vec![form, self.end, self.tolerance]]
            .into_iter()
            .chain(rest)
            .collect()
    }

    /// The reverse of [`Evolution::arrays`], if these make a solution in `dim` variables.
    pub(crate) fn from_arrays(arrays: Vec<Vec<f64>>, dim: usize) -> Option<Self> {
        let arrays = &mut arrays.into_iter();
        let [form, end, tolerance] = arrays.next()?.try_into().ok()?;
        let form = match form {
            0.0 => Form::Gaussian,
            1.0 => {
                let times = arrays.next()?.into_iter();
                let mut field = || Field::from_arrays(arrays, dim);
                Form::Grid(
                    times
                        .map(|time| Some((time, [field()?, field()?])))
                        .collect::<Option<_>>()?,
                )
            }
            2.0 => Form::Flow(Some(Model::from_arrays(arrays, dim)?)),
            3.0 => Form::Flow(None),
            4.0 => Form::Judged(Model::from_arrays(arrays, dim)?),
            _ => return None,
        };
        (end >= 0.0 && tolerance > 0.0).then(|| Self::new(end, tolerance, form))
    }

    /// The density of the first two variables at an output `time`, at each pair of `places`, with
    /// the second varying fastest. With one variable there is one list. Only a grid has this.
    pub(crate) fn marginal(&self, time: f64, places: &[Vec<f64>]) -> Option<Vec<f64>> {
        let Form::Grid(fields) = &self.form else {
            return None;
        };
        let (_, [fine, _]) = fields.iter().find(|(at, _)| *at == time)?;
        Some(fine.marginal(places))
    }
}
