//! One path, with its size in its type.

use super::walker::{SQUARES, VECTORS};
use super::{Dynamics, Fault, Mean, Number, Walker, balance};
use crate::number::Real;

/// One path of the diffusion on `N` states, in `5 N² + 18 N` numbers and a few more.
///
/// The caller's generator is any function that gives 32 random bits, such as a read of a hardware
/// register or `|| rng.next_u32()`.
///
/// ```
/// use wasserflow_core::simplex::{Diffusion, Fault, Mean};
///
/// let rates = [[0.0_f32, 2.0, 0.0], [1.0, 0.0, 1.0], [0.0, 2.0, 0.0]];
/// let mut path = Diffusion::new(&rates, Mean::Logarithmic, 0.01, 0.005)?;
/// assert_eq!(path.stationary(), &[0.25, 0.5, 0.25]);
/// path.place([0.8, 0.1, 0.1])?;
///
/// let mut bits = 1_u32;
/// let mut xorshift = || {
///     bits ^= bits << 13;
///     bits ^= bits >> 17;
///     bits ^= bits << 5;
///     bits
/// };
/// for _ in 0..1000 {
///     path.step(&mut xorshift)?;
/// }
/// assert!((path.point()[0] - 0.25).abs() < 0.2);
/// # Ok::<(), Fault>(())
/// ```
#[derive(Clone, Debug)]
pub struct Diffusion<T, const N: usize> {
    stationary: [T; N],
    conductance: [[T; N]; N],
    mean: Mean,
    noise: T,
    step: T,
    point: [T; N],
    /// Whether the walker's memory describes `point` under the default free energy.
    settled: bool,
    squares: [[[T; N]; N]; SQUARES],
    vectors: [[T; N]; VECTORS],
}

impl<T: Real + Number<Scalar = T>, const N: usize> Diffusion<T, N> {
    /// A path that starts at the stationary law. `rates[i][j]` is the rate from state `i` to `j`,
    /// and the diagonal is ignored. `noise` is `ε`, and `step` the time that a step covers.
    pub fn new(rates: &[[T; N]; N], mean: Mean, noise: T, step: T) -> Result<Self, Fault> {
        let zeros = [T::zero(); N];
        let mut path = Self {
            stationary: zeros,
            conductance: [zeros; N],
            mean,
            noise,
            step,
            point: zeros,
            settled: false,
            squares: [[zeros; N]; SQUARES],
            vectors: [zeros; VECTORS],
        };
        balance(
            rates.as_flattened(),
            &mut path.stationary,
            path.conductance.as_flattened_mut(),
        )?;
        path.point = path.stationary;
        path.walker()?;
        Ok(path)
    }

    /// The chain's stationary law, `π`.
    pub fn stationary(&self) -> &[T; N] {
        &self.stationary
    }

    /// Where the path is.
    pub fn point(&self) -> &[T; N] {
        &self.point
    }

    /// Moves the path to `point`, whose entries are above zero and sum to one within 10⁻⁴.
    pub fn place(&mut self, point: [T; N]) -> Result<(), Fault> {
        let total = point.iter().fold(T::zero(), |sum, &p| sum + p);
        let positive = point.iter().all(|&p| p.is_normal() && p > T::zero());
        if !positive || (total - T::one()).abs() > T::of(1e-4) {
            return Err(Fault::Point);
        }
        (self.point, self.settled) = (point.map(|p| p / total), false);
        Ok(())
    }

    /// One step under the free energy `KL(p‖π)`. Returns whether the path moved. The share of steps
    /// that do not is about the error in the path's clock: shorten the step until it is small.
    pub fn step<R: FnMut() -> u32>(&mut self, random: R) -> Result<bool, Fault> {
        let moved = self.advance(|walker| Ok(walker.divergence()), random)?;
        self.settled = true;
        Ok(moved)
    }

    /// [`Diffusion::step`] under the free energy whose value and gradient `energy` gives. It is asked
    /// twice, and only inside the simplex, so it may change from step to step.
    pub fn step_with<F, R>(&mut self, mut energy: F, random: R) -> Result<bool, Fault>
    where
        F: FnMut(&[T; N]) -> (T, [T; N]),
        R: FnMut() -> u32,
    {
        self.settled = false;
        let evaluate = |walker: &mut Walker<'_, T>| {
            let (point, place) = walker.trial();
            let (value, gradient) = energy(point.first_chunk().ok_or(Fault::Shape)?);
            *place.first_chunk_mut().ok_or(Fault::Shape)? = gradient;
            let finite = value.finite() && gradient.iter().all(|slope| slope.finite());
            finite.then_some(value).ok_or(Fault::Energy)
        };
        self.advance(evaluate, random)
    }

    fn walker(&mut self) -> Result<Walker<'_, T>, Fault> {
        let dynamics = Dynamics {
            stationary: &self.stationary,
            conductance: self.conductance.as_flattened(),
            mean: self.mean,
            noise: self.noise,
            step: self.step,
        };
        let squares = self.squares.as_flattened_mut().as_flattened_mut();
        Walker::new(dynamics, [squares, self.vectors.as_flattened_mut()])
    }

    fn advance(
        &mut self,
        mut energy: impl FnMut(&mut Walker<'_, T>) -> Result<T, Fault>,
        mut random: impl FnMut() -> u32,
    ) -> Result<bool, Fault> {
        let (mut draws, mut level) = ([T::zero(); N], T::one());
        let normals = draws.get_mut(1..).unwrap_or_default();
        if self.noise > T::zero() {
            fill_normal(normals, &mut random)?;
            level = uniform(random());
        }
        let (point, settled) = (self.point, self.settled);
        let mut walker = self.walker()?;
        if !settled {
            walker.offer(&point);
            let value = energy(&mut walker)?;
            walker.settle(value);
        }
        walker.propose(normals);
        let value = energy(&mut walker)?;
        let moved = walker.decide(value, level).any_positive();
        self.point = *walker.point().first_chunk().ok_or(Fault::Shape)?;
        Ok(moved)
    }
}

/// The middle of one of 2²³ equal parts of `(0, 1)`.
fn uniform<T: Real>(bits: u32) -> T {
    T::of_f32((bits >> 8 | 1) as f32 / (1 << 24) as f32)
}

/// Standard normals by Marsaglia's polar method, which needs no sine.
fn fill_normal<T: Real + Number>(
    mut out: &mut [T],
    mut random: impl FnMut() -> u32,
) -> Result<(), Fault> {
    // A sound generator misses the disc 64 times running once in 10⁴² tries.
    let mut misses = 0;
    while !out.is_empty() {
        let pair = [random(), random()].map(|bits| uniform::<T>(bits) * T::of(2.0) - T::one());
        let square = pair[0] * pair[0] + pair[1] * pair[1];
        if square < T::one() {
            let scale = (T::of(-2.0) * square.logarithm() / square).root();
            for (x, normal) in pair
                .into_iter()
                .zip(core::iter::from_fn(|| out.split_off_first_mut()))
            {
                *normal = x * scale;
            }
            misses = 0;
        } else if misses == 63 {
            return Err(Fault::Generator);
        } else {
            misses += 1;
        }
    }
    Ok(())
}
