//! The ways in which people and programs save one table.

use std::io::Write;

/// Named re-savings of `rows`, of which the first is the header. No cell may hold a quote.
pub fn resavings(rows: &[Vec<String>]) -> Vec<(&'static str, Vec<u8>)> {
    let join = |separator: &str, cell: &dyn Fn(&str) -> String| -> String {
        let line = |row: &Vec<String>| {
            row.iter()
                .map(|text| cell(text))
                .collect::<Vec<_>>()
                .join(separator)
                + "\n"
        };
        rows.iter().map(line).collect()
    };
    let plain = |cell: &str| cell.to_owned();
    let quoted = |cell: &str| format!("\"{cell}\"");
    let comma = |cell: &str| match cell.parse::<f64>() {
        Ok(_) => cell.replace('.', ","),
        Err(_) => cell.to_owned(),
    };
    let word = |cell: &str| {
        if cell.is_empty() || cell.contains(' ') {
            quoted(cell)
        } else {
            plain(cell)
        }
    };
    let clean = join(",", &plain);
    let pad = ",".repeat(rows[0].len() - 1);
    let indexed = |text: &str, corner: &str, label: &dyn Fn(usize) -> String| -> String {
        let start = |at| {
            if at == 0 {
                corner.to_owned()
            } else {
                label(at)
            }
        };
        text.lines()
            .enumerate()
            .map(|(at, line)| format!("{}{line}\n", start(at)))
            .collect()
    };
    let texts = [
        ("commas", clean.clone()),
        ("semicolons", join(";", &plain)),
        ("decimal commas", join(";", &comma)),
        (
            "quoted decimal commas",
            join(",", &|cell| quoted(&comma(cell))),
        ),
        ("tabs", join("\t", &plain)),
        ("tabs and decimal commas", join("\t", &comma)),
        ("pipes", join("|", &plain)),
        (
            "runs of spaces",
            join(" ", &|cell| format!("{:>12}", word(cell))),
        ),
        (
            "spaces and decimal commas",
            join("  ", &|cell| word(&comma(cell))),
        ),
        ("quotes", join(",", &quoted)),
        ("padding", join(" , ", &plain)),
        ("padded quotes", join(", ", &quoted)),
        ("byte-order mark", format!("\u{FEFF}{}", join(",", &quoted))),
        ("CRLF", clean.replace('\n', "\r\n")),
        ("CR", clean.replace('\n', "\r")),
        ("no last line end", clean.trim_end().to_owned()),
        ("title", format!("Results, as of March; final\n\n{clean}")),
        (
            "padded title",
            format!("Results{pad}\nExported by,lab{pad}\n{pad}\n{clean}"),
        ),
        (
            "title above tabs",
            format!(
                "{}\n{}",
                rows[0]
                    .iter()
                    .enumerate()
                    .map(|(at, _)| format!("w{at} "))
                    .collect::<String>(),
                join("\t", &plain)
            ),
        ),
        (
            "comments",
            format!("{}{clean}", "# a \"remark, of sorts\n".repeat(200)),
        ),
        (
            "declared separator",
            format!("sep=;\n{}", join(";", &plain)),
        ),
        (
            "blank rows",
            clean.replace('\n', &format!("\n\n  \n{pad}\n")),
        ),
        (
            "empty columns",
            clean.replace(',', ",,").replace('\n', ",,\n"),
        ),
        (
            "pandas index",
            indexed(&clean, ",", &|at| format!("{},", at - 1)),
        ),
        (
            "pandas index read back",
            indexed(&clean, "Unnamed: 0,", &|at| format!("{},", at - 1)),
        ),
        (
            "R write.csv",
            indexed(&clean, "\"\",", &|at| format!("\"{at}\",")),
        ),
        (
            "R write.table",
            indexed(&join(" ", &word), "", &|at| format!("\"{at}\" ")),
        ),
    ];
    let utf16 = || "\u{FEFF}".encode_utf16().chain(clean.encode_utf16());
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(clean.as_bytes()).unwrap();
    let mut all = vec![
        ("UTF-16LE", utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", utf16().flat_map(u16::to_be_bytes).collect()),
        ("gzip", zipped.finish().unwrap()),
    ];
    all.extend(texts.map(|(name, text)| (name, text.into_bytes())));
    all
}
