//! Costs: any function with a gradient, and expressions, whose structure the solver can see.

use crate::compute::expression::{Dependence, Function, Graph, Id, TooLarge};
use std::ops::Range;

/// A cost of being somewhere, which knows its own gradient.
///
/// Batches are row-major, a row a particle. It is called from several threads, on batches of any
/// size, and a row's result must not depend on the other rows. Where it is undefined it writes NaN.
///
/// Any `Fn(time, point, gradient) -> value` is a cost, which is given one particle at a time.
pub trait Cost: Sync {
    /// Overwrites `values` with the cost of each row of `points`, and `gradients` with its gradient.
    fn evaluate(&self, time: f64, points: &[f64], values: &mut [f64], gradients: &mut [f64]);

    /// The same without the gradients.
    fn values(&self, time: f64, points: &[f64], values: &mut [f64]) {
        self.evaluate(time, points, values, &mut vec![0.0; points.len()]);
    }

    /// The expression that this is, if it is one.
    fn formula(&self) -> Option<&Formula> {
        None
    }
}

impl<F: Fn(f64, &[f64], &mut [f64]) -> f64 + Sync> Cost for F {
    fn evaluate(&self, time: f64, points: &[f64], values: &mut [f64], gradients: &mut [f64]) {
        let dim = (points.len() / values.len().max(1)).max(1);
        gradients.fill(0.0);
        let rows = points.chunks(dim).zip(gradients.chunks_mut(dim));
        for (value, (point, gradient)) in values.iter_mut().zip(rows) {
            *value = self(time, point, gradient);
        }
    }
}

/// The cost of each row of `points`.
pub(super) fn values(cost: &dyn Cost, time: f64, points: &[f64], dim: usize) -> Vec<f64> {
    let mut values = vec![0.0; points.len() / dim];
    cost.values(time, points, &mut values);
    values
}

/// The cost of each row of `points`, and its gradient.
pub(super) fn slopes(
    cost: &dyn Cost,
    time: f64,
    points: &[f64],
    dim: usize,
) -> (Vec<f64>, Vec<f64>) {
    let (mut values, mut gradients) = (vec![0.0; points.len() / dim], vec![0.0; points.len()]);
    cost.evaluate(time, points, &mut values, &mut gradients);
    (values, gradients)
}

/// A cost written as an expression. Unlike a closure, it shows which variables it couples and
/// whether it is quadratic, so that a large problem can be solved as many small ones.
#[derive(Clone, Debug)]
pub struct Formula {
    /// Holds this expression alone.
    graph: Graph,
    /// What is added up, each with the variables that it uses.
    terms: Vec<(Id, Vec<usize>)>,
    function: Function,
    is_quadratic: bool,
}

impl Formula {
    /// The expression `cost`, of the time and of the graph's `inputs`, which are its variables.
    pub fn new(graph: &mut Graph, cost: Id, inputs: Range<usize>) -> Result<Self, TooLarge> {
        let terms = graph.terms(cost);
        Self::of_terms(graph, &terms, &Vec::from_iter(inputs))
    }

    /// The sum of `terms`, in which the `variables` become the first inputs.
    fn of_terms(from: &Graph, terms: &[Id], variables: &[usize]) -> Result<Self, TooLarge> {
        let (mut graph, terms) = from.extract(terms, variables);
        let (cost, inputs) = (graph.sum(&terms), graph.inputs(0..variables.len()));
        let slopes = graph.gradient(cost, &inputs);
        Ok(Self {
            is_quadratic: !graph.may_jump(cost)
                && slopes
                    .iter()
                    .all(|&slope| graph.dependence(slope) <= Dependence::Affine),
            function: Function::new(&mut graph, cost, variables.len())?,
            terms: terms
                .iter()
                .map(|&term| (term, graph.inputs_of(term)))
                .collect(),
            graph,
        })
    }

    /// The variables of each term.
    pub(super) fn couplings(&self) -> impl Iterator<Item = &[usize]> {
        self.terms.iter().map(|(_, variables)| &variables[..])
    }

    /// The places where it may change abruptly.
    pub(super) fn features(&self) -> Vec<Feature> {
        let mut graph = self.graph.clone();
        let sum = graph.sum(&Vec::from_iter(self.terms.iter().map(|term| term.0)));
        let distances = graph.distances_to_features(sum);
        let feature = |id: Id| {
            let variables = graph.inputs_of(id);
            let distance = Self::of_terms(&graph, &[id], &variables).ok()?;
            (!variables.is_empty()).then_some(Feature {
                variables,
                distance,
            })
        };
        distances.into_iter().filter_map(feature).collect()
    }

    pub(super) fn is_separable(&self) -> bool {
        self.couplings().all(|variables| variables.len() <= 1)
    }

    /// Whether it is a polynomial of degree two at most, at each time.
    pub(super) fn is_quadratic(&self) -> bool {
        self.is_quadratic
    }

    /// The terms in these ascending `variables`, which no term couples to others, if there are any.
    /// Terms with no variable go with the first.
    pub(super) fn restricted(&self, variables: &[usize]) -> Option<Self> {
        let is_own = |used: &[usize]| variables.binary_search(used.first().unwrap_or(&0)).is_ok();
        let own = self.terms.iter().filter(|(_, used)| is_own(used));
        let own: Vec<Id> = own.map(|&(term, _)| term).collect();
        // A part is no larger than the whole, which was compiled.
        Self::of_terms(&self.graph, &own, variables)
            .ok()
            .filter(|_| !own.is_empty())
    }
}

/// A peak, edge, kink or pole of a [`Formula`].
pub(super) struct Feature {
    pub variables: Vec<usize>,
    /// A function of those variables that is least there.
    pub distance: Formula,
}

impl Cost for Formula {
    fn evaluate(&self, time: f64, points: &[f64], values: &mut [f64], gradients: &mut [f64]) {
        self.function.gradients(time, points, values, gradients);
    }

    fn values(&self, time: f64, points: &[f64], values: &mut [f64]) {
        self.function.values(time, points, values);
    }

    fn formula(&self) -> Option<&Formula> {
        Some(self)
    }
}

impl Cost for Function {
    fn evaluate(&self, time: f64, points: &[f64], values: &mut [f64], gradients: &mut [f64]) {
        self.gradients(time, points, values, gradients);
    }
}
