//! Runs, their checkpoints, and the text that their models write.

use crate::{assert_mentions, in_repository};
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use wasserflow::core::symp::Integrator;
use wasserflow::lm::{Architecture, Attention, Block, Corpus, Error, Model, Report};
use wasserflow::lm::{Sampling, Settings, Training, Vocabulary};
use wasserflow::monitor::{Progress, Silent};

/// What follows an `e`, an `s` or a space here can only be told from the letters before it.
pub const LINE: &str = "she sees the sea. ";

fn corpus() -> Corpus {
    Corpus::new(LINE.repeat(20), LINE.repeat(5), Vocabulary::default()).unwrap()
}

/// Its batch is three parts.
fn settings(block: Block, steps: u64) -> Settings {
    Settings {
        architecture: Architecture {
            block,
            layers: 1,
            width: 16,
            context: 32,
            ..Architecture::default()
        },
        batch: 15,
        steps,
        rate: Some(0.01),
        save_every: 20,
        ..Settings::default()
    }
}

/// Trains in a folder, and cancels once it has taken `stop` steps.
fn train(settings: Settings, folder: &Path, resume: bool, stop: u64) -> Result<Report, Error> {
    let mut monitor =
        |progress: Progress| match progress.stage == "training" && progress.work >= stop {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
    let corpus = corpus();
    let training = Training::new(&corpus, settings)?.saving_in(folder, resume)?;
    training.finish(&mut monitor, &mut |_| {})
}

fn contents(folder: &Path) -> [Option<Vec<u8>>; 4] {
    let names = [
        "model.safetensors",
        "checkpoint.safetensors",
        "metrics.csv",
        "loss.svg",
    ];
    names.map(|name| fs::read(folder.join(name)).ok())
}

fn greedy(model: &Model, prompt: &str, tokens: usize) -> String {
    let sampling = Sampling {
        tokens,
        temperature: 0.0,
        ..Sampling::default()
    };
    model.generate(prompt, &sampling, &mut Silent).unwrap()
}

#[test]
fn each_family_learns_a_line_and_writes_it_on_past_its_context() {
    let symp = Block::Symp(Integrator::PresympEuler);
    for (block, attention) in [
        (Block::Baseline, Attention::Softmax),
        (Block::Yurii, Attention::Softmax),
        (symp, Attention::Softmax),
        (symp, Attention::Linear),
    ] {
        let (corpus, mut settings) = (corpus(), settings(block, 400));
        (settings.architecture.attention, settings.architecture.width) = (attention, 32);
        (settings.architecture.layers, settings.batch) = (2, 8);
        let training = Training::new(&corpus, settings).unwrap();
        let report = training.finish(&mut Silent, &mut |_| {}).unwrap();
        // The letter before alone would leave 0.72 nats.
        assert!(
            report.validation_loss < 0.15,
            "{block}: {}",
            report.validation_loss
        );
        assert_eq!(greedy(&report.model, LINE, 72), LINE.repeat(4), "{block}");
        assert_eq!(greedy(&report.model, &LINE.repeat(3), 18), LINE, "{block}");
    }
}

#[test]
fn a_resumed_run_equals_an_unbroken_one_on_any_number_of_threads() {
    for block in [Block::Yurii, Block::Symp(Integrator::Ab2)] {
        let settings = settings(block, 50);
        let [whole, broken] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let on = |threads, folder: &Path, stop| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            pool.unwrap()
                .install(|| train(settings, folder, true, stop))
        };
        let unbroken = on(1, whole.path(), u64::MAX).unwrap();
        for (threads, stop) in [(2, 7), (1, 7), (3, 20), (5, 33)] {
            assert!(matches!(
                on(threads, broken.path(), stop),
                Err(Error::Cancelled(_))
            ));
        }
        assert!(contents(broken.path())[0].is_none());
        greedy(&Model::open(broken.path()).unwrap(), "she", 3);
        for steps_left in [true, false] {
            let resumed = on(2, broken.path(), u64::MAX).unwrap();
            assert_eq!(resumed.seconds_per_step.is_some(), steps_left);
            assert_eq!(resumed.validation_loss, unbroken.validation_loss);
            assert_eq!(resumed.history, unbroken.history);
            assert!(contents(broken.path()) == contents(whole.path()));
        }
        assert_eq!(
            Model::open(whole.path()).unwrap().parameters(),
            unbroken.model.parameters()
        );
    }
}

#[test]
fn a_refused_or_diverging_run_leaves_the_checkpoint_as_it_was() {
    let (folder, usual) = (tempfile::tempdir().unwrap(), settings(Block::Yurii, 60));
    let folder = folder.path();
    train(usual, folder, false, 20).unwrap_err();
    let before = contents(folder);
    let fails = |change: fn(&mut Settings), resume, words: &[&str]| {
        let mut settings = usual;
        change(&mut settings);
        assert_mentions(
            train(settings, folder, resume, u64::MAX).unwrap_err(),
            words,
        );
        assert!(contents(folder) == before, "{words:?}");
    };
    fails(|_| {}, false, &["unfinished run", "--resume"]);
    fails(|s| s.architecture.width = 8, true, &["--width 16, not 8"]);
    fails(
        |s| s.architecture.block = Block::Baseline,
        true,
        &["--block yurii, not baseline"],
    );
    fails(|s| s.seed = 1, true, &["--seed 0, not 1"]);
    fails(|s| s.steps = 10, true, &["at step 20, past --steps 10"]);
    fails(
        |s| s.rate = Some(30.0),
        true,
        &["diverged by step 40", "checkpoint of step 20"],
    );
    fails(
        |s| s.rate = Some(1e30),
        true,
        &["diverged", "NaN", "--rate"],
    );
    let other = Corpus::new(LINE.repeat(21), LINE.repeat(5), Vocabulary::default()).unwrap();
    let training = Training::new(&other, usual)
        .unwrap()
        .saving_in(folder, true);
    assert_mentions(training.err().unwrap(), &["training text"]);

    let (path, sound) = (
        folder.join("checkpoint.safetensors"),
        before[1].as_ref().unwrap(),
    );
    let mut flipped = sound.clone();
    flipped[sound.len() - 9] ^= 1;
    for (bytes, cause) in [
        (&flipped[..], "checksum"),
        (&sound[..sound.len() / 2], "cut short"),
    ] {
        fs::write(&path, bytes).unwrap();
        let words = ["checkpoint.safetensors", cause];
        assert_mentions(train(usual, folder, true, u64::MAX).unwrap_err(), &words);
        assert_mentions(Model::open(folder).unwrap_err(), &words);
    }
    fs::write(&path, sound).unwrap();
    train(usual, folder, true, u64::MAX).unwrap();

    // A finished model gives way only to another finished one.
    let finished = contents(folder);
    train(Settings { seed: 1, ..usual }, folder, false, 30).unwrap_err();
    assert!(contents(folder) == finished && folder.join("unfinished.safetensors").exists());
    train(Settings { seed: 1, ..usual }, folder, true, u64::MAX).unwrap();
    assert!(contents(folder)[0] != finished[0] && !folder.join("unfinished.safetensors").exists());
}

#[test]
fn short_texts_and_impossible_settings_are_refused() {
    let refusal = |training: usize, validation: usize, change: fn(&mut Settings)| {
        let (mut settings, texts) = (
            settings(Block::Baseline, 1),
            [training, validation].map(|n| "a".repeat(n)),
        );
        let [training, validation] = texts;
        change(&mut settings);
        let corpus = Corpus::new(training, validation, Vocabulary::default()).unwrap();
        let report =
            Training::new(&corpus, settings).and_then(|run| run.finish(&mut Silent, &mut |_| {}));
        report
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default()
    };
    assert_eq!(refusal(33, 33, |_| {}), "");
    assert_mentions(
        refusal(32, 33, |_| {}),
        &["training text is too short", "32 tokens", "needs 33"],
    );
    assert_mentions(
        refusal(33, 0, |_| {}),
        &["validation text is too short", "--context"],
    );
    assert_mentions(
        refusal(33, 33, |s| s.architecture.heads = 3),
        &["--width 16", "--heads 3"],
    );
    assert_mentions(
        refusal(33, 33, |s| s.architecture.layers = 0),
        &["--layers"],
    );
    assert_mentions(refusal(33, 33, |s| s.batch = usize::MAX), &["--batch"]);
    assert_mentions(refusal(33, 33, |s| s.rate = Some(f64::NAN)), &["--rate"]);
    let huge = |s: &mut Settings| (s.architecture.width, s.architecture.layers) = (8192, 256);
    assert_mentions(refusal(33, 33, huge), &["parameters", "limit"]);
}

#[cfg(feature = "tokenizer")]
#[test]
fn stored_files_of_format_1_open() {
    let models = ["model", "checkpoint"]
        .map(|name| in_repository(&format!("tests/lm/format-1/{name}.safetensors")));
    for path in models {
        assert_eq!(
            greedy(&Model::open(&path).unwrap(), "one", 4),
            " two three one two"
        );
    }
}

#[cfg(feature = "tokenizer")]
#[test]
fn draws_follow_the_softmax_of_the_logits() {
    let model = Model::open(&in_repository("tests/lm/format-1")).unwrap();
    let mut tape = wasserflow::tape::Tape::new(wasserflow::Cpu::<f32>::default());
    let parameters = tape.constant(model.parameters()).unwrap();
    let ids = model.vocabulary().encode("one").unwrap();
    let logits = model
        .network()
        .logits(&mut tape, parameters, &ids, 1)
        .unwrap();
    let logits = tape.read(logits.var).unwrap();
    let weights = Vec::from_iter(logits.iter().map(|&logit| (f64::from(logit) / 4.0).exp()));
    let least = weights.iter().copied().fold(f64::MAX, f64::min);
    for top_k in [None, Some(weights.len() - 1)] {
        let kept = Vec::from_iter(weights.iter().map(|&w| {
            if top_k.is_some() && w == least {
                0.0
            } else {
                w
            }
        }));
        let mut counts = vec![0.0; weights.len()];
        for seed in 0..2000 {
            let sampling = Sampling {
                tokens: 1,
                temperature: 4.0,
                top_k,
                seed,
            };
            let word = model.generate("one", &sampling, &mut Silent).unwrap();
            counts[model.vocabulary().encode(&word).unwrap()[0] as usize] += 1.0;
        }
        for (count, weight) in counts.iter().zip(&kept) {
            let expected = 2000.0 * weight / kept.iter().sum::<f64>();
            assert!(
                (count - expected).abs() <= 4.0 * expected.sqrt(),
                "{counts:?} against {kept:?}"
            );
        }
    }
}

/// The default model against counts of pairs of bytes. `TINYSTORIES` names a folder with the start
/// of that data set's training text.
#[test]
#[ignore = "needs TinyStories, and half a minute of two cores"]
fn the_defaults_beat_a_table_of_pairs_on_prose() {
    let folder = std::env::var_os("TINYSTORIES").expect("TINYSTORIES names the data's folder");
    let stories = fs::read_to_string(Path::new(&folder).join("train_v1_head.txt")).unwrap();
    let mut texts = [String::new(), String::new()];
    for (n, story) in stories.split("<|endoftext|>").take(400).enumerate() {
        texts[usize::from(n % 10 == 0)] += story;
    }
    let mut counts = vec![[0.02_f64; 256]; 256];
    for pair in texts[0].as_bytes().windows(2) {
        counts[usize::from(pair[0])][usize::from(pair[1])] += 1.0;
    }
    let surprise = |pair: &[u8]| {
        let row = &counts[usize::from(pair[0])];
        (row.iter().sum::<f64>() / row[usize::from(pair[1])]).ln()
    };
    let pairs = texts[1].as_bytes().windows(2).map(surprise).sum::<f64>() / texts[1].len() as f64;

    let [training, validation] = texts;
    let corpus = Corpus::new(training, validation, Vocabulary::default()).unwrap();
    let settings = Settings {
        steps: 1000,
        ..Settings::default()
    };
    let training = Training::new(&corpus, settings).unwrap();
    let loss = training
        .finish(&mut Silent, &mut |_| {})
        .unwrap()
        .validation_loss;
    assert!(loss < pairs - 0.2, "{loss} nats a byte, against {pairs}");
}
