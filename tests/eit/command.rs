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
    let words = format!("--baseline water --frame phantom --linear --grid 8 {more}");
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
    let [json, notes] = run(desk.path(), PHANTOM, "--json --out image", 0);
    assert_mentions(notes, &["16 evenly spaced", "anticlockwise"]);
    let json: Value = serde_json::from_str(&json).unwrap();
    assert!(json["trusted"] == true && json["residual_rms"].as_f64().unwrap() < 0.01);
    assert!(
        ["x", "y", "mean", "sd"]
            .iter()
            .all(|key| json["cells"][0][key].is_f64())
    );
    let read = |name: &str| fs::read(desk.path().join("image").join(name)).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&read("summary.json")).unwrap(),
        json
    );
    for name in ["sd.png", "mean.png"] {
        let mut reader = png::Decoder::new(std::io::Cursor::new(read(name)))
            .read_info()
            .unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        let width = reader.next_frame(&mut pixels).unwrap().width as usize;
        let colour = |[x, y]: [f64; 2]| {
            let (column, row) = ((320.0 + 264.0 * x) as usize, (320.0 - 264.0 * y) as usize);
            pixels.as_chunks::<3>().0[row * width + column]
        };
        assert_eq!(colour([0.0, 1.02]), [0x00, 0x9E, 0x73]);
        let [red, blue] = EXAMPLE.map(|inclusion| colour(inclusion.centre).map(i32::from));
        assert!(name == "sd.png" || (red[0] > red[2] + 40 && blue[2] > blue[0] + 40));
    }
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
        &run(desk.path(), PHANTOM, "--mesh .", 0)[0],
        &["lowest cell", "yes"],
    );

    write(
        "stray.csv",
        &(fs::read_to_string(PHANTOM).unwrap() + "1,4,7,19,1.5,0.1,0.1\n"),
    );
    assert_mentions(
        &run(desk.path(), "stray.csv", "--mesh .", 2)[1],
        &["stray.csv, line 258", "no electrode 19"],
    );
    write(
        "mesh-triangles.csv",
        &triangles.replacen('\n', "\n1,2,9999\n", 1),
    );
    assert_mentions(
        &run(desk.path(), PHANTOM, "--mesh .", 2)[1],
        &["mesh-triangles.csv, line 2", "no node 9999"],
    );

    let arcs = (0..16).map(|k| format!("{},{},11", k + 1, 90.0 + 22.5 * f64::from(k)));
    write("layout.csv", &table("electrode,angle,width", arcs));
    run(desk.path(), PHANTOM, "--layout layout.csv --radius 0.1", 0);
}
