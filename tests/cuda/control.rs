//! Density control on the GPU, in single precision.

#[expect(dead_code, reason = "the CPU's tests have more problems")]
#[path = "../control/problems.rs"]
mod problems;

use wasserflow::control::{Settings, control};
use wasserflow::device::{Choice, Placement};
use wasserflow::monitor::Silent;

#[test]
#[ignore = "needs a GPU or the stand-in"]
fn a_gpu_or_its_stand_in_steers_as_the_cpu_does() {
    let mut obstacle = problems::obstacle();
    obstacle.bare.steps = 2;
    // The second run goes far enough to train hidden units.
    for (case, width, allowed) in [
        (problems::linear_quadratic(2), 1, 1e-5),
        (obstacle, 12, 5e-3),
    ] {
        let [cpu, gpu] = [Choice::Cpu, Choice::Cuda].map(|device| {
            let settings = Settings {
                device,
                max_iterations: 8,
                ..Settings::default()
            };
            control(&case.problem(), &settings, &mut Silent).unwrap()
        });
        assert!(matches!(gpu.placement, Placement::Cuda));
        assert!(gpu.policy.widths[0] >= width);
        assert!(
            (gpu.cost - cpu.cost).abs() < allowed,
            "{} is not {}",
            gpu.cost,
            cpu.cost
        );
    }
}
