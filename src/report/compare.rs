//! Renders comparisons of compiled versions.

use super::header::{format_version, render_signature};
use super::replay::{
    add_labeled_line, add_outcome, add_replay, render_outcome_json, render_replay_json,
};
use super::text::{Style, Text, format_count_with_noun, quote_word};
use crate::replay::{Comparison, Difference, Version, Versions};
use serde_json::{Value, json};

/// The name of the version's input, if there are two inputs.
fn get_file_name<'a>(versions: &Versions, version: &Version<'a>) -> Option<&'a str> {
    let has_two_inputs =
        versions.runnable.iter().any(|other| !std::ptr::eq(other.dump, version.dump));
    has_two_inputs.then(|| version.dump.name())
}

fn format_label(versions: &Versions, version: &Version) -> String {
    let file = get_file_name(versions, version).map_or(String::new(), |file| format!(" in {file}"));
    format!("{}{file}", format_version(version.header()))
}

pub fn render_text(versions: &Versions, comparison: &Comparison) -> Text {
    let mut text = render_signature(versions.runnable[0].header());
    text.end_line();
    for name in &comparison.unified {
        add_labeled_line(&mut text, Style::Note, "given one value in both JVMs", name);
    }
    if let Some(difference) = &comparison.difference {
        add_difference(text.push_styled(Style::Error, "the versions differ"), versions, difference);
        return text;
    }
    let counts = comparison.answered.iter().zip(&comparison.obstacles);
    for (version, (compared_count, inconclusive_outcome)) in versions.runnable.iter().zip(counts) {
        text.push_styled(Style::Label, format_args!("  {}: ", format_label(versions, version)))
            .push_plain(format_args!("compared on {compared_count}"));
        match inconclusive_outcome {
            Some(outcome) => {
                add_outcome(text.push_plain("; on others it "), version.header(), outcome)
            }
            None => drop(text.end_line()),
        }
    }
    for version in &versions.skipped {
        text.push_styled(Style::Label, format_args!("  {}: ", format_label(versions, version)))
            .push_line("skipped, since it cannot be called with the method's arguments");
    }
    for assumption in &comparison.assumptions {
        add_labeled_line(&mut text, Style::Warning, "assumed", assumption);
    }
    for stub in &comparison.unmatched_stubs {
        add_labeled_line(&mut text, Style::Warning, "unused", &stub.description);
    }
    if let Some(undecided) = &comparison.undecided {
        add_difference(text.push_styled(Style::Warning, "undecided"), versions, undecided);
    }
    let (style, verdict) = match comparison.is_incomplete() {
        true => (Style::Warning, "incomplete"),
        false => (Style::Good, "no difference"),
    };
    let input_count = format_count_with_noun(comparison.inputs, "input");
    text.push_styled(style, verdict)
        .push_line(format_args!(": {} of {input_count} compared", comparison.compared));
    text
}

/// Continues the last line of `text`.
fn add_difference(text: &mut Text, versions: &Versions, difference: &Difference) {
    text.push_line(format_args!(": {}", difference.summary));
    let format_option = |arg: &Value| format!("--arg {}", quote_word(&arg.to_string()));
    let options: Vec<_> = difference.args.iter().map(format_option).collect();
    text.push_styled(Style::Note, "input: ").push_line(options.join(" "));
    for (index, replay) in &difference.replays {
        let version = &versions.runnable[*index];
        text.push_styled(Style::Label, format_args!("{}: ", format_label(versions, version)));
        add_replay(text, version.header(), replay);
    }
}

pub fn render_json(versions: &Versions, comparison: &Comparison) -> Value {
    let render_identity = |version: &Version| {
        let header = version.header();
        json!({ "file": get_file_name(versions, version), "id": header.id, "compiler": header.compiler })
    };
    let render_version = |(index, version): (usize, _)| {
        let mut fields = render_identity(version);
        fields["compared"] = json!(comparison.answered[index]);
        fields["obstacle"] = json!(comparison.obstacles[index].as_ref().map(render_outcome_json));
        fields
    };
    json!({
        "method": versions.runnable[0].header().name,
        "versions": versions.runnable.iter().enumerate().map(render_version).collect::<Value>(),
        "skipped": versions.skipped.iter().map(render_identity).collect::<Value>(),
        "inputs": comparison.inputs,
        "compared": comparison.compared,
        "assumptions": comparison.assumptions,
        "unused": comparison.unmatched_stubs.iter().map(|stub| &*stub.description).collect::<Value>(),
        "unified": comparison.unified,
        "difference": comparison.difference.as_ref().map(build_difference_json),
        "undecided": comparison.undecided.as_ref().map(build_difference_json),
    })
}

fn build_difference_json(difference: &Difference) -> Value {
    let results = difference.replays.iter().map(|(index, replay)| {
        let mut result = render_replay_json(replay);
        result["version"] = (*index).into();
        result
    });
    json!({ "summary": difference.summary, "args": difference.args, "results": results.collect::<Value>() })
}
