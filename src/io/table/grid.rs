//! A piece of a table, cut into cells.

use super::cell;
use csv::ByteRecord;

/// Rows of equal width. Most pieces are [split](Self::split) where they lie; the CSV parser takes
/// any other, and [copies](Self::push) its cells here.
#[derive(Default)]
pub struct Grid<'a> {
    borrowed: Option<&'a [u8]>,
    copied: Vec<u8>,
    /// Where each cell starts, row after row. One byte parts it from the next.
    starts: Vec<usize>,
    width: usize,
    /// Whether cells still have their quotation marks.
    quoted: bool,
    /// The line of each row.
    pub lines: Vec<u32>,
    /// The rows that were left out for their width: the line, the width and how each starts.
    pub ragged: Vec<(u32, usize, String)>,
}

impl<'a> Grid<'a> {
    /// Starts again with no rows, keeping the memory.
    pub fn clear(&mut self, width: usize) {
        (self.borrowed, self.width, self.quoted) = (None, width, false);
        self.copied.clear();
        self.lines.clear();
        self.ragged.clear();
        self.starts.clear();
        self.starts.push(0);
    }

    /// Adds a row, cut or padded to the width.
    pub fn push(&mut self, record: &ByteRecord, line: u32) {
        for at in 0..self.width {
            self.copied
                .extend_from_slice(record.get(at).unwrap_or_default());
            self.copied.push(b'\n');
            self.starts.push(self.copied.len());
        }
        self.lines.push(line);
    }

    /// Cuts `text` at every separator and line feed. Returns false unless that is just what the
    /// CSV parser would do, with no blank row and one width among `widths`.
    pub fn split(&mut self, text: &'a [u8], separator: u8, widths: (usize, usize)) -> bool {
        self.clear(0);
        self.borrowed = Some(text);
        let (blocks, tail) = text.as_chunks();
        let mut last = [b'"'; 64];
        last[..tail.len()].copy_from_slice(tail);
        for (index, block) in blocks.iter().chain([&last]).enumerate() {
            let mut cuts = cuts(block, separator);
            self.starts.extend((0..cuts.count_ones()).map(|_| {
                let cut = cuts.trailing_zeros() as usize;
                cuts &= cuts - 1;
                64 * index + cut + 1
            }));
        }
        let ends_line = |&start: &usize| text[start - 1] == b'\n';
        let ends = &self.starts[1..];
        let width = ends.iter().position(ends_line).map_or(0, |last| last + 1);
        let rows = memchr::memchr_iter(b'\n', text).count();
        let regular = text.ends_with(b"\n")
            && (widths.0..=widths.1).contains(&width)
            && ends.len() == rows * width
            && ends[width - 1..].iter().step_by(width).all(ends_line);
        if !regular {
            return false;
        }
        (self.width, self.quoted) = (width, memchr::memchr(b'"', text).is_some());
        let plainly_quoted = |ends: &[usize]| match &text[ends[0]..ends[1] - 1] {
            [b'"', inner @ .., b'"'] | [b'"', inner @ .., b'"', b'\r'] => !inner.contains(&b'"'),
            other => !other.starts_with(b"\""),
        };
        self.lines.extend(0..rows as u32);
        let is_filled = |row| (0..width).any(|at| !cell::trim(self.cell(row, at)).is_empty());
        (!self.quoted || self.starts.windows(2).all(plainly_quoted)) && (0..rows).all(is_filled)
    }

    /// The cell in this row and column, or an empty one past the row's end.
    #[inline(always)]
    pub fn cell(&self, row: usize, at: usize) -> &[u8] {
        if at >= self.width {
            return &[];
        }
        let text = self.borrowed.unwrap_or(&self.copied);
        let index = row * self.width + at;
        let mut cell = &text[self.starts[index]..self.starts[index + 1] - 1];
        if at + 1 == self.width {
            cell = cell.strip_suffix(b"\r").unwrap_or(cell);
        }
        match (self.quoted, cell) {
            (true, [b'"', inner @ .., b'"']) => inner,
            _ => cell,
        }
    }
}

/// One bit for each separator or line feed, the first byte's lowest.
#[inline(always)]
fn cuts(block: &[u8; 64], separator: u8) -> u64 {
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from((byte == separator) | (byte == b'\n'));
    }
    // The product gathers the lowest bit of each byte in the top byte.
    let gather =
        |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags
        .as_chunks()
        .0
        .iter()
        .rev()
        .fold(0, |bits, word| bits << 8 | gather(word))
}
