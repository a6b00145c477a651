//! The abstract state at the start of a block, and its join.

use super::class_table::{ClassBound, ClassTable};
use super::value::{AbstractValue, ObjectLabel};
use crate::verify::ops::StorageSet;
use smallvec::SmallVec;

/// The operands of the comparison that last set the flags.
pub type Comparison = [AbstractValue; 2];

#[derive(Clone, Debug, PartialEq)]
pub struct BlockState {
    /// The value in each live-in register and slot, in the order of their indexes.
    pub values: Vec<AbstractValue>,
    pub comparison: Option<Comparison>,
    /// The class of the exception that the VM last delivered to a handler.
    pub exception_class: ClassBound,
    /// The storage, live or not, that may hold an address which no collection has invalidated.
    pub current_addresses: StorageSet,
}

/// Gives one new label to each distinct pair of labels. Two values then share a label only if they
/// do on both edges, which ties a derived pointer to its base edge by edge.
#[derive(Default)]
pub struct LabelJoiner(SmallVec<(ObjectLabel, ObjectLabel), 16>);

impl LabelJoiner {
    pub fn join_labels(&mut self, left: ObjectLabel, right: ObjectLabel) -> ObjectLabel {
        if left == ObjectLabel::UNTRACKED || right == ObjectLabel::UNTRACKED {
            return ObjectLabel::UNTRACKED;
        }
        if left == right && (left == ObjectLabel::NULL || left.is_constant()) {
            return left;
        }
        let index = self.0.iter().position(|&pair| pair == (left, right)).unwrap_or_else(|| {
            self.0.push((left, right));
            self.0.len() - 1
        });
        ObjectLabel::from_join(index)
    }
}

impl BlockState {
    /// Prepares the state for a block with several predecessors.
    pub fn canonicalize(&mut self) {
        let mut joiner = LabelJoiner::default();
        for value in &mut self.values {
            value.object = joiner.join_labels(value.object, value.object);
        }
        self.comparison = None;
    }

    /// Joins two canonical states. Returns whether `self` changed.
    pub fn join(&mut self, other: &BlockState, classes: &ClassTable) -> bool {
        let (mut joiner, mut changed) = (LabelJoiner::default(), false);
        for (value, incoming) in self.values.iter_mut().zip(&other.values) {
            let object = joiner.join_labels(value.object, incoming.object);
            let joined = value.join(incoming, object, classes);
            changed |= std::mem::replace(value, joined) != joined;
        }
        let exception_class = classes.join_bounds(self.exception_class, other.exception_class);
        changed |= std::mem::replace(&mut self.exception_class, exception_class) != exception_class;
        self.current_addresses.extend(&other.current_addresses) || changed
    }
}
