//! Parses the stack traces of a crash log. A line may have any prefix.

use crate::model::{Compiler, FrameCode, MachineFrame, SourceFrame, ThreadKind, ThreadStack};
use crate::read::text::lines::{
    find_text_after, parse_hex_after, parse_number_after, split_hex, split_range,
};

/// A section ends at this many lines in a row that are not frames.
const MAX_FOREIGN_LINE_COUNT: usize = 4;
/// Words in the names of the collectors' threads and VM operations.
const COLLECTOR_WORDS: [&str; 13] = [
    "GC",
    "G1",
    "Collect",
    "CMS",
    "Gang worker",
    "Shenandoah",
    "ZWorker",
    "XWorker",
    "ZDriver",
    "ZMark",
    "ZRelocate",
    "XMark",
    "XRelocate",
];

/// Returns the thread that crashed, and then the one whose stack the collector was scanning.
pub fn parse_threads(report: &str) -> Vec<ThreadStack> {
    let mut crashed = parse_current_thread(report);
    crashed.frames = parse_section(report, "Native frames:");
    // On Windows, the native trace may give only the address of a compiled frame.
    if let Some(top) = parse_section(report, "Problematic frame:").into_iter().next() {
        match crashed.frames.first_mut() {
            Some(first) if first.pc.is_some() && first.pc == top.pc => *first = top,
            Some(_) => {}
            None => crashed.frames.push(top),
        }
    }
    let java_frames = parse_section(report, "Java frames:");
    let scanned_line = report.lines().find(|line| line.ends_with(") was being processed"));
    if let Some(line) = scanned_line {
        let id = parse_number_after(line, "nid =");
        let kind = ThreadKind::Java;
        return vec![crashed, ThreadStack { id, kind, frames: java_frames, ..Default::default() }];
    }
    // The native trace ends early where a library has no frame pointers, and after 100 frames.
    let count_methods = |frames: &[MachineFrame]| {
        frames.iter().filter(|frame| frame.code.get_method_name().is_some()).count()
    };
    if count_methods(&java_frames) > count_methods(&crashed.frames) {
        let is_method = |frame: &MachineFrame| frame.code.get_method_name().is_some();
        let first_method = crashed.frames.iter().position(is_method);
        // The Java trace starts at the last safepoint, so it may omit an interrupted method.
        if first_method != Some(0) || java_frames[0].pc == crashed.frames[0].pc {
            crashed.frames.truncate(first_method.unwrap_or(usize::MAX));
            crashed.frames.extend(java_frames);
        }
    }
    vec![crashed]
}

fn parse_current_thread(report: &str) -> ThreadStack {
    let find_line = |key| find_text_after(report, key).and_then(|rest| rest.lines().next());
    let line = find_line("Current thread (0x").unwrap_or_default();
    let names_collector = |text: &str| COLLECTOR_WORDS.iter().any(|word| text.contains(word));
    let kind = match line.split('"').next().unwrap_or_default() {
        class if class.contains("JavaThread") => match report.contains("Current CompileTask:")
            || ["\"C1 CompilerThread", "\"C2 CompilerThread"].iter().any(|it| line.contains(it))
        {
            true => ThreadKind::Compiler,
            false => ThreadKind::Java,
        },
        class if class.contains("VMThread") => {
            let operation = find_line("VM_Operation (0x").and_then(|rest| rest.split(',').next());
            let name = operation.and_then(|operation| find_text_after(operation, ": "));
            if name.is_some_and(names_collector) {
                ThreadKind::Collector
            } else {
                ThreadKind::Other
            }
        }
        _ if names_collector(line) => ThreadKind::Collector,
        _ => ThreadKind::Other,
    };
    let bounds = report.lines().filter(|line| line.contains("Stack: [0x")).find_map(split_range);
    ThreadStack {
        id: line.rsplit_once("id=").and_then(|(_, rest)| parse_number_after(rest, "")),
        kind,
        bounds: bounds.map(|(_, range)| range),
        ..ThreadStack::default()
    }
}

/// The frames after the line that contains `title`.
fn parse_section(report: &str, title: &str) -> Vec<MachineFrame> {
    let lines = find_text_after(report, title).unwrap_or_default().lines().skip(1);
    let (mut frames, mut foreign_line_count) = (Vec::new(), 0);
    for line in lines.filter(|line| !line.trim_ascii().is_empty()) {
        match parse_prefixed_frame(line) {
            Some(frame) => {
                frames.push(frame);
                foreign_line_count = 0;
            }
            None => foreign_line_count += 1,
        }
        if foreign_line_count == MAX_FOREIGN_LINE_COUNT || line.contains(" frames:") {
            break;
        }
    }
    frames
}

fn parse_prefixed_frame(line: &str) -> Option<MachineFrame> {
    let starts = line.match_indices([' ', '\t']).map(|(offset, _)| offset + 1);
    std::iter::once(0).chain(starts).find_map(|start| parse_frame(&line[start..]))
}

fn parse_frame(line: &str) -> Option<MachineFrame> {
    let (letter, text) = line.split_at_checked(2)?;
    let text = text.trim_ascii();
    let (pc, code) = match letter {
        "J " | "A " => (parse_hex_after(text, ") @ "), parse_compiled_code(text)?),
        "j " => (None, parse_interpreted_code(text)?),
        "v " => {
            let name = text.strip_prefix('~')?;
            match name.rsplit_once(' ').and_then(|(name, pc)| Some((name, split_hex(pc)?.0))) {
                Some((name, pc)) => (Some(pc), FrameCode::Stub(name.to_owned())),
                None => (None, FrameCode::Stub(name.to_owned())),
            }
        }
        "V " | "C " if let Some((pc, _)) = split_hex(text) => {
            (Some(pc), FrameCode::Native { library: None, symbol: None })
        }
        "V " | "C " => (None, parse_native_code(text)?),
        _ => return None,
    };
    Some(MachineFrame { pc, code, slots: Vec::new() })
}

/// Splits `a.B.m(I)V…` into `a.B::m` and the text from the descriptor on.
fn split_method(text: &str) -> Option<(String, &str)> {
    let (method, rest) = text.split_at(text.find('(')?);
    let (holder, name) = method.rsplit_once('.')?;
    Some((format!("{}::{name}", holder.replace("+0x", "/0x")), rest))
}

/// `19% c2 a.B.m(I)I module (23 bytes) @ 0x… [0x…+0x33]`. A native wrapper has no compiler.
fn parse_compiled_code(text: &str) -> Option<FrameCode> {
    let method_start = text[..text.find('(')?].rfind(' ').map_or(0, |space| space + 1);
    let (name, rest) = split_method(&text[method_start..])?;
    let mut words = text[..method_start].split_ascii_whitespace();
    let id = words.next().unwrap_or_default();
    let compiler = match words.next().map(str::to_ascii_lowercase).as_deref() {
        Some("c1") => Compiler::C1,
        Some("c2") => Compiler::C2,
        Some(_) => Compiler::Jvmci,
        None => Compiler::Native,
    };
    Some(FrameCode::Compiled {
        name,
        descriptor: rest.split(' ').next()?.parse().ok(),
        id: id.trim_end_matches('%').parse().ok(),
        compiler,
        is_osr: id.ends_with('%'),
        start: find_text_after(rest, ") @ ").and_then(|addresses| parse_hex_after(addresses, "[")),
    })
}

/// `a.B.m(I)V+81 module`.
fn parse_interpreted_code(text: &str) -> Option<FrameCode> {
    let (name, rest) = split_method(text)?;
    let bci = rest.split(' ').next()?.rsplit_once('+')?.1.parse().ok()?;
    Some(FrameCode::Interpreted(SourceFrame { method: name.into(), bci, line: None }))
}

/// `[libjvm.so+0xaa1988]  JavaCalls::call_helper(JavaValue*)+0x258  (file.cpp:12)`.
fn parse_native_code(text: &str) -> Option<FrameCode> {
    let (position, function) = text.strip_prefix('[')?.split_once(']')?;
    let (library, _) = position.rsplit_once("+0x")?;
    Some(FrameCode::from_native(Some(library), function.rsplit_once("+0x").map(|parts| parts.0)))
}
