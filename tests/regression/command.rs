//! `wasserflow sample` as a process: streams, JSON and exit codes.

use crate::{assert_mentions, trial};
use serde_json::Value;
use std::io::Write;
use std::process::{Child, Command, Stdio};

fn start(arguments: &[&str], input: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasserflow"));
    let command = command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A command that refuses its arguments closes the pipe unread.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child
}

/// The exit code, standard output and standard error.
fn finish(child: Child) -> (Option<i32>, String, String) {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn json(arguments: &[&str], input: &str) -> Value {
    let (code, out, errors) = finish(start(&[arguments, &["--json"]].concat(), input));
    assert_eq!(code, Some(0), "{errors}");
    serde_json::from_str(&out).unwrap()
}

#[test]
fn json_has_the_fixed_fields_and_the_same_bits_at_any_thread_count() {
    let text = trial(1, 50) + "-200,low,3\n";
    let run = |threads| {
        json(
            &[
                "sample",
                "-",
                "--response",
                "y",
                "--na",
                "-200",
                "--threads",
                threads,
            ],
            &text,
        )
    };
    let fit = run("1");
    assert_eq!(fit, run("3"));
    assert_eq!(
        (&fit["rows_used"], &fit["rows_dropped"], &fit["trusted"]),
        (&50.into(), &1.into(), &true.into())
    );
    assert!(fit["route"].is_string() && fit["evaluations"].as_u64() > Some(0));
    let dose = &fit["parameters"][1];
    assert_eq!(dose["name"], "dose");
    assert!(
        ["mean", "sd", "q05", "q50", "q95"]
            .iter()
            .all(|field| dose[field].is_f64())
    );
}

#[test]
fn a_saved_fit_predicts_as_the_fresh_one_did() {
    let folder = tempfile::tempdir().unwrap();
    let [out, new] =
        ["a/fit", "new.csv"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&new, "dose,arm\n3,high\n-200,low\n").unwrap();
    let now = json(
        &[
            "sample",
            "-",
            "--response",
            "y",
            "--na",
            "-200",
            "--predict",
            &new,
            "--out",
            &out,
        ],
        &trial(1, 50),
    );
    assert_eq!(
        now,
        json(&["sample", &out, "--predict", &new, "--out", &out], "")
    );
    assert!(now["predictions"][0]["q95"].is_f64() && now["predictions"][1]["mean"].is_null());
    let saved = std::fs::read_to_string(format!("{out}/predictions.csv")).unwrap();
    assert_mentions(saved, &["line,mean,sd,q05,q50,q95", "\n3,NA,NA"]);
    assert_eq!(now["parameters"], json(&["sample", &out], "")["parameters"]);
}

#[test]
fn bad_input_exits_2_with_nothing_on_standard_output() {
    for (arguments, part) in [
        ("examples/diabetes.csv", "--response"),
        ("absent.csv --response y", "absent.csv"),
        ("examples/diabetes.csv --response y --device cuda", "CPU"),
        (
            "examples/diabetes.csv --response y --drop age,bmj",
            "\"bmi\"",
        ),
        (
            "examples/diabetes.csv --response y --drop y",
            "is the response",
        ),
        ("examples/diabetes.csv --response y --lambda -1", "lambda"),
        (
            "examples/diabetes.csv --response y --out Cargo.toml",
            "cannot write Cargo.toml",
        ),
        ("examples --response y", "is a folder"),
        ("examples", "no usable fit"),
    ] {
        let arguments: Vec<_> = ["sample", "--json"]
            .into_iter()
            .chain(arguments.split(' '))
            .collect();
        let (code, out, errors) = finish(start(&arguments, ""));
        assert_eq!((code, &*out), (Some(2), ""), "{arguments:?}");
        assert_mentions(errors, &[part]);
    }
}

#[test]
fn an_untrusted_fit_is_printed_and_exits_3() {
    let (code, out, errors) = finish(start(
        &[
            "sample",
            "examples/diabetes.csv",
            "--response",
            "y",
            "--method",
            "rwpo",
        ],
        "",
    ));
    assert_eq!(code, Some(3), "{errors}");
    assert_mentions(out + &errors, &["bmi", "NOT TO BE TRUSTED", "untrusted: "]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_while_saving_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    // A wide table, whose draws take far longer to write than a signal takes to arrive.
    let mut normal = crate::normals(1);
    let names: Vec<_> = (0..150).map(|at| format!("x{at}")).collect();
    let text = crate::table(&names.join(","), 300, |_| {
        names
            .iter()
            .map(|_| normal().to_string())
            .collect::<Vec<_>>()
            .join(",")
    });
    // The shell waits ready, so that starting it does not delay the signal.
    let mut child = start(
        &[
            "sample",
            "-",
            "--response",
            "x0",
            "--out",
            folder.path().to_str().unwrap(),
        ],
        &text,
    );
    let script = format!("read go; kill -INT {}", child.id());
    let mut shell = Command::new("sh")
        .args(["-c", &script])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let staging = || {
        std::fs::read_dir(folder.path())
            .unwrap()
            .flatten()
            .any(|entry| entry.path().is_dir())
    };
    while !staging() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    drop(shell.stdin.take());
    shell.wait().unwrap();
    let (code, _, errors) = finish(child);
    assert_eq!(code, Some(0), "{errors}");
    wasserflow::regression::Fit::open(folder.path()).unwrap();
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        let (code, out, _) = finish(start(&["completions", shell], ""));
        assert_eq!(code, Some(0));
        assert_mentions(out, &["response", "poisson"]);
    }
}

#[test]
fn the_precision_is_reached_or_the_time_limit_is_named() {
    let mut normal = crate::normals(2);
    let text = crate::table("x,y", 200, |_| {
        let x = normal();
        format!("{x:.4},{:.4}", x + normal())
    });
    let with = |options: &[&'static str]| {
        [
            &["sample", "-", "--response", "y", "--lambda", "1"],
            options,
        ]
        .concat()
    };
    // Particles serve this table, but cannot be more precise than the default.
    assert_eq!(json(&with(&[]), &text)["route"], "flow");
    let fine = json(&with(&["--precision", "0.01"]), &text);
    let error = fine["diagnostics"]["standard_errors"]["mean"].as_f64();
    assert!(
        fine["route"] == "exact" && error.unwrap() <= 0.003,
        "{fine}"
    );
    for (options, status, cause) in [
        (
            &["--precision", "1e-4", "--time-limit", "0.05"][..],
            3,
            "at the time limit",
        ),
        (
            &["--precision", "0.01", "--method", "flow"],
            2,
            "particles reach only 0.05",
        ),
        (&["--precision", "-1"], 2, "must be above 0"),
        (&["--time-limit", "0"], 2, "a positive number of seconds"),
    ] {
        let (code, out, errors) = finish(start(&with(options), &text));
        assert_eq!(code, Some(status), "{errors}");
        assert_mentions(out + &errors, &[cause]);
    }
}
