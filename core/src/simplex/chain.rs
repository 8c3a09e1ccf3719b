//! A chain's stationary law and conductances, and why a chain may have none.

use super::number::{put, row};
use crate::number::Real;
use core::fmt;

/// Why a diffusion cannot be set up or stepped. States count from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// There are fewer than two states, or a buffer's length disagrees with their number.
    Shape,
    /// The rate from the first state to the second is negative or not finite.
    Rate(usize, usize),
    /// There is a rate from the first state to the second, and none back.
    OneWay(usize, usize),
    /// No path leads from state zero to this one.
    Disconnected(usize),
    /// Round a cycle through this edge, the product of the rates depends on the direction.
    Irreversible(usize, usize),
    /// The stationary probabilities are too far apart for this precision.
    Range,
    /// The step is not positive and finite, or the noise level is negative or not finite.
    Setting,
    /// The point has an entry that is not positive, or does not sum to one.
    Point,
    /// The free energy or its gradient is not finite.
    Energy,
    /// The random generator's output is stuck.
    Generator,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape => {
                f.write_str("there must be two states at least, and buffers of their size")
            }
            Self::Rate(i, j) => write!(
                f,
                "the rate from state {i} to {j} must be finite and not negative"
            ),
            Self::OneWay(i, j) => write!(
                f,
                "the chain is not reversible: there is a rate from state {i} to {j}, and none back"
            ),
            Self::Disconnected(i) => write!(
                f,
                "the chain is not connected: no path leads from state 0 to {i}"
            ),
            Self::Irreversible(i, j) => write!(
                f,
                "the chain is not reversible: round a cycle through states {i} and {j}, the product of the rates depends on the direction"
            ),
            Self::Range => {
                f.write_str("the stationary probabilities are too far apart for this precision")
            }
            Self::Setting => {
                f.write_str("the step must be positive, the noise not negative, and both finite")
            }
            Self::Point => f.write_str("the probabilities must be above zero and sum to one"),
            Self::Energy => f.write_str("the free energy or its gradient is not finite"),
            Self::Generator => f.write_str("the random generator's output is stuck"),
        }
    }
}

impl core::error::Error for Fault {}

/// Writes the `stationary` law `π` and the symmetric `conductance` `π_i Q_ij` of the chain with these
/// `rates`, which are row-major with a row the state that is left. Their diagonal is ignored.
///
/// The flows each way along an edge may differ by one part in 10⁵, and are then averaged.
pub fn balance<T: Real>(
    rates: &[T],
    stationary: &mut [T],
    conductance: &mut [T],
) -> Result<(), Fault> {
    let (n, zero) = (stationary.len(), T::zero());
    if n < 2 || n.checked_mul(n) != Some(rates.len()) || conductance.len() != rates.len() {
        return Err(Fault::Shape);
    }
    let rate = |i: usize, j: usize| row(rates, n, i, 0..n).get(j).copied().unwrap_or(zero);
    let pairs = || (0..n).flat_map(|i| (0..n).filter(move |&j| j != i).map(move |j| (i, j)));
    if let Some((i, j)) = pairs().find(|&(i, j)| !(rate(i, j).finite() && rate(i, j) >= zero)) {
        return Err(Fault::Rate(i, j));
    }
    if let Some((i, j)) = pairs().find(|&(i, j)| rate(i, j) > zero && rate(j, i) == zero) {
        return Err(Fault::OneWay(i, j));
    }

    // Detailed balance along a spanning tree fixes the law. Each sweep reaches a state or is the last.
    let mass = |law: &[T], i: usize| law.get(i).copied().unwrap_or(zero);
    stationary.fill(zero);
    put(stationary, 0, T::one());
    let mut growing = true;
    while core::mem::take(&mut growing) {
        for (i, j) in pairs() {
            if rate(i, j) > zero && mass(stationary, i) > zero && mass(stationary, j) == zero {
                let reached = mass(stationary, i) * (rate(i, j) / rate(j, i));
                if !reached.is_normal() {
                    return Err(Fault::Range);
                }
                put(stationary, j, reached);
                growing = true;
            }
        }
    }
    if let Some(state) = stationary.iter().position(|&mass| mass == zero) {
        return Err(Fault::Disconnected(state));
    }
    let total = stationary.iter().fold(zero, |sum, &mass| sum + mass);
    stationary.iter_mut().for_each(|mass| *mass = *mass / total);

    conductance.fill(zero);
    for (i, j) in pairs().filter(|&(i, j)| rate(i, j) > zero) {
        let forth = mass(stationary, i) * rate(i, j);
        let back = mass(stationary, j) * rate(j, i);
        if !(forth.is_normal() && back.is_normal() && mass(stationary, i).is_normal()) {
            return Err(Fault::Range);
        } else if (forth - back).abs() > T::of(1e-5) * forth {
            return Err(Fault::Irreversible(i, j));
        }
        put(conductance, i * n + j, T::of(0.5) * (forth + back));
    }
    Ok(())
}
