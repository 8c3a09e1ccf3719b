//! Short decimals, which fill most tables, read a batch at a time.
//!
//! Signs and lengths vary at random down a column, so a loop over bytes would be mispredicted in
//! nearly every cell. Here a cell is two words, and its arithmetic has no branch, which lets the
//! compiler do several cells at once.

use super::Decimal;
use super::cell::Cell;
use super::grid::Span;
use fearless_simd::{Level, dispatch};

/// Cells in a batch.
pub const SIZE: usize = 32;
const ONES: u64 = u64::MAX / 255;
/// `LAST[n]` keeps the last `n` of sixteen bytes.
const LAST: [u128; 17] = {
    let (mut masks, mut count) = ([0; 17], 1);
    while count <= 16 {
        masks[count] = u128::MAX << (128 - 8 * count);
        count += 1;
    }
    masks
};

// What a cell turned out to be. A mark adds `POINT` or `COMMA`, and `AMBIGUOUS` may join either.
const WHOLE: u64 = 0;
const POINT: u64 = 1;
const COMMA: u64 = 2;
const AMBIGUOUS: u64 = 4;
const OTHER: u64 = 7;

/// Cells of up to sixteen digits and marks after an optional minus, with at most one mark.
#[derive(Default)]
pub struct Batch {
    /// The last sixteen bytes less `'0'`, with zeros before the cell.
    words: [[u64; SIZE]; 2],
    lengths: [u64; SIZE],
    signs: [u64; SIZE],
    values: [f64; SIZE],
    kinds: [u64; SIZE],
}

impl Batch {
    /// Puts a cell in a slot.
    #[inline(always)]
    pub fn set(&mut self, slot: usize, span: Span) {
        self.lengths[slot] = 0;
        if let (Some(window), [first, rest @ ..]) = (span.through.last_chunk(), span.bytes()) {
            let length = rest.len() + usize::from(*first != b'-');
            if let Some(mask) = LAST.get(length) {
                let bytes = (u128::from_le_bytes(*window) ^ u128::from_le_bytes([b'0'; 16])) & mask;
                (self.words[0][slot], self.words[1][slot]) = (bytes as u64, (bytes >> 64) as u64);
                (self.lengths[slot], self.signs[slot]) =
                    (length as u64, u64::from(*first == b'-') << 63);
            }
        }
    }

    /// Reads every slot.
    pub fn read(&mut self, level: Level) {
        dispatch!(level, _simd => self.read_slots());
    }

    #[inline(always)]
    fn read_slots(&mut self) {
        for slot in 0..SIZE {
            let (high, low, length) =
                (self.words[0][slot], self.words[1][slot], self.lengths[slot]);
            // One bit in each byte that is no digit. A carry only ever follows such a byte.
            let others = |word: u64| (word.wrapping_add(ONES * 0x76) | word) >> 7 & ONES;
            let (in_high, in_low) = (others(high), others(low));
            let at = in_high | in_low;
            let is = |mark: u8| {
                let differs = |word: u64, at: u64| {
                    (word ^ (ONES * u64::from(mark ^ b'0'))) & (at << 8).wrapping_sub(at)
                };
                (at != 0) & (differs(high, in_high) | differs(low, in_low) == 0)
            };
            let (point, comma) = (is(b'.'), is(b','));
            let single = (at & at.wrapping_sub(1) == 0) & (in_high & in_low == 0);

            // The digits before the mark move up into its place.
            let through_low = if in_low == 0 {
                0
            } else {
                (in_low << 8).wrapping_sub(1)
            };
            let through_high = if at == 0 {
                0
            } else {
                (in_high << 8).wrapping_sub(1)
            };
            let digits = whole(
                high << 8 & through_high | high & !through_high,
                (low << 8 | high >> 56) & through_low | low & !through_low,
            );
            // Fifteen digits and the power of ten are exact, so the quotient is correctly rounded.
            let scale = whole(in_high, in_low | u64::from(at == 0) << 56);
            self.values[slot] = f64::from_bits((digits / scale).to_bits() | self.signs[slot]);

            let leads_with_zero = digits
                < if length == 5 {
                    1e3
                } else if length == 6 {
                    1e4
                } else {
                    1e5
                };
            let ambiguous = (scale == 1e3) & (length.wrapping_sub(5) < 3) & !leads_with_zero;
            let valid = (length > u64::from(at != 0)) & ((at == 0) | single & (point | comma));
            let kind = u64::from(point) * POINT
                + u64::from(comma) * COMMA
                + u64::from(ambiguous) * AMBIGUOUS;
            self.kinds[slot] = if valid { kind } else { OTHER };
        }
    }

    /// If the first `count` slots are all short decimals: their values with any mark taken as
    /// decimal, and for each kind of cell among them its first slot and how many there are.
    #[inline(always)]
    pub fn all(&self, count: usize) -> Option<(&[f64], impl Iterator<Item = (usize, usize)>)> {
        let kinds = &self.kinds[..count];
        let counts = kinds
            .iter()
            .map(|kind| 1 << (8 * kind))
            .sum::<u64>()
            .to_le_bytes();
        let seen = (0..).zip(counts).filter(|&(_, count)| count > 0);
        let firsts = seen.filter_map(|(kind, count)| {
            Some((kinds.iter().position(|&other| other == kind)?, count.into()))
        });
        (counts[OTHER as usize] == 0).then_some((&self.values[..count], firsts))
    }

    /// What [`Cell::of`] gives for a slot that has been read, or `None` if it is no short decimal.
    #[inline(always)]
    pub fn get(&self, slot: usize) -> Option<Cell> {
        let (value, kind) = (self.values[slot], self.kinds[slot]);
        let mark = if kind & POINT != 0 {
            Decimal::Point
        } else {
            Decimal::Comma
        };
        match kind {
            WHOLE => Some(Cell::Number(value, None)),
            POINT | COMMA => Some(Cell::Number(value, Some(mark))),
            OTHER => None,
            _ => Some(Cell::Ambiguous(value, mark)),
        }
    }
}

/// The number whose sixteen digits are these bytes, the most significant lowest in `high`.
#[inline(always)]
fn whole(high: u64, low: u64) -> f64 {
    let four = |digits: u32| {
        let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00FF_00FF;
        (pairs & 0xFF) * 100 + (pairs >> 16)
    };
    let eight = |digits: u64| {
        f64::from((four(digits as u32) * 10_000 + four((digits >> 32) as u32)) as i32)
    };
    eight(high) * 1e8 + eight(low)
}
