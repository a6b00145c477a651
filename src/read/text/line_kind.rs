//! Distinguishes the lines that HotSpot prints for a method's code from other output.

use super::lines::{find_address, split_address, split_range};
use crate::model::Address;

/// The prefixes of HotSpot's comments.
const COMMENT_STARTS: [&str; 6] = ["; - ", ";*", ";   {", "; Imm", "; Oop", "; impl"];
/// Substrings of an oop map. At least one survives wherever other output splits the map.
const MAP_FRAGMENTS: [&str; 4] = ["OopMap", "=Oop", "=NarrowOop", "=Derived"];
const SCOPE_FRAGMENTS: [&str; 2] = ["{reexecute=", " return_oop="];
const OTHER_FRAGMENTS: [&str; 3] = ["{runtime_call", "implicit exception:", "(sp of caller)"];

const SIGNATURE_STARTS: [&str; 4] = ["# {method}", "# this:", "# parm", "#    "];

/// Labels other than those of entry points.
#[rustfmt::skip]
const SECTION_LABELS: [&str; 10] = [
    "MachCode", "Disassembly", "Constant Pool", "Constant Pool (empty)", "Constants",
    "Instructions begin", "Stub Code", "Exception Handler", "Deopt Handler Code",
    "Deopt MH Handler Code",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind<'a> {
    /// An address, and the code, constant or comments after it.
    Row(Address, &'a str),
    /// Comments on a line of their own.
    Comments(&'a str),
    /// The text between the brackets of `[Stub Code]`.
    Label(&'a str),
    /// A line of the `# {method}` block.
    Signature(&'a str),
    /// Other output.
    OtherOutput,
}

impl<'a> LineKind<'a> {
    /// Classifies the trimmed line `text` by its first characters.
    pub fn classify(text: &'a str) -> LineKind<'a> {
        let kind = match text.as_bytes().first() {
            Some(b'0') => split_address(text).map(|(address, rest)| LineKind::Row(address, rest)),
            Some(b';') => Some(LineKind::Comments(text)),
            Some(b'[') => parse_label(text).map(LineKind::Label),
            Some(b'#') => is_signature(text).then_some(LineKind::Signature(text)),
            _ => None,
        };
        kind.unwrap_or(LineKind::OtherOutput)
    }

    /// Classifies a line on which a profiler's columns or other output precede HotSpot's text. A
    /// row is accepted only if its address is less than `end`.
    pub fn classify_after_prefix(text: &'a str, end: Address) -> LineKind<'a> {
        let row = find_address(text).map(|start| LineKind::classify(&text[start..]));
        let starts_own_text = |&(start, mark): &(usize, &str)| match mark {
            ";" => COMMENT_STARTS.iter().any(|comment| text[start..].starts_with(comment)),
            "[" => parse_label(&text[start..]).is_some_and(|it| start + it.len() + 2 == text.len()),
            _ => is_signature(&text[start..]),
        };
        let find_other = || {
            let (start, _) = text.match_indices([';', '[', '#']).find(starts_own_text)?;
            Some(LineKind::classify(&text[start..]))
        };
        let is_near = |address: Address| {
            (1..=crate::read::limits::MAX_CODE_SIZE).contains(&end.wrapping_sub(address))
        };
        let row = row.filter(|row| matches!(row, LineKind::Row(address, _) if is_near(*address)));
        row.or_else(find_other).unwrap_or(LineKind::OtherOutput)
    }
}

/// A label of an entry point is returned even if it is unknown, so that it can be reported.
fn parse_label(text: &str) -> Option<&str> {
    let length = text.bytes().take(64).position(|byte| byte == b']')?;
    let label = &text[1..length];
    (SECTION_LABELS.contains(&label) || label.contains("Entry Point")).then_some(label)
}

fn is_signature(text: &str) -> bool {
    text.starts_with("# [sp+") || SIGNATURE_STARTS.iter().any(|start| text.starts_with(start))
}

/// Whether `text` contains the flags of a scope, or a part of them.
pub fn has_scope_fragment(text: &str) -> bool {
    SCOPE_FRAGMENTS.iter().any(|fragment| text.contains(fragment))
}

/// Whether `text` may be a fragment of one of HotSpot's lines, and so must not be skipped.
pub fn has_fragment(text: &str) -> bool {
    let mut fragments = MAP_FRAGMENTS.iter().chain(&OTHER_FRAGMENTS).chain(&COMMENT_STARTS);
    fragments.any(|fragment| text.contains(fragment))
        || has_scope_fragment(text)
        || has_address_fragment(text)
}

/// Whether `text` has the start or the end of an address. If that line were skipped, a longer
/// encoding of the previous instruction could fill the gap.
fn has_address_fragment(text: &str) -> bool {
    const MIN_DIGIT_COUNT: usize = 12;
    let ends_address = |(colon, _)| {
        text[..colon].bytes().rev().take_while(u8::is_ascii_hexdigit).count() >= MIN_DIGIT_COUNT
    };
    text.trim_ascii_start().starts_with("0x0") || text.match_indices(": ").any(ends_address)
}

/// Whether the line `text` follows a method's code. JDK 8 and 11 print no end marker.
pub fn is_code_end(text: &str) -> bool {
    let text = text.trim_ascii();
    // A comment may quote any string constant.
    !text.starts_with("0x") && !text.starts_with(';') && has_end_mark(text)
}

/// Like [`is_code_end`], for a line that may have a prefix and has no string constant.
pub fn has_end_mark(text: &str) -> bool {
    #[rustfmt::skip]
    const END_MARKS: [&str; 9] = [
        "[/MachCode]", "[/Disassembly]", "OopMapSet contains", "pc offsets:", "pc-bytecode offsets:",
        "</print_nmethod>", "- - - [BEGIN]", "- - - - - - - -", "....[",
    ];
    END_MARKS.iter().any(|mark| text.contains(mark)) || is_stub_title(text)
}

/// Whether this line introduces a stub or a blob.
pub fn is_stub_title(line: &str) -> bool {
    line.contains("Decoding RuntimeStub")
        || line.trim_ascii_end().ends_with(" bytes)") && split_range(line).is_some()
}
