//! The Adam solver of `evolve` on the GPU.

use std::ops::ControlFlow;
use wasserflow::device::Choice;
use wasserflow::evolve::{Error, Method, ProblemFile, Settings, Solution, evolve};
use wasserflow::monitor::{Monitor, Progress, Silent};

/// Trains one window: the tolerance ends the run after it.
fn train(device: Choice, monitor: &mut dyn Monitor) -> Result<Solution, Error> {
    let text = "variables = ['x']\ndrift = ['x - x^3']\ndiffusion = 0.25\nt_end = 0.4
        times = [0.09]\ninitial = { mean = 0.25, variance = 0.25 }";
    let file = ProblemFile::parse(text, "well.toml").unwrap();
    let settings = Settings {
        method: Method::Adam,
        tolerance: 1e-30,
        device,
        ..Settings::default()
    };
    evolve(&file.problem(), &settings, monitor)
}

#[test]
#[ignore = "needs a GPU or the stand-in"]
fn a_gpu_or_its_stand_in_makes_the_first_updates() {
    let stop = &mut |progress: Progress| match progress.stage == "training" && progress.work >= 4 {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    assert!(matches!(
        train(Choice::Cuda, stop),
        Err(Error::Cancelled(_))
    ));
}

#[test]
#[ignore = "needs a GPU, or minutes on the stand-in"]
fn a_gpu_trains_a_window_as_the_cpu_does() {
    let [cpu, gpu] = [Choice::Cpu, Choice::Cuda].map(|device| {
        let at = train(device, &mut Silent).unwrap().snapshots.remove(0);
        assert!(at.error < 1e-4, "{}", at.error);
        [at.entropy, at.mean[0], at.covariance[0]]
    });
    assert!(
        cpu.iter().zip(gpu).all(|(a, b)| (a - b).abs() < 1e-4),
        "{gpu:?} is not {cpu:?}"
    );
}
