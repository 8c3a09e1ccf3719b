//! Memory, threads and misuse.

use crate::check::{Program, Recording, cast, normals};
use crate::operators::{Step, step_inputs};
use wasserflow::Cpu;
use wasserflow::core::{Element, Kernel, Shape};
use wasserflow::tape::{Calculus, Tape, Var};

#[test]
fn a_loop_allocates_in_its_first_turn_only() {
    let shape = Shape { rows: 300, dim: 3 };
    let mut tape = Tape::new(Cpu::<f64>::default());
    let totals = [0, 1, 2].map(|seed| {
        tape.clear();
        let inputs = step_inputs(seed, shape).map(|x| tape.input(&x).unwrap());
        let outputs = Step(shape, Kernel::Joint, 0.25).run(&mut tape, &inputs);
        tape.pull(&[(outputs[0], &normals(1, 900))]).unwrap();
        tape.allocated()
    });
    assert!(totals[0] > 0 && totals == [totals[0]; 3], "{totals:?}");
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let shape = Shape { rows: 700, dim: 40 };
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(|| {
            let (step, inputs) = (Step(shape, Kernel::Joint, 8.0), step_inputs(0, shape));
            let mut recording = Recording::new(Cpu::<f32>::default(), &step, &inputs);
            (recording.pull(&inputs[..1]), recording.push(&inputs))
        })
    });
    assert_eq!(one, three);
}

pub fn misfits_are_refused<D: Calculus>(device: impl Fn() -> D) {
    let mut tape = Tape::new(device());
    assert!(tape.input(&[]).is_err());
    let old = tape.input(&[D::Real::of(1.0); 6]).unwrap();
    tape.clear();
    let var = tape.input(&cast(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])).unwrap();
    let x = var.matrix(2, 3);
    for term in [
        old.matrix(2, 3).into(),
        Var::default().matrix(2, 3).into(),
        x.at(1).into(),
        x.at(usize::MAX).into(),
        x.rows(1..3).into(),
        x.t().into(),
        x.times(x.t()),
        x.dot(x),
        var.matrix(usize::MAX, usize::MAX).into(),
    ] {
        assert!(tape.sum(2, 3, &[term]).is_err(), "{term:?}");
    }
    assert!(tape.sum(0, 3, &[]).is_err());
    let sums = tape.sum(1, 3, &[x.into()]).unwrap();
    assert_eq!(tape.read(sums.var).unwrap(), cast(&[5.0, 7.0, 9.0]));
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a driver, and no cuBLAS"]
fn a_missing_cublas_is_an_error() {
    let mut tape = Tape::new(wasserflow::cuda::Cuda::new().unwrap());
    let x = tape.input(&[2.0]).unwrap().matrix(1, 1);
    let error = tape.sum(1, 1, &[x.dot(x)]).unwrap_err();
    assert!(error.to_string().contains("need cuBLAS"), "{error}");
}
