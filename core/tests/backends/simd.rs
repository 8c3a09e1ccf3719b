//! The SIMD backend on whatever instruction set these tests are built for.

use crate::tolerance::assert_close;
use crate::{oracle, uniform};
use wasserflow_core::attention::{Attention, Score};
use wasserflow_core::cpu::{Cpu, Serial, Tuned};
use wasserflow_core::rwpo::Work;
use wasserflow_core::{Element, Kernel, Rwpo, Shape};

fn cast<A: Element, B: Element>(values: &[A]) -> Vec<B> {
    values.iter().map(|x| x.to()).collect()
}

#[test]
#[cfg(target_arch = "aarch64")]
fn the_instruction_set_is_neon() {
    use fearless_simd::Level;
    let level = Level::try_detect().unwrap_or(Level::baseline());
    assert!(level.as_neon().is_some(), "{level:?}");
}

/// Checks a step of a cloud, once that is rounded to `T`.
fn check_step<T: Tuned>(cloud: &[f64], dim: usize, [step, lambda]: [f64; 2], kernel: Kernel) {
    let mut memory = vec![0; 1 << 18];
    let mut cpu = Cpu::<T, _>::new(Serial::new(&mut memory));
    let (rows, mut cloud) = (cloud.len() / dim, cast::<f64, T>(cloud));
    let (shape, joint) = (Shape { rows, dim }, kernel == Kernel::Joint);
    let (exact, _) = oracle::rwpo(&cast(&cloud), step, &vec![lambda; dim], 1.0, joint);
    let softmaxes = kernel.softmaxes(shape).size().unwrap();
    let work = Work {
        drifted: &mut cloud.clone()[..],
        shift: &mut cloud.clone()[..],
        bias: &mut vec![0.0; softmaxes][..],
        own: &mut vec![T::of(0.0); softmaxes][..],
    };
    let layer = Rwpo::<T> {
        kernel,
        ..Rwpo::new(T::of(step), T::of(lambda))
    };
    (layer.step::<_, T>(&mut cpu, shape, &mut cloud, None, work)).unwrap();
    assert_close(&cloud, &exact);
}

fn steps<T: Tuned>() {
    // The centre and half-width of the cloud, h and λ: dense, local, offset, and widely biased.
    let regimes = [
        (0.0, 2.0, 0.5, 1.0),
        (0.0, 2.0, 1.0 / 256.0, 1.0),
        (1e4, 1.0, 0.125, 2.0),
        (0.0, 16.0, 0.0625, 32.0),
    ];
    for (rows, dim) in [(1, 1), (97, 1), (131, 2), (49, 3), (70, 17), (33, 65)] {
        for (centre, width, step, lambda) in regimes {
            for kernel in [Kernel::Joint, Kernel::Coordinate] {
                let spread = uniform(1, rows * dim).into_iter();
                let cloud: Vec<_> = spread.map(|x| centre + width * x).collect();
                check_step::<T>(&cloud, dim, [step, lambda], kernel);
            }
        }
    }
}

#[test]
fn steep_biases_and_heavy_tails_match_the_oracle() {
    for (seed, (rows, dim)) in (1..).zip([(600, 4), (400, 7), (250, 16), (150, 70)]) {
        let flat = uniform(seed, rows * dim);
        let cauchy = flat.iter().map(|x| (x * std::f64::consts::FRAC_PI_2).tan());
        let cauchy: Vec<_> = cauchy.collect();
        for settings in [[1.0, 10.0], [0.25, 8.0], [0.125, 64.0], [4.0, 0.5]] {
            for width in [4.0, 8.0, 16.0, 32.0] {
                let cloud: Vec<_> = flat.iter().map(|x| width * x).collect();
                check_step::<f32>(&cloud, dim, settings, Kernel::Joint);
            }
            check_step::<f32>(&cauchy, dim, settings, Kernel::Joint);
            check_step::<f64>(&cauchy, dim, settings, Kernel::Joint);
        }
    }
}

#[test]
fn particles_at_both_ends_of_the_format_leave_the_rest_alone() {
    let mut cloud = uniform(1, 60 * 5);
    (cloud[0], cloud[5]) = (3e38, -3e38);
    check_step::<f32>(&cloud, 5, [1.0, 0.0], Kernel::Joint);
}

fn attends<T: Tuned>() {
    let mut memory = vec![0; 1 << 18];
    let mut cpu = Cpu::<T, _>::new(Serial::new(&mut memory));
    for (rows, dim) in [(1, 1), (67, 3), (50, 20)] {
        for score in [Score::Dot, Score::Distance] {
            let [q, k, v] = [1, 2, 3].map(|seed| uniform(seed, rows * dim));
            let term = |q: f64, k: f64| match score {
                Score::Dot => q * k,
                Score::Distance => -(q - k).powi(2),
            };
            let exact = oracle::attention(rows, &v, dim, |i, j| {
                (0..dim).map(|c| term(q[i * dim + c], k[j * dim + c])).sum()
            });
            let [q, k, v] = [q, k, v].map(|values| cast::<f64, T>(&values));
            let (mut out, attention) = (v.clone(), Attention::square(rows, dim, score, T::of(1.0)));
            (attention.apply::<_, T>(&mut cpu, [&q, &k, &v], None, &mut out)).unwrap();
            assert_close(&out, &exact);
        }
    }
}

#[test]
fn a_step_matches_the_oracle() {
    steps::<f32>();
    steps::<f64>();
}

#[test]
fn attention_matches_the_oracle() {
    attends::<f32>();
    attends::<f64>();
}
