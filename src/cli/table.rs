//! The options of every command that reads a table.

use wasserflow::table::{Decimal, Options};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reading tables")]
pub struct Reading {
    /// Another mark for a missing cell, besides an empty one, NA, N/A, NaN, NULL and ? (repeatable)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    na: Vec<String>,
    /// The character between cells, or `tab` or `space` [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    separator: Option<u8>,
    /// The decimal mark, for numbers such as 1,234 that read both ways [default: detected]
    #[arg(long, value_enum, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// Use a row as data although it looks like the totals or averages of the others
    #[arg(long)]
    keep_totals: bool,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Ok(byte),
        _ => Err("give one ASCII character, `tab` or `space`"),
    }
}

impl From<Reading> for Options {
    fn from(reading: Reading) -> Self {
        Self {
            missing: reading.na,
            separator: reading.separator,
            decimal: reading.decimal,
            keep_totals: reading.keep_totals,
            ..Self::default()
        }
    }
}
