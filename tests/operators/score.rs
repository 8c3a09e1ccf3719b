//! The Jacobian trace and the score-flow steps.

use crate::cases::{cast, check, normals, rounded, sizes};
use crate::oracle_flow::{Net, Sigma};
use crate::tolerance::assert_within;
use proptest::prelude::*;
use serde_json::Value;
use std::borrow::Borrow;
use wasserflow::core::score::{Activation, Network, Trace, Triple, euler, rk4};
use wasserflow::core::{Element, Shape, f16};
use wasserflow::device::Device;

/// A network and particles on a device, stored as `E`.
struct Flow<'a, D: Device, E: Element> {
    device: D,
    net: &'a Net,
    parameters: D::Array<D::Real>,
    shape: Shape,
    state: Triple<D::Array<E>>,
}

#[derive(Clone, Copy)]
enum Job {
    Fields,
    Euler(f64),
    Rk4(f64),
}

impl<'a, D: Device + Trace, E: Element> Flow<'a, D, E> {
    fn new(mut device: D, net: &'a Net, state: [&[f64]; 3]) -> Self {
        let mut parameters = [&net.u[..], &net.v, &net.c, &net.a].concat();
        net.w
            .iter()
            .zip(&net.b)
            .for_each(|(w, b)| parameters.extend(w.iter().chain(b)));
        let [position, log_density, score] = state.map(|x| device.upload(&cast(x)).unwrap());
        Self {
            parameters: device.upload(&cast(&parameters)).unwrap(),
            shape: Shape {
                rows: state[1].len(),
                dim: net.c.len(),
            },
            state: Triple {
                position,
                log_density,
                score,
            },
            device,
            net,
        }
    }

    fn run(&mut self, time: f64, job: Job) -> [Vec<E>; 3] {
        let Self {
            device, net, shape, ..
        } = self;
        let widths: Vec<usize> = net.b.iter().map(Vec::len).collect();
        let mut network = Network {
            dim: shape.dim,
            widths: &widths,
            activation: match net.sigma {
                Sigma::Tanh => Activation::Tanh,
                Sigma::Softplus => Activation::Softplus,
                Sigma::Silu => Activation::Silu,
            },
            skip: !net.a.is_empty(),
            parameters: self.parameters.borrow(),
        };
        let mut triple = |()| {
            let mut dirty = |dim| {
                device
                    .upload(&vec![E::of(f64::NAN); shape.rows * dim])
                    .unwrap()
            };
            Triple {
                position: dirty(shape.dim),
                log_density: dirty(1),
                score: dirty(shape.dim),
            }
        };
        let (mut out, mut slopes) = (triple(()), [(); 4].map(triple));
        let (from, to, time) = (self.state.view(), out.view_mut(), time.to());
        match job {
            Job::Fields => {
                device.fields::<E>(network, time, shape.rows, [from.position, from.score], to)
            }
            Job::Euler(h) => euler::<D, E>(
                device,
                &mut network,
                [time, h.to()],
                *shape,
                from,
                slopes[0].view_mut(),
                to,
            ),
            Job::Rk4(h) => {
                let slopes = slopes.each_mut().map(Triple::view_mut);
                rk4::<D, E>(
                    device,
                    &mut network,
                    [time, h.to()],
                    *shape,
                    from,
                    slopes,
                    to,
                )
            }
        }
        .map_err(Into::into)
        .unwrap();
        [out.position, out.log_density, out.score].map(|x| device.read(x.borrow()).unwrap())
    }
}

/// The tolerance scales with the largest entry, as rounding in a sum of such terms does.
#[track_caller]
fn assert_fields<E: Element>(actual: [Vec<E>; 3], exact: [Vec<f64>; 3]) {
    for (actual, exact) in actual.iter().zip(&exact) {
        let largest = exact.iter().fold(1.0, |largest, x| x.abs().max(largest));
        assert_within(largest, actual, exact);
    }
}

fn flat(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(flat).collect(),
        Value::Null => vec![],
        number => vec![number.as_f64().unwrap()],
    }
}

pub fn trace_and_steps_match_the_published_vectors<D: Device + Trace>(device: impl Fn() -> D) {
    for text in [
        include_str!("../vectors/flows/fields_0.json"),
        include_str!("../vectors/flows/fields_1.json"),
        include_str!("../vectors/flows/fields_2.json"),
        include_str!("../vectors/flows/fields_3.json"),
        include_str!("../vectors/flows/fields_4.json"),
    ] {
        let vector: Value = serde_json::from_str(text).unwrap();
        let layers = |name| {
            vector["net"][name]
                .as_array()
                .unwrap()
                .iter()
                .map(flat)
                .collect()
        };
        let [u, v, c, a] = ["u", "V", "c", "A"].map(|name| flat(&vector["net"][name]));
        let sigma = match vector["activation"].as_str().unwrap() {
            "tanh" => Sigma::Tanh,
            "softplus" => Sigma::Softplus,
            _ => Sigma::Silu,
        };
        let net = Net {
            sigma,
            w: layers("W"),
            b: layers("b"),
            u,
            v,
            c,
            a,
        };
        let state = |value: &Value| ["x", "logrho", "s"].map(|name| flat(&value[name]));
        let [x, log_density, s] = state(&vector);
        let [t, h] = ["t", "h"].map(|name| vector[name].as_f64().unwrap());
        let [f, div, jts, grad_div] =
            ["f", "div", "jts", "grad_div"].map(|name| flat(&vector[name]));
        let fields = [
            f,
            div,
            jts.iter().zip(grad_div).map(|(a, b)| a + b).collect(),
        ];
        assert_fields(net.fields(t, &x, &s), fields.clone());

        let mut flow = Flow::<D, D::Real>::new(device(), &net, [&x, &log_density, &s]);
        assert_fields(flow.run(t, Job::Fields), fields.clone());
        assert_fields(flow.run(t, Job::Euler(h)), state(&vector["euler_step"]));
        assert_fields(flow.run(t, Job::Rk4(h)), state(&vector["rk4_step"]));
        assert_fields(
            Flow::<D, f16>::new(device(), &net, [&x, &log_density, &s]).run(t, Job::Fields),
            fields,
        );
    }
}

pub fn compare<D: Device + Trace, E: Element>(device: D, net: &Net, rows: usize, spread: f64) {
    let size = rows * net.c.len();
    let x = rounded::<E>(
        &normals(1, size)
            .iter()
            .map(|x| x * spread)
            .collect::<Vec<_>>(),
    );
    let s = rounded::<E>(&normals(2, size));
    let actual = Flow::<D, E>::new(device, net, [&x, &vec![0.0; rows], &s]).run(0.5, Job::Fields);
    assert_fields(actual, net.fields(0.5, &x, &s));
}

pub fn random_net(sigma: Sigma, dim: usize, widths: &[usize], skip: bool, mut seed: u64) -> Net {
    let mut matrix = |rows: usize, columns: usize| {
        seed = seed.wrapping_add(1);
        let scale = |x: &f64| x / (columns as f64).sqrt();
        rounded::<f32>(
            &normals(seed, rows * columns)
                .iter()
                .map(scale)
                .collect::<Vec<_>>(),
        )
    };
    Net {
        sigma,
        w: widths
            .iter()
            .zip([dim].iter().chain(widths))
            .map(|(&m, &n)| matrix(m, n))
            .collect(),
        b: widths.iter().map(|&m| matrix(m, 1)).collect(),
        u: matrix(widths[0], 1),
        v: matrix(dim, widths[widths.len() - 1]),
        c: matrix(dim, 1),
        a: matrix(if skip { dim } else { 0 }, dim),
    }
}

pub fn trace_matches_the_oracle<D: Device + Trace>(device: impl Fn() -> D) {
    let sigma = prop::sample::select(vec![Sigma::Tanh, Sigma::Softplus, Sigma::Silu]);
    let widths = prop::collection::vec(prop_oneof![1..12_usize, 30..70_usize], 1..5);
    check(
        40,
        (sigma, sizes(), 1..6_usize, widths, any::<(bool, u64)>()),
        |case| {
            let (sigma, rows, dim, widths, (skip, seed)) = case;
            let net = random_net(sigma, dim, &widths, skip, seed);
            compare::<D, D::Real>(device(), &net, rows, 1.0);
            compare::<D, f16>(device(), &net, rows, 1.0);
        },
    );
    for widths in [&[130][..], &[97, 50], &[9, 8, 10]] {
        compare::<D, D::Real>(
            device(),
            &random_net(Sigma::Tanh, 19, widths, true, 0),
            50,
            1.0,
        );
    }
}

pub fn saturated_units_stay_finite<D: Device + Trace>(device: impl Fn() -> D) {
    for sigma in [Sigma::Tanh, Sigma::Softplus, Sigma::Silu] {
        compare::<D, D::Real>(device(), &random_net(sigma, 1, &[8], false, 3), 33, 1e6);
    }
}
