//! Renders the replays of recorded calls.

use super::replay::{add_replay, format_value, render_replay_json};
use super::text::{Style, Text, format_count_with_noun};
use crate::replay::Outcome;
use crate::replay::recorded::{CallVerdict, RecordedReplay};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// With more calls, the text lists only those that differ.
const MAX_LISTED_CALLS: usize = 40;
/// The number of characters of a value that the text shows.
const MAX_VALUE_LENGTH: usize = 100;

fn count_verdict(results: &[RecordedReplay], verdict: CallVerdict) -> usize {
    results.iter().filter(|result| result.get_verdict() == verdict).count()
}

/// Why the call stopped, without addresses.
fn describe_stop_reason(outcome: &Outcome) -> String {
    let (Outcome::Stopped { reason, .. } | Outcome::Deoptimized { reason, .. }) = outcome else {
        return String::new();
    };
    let words = reason.split(' ').map(|word| if word.starts_with("0x") { "0x…" } else { word });
    let prefix = if matches!(outcome, Outcome::Deoptimized { .. }) { "deoptimized: " } else { "" };
    prefix.to_owned() + &Vec::from_iter(words).join(" ")
}

/// The stopped calls by reason, the most frequent first.
fn group_stops(results: &[RecordedReplay]) -> Vec<(String, Vec<&RecordedReplay>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for result in results.iter().filter(|result| result.get_verdict() == CallVerdict::Stopped) {
        groups.entry(describe_stop_reason(&result.replay.outcome)).or_default().push(result);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| std::cmp::Reverse(group.1.len()));
    groups
}

fn format_short_value(value: &Value) -> String {
    let text = format_value(value);
    text.char_indices()
        .nth(MAX_VALUE_LENGTH)
        .map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

fn add_call(text: &mut Text, result: &RecordedReplay, is_detailed: bool) {
    let RecordedReplay { number, header, args, replay } = result;
    let arguments = Vec::from_iter(args.iter().map(format_short_value)).join(", ");
    text.push_styled(Style::Label, format_args!("call {number}, id {}: ", header.id));
    text.push_plain(format_args!("{}({arguments}) ", header.name));
    match &replay.outcome {
        Outcome::Returned(value) if !is_detailed && !value.is_null() => {
            text.push_styled(Style::Good, "returned")
                .push_line(format_args!(" {}", format_short_value(value)));
        }
        _ if is_detailed => add_replay(text, header, replay),
        outcome => super::replay::add_outcome(text, header, outcome),
    }
}

pub fn render_text(results: &[RecordedReplay]) -> Text {
    let (mut text, lists_all) = (Text::new(), results.len() <= MAX_LISTED_CALLS);
    for result in results {
        let is_different = result.get_verdict() == CallVerdict::Differed;
        if lists_all || is_different {
            add_call(&mut text, result, is_different || results.len() == 1);
        }
    }
    for (reason, calls) in group_stops(results).into_iter().filter(|_| !lists_all) {
        let RecordedReplay { number, header, .. } = calls[0];
        text.push_styled(Style::Warning, format_args!("{} stopped: ", calls.len()))
            .push_line(reason);
        text.push_styled(
            Style::Faint,
            format_args!("  such as --call {number}, of {}", header.name),
        )
        .end_line();
    }
    let [matched, differed, stopped] =
        [CallVerdict::Matched, CallVerdict::Differed, CallVerdict::Stopped]
            .map(|verdict| count_verdict(results, verdict));
    text.push_styled(Style::Strong, format_count_with_noun(results.len(), "call"))
        .push_line(format_args!(": {matched} matched, {differed} differed, {stopped} stopped"));
    text
}

fn render_call_json(result: &RecordedReplay) -> Value {
    let RecordedReplay { number, header, args, replay } = result;
    let verdict = match result.get_verdict() {
        CallVerdict::Matched => "matched",
        CallVerdict::Differed => "differed",
        CallVerdict::Stopped => "stopped",
    };
    let mut fields = render_replay_json(replay);
    let args_after = std::mem::replace(&mut fields["args"], json!(args));
    if !replay.changed_args.is_empty() {
        fields["args_after"] = args_after;
    }
    fields["call"] = json!(number);
    fields["method"] = json!(header.name);
    fields["id"] = json!(header.id);
    fields["compiler"] = json!(header.compiler);
    fields["verdict"] = json!(verdict);
    fields
}

pub fn render_json(results: &[RecordedReplay]) -> Value {
    let stops = group_stops(results).into_iter();
    json!({
        "summary": {
            "calls": results.len(),
            "matched": count_verdict(results, CallVerdict::Matched),
            "differed": count_verdict(results, CallVerdict::Differed),
            "stopped": count_verdict(results, CallVerdict::Stopped),
        },
        "stops": Value::from_iter(stops.map(|(reason, calls)| json!({ "reason": reason, "count": calls.len() }))),
        "calls": Value::from_iter(results.iter().map(render_call_json)),
    })
}
