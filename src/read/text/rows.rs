//! Recovers a method's bytes from a disassembler's text.

use super::body::{InstructionRow, MethodText};
use super::errors;
use super::lines::parse_hex_digit;

use crate::arch::assembler::{
    self, Encoding, HEX_MNEMONICS, INVALID_TEXT, MAX_INSTRUCTION_LENGTH, Resynchronizer, assemble,
    find_extension,
};
use crate::model::{Address, Segment};
use crate::runtime;
use std::hash::BuildHasher;
use std::ops::Range;

/// Assembles `body.rows` into `body.segments`. `code` is the expected address range.
pub fn assemble_rows(body: &mut MethodText, code: &Range<Address>) {
    let rows = std::mem::take(&mut body.rows);
    // A plugin prints bytes for all instructions or for none.
    let has_bytes =
        |row: &&InstructionRow| !row.bytes.is_empty() || !split_byte_column(row.text).0.is_empty();
    if rows.iter().filter(has_bytes).count() * 2 < rows.len()
        && let Some(row) = rows.iter().find(has_bytes)
    {
        body.record_error(row.line, errors::INTERLEAVED);
    }
    let ends = rows.iter().skip(1).map(|row| row.address).chain([code.end]);
    let spans: Vec<_> =
        rows.iter().zip(ends).map(|(row, end)| row.address..end.max(row.address)).collect();
    let mut encoded: Vec<_> =
        rows.iter().zip(&spans).map(|(row, span)| assemble_row(row, span)).collect();
    if let Some(image) = build_code_image(&spans, &encoded, code) {
        let get_encodings = |index: usize| enumerate_encodings(&rows[index], &spans[index]);
        for (first, bytes) in Resynchronizer::new(image, &spans, &get_encodings).recover_rows() {
            body.was_desynchronized = true;
            match bytes {
                Some(bytes) => (first..).zip(bytes).for_each(|(index, it)| encoded[index] = Ok(it)),
                None => body.record_error(rows[first].line, errors::DESYNCHRONIZED),
            }
        }
    }
    for ((row, span), bytes) in rows.iter().zip(&spans).zip(encoded) {
        let bytes = bytes.unwrap_or_else(|error| {
            body.record_error(row.line, error);
            let mut lengths = 1..(span.end - span.start).min(MAX_INSTRUCTION_LENGTH + 1);
            let assemble_with_length =
                |length| assemble_row(row, &(row.address..row.address + length)).ok();
            lengths.find_map(assemble_with_length).unwrap_or_default()
        });
        match body.segments.last_mut() {
            Some(last) if last.get_range().end == row.address => last.bytes.extend(bytes),
            _ => body.segments.push(Segment { start: row.address, bytes: bytes.to_vec() }),
        }
    }
    body.rows = rows;
}

/// Returns the code with zeros for the rows that failed to assemble, if the rows are sorted and
/// inside `code`.
fn build_code_image(
    spans: &[Range<Address>],
    encoded: &[Result<Encoding, String>],
    code: &Range<Address>,
) -> Option<Segment> {
    let start = spans.first()?.start;
    (start >= code.start && spans.is_sorted_by_key(|span| span.start)).then_some(())?;
    let mut bytes = Vec::new();
    for (span, encoding) in spans.iter().zip(encoded) {
        bytes.extend(encoding.iter().flatten());
        bytes.resize((span.end - start) as usize, 0);
    }
    Some(Segment { start, bytes })
}

fn assemble_row(row: &InstructionRow, span: &Range<Address>) -> Result<Encoding, String> {
    match row.bytes.len() as u64 {
        length @ 1.. if length == span.end - span.start => Ok(row.bytes[..].into()),
        _ => assemble_text(row.text, span),
    }
}

/// Returns every encoding of `row`, including those that no compiler emits.
fn enumerate_encodings(row: &InstructionRow, span: &Range<Address>) -> Vec<Encoding> {
    let (column, text) = split_byte_column(row.text);
    let length = (span.end - span.start).min(MAX_INSTRUCTION_LENGTH + 1) as usize;
    if let Some(printed) = [&row.bytes[..], &column].into_iter().find(|it| it.len() == length) {
        return vec![printed.into()];
    }
    assembler::enumerate_encodings(text, span.start, length)
}

/// Returns the bytes of the instruction `text`: its byte column if it has one, or else its
/// encoding.
pub fn assemble_text(text: &str, span: &Range<Address>) -> Result<Encoding, String> {
    let length = (span.end - span.start).min(MAX_INSTRUCTION_LENGTH + 1) as usize;
    let (column, text) = split_byte_column(text);
    // JDK 17's `show-bytes` prints four bytes, whatever the length.
    if column.len() == length && length > 0 {
        return Ok(column);
    }
    if text.starts_with("Fatal error") {
        return Err(errors::PLUGIN_FAILED.to_owned());
    }
    if text.starts_with(".byte") || text.ends_with(INVALID_TEXT) || text.starts_with("<invalid") {
        return Err(errors::UNDECODED.to_owned());
    }
    let with_address = split_stub_name(text)
        .map(|(before, name)| format!("{before}{:#x}", get_stub_address(name, span.start)));
    let text = with_address.as_deref().unwrap_or(text);
    assemble(text, span.start, length).map_err(|error| {
        let quoted: String = text.chars().take(80).collect();
        match find_extension(text) {
            Some(name) => format!("`{quoted}` is from {name}, which reheat cannot decode"),
            None => format!("`{quoted}` {error}"),
        }
    })
}

/// The length of the shortest encoding of the instruction `text` at `address`.
pub fn find_shortest_length(text: &str, address: Address) -> Option<u64> {
    (1..=MAX_INSTRUCTION_LENGTH).find(|length| {
        address.checked_add(*length).is_some_and(|end| assemble_text(text, &(address..end)).is_ok())
    })
}

/// Splits leading words of hexadecimal digits off.
fn split_byte_column(mut text: &str) -> (Encoding, &str) {
    let mut bytes = Encoding::new();
    while let Some((word, rest)) = text.split_once([' ', '\t'])
        && word.len() % 2 == 0
        && !HEX_MNEMONICS.contains(&word)
        && word.bytes().all(|digit| parse_hex_digit(digit).is_some())
    {
        bytes.extend(word.as_bytes().chunks(2).filter_map(super::hex::parse_byte));
        text = rest.trim_ascii_start();
    }
    (bytes, text)
}

/// HotSpot prints a branch to a stub's first byte as `Stub::name`, with no address.
pub fn split_stub_name(text: &str) -> Option<(&str, &str)> {
    let (before, name) = text.split_at(memchr::memchr(b'S', text.as_bytes())?);
    (name.starts_with("Stub::") && !before.contains('#')).then_some(())?;
    let (printed, address) = name.split_at(name.find(" 0x").unwrap_or(name.len()));
    // Any other name is an identifier, so that other output in it is noticed.
    let routine = runtime::parse_name(printed).1;
    let is_identifier =
        routine.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_+".contains(&byte));
    let is_well_formed = (is_identifier || ["forward exception", "<unknown>"].contains(&routine))
        && (address.is_empty() || parse_stub_address(name).is_some());
    is_well_formed.then_some((before, name))
}

/// The address in `Stub::name+16 0x…`. JDK 8 prints its `0x` twice.
fn parse_stub_address(name: &str) -> Option<Address> {
    Address::from_str_radix(name.split_once(" 0x")?.1.trim_start_matches("0x"), 16).ok()
}

/// Returns the address printed after `name`, or else a synthetic one: within branch range of `pc`,
/// outside the code, and the same for nearby methods.
fn get_stub_address(name: &str, pc: Address) -> Address {
    const REGION: u64 = 1 << 28;
    parse_stub_address(name).unwrap_or_else(|| {
        let offset = rustc_hash::FxBuildHasher.hash_one(name) % (REGION / 16) * 16;
        (pc & !(REGION - 1)).wrapping_add(4 * REGION + offset)
    })
}
