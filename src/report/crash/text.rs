//! The explanation of a crash, on one screen.

use crate::crash::{
    CrashExplanation, CrashFinding, CrashFrame, CrashThread, DiagnosisKind, FrameKind,
};
use crate::model::{SourceFrame, ThreadKind};
use crate::report::header::format_version;
use crate::report::listing::AnnotatedListing;
use crate::report::text::{Style, Text, format_count_with_noun};
use std::collections::BTreeMap;

/// The numbers of instructions before and after the faulting one.
const PRECEDING_INSTRUCTION_COUNT: usize = 4;
const FOLLOWING_INSTRUCTION_COUNT: usize = 1;
const INSTRUCTION_WIDTH: usize = 36;
/// The limits that keep the report on one screen.
const MAX_FINDING_COUNT: usize = 2;
const MAX_ORIGIN_COUNT: usize = 3;
const MAX_FRAME_COUNT: usize = 10;
const MAX_NATIVE_RUN_LENGTH: usize = 3;

/// The code that the report quotes.
pub struct CrashCode<'a> {
    /// By their index in the input.
    pub methods: BTreeMap<usize, AnnotatedListing<'a>>,
    pub excerpt: Option<AnnotatedListing<'a>>,
}

/// `shows_all` lifts the limits on the numbers of frames, threads and findings.
pub fn render_text(explanation: &CrashExplanation, code: &CrashCode, shows_all: bool) -> Text {
    let mut text = render_headline(explanation);
    text.end_line();
    for (index, (title, body)) in render_sections(explanation, code, shows_all).iter().enumerate() {
        if index > 0 {
            text.end_line().append(title).end_line();
        }
        text.append(body);
    }
    if !explanation.missing_parts.is_empty() {
        text.end_line();
    }
    for part in &explanation.missing_parts {
        text.append(&Text::from_labeled(Style::Warning, "missing", part)).end_line();
    }
    text
}

/// `crash: probably a stack overflow`.
pub fn render_headline(explanation: &CrashExplanation) -> Text {
    let diagnosis = &explanation.diagnosis;
    let qualifier = if diagnosis.is_tentative { "probably " } else { "" };
    let mut text = Text::from_styled(Style::Error, "crash");
    text.push_styled(Style::Strong, format_args!(": {qualifier}{}", diagnosis.kind.get_summary()));
    text
}

/// The title and the body of each section. The first is the diagnosis.
pub fn render_sections(
    explanation: &CrashExplanation,
    code: &CrashCode,
    shows_all: bool,
) -> Vec<(Text, Text)> {
    let mut sections = vec![
        (Text::from_styled(Style::Strong, "Diagnosis"), render_diagnosis(explanation, shows_all)),
        (render_event(explanation), render_instruction(explanation, code, shows_all)),
    ];
    for (index, thread) in explanation.threads.iter().enumerate() {
        let has_frames = !thread.frames.is_empty();
        if has_frames && (index == 0 || shows_all || is_involved(explanation, thread)) {
            sections.push((
                render_thread_title(thread, index == 0),
                render_frames(thread, code, shows_all),
            ));
        }
    }
    sections
}

/// Whether `thread` holds an invalid reference, or is the only one besides the crashed thread.
fn is_involved(explanation: &CrashExplanation, thread: &CrashThread) -> bool {
    let first_invalid = explanation.threads.iter().find(|thread| {
        let mut references = thread.frames.iter().flat_map(|frame| &frame.references);
        references.any(|reference| reference.is_invalid == Some(true))
    });
    explanation.threads.len() == 2 || first_invalid.is_some_and(|it| std::ptr::eq(it, thread))
}

fn get_limit(limit: usize, shows_all: bool) -> usize {
    if shows_all { usize::MAX } else { limit }
}

/// `missing-oop in RawOop::make (c2, id 24) at 0x…`.
pub fn format_finding_title(CrashFinding { header, finding, .. }: &CrashFinding) -> String {
    format!("{} in {} ({}) at {:#x}", finding.kind, header.name, format_version(header), finding.pc)
}

fn render_diagnosis(explanation: &CrashExplanation, shows_all: bool) -> Text {
    let (diagnosis, findings, mut text) =
        (&explanation.diagnosis, &explanation.findings, Text::new());
    let mut push_item = |style, label, message: &dyn std::fmt::Display| {
        text.push_plain("  ").append(&Text::from_labeled(style, label, message)).end_line();
    };
    let limit = get_limit(MAX_FINDING_COUNT, shows_all);
    for ranked @ CrashFinding { finding, relation, .. } in findings.iter().take(limit) {
        let source = finding.source.first().map_or_default(|frame| format!(", {frame}"));
        push_item(
            Style::Error,
            "finding",
            &format_args!("{}{source}", format_finding_title(ranked)),
        );
        push_item(Style::Faint, "  fault", &finding.message);
        push_item(Style::Faint, "  relation", &relation.get_description());
    }
    if let count @ 1.. = findings.len().saturating_sub(limit) {
        push_item(
            Style::Error,
            "finding",
            &format_args!("{count} more; `reheat verify` prints all"),
        );
    }
    diagnosis.evidence.iter().for_each(|fact| push_item(Style::Note, "evidence", fact));
    let methods = format_count_with_noun(explanation.verified_method_count, "verified method");
    let verdict = match (diagnosis.kind, explanation.verified_method_count) {
        (
            DiagnosisKind::FaultyOopMap | DiagnosisKind::NativeMemory | DiagnosisKind::Compiler,
            _,
        ) => None,
        _ if !findings.is_empty() => {
            Some("no evidence connects a finding to this crash".to_owned())
        }
        (_, 0) => {
            Some("not blamed: the input has no method whose oop maps can be verified".to_owned())
        }
        _ => Some(format!("not blamed: no finding in the oop maps of {methods}")),
    };
    verdict.iter().for_each(|verdict| push_item(Style::Note, "JIT", verdict));
    push_item(Style::Good, "help", &diagnosis.kind.get_help());
    text
}

/// `SIGSEGV (SEGV_MAPERR) at pc 0x…, accessing 0x…, on JDK 25`.
fn render_event(explanation: &CrashExplanation) -> Text {
    let name = explanation.signal.as_ref().or(explanation.error.as_ref());
    let mut text =
        Text::from_styled(Style::Strong, name.map_or("an unknown event", String::as_str));
    let details = [
        explanation.signal_code.as_ref().map(|code| format!(" ({code})")),
        explanation.pc.map(|pc| format!(" at pc {pc:#x}")),
        explanation.fault_address.map(|address| format!(", accessing {address:#x}")),
        explanation.release.map(|release| format!(", on JDK {release}")),
    ];
    text.push_plain(details.into_iter().flatten().collect::<String>());
    text
}

fn render_instruction(explanation: &CrashExplanation, code: &CrashCode, shows_all: bool) -> Text {
    let mut text = Text::new();
    let method =
        explanation.get_frames().first().and_then(|frame| code.methods.get(&frame.method_index?));
    let Some((listing, pc)) = code.excerpt.as_ref().or(method).zip(explanation.pc) else {
        return text;
    };
    let Some(index) = listing.code.find_index(pc) else { return text };
    let first = index.index().saturating_sub(PRECEDING_INSTRUCTION_COUNT);
    let last = index.index() + FOLLOWING_INSTRUCTION_COUNT;
    for instruction in listing.code.instructions.iter().take(last + 1).skip(first) {
        text.push_styled(Style::Error, if instruction.pc == pc { "=>" } else { "  " });
        text.push_styled(Style::Faint, format_args!("{:#x} ", instruction.pc));
        // Offsets count from a method's start, which an excerpt may omit.
        if listing.method.is_static.is_some() || code.excerpt.is_none() {
            text.push_styled(
                Style::Faint,
                format_args!("{} ", listing.format_offset(instruction.pc)),
            );
        }
        let remark_column = text.get_width() + INSTRUCTION_WIDTH;
        text.push_plain(" ");
        for (style, token) in listing.format_instruction(instruction.pc).iter_spans() {
            // `show` has no listing of an excerpt, in which to look up a label.
            match instruction
                .get_direct_target()
                .filter(|_| style == Style::Label && code.excerpt.is_some())
            {
                Some(target) => text.push_styled(style, format_args!("{target:#x}")),
                None => text.push_styled(style, token),
            };
        }
        if let Some(remark) = listing.list_remarks(instruction).first() {
            text.pad_to(remark_column).push_styled(Style::Faint, format_args!(" ; {remark}"));
        }
        text.end_line();
    }
    for &(register, value) in &explanation.registers {
        text.push_plain(format_args!("  {} = ", register.name()));
        text.push_styled(Style::Number, format_args!("{value:#x}")).end_line();
        let origins = explanation.origins.iter().filter(|origin| origin.register == register);
        for (index, origin) in origins.take(get_limit(MAX_ORIGIN_COUNT, shows_all)).enumerate() {
            for (step_index, step) in origin.steps.iter().enumerate() {
                let prefix = match (index, step_index) {
                    (0, 0) => "    ",
                    (_, 0) => "    or ",
                    _ => "      then ",
                };
                text.push_styled(Style::Faint, prefix).push_line(step);
            }
        }
    }
    text
}

fn render_thread_title(thread: &CrashThread, has_crashed: bool) -> Text {
    let kind = match thread.kind {
        ThreadKind::Java => "Java thread",
        ThreadKind::Compiler => "Compiler thread",
        ThreadKind::Collector => "Collector thread",
        ThreadKind::Other => "Thread",
    };
    let mut text = Text::from_styled(Style::Strong, kind);
    text.push_plain(thread.id.map_or_default(|id| format!(" {id}")));
    text.push_plain(if has_crashed { ", which crashed" } else { "" });
    text
}

fn render_frames(thread: &CrashThread, code: &CrashCode, shows_all: bool) -> Text {
    // The launcher's frames are the same in every crash.
    let end = thread.frames.iter().rposition(CrashFrame::is_java).filter(|_| !shows_all);
    let frames = &thread.frames[..end.map_or(thread.frames.len(), |index| index + 1)];
    let has_java = frames.iter().any(CrashFrame::is_java);
    let run_limit = get_limit(
        if has_java { MAX_NATIVE_RUN_LENGTH } else { 2 * MAX_NATIVE_RUN_LENGTH },
        shows_all,
    );
    let (mut text, mut remaining_count) = (Text::new(), get_limit(MAX_FRAME_COUNT, shows_all));
    let mut omitted_count = 0;
    for run in frames.chunk_by(|left, right| !left.is_java() && !right.is_java()) {
        let mut shown_count = 0;
        for repeats in run.chunk_by(is_same_function).take(run_limit.min(remaining_count)) {
            push_omission(&mut text, std::mem::take(&mut omitted_count));
            text.append(&render_frame(&repeats[0], repeats.len(), code, shows_all));
            (shown_count, remaining_count) = (shown_count + repeats.len(), remaining_count - 1);
        }
        omitted_count += run.len() - shown_count;
    }
    push_omission(&mut text, omitted_count);
    text
}

fn is_same_function(left: &CrashFrame, right: &CrashFrame) -> bool {
    (&left.name, &left.library) == (&right.name, &right.library)
        && (!left.name.is_empty() || left.pc == right.pc)
}

fn push_omission(text: &mut Text, frame_count: usize) {
    if frame_count > 0 {
        let frames = format_count_with_noun(frame_count, "more frame");
        text.push_styled(Style::Faint, format_args!("  ... {frames}")).end_line();
    }
}

fn render_frame(
    frame: &CrashFrame,
    repeat_count: usize,
    code: &CrashCode,
    shows_all: bool,
) -> Text {
    let listing = frame.method_index.and_then(|index| code.methods.get(&index));
    let mut text = Text::from_plain("  ");
    match (frame.name.as_str(), frame.pc) {
        ("", Some(pc)) => text.push_plain(format_args!("{pc:#x}")),
        ("", None) => text.push_plain("an unnamed function"),
        (name, _) => {
            text.push_styled(if frame.is_java() { Style::Source } else { Style::Plain }, name)
        }
    };
    let qualifier = if frame.is_nearest { "nearest " } else { "" };
    match (frame.line, frame.bci) {
        (Some(line), _) => text.push_plain(format_args!(" ({qualifier}line {line})")),
        (None, Some(bci)) => text.push_plain(format_args!(" ({qualifier}bci {bci})")),
        (None, None) => &mut text,
    };
    let description = match (frame.kind, frame.compiler, frame.id) {
        (FrameKind::Inlined, ..) => "inlined".to_owned(),
        (FrameKind::Interpreted, ..) => "interpreted".to_owned(),
        (FrameKind::Stub, ..) => "stub".to_owned(),
        (_, Some(compiler), id) => {
            format!("{compiler}{}", id.map_or_default(|id| format!(", id {id}")))
        }
        _ => frame.library.clone().unwrap_or("unknown code".to_owned()),
    };
    text.push_styled(Style::Faint, format_args!("  {description}"));
    if repeat_count > 1 {
        text.push_styled(Style::Faint, format_args!(", {repeat_count} times"));
    }
    text.end_line();
    let source = SourceFrame { method: frame.name.as_str().into(), bci: 0, line: frame.line };
    let any_listing = listing.or(code.methods.values().next()).or(code.excerpt.as_ref());
    if let Some(line) = any_listing.and_then(|listing| listing.read_source_line(&source)) {
        text.push_styled(Style::Strong, format_args!("    | {line}")).end_line();
    }
    if let (Some(listing), Some((call_pc, _)), Some(pc)) = (listing, &frame.call, frame.pc) {
        text.push_styled(Style::Note, "    -> ");
        text.push_styled(
            Style::Faint,
            format_args!("{call_pc:#x} {}  ", listing.format_offset(*call_pc)),
        );
        text.append(&listing.format_instruction(*call_pc));
        let is_indirect = listing
            .code
            .find_instruction(*call_pc)
            .is_some_and(|it| it.get_direct_target().is_none());
        let routine = frame
            .routine
            .as_ref()
            .filter(|_| is_indirect)
            .map_or_default(|name| format!("{name}, "));
        text.push_styled(Style::Faint, format_args!("  ; {routine}returns to {pc:#x}")).end_line();
    }
    for reference in frame.references.iter().filter(|it| shows_all || it.is_invalid == Some(true)) {
        text.push_styled(
            Style::Map,
            format_args!("    {} = {:#x}", reference.location, reference.address),
        );
        match (reference.is_invalid, &reference.class) {
            (Some(true), _) => text.push_styled(Style::Error, ", which is no object"),
            (None, _) => text.push_plain(", not checked"),
            (_, class) => {
                text.push_plain(class.as_ref().map_or_default(|class| format!(", {class}")))
            }
        }
        .end_line();
    }
    text
}
