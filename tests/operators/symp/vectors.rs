//! The cases of `tests/vectors/sympformer`, but for those that record faults of the first release.

use super::rig::{Kind, Model, Mover, Problem, State, assert_near};
use serde_json::Value;
use wasserflow::core::symp::{Adjoints, Damping, Divisor, Integrator, Schedule, Tokens};
use wasserflow::core::{Element, f16};

/// Each case's inputs and outputs.
pub fn cases(text: &str) -> Vec<[Value; 2]> {
    let cases: Vec<Value> = serde_json::from_str(text).unwrap();
    let parts = |mut case: Value| ["inputs", "outputs"].map(|part| case[part].take());
    cases.into_iter().map(parts).collect()
}

pub const FORCES: &str = include_str!("../../vectors/sympformer/forces.json");

pub fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        _ => value.as_f64().into_iter().collect(),
    }
}

pub fn state(value: &Value) -> State {
    ["X", "Y"].map(|name| numbers(&value[name]))
}

fn tokens(cloud: &Value, causal: &Value) -> Tokens {
    let [rows, dim] = [cloud, &cloud[0]].map(|list| list.as_array().unwrap().len());
    Tokens {
        causal: causal == true,
        ..Tokens::unmasked(1, rows, dim)
    }
}

pub fn model(inputs: &Value) -> Model {
    let oracle = &inputs["oracle"];
    let matrices = ["A", "B", "U", "V"]
        .iter()
        .filter_map(|name| oracle.get(name));
    Model {
        divisor: oracle["norm"]
            .as_u64()
            .map_or(Divisor::Count, |n| Divisor::Fixed(n as usize)),
        look_ahead: inputs["params"]["mu"].as_f64().unwrap_or(0.0),
        gains: ["gain_x", "gain_y"].map(|name| numbers(&inputs["params"][name])),
        ..Model::new(
            tokens(&inputs["X"], &oracle["causal"]),
            matrices.map(numbers).collect(),
        )
    }
}

fn kernels() -> impl Iterator<Item = (Problem, Value)> {
    let cases = cases(include_str!("../../vectors/sympformer/kernel.json"));
    assert_eq!(cases.len(), 10);
    cases.into_iter().map(|[inputs, outputs]| {
        let problem = Problem {
            kind: Kind::Force,
            tokens: tokens(&inputs["q"], &inputs["causal"]),
            qkv: ["q", "k", "v"].map(|name| numbers(&inputs[name])),
            out_bar: numbers(&inputs["G_bar"]),
            kappa: numbers(&inputs["kappa"]),
            log_mass_bar: numbers(&inputs["l_bar"]),
        };
        (problem, outputs)
    })
}

pub fn kernel_matches_the_published_vectors<D: Mover>(on: &mut D) {
    for (problem, outputs) in kernels() {
        let results = problem.forward::<D, D::Real>(on);
        assert_near::<D::Real>(&results.log_mass, &numbers(&outputs["l"]));
        assert_near::<D::Real>(&results.out, &numbers(&outputs["G"]));
    }
}

pub fn adjoint_matches_the_published_vectors<D: Mover + Adjoints>(on: &mut D) {
    let cases = kernels().filter(|(problem, _)| !problem.out_bar.is_empty());
    let checked = cases.map(|(problem, outputs)| {
        let results = problem.both_ways::<D, D::Real>(on);
        for (bar, name) in results.bars.iter().zip(["q_bar", "k_bar", "v_bar"]) {
            assert_near::<D::Real>(bar, &numbers(&outputs[name]));
        }
        assert_near::<D::Real>(&results.kappa_bar, &numbers(&outputs["kappa_bar"]));
    });
    assert_eq!(checked.collect::<Vec<()>>().len(), 6);
}

pub fn forces_match_the_published_vectors<D: Mover>(on: &mut D) {
    fn check<D: Mover, E: Element>(on: &mut D, [inputs, outputs]: &[Value; 2], results: f64) {
        let rates = model(inputs).forces::<D, E>(on, &state(inputs));
        for (rate, name) in rates.iter().zip(["F", "G"]) {
            let exact = numbers(&outputs[name]);
            let scale = exact.iter().fold(1.0, |scale: f64, x| scale.max(x.abs()));
            crate::tolerance::assert_within::<E>(
                results * scale,
                &crate::cases::cast(rate),
                &exact,
            );
        }
    }
    let mut cases = cases(FORCES);
    cases.retain(|[inputs, _]| inputs["oracle"]["kind"] != "gradient");
    assert_eq!(cases.len(), 15);
    for case in &cases {
        check::<D, D::Real>(on, case, 1.0);
        // The inputs, their projections and the results are each rounded.
        check::<D, f16>(on, case, 3.0);
    }
}

pub fn steps_match_the_published_vectors<D: Mover>(on: &mut D) {
    let mut cases = cases(include_str!("../../vectors/sympformer/steps.json"));
    cases.retain(|[inputs, _]| inputs["integrator"] != "strang_authors");
    assert_eq!(cases.len(), 72);
    for [inputs, outputs] in cases {
        let named = |integrator: &Integrator| inputs["integrator"] == integrator.name();
        let integrator = Integrator::ALL.into_iter().find(named).unwrap();
        let scalar = |name: &str| inputs["params"][name].as_f64().unwrap_or(f64::NAN);
        let schedule = Schedule {
            time: inputs["t"].as_f64().unwrap(),
            position_step: scalar("hX"),
            momentum_step: scalar("hY"),
            damping: Damping {
                log: scalar("c_log"),
                linear: scalar("c_lin"),
            },
            retention: scalar("a"),
            angle: scalar("theta"),
        };
        let exact = outputs.as_array().unwrap();
        let path = model(&inputs).run::<D, D::Real>(
            on,
            integrator,
            schedule,
            exact.len(),
            &state(&inputs),
        );
        for (actual, exact) in path.iter().flatten().zip(exact.iter().flat_map(state)) {
            assert_near::<D::Real>(actual, &exact);
        }
    }
}
