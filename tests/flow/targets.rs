//! Densities to fit, and measures of fit that share no code with the library's.

use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Rows with `active` random coordinates N(0, 1.5²), and the others Laplace of scale 0.1.
/// One of two makes a cross.
pub fn sparse(seed: u64, rows: usize, dim: usize, active: usize) -> Vec<f64> {
    let (mut rng, mut values) = (Xoshiro256PlusPlus::seed_from_u64(seed), Vec::new());
    for _ in 0..rows {
        let mut left = active;
        for c in 0..dim {
            if rng.random_range(0..dim - c) < left {
                left -= 1;
                values.push(1.5 * rng.sample::<f64, _>(StandardNormal));
            } else {
                values.push(0.1 * (rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1)));
            }
        }
    }
    values
}

/// The mean over 256 uniform directions of the Wasserstein-1 distance between equally many rows.
pub fn sliced_distance(a: &[f64], b: &[f64], dim: usize) -> f64 {
    assert_eq!(a.len(), b.len());
    let (mut rng, mut total) = (Xoshiro256PlusPlus::seed_from_u64(99), 0.0);
    for _ in 0..256 {
        let direction: Vec<f64> = (0..dim).map(|_| rng.sample(StandardNormal)).collect();
        let length = direction.iter().map(|x| x * x).sum::<f64>().sqrt();
        let [a, b] = [a, b].map(|rows| {
            let along = |row: &[f64]| row.iter().zip(&direction).map(|(x, u)| x * u).sum::<f64>();
            let mut line: Vec<_> = rows.chunks(dim).map(along).collect();
            line.sort_unstable_by(f64::total_cmp);
            line
        });
        total +=
            a.iter().zip(&b).map(|(a, b)| (a - b).abs()).sum::<f64>() / (length * a.len() as f64);
    }
    total / 256.0
}

/// The share of runs of `group` values that have one within 0.1 of zero.
pub fn near_zero(values: &[f64], group: usize) -> f64 {
    let near = values
        .chunks(group)
        .filter(|run| run.iter().any(|x| x.abs() < 0.1));
    (near.count() * group) as f64 / values.len() as f64
}

/// Images of 6 × 8 with one bright row, at levels from 0 to 255.
pub fn bars(count: usize) -> Vec<u8> {
    let image = |n: usize| {
        (0..48).map(move |at| {
            if at / 8 == n % 6 {
                255 - (n % 7) as u8
            } else {
                0
            }
        })
    };
    (0..count).flat_map(image).collect()
}

/// An IDX file.
pub fn idx(kind: u8, sizes: &[u32], values: &[u8]) -> Vec<u8> {
    let sizes_in_bytes = sizes.iter().flat_map(|size| size.to_be_bytes());
    let header = [0, 0, kind, sizes.len() as u8]
        .into_iter()
        .chain(sizes_in_bytes);
    header.chain(values.iter().copied()).collect()
}
