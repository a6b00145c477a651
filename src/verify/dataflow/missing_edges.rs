//! Blocks whose incoming edge a stock log lacks: exception handlers, and most null checks' traps.
//!
//! Each such block has live-in oops: registers and slots that must hold references. The candidate
//! predecessors are the implicit checks and the calls that may throw.

use super::obligations::{find_type_mismatch, may_be_spilled_null};
use super::ssa::FrameState;
use super::{DataflowResult, NULL_PAGE_SIZE, ValueId};
use crate::analysis::cfg::{BlockIndex, BlockKind, EdgeKind};
use crate::ir;
use crate::model::{Compiler, EntryKind, OopMapEntry, ScopeDesc};
use crate::verify::ops::{
    AddressBase, InitialType, MemoryAccess, OpIndex, Opcode, SiteIndex, Storage, iter_op_indexes,
};
use crate::verify::type_set::TypeSet;

/// An instruction that may raise an implicit exception.
pub struct ImplicitCheck<'a> {
    pub op_index: OpIndex,
    pub state: Vec<ValueId>,
    pub scope: Option<&'a ScopeDesc>,
    /// No earlier instruction uses the same base.
    pub is_first_access: bool,
    /// Whether it already has a continuation. C1 emits two stubs for one range check's null check.
    pub has_continuation: bool,
}

/// A register or slot from which an unlinked block reads a reference.
pub struct LiveInOop {
    pub storage: Storage,
    /// Its oop map entry, if the block is a trap whose map lists it.
    pub entry: Option<OopMapEntry>,
}

pub struct UnlinkedBlock {
    pub block: BlockIndex,
    /// The site at which a trap ends.
    pub trap_site: Option<SiteIndex>,
    pub live_in_oops: Vec<LiveInOop>,
    /// Whether it is a trap, or C2 code that does not read an exception.
    pub may_follow_implicit_check: bool,
}

impl DataflowResult<'_> {
    /// Whether `site` is reachable only by missing edges. Such blocks precede the entry block in
    /// reverse postorder.
    pub fn is_behind_missing_edge(&self, site: SiteIndex) -> bool {
        let entry = self.lowered.cfg.entry.map(|entry| self.lowered.get_block_ops(entry).start);
        entry.is_none_or(|entry| self.lowered.sites[site].op_index < entry)
    }
}

pub fn iter_unlinked_blocks<'a>(
    dataflow: &'a DataflowResult,
) -> impl Iterator<Item = UnlinkedBlock> + 'a {
    let (lowered, cfg) = (dataflow.lowered, dataflow.lowered.cfg);
    let roots = cfg.iter_blocks_of_kind(&[BlockKind::Trap, BlockKind::Handler]);
    roots.map(move |block| {
        let first = lowered.get_block_ops(block).start;
        let next_site = lowered.find_next_site(first);
        let trap_site = (cfg.blocks[block].kind == BlockKind::Trap)
            .then(|| find_trap_site(dataflow, block).unwrap_or(next_site));
        let trap_site = trap_site.filter(|&site| site < lowered.sites.len());
        let state = dataflow.values.get_block_state(block);
        let live_in = |storage: Storage| {
            let value = state[storage.index()];
            let is_exception = storage
                == Storage::from_gpr(dataflow.lowered.method.get_registers().exception)
                && trap_site.is_none()
                && lowered.get_compiler() == Compiler::C2;
            let entry = trap_site.and_then(|site| {
                lowered.sites[site]
                    .oop_map_entries
                    .iter()
                    .find(|map_entry| dataflow.get_value_at(site, map_entry.0) == value)
            });
            let is_needed = dataflow.get_type_set(value).intersects(TypeSet::REFERENCE)
                && !is_exception
                && (entry.is_some() || !may_be_spilled_null(dataflow, value));
            is_needed.then(|| LiveInOop { storage, entry: entry.map(|map_entry| map_entry.1) })
        };
        let takes_exception = dataflow.liveness.block_live_in[block]
            .contains(Storage::from_gpr(dataflow.lowered.method.get_registers().exception));
        let may_follow_implicit_check =
            trap_site.is_some() || lowered.get_compiler() == Compiler::C2 && !takes_exception;
        UnlinkedBlock {
            block,
            trap_site,
            may_follow_implicit_check,
            live_in_oops: dataflow.liveness.block_live_in[block]
                .iter()
                .filter_map(live_in)
                .collect(),
        }
    })
}

/// `block`, and the next few blocks along the first non-exception edge of each.
pub fn iter_straight_line<'a>(
    dataflow: &'a DataflowResult,
    block: BlockIndex,
) -> impl Iterator<Item = BlockIndex> + 'a {
    const MAX_BLOCK_COUNT: usize = 8;
    let get_successor = |&block: &BlockIndex| {
        let mut edges = dataflow.lowered.cfg.blocks[block].edges.iter();
        edges.find(|edge| edge.kind != EdgeKind::Exception).map(|edge| edge.target)
    };
    std::iter::successors(Some(block), get_successor).take(MAX_BLOCK_COUNT)
}

/// The site at the end of the straight line that starts with `block`.
fn find_trap_site(dataflow: &DataflowResult, block: BlockIndex) -> Option<SiteIndex> {
    let lowered = dataflow.lowered;
    let end = lowered.get_block_ops(iter_straight_line(dataflow, block).last()?).end;
    lowered.find_next_site(end).index().checked_sub(1).map(SiteIndex::new)
}

/// The instructions that may be implicit checks, in address order.
pub fn find_implicit_checks<'a>(
    dataflow: &'a DataflowResult,
    unlinked_blocks: &[UnlinkedBlock],
) -> Vec<ImplicitCheck<'a>> {
    if !unlinked_blocks.iter().any(|unlinked| unlinked.may_follow_implicit_check) {
        return Vec::new();
    }
    let (lowered, values) = (dataflow.lowered, &dataflow.values);
    let (mut checks, mut is_accessed) = (Vec::new(), vec![false; values.definitions.len()]);
    let mut state = Vec::new();
    for &block in &lowered.cfg.reverse_postorder {
        state.clear();
        state.extend_from_slice(values.get_block_state(block));
        for index in iter_op_indexes(lowered.get_block_ops(block)) {
            let (instruction, base) = (lowered.get_instruction(index), values.inputs[index][0]);
            let may_fault = match lowered.ops[index].opcode {
                Opcode::Access(MemoryAccess { base: AddressBase::Thread, .. }) => false,
                Opcode::Access(access) => {
                    // Code checks klass pointers this way too, but not constant ones.
                    let defining_opcode =
                        values.get_defining_op(base).map(|op_index| lowered.ops[op_index].opcode);
                    let is_constant = matches!(
                        defining_opcode,
                        Some(Opcode::Define(InitialType::Metadata | InitialType::LargeConstant))
                    );
                    base != ValueId::ABSENT
                        && !is_constant
                        && access.offset.is_none_or(|offset| (0..NULL_PAGE_SIZE).contains(&offset))
                }
                _ => {
                    instruction.ops.iter().any(|op| op.opcode == ir::Opcode::Divide)
                        && lowered.get_compiler() == Compiler::C1
                }
            };
            let is_first_op =
                lowered.get_instruction_ops(lowered.ops[index].instruction_index).start == index;
            if may_fault && is_first_op {
                let is_first_access = !std::mem::replace(&mut is_accessed[base.index()], true)
                    && !dataflow.get_type_set(base).intersects(TypeSet::SCALAR);
                let has_continuation = lowered.method.find_continuation(instruction.pc).is_some();
                checks.push(ImplicitCheck {
                    op_index: index,
                    state: state.clone(),
                    scope: lowered.find_scope(index),
                    is_first_access,
                    has_continuation,
                });
            }
            values.apply_op(lowered, index, &mut state);
        }
    }
    checks.sort_by_key(|check| lowered.ops[check.op_index].instruction_index);
    checks
}

/// The sites from which an exception could reach `unlinked`.
pub fn iter_throwing_sites<'a>(
    dataflow: &'a DataflowResult,
    unlinked: &'a UnlinkedBlock,
) -> impl Iterator<Item = SiteIndex> + 'a {
    let lowered = dataflow.lowered;
    let is_c1 = lowered.get_compiler() == Compiler::C1;
    // C1 emits no handler that only throws or deoptimizes.
    let count = if is_c1 && unlinked.trap_site.is_some() { 0 } else { lowered.sites.len() };
    lowered.sites.indices().take(count).filter(move |&index| {
        let site = &lowered.sites[index];
        site.safepoint.is_some()
            && (is_c1 || site.call.is_some() && !site.is_deoptimization())
            && Some(index) != unlinked.trap_site
    })
}

impl UnlinkedBlock {
    /// The live-in oops whose values in `state` provably have the wrong type.
    pub fn iter_mismatches<'a>(
        &'a self,
        dataflow: &'a DataflowResult,
        state: &'a FrameState,
    ) -> impl Iterator<Item = &'a LiveInOop> {
        self.live_in_oops.iter().filter(|live_in| match live_in.entry {
            // The trap may still encode or decode it, so its width is not compared.
            Some(OopMapEntry { kind: EntryKind::Derived { .. }, .. }) | None => dataflow
                .get_type_set(state[live_in.storage.index()])
                .intersects(TypeSet::NON_POINTER),
            Some(entry) => {
                let types = dataflow.get_type_set(state[live_in.storage.index()]);
                find_type_mismatch(dataflow.lowered, types, live_in.storage, entry.kind).is_some()
            }
        })
    }

    /// The live-in oops that the oop map at `site` omits. C2's handlers get the exception in a register.
    pub fn iter_omitted_oops<'a>(
        &'a self,
        dataflow: &'a DataflowResult,
        site: SiteIndex,
    ) -> impl Iterator<Item = &'a LiveInOop> {
        let is_c2 = dataflow.lowered.get_compiler() == Compiler::C2;
        self.live_in_oops.iter().filter(move |live_in| {
            let is_constant = dataflow.get_value_at(site, live_in.storage) == ValueId::ZERO;
            let is_exception = is_c2
                && live_in.storage
                    == Storage::from_gpr(dataflow.lowered.method.get_registers().exception);
            dataflow.lowered.sites[site].find_map_entry(live_in.storage).is_none()
                && !is_constant
                && !is_exception
        })
    }

    pub fn find_scope<'a>(&self, dataflow: &'a DataflowResult) -> Option<&'a ScopeDesc> {
        let lowered = dataflow.lowered;
        match self.trap_site {
            Some(site) => lowered.method.find_scope(lowered.sites[site].pc),
            None => {
                let first = lowered.cfg.blocks[self.block].instructions.start;
                let start = lowered.code.instructions[first].pc;
                Some(&lowered.method.find_next_pc_desc(start + 1)?.scope)
            }
        }
    }
}
