//! Finds the lines between methods that describe the VM.

use super::blocks::is_in_string_constant;
use super::bytecodes::BytecodeListing;
use super::crash_log;
use super::lines::{find_line_range, find_text_after, parse_hex_after};
use super::stubs::{self, Stub};
use crate::model::Address;
use memchr::memmem::Finder;
use std::{ops::Range, sync::LazyLock};

/// The VM prints no longer lines.
const MAX_LINE_LENGTH: usize = 16 << 10;

/// A line that delimits or describes a VM process.
pub enum LogMarker {
    /// A JVM starts here.
    VmStart,
    /// A JVM that logs in XML starts here.
    XmlLog,
    /// A crash report starts here, at this offset in the searched text.
    CrashLog(usize),
    /// The crashing instruction.
    CrashPc(Address),
    /// A line that a JVM prints before any method. It may state facts.
    Startup(String),
    /// A line that may state facts about the JVM whose methods surround it.
    VmInfo(String),
    /// JMH's description of a benchmark's forks.
    JmhForkInfo(String),
    Stub(Stub),
    Bytecodes(BytecodeListing),
}

/// Parses a marker from its line, or from the whole gap and the line's range in it.
type MarkerParser = fn(String, &[u8], Range<usize>) -> Option<LogMarker>;

const CRASH_LOG: MarkerParser = |_, _, range| Some(LogMarker::CrashLog(range.start));
const STARTUP: MarkerParser = |line, _, _| Some(LogMarker::Startup(line));
const VM_INFO: MarkerParser = |line, _, _| Some(LogMarker::VmInfo(line));
/// Unified logging prints these at startup; a crash log prints them after its code.
const SETTING: MarkerParser = |line, _, _| {
    Some(if line.contains("[gc") { LogMarker::Startup(line) } else { LogMarker::VmInfo(line) })
};

const MARKER_PARSERS: [(&str, MarkerParser); 19] = [
    ("Fork: ", |line, _, _| {
        (line.contains("# Fork: ") || line.contains("# Warmup Fork: "))
            .then_some(LogMarker::VmStart)
    }),
    ("# VM ", |line, _, _| Some(LogMarker::JmhForkInfo(line))),
    ("<hotspot_log ", |_, _, _| Some(LogMarker::XmlLog)),
    (crash_log::FATAL_ERROR, CRASH_LOG),
    (crash_log::OUT_OF_MEMORY, CRASH_LOG),
    (" at pc=0x", |line, _, _| {
        line.contains(", pid=").then(|| parse_hex_after(&line, "pc=").map(LogMarker::CrashPc))?
    }),
    ("Command Line: ", VM_INFO),
    ("Server VM ", VM_INFO),
    ("-XX:", |line, gap, range| {
        gap[..range.start].trim_ascii_end().ends_with(b"<args>").then_some(LogMarker::VmInfo(line))
    }),
    ("CompileCommand: ", STARTUP),
    ("PrintAssembly is enabled", STARTUP),
    // From JDK 26, a longer form of this precedes every piece of code.
    ("Loading hsdis library failed", |line, _, _| {
        (!line.contains("MachCode section")).then_some(LogMarker::Startup(line))
    }),
    ("Compressed Oops", SETTING),
    ("Narrow klass base: ", SETTING),
    ("UseComp", |line, gap, range| {
        let flags = ["UseCompressedClassPointers ", "UseCompactObjectHeaders "];
        flags.iter().any(|flag| line.contains(flag)).then(|| SETTING(line, gap, range))?
    }),
    ("[gc", |line, _, _| {
        // `Using 4 workers` is printed at each collection.
        let names_collector = find_text_after(&line, "] Using ")
            .is_some_and(|it| it.starts_with(char::is_alphabetic));
        (names_collector || line.contains("] Version: ")).then_some(LogMarker::Startup(line))
    }),
    (" bytes)", |line, gap, range| {
        stubs::parse_stub_routine(&line, &gap[range.end..]).map(LogMarker::Stub)
    }),
    ("Decoding ", |line, gap, range| {
        stubs::parse_runtime_blob(&line, &gap[range.end..]).map(LogMarker::Stub)
    }),
    ("interpreter_invocation_count:", |_, gap, range| {
        BytecodeListing::parse(gap, range.start).map(LogMarker::Bytecodes)
    }),
];

/// Returns the markers in `gap`, the text between two methods, in order.
pub fn find_markers(gap: &[u8]) -> Vec<LogMarker> {
    static FINDERS: LazyLock<[Finder; MARKER_PARSERS.len()]> =
        LazyLock::new(|| MARKER_PARSERS.map(|row| Finder::new(row.0)));
    let mut markers = Vec::new();
    for (finder, (_, parse)) in FINDERS.iter().zip(MARKER_PARSERS) {
        let mut start = 0;
        while let Some(offset) =
            gap.get(start..).and_then(|rest| finder.find(rest)).map(|offset| start + offset)
        {
            let line = find_line_range(gap, offset);
            start = line.end;
            if line.len() <= MAX_LINE_LENGTH && !is_in_string_constant(gap, offset) {
                let text = String::from_utf8_lossy(&gap[line.clone()]).into_owned();
                markers.extend(parse(text, gap, line).map(|marker| (offset, marker)));
            }
        }
    }
    markers.sort_by_key(|marker| marker.0);
    markers.into_iter().map(|marker| marker.1).collect()
}
