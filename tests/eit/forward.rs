//! The forward model against mathematics.

use crate::phantom::{even_arcs, generator, normal, probes, skipping};
use crate::{cells, coarse};
use std::f64::consts::PI;
use wasserflow::eit::{Arc, Cells, Disc, Forward, Mesh, Probe, Reading};

/// An uneven body with uneven contacts, some of them nearly perfect.
struct Body {
    mesh: Mesh,
    cells: Cells,
    forward: Forward,
    image: Vec<f64>,
    impedances: Vec<f64>,
    probes: Vec<Probe>,
}

impl Body {
    fn new() -> Self {
        let mut random = generator(1);
        let mesh = coarse(Disc::even(9, false).unwrap());
        let cells = cells(&mesh, 6);
        Self {
            forward: Forward::new(&mesh, &cells),
            image: cells
                .centres()
                .iter()
                .map(|_| normal(&mut random))
                .collect(),
            impedances: (0..9).map(|k| 0.1_f64.powi(1 + k % 4)).collect(),
            probes: probes(&mesh, &skipping(9, 1)),
            mesh,
            cells,
        }
    }

    fn fields(&self, image: &[f64]) -> wasserflow::eit::Fields<'_> {
        let conductivities: Vec<f64> = image.iter().map(|x| 0.7 * x.exp()).collect();
        self.forward
            .solve(&conductivities, &self.impedances)
            .unwrap()
    }

    /// Central differences of `f` by each cell, cell after cell.
    fn differences(&self, f: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
        let by = |cell: usize| {
            let [ahead, behind] = [3e-4, -3e-4].map(|step| {
                let mut image = self.image.clone();
                image[cell] += step;
                f(&image)
            });
            ahead.into_iter().zip(behind).map(|(a, b)| (a - b) / 6e-4)
        };
        (0..self.cells.centres().len()).flat_map(by).collect()
    }
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let error: f64 = found
        .iter()
        .zip(expected)
        .map(|(a, b)| (a - b).powi(2))
        .sum();
    let error = (error / expected.iter().map(|b| b * b).sum::<f64>()).sqrt();
    println!("relative error {error:.1e}");
    assert!(error < tolerance, "relative error {error:e}");
}

#[test]
fn swapping_the_driving_and_sensing_pairs_changes_no_reading() {
    let body = Body::new();
    let swap = |reading: Reading| Reading {
        source: reading.plus,
        sink: reading.minus,
        plus: reading.source,
        minus: reading.sink,
        ..reading
    };
    let swapped = probes(
        &body.mesh,
        &Vec::from_iter(skipping(9, 1).into_iter().map(swap)),
    );
    let fields = body.fields(&body.image);
    assert_close(
        &fields.voltages(&swapped),
        &fields.voltages(&body.probes),
        1e-8,
    );
}

#[test]
fn the_jacobian_matches_central_differences() {
    let body = Body::new();
    let differences = body.differences(|image| body.fields(image).voltages(&body.probes));
    assert_close(
        &body.fields(&body.image).jacobian(&body.probes),
        &differences,
        1e-6,
    );
}

/// With a large contact impedance `z`, an electrode spreads its current evenly and reads the mean
/// potential under it, plus `z I / width`. For `L` electrodes of angle `w` and currents `cos nθ`,
/// the disc's Dirichlet-to-Neumann eigenvalues `σk/R` then give potentials of `cos nθ` times
/// `L/(2πσ) Σ sinc²(kw/2) / |k|`, over all `k = n mod L`.
///
/// The current jumps at the electrodes' ends, so the error is `h² log h` and the order a little under 2.
#[test]
fn a_uniform_disc_converges_to_its_eigenvalues() {
    let (count, conductivity, impedance) = (8, 0.7, 1e3);
    let arcs: Vec<Arc> = even_arcs(count);
    let (pitch, width) = (2.0 * PI / count as f64, arcs[0].width.to_radians());
    let errors = |rings: usize| {
        let mut disc = Disc::new(arcs.clone()).unwrap();
        (disc.rings, disc.radius) = (rings, 0.3);
        let mesh = disc.mesh().unwrap();
        let forward = Forward::uniform(&mesh);
        let fields = forward
            .solve(&[conductivity], &vec![impedance; count])
            .unwrap();
        let chord = |edge: &wasserflow::eit::Contact| {
            let [a, b] = edge.nodes.map(|node| mesh.nodes()[node]);
            (a[0] - b[0]).hypot(a[1] - b[1])
        };
        let length = mesh.contacts().iter().map(chord).sum::<f64>() / count as f64;
        [1, 2, 3].map(|n: i32| {
            let wave = |electrode: usize| (f64::from(n) * pitch * (electrode - 1) as f64).cos();
            let pairs = (2..=count).flat_map(|source| (2..=count).map(move |plus| (source, plus)));
            let reading = |(source, plus)| Reading {
                source,
                sink: 1,
                plus,
                minus: 1,
                current: wave(source) * wave(plus),
            };
            let readings: Vec<Reading> = pairs.map(reading).collect();
            let power: f64 = fields.voltages(&probes(&mesh, &readings)).iter().sum();
            let found = power / (count as f64 / 2.0) - impedance / length;
            let alias = |m: i32| {
                let k = f64::from(n + m * count as i32).abs();
                ((k * width / 2.0).sin() / (k * width / 2.0)).powi(2) / k
            };
            let exact = (-2000..=2000).map(alias).sum::<f64>() / (pitch * conductivity);
            (found / exact - 1.0).abs()
        })
    };
    let (rough, fine) = (errors(13), errors(52));
    for (rough, fine) in rough.into_iter().zip(fine) {
        let order = (rough / fine).log(4.0);
        println!("errors {rough:.1e} and {fine:.1e}, order {order:.2}");
        // A known miss of the aim of order 2: docs/validation.md gives 1.7 to 1.8.
        assert!(order > 1.6 && fine < 5e-3, "{rough:e}, {fine:e}");
    }
}
