//! Checks on particles that come from a user, and the choice of their origin.

use super::{Error, Layer};
use rayon::prelude::*;
use std::cmp::Ordering;
use wasserflow_core::Element;
use wasserflow_core::number::Format;

/// Names the first value that is not finite.
pub fn require_finite<E: Element>(
    what: &'static str,
    values: &[E],
    dim: usize,
) -> Result<(), Error> {
    match values.iter().position(|x| !x.finite()) {
        None => Ok(()),
        Some(at) => Err(Error::NotFinite {
            what,
            row: at / dim,
            column: at % dim,
            value: values[at].to(),
        }),
    }
}

/// Names a setting that is sound, but that sums in `T` cannot hold. The operator refuses the unsound.
pub fn require_in_range<T: Element>(layer: &Layer) -> Result<(), Error> {
    let is_sound = |x: f64| x.is_finite() && x > 0.0;
    let is_held = |x: f64| is_sound(T::of(x).to());
    let (step, beta, bits) = (layer.step, layer.beta, 8 * size_of::<T>());
    // A penalty may round to zero.
    let lambda = layer.lambda.iter().copied().fold(1.0, f64::max);
    for (what, value) in [("the step size", step), ("beta", beta), ("lambda", lambda)] {
        if is_sound(value) && !is_held(value) {
            return Err(Error::Range { what, value, bits });
        }
    }
    let (what, value) = ("beta over the step size", beta / step);
    match is_sound(step) && is_sound(beta) && !(is_held(value) && is_held(value / 4.0)) {
        true => Err(Error::Range { what, value, bits }),
        false => Ok(()),
    }
}

/// Whether particles as many and as close as these may well tie once rounded to `format`.
pub fn may_tie<E: Element>(particles: &[E], dim: usize, format: Format) -> bool {
    /// The least number of ties to expect, among particles that are spread evenly.
    const PLAUSIBLE: f64 = 1e-3;
    let spacing = match format {
        Format::F16 => half::f16::EPSILON.into(),
        Format::F32 => f32::EPSILON.into(),
        Format::F64 => f64::EPSILON,
    };
    let chance = |column: usize| {
        let (low, high) = range(particles, dim, column);
        (low < high).then(|| (spacing * high.max(-low) / (high - low)).min(1.0))
    };
    let pairs = ((particles.len() / dim) as f64).powi(2);
    let chance = (0..dim).filter_map(chance).reduce(|a, b| a * b);
    chance.is_some_and(|chance| pairs * chance > PLAUSIBLE)
}

/// The least and the greatest value of a coordinate.
fn range<E: Element>(particles: &[E], dim: usize, column: usize) -> (f64, f64) {
    let values = particles[column..].iter().step_by(dim);
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| {
        (low.min(x.to()), high.max(x.to()))
    })
}

/// Names two particles that coincide. All values are finite.
pub fn require_distinct<E: Element>(particles: &[E], dim: usize) -> Result<(), Error> {
    // Sorting hashes touches a particle only where two hashes tie. Adding zero turns -0 into 0.
    let mix = |hash: u64, x: &E| {
        (hash.rotate_left(29) ^ (x.to::<f64>() + 0.0).to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let hashes = particles
        .chunks_exact(dim)
        .map(|row| row.iter().fold(0, mix));
    let mut order: Vec<(u64, usize)> = hashes.zip(0..).collect();
    let row = |index: usize| &particles[index * dim..][..dim];
    let compare = |a: &(u64, usize), b: &(u64, usize)| {
        let by_value = || row(a.1).partial_cmp(row(b.1)).unwrap_or(Ordering::Equal);
        a.0.cmp(&b.0).then_with(by_value)
    };
    order.par_sort_unstable_by(|a, b| compare(a, b).then(a.1.cmp(&b.1)));
    let twins = order
        .windows(2)
        .filter(|pair| compare(&pair[0], &pair[1]).is_eq());
    match twins.map(|pair| (pair[0].1, pair[1].1)).min() {
        Some((first, second)) => Err(Error::Duplicate(first, second)),
        None => Ok(()),
    }
}

/// For each coordinate, the middle of its range, or zero if the range holds zero. Near zero,
/// where shrinkage gathers particles, a float has the most digits to spare.
pub fn origin<E: Element>(particles: &[E], dim: usize) -> Vec<f64> {
    let middle = |column: usize| {
        let (low, high) = range(particles, dim, column);
        if low > 0.0 || high < 0.0 {
            f64::midpoint(low, high)
        } else {
            0.0
        }
    };
    (0..dim).map(middle).collect()
}
