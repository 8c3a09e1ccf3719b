//! General attention.

use crate::cases::{cast, check, normals, rounded, sizes};
use crate::oracle;
use crate::tolerance::assert_close;
use proptest::prelude::*;
use std::borrow::{Borrow, BorrowMut};
use wasserflow::core::attention::{Attention, Score};
use wasserflow::core::{Element, f16};
use wasserflow::device::Device;

/// Standard normal queries, keys and values.
pub fn inputs<T>(spec: &Attention<T>, seed: u64) -> [Vec<f64>; 3] {
    let sizes = [
        spec.queries * spec.dim,
        spec.keys * spec.dim,
        spec.keys * spec.value_dim,
    ];
    [0, 1, 2].map(|i| normals(seed ^ i as u64, spec.batches * sizes[i]))
}

/// Attends on the device with storage `E`, checks the result against the oracle, and returns it.
pub fn compare<D: Device, E: Element>(
    mut device: D,
    spec: Attention<D::Real>,
    qkv: [Vec<f64>; 3],
    bias: Option<Vec<f64>>,
) -> Vec<f64> {
    let [q, k, v] = qkv.map(|x| rounded::<E>(&x));
    let bias = bias.map(|bias| rounded::<D::Real>(&bias));
    let arrays = [&q, &k, &v].map(|x| device.upload::<E>(&cast(x)).unwrap());
    let bias_array = bias
        .as_ref()
        .map(|bias| device.upload::<D::Real>(&cast(bias)).unwrap());
    let size = spec.batches * spec.queries * spec.value_dim;
    let mut out = device.upload(&vec![E::of(f64::NAN); size]).unwrap();
    let (qkv, bias_buffer) = (
        arrays.each_ref().map(Borrow::borrow),
        bias_array.as_ref().map(Borrow::borrow),
    );
    let done = spec.apply::<D, E>(&mut device, qkv, bias_buffer, out.borrow_mut());
    done.map_err(Into::into).unwrap();
    let out = device.read::<E>(out.borrow()).unwrap();

    let batch = |(batch, values): (usize, &[f64])| {
        oracle::attention(spec.queries, values, spec.value_dim, |i, j| {
            if spec.causal && j + spec.queries > i + spec.keys {
                return f64::NEG_INFINITY;
            }
            let (i, j) = (batch * spec.queries + i, batch * spec.keys + j);
            let pairs = (0..spec.dim).map(|c| (q[i * spec.dim + c], k[j * spec.dim + c]));
            let score: f64 = match spec.score {
                Score::Dot => pairs.map(|(q, k)| q * k).sum(),
                Score::Distance => pairs.map(|(q, k)| -(q - k).powi(2)).sum(),
            };
            spec.scale.to::<f64>() * score + bias.as_ref().map_or(0.0, |bias| bias[j])
        })
    };
    let expected: Vec<f64> = v
        .chunks(spec.keys * spec.value_dim)
        .enumerate()
        .flat_map(batch)
        .collect();
    assert_close(&out, &expected);
    cast(&out)
}

pub fn attention_matches_the_oracle<D: Device>(device: impl Fn() -> D) {
    let dims = || {
        prop_oneof![
            1..10_usize,
            prop::sample::select(vec![16, 17, 33, 64, 65, 128, 147])
        ]
    };
    let shapes = (1..3_usize, sizes(), sizes(), dims(), dims());
    check(
        80,
        (shapes, any::<[bool; 4]>(), any::<u64>()),
        |(shape, flags, seed)| {
            let ((batches, queries, keys, dim, value_dim), [dot, causal, biased, half]) =
                (shape, flags);
            let spec = Attention {
                batches,
                queries,
                keys,
                dim,
                value_dim,
                score: if dot { Score::Dot } else { Score::Distance },
                scale: (dim as f64).powf(-0.5).to(),
                causal,
            };
            let mut qkv = inputs(&spec, seed);
            if !dot && !half {
                qkv[..2].iter_mut().flatten().for_each(|x| *x += 1e3);
            }
            let bias = biased.then(|| normals(!seed, batches * keys));
            match half {
                true => compare::<D, f16>(device(), spec, qkv, bias),
                false => compare::<D, D::Real>(device(), spec, qkv, bias),
            };
        },
    );
}

pub fn one_key_gives_its_value<D: Device>(device: impl Fn() -> D) {
    let spec = Attention::square(1, 64, Score::Dot, Element::of(1.0));
    let qkv = inputs(&spec, 0).map(|x| x.iter().map(|x| 3.0 * x).collect::<Vec<_>>());
    let value = rounded::<f16>(&qkv[2]);
    assert_eq!(compare::<D, f16>(device(), spec, qkv, None), value);
}

pub fn hidden_keys_and_blind_queries_are_exact<D: Device>(device: impl Fn() -> D) {
    for dim in [3, 32] {
        // Whole tiles of keys are hidden, and under the mask the first 590 queries see none.
        let spec = Attention {
            causal: true,
            ..Attention::square(600, dim, Score::Dot, Element::of(0.25))
        };
        let bias: Vec<f64> = (0..600)
            .map(|j| if j < 590 { f64::NEG_INFINITY } else { 0.0 })
            .collect();
        let single = compare::<D, D::Real>(device(), spec, inputs(&spec, 1), Some(bias.clone()));
        let half = compare::<D, f16>(device(), spec, inputs(&spec, 1), Some(bias));
        assert!(
            [single, half]
                .iter()
                .all(|out| out[..590 * dim].iter().all(|&x| x == 0.0))
        );
    }
}

pub fn half_storage_survives_logits_beyond_its_range<D: Device>(device: impl Fn() -> D) {
    for (score, dim) in [
        (Score::Dot, 5),
        (Score::Dot, 64),
        (Score::Distance, 5),
        (Score::Distance, 147),
    ] {
        let spec = Attention::square(33, dim, score, Element::of(1.0));
        let mut qkv = inputs(&spec, 2);
        qkv[..2].iter_mut().flatten().for_each(|x| *x *= 300.0);
        compare::<D, f16>(device(), spec, qkv, None);
    }
}
