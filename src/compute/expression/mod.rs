//! Expressions that users type: parsed, differentiated exactly, and evaluated in SIMD batches.
//!
//! Text becomes nodes of a [`Graph`], and so do derivatives of any order. The nodes that are wanted
//! compile to a [`Program`]. [`Function`] does this for one value and its gradient.
//!
//! ```
//! use wasserflow::expression::{Function, Graph, Id, Names};
//!
//! let mut graph = Graph::default();
//! let names = Names::from([("x".into(), graph.input(0)), ("t".into(), Id::TIME)]);
//! let cost = graph.parse("-x^2 + t*x", &names)?;
//! let cost = Function::new(&mut graph, cost, 1)?;
//!
//! let (mut values, mut slopes) = ([0.0; 2], [0.0; 2]);
//! cost.gradients(1.0, &[2.0, 3.0], &mut values, &mut slopes);
//! assert_eq!((values, slopes), ([-2.0, -6.0], [-3.0, -5.0]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calls;
mod derive;
mod features;
mod function;
mod graph;
mod lanes;
mod parse;
mod program;
mod scalar;
mod terms;

pub use graph::{Dependence, Graph, Id, MAX_NODES, TooLarge};
pub use lanes::{BATCH, Register};
pub use parse::{is_name, names_in};
pub(crate) use program::Machine;
pub use program::Program;
pub use scalar::Function;

/// How deep brackets, signs and exponents may nest.
pub const MAX_DEPTH: usize = 200;

/// What the names in an expression stand for.
pub type Names = std::collections::BTreeMap<String, Id>;

/// Why a text is not an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The byte of the text at which the fault begins.
    pub offset: usize,
    /// The cause, and the remedy if one is known.
    pub message: String,
}
