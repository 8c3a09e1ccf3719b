//! Compares a tape's derivatives with central differences of a plain `f64` run.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use std::borrow::Borrow;
use wasserflow::Cpu;
use wasserflow::core::Element;
use wasserflow::core::number::Format;
use wasserflow::tape::{Calculus, Tape, Var};

/// Arrays to arrays, on any tape.
pub trait Program {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var>;
}

/// Standard normals that `f32` holds exactly.
pub fn normals(seed: u64, count: usize) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let normal = |_| f64::from(rng.sample::<f32, _>(StandardNormal));
    (0..count).map(normal).collect()
}

/// Seeded sizes, each in `1..=limit`.
pub fn sizes<const N: usize>(seed: u64, limits: [usize; N]) -> [usize; N] {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    limits.map(|limit| rng.random_range(1..=limit))
}

pub fn cast<A: Element, B: Element>(values: &[A]) -> Vec<B> {
    values.iter().map(|x| x.to()).collect()
}

fn dot(a: &[Vec<f64>], b: &[Vec<f64>]) -> f64 {
    let pairs = a.iter().flatten().zip(b.iter().flatten());
    pairs.map(|(a, b)| a * b).sum()
}

/// Each error must be within `tolerance` of the largest exact entry, or of one. NaN fails.
#[track_caller]
pub fn assert_close(what: &str, actual: &[f64], exact: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), exact.len(), "{what}");
    let scale = exact.iter().fold(1.0, |scale: f64, x| scale.max(x.abs()));
    for (at, (actual, exact)) in actual.iter().zip(exact).enumerate() {
        let error = (actual - exact).abs() / scale;
        assert!(error <= tolerance, "{what}[{at}] is {actual}, not {exact}");
    }
}

#[test]
#[should_panic(expected = "x[1]")]
fn the_comparison_fails_on_nan() {
    assert_close("x", &[0.0, f64::NAN], &[0.0, 0.0], 1.0);
}

/// The values of a program on constants, which involve no derivative code.
pub fn values(program: &impl Program, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let mut tape = Tape::new(Cpu::<f64>::default());
    let inputs: Vec<_> = inputs.iter().map(|x| tape.constant(x).unwrap()).collect();
    let outputs = program.run(&mut tape, &inputs);
    outputs.iter().map(|&y| tape.read(y).unwrap()).collect()
}

/// A program recorded on a device.
pub struct Recording<D: Calculus> {
    pub tape: Tape<'static, D>,
    inputs: Vec<Var>,
    pub outputs: Vec<Var>,
}

impl<D: Calculus> Recording<D> {
    pub fn new(device: D, program: &impl Program, inputs: &[Vec<f64>]) -> Self {
        let mut tape = Tape::new(device);
        let input = |x: &Vec<f64>| tape.input(&cast(x)).unwrap();
        let inputs: Vec<_> = inputs.iter().map(input).collect();
        let outputs = program.run(&mut tape, &inputs);
        Self {
            tape,
            inputs,
            outputs,
        }
    }

    pub fn push(&mut self, tangents: &[Vec<f64>]) -> Vec<Vec<f64>> {
        self.sweep(true, tangents)
    }

    pub fn pull(&mut self, adjoints: &[Vec<f64>]) -> Vec<Vec<f64>> {
        self.sweep(false, adjoints)
    }

    fn sweep(&mut self, forward: bool, seeds: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let Self {
            tape,
            inputs,
            outputs,
        } = self;
        let (from, to) = if forward {
            (inputs, outputs)
        } else {
            (outputs, inputs)
        };
        let upload = |seed: &Vec<f64>| tape.device().upload::<D::Real>(&cast(seed)).unwrap();
        let arrays: Vec<_> = seeds.iter().map(upload).collect();
        let seeds: Vec<_> = from
            .iter()
            .zip(&arrays)
            .map(|(&var, seed)| (var, seed.borrow()))
            .collect();
        if forward {
            tape.push(&seeds)
        } else {
            tape.pull(&seeds)
        }
        .unwrap();
        to.iter()
            .map(|&var| cast(&tape.read_derivative(var).unwrap()))
            .collect()
    }
}

/// Checks the values, then for a random `v` in each input in turn and one random `w`: `Jv` against
/// differences, and `⟨Jv, w⟩ = ⟨v, Jᵀw⟩`.
#[track_caller]
pub fn check<D: Calculus>(
    device: D,
    program: &(impl Program + std::fmt::Debug),
    inputs: &[Vec<f64>],
) {
    const STEP: f64 = 1e-6;
    let (against_differences, against_transpose) = match D::Real::FORMAT {
        Format::F64 => (1e-7, 1e-12),
        _ => (1e-4, 1e-4),
    };
    let inputs: Vec<Vec<f64>> = inputs.iter().map(|x| cast::<f32, f64>(&cast(x))).collect();
    let mut recording = Recording::new(device, program, &inputs);
    let exact = values(program, &inputs);
    for (&y, exact) in recording.outputs.iter().zip(&exact) {
        let actual = cast(&recording.tape.read(y).unwrap());
        assert_close(
            &format!("{program:?}: value"),
            &actual,
            exact,
            against_differences,
        );
    }
    let w: Vec<_> = (100..)
        .zip(&exact)
        .map(|(seed, y)| normals(seed, y.len()))
        .collect();
    let pulled = recording.pull(&w);

    for n in 0..inputs.len() {
        let mut v: Vec<_> = inputs.iter().map(|x| vec![0.0; x.len()]).collect();
        v[n] = normals(200 + n as u64, inputs[n].len());
        let [ahead, behind] = [STEP, -STEP].map(|step| {
            let mut moved = inputs.clone();
            moved[n]
                .iter_mut()
                .zip(&v[n])
                .for_each(|(x, v)| *x += step * v);
            values(program, &moved)
        });
        let (pushed, what) = (recording.push(&v), format!("{program:?}, input {n}"));
        for ((pushed, ahead), behind) in pushed.iter().zip(ahead).zip(behind) {
            let slope = |(a, b): (&f64, f64)| (a - b) / (2.0 * STEP);
            let slopes: Vec<_> = ahead.iter().zip(behind).map(slope).collect();
            assert_close(&format!("{what}: Jv"), pushed, &slopes, against_differences);
        }
        // Against a random vector, an inner product is of the size of the other's norm.
        let scale = 1.0 + dot(&pushed, &pushed).sqrt() + dot(&pulled[n..=n], &pulled[n..=n]).sqrt();
        let [left, right] = [dot(&pushed, &w), dot(&v, &pulled)].map(|side| [side / scale]);
        assert_close(
            &format!("{what}: ⟨v, Jᵀw⟩"),
            &right,
            &left,
            against_transpose,
        );
    }
    assert_eq!(recording.pull(&w), pulled, "a replay gives the same bits");
}
