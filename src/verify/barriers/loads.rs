//! The barriers of reference loads.

use super::context::{BarrierContext, BarrierStatus, ReferenceAccess};
use super::gc_state::GcState;
use super::paths::{Direction, Visit};
use super::values::iter_pointer_sources;
use crate::runtime::Routine;
use crate::verify::dataflow::ValueId;
use crate::verify::ops::{OpIndex, Opcode, UseKind, iter_op_indexes};
use crate::verify::proof::{Detail, MemoryType};

pub struct LoadChecker<'a> {
    context: &'a BarrierContext<'a>,
    /// For each value, whether the program depends on its address. A null test does not, nor does a
    /// barrier.
    is_used: Vec<bool>,
    /// Like `is_used`, without the uses for which Shenandoah's old copy of an object serves.
    needs_current_copy: Vec<bool>,
    /// For each value, whether it flows into Shenandoah's load reference barrier.
    is_resolved: Vec<bool>,
}

impl<'a> LoadChecker<'a> {
    pub fn new(context: &'a BarrierContext<'a>) -> LoadChecker<'a> {
        let (lowered, values) = (context.dataflow.lowered, &context.dataflow.values);
        let [mut used, mut used_mutably, mut resolved] = [const { Vec::new() }; 3];
        for op_index in lowered.ops.indices().filter(|&op_index| context.is_reachable(op_index)) {
            if is_program_use(context, op_index) {
                used.extend(values.inputs[op_index]);
                if !accepts_old_copy(context, op_index) {
                    used_mutably.extend(values.inputs[op_index]);
                }
            }
            // The second argument is the field's address.
            if let Some((Routine::Identity, value)) = context.match_runtime_argument(op_index)
                && iter_op_indexes(
                    lowered.get_instruction_ops(lowered.ops[op_index].instruction_index),
                )
                .find(|&other| context.match_runtime_argument(other).is_some())
                    == Some(op_index)
            {
                resolved.push(value);
            }
        }
        let [is_used, needs_current_copy, is_resolved] =
            [used, used_mutably, resolved].map(|values| mark_sources(context, values));
        LoadChecker { context, is_used, needs_current_copy, is_resolved }
    }

    /// Checks ZGC's barrier, which directly follows `load`.
    pub fn check_z_barrier(&self, load: &ReferenceAccess) -> BarrierStatus {
        let context = self.context;
        if !self.is_used[load.value.index()] {
            return BarrierStatus::Redundant;
        }
        let status = context.find_barrier(load, Direction::Forward, |op_index| {
            match context.match_access(op_index) {
                _ if context.passes_object(op_index, Routine::Reload, load) => Visit::Match,
                // The slow path loads the field again.
                Some(later) if !context.may_be_same_field(&later, load) => Visit::Prune,
                _ => Visit::Continue,
            }
        });
        status.or_else(|| {
            context.check_domination(load, |earlier| context.may_be_same_field(earlier, load))
        })
    }

    /// Checks Shenandoah's barrier. C2 may place it anywhere between `load` and the first use.
    pub fn check_load_reference_barrier(&self, load: &ReferenceAccess) -> BarrierStatus {
        let context = self.context;
        if self.is_resolved[load.value.index()] {
            return BarrierStatus::Present;
        }
        // C2 unswitches a loop without a safepoint on the collector's phase.
        if !self.needs_current_copy[load.value.index()]
            || context.get_gc_state(load.op_index) == GcState::Idle
        {
            return BarrierStatus::Redundant;
        }
        // An unnamed call may be the barrier.
        let status = context.find_barrier(load, Direction::Forward, |_| Visit::Continue);
        status.or_else(|| {
            context.check_domination(load, |earlier| context.may_be_same_field(earlier, load))
        })
    }
}

fn is_program_use(context: &BarrierContext, op_index: OpIndex) -> bool {
    use Routine::{Identity, Reload, SatbBarrier};
    let lowered = context.dataflow.lowered;
    match lowered.ops[op_index].opcode {
        Opcode::Access(_) | Opcode::Use(UseKind::Result(_) | UseKind::Scope(_)) => true,
        // A null test may compare with the heap base register.
        Opcode::Use(UseKind::Compare) => {
            !context.dataflow.values.inputs[op_index].iter().any(|input| input.is_sentinel())
                || lowered.get_instruction(op_index).get_immediate().is_some()
        }
        // A barrier stores to its queue, not to an object.
        Opcode::Use(UseKind::Store(_)) => context.match_access(op_index - 1).is_some(),
        Opcode::Use(UseKind::Argument(_)) => {
            lowered.get_instruction(op_index).is_call()
                && !matches!(
                    context.match_runtime_argument(op_index),
                    Some((Identity | Reload | SatbBarrier, _))
                )
        }
        _ => false,
    }
}

/// Whether the use at `op_index` may be deoptimization, or a read of a klass or an array's length.
fn accepts_old_copy(context: &BarrierContext, op_index: OpIndex) -> bool {
    let lowered = context.dataflow.lowered;
    let length_offset = lowered.layout.headers.map(|headers| headers.get_size() as i32);
    match (lowered.ops[op_index].opcode, &context.dataflow.solution.accesses[op_index]) {
        (Opcode::Access(operand), Some(access)) if !operand.is_write => match access.memory_type {
            MemoryType::HeapReference(_) => false,
            MemoryType::Scalar(Detail::Any) => {
                access.holder.is_none_or(|holder| holder.get_element().is_some())
                    && access.object_offset == length_offset
            }
            _ => true,
        },
        (opcode, _) => matches!(opcode, Opcode::Use(UseKind::Scope(_))),
    }
}

/// For each value, whether one of `worklist` may get its object from it.
fn mark_sources(context: &BarrierContext, mut worklist: Vec<ValueId>) -> Vec<bool> {
    let mut is_marked = vec![false; context.dataflow.values.definitions.len()];
    while let Some(value) = worklist.pop() {
        if !std::mem::replace(&mut is_marked[value.index()], true) {
            worklist.extend(iter_pointer_sources(context.dataflow, value));
        }
    }
    is_marked
}
