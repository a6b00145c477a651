//! Runs the dataflow check and the dynamic check on one method, and builds its report.

use super::dataflow::{DataflowResult, Obligations, SEARCH_BUDGET};
use super::dynamic::{self, CasePath, DynamicResult, RunContext};
use super::lowered_method::{KnownLayout, LoweredMethod};
use super::ops::{SiteIndex, Storage};
use super::proof::ProcessFacts;
use super::violation::Violation;
use super::{BlindSpot, FrameSlot, Kind, MethodReport, Options, SafepointReport, Verdict};
use super::{SafepointVerdict, Unproved, UnprovedReason};
use super::{barriers, coverage, debug_info, finding, lower, native_wrapper, unknown_calls};
use crate::analysis::DecodedMethod;
use crate::analysis::layout_constraints::LayoutConstraints;
use crate::analysis::scopes::get_safepoint_instruction_pc;
use crate::engine::EngineError;
use crate::model::{Classes, Compiler, Method};
use oxc_index::IndexVec;
use std::sync::Arc;

pub fn check_method(
    method: Method,
    facts: &ProcessFacts,
    constraints: &LayoutConstraints,
    cases: &[CasePath],
    options: &Options,
) -> MethodReport {
    if let Some(verdict) = get_unsupported_verdict(&method) {
        let report = MethodReport::from_verdict(&method.header, verdict);
        return withdraw_proofs(report, &method);
    }
    if method.header.compiler == Compiler::Native {
        let mut report = native_wrapper::check_wrapper(&method, facts.process);
        assign_verdicts(&mut report, &method, Vec::new());
        return withdraw_proofs(report, &method);
    }
    let process = facts.process;
    let decoded = Arc::new(DecodedMethod::new(method, process));
    let unchecked =
        |reason| MethodReport::from_verdict(&decoded.method.header, Verdict::Unchecked(reason));
    let context = RunContext { decoded: &decoded, process, constraints, cases, options };
    let mut report = check_decoded_method(&context, facts).unwrap_or_else(unchecked);
    // This is the likely cause of any other reason.
    if let Some(reason) = unknown_calls::find_unknown_safepoint(&decoded.method, &decoded.calls) {
        report.verdict = Verdict::Unchecked(reason);
    }
    withdraw_proofs(report, &decoded.method)
}

/// If `method` is unchecked, marks each of its oop maps that has no finding as unproved.
fn withdraw_proofs(mut report: MethodReport, method: &Method) -> MethodReport {
    if let Verdict::Unchecked(_) = report.verdict {
        let pcs = method.safepoints.iter().map(|safepoint| safepoint.pc);
        let unproved = pcs.map(|pc| Unproved::new(pc, None, UnprovedReason::Unchecked));
        assign_verdicts(&mut report, method, unproved.collect());
    }
    report
}

/// Sets the verdict on each oop map of `method`. One with no finding is proved unless `unproved`,
/// which is sorted by pc, has it.
fn assign_verdicts(report: &mut MethodReport, method: &Method, mut unproved: Vec<Unproved>) {
    let is_faulty = |pc| {
        let first = report.findings.partition_point(|finding| finding.pc < pc);
        let mut at_pc = report.findings[first..].iter().take_while(|finding| finding.pc == pc);
        at_pc.any(|finding| finding.kind != Kind::MissingBarrier)
    };
    unproved.retain(|unproved| !is_faulty(unproved.pc));
    let get_verdict = |pc| match unproved.binary_search_by_key(&pc, |unproved| unproved.pc) {
        _ if is_faulty(pc) => SafepointVerdict::Faulty,
        Ok(index) => SafepointVerdict::Unproved(unproved[index]),
        Err(_) => SafepointVerdict::Proved,
    };
    let verdicts = method.safepoints.iter().map(|safepoint| get_verdict(safepoint.pc));
    report.proved = verdicts.filter(|&verdict| verdict == SafepointVerdict::Proved).count() as u32;
    report
        .safepoints
        .iter_mut()
        .for_each(|safepoint| safepoint.verdict = get_verdict(safepoint.pc));
    report.unproved = unproved;
}

/// The oop maps that the proof left open, or that belong to no site, sorted by pc.
fn list_unproved(
    lowered: &LoweredMethod,
    by_site: &IndexVec<SiteIndex, Option<Unproved>>,
) -> Vec<Unproved> {
    let mut site_pcs: Vec<_> = lowered.sites.iter().map(|site| site.pc).collect();
    site_pcs.sort_unstable();
    let pcs = lowered.method.safepoints.iter().map(|safepoint| safepoint.pc);
    let unreachable = pcs.filter(|pc| site_pcs.binary_search(pc).is_err());
    let unreachable = unreachable.map(|pc| Unproved::new(pc, None, UnprovedReason::Unreachable));
    let mut unproved: Vec<_> = by_site.iter().flatten().copied().chain(unreachable).collect();
    unproved.sort_by_key(|unproved| unproved.pc);
    unproved
}

/// The verdict on a method that cannot be analyzed.
fn get_unsupported_verdict(method: &Method) -> Option<Verdict> {
    match method.header.compiler {
        Compiler::Native if method.header.line.is_some() => {
            Some(Verdict::Skipped("text has no oop maps for native wrappers".into()))
        }
        Compiler::Jvmci => {
            Some(Verdict::Unchecked("the rules for JVMCI code are not known".into()))
        }
        _ => method.unusable_reason.clone().map(Verdict::Unchecked),
    }
}

/// Lowers `decoded`, or returns why it cannot be analyzed.
pub fn lower_decoded_method<'a>(
    decoded: &'a DecodedMethod,
    constraints: &LayoutConstraints,
    classes: &'a Classes,
) -> Result<LoweredMethod<'a>, String> {
    let (method, cfg) = (&decoded.method, decoded.get_cfg());
    if let Some(reason) =
        method.get_instruction_set().find_unsupported_extension(&method.code, &decoded.code)
    {
        return Err(reason);
    }
    cfg.entry.ok_or("no instruction starts at its entry")?;
    if let Some(pc) = cfg.unresolved_jumps.first() {
        return Err(format!("the jump at {pc:#x} has unknown targets"));
    }
    let mut constraints = constraints.clone();
    if !constraints.is_determined() {
        constraints.merge(&decoded.vm_info.constraints);
    }
    // The methods that determined the layout may have had no barrier that shows colored references.
    constraints.color_shift.join(decoded.vm_info.constraints.color_shift);
    let layout = KnownLayout::new(&constraints, method);
    lower::lower_method(method, &decoded.code, &decoded.calls, cfg, layout, classes)
}

fn check_decoded_method(
    context: &RunContext,
    facts: &ProcessFacts,
) -> Result<MethodReport, String> {
    let RunContext { decoded, constraints, options, .. } = *context;
    let method = &decoded.method;
    let lowered = lower_decoded_method(decoded, constraints, &context.process.classes)?;
    let dataflow = DataflowResult::compute(&lowered, facts)?;
    let Obligations { mut violations, unproved, is_complete } = dataflow.check_oop_maps();
    violations.extend(debug_info::check_scope_values(&lowered));
    let mut violations = deduplicate_violations(&lowered, violations);
    let static_count = violations.len();
    let mut coverage_gaps = coverage::find_gaps(&lowered);
    let observed = match options
        .runs_dynamic_check
        .then(|| dynamic::run_dynamic_check(&dataflow, context, &mut violations))
    {
        Some(Ok(observed)) => observed,
        Some(Err(error)) if error.is::<EngineError>() => return Err(error.to_string()),
        Some(Err(_)) => {
            coverage_gaps.push((BlindSpot::NotRun, method.header.safepoints));
            DynamicResult::default()
        }
        None => DynamicResult::default(),
    };
    let (static_violations, dynamic_violations) = violations.split_at(static_count);
    let contradiction =
        dynamic_violations.iter().map(|violation| violation.site_index).find(|&index| {
            unproved[index].is_none()
                && static_violations.iter().all(|other| other.site_index != index)
        });
    let contradiction = contradiction.map(|index| {
        format!("internal error: a run contradicts the proof at {:#x}", lowered.sites[index].pc)
    });
    let mut violations = deduplicate_violations(&lowered, violations);
    let unknown_call = unknown_calls::remove_dependent_violations(&lowered, facts, &mut violations);

    let mut findings: Vec<_> =
        violations.into_iter().map(|violation| violation.into_finding(&lowered)).collect();
    let barrier_report = barriers::check_barriers(&dataflow, facts);
    findings.extend(barrier_report.findings);
    findings.sort_by_key(|finding| finding.pc);
    if barrier_report.unchecked_count > 0 {
        coverage_gaps.push((BlindSpot::Barriers, barrier_report.unchecked_count));
    }
    finding::assign_fingerprints(&method.header, &mut findings);
    let verdict = match unknown_call
        .or(contradiction)
        .or_else(|| find_unreachable_map(&lowered))
        .or_else(|| check_parameter_types(&lowered))
    {
        Some(reason) => Verdict::Unchecked(reason),
        None if !is_complete => Verdict::Unchecked(format!(
            "stale-use search exceeded its limit of {SEARCH_BUDGET} micro-ops"
        )),
        None if findings.is_empty() => Verdict::Clean,
        None => Verdict::Faulty,
    };
    let safepoints = if options.reports_frames {
        build_safepoint_reports(&dataflow, &observed)
    } else {
        Vec::new()
    };
    let sites_with_maps =
        lowered.sites.iter().zip(&observed.is_reached).filter(|site| site.0.safepoint.is_some());
    let reached_count = sites_with_maps.filter(|site| *site.1).count() as u32;
    let mut report = MethodReport {
        findings,
        reached: reached_count,
        safepoints,
        blind_spots: coverage_gaps,
        ..MethodReport::from_verdict(&method.header, verdict)
    };
    assign_verdicts(&mut report, method, list_unproved(&lowered, &unproved));
    Ok(report)
}

/// Sorts `violations` by pc, and keeps the most informative one for each site and location.
fn deduplicate_violations(
    lowered: &LoweredMethod,
    mut violations: Vec<Violation>,
) -> Vec<Violation> {
    // A scope mismatch is more certain than a stale use, but a stale use gives more detail.
    let rank = |violation: &Violation| violation.kind == Kind::ScopeMismatch;
    violations.sort_by_key(|violation| {
        (lowered.sites[violation.site_index].pc, violation.location, rank(violation))
    });
    violations.dedup_by_key(|violation| (violation.site_index, violation.location));
    violations
}

/// Describes the first oop map that belongs to no reachable call or poll.
fn find_unreachable_map(lowered: &LoweredMethod) -> Option<String> {
    let safepoints = &lowered.method.safepoints;
    // Every edge of LLVM's code is known, and it keeps dead blocks when it does not optimise.
    if lowered.method.get_rules().has_complete_edges {
        return None;
    }
    if lowered.sites.iter().filter(|site| site.safepoint.is_some()).count() >= safepoints.len() {
        return None;
    }
    let site_pcs: rustc_hash::FxHashSet<_> = lowered.sites.iter().map(|site| site.pc).collect();
    let is_dead = |pc| {
        let index = lowered.code.find_index(get_safepoint_instruction_pc(lowered.code, pc));
        index.is_some_and(|index| lowered.cfg.blocks[lowered.cfg.get_block_index(index)].is_dead)
    };
    let unreachable = safepoints.iter().find(|it| !site_pcs.contains(&it.pc) && !is_dead(it.pc))?;
    Some(format!("the oop map at {:#x} belongs to no reachable call or poll", unreachable.pc))
}

/// Why an LLVM function is unchecked, if its parameter types are unknown. Its code does not
/// distinguish a reference parameter from an integer or a raw pointer.
fn check_parameter_types(lowered: &LoweredMethod) -> Option<String> {
    let lacks_types =
        lowered.method.get_rules().is_object_code && lowered.method.get_parameters().is_none();
    let reason = "which parameters are references is not known, so one that no map lists goes \
        unnoticed; give --ir, or a descriptor in a scenario";
    (lacks_types && !lowered.sites.is_empty()).then(|| reason.into())
}

/// Each oop map with the contents of the frame, sorted by pc.
fn build_safepoint_reports(
    dataflow: &DataflowResult,
    observed: &DynamicResult,
) -> Vec<SafepointReport> {
    let lowered = dataflow.lowered;
    let sites_with_maps = lowered.sites.iter_enumerated().filter(|site| site.1.safepoint.is_some());
    let mut reports: Vec<_> = sites_with_maps
        .map(|(index, site)| {
            let live = &dataflow.liveness.site_live_out[index];
            let mut reported = live.clone();
            site.oop_map_entries.iter().for_each(|entry| reported.insert(entry.0));
            let describe_slot = |storage: Storage| FrameSlot {
                location: lowered.storage_layout.get_location(storage, site.stack_height),
                listed: site.find_map_entry(storage).map(|entry| entry.kind),
                holds: dataflow.get_type_set(dataflow.get_value_at(index, storage)).get_name(),
                bits: observed.frame_bits.get(&(index, storage)).copied(),
                live: live.contains(storage),
            };
            SafepointReport {
                pc: site.pc,
                verdict: SafepointVerdict::Faulty,
                traced: true,
                reached: observed.is_reached.get(index) == Some(&true),
                frame: reported.iter().map(describe_slot).collect(),
            }
        })
        .collect();
    reports.sort_by_key(|report| report.pc);
    reports
}
