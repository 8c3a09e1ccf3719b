//! The manual says what is so.

use crate::{Desk, ROOT, files};
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

fn pages() -> Vec<(PathBuf, String)> {
    let paths = ["README.md", "docs"].map(|name| files(&Path::new(ROOT).join(name)));
    let paths = paths.into_iter().flatten();
    paths
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .map(|path| (path.clone(), read_to_string(path).unwrap()))
        .collect()
}

/// What stands between each `open` and the next `close`.
fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    let pieces = text.split(open).skip(1);
    pieces.filter_map(move |piece| piece.split(close).next())
}

#[test]
#[ignore = "solves whole problems"]
fn the_commands_of_every_page_run() {
    let mut count = 0;
    for (_, text) in pages() {
        let desk = Desk::new();
        for block in between(&text, "```sh\n", "```") {
            let block = block.replace("\\\n", "");
            for line in block.lines().filter(|line| line.starts_with("wasserflow ")) {
                desk.succeed(line);
                count += 1;
            }
        }
    }
    assert!(count >= 8);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
        words
            .replace(' ', "-")
            .chars()
            .filter(kept)
            .collect::<String>()
    };
    for (path, text) in pages() {
        let prose: String = text.split("```").step_by(2).collect();
        for link in between(&prose, "](", ")").filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                _ => path.parent().unwrap().join(file),
            };
            assert!(target.exists(), "{path:?}: {link}");
            if !heading.is_empty() {
                let target = read_to_string(target).unwrap();
                let mut headings = target.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|line| anchor(line) == heading),
                    "{path:?}: {link}"
                );
            }
        }
    }
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    let lists = ["src/manual.rs", "examples/firmware/src/lib.rs"];
    let lists = lists.map(|list| read_to_string(Path::new(ROOT).join(list)).unwrap());
    for (path, text) in pages() {
        let name = format!("/{}\"", path.file_name().unwrap().display());
        assert!(
            !text.contains("```rust") || lists.concat().contains(&name),
            "{name}"
        );
    }
}

#[test]
fn every_test_named_for_a_pitfall_exists() {
    let sources = ["tests", "core/tests", "examples/firmware/tests"];
    let sources = sources
        .iter()
        .flat_map(|name| files(&Path::new(ROOT).join(name)));
    let sources = sources.filter(|path| path.extension().is_some_and(|end| end == "rs"));
    let code: String = sources.map(|path| read_to_string(path).unwrap()).collect();
    let page = read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let (_, table) = page.split_once("| Fault |").unwrap();
    let names = table.split('`').skip(1).step_by(2);
    let names: Vec<_> = names.collect();
    assert!(names.len() >= 20);
    for name in names {
        assert!(code.contains(&format!("fn {name}")), "{name}");
    }
}
