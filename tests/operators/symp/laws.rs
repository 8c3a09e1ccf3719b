//! What the theory promises of the flows, in `f64`.

use super::oracle::dot;
use super::rig::{Model, State, assert_near, done};
use super::vectors::{FORCES, cases, model, numbers, state};
use crate::cases::{check, normals};
use proptest::prelude::*;
use wasserflow::Cpu;
use wasserflow::core::formula::Formula;
use wasserflow::core::symp::{
    Damping, Forces, Integrator, MeanDecay, Schedule, Sine, System, TokenWorkspace, Tokens,
    attention_step,
};
use wasserflow::core::{Error, Particles};
use wasserflow::tape::Tape;

const DIM: usize = 3;
const DAMPING: Damping<f64> = Damping {
    log: 3.0,
    linear: 0.2,
};

fn draw(seed: u64, rows: usize) -> Vec<f64> {
    normals(seed, rows * DIM).iter().map(|x| 0.4 * x).collect()
}

fn transpose(x: &[f64]) -> Vec<f64> {
    (0..DIM)
        .flat_map(|c| x.iter().skip(c).step_by(DIM).copied())
        .collect()
}

/// `Aᵀ B`, for matrices of `DIM` columns.
fn cross(a: &[f64], b: &[f64]) -> Vec<f64> {
    let (rows, a, b) = (a.len() / DIM, transpose(a), transpose(b));
    a.chunks(rows)
        .flat_map(|a| b.chunks(rows).map(|b| dot(a, b)))
        .collect()
}

/// `A B`, for a square `B`.
fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    let b = transpose(b);
    a.chunks(DIM)
        .flat_map(|a| b.chunks(DIM).map(|b| dot(a, b)))
        .collect()
}

fn sum(terms: &[(f64, &[f64])]) -> Vec<f64> {
    (0..terms[0].1.len())
        .map(|n| terms.iter().map(|(w, x)| w * x[n]).sum())
        .collect()
}

fn positive(seed: u64) -> Vec<f64> {
    let root = draw(seed, DIM);
    sum(&[
        (1.0, &cross(&root, &root)),
        (0.2, &[1., 0., 0., 0., 1., 0., 0., 0., 1.]),
    ])
}

fn symmetric(seed: u64) -> Vec<f64> {
    let any = draw(seed, DIM);
    sum(&[(0.5, &any), (0.5, &transpose(&any))])
}

fn schedule(step: f64, damping: Damping<f64>) -> Schedule<f64> {
    Schedule {
        time: 1.0,
        position_step: step,
        momentum_step: step,
        damping,
        retention: f64::NAN,
        angle: step,
    }
}

fn run(
    model: &Model,
    integrator: Integrator,
    schedule: Schedule<f64>,
    steps: usize,
    state: &State,
) -> Vec<State> {
    model.run::<_, f64>(
        &mut Cpu::<f64>::default(),
        integrator,
        schedule,
        steps,
        state,
    )
}

/// The Hamiltonian, from its definition.
fn energy(model: &Model, [x, y]: &State) -> f64 {
    let (d, n) = (model.tokens.dim, model.tokens.rows as f64);
    let form = |m: usize, a: &[f64], b: &[f64]| {
        dot(
            a,
            &model.matrices[m]
                .chunks(d)
                .map(|row| dot(row, b))
                .collect::<Vec<_>>(),
        )
    };
    let tokens = || x.chunks(d).zip(y.chunks(d));
    let each = tokens().map(|(xi, yi)| match model.matrices.len() {
        2 => {
            tokens()
                .map(|(xj, yj)| form(0, xi, xj) * dot(yi, yj) / n)
                .sum::<f64>()
                - form(1, xi, xi)
        }
        _ => {
            let z = tokens()
                .map(|(xj, _)| form(0, xi, xj).exp() / n)
                .sum::<f64>();
            form(1, yi, yi) / z - z
        }
    });
    each.sum::<f64>() / 2.0
}

#[test]
fn energy_falls_under_damping_and_holds_without_it() {
    for [inputs, outputs] in cases(FORCES) {
        if let Some(exact) = outputs["H"]
            .as_f64()
            .filter(|_| inputs["oracle"]["kind"] != "gradient")
        {
            assert_near::<f64>(&[energy(&model(&inputs), &state(&inputs))], &[exact]);
        }
    }
    check(
        24,
        (2..12_usize, any::<(bool, u64)>()),
        |(rows, (softmax, seed))| {
            let matrices = match softmax {
                true => vec![symmetric(seed), positive(!seed), symmetric(seed)],
                false => vec![positive(seed), symmetric(!seed)],
            };
            let model = Model::new(Tokens::unmasked(1, rows, DIM), matrices);
            let start = [1, 2].map(|n| draw(seed ^ n, rows));
            let energies = |damping| -> Vec<f64> {
                let path = run(
                    &model,
                    Integrator::Strang,
                    schedule(0.005, damping),
                    60,
                    &start,
                );
                path.iter().map(|state| energy(&model, state)).collect()
            };
            let (damped, free) = (energies(DAMPING), energies(Damping::default()));
            assert!(
                damped.windows(2).all(|pair| pair[1] < pair[0]),
                "{damped:?}"
            );
            let lost = damped[0] - damped[59];
            assert!(
                free.iter()
                    .all(|energy| (energy - free[0]).abs() < 1e-3 * lost),
                "{free:?}"
            );
        },
    );
}

#[test]
fn first_order_attention_lowers_its_energy_along_the_softmax_mean() {
    check(24, (2..12_usize, any::<u64>()), |(rows, seed)| {
        let (a, b, mut x) = (symmetric(seed), positive(!seed), draw(seed ^ 1, rows));
        let (v, tokens) = (product(&b, &a), Tokens::unmasked(1, rows, DIM));
        let model = Model::new(tokens, vec![a.clone(), b, a.clone()]);
        let mut work = [(); 3].map(|_| vec![0.0; x.len()]);
        for _ in 0..20 {
            let (before, work) = (x.clone(), work.each_mut().map(Vec::as_mut_slice));
            done(attention_step::<_, f64>(
                &mut Cpu::default(),
                tokens,
                [&a, &v],
                0.01,
                &mut x,
                work,
            ));
            let (queries, values) = (product(&before, &a), product(&before, &transpose(&v)));
            let score = |i: usize, j: usize| dot(&queries[DIM * i..][..DIM], &before[DIM * j..]);
            let mean = crate::oracle::attention(rows, &values, DIM, score);
            assert_near::<f64>(&x, &sum(&[(1.0, &before), (0.01, &mean)]));
            let at_rest = |x: &[f64]| energy(&model, &[x.to_vec(), vec![0.0; x.len()]]);
            assert!(at_rest(&x) < at_rest(&before));
        }
    });
}

/// Classical Runge-Kutta from time 1 to 1.5, in steps too small to matter.
fn solve(mut y: Vec<f64>, slope: impl Fn(f64, &[f64]) -> Vec<f64>) -> Vec<f64> {
    let h = 0.5 / 200.0;
    for t in (0..200).map(|n| 1.0 + h * f64::from(n)) {
        let ahead = |by: f64, k: &[f64]| slope(t + by, &sum(&[(1.0, &y), (by, k)]));
        let k1 = slope(t, &y);
        let k2 = ahead(h / 2.0, &k1);
        let k3 = ahead(h / 2.0, &k2);
        let k4 = ahead(h, &k3);
        y = sum(&[
            (1.0, &y),
            (h / 6.0, &k1),
            (h / 3.0, &k2),
            (h / 3.0, &k3),
            (h / 6.0, &k4),
        ]);
    }
    y
}

fn friction(time: f64) -> f64 {
    DAMPING.log / time + DAMPING.linear
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    let gap = sum(&[(1.0, a), (-1.0, b)]);
    dot(&gap, &gap).sqrt()
}

#[test]
fn each_integrator_has_its_order() {
    check(
        8,
        (2..4_u64, any::<(bool, u64)>()),
        |(matrices, (causal, seed))| {
            let tokens = Tokens {
                causal,
                ..Tokens::unmasked(1, 6, DIM)
            };
            let model = Model::new(tokens, (0..matrices).map(|n| draw(seed ^ n, DIM)).collect());
            let start = [4, 5].map(|n| draw(seed ^ n, 6));
            let exact = solve(start.concat(), |time, state| {
                let (x, y) = state.split_at(6 * DIM);
                let [f, g] =
                    model.forces::<_, f64>(&mut Cpu::<f64>::default(), &[x.to_vec(), y.to_vec()]);
                [f, sum(&[(1.0, &g), (-friction(time), y)])].concat()
            });
            for (integrator, order) in Integrator::ALL[1..]
                .iter()
                .zip([1., 1., 1., 2., 1., 2., 2.])
            {
                let [coarse, fine] = [128, 256].map(|steps| {
                    let path = run(
                        &model,
                        *integrator,
                        schedule(0.5 / steps as f64, DAMPING),
                        steps,
                        &start,
                    );
                    distance(&path[steps - 1].concat(), &exact)
                });
                let measured = (coarse / fine).log2();
                assert!(
                    (measured - order).abs() < 0.1,
                    "{integrator:?} has order {measured}"
                );
            }
        },
    );
}

#[test]
fn linear_attention_follows_the_moment_equations() {
    check(8, (4..40_usize, any::<u64>()), |(rows, seed)| {
        let (a, v, n) = (draw(seed, DIM), draw(!seed, DIM), rows as f64);
        let moments = |[x, y]: &State| {
            let mean = transpose(x)
                .chunks(rows)
                .map(|column| column.iter().sum())
                .collect();
            sum(&[(1.0 / n, &[mean, cross(x, x), cross(x, y)].concat())])
        };
        let start = [1, 2].map(|n| draw(seed ^ n, rows));
        let exact = solve(moments(&start), |time, moments| {
            let (m, (c, s)) = (&moments[..DIM], moments[DIM..].split_at(DIM * DIM));
            let k = cross(s, &a);
            let (kt, kc) = (transpose(&k), product(&k, c));
            let (recoil, pull) = (
                product(&product(s, &transpose(s)), &transpose(&a)),
                product(c, &transpose(&v)),
            );
            let s = sum(&[
                (1.0, &product(&k, s)),
                (-friction(time), s),
                (-1.0, &recoil),
                (1.0, &pull),
            ]);
            [
                product(m, &kt),
                sum(&[(1.0, &kc), (1.0, &transpose(&kc))]),
                s,
            ]
            .concat()
        });
        let model = Model::new(Tokens::unmasked(1, rows, DIM), vec![a.clone(), v.clone()]);
        let path = run(
            &model,
            Integrator::Strang,
            schedule(5e-4, DAMPING),
            1000,
            &start,
        );
        assert!(distance(&moments(&path[999]), &exact) < 1e-7);
        assert!(distance(&moments(&start), &exact) > 1e-2);
    });
}

/// For any `A`, the force `-∂H/∂X` is the tape's gradient of `H = Σ (κ/z - λ N z) / 2`.
#[test]
fn the_hamiltonian_s_gradient_matches_the_published_vectors() {
    let mut cases = cases(FORCES);
    cases.retain(|[inputs, _]| inputs["oracle"]["masked"] == false);
    assert_eq!(cases.len(), 6);
    for [inputs, outputs] in cases {
        let (model, mut tape) = (model(&inputs), Tape::new(Cpu::<f64>::default()));
        let (shape, [x, y]) = (
            model.tokens.shape().unwrap(),
            state(&inputs).map(|x| tape.input(&x).unwrap()),
        );
        let [a, b] = [0, 1].map(|n| tape.constant(&model.matrices[n]).unwrap());
        let [mut q, mut by, mut kappa, mut force, mut log_mass] = Default::default();
        done(tape.project::<f64>(shape, &x, &a, false, &mut q));
        done(tape.project::<f64>(shape, &y, &b, true, &mut by));
        done(tape.dot_rows::<f64>(shape, [&y, &by], &mut kappa));
        done(tape.softmax_force::<f64>(
            model.tokens,
            [&q, &x, &q],
            &kappa,
            None,
            &mut force,
            &mut log_mass,
        ));
        let z: Vec<_> = tape
            .read(log_mass)
            .unwrap()
            .iter()
            .map(|l| l.exp())
            .collect();
        let (kappas, weight) = (
            tape.read(kappa).unwrap(),
            inputs["oracle"]["lambda"].as_f64().unwrap(),
        );
        let slope = |(z, kappa): (&f64, f64)| (kappa / z + weight * shape.rows as f64 * z) / 2.0;
        let by_mass: Vec<_> = z.iter().zip(kappas).map(slope).collect();
        let by_kappa: Vec<_> = z.iter().map(|z| 0.5 / z).collect();
        done(tape.pull(&[(log_mass, &by_mass), (kappa, &by_kappa)]));
        assert_near::<f64>(&tape.read_derivative(x).unwrap(), &numbers(&outputs["G"]));
        assert_near::<f64>(&tape.read_derivative(y).unwrap(), &numbers(&outputs["F"]));
    }
}

#[test]
fn the_polynomials_are_their_functions() {
    for x in (-628..=628).map(|n| f64::from(n) / 100.0) {
        assert!((Sine::eval([x], []) - x.sin()).abs() < 1e-14, "{x}");
    }
    assert_eq!(MeanDecay::eval([0.0], []), 1.0);
    for x in [-3.0, 1e-30, 1e-7, 0.3, 12.0, 40.0, 1000.0_f64] {
        let exact = -(-x).exp_m1() / x;
        assert!(
            (MeanDecay::eval([x], []) / exact - 1.0).abs() < 1e-14,
            "{x}"
        );
    }
}

#[test]
fn a_workspace_steps_as_the_host_does_and_keeps_its_tokens_on_an_error() {
    let matrices = [0, 1, 2].map(|n| draw(n, DIM));
    let [score, mobility, value] = matrices.each_ref().map(Vec::as_slice);
    let (system, start) = (
        System::Softmax {
            score,
            mobility,
            value,
        },
        [4, 5].map(|n| draw(n, 5)),
    );
    let model = Model::new(Tokens::causal(1, 5, DIM), matrices.to_vec());
    let mut workspace = TokenWorkspace::<f64, 8, DIM>::new();
    for &integrator in &Integrator::ALL[1..] {
        let (mut x, mut y) = (
            Particles::<f64, 6, DIM>::new(),
            start[1].as_chunks().0.to_vec(),
        );
        start[0]
            .as_chunks()
            .0
            .iter()
            .for_each(|&token| done(x.push(token)));
        let mut schedule = schedule(0.1, DAMPING);
        for exact in run(&model, integrator, schedule, 3, &start) {
            done(workspace.step(system, true, integrator, schedule, &mut x, &mut y));
            assert_near::<f64>(&[x.flat(), y.as_flattened()].concat(), &exact.concat());
            schedule.time += 0.1;
        }
        let before = (x.flat().to_vec(), y.clone());
        schedule.position_step = f64::INFINITY;
        let outcome = workspace.step(system, true, integrator, schedule, &mut x, &mut y);
        assert_eq!(
            (outcome, (x.flat().to_vec(), y)),
            (Err(Error::NotFinite), before)
        );
    }
}
