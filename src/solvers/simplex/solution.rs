//! What a simulation hands back.

use crate::math::columns::plain;
use crate::math::linalg::{Matrix, add_scaled};
use crate::solvers::Distrust;

/// The paths at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// When.
    pub time: f64,
    /// Each state's probability, averaged over paths.
    pub mean: Vec<f64>,
    /// Its standard deviation over paths.
    pub deviation: Vec<f64>,
    /// Row-major, a row a path. Each keeps its row from one snapshot to the next.
    pub points: Vec<f64>,
}

impl Snapshot {
    pub(super) fn new(time: f64, points: Matrix) -> Self {
        // Offsets from one path are exactly zero where all paths coincide.
        let (mut offsets, first) = (points.clone(), points.row(0));
        offsets.shift_rows(-1.0, first);
        let (mut mean, mut squares) = (offsets.mean_row(), vec![0.0; points.width]);
        add_scaled(&mut mean, 1.0, first);
        for row in points.rows() {
            for ((square, p), mean) in squares.iter_mut().zip(row).zip(&mean) {
                *square += (p - mean).powi(2);
            }
        }
        let freedom = (points.height() - 1).max(1) as f64;
        Self {
            time,
            mean,
            deviation: squares
                .iter()
                .map(|square| (square / freedom).sqrt())
                .collect(),
            points: points.values,
        }
    }
}

/// Why a solution cannot be vouched for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// The free energy or its gradient is NaN or infinite where there are paths.
    NotFinite,
    /// With no noise, the path runs into the boundary of the simplex.
    Boundary,
    /// This share of the proposals was refused, which slows the paths.
    Rejections(f64),
    /// This [`Diagnostics::step_error`] is over tolerance.
    Inaccurate(f64),
}

/// What is added to a standard deviation to make the unit of error, since there may be no noise.
pub(super) const FLOOR: f64 = 1e-3;

/// The first output time that is in doubt, and why.
#[derive(Clone, Copy, Debug)]
pub(super) struct Doubt {
    pub time: f64,
    pub cause: Cause,
}

/// The paths at each output time that was reached, a row a path, and how they were judged.
pub(super) type Paths = (Vec<Matrix>, Diagnostics, Option<Doubt>);

impl Doubt {
    /// The verdict on a run whose step `is_given` or chosen.
    pub(super) fn verdict(self, is_given: bool) -> Distrust {
        let reason = match self.cause {
            Cause::NotFinite => "the free energy is not finite where there are paths".into(),
            Cause::Boundary => "the path runs into the boundary of the simplex".into(),
            Cause::Rejections(share) => {
                format!(
                    "the steps are too long: {:.1}% of them are refused",
                    100.0 * share
                )
            }
            Cause::Inaccurate(error) => {
                format!("the steps are too long: their error, {error:.3}, is over the tolerance")
            }
        };
        let remedy = match self.cause {
            Cause::NotFinite => "it and its gradient must be defined all over the simplex",
            _ if is_given => "shorten --step, or leave it out",
            Cause::Boundary => "end earlier, add noise, or add kl to the free energy",
            _ => "end earlier, lower the noise, or raise --tolerance",
        };
        Distrust::new(format!("by t = {}, {reason}", plain(self.time)), remedy)
    }
}

/// How a solution was reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Diagnostics {
    /// The paths in each snapshot.
    pub paths: usize,
    /// The steps that each took.
    pub steps: usize,
    /// The longest of them.
    pub step: f64,
    /// The largest share of proposals refused between two output times.
    pub rejections: f64,
    /// The largest change in a mean or a standard deviation that steps four times as long make,
    /// beyond sampling error; with no noise, that a tolerance 100 times as loose makes. Its unit is the standard deviation plus 0.001.
    pub step_error: f64,
    /// The first output time that is in doubt, if one is.
    pub doubted_from: Option<f64>,
}

/// The paths over time.
#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    /// One for each output time. They may end with the first that is in doubt.
    pub snapshots: Vec<Snapshot>,
    /// When and why the solution stopped being trustworthy, if it did.
    pub distrust: Option<Distrust>,
    /// How it was reached.
    pub diagnostics: Diagnostics,
}

impl Solution {
    /// Whether `t_end` was reached with every check passed.
    pub fn trusted(&self) -> bool {
        self.distrust.is_none()
    }
}
