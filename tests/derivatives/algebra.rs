//! Sums, products and element-wise functions.

use crate::check::{Program, assert_close, check, normals, sizes, values};
use wasserflow::core::Coefficient::{PerColumn, Uniform};
use wasserflow::core::Element;
use wasserflow::tape::{
    Calculus, Exp, Gelu, Ln, Logistic, Silu, Softplus, Tanh, Tape, Update, Var,
};

/// Every kind of term, on windows, transposes and repeats of two variables.
#[derive(Debug)]
struct Sums([usize; 3]);

impl Program for Sums {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let [m, k, n] = self.0;
        let a = inputs[0].matrix(m, k + 2).at(3).columns(1..k + 1);
        let b = inputs[1].matrix(n, k).t();
        let product = tape.sum(m, n, &[a.dot(b).scaled(0.5), b.rows(0..1).into()]);
        let product = product.unwrap();
        let sums = [
            tape.sum(n, m, &[b.t().dot(a.t()), product.t().scaled(-2.0)]),
            tape.sum(k, k, &[a.t().dot(a)]),
            tape.sum(m, k, &[a.times(a), a.times(b.t().rows(0..1))]),
            tape.sum(m, 1, &[a.times(a), product.into()]),
            tape.sum(1, n, &[product.times(a.columns(0..1))]),
            tape.sum(1, 1, &[product.diagonal().into(), b.times(b)]),
        ];
        let sums = sums.into_iter().map(|sum| sum.unwrap().var);
        let joined = tape.join(&[([k, m], a.t().into()), ([m, n], a.dot(b))]);
        [product.var]
            .into_iter()
            .chain(sums)
            .chain([joined.unwrap()])
            .collect()
    }
}

fn operands(seed: u64, [m, k, n]: [usize; 3]) -> [Vec<f64>; 2] {
    [normals(seed, m * (k + 2) + 3), normals(!seed, n * k)]
}

pub fn sums_and_products<D: Calculus>(device: impl Fn() -> D) {
    let random = (0..8).map(|seed| sizes(seed, [40, 20, 40]));
    let edges = [[1, 1, 1], [1, 5, 3], [5, 1, 3], [5, 3, 1], [300, 2, 33]];
    for (seed, shape) in (0..).zip(random.chain(edges)) {
        check(device(), &Sums(shape), &operands(seed, shape));
    }
}

#[test]
fn sums_match_their_definitions() {
    for seed in 0..30 {
        let shape @ [m, k, n] = sizes(seed, [1 + seed as usize, 20, 12]);
        let inputs = operands(seed, shape);
        let a = |i: usize, j: usize| inputs[0][3 + i * (k + 2) + 1 + j];
        let b = |i: usize, j: usize| inputs[1][j * k + i];
        let over = |count: usize, term: &dyn Fn(usize) -> f64| (0..count).map(term).sum::<f64>();
        let ab = |i, j| over(k, &|l| a(i, l) * b(l, j));
        let product = |i, j| 0.5 * ab(i, j) + b(0, j);
        let table = |rows: usize, columns: usize, entry: &dyn Fn(usize, usize) -> f64| {
            Vec::from_iter((0..rows * columns).map(|at| entry(at / columns, at % columns)))
        };
        let exact = [
            table(m, n, &product),
            table(n, m, &|j, i| ab(i, j) - 2.0 * product(i, j)),
            table(k, k, &|i, j| over(m, &|l| a(l, i) * a(l, j))),
            table(m, k, &|i, j| a(i, j) * (a(i, j) + b(j, 0))),
            table(m, 1, &|i, _| {
                over(k, &|j| a(i, j).powi(2)) + over(n, &|j| product(i, j))
            }),
            table(1, n, &|_, j| over(m, &|i| product(i, j) * a(i, 0))),
            vec![over(m.min(n), &|i| product(i, i)) + over(k * n, &|i| inputs[1][i].powi(2))],
            [table(k, m, &|j, i| a(i, j)), table(m, n, &ab)].concat(),
        ];
        for (actual, exact) in values(&Sums(shape), &inputs).iter().zip(&exact) {
            assert_close("sum", actual, exact, 1e-13);
        }
    }
}

#[derive(Debug)]
struct Functions([usize; 2]);

impl Program for Functions {
    fn run<D: Calculus>(&self, tape: &mut Tape<'_, D>, inputs: &[Var]) -> Vec<Var> {
        let [rows, dim] = self.0;
        let x = inputs[0].matrix(rows, dim);
        let [positive] = tape.apply(Exp, [x], []).unwrap();
        let mut outputs = vec![positive];
        outputs.extend(tape.apply(Tanh, [x], []).unwrap());
        outputs.extend(tape.apply(Softplus, [x], []).unwrap());
        outputs.extend(tape.apply(Silu, [x], []).unwrap());
        outputs.extend(tape.apply(Ln, [outputs[4].t()], []).unwrap());
        let [a, b, c, d] = [0.1, 0.2, 0.3, 0.5].map(|c| Uniform(D::Real::of(c)));
        let coefficients = [PerColumn(&inputs[1]), a, b, c, d, d];
        outputs.extend(
            tape.apply(Update, [x, outputs[1], positive, x, positive], coefficients)
                .unwrap(),
        );
        outputs.extend(tape.apply(Logistic, [x], []).unwrap());
        outputs.extend(tape.apply(Gelu, [x], []).unwrap());
        outputs.iter().map(|matrix| matrix.var).collect()
    }
}

pub fn functions<D: Calculus>(device: impl Fn() -> D) {
    for seed in 0..6 {
        let shape @ [rows, dim] = sizes(seed, [1 + 20 * seed as usize, 7]);
        check(
            device(),
            &Functions(shape),
            &[normals(seed, rows * dim), normals(9, dim)],
        );
    }
}

#[test]
fn functions_match_the_standard_library() {
    let x = normals(1, 37);
    let actual = values(&Functions([37, 1]), &[x.clone(), vec![1.0]]);
    let exact = [
        (0, f64::exp as fn(f64) -> f64),
        (1, f64::tanh),
        (4, |x| x.exp().ln_1p()),
        (7, |x| x / (1.0 + (-x).exp())),
        (10, |x| x.exp().ln_1p().ln()),
    ];
    for (at, function) in exact {
        let exact: Vec<_> = x.iter().copied().map(function).collect();
        assert_close("function", &actual[at], &exact, 1e-13);
    }
}
