//! The model in the samplers' coordinates.
//!
//! Coefficients come in this order: the intercept and the other flat ones, those with a Laplace
//! prior, then the levels of each factor, the largest factor last. A response with a `σ` is taken
//! net of its offset, centred and divided by its sd, so every family's factors have one prior.

use super::arguments::{check, check_spread};
use super::design::Design;
use super::settings::LAMBDA_PRIOR_RATE;
use super::{Error, Family, Parameter, Settings, Terms};
use crate::math::linalg::dot;
use std::ops::{Index, IndexMut, Range};

/// Rows from which a median is taken.
const MEDIAN_ROWS: usize = 255;
/// `ν` has a gamma prior of shape 2 and this rate above 1 (Juárez and Steel, 2010).
const NU_PRIOR_RATE: f64 = 0.1;
/// A smaller dispersion cannot be told from none, and would cost the likelihood its digits.
const LEAST_DISPERSION: f64 = 1e-8;

/// A column of three levels or more, each with a normal effect of sd `τ`.
pub(super) struct Factor {
    /// The caller's indicators, which leave the first level out.
    columns: Range<usize>,
    /// Its coefficients, one for every level.
    pub levels: Range<usize>,
    /// Each row's level.
    pub codes: Vec<u32>,
}

/// The parameters that are not coefficients. Those that a model lacks stay at 1.
#[derive(Clone, Debug)]
pub(super) struct Scales {
    pub sigma: f64,
    pub lambda: f64,
    /// `ν`, or the dispersion.
    pub shape: f64,
    /// `τ/σ` for each factor.
    pub factors: Vec<f64>,
}

/// One of the [`Scales`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Sigma,
    Lambda,
    Shape,
    Factor(usize),
}

impl Index<Scale> for Scales {
    type Output = f64;

    fn index(&self, scale: Scale) -> &f64 {
        match scale {
            Scale::Sigma => &self.sigma,
            Scale::Lambda => &self.lambda,
            Scale::Shape => &self.shape,
            Scale::Factor(factor) => &self.factors[factor],
        }
    }
}

impl IndexMut<Scale> for Scales {
    fn index_mut(&mut self, scale: Scale) -> &mut f64 {
        match scale {
            Scale::Sigma => &mut self.sigma,
            Scale::Lambda => &mut self.lambda,
            Scale::Shape => &mut self.shape,
            Scale::Factor(factor) => &mut self.factors[factor],
        }
    }
}

impl Scales {
    /// Changes `σ`, and leaves each `τ` as it is.
    pub fn set_sigma(&mut self, sigma: f64) {
        self.factors
            .iter_mut()
            .for_each(|ratio| *ratio *= self.sigma / sigma);
        self.sigma = sigma;
    }
}

/// A point of the posterior.
#[derive(Clone, Debug)]
pub(super) struct State {
    pub beta: Vec<f64>,
    /// The coefficients of the [`Table`](super::table::Table), if the family needs one.
    pub phi: Vec<f64>,
    pub scales: Scales,
}

/// The data and the priors.
pub(super) struct Model<'a> {
    pub design: Design<'a>,
    pub terms: &'a Terms<'a>,
    pub family: Family,
    pub response: Vec<f64>,
    pub response_centre: f64,
    pub response_sd: f64,
    /// The sum of the weights.
    pub count: f64,
    /// The caller's column for each coefficient between the intercept and the factors, in runs.
    runs: Vec<Range<usize>>,
    /// What is subtracted from each of those columns, and the reciprocal of its sd.
    centres: Vec<f64>,
    inverse_sds: Vec<f64>,
    /// The coefficients with a Laplace prior. All before them are flat.
    pub penalized: Range<usize>,
    pub factors: Vec<Factor>,
    /// `λ`, unless it is inferred.
    pub lambda: Option<f64>,
    /// `σ` over the response's sd, unless it is inferred.
    pub sigma: Option<f64>,
    /// Where the prior of an inferred `λ` starts.
    pub floor: f64,
}

impl<'a> Model<'a> {
    /// Checks the arguments of [`fit_with`](super::fit_with).
    pub fn new(
        predictors: &'a [f64],
        columns: usize,
        response: &[f64],
        terms: &'a Terms<'a>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let (family, rows) = (settings.family, response.len());
        terms.check(rows, columns, family)?;
        // A row stands for as many as its weight and its trials say, in the standardising too.
        let sizes = (terms.weights.or(terms.trials)).map(|_| {
            let size = |row| terms.weight(row) * terms.trials(row);
            (0..rows).map(size).collect::<Vec<_>>()
        });
        let design = Design::new(predictors, rows, columns, sizes.as_deref())?;
        check(response, terms, settings)?;

        let (mut response, mut response_centre, mut response_sd) = (response.to_vec(), 0.0, 1.0);
        if family.has_sigma() {
            for (y, offset) in response.iter_mut().zip(terms.offset.unwrap_or_default()) {
                *y -= offset;
            }
            check_spread(&response)?;
            let column = Design::new(&response, rows, 1, terms.weights)?;
            (response_centre, response_sd) = (centre(&column, 0, family), column.sds[0]);
            (response.iter_mut()).for_each(|y| *y = (*y - response_centre) / response_sd);
        }

        let mut is_flat = vec![settings.lambda == Some(0.0); columns];
        terms.unpenalized.iter().for_each(|&j| is_flat[j] = true);
        let pooled = |columns: &&Range<usize>| !is_flat[(*columns).clone()].contains(&true);
        let (pooled, unpooled): (Vec<_>, Vec<_>) = terms.factors.iter().partition(pooled);
        (unpooled.into_iter()).for_each(|columns| is_flat[columns.clone()].fill(true));
        let mut is_level = vec![false; columns];
        (pooled.iter()).for_each(|&columns| is_level[columns.clone()].fill(true));
        let mut numeric: Vec<_> = (0..columns).filter(|&j| !is_level[j]).collect();
        numeric.sort_by_key(|&j| !is_flat[j]);
        let penalized = 1 + numeric.partition_point(|&j| is_flat[j])..1 + numeric.len();

        let mut factors: Vec<_> = (pooled.into_iter())
            .map(|columns| Factor::new(&design, columns.clone()))
            .collect::<Result<_, _>>()?;
        let mut by_size: Vec<_> = factors.iter_mut().collect();
        by_size.sort_by_key(|factor| factor.columns.len());
        by_size.into_iter().fold(penalized.end, |start, factor| {
            factor.levels = start..start + factor.columns.len() + 1;
            factor.levels.end
        });

        let runs = numeric.chunk_by(|a, b| a + 1 == *b);
        Ok(Self {
            runs: runs.map(|run| run[0]..run[0] + run.len()).collect(),
            centres: numeric
                .iter()
                .map(|&j| centre(&design, j, family))
                .collect(),
            inverse_sds: numeric.iter().map(|&j| design.sds[j].recip()).collect(),
            count: terms
                .weights
                .map_or(rows as f64, |weights| weights.iter().sum()),
            lambda: match penalized.is_empty() {
                true => Some(1.0),
                false => settings.lambda,
            },
            sigma: match family.has_sigma() {
                true => settings.sigma.map(|sigma| sigma / response_sd),
                false => Some(1.0),
            },
            floor: 0.0,
            design,
            terms,
            family,
            response,
            response_centre,
            response_sd,
            penalized,
            factors,
        })
    }

    pub fn rows(&self) -> usize {
        self.design.rows
    }

    /// Whether every row and every predictor is treated alike.
    pub fn is_plain(&self) -> bool {
        let Terms {
            offset,
            weights,
            trials,
            unpenalized,
            ..
        } = self.terms;
        self.factors.is_empty()
            && unpenalized.is_empty()
            && offset.or(*weights).or(*trials).is_none()
    }

    /// The number of flat coefficients, the intercept included.
    pub fn flat(&self) -> usize {
        self.penalized.start
    }

    /// The number of coefficients.
    pub fn width(&self) -> usize {
        self.largest_factor()
            .map_or(self.penalized.end, |factor| factor.levels.end)
    }

    /// The factor whose levels are the last coefficients.
    pub fn largest_factor(&self) -> Option<&Factor> {
        self.factors.iter().max_by_key(|factor| factor.levels.end)
    }

    /// The number of coefficients before those of the largest factor.
    pub fn dense(&self) -> usize {
        self.largest_factor()
            .map_or(self.penalized.end, |factor| factor.levels.start)
    }

    /// Degrees of freedom once the flat coefficients are integrated out.
    pub fn freedom(&self) -> f64 {
        self.count - self.flat() as f64
    }

    /// Writes a row's predictors for the first [`dense`](Self::dense) coefficients, or for all.
    #[inline]
    pub fn load(&self, row: usize, out: &mut [f64]) {
        let (raw, mut at) = (self.design.row(row), 0);
        out[0] = 1.0;
        for run in &self.runs {
            let cells =
                (raw[run.clone()].iter().zip(&self.centres[at..])).zip(&self.inverse_sds[at..]);
            for (out, ((x, centre), scale)) in out[1 + at..].iter_mut().zip(cells) {
                *out = (x - centre) * scale;
            }
            at += run.len();
        }
        for factor in &self.factors {
            if let Some(levels) = out.get_mut(factor.levels.clone()) {
                levels.fill(0.0);
                levels[factor.codes[row] as usize] = 1.0;
            }
        }
    }

    /// The scale of the Laplace prior where `λ` is 1.
    pub fn unit(&self, sigma: f64) -> f64 {
        self.sigma.map_or(sigma, |_| self.response_sd.recip())
    }

    /// The scales that are inferred, in the order in which they are reported.
    pub fn inferred(&self) -> Vec<Scale> {
        let own = [
            self.sigma.is_none().then_some(Scale::Sigma),
            self.lambda.is_none().then_some(Scale::Lambda),
            self.family.shape().map(|_| Scale::Shape),
        ];
        own.into_iter()
            .flatten()
            .chain((0..self.factors.len()).map(Scale::Factor))
            .collect()
    }

    /// The scales that are given, and a first guess at the others.
    pub fn first_scales(&self) -> Scales {
        Scales {
            sigma: self.sigma.unwrap_or(1.0),
            lambda: self.lambda.unwrap_or(1.0),
            shape: if self.family == Family::Student {
                4.0
            } else {
                1.0
            },
            factors: vec![1.0; self.factors.len()],
        }
    }

    /// Widens by `factor` every prior whose width is inferred.
    pub fn widen(&self, scales: &mut Scales, factor: f64) {
        scales.lambda = self.lambda.unwrap_or(scales.lambda / factor);
        scales.factors.iter_mut().for_each(|ratio| *ratio *= factor);
    }

    /// The sum of the sizes of the penalised coefficients.
    pub fn size(&self, beta: &[f64]) -> f64 {
        beta[self.penalized.clone()].iter().map(|b| b.abs()).sum()
    }

    /// The log density of `log λ`, and of each `log τ`. A `τ` is exponential with mean 1.
    pub fn log_prior(&self, scales: &Scales) -> f64 {
        let of_lambda = match self.lambda {
            Some(_) => 0.0,
            None if scales.lambda < self.floor => f64::NEG_INFINITY,
            None => scales.lambda.ln() - LAMBDA_PRIOR_RATE * scales.lambda,
        };
        let sds = scales.factors.iter().map(|ratio| ratio * scales.sigma);
        of_lambda + sds.map(|tau| tau.ln() - tau).sum::<f64>()
    }

    /// The log prior density of the coefficients and the logs of all the scales.
    pub fn log_joint_prior(&self, State { beta, scales, .. }: &State) -> f64 {
        let rate = scales.lambda / self.unit(scales.sigma);
        let of_levels = self
            .factors
            .iter()
            .zip(&scales.factors)
            .map(|(factor, ratio)| {
                let (effects, tau) = (&beta[factor.levels.clone()], ratio * scales.sigma);
                -(effects.len() as f64) * tau.ln() - dot(effects, effects) / (2.0 * tau * tau)
            });
        self.penalized.len() as f64 * rate.ln() - rate * self.size(beta)
            + of_levels.sum::<f64>()
            + self.log_prior(scales)
            + self.log_shape_prior(scales.shape)
    }

    /// The log density of the log of the shape. A dispersion's root is exponential with mean 1.
    pub fn log_shape_prior(&self, shape: f64) -> f64 {
        match self.family {
            Family::Student if shape >= 1.0 => 2.0 * shape.ln() - NU_PRIOR_RATE * shape,
            Family::NegativeBinomial if shape >= LEAST_DISPERSION => {
                shape.ln() / 2.0 - shape.sqrt()
            }
            Family::Student | Family::NegativeBinomial => f64::NEG_INFINITY,
            _ => 0.0,
        }
    }

    /// What the positions in a draw stand for.
    pub fn parameters(&self) -> Vec<Parameter> {
        let mut all = vec![Parameter::Intercept];
        all.extend((0..self.design.columns).map(Parameter::Coefficient));
        all.extend(self.inferred().into_iter().map(|scale| match scale {
            Scale::Sigma => Parameter::Sigma,
            Scale::Lambda => Parameter::Lambda,
            Scale::Shape => Parameter::Shape,
            Scale::Factor(factor) => Parameter::FactorSd(self.factors[factor].columns.start),
        }));
        all
    }

    /// Writes a draw: the intercept at the predictors' means, then coefficients per predictor sd.
    pub fn report(&self, State { beta, scales, .. }: &State, draw: &mut [f64]) {
        let (design, unit) = (&self.design, self.response_sd);
        let mut intercept = beta[0];
        for (at, j) in self.runs.iter().cloned().flatten().enumerate() {
            draw[1 + j] = unit * beta[1 + at];
            intercept += beta[1 + at] * (design.means[j] - self.centres[at]) * self.inverse_sds[at];
        }
        for factor in &self.factors {
            let effects = &beta[factor.levels.clone()];
            intercept += effects[0];
            for (j, effect) in factor.columns.clone().zip(&effects[1..]) {
                draw[1 + j] = unit * (effect - effects[0]) * design.sds[j];
                intercept += (effect - effects[0]) * design.means[j];
            }
        }
        draw[0] = self.response_centre + unit * intercept;
        let others = [
            self.sigma.is_none().then_some(unit * scales.sigma),
            self.lambda.is_none().then_some(scales.lambda),
            self.family.shape().map(|_| scales.shape),
        ];
        let sds = scales
            .factors
            .iter()
            .map(|ratio| unit * scales.sigma * ratio);
        let slots = draw[1 + design.columns..].iter_mut();
        (slots.zip(others.into_iter().flatten().chain(sds)))
            .for_each(|(slot, value)| *slot = value);
    }

    /// A parameter's name in a message.
    pub fn name(&self, parameter: Parameter) -> String {
        let column = |j: usize| match self.terms.names.get(j) {
            Some(name) => format!("{name:?}"),
            None => format!("predictor {j}"),
        };
        match parameter {
            Parameter::Intercept => "the intercept".into(),
            Parameter::Coefficient(j) => format!("the coefficient of {}", column(j)),
            Parameter::Sigma => "sigma".into(),
            Parameter::Lambda => "lambda".into(),
            Parameter::Shape => self.family.shape().unwrap_or_default().into(),
            // An indicator is named `factor=level`.
            Parameter::FactorSd(j) => match self
                .terms
                .names
                .get(j)
                .and_then(|name| name.split_once('='))
            {
                Some((factor, _)) => format!("{:?}", format!("sd({factor})")),
                None => format!("the scale of the factor with {}", column(j)),
            },
        }
    }

    /// The name of the coefficient at this place, which comes before the factors.
    pub fn coefficient_name(&self, at: usize) -> String {
        let column = at
            .checked_sub(1)
            .and_then(|at| self.runs.iter().cloned().flatten().nth(at));
        self.name(column.map_or(Parameter::Intercept, Parameter::Coefficient))
    }
}

impl Factor {
    fn new(design: &Design<'_>, columns: Range<usize>) -> Result<Self, Error> {
        let code = |row: usize| {
            let cells = &design.row(row)[columns.clone()];
            let mut set = cells.iter().zip(1..).filter(|(x, _)| **x != 0.0);
            match (set.next(), set.next()) {
                (None, _) => Ok(0),
                (Some((1.0, code)), None) => Ok(code),
                _ => Err(Error::Terms(format!(
                    "columns {columns:?} are not the indicators of one level in row {row}"
                ))),
            }
        };
        Ok(Self {
            codes: (0..design.rows).map(code).collect::<Result<_, _>>()?,
            levels: 0..0,
            columns,
        })
    }
}

/// What to subtract from a column. Where rows weigh by their fit, an outlying cell may count for
/// nothing, and measuring from the median leaves the other cells their digits.
fn centre(design: &Design<'_>, column: usize, family: Family) -> f64 {
    if family == Family::Gaussian {
        return design.means[column];
    }
    let rows = (0..design.rows).step_by(design.rows.div_ceil(MEDIAN_ROWS));
    let mut values: Vec<f64> = rows.map(|row| design.row(row)[column]).collect();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}
