//! The fused adjoint of the interaction in hard regimes, and a whole generative flow with its loss.

use crate::check::{Program, Recording, assert_close, cast, check, normals};
use crate::operators::{Step, step_inputs};
use wasserflow::Cpu;
use wasserflow::core::{Kernel, Shape};
use wasserflow::flow::{Layer, Network};
use wasserflow::tape::{Calculus, Rectify, Surprise, Tape, Var};

/// Several tiles with a ragged last one, and more coordinates than a kernel takes at a time.
pub fn interaction_across_tiles<D: Calculus>(device: impl Fn() -> D) {
    for (rows, dim, step) in [(49, 65, 8.0_f64), (97, 33, 4.0), (430, 3, 0.05)] {
        let shape = Shape { rows, dim };
        let mut inputs = step_inputs(3, shape);
        inputs[1..3]
            .iter_mut()
            .flatten()
            .for_each(|x| *x /= 4.0 * step.max(1.0));
        check(device(), &Step(shape, Kernel::Joint, step), &inputs);
    }
}

/// Own weights that underflow, a cloud far from zero, and two far modes under a narrow kernel.
pub fn interaction_in_hard_regimes<D: Calculus>(device: impl Fn() -> D) {
    let shape = Shape { rows: 70, dim: 3 };
    for (spread, offsets, lambda, step, tolerance) in [
        (8.0, [0.0, 0.0], 32.0, 0.25, 1e-3),
        (1.0, [4096.0, 4096.0], 0.5, 0.25, 1e-4),
        (1.0 / 16.0, [-8.0, 8.0], 0.5, 1.0 / 1024.0, 1e-4),
    ] {
        let step = Step(shape, Kernel::Joint, step);
        let cloud = (normals(1, 210).into_iter().enumerate())
            .map(|(at, x)| spread * x + offsets[at / 3 % 2]);
        let cloud = cast::<f32, f64>(&cast(&cloud.collect::<Vec<_>>()));
        let inputs = [cloud, vec![0.0; 210], vec![lambda; 3], vec![0.0; 3]];
        let own = crate::check::values(&step, &inputs).swap_remove(1);
        assert_eq!(own.iter().any(|&own| own < 1e-30), lambda > 1.0);

        // The forward rule shares no code with the adjoint, and differences check both.
        let w = [normals(2, 210), normals(3, 70), normals(4, 210)];
        let mut exact = Recording::new(Cpu::<f64>::default(), &step, &inputs);
        let pulled = exact.pull(&w);
        let v = inputs.each_ref().map(|x| normals(5, x.len()));
        let dot = |a: &[Vec<f64>], b: &[Vec<f64>]| {
            [a.concat().iter().zip(b.concat()).map(|(a, b)| a * b).sum()]
        };
        assert_close(
            "⟨v, Jᵀw⟩",
            &dot(&v, &pulled),
            &dot(&exact.push(&v), &w),
            1e-8,
        );
        let actual = Recording::new(device(), &step, &inputs).pull(&w);
        assert_close(&format!("{offsets:?}"), &actual[0], &pulled[0], tolerance);
    }
}

#[test]
fn the_interaction_has_the_same_gradient_on_any_threads_in_memory_that_grows_with_its_rows() {
    let shape = Shape { rows: 1500, dim: 5 };
    let (step, inputs) = (Step(shape, Kernel::Joint, 0.25), step_inputs(0, shape));
    let w = [normals(1, 7500), normals(2, 1500), normals(3, 7500)];
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(|| {
            let mut recording = Recording::new(Cpu::<f32>::default(), &step, &inputs);
            let pulled = recording.pull(&w);
            assert!(recording.tape.allocated() < 60 * 7500);
            pulled
        })
    });
    assert!(one == three);
}

/// Parameters and a cohort, to the flow's particles and to the functions of an autoencoder.
#[derive(Debug)]
struct Generative(Network, Shape);

impl Program for Generative {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let particles = self
            .0
            .push(tape, inputs[0], inputs[1], self.1.rows)
            .unwrap()
            .particles;
        let rectified = tape.activate(Rectify, particles).unwrap();
        let [surprise] = tape.apply(Surprise, [particles, rectified], []).unwrap();
        vec![particles.var, surprise.var]
    }
}

pub fn a_generative_flow_and_its_loss<D: Calculus>(device: impl Fn() -> D) {
    let shape = Shape { rows: 53, dim: 3 };
    let layer = |by_coordinate| Layer {
        lambda: vec![1.0, 0.0, 0.5],
        beta: 3.0,
        by_coordinate,
        origin: vec![0.0, 1.0, 0.25],
    };
    for layer in [None, Some(layer(false)), Some(layer(true))] {
        let network = Network {
            dim: 3,
            width: 5,
            layers: 3,
            layer,
        };
        let parameters = normals(7, network.parameter_count())
            .iter()
            .map(|x| x / 2.0)
            .collect();
        check(
            device(),
            &Generative(network, shape),
            &[parameters, normals(9, 159)],
        );
    }
}
