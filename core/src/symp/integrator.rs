//! One step of `X' = F`, `Y' = G - α(t) Y`.
//!
//! Every method is a few sums of clouds. Their weights depend on the scalars alone, so they are
//! worked out first, as a [`Plan`], in whatever kind of number the scalars are.

use super::{Forces, MeanDecay, Number, Schedule, Sine};
use crate::Error;
use crate::backend::{Backend, Shape, require};
use crate::number::Element;

type Cloud<B, E> = <B as Backend>::Buffer<E>;

/// The right-hand sides of a system of tokens.
pub trait Oracle<B: Backend, E: Element> {
    /// Writes the force `G` at these positions and momenta, and the velocity `F` if it is wanted.
    fn forces(
        &mut self,
        on: &mut B,
        state: [&Cloud<B, E>; 2],
        force: &mut Cloud<B, E>,
        velocity: Option<&mut Cloud<B, E>>,
    ) -> Result<(), B::Error>;

    /// Writes `F` for other momenta, at the positions of the last call of [`Self::forces`].
    fn velocity(
        &mut self,
        on: &mut B,
        momentum: &Cloud<B, E>,
        out: &mut Cloud<B, E>,
    ) -> Result<(), B::Error>;
}

/// A method of stepping. Here `Δ = η(t + hY) - η(t)`, `σ = e^-Δ`, and `[r]` is `1.5 r` less half
/// the `r` of the step before. Orders hold for `hX = hY` and an angle in proportion to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Integrator {
    /// `Y⁺ = a Y + hY G`, `X⁺ = X + hX F`.
    PlainEuler,
    /// `Y⁺ = Y + hY (G - αY)`, `X⁺ = X + hX F`. Order 1.
    DampedEuler,
    /// `Y⁺ = σ (Y + hY G)`, `X⁺ = X + hX F(Y⁺)`. Order 1.
    #[default]
    PresympEuler,
    /// `Y⁺ = σ Y + hY G (1 - σ)/Δ`, `X⁺ = X + hX F`. Order 1.
    ExpEuler,
    /// Adams-Bashforth: `Y⁺ = Y + hY [G - αY]`, `X⁺ = X + hX [F]`. Order 2.
    Ab2,
    /// `Y⁺ = (e^η(t) Y + hY [e^η(t) G]) / e^η(t + hX)`, `X⁺ = X + hX F(Y⁺)`. Order 1.
    EtdAb2,
    /// Tao's splitting of two coupled copies of `(X, e^η Y)`. Four oracle calls, order 2.
    Tao,
    /// Half the friction, Tao's splitting without any, and the other half, all with the step `hX`.
    /// Four oracle calls, order 2.
    Strang,
}

const WEIGHTS: usize = 11;

/// The weights of one step of an [`Integrator`].
#[derive(Clone, Copy, Debug)]
pub struct Plan<W> {
    integrator: Integrator,
    /// Whether the step before left its rates in the working memory.
    continues: bool,
    /// They are named where they are used.
    weights: [W; WEIGHTS],
}

impl Integrator {
    /// Every method.
    pub const ALL: [Self; 8] = [
        Self::PlainEuler,
        Self::DampedEuler,
        Self::PresympEuler,
        Self::ExpEuler,
        Self::Ab2,
        Self::EtdAb2,
        Self::Tao,
        Self::Strang,
    ];

    /// The method's name in files and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::PlainEuler => "plain_euler",
            Self::DampedEuler => "damped_euler",
            Self::PresympEuler => "presymp_euler",
            Self::ExpEuler => "exp_euler",
            Self::Ab2 => "ab2",
            Self::EtdAb2 => "etd_ab2",
            Self::Tao => "tao",
            Self::Strang => "strang",
        }
    }

    /// The plan of a step. `before` is that of the step before, if there was one.
    ///
    /// `e^η` outgrows `f32` in a long run, so only ratios of it are formed, except in the turn of
    /// Tao's method, which is defined on `e^η Y`.
    pub fn plan<W: Number>(self, schedule: Schedule<W>, before: Option<&Plan<W>>) -> Plan<W> {
        let Schedule {
            time: t,
            position_step: hx,
            momentum_step: hy,
            damping,
            ..
        } = schedule;
        let before = before.filter(|before| before.integrator == self);
        let [zero, half, one] = [0.0, 0.5, 1.0].map(|c| t.known(c));
        let [now, then] = [before.map_or(1.0, |_| 1.5), -0.5].map(|c| t.known(c));
        let eta = |time| damping.integral(time);
        let mut weights = [zero; WEIGHTS];
        let mut set = |given: &[W]| weights.iter_mut().zip(given).for_each(|(w, &x)| *w = x);
        match self {
            Self::PlainEuler => set(&[schedule.retention, hy, hx]),
            Self::DampedEuler => set(&[one - hy * damping.rate(t), hy, hx]),
            Self::PresympEuler => {
                let sigma = (eta(t) - eta(t + hy)).exp();
                set(&[sigma, sigma * hy, hx]);
            }
            Self::ExpEuler => {
                let delta = eta(t + hy) - eta(t);
                set(&[(zero - delta).exp(), hy * delta.apply(MeanDecay), hx]);
            }
            Self::Ab2 => {
                let friction = zero - damping.rate(t);
                set(&[friction, now * hy, now * hx, then * hy, then * hx]);
            }
            Self::EtdAb2 => {
                let (start, end) = (eta(t), eta(t + hx));
                let keep = (start - end).exp();
                let earlier = before.map_or(zero, |plan| {
                    let [_, _, _, _, start, ..] = plan.weights;
                    then * hy * (start - end).exp()
                });
                set(&[keep, now * hy * keep, hx, earlier, start]);
            }
            Self::Tao | Self::Strang => {
                let drift = half * hx;
                let [start, middle, end] = [t, t + drift, t + hx].map(eta);
                let half_angle = (half * schedule.angle).apply(Sine);
                let bend = zero - half_angle * half_angle;
                let turn = half * schedule.angle.apply(Sine);
                let ratio = |a: W, b: W| (a - b).exp();
                if self == Self::Strang {
                    let (enter, leave) = (ratio(start, middle), ratio(middle, end));
                    let (h, back) = (drift, zero - turn);
                    set(&[enter, h, h, h, h, one, one, bend, turn, back, leave]);
                } else {
                    let k0 = half * hy;
                    let [k1, k2] = [middle, end].map(|eta| k0 * ratio(eta, start));
                    let [s1, s2] = [middle, end].map(|eta| ratio(start, eta));
                    let (turn, back) = (turn * start.exp(), zero - turn * ratio(zero, start));
                    set(&[one, drift, k0, k1, k2, s1, s2, bend, turn, back, s2]);
                }
            }
        }
        Plan {
            integrator: self,
            continues: before.is_some(),
            weights,
        }
    }
}

impl<W: Copy> Plan<W> {
    /// The same plan in another kind of number.
    pub fn map<V>(&self, f: impl FnMut(W) -> V) -> Plan<V> {
        Plan {
            integrator: self.integrator,
            continues: self.continues,
            weights: self.weights.map(f),
        }
    }

    /// Moves the positions and momenta one step, in place.
    ///
    /// `work` is five more clouds, which carry the two-step methods' rates from one step to the
    /// next. A state that is not finite is an error on a backend whose values can be read for free.
    pub fn step<B: Forces<Weight: From<W>>, E: Element>(
        &self,
        on: &mut B,
        oracle: &mut impl Oracle<B, E>,
        shape: Shape,
        [x, y]: [&mut Cloud<B, E>; 2],
        work: [&mut Cloud<B, E>; 5],
    ) -> Result<(), B::Error> {
        let step = Step {
            on,
            oracle,
            shape,
            plan: self.map(B::Weight::from),
        };
        match self.integrator {
            Integrator::Ab2 => step.adams_bashforth([x, y], work),
            Integrator::Tao | Integrator::Strang => step.split([x, y], work),
            _ => step.euler([x, y], work),
        }?;
        require::<B, E>(x, E::finite, Error::NotFinite)?;
        Ok(require::<B, E>(y, E::finite, Error::NotFinite)?)
    }
}

struct Step<'a, B: Forces, O> {
    on: &'a mut B,
    oracle: &'a mut O,
    shape: Shape,
    plan: Plan<B::Weight>,
}

impl<B: Forces, O> Step<'_, B, O> {
    fn euler<E: Element>(
        self,
        [x, y]: [&mut Cloud<B, E>; 2],
        [g, f, g_before, ..]: [&mut Cloud<B, E>; 5],
    ) -> Result<(), B::Error>
    where
        O: Oracle<B, E>,
    {
        let (on, shape, plan, one) = (self.on, self.shape, self.plan, 1.0.into());
        let [keep, kick, drift, kick_before, ..] = plan.weights;
        let remembers = plan.integrator == Integrator::EtdAb2;
        let staggered = remembers || plan.integrator == Integrator::PresympEuler;

        let velocity = (!staggered).then_some(&mut *f);
        self.oracle.forces(on, [x, y], g, velocity)?;
        let kicks = [(kick, &*g), (kick_before, &*g_before)];
        let kicks = terms(&kicks, remembers && plan.continues);
        on.combine::<E>(shape, y, Some(keep), kicks)?;
        if staggered {
            self.oracle.velocity(on, y, f)?;
        }
        if remembers {
            on.combine::<E>(shape, g_before, None, &[(one, g)])?;
        }
        on.combine::<E>(shape, x, Some(one), &[(drift, f)])
    }

    fn adams_bashforth<E: Element>(
        self,
        [x, y]: [&mut Cloud<B, E>; 2],
        [g, f, g_before, f_before, _]: [&mut Cloud<B, E>; 5],
    ) -> Result<(), B::Error>
    where
        O: Oracle<B, E>,
    {
        let (on, shape, plan, one) = (self.on, self.shape, self.plan, 1.0.into());
        let [friction, kick, drift, kick_before, drift_before, ..] = plan.weights;

        self.oracle.forces(on, [x, y], g, Some(f))?;
        on.combine::<E>(shape, g, Some(one), &[(friction, y)])?;
        for (state, [now, then], rate, before) in [
            (y, [kick, kick_before], g, g_before),
            (x, [drift, drift_before], f, f_before),
        ] {
            let rates = [(now, &*rate), (then, &*before)];
            on.combine::<E>(shape, state, Some(one), terms(&rates, plan.continues))?;
            on.combine::<E>(shape, before, None, &[(one, rate)])?;
        }
        Ok(())
    }

    /// `A B C B A` on the state and a twin. `A` evaluates at the state's positions and the twin's
    /// momenta and moves the other two, `B` does the reverse, and `C` turns the gap between them.
    /// Momenta are held in the scale that they have at the start.
    fn split<E: Element>(
        self,
        [x, y]: [&mut Cloud<B, E>; 2],
        [g, f, twin_x, twin_y, seen]: [&mut Cloud<B, E>; 5],
    ) -> Result<(), B::Error>
    where
        O: Oracle<B, E>,
    {
        let (on, shape, oracle) = (self.on, self.shape, self.oracle);
        let [one, minus_one] = [1.0, -1.0].map(B::Weight::from);
        let [enter, drift, k0, k1, k2, s1, s2, bend, turn, back, leave] = self.plan.weights;

        on.combine::<E>(shape, twin_y, None, &[(enter, y)])?;
        oracle.forces(on, [x, twin_y], g, Some(f))?;
        on.combine::<E>(shape, y, None, &[(one, twin_y), (k0, g)])?;
        on.combine::<E>(shape, twin_x, None, &[(one, x), (drift, f)])?;
        for turns in [true, false] {
            on.combine::<E>(shape, seen, None, &[(s1, y)])?;
            oracle.forces(on, [twin_x, seen], g, Some(f))?;
            on.combine::<E>(shape, x, Some(one), &[(drift, f)])?;
            on.combine::<E>(shape, twin_y, Some(one), &[(k1, g)])?;
            if !turns {
                break;
            }
            on.combine::<E>(shape, f, None, &[(one, x), (minus_one, twin_x)])?;
            on.combine::<E>(shape, g, None, &[(one, y), (minus_one, twin_y)])?;
            for (state, twin, shift) in [
                (&mut *x, &mut *twin_x, [(bend, &*f), (turn, &*g)]),
                (&mut *y, &mut *twin_y, [(bend, &*g), (back, &*f)]),
            ] {
                on.combine::<E>(shape, seen, None, &shift)?;
                on.combine::<E>(shape, state, Some(one), &[(one, seen)])?;
                on.combine::<E>(shape, twin, Some(one), &[(minus_one, seen)])?;
            }
        }
        on.combine::<E>(shape, seen, None, &[(s2, twin_y)])?;
        oracle.forces(on, [x, seen], g, None)?;
        on.combine::<E>(shape, y, Some(one), &[(k2, g)])?;
        on.combine::<E>(shape, y, Some(leave), &[])
    }
}

/// This step's term, and that of the step before if there was one.
fn terms<T>(both: &[T; 2], continues: bool) -> &[T] {
    if continues { both } else { &both[..1] }
}
