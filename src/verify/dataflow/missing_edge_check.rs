//! Checks the oop maps on the edges that a stock log lacks.
//!
//! Some instruction must branch to each unlinked block. So if *no* candidate predecessor provides
//! its live-in oops, an oop map is wrong.

use super::DataflowResult;
use super::missing_edges::{
    ImplicitCheck, LiveInOop, UnlinkedBlock, find_implicit_checks, iter_straight_line,
    iter_throwing_sites, iter_unlinked_blocks,
};
use super::{obligations::find_type_mismatch, origins::find_origin};
use crate::model::Compiler;
use crate::verify::Kind;
use crate::verify::ops::{AddressBase, MemoryAccess, Opcode, SiteIndex};
use crate::verify::type_set::TypeSet;
use crate::verify::violation::Violation;

pub fn check_unlinked_blocks(dataflow: &DataflowResult) -> Vec<Violation> {
    // If every edge is known, a block without a predecessor is dead.
    if dataflow.lowered.has_complete_edges() {
        return Vec::new();
    }
    // A cycle with no entry edge is dead code, which some intrinsics have.
    let has_no_predecessor = |unlinked: &UnlinkedBlock| {
        dataflow.lowered.cfg.blocks[unlinked.block].predecessors.is_empty()
    };
    let unlinked_blocks: Vec<_> = iter_unlinked_blocks(dataflow)
        .filter(|unlinked| !unlinked.live_in_oops.is_empty() && has_no_predecessor(unlinked))
        .collect();
    let checks = find_implicit_checks(dataflow, &unlinked_blocks);
    let check_block = |unlinked: &UnlinkedBlock| {
        let matches_check = unlinked.may_follow_implicit_check
            && checks
                .iter()
                .any(|check| unlinked.iter_mismatches(dataflow, &check.state).next().is_none());
        if matches_check
            || iter_throwing_sites(dataflow, unlinked)
                .any(|site| unlinked.iter_omitted_oops(dataflow, site).next().is_none())
        {
            return None;
        }
        match unlinked.trap_site {
            Some(site) => report_trap_map(dataflow, unlinked, site, &checks),
            None if is_dead(dataflow, unlinked) => None,
            // A call that lacks its map may be the one that throws.
            None if dataflow.lowered.sites.iter().any(|site| site.safepoint.is_none()) => None,
            None => report_throwing_call(dataflow, unlinked),
        }
    };
    unlinked_blocks.iter().filter_map(check_block).collect()
}

/// C1 emits some dead blocks. Its handlers begin by clearing the thread's exception.
fn is_dead(dataflow: &DataflowResult, unlinked: &UnlinkedBlock) -> bool {
    let lowered = dataflow.lowered;
    let mut ops = iter_straight_line(dataflow, unlinked.block)
        .flat_map(|block| &lowered.ops[lowered.get_block_ops(block)]);
    lowered.get_compiler() == Compiler::C1
        && !ops.any(|op| {
            matches!(
                op.opcode,
                Opcode::Access(MemoryAccess { base: AddressBase::Thread, is_write: true, .. })
            )
        })
}

/// Reports the trap's oop map, if an entry contradicts a value at the check with the same scope.
fn report_trap_map(
    dataflow: &DataflowResult,
    unlinked: &UnlinkedBlock,
    site: SiteIndex,
    checks: &[ImplicitCheck],
) -> Option<Violation> {
    let scope = unlinked.find_scope(dataflow)?;
    let at_bytecode =
        checks.iter().filter(|check| check.scope.is_some_and(|other| other.frames == scope.frames));
    let check =
        at_bytecode.min_by_key(|check| unlinked.iter_mismatches(dataflow, &check.state).count())?;
    let (storage, entry) = unlinked
        .iter_mismatches(dataflow, &check.state)
        .find_map(|live_in| Some((live_in.storage, live_in.entry?)))?;
    let value = check.state[storage.index()];
    let (kind, types) =
        find_type_mismatch(dataflow.lowered, dataflow.get_type_set(value), storage, entry.kind)?;
    let message = format!(
        "the oop map says `{entry}`, but `{}` holds {}",
        entry.location,
        types.format_with_article()
    );
    Some(Violation {
        origin: find_origin(dataflow, value, types),
        ..Violation::new(kind, site, entry.location, message)
    })
}

/// Reports `missing-oop` at the candidate call whose map omits the fewest live-in oops of the
/// handler.
fn report_throwing_call(dataflow: &DataflowResult, unlinked: &UnlinkedBlock) -> Option<Violation> {
    let lowered = dataflow.lowered;
    let holds_all = |&site: &SiteIndex| {
        let is_reference = |live_in: &LiveInOop| {
            dataflow
                .get_type_set(dataflow.get_value_at(site, live_in.storage))
                .intersects(TypeSet::REFERENCE)
        };
        unlinked.iter_omitted_oops(dataflow, site).all(is_reference)
    };
    // Once one map has dropped a reference, the stale copy stays in the frame at later calls.
    let rank = |&site: &SiteIndex| {
        (unlinked.iter_omitted_oops(dataflow, site).count(), dataflow.is_behind_missing_edge(site))
    };
    let site = iter_throwing_sites(dataflow, unlinked).filter(holds_all).min_by_key(rank)?;
    let storage = unlinked.iter_omitted_oops(dataflow, site).next()?.storage;
    let (value, location) = (
        dataflow.get_value_at(site, storage),
        lowered.storage_layout.get_location(storage, lowered.sites[site].stack_height),
    );
    let message = format!(
        "`{location}` holds a reference that an exception handler needs, but the oop map omits it"
    );
    Some(Violation {
        origin: find_origin(dataflow, value, TypeSet::REFERENCE),
        stale_use: Some((
            lowered.cfg.blocks[unlinked.block].instructions.start,
            "this handler takes the stale value".into(),
        )),
        ..Violation::new(Kind::MissingOop, site, location, message)
    })
}
