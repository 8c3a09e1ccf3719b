//! Intervals, class probabilities and scores over many phantoms.

use crate::challenge::{self, Phantom, Tally};
use crate::phantom::{even_arcs, skipping};
use crate::posterior::disc;
use crate::{cells, image, quick};
use rayon::prelude::*;
use std::ops::{Range, RangeInclusive};
use wasserflow::eit::{Disc, Mesh, Reading, Reconstruction, Settings};

/// What 90% intervals may cover.
const HONEST: RangeInclusive<f64> = 0.8..=0.97;

fn sharp(seed: u64) -> Phantom {
    Phantom::new(seed, [1.5, 100.0])
}

/// Each phantom with its image, which must be trusted.
fn images(
    mesh: &Mesh,
    seeds: Range<u64>,
    phantom: fn(u64) -> Phantom,
    readings: fn(usize) -> Vec<Reading>,
) -> Vec<(Phantom, Reconstruction)> {
    let (cells, settings) = (
        cells(mesh, 32),
        Settings {
            draws: 128,
            ..quick()
        },
    );
    let imaged = |seed| {
        let phantom = phantom(seed);
        let rows = phantom.measure(mesh.electrodes().len(), &readings(seed as usize));
        let found = image(mesh, &cells, rows, &settings);
        assert!(found.trusted(), "{seed}: {found}");
        (phantom, found)
    };
    seeds.into_par_iter().map(imaged).collect()
}

fn tally(name: &str, images: &[(Phantom, Reconstruction)]) -> Tally {
    let mut tally = Tally::default();
    for (phantom, found) in images {
        tally.add(phantom, found);
    }
    println!(
        "{name}: coverage outside and inside {:.3?}, errors of the probabilities {:.3?}",
        tally.coverage(),
        tally.calibration()
    );
    tally
}

fn mean_score(images: &[(Phantom, Reconstruction)]) -> f64 {
    let scores = (images.iter())
        .map(|(phantom, found)| challenge::score(&phantom.classes(), &found.classes));
    let score = scores.sum::<f64>() / images.len() as f64;
    println!("mean score {score:.3}");
    score
}

#[test]
#[ignore = "twenty seconds"]
fn intervals_and_class_probabilities_are_honest() {
    let mesh = disc(even_arcs(16));
    let objects = images(&mesh, 2000..2032, sharp, |seed| skipping(16, seed % 3));
    let edgeless = images(&mesh, 3000..3024, Phantom::edgeless, |seed| {
        skipping(16, seed / 8 % 3)
    });
    // Round the objects the water is exactly uniform. Intervals that allow for its being uneven, as
    // they must for the edgeless changes, then cover more than they say.
    for (tally, allowed) in [
        (tally("objects", &objects), 0.8..=0.99),
        (tally("edgeless changes", &edgeless), HONEST),
    ] {
        let [outside, inside] = tally.coverage();
        assert!(allowed.contains(&outside) && HONEST.contains(&inside));
        assert!(tally.calibration().iter().all(|error| error.abs() <= 0.1));
    }
    assert!(mean_score(&objects) > 0.8);
}

/// `$EIT_PHANTOMS` is how many, and 70 by default.
#[test]
#[ignore = "two seconds a phantom"]
fn phantoms_at_the_levels_of_the_challenge_score_well() {
    let mesh = Disc::even(32, false).unwrap().mesh().unwrap();
    let count: u64 = std::env::var("EIT_PHANTOMS").map_or(70, |n| n.parse().unwrap());
    let images = images(&mesh, 1000..1000 + count, sharp, |seed| {
        challenge::readings(1 + seed % 7)
    });
    assert!(mean_score(&images) > 0.75);
    // The cells of one image are right or wrong together, so fewer images cannot judge the intervals.
    if count >= 32 {
        let tally = tally("objects", &images);
        let [outside, inside] = tally.coverage();
        assert!(outside >= 0.8 && HONEST.contains(&inside));
        assert!(tally.calibration().iter().all(|error| error.abs() <= 0.1));
    }
}
