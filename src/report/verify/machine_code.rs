//! Converts the verifier's findings to diagnostics that quote the disassembly.

use super::totals::{MethodResult, SafepointResults};
use crate::ci::{BaselineEntry, FindingSite};
use crate::report::check::excerpt::Excerpt;
use crate::report::check::{Diagnostic, Reproduction, StepRole};
use crate::report::json::format_address;
use crate::report::listing::AnnotatedListing;
use crate::report::text::Text;
use crate::verify::{Finding, Kind, MethodReport, Place};
use std::collections::HashMap;

/// The input that contains a method.
pub struct InputContext<'a> {
    pub file: &'a str,
    /// The command that verifies this input with the same options, and with no selection.
    pub command: &'a str,
}

/// `listing` is required only if `report` has findings.
pub fn build_method_result(
    report: &MethodReport,
    listing: Option<&AnnotatedListing>,
    input: &InputContext,
) -> MethodResult {
    let header = &report.header;
    let build_diagnostics = |listing| {
        let findings = report.findings.iter().zip(build_baseline_entries(report)).enumerate();
        findings.map(move |(index, (finding, entry))| {
            build_diagnostic(index, finding, entry, listing, input)
        })
    };
    let details = SafepointResults {
        safepoint_count: header.safepoints,
        reached_count: report.reached,
        proved_count: report.proved,
        unproved: report.unproved.clone(),
        coverage_gaps: report.blind_spots.clone(),
    };
    MethodResult {
        findings: listing.into_iter().flat_map(build_diagnostics).collect(),
        ..MethodResult::from_header(input.file, header, report.verdict.clone(), details)
    }
}

/// One entry for each finding, in order.
fn build_baseline_entries(report: &MethodReport) -> Vec<BaselineEntry> {
    let header = &report.header;
    let mut occurrence_counts = HashMap::new();
    let build_entry = |finding: &Finding| {
        let frames = finding.source.iter().map(|frame| format!("{}@{}", frame.method, frame.bci));
        let position = frames.collect::<Vec<_>>().join(" ");
        let count = occurrence_counts.entry((finding.kind, position.clone(), finding.location));
        let site = FindingSite {
            descriptor: header.descriptor.as_ref().map(ToString::to_string),
            compiler: header.compiler.to_string(),
            position,
            location: finding.location.map(|location| location.to_string()),
            occurrence: *count.and_modify(|count| *count += 1).or_default(),
        };
        BaselineEntry {
            kind: finding.kind.to_string(),
            method: header.name.clone(),
            site: Some(site),
        }
    };
    report.findings.iter().map(build_entry).collect()
}

/// The instructions of a finding in execution order, each with its role.
fn iter_finding_steps(finding: &Finding) -> impl Iterator<Item = (StepRole, &Place)> {
    let is_access = finding.kind == Kind::MissingBarrier;
    let primary_role = if is_access { StepRole::Access } else { StepRole::Safepoint };
    let steps = [
        (StepRole::Origin, finding.origin.as_ref()),
        (primary_role, Some(&finding.safepoint)),
        (StepRole::Use, finding.used.as_ref()),
    ];
    steps.into_iter().filter_map(|(role, step)| Some((role, step?)))
}

fn build_diagnostic(
    index: usize,
    finding: &Finding,
    baseline_entry: BaselineEntry,
    listing: &AnnotatedListing,
    input: &InputContext,
) -> Diagnostic {
    let excerpt = Excerpt {
        listing,
        file: input.file,
        pc: finding.pc,
        source: &finding.source,
        steps: iter_finding_steps(finding).collect(),
    };
    let command =
        format!("{} --id {} --at {:#x}", input.command, listing.method.header.id, finding.pc);
    Diagnostic {
        index,
        kind: finding.kind.code(),
        rule: finding.kind.rule(),
        message: finding.message.clone(),
        fingerprint: finding.fingerprint.clone(),
        baseline_entry,
        pc: format_address(finding.pc),
        location: finding.location.map(|location| location.to_string()),
        steps: excerpt.build_steps(),
        rendered: render_finding(finding, &excerpt, &command),
        witness: (finding.witness.as_ref())
            .map(|witness| Reproduction { description: witness.account.clone(), command }),
        source: excerpt.find_source_line(),
        properties: Default::default(),
    }
}

fn render_finding(finding: &Finding, excerpt: &Excerpt, command: &str) -> Text {
    let mut snippet = excerpt.start_snippet(finding.kind.code(), &finding.message);
    if let Some(map) = &finding.map {
        snippet.add_footer("map", map);
    }
    excerpt.add_source_footers(&mut snippet);
    if let (Some(variable), Some(location)) = (&finding.variable, finding.location) {
        snippet.add_footer("variable", format_args!("`{variable}` in {location}"));
    }
    match &finding.witness {
        Some(witness) => {
            snippet.add_footer("observed", &witness.account);
            snippet.add_footer("reproduce", command);
        }
        None => snippet.add_footer("note", "found by static analysis; no run reproduced it"),
    }
    snippet.finish()
}
