//! Accelerated attention, and its steps with learned scalars.

use crate::check::{Program, cast, check, normals};
use std::borrow::Borrow;
use wasserflow::core::Error;
use wasserflow::core::symp::{Damping, Divisor, Forces, Integrator, Schedule, System, Tokens};
use wasserflow::device::DeviceError;
use wasserflow::tape::{Calculus, Tape, Var, Weight};

fn draw(lengths: &[usize]) -> Vec<Vec<f64>> {
    let small = |(seed, &length)| normals(seed, length).iter().map(|x| 0.4 * x).collect();
    (0..).zip(lengths).map(small).collect()
}

/// All three attentions on `[q, k, v, kappa]`, and again with one variable in every role.
#[derive(Debug)]
struct Attentions(Tokens);

impl Program for Attentions {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let (&Self(tokens), [q, k, v, kappa]) = (self, inputs) else {
            unreachable!()
        };
        let outputs = [[q, k, v], [q; 3]].map(|qkv| {
            let [mut force, mut mass, mut linear, mut heads, mut unused] = Default::default();
            tape.softmax_force::<f32>(tokens, qkv, kappa, None, &mut force, &mut mass)
                .unwrap();
            tape.linear_attention::<f32>(tokens, Divisor::Count, qkv, None, &mut linear)
                .unwrap();
            tape.attend_heads::<f32>(tokens, 2, qkv, &mut heads, &mut unused)
                .unwrap();
            [force, mass, linear, heads]
        });
        outputs.concat()
    }
}

pub fn attentions<D: Calculus>(device: impl Fn() -> D) {
    for tokens in [Tokens::causal(2, 37, 6), Tokens::unmasked(1, 5, 4)] {
        let rows = tokens.batches * tokens.rows;
        let size = rows * tokens.dim;
        check(
            device(),
            &Attentions(tokens),
            &draw(&[size, size, size, rows]),
        );
    }

    // A cache is brought up to date, and takes no part in derivatives.
    let (mut tape, mut out) = (Tape::new(device()), Var::default());
    let (x, first) = (
        tape.input(&cast(&[2.0])).unwrap(),
        tape.constant(&cast(&[1.0])).unwrap(),
    );
    let (tokens, mut state) = (
        Tokens {
            past: 1,
            ..Tokens::causal(1, 1, 1)
        },
        first,
    );
    tape.linear_attention::<f32>(tokens, Divisor::Count, [&x; 3], Some(&mut state), &mut out)
        .unwrap();
    let values = [first, state, out].map(|var| tape.read(var).unwrap()[0]);
    assert_eq!(cast::<_, f64>(&values), [1.0, 5.0, 5.0]);
    let one = tape.device().upload::<D::Real>(&cast(&[1.0])).unwrap();
    let outcome = tape.pull(&[(out, one.borrow())]);
    assert!(matches!(outcome, Err(DeviceError::Refused(Error::Cached))));
}

/// Two steps from `[x, y, a, b, u, scalars]`. The second has a clock of its own, which is known.
#[derive(Debug)]
struct Steps(Integrator, bool);

const TOKENS: Tokens = Tokens::causal(1, 4, 3);

impl Program for Steps {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let [mut x, mut y, ref score, ref mobility, ref value, scalars] = *inputs else {
            unreachable!()
        };
        let system = match self.1 {
            true => System::Softmax {
                score,
                mobility,
                value,
            },
            false => System::Linear {
                score,
                potential: value,
                divisor: Divisor::Count,
            },
        };
        let (mut clouds, mut columns, mut work): ([Var; 3], [Var; 2], [Var; 5]) =
            Default::default();
        let mut oracle = system.oracle(TOKENS, clouds.each_mut(), columns.each_mut());
        let (learned, mut before) = (|n| Weight::Learned(scalars.matrix(1, 1).at(n)), None);
        for time in [1.0, 1.25] {
            let schedule = Schedule {
                time: Weight::Known(time),
                position_step: learned(0),
                momentum_step: learned(1),
                damping: Damping {
                    log: learned(2),
                    linear: learned(3),
                },
                retention: learned(4),
                angle: learned(5),
            };
            let plan = tape.plan(self.0, schedule, before.as_ref()).unwrap();
            let shape = TOKENS.shape().unwrap();
            plan.step::<_, f32>(tape, &mut oracle, shape, [&mut x, &mut y], work.each_mut())
                .unwrap();
            before = Some(plan);
        }
        vec![x, y]
    }
}

pub fn steps_with_learned_scalars<D: Calculus>(device: impl Fn() -> D) {
    let mut inputs = draw(&[12, 12, 9, 9, 9]);
    inputs.push(vec![0.2, 0.15, 2.5, 0.3, 0.8, 0.4]);
    for (n, integrator) in Integrator::ALL.into_iter().enumerate() {
        check(device(), &Steps(integrator, n % 2 == 0), &inputs);
    }

    let mut tape = Tape::new(device());
    let step = tape.input(&cast(&[0.25])).unwrap();
    let Ok(Weight::Learned(time)) = tape.advance(1.0.into(), Weight::Learned(step.matrix(1, 1)))
    else {
        panic!("the clock is on the tape")
    };
    let total = tape
        .sum(1, 1, &[time.times(step.matrix(1, 1))])
        .unwrap()
        .var;
    let one = tape.device().upload::<D::Real>(&cast(&[1.0])).unwrap();
    tape.pull(&[(total, one.borrow())]).unwrap();
    assert_eq!(cast::<_, f64>(&tape.read_derivative(step).unwrap()), [1.25]);
}
