//! `wasserflow simplex`

use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::Command;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/three_states.toml");

/// Runs the command in `folder`, expects the exit `code`, and gives both streams.
#[track_caller]
fn simplex(folder: &Path, arguments: &[&str], code: i32) -> [String; 2] {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasserflow"));
    let output = command
        .current_dir(folder)
        .arg("simplex")
        .args(arguments)
        .output()
        .unwrap();
    let streams = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{}", streams[1]);
    streams
}

#[test]
fn the_saved_files_agree_with_what_is_printed() {
    let folder = tempfile::tempdir().unwrap();
    let [json, _] = simplex(
        folder.path(),
        &[EXAMPLE, "--paths", "50", "--out", "run", "--json"],
        0,
    );
    let read = |name: &str| fs::read(folder.path().join("run").join(name)).unwrap();
    assert_eq!(read("summary.json"), json.as_bytes());
    let summary: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (&summary["trusted"], &summary["format"]),
        (&true.into(), &1.into())
    );

    let bytes = read("paths.npy");
    let array = npyz::NpyFile::new(&bytes[..]).unwrap();
    assert_eq!(array.shape(), [101, 50, 3]);
    let folded: f64 = array.into_vec::<f64>().unwrap()[100 * 150 + 2..]
        .iter()
        .step_by(3)
        .sum();
    crate::within(
        1e-12,
        &[folded / 50.0],
        &[summary["mean"][100][2].as_f64().unwrap()],
    );
    assert!(
        read("moments.csv").starts_with(b"t,mean_unfolded,mean_partial,mean_folded,sd_unfolded")
    );
    assert!(
        String::from_utf8(read("paths.svg"))
            .unwrap()
            .contains("Paths at t = 4")
    );
}

#[test]
fn bad_input_exits_with_2_and_a_doubtful_result_with_3() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("p.toml"),
        "rates = [[0, 1], [0, 0]]\nnoise = 1\nt_end = 1",
    )
    .unwrap();
    for (arguments, code, reason) in [
        (&["p.toml"][..], 2, "not reversible"),
        (&[EXAMPLE, "--paths", "0"], 2, "one path at least"),
        (&[EXAMPLE, "--paths", "99999999999"], 2, "2 GiB"),
        (&[EXAMPLE, "--step", "-1"], 2, "the step must be"),
        (&[EXAMPLE, "--tolerance", "nan"], 2, "above zero"),
        (&[EXAMPLE, "--step", "1"], 3, "shorten --step"),
    ] {
        let [_, message] = simplex(folder.path(), arguments, code);
        assert!(message.contains(reason), "{reason:?} is not in: {message}");
    }
}
