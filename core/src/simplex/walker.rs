//! The Metropolis-adjusted Euler step.
//!
//! With `K = C Cᵀ`, a step of length `h` proposes `y = p + C (u + σ ξ)`, where `σ = √(2εh)`, `ξ` is
//! `n - 1` standard normals, and `C u` is `h` times the drift.

use super::laplacian::Laplacian;
use super::number::{Number, add, add_all, add_dot, adopt, put, row, row_mut};
use super::{Fault, Mean};
use crate::number::Real;
use num_traits::Zero;

/// What stays the same from step to step.
#[derive(Clone, Copy, Debug)]
pub struct Dynamics<'a, T> {
    /// `π`, from [`balance`](super::balance).
    pub stationary: &'a [T],
    /// `ω`, from [`balance`](super::balance).
    pub conductance: &'a [T],
    /// `θ`.
    pub mean: Mean,
    /// `ε`.
    pub noise: T,
    /// `h`.
    pub step: T,
}

impl<T: Real> Dynamics<'_, T> {
    /// Whether the sizes agree, and the noise and the step are in range.
    pub fn check(&self) -> Result<(), Fault> {
        let (n, Self { noise, step, .. }) = (self.stationary.len(), *self);
        if n < 2 || n.checked_mul(n) != Some(self.conductance.len()) {
            return Err(Fault::Shape);
        }
        let sound = noise.finite() && noise >= T::zero() && step.finite() && step > T::zero();
        sound.then_some(()).ok_or(Fault::Setting)
    }
}

/// A point, with all that a step from it needs.
struct Site<'a, V> {
    point: &'a mut [V],
    /// `u`.
    shift: &'a mut [V],
    /// `ψ`.
    energy: &'a mut [V],
    /// `C`.
    mobility: Laplacian<'a, V>,
}

/// Paths on lent memory, one in each lane of `V`.
///
/// A step is [`Walker::propose`], then the free energy at the [`Walker::trial`] point, then
/// [`Walker::decide`], so that a caller can evaluate many walkers' energies together. The first point
/// is set in the same way, by [`Walker::offer`] and [`Walker::settle`].
pub struct Walker<'a, V: Number> {
    dynamics: Dynamics<'a, V::Scalar>,
    here: Site<'a, V>,
    trial: Site<'a, V>,
    /// At the trial point: `p/π`, its logarithm, and `1/p`.
    density: &'a mut [V],
    log_density: &'a mut [V],
    inverse: &'a mut [V],
    /// `∇ψ`.
    gradient: &'a mut [V],
    /// `ω_ij ∂_i θ_ij`.
    slopes: &'a mut [V],
    resistances: &'a mut [V],
    scratch: [&'a mut [V]; 2],
    /// `|ξ|²/2`, or minus infinity if the proposal left the simplex.
    surprise: V,
    /// `σ`.
    spread: V,
}

/// The `n` by `n` matrices in a walker's memory, and its vectors of `n`.
pub(super) const SQUARES: usize = 4;
pub(super) const VECTORS: usize = 16;

impl<'a, V: Number> Walker<'a, V> {
    /// The lengths of the two buffers that [`Walker::new`] needs.
    pub fn lengths(states: usize) -> [usize; 2] {
        let vectors = states.saturating_mul(VECTORS);
        [
            states.saturating_mul(states).saturating_mul(SQUARES),
            vectors,
        ]
    }

    /// A walker in `memory`, which is zero or as a walker with the same dynamics left it.
    #[inline(always)]
    pub fn new(dynamics: Dynamics<'a, V::Scalar>, memory: [&'a mut [V]; 2]) -> Result<Self, Fault> {
        dynamics.check()?;
        let (n, [mut squares, mut vectors]) = (dynamics.stationary.len(), memory);
        let sized = [squares.len(), vectors.len()] == Self::lengths(n);
        let like = *vectors.first().filter(|_| sized).ok_or(Fault::Shape)?;
        let mut square = || squares.split_off_mut(..n * n).unwrap_or_default();
        let mut vector = |length| {
            row_mut(
                vectors.split_off_mut(..n).unwrap_or_default(),
                n,
                0,
                0..length,
            )
        };
        let mut site = || Site {
            point: vector(n),
            shift: vector(n - 1),
            energy: vector(1),
            mobility: Laplacian {
                states: n,
                shares: square(),
                roots: vector(n - 1),
                inverse_roots: vector(n - 1),
            },
        };
        Ok(Self {
            dynamics,
            here: site(),
            trial: site(),
            density: vector(n),
            log_density: vector(n),
            inverse: vector(n),
            gradient: vector(n),
            slopes: square(),
            resistances: square(),
            scratch: [vector(n), vector(n)],
            surprise: like.constant(0.0),
            spread: like
                .splat((dynamics.noise + dynamics.noise) * dynamics.step)
                .root(),
        })
    }

    /// Where the paths are.
    #[inline(always)]
    pub fn point(&self) -> &[V] {
        self.here.point
    }

    /// Makes `point`, which is inside the simplex, the trial point.
    #[inline(always)]
    pub fn offer(&mut self, point: &[V]) {
        for (trial, &p) in self.trial.point.iter_mut().zip(point) {
            *trial = p;
        }
        self.measure();
    }

    /// Makes an Euler step with these `n - 1` standard `normals` the trial point. If that is outside
    /// the simplex, the present point stands in for it, and will not count as a move.
    #[inline(always)]
    pub fn propose(&mut self, normals: &[V]) {
        let (spread, zero, one) = (
            self.spread,
            self.spread.constant(0.0),
            self.spread.constant(1.0),
        );
        let (here, trial, z) = (&self.here, &mut *self.trial.point, &mut *self.scratch[0]);
        for ((z, &normal), &shift) in z.iter_mut().zip(normals).zip(&*here.shift) {
            *z = normal.times_plus(spread, shift);
        }
        adopt(trial, here.point, one);
        here.mobility.add_product(z, trial);

        // Rounding would otherwise let the sum wander from one.
        let (scale, mut outside) = (one + one - add_all(zero, trial), zero);
        for y in &mut *trial {
            outside = zero.if_less(*y, outside, one);
            *y = *y * scale;
        }
        adopt(trial, here.point, outside);
        let surprise = zero.constant(0.5) * add_dot(zero, normals, normals);
        self.surprise = zero.if_less(outside, zero.constant(f64::NEG_INFINITY), surprise);
        self.measure();
    }

    #[inline(always)]
    fn measure(&mut self) {
        let points = self.trial.point.iter().zip(self.dynamics.stationary);
        let densities = self.density.iter_mut().zip(&mut *self.log_density);
        for (((&p, &mass), (density, log)), inverse) in
            points.zip(densities).zip(&mut *self.inverse)
        {
            *density = p / p.splat(mass);
            *log = density.logarithm();
            *inverse = p.constant(1.0) / p;
        }
    }

    /// The trial point, and the place for the free energy's gradient there.
    #[inline(always)]
    pub fn trial(&mut self) -> (&[V], &mut [V]) {
        (self.trial.point, self.gradient)
    }

    /// The default free energy, `KL(p‖π)`, at the trial point. This writes its gradient too.
    #[inline(always)]
    pub fn divergence(&mut self) -> V {
        adopt(self.gradient, self.log_density, self.spread.constant(1.0));
        add_dot(
            self.spread.constant(0.0),
            self.trial.point,
            self.log_density,
        )
    }

    /// Weighs the edges at the trial point, and adds `div K` to the first scratch vector.
    #[inline(always)]
    fn weigh(&mut self) {
        let (
            n,
            Dynamics {
                conductance, mean, ..
            },
        ) = (self.density.len(), self.dynamics);
        let zero = self.spread.constant(0.0);
        let mut states = self
            .density
            .iter()
            .zip(&*self.log_density)
            .zip(&*self.inverse)
            .enumerate();
        while let Some((i, ((&a, &log_a), &inverse_a))) = states.next() {
            let weights = row_mut(self.trial.mobility.shares, n, i, i + 1..n);
            let edges = weights.iter_mut().zip(row(conductance, n, i, i + 1..n));
            for ((weight, &omega), (j, ((&b, &log_b), &inverse_b))) in edges.zip(states.clone()) {
                if omega.is_zero() {
                    *weight = zero;
                    continue;
                }
                let ([first, second], omega) = (mean.parts(a, b, log_a - log_b), a.splat(omega));
                *weight = omega * (first + second);
                let slopes = [omega * first * inverse_a, omega * second * inverse_b];
                put(self.slopes, i * n + j, slopes[0]);
                put(self.slopes, j * n + i, slopes[1]);
                add(self.scratch[0], i, slopes[0] - slopes[1]);
                add(self.scratch[0], j, slopes[1] - slopes[0]);
            }
        }
    }

    /// Works out `C` and `u` at the trial point.
    #[inline(always)]
    fn survey(&mut self, energy: V) {
        let (n, zero) = (self.density.len(), energy.constant(0.0));
        put(self.trial.energy, 0, energy);
        self.scratch[0].fill(zero);
        self.weigh();
        let (mobility, [divergence, volume]) = (&mut self.trial.mobility, &mut self.scratch);
        mobility.factor();
        mobility.transpose_product(self.gradient);
        let step = zero.splat(self.dynamics.step);
        for (shift, &slope) in self.trial.shift.iter_mut().zip(&*self.gradient) {
            *shift = -step * slope;
        }
        if self.dynamics.noise.is_zero() {
            return;
        }

        // `∂_i log pdet K = Σ_j ω_ij ∂_i θ_ij R_ij`.
        mobility.resistances(self.resistances);
        for (i, slope) in volume.iter_mut().enumerate() {
            *slope = add_dot(
                zero,
                row(self.slopes, n, i, 0..n),
                row(self.resistances, n, i, 0..n),
            );
        }
        mobility.transpose_product(volume);
        mobility.solve(divergence);
        let (scale, terms) = (
            step * zero.splat(self.dynamics.noise),
            divergence.iter().zip(&**volume),
        );
        for (shift, (&divergence, &volume)) in self.trial.shift.iter_mut().zip(terms) {
            // This term is unbounded at the boundary, where it would throw every proposal too far to
            // be accepted. The test keeps the law exact under any proposal, so it is held to `σ`.
            let push = scale * volume.times_plus(zero.constant(-0.5), divergence);
            *shift = *shift + push.clip(self.spread);
        }
    }

    #[inline(always)]
    fn adopt(&mut self, taken: V) {
        let (here, trial) = (&mut self.here, &self.trial);
        adopt(here.point, trial.point, taken);
        adopt(here.shift, trial.shift, taken);
        adopt(here.energy, trial.energy, taken);
        here.mobility.adopt(&trial.mobility, taken);
    }

    /// Moves to the trial point, where the free energy is `energy`, with no test.
    #[inline(always)]
    pub fn settle(&mut self, energy: V) {
        self.survey(energy);
        self.adopt(energy.constant(1.0));
    }

    /// The Metropolis test of the trial point, where the free energy is `energy`, with a `uniform`
    /// number in `(0, 1]`. Returns one where a path moved and zero where it stayed.
    ///
    /// With no noise, every step that stays inside the simplex is taken.
    #[inline(always)]
    pub fn decide(&mut self, energy: V, uniform: V) -> V {
        self.survey(energy);
        let (zero, one) = (energy.constant(0.0), energy.constant(1.0));
        let taken = if self.dynamics.noise.is_zero() {
            (-one).if_less(self.surprise, one, zero)
        } else {
            self.objection(energy, uniform)
                .if_less(self.surprise, one, zero)
        };
        self.adopt(taken);
        taken
    }

    /// `ln uniform + Δψ/ε + Δ ln pdet K + |ξ_back|²/2`, which `|ξ|²/2` must exceed for a move. Half of
    /// the determinant's change is the target's, and half the proposals'.
    #[inline(always)]
    fn objection(&mut self, energy: V, uniform: V) -> V {
        let (here, trial, back) = (&self.here, &self.trial, &mut *self.scratch[0]);
        for ((back, &p), &y) in back.iter_mut().zip(&*here.point).zip(&*trial.point) {
            *back = p - y;
        }
        trial.mobility.solve(back);
        let (mut square, mut ratio) = (energy.constant(0.0), energy.constant(1.0));
        for (&back, &shift) in back.iter().zip(&*trial.shift) {
            square = (back - shift).times_plus(back - shift, square);
        }
        for (&root, &inverse) in trial
            .mobility
            .roots
            .iter()
            .zip(&*here.mobility.inverse_roots)
        {
            ratio = ratio * (root * inverse);
        }
        let Dynamics { noise, step, .. } = self.dynamics;
        let rise = energy - here.energy.first().copied().unwrap_or(energy);
        let cost = rise + square / (energy.constant(4.0) * energy.splat(step));
        (uniform * ratio * ratio).logarithm() + cost / energy.splat(noise)
    }
}
