//! Where an expression can have features that no sample would meet.

use super::function::{Binary, Unary};
use super::graph::{Graph, Id, Node};
use std::collections::{BTreeSet, HashMap};

impl Graph {
    /// Expressions that are least where `root` may change abruptly.
    ///
    /// A polynomial hides nothing. Any other operation has its peak, edge, kink or pole where one
    /// argument is nearest to zero, and that argument shows the way there even where the operation
    /// itself is flat. Each result is the size of such an argument, or of all those that meet in a
    /// product, a quotient or an extreme of two.
    pub(crate) fn distances_to_features(&mut self, root: Id) -> Vec<Id> {
        // For each part, the sum of the squares of those arguments within it.
        let (mut within, mut found) = (HashMap::<Id, Id>::new(), BTreeSet::new());
        for id in self.parts(&[root]) {
            let node = self.node(id);
            let mut inner = Vec::from_iter(node.operands().map(|operand| within[&operand]));
            inner.retain(|&squares| squares != Id::ZERO);
            inner.dedup();
            let mut squares = self.sum(&inner);
            if inner.len() > 1 && !matches!(node, Node::Binary(Binary::Add | Binary::Sub, ..)) {
                found.insert(squares);
            }
            let argument = match node {
                Node::Unary(Unary::Neg, _) => None,
                Node::Unary(_, a) | Node::Binary(Binary::Div, _, a) => Some(a),
                Node::Binary(Binary::Pow, a, b) => Some(if self.varies(a) { a } else { b }),
                Node::Binary(Binary::Atan2, a, _) => Some(a),
                Node::Binary(Binary::Min | Binary::Max, a, b) => Some(self.sub(a, b)),
                _ => None,
            };
            if let Some(argument) = argument.filter(|&argument| self.varies(argument)) {
                let square = self.mul(argument, argument);
                found.insert(square);
                squares = self.add(squares, square);
            }
            within.insert(id, squares);
        }
        found.into_iter().map(|square| self.sqrt(square)).collect()
    }
}
