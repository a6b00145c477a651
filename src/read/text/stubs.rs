//! Parses the stub routines and runtime blobs that `-XX:+PrintStubCode` prints.

use super::body::MethodText;
use super::line_kind::is_stub_title;
use super::lines::{find_text_after, iter_lines, split_address, split_range, strip_wrappers};
use crate::model::{Segment, Symbol};
use std::borrow::Cow;

/// The maximum size of a stub's text. Constant tables are stubs too.
const MAX_STUB_TEXT_SIZE: usize = 1 << 20;

pub struct Stub {
    pub symbol: Symbol,
    /// Its bytes. JDK 17 leaves out the last ones if they do not fill a window.
    pub code: Option<Segment>,
}

/// Parses the title `StubRoutines::jint_fill [0x…, 0x…] (124 bytes)` in `line`, and the code in
/// `rest`.
pub fn parse_stub_routine(line: &str, rest: &[u8]) -> Option<Stub> {
    let (title, range) = split_range(line).filter(|_| !line.contains("Decoding "))?;
    let name = find_text_after(title, "StubRoutines::").or_else(|| find_text_after(title, "::"))?;
    let segments =
        MethodText::parse(&mut iter_lines(&get_stub_text(rest), 0).peekable(), range.end).segments;
    let code = segments.into_iter().next().filter(|code| code.start == range.start);
    Some(Stub { symbol: Symbol { range, name: name.to_owned() }, code })
}

/// Parses the title `Decoding RuntimeStub - new_instance Runtime1 stub 0x…` in `line`. The code in
/// `rest` calls into the VM, so only its range is kept.
pub fn parse_runtime_blob(line: &str, rest: &[u8]) -> Option<Stub> {
    let title = find_text_after(line, "Decoding ")?.split_once(" 0x")?.0;
    let name = title.strip_prefix("RuntimeStub - ").or(title.ends_with("Blob").then_some(title));
    let name = name.filter(|name| *name != "CodeBlob")?.to_owned();
    let range = split_range(line).map(|(_, range)| range).or_else(|| {
        let text = get_stub_text(rest);
        let mut addresses =
            iter_lines(&text, 0).filter_map(|line| Some(split_address(line.text)?.0));
        let first = addresses.next()?;
        Some(first..addresses.last().unwrap_or(first).max(first).checked_add(1)?)
    })?;
    Some(Stub { symbol: Symbol { range, name }, code: None })
}

/// The text up to the next stub's title.
fn get_stub_text(rest: &[u8]) -> Cow<'_, str> {
    let lines = rest[..rest.len().min(MAX_STUB_TEXT_SIZE)].split_inclusive(|&byte| byte == b'\n');
    let stub_lines = lines.take_while(|line| {
        let line = String::from_utf8_lossy(line);
        !line.contains("Decoding ") && !is_stub_title(&line)
    });
    strip_wrappers(&rest[..stub_lines.map(<[u8]>::len).sum()], false)
}
