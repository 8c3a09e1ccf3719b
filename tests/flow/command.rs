//! `wasserflow flow` as a process: streams, files and exit codes.

use crate::{assert_mentions, in_repository};
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::Command;
use wasserflow::npy::{Array, Values};

/// Standard output and standard error of a command that must end with `code`.
#[track_caller]
fn run(folder: &Path, arguments: &str, code: i32) -> [String; 2] {
    fs::copy(
        in_repository("examples/cross.csv"),
        folder.join("cross.csv"),
    )
    .unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasserflow"));
    let output = command
        .current_dir(folder)
        .arg("flow")
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let streams = [output.stdout, output.stderr].map(|out| String::from_utf8(out).unwrap());
    assert_eq!(output.status.code(), Some(code), "{streams:?}");
    streams
}

#[test]
fn the_example_trains_and_generates_with_the_same_bits_at_any_thread_count() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let [one, three] = [1, 3].map(|n| {
        let [json, _] = run(
            folder,
            &format!("train cross.csv --steps 200 --out run{n} --threads {n} --json"),
            0,
        );
        let json: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(
            (&json["trusted"], &json["steps"]),
            (&true.into(), &200.into())
        );
        run(
            folder,
            &format!("generate run{n} --count 700 --out {n}.npy --threads {n}"),
            0,
        );
        [format!("run{n}/model.safetensors"), format!("{n}.npy")]
            .map(|name| fs::read(folder.join(name)).unwrap())
    });
    assert!(one == three);
    assert_mentions(
        fs::read_to_string(folder.join("run1/samples.svg")).unwrap(),
        "<circle",
    );

    let [csv, _] = run(folder, "generate run1/model.safetensors --count 700", 0);
    let cells = csv
        .strip_prefix("x,y\n")
        .unwrap()
        .split_terminator([',', '\n']);
    let values = Values::F64(cells.map(|cell| cell.parse().unwrap()).collect());
    assert!(
        Array::parse(&one[1]).unwrap()
            == Array {
                rows: 700,
                columns: Some(2),
                values
            }
    );
    assert_mentions(
        &run(folder, "generate run1 --count 5 --out a.png", 2)[1],
        "does not make images",
    );
    assert_mentions(&run(folder, "generate run1 --count 0", 2)[1], "count is 0");
}

#[test]
fn a_poor_fit_exits_3_when_it_is_made_and_when_it_is_used() {
    let folder = tempfile::tempdir().unwrap();
    for arguments in [
        "train cross.csv --steps 1 --no-layer --out run",
        "generate run --count 3",
    ] {
        assert_mentions(&run(folder.path(), arguments, 3)[1], "more --steps");
    }
}

#[test]
fn bad_arguments_exit_2_before_any_training() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("summary.json"), "mine").unwrap();
    for (arguments, cause) in [
        ("train missing.csv", "missing.csv"),
        ("train cross.csv --lambda -1", "lambda is -1"),
        ("train cross.csv --lambda 1 --no-layer", "turned off"),
        ("train cross.csv --cohort 1", "cohort is 1"),
        ("train cross.csv --drop z", "z"),
        ("train cross.csv --steps 1000000000 --out .", "summary.json"),
        ("generate . --count 1", "model.safetensors"),
    ] {
        let [printed, said] = run(folder.path(), arguments, 2);
        assert_eq!(printed, "");
        assert_mentions(said, cause);
    }
}
