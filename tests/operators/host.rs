//! What only the host's CPU path promises: equal bits on any threads, and refusals that name a cause.

use crate::cases::{cast, check, clouds, normals};
use crate::rwpo::stepped;
use wasserflow::Cpu;
use wasserflow::core::attention::{Attention, Score};
use wasserflow::core::cpu::Serial;
use wasserflow::core::{Error, f16};
use wasserflow::rwpo::{self, Kernel, Layer};

fn on_threads<R: Send>(count: usize, job: impl Fn() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new()
        .num_threads(count)
        .build()
        .unwrap()
        .install(job)
}

#[test]
fn a_step_gives_equal_bits_at_any_thread_count() {
    check(20, clouds(1000..4000_usize, 1..12_usize), |case| {
        let (z, layer) = case.build::<f32>();
        let mut memory = vec![u64::MAX; 1 << 20];
        let alone = stepped(
            wasserflow::core::cpu::Cpu::<f32, _>::new(Serial::new(&mut memory)),
            &z,
            &layer,
        );
        for threads in [1, 2, 7] {
            assert!(on_threads(threads, || stepped(Cpu::<f32>::default(), &z, &layer)) == alone);
        }
    });
}

#[test]
fn attention_gives_equal_bits_at_any_thread_count() {
    let x: Vec<f32> = cast(&normals(0, 1000 * 9));
    let attend = || {
        let (spec, mut out) = (Attention::square(1000, 9, Score::Dot, 0.3), x.clone());
        spec.apply(&mut Cpu::<f32>::default(), [&x[..]; 3], None, &mut out[..])
            .unwrap();
        out
    };
    assert!(on_threads(1, attend) == on_threads(5, attend));
}

#[test]
fn lent_memory_one_word_short_is_a_capacity_error() {
    let attend = |words| {
        let (x, mut out, mut memory) = ([0.0_f32, 1.0], [0.0; 2], vec![0; words]);
        let mut cpu = wasserflow::core::cpu::Cpu::new(Serial::new(&mut memory));
        let done = Attention::square(2, 1, Score::Dot, 1.0_f32).apply(
            &mut cpu,
            [&x[..]; 3],
            None,
            &mut out[..],
        );
        (done, cpu.executor().wanted())
    };
    let wanted = attend(0).1;
    assert_eq!(attend(wanted - 1).0, Err(Error::Capacity));
    assert_eq!(attend(wanted).0, Ok(()));
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let good = [0.0_f32, 1.0, 2.0, 3.0, 4.0, 5.0];
    let layer = || Layer::new(0.1, 1.0);
    let cases = [
        (
            vec![0.0, 1.0, 2.0, f32::NAN],
            2,
            layer(),
            "coordinate 1 of particle 1",
        ),
        (
            vec![0.0, 1.0, 2.0, 3.0, -0.0, 1.0],
            2,
            layer(),
            "particles 0 and 2",
        ),
        (vec![], 2, layer(), "0 values"),
        (good.to_vec(), 4, layer(), "dimension 4"),
        (good.to_vec(), 0, layer(), "dimension 0"),
        (good.to_vec(), 2, Layer::new(0.0, 1.0), "step size"),
        (good.to_vec(), 2, Layer::new(-1.0, 1.0), "step size"),
        (good.to_vec(), 2, Layer::new(f64::NAN, 1.0), "step size"),
        (good.to_vec(), 2, Layer::new(0.1, -1.0), "lambda"),
        (
            good.to_vec(),
            2,
            Layer {
                beta: 0.0,
                ..layer()
            },
            "beta",
        ),
        (
            good.to_vec(),
            2,
            Layer {
                lambda: vec![1.0; 3],
                ..layer()
            },
            "3 values of lambda",
        ),
    ];
    for (before, dim, layer, cause) in cases {
        let mut after = before.clone();
        let message = rwpo::step(&mut after, dim, &layer, 1)
            .unwrap_err()
            .to_string();
        assert!(message.contains(cause), "{message}");
        assert!(
            after
                .iter()
                .zip(before)
                .all(|(a, b)| a.to_bits() == b.to_bits())
        );
    }
}

#[test]
fn overflowing_the_format_is_an_error() {
    let mut particles = [f16::MAX, f16::from_f32(65_000.0)];
    let outcome = rwpo::step(&mut particles, 1, &Layer::new(1e6, 0.0), 1);
    assert!(matches!(outcome, Err(rwpo::Error::Overflow)));

    let stored = [-60_000.0, 60_000.0].map(f16::from_f32);
    let layer = Layer::new(1e10, 0.0);
    let mut cloud = rwpo::Cloud::<_, f16>::new(Cpu::<f32>::default(), &stored, 1, &layer).unwrap();
    assert!(matches!(cloud.step(), Err(rwpo::Error::Overflow)));
}

/// A step scales with its units, so extreme ones must give the scaled result.
#[test]
fn any_units_give_the_same_step() {
    let z = normals(4, 300 * 2);
    for kernel in [Kernel::Joint, Kernel::Coordinate] {
        for step in [0.001953125, 0.5] {
            let layer = |unit: f64| Layer {
                kernel,
                ..Layer::new(step * unit * unit, 2.0 / unit)
            };
            let mut expected = crate::cases::rounded::<f32>(&z);
            rwpo::step(&mut expected, 2, &layer(1.0), 1).unwrap();
            for unit in [-55, -30, -14, 14, 30, 55].map(|bits| 2_f64.powi(bits)) {
                let mut scaled: Vec<f32> = z.iter().map(|x| (x * unit) as f32).collect();
                rwpo::step(&mut scaled, 2, &layer(unit), 1).unwrap();
                scaled.iter_mut().for_each(|x| *x /= unit as f32);
                crate::tolerance::assert_close(&scaled, &expected);
            }
        }
    }
}
