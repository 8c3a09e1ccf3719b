//! Runs the primitives and the steps on any device, from and to `f64`.

use super::oracle::{self, Results};
use crate::cases::{cast, normals, rounded};
use crate::tolerance::assert_within;
use std::borrow::{Borrow, BorrowMut};
use wasserflow::core::symp::{
    Adjoints, Divisor, Forces, Integrator, Oracle, Schedule, System, Tokens,
};
use wasserflow::core::{Backend, Element, Shape};
use wasserflow::device::{Device, DeviceError};

/// A device that moves tokens.
pub trait Mover: Device + Forces<Weight = <Self as Backend>::Real> {
    fn put<E: Element>(&mut self, values: &[f64]) -> Self::Array<E> {
        self.upload(&cast(values)).unwrap()
    }

    /// An array for a result, which must overwrite all of it.
    fn blank<E: Element>(&mut self, length: usize) -> Self::Array<E> {
        self.put(&vec![f64::NAN; length])
    }

    fn get<E: Element>(&mut self, array: &Self::Array<E>) -> Vec<f64> {
        cast(&self.read::<E>(array.borrow()).unwrap())
    }
}

impl<D: Device + Forces<Weight = <D as Backend>::Real>> Mover for D {}

pub fn lend<B: ?Sized, A: Borrow<B>, const N: usize>(arrays: &[A; N]) -> [&B; N] {
    arrays.each_ref().map(Borrow::borrow)
}

pub fn lend_mut<B: ?Sized, A: BorrowMut<B>, const N: usize>(arrays: &mut [A; N]) -> [&mut B; N] {
    arrays.each_mut().map(BorrowMut::borrow_mut)
}

#[track_caller]
pub fn done(outcome: Result<(), impl Into<DeviceError>>) {
    outcome.map_err(Into::into).unwrap();
}

/// The tolerance of format `E`, in units of the largest exact entry if that is above one.
#[track_caller]
pub fn assert_near<E: Element>(actual: &[f64], exact: &[f64]) {
    let scale = exact.iter().fold(1.0, |scale: f64, x| scale.max(x.abs()));
    let scaled = |x: &[f64]| x.iter().map(|x| x / scale).collect::<Vec<_>>();
    assert_within::<E>(1.0, &cast(&scaled(actual)), &scaled(exact));
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Force,
    Linear(Divisor),
    Heads(usize),
}

/// The inputs of an attention, and the adjoints of its outputs.
#[derive(Clone, Debug)]
pub struct Problem {
    pub kind: Kind,
    pub tokens: Tokens,
    pub qkv: [Vec<f64>; 3],
    pub out_bar: Vec<f64>,
    pub kappa: Vec<f64>,
    pub log_mass_bar: Vec<f64>,
}

impl Problem {
    /// Scores of about unit size, from numbers that `f16` holds.
    pub fn random(kind: Kind, tokens: Tokens, seed: u64) -> Self {
        let rows = tokens.batches * tokens.rows;
        let scale = match kind {
            Kind::Heads(_) => 1.0,
            _ => (tokens.dim as f64).powf(-0.25) * 0.8,
        };
        let draw = |n: u64, count: usize, scale: f64| {
            let values: Vec<_> = normals(seed ^ n, count).iter().map(|x| scale * x).collect();
            rounded::<wasserflow::core::f16>(&values)
        };
        Self {
            kind,
            tokens,
            qkv: [0, 1, 2].map(|n| draw(n, rows * tokens.dim, scale)),
            out_bar: draw(3, rows * tokens.dim, scale),
            kappa: draw(4, rows, 1.0),
            log_mass_bar: draw(5, rows, 1.0),
        }
    }

    pub fn exact(&self) -> Results {
        let [q, k, v] = &self.qkv;
        let clouds = [q, k, v, &self.out_bar].map(Vec::as_slice);
        match self.kind {
            Kind::Force => oracle::force(self.tokens, clouds, &self.kappa, &self.log_mass_bar),
            Kind::Linear(divisor) => oracle::linear(self.tokens, divisor, clouds),
            Kind::Heads(heads) => oracle::heads(self.tokens, heads, clouds),
        }
    }

    /// The outputs. `cache` is the log masses of the past, or the state, which is brought up to date.
    pub fn attend<D: Mover, E: Element>(
        &self,
        on: &mut D,
        cache: &mut Vec<f64>,
    ) -> Result<Results, DeviceError> {
        let (tokens, rows) = (self.tokens, self.qkv[0].len() / self.tokens.dim.max(1));
        let (qkv, mut out) = (
            self.qkv.each_ref().map(|x| on.put::<E>(x)),
            on.blank::<E>(self.qkv[0].len()),
        );
        let mut held = (!cache.is_empty()).then(|| on.put::<D::Real>(cache));
        let masses = match self.kind {
            Kind::Force => rows,
            Kind::Linear(_) => 0,
            Kind::Heads(heads) => rows * heads,
        };
        let (kappa, mut l) = (
            on.put::<D::Real>(&self.kappa),
            on.blank::<D::Real>(masses.max(1)),
        );
        let (qkv, to) = (lend(&qkv), out.borrow_mut());
        match self.kind {
            Kind::Force => {
                let earlier = held.as_ref().map(Borrow::borrow);
                on.softmax_force::<E>(tokens, qkv, kappa.borrow(), earlier, to, l.borrow_mut())
            }
            Kind::Linear(divisor) => on.linear_attention::<E>(
                tokens,
                divisor,
                qkv,
                held.as_mut().map(BorrowMut::borrow_mut),
                to,
            ),
            Kind::Heads(heads) => on.attend_heads::<E>(tokens, heads, qkv, to, l.borrow_mut()),
        }
        .map_err(Into::into)?;
        *cache = held
            .map(|held| on.get::<D::Real>(&held))
            .unwrap_or_default();
        let log_mass = on.get::<D::Real>(&l)[..masses].to_vec();
        Ok(Results {
            out: on.get::<E>(&out),
            log_mass,
            ..Results::default()
        })
    }

    pub fn forward<D: Mover, E: Element>(&self, on: &mut D) -> Results {
        self.attend::<D, E>(on, &mut Vec::new()).unwrap()
    }

    /// The outputs and the adjoints.
    pub fn both_ways<D: Mover + Adjoints, E: Element>(&self, on: &mut D) -> Results {
        let (tokens, mut results) = (self.tokens, self.forward::<D, E>(on));
        let (qkv, size) = (
            self.qkv.each_ref().map(|x| on.put::<E>(x)),
            self.out_bar.len(),
        );
        let outs = [&results.out, &self.out_bar].map(|x| on.put::<E>(x));
        let mut bars = [(); 3].map(|_| on.blank::<E>(size));
        let (qkv, outs, to) = (lend(&qkv), lend(&outs), lend_mut(&mut bars));
        match self.kind {
            Kind::Force => {
                let columns = [&self.kappa, &results.log_mass, &self.log_mass_bar]
                    .map(|x| on.put::<D::Real>(x));
                let ([kappa, l, l_bar], mut bar) =
                    (lend(&columns), on.blank::<D::Real>(self.kappa.len()));
                done(on.pull_softmax_force::<E>(
                    tokens,
                    qkv,
                    kappa,
                    l,
                    (outs[1], l_bar),
                    to,
                    bar.borrow_mut(),
                ));
                results.kappa_bar = on.get::<D::Real>(&bar);
            }
            Kind::Linear(divisor) => {
                done(on.pull_linear_attention::<E>(tokens, divisor, qkv, outs[1], to))
            }
            Kind::Heads(heads) => {
                let l = on.put::<D::Real>(&results.log_mass);
                done(on.pull_heads::<E>(tokens, heads, qkv, outs, l.borrow(), to));
            }
        }
        results.bars = bars.each_ref().map(|bar| on.get::<E>(bar));
        results
    }
}

/// A [`System`] on the host: `[A, B, U]`, or `[A, V]` and a divisor.
#[derive(Clone)]
pub struct Model {
    pub tokens: Tokens,
    pub matrices: Vec<Vec<f64>>,
    pub divisor: Divisor,
    /// The oracle sees `LN(X + look_ahead Y)`, and momenta are normalised after a step. An empty
    /// gain leaves its norm out.
    pub look_ahead: f64,
    pub gains: [Vec<f64>; 2],
}

/// Positions and momenta.
pub type State = [Vec<f64>; 2];

fn normalise(x: Vec<f64>, gain: &[f64]) -> Vec<f64> {
    let normalised = x.chunks(gain.len().max(1)).flat_map(|row| {
        let mean = row.iter().sum::<f64>() / row.len() as f64;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
        row.iter()
            .zip(gain)
            .map(move |(x, gain)| gain * (x - mean) / (variance + 1e-5).sqrt())
    });
    if gain.is_empty() {
        x.clone()
    } else {
        normalised.collect()
    }
}

/// An oracle behind a model's look-ahead and norm.
struct Layer<'a, O>(&'a Model, O);

impl<D: Mover, E: Element, O: Oracle<D, E>> Oracle<D, E> for Layer<'_, O> {
    fn forces(
        &mut self,
        on: &mut D,
        state: [&D::Buffer<E>; 2],
        force: &mut D::Buffer<E>,
        velocity: Option<&mut D::Buffer<E>>,
    ) -> Result<(), D::Error> {
        let [x, y] = state.map(|x| cast::<E, f64>(&on.read(x).unwrap()));
        let ahead = x
            .iter()
            .zip(y)
            .map(|(x, y)| x + self.0.look_ahead * y)
            .collect();
        let seen = on.put::<E>(&normalise(ahead, &self.0.gains[0]));
        self.1
            .forces(on, [seen.borrow(), state[1]], force, velocity)
    }

    fn velocity(
        &mut self,
        on: &mut D,
        y: &D::Buffer<E>,
        out: &mut D::Buffer<E>,
    ) -> Result<(), D::Error> {
        self.1.velocity(on, y, out)
    }
}

/// Binds `$oracle` to a model's oracle, with storage `E`.
macro_rules! oracle {
    ($oracle:ident, $model:expr, $on:expr) => {
        let Shape { rows, dim } = $model.tokens.shape().unwrap();
        let matrices: Vec<_> = $model
            .matrices
            .iter()
            .map(|m| $on.put::<D::Real>(m))
            .collect();
        let system = match matrices.iter().map(Borrow::borrow).collect::<Vec<_>>()[..] {
            [score, mobility, value] => System::Softmax {
                score,
                mobility,
                value,
            },
            [score, potential] => System::Linear {
                score,
                potential,
                divisor: $model.divisor,
            },
            _ => unreachable!(),
        };
        let mut clouds = [(); 3].map(|_| $on.blank::<E>(rows * dim));
        let mut columns = [(); 2].map(|_| $on.blank::<D::Real>(rows));
        let inner = system.oracle($model.tokens, lend_mut(&mut clouds), lend_mut(&mut columns));
        let $oracle = &mut Layer($model, inner);
    };
}

impl Model {
    pub fn new(tokens: Tokens, matrices: Vec<Vec<f64>>) -> Self {
        Self {
            tokens,
            matrices,
            divisor: Divisor::Count,
            look_ahead: 0.0,
            gains: State::default(),
        }
    }

    /// `F` and `G`.
    pub fn forces<D: Mover, E: Element>(&self, on: &mut D, state: &State) -> State {
        oracle!(oracle, self, on);
        let mut rates = state.each_ref().map(|x| on.blank::<E>(x.len()));
        let (state, [f, g]) = (
            state.each_ref().map(|x| on.put::<E>(x)),
            lend_mut(&mut rates),
        );
        done(oracle.forces(on, lend(&state), g, Some(f)));
        rates.each_ref().map(|x| on.get::<E>(x))
    }

    /// The state after each of some steps.
    pub fn run<D: Mover, E: Element>(
        &self,
        on: &mut D,
        integrator: Integrator,
        mut schedule: Schedule<f64>,
        steps: usize,
        state: &State,
    ) -> Vec<State> {
        oracle!(oracle, self, on);
        let (shape, mut before) = (self.tokens.shape().unwrap(), None);
        let mut work = [(); 5].map(|_| on.blank::<E>(state[0].len()));
        let step = |state: &mut State, _| {
            let mut arrays = state.each_ref().map(|x| on.put::<E>(x));
            let plan = integrator.plan(schedule.map(D::Real::of), before.as_ref());
            done(plan.step::<D, E>(
                on,
                oracle,
                shape,
                lend_mut(&mut arrays),
                lend_mut(&mut work),
            ));
            (before, schedule.time) = (Some(plan), schedule.time + schedule.position_step);
            let [x, y] = arrays.each_ref().map(|x| on.get::<E>(x));
            *state = [x, normalise(y, &self.gains[1])];
            Some(state.clone())
        };
        (0..steps).scan(state.clone(), step).collect()
    }
}
