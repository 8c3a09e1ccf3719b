//! Impedance tomography: the forward model, the posterior, bad input, and the measured tank.

mod calibration;
mod challenge;
#[cfg(feature = "cli")]
mod command;
mod edgeless;
mod forward;
mod input;
mod phantom;
mod posterior;
mod tank;

use phantom::{Inclusion, even_arcs, simulate, skipping};
use wasserflow::eit::{self, Cells, Disc, Grid, Measurements, Mesh, Reconstruction, Row, Settings};
use wasserflow::monitor::Silent;

/// What `examples/phantom.csv` shows. No reflection or turn maps it onto itself.
const EXAMPLE: [Inclusion; 2] = [
    Inclusion::round([0.4, 0.3], 0.25, 1.5),
    Inclusion::round([-0.35, -0.4], 0.3, -1.5),
];

fn example_rows() -> Vec<Row> {
    simulate(
        &even_arcs(16),
        &skipping(16, 2),
        |at| phantom::truth(&EXAMPLE, at),
        5e-4,
        0,
    )
}

/// A disc with few nodes, for speed.
fn coarse(mut disc: Disc) -> Mesh {
    disc.rings = 9;
    disc.mesh().unwrap()
}

fn cells(mesh: &Mesh, across: usize) -> Cells {
    Cells::new(mesh, Grid::over(mesh, across)).unwrap()
}

fn quick() -> Settings {
    Settings {
        draws: 64,
        ..Settings::default()
    }
}

fn image<'a>(
    mesh: &'a Mesh,
    cells: &'a Cells,
    rows: Vec<Row>,
    settings: &Settings,
) -> Reconstruction {
    let measurements = Measurements::new(rows).unwrap();
    eit::reconstruct(mesh, cells, &measurements, settings, &mut Silent).unwrap()
}

/// The challenge's score of an image of the unit disc.
fn score(image: &Reconstruction, inclusions: &[Inclusion]) -> f64 {
    challenge::score(
        &phantom::classes(|at| phantom::truth(inclusions, at)),
        &image.classes,
    )
}

#[track_caller]
fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "{parts:?} not in: {message}"
    );
}
