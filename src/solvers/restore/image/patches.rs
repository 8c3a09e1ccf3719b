//! The noise level of an image, from its quietest patches.
//!
//! Orthogonal polynomials split a patch into three bands. White noise has the same power in each,
//! and is independent between them. The coarse band picks the patches with no edge or texture, and
//! the fine band of those gives σ, with no bias from that choice. The middle band checks that they
//! hold only noise, and so do the fine band's correlations, which show a weave or stripes.

use super::plane::Plane;
use crate::math::linalg::dot;
use rayon::prelude::*;

/// The observed pixels of a typical patch.
const AREA: f64 = 64.0;
/// The lowest degrees of the three bands. A plane is no part of any.
const DEGREES: [i32; 3] = [2, 6, 8];
/// About the most patches. More would not sharpen the estimate.
const MOST: usize = 8192;
/// The most power in a quiet patch's coarse band, over σ². Four fifths of smooth patches pass.
const QUIET: f64 = 1.3;
/// At least one patch in so many is kept, however rough.
const ONE_IN: usize = 30;
/// The fewest kept patches, and the most power in their middle band as a multiple of the fine
/// band's, with which they count as noise alone.
const FEWEST: usize = 16;
const WHITE: f64 = 1.5;
/// The steps down and across between the pixels whose correlation is checked. A wave of any length
/// correlates by a half or more at one of them.
const LAGS: [(usize, isize); 6] = [(0, 1), (0, 2), (1, 0), (2, 0), (1, 1), (1, -1)];
/// The most that a correlation may differ from white noise's, beyond its sampling error. In a large
/// image, a wave that passes adds about a tenth to σ at most.
const UNCORRELATED: f64 = 0.05;
/// The σ of an image that shows no noise, where its largest deviation is 1.
const NO_NOISE: f64 = 1e-3;

/// What the patches say of the noise.
#[derive(Clone, Copy)]
pub(super) enum Level {
    /// They hold white noise of this sd.
    Clear(f64),
    /// They are few, or texture may add to this sd.
    Doubtful(f64),
    /// Most of them are exactly smooth, and this small sd stands in.
    Absent(f64),
}

impl Level {
    pub fn sigma(self) -> f64 {
        let (Self::Clear(sigma) | Self::Doubtful(sigma) | Self::Absent(sigma)) = self;
        sigma
    }
}

struct Patch {
    /// The mean square in each band.
    power: [f64; 3],
    /// The degrees of freedom of the fine band.
    freedom: usize,
    /// At each lag: the sum of the fine band's products less that of white noise, and how many they are.
    products: [[f64; 2]; LAGS.len()],
    /// Whether it is cut off at black or white, which hides noise.
    is_clipped: bool,
}

/// Orthonormal polynomials on these `places` of a patch, with their degrees.
fn polynomials(places: &[(usize, usize)], (height, width): (usize, usize)) -> Vec<(i32, Vec<f64>)> {
    let centred = |at: usize, side: usize| (2 * at + 1) as f64 / side as f64 - 1.0;
    let mut basis = Vec::<(i32, Vec<f64>)>::new();
    for (degree, p) in (0..DEGREES[2]).flat_map(|degree| (0..=degree).map(move |p| (degree, p))) {
        let monomial = |&(i, j): &(usize, usize)| {
            centred(i, height).powi(p) * centred(j, width).powi(degree - p)
        };
        let mut term: Vec<f64> = places.iter().map(monomial).collect();
        basis
            .iter()
            .for_each(|(_, unit)| _ = remove(&mut term, unit));
        let length = dot(&term, &term).sqrt();
        if length > 1e-6 {
            basis.push((degree, term.iter().map(|v| v / length).collect()));
        }
    }
    basis
}

/// What depends only on which pixels of a patch were observed.
struct Layout {
    basis: Vec<(i32, Vec<f64>)>,
    /// At each lag: the pairs of pixels, and the sum of their products in unit white noise's fine band.
    lags: [(Vec<[usize; 2]>, f64); LAGS.len()],
}

impl Layout {
    /// The `places` are in ascending order.
    fn new(places: &[(usize, usize)], shape: (usize, usize)) -> Self {
        let basis = polynomials(places, shape);
        let lags = LAGS.map(|(down, across)| {
            let pair = |(k, &(i, j)): (usize, &(usize, usize))| {
                let other = (i + down, j.checked_add_signed(across)?);
                Some([k, places.binary_search(&other).ok()?])
            };
            let pairs: Vec<_> = places.iter().enumerate().filter_map(pair).collect();
            let removed: f64 = basis.iter().map(|(_, unit)| products(unit, &pairs)).sum();
            (pairs, -removed)
        });
        Self { basis, lags }
    }
}

fn products(values: &[f64], pairs: &[[usize; 2]]) -> f64 {
    pairs.iter().map(|&[a, b]| values[a] * values[b]).sum()
}

/// Whether the fine band of these `patches`, of this `variance`, correlates as white noise does.
fn is_uncorrelated(patches: &[&Patch], variance: f64) -> bool {
    (0..LAGS.len()).all(|lag| {
        let [excess, pairs] =
            [0, 1].map(|k| patches.iter().map(|p| p.products[lag][k]).sum::<f64>());
        // Patches overlap, and the second term is between four and five standard errors.
        excess.abs() <= variance * (UNCORRELATED * pairs + 8.0 * pairs.sqrt())
    })
}

/// Takes the part along `unit` out of `from`, and returns its size.
fn remove(from: &mut [f64], unit: &[f64]) -> f64 {
    let along = dot(from, unit);
    from.iter_mut().zip(unit).for_each(|(v, u)| *v -= along * u);
    along
}

/// Patches all over `image`, but for those with an empty band.
fn patches(image: &Plane) -> Vec<Patch> {
    let seen = || image.values.iter().copied().filter(|y| !y.is_nan());
    let extremes = [f64::min, f64::max].map(|pick| seen().reduce(pick));
    let area = AREA * image.values.len() as f64 / seen().count() as f64;
    // A patch of a thin image is kept short, so that it can lie between two edges.
    let length = |other: f64| (area / other).min(3.0 * area.sqrt()).round() as usize;
    let side = |other: f64, most: usize| length(other).clamp(1, most);
    let width = side(side(area.sqrt(), image.height) as f64, image.width);
    let height = side(width as f64, image.height);
    let stride = (image.values.len() / MOST).isqrt().max(3);
    let starts = |length: usize, side: usize| (0..=length - side).step_by(stride.max(side / 3));
    let corners: Vec<_> = starts(image.height, height)
        .flat_map(|i| starts(image.width, width).map(move |j| (i, j)))
        .collect();
    let all: Vec<_> = (0..height * width)
        .map(|k| (k / width, k % width))
        .collect();
    let whole = Layout::new(&all, (height, width));

    let patch = |&(top, left): &(usize, usize)| {
        let value = |&(i, j): &(usize, usize)| image.at(top + i, left + j);
        let places: Vec<_> = all
            .iter()
            .copied()
            .filter(|place| !value(place).is_nan())
            .collect();
        let own = (places.len() < all.len()).then(|| Layout::new(&places, (height, width)));
        let Layout { basis, lags } = own.as_ref().unwrap_or(&whole);
        let mut rest: Vec<f64> = places.iter().map(value).collect();
        let is_clipped = rest
            .iter()
            .filter(|&&y| extremes.contains(&Some(y)))
            .count()
            > 2;
        let (mut squares, mut counts) =
            ([0.0; 3], [0, 0, places.len().saturating_sub(basis.len())]);
        for (degree, unit) in basis {
            let along = remove(&mut rest, unit);
            if let Some(band) = DEGREES.iter().rposition(|lowest| lowest <= degree) {
                squares[band] += along * along;
                counts[band] += 1;
            }
        }
        squares[2] = dot(&rest, &rest);
        let power = [0, 1, 2].map(|band| squares[band] / counts[band] as f64);
        (!counts.contains(&0)).then_some(Patch {
            power,
            freedom: counts[2],
            products: lags.each_ref().map(|(pairs, white)| {
                [
                    products(&rest, pairs) - white * power[2],
                    pairs.len() as f64,
                ]
            }),
            is_clipped,
        })
    };
    corners.par_iter().filter_map(patch).collect()
}

/// The sd of the noise in `image`, which is within ±1, and NaN where it was not observed.
/// There is none if no patch has enough pixels.
pub(super) fn noise_level(image: &Plane) -> Option<Level> {
    let mut patches = patches(image);
    let count = patches.len();
    patches.retain(|patch| patch.power[2] > 1e-12);
    if count == 0 {
        return None;
    } else if 2 * patches.len() < count {
        return Some(Level::Absent(NO_NOISE));
    }
    if patches.iter().any(|patch| !patch.is_clipped) {
        patches.retain(|patch| !patch.is_clipped);
    }
    patches.sort_by(|a, b| a.power[0].total_cmp(&b.power[0]));
    let (mut variance, mut is_clear) = (f64::INFINITY, false);
    // From above, the estimate falls to where the patches that it keeps give it back.
    for _ in 0..50 {
        let quiet = patches.partition_point(|patch| patch.power[0] <= QUIET * variance);
        let quiet = &patches[..quiet.max(patches.len().div_ceil(ONE_IN))];
        // A speck is in every band, and may slip through the first.
        let least = quiet
            .iter()
            .map(|patch| patch.power[2])
            .fold(f64::INFINITY, f64::min)
            .max(variance);
        let is_plain = |patch: &&Patch| {
            patch.power[2] <= least * (1.0 + 4.0 * (2.0 / patch.freedom as f64).sqrt())
        };
        let kept: Vec<&Patch> = quiet.iter().filter(is_plain).collect();
        let power = |band: usize| {
            kept.iter().map(|patch| patch.power[band]).sum::<f64>() / kept.len() as f64
        };
        (variance, is_clear) = (
            power(2),
            kept.len() >= FEWEST
                && power(1) <= WHITE * power(2)
                && is_uncorrelated(&kept, power(2)),
        );
    }
    let sigma = variance.sqrt().max(0.01 * NO_NOISE);
    if is_clear {
        Some(Level::Clear(sigma))
    } else {
        Some(Level::Doubtful(sigma))
    }
}
