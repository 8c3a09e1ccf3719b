//! From a file's bytes to UTF-8 whose lines end in a line feed.

use super::{MAX_BYTES, Problem};
use encoding_rs::{Encoding, WINDOWS_1252};
use flate2::read::MultiGzDecoder;
use std::io::Read;

/// How much the encoding detector sees. It is far slower than the parser.
const ENCODING_SAMPLE: usize = 1 << 16;

/// Formats that get mistaken for a table, by their first bytes.
const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a workbook or a zip archive"),
    (b"\xD0\xCF\x11\xE0", "an Excel workbook"),
    (b"PAR1\x15", "a Parquet file"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"%PDF-", "a PDF document"),
];

/// All of `input`, unzipped and decoded. `size` is its length if known, and otherwise zero.
pub fn load(mut input: impl Read, size: u64, notes: &mut Vec<String>) -> Result<Vec<u8>, Problem> {
    if size > MAX_BYTES {
        return Err(Problem::TooLarge);
    }
    let mut magic = Vec::new();
    input.by_ref().take(2).read_to_end(&mut magic)?;
    let mut bytes = Vec::with_capacity(size as usize + 1);
    if magic == [0x1F, 0x8B] {
        let unzipped = MultiGzDecoder::new(magic.chain(input));
        unzipped.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    } else {
        bytes.extend(magic);
        input.take(MAX_BYTES).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Problem::TooLarge);
    }
    if let Some((_, format)) = OTHER_FORMATS
        .iter()
        .find(|(start, _)| bytes.starts_with(start))
    {
        return Err(Problem::NotText(format));
    }

    let mut text = decode(bytes, notes);
    if text.iter().take(64).filter(|&&byte| byte == 0).count() > 2 {
        return Err(Problem::NotText(
            "binary, or UTF-16 with no byte-order mark",
        ));
    }
    let mut from = 0;
    while let Some(found) = memchr::memchr(b'\r', &text[from..]) {
        from += found + 1;
        if text.get(from) != Some(&b'\n') {
            text[from - 1] = b'\n';
        }
    }
    Ok(text)
}

fn decode(bytes: Vec<u8>, notes: &mut Vec<String>) -> Vec<u8> {
    let valid = Encoding::utf8_valid_up_to(&bytes);
    if valid == bytes.len() {
        return bytes;
    }
    let sample = &bytes[valid.saturating_sub(64)..bytes.len().min(valid + ENCODING_SAMPLE)];
    let detected = csv_nose::detect_encoding(sample);
    let encoding = Encoding::for_label(detected.name.as_bytes()).unwrap_or(WINDOWS_1252);
    let (text, encoding, _) = encoding.decode(&bytes);
    if !detected.has_bom {
        let name = encoding.name();
        notes.push(format!("the text is not UTF-8 and was read as {name}"));
    }
    text.into_owned().into_bytes()
}
