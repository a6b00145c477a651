//! Finds references that C2 spills for an uncommon trap, and that the trap's oop map omits.
//!
//! A stock log has no scope values. But a trap never returns, so an unread spill in the trap's own
//! block can only be a value for deoptimization.

use super::DataflowResult;
use super::origins::find_origin;
use crate::model::{Compiler, Location};
use crate::verify::Kind;
use crate::verify::lowered_method::SafepointSite;
use crate::verify::ops::{OpIndex, Opcode, SiteIndex, Storage, iter_op_indexes};
use crate::verify::type_set::TypeSet;
use crate::verify::violation::Violation;

pub fn find_unlisted_spills(dataflow: &DataflowResult) -> Vec<Violation> {
    let lowered = dataflow.lowered;
    let lacks_scope_values = |(_, site): &(SiteIndex, &SafepointSite)| {
        lowered.get_compiler() == Compiler::C2
            && site.is_deoptimization()
            && site.safepoint.is_some_and(|safepoint| safepoint.values.is_none())
    };
    let traps = lowered.sites.iter_enumerated().filter(lacks_scope_values);
    traps
        .flat_map(|(index, site)| {
            find_unread_spills(dataflow, site)
                .into_iter()
                .filter_map(move |spill| check_spill(dataflow, index, spill))
        })
        .collect()
}

/// The copies in the trap's block whose results are still unread at the trap.
fn find_unread_spills(dataflow: &DataflowResult, site: &SafepointSite) -> Vec<OpIndex> {
    let lowered = dataflow.lowered;
    let mut unread: Vec<OpIndex> = Vec::new();
    for index in iter_op_indexes(
        lowered.get_block_ops(lowered.get_block_index(site.op_index)).start..site.op_index,
    ) {
        let op = &lowered.ops[index];
        unread.retain(|&spill| {
            let storage = lowered.ops[spill].output;
            op.output != storage && !op.inputs.contains(&storage)
        });
        let survives = op.output.is_slot()
            || op.output == Storage::from_gpr(lowered.method.get_registers().frame_pointer);
        match op.opcode {
            Opcode::Copy | Opcode::Truncate if survives => unread.push(index),
            Opcode::UnknownUse | Opcode::Safepoint(_) => unread.clear(),
            _ => {}
        }
    }
    unread
}

fn check_spill(
    dataflow: &DataflowResult,
    site_index: SiteIndex,
    spill: OpIndex,
) -> Option<Violation> {
    let lowered = dataflow.lowered;
    let (site, storage) = (&lowered.sites[site_index], lowered.ops[spill].output);
    let (value, location) = (
        dataflow.get_value_at(site_index, storage),
        lowered.storage_layout.get_location(storage, site.stack_height),
    );
    let types = dataflow.get_type_set(value);
    let is_reference = types.intersects(TypeSet::REFERENCE)
        && types.intersection(TypeSet::REFERENCE | TypeSet::NULL) == types;
    if !is_reference
        || site.find_map_entry(storage).is_some()
        || matches!(location, Location::Stack(..0))
    {
        return None;
    }
    let message = format!(
        "`{location}` holds {} for deoptimization, but the oop map omits it",
        types.format_with_article()
    );
    let stale_use =
        (lowered.ops[spill].instruction_index, "it is put in place for the trap here".into());
    Some(Violation {
        origin: find_origin(dataflow, value, types),
        stale_use: Some(stale_use),
        ..Violation::new(Kind::MissingOop, site_index, location, message)
    })
}
