//! Images of simulated phantoms, and the honesty of their intervals.

use crate::phantom::{self, CONDUCTIVITY, Inclusion, even_arcs, normal, simulate, skipping};
use crate::{EXAMPLE, cells, coarse, example_rows, image, linear, score};
use rand::RngExt;
use rand::seq::SliceRandom;
use wasserflow::eit::{self, Background, Cells, Disc, Forward, Mesh, Prior, Row, Settings};

fn sixteen() -> Mesh {
    coarse(Disc::even(16, false).unwrap())
}

#[test]
fn the_nonlinear_posterior_finds_the_phantom_and_its_background() {
    let mesh = sixteen();
    let cells = cells(&mesh, 10);
    let found = image(&mesh, &cells, example_rows(), &Settings::default());
    assert_eq!(found.distrust, None);
    assert!(
        score(&found, &cells, &EXAMPLE) > 0.75,
        "{}",
        score(&found, &cells, &EXAMPLE)
    );
    assert!(
        (found.background.conductivity / CONDUCTIVITY - 1.0).abs() < 0.03,
        "{found}"
    );
    assert!((6e-4..2e-3).contains(&found.noise), "{found}");
}

#[test]
fn neither_the_order_of_rows_nor_the_threads_change_a_bit() {
    let mesh = sixteen();
    let cells = cells(&mesh, 6);
    let mut rows = example_rows();
    let draws = [1, 3].map(|threads| {
        rows.shuffle(&mut phantom::generator(threads as u64));
        let settings = Settings {
            max_evaluations: 5_000,
            ..Settings::default()
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        let found = pool.install(|| image(&mesh, &cells, rows.clone(), &settings));
        assert!(!found.trusted(), "so few draws cannot be precise");
        found.posterior.draws
    });
    assert!(draws[0] == draws[1]);
}

#[test]
fn clockwise_numbers_mirror_the_image() {
    let mesh = coarse(Disc::even(16, true).unwrap());
    let cells = cells(&mesh, 10);
    let mirrored = EXAMPLE.map(|one| Inclusion {
        centre: [-one.centre[0], one.centre[1]],
        ..one
    });
    let found = image(&mesh, &cells, example_rows(), &linear());
    assert!(score(&found, &cells, &mirrored) > 0.7 && score(&found, &cells, &EXAMPLE) < 0.2);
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
    let mesh = coarse(Disc::new(arcs.clone()).unwrap());
    let cells = cells(&mesh, 10);
    let found = image(
        &mesh,
        &cells,
        simulate(&arcs, &readings, &EXAMPLE, 5e-4, 1),
        &linear(),
    );
    assert!(
        found.trusted() && score(&found, &cells, &EXAMPLE) > 0.7,
        "{found}"
    );
}

#[test]
fn a_faint_change_in_other_units_keeps_its_size() {
    let faint = [Inclusion::round([0.3, -0.2], 0.35, 0.02)];
    let mut rows = simulate(&even_arcs(16), &skipping(16, 2), &faint, 1e-5, 2);
    for row in &mut rows {
        (row.baseline, row.frame) = (1e3 * row.baseline, 1e3 * row.frame);
        row.reading.current *= 1e-3;
    }
    let mesh = sixteen();
    let cells = cells(&mesh, 10);
    let found = image(&mesh, &cells, rows, &linear());
    let middle = found.estimates[cells.at(faint[0].centre)].mean;
    assert!(
        found.trusted() && (0.014..0.028).contains(&middle),
        "{middle}: {found}"
    );
}

#[test]
fn noise_alone_is_no_finding() {
    let mesh = sixteen();
    let cells = cells(&mesh, 10);
    let rows = simulate(&even_arcs(16), &skipping(16, 2), &[], 1e-3, 3);
    let found = image(&mesh, &cells, rows, &linear());
    assert!(found.trusted() && found.estimates.iter().all(|c| c.q05 < 0.0 && c.q95 > 0.0));
    assert!(
        (found.noise / 2e-6_f64.sqrt() - 1.0).abs() < 0.25,
        "{found}"
    );
}

#[test]
fn a_frame_in_another_order_is_untrusted() {
    let mut rows = example_rows();
    let frames: Vec<f64> = rows.iter().map(|row| row.frame).collect();
    for (row, frame) in rows.iter_mut().zip(frames.iter().cycle().skip(5)) {
        row.frame = *frame;
    }
    let mesh = sixteen();
    let cells = cells(&mesh, 6);
    let why = image(&mesh, &cells, rows, &linear()).distrust.unwrap();
    crate::assert_mentions(why.reason, &["unexplained"]);
}

#[test]
fn the_count_of_electrodes_survives_losing_the_last() {
    let mut rows = example_rows();
    rows.retain(|Row { reading: r, .. }| ![r.source, r.sink, r.plus, r.minus].contains(&16));
    let measurements = eit::Measurements::new(rows).unwrap();
    assert_eq!(eit::count_electrodes(&measurements).unwrap(), 16);
}

pub const SMOOTH: Prior = Prior {
    sparsity: 5.0,
    smoothness: 5.0,
    variation: 0.0,
    rounding: 1.0,
    softening: 0.0,
    relief: None,
    depth: 0.0,
};

/// A draw from [`SMOOTH`], by Metropolis steps on one cell at a time.
fn from_the_prior(cells: &Cells, seed: u64) -> Vec<f64> {
    let (squares, mut random) = (cells.squares(), phantom::generator(seed));
    let touch = |p: usize, q: usize| {
        (0..2)
            .map(|k| squares[p][k].abs_diff(squares[q][k]))
            .sum::<usize>()
            == 1
    };
    let mut x = vec![0.0_f64; squares.len()];
    for p in (0..200).flat_map(|_| 0..squares.len()) {
        let around: Vec<f64> = (0..x.len())
            .filter(|&q| touch(p, q))
            .map(|q| x[q])
            .collect();
        let cost = |t: f64| 5.0 * (t.abs() + around.iter().map(|y| (t - y).powi(2)).sum::<f64>());
        let offer = x[p] + 0.3 * normal(&mut random);
        if random.random::<f64>().ln() < cost(x[p]) - cost(offer) {
            x[p] = offer;
        }
    }
    x
}

/// The share of 90% intervals that hold truths drawn from the prior, with data from `source`.
fn coverage(source: &Mesh) -> f64 {
    let mesh = sixteen();
    let (grid, noise) = (eit::Grid::over(&mesh, 8), 0.005);
    let [cells, theirs] = [&mesh, source].map(|mesh| Cells::new(mesh, grid).unwrap());
    let (forward, readings) = (Forward::new(source, &theirs), skipping(16, 2));
    let (probes, impedances) = (phantom::probes(source, &readings), vec![0.01; 16]);
    let settings = Settings {
        noise: Some(noise),
        prior: Some(SMOOTH),
        background: Some(Background {
            conductivity: 1.0,
            contact_impedances: impedances.clone(),
        }),
        max_evaluations: 20_000,
        ..Settings::default()
    };
    let held = |seed: u64| {
        let (truth, mut random) = (from_the_prior(&cells, seed), phantom::generator(100 + seed));
        let [baseline, frame] = [0.0, 1.0].map(|part| {
            let conductivity = |&at: &eit::Point| (part * truth[cells.at(at)]).exp();
            let conductivities: Vec<f64> = theirs.centres().iter().map(conductivity).collect();
            forward
                .solve(&conductivities, &impedances)
                .unwrap()
                .voltages(&probes)
        });
        let row = |at: usize| Row {
            reading: readings[at],
            baseline: baseline[at],
            frame: frame[at] + noise * normal(&mut random),
        };
        let found = image(
            &mesh,
            &cells,
            (0..readings.len()).map(row).collect(),
            &settings,
        );
        let inside = |(cell, x): &(&eit::Estimate, f64)| (cell.q05..cell.q95).contains(x);
        found.estimates.iter().zip(truth).filter(inside).count()
    };
    (0..12).map(held).sum::<usize>() as f64 / (12 * cells.centres().len()) as f64
}

#[test]
#[ignore = "24 nonlinear runs"]
fn intervals_cover_truths_drawn_from_the_prior() {
    let (same, finer) = (
        coverage(&sixteen()),
        coverage(&Disc::even(16, false).unwrap().mesh().unwrap()),
    );
    println!("coverage {same:.3}; with data from a finer mesh {finer:.3}");
    assert!((0.85..0.95).contains(&same) && finer > 0.8);
}

#[test]
#[ignore = "full size"]
fn phantoms_that_chose_no_setting_are_found() {
    let mesh = Disc::even(32, false).unwrap().mesh().unwrap();
    let cells = cells(&mesh, eit::Grid::ACROSS);
    for (seed, contrast) in [(100, 0.5), (101, 2.0), (102, 5.0)] {
        let inclusions = phantom::random_inclusions(seed, contrast);
        let rows = simulate(&even_arcs(32), &skipping(32, 4), &inclusions, 5e-4, seed);
        let settings = Settings {
            max_evaluations: 5_000,
            ..Settings::default()
        };
        let found = image(&mesh, &cells, rows, &settings);
        let correlation = score(&found, &cells, &inclusions);
        let held = |changed: bool| {
            let truths = phantom::pixels().map(|(_, at)| (at, phantom::truth(&inclusions, at)));
            let inside = truths
                .filter(|(_, x)| (*x != 0.0) == changed)
                .map(|(at, x)| {
                    let cell = found.estimates[cells.at(at)];
                    f64::from((cell.q05..cell.q95).contains(&x))
                });
            let inside: Vec<f64> = inside.collect();
            inside.iter().sum::<f64>() / inside.len() as f64
        };
        println!(
            "contrast {contrast}: correlation {correlation:.3}, coverage {:.2} outside and {:.2} inside",
            held(false),
            held(true)
        );
        assert!(correlation > 0.75);
    }
}
