//! The JSON of `verify` and `fuzz`.

use super::{Check, CheckResults, CheckedMethod, Diagnostic, FindingStep, Gap, SourceLine};
use serde_json::{Map, Value, json};

pub fn render<C: Check>(results: &CheckResults<C>) -> Value {
    let render_file = |(file, reason): &(String, &str)| json!({"file": file, "reason": reason});
    let methods = results.methods.iter();
    let notes = methods.flat_map(|method| method.notes.iter().map(move |note| (method, note)));
    json!({
        "summary": merge_objects([
            json!({
                "methods": results.methods.len(),
                "unchecked": results.iter_unchecked().count(),
                "skipped": results.iter_skipped().count(),
            }),
            results.totals.render_totals(),
            json!({
                "findings": results.count_findings(),
                "accepted": results.accepted_count,
                "discarded": results.count_discarded(),
                "caveats": results.list_caveats(),
            }),
            render_gap_reasons(&results.totals),
        ]),
        "findings": results.iter_findings().map(render_finding).collect::<Value>(),
        (C::GAP_LABEL): results.iter_gaps().map(render_gap).collect::<Value>(),
        "unchecked": results.iter_unchecked().map(render_method).collect::<Value>(),
        "skipped": results.iter_skipped().map(render_method).collect::<Value>(),
        "passed_over": results.ignored_files.iter().map(render_file).collect::<Value>(),
        "notes": notes.map(render_finding).collect::<Value>(),
        "unreadable": results.unreadable.iter().map(ToString::to_string).collect::<Value>(),
        "errors": results.list_errors(),
    })
}

/// One object with the fields of all `objects`, in order.
pub fn merge_objects(objects: impl IntoIterator<Item = Value>) -> Value {
    let into_fields = |object| match object {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    objects.into_iter().flat_map(into_fields).collect()
}

/// An object whose one field has the count of each reason's code, most frequent first.
pub(super) fn render_gap_reasons<C: Check>(totals: &C) -> Value {
    let reasons = totals.rank_gap_reasons().into_iter();
    let counts: Value = reasons.map(|reason| (reason.code, reason.count)).collect();
    json!({format!("{}_reasons", C::GAP_LABEL): counts})
}

fn render_gap<D>((method, gap): (&CheckedMethod<D>, Gap)) -> Value {
    let identity = json!({"method": method.name, "id": method.id});
    merge_objects([identity, gap.fields, json!({"file": method.file})])
}

fn render_method<D>((method, reason): (&CheckedMethod<D>, &str)) -> Value {
    json!({"method": method.name, "id": method.id, "file": method.file, "reason": reason})
}

fn render_finding<D>((method, finding): (&CheckedMethod<D>, &Diagnostic)) -> Value {
    let fields = json!({
        "kind": finding.kind,
        "method": method.name,
        "id": method.id,
        "pc": finding.pc,
        "location": finding.location,
        "observed": finding.witness.is_some(),
        "compiler": method.compiler,
        "file": method.file,
        "message": finding.message,
        "source": finding.source.as_ref().map(render_source),
        "steps": finding.steps.iter().map(render_step).collect::<Value>(),
        "account": finding.witness.as_ref().map(|witness| &witness.description),
        "command": finding.witness.as_ref().map(|witness| &witness.command),
        "fingerprint": finding.fingerprint,
    });
    merge_objects([fields, finding.properties.clone()])
}

fn render_step(step: &FindingStep) -> Value {
    json!({"role": step.role, "pc": step.pc, "instruction": step.instruction, "label": step.label})
}

fn render_source(source: &SourceLine) -> Value {
    json!({"file": source.path.to_string_lossy(), "line": source.line})
}
