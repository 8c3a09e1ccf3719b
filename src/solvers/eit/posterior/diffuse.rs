//! Changes with no edge: blobs, and a trend across the whole body. They add to `log(σ/σ₀)`.
//!
//! A blob is `peak exp(-(ρ/a)^β)` at a distance `ρ` from its centre: a Gaussian for `β = 2`, and a
//! disc with a blurred rim for a large `β`. The log of its width `a` has a few harmonics of the angle,
//! and a few sines of the height bend its flank, since the readings tell little of the flank's form.
//! Its size is given by the disc with the same total and the same second moment. The readings fix
//! those two, and `β` can then move without them.

use crate::math::linalg::dot;
use crate::solvers::eit::Point;
use crate::solvers::eit::geometry::polynomials::{TERMS, degrees};
use std::f64::consts::{LN_2, PI};

/// The centre's two parameters come first, then these, and the harmonics of the angle are the last.
const RADIUS: usize = 2;
const CONTRAST: usize = 3;
const POWER: usize = 4;
const FLANK: usize = 5;
const SHAPE: usize = FLANK + 3;
pub const PARAMETERS: usize = SHAPE + 2 * SHAPE_SDS.len();

/// The sd of a coordinate of a point that is uniform in the unit disc.
const CENTRE_SD: f64 = 0.5;
/// The medians, and the sds of their logs. Nine times in ten, a Gaussian has an sd of 0.08 to 0.4
/// radii, and `β` is between 1.2 and 6.
const RADIUS_PRIOR: [f64; 2] = [0.35, 0.5];
const POWER_PRIOR: [f64; 2] = [2.7, 0.5];
/// The disc's contrast is `0.4 softplus(1.1 u)`. Nine Gaussians in ten have a peak of 0.12 to 1.6, since
/// warmth or a solute seldom changes a conductivity as much as a solid does.
const CONTRAST_SCALE: f64 = 0.4;
const CONTRAST_RATE: f64 = 1.1;
/// No reading tells a larger peak from this one.
const MOST_PEAK: f64 = 14.0;
/// The sds of harmonics 1, 2, 3 and 4. A 2:1 ellipse has 0.33 of the second.
const SHAPE_SDS: [f64; 4] = [0.1, 0.2, 0.07, 0.05];
/// A share `s` of the peak becomes `s + Σ c_k sin(kπs) / kπ`, and each `c_k` has this sd.
const FLANK_SD: f64 = 0.25;
/// A blob ends where `(ρ/a)^β` is at least this, and it is down to 3·10⁻⁴ of its peak.
const END: f64 = 8.0;

/// Every parameter has a standard normal prior.
#[derive(Clone, Copy, Debug)]
pub struct Blob {
    /// 1 if it conducts better than the background, and -1 if worse.
    pub sign: f64,
    pub parameters: [f64; PARAMETERS],
}

fn log_normal([median, sd]: [f64; 2], score: f64) -> f64 {
    median * (sd * score).exp()
}

impl Blob {
    /// The round blob that stands for a disc with this `log(σ/σ₀)`.
    pub fn like_disc(centre: Point, radius: f64, contrast: f64) -> Self {
        let score = |[median, sd]: [f64; 2], value: f64| (value / median).ln() / sd;
        let mut parameters = [0.0; PARAMETERS];
        parameters[..POWER].copy_from_slice(&[
            centre[0] / CENTRE_SD,
            centre[1] / CENTRE_SD,
            score(RADIUS_PRIOR, radius),
            (contrast.abs().max(1e-12) / CONTRAST_SCALE).exp_m1().ln() / CONTRAST_RATE,
        ]);
        Self {
            sign: contrast.signum(),
            parameters,
        }
    }

    /// The centre, radius and contrast of the disc that it stands for.
    pub fn disc(&self) -> (Point, f64, f64) {
        (
            [0, 1].map(|axis| CENTRE_SD * self.parameters[axis]),
            log_normal(RADIUS_PRIOR, self.parameters[RADIUS]),
            self.sign * CONTRAST_SCALE * self.odds().ln_1p(),
        )
    }

    /// The exponential inside the contrast's softplus.
    fn odds(&self) -> f64 {
        (CONTRAST_RATE * self.parameters[CONTRAST]).exp()
    }

    pub fn profile(&self) -> Profile {
        const SMALL: f64 = 1e-5;
        let (centre, radius, contrast) = self.disc();
        // The logs of the width over the disc's radius, and of the peak over its contrast.
        let logs = |score: f64| {
            let power = log_normal(POWER_PRIOR, score);
            let width = 0.5 * (libm::lgamma(2.0 / power) - libm::lgamma(4.0 / power) - LN_2);
            [width, -2.0 * width - libm::lgamma(1.0 + 2.0 / power)]
        };
        let [here, near] = [0.0, SMALL].map(|step| logs(self.parameters[POWER] + step));
        let harmonic = |k: usize| [0, 1].map(|j| SHAPE_SDS[k] * self.parameters[SHAPE + 2 * k + j]);
        let harmonics: [Point; _] = std::array::from_fn(harmonic);
        let (width, power) = (
            radius.ln() + here[0],
            log_normal(POWER_PRIOR, self.parameters[POWER]),
        );
        let widest: f64 = harmonics.iter().map(|[a, b]| a.hypot(*b)).sum();
        Profile {
            centre,
            peak: (contrast * here[1].exp()).clamp(-MOST_PEAK, MOST_PEAK),
            width,
            power,
            harmonics,
            flank: std::array::from_fn(|k| FLANK_SD * self.parameters[FLANK + k]),
            reach: (width + widest + END.ln() / power).exp(),
            by_contrast: CONTRAST_RATE / ((1.0 + self.odds().recip()) * self.odds().ln_1p()),
            by_power: [0, 1].map(|k| (near[k] - here[k]) / SMALL),
        }
    }
}

/// The cosine and sine of an angle, of twice the angle, and so on.
fn multiples<const N: usize>([cos, sin]: Point) -> [Point; N] {
    let mut wave = [1.0, 0.0];
    std::array::from_fn(|_| {
        wave = [wave[0] * cos - wave[1] * sin, wave[0] * sin + wave[1] * cos];
        wave
    })
}

/// A blob, ready to be read at any point.
pub struct Profile {
    pub centre: Point,
    pub peak: f64,
    /// `log a`, before the harmonics.
    width: f64,
    power: f64,
    harmonics: [Point; SHAPE_SDS.len()],
    flank: [f64; SHAPE - FLANK],
    /// It is zero beyond this distance.
    reach: f64,
    /// The derivative of the peak's log by the parameter of contrast.
    by_contrast: f64,
    /// The derivatives of `log a` and of the peak's log by the parameter of `β`.
    by_power: [f64; 2],
}

impl Profile {
    /// The radius at which it is about half its peak.
    pub fn half_radius(&self) -> f64 {
        (self.width + LN_2.ln() / self.power).exp()
    }

    /// For a `point` within its reach: `ρ`, each harmonic's cosine and sine, and `β log(ρ/a)`.
    fn locate(&self, point: Point) -> Option<(f64, [Point; SHAPE_SDS.len()], f64)> {
        let [x, y] = [0, 1].map(|axis| point[axis] - self.centre[axis]);
        let apart = (x * x + y * y).sqrt().max(1e-9);
        (apart < self.reach).then(|| {
            let waves = multiples([x / apart, y / apart]);
            let width = self.width + dot(self.harmonics.as_flattened(), waves.as_flattened());
            (apart, waves, self.power * (apart.ln() - width))
        })
    }

    /// The bent `share` of the peak, its derivative by the share, and those by each `c_k`.
    fn bent(&self, share: f64) -> (f64, f64, [f64; SHAPE - FLANK]) {
        let (sin, cos) = (PI * share).sin_cos();
        let waves: [Point; SHAPE - FLANK] = multiples([cos, sin]);
        let sines = std::array::from_fn(|k| waves[k][1] / (PI * (k + 1) as f64));
        let slope = 1.0 + dot(&self.flank, &waves.map(|[cos, _]| cos));
        (share + dot(&self.flank, &sines), slope, sines)
    }

    pub fn value(&self, point: Point) -> f64 {
        self.locate(point)
            .map_or(0.0, |(.., log)| self.peak * self.bent((-log.exp()).exp()).0)
    }

    /// The derivatives of the value by the blob's parameters, if `point` is within its reach.
    pub fn slopes(&self, point: Point) -> Option<[f64; PARAMETERS]> {
        let (apart, waves, log) = self.locate(point)?;
        let depth = log.exp().min(1e3);
        let (height, slope, sines) = self.bent((-depth).exp());
        let (value, fall) = (
            self.peak * height,
            self.peak * slope * depth * (-depth).exp(),
        );
        let (by_width, [cos, sin]) = (fall * self.power, waves[0]);
        let (mut slopes, mut turning) = ([0.0; PARAMETERS], 0.0);
        for (k, ([a, b], [cos, sin])) in self.harmonics.iter().zip(waves).enumerate() {
            turning += (k + 1) as f64 * (b * cos - a * sin);
            slopes[SHAPE + 2 * k] = by_width * SHAPE_SDS[k] * cos;
            slopes[SHAPE + 2 * k + 1] = by_width * SHAPE_SDS[k] * sin;
        }
        slopes[FLANK..SHAPE].copy_from_slice(&sines.map(|sine| self.peak * FLANK_SD * sine));
        slopes[..FLANK].copy_from_slice(&[
            by_width * CENTRE_SD * (cos + turning * sin) / apart,
            by_width * CENTRE_SD * (sin - turning * cos) / apart,
            by_width * RADIUS_PRIOR[1],
            value * self.by_contrast,
            by_width * self.by_power[0] + value * self.by_power[1] - fall * log * POWER_PRIOR[1],
        ]);
        Some(slopes)
    }
}

/// A sum of the body's orthonormal polynomials.
#[derive(Clone, Copy, Debug)]
pub struct Trend {
    pub terms: [f64; TERMS],
    /// The prior sd of a linear term, and the factor by which it falls with each further degree.
    pub size: f64,
    pub decay: f64,
}

impl Default for Trend {
    /// A flat trend, with a first guess of its prior.
    fn default() -> Self {
        Self {
            terms: [0.0; TERMS],
            size: 0.1,
            decay: 0.6,
        }
    }
}

impl Trend {
    /// Each term's prior sd.
    pub fn sds(&self) -> impl Iterator<Item = f64> {
        degrees().map(|degree| self.size * self.decay.powi(degree as i32 - 1))
    }

    /// Moves the prior towards the most evidence, given each term's posterior variance. This is
    /// MacKay's update of the size, at the best of a range of decays.
    pub fn adapt(&mut self, variances: &[f64]) {
        if self.terms == [0.0; TERMS] {
            return;
        }
        let fixed = |(sd, variance): (f64, &f64)| (1.0 - variance / (sd * sd)).max(1e-9);
        let fixed: Vec<f64> = self.sds().zip(variances).map(fixed).collect();
        let best_at = |decay: f64| {
            let mut trend = Self {
                size: 1.0,
                decay,
                ..*self
            };
            let squares = (trend.sds().zip(self.terms)).map(|(sd, term)| (term / sd).powi(2));
            trend.size = (squares.sum::<f64>() / fixed.iter().sum::<f64>()).sqrt();
            let cost: f64 = (trend.sds().zip(&fixed)).map(|(sd, k)| k * sd.ln()).sum();
            (cost, trend)
        };
        let tried = (4..20).map(|k| best_at(0.05 * f64::from(k)));
        if let Some((_, best)) = tried.min_by(|a, b| a.0.total_cmp(&b.0)) {
            (self.size, self.decay) = (best.size.max(0.2 * self.size), best.decay);
        }
    }
}
