//! Expressions compiled to a list of steps, each of which works on a batch of rows.

use super::function::{Binary, Unary};
use super::graph::{Graph, Id, Node};
use super::{BATCH, Register};
use super::{TooLarge, lanes};
use fearless_simd::{Level, dispatch};
use std::collections::HashMap;

/// A number that all rows share. Operands are earlier such numbers.
#[derive(Clone, Copy, Debug)]
enum Uniform {
    Constant(f64),
    Time,
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
}

/// Registers are listed with the result first.
#[derive(Clone, Copy, Debug)]
enum Step {
    Fill {
        out: u32,
        uniform: u32,
    },
    Affine {
        uniforms: [u32; 2],
        places: [u32; 2],
    },
    Unary(Unary, [u32; 2]),
    Binary(Binary, [u32; 3]),
}

/// Compiled expressions.
#[derive(Clone, Debug)]
pub struct Program {
    uniforms: Vec<Uniform>,
    steps: Vec<Step>,
    /// The inputs lie in the first registers, and the outputs in the next.
    inputs: usize,
    outputs: usize,
    registers: usize,
}

/// A [`Program`] being written.
struct Compiler<'a> {
    graph: &'a Graph,
    program: Program,
    /// The place of each node that is ready: among the uniforms, or among the registers.
    places: HashMap<Id, u32>,
    free: Vec<u32>,
}

impl Compiler<'_> {
    fn uniform(&mut self, uniform: Uniform) -> u32 {
        self.program.uniforms.push(uniform);
        self.program.uniforms.len() as u32 - 1
    }

    fn register(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.program.registers += 1;
            self.program.registers as u32 - 1
        })
    }

    fn add_uniform(&mut self, id: Id) -> u32 {
        let at = |id| self.places[&id] as usize;
        self.uniform(match self.graph.node(id) {
            Node::Constant(bits) => Uniform::Constant(f64::from_bits(bits)),
            Node::Unary(f, a) => Uniform::Unary(f, at(a)),
            Node::Binary(f, a, b) => Uniform::Binary(f, at(a), at(b)),
            Node::Time | Node::Input(_) => Uniform::Time,
        })
    }

    /// The step that puts `f(a, b)` in `out`.
    fn binary(&mut self, f: Binary, out: u32, a: Id, b: Id) -> Step {
        let (graph, at_a, at_b) = (self.graph, self.places[&a], self.places[&b]);
        let (uniform, x) = match (graph.varies(a), graph.varies(b)) {
            (true, true) => return Step::Binary(f, [out, at_a, at_b]),
            (true, false) => (at_b, at_a),
            (false, _) => (at_a, at_b),
        };
        let uniforms = match (f, graph.varies(a)) {
            (Binary::Add, _) => [ONE, uniform],
            (Binary::Mul, _) => [uniform, ZERO],
            (Binary::Sub, false) => [MINUS_ONE, uniform],
            (Binary::Sub, true) => [ONE, self.uniform(Uniform::Unary(Unary::Neg, at_b as usize))],
            (_, varying_first) => {
                let filled = self.register();
                self.free.push(filled);
                self.program.steps.push(Step::Fill {
                    out: filled,
                    uniform,
                });
                let [a, b] = if varying_first {
                    [x, filled]
                } else {
                    [filled, x]
                };
                return Step::Binary(f, [out, a, b]);
            }
        };
        Step::Affine {
            uniforms,
            places: [out, x],
        }
    }
}

/// Places of the uniforms that every program begins with.
const ZERO: u32 = 0;
const ONE: u32 = 1;
const MINUS_ONE: u32 = 2;

impl Graph {
    /// A program that takes the inputs numbered below `inputs`, and gives `outputs`.
    ///
    /// # Panics
    /// If an output uses another input.
    pub fn compile(&mut self, inputs: usize, outputs: &[Id]) -> Result<Program, TooLarge> {
        let parts = self.parts(outputs);
        self.check()?;
        let mut last_use = HashMap::new();
        for &id in &parts {
            last_use.extend(self.node(id).operands().map(|operand| (operand, id)));
        }
        let homes: HashMap<Id, u32> = outputs.iter().copied().zip(inputs as u32..).collect();
        let fixed = inputs + outputs.len();
        let mut compiler = Compiler {
            graph: self,
            program: Program {
                uniforms: [0.0, 1.0, -1.0].map(Uniform::Constant).to_vec(),
                steps: Vec::new(),
                inputs,
                outputs: outputs.len(),
                registers: fixed,
            },
            places: HashMap::new(),
            free: Vec::new(),
        };
        for &id in &parts {
            let place = match self.node(id) {
                _ if !self.varies(id) => compiler.add_uniform(id),
                Node::Input(index) => {
                    assert!(index < inputs, "an output uses input {index}");
                    index as u32
                }
                node => {
                    let out = (homes.get(&id).copied()).unwrap_or_else(|| compiler.register());
                    let step = match node {
                        Node::Unary(f, x) => Step::Unary(f, [out, compiler.places[&x]]),
                        Node::Binary(f, a, b) => compiler.binary(f, out, a, b),
                        _ => unreachable!("constants and time do not vary"),
                    };
                    compiler.program.steps.push(step);
                    for operand in node.operands().filter(|&operand| self.varies(operand)) {
                        let place = compiler.places[&operand];
                        if last_use.get(&operand) == Some(&id) && place as usize >= fixed {
                            last_use.remove(&operand);
                            compiler.free.push(place);
                        }
                    }
                    out
                }
            };
            compiler.places.insert(id, place);
        }
        // Outputs that are uniform, an input or a repeat have yet to reach their register.
        for (&id, out) in outputs.iter().zip(inputs as u32..) {
            let step = match compiler.places[&id] {
                uniform if !self.varies(id) => Step::Fill { out, uniform },
                place if place == out => continue,
                place => Step::Affine {
                    uniforms: [ONE, ZERO],
                    places: [out, place],
                },
            };
            compiler.program.steps.push(step);
        }
        Ok(compiler.program)
    }
}

impl Program {
    /// The operations that one row takes.
    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// Room to run the program at `time`, one batch after another.
    pub(crate) fn machine(&self, time: f64) -> Machine<'_> {
        let mut uniforms: Vec<f64> = Vec::with_capacity(self.uniforms.len());
        for &uniform in &self.uniforms {
            uniforms.push(match uniform {
                Uniform::Constant(value) => value,
                Uniform::Time => time,
                Uniform::Unary(f, a) => f.of(uniforms[a]),
                Uniform::Binary(f, a, b) => f.of(uniforms[a], uniforms[b]),
            });
        }
        Machine {
            program: self,
            uniforms,
            registers: vec![Register::ZERO; self.registers],
            level: Level::new(),
        }
    }

    /// Evaluates `rows` rows on the calling thread. The inputs, and likewise the outputs, are the
    /// columns of some row-major blocks, side by side.
    ///
    /// # Panics
    /// If the blocks do not have `rows` rows, and in all as many columns as the program.
    pub fn evaluate(&self, time: f64, rows: usize, inputs: &[&[f64]], outputs: &mut [&mut [f64]]) {
        let given = inputs.iter().map(|block| block.len());
        let wanted = outputs.iter().map(|block| block.len());
        for (lengths, width) in [
            (given.collect::<Vec<_>>(), self.inputs),
            (wanted.collect(), self.outputs),
        ] {
            let whole = lengths.iter().all(|length| length.is_multiple_of(rows));
            assert!(whole && lengths.iter().sum::<usize>() == rows * width);
        }
        let mut machine = self.machine(time);
        for first in (0..rows).step_by(BATCH) {
            let mut column = 0;
            for block in inputs {
                let width = block.len() / rows;
                Register::gather(
                    &mut machine.inputs()[column..][..width],
                    &block[first * width..],
                );
                column += width;
            }
            let mut results = machine.run();
            for block in outputs.iter_mut() {
                let width = block.len() / rows;
                Register::scatter(&results[..width], &mut block[first * width..]);
                results = &results[width..];
            }
        }
    }
}

/// A [`Program`] at one time, with its registers.
pub(crate) struct Machine<'a> {
    program: &'a Program,
    uniforms: Vec<f64>,
    registers: Vec<Register>,
    level: Level,
}

impl Machine<'_> {
    /// The inputs of the next run. A run leaves them as they are.
    pub fn inputs(&mut self) -> &mut [Register] {
        &mut self.registers[..self.program.inputs]
    }

    /// Runs one batch, and lends its outputs.
    pub fn run(&mut self) -> &[Register] {
        let (program, uniforms, registers) =
            (self.program, &self.uniforms[..], &mut self.registers[..]);
        dispatch!(self.level, simd => {
            for &step in &program.steps {
                match step {
                    Step::Fill { out, uniform } => {
                        registers[out as usize].0 = [uniforms[uniform as usize]; BATCH];
                    }
                    Step::Affine { uniforms: [a, b], places: [out, x] } => {
                        let line = [uniforms[a as usize], uniforms[b as usize]];
                        lanes::affine(simd, registers, line, [out as usize, x as usize]);
                    }
                    Step::Unary(f, [out, x]) => {
                        lanes::unary(simd, registers, f, [out as usize, x as usize]);
                    }
                    Step::Binary(f, [out, a, b]) => {
                        lanes::binary(simd, registers, f, [out as usize, a as usize, b as usize]);
                    }
                }
            }
        });
        &self.registers[program.inputs..][..program.outputs]
    }
}
