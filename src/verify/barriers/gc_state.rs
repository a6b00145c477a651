//! Tracks the outcome of the tests by which a barrier asks whether the collector is running.
//!
//! The collector changes its phase only at a safepoint, so an outcome holds until the next one.

use super::paths::is_safepoint;
use super::values::collect_defining_ops;
use crate::analysis::cfg::{BlockIndex, BlockKind, EdgeKind};
use crate::analysis::solver::{Analysis, solve};
use crate::ir::Condition;
use crate::model::RelocationKind;
use crate::verify::dataflow::DataflowResult;
use crate::verify::lowered_method::LoweredMethod;
use crate::verify::ops::{AddressBase, OpIndex, Opcode, iter_op_indexes};
use oxc_index::IndexVec;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GcState {
    /// On every path, the last test chose a barrier's slow path.
    Active,
    /// On every path, a test skipped it.
    Idle,
    Untested,
}

impl GcState {
    pub fn apply_ops(self, lowered: &LoweredMethod, ops: Range<OpIndex>) -> GcState {
        if iter_op_indexes(ops).any(|op_index| is_safepoint(lowered, op_index)) {
            GcState::Untested
        } else {
            self
        }
    }
}

/// The state at the start of each block that is reachable from an entry.
pub fn compute_gc_states(dataflow: &DataflowResult) -> IndexVec<BlockIndex, Option<GcState>> {
    let cfg = dataflow.lowered.cfg;
    let entries = cfg.iter_blocks_of_kind(&[BlockKind::Entry]);
    let order = cfg.reverse_postorder.iter().copied();
    solve(
        &mut GcStateAnalysis(dataflow),
        cfg.blocks.len(),
        order,
        entries.map(|it| (it, GcState::Untested)),
    )
}

struct GcStateAnalysis<'a>(&'a DataflowResult<'a>);

impl GcStateAnalysis<'_> {
    /// The kind of the edge to the slow path, if `block` ends in a test of the collector's phase.
    fn find_active_edge(&self, block: BlockIndex) -> Option<EdgeKind> {
        let (dataflow, lowered) = (self.0, self.0.lowered);
        let range = lowered.cfg.blocks[block].instructions;
        let last = &lowered.code.instructions[range.get_last()];
        let active_edge = match last.get_branch_condition() {
            Some(Condition::NotEqual) => EdgeKind::Jump,
            Some(Condition::Equal) => EdgeKind::FallThrough,
            _ => {
                let mut relocations = lowered.method.get_relocations(last.get_range()).iter();
                let is_patchable = relocations
                    .any(|it| matches!(it.kind, RelocationKind::PatchableBarrier { .. }));
                return is_patchable.then_some(EdgeKind::Jump);
            }
        };
        let test = range.iter().rfind(|&index| lowered.code.instructions[index].writes_flags)?;
        let operands = iter_op_indexes(lowered.get_instruction_ops(test))
            .flat_map(|it| dataflow.values.inputs[it]);
        let loads_thread_flag = |op_index: OpIndex| {
            lowered.ops[op_index].opcode == Opcode::Load(1)
                && matches!(lowered.ops[op_index - 1].opcode, Opcode::Access(it) if it.base == AddressBase::Thread)
        };
        let mut sources = operands.flat_map(|operand| collect_defining_ops(dataflow, operand));
        sources.any(loads_thread_flag).then_some(active_edge)
    }
}

impl Analysis for GcStateAnalysis<'_> {
    type Node = BlockIndex;
    type State = GcState;

    fn transfer_node(
        &mut self,
        block: BlockIndex,
        state: &GcState,
        outputs: &mut Vec<(BlockIndex, GcState)>,
    ) {
        let lowered = self.0.lowered;
        let state = state.apply_ops(lowered, lowered.get_block_ops(block));
        // In a loop that C2 has unswitched on one test, the remaining tests change nothing.
        let active_edge = self.find_active_edge(block).filter(|_| state != GcState::Idle);
        outputs.extend(lowered.cfg.blocks[block].edges.iter().map(|edge| match active_edge {
            Some(kind) if kind == edge.kind => (edge.target, GcState::Active),
            Some(_) => (edge.target, GcState::Idle),
            None => (edge.target, state),
        }));
    }

    fn join_state(&mut self, _: BlockIndex, state: &mut GcState, incoming: GcState) -> bool {
        *state != incoming && std::mem::replace(state, GcState::Untested) != GcState::Untested
    }
}
