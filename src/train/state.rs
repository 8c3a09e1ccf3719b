//! What a run of AdamW needs to go on from where it stopped.

use crate::checkpoint::{self, Checkpoint, Kind, Stored};
use wasserflow_core::Element;

const KIND: Kind = Kind {
    name: "training state",
    format: 1,
};
const ARRAYS: [&str; 3] = ["parameters", "mean", "square"];

/// Parameters and the optimiser's memory of them, on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct State<T> {
    /// The updates so far.
    pub(super) step: u64,
    /// The parameters, and the running means of their gradient and of its square.
    pub(super) arrays: [Vec<T>; 3],
    /// The loss before any update, which divergence is judged against.
    pub(super) first_loss: f64,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Label {
    step: u64,
    first_loss: f64,
}

impl<T: Element> State<T> {
    /// The start of a run.
    pub fn new(parameters: Vec<T>) -> Self {
        let zeros = vec![T::default(); parameters.len()];
        Self {
            step: 0,
            arrays: [parameters, zeros.clone(), zeros],
            first_loss: 0.0,
        }
    }

    /// The updates so far.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The parameters after those.
    pub fn parameters(&self) -> &[T] {
        &self.arrays[0]
    }
}

impl<T: Element + Stored> State<T> {
    /// The state as the contents of a file.
    pub fn to_checkpoint(&self) -> Checkpoint {
        let Self {
            step, first_loss, ..
        } = *self;
        let mut checkpoint = Checkpoint::new(KIND, &Label { step, first_loss });
        for (name, array) in ARRAYS.into_iter().zip(&self.arrays) {
            checkpoint.insert(name, &[array.len()], array);
        }
        checkpoint
    }

    /// Reads a file of [`Self::to_checkpoint`], which must be for a model with `count` parameters.
    pub fn read(path: &std::path::Path, count: usize) -> Result<Self, checkpoint::Error> {
        let checkpoint = Checkpoint::read(path, KIND)?;
        let Label { step, first_loss } = checkpoint.metadata()?;
        let [parameters, mean, square] = ARRAYS.map(|name| checkpoint.values(name, &[count]));
        Ok(Self {
            step,
            arrays: [parameters?, mean?, square?],
            first_loss,
        })
    }
}
