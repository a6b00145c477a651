//! Finds the nearest use of a value that an oop map omits, which turns the omission into a finding.

use super::{DataflowResult, ValueId, origins::collect_def_chain};
use crate::analysis::cfg::{BlockIndex, EdgeKind};
use crate::ir::{self, Condition, ControlFlow, InstructionIndex};
use crate::verify::ops::{OpIndex, Opcode, SiteIndex, Storage, UseKind, iter_op_indexes};
use crate::verify::taint::{LISTED, PASSED, Taint};
use crate::verify::type_set::TypeSet;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// The number of micro-ops that the searches of one method may visit.
pub const SEARCH_BUDGET: usize = 20_000_000;

/// A use that depends on an address which a collection has invalidated.
#[derive(Clone, Debug)]
pub struct StaleUse {
    pub op_index: OpIndex,
    /// Where the value is by then.
    pub storage: Storage,
    /// Completes "the stale value is …".
    pub verb: &'static str,
    /// Whether it is used as a pointer, rather than as an integer made from one.
    pub as_pointer: bool,
    /// The blocks that lead there from the safepoint's own.
    pub block_path: Vec<BlockIndex>,
}

/// A register or slot that holds a stale value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaintedStorage {
    pub storage: Storage,
    pub taint: Taint,
    /// It was written since the last safepoint and has not been read. Compilers emit no dead
    /// copies, so if a call or return comes next, it is an argument or the result.
    pub is_unread_copy: bool,
}

/// The rest of a block, to be searched with one tainted storage.
#[derive(Clone, Copy)]
struct PathSegment {
    block: BlockIndex,
    first_op_index: OpIndex,
    tainted: TaintedStorage,
    /// The index of the segment that leads here.
    parent: Option<usize>,
}

struct StaleUseSearch<'a> {
    dataflow: &'a DataflowResult<'a>,
    /// The site and the storage at which the value became stale.
    omission: (SiteIndex, Storage),
    segments: Vec<PathSegment>,
    visited: FxHashSet<(BlockIndex, TaintedStorage)>,
    /// The best use so far, with its rank and the index of its segment.
    best: Option<(UseRank, usize, StaleUse)>,
}

/// How well a use explains a finding, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UseRank {
    AsInteger,
    InMap,
    AsPointer,
}

impl DataflowResult<'_> {
    /// Searches breadth-first from the site, and subtracts from `budget` one unit per micro-op.
    pub fn find_stale_use(
        &self,
        site_index: SiteIndex,
        storage: Storage,
        taint: Taint,
        budget: &mut usize,
    ) -> Option<StaleUse> {
        let op_index = self.lowered.sites[site_index].op_index;
        let first = PathSegment {
            block: self.lowered.get_block_index(op_index),
            first_op_index: op_index + 1,
            tainted: TaintedStorage { storage, taint, is_unread_copy: false },
            parent: None,
        };
        let mut search = StaleUseSearch {
            dataflow: self,
            omission: (site_index, storage),
            segments: vec![first],
            visited: FxHashSet::default(),
            best: None,
        };
        let mut next = 0;
        while let Some(&segment) = search.segments.get(next)
            && *budget > 0
            && !matches!(search.best, Some((UseRank::AsPointer, ..)))
        {
            let end = self.lowered.get_block_ops(segment.block).end;
            *budget = budget.saturating_sub(end.index() + 1 - segment.first_op_index.index());
            search.search_segment(next);
            next += 1;
        }
        let (_, last, mut stale_use) = search.best?;
        let chain = std::iter::successors(Some(last), |&index| search.segments[index].parent);
        stale_use.block_path = chain.map(|index| search.segments[index].block).collect();
        stale_use.block_path.reverse();
        Some(stale_use)
    }

    /// Whether the micro-op at `op_index` is a comparison that a move cannot change: of the value
    /// that became stale in `storage` at the site with null, or with another that is as old.
    pub fn may_compare(
        &self,
        (site_index, storage): (SiteIndex, Storage),
        op_index: OpIndex,
    ) -> bool {
        let (lowered, inputs) = (self.lowered, self.values.inputs[op_index]);
        let is_equally_stale = |other: Storage| {
            let old = self.get_value_at(site_index, other);
            let is_compared =
                |&input| collect_def_chain(self, input, TypeSet::POINTER).contains(&old);
            other != storage
                && lowered.sites[site_index].find_map_entry(other).is_none()
                && inputs.iter().any(is_compared)
        };
        lowered.method.get_rules().compares_unrelocated_references
            && (self.is_null_test(op_index)
                || lowered.ops[op_index].opcode == Opcode::Use(UseKind::Compare)
                    && self.liveness.site_live_out[site_index].iter().any(is_equally_stale))
    }

    fn is_null_test(&self, op_index: OpIndex) -> bool {
        match self.lowered.ops[op_index].opcode {
            Opcode::Use(UseKind::NullTest) => true,
            Opcode::Use(UseKind::Compare) => self.values.inputs[op_index].contains(&ValueId::ZERO),
            _ => false,
        }
    }

    /// Whether the call or return at `op_index`, whose signature is unknown, may read `storage`.
    fn may_read(&self, op_index: OpIndex, storage: Storage) -> bool {
        let (lowered, abi) = (self.lowered, self.lowered.method.abi);
        let is_in = |registers: &[_]| registers.iter().any(|&it| Storage::from_gpr(it) == storage);
        let is_java_argument = is_in(abi.get_java_convention().integer_registers);
        if lowered.get_instruction(op_index).flow == ControlFlow::Return {
            return storage == Storage::from_gpr(abi.get_registers().result)
                || lowered.method.entries.has_value_convention && is_java_argument;
        }
        let ops =
            &lowered.ops[lowered.get_instruction_ops(lowered.ops[op_index].instruction_index)];
        let site_index = ops.iter().find_map(|op| match op.opcode {
            Opcode::Safepoint(site_index) => Some(site_index),
            _ => None,
        });
        match site_index {
            Some(site_index) => {
                (is_java_argument || storage.is_slot())
                    && !self.liveness.site_live_out[site_index].contains(storage)
            }
            None => is_in(abi.get_native_convention().integer_registers),
        }
    }
}

impl StaleUseSearch<'_> {
    fn search_segment(&mut self, segment_index: usize) {
        let lowered = self.dataflow.lowered;
        let PathSegment { block, first_op_index, tainted, .. } = self.segments[segment_index];
        let mut all_tainted = SmallVec::<TaintedStorage, 4>::from([tainted]);
        let last_ops =
            lowered.get_instruction_ops(lowered.cfg.blocks[block].instructions.get_last());
        for op_index in iter_op_indexes(first_op_index..last_ops.end + 1) {
            if op_index == last_ops.start || op_index == last_ops.end {
                self.follow_edges(segment_index, op_index, &all_tainted);
            }
            if op_index == last_ops.end || all_tainted.is_empty() {
                break;
            }
            self.apply_op(segment_index, op_index, &mut all_tainted);
        }
    }

    /// Adds a segment for each edge that leaves before the micro-op at `op_index`.
    fn follow_edges(
        &mut self,
        segment_index: usize,
        op_index: OpIndex,
        all_tainted: &[TaintedStorage],
    ) {
        let (lowered, block) = (self.dataflow.lowered, self.segments[segment_index].block);
        let last = lowered.cfg.blocks[block].instructions.get_last();
        let edges = lowered.cfg.blocks[block].edges.iter();
        for edge in edges.filter(|&&edge| lowered.get_exit_op_index(block, edge) == op_index) {
            let live_in = &self.dataflow.liveness.block_live_in[edge.target];
            for &tainted in all_tainted {
                if (tainted.is_unread_copy || live_in.contains(tainted.storage))
                    && !self.is_null_if(&tainted, last, edge.kind == EdgeKind::Jump)
                    && self.visited.insert((edge.target, tainted))
                {
                    self.segments.push(PathSegment {
                        block: edge.target,
                        first_op_index: lowered.get_block_ops(edge.target).start,
                        tainted,
                        parent: Some(segment_index),
                    });
                }
            }
        }
    }

    fn apply_op(
        &mut self,
        segment_index: usize,
        op_index: OpIndex,
        all_tainted: &mut SmallVec<TaintedStorage, 4>,
    ) {
        let (dataflow, mut output) = (self.dataflow, None);
        let op = &dataflow.lowered.ops[op_index];
        for tainted in all_tainted.iter_mut() {
            let (verb, result) = tainted.apply_op(dataflow, op_index);
            let is_null = op.opcode == Opcode::Select
                && self.is_null_if(tainted, op.instruction_index, tainted.storage != op.output);
            output = output.or(result.filter(|_| !is_null));
            let is_allowed =
                || tainted.taint.is_pointer && dataflow.may_compare(self.omission, op_index);
            if let Some(verb) = verb.filter(|_| !is_allowed()) {
                self.record_use(segment_index, op_index, verb, tainted);
            }
        }
        all_tainted.retain(|tainted| match op.opcode {
            Opcode::Clobber(registers) => !tainted.storage.is_in_mask(registers.get_mask()),
            _ => tainted.storage != op.output,
        });
        all_tainted.extend(output);
    }

    /// Whether the tainted value is null when the condition of the instruction at `index` `holds`,
    /// or does not. LLVM then uses the old register for the constant.
    fn is_null_if(&self, tainted: &TaintedStorage, index: InstructionIndex, holds: bool) -> bool {
        let (dataflow, lowered) = (self.dataflow, self.dataflow.lowered);
        let instructions = &lowered.code.instructions;
        let is_zero = if holds { Condition::Equal } else { Condition::NotEqual };
        let has_condition = instructions[index].get_branch_condition() == Some(is_zero)
            || instructions[index].match_op(ir::Opcode::Select(is_zero)).is_some();
        if !lowered.method.get_rules().compares_unrelocated_references || !has_condition {
            return false;
        }
        let block = lowered.cfg.blocks[lowered.cfg.get_block_index(index)].instructions;
        let test = block.iter().rfind(|&other| other < index && instructions[other].writes_flags);
        let stale_value = dataflow.get_value_at(self.omission.0, self.omission.1);
        test.into_iter().flat_map(|test| iter_op_indexes(lowered.get_instruction_ops(test))).any(
            |op_index| {
                dataflow.is_null_test(op_index)
                    && (lowered.ops[op_index].inputs.contains(&tainted.storage)
                        || dataflow.values.inputs[op_index].contains(&stale_value))
            },
        )
    }

    fn record_use(
        &mut self,
        segment_index: usize,
        op_index: OpIndex,
        verb: &'static str,
        &TaintedStorage { storage, taint, .. }: &TaintedStorage,
    ) {
        let rank = match verb {
            LISTED => UseRank::InMap,
            _ if taint.is_pointer => UseRank::AsPointer,
            _ => UseRank::AsInteger,
        };
        if self.best.as_ref().is_none_or(|best| best.0 < rank) {
            let as_pointer = rank != UseRank::AsInteger;
            let stale_use =
                StaleUse { op_index, storage, verb, as_pointer, block_path: Vec::new() };
            self.best = Some((rank, segment_index, stale_use));
        }
    }
}

impl TaintedStorage {
    /// The stale use that the micro-op at `op_index` makes of this storage, and the output that it
    /// taints.
    pub fn apply_op(
        &mut self,
        dataflow: &DataflowResult,
        op_index: OpIndex,
    ) -> (Option<&'static str>, Option<TaintedStorage>) {
        let lowered = dataflow.lowered;
        let op = &lowered.ops[op_index];
        match op.opcode {
            Opcode::Safepoint(site_index) => {
                self.is_unread_copy = false;
                let entry = lowered.sites[site_index].find_map_entry(self.storage);
                (entry.map(|_| LISTED), None)
            }
            Opcode::UnknownUse => {
                let is_read = self.is_unread_copy
                    && self.taint.is_pointer
                    && dataflow.may_read(op_index, self.storage);
                (is_read.then_some(PASSED), None)
            }
            opcode if op.inputs.contains(&self.storage) => {
                let is_unread_copy = opcode != Opcode::Save || self.is_unread_copy;
                self.is_unread_copy &= opcode == Opcode::Save;
                let taint = self.taint.propagate_through(opcode, lowered.layout);
                let output = taint.filter(|_| op.output != Storage::NONE);
                let output = output.map(|taint| TaintedStorage {
                    storage: op.output,
                    taint,
                    is_unread_copy,
                });
                (self.taint.describe_stale_use(opcode), output)
            }
            _ => (None, None),
        }
    }
}
