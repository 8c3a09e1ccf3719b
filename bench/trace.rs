//! Times the Jacobian trace of a tanh network in `f32`. `bench/peers/trace.py` runs this beside JAX.
//!
//! `WASSERFLOW_SHAPES` lists the shapes, as `N,d,width[,width...]` with spaces between.

mod common;

use common::normals;
use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use wasserflow::Cpu;
use wasserflow::core::score::{Activation, Network, Trace, Triple};

const SHAPES: &str = "64,2,32 16384,2,128 4096,100,128 4096,10,64,64 1024,100,128,128";

fn fields(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("trace");
    group.sampling_mode(SamplingMode::Flat);
    for name in common::shapes(SHAPES) {
        let sizes: Vec<usize> = name
            .split(',')
            .map(|size| size.parse().expect("a size"))
            .collect();
        let (&[rows, dim], widths) = sizes.split_first_chunk().expect("a shape is N,d,width");
        let mut network = Network {
            dim,
            widths,
            activation: Activation::Tanh,
            skip: false,
            parameters: &[][..],
        };
        let parameters = normals(0, network.parameter_count().unwrap());
        let parameters: Vec<f32> = parameters.iter().map(|x| 0.1 * x).collect();
        network.parameters = &parameters;
        let (x, score) = (normals(1, rows * dim), normals(2, rows * dim));
        let mut out = Triple {
            position: x.clone(),
            log_density: vec![0.0; rows],
            score: x.clone(),
        };
        let mut cpu = Cpu::<f32>::default();
        group.bench_function(&name, |bencher| {
            bencher.iter(|| {
                cpu.fields::<f32>(network, 0.0, rows, [&x, &score], out.view_mut())
                    .unwrap()
            });
        });
    }
}

criterion_group! { name = benches; config = common::quick(); targets = fields }
criterion_main!(benches);
