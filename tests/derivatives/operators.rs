//! The core's operators, run unchanged on a tape.

use crate::check::{Program, Recording, assert_close, check, normals, sizes};
use wasserflow::Cpu;
use wasserflow::core::Coefficient::PerColumn;
use wasserflow::core::attention::{Attention, Score};
use wasserflow::core::rwpo::Work;
use wasserflow::core::score::{Activation, Network, Trace, Triple, euler, rk4};
use wasserflow::core::shrinkage::shrink;
use wasserflow::core::{Element, Kernel, Rwpo, Shape};
use wasserflow::tape::{Calculus, Tape, Var};

fn scaled(scale: f64, values: Vec<f64>) -> Vec<f64> {
    values.into_iter().map(|x| scale * x).collect()
}

/// A step with a velocity, a penalty and an origin for each coordinate, then a shrinkage.
#[derive(Debug)]
pub struct Step(pub Shape, pub Kernel, pub f64);

impl Program for Step {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let &Self(shape, kernel, step) = self;
        let layer = Rwpo {
            lambda: PerColumn(&inputs[2]),
            origin: PerColumn(&inputs[3]),
            kernel,
            ..Rwpo::new(D::Real::of(step), D::Real::of(0.0))
        };
        let [mut drifted, mut shift, mut bias, mut own, mut shrunk] = [Var::default(); 5];
        let work = Work {
            drifted: &mut drifted,
            shift: &mut shift,
            bias: &mut bias,
            own: &mut own,
        };
        let mut cloud = inputs[0];
        layer
            .step::<_, D::Real>(tape, shape, &mut cloud, Some(&inputs[1]), work)
            .unwrap();
        shrink::<_, D::Real>(tape, shape, &cloud, PerColumn(&inputs[2]), &mut shrunk).unwrap();
        vec![cloud, own, shrunk]
    }
}

pub fn step_inputs(seed: u64, Shape { rows, dim }: Shape) -> [Vec<f64>; 4] {
    let lambda = normals(seed + 2, dim)
        .iter()
        .map(|x| 0.2 + x.abs())
        .collect();
    [
        normals(seed, rows * dim),
        normals(seed + 1, rows * dim),
        lambda,
        normals(seed + 3, dim),
    ]
}

pub fn step_and_shrinkage<D: Calculus>(device: impl Fn() -> D) {
    for (seed, rows) in (0..).zip([1, 2, 31, 33, 127, 200]) {
        let [dim] = sizes(seed, [if rows < 100 { 7 } else { 2 }]);
        let shape = Shape { rows, dim };
        for kernel in [Kernel::Joint, Kernel::Coordinate] {
            check(
                device(),
                &Step(shape, kernel, 0.25),
                &step_inputs(seed, shape),
            );
        }
    }
}

/// Logits of -2,500 and below, where `exp` of anything uncentred overflows or vanishes.
pub fn far_particles_have_the_gradients_of_f64<D: Calculus>(device: impl Fn() -> D) {
    let shape = Shape { rows: 2, dim: 147 };
    let (step, inputs) = (
        Step(shape, Kernel::Joint, 1.0 / 32.0),
        step_inputs(5, shape),
    );
    let w = [normals(1, 294), normals(2, 2), normals(3, 294)];
    let exact = Recording::new(Cpu::<f64>::default(), &step, &inputs).pull(&w);
    let actual = Recording::new(device(), &step, &inputs).pull(&w);
    assert_close("gradient", &actual.concat(), &exact.concat(), 1e-5);
    check(device(), &step, &inputs);
}

/// Queries, keys, values and, if there is a fourth input, biases.
#[derive(Debug)]
struct Attend(Attention<f64>);

impl Program for Attend {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let Attention {
            batches,
            queries,
            keys,
            dim,
            value_dim,
            score,
            scale,
            causal,
        } = self.0;
        let (scale, mut out) = (D::Real::of(scale), Var::default());
        let attention = Attention {
            batches,
            queries,
            keys,
            dim,
            value_dim,
            score,
            scale,
            causal,
        };
        let qkv = [&inputs[0], &inputs[1], &inputs[2]];
        attention
            .apply::<_, D::Real>(tape, qkv, inputs.get(3), &mut out)
            .unwrap();
        vec![out]
    }
}

impl Attend {
    fn inputs(&self, seed: u64) -> Vec<Vec<f64>> {
        let Attention {
            batches,
            queries,
            keys,
            dim,
            value_dim,
            ..
        } = self.0;
        let counts = [queries * dim, keys * dim, keys * value_dim, keys];
        (4 * seed..)
            .zip(counts)
            .map(|(seed, count)| normals(seed, batches * count))
            .collect()
    }
}

pub fn attention<D: Calculus>(device: impl Fn() -> D) {
    let lengths = [
        [1, 1],
        [31, 33],
        [33, 31],
        [127, 129],
        [129, 5],
        [1, 40],
        [70, 600],
        [3, 4250],
    ];
    for (seed, [queries, keys]) in (0..).zip(lengths) {
        let [batches, dim, value_dim] = sizes(seed, [2, 9, 5]);
        for score in [Score::Dot, Score::Distance] {
            let causal = (seed % 2 == 0) == (score == Score::Dot);
            let scale = 0.25;
            let attend = Attend(Attention {
                batches,
                queries,
                keys,
                dim,
                value_dim,
                score,
                scale,
                causal,
            });
            let mut inputs = attend.inputs(seed);
            inputs[3][keys / 2] = f64::NEG_INFINITY;
            inputs.truncate(if seed % 3 == 0 { 3 } else { 4 });
            check(device(), &attend, &inputs);
        }
    }
}

pub fn one_key_or_none_gives_exact_gradients<D: Calculus>(device: impl Fn() -> D) {
    for score in [Score::Dot, Score::Distance] {
        let attend = Attend(Attention::square(1, 5, score, 1.0));
        let mut inputs: Vec<_> = attend
            .inputs(0)
            .into_iter()
            .map(|x| scaled(3.0, x))
            .collect();
        let (w, zeros) = (normals(7, 5), vec![0.0; 5]);
        let pull =
            |inputs: &[_]| Recording::new(device(), &attend, inputs).pull(std::slice::from_ref(&w));
        assert_eq!(pull(&inputs), [&zeros[..], &zeros, &w, &[0.0]]);
        inputs[3][0] = f64::NEG_INFINITY;
        assert_eq!(pull(&inputs), [&zeros[..], &zeros, &zeros, &[0.0]]);
    }
}

#[test]
fn attention_takes_memory_in_proportion_to_its_rows() {
    let attend = Attend(Attention::square(4250, 3, Score::Distance, 0.5));
    let inputs = attend.inputs(0);
    let mut recording = Recording::new(Cpu::<f32>::default(), &attend, &inputs);
    recording.pull(&inputs[..1]);
    recording.push(&inputs);
    assert!(recording.tape.allocated() < 400 * 4250);
}

/// A network's fields, then an Euler step and a Runge-Kutta step along it.
#[derive(Debug)]
pub struct Flow {
    pub shape: Shape,
    pub widths: Vec<usize>,
    pub activation: Activation,
    pub skip: bool,
}

impl Flow {
    fn network<'a>(&'a self, parameters: &'a Var) -> Network<'a, Var> {
        let (dim, activation, skip) = (self.shape.dim, self.activation, self.skip);
        Network {
            dim,
            widths: &self.widths,
            activation,
            skip,
            parameters,
        }
    }

    pub fn inputs(&self, seed: u64) -> [Vec<f64>; 4] {
        let (count, Shape { rows, dim }) =
            (self.network(&Var::default()).parameter_count(), self.shape);
        let parameters = scaled(0.5, normals(seed, count.unwrap()));
        [
            parameters,
            normals(seed + 1, rows * dim),
            normals(seed + 2, rows),
            normals(seed + 3, rows * dim),
        ]
    }
}

impl Program for Flow {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let (mut network, shape) = (self.network(&inputs[0]), self.shape);
        let from = Triple {
            position: inputs[1],
            log_density: inputs[2],
            score: inputs[3],
        };
        let [mut fields, mut same, mut middle, mut end] = [Triple::<Var>::default(); 4];
        let (mut slopes, span) = ([fields; 4], [0.5, 0.125].map(D::Real::of));
        for (score, out) in [(&from.score, &mut fields), (&from.position, &mut same)] {
            let state = [&from.position, score];
            tape.fields::<D::Real>(network, span[0], shape.rows, state, out.view_mut())
                .unwrap();
        }
        let (slope, to) = (slopes[0].view_mut(), middle.view_mut());
        euler::<_, D::Real>(tape, &mut network, span, shape, from.view(), slope, to).unwrap();
        let (slopes, to) = (slopes.each_mut().map(Triple::view_mut), end.view_mut());
        rk4::<_, D::Real>(tape, &mut network, span, shape, middle.view(), slopes, to).unwrap();
        let parts = |of: Triple<Var>| [of.position, of.log_density, of.score];
        [fields, same, end].into_iter().flat_map(parts).collect()
    }
}

pub fn trace_and_steps<D: Calculus>(device: impl Fn() -> D) {
    let activations = [Activation::Tanh, Activation::Softplus, Activation::Silu];
    for (seed, depth) in (0..).zip([1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4]) {
        let [rows, dim] = sizes(seed, [20, 4]);
        let flow = Flow {
            shape: Shape {
                rows: if seed == 0 { 131 } else { rows },
                dim,
            },
            widths: sizes(!seed, [9; 4])[..depth].to_vec(),
            activation: activations[seed as usize % 3],
            skip: seed % 2 == 0,
        };
        check(device(), &flow, &flow.inputs(seed));
    }
}
