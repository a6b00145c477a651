//! Formats MoarVM specializations as text and JSON: lists, graphs, violations and replay results.

use super::check::{Diagnostic, FindingStep, Snippet, SourceLine, StepRole};
use super::table::Align;
use super::text::{Style, Text, format_count_with_noun};
use super::verify::MethodResult;
use crate::ci::{BaselineEntry, FindingSite};
use crate::moar::{
    Block, Graph, Instruction, Number, ReplayOutcome, ReplayResult, Specialization, Violation,
    ViolationSite,
};
use crate::verify::{Summary, Verdict};
use serde_json::{Value, json};

const COMPILER: &str = "spesh";

pub fn get_last_graph(specialization: &Specialization) -> &Graph {
    specialization.graphs.last().expect("a specialization has a graph")
}

pub fn format_signature(specialization: &Specialization) -> Text {
    let mut text = Text::from_styled(Style::Strong, &specialization.name);
    if let Some(callsite) = &get_last_graph(specialization).callsite {
        text.push_styled(Style::Faint, format_args!("({callsite})"));
    }
    if let Some((file, line)) = &specialization.source {
        text.push_styled(Style::Source, format_args!(" {file}:{line}"));
    }
    text
}

pub const COLUMNS: [(&str, Align); 5] = [
    ("id", Align::Right),
    ("blocks", Align::Right),
    ("instructions", Align::Right),
    ("deopt points", Align::Right),
    ("routine", Align::Left),
];

pub fn format_list_row(specialization: &Specialization) -> Vec<Text> {
    let graph = get_last_graph(specialization);
    let counts = [
        specialization.id as usize,
        graph.blocks.len(),
        graph.iter_instructions().count(),
        graph.count_deopt_points(),
    ];
    let counts = counts.into_iter().map(Text::from_plain);
    counts.chain([format_signature(specialization)]).collect()
}

/// Estimates the size in bytes of machine code with the same instruction count.
pub fn estimate_code_size(specialization: &Specialization) -> u64 {
    5 * get_last_graph(specialization).iter_instructions().count() as u64
}

/// Returns the JSON fields of a compiled method's header. `code_size` is the instruction count, and
/// `safepoints` the deopt point count.
pub fn build_header_json(file: &str, specialization: &Specialization) -> Value {
    let graph = get_last_graph(specialization);
    json!({
        "id": specialization.id,
        "name": specialization.name,
        "descriptor": graph.callsite.as_ref().map(|callsite| format!("({callsite})")),
        "compiler": COMPILER,
        "tier": null,
        "osr": false,
        "code_size": graph.iter_instructions().count(),
        "safepoints": graph.count_deopt_points(),
        "file": file,
        "line": graph.line,
    })
}

pub fn format_listing(specialization: &Specialization) -> Text {
    let graph = get_last_graph(specialization);
    let mut text = format_signature(specialization);
    let (block_count, deopt_point_count) = (
        format_count_with_noun(graph.blocks.len(), "block"),
        format_count_with_noun(graph.count_deopt_points(), "deopt point"),
    );
    text.end_line().push_line(format_args!(
        "  {COMPILER}, id {}, {block_count}, {deopt_point_count}",
        specialization.id
    ));
    if let Some(reason) = specialization.get_unusable_reason() {
        text.push_styled(Style::Warning, "  incomplete: ").push_line(reason);
    }
    for block in &graph.blocks {
        text.end_line().append(&format_block_heading(block)).end_line();
        for instruction in &block.instructions {
            text.push_plain("  ").append(&format_instruction(instruction));
            for (index, (style, remark)) in iter_remarks(graph, instruction).enumerate() {
                if index > 0 {
                    text.end_line();
                }
                text.pad_to(52).push_styled(Style::Faint, " ; ").push_styled(style, remark);
            }
            text.end_line();
        }
    }
    text
}

pub fn format_instruction(instruction: &Instruction) -> Text {
    let mut text = Text::from_styled(Style::Mnemonic, &instruction.opcode);
    let operands: Vec<String> = instruction.operands.iter().map(ToString::to_string).collect();
    if !operands.is_empty() {
        text.pad_to(16).push_plain(format_args!(" {}", operands.join(", ")));
    }
    text
}

pub fn format_block_heading(block: &Block) -> Text {
    let mut text = Text::from_styled(Style::Label, format_args!("BB {}:", block.number));
    if let Some(line) = block.source_line {
        text.push_styled(Style::Source, format_args!(" line {line}"));
    }
    if block.is_inlined {
        text.push_plain(", inlined");
    }
    for (index, successor) in block.successors.iter().enumerate() {
        text.push_styled(
            Style::Faint,
            format_args!("{} {successor}", if index == 0 { ", goes to" } else { "," }),
        );
    }
    text
}

pub fn iter_remarks(
    graph: &Graph,
    instruction: &Instruction,
) -> impl Iterator<Item = (Style, String)> {
    let annotations =
        instruction.annotations.iter().map(|annotation| (Style::Map, annotation.to_string()));
    let facts = instruction.get_definition().and_then(|version| graph.facts.get(&version));
    let comments = instruction.comments.iter().map(|comment| (Style::Faint, comment.clone()));
    annotations.chain(facts.map(|facts| (Style::Plain, format!("facts: {facts}")))).chain(comments)
}

pub fn build_listing_json(file: &str, specialization: &Specialization) -> Value {
    let graph = get_last_graph(specialization);
    let build_instruction = |instruction: &Instruction| {
        let remarks: Value = iter_remarks(graph, instruction).map(|(_, remark)| remark).collect();
        json!({"text": instruction.to_string(), "remarks": remarks})
    };
    let build_block = |block: &Block| {
        json!({
            "number": block.number,
            "successors": block.successors,
            "inlined": block.is_inlined,
            "instructions": block.instructions.iter().map(build_instruction).collect::<Value>(),
        })
    };
    let mut fields = build_header_json(file, specialization);
    fields["defect"] = specialization.get_unusable_reason().into();
    fields["blocks"] = graph.blocks.iter().map(build_block).collect();
    fields
}

pub fn build_method_result(
    file: &str,
    specialization: &Specialization,
    violations: &[Violation],
) -> MethodResult {
    let build_diagnostics = |is_note: bool| -> Vec<Diagnostic> {
        let violations = violations.iter().filter(|violation| violation.is_note == is_note);
        let build = |(index, violation)| build_diagnostic(file, specialization, index, violation);
        violations.enumerate().map(build).collect()
    };
    let findings = build_diagnostics(false);
    let verdict = if findings.is_empty() { Verdict::Clean } else { Verdict::Faulty };
    MethodResult {
        file: file.to_owned(),
        line: Some(get_last_graph(specialization).line),
        name: specialization.name.clone(),
        descriptor: None,
        compiler: COMPILER.to_owned(),
        id: specialization.id,
        verdict: specialization.get_unusable_reason().map_or(verdict, Verdict::Unchecked),
        details: Default::default(),
        findings,
        notes: build_diagnostics(true),
    }
}

/// The safepoint counts stay zero, because a graph has no oop maps.
pub fn compute_summary(result: &MethodResult) -> Summary {
    Summary {
        method_count: 1,
        unchecked_count: matches!(result.verdict, Verdict::Unchecked(_)).into(),
        finding_count: result.findings.len() as u64,
        ..Summary::default()
    }
}

fn build_diagnostic(
    file: &str,
    specialization: &Specialization,
    index: usize,
    violation: &Violation,
) -> Diagnostic {
    let (kind, rule) = violation.rule.get_id_and_description();
    let primary_site = violation.sites.last().expect("a violation has a site");
    let source =
        specialization.source.clone().map(|(file, line)| SourceLine { path: file.into(), line });
    let build_step = |site: &ViolationSite| FindingStep {
        role: if site == primary_site { StepRole::Use } else { StepRole::Origin },
        pc: format!("BB {}", site.block_number),
        address: None,
        instruction: site.text.clone(),
        label: site.label.to_owned(),
        source: None,
    };
    let level = if violation.is_note { (Style::Note, "note") } else { (Style::Error, "error") };
    let gutter_width =
        violation.sites.iter().map(|site| site.line.to_string().len()).max().unwrap_or(0);
    let mut snippet = Snippet::new(level, kind, &violation.message, gutter_width);
    let Specialization { name, id, .. } = specialization;
    let routine = format!(
        "{name} ({COMPILER}, id {id}), BB {} of the {} graph",
        primary_site.block_number, violation.stage
    );
    snippet.add_locations([routine, format!("{file}:{}", primary_site.line)]);
    for site in &violation.sites {
        let line = Text::from_plain(&site.text);
        snippet.add_quoted_line(site.line, &line);
        snippet.add_label(line.get_width(), site == primary_site, site.label);
    }
    let position = format!("{} {}", violation.stage, violation.message);
    let location = violation.version.map(|version| version.to_string());
    let site = FindingSite {
        descriptor: None,
        compiler: COMPILER.to_owned(),
        position: position.clone(),
        location: location.clone(),
        occurrence: 0,
    };
    Diagnostic {
        index,
        kind,
        rule,
        message: violation.message.clone(),
        fingerprint: crate::verify::compute_fingerprint(&format!("{kind} {name} {position}")),
        baseline_entry: BaselineEntry { kind: kind.into(), method: name.clone(), site: Some(site) },
        pc: format!("BB {}", primary_site.block_number),
        location,
        source,
        steps: violation.sites.iter().map(build_step).collect(),
        witness: None,
        properties: Value::Null,
        rendered: snippet.finish(),
    }
}

/// Encodes NaN and the infinities as strings, because JSON numbers cannot represent them.
fn build_number_json(number: Number) -> Value {
    match number {
        Number::Int(integer) => integer.into(),
        Number::Num(float) if float.is_finite() => float.into(),
        Number::Num(float) => float.to_string().replace("inf", "Infinity").into(),
    }
}

pub fn format_replay(replay: &ReplayResult) -> Text {
    let mut text = Text::new();
    match &replay.outcome {
        ReplayOutcome::Returned(None) => text.push_styled(Style::Good, "returned"),
        ReplayOutcome::Returned(Some(value)) => {
            text.push_styled(Style::Good, "returned ").push_plain(build_number_json(*value))
        }
        ReplayOutcome::Threw(message) => {
            text.push_styled(Style::Warning, "threw ").push_plain(message)
        }
        ReplayOutcome::Stopped(reason) => {
            text.push_styled(Style::Error, "stopped").push_plain(": ").push_plain(reason)
        }
    }
    .end_line();
    for assumption in &replay.assumptions {
        text.push_styled(Style::Note, "assumed").push_plain(": ").push_line(assumption);
    }
    text
}

pub fn build_replay_json(replay: &ReplayResult, arguments: &[Number]) -> Value {
    let mut fields = match &replay.outcome {
        ReplayOutcome::Returned(value) => {
            json!({"outcome": "returned", "value": value.map(build_number_json)})
        }
        ReplayOutcome::Threw(message) => json!({"outcome": "threw", "exception": message}),
        ReplayOutcome::Stopped(reason) => json!({"outcome": "stopped", "reason": reason}),
    };
    fields["args"] = arguments.iter().copied().map(build_number_json).collect();
    fields["assumptions"] = json!(replay.assumptions);
    fields
}
