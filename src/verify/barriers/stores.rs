//! The barriers of reference stores.

use super::context::{BarrierContext, BarrierStatus, ReferenceAccess};
use super::gc_state::GcState;
use super::paths::{Direction, Visit};
use super::values::{collect_defining_ops, match_table_index};
use crate::runtime::Routine;
use crate::verify::dataflow::ValueId;
use crate::verify::ops::{OpIndex, Opcode, UseKind};

/// Checks the post-barrier of `store`. G1's `is_filtered`: it skips a store within one region.
pub fn check_card_mark(
    context: &BarrierContext,
    store: &ReferenceAccess,
    is_filtered: bool,
) -> BarrierStatus {
    if store.stores_null {
        return BarrierStatus::Redundant;
    }
    let visit = |op_index| {
        if marks_card(context, op_index, store.base)
            || context.passes_object(op_index, Routine::CardBarrier, store)
        {
            return Visit::Match;
        }
        // A filter depends on the stored value, so the barrier of a later store does not cover this one.
        let is_later_store = |later: ReferenceAccess| {
            later.is_store
                && later.is_reference
                && !later.stores_null
                && context.aliases.may_alias(later.base, store.base)
        };
        match is_filtered && context.match_access(op_index).is_some_and(is_later_store) {
            true => Visit::Prune,
            false => Visit::Continue,
        }
    };
    let status = context.find_barrier(store, Direction::Forward, visit);
    status
        .or_else(|| match is_filtered {
            // The compilers fold the filter if an object refers to itself.
            true if context.aliases.may_alias(store.value, store.base) => BarrierStatus::Unknown,
            // C2 does not order a store and its card mark, since only a safepoint reads the card.
            false if context.is_c2() => context.find_barrier(store, Direction::Backward, visit),
            _ => BarrierStatus::Missing,
        })
        .or_else(|| context.check_domination(store, |_| false))
}

/// Whether the micro-op at `op_index` stores a byte to the card of `object`.
fn marks_card(context: &BarrierContext, op_index: OpIndex, object: ValueId) -> bool {
    let dataflow = context.dataflow;
    let Opcode::Access(access) = dataflow.lowered.ops[op_index].opcode else { return false };
    let address = dataflow.values.inputs[op_index].into_iter();
    let mut pointers = address
        .flat_map(|value| collect_defining_ops(dataflow, value))
        .filter_map(|source| match_table_index(dataflow, source));
    access.is_write
        && access.size == 1
        && pointers.any(|pointer| context.aliases.may_alias(pointer, object))
}

/// Checks that `store` follows a test of the collector's phase whose slow path enqueues the field's
/// old value.
pub fn check_satb_barrier(context: &BarrierContext, store: &ReferenceAccess) -> BarrierStatus {
    let status = context.find_barrier(store, Direction::Backward, |op_index| {
        let enqueues = match context.match_runtime_argument(op_index) {
            Some((Routine::SatbBarrier, value)) => may_be_old_value(context, store, value),
            _ => context.is_unknown_call(op_index),
        };
        match context.match_access(op_index) {
            _ if enqueues && context.get_gc_state(op_index) == GcState::Active => Visit::Match,
            Some(earlier) if earlier.is_store && context.may_be_same_field(&earlier, store) => {
                Visit::Prune
            }
            _ => Visit::Continue,
        }
    });
    status.or_else(|| check_store_domination(context, store)).or_else(|| {
        if context.get_gc_state(store.op_index) == GcState::Idle {
            BarrierStatus::Redundant
        } else if context.is_c2()
            && (may_overwrite_null(context, store) || may_clear_referent(context, store))
        {
            BarrierStatus::Unknown
        } else {
            BarrierStatus::Missing
        }
    })
}

/// Whether `value` may be what `store` overwrites. C2 reuses the value of any earlier access to the
/// field, and a constant that was stored there.
fn may_be_old_value(context: &BarrierContext, store: &ReferenceAccess, value: ValueId) -> bool {
    context.may_follow_access(store, |earlier| {
        context.may_be_same_field(earlier, store)
            && (earlier.value == ValueId::ABSENT || context.aliases.may_alias(earlier.value, value))
    })
}

/// Whether C2 may know that the field is null, in which case it folds the barrier.
fn may_overwrite_null(context: &BarrierContext, store: &ReferenceAccess) -> bool {
    let (lowered, values) = (context.dataflow.lowered, &context.dataflow.values);
    let is_null_tested = |value: ValueId| {
        lowered.ops.iter().zip(&values.inputs).any(|(op, inputs)| {
            op.opcode == Opcode::Use(UseKind::NullTest)
                && context.aliases.may_alias(inputs[0], value)
        })
    };
    context.may_be_allocated_here(store.base)
        || context.may_follow_access(store, |earlier| {
            earlier.op_index != store.op_index
                && context.may_be_same_field(earlier, store)
                && context.get_gc_state(earlier.op_index) != GcState::Active
                && (earlier.stores_null || is_null_tested(earlier.value))
        })
}

/// The intrinsics of `Reference.clear` must not keep the referent alive.
fn may_clear_referent(context: &BarrierContext, store: &ReferenceAccess) -> bool {
    let classes = &context.facts.classes;
    let holder =
        context.dataflow.solution.accesses[store.op_index].and_then(|access| access.holder);
    store.stores_null
        && holder.is_none_or(|holder| {
            classes.is_subtype(holder, classes.resolve_name("java.lang.ref.Reference"))
        })
}

/// Checks generational ZGC's barrier, which directly precedes `store`.
pub fn check_z_barrier(context: &BarrierContext, store: &ReferenceAccess) -> BarrierStatus {
    let status = context.find_barrier(store, Direction::Backward, |op_index| {
        match context.match_access(op_index) {
            _ if context.passes_object(op_index, Routine::StoreBarrier, store) => Visit::Match,
            Some(earlier) if earlier.is_store => Visit::Prune,
            _ => Visit::Continue,
        }
    });
    status.or_else(|| check_store_domination(context, store))
}

/// Only the first store to a field since a safepoint overwrites a value that the collector needs.
fn check_store_domination(context: &BarrierContext, store: &ReferenceAccess) -> BarrierStatus {
    context.check_domination(store, |earlier| {
        earlier.is_store && context.may_be_same_field(earlier, store)
    })
}
