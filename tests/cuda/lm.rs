//! The language model on the GPU.

#[path = "../lm/equations.rs"]
mod equations;

use wasserflow::core::symp::Integrator;
use wasserflow::cuda::Cuda;
use wasserflow::device::{Choice, Placement};
use wasserflow::lm::{Architecture, Block, Corpus, Settings, Training, Vocabulary};
use wasserflow::monitor::Silent;

fn gpu() -> Cuda {
    Cuda::new().unwrap()
}

#[test]
#[ignore = "needs a GPU or the stand-in"]
fn a_gpu_or_its_stand_in_matches_the_model_vectors() {
    equations::vectors_match(gpu, 1e-4);
}

#[test]
#[ignore = "needs a GPU or the stand-in"]
fn a_gpu_or_its_stand_in_is_causal_and_decodes_from_its_cache() {
    let blocks = [Block::Baseline, Block::Symp(Integrator::PresympEuler)];
    for architecture in equations::every_kind().filter(|kind| blocks.contains(&kind.block)) {
        equations::is_causal(gpu, architecture, 1e-4);
        equations::decodes_as_a_whole(gpu, architecture, 1e-4);
    }
}

#[test]
#[ignore = "needs a GPU or the stand-in"]
fn a_gpu_or_its_stand_in_trains_a_language_model_as_the_cpu_does() {
    let text = "she sees the sea. ";
    let corpus = Corpus::new(text.repeat(9), text.into(), Vocabulary::default()).unwrap();
    for block in [Block::Yurii, Block::Symp(Integrator::Tao)] {
        let [cpu, gpu] = [Choice::Cpu, Choice::Cuda].map(|device| {
            let architecture = Architecture {
                block,
                layers: 1,
                width: 8,
                context: 8,
                ..Architecture::default()
            };
            let settings = Settings {
                architecture,
                device,
                batch: 2,
                steps: 6,
                rate: Some(0.03),
                ..Settings::default()
            };
            let training = Training::new(&corpus, settings).unwrap();
            training.finish(&mut Silent, &mut |_| {}).unwrap()
        });
        assert!(matches!(gpu.placement, Placement::Cuda) && cpu.validation_loss < 5.3);
        equations::assert_close("loss", &[gpu.validation_loss], &[cpu.validation_loss], 1e-3);
    }
}

#[test]
#[ignore = "needs a machine with no driver"]
fn with_no_driver_a_large_language_model_trains_on_the_cpu_and_says_why() {
    let text = "she sees the sea. ".repeat(9);
    let corpus = Corpus::new(text.clone(), text, Vocabulary::default()).unwrap();
    let [auto, forced] = [Choice::Auto, Choice::Cuda].map(|device| {
        let settings = Settings {
            device,
            batch: 128,
            steps: 1,
            ..Settings::default()
        };
        let training = Training::new(&corpus, settings).unwrap();
        training.finish(&mut Silent, &mut |_| {})
    });
    let Placement::Cpu { instead_of_gpu } = auto.unwrap().placement else {
        panic!("there is no GPU");
    };
    let cause = forced.unwrap_err().to_string();
    assert!(cause.contains("driver") && cause == instead_of_gpu.unwrap().to_string());
}
