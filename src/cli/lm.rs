//! `wasserflow lm`

use crate::progress::Watch;
use crate::shared::{self, Device, Failure, Options};
use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use std::cell::RefCell;
use std::path::PathBuf;
use wasserflow::device::Placement;
use wasserflow::lm::{Architecture, Attention, Block, Divide, Momentum, Substep};
use wasserflow::lm::{Corpus, Error, Model, Record, Sampling, Settings, Training, Vocabulary};
use wasserflow::monitor::Monitor;

const EXAMPLES: &str = "\
Examples:
  wasserflow lm train stories.txt --valid held_out.txt --out run
  wasserflow lm train stories.txt --valid held_out.txt --block presymp_euler --attention linear
  wasserflow lm generate run --prompt 'Once upon a time'";

/// Train a language model, or write text with one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Train(Box<Train>),
    Generate(Generate),
}

/// Train a language model on text files
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
struct Train {
    /// The text to learn from, in UTF-8; it may be gzipped
    #[arg(required = true, value_hint = ValueHint::FilePath)]
    text: Vec<PathBuf>,
    /// Other text, on which the model is judged
    #[arg(long, value_name = "TEXT", value_hint = ValueHint::FilePath)]
    valid: PathBuf,
    /// A Hugging Face tokenizer.json [default: tokens are bytes]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    tokenizer: Option<PathBuf>,
    /// Save checkpoints, metrics.csv, loss.svg and at the end the model here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// Go on from the checkpoint in --out, if there is one
    #[arg(long, requires = "out")]
    resume: bool,
    #[command(flatten)]
    model: Shape,
    #[command(flatten)]
    schedule: Schedule,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
struct Shape {
    /// A transformer, YuriiFormer, or the integrator of a SympFormer
    #[arg(long, default_value_t = Architecture::default().block)]
    #[arg(value_parser = PossibleValuesParser::new(Block::all().map(Block::name)).try_map(Block::try_from))]
    block: Block,
    /// How a token weighs the earlier ones
    #[arg(long, value_enum, default_value_t)]
    attention: Attention,
    /// The number of layers
    #[arg(long, value_name = "N", default_value_t = Architecture::default().layers)]
    layers: usize,
    /// The coordinates of a token
    #[arg(long, value_name = "N", default_value_t = Architecture::default().width)]
    width: usize,
    /// The heads of softmax attention [default: the most of 4, 2 and 1 that divides the width]
    #[arg(long, value_name = "N")]
    heads: Option<usize>,
    /// The tokens in a sequence
    #[arg(long, value_name = "N", default_value_t = Architecture::default().context)]
    context: usize,
    /// How a SympFormer layer applies its MLP
    #[arg(long, value_enum, default_value_t)]
    mlp: Substep,
    /// Where the momentum starts
    #[arg(long, value_enum, default_value_t)]
    momentum: Momentum,
    /// What linear attention divides its sum by
    #[arg(long, value_enum, default_value_t)]
    divisor: Divide,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Training")]
struct Schedule {
    /// The sequences in a step
    #[arg(long, value_name = "N", default_value_t = Settings::default().batch)]
    batch: usize,
    /// The steps in the whole run
    #[arg(long, value_name = "N", default_value_t = Settings::default().steps)]
    steps: u64,
    /// The peak learning rate [default: 0.002, and less for widths over 64]
    #[arg(long, visible_alias = "lr", alias = "learning-rate")]
    rate: Option<f64>,
    /// The steps over which the rate rises [default: a tenth of all, up to 1000]
    #[arg(long, value_name = "N")]
    warm_up: Option<u64>,
    /// The steps between two validations, each followed by a checkpoint
    #[arg(long, value_name = "N", default_value_t = Settings::default().save_every)]
    save_every: u64,
}

/// Continue a prompt with a trained model
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
struct Generate {
    /// The folder of a run, or a model or checkpoint in it
    #[arg(value_name = "DIR", value_hint = ValueHint::AnyPath)]
    model: PathBuf,
    /// The text to go on from
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        allow_hyphen_values = true
    )]
    prompt: String,
    /// How many tokens to write
    #[arg(long, value_name = "N", default_value_t = Sampling::default().tokens)]
    tokens: usize,
    /// Higher is more varied, and 0 always takes the likeliest token
    #[arg(long, value_name = "T", default_value_t = Sampling::default().temperature)]
    temperature: f64,
    /// Draw only from this many of the likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Cancelled(_) => Self::Interrupted,
            Error::Diverged { .. } | Error::NotFinite => Self::Untrusted(error.to_string()),
            other => Self::input(other),
        }
    }
}

pub fn run(arguments: Arguments, options: &Options) -> Result<(), Failure> {
    match arguments.command {
        Command::Train(train) => train.run(options),
        Command::Generate(generate) => generate.run(options),
    }
}

impl Train {
    fn settings(&self, options: &Options) -> Settings {
        let (model, schedule) = (&self.model, &self.schedule);
        let usual_heads = 1 << model.width.trailing_zeros().min(2);
        Settings {
            architecture: Architecture {
                block: model.block,
                attention: model.attention,
                mlp: model.mlp,
                momentum: model.momentum,
                divisor: model.divisor,
                layers: model.layers,
                width: model.width,
                heads: model.heads.unwrap_or(usual_heads),
                context: model.context,
            },
            batch: schedule.batch,
            steps: schedule.steps,
            rate: schedule.rate,
            warm_up: schedule.warm_up,
            save_every: schedule.save_every,
            seed: options.seed,
            device: options.device,
        }
    }

    fn run(&self, options: &Options) -> Result<(), Failure> {
        let vocabulary = self
            .tokenizer
            .as_deref()
            .map(Vocabulary::read)
            .transpose()?;
        let corpus = Corpus::read(&self.text, &self.valid, vocabulary.unwrap_or_default())?;
        let mut training = Training::new(&corpus, self.settings(options))?;
        if let Some(out) = &self.out {
            training = training.saving_in(out, self.resume)?;
        }
        match (self.resume, training.resumes_at()) {
            (_, Some(done)) => shared::note(format_args!("going on after {done} steps")),
            (true, None) => shared::note("there is no checkpoint, so this run starts afresh"),
            (false, None) if self.out.is_none() => {
                shared::note("without --out the model is not kept")
            }
            (false, None) => {}
        }

        let watch = RefCell::new(Watch::start());
        let mut show = |record: &Record| {
            if let (Some(loss), false) = (record.validation_loss, options.json) {
                watch.borrow_mut().clear();
                let (step, training) = (record.step, record.training_loss);
                shared::note(format_args!(
                    "step {step}: training loss {training:.4}, validation loss {loss:.4}"
                ));
            }
        };
        let outcome = training.finish(
            &mut |progress| watch.borrow_mut().observe(progress),
            &mut show,
        );
        drop(watch);
        if let (Err(Error::Cancelled(_)), Some(_)) = (&outcome, &self.out) {
            shared::note("the run is saved; repeat the command with --resume to go on");
        }
        let report = outcome?;

        if let Placement::Cpu {
            instead_of_gpu: Some(cause),
        } = &report.placement
        {
            shared::note(format_args!("ran on the CPU, because {cause}"));
        }
        if let Some(best) = report.overfitted_since() {
            shared::note(format_args!(
                "the validation loss was lower at step {}; try more text or fewer --steps",
                best.step
            ));
        }
        match options.json {
            true => shared::print(report.to_json()),
            false => shared::print(report),
        }
    }
}

impl Generate {
    fn run(&self, options: &Options) -> Result<(), Failure> {
        if options.device == Device::Cuda {
            return Err(Failure::input(
                "text is written on the CPU; leave out --device cuda",
            ));
        }
        let sampling = Sampling {
            tokens: self.tokens,
            temperature: self.temperature,
            top_k: self.top_k,
            seed: options.seed,
        };
        let (model, prompt) = (Model::open(&self.model)?, &self.prompt);
        let continuation = model.generate(prompt, &sampling, &mut Watch::start())?;
        let text = format!("{prompt}{continuation}");
        // A young model may draw any byte, and a terminal would obey the control codes.
        let hidden = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
        match options.json {
            true => shared::print(
                json!({ "text": text, "continuation": continuation, "tokens": self.tokens }),
            ),
            false => shared::print(text.replace(hidden, "\u{FFFD}")),
        }
    }
}
