//! Prevents findings that depend on a runtime call whose name is not in the table.
//!
//! The main analysis has to assume that such a call returns. A violation is reported only if a
//! second analysis, in which no path continues after the call, also finds it.

use super::dataflow::DataflowResult;
use super::lowered_method::LoweredMethod;
use super::proof::ProcessFacts;
use super::violation::Violation;
use super::{Kind, debug_info, lower};
use crate::analysis::calls::{CallSite, Callee};
use crate::analysis::cfg::{BlockKind, ControlFlowGraph};
use crate::model::{Address, Location, Method};
use crate::runtime::{Preserves, Routine, RuntimeCall};
use rustc_hash::FxHashSet;

/// The contract that supports no finding: it reads nothing, destroys nothing and never returns.
static WEAKEST_CONTRACT: RuntimeCall = RuntimeCall {
    name: "unknown",
    routine: Routine::Opaque,
    inputs: &[],
    result: None,
    preserves: Preserves::All,
    is_safepoint: false,
    returns: false,
};

/// Why the method is unchecked, if one of its safepoints is a call with an unknown name.
pub fn find_unknown_safepoint(method: &Method, calls: &[CallSite]) -> Option<String> {
    let has_map = |call: &&CallSite| method.find_safepoint(call.next_pc).is_some();
    calls.iter().filter(has_map).find_map(|call| describe_call(method, call))
}

/// Removes the violations that depend on an unknown call. If there were any, returns the reason
/// that the method is unchecked.
pub fn remove_dependent_violations(
    lowered: &LoweredMethod,
    facts: &ProcessFacts,
    violations: &mut Vec<Violation>,
) -> Option<String> {
    let first_pc = lowered.sites[violations.first()?.site_index].pc;
    let unknown =
        lowered.calls.iter().filter(|call| call.get_unknown_name(lowered.method).is_some());
    let nearest = unknown.min_by_key(|call| call.pc.abs_diff(first_pc))?;
    let independent = find_independent_violations(lowered, facts).unwrap_or_default();
    let violation_count = violations.len();
    violations.retain(|violation| independent.contains(&get_violation_key(lowered, violation)));
    describe_call(lowered.method, nearest).filter(|_| violations.len() < violation_count)
}

type ViolationKey = (Address, Option<Location>, Kind);

fn get_violation_key(lowered: &LoweredMethod, violation: &Violation) -> ViolationKey {
    (lowered.sites[violation.site_index].pc, violation.location, violation.kind)
}

fn find_independent_violations(
    original: &LoweredMethod,
    facts: &ProcessFacts,
) -> Result<FxHashSet<ViolationKey>, String> {
    let LoweredMethod { method, code, calls, layout, .. } = *original;
    let mut calls = calls.to_vec();
    for call in calls.iter_mut().filter(|call| call.get_unknown_name(method).is_some()) {
        call.callee = Callee::Runtime(&WEAKEST_CONTRACT);
    }
    let cfg = ControlFlowGraph::build(method, code, &calls);
    let lowered = lower::lower_method(method, code, &calls, &cfg, layout, &facts.process.classes)?;
    let violations =
        DataflowResult::compute(&lowered, facts)?.check_oop_maps_on_known_edges().violations;
    let violations = violations.into_iter().chain(debug_info::check_scope_values(&lowered));
    // Code that only an unknown call leads to has no edge now, and may be dead.
    let may_depend_on_call = cfg.find_reachable_blocks(|&block| {
        matches!(cfg.blocks[block].kind, BlockKind::Trap | BlockKind::Handler)
    });
    let violations = violations.filter(|violation| {
        !may_depend_on_call[lowered.get_block_index(lowered.sites[violation.site_index].op_index)]
    });
    Ok(violations.map(|violation| get_violation_key(&lowered, &violation)).collect())
}

fn describe_call(method: &Method, call: &CallSite) -> Option<String> {
    let name = call.get_unknown_name(method)?;
    Some(format!("the runtime call `{name}` at {:#x} is unknown, and so is its contract", call.pc))
}
