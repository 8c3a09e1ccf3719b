//! Where the search for modes looks.
//!
//! A descent costs tens of evaluations and a probe one. So many probes are scattered, and descents
//! begin at those where the gradient is least like the pull of the known mode.

use crate::math::linalg::{Matrix, dot};
use crate::math::normal::cdf;
use crate::math::sobol;
use crate::solvers::sample::gaussian::normal;
use crate::solvers::sample::potential::{Potential, kinks};
use crate::solvers::sample::transport::{Layer, Linear};
use crate::solvers::sample::{Error, Generator, Search};

/// Probes in the shell where a narrow mode can hide, for one to ten dimensions. In more, no
/// affordable number covers the shell.
const SHELL_PROBES: [usize; 10] = [64, 512, 1024, 1536, 2560, 1536, 1536, 1536, 1536, 1536];
const FEW_PROBES: usize = 128;
/// That shell, and the space beyond it, in sds.
const SHELL: (f64, f64) = (3.5, 8.0);
const BEYOND: (f64, f64) = (8.0, 300.0);
/// Up to this dimension each coordinate is probed by itself, at every sd across the shell.
const MOST_AXES: usize = 12;
/// Spreads of descents' starts around a mode, in its sds.
const RELATIVE_SPREADS: [f64; 4] = [4.0, 16.0, 8.0, 64.0];
/// Spreads around the target's start in its own units, for modes much further apart than wide.
const ABSOLUTE_SPREADS: [f64; 4] = [1.0, 5.0, 1.0, 25.0];

/// Probes around `fit`, and returns the `count` least expected.
pub(super) fn suspects(
    potential: &mut Potential<'_>,
    fit: &Linear,
    count: usize,
    extent: &mut Search,
    generator: &mut Generator,
) -> Result<Matrix, Error> {
    let (d, sds) = (fit.mean.len(), fit.sds());
    let near = SHELL_PROBES.get(d - 1).copied().unwrap_or(FEW_PROBES);
    let coordinate = sobol::normals(generator, d + 1);
    let mut whitened = Matrix::from_fn(near + FEW_PROBES, d, |i, j| coordinate(i, j + 1));
    for (i, y) in whitened.rows_mut().enumerate() {
        let (inner, outer) = if i < near { SHELL } else { BEYOND };
        let level = cdf(coordinate(i, 0));
        // Typical draws are themselves √d sds out.
        let radius = inner * (outer / inner).powf(level) * (d as f64 / 5.0).sqrt().max(1.0);
        let scale = radius / dot(y, y).sqrt();
        y.iter_mut().for_each(|y| *y *= scale);
    }
    let mut points = fit.place(&whitened);
    for j in (0..d).filter(|_| d <= MOST_AXES) {
        for away in (4..8).flat_map(|k| [f64::from(k), -f64::from(k)]) {
            let moved = fit.mean.iter().enumerate();
            (points.values)
                .extend(moved.map(|(l, x)| x + if l == j { away * sds[j] } else { 0.0 }));
        }
    }
    let whitened = fit.inverse(&points);
    let mut at = potential.evaluate(&points, &kinks(&sds))?;
    fit.pull(&[], &mut at.gradients);

    let mut ranked = Vec::new();
    for (i, (y, g)) in whitened.rows().zip(at.gradients.rows()).enumerate() {
        if at.smoothed[i].is_finite() {
            let distance = dot(y, y).sqrt();
            let alignment = dot(y, g) / (distance * dot(g, g).sqrt() + 1e-300);
            extent.reach = extent.reach.max(distance);
            ranked.push((i, alignment, at.smoothed[i] / (distance * distance)));
        }
    }
    extent.probes += points.height();
    extent.resolution = resolution(near, d);
    // Half are those that point home least, and half those that lie lowest for their distance.
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
    let lowest =
        at.smoothed.iter().copied().fold(f64::INFINITY, f64::min) - 0.5 * SHELL.0 * SHELL.0;
    let height = |&(i, _, _): &(usize, f64, f64)| {
        (at.smoothed[i] - lowest) / dot(whitened.row(i), whitened.row(i))
    };
    let half = (count / 2).min(ranked.len());
    ranked[half..].sort_by(|a, b| height(a).total_cmp(&height(b)));
    Ok(Matrix::from_rows(
        d,
        ranked.iter().take(count).map(|&(i, ..)| points.row(i)),
    ))
}

/// The width of a mode at 5 sds whose basin this many probes in the shell hit three times on average.
fn resolution(probes: usize, d: usize) -> f64 {
    let d = d as f64;
    let share = 3.0 * d * (SHELL.1 / SHELL.0).ln() / probes as f64;
    // The basin of a mode of width w is a ball of radius about 6 w, which is 1.2 w of its distance.
    (share.powf(d.recip()) / 1.2).min(1.0)
}

/// `count` starts in mirrored pairs, alternately around the mode and around the target's start.
pub(super) fn dispersed(
    fit: &Linear,
    start: &[f64],
    count: usize,
    generator: &mut Generator,
) -> Matrix {
    let d = start.len();
    let plain = Linear::new(start.to_vec(), vec![1.0; d]);
    let mut points = Matrix::zeros(0, d);
    for pair in 0..count / 2 {
        let (shape, spreads) = [(fit, RELATIVE_SPREADS), (&plain, ABSOLUTE_SPREADS)][pair % 2];
        let step = normal(1, d, generator).values;
        let steps = Matrix::from_fn(2, d, |i, j| {
            [1.0, -1.0][i] * spreads[pair / 2 % 4] * step[j]
        });
        points.values.extend(shape.place(&steps).values);
    }
    points
}
