//! The fixpoint solver that every dataflow analysis uses.

use oxc_index::{Idx, IndexVec};
use std::{cmp::Reverse, collections::BinaryHeap};

/// A monotone dataflow problem on a graph. A backward problem propagates to predecessors.
pub trait Analysis {
    /// A block or an instruction.
    type Node: Idx;
    /// The facts that hold where the analysis enters a node.
    type State;

    /// Applies `node` to `state`, and appends the resulting state for each dependent node.
    fn transfer_node(
        &mut self,
        node: Self::Node,
        state: &Self::State,
        outputs: &mut Vec<(Self::Node, Self::State)>,
    );

    /// Joins `incoming` into `state`, the state of `node`. Returns whether `state` changed, which
    /// may happen only a finite number of times.
    fn join_state(
        &mut self,
        node: Self::Node,
        state: &mut Self::State,
        incoming: Self::State,
    ) -> bool;
}

/// The state of each of `node_count` nodes. A node that no root reaches has none.
///
/// Pending nodes are visited in the order of `order`, which should be reverse postorder for a
/// forward problem. States for a node that `order` omits are dropped.
pub fn solve<A: Analysis>(
    analysis: &mut A,
    node_count: usize,
    order: impl IntoIterator<Item = A::Node>,
    roots: impl IntoIterator<Item = (A::Node, A::State)>,
) -> IndexVec<A::Node, Option<A::State>> {
    let order: Vec<A::Node> = order.into_iter().collect();
    let mut ranks = vec![None; node_count];
    for (rank, node) in (0u32..).zip(&order) {
        ranks[node.index()] = Some(rank);
    }
    let mut states: IndexVec<A::Node, Option<A::State>> = (0..node_count).map(|_| None).collect();
    let (mut worklist, mut is_pending) = (BinaryHeap::new(), vec![false; node_count]);
    let mut outputs: Vec<_> = roots.into_iter().collect();
    loop {
        for (node, incoming) in outputs.drain(..) {
            let Some(rank) = ranks[node.index()] else { continue };
            let changed = match &mut states[node] {
                Some(state) => analysis.join_state(node, state, incoming),
                unreached => unreached.replace(incoming).is_none(),
            };
            if changed && !std::mem::replace(&mut is_pending[node.index()], true) {
                worklist.push(Reverse(rank));
            }
        }
        let Some(Reverse(rank)) = worklist.pop() else { return states };
        let node = order[rank as usize];
        is_pending[node.index()] = false;
        if let Some(state) = &states[node] {
            analysis.transfer_node(node, state, &mut outputs);
        }
    }
}
