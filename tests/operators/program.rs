//! `wasserflow step`, as a user runs it.

use crate::cases::{cast, normals, rounded};
use crate::oracle;
use crate::tolerance::assert_close;
use std::process::{Command, Output};
use wasserflow::core::f16;
use wasserflow::npy::{Array, Values};

/// A `.npy` file, written without the library.
fn npy(descr: &str, fortran: bool, shape: &str, payload: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    let length = u16::try_from(header.len()).unwrap().to_le_bytes();
    [
        b"\x93NUMPY\x01\x00",
        &length[..],
        header.as_bytes(),
        payload,
    ]
    .concat()
}

fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|x| x.to_le_bytes()).collect()
}

/// Steps `file` in place, and returns what the program said and what the file then holds.
fn step(file: &[u8], arguments: &str) -> (Output, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cloud.npy");
    std::fs::write(&path, file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasserflow"));
    command
        .arg("step")
        .arg(&path)
        .arg("--out")
        .arg(&path)
        .args(arguments.split(' '));
    (command.output().unwrap(), std::fs::read(path).unwrap())
}

#[test]
fn every_type_and_order_gives_the_oracles_steps() {
    let z = rounded::<f16>(&normals(0, 50 * 3));
    let by_column: Vec<f64> = (0..150).map(|at| z[at % 50 * 3 + at / 50]).collect();
    let advance = |z: &[f64]| oracle::rwpo(z, 0.25, &[0.5, 0.0, 1.0], 2.0, true);
    let (expected, own) = advance(&advance(&z).0);
    let halves: Vec<u8> = cast::<_, f16>(&z)
        .iter()
        .flat_map(|x| x.to_le_bytes())
        .collect();
    let singles: Vec<u8> = z.iter().flat_map(|&x| (x as f32).to_be_bytes()).collect();
    for (descr, fortran, payload) in [
        ("<f2", false, halves),
        (">f4", false, singles),
        ("<f8", false, doubles(&z)),
        ("<f8", true, doubles(&by_column)),
    ] {
        let arguments = "--step-size 0.25 --lambda 0.5,0,1 --beta 2 --steps 2 --json";
        let (output, file) = step(&npy(descr, fortran, "(50, 3)", &payload), arguments);
        assert!(output.status.success(), "{output:?}");
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_close(&[report["self_attention"].as_f64().unwrap() as f32], &[own]);
        assert!(report["seconds_per_step"].as_f64().unwrap() > 0.0);
        let array = Array::parse(&file).unwrap();
        assert_eq!((array.rows, array.columns), (50, Some(3)));
        match (&descr[1..], array.values) {
            ("f2", Values::F16(values)) => assert_close(&values, &expected),
            ("f4", Values::F32(values)) => assert_close(&values, &expected),
            ("f8", Values::F64(values)) => assert_close(&values, &expected),
            other => panic!("the type changed: {other:?}"),
        }
    }
}

#[test]
fn bad_input_exits_2_names_its_cause_and_keeps_the_file() {
    let pair = |values: &[f64]| npy("<f8", false, "(2, 1)", &doubles(values));
    let (good, usual) = (pair(&[0.0, 1.0]), "--step-size 0.1");
    let single = npy("<f4", false, "(1,)", &[0; 4]);
    let nested = format!("{}1{}", "(".repeat(5000), ",)".repeat(5000));
    for (file, arguments, cause) in [
        (good.clone(), "--step-size 0", "step size"),
        (good.clone(), "--step-size -1", "step size"),
        (good.clone(), "--step-size 1 --lambda -1", "lambda"),
        (pair(&[0.0, f64::NAN]), usual, "particle 1"),
        (pair(&[1.0, 1.0]), usual, "--allow-duplicates"),
        (pair(&[1.0]), usual, "cut short"),
        (vec![], usual, "not a .npy file"),
        (b"x,y\n1,2\n3,4\n5,6\n".to_vec(), usual, "holds text"),
        (
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(),
            usual,
            "not a .npy file",
        ),
        (npy("<f8", false, &nested, &[]), usual, "not a .npy file"),
        (npy("<f8", false, "(0, 3)", &[]), usual, "0 values"),
        (
            npy("<f8", false, "(4294967296, 4294967296)", &[]),
            usual,
            "cut short",
        ),
        (npy("<f8", false, "(1, 1, 1)", &[0; 8]), usual, "3 axes"),
        (npy("<c8", false, "(1, 1)", &[0; 8]), usual, "<c8"),
        (
            pair(&[0.0, 1.0]),
            "--step-size 1e-300 --beta 1e300",
            "beta over the step size",
        ),
        (
            single.clone(),
            "--step-size 1e300",
            "1e300, which is outside the range of float32",
        ),
        (single.clone(), "--step-size 1e-300", "as float64"),
        (
            single.clone(),
            "--step-size 1 --lambda 1e300",
            "lambda is 1e300",
        ),
        (
            single.clone(),
            "--step-size 1 --beta 1e300",
            "beta is 1e300",
        ),
        (single, "--step-size inf", "finite"),
        (
            npy("<f8", false, "(3,)", &doubles(&[0.0, 1.0, 1.0])),
            usual,
            "duplicates",
        ),
    ] {
        let (output, after) = step(&file, arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && message.contains(cause),
            "{cause}: {message}"
        );
        assert!(after == file);
    }
}

#[test]
fn a_step_too_small_for_interaction_is_pointed_out() {
    let file = npy("<f8", false, "(3,)", &doubles(&[0.0, 1.0, 2.0]));
    let warns = |arguments| {
        String::from_utf8_lossy(&step(&file, arguments).0.stderr).contains("themselves")
    };
    assert!(warns("--step-size 1e-4") && !warns("--step-size 1"));
}

#[test]
fn integers_and_booleans_move_as_their_floats_do() {
    let moved = |descr, payload: &[u8]| {
        let (output, file) = step(&npy(descr, false, "(2,)", payload), "--step-size 0.25");
        assert!(output.status.success(), "{output:?}");
        file
    };
    let floats = moved("<f8", &doubles(&[0.0, 1.0]));
    assert_eq!(moved("|b1", &[0, 1]), floats);
    assert_eq!(moved("|u1", &[0, 1]), floats);
    assert_eq!(moved(">i2", &[0, 0, 0, 1]), floats);
    assert_eq!(
        moved("<i8", &[0_i64, 1].map(i64::to_le_bytes).concat()),
        floats
    );
}

#[test]
fn ties_that_rounding_explains_are_no_duplicates() {
    // These 3,000 values are distinct, and `float16` has only 1,024 between 1 and 2.
    let values = (0..3000).map(|k| half::f16::from_f64(1.0 + f64::from(k) / 3000.0));
    let payload: Vec<u8> = values.flat_map(half::f16::to_le_bytes).collect();
    let (output, _) = step(&npy("<f2", false, "(3000,)", &payload), "--step-size 0.1");
    assert!(output.status.success(), "{output:?}");
}
