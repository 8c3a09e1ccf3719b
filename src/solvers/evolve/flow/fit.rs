//! The score of a cloud, by least squares.
//!
//! Integration by parts turns `E |ŝ - ∇log ρ|²` into `E |ŝ|² + 2 div ŝ` plus a constant, so only
//! positions are needed, and no error passes from one time to the next.

use super::basis::{Basis, Part};
use super::dynamics::Dynamics;
use super::ensemble::{PARTS, moments};
use crate::compute::expression::{BATCH, Register};
use crate::math::linalg::{Matrix, add_scaled, dot, matmul};
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

/// The share of the mass on each side that lies beyond the polynomials' reach.
const TAIL: f64 = 0.002;
/// The values of a coordinate from which that reach is found.
const RANKED: usize = 8192;
/// A weight whose square is under this many times its variance is dropped.
const SIGNIFICANT: f64 = 3.0;
/// The groups of paths from whose scatter that variance is found.
const GROUPS: usize = 32;
/// The drift is dear to evaluate, so it is left out unless it adds this share of the information.
const WORTH_THE_DRIFT: f64 = 5e-4;

/// Sums over paths for one coordinate, of its functions `ψ` and its drift `β = reach b / D`.
struct Sums {
    /// Of `ψ ψᵀ`.
    gram: Matrix,
    /// Of `-∂ψ`, a row a group.
    slopes: Matrix,
    /// Of `ψ β`, and last of `β²`.
    drift: Vec<f64>,
}

/// Those of each coordinate, and for each group its number of paths and its sum of `-div b`.
type AllSums = (Vec<Sums>, [[f64; GROUPS]; 2]);

/// `scales` turn the drift into `β`, and `first` is the number of the first of `blocks`.
fn sums(
    (dynamics, time): (Dynamics<'_>, f64),
    (basis, numbers, scales): (&Basis, &[f64], &[f64]),
    first: usize,
    blocks: &[&Matrix],
) -> AllSums {
    let blank = |size| Sums {
        gram: Matrix::zeros(size, size),
        slopes: Matrix::zeros(GROUPS, size),
        drift: vec![0.0; size + 1],
    };
    let mut all = Vec::from_iter((0..basis.width()).map(|c| blank(basis.size(c))));
    let (mut groups, mut drifts) = ([[0.0; GROUPS]; 2], vec![Register::ZERO; basis.dim()]);
    for (index, block) in (first..).zip(blocks) {
        let group = |row: usize| (index * block.height() + row) / BATCH % GROUPS;
        let (drift, divergence) = dynamics.divergence(time, block);
        for (row, divergence) in divergence.iter().enumerate() {
            groups[0][group(row)] += 1.0;
            groups[1][group(row)] -= divergence;
        }
        basis.each(numbers, block, &mut |row, k, [values, slopes]| {
            let (sums, size) = (&mut all[k % basis.width()], values.len());
            if k == 0 {
                Register::gather(&mut drifts, &drift.values[row * drift.width..]);
            }
            // All coordinates have the same ridges.
            if k == 0 || basis.ridges.is_none() {
                let values = MatRef::from_row_major_slice(values.as_flattened(), size, BATCH);
                let gram = MatMut::from_column_major_slice_mut(&mut sums.gram.values, size, size);
                matmul(gram, Accum::Add, values, values.transpose(), 1.0, Par::Seq);
            }
            let beta = drifts[k].0.map(|b| scales[k] * b);
            (sums.drift.iter_mut().zip(values.iter().chain([&beta])))
                .for_each(|(sum, values)| *sum += dot(values, &beta));
            (sums.slopes.values[group(row) * size..]
                .iter_mut()
                .zip(slopes))
            .for_each(|(sum, slopes)| *sum -= dot(slopes, &[1.0; BATCH]));
        });
    }
    (all, groups)
}

fn merged((mut all, mut groups): AllSums, (more, more_groups): AllSums) -> AllSums {
    for (sums, more) in all.iter_mut().zip(more) {
        add_scaled(&mut sums.gram.values, 1.0, &more.gram.values);
        add_scaled(&mut sums.slopes.values, 1.0, &more.slopes.values);
        add_scaled(&mut sums.drift, 1.0, &more.drift);
    }
    add_scaled(groups.as_flattened_mut(), 1.0, more_groups.as_flattened());
    (all, groups)
}

/// The sum of `terms`, one from each group of so many paths as it `counts`, and its variance.
fn total(terms: &[f64], counts: &[f64]) -> [f64; 2] {
    let (sum, paths) = (terms.iter().sum::<f64>(), counts.iter().sum::<f64>());
    let misses = (terms.iter().zip(counts)).map(|(term, count)| term - sum * count / paths);
    [sum, misses.map(|miss| miss * miss).sum()]
}

/// `weight`, less what noise of this `variance` could explain.
fn shrunk(weight: f64, variance: f64) -> f64 {
    weight * (1.0 - SIGNIFICANT * variance / (weight * weight)).max(0.0)
}

/// One coordinate's least squares, in functions that have been made orthonormal.
struct System {
    whitening: Matrix,
    /// What each group adds to each function's weight, a row a function.
    terms: Matrix,
    /// The weights, with their variances.
    weights: Vec<[f64; 2]>,
    /// The weights that give as much of `β` as the functions can, and the square of the rest.
    drift: Vec<f64>,
    rest: f64,
    information: f64,
}

impl System {
    fn new(sums: &Sums, gram: &Matrix, counts: &[f64], samples: f64) -> Option<Self> {
        let (whitening, size) = (gram.cholesky()?.1, gram.width);
        let terms = Matrix::product(whitening.view(), sums.slopes.t());
        let mut weights = Vec::from_iter(terms.rows().map(|terms| total(terms, counts)));
        let information: f64 = weights.iter().map(|[weight, _]| weight * weight).sum();
        // Beside its slope's, a weight has the variance of its function times the score.
        (weights.iter_mut()).for_each(|[_, variance]| *variance += information / samples);
        let drift = whitening.apply(&sums.drift[..size]);
        Some(Self {
            rest: (1.0 + 1e-6) * sums.drift[size] - dot(&drift, &drift),
            whitening,
            terms,
            weights,
            drift,
            information,
        })
    }

    /// The coefficients, given the multiple of the drift that is added to the functions.
    fn coefficients(&self, share: f64) -> Vec<f64> {
        let each = self.weights.iter().zip(&self.drift);
        let weights =
            each.map(|(&[weight, variance], drift)| shrunk(weight - share * drift, variance));
        self.whitening.transposed().apply(&Vec::from_iter(weights))
    }
}

/// The multiple of `D⁻¹b` that best makes up for what the functions miss. It is one number for all
/// coordinates, so that only the drift's divergence is needed. `sizes` weigh the coordinates.
fn drift_share(systems: &[System], sizes: &[f64], [counts, mut terms]: [[f64; GROUPS]; 2]) -> f64 {
    let (mut rest, mut information) = (0.0, 0.0);
    for (system, size) in systems.iter().zip(sizes) {
        for (own, drift) in system.terms.rows().zip(&system.drift) {
            add_scaled(&mut terms, -size * drift, own);
        }
        rest += size * system.rest;
        information += size * system.information;
    }
    let [sum, variance] = total(&terms, &counts);
    let share = shrunk(sum, variance) / rest;
    // A negative share would drive backward paths outwards.
    match share > 0.0 && share * sum > WORTH_THE_DRIFT * information {
        true => share.min(2.0),
        false => 0.0,
    }
}

/// The numbers of the score of the rows of `blocks`, unless those have collapsed.
pub(super) fn fit(
    dynamics: Dynamics<'_>,
    time: f64,
    basis: &Basis,
    blocks: &[&Matrix],
) -> Option<Vec<f64>> {
    let (width, gaussian) = (basis.width(), moments(blocks, basis.particles));
    let whitening = gaussian.factors(basis.dim(), "").ok()?.1;
    let ends = (0..width).map(|c| {
        let values = blocks
            .iter()
            .flat_map(|block| block.values[c..].iter().step_by(width));
        let mut values: Vec<f64> = values.copied().take(RANKED).collect();
        let beyond = (TAIL * values.len() as f64) as usize;
        [beyond, values.len() - 1 - beyond]
            .map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
    });
    let (middle, reach): (Vec<_>, Vec<_>) = ends
        .map(|[low, high]| (0.5 * (high + low), 0.5 * (high - low)))
        .unzip();
    let shape = match basis.ridges {
        Some(_) => whitening.values,
        None => Matrix::product(whitening.t(), whitening.view()).values,
    };
    let diffusion = dynamics.diffusion(time);
    // The drift takes part only if every direction has noise, and the particles have the same.
    let is_noisy = (diffusion.iter().zip(diffusion[..width].iter().cycle()))
        .all(|(d, own)| *d > 0.0 && d == own);
    let scale = |(d, reach): (&f64, &f64)| if is_noisy { reach / d } else { 0.0 };
    let scales = Vec::from_iter(diffusion.iter().zip(reach.iter().cycle()).map(scale));
    let sizes = Vec::from_iter(
        diffusion
            .iter()
            .zip(&reach)
            .map(|(d, reach)| d / (reach * reach)),
    );
    let mut numbers = [gaussian.mean, shape, middle, reach].concat();
    debug_assert_eq!(numbers.len(), basis.range(Part::Coefficients).start);

    let length = blocks.len().div_ceil(PARTS);
    let parts = blocks.par_chunks(length).enumerate().map(|(index, part)| {
        sums(
            (dynamics, time),
            (basis, &numbers, &scales),
            index * length,
            part,
        )
    });
    let (all, groups) = parts.collect::<Vec<_>>().into_iter().reduce(merged)?;
    let samples = (blocks.len() * blocks[0].height() * basis.particles) as f64;
    let system = |(c, sums): (usize, &Sums)| {
        let mut gram = all[if basis.ridges.is_some() { 0 } else { c }].gram.clone();
        let diagonal = gram.values.iter_mut().step_by(basis.size(c) + 1);
        (diagonal.enumerate()).for_each(|(m, x)| *x += basis.penalty(c, m) * (*x + samples));
        System::new(sums, &gram, &groups[0], samples)
    };
    let systems = all
        .iter()
        .enumerate()
        .map(system)
        .collect::<Option<Vec<_>>>()?;
    let share = if is_noisy {
        drift_share(&systems, &sizes, groups)
    } else {
        0.0
    };
    numbers.extend(systems.iter().flat_map(|system| system.coefficients(share)));
    numbers.push(share);
    Some(numbers)
}
