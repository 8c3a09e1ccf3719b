//! Splitting text into rows, on all threads.

use super::Problem;
use super::cell::{self, Cell};
use super::grid::Grid;
use csv::ByteRecord;
use rayon::prelude::*;

/// Bytes in one thread's piece of work. It is fixed, so that no result depends on the threads.
const PIECE: usize = 1 << 17;
/// Pieces in flight at once, for each thread.
const WAVE: usize = 16;

/// Where a row lies.
#[derive(Clone, Copy)]
pub struct Place {
    pub byte: usize,
    pub end: usize,
    pub line: u32,
}

/// Calls `visit` on each row that is not blank, with lines counted from 0. Returns the lines seen.
/// In a table of `one_column`, `""` is no blank row: it is how pandas writes a missing cell.
fn walk<E>(
    text: &[u8],
    separator: u8,
    one_column: bool,
    mut visit: impl FnMut(&ByteRecord, Place, Extent) -> Result<(), E>,
) -> Result<u32, E> {
    let mut reader = parser(text, separator);
    let has_quotes = memchr::memchr(b'"', text).is_some();
    let (mut record, mut byte) = (ByteRecord::new(), 0);
    // Reading bytes from memory, with rows of any length, cannot fail.
    while reader.read_byte_record(&mut record).unwrap_or(false) {
        let end = reader.position().byte() as usize;
        let inside = if has_quotes { record.as_slice() } else { &[] };
        let breaks = memchr::memchr_iter(b'\n', inside).count();
        let extent = match breaks {
            0 => Extent::OneLine,
            _ if end == text.len() && is_open(&text[byte..], separator) => Extent::Unfinished,
            _ => Extent::SeveralLines,
        };
        let ended = extent != Extent::Unfinished && text[end - 1] == b'\n';
        let line = (reader.position().line() as usize - 1 - breaks - usize::from(ended)) as u32;
        if extent == Extent::Unfinished
            || !record.iter().all(|cell| cell::trim(cell).is_empty())
            || (one_column && text[byte..end].contains(&b'"'))
        {
            visit(&record, Place { byte, end, line }, extent)?;
        }
        byte = end;
    }
    Ok(reader.position().line() as u32 - 1)
}

/// Whether the text ends inside quotes: a line added to it would then join its last row.
fn is_open(last_row: &[u8], separator: u8) -> bool {
    parser(std::io::Read::chain(last_row, &b"\n.\n"[..]), separator)
        .byte_records()
        .count()
        == 1
}

fn parser<R: std::io::Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    OneLine,
    SeveralLines,
    /// The text ended inside quotes.
    Unfinished,
}

/// One of the first rows, kept to work out the table's layout.
pub struct Row {
    pub place: Place,
    pub cells: Vec<String>,
    pub kinds: Vec<Cell>,
}

impl Row {
    /// The width that most rows have. A tie goes to the later row, since titles come first.
    pub fn commonest_width(rows: &[Self]) -> usize {
        let widths = || rows.iter().map(|row| row.cells.len());
        let commonest = widths().max_by_key(|&width| widths().filter(|&w| w == width).count());
        commonest.unwrap_or(0)
    }
}

/// Enough whole lines to show the layout: 120 that are not blank, or fewer of very long ones.
pub fn head(text: &[u8]) -> &[u8] {
    let (mut start, mut count) = (0, 0);
    for end in memchr::memchr_iter(b'\n', text) {
        count += usize::from(!text[start..end].trim_ascii().is_empty());
        start = end + 1;
        if count > 120 || (count > 12 && end > 1 << 16) {
            return &text[..start];
        }
    }
    text
}

/// Blanks out the `# ` comments that open the text, but for the last, which may be the header.
pub fn blank_comments(text: &mut [u8]) {
    let is_comment = |line: &[u8]| matches!(line, [b'#'] | [b'#', b' ' | b'#' | b'\r', ..]);
    let mut lines = text.split_mut(|&byte| byte == b'\n').peekable();
    while let Some(line) = lines.next_if(|line| is_comment(line)) {
        if lines.peek().is_some_and(|next| is_comment(next)) {
            line.fill(b' ');
        }
    }
}

/// The rows of `head`, with lines counted from 1. Cells past the column limit are cut off.
pub fn first(head: &[u8], separator: u8) -> Vec<Row> {
    let mut rows = Vec::new();
    let Ok(_) = walk::<std::convert::Infallible>(head, separator, false, |record, place, _| {
        let cells = || record.iter().take(super::MAX_COLUMNS + 1).map(cell::trim);
        rows.push(Row {
            place: Place {
                line: place.line + 1,
                ..place
            },
            cells: cells()
                .map(|cell| String::from_utf8_lossy(cell).into_owned())
                .collect(),
            kinds: cells().map(Cell::of).collect(),
        });
        Ok(())
    });
    rows
}

/// The rows below the header.
pub struct Body<'a> {
    pub text: &'a [u8],
    /// The line of the file on which `text` starts.
    pub line: u32,
    pub separator: u8,
    /// Cells that a row must have, and cells that it may fill.
    pub widths: (usize, usize),
}

/// Why a piece was not read to its end. Lines count from the start of the piece.
enum Stop {
    Unfinished(u32),
    RunawayQuote(u32),
}

/// The most rows of the wrong width that are named.
const RAGGED: usize = 5;

/// Where the rows lie.
pub struct Scanned {
    /// The line of each row that has the table's width.
    pub lines: Vec<u32>,
    /// The line on which the text ends.
    pub last_line: u32,
    /// What is wrong with the other rows, which are left out.
    pub problems: Vec<Problem>,
}

impl<'a> Body<'a> {
    /// Has `fill` work on each piece of the text, and hands the results to `gather` in order, a
    /// few at a time. Results are reused, so `fill` must overwrite.
    pub fn scan<S: Default + Send>(
        &self,
        fill: impl Fn(&mut S, &Grid) + Sync,
        mut gather: impl FnMut(&[S]),
    ) -> Result<Scanned, Problem> {
        let read = |piece: &'a [u8], grid: &mut Grid<'a>, state: &mut S| {
            let count = self.split(piece, grid)?;
            fill(state, grid);
            Ok(count)
        };
        let (mut grids, mut states, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        let (mut rest, mut line) = (self.text, self.line);
        let (mut problems, mut ragged) = (Vec::new(), 0);
        while !rest.is_empty() {
            let pieces = pieces(rest, WAVE * rayon::current_num_threads());
            grids.resize_with(pieces.len(), Grid::default);
            states.resize_with(pieces.len(), S::default);
            let work = (&pieces, &mut grids, &mut states)
                .into_par_iter()
                .with_max_len(1);
            let results: Vec<_> = work
                .map(|(piece, grid, state)| read(piece, grid, state))
                .collect();
            let mut done = 0;
            for (piece, mut result) in pieces.into_iter().zip(results) {
                // A cut inside quotes spoils the later pieces, so this one grows past them.
                let mut length = piece.len();
                while matches!(result, Err(Stop::Unfinished(_))) && length < rest.len() {
                    length = cut(rest, 2 * length);
                    result = read(&rest[..length], &mut grids[done], &mut states[done]);
                }
                let count = result.map_err(|(Stop::Unfinished(at) | Stop::RunawayQuote(at))| {
                    Problem::OpenQuote { line: line + at }
                })?;
                ragged += grids[done].ragged.len();
                for (at, found, start) in grids[done].ragged.drain(..).take(RAGGED - problems.len())
                {
                    problems.push(self.ragged(line + at, found, start));
                }
                lines.extend(
                    grids[done]
                        .lines
                        .iter()
                        .map(|within| within.saturating_add(line)),
                );
                (rest, line, done) = (&rest[length..], line.saturating_add(count), done + 1);
                if length > piece.len() {
                    break;
                }
            }
            gather(&states[..done]);
        }
        problems.extend((ragged > RAGGED).then(|| Problem::MoreRagged(ragged - RAGGED)));
        Ok(Scanned {
            lines,
            last_line: line,
            problems,
        })
    }

    /// Cuts a piece into cells, and counts its lines.
    fn split(&self, piece: &'a [u8], grid: &mut Grid<'a>) -> Result<u32, Stop> {
        if grid.split(piece, self.separator, self.widths) {
            return Ok(grid.lines.len() as u32);
        }
        grid.clear(self.widths.1);
        walk(
            piece,
            self.separator,
            self.widths.1 == 1,
            |record, place, extent| {
                if self.fits(record, place.line, extent)? {
                    grid.push(record, place.line);
                } else {
                    let cells: Vec<_> = record.iter().take(60).collect();
                    let start = crate::math::text::excerpt(&cells.join(&self.separator));
                    grid.ragged.push((place.line, record.len(), start));
                }
                Ok(())
            },
        )
    }

    /// The row that starts on `line`, for a message.
    pub fn row_on(&self, line: u32) -> ByteRecord {
        // Counting a block's lines is far quicker than finding each.
        let (mut skipped, mut start) = ((line - self.line) as usize, 0);
        for block in self.text.chunks(1 << 16) {
            let count = memchr::memchr_iter(b'\n', block).count();
            if count >= skipped {
                start += memchr::memchr_iter(b'\n', block)
                    .take(skipped)
                    .last()
                    .map_or(0, |end| end + 1);
                break;
            }
            (skipped, start) = (skipped - count, start + block.len());
        }
        let mut record = ByteRecord::new();
        let _ = parser(&self.text[start..], self.separator).read_byte_record(&mut record);
        record
    }

    /// The row that starts on `line`, found from the end of the text, which is on line `last`.
    pub fn row_near_end(&self, line: u32, last: u32) -> ByteRecord {
        let start = memchr::memrchr_iter(b'\n', self.text)
            .nth((last - line) as usize)
            .map_or(0, |end| end + 1);
        Self {
            text: &self.text[start..],
            line,
            ..*self
        }
        .row_on(line)
    }

    /// Whether a row has the table's width.
    #[inline]
    fn fits(&self, record: &ByteRecord, line: u32, extent: Extent) -> Result<bool, Stop> {
        let (least, most) = self.widths;
        if extent == Extent::Unfinished {
            return Err(Stop::Unfinished(line));
        }
        // A quoted cell may hold line breaks, but one that holds whole rows has lost its quote.
        let is_row =
            |text: &[u8]| memchr::memchr_iter(self.separator, text).count() + 1 == record.len();
        let holds_rows = |cell: &[u8]| {
            let later = || cell.split(|&byte| byte == b'\n').skip(1);
            let numbers = |text: &[u8]| {
                text.split(|&byte| byte == self.separator)
                    .any(|part| Cell::of(cell::trim(part)).is_number())
            };
            later().any(|text| is_row(text) && numbers(text))
        };
        if extent == Extent::SeveralLines && record.iter().any(holds_rows) {
            return Err(Stop::RunawayQuote(line));
        }
        let extra = || (most..record.len()).any(|at| !cell::trim(&record[at]).is_empty());
        match record.len() >= least && !extra() {
            false if extent == Extent::SeveralLines => Err(Stop::RunawayQuote(line)),
            fits => Ok(fits),
        }
    }

    fn ragged(&self, line: u32, found: usize, start: String) -> Problem {
        match self.widths {
            (expected, _) if found < expected => Problem::ShortRow {
                line,
                found,
                expected,
                start,
            },
            (_, expected) => Problem::LongRow {
                line,
                found,
                expected,
                start,
            },
        }
    }
}

/// The end of the line that holds byte `at`.
fn cut(text: &[u8], at: usize) -> usize {
    let later = text.get(at..).unwrap_or_default();
    memchr::memchr(b'\n', later).map_or(text.len(), |found| at + found + 1)
}

/// Up to `count` pieces of whole lines from the start of `text`.
fn pieces(mut text: &[u8], count: usize) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while !text.is_empty() && pieces.len() < count {
        let (piece, rest) = text.split_at(cut(text, PIECE));
        pieces.push(piece);
        text = rest;
    }
    pieces
}
