//! The distributions of a response.

use libm::lgamma;
use rand::{Rng, RngExt};
use rand_distr::{Binomial, Gamma, Poisson, StandardNormal, StudentT};
use std::f64::consts::{PI, TAU};

/// The distribution of the response, given the linear predictor `η`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Family {
    /// Normal, with mean η and sd σ
    #[default]
    Gaussian,
    /// Student's t about η, with scale σ and ν degrees of freedom, which outliers do not sway
    Student,
    /// 0 or 1, or events among trials, with log odds η
    Logistic,
    /// A count, with log mean η
    Poisson,
    /// A count with log mean η, and variance mean + dispersion × mean²
    NegativeBinomial,
}

impl Family {
    /// The values that a response may take, in words.
    pub fn support(self) -> &'static str {
        match self {
            Self::Gaussian | Self::Student => "finite numbers",
            Self::Logistic => "0 or 1, or a count of events no greater than its trials",
            Self::Poisson | Self::NegativeBinomial => "counts (0, 1, 2, ...)",
        }
    }

    /// Whether a response may be `y`.
    pub fn admits(self, y: f64) -> bool {
        self.admits_among(y, 1.0)
    }

    /// Whether a response may be `y`, where a logistic one counts events among `trials`.
    pub fn admits_among(self, y: f64, trials: f64) -> bool {
        let is_count = y >= 0.0 && y.fract() == 0.0 && y <= 2_f64.powi(53);
        match self {
            Self::Gaussian | Self::Student => y.is_finite(),
            Self::Logistic => is_count && y <= trials,
            Self::Poisson | Self::NegativeBinomial => is_count,
        }
    }

    /// Whether the response is `η` plus noise of scale `σ`.
    pub fn has_sigma(self) -> bool {
        matches!(self, Self::Gaussian | Self::Student)
    }

    /// The name of the family's shape parameter, if it has one.
    pub fn shape(self) -> Option<&'static str> {
        match self {
            Self::Student => Some("nu"),
            Self::NegativeBinomial => Some("dispersion"),
            _ => None,
        }
    }
}

impl std::fmt::Display for Family {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Gaussian => "gaussian",
            Self::Student => "student",
            Self::Logistic => "logistic",
            Self::Poisson => "poisson",
            Self::NegativeBinomial => "negative-binomial",
        })
    }
}

/// The distribution of one row's response in one draw. A family ignores what it does not have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Law {
    pub family: Family,
    /// The linear predictor, with any offset.
    pub eta: f64,
    pub trials: f64,
    pub sigma: f64,
    /// `ν`, or the dispersion.
    pub shape: f64,
}

/// `1 / (1 + exp(-η))`.
pub(super) fn logistic(eta: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-eta))
}

/// `ln(1 + exp η)`.
pub(super) fn softplus(eta: f64) -> f64 {
    eta.max(0.0) + libm::log1p(libm::exp(-eta.abs()))
}

/// The log of the constant of Student's density at unit scale.
pub(super) fn student_constant(nu: f64) -> f64 {
    lgamma((nu + 1.0) / 2.0) - lgamma(nu / 2.0) - libm::log(nu * PI) / 2.0
}

impl Law {
    /// The mean of the response.
    pub fn mean(self) -> f64 {
        match self.family {
            Family::Gaussian | Family::Student => self.eta,
            Family::Logistic => self.trials * logistic(self.eta),
            Family::Poisson | Family::NegativeBinomial => libm::exp(self.eta),
        }
    }

    /// The variance of the response, which is infinite for Student's t with `ν ≤ 2`.
    pub fn variance(self) -> f64 {
        let (mean, square) = (self.mean(), self.sigma * self.sigma);
        match self.family {
            Family::Gaussian => square,
            Family::Student => square * self.shape / (self.shape - 2.0).max(0.0),
            Family::Logistic => mean * logistic(-self.eta),
            Family::Poisson => mean,
            Family::NegativeBinomial => mean + self.shape * mean * mean,
        }
    }

    /// The log density or log probability of `y`.
    pub fn log_density(self, y: f64) -> f64 {
        let Self {
            eta,
            trials,
            sigma,
            shape,
            ..
        } = self;
        let square = ((y - eta) / sigma).powi(2);
        match self.family {
            Family::Gaussian => -(square + libm::log(TAU)) / 2.0 - libm::log(sigma),
            Family::Student => {
                student_constant(shape)
                    - libm::log(sigma)
                    - (shape + 1.0) / 2.0 * libm::log1p(square / shape)
            }
            Family::Logistic => {
                let ways = lgamma(trials + 1.0) - lgamma(y + 1.0) - lgamma(trials - y + 1.0);
                ways - y * softplus(-eta) - (trials - y) * softplus(eta)
            }
            Family::Poisson => y * eta - libm::exp(eta) - lgamma(y + 1.0),
            Family::NegativeBinomial => {
                let (size, odds) = (shape.recip(), eta + libm::log(shape));
                let ways = lgamma(y + size) - lgamma(size) - lgamma(y + 1.0);
                ways - y * softplus(-odds) - size * softplus(odds)
            }
        }
    }

    /// A random response.
    pub fn draw(self, random: &mut impl Rng) -> f64 {
        let Self {
            eta, sigma, shape, ..
        } = self;
        let rate = match self.family {
            Family::Gaussian => return eta + sigma * random.sample::<f64, _>(StandardNormal),
            Family::Student => {
                return StudentT::new(shape).map_or(f64::NAN, |t| eta + sigma * random.sample(t));
            }
            Family::Logistic => {
                let events = Binomial::new(self.trials as u64, logistic(eta));
                return events.map_or(f64::NAN, |events| random.sample(events) as f64);
            }
            Family::Poisson => self.mean(),
            Family::NegativeBinomial => Gamma::new(shape.recip(), shape)
                .map_or(f64::NAN, |gamma| self.mean() * random.sample(gamma)),
        };
        // Where the rate underflows or is astronomical, the count is the rate itself.
        Poisson::new(rate).map_or(rate, |counts| random.sample(counts))
    }
}
