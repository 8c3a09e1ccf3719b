//! Soft thresholding.

use crate::cases::{cast, check, normals, rounded, sizes};
use crate::oracle::soft_threshold;
use crate::tolerance::assert_close;
use proptest::prelude::*;
use std::borrow::{Borrow, BorrowMut};
use wasserflow::core::shrinkage::shrink;
use wasserflow::core::{Coefficient, Element, Shape, f16};
use wasserflow::device::Device;

/// Shrinks rows of `dim` by one threshold, or one a column.
fn shrunk<D: Device, E: Element>(
    mut device: D,
    x: &[f64],
    dim: usize,
    thresholds: &[f64],
) -> Vec<E> {
    let columns = device.upload::<D::Real>(&cast(thresholds)).unwrap();
    let threshold = match thresholds {
        [only] => Coefficient::Uniform(only.to()),
        _ => Coefficient::PerColumn(columns.borrow()),
    };
    let shape = Shape {
        rows: x.len() / dim,
        dim,
    };
    let (x, mut out) = (
        device.upload::<E>(&cast(x)).unwrap(),
        device.zeros::<E>(x.len()).unwrap(),
    );
    let done = shrink::<D, E>(&mut device, shape, x.borrow(), threshold, out.borrow_mut());
    done.map_err(Into::into).unwrap();
    device.read(out.borrow()).unwrap()
}

fn compare<D: Device, E: Element>(device: D, x: &[f64], dim: usize, thresholds: &[f64]) {
    let x = rounded::<E>(x);
    let exact = |(&x, &threshold)| soft_threshold(x, threshold);
    let expected: Vec<f64> = x.iter().zip(thresholds.iter().cycle()).map(exact).collect();
    let actual = shrunk::<D, E>(device, &x, dim, thresholds);
    assert_close(&actual, &expected);
    let exact_zero = |(x, &expected): (&E, &f64)| expected != 0.0 || x.to::<f64>() == 0.0;
    assert!(actual.iter().zip(&expected).all(exact_zero));
}

pub fn shrinkage_matches_its_definition<D: Device>(device: impl Fn() -> D) {
    check(
        40,
        (sizes(), 1..200_usize, any::<bool>(), any::<u64>()),
        |(rows, dim, uniform, seed)| {
            let x = normals(seed, rows * dim);
            let thresholds = normals(!seed, if uniform { 1 } else { dim });
            let thresholds =
                rounded::<D::Real>(&thresholds.iter().map(|t| t.abs()).collect::<Vec<_>>());
            compare::<D, D::Real>(device(), &x, dim, &thresholds);
            compare::<D, f16>(device(), &x, dim, &thresholds);
        },
    );
}

pub fn shrinkage_is_non_expansive<D: Device>(device: impl Fn() -> D) {
    // On a grid of 1/1024 nothing rounds, so the inequality is exact.
    let grid = |seed| {
        normals(seed, 500)
            .iter()
            .map(|x| (x * 1024.0).round() / 1024.0)
            .collect::<Vec<_>>()
    };
    check(20, (any::<u64>(), 0..2048), |(seed, threshold)| {
        let (x, y) = (grid(seed), grid(!seed));
        let apply = |x| {
            cast::<_, f64>(&shrunk::<D, D::Real>(
                device(),
                x,
                5,
                &[f64::from(threshold) / 1024.0],
            ))
        };
        let (sx, sy) = (apply(&x), apply(&y));
        assert!((0..500).all(|e| (sx[e] - sy[e]).abs() <= (x[e] - y[e]).abs()));
    });
}
