//! Removes other output from the middle of HotSpot's lines.
//!
//! HotSpot writes a line in several calls, so another thread's output can be interleaved with it.
//! The original line is then a prefix of one physical line, the head, followed by a suffix of that
//! line or of a later one, the tail. Every such candidate is parsed. A line is repaired only if all
//! valid candidates are equivalent, or if exactly one is split at the start of a log record.
//! Otherwise it stays malformed.

mod parser;
mod split;

use super::line_kind::{LineKind, has_scope_fragment, is_code_end};
use super::signatures;
use crate::model::Address;
use parser::CandidateParser;
use split::{Resolution, SplitLine};
use std::borrow::Cow;

/// The maximum number of lines of other output between a head and its tail.
const MAX_INTERLEAVED_LINES: usize = 256;

/// A method's text after repair. It has as many lines as before.
pub struct RepairedText {
    pub text: String,
    /// The index of the first line that is valid unchanged, but may be the head of a different
    /// line.
    pub ambiguous_line: Option<usize>,
}

/// Repairs `text`, a method whose code ends at the address `end`. `is_hex` is true if the code is
/// hexadecimal.
pub fn repair_lines(text: &str, end: Address, is_hex: bool) -> RepairedText {
    let lines: Vec<&str> = text.lines().collect();
    let code = &lines[..lines.iter().take_while(|line| !is_code_end(line)).count()];
    let kinds: Vec<_> = code.iter().map(|line| classify(line, end)).collect();
    let parser = CandidateParser::new(code, is_hex);
    let are_blank_lines_significant = !is_hex && !is_double_spaced(code);
    let mut next_addresses = vec![end; code.len() + 1];
    for (index, kind) in kinds.iter().enumerate().rev() {
        next_addresses[index] = match *kind {
            LineKind::Row(address, _) => address.min(end),
            _ => next_addresses[index + 1],
        };
    }

    let mut output: Vec<Cow<str>> = lines.iter().copied().map(Cow::Borrowed).collect();
    let mut ambiguous_line = None;
    for (index, line) in code.iter().enumerate() {
        let head = line.trim_ascii_start();
        if !(head.starts_with(['0', ';']) || is_malformed_parameter(kinds[index]))
            || output[index].is_empty()
        {
            continue;
        }
        let following = kinds[index + 1..].iter().take(MAX_INTERLEAVED_LINES);
        let count = following.take_while(|kind| **kind == LineKind::OtherOutput).count();
        let split = SplitLine {
            parser: &parser,
            head,
            followers: &code[index + 1..][..count],
            next_address: next_addresses[index + 1],
            precedes_comment: matches!(kinds.get(index + 1 + count), Some(LineKind::Comments(_))),
        };
        match split.resolve(are_blank_lines_significant) {
            Resolution::Unchanged => {}
            Resolution::Joined { line, tails } => {
                output[index] = line.into();
                tails.into_iter().for_each(|tail| output[index + 1 + tail] = "".into());
            }
            Resolution::LostScope(line) => {
                output[index] = line.into();
                let followers = output[index + 1..][..count].iter_mut();
                followers.filter(|it| is_scope_tail(it)).for_each(|tail| *tail = "".into());
            }
            Resolution::Ambiguous => _ = ambiguous_line.get_or_insert(index),
        }
    }
    RepairedText { text: output.join("\n"), ambiguous_line }
}

/// Classifies `line`. A comment after other text counts as other output, since that text may be a
/// tail.
fn classify(line: &str, end: Address) -> LineKind<'_> {
    match LineKind::classify(line.trim_ascii()) {
        LineKind::OtherOutput => match LineKind::classify_after_prefix(line.trim_ascii(), end) {
            LineKind::Comments(_) => LineKind::OtherOutput,
            kind => kind,
        },
        kind => kind,
    }
}

/// The `# {method}` line is not repaired, since the index has already read it.
fn is_malformed_parameter(kind: LineKind) -> bool {
    matches!(kind, LineKind::Signature(text) if !text.starts_with("# {") && !signatures::is_well_formed(text))
}

fn is_double_spaced(lines: &[&str]) -> bool {
    lines.iter().filter(|line| line.trim_ascii().is_empty()).count() * 5 > lines.len() * 2
}

fn is_scope_tail(line: &str) -> bool {
    has_scope_fragment(line) && !line.contains(';') && !line.contains("Oop")
}
