//! Classifies a method's micro-ops as reference accesses, allocations and barrier calls.

use super::gc_state::{GcState, compute_gc_states};
use super::paths::{Direction, PathResult, PathSearch, Visit, is_safepoint};
use super::values::AliasSets;
use crate::analysis::calls::Callee;
use crate::analysis::cfg::BlockIndex;
use crate::model::Compiler;
use crate::runtime::Routine;
use crate::verify::dataflow::{DataflowResult, ValueId};
use crate::verify::ops::{OpIndex, Opcode, UseKind};
use crate::verify::proof::{MemoryType, ProcessFacts};
use crate::verify::type_set::TypeSet;
use oxc_index::IndexVec;
use std::cell::OnceCell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierStatus {
    Present,
    /// The collector does not need it at this access.
    Redundant,
    Missing,
    /// The compiler may have had a reason to omit it that the code does not show.
    Unknown,
}

/// A load or store of a field or element that holds, or may hold, a reference.
#[derive(Clone, Copy, Debug)]
pub struct ReferenceAccess {
    /// The index of the [`Opcode::Access`].
    pub op_index: OpIndex,
    pub is_store: bool,
    /// A pointer to or into the object.
    pub base: ValueId,
    /// The offset in the object, if it is constant.
    pub offset: Option<i32>,
    /// The loaded or stored value. A stored immediate is [`ValueId::ABSENT`].
    pub value: ValueId,
    pub stores_null: bool,
    /// False if the input does not type it, and nothing suggests that it is a reference.
    pub is_reference: bool,
    /// Whether it is proved to be a plain access to one reference in the heap.
    pub is_certain: bool,
}

pub fn iter_accesses(dataflow: &DataflowResult) -> impl Iterator<Item = ReferenceAccess> {
    dataflow
        .lowered
        .ops
        .indices()
        .filter_map(|op_index| match_access(dataflow, op_index))
        .filter(|access| access.is_reference)
}

pub fn match_access(dataflow: &DataflowResult, op_index: OpIndex) -> Option<ReferenceAccess> {
    let (lowered, values) = (dataflow.lowered, &dataflow.values);
    let Opcode::Access(_) = lowered.ops[op_index].opcode else { return None };
    let access = dataflow.solution.accesses[op_index].as_ref()?;
    let (is_store, value) = match lowered.ops.get(op_index + 1)?.opcode {
        Opcode::Load(_) => (false, values.outputs[op_index + 1]),
        Opcode::Use(UseKind::Store(_)) => (true, values.inputs[op_index + 1][0]),
        _ => return None,
    };
    let has_types = |value: ValueId, types| dataflow.get_type_set(value).intersects(types);
    let base = values.inputs[op_index].into_iter().find(|&it| has_types(it, TypeSet::POINTER))?;
    let is_typed = match access.memory_type {
        MemoryType::HeapReference(_) => true,
        // Without field layouts, a store of a reference into an object is still a reference store.
        MemoryType::Unknown(_) => access.stores_reference,
        MemoryType::PackedReferences => false,
        _ => return None,
    };
    Some(ReferenceAccess {
        op_index,
        is_store,
        base,
        offset: access.object_offset,
        value,
        is_reference: has_types(value, TypeSet::REFERENCE)
            || !matches!(access.memory_type, MemoryType::Unknown(_)),
        stores_null: access.stores_null,
        // An atomic update has its own barrier sequence in each collector.
        is_certain: is_typed
            && access.holder.is_some()
            && !lowered.get_instruction(op_index).is_atomic,
    })
}

pub struct BarrierContext<'a> {
    pub dataflow: &'a DataflowResult<'a>,
    pub facts: &'a ProcessFacts<'a>,
    pub aliases: AliasSets,
    search: PathSearch<'a>,
    gc_states: OnceCell<IndexVec<BlockIndex, Option<GcState>>>,
    /// A pointer to each object that the method allocates.
    allocations: Vec<ValueId>,
}

impl<'a> BarrierContext<'a> {
    pub fn new(
        dataflow: &'a DataflowResult<'a>,
        facts: &'a ProcessFacts<'a>,
    ) -> BarrierContext<'a> {
        let op_indexes = dataflow.lowered.ops.indices();
        BarrierContext {
            dataflow,
            facts,
            aliases: AliasSets::compute(dataflow),
            search: PathSearch::new(dataflow.lowered),
            gc_states: OnceCell::new(),
            allocations: op_indexes.filter_map(|index| match_allocation(dataflow, index)).collect(),
        }
    }

    pub fn is_c2(&self) -> bool {
        self.dataflow.lowered.get_compiler() == Compiler::C2
    }

    /// Whether a known path leads from an entry to the micro-op at `op_index`.
    pub fn is_reachable(&self, op_index: OpIndex) -> bool {
        self.search.is_reachable(self.dataflow.lowered.get_block_index(op_index))
    }

    pub fn match_access(&self, op_index: OpIndex) -> Option<ReferenceAccess> {
        match_access(self.dataflow, op_index)
    }

    pub fn may_be_same_field(&self, left: &ReferenceAccess, right: &ReferenceAccess) -> bool {
        self.aliases.may_alias(left.base, right.base)
            && left.offset.zip(right.offset).is_none_or(|(left, right)| left == right)
    }

    /// The routine and the value, if the micro-op at `op_index` passes an argument to the runtime.
    pub fn match_runtime_argument(&self, op_index: OpIndex) -> Option<(Routine, ValueId)> {
        let lowered = self.dataflow.lowered;
        let Opcode::Use(UseKind::Argument(_)) = lowered.ops[op_index].opcode else { return None };
        let Callee::Runtime(contract) = lowered.find_call_site(op_index)?.callee else {
            return None;
        };
        Some((contract.routine, self.dataflow.values.inputs[op_index][0]))
    }

    /// Whether the micro-op at `op_index` passes a pointer into the object of `access` to `routine`.
    pub fn passes_object(
        &self,
        op_index: OpIndex,
        routine: Routine,
        access: &ReferenceAccess,
    ) -> bool {
        self.match_runtime_argument(op_index).is_some_and(|(callee, value)| {
            callee == routine && self.aliases.may_alias(value, access.base)
        })
    }

    /// Whether the micro-op at `op_index` calls an unnamed routine, which may be any barrier.
    pub fn is_unknown_call(&self, op_index: OpIndex) -> bool {
        let lowered = self.dataflow.lowered;
        lowered.ops[op_index].opcode == Opcode::UnknownUse
            && lowered.get_instruction(op_index).is_call()
            && lowered
                .find_call_site(op_index)
                .is_some_and(|call| matches!(call.callee, Callee::Unknown(_)))
    }

    /// What the code has last learned of the collector's phase at the micro-op at `op_index`.
    pub fn get_gc_state(&self, op_index: OpIndex) -> GcState {
        let (lowered, block) =
            (self.dataflow.lowered, self.dataflow.lowered.get_block_index(op_index));
        let earlier_ops = lowered.get_block_ops(block).start..op_index;
        let state = self.gc_states.get_or_init(|| compute_gc_states(self.dataflow))[block];
        state.map_or(GcState::Untested, |state| state.apply_ops(lowered, earlier_ops))
    }

    /// Searches the paths from `access` that have no safepoint for a barrier that `visit` matches.
    pub fn find_barrier(
        &self,
        access: &ReferenceAccess,
        direction: Direction,
        visit: impl Fn(OpIndex) -> Visit,
    ) -> BarrierStatus {
        let passes_unknown_call = std::cell::Cell::new(false);
        let result = self.search.find_path(access.op_index, direction, |op_index| {
            passes_unknown_call.update(|passes| passes || self.is_unknown_call(op_index));
            if is_safepoint(self.dataflow.lowered, op_index) {
                Visit::Prune
            } else {
                visit(op_index)
            }
        });
        match result {
            PathResult::Found => BarrierStatus::Present,
            PathResult::NotFound { .. } if !passes_unknown_call.get() => BarrierStatus::Missing,
            _ => BarrierStatus::Unknown,
        }
    }

    /// Whether some path to `access` may pass an earlier access that satisfies `is_match`.
    pub fn may_follow_access(
        &self,
        access: &ReferenceAccess,
        is_match: impl Fn(&ReferenceAccess) -> bool,
    ) -> bool {
        let result = self.search.find_path(access.op_index, Direction::Backward, |op_index| {
            match self.match_access(op_index) {
                Some(earlier) if is_match(&earlier) => Visit::Match,
                _ => Visit::Continue,
            }
        });
        !matches!(result, PathResult::NotFound { .. })
    }

    pub fn may_be_allocated_here(&self, object: ValueId) -> bool {
        self.allocations.iter().any(|&allocation| self.aliases.may_alias(allocation, object))
    }

    /// `Redundant` if every path to `access` has, since its last safepoint, allocated the object or
    /// made an access that satisfies `is_dominator`.
    pub fn check_domination(
        &self,
        access: &ReferenceAccess,
        is_dominator: impl Fn(&ReferenceAccess) -> bool,
    ) -> BarrierStatus {
        let result = self.search.find_path(access.op_index, Direction::Backward, |op_index| {
            let allocation = match_allocation(self.dataflow, op_index);
            if allocation.is_some_and(|object| self.aliases.may_alias(object, access.base))
                || self.match_access(op_index).is_some_and(|earlier| is_dominator(&earlier))
            {
                return Visit::Prune;
            }
            if is_safepoint(self.dataflow.lowered, op_index) {
                Visit::Match
            } else {
                Visit::Continue
            }
        });
        match result {
            PathResult::NotFound { reaches_entry: false } => BarrierStatus::Redundant,
            PathResult::NotFound { .. } | PathResult::Found => BarrierStatus::Missing,
            PathResult::LimitExceeded => BarrierStatus::Unknown,
        }
    }
}

impl BarrierStatus {
    /// This status, unless the barrier is not found and `find_reason` shows why it may be absent.
    pub fn or_else(self, find_reason: impl FnOnce() -> BarrierStatus) -> BarrierStatus {
        match self {
            BarrierStatus::Present | BarrierStatus::Redundant => self,
            _ => match find_reason() {
                BarrierStatus::Missing => self,
                status => status,
            },
        }
    }
}

/// The new object, if the micro-op at `op_index` takes it from the TLAB or from the runtime.
fn match_allocation(dataflow: &DataflowResult, op_index: OpIndex) -> Option<ValueId> {
    use Routine::*;
    let lowered = dataflow.lowered;
    let is_allocation = match lowered.ops[op_index].opcode {
        Opcode::Load(_) => dataflow.solution.output_types[op_index].contains(TypeSet::UNPUBLISHED),
        Opcode::Define(_) if lowered.get_instruction(op_index).is_call() => {
            let callee = &lowered.find_call_site(op_index)?.callee;
            matches!(callee, Callee::Runtime(contract) if matches!(contract.routine, NewInstance | NewArray))
        }
        _ => false,
    };
    is_allocation.then(|| dataflow.values.outputs[op_index])
}
