//! The JSON document of `crash`.

use crate::crash::{CrashExplanation, CrashFinding, CrashFrame, CrashThread, DiagnosisKind};
use crate::report::json::format_address;
use serde_json::{Map, Value, json};

pub fn render_json(file: &str, explanation: &CrashExplanation) -> Value {
    let diagnosis = &explanation.diagnosis;
    let registers = explanation.registers.iter();
    let registers =
        registers.map(|&(it, value)| (it.name().to_owned(), format_address(value).into()));
    let origins = explanation.origins.iter();
    let origins =
        origins.map(|origin| json!({"register": origin.register.name(), "steps": origin.steps}));
    let crashed = explanation.threads.first();
    json!({
        "file": file,
        "release": explanation.release,
        "signal": explanation.signal,
        "signal_code": explanation.signal_code,
        "error": explanation.error,
        "pc": explanation.pc.map(format_address),
        "fault_address": explanation.fault_address.map(format_address),
        "instruction": explanation.instruction,
        "registers": Map::from_iter(registers),
        "origins": Vec::from_iter(origins),
        "diagnosis": {
            "kind": diagnosis.kind,
            "summary": diagnosis.kind.get_summary(),
            "tentative": diagnosis.is_tentative,
            "blames_jit": diagnosis.kind == DiagnosisKind::FaultyOopMap,
            "evidence": diagnosis.evidence,
            "help": diagnosis.kind.get_help(),
        },
        "thread": crashed.map(|thread| json!({"id": thread.id, "kind": thread.kind})),
        "frames": render_frames(explanation.get_frames(), true),
        "native_frames": render_frames(explanation.get_frames(), false),
        "other_threads": Vec::from_iter(explanation.threads.iter().skip(1).map(render_thread)),
        "verified_methods": explanation.verified_method_count,
        "findings": Vec::from_iter(explanation.findings.iter().map(render_finding)),
        "missing": explanation.missing_parts,
    })
}

fn render_thread(thread: &CrashThread) -> Value {
    json!({
        "id": thread.id,
        "kind": thread.kind,
        "frames": render_frames(&thread.frames, true),
        "native_frames": render_frames(&thread.frames, false),
    })
}

/// Either the Java frames or the others. `depth` orders the two lists relative to each other.
fn render_frames(frames: &[CrashFrame], is_java: bool) -> Value {
    let selected = frames.iter().enumerate().filter(|(_, frame)| frame.is_java() == is_java);
    selected.map(|(depth, frame)| render_frame(depth, frame)).collect()
}

fn render_frame(depth: usize, frame: &CrashFrame) -> Value {
    let pc = frame.pc.map(format_address);
    if !frame.is_java() {
        let function = Some(&frame.name).filter(|name| !name.is_empty());
        return json!({"function": function, "library": frame.library, "kind": frame.kind, "pc": pc, "depth": depth});
    }
    let references = frame.references.iter().map(|reference| {
        json!({
            "location": reference.location.to_string(),
            "address": format_address(reference.address),
            "class": reference.class,
            "invalid": reference.is_invalid,
        })
    });
    let call = frame.call.as_ref();
    json!({
        "method": frame.name,
        "line": frame.line,
        "id": frame.id,
        "bci": frame.bci,
        "nearest": frame.is_nearest,
        "kind": frame.kind,
        "compiler": frame.compiler,
        "pc": pc,
        "call": call.map(|(pc, text)| json!({"pc": format_address(*pc), "instruction": text})),
        "references": Vec::from_iter(references),
        "depth": depth,
    })
}

fn render_finding(CrashFinding { header, finding, relation, .. }: &CrashFinding) -> Value {
    json!({
        "kind": finding.kind.code(),
        "method": header.name,
        "id": header.id,
        "pc": format_address(finding.pc),
        "location": finding.location.map(|location| location.to_string()),
        "message": finding.message,
        "map": finding.map,
        "source": finding.source,
        "relation": relation,
    })
}
