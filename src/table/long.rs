//! Decimals of 17 to 19 digits, as programs write an `f64` that is to read back exactly.

use super::Decimal;
use super::cell::Cell;
use super::grid::Span;

const ONES: u64 = u64::MAX / 255;
const TENS: [u64; 20] = {
    let (mut tens, mut power) = ([1; 20], 1);
    while power < 20 {
        tens[power] = 10 * tens[power - 1];
        power += 1;
    }
    tens
};

/// What [`Cell::of`] gives for an optional minus, 1 to 7 digits, a point and 9 to 19 digits, if
/// those digits fit 64 bits. `None` for anything else. Nothing branches on the sign or the length.
#[inline(always)]
pub fn read(span: Span) -> Option<Cell> {
    let negative = *span.bytes().first()? == b'-';
    let cell = &span.bytes()[usize::from(negative)..];
    let less_zeros = |word: &[u8; 8]| u64::from_le_bytes(*word) ^ (ONES * u64::from(b'0'));
    let others = |word: u64| (word.wrapping_add(ONES * 0x76) | word) & (ONES * 0x80);
    let first = less_zeros(cell.first_chunk()?);
    let point = others(first).trailing_zeros() as usize / 8;
    let decimals = cell.len().wrapping_sub(point + 1);
    if !(1..8).contains(&point) || cell[point] != b'.' || !(9..20).contains(&decimals) {
        return None;
    }
    let (words, _) = span.through.last_chunk::<24>()?.as_chunks();
    let last = |count: usize| !(u64::MAX >> (4 * count) >> (4 * count));
    let top = less_zeros(&words[0]) & last(decimals.saturating_sub(16));
    let middle = less_zeros(&words[1]) & last(decimals.min(16) - 8);
    let bottom = less_zeros(&words[2]);
    if others(top) | others(middle) | others(bottom) != 0 {
        return None;
    }
    let fraction = eight(top) * TENS[16] + eight(middle) * TENS[8] + eight(bottom);
    let scale = TENS[decimals];
    let whole = eight(first << (64 - 8 * point)).checked_mul(scale)?;
    let digits = whole.checked_add(fraction).filter(|&digits| digits > 0)?;

    // A quotient of 62 or 63 bits, odd if it is inexact, rounds as the true one does.
    let (up, down) = (digits.leading_zeros(), scale.leading_zeros());
    let (dividend, divisor) = (u128::from(digits << up) << 62, u128::from(scale << down));
    let quotient = (dividend / divisor) as u64;
    let odd = quotient | u64::from(u128::from(quotient) * divisor != dividend);
    let unit = u64::from(negative) << 63 | u64::from(1023 + down - up - 62) << 52;
    Some(Cell::Number(
        odd as i64 as f64 * f64::from_bits(unit),
        Some(Decimal::Point),
    ))
}

/// The number whose eight digits are these bytes, the most significant lowest.
#[inline(always)]
fn eight(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}
