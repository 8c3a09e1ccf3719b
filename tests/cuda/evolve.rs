//! The Adam solver of `evolve` on the GPU.

use wasserflow::device::Choice;
use wasserflow::evolve::{Method, ProblemFile, Settings, evolve};
use wasserflow::monitor::Silent;

#[test]
#[ignore = "needs a GPU or the stand-in"]
fn a_gpu_or_its_stand_in_trains_a_window_as_the_cpu_does() {
    let text = "variables = ['x']\ndrift = ['x - x^3']\ndiffusion = 0.25\nt_end = 0.4
        times = [0.1]\ninitial = { mean = 0.25, variance = 0.25 }";
    let file = ProblemFile::parse(text, "well.toml").unwrap();
    let [cpu, gpu] = [Choice::Cpu, Choice::Cuda].map(|device| {
        // This tolerance ends the run after its first window.
        let settings = Settings {
            method: Method::Adam,
            tolerance: 1e-30,
            device,
            ..Settings::default()
        };
        let at = evolve(&file.problem(), &settings, &mut Silent)
            .unwrap()
            .snapshots
            .remove(0);
        assert!(at.time == 0.1 && at.error < 1e-4, "{}", at.error);
        [at.entropy, at.mean[0], at.covariance[0]]
    });
    assert!(
        cpu.iter().zip(gpu).all(|(a, b)| (a - b).abs() < 1e-4),
        "{gpu:?} is not {cpu:?}"
    );
}
