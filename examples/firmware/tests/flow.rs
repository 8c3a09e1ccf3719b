//! The firmware's score flow against its closed form.

use wasserflow_firmware::flow::{Flow, transport};

/// The point that the flow takes to `x`, and the log density at `x`.
///
/// Along each unit's direction, `z = w·x` obeys `z' = rate tanh z`, so `sinh z` grows as `e^(rate t)`.
fn exact([x, y]: [f64; 2]) -> ([f64; 2], f64) {
    let (mut start, mut log_density) = ([0.0; 2], -std::f64::consts::TAU.ln());
    for ([cos, sin], gain, rate) in [([0.8, 0.6], 1.5, 2.25_f64), ([-0.6, 0.8], 1.0, -0.5)] {
        let z: f64 = gain * (cos * x + sin * y);
        let origin = (z.sinh() * (-rate).exp()).asinh();
        let along = origin / gain;
        start = [start[0] + cos * along, start[1] + sin * along];
        log_density += (z.cosh() / origin.cosh()).ln() - rate - along * along / 2.0;
    }
    (start, log_density)
}

#[test]
fn particles_carry_the_exact_density_and_score() {
    let (mut flow, mut worst) = (Flow::new(), [0.0_f64; 3]);
    for index in 0..21 * 21_u16 {
        let start = [index / 21, index % 21].map(|k| 0.3 * f32::from(k) - 3.0);
        let particle = transport(&mut flow, start).unwrap();
        let [x, y] = particle.position.map(f64::from);
        let (origin, log_density) = exact([x, y]);
        let slope = |[dx, dy]: [f64; 2]| exact([x + dx, y + dy]).1 - exact([x - dx, y - dy]).1;
        let score = [[1e-5, 0.0], [0.0, 1e-5]].map(|nudge| slope(nudge) / 2e-5);
        let gap = |a: [f32; 2], b: [f64; 2]| (f64::from(a[0]) - b[0]).hypot(f64::from(a[1]) - b[1]);
        let errors = [
            gap(start, origin),
            (f64::from(particle.log_density) - log_density).abs(),
            gap(particle.score, score),
        ];
        assert!(errors.iter().all(|&error| error < 1e-4), "{errors:?}");
        worst = std::array::from_fn(|k| worst[k].max(errors[k]));
    }
    let [position, log_density, score] = worst;
    println!(
        "worst flow errors: start {position:.1e}, log density {log_density:.1e}, score {score:.1e}"
    );
}
