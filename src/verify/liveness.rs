//! Backward liveness analysis of registers and stack slots. An oop map entry counts as a use.

use super::lowered_method::LoweredMethod;
use super::ops::{MicroOp, Opcode, SiteIndex, StorageSet, iter_op_indexes};
use crate::analysis::cfg::{BlockIndex, EdgeKind};
use crate::analysis::solver::{Analysis, solve};
use oxc_index::{IndexVec, index_vec};

pub struct Liveness {
    /// The live storage at the start of each block.
    pub block_live_in: IndexVec<BlockIndex, StorageSet>,
    /// The live storage just after each site.
    pub site_live_out: IndexVec<SiteIndex, StorageSet>,
}

/// The storage that a block's successors read.
#[derive(Clone)]
struct LiveOut {
    /// Along the edges that leave after the last instruction.
    completed: StorageSet,
    /// Along those that leave before it, because it faults.
    faulted: StorageSet,
}

struct LivenessAnalysis<'a> {
    lowered: &'a LoweredMethod<'a>,
    liveness: Liveness,
    empty: LiveOut,
}

impl Liveness {
    pub fn compute(lowered: &LoweredMethod) -> Liveness {
        let (cfg, set) = (lowered.cfg, StorageSet::new(&lowered.storage_layout));
        let liveness = Liveness {
            block_live_in: index_vec![set.clone(); cfg.blocks.len()],
            site_live_out: index_vec![set.clone(); lowered.sites.len()],
        };
        let empty = LiveOut { completed: set.clone(), faulted: set };
        let postorder = || cfg.reverse_postorder.iter().rev().copied();
        let roots = postorder().map(|block| (block, empty.clone()));
        let mut analysis = LivenessAnalysis { lowered, liveness, empty: empty.clone() };
        solve(&mut analysis, cfg.blocks.len(), postorder(), roots);
        analysis.liveness
    }
}

impl Analysis for LivenessAnalysis<'_> {
    type Node = BlockIndex;
    type State = LiveOut;

    fn transfer_node(
        &mut self,
        block: BlockIndex,
        live_out: &LiveOut,
        outputs: &mut Vec<(BlockIndex, LiveOut)>,
    ) {
        let (lowered, blocks) = (self.lowered, &self.lowered.cfg.blocks);
        let last_ops = lowered.get_instruction_ops(blocks[block].instructions.get_last());
        let may_fault = blocks[block].edges.iter().any(|it| it.kind == EdgeKind::ImplicitException);
        let straight_end = if may_fault { last_ops.start } else { last_ops.end };
        let mut live = live_out.completed.clone();
        iter_op_indexes(last_ops.clone())
            .rev()
            .for_each(|index| self.transfer_op(&lowered.ops[index], &mut live));
        live.extend(&live_out.faulted);
        for index in iter_op_indexes(lowered.get_block_ops(block).start..last_ops.start).rev() {
            if !is_dead_copy(&lowered.ops[index..straight_end].raw) {
                self.transfer_op(&lowered.ops[index], &mut live);
            }
        }
        if live == self.liveness.block_live_in[block] {
            return;
        }
        for &predecessor in &blocks[block].predecessors {
            let mut live_out = self.empty.clone();
            for edge in blocks[predecessor].edges.iter().filter(|edge| edge.target == block) {
                match edge.kind {
                    EdgeKind::ImplicitException => live_out.faulted.extend(&live),
                    _ => live_out.completed.extend(&live),
                };
            }
            outputs.push((predecessor, live_out));
        }
        self.liveness.block_live_in[block] = live;
    }

    fn join_state(&mut self, _: BlockIndex, state: &mut LiveOut, incoming: LiveOut) -> bool {
        state.completed.extend(&incoming.completed) | state.faulted.extend(&incoming.faulted)
    }
}

impl LivenessAnalysis<'_> {
    fn transfer_op(&mut self, op: &MicroOp, live: &mut StorageSet) {
        match op.opcode {
            Opcode::Safepoint(site) => {
                self.liveness.site_live_out[site].clone_from(live);
                let entries = &self.lowered.sites[site].oop_map_entries;
                entries.iter().for_each(|entry| live.insert(entry.0));
            }
            Opcode::Clobber(registers) => live.remove_registers(registers.get_mask()),
            Opcode::Save if !live.contains(op.output) => {}
            _ => {
                live.remove(op.output);
                op.iter_inputs().for_each(|storage| live.insert(storage));
            }
        }
    }
}

/// Whether the first of `ops` copies into a register that another overwrites before it is read. C2
/// may copy any value into a barrier's temporary, and counting that as a use would merge unrelated
/// values in a phi.
fn is_dead_copy(ops: &[MicroOp]) -> bool {
    const MAX_DISTANCE: usize = 8;
    let [copy @ MicroOp { opcode: Opcode::Copy, .. }, following @ ..] = ops else { return false };
    let may_read = |later: &&MicroOp| {
        later.inputs.contains(&copy.output)
            || matches!(later.opcode, Opcode::UnknownUse | Opcode::Safepoint(_))
    };
    let mut unread = following.iter().take(MAX_DISTANCE).take_while(|later| !may_read(later));
    !copy.output.is_slot() && unread.any(|later| later.output == copy.output)
}
