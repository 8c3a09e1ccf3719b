//! Orders particles as the leaves of a k-d tree, so that each tile fills a small box.

use crate::cpu::executor::{Fork, GRAIN, join};
use crate::cpu::tile::TILE;
use crate::simd::Lane;

/// The particle that an entry stands for. The high half of an entry is its sort key.
#[inline(always)]
pub fn index(entry: u64) -> usize {
    entry as u32 as usize
}

/// How many of a subtree's tiles go to its left child.
#[inline(always)]
pub fn left_tiles(tiles: usize) -> usize {
    tiles / 2
}

/// Reorders `entries`. The order affects only speed, so axes and keys may be rough.
pub fn sort<T: Lane>(fork: &dyn Fork, cloud: &[T], dim: usize, entries: &mut [u64]) {
    if entries.len() <= TILE {
        return;
    }
    let coordinate = |entry: u64, axis: usize| cloud[index(entry) * dim + axis];
    let sample = || entries.iter().step_by(entries.len() / 24);
    let (mut axis, mut widest) = (0, T::zero());
    for candidate in 0..dim {
        let (mut low, mut high) = (T::infinity(), T::neg_infinity());
        for x in sample().map(|&entry| coordinate(entry, candidate)) {
            (low, high) = (x.if_less(low, x, low), high.if_less(x, x, high));
        }
        if high - low > widest {
            (axis, widest) = (candidate, high - low);
        }
    }

    let anchor = coordinate(entries[0], axis);
    for entry in entries.iter_mut() {
        let bits = (coordinate(*entry, axis) - anchor).to::<f32>().to_bits();
        // Flipping these bits makes floats compare as integers.
        let key = bits ^ ((bits.cast_signed() >> 31).cast_unsigned() | 1 << 31);
        *entry = u64::from(key) << 32 | index(*entry) as u64;
    }
    let middle = left_tiles(entries.len().div_ceil(TILE)) * TILE;
    entries.select_nth_unstable(middle);

    let parallel = entries.len() * 20 > GRAIN;
    let (left, right) = entries.split_at_mut(middle);
    if parallel {
        join(
            fork,
            || sort(fork, cloud, dim, left),
            || sort(fork, cloud, dim, right),
        );
    } else {
        sort(fork, cloud, dim, left);
        sort(fork, cloud, dim, right);
    }
}
