//! The formulas that are compiled for the GPU. A new one needs only a line here.

use crate::functions::{Exp, Gelu, Ln, Logistic, Silu, Softplus, Tanh, Update};
use crate::functions::{Rectify, Squash, Surprise};
use crate::printer::Printer;
use wasserflow_core::formula::{Convert, Drift};
use wasserflow_core::rwpo::{Blend, KeyBias};
use wasserflow_core::score::{Activation, RungeKutta};
use wasserflow_core::shrinkage::Shrink;
use wasserflow_core::symp::{MeanDecay, Sine};

/// The activations of the trace kernel.
pub const ACTIVATIONS: [Activation; 3] = [Activation::Tanh, Activation::Softplus, Activation::Silu];

/// Prints a kernel for each use of a formula in `Backend::map` or `Backend::bias`, and for each
/// function on a tape. Formulas get their derivatives too.
pub fn list(printer: &mut Printer) {
    printer.map(Convert);
    printer.map(Drift);
    printer.map(Shrink);
    printer.map(Blend);
    printer.map(RungeKutta);
    printer.function(crate::function::Plain(MeanDecay));
    printer.function(crate::function::Plain(Sine));
    printer.bias(KeyBias);
    printer.function(Rectify);
    printer.function(Squash);
    printer.function(Surprise);
    printer.function(Tanh);
    printer.function(Softplus);
    printer.function(Silu);
    printer.function(Exp);
    printer.function(Ln);
    printer.function(Logistic);
    printer.function(Gelu);
    printer.function(Update);
}
