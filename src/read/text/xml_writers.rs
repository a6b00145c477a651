//! Separates the threads of an XML log.
//!
//! Before another thread writes, the JVM ends the current line and adds a `<writer thread='N'/>`
//! line. So a method's text may be interrupted anywhere, and continues after its own thread's next tag.

use super::lines::find_line_range;
use memchr::memmem;
use std::{borrow::Cow, ops::Range};

const WRITER_TAG: &[u8] = b"<writer thread=";
/// Replaces a line that is removed, so that line numbers stay those of the file.
const PLACEHOLDER: &[u8] = b"<writer/>\n";

/// Returns the text in `range` from the thread that is writing at its start, with split lines
/// joined.
pub fn extract_thread(log: &[u8], range: Range<usize>) -> Cow<'_, [u8]> {
    let text = &log[range.clone()];
    if memmem::find(text, WRITER_TAG).is_none() {
        return Cow::Borrowed(text);
    }
    // An excerpt may have lost the tag. Then no thread's lines are removed.
    let own_tag = memmem::rfind(&log[..range.start], WRITER_TAG)
        .map(|offset| log[offset..find_line_range(log, offset).end].trim_ascii_end());
    let mut output = Vec::with_capacity(text.len());
    let (mut is_own, mut removed_count) = (true, 0);
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let is_tag = line.starts_with(WRITER_TAG);
        if is_tag {
            is_own = own_tag.is_none_or(|tag| tag == line.trim_ascii_end());
        }
        if is_tag || !is_own {
            removed_count += 1;
            continue;
        }
        let is_continuation = removed_count > 0 && own_tag.is_some() && is_split(&output, line);
        if is_continuation {
            output.pop();
            output.pop_if(|byte| *byte == b'\r');
            output.extend(line);
        }
        output.extend(PLACEHOLDER.repeat(removed_count + usize::from(is_continuation)));
        if !is_continuation {
            output.extend(line);
        }
        removed_count = 0;
    }
    Cow::Owned(output)
}

/// Whether `next` continues the last line of `output`, a line of code or of a signature.
fn is_split(output: &[u8], next: &[u8]) -> bool {
    let previous = &output[find_line_range(output, output.len().saturating_sub(1))];
    let (previous, next) = (previous.trim_ascii_start(), String::from_utf8_lossy(next));
    let next = next.trim_ascii();
    let is_label = next.starts_with('[')
        && next[1..].starts_with(|c: char| !c.is_lowercase() && !c.is_numeric());
    let starts_line = next.is_empty()
        || is_label
        || next.starts_with([';', '<'])
        || next.starts_with("# ") && !next.starts_with("# 0x")
        || ["---", "OopMapSet", "Compiled method"].iter().any(|start| next.starts_with(start))
        || next.contains("pc offsets:")
        || super::lines::split_address(next).is_some();
    matches!(previous, [b'0', b'x', ..] | [b';' | b'#', ..]) && !starts_line
}
