//! Saving a solution that is known in closed form.

use crate::{assert_close, assert_says, parsed, uniform};
use std::f64::consts::TAU;
use std::fs;
use wasserflow::evolve::{Cloud, Diagnostics, Evidence, Flow, Method, Piece, Report, SavedFlow};
use wasserflow::evolve::{Settings, Snapshot, Solution};
use wasserflow::monitor::Silent;
use wasserflow::table::read_numbers;

/// `x` stays as it starts, and `y` shrinks with no noise.
const PROBLEM: &str = "title = 'Rest & <shrink>'
variables = ['x', 'y']
drift = ['-x', '-y']
diffusion = [0.5, 0]
t_end = 1
initial = { mean = [0, 1], variance = [0.5, 1] }
";

pub fn log_normal(gap: f64, variance: f64) -> f64 {
    -0.5 * (gap * gap / variance + (TAU * variance).ln())
}

/// The density of [`PROBLEM`], and so of the flow in `format-1`.
pub fn exact_log_density(t: f64, x: f64, y: f64) -> f64 {
    log_normal(x, 0.5) + log_normal(y - (-t).exp(), (-2.0 * t).exp())
}

fn snapshot(time: f64) -> Snapshot {
    let (shrink, mut particles) = ((-time).exp(), Cloud::default());
    for start in uniform(1, 600, -1.5, 1.5).chunks(2) {
        let (x, y) = (start[0], (1.0 + start[1]) * shrink);
        particles.position.extend([x, y]);
        particles.log_density.push(exact_log_density(time, x, y));
        particles.score.extend([-2.0 * x, -start[1] / shrink]);
    }
    Snapshot {
        time,
        mean: vec![0.0, shrink],
        covariance: vec![0.5, 0.0, 0.0, shrink * shrink],
        entropy: 1.0 + TAU.ln() + 0.5 * 0.5_f64.ln() - time,
        entropy_rate: -1.0,
        entropy_production: None,
        error: 0.0,
        evidence: Evidence::Bound,
        particles,
    }
}

#[test]
fn a_folder_holds_the_whole_solution_and_format_1_is_the_same_flow() {
    let file = parsed(PROBLEM);
    // One idle hidden unit, and a skip term that adds `-D ∇log ρ = (x, 0)` to the drift.
    let network = [&[0.0; 5][..], &[1.0, 0.0, 0.0, 0.0], &[0.0; 3]].concat();
    let piece = |end, steps, count| Piece {
        end,
        steps,
        widths: vec![1],
        networks: vec![network.clone(); count],
    };
    let solution = Solution {
        snapshots: (0..=10).map(|k| snapshot(f64::from(k) / 10.0)).collect(),
        flow: Flow {
            initial: file.problem().initial,
            pieces: vec![piece(0.0625, 1, 4), piece(1.0, 30, 1)],
        },
        distrust: None,
        diagnostics: Diagnostics {
            sampling_error: 0.0,
            method: Method::LeastSquares,
            steps: 31,
            fits: 0,
            passengers: 300,
        },
    };
    let (settings, folder) = (Settings::default(), tempfile::tempdir().unwrap());
    let report = Report::new(&file, &settings, &solution);
    report.save(folder.path(), None, &mut Silent).unwrap();

    let at = |name: &str| folder.path().join(name);
    let table = read_numbers(&at("particles.csv"), &Default::default()).unwrap();
    let header = "t,particle,x,y,log_density,score_x,score_y";
    assert_eq!(
        (&*table.names.join(","), table.values.len()),
        (header, 11 * 300 * 7)
    );
    for row in table.values.chunks(7) {
        let expected = [exact_log_density(row[0], row[2], row[3]), -2.0 * row[2]];
        assert_close(&row[4..6], &expected, 0.0, "particles");
    }
    let scores = npyz::NpyFile::new(fs::File::open(at("scores.npy")).unwrap()).unwrap();
    assert_eq!(scores.shape(), [11, 300, 2]);
    let last = &solution.snapshots[10].particles.score;
    assert_eq!(scores.into_vec::<f64>().unwrap()[6000..], last[..]);
    let text = |name| fs::read_to_string(at(name)).unwrap();
    assert_says(text("moments.csv"), ",-1,NA,0,0,1,0.5,1\n");
    assert_says(
        text("summary.json"),
        "\"covariance\":[[[0.5,0.0],[0.0,1.0]],",
    );
    assert_says(text("particles.svg"), "Rest &amp; &lt;shrink&gt;");

    let kept = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/problem/format-1");
    for path in [folder.path(), kept.as_ref()] {
        let saved = SavedFlow::open(path).unwrap();
        assert_eq!(saved.flow, solution.flow);
        assert_eq!(saved.file.unwrap().text(), PROBLEM);
    }
}
