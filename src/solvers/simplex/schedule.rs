//! How time is cut into legs and steps, and a step into moves.
//!
//! A mode that relaxes much faster than a step need only stay in equilibrium. So it is *slowed*: it
//! moves for a share of its relaxation time, with all slower modes, and those then make up the rest
//! of the step without it. That leaves the long-run law exact, and makes the mode lag by a few steps.

/// A shadow takes one step for this many of its path's, with the same noise.
pub(super) const STRIDE: usize = 4;
/// A leg is at most this share of the whole run.
const LEG: f64 = 0.01;
/// Steps grow in proportion to the time, until it is the whole run's over this.
const GRADING: f64 = 20.0;
/// An error made early weighs little at an output time. So before this share of that time, steps
/// are up to so many times as long.
const EARLY: (f64, f64) = (0.1, 8.0);
/// Modes have a move of their own if it can be this many times as long as the one before.
const SEPARATION: f64 = 4.0;
/// Refusals cost a mode time, which longer moves make up for, down to this share of time kept.
const LEAST_KEPT: f64 = 0.5;

/// The moves of one step. Each has a time for each of the last so many modes.
pub(super) type Step = Vec<Vec<f64>>;

/// A stretch of equal steps.
pub(super) struct Leg {
    /// The time at which it ends.
    pub end: f64,
    /// The states of the modes.
    pub order: Vec<usize>,
    pub strides: usize,
    pub step: Step,
}

/// The longest step over time, as pairs of a time and the longest step until then. Later steps may
/// grow as the root of the time, since paths that have spread hide more error.
pub(super) struct Longest(pub Vec<[f64; 2]>);

impl Longest {
    pub fn at(&self, time: f64) -> f64 {
        let each = self
            .0
            .iter()
            .map(|[until, step]| step * (time / until).max(1.0).sqrt());
        each.fold(f64::INFINITY, f64::min)
    }
}

/// Steps that start at the scale of the fastest mode, and grow to the `longest`.
pub(super) struct Grid<'a> {
    t_end: f64,
    longest: &'a Longest,
    onset: f64,
}

impl<'a> Grid<'a> {
    pub fn new(t_end: f64, longest: &'a Longest, fastest_rate: f64) -> Self {
        let onset = (GRADING / fastest_rate).max(1e-100 * t_end);
        Self {
            t_end,
            longest,
            onset,
        }
    }

    /// The end and the strides of the leg that starts `now`, on the way to the time `next`.
    pub fn leg(&self, now: f64, next: f64) -> (f64, usize) {
        let grown = ((GRADING * now + self.onset) / self.t_end).min(1.0);
        let parts = |span: f64, longest: f64| (span / longest * (1.0 - 1e-9)).ceil().max(1.0);
        let end = match parts(next - now, LEG * self.t_end * grown) {
            1.0 => next,
            legs => now + (next - now) / legs,
        };
        let early = (EARLY.0 * next / end).sqrt().clamp(1.0, EARLY.1);
        let stride = STRIDE as f64 * self.longest.at(now) * (grown * early).min(1.0);
        (end, parts(end - now, stride) as usize)
    }
}

/// A step of this `length`, in which no mode moves for longer than its `limit` at once. The limits
/// rise from mode to mode, and `kept` has the share of its time that refusals have left each.
pub(super) fn step(length: f64, limits: &[f64], kept: &[f64]) -> Step {
    let (mut moves, mut left, mut next) = (Vec::new(), length, Some(0));
    while let Some(first) = next.filter(|_| left > 1e-6 * length) {
        let time = limits[first].min(left);
        moves.push(
            kept[first..]
                .iter()
                .map(|kept| time / kept.max(LEAST_KEPT))
                .collect(),
        );
        left -= time;
        next = (first + 1..limits.len()).find(|&k| limits[k] >= left.min(SEPARATION * time));
    }
    moves
}
