//! Each reader, given files that are cut short, overclaim or are of another kind, under a memory cap.

use crate::{Desk, ROOT, message};
use std::path::Path;

/// A sound file, and a command that reads it under the name `given`.
const READERS: &[(&str, &str)] = &[
    ("examples/cloud.npy", "step given --step-size 0.1"),
    ("examples/ornstein_uhlenbeck.toml", "evolve given"),
    ("examples/linear_quadratic.toml", "control given"),
    ("examples/three_states.toml", "simplex given --paths 32"),
    (
        "tests/problem/format-1/flow.safetensors",
        "evolve given --at examples/points.csv",
    ),
    (
        "tests/control_files/format-1.safetensors",
        "control given --apply examples/points.csv",
    ),
    (
        "tests/lm/format-1/model.safetensors",
        "lm generate given --prompt one",
    ),
    (
        "tests/flow/format-1/model.safetensors",
        "flow generate given --count 3",
    ),
];

/// Headers that promise terabytes or gigabytes, sizes that would need them, and endless nesting.
fn overclaims() -> Vec<Vec<u8>> {
    let npy = "{'descr': '<f8', 'fortran_order': False, 'shape': (1000000, 1000000), }\n";
    let tensor = r#"{"x":{"dtype":"F32","shape":[1000000000],"data_offsets":[0,4000000000]}}"#;
    let problem = "steps = 1000000000\nvariables = 1000000000\nt_end = 1\n";
    vec![
        [
            b"\x93NUMPY\x01\x00",
            &[npy.len() as u8, 0][..],
            npy.as_bytes(),
        ]
        .concat(),
        b"\x93NUMPY\x02\x00\xff\xff\xff\x7f{".into(),
        [&(1_u64 << 40).to_le_bytes()[..], b"{}"].concat(),
        [&(tensor.len() as u64).to_le_bytes(), tensor.as_bytes()].concat(),
        [&[0, 0, 8, 3][..], &[0x7f; 12]].concat(),
        [&[0, 0, 8, 3, 0, 9, 0, 0][..], &[0, 0, 0, 28, 0, 0, 0, 28]].concat(),
        problem.into(),
        format!("variables = {}", "[".repeat(100_000)).into(),
        format!("variables = {}", "{ a = ".repeat(100_000)).into(),
    ]
}

#[test]
fn every_reader_refuses_them_by_name() {
    let read = |path| std::fs::read(Path::new(ROOT).join(path)).unwrap();
    let desk = Desk::new();
    for &(sound, command) in READERS {
        let extension = sound.rsplit('.').next().unwrap();
        let name = format!("given.{extension}");
        let command = command.replace("given", &name);
        let run = |bytes: &[u8]| {
            std::fs::write(desk.path(&name), bytes).unwrap();
            desk.shell(&format!(
                "ulimit -d 262144\nwasserflow {command} --threads 2"
            ))
        };
        let whole = read(sound);
        let output = run(&whole);
        assert!(output.status.success(), "{command}: {}", message(&output));

        // A problem file cut near its end may still be a problem.
        let cuts = [0, 1, 7, 9, whole.len() / 3, whole.len() - 1];
        let cuts = &cuts[..if extension == "toml" { 5 } else { 6 }];
        let cut = cuts.iter().map(|&length| whole[..length].to_vec());
        let others = READERS.iter().filter(|other| other.0 != sound);
        let others = others.map(|other| read(other.0));
        for (case, bytes) in cut.chain(others).chain(overclaims()).enumerate() {
            let output = run(&bytes);
            let said = message(&output);
            let refused = output.status.code() == Some(2) && output.stdout.is_empty();
            let clear = said.contains(&name) && said.len() < 1000;
            assert!(refused && clear, "{command}, case {case}: {said}");
        }
    }
}
