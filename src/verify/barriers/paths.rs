//! Searches the control-flow graph from one micro-op, breadth first.

use crate::analysis::calls::Callee;
use crate::analysis::cfg::{BlockIndex, BlockKind};
use crate::runtime::Routine;
use crate::verify::lowered_method::LoweredMethod;
use crate::verify::ops::{OpIndex, Opcode, iter_op_indexes};
use oxc_index::IndexVec;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// The number of micro-ops that one search may visit, which keeps the check linear.
const MAX_VISIT_COUNT: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// What a search does at a micro-op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visit {
    Continue,
    /// Ends the search.
    Match,
    /// Ends the current path.
    Prune,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathResult {
    Found,
    NotFound {
        /// Whether a backward path got to an entry of the method without being pruned.
        reaches_entry: bool,
    },
    LimitExceeded,
}

/// C1's patching stubs do not count: once a site is patched, no path leads through its call.
pub fn is_safepoint(lowered: &LoweredMethod, op_index: OpIndex) -> bool {
    let Opcode::Safepoint(site_index) = lowered.ops[op_index].opcode else { return false };
    let callee = lowered.sites[site_index].call.map(|call| &call.callee);
    !matches!(callee, Some(Callee::Runtime(contract)) if contract.routine == Routine::Patch)
}

pub struct PathSearch<'a> {
    lowered: &'a LoweredMethod<'a>,
    /// A slow path that has lost its branch still jumps back, but is not reachable from an entry.
    is_reachable: IndexVec<BlockIndex, bool>,
}

impl<'a> PathSearch<'a> {
    pub fn new(lowered: &'a LoweredMethod<'a>) -> PathSearch<'a> {
        let cfg = lowered.cfg;
        let is_reachable =
            cfg.find_reachable_blocks(|&block| cfg.blocks[block].kind == BlockKind::Entry);
        PathSearch { lowered, is_reachable }
    }

    pub fn is_reachable(&self, block: BlockIndex) -> bool {
        self.is_reachable[block]
    }

    /// Calls `visit` with the index of each micro-op on the paths from, or to, the one at `start`.
    pub fn find_path(
        &self,
        start: OpIndex,
        direction: Direction,
        visit: impl Fn(OpIndex) -> Visit,
    ) -> PathResult {
        let (lowered, first_block) = (self.lowered, self.lowered.get_block_index(start));
        let first_ops = match direction {
            Direction::Forward => start + 1..lowered.get_block_ops(first_block).end,
            Direction::Backward => lowered.get_block_ops(first_block).start..start,
        };
        let (mut queue, mut visited) =
            (VecDeque::from([(first_block, first_ops)]), FxHashSet::default());
        let (mut visit_count, mut reaches_entry) = (0, false);
        while let Some((block, ops)) = queue.pop_front() {
            let ops = iter_op_indexes(ops);
            visit_count += ops.len() + 1;
            if visit_count > MAX_VISIT_COUNT {
                return PathResult::LimitExceeded;
            }
            let (block, mut visits) = (&lowered.cfg.blocks[block], ops.map(&visit));
            let ends_path = |visit: &Visit| *visit != Visit::Continue;
            let mut enqueue = |neighbor: BlockIndex| {
                if self.is_reachable[neighbor] && visited.insert(neighbor) {
                    queue.push_back((neighbor, lowered.get_block_ops(neighbor)));
                }
            };
            let outcome = match direction {
                Direction::Forward => visits.find(ends_path),
                Direction::Backward => visits.rfind(ends_path),
            };
            match (outcome, direction) {
                (Some(Visit::Match), _) => return PathResult::Found,
                (Some(_), _) => {}
                (None, Direction::Forward) => {
                    block.edges.iter().for_each(|edge| enqueue(edge.target))
                }
                (None, Direction::Backward) => {
                    reaches_entry |= block.kind == BlockKind::Entry;
                    block.predecessors.iter().copied().for_each(enqueue);
                }
            }
        }
        PathResult::NotFound { reaches_entry }
    }
}
