//! A run that saves its progress, so that an interrupt or a crash loses little.

use super::laws::{Layout, Shape, insert, vector};
use super::{Error, Report};
use crate::app::control::file::ProblemFile;
use crate::app::control::parts::{Flaw, Tally, Training};
use crate::app::control::{self, Optimizer, Record, Settings, State};
use crate::io::checkpoint::{self, Checkpoint, Kind};
use crate::io::folder::Folder;
use crate::io::resume::{self, Found, Identity};
use crate::math::monitor::{Cancelled, Monitor, Progress};
use serde::{Deserialize, Serialize};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

const KIND: Kind = Kind {
    name: "control checkpoint",
    format: 1,
};
const PARAMETERS: &str = "parameters";
const MEMORY: &str = "memory";

#[derive(Serialize, Deserialize)]
struct Description {
    identity: Identity,
    /// Of the network that is being trained, if any is. The next three are its too.
    layout: Option<Layout>,
    optimizer: Optimizer,
    iterations: u64,
    history: Vec<Record>,
    #[serde(default)]
    finished: Vec<Finished>,
}

/// A block that is solved.
#[derive(Serialize, Deserialize)]
struct Finished {
    shape: Shape,
    /// The bits of the cost, its error, the gap, the energy, and the cost between nodes and the missed saving. JSON has no
    /// number for one that is not finite.
    numbers: [u64; 6],
    flaw: Option<Flaw>,
    iterations: u64,
    history: Vec<Record>,
}

/// The solving of one problem file.
pub struct Run<'a> {
    /// The time between checkpoints: ten seconds, unless changed.
    pub interval: Duration,
    file: &'a ProblemFile,
    settings: Settings,
    folder: Option<Folder>,
    state: Option<State>,
}

impl<'a> Run<'a> {
    /// A run from the beginning, which writes nothing.
    pub fn start(file: &'a ProblemFile, settings: Settings) -> Self {
        Self {
            interval: Duration::from_secs(10),
            file,
            settings,
            folder: None,
            state: None,
        }
    }

    /// Keeps a checkpoint in `folder`, until [`Report::save`] replaces it with the results.
    ///
    /// If one is there already, the run goes on from it given `resume`, and is refused otherwise.
    /// One of another problem, seed or optimiser is always refused.
    pub fn saving_in(self, folder: &Path, resume: bool) -> Result<Self, Error> {
        self.saving_to(Folder::claim(folder, control::KIND, false)?, resume)
    }

    pub(in crate::app) fn saving_to(mut self, folder: Folder, resume: bool) -> Result<Self, Error> {
        self.state = resume::find(&folder, KIND, &self.identity(), resume, decode)?;
        self.folder = Some(folder);
        Ok(self)
    }

    /// The updates already made, if this run goes on from a checkpoint.
    pub fn resumes_at(&self) -> Option<u64> {
        self.state.as_ref().map(State::iterations)
    }

    /// Runs to the end. If `monitor` stops it, the checkpoint is brought up to date first.
    pub fn finish(mut self, monitor: &mut dyn Monitor) -> Result<Report<'a>, Error> {
        let problem = self.file.problem();
        loop {
            // The solver gives up its state only when stopped, and goes on from it bit for bit.
            let (started, mut first, mut stopped) = (Instant::now(), None, false);
            let mut pause = |progress: Progress| {
                stopped |= monitor.observe(progress).is_break();
                // Only this stage goes on from where it was stopped.
                let advanced = progress.stage == "steering"
                    && progress.work > *first.get_or_insert(progress.work);
                let due = self.folder.is_some() && advanced && started.elapsed() >= self.interval;
                match stopped || due {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            };
            let outcome = match self.state.take() {
                None => control::control(&problem, &self.settings, &mut pause),
                Some(state) => control::resume(&problem, &self.settings, state, &mut pause),
            };
            let Err(control::Error::Cancelled(state)) = outcome else {
                return Ok(Report::new(self.file, self.settings, outcome?));
            };
            self.write(&state)?;
            if stopped {
                return Err(Cancelled.into());
            }
            self.state = Some(*state);
        }
    }

    fn identity(&self) -> Identity {
        let settings = [
            ("--optimizer", format!("{:?}", self.settings.optimizer)),
            ("--seed", self.settings.seed.to_string()),
            ("--max-iterations", self.settings.max_iterations.to_string()),
        ];
        let keys = self.file.fingerprints().iter();
        let entries = keys
            .map(|(key, sum)| (*key, sum.to_string()))
            .chain(settings);
        entries.map(|(key, value)| (key.into(), value)).collect()
    }

    fn write(&self, state: &State) -> Result<(), Error> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let finished = |(block, tally): &(_, Tally)| Finished {
            shape: Shape::of(block),
            numbers: [
                tally.cost,
                tally.cost_error,
                tally.gap,
                tally.energy,
                tally.between,
                tally.missed,
            ]
            .map(f64::to_bits),
            flaw: tally.flaw,
            iterations: tally.iterations,
            history: tally.history.clone(),
        };
        let training = state.training.as_ref();
        let description = Description {
            identity: self.identity(),
            layout: training.map(|training| Layout::of(&training.network)),
            optimizer: self.settings.optimizer,
            iterations: training.map_or(0, |training| training.iterations),
            history: training.map_or(Vec::new(), |training| training.history.clone()),
            finished: state.finished.iter().map(finished).collect(),
        };
        let mut file = Checkpoint::new(KIND, &description);
        for (index, (block, _)) in state.finished.iter().enumerate() {
            Shape::store(&mut file, index, block);
        }
        if let Some(training) = training {
            insert(&mut file, PARAMETERS, &training.network.parameters);
            insert(&mut file, MEMORY, &training.memory);
        }
        Ok(resume::save(folder, &file)?)
    }
}

fn decode(file: Checkpoint) -> Result<Found<State>, checkpoint::Error> {
    let (described, mut state): (Description, _) = (file.metadata()?, State::default());
    for (index, block) in described.finished.into_iter().enumerate() {
        let [cost, cost_error, gap, energy, between, missed] = block.numbers.map(f64::from_bits);
        let Finished {
            flaw,
            iterations,
            history,
            ..
        } = block;
        let tally = Tally {
            cost,
            cost_error,
            gap,
            energy,
            between,
            missed,
            flaw,
            iterations,
            history,
        };
        state
            .finished
            .push((block.shape.restore(&file, index)?, tally));
    }
    if let Some(layout) = described.layout {
        state.training = Some(Training {
            network: layout.restore(&file, PARAMETERS)?,
            optimizer: described.optimizer,
            iterations: described.iterations,
            history: described.history,
            memory: vector(&file, MEMORY)?,
        });
    }
    Ok(Found {
        identity: described.identity,
        finished: false,
        state,
    })
}
