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

fn steps<T: Tuned>() {
    let mut memory = vec![0; 1 << 18];
    let mut cpu = Cpu::<T, _>::new(Serial::new(&mut memory));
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
                let shape = Shape { rows, dim };
                let spread = uniform(1, rows * dim).into_iter();
                let mut cloud: Vec<T> = spread.map(|x| T::of(centre + width * x)).collect();
                let (z, joint) = (cast(&cloud), kernel == Kernel::Joint);
                let (exact, _) = oracle::rwpo(&z, step, &vec![lambda; dim], 1.0, joint);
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
        }
    }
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
