//! Determines which barriers a method's collector needs.

use super::context::{BarrierContext, ReferenceAccess};
use crate::analysis::calls::Callee;
use crate::analysis::vm_inference::CardTable;
use crate::ir;
use crate::model::{Collector, Method, VmFacts};
use crate::runtime::Routine;
use crate::verify::dataflow::ValueId;
use crate::verify::lowered_method::LoweredMethod;
use crate::verify::ops::{OpIndex, Opcode};
use std::ops::RangeInclusive;

/// The base-2 logarithms of G1's region sizes.
const REGION_SHIFTS: RangeInclusive<u8> = 20..=29;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// Before a store, enqueues the overwritten reference for concurrent marking.
    Satb,
    /// After a store, dirties the object's card.
    CardMark,
    /// Like `CardMark`, but not for a store within one region.
    FilteredCardMark,
    /// Before a store, generational ZGC marks the old value and remembers the field.
    ZStore,
    /// After a load, ZGC heals the field.
    ZLoad,
    /// Before a loaded reference is used, Shenandoah resolves its forwarding pointer.
    LoadReference,
}

impl Barrier {
    pub fn is_for_store(self) -> bool {
        !matches!(self, Barrier::ZLoad | Barrier::LoadReference)
    }

    pub fn describe_absence(self) -> &'static str {
        match self {
            Barrier::Satb => "the reference store has no SATB pre-barrier since the last safepoint",
            Barrier::CardMark | Barrier::FilteredCardMark => {
                "the reference store has no card mark before the next safepoint"
            }
            Barrier::ZStore => "the reference store has no store barrier since the last safepoint",
            Barrier::ZLoad | Barrier::LoadReference => "the reference load has no load barrier",
        }
    }
}

/// The barriers of `collector`, each with whether the input shows that the VM's mode enables it.
pub fn list_barriers(
    collector: Collector,
    facts: &VmFacts,
    method: &Method,
) -> Vec<(Barrier, bool)> {
    let get_flag = |name: &str| facts.constants.get(name).map(|&value| value != 0);
    let is_printed = method.header.line.is_some();
    match collector {
        // Epsilon has no card table. A snapshot shows that by omission, and a log by name.
        Collector::CardTable if !is_printed && get_flag("byte_map_base").is_none() => Vec::new(),
        Collector::CardTable if get_flag("UseEpsilonGC") == Some(true) => Vec::new(),
        Collector::CardTable => vec![(Barrier::CardMark, true)],
        Collector::G1 => vec![(Barrier::Satb, true), (Barrier::FilteredCardMark, true)],
        Collector::Z => vec![(Barrier::ZLoad, true)],
        Collector::GenerationalZ => vec![(Barrier::ZStore, true), (Barrier::ZLoad, true)],
        Collector::Shenandoah => {
            let flags = [
                (Barrier::Satb, get_flag("ShenandoahSATBBarrier")),
                (Barrier::LoadReference, get_flag("ShenandoahLoadRefBarrier")),
                (Barrier::CardMark, get_flag("ShenandoahCardBarrier").or(Some(false))),
            ];
            let possible = flags.into_iter().filter(|&(_, flag)| flag != Some(false));
            possible.map(|(barrier, flag)| (barrier, flag.is_some())).collect()
        }
    }
}

/// The collector, if the method has a barrier that only ZGC emits.
pub fn infer_z_collector(lowered: &LoweredMethod) -> Option<Collector> {
    let mut callees = lowered.calls.iter().map(|call| &call.callee);
    let heals = callees
        .any(|callee| matches!(callee, Callee::Runtime(it) if it.routine == Routine::Reload));
    heals.then_some(if lowered.layout.is_colored { Collector::GenerationalZ } else { Collector::Z })
}

/// The collector, if the method computes G1's region filter or a card index for one of `stores`.
pub fn infer_card_collector(
    context: &BarrierContext,
    stores: &[&ReferenceAccess],
) -> Option<Collector> {
    let (lowered, values) = (context.dataflow.lowered, &context.dataflow.values);
    let is_holder =
        |value: ValueId| stores.iter().any(|store| context.aliases.may_alias(store.base, value));
    let iter_shifted = |counts: RangeInclusive<u8>| {
        let shifts = lowered.ops.iter().zip(&values.inputs);
        shifts
            .filter(move |(op, _)| matches!(op.opcode, Opcode::Shift(count @ ..0) if counts.contains(&count.unsigned_abs())))
            .map(|(_, inputs)| inputs[0])
    };
    let is_region_difference = |op_index: OpIndex| {
        lowered.get_instruction(op_index).match_op(ir::Opcode::Xor).is_some()
            && values.inputs[op_index].into_iter().any(is_holder)
    };
    if iter_shifted(REGION_SHIFTS)
        .filter_map(|value| values.get_defining_op(value))
        .any(is_region_difference)
    {
        return Some(Collector::G1);
    }
    iter_shifted(CardTable::SHIFTS).any(is_holder).then_some(Collector::CardTable)
}
