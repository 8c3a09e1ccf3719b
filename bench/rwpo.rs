//! Times the RWPO step in `f32`. `bench/peers/rwpo.py` runs this beside the peers.
//!
//! `WASSERFLOW_SHAPES` lists the shapes, as `N,d,regime` with spaces between.

mod common;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use wasserflow::Cpu;
use wasserflow::core::rwpo::{Rwpo, Work};
use wasserflow::core::{Kernel, Shape};

const SHAPES: &str = "128,4,dense 1024,10,dense 4096,2,dense 4096,16,dense 4096,64,dense \
                      4096,128,dense 32768,2,local 32768,3,local";

/// The layer of a regime, for a standard normal cloud.
fn layer(Shape { rows, dim }: Shape, regime: &str) -> Rwpo<'static, f32> {
    let (n, d) = (rows as f32, dim as f32);
    let local = (20.0 / n).powf(2.0 / d) / 2.0;
    match regime {
        "dense" => Rwpo::new(d / 4.0, 0.5),
        "medium" => Rwpo::new(d / 64.0, 0.5),
        "steep" => Rwpo::new(1.0 / 9.0, 30.0),
        "local" => Rwpo::new(local, 0.5),
        "penalised" => Rwpo::new(local, 10.0 / local.sqrt()),
        _ => match regime
            .strip_prefix("coordinate=")
            .and_then(|step| step.parse().ok())
        {
            Some(step) => Rwpo {
                kernel: Kernel::Coordinate,
                ..Rwpo::new(step, 0.5)
            },
            None => panic!("a regime is dense, medium, steep, local, penalised or coordinate=H"),
        },
    }
}

fn step(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("rwpo");
    group.sampling_mode(SamplingMode::Flat);
    for name in common::shapes(SHAPES) {
        let [rows, dim, regime] = name.split(',').collect::<Vec<_>>()[..] else {
            panic!("a shape is N,d,regime");
        };
        let [rows, dim] = [rows, dim].map(|size| size.parse().expect("N and d are whole numbers"));
        let shape = Shape { rows, dim };
        let layer = layer(shape, regime);
        let start = common::normals(0, rows * dim);
        let softmaxes = rows * layer.kernel.softmaxes(shape).dim;
        let [mut cloud, mut drifted, mut shift] = [(); 3].map(|()| start.clone());
        let (mut bias, mut own) = (vec![0.0; softmaxes], vec![0.0; softmaxes]);
        let mut cpu = Cpu::<f32>::default();
        group.bench_function(&name, |bencher| {
            bencher.iter(|| {
                cloud.copy_from_slice(&start);
                let work = Work {
                    drifted: &mut drifted[..],
                    shift: &mut shift[..],
                    bias: &mut bias[..],
                    own: &mut own[..],
                };
                layer
                    .step(&mut cpu, shape, &mut cloud[..], None, work)
                    .unwrap();
            });
        });
    }
}

criterion_group! { name = benches; config = common::quick(); targets = step }
criterion_main!(benches);
