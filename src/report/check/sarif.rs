//! SARIF 2.1.0, for code-scanning services.
//!
//! A result points at its source line where the input has one, and otherwise at the input itself.
//! Errors, unchecked methods, caveats and gaps are tool notifications.

use super::json::{merge_objects, render_gap_reasons};
use super::{Check, CheckResults, CheckedMethod, Diagnostic, FindingStep, SourceLine};
use crate::report::json::format_printable;
use crate::report::text::escape;
use flate2::{Compression, read::GzEncoder};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

/// Every byte but `/` and RFC 3986's unreserved characters.
const ESCAPED_IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// GitHub rejects a run with more results, or a file that is larger after gzip.
const MAX_RESULT_COUNT: usize = 25_000;
const MAX_COMPRESSED_SIZE: u64 = 10_000_000;

/// The document, truncated to GitHub's limits. A notification says what is omitted.
pub fn render<C: Check>(results: &CheckResults<C>) -> String {
    let mut findings: Vec<_> = results.iter_findings().collect();
    let mut max_count = MAX_RESULT_COUNT;
    loop {
        if findings.len() > max_count {
            // Repeats of a finding, as in other versions of its method, are omitted first.
            let mut keys = HashSet::new();
            let (distinct, repeated): (Vec<_>, Vec<_>) = findings
                .into_iter()
                .partition(|(_, finding)| keys.insert(finding.baseline_entry.compute_key()));
            findings = distinct.into_iter().chain(repeated).take(max_count).collect();
        }
        let document = format_printable(&build_log(results, &findings, max_count));
        if max_count == 0 || is_within_size_limit(&document) {
            return document;
        }
        max_count /= 2;
    }
}

fn is_within_size_limit(document: &str) -> bool {
    let mut compressed = GzEncoder::new(document.as_bytes(), Compression::fast());
    document.len() as u64 <= MAX_COMPRESSED_SIZE
        || io::copy(&mut compressed, &mut io::sink()).is_ok_and(|size| size <= MAX_COMPRESSED_SIZE)
}

/// At most `max_count` notifications of each kind, and a count of the rest.
fn build_notifications<C: Check>(
    results: &CheckResults<C>,
    result_count: usize,
    max_count: usize,
) -> Value {
    let unchecked = results.iter_unchecked().map(|(method, reason)| {
        format!("{} in {} is unchecked: {reason}", method.format_title(), method.file)
    });
    let omitted_count = results.iter_findings().count() - result_count;
    let omission = (omitted_count > 0).then(|| {
        format!("{omitted_count} more findings are omitted, to stay within GitHub's limits; --format json lists all")
    });
    let gaps = results.iter_gap_descriptions().take_while(|_| results.totals.rejects_gaps());
    let reasons = results.totals.rank_gap_reasons().into_iter().map(|reason| reason.description);
    let add_prefix = |description| format!("{}: {description}", C::GAP_LABEL);
    let groups: [(&str, Vec<String>); 5] = [
        ("error", results.list_errors()),
        ("warning", unchecked.collect()),
        ("warning", gaps.map(add_prefix).collect()),
        ("note", results.list_caveats()),
        ("note", reasons.map(add_prefix).collect()),
    ];
    let notify = |level: &str, text: &str| json!({"level": level, "message": build_message(text)});
    let mut notifications: Vec<_> = omission.iter().map(|text| notify("warning", text)).collect();
    for (level, texts) in groups {
        notifications.extend(texts.iter().take(max_count).map(|text| notify(level, text)));
        if let omitted_count @ 1.. = texts.len().saturating_sub(max_count) {
            let text = format!("{omitted_count} more notifications of this level are omitted");
            notifications.push(notify(level, &text));
        }
    }
    notifications.into()
}

fn build_log<C: Check>(
    results: &CheckResults<C>,
    findings: &[(&CheckedMethod<C::Details>, &Diagnostic)],
    max_count: usize,
) -> Value {
    let rules: BTreeMap<&str, &str> =
        findings.iter().map(|(_, finding)| (finding.kind, finding.rule)).collect();
    let build_rule = |(kind, rule): (&str, &str)| {
        json!({
            "id": kind,
            "shortDescription": {"text": rule},
            "defaultConfiguration": {"level": "error"},
        })
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "reheat",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": rules.into_iter().map(build_rule).collect::<Value>(),
            }},
            "invocations": [{
                "executionSuccessful": !results.has_errors(),
                "toolExecutionNotifications": build_notifications(results, findings.len(), max_count),
            }],
            "results": findings.iter().copied().map(build_result).collect::<Value>(),
            "properties": merge_objects([
                json!({"schema": crate::report::json::SCHEMA}),
                results.totals.render_totals(),
                render_gap_reasons(&results.totals),
            ]),
        }],
    })
}

fn build_result<D>((method, finding): (&CheckedMethod<D>, &Diagnostic)) -> Value {
    let input = build_physical_location(Path::new(&method.file), method.line);
    let locate_source =
        |line: &SourceLine| build_physical_location(&line.path, Some(line.line.into()));
    let primary_location = finding.source.as_ref().map_or_else(|| input.clone(), locate_source);
    let build_step = |step: &FindingStep| {
        json!({"location": {
            "physicalLocation": step.source.as_ref().map_or_else(|| input.clone(), locate_source),
            "message": build_message(&format!("{} at {}: {}", step.instruction, step.pc, step.label)),
        }})
    };
    let properties = json!({
        "id": method.id,
        "pc": finding.pc,
        "location": finding.location,
        "observed": finding.witness.is_some(),
        "command": finding.witness.as_ref().map(|witness| &witness.command),
    });
    json!({
        "ruleId": finding.kind,
        "level": "error",
        "message": build_message(&format!("{}, at {} in {}.", finding.message, finding.pc, method.format_title())),
        "locations": [{
            "physicalLocation": primary_location,
            "logicalLocations": [{"fullyQualifiedName": escape(&method.name), "kind": "function"}],
        }],
        "relatedLocations": [{"physicalLocation": input, "message": build_message("The compiled code")}],
        "codeFlows": [{"threadFlows": [{"locations": finding.steps.iter().map(build_step).collect::<Value>()}]}],
        "partialFingerprints": {
            "reheat/v1": finding.fingerprint,
            "reheat/v2": finding.baseline_entry.compute_key(),
        },
        "properties": merge_objects([properties, finding.properties.clone()]),
    })
}

/// In a message, square brackets can form a link and braces a placeholder.
fn build_message(text: &str) -> Value {
    let text = escape(text).replace("](", "\\](").replace('{', "{{").replace('}', "}}");
    json!({"text": text})
}

fn build_physical_location(path: &Path, line: Option<u64>) -> Value {
    let mut location = json!({"artifactLocation": {"uri": format_uri(path)}});
    if let Some(line) = line.filter(|&line| line > 0) {
        location["region"] = json!({"startLine": line});
    }
    location
}

fn format_uri(path: &Path) -> String {
    let path = path.strip_prefix(".").unwrap_or(path);
    let scheme = if path.has_root() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_URI))
}
