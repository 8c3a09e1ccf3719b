//! Images of simulated phantoms, and the honesty of their intervals.

use crate::phantom::{self, CONDUCTIVITY, Inclusion, even_arcs, normal, simulate, skipping, truth};
use crate::{EXAMPLE, assert_mentions, cells, coarse, example_rows, image, quick, score};
use rand::seq::SliceRandom;
use wasserflow::eit::{
    self, Class, Disc, Estimate, Mesh, Method, Point, Reconstruction, Row, Settings,
};
use wasserflow::monitor::Silent;

pub fn disc(arcs: Vec<eit::Arc>) -> Mesh {
    let mut disc = Disc::new(arcs).unwrap();
    disc.rings = 12;
    disc.mesh().unwrap()
}

/// An image on the even disc of 16 electrodes.
fn sixteen(rows: Vec<Row>, settings: &Settings) -> Reconstruction {
    let mesh = disc(even_arcs(16));
    image(&mesh, &cells(&mesh, 24), rows, settings)
}

/// The share of the cells that `counts` whose interval holds the `truth`.
fn coverage(
    found: &Reconstruction,
    truth: impl Fn(Point) -> f64,
    counts: impl Fn(Point) -> bool,
) -> f64 {
    let cells = found
        .estimates
        .iter()
        .filter(|cell| counts([cell.x, cell.y]));
    let hits: Vec<bool> = cells
        .map(|cell| (cell.q05..=cell.q95).contains(&truth([cell.x, cell.y])))
        .collect();
    hits.iter().filter(|&&hit| hit).count() as f64 / hits.len() as f64
}

fn nearest(found: &Reconstruction, [x, y]: Point) -> Estimate {
    let apart = |cell: &&Estimate| (cell.x - x).hypot(cell.y - y);
    *found
        .estimates
        .iter()
        .min_by(|a, b| apart(a).total_cmp(&apart(b)))
        .unwrap()
}

#[test]
fn the_example_is_found_with_intervals_that_hold_its_contrasts() {
    let found = sixteen(
        example_rows(),
        &Settings {
            draws: 256,
            linear: true,
            ..quick()
        },
    );
    assert!(found.trusted() && !found.linear && !found.ratio, "{found}");
    assert_mentions(&found.notes[0], &["too large to linearise"]);
    assert!(
        found.inclusions.len() == 2 && score(&found, &EXAMPLE) > 0.85,
        "{found}"
    );
    let contrast = |at| truth(&EXAMPLE, at);
    assert!(
        coverage(&found, contrast, |at| contrast(at) != 0.0) > 0.8,
        "{found}"
    );
    assert!(
        (found.background.conductivity / CONDUCTIVITY - 1.0).abs() < 0.03,
        "{found}"
    );
    assert!((5e-4..1e-3).contains(&found.noise), "{found}");
}

#[test]
fn neither_the_order_of_rows_nor_the_threads_change_a_bit() {
    let mut rows = example_rows();
    let images = [1, 3].map(|threads| {
        rows.shuffle(&mut phantom::generator(threads as u64));
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        let found = pool.install(|| sixteen(rows.clone(), &quick()));
        (found.estimates, found.classes)
    });
    assert!(images[0] == images[1]);
}

#[test]
fn clockwise_numbers_mirror_the_image() {
    let mesh = coarse(Disc::even(16, true).unwrap());
    let mirrored = EXAMPLE.map(|one| Inclusion {
        centre: [-one.centre[0], one.centre[1]],
        ..one
    });
    let found = image(&mesh, &cells(&mesh, 10), example_rows(), &quick());
    assert!(
        score(&found, &mirrored) > 0.7 && score(&found, &EXAMPLE) < 0.2,
        "{found}"
    );
}

#[test]
fn uneven_electrodes_with_one_removed_and_a_free_protocol_still_image() {
    let mut arcs = even_arcs(16);
    for (k, arc) in arcs.iter_mut().enumerate() {
        arc.angle += 12.0 * (0.8 * k as f64).sin();
        arc.width = 4.0 + (k % 3) as f64 * 3.0;
    }
    arcs.remove(6);
    let mut readings = phantom::protocol(16, (1..=16).map(|k| (k, (5 * k + 2) % 16 + 1)));
    readings.retain(|r| ![r.source, r.sink, r.plus, r.minus].contains(&7));
    let (rows, mesh) = (
        simulate(&arcs, &readings, |at| truth(&EXAMPLE, at), 5e-4, 1),
        disc(arcs),
    );
    let found = image(&mesh, &cells(&mesh, 10), rows, &quick());
    assert!(found.trusted() && score(&found, &EXAMPLE) > 0.75, "{found}");
}

#[test]
fn more_electrodes_than_patterns_still_image() {
    let rows = simulate(
        &even_arcs(40),
        &skipping(40, 4),
        |at| truth(&EXAMPLE, at),
        2e-4,
        4,
    );
    let mesh = disc(even_arcs(40));
    let found = image(&mesh, &cells(&mesh, 10), rows, &quick());
    assert!(found.trusted() && score(&found, &EXAMPLE) > 0.85, "{found}");
}

#[test]
fn a_faint_change_in_other_units_keeps_its_size_and_is_linearised() {
    let faint = [Inclusion::round([0.3, -0.2], 0.35, 0.02)];
    let mut rows = simulate(
        &even_arcs(16),
        &skipping(16, 2),
        |at| truth(&faint, at),
        1e-5,
        2,
    );
    for row in &mut rows {
        (row.baseline, row.frame) = (1e3 * row.baseline, 1e3 * row.frame);
        row.reading.current *= 1e-3;
    }
    let found = sixteen(
        rows,
        &Settings {
            linear: true,
            ..quick()
        },
    );
    let middle = nearest(&found, faint[0].centre).mean;
    assert!(
        found.trusted() && found.linear && (0.014..0.028).contains(&middle),
        "{found}"
    );
    assert!(score(&found, &faint) > 0.85, "{found}");
}

#[test]
fn a_gaussian_blob_and_a_gradient_are_drawn_with_no_edge_and_covered() {
    let changes: [fn(Point) -> f64; 2] = [
        |[x, y]| 0.5 * (-8.0 * ((x - 0.3).powi(2) + (y + 0.2).powi(2))).exp(),
        |[x, y]| 0.6 * x - 0.3 * y,
    ];
    for change in changes {
        let rows = simulate(&even_arcs(16), &skipping(16, 2), change, 2e-4, 5);
        let found = sixteen(
            rows,
            &Settings {
                draws: 128,
                ..quick()
            },
        );
        let close = |cell: &Estimate| (cell.mean - change([cell.x, cell.y])).abs() < 0.12;
        assert!(
            found.trusted() && found.inclusions.iter().all(|one| !one.sharp),
            "{found}"
        );
        assert!(found.estimates.iter().all(close), "{found}");
        let covered = coverage(&found, change, |at| change(at).abs() > 0.05);
        assert!(covered > 0.8, "{covered}: {found}");
    }
}

#[test]
fn a_frame_that_starts_from_the_last_follows_what_moves_appears_and_goes() {
    let mesh = disc(even_arcs(16));
    let (cells, settings) = (cells(&mesh, 10), quick());
    let mut imager = eit::Imager::new(&mesh, &cells, &settings);
    let moved = Inclusion::round([0.4, 0.22], 0.25, 1.5);
    let new = Inclusion::round([-0.4, 0.45], 0.14, 2.0);
    for inclusions in [
        &EXAMPLE[..],
        &[moved, EXAMPLE[1], new],
        &[moved, EXAMPLE[1]],
    ] {
        let change = |at| truth(inclusions, at);
        let rows = simulate(&even_arcs(16), &skipping(16, 2), change, 5e-4, 0);
        let frame = eit::Measurements::new(rows).unwrap();
        let found = imager.image(&frame, &mut Silent).unwrap();
        assert!(
            found.trusted() && found.inclusions.len() == inclusions.len(),
            "{found}"
        );
        assert!(score(&found, inclusions) > 0.85, "{found}");
    }
}

#[test]
fn noise_and_drifting_contacts_are_no_finding() {
    let (mut random, readings) = (phantom::generator(3), skipping(16, 2));
    let mesh = Disc::even(16, false).unwrap().mesh().unwrap();
    let [before, after] = [0; 2].map(|_| {
        let contacts = Vec::from_iter((0..16).map(|_| 0.05 * (0.5 * normal(&mut random)).exp()));
        let forward = eit::Forward::uniform(&mesh);
        let voltages = forward
            .solve(&[CONDUCTIVITY], &contacts)
            .unwrap()
            .voltages(&phantom::probes(&mesh, &readings));
        Vec::from_iter(
            voltages
                .iter()
                .map(|voltage| voltage + 1e-4 * normal(&mut random)),
        )
    });
    let row = |(at, &reading)| Row {
        reading,
        baseline: before[at],
        frame: after[at],
    };
    let found = sixteen(readings.iter().enumerate().map(row).collect(), &quick());
    assert!(
        found.trusted() && found.change_rms > 3.0 * found.noise,
        "{found}"
    );
    assert!(
        found.classes.iter().all(|&class| class == Class::Unchanged),
        "{found}"
    );
    assert!(
        found
            .estimates
            .iter()
            .all(|cell| cell.mean.abs() < 0.2 && cell.q05 < 0.01 && cell.q95 > -0.01)
    );
}

#[test]
fn a_part_that_no_electrode_sees_has_no_ghost_and_a_wide_interval() {
    let (seen, mut readings) = ([Inclusion::round([0.0, -0.6], 0.2, -2.0)], skipping(16, 0));
    readings.retain(|r| {
        [r.source, r.sink, r.plus, r.minus]
            .iter()
            .all(|e| (6..=12).contains(e))
    });
    let rows = simulate(&even_arcs(16), &readings, |at| truth(&seen, at), 1e-3, 6);
    let found = sixteen(
        rows,
        &Settings {
            draws: 256,
            ..quick()
        },
    );
    assert!(
        found.classes[..128 * 256]
            .iter()
            .all(|&class| class == Class::Unchanged)
    );
    let [far, near] = [[0.0, 0.55], [0.5, -0.75]].map(|at| nearest(&found, at));
    assert!(
        found.trusted() && nearest(&found, seen[0].centre).p_resistive > 0.8,
        "{found}"
    );
    assert!(
        far.mean.abs() < 0.3 && far.sd > 0.4 && far.sd > 3.0 * near.sd,
        "{far:?}, {near:?}"
    );
}

#[test]
fn unequal_gains_are_divided_out() {
    for spread in [0.2, 1.0] {
        let (mut rows, mut random) = (example_rows(), phantom::generator(7));
        for row in &mut rows {
            let gain = 40.0 * (spread * normal(&mut random)).exp();
            (row.baseline, row.frame) = (gain * row.baseline, gain * row.frame);
        }
        let found = sixteen(rows, &quick());
        assert_mentions(&found.notes[0], &["unequal gains"]);
        assert!(found.trusted() && score(&found, &EXAMPLE) > 0.75, "{found}");
    }
}

#[test]
fn the_rwpo_layer_keeps_the_spread_that_descent_loses() {
    let [ensemble, layer, descent] =
        [Method::Ensemble, Method::Rwpo, Method::Descent].map(|method| {
            sixteen(
                example_rows(),
                &Settings {
                    method,
                    draws: 256,
                    ..quick()
                },
            )
        });
    let spread = |found: &Reconstruction| {
        found
            .estimates
            .iter()
            .map(|cell| cell.sd.powi(2))
            .sum::<f64>()
            .sqrt()
    };
    let [kept, lost] = [&layer, &descent].map(|found| spread(found) / spread(&ensemble));
    println!(
        "the layer keeps {kept:.2} of the spread and descent {lost:.2}; {:?}",
        layer.distrust
    );
    assert!(
        kept > lost + 0.15 && score(&layer, &EXAMPLE) > 0.8,
        "{kept}, {lost}"
    );
    assert_mentions(descent.distrust.unwrap(), &["the ensemble's"]);
}

#[test]
fn a_frame_in_another_order_is_untrusted() {
    let mut rows = example_rows();
    let frames: Vec<f64> = rows.iter().map(|row| row.frame).collect();
    for (row, frame) in rows.iter_mut().zip(frames.iter().cycle().skip(5)) {
        row.frame = *frame;
    }
    assert_mentions(
        sixteen(rows, &quick()).distrust.unwrap().reason,
        &["unexplained"],
    );
}

#[test]
fn the_count_of_electrodes_survives_losing_the_last() {
    let mut rows = example_rows();
    rows.retain(|Row { reading: r, .. }| ![r.source, r.sink, r.plus, r.minus].contains(&16));
    let measurements = eit::Measurements::new(rows).unwrap();
    assert_eq!(eit::count_electrodes(&measurements).unwrap(), 16);
}
