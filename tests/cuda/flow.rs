//! Training a generative flow on the GPU.

use wasserflow::device::Choice;
use wasserflow::flow::{Data, Settings, train};
use wasserflow::monitor::Silent;

#[test]
#[ignore = "needs a GPU or the stand-in"]
fn a_gpu_or_its_stand_in_trains_a_flow_of_images_as_the_cpu_does() {
    let levels = (0..40 * 12).map(|at| f64::from(at * at % 17));
    let data = Data::new(levels.collect(), 12)
        .unwrap()
        .images([3, 4])
        .unwrap();
    let [cpu, gpu, untrained] =
        [(Choice::Cpu, 6), (Choice::Cuda, 6), (Choice::Cpu, 1)].map(|(device, steps)| {
            let settings = Settings {
                device,
                steps: Some(steps),
                autoencoder_steps: Some(steps),
                latent: Some(3),
                lambda: Some(0.5),
                layers: 2,
                cohort: 20,
                ..Settings::default()
            };
            train(&data, &settings, &mut Silent)
                .unwrap()
                .model
                .generate(20, 0, &mut Silent)
                .unwrap()
        });
    let apart = |other: &[f64]| {
        cpu.iter()
            .zip(other)
            .map(|(a, b)| (a - b).abs())
            .sum::<f64>()
    };
    assert!(
        apart(&gpu) < 0.01 * apart(&untrained),
        "{} {}",
        apart(&gpu),
        apart(&untrained)
    );
}
