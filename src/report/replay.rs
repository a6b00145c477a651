//! Renders replays.

use super::json::format_address;
use super::text::{Style, Text, format_count_with_noun};
use crate::engine::EngineKind;
use crate::model::{Header, JavaType};
use crate::replay::{
    CodePosition, Deoptimization, Frame, Outcome, Replay, WrongMap, collect_unused,
};
use serde_json::{Value, json};

/// `names` are those of a scenario's cases.
pub fn render_text(header: &Header, names: Option<&[&str]>, replays: &[Replay]) -> Text {
    let mut text = Text::new();
    for (index, replay) in replays.iter().enumerate() {
        if let Some(name) = names.and_then(|names| names.get(index)) {
            let name =
                if name.is_empty() { format!("case {}", index + 1) } else { (*name).to_owned() };
            text.push_styled(Style::Label, format_args!("{name}: "));
        }
        add_replay(&mut text, header, replay);
    }
    for entry in collect_unused(replays) {
        text.push_styled(Style::Warning, "warning: ").push_line(&entry.description);
    }
    if names.is_some() && replays.len() > 1 {
        let failed_count = replays.iter().filter(|replay| !replay.failures.is_empty()).count();
        let stopped_count =
            replays.iter().filter(|replay| replay.outcome.name() == "stopped").count();
        text.push_styled(Style::Strong, format_count_with_noun(replays.len(), "case"))
            .push_line(format_args!(": {failed_count} failed, {stopped_count} stopped"));
    }
    text
}

pub(super) fn add_replay(text: &mut Text, header: &Header, replay: &Replay) {
    add_outcome(text, header, &replay.outcome);
    if let Some(position) = &replay.position {
        add_position(text, position);
    }
    match &replay.outcome {
        Outcome::Stopped { help: Some(help), .. } => {
            add_labeled_line(text, Style::Note, "help", help)
        }
        Outcome::Deoptimized { frames: Some(frames), .. } => {
            frames.iter().for_each(|frame| add_frame(text, frame))
        }
        _ => {}
    }
    for frame in &replay.interpreter_frames {
        text.push_plain("  interpreting ").push_styled(Style::Source, frame).end_line();
    }
    for Deoptimization { reason, position, count } in &replay.deoptimizations {
        let frame = format_innermost_frame(position);
        let repeats = if *count > 1 { format!(", {count} times") } else { String::new() };
        let description =
            format!("{reason} at {frame}, pc {:#x} of id {}{repeats}", position.pc, position.id);
        add_labeled_line(text, Style::Note, "deoptimized", &description);
    }
    replay
        .environment_inputs
        .iter()
        .for_each(|input| add_labeled_line(text, Style::Note, "input", input));
    if replay.engine == Some(EngineKind::Native) {
        add_labeled_line(text, Style::Faint, "engine", "native");
    }
    let noun = if header.osr_bci.is_some() { "local" } else { "argument" };
    for &index in &replay.changed_args {
        text.push_line(format_args!(
            "  {noun} {index} is now {}",
            format_value(&replay.args[index])
        ));
    }
    for (owner, fields) in &replay.statics {
        for (field, value) in fields.as_object().into_iter().flatten() {
            text.push_line(format_args!("  {owner}.{field} is now {}", format_value(value)));
        }
    }
    replay
        .objects
        .iter()
        .for_each(|object| add_labeled_line(text, Style::Faint, "where", &format_value(object)));
    replay
        .assumptions
        .iter()
        .for_each(|assumption| add_labeled_line(text, Style::Warning, "assumed", assumption));
    replay
        .failures
        .iter()
        .for_each(|failure| add_labeled_line(text, Style::Error, "failed", failure));
}

pub(super) fn add_labeled_line(text: &mut Text, style: Style, label: &str, content: &str) {
    text.push_styled(style, format_args!("  {label}: ")).push_line(content);
}

pub(super) fn add_outcome(text: &mut Text, header: &Header, outcome: &Outcome) {
    let is_void =
        header.descriptor.as_ref().is_some_and(|descriptor| descriptor.result == JavaType::Void);
    let (style, detail) = match outcome {
        Outcome::Returned(_) if is_void => (Style::Good, String::new()),
        Outcome::Returned(value) => (Style::Good, format!(" {}", format_value(value))),
        Outcome::Threw(class) => (Style::Warning, format!(" {class}")),
        Outcome::Deoptimized { reason, .. } => (Style::Warning, format!(": {reason}")),
        Outcome::Stopped { reason, .. } => (Style::Error, format!(": {reason}")),
    };
    text.push_styled(style, outcome.name()).push_line(detail);
}

fn format_innermost_frame(position: &CodePosition) -> String {
    position.scope.first().map_or(position.method.clone(), ToString::to_string)
}

fn add_position(text: &mut Text, position: &CodePosition) {
    let bytecode =
        position.bytecode.as_ref().map_or(String::new(), |bytecode| format!("{bytecode}, "));
    text.push_plain("  at ").push_styled(Style::Source, format_innermost_frame(position));
    text.push_styled(
        Style::Faint,
        format_args!(", {bytecode}pc {:#x} of id {}", position.pc, position.id),
    )
    .end_line();
    for frame in position.scope.iter().skip(1) {
        text.push_styled(Style::Faint, format_args!("     inlined in {frame}")).end_line();
    }
}

fn add_frame(text: &mut Text, frame: &Frame) {
    text.push_plain("  frame ").push_styled(Style::Source, &frame.position).end_line();
    for (noun, values) in
        [("local", &frame.locals), ("stack", &frame.stack), ("lock", &frame.monitors)]
    {
        for (index, value) in values.iter().enumerate().filter(|(_, value)| **value != json!({})) {
            text.push_line(format_args!("    {noun} {index} = {}", format_value(value)));
        }
    }
}

/// JSON on one line, with a space after each separator.
pub(super) fn format_value(value: &Value) -> String {
    let join = |items: Vec<String>| items.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", join(items.iter().map(format_value).collect())),
        Value::Object(fields) => {
            let format_field = |(key, value): (&String, &Value)| {
                format!("{}: {}", Value::from(key.as_str()), format_value(value))
            };
            format!("{{{}}}", join(fields.iter().map(format_field).collect()))
        }
        _ => value.to_string(),
    }
}

/// The fields of a single replay are at the top level. Named cases are also in the array `cases`.
pub fn render_json(
    header: &Header,
    names: Option<&[&str]>,
    replays: &[Replay],
    traces: Vec<Value>,
) -> Value {
    let mut cases: Vec<Value> = replays.iter().map(render_replay_json).collect();
    cases.iter_mut().zip(traces).for_each(|(case, trace)| case["trace"] = trace);
    let mut document = match (&mut cases[..], names) {
        ([only], None) => only.take(),
        ([only], Some(_)) => only.clone(),
        _ => json!({}),
    };
    document["method"] = header.name.clone().into();
    document["id"] = header.id.into();
    document["compiler"] = header.compiler.to_string().into();
    document["unused"] =
        collect_unused(replays).iter().map(|entry| entry.description.as_str()).collect();
    if let Some(names) = names {
        cases.iter_mut().zip(names).for_each(|(case, name)| case["name"] = (*name).into());
        document["cases"] = cases.into();
    }
    document
}

pub(super) fn render_outcome_json(outcome: &Outcome) -> Value {
    let mut fields = json!({ "outcome": outcome.name(), "value": null });
    match outcome {
        Outcome::Returned(value) => fields["value"] = value.clone(),
        Outcome::Threw(class) => fields["exception"] = json!(class),
        Outcome::Deoptimized { reason, frames } => {
            (fields["reason"], fields["frames"]) = (json!(reason), json!(frames))
        }
        Outcome::Stopped { reason, help } => {
            (fields["reason"], fields["help"]) = (json!(reason), json!(help))
        }
    }
    fields
}

pub(super) fn render_replay_json(replay: &Replay) -> Value {
    let mut fields = render_outcome_json(&replay.outcome);
    if let Some(position) = &replay.position {
        fields["at"] = render_position_json(position);
    }
    let deoptimizations = replay.deoptimizations.iter().map(
        |Deoptimization { reason, position, count }| {
        json!({ "reason": reason, "at": render_position_json(position), "count": count })
    },
    );
    for (key, list) in [
        ("deoptimizations", deoptimizations.collect()),
        ("interpreter_frames", json!(replay.interpreter_frames)),
        ("inputs", json!(replay.environment_inputs)),
    ] {
        if list != json!([]) {
            fields[key] = list;
        }
    }
    if let Some(engine) = replay.engine {
        fields["engine"] = json!(engine);
    }
    if replay.collection_count > 0 {
        fields["collections"] = replay.collection_count.into();
    }
    if let Some(WrongMap { kind, safepoint, location }) = &replay.wrong_map {
        fields["wrong_map"] = json!({
            "kind": kind,
            "method": safepoint.method,
            "id": safepoint.id,
            "pc": format_address(safepoint.pc),
            "location": location.to_string(),
        });
    }
    fields["args"] = json!(replay.args);
    fields["changed_args"] = json!(replay.changed_args);
    fields["statics"] = json!(replay.statics);
    fields["objects"] = json!(replay.objects);
    fields["assumptions"] = json!(replay.assumptions);
    fields["failures"] = json!(replay.failures);
    fields
}

fn render_position_json(position: &CodePosition) -> Value {
    json!({
        "method": position.method,
        "id": position.id,
        "pc": format_address(position.pc),
        "bytecode": position.bytecode,
        "scope": position.scope,
    })
}
