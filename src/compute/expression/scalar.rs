//! One expression, ready to give its value and gradient.

use super::{Graph, Id, Machine, Program, TooLarge};

/// A real function of time and a point. Batches are row-major, and run on the calling thread.
#[derive(Clone, Debug)]
pub struct Function {
    dim: usize,
    value: Program,
    gradient: Program,
}

impl Function {
    /// Compiles `output` as a function of the inputs numbered below `dim`.
    pub fn new(graph: &mut Graph, output: Id, dim: usize) -> Result<Self, TooLarge> {
        let point = graph.inputs(0..dim);
        let both = [vec![output], graph.gradient(output, &point)].concat();
        Ok(Self {
            dim,
            value: graph.compile(dim, &[output])?,
            gradient: graph.compile(dim, &both)?,
        })
    }

    /// The coordinates of a point.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// Overwrites `values` with the value at each row of `points`.
    pub fn values(&self, time: f64, points: &[f64], values: &mut [f64]) {
        self.value
            .evaluate(time, values.len(), &[points], &mut [values]);
    }

    /// Room to run many batches at `time`. Its outputs are the value and then the gradient.
    pub(crate) fn machine(&self, time: f64) -> Machine<'_> {
        self.gradient.machine(time)
    }

    /// [`Function::values`], and the gradient in each row of `gradients`.
    pub fn gradients(&self, time: f64, points: &[f64], values: &mut [f64], gradients: &mut [f64]) {
        self.gradient
            .evaluate(time, values.len(), &[points], &mut [values, gradients]);
    }
}
