//! Strips the wrappers from log text: line prefixes, ANSI colors, XML escapes and invalid UTF-8.
//!
//! No line is added or removed, so line numbers stay those of the file.

use crate::model::Address;
use memchr::{memchr, memmem, memrchr};
use std::{borrow::Cow, ops::Range};

/// Strings that HotSpot prints at the start of a line. Any text before them is a line prefix.
const LINE_STARTS: [&str; 5] =
    ["total in heap", "[Entry Point]", "[MachCode]", "# {method}", "interpreter_invocation_count:"];
/// The number of bytes that are searched for a line prefix.
const MAX_PREFIX_SEARCH_SIZE: usize = 4096;
/// The number of lines that are sampled to confirm a prefix. Some may come from another process.
const PREFIX_SAMPLE_SIZE: usize = 12;

const NO_BREAK_SPACE: char = '\u{a0}';
const ESCAPE: u8 = 0x1b;

const ENTITIES: [(&str, &str); 5] =
    [("&apos;", "'"), ("&quot;", "\""), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")];

/// A line without leading or trailing whitespace.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
}

/// Returns the non-blank lines of `text`, numbered from `first_number`.
pub fn iter_lines(text: &str, first_number: u64) -> impl Iterator<Item = Line<'_>> + Clone {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let all = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    let numbered =
        all.zip(first_number..).map(|(text, number)| Line { number, text: text.trim_ascii() });
    numbered.filter(|line| !line.text.is_empty())
}

/// Returns the text as HotSpot wrote it. `in_xml` is true if `bytes` comes from an XML log.
pub fn strip_wrappers(bytes: &[u8], in_xml: bool) -> Cow<'_, str> {
    let mut text = encoding_rs::UTF_8.decode_without_bom_handling(bytes).0;
    // Text that is copied from a web page.
    if !text.is_ascii() && text.contains(NO_BREAK_SPACE) {
        text = Cow::Owned(text.replace(NO_BREAK_SPACE, " "));
    }
    if memchr(ESCAPE, text.as_bytes()).is_some() {
        text = text.split('\n').map(strip_colors).collect::<Vec<_>>().join("\n").into();
    }
    if let Some(prefix) = find_common_prefix(&text) {
        let stripped =
            text.split_inclusive('\n').map(|line| strip_line_prefix(line, prefix).unwrap_or(line));
        text = Cow::Owned(stripped.collect());
    }
    let contains_text = |escape: &str| memmem::find(text.as_bytes(), escape.as_bytes()).is_some();
    // An excerpt of an XML log lacks the root element. In a plain log, only a string constant can
    // contain an entity.
    if memchr(b'&', text.as_bytes()).is_some() && (in_xml || !contains_text("{oop(\"")) {
        text = Cow::Owned(unescape_entities(&text));
    }
    text
}

fn unescape_entities(mut text: &str) -> String {
    let mut output = String::with_capacity(text.len());
    while let Some(start) = memchr(b'&', text.as_bytes()) {
        let row = ENTITIES.into_iter().find(|(entity, _)| text[start..].starts_with(entity));
        let (entity, plain) = row.unwrap_or(("&", "&"));
        output.extend([&text[..start], plain]);
        text = &text[start + entity.len()..];
    }
    output + text
}

/// Removes the terminal escape sequences from `line`, except inside a string constant.
fn strip_colors(line: &str) -> String {
    let strip = |text| anstream::adapter::strip_str(text).to_string();
    let constant = line.find("{oop(\"").zip(line.rfind('"'));
    match constant {
        Some((start, end)) => {
            [&strip(&line[..start]), &line[start..end], &strip(&line[end..])].concat()
        }
        None => strip(line),
    }
}

/// Returns the prefix that CI, a build tool, mail quoting or a code comment added to each line.
fn find_common_prefix(text: &str) -> Option<&str> {
    let head = &text.as_bytes()[..text.len().min(MAX_PREFIX_SEARCH_SIZE)];
    let offset = LINE_STARTS.iter().find_map(|start| memmem::find(head, start.as_bytes()))?;
    let line = find_line_range(text.as_bytes(), offset);
    let prefix = text[line.start..offset].trim_ascii();
    // Application output at the start of a single line is not a prefix.
    let following = text.get(line.end + 1..)?.lines().take(PREFIX_SAMPLE_SIZE);
    let (prefixed, others): (Vec<_>, Vec<_>) =
        following.partition(|line| strip_line_prefix(line, prefix).is_some());
    (!prefix.is_empty() && prefixed.len() > others.len() / 2).then_some(prefix)
}

/// Removes `prefix` from `line`. Numbers, such as timestamps and counters, and padding may differ.
fn strip_line_prefix<'a>(line: &'a str, prefix: &str) -> Option<&'a str> {
    let is_digit = |c: char| c.is_ascii_digit();
    let (mut line, mut prefix) = (line, prefix);
    while let Some(expected) = prefix.chars().next() {
        line = line.trim_start_matches([' ', '\t']);
        if is_digit(expected) {
            line = line.strip_prefix(is_digit)?.trim_start_matches(is_digit);
            prefix = prefix.trim_start_matches(is_digit);
        } else {
            line = line.strip_prefix(expected)?;
            prefix = &prefix[expected.len_utf8()..];
        }
        prefix = prefix.trim_start_matches([' ', '\t']);
    }
    Some(line)
}

/// Returns the range of the line that contains `offset`, without its newline.
pub fn find_line_range(bytes: &[u8], offset: usize) -> Range<usize> {
    let start = memrchr(b'\n', &bytes[..offset]).map_or(0, |newline| newline + 1);
    start..memchr(b'\n', &bytes[offset..]).map_or(bytes.len(), |length| offset + length)
}

/// Returns the number of newlines in `bytes`.
pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// Splits `0x1f…` off the front of `text`.
pub fn split_hex(text: &str) -> Option<(Address, &str)> {
    let digits = text.strip_prefix("0x")?;
    let (mut value, mut length) = (0, 0);
    for digit in digits.bytes().map_while(parse_hex_digit) {
        value = value << 4 | u64::from(digit);
        length += 1;
    }
    (1..=16).contains(&length).then(|| (value, &digits[length..]))
}

/// Splits an address with all 16 digits off the front of `text`.
pub fn split_pointer(text: &str) -> Option<(Address, &str)> {
    split_hex(text).filter(|(_, rest)| text.len() - rest.len() == "0x".len() + 16)
}

/// Splits `0x00007f…:` off the front. JDK 11's constants have an offset before the colon.
pub fn split_address(text: &str) -> Option<(Address, &str)> {
    let (address, rest) =
        split_hex(text).filter(|(_, rest)| matches!(text.len() - rest.len(), 10 | 18))?;
    let rest = match rest.strip_prefix(':') {
        Some(rest) => rest,
        None => rest.trim_ascii_start().strip_prefix('(')?.split_once("):")?.1,
    };
    Some((address, rest.trim_ascii_start()))
}

/// Returns the offset of the code address in `line`, after a profiler's columns or other output.
pub fn find_address(line: &str) -> Option<usize> {
    // A comment may quote an address, as in `Lambda/0x00007f…::apply`.
    let code = &line[..memchr(b';', line.as_bytes()).unwrap_or(line.len())];
    let is_address = |&offset: &usize| {
        split_address(&line[offset..]).is_some_and(|(_, rest)| !rest.starts_with(':'))
    };
    code.match_indices("0x").map(|(offset, _)| offset).find(is_address)
}

/// The value of a hexadecimal digit.
pub fn parse_hex_digit(byte: u8) -> Option<u8> {
    const DIGITS: [u8; 256] = {
        let (mut table, mut value) = ([u8::MAX; 256], 0);
        while value < 16 {
            table[b"0123456789abcdef"[value] as usize] = value as u8;
            table[b"0123456789ABCDEF"[value] as usize] = value as u8;
            value += 1;
        }
        table
    };
    Some(DIGITS[usize::from(byte)]).filter(|&value| value < 16)
}

/// Returns the text after the first `key` in `text`.
pub fn find_text_after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_once(key).map(|parts| parts.1)
}

/// Parses the hexadecimal number after `key`.
pub fn parse_hex_after(text: &str, key: &str) -> Option<Address> {
    Some(split_hex(find_text_after(text, key)?.trim_ascii_start())?.0)
}

/// Parses the decimal number after `key`.
pub fn parse_number_after<T: std::str::FromStr>(text: &str, key: &str) -> Option<T> {
    let rest = find_text_after(text, key)?.trim_ascii_start();
    let length = rest.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'-').count();
    rest[..length].trim_end_matches('-').parse().ok()
}

/// Parses the range in `[0x10, 0x20]`, and returns it with the text before it.
pub fn split_range(text: &str) -> Option<(&str, Range<Address>)> {
    let offset = memmem::find(text.as_bytes(), b"[0x")?;
    let (start, rest) = split_hex(&text[offset + 1..])?;
    let (end, rest) = split_hex(rest.strip_prefix(',')?.trim_ascii_start())?;
    (start <= end && rest.starts_with([']', '[']))
        .then(|| (text[..offset].trim_ascii(), start..end))
}
