//! Findings as a compiler prints errors, then what was not checked, then one line of totals.

use super::{Check, CheckResults};
use crate::ci::Status;
use crate::report::text::{Style, Text, format_count_with_noun};

/// The default limit on the unchecked methods, and on the gaps, that are listed.
const MAX_ITEM_COUNT: usize = 10;
/// The default limit on the reasons for gaps that are listed.
const MAX_REASON_COUNT: usize = 20;

/// `verbose` names everything that was not checked, and prints every note.
pub fn render<C: Check>(results: &CheckResults<C>, verbose: bool) -> Text {
    let mut text = Text::new();
    for (_, finding) in results.iter_findings() {
        text.append(&finding.rendered).end_line();
    }
    for note in results.methods.iter().flat_map(|method| &method.notes).filter(|_| verbose) {
        text.append(&note.rendered).end_line();
    }
    for line in list_incomplete_items(results, verbose) {
        text.append(&line).end_line();
    }
    for caveat in if verbose { results.format_caveats(usize::MAX) } else { results.list_caveats() }
    {
        text.push_styled(Style::Note, "note").push_plain(": ").push_line(caveat);
    }
    for line in list_gap_reasons(results, verbose) {
        text.append(&line).end_line();
    }
    text.append(&render_conclusion(results)).end_line();
    text
}

/// A line for each unchecked method and, if gaps are rejected, for each gap.
/// `verbose` lifts the limit on their number, and lists gaps in any case.
pub fn list_incomplete_items<C: Check>(results: &CheckResults<C>, verbose: bool) -> Vec<Text> {
    let unchecked = results
        .iter_unchecked()
        .map(|(method, reason)| format!("{} in {}: {reason}", method.format_title(), method.file));
    let max_count = if verbose { usize::MAX } else { MAX_ITEM_COUNT };
    let mut lines = format_items(Style::Warning, "unchecked", unchecked, max_count);
    if verbose || results.totals.rejects_gaps() {
        let gaps = results.iter_gap_descriptions();
        lines.extend(format_items(Style::Warning, C::GAP_LABEL, gaps, max_count));
    }
    lines
}

fn format_items(
    style: Style,
    label: &str,
    mut items: impl Iterator<Item = String>,
    max_count: usize,
) -> Vec<Text> {
    let mut messages: Vec<_> = items.by_ref().take(max_count).collect();
    if let omitted_count @ 1.. = items.count() {
        messages.push(format!("{omitted_count} more; --verbose names them"));
    }
    messages.iter().map(|message| Text::from_labeled(style, label, message)).collect()
}

/// A line for each reason for gaps. `verbose` lifts the limit on their number.
pub fn list_gap_reasons<C: Check>(results: &CheckResults<C>, verbose: bool) -> Vec<Text> {
    let style = if results.totals.rejects_gaps() { Style::Warning } else { Style::Note };
    let reasons = results.totals.rank_gap_reasons().into_iter().map(|reason| reason.description);
    format_items(style, C::GAP_LABEL, reasons, if verbose { usize::MAX } else { MAX_REASON_COUNT })
}

/// `ok: no findings in 2 methods; 74 safepoints, 74 reached by a run, 72 proved`.
pub fn render_conclusion<C: Check>(results: &CheckResults<C>) -> Text {
    let format_count = |count: u64, noun| format_count_with_noun(count as usize, noun);
    let (mut text, findings) = match results.count_findings() {
        0 if results.has_checked_nothing() => {
            (Text::from_styled(Style::Warning, "incomplete"), "nothing checked".to_owned())
        }
        0 if results.get_status() == Status::Clean => {
            (Text::from_styled(Style::Good, "ok"), "no findings".to_owned())
        }
        0 => (Text::from_styled(Style::Warning, "incomplete"), "no findings".to_owned()),
        findings => (Text::from_styled(Style::Error, "failed"), format_count(findings, "finding")),
    };
    let methods = format_count_with_noun(results.methods.len(), "method");
    text.push_styled(Style::Strong, format_args!(": {findings} in {methods}"));
    let method_counts = [
        (results.iter_unchecked().count(), "unchecked"),
        (results.iter_skipped().count(), "skipped"),
    ];
    for (count, adjective) in method_counts.into_iter().filter(|part| part.0 > 0) {
        text.push_plain(format_args!(", {count} {adjective}"));
    }
    let other_counts = [
        (results.count_discarded(), "method", "discarded by the JVM"),
        (results.accepted_count, "finding", "in the baseline"),
        (results.unreadable.len() as u64, "file", "unreadable"),
    ];
    let other_parts = (other_counts.into_iter().filter(|part| part.0 > 0))
        .map(|(count, noun, suffix)| format!("{} {suffix}", format_count(count, noun)));
    for part in results.totals.describe_totals().into_iter().chain(other_parts) {
        text.push_plain(format_args!("; {part}"));
    }
    text
}
