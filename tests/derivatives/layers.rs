//! The layers of a language model, against their definitions and against differences.

use crate::check::{Program, Recording, assert_close, cast, check, normals};
use wasserflow::tape::{Calculus, Gelu, Tape, Var};

fn assert_values<D: Calculus>(
    device: D,
    program: &impl Program,
    inputs: &[Vec<f64>],
    exact: &[f64],
) {
    let mut recording = Recording::new(device, program, inputs);
    let actual = cast(&recording.tape.read(recording.outputs[0]).unwrap());
    let tolerance = if size_of::<D::Real>() == 8 {
        1e-13
    } else {
        2e-6
    };
    assert_close("value", &actual, exact, tolerance);
}

/// `GELU(LN(x))`, with the gain inside a longer variable.
#[derive(Debug)]
struct NormGelu(usize, usize);

impl Program for NormGelu {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let (x, gain) = (
            inputs[0].matrix(self.0, self.1),
            inputs[1].matrix(1, self.1),
        );
        let normalised = tape.normalise(x, gain.at(3)).unwrap();
        vec![tape.activate(Gelu, normalised).unwrap().var]
    }
}

pub fn norm_and_gelu<D: Calculus>(device: impl Fn() -> D) {
    for (rows, dim) in [(1, 1), (3, 5), (9, 64), (17, 71)] {
        let x: Vec<_> = normals(1, rows * dim)
            .iter()
            .map(|x| f64::from(*x as f32 + 2.0))
            .collect();
        let inputs = [x, normals(2, dim + 4)];
        let mut exact = Vec::new();
        for row in inputs[0].chunks(dim) {
            let mean = row.iter().sum::<f64>() / dim as f64;
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / dim as f64;
            for (x, gain) in row.iter().zip(&inputs[1][3..]) {
                let z = gain * (x - mean) / (variance + 1e-5).sqrt();
                exact.push(0.5 * z * (1.0 + libm::erf(z / 2.0_f64.sqrt())));
            }
        }
        assert_values(device(), &NormGelu(rows, dim), &inputs, &exact);
        check(device(), &NormGelu(rows, dim), &inputs);
    }
}

/// The mean loss of `x + table[ids]` under the same table, which lies inside a longer variable.
#[derive(Debug)]
struct Tied {
    tokens: usize,
    classes: usize,
    dim: usize,
}

impl Tied {
    fn ids(&self, stride: usize) -> Vec<u32> {
        let id = |i: usize| ((i % 11) * stride % self.classes) as u32;
        (0..self.tokens).map(id).collect()
    }
}

impl Program for Tied {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let table = inputs[1].matrix(self.classes, self.dim).at(2);
        let [ids, targets] = [5, 997].map(|n| tape.indices(&self.ids(n), self.classes).unwrap());
        assert!(tape.indices(&[self.classes as u32], self.classes).is_err());
        let rows = tape.embed([(table, ids)]).unwrap();
        let terms = [rows.into(), inputs[0].matrix(self.tokens, self.dim).into()];
        let x = tape.sum(self.tokens, self.dim, &terms).unwrap();
        vec![(tape.cross_entropy(x, table, targets, 1.0 / self.tokens as f64)).unwrap()]
    }
}

pub fn embedding_and_head<D: Calculus>(device: impl Fn() -> D) {
    // The last has logits far past the range of an exponential.
    for (tokens, classes, dim, size) in [
        (1, 1, 1, 1.0),
        (131, 7, 35, 0.25),
        (5, 4500, 3, 1.0),
        (12, 300, 4, 8.0),
    ] {
        let program = Tied {
            tokens,
            classes,
            dim,
        };
        let inputs = [tokens * dim, classes * dim + 3]
            .map(|count| Vec::from_iter(normals(count as u64, count).iter().map(|x| size * x)));
        let row = |id: u32| &inputs[1][2 + id as usize * dim..][..dim];
        let mut loss = 0.0;
        for ((x, id), target) in inputs[0]
            .chunks(dim)
            .zip(program.ids(5))
            .zip(program.ids(997))
        {
            let logit = |class| {
                (0..dim)
                    .map(|c| (x[c] + row(id)[c]) * row(class)[c])
                    .sum::<f64>()
            };
            let peak = (0..classes as u32).map(logit).fold(f64::MIN, f64::max);
            let total: f64 = (0..classes as u32)
                .map(|class| (logit(class) - peak).exp())
                .sum();
            loss += (peak + total.ln() - logit(target)) / tokens as f64;
        }
        assert_values(device(), &program, &inputs, &[loss]);
        check(device(), &program, &inputs);
    }
    let program = Tied {
        tokens: 3,
        classes: 300,
        dim: 2,
    };
    let mut inputs = [normals(1, 6), normals(2, 603)];
    inputs[1][590] = f64::NAN;
    let mut recording = Recording::new(device(), &program, &inputs);
    let loss: Vec<f64> = cast(&recording.tape.read(recording.outputs[0]).unwrap());
    assert!(
        loss[0].is_nan(),
        "a logit that is NaN must show in the loss"
    );
}

/// A GPU shares such sums among warps.
pub fn long_sums<D: Calculus>(device: impl Fn() -> D) {
    let (mut tape, values) = (Tape::new(device()), normals(0, 3 * 5000));
    let x = tape.input(&cast(&values)).unwrap().matrix(5000, 3);
    let sums = tape.sum(1, 3, &[x.times(x)]).unwrap();
    let exact = [0, 1, 2].map(|c| values[c..].iter().step_by(3).map(|x| x * x).sum());
    assert_close("sums", &cast(&tape.read(sums.var).unwrap()), &exact, 1e-5);
}
