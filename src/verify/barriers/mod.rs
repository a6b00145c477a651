//! Checks that each access to a reference field or element has the barriers that the collector needs.
//!
//! The proof identifies the accesses. A barrier is recognized by its effect, a card mark or a
//! runtime call on the same object, which must be reachable from the access without a safepoint.
//! Object identity is a may-alias relation, so imprecision can hide a fault but not invent one.

mod collector;
mod context;
mod gc_state;
mod loads;
mod paths;
mod stores;
mod values;

use super::dataflow::DataflowResult;
use super::proof::ProcessFacts;
use super::violation::label_instruction;
use super::{Finding, Kind};
use collector::{Barrier, infer_card_collector, infer_z_collector, list_barriers};
use context::{BarrierContext, BarrierStatus, ReferenceAccess};
use loads::LoadChecker;
use std::cell::LazyCell;

#[derive(Default)]
pub struct BarrierReport {
    pub findings: Vec<Finding>,
    /// The accesses of which a barrier is neither found, nor redundant, nor certainly missing.
    pub unchecked_count: u32,
}

/// Checks nothing if neither the input nor the method's remaining barriers show the collector.
pub fn check_barriers(dataflow: &DataflowResult, facts: &ProcessFacts) -> BarrierReport {
    let (method, mut report) = (dataflow.lowered.method, BarrierReport::default());
    if !method.get_rules().has_object_headers {
        return report;
    }
    let accesses: Vec<_> = context::iter_accesses(dataflow).collect();
    let context = LazyCell::new(|| BarrierContext::new(dataflow, facts));
    let stated = facts.process.facts.collector.map(|collector| collector.value);
    let collector = stated.or_else(|| infer_z_collector(dataflow.lowered)).or_else(|| {
        let stores: Vec<_> = accesses.iter().filter(|it| it.is_store && it.is_certain).collect();
        (!stores.is_empty()).then(|| infer_card_collector(&context, &stores))?
    });
    let barriers = collector.map_or_default(|it| list_barriers(it, &facts.process.facts, method));
    let load_checker = LazyCell::new(|| LoadChecker::new(&context));
    // A call with an unknown name may be a barrier's slow path, or may never return.
    let has_unknown_call =
        dataflow.lowered.calls.iter().any(|call| call.get_unknown_name(method).is_some());
    for access in &accesses {
        let mut is_unchecked = false;
        for &(barrier, is_enabled) in
            barriers.iter().filter(|it| it.0.is_for_store() == access.is_store)
        {
            let status = match barrier {
                _ if !context.is_reachable(access.op_index) => BarrierStatus::Unknown,
                Barrier::Satb => stores::check_satb_barrier(&context, access),
                Barrier::CardMark => stores::check_card_mark(&context, access, false),
                Barrier::FilteredCardMark => stores::check_card_mark(&context, access, true),
                Barrier::ZStore => stores::check_z_barrier(&context, access),
                Barrier::ZLoad => load_checker.check_z_barrier(access),
                Barrier::LoadReference => load_checker.check_load_reference_barrier(access),
            };
            match status {
                BarrierStatus::Present | BarrierStatus::Redundant => {}
                BarrierStatus::Missing if is_enabled && access.is_certain && !has_unknown_call => {
                    report.findings.push(build_finding(dataflow, access, barrier));
                }
                BarrierStatus::Missing | BarrierStatus::Unknown => is_unchecked = true,
            }
        }
        report.unchecked_count += u32::from(is_unchecked);
    }
    report
}

fn build_finding(dataflow: &DataflowResult, access: &ReferenceAccess, barrier: Barrier) -> Finding {
    let lowered = dataflow.lowered;
    let pc = lowered.get_instruction(access.op_index).pc;
    let verb = if access.is_store { "stored" } else { "loaded" };
    let label = label_instruction(lowered.method, pc, format!("a reference is {verb} here"));
    Finding {
        source: lowered.find_scope(access.op_index).map_or_default(|scope| scope.frames.clone()),
        ..Finding::new(Kind::MissingBarrier, barrier.describe_absence().into(), label)
    }
}
