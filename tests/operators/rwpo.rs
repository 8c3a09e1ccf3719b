//! The RWPO step.

use crate::cases::{Case, Family, cast, check, clouds, normals, rounded, sizes};
use crate::oracle;
use crate::tolerance::{assert_close, assert_within};
use proptest::prelude::*;
use wasserflow::core::{Element, f16};
use wasserflow::device::Device;
use wasserflow::rwpo::{Cloud, Kernel, Layer};

pub fn exact(z: &[f64], layer: &Layer) -> (Vec<f64>, f64) {
    oracle::rwpo(
        z,
        layer.step,
        &layer.lambda,
        layer.beta,
        layer.kernel == Kernel::Joint,
    )
}

pub fn stepped<D: Device>(device: D, z: &[f64], layer: &Layer) -> (Vec<D::Real>, f64) {
    let mut cloud = Cloud::<D, D::Real>::new(device, z, layer.lambda.len(), layer).unwrap();
    cloud.step().unwrap();
    (cloud.particles().unwrap(), cloud.self_attention().unwrap())
}

fn compare<D: Device>(device: D, case: &Case) {
    let (z, layer) = case.build::<D::Real>();
    let ((moved, own), (expected, expected_own)) = (stepped(device, &z, &layer), exact(&z, &layer));
    assert_close(&moved, &expected);
    assert_close::<D::Real>(&[own.to()], &[expected_own]);
}

pub fn matches_the_published_vectors<D: Device>(device: impl Fn() -> D) {
    #[derive(serde::Deserialize)]
    struct Vector {
        kernel: String,
        h: f64,
        lambda: f64,
        beta: f64,
        z: Vec<Vec<f64>>,
        expected: Vec<Vec<f64>>,
    }
    let vectors: Vec<Vector> =
        serde_json::from_str(include_str!("../vectors/rwpo/steps.json")).unwrap();
    assert_eq!(vectors.len(), 10);
    for vector in vectors {
        let layer = Layer {
            lambda: vec![vector.lambda; vector.z[0].len()],
            beta: vector.beta,
            kernel: if vector.kernel == "joint" {
                Kernel::Joint
            } else {
                Kernel::Coordinate
            },
            ..Layer::new(vector.h, 0.0)
        };
        let (z, expected) = (vector.z.concat(), vector.expected.concat());
        assert_close(&exact(&z, &layer).0, &expected);
        assert_close(&stepped(device(), &z, &layer).0, &expected);
    }
}

pub fn matches_the_oracle<D: Device>(device: impl Fn() -> D) {
    check(200, clouds(sizes(), 1..10_usize), |case| {
        compare(device(), &case)
    });
}

pub fn matches_the_oracle_across_many_tiles<D: Device>(device: impl Fn() -> D) {
    check(20, clouds(900..2000_usize, 1..4_usize), |case| {
        compare(device(), &case)
    });
}

pub fn matches_the_oracle_in_many_dimensions<D: Device>(device: impl Fn() -> D) {
    let dims = prop::sample::select(vec![16, 17, 47, 48, 64, 65, 128, 147, 700]);
    check(30, clouds(1..110_usize, dims), |case| {
        compare(device(), &case)
    });
}

pub fn drifts_before_it_attends<D: Device>(device: impl Fn() -> D) {
    // On a grid of 1/64, the drift is exact in every format.
    let grid = |seed| {
        normals(seed, 210)
            .iter()
            .map(|x| (x * 64.0).round() / 64.0)
            .collect::<Vec<_>>()
    };
    let (x, velocity) = (grid(1), grid(2));
    let layer = Layer {
        lambda: vec![0.5, 0.0, 2.0],
        ..Layer::new(0.25, 0.0)
    };
    let z: Vec<f64> = x
        .iter()
        .zip(&velocity)
        .map(|(x, v)| x + layer.step * v)
        .collect();
    let mut cloud = Cloud::<D, D::Real>::new(device(), &x, 3, &layer).unwrap();
    cloud.step_with(&cast(&velocity)).unwrap();
    assert_close(&cloud.particles::<D::Real>().unwrap(), &exact(&z, &layer).0);
}

/// The kernel sees distances, never indices.
pub fn relabelling_particles_commutes_with_a_step<D: Device>(device: impl Fn() -> D) {
    check(40, clouds(sizes(), 1..6_usize), |case| {
        let (z, layer) = case.build::<D::Real>();
        let (keys, mut order) = (normals(7, case.rows), (0..case.rows).collect::<Vec<_>>());
        order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        let relabel = |x: &[f64]| -> Vec<f64> {
            order
                .iter()
                .flat_map(|row| x[row * case.dim..][..case.dim].to_vec())
                .collect()
        };
        let after = relabel(&cast(&stepped(device(), &z, &layer).0));
        assert_within(2.0, &stepped(device(), &relabel(&z), &layer).0, &after);
    });
}

pub fn translation_commutes_with_an_unpenalised_step<D: Device>(device: impl Fn() -> D) {
    check(
        40,
        (clouds(sizes(), 1..6_usize), -2000..2000),
        |(case, offset)| {
            let family = if case.per_coordinate {
                Family::Dense
            } else {
                Family::Local
            };
            let (z, mut layer) = Case { family, ..case }.build::<D::Real>();
            layer.lambda.fill(0.0);
            let translate =
                |x: &[f64], by: i32| x.iter().map(|x| x + f64::from(by)).collect::<Vec<_>>();
            let far = rounded::<D::Real>(&translate(&z, offset));
            let near = stepped(device(), &translate(&far, -offset), &layer).0;
            assert_within(
                2.0,
                &stepped(device(), &far, &layer).0,
                &translate(&cast(&near), offset),
            );
        },
    );
}

pub fn half_storage_keeps_the_spread_of_an_offset_cloud<D: Device>(device: impl Fn() -> D) {
    for offset in [0.0, 1e2, 1e4] {
        for (kernel, dim) in [
            (Kernel::Joint, 3),
            (Kernel::Joint, 33),
            (Kernel::Coordinate, 3),
        ] {
            let z: Vec<f64> = normals(3, 129 * dim).iter().map(|x| x + offset).collect();
            let layer = Layer {
                lambda: vec![1.0; dim],
                kernel,
                ..Layer::new(dim as f64 / 32.0, 0.0)
            };
            let mut cloud = Cloud::<D, f16>::new(device(), &z, dim, &layer).unwrap();
            let stored = cloud.particles::<f64>().unwrap();
            let centred = |x: &[f64]| x.iter().map(|x| x - offset).collect::<Vec<_>>();
            assert_close::<f16>(&cast(&centred(&stored)), &centred(&z));
            cloud.step().unwrap();
            let moved = centred(&cloud.particles().unwrap());
            assert_close::<f16>(&cast(&moved), &centred(&exact(&stored, &layer).0));
        }
    }
}
