//! Finding columns by name, and showing users' text safely.

use super::{Problem, cell};

/// The positions of the columns called `name`; failing any, of the one so called in another case.
pub fn find(names: &[impl AsRef<str>], name: &str) -> Result<Vec<usize>, Problem> {
    let name = cell::label(cell::trim(name.as_bytes()));
    let lower = name.to_lowercase();
    let names = || names.iter().map(AsRef::as_ref);
    let matching = |test: &dyn Fn(&str) -> bool| -> Vec<usize> {
        let found = names().enumerate().filter(|(_, other)| test(other));
        found.map(|(position, _)| position).collect()
    };
    let exact = matching(&|other| other == name);
    if !exact.is_empty() {
        return Ok(exact);
    }
    let loose = matching(&|other| other.to_lowercase() == lower);
    if loose.len() == 1 {
        return Ok(loose);
    }

    let help = match nearest(names(), &name) {
        Some(other) => format!("did you mean {other:?}?"),
        _ => {
            let shown = names()
                .take(20)
                .map(|name| format!("{:?}", excerpt(name.as_bytes())));
            let more = if names().count() > 20 { ", …" } else { "" };
            format!(
                "the columns are {}{more}",
                shown.collect::<Vec<_>>().join(", ")
            )
        }
    };
    Err(Problem::NoSuchColumn { name, help })
}

/// The first of `names` that is most like `typed`, if any is like it.
pub fn nearest<'a>(names: impl IntoIterator<Item = &'a str>, typed: &str) -> Option<&'a str> {
    let typed = excerpt(typed.as_bytes()).to_lowercase();
    let likeness = |other: &str| {
        let other = excerpt(other.as_bytes()).to_lowercase();
        let prefix = if other.starts_with(&typed) { 0.6 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&typed, &other).max(prefix)
    };
    let scored = names.into_iter().map(|other| (likeness(other), other));
    let best = scored.min_by(|a, b| b.0.total_cmp(&a.0));
    best.filter(|best| best.0 >= 0.5).map(|best| best.1)
}

/// The start of a cell or a line, short enough for a message.
pub fn excerpt(text: &[u8]) -> String {
    const LENGTH: usize = 60;
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * LENGTH + 4)]);
    match text.char_indices().nth(LENGTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into_owned(),
    }
}

/// `text` with control characters spelled out, so that it cannot steer a terminal or break XML.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text` as one word of a shell command, for remedies that users paste.
pub fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_-.,/:+%".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", printable(text).replace('\'', r"'\''"))
    }
}
