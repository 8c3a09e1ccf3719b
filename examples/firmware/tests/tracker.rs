//! The tracker's cloud against quadrature of the posterior that it stands for.

use wasserflow_firmware::sensor::Sensor;
use wasserflow_firmware::tracker::{LAMBDA, MEMORY, NOISE_VARIANCE, Reading, Tracker};

const CELL: f64 = 0.1;
const CELLS: usize = 300;

/// The midpoint of a cell. The grid spans ±15, with an edge on the prior's kink.
fn midpoint(cell: usize) -> f64 {
    (cell as f64 + 0.5 - CELLS as f64 / 2.0) * CELL
}

/// Fades the log likelihood on the grid and adds a reading's.
fn observe(log_likelihood: &mut [[f64; CELLS]], reading: Reading) {
    let [a, b] = reading.direction.map(f64::from);
    for (i, row) in log_likelihood.iter_mut().enumerate() {
        for (j, sum) in row.iter_mut().enumerate() {
            let residual = f64::from(reading.value) - a * midpoint(i) - b * midpoint(j);
            *sum = f64::from(MEMORY) * *sum - residual.powi(2) / f64::from(2.0 * NOISE_VARIANCE);
        }
    }
}

/// The posterior mass of each cell of each axis.
fn marginals(log_likelihood: &[[f64; CELLS]]) -> [[f64; CELLS]; 2] {
    let mut masses = [[0.0; CELLS]; 2];
    for (i, row) in log_likelihood.iter().enumerate() {
        for (j, sum) in row.iter().enumerate() {
            let mass = (sum - f64::from(LAMBDA) * (midpoint(i).abs() + midpoint(j).abs())).exp();
            masses[0][i] += mass;
            masses[1][j] += mass;
        }
    }
    let total: f64 = masses[0].iter().sum();
    masses.map(|axis| axis.map(|mass| mass / total))
}

/// The errors of the mean, the sd and the worse of the 5% and 95% quantiles, in posterior sds.
fn errors(mut points: Vec<f64>, masses: &[f64]) -> [f64; 3] {
    let moments = |weighted: Vec<(f64, f64)>| {
        let mean: f64 = weighted.iter().map(|(x, w)| w * x).sum();
        let variance: f64 = weighted.iter().map(|(x, w)| w * (x - mean).powi(2)).sum();
        (mean, variance.sqrt())
    };
    let count = points.len() as f64;
    let (mean, sd) = moments((0..).map(midpoint).zip(masses.iter().copied()).collect());
    let (our_mean, our_sd) = moments(points.iter().map(|&x| (x, 1.0 / count)).collect());
    points.sort_by(f64::total_cmp);
    let [low, high] = [0.05, 0.95].map(|level| {
        let (mut cell, mut left) = (0, level);
        while left > masses[cell] {
            left -= masses[cell];
            cell += 1;
        }
        let exact = midpoint(cell) + (left / masses[cell] - 0.5) * CELL;
        let rank = level * count - 0.5;
        let (below, above) = (points[rank as usize], points[rank as usize + 1]);
        (below + rank.fract() * (above - below) - exact).abs()
    });
    [our_mean - mean, our_sd - sd, low.max(high)].map(|error| error.abs() / sd)
}

#[test]
fn the_cloud_follows_the_posterior_through_a_jump() {
    const LIMITS: [f64; 3] = [0.1, 0.05, 0.3];
    let mut all = Vec::new();
    for seed in 1..=10 {
        let (mut tracker, mut log_likelihood) = (Tracker::new(), vec![[0.0; CELLS]; CELLS]);
        for (count, reading) in (1..=64).zip(Sensor::new(seed)) {
            tracker.update(reading).unwrap();
            observe(&mut log_likelihood, reading);
            if count < 12 {
                continue;
            }
            for (axis, masses) in marginals(&log_likelihood).iter().enumerate() {
                let points = tracker.particles().iter().map(|x| x[axis].into()).collect();
                all.push(errors(points, masses));
            }
        }
    }
    for (index, name) in ["mean", "sd", "quantile"].into_iter().enumerate() {
        let mut errors: Vec<f64> = all.iter().map(|errors| errors[index]).collect();
        errors.sort_by(f64::total_cmp);
        let (median, worst) = (errors[errors.len() / 2], errors[errors.len() - 1]);
        println!("{name} error in posterior sds: median {median:.3}, worst {worst:.3}");
        assert!(errors.iter().all(|&error| error < LIMITS[index]));
    }
}

#[test]
fn a_reading_that_is_not_a_number_is_refused_and_changes_nothing() {
    let mut trackers = [Tracker::new(), Tracker::new()];
    for reading in Sensor::new(1).take(3) {
        let value = f32::NAN;
        assert!(trackers[0].update(Reading { value, ..reading }).is_err());
        trackers.iter_mut().for_each(|t| t.update(reading).unwrap());
    }
    assert_eq!(trackers[0].particles(), trackers[1].particles());
}
