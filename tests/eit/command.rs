//! `wasserflow eit` as a process, on the example phantom.

use crate::{EXAMPLE, assert_mentions, coarse, example_rows};
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::Command;
use wasserflow::eit::{Disc, Row};

const PHANTOM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/phantom.csv");

/// Standard output and standard error of a small run in `folder`, which must end with `code`.
#[track_caller]
fn run(folder: &Path, table: &str, more: &str, code: i32) -> [String; 2] {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasserflow"));
    let words = format!("--baseline water --draws 64 --grid 16 {more}");
    command
        .current_dir(folder)
        .args(["eit", table])
        .args(words.split_whitespace());
    let output = command.output().unwrap();
    let streams = [output.stdout, output.stderr].map(|out| String::from_utf8(out).unwrap());
    assert_eq!(output.status.code(), Some(code), "{streams:?}");
    streams
}

fn table(header: &str, rows: impl Iterator<Item = String>) -> String {
    rows.fold(format!("{header}\n"), |text, row| text + &row + "\n")
}

#[test]
fn the_example_is_what_the_simulation_gives() {
    let line = |Row {
                    reading: r,
                    baseline,
                    frame,
                }| {
        format!(
            "{},{},{},{},{},{baseline:.5},{frame:.5}",
            r.source, r.sink, r.plus, r.minus, r.current
        )
    };
    let fresh = table(
        "source,sink,plus,minus,current,water,phantom",
        example_rows().into_iter().map(line),
    );
    let copy = concat!(env!("CARGO_TARGET_TMPDIR"), "/phantom.csv");
    fs::write(copy, &fresh).unwrap();
    assert!(
        fs::read_to_string(PHANTOM).unwrap() == fresh,
        "compare it with {copy}"
    );
}

#[test]
fn the_picture_shows_the_phantom_the_right_way_round_with_electrode_one_marked() {
    let desk = tempfile::tempdir().unwrap();
    let [json, notes] = run(
        desk.path(),
        PHANTOM,
        "--frame phantom --json --out image",
        0,
    );
    assert_mentions(notes, &["16 evenly spaced", "anticlockwise"]);
    let json: Value = serde_json::from_str(&json).unwrap();
    assert!(json["trusted"] == true && json["residual_rms"].as_f64().unwrap() < 0.01);
    assert!(
        ["x", "y", "mean", "sd", "p_resistive", "p_conductive"]
            .iter()
            .all(|key| json["cells"][0][key].is_f64())
    );
    let read = |name: &str| fs::read(desk.path().join("image").join(name)).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&read("summary.json")).unwrap(),
        json
    );
    let classes = read("classes.npy");
    let (header, classes) = classes.split_at(classes.len() - 256 * 256);
    assert_mentions(String::from_utf8_lossy(header), &["u1", "(256, 256"]);
    let mut reader = png::Decoder::new(std::io::Cursor::new(read("mean.png")))
        .read_info()
        .unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    let pixel = |[x, y]: [f64; 2], width: usize| {
        let [column, row] = [1.0 + x, 1.0 - y].map(|along| (0.5 * along * width as f64) as usize);
        row * width + column
    };
    assert_eq!(EXAMPLE.map(|one| classes[pixel(one.centre, 256)]), [2, 1]);
    let [red, blue] =
        EXAMPLE.map(|one| pixels.as_chunks::<3>().0[pixel(one.centre, width)].map(i32::from));
    assert!(red[0] > red[2] + 40 && blue[2] > blue[0] + 40);
    for (name, label) in [
        ("mean.svg", ">log(σ/σ₀)<"),
        ("sd.svg", ">sd of log"),
        ("classes.svg", ">resistive<"),
    ] {
        assert_mentions(
            String::from_utf8(read(name)).unwrap(),
            &[label, r##"fill="#009e73">1</text>"##],
        );
    }
}

#[test]
fn several_frames_are_imaged_in_order_and_agree_with_one_alone() {
    let desk = tempfile::tempdir().unwrap();
    let line = |Row {
                    reading: r,
                    baseline,
                    frame,
                }| {
        let half = 0.5 * (baseline + frame);
        format!(
            "{},{},{},{},{baseline},{half},{},{frame}",
            r.source, r.sink, r.plus, r.minus, r.current
        )
    };
    let text = table(
        "source,sink,plus,minus,water,../half,current,phantom",
        example_rows().into_iter().map(line),
    );
    fs::write(desk.path().join("frames.csv"), text).unwrap();
    let json =
        |more| serde_json::from_str::<Value>(&run(desk.path(), "frames.csv", more, 0)[0]).unwrap();
    let (all, one) = (
        json("--all-frames --json --out all"),
        json("--frame phantom --json"),
    );
    assert_eq!(
        [&all["frames"][0]["frame"], &all["frames"][1]["frame"]],
        ["../half", "phantom"]
    );
    // The rms difference of the means from those of the frame alone, over the rms of its sds.
    let [half, whole] = [0, 1].map(|frame| {
        let cells = one["cells"].as_array().unwrap().iter();
        let number = |cell: &Value, key| cell[key].as_f64().unwrap();
        let (mut apart, mut spread) = (0.0, 0.0);
        for (alone, cell) in cells.zip(all["frames"][frame]["cells"].as_array().unwrap()) {
            apart += (number(cell, "mean") - number(alone, "mean")).powi(2);
            spread += number(alone, "sd").powi(2);
        }
        f64::sqrt(apart / spread)
    });
    assert!(whole < 0.7 && half > 1.0, "{whole}, {half}");
    assert!(desk.path().join("all/frame-0002/classes.npy").is_file());
    assert_mentions(
        &run(
            desk.path(),
            "frames.csv",
            "--frame phantom --frame water",
            2,
        )[1],
        &["named twice"],
    );
}

#[test]
fn a_mesh_is_read_from_files_and_faults_are_named_by_line() {
    let (desk, mesh) = (
        tempfile::tempdir().unwrap(),
        coarse(Disc::even(16, false).unwrap()),
    );
    let write = |name: &str, text: &str| fs::write(desk.path().join(name), text).unwrap();
    let triangles = table(
        "n0,n1,n2",
        mesh.triangles()
            .iter()
            .map(|[a, b, c]| format!("{c},{b},{a}")),
    );
    let edges = mesh
        .contacts()
        .iter()
        .map(|e| format!("{},{},{}", e.electrode, e.nodes[0], e.nodes[1]));
    write(
        "mesh-nodes.csv",
        &table("x,y", mesh.nodes().iter().map(|[x, y]| format!("{x},{y}"))),
    );
    write("mesh-triangles.csv", &triangles);
    write("mesh-electrode-edges.csv", &table("electrode,n0,n1", edges));
    assert_mentions(
        &run(desk.path(), PHANTOM, "--frame phantom --mesh .", 0)[0],
        &["lowest cell", "yes"],
    );

    write(
        "stray.csv",
        &(fs::read_to_string(PHANTOM).unwrap() + "1,4,7,19,1.5,0.1,0.1\n"),
    );
    assert_mentions(
        &run(desk.path(), "stray.csv", "--frame phantom --mesh .", 2)[1],
        &["stray.csv, line 258", "no electrode 19"],
    );
    write(
        "mesh-triangles.csv",
        &triangles.replacen('\n', "\n1,2,9999\n", 1),
    );
    assert_mentions(
        &run(desk.path(), PHANTOM, "--frame phantom --mesh .", 2)[1],
        &["mesh-triangles.csv, line 2", "no node 9999"],
    );

    let arcs = (0..16).map(|k| format!("{},{},11", k + 1, 90.0 + 22.5 * f64::from(k)));
    write("layout.csv", &table("electrode,angle,width", arcs));
    run(
        desk.path(),
        PHANTOM,
        "--frame phantom --layout layout.csv --radius 0.1",
        0,
    );
}
