//! Short decimals, which fill most tables, read eight bytes at a time.
//!
//! Signs and lengths vary at random down a column, so a loop over bytes would be mispredicted in
//! nearly every cell. Nothing here branches on either.

use super::Decimal;
use super::cell::Cell;
use super::grid::Span;

const ONES: u128 = u128::MAX / 255;
const TENS: [f64; 16] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
];
/// `LAST[n]` keeps the last `n` of sixteen bytes.
const LAST: [u128; 17] = {
    let (mut masks, mut count) = ([0; 17], 1);
    while count <= 16 {
        masks[count] = u128::MAX << (128 - 8 * count);
        count += 1;
    }
    masks
};

/// What [`Cell::of`] gives for up to sixteen digits and marks after an optional minus, with at
/// most one mark. `None` for anything else.
#[inline(always)]
pub fn read(span: Span) -> Option<Cell> {
    let window: &[u8; 16] = span.through.last_chunk()?;
    let negative = *span.bytes().first()? == b'-';
    let length = span.bytes().len() - usize::from(negative);
    if !(1..=16).contains(&length) {
        return None;
    }
    let bytes = (u128::from_le_bytes(*window) ^ (ONES * u128::from(b'0'))) & LAST[length];
    // A byte's top bit is set unless it is below 10. A carry only ever follows a byte that is not.
    let others = (bytes.wrapping_add(ONES * 0x76) | bytes) & (ONES * 0x80);
    let sign = |size: f64| f64::from_bits(size.to_bits() | u64::from(negative) << 63);
    if others == 0 {
        return Some(Cell::Number(sign(whole(bytes)), None));
    }
    let decimals = others.leading_zeros() as usize / 8 % 16;
    let mark = match window[15 - decimals] {
        b'.' => Decimal::Point,
        b',' => Decimal::Comma,
        _ => return None,
    };
    let before = !LAST[decimals + 1];
    if others & before != 0 || length == 1 {
        return None;
    }
    // Fifteen digits and the power of ten are exact, so the quotient is correctly rounded.
    let value = sign(whole(bytes & LAST[decimals] | (bytes & before) << 8) / TENS[decimals]);
    Some(
        if decimals == 3 && (5..=7).contains(&length) && window[16 - length] != b'0' {
            Cell::Ambiguous(value, mark)
        } else {
            Cell::Number(value, Some(mark))
        },
    )
}

/// The number whose sixteen digits are these bytes, the most significant lowest.
#[inline(always)]
fn whole(digits: u128) -> f64 {
    let eight = |digits: u64| {
        let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
        let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
        fours.wrapping_mul(10_000 << 32 | 1) >> 32
    };
    (eight(digits as u64) * 100_000_000 + eight((digits >> 64) as u64)) as i64 as f64
}
