//! Times the EIT model. `bench/peers/eit.py` runs this beside SciPy and pyEIT.
//!
//! `WASSERFLOW_SHAPES` lists the jobs, `gradients` or `jacobian`, with spaces between. Each may be
//! followed by `:` and the folder of a mesh.

mod common;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use std::path::Path;
use wasserflow::eit::{Cells, Datum, Disc, Forward, Grid, Mesh, Misfit, Probe, Reading};

/// As many images as the sampler has chains.
const IMAGES: usize = 128;

/// Every pair of neighbours, read while each drives.
fn adjacent(mesh: &Mesh) -> Vec<Probe> {
    let count = mesh.electrodes().len();
    let reading = |k: usize| Reading {
        source: k / count + 1,
        sink: (k / count + 1) % count + 1,
        plus: k % count + 1,
        minus: (k + 1) % count + 1,
        current: 1.0,
    };
    (0..count * count)
        .map(|k| reading(k).on(mesh).unwrap())
        .collect()
}

fn model(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("eit");
    group.sampling_mode(SamplingMode::Flat);
    for shape in common::shapes("gradients jacobian") {
        let (job, mesh) = match shape.split_once(':') {
            Some((job, folder)) => (job, Mesh::read(Path::new(folder), &Default::default())),
            None => (&shape[..], Disc::even(32, false).unwrap().mesh()),
        };
        let mesh = mesh.unwrap();
        let (probes, impedances) = (adjacent(&mesh), vec![0.01; mesh.electrodes().len()]);
        if job == "jacobian" {
            let (forward, uniform) = (
                Forward::by_triangle(&mesh),
                vec![1.0; mesh.triangles().len()],
            );
            let jacobian = || {
                forward
                    .solve(&uniform, &impedances)
                    .unwrap()
                    .jacobian(&probes)
            };
            group.bench_function(job, |bencher| bencher.iter(jacobian));
            continue;
        }
        let cells = Cells::new(&mesh, Grid::over(&mesh, Grid::ACROSS)).unwrap();
        let datum = |&probe| Datum {
            probe,
            voltage: 0.0,
            noise: 1.0,
        };
        let data: Vec<Datum> = probes.iter().map(datum).collect();
        let misfit = Misfit::new(&Forward::new(&mesh, &cells), 1.0, &impedances, &data).unwrap();
        let images = common::normals(0, IMAGES * cells.centres().len());
        let images: Vec<f64> = images.into_iter().map(f64::from).collect();
        let (mut values, mut gradients) = (vec![0.0; IMAGES], images.clone());
        group.bench_function(job, |bencher| {
            bencher.iter(|| misfit.evaluate::<f64>(&images, &mut values, &mut gradients));
        });
    }
}

criterion_group! { name = benches; config = common::quick(); targets = model }
criterion_main!(benches);
