//! Finds the compiled code in a crash log.

use crate::model::{Address, Descriptor};
use crate::read::text::lines::{
    count_lines, find_line_range, find_text_after, iter_lines, parse_hex_after, split_address,
    strip_wrappers,
};
use crate::read::text::nmethod_header::NmethodHeader;
use memchr::memmem;
use std::ops::Range;

pub const FATAL_ERROR: &str = "# A fatal error has been detected";
pub const OUT_OF_MEMORY: &str = "# There is insufficient memory for the Java Runtime";

/// The number of bytes of a report that are searched for its stack and its code.
const MAX_REPORT_SIZE: usize = 4 << 20;
/// The maximum size of a report's header.
const HEADER_SIZE: usize = 8 << 10;
/// The first release that prints compiled code in a crash log.
const FIRST_RELEASE_WITH_CODE: u32 = 17;

/// Code that is printed without a header or comments, as in the first updates of JDK 17.
pub struct BareMethod {
    pub header: NmethodHeader,
    pub descriptor: Option<Descriptor>,
    /// From `[MachCode]` to `[/MachCode]`, as offsets in the report.
    pub text: Range<usize>,
    /// The number of report lines before it.
    pub line_offset: u64,
}

/// Whether the nmethod header at `offset` only describes the target of a register or a stack slot.
/// No code follows such a header.
pub fn is_pointer_description(log: &[u8], offset: usize) -> bool {
    let before = log[offset.saturating_sub(256)..offset].trim_ascii_end();
    let line = &before[find_line_range(before, before.len())];
    let previous = before[..before.len() - line.len()].trim_ascii_end();
    // A line prefix may come between the two.
    let previous = &previous[find_line_range(previous, previous.len())];
    let is_description = |line: &[u8]| memmem::find(line, b" in (nmethod*)0x").is_some();
    is_description(line) || !log[..offset].ends_with(b"\n") && is_description(previous)
}

/// Returns the code sections of `report` whose start address is that of a compiled frame.
pub fn find_bare_methods(report: &[u8]) -> Vec<BareMethod> {
    let report = truncate_at_next_report(report);
    let read_section = |start: usize| {
        let end = start + memmem::find(&report[start..], b"[/MachCode]")?;
        let text = strip_wrappers(&report[start..end], false);
        let (address, _) = iter_lines(&text, 0).find_map(|line| split_address(line.text))?;
        let (header, descriptor) = find_frame(&report[..start], address)?;
        let line_offset = count_lines(&report[..start]);
        Some(BareMethod { header, descriptor, text: start..end + "[/MachCode]".len(), line_offset })
    };
    // `-XX:ErrorLogPrintCodeLimit` is at most 10.
    memmem::find_iter(report, b"[MachCode]").take(10).filter_map(read_section).collect()
}

fn truncate_at_next_report(report: &[u8]) -> &[u8] {
    let report = &report[..report.len().min(MAX_REPORT_SIZE)];
    let body_start = find_line_range(report, 0).end;
    let next = memmem::find(&report[body_start..], FATAL_ERROR.as_bytes());
    &report[..next.map_or(report.len(), |offset| body_start + offset)]
}

/// Finds the stack frame `J 8 c2 a.B.m(I)I (17 bytes) @ 0x… [START+0x1c]` for the code at `start`.
fn find_frame(report: &[u8], start: Address) -> Option<(NmethodHeader, Option<Descriptor>)> {
    memmem::find_iter(report, b" bytes) @ 0x").find_map(|offset| {
        let line = strip_wrappers(&report[find_line_range(report, offset)], false);
        (parse_hex_after(find_text_after(&line, ") @ ")?, "[") == Some(start)).then_some(())?;
        NmethodHeader::parse_frame(find_text_after(&line, "J ")?)
    })
}

/// Explains why `report` contains no compiled code.
pub fn explain_missing_code(report: &[u8]) -> String {
    format!("{}\n`reheat crash` explains the crash", describe_missing_code(report))
}

fn describe_missing_code(report: &[u8]) -> String {
    let header = strip_wrappers(&report[..report.len().min(HEADER_SIZE)], false);
    let find_line_after = |title: &str| {
        let line = find_text_after(&header, title)?.lines().nth(1)?;
        Some(line.split_once('#')?.1.split_ascii_whitespace().collect::<Vec<_>>().join(" "))
    };
    let frame = find_line_after("# Problematic frame:");
    if header.starts_with(OUT_OF_MEMORY) {
        return "the JVM ran out of native memory, and its report has no compiled code".into();
    }
    if let Some(path) = find_line_after("with more information is saved as:")
        && memmem::find(report, b"T H R E A D").is_none()
    {
        return format!("this is only the console's summary of a crash; read its report, `{path}`");
    }
    let release = header.lines().find_map(crate::read::text::facts::parse_release);
    match (release, frame) {
        (Some(release @ ..FIRST_RELEASE_WITH_CODE), _) => format!(
            "JDK {release} writes no compiled code to a crash log; read the core file instead"
        ),
        (_, Some(frame)) if !frame.starts_with("J ") => format!(
            "the JVM crashed outside compiled code, in `{frame}`, and the crash log has the code of \
             no compiled caller; read the core file instead"
        ),
        _ => "the crash log is cut off, or the JVM printed no compiled code in it; \
              read the core file instead"
            .into(),
    }
}
