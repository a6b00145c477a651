//! Builds a [`Header`] for a block without parsing its code.

use super::blocks::{self, Block};
use super::crash_log::BareMethod;
use super::lines::{
    find_address, find_line_range, find_text_after, iter_lines, parse_number_after, split_address,
    strip_wrappers,
};
use super::nmethod_header::{NmethodHeader, Platform, Sections, UNKNOWN_BCI};
use super::xml_writers::extract_thread;
use super::{comments, errors, hex, line_kind, rows, tables, values};
use crate::arch::aarch64;
use crate::model::*;
use memchr::memmem::{self, Finder};
use std::{ops::Range, sync::LazyLock};

/// The number of bytes that are searched for a block's header line and section list.
const MAX_HEAD_SIZE: usize = 4096;

/// The maximum number of lines in the deoptimization handlers, even with one for each byte.
const MAX_HANDLER_LINES: usize = 256;

/// The maximum size of other output between the code and its tables.
const MAX_TABLE_DISTANCE: usize = 1 << 20;

/// Without an end marker, a larger gap between two addresses ends the method.
const MAX_ADDRESS_GAP: u64 = 1024;

/// The index data of a block that its `Header` does not have.
pub struct IndexEntry {
    pub block: Block,
    /// The offset of the code's end marker, if any. The text after it may describe the VM.
    pub code_end: Option<usize>,
    pub has_code: bool,
    pub time: Option<u64>,
    pub bytecode_size: Option<u32>,
    /// The source line of the method's entry, which distinguishes overloads.
    pub entry_line: Option<u32>,
    pub platform: Option<Platform>,
    pub is_static: Option<bool>,
    /// Whether the id is the VM's. JDK 8 prints none with `-XX:+PrintAssembly`.
    pub has_id: bool,
    /// Whether its JDK is older than compact object headers.
    pub predates_compact_headers: bool,
    pub unusable_reason: Option<&'static str>,
}

impl IndexEntry {
    /// Returns the end offset of the method's text: the end of its code, unless tables follow.
    pub fn find_text_end(&self, log: &[u8]) -> usize {
        let has_tables = |end: usize| {
            let next = &log[end..self.block.bytes.end.min(end + MAX_TABLE_DISTANCE)];
            let contains = |text: &str| memmem::find(next, text.as_bytes()).is_some();
            contains("- - - - - - - -") || contains("ImmutableOopMap{")
        };
        self.code_end.filter(|&end| !has_tables(end)).unwrap_or(self.block.bytes.end)
    }
}

macro_rules! finder {
    ($text:literal) => {{
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new($text));
        &*FINDER
    }};
}

/// Indexes `block`. Returns `None` if it is not a method.
pub fn index_block(log: &[u8], block: Block) -> Option<(Header, IndexEntry)> {
    let bytes = &log[block.bytes.clone()];
    let code_end = find_code_end(bytes);
    let body = &bytes[..code_end.unwrap_or(bytes.len())];
    let start = block.bytes.start;
    let head = extract_thread(log, start..start + get_head(body).len());
    let head = strip_wrappers(&head, false);
    let sections = Sections::parse(iter_lines(&head, 0));
    let signature = block.signature.map(|offset| {
        extract_thread(
            log,
            offset
                ..block
                    .bytes
                    .end
                    .min(offset + MAX_HEAD_SIZE / 4)
                    .max(find_line_range(log, offset).end),
        )
    });
    let signature = signature.as_deref().map(|text| strip_wrappers(text, false));
    // Without a section list, the code's range and more are inferred from its lines.
    let own_body =
        sections.get_code_range().is_none().then(|| extract_thread(log, start..start + body.len()));
    let body = own_body.as_deref().unwrap_or(body);
    let declared = signature
        .as_ref()
        .and_then(|text| values::parse_method(text.lines().next()?.strip_prefix("# ")?));

    let is_region = head.starts_with("..[Hottest");
    let printed = match is_region {
        true => NmethodHeader::parse_region(iter_lines(&head, 0).nth(1)?.text),
        false => NmethodHeader::parse(head.lines().next()?.trim_ascii_end()),
    };
    let (logged, logged_descriptor) =
        printed.is_none().then(|| parse_logged_header(&head, bytes)).flatten().unzip();
    let has_id = printed.is_some() || logged.is_some();
    let identity =
        printed.or(logged).or_else(|| infer_header(body, bytes, declared.as_ref(), &sections))?;
    let inferred_range = sections
        .get_code_range()
        .is_none()
        .then(|| infer_code_range(body, code_end.is_some(), is_region))
        .flatten();
    let unusable_reason = match head.trim_ascii_start() {
        _ if is_region => Some(errors::PROFILER_EXCERPT),
        _ if has_id && sections.get_code_range().is_some() => None,
        head if head.starts_with("Decoding compiled") => None,
        head if head.starts_with("Compiled method") && !has_id => Some(errors::MALFORMED_HEADER),
        // JDK 11 gives a native wrapper nothing but a title.
        _ if identity.compiler == Compiler::Native && sections.get_code_range().is_some() => None,
        head if has_id && head.contains("Decoding compiled") => None,
        _ => Some(errors::MISSING_HEADER),
    };
    let is_32_bit =
        sections.is_32_bit || inferred_range.as_ref().is_some_and(|_| has_short_addresses(body));

    let descriptor = declared.map(|method| method.descriptor).or(logged_descriptor.flatten());
    let header = Header {
        id: identity.id,
        descriptor: descriptor.or_else(|| find_profiled_descriptor(body, &identity)),
        compiler: identity.compiler,
        tier: identity.tier,
        osr_bci: identity.osr_bci,
        code: sections.get_code_range().or(inferred_range).unwrap_or(0..0),
        safepoints: count_maps(body, code_end.is_some()),
        run: 0,
        line: Some(block.line),
        name: identity.name,
    };
    let parameters = signature
        .as_ref()
        .and_then(|text| Platform::infer_from_parameters(iter_lines(text, 0).skip(1)));
    let entry = IndexEntry {
        code_end: code_end.map(|end| block.bytes.start + end),
        has_code: iter_code_rows(body)
            .any(|line| line.0 == header.code.start || header.code.contains(&line.0)),
        time: identity.time,
        bytecode_size: identity.bytecode_size,
        entry_line: find_entry_line(body, &header.name),
        platform: Platform::parse_machine(&head)
            .or(is_32_bit.then_some(Platform::UNSUPPORTED_32_BIT))
            .or(parameters.filter(|platform| matches!(platform, Platform::Supported(_))))
            .or_else(|| {
                has_aarch64_prologue(body).then_some(Platform::Supported(Abi::HotSpotAArch64))
            })
            .or(parameters),
        is_static: None,
        has_id,
        predates_compact_headers: sections.has_inline_tables || head.contains("Decoding compiled"),
        unusable_reason,
        block,
    };
    // A profiler's hot regions include the kernel's and the VM's own code.
    (entry.has_code || !is_region).then_some((header, entry))
}

/// Indexes `method`, which is in the crash log that starts at `offset`, on line `line`.
pub fn index_bare_method(
    log: &[u8],
    method: BareMethod,
    offset: usize,
    line: u64,
) -> (Header, IndexEntry) {
    let BareMethod { header: identity, descriptor, text, line_offset } = method;
    let (bytes, line) = (offset + text.start..offset + text.end, line + line_offset);
    let code = infer_code_range(&log[bytes.clone()], true, false).unwrap_or(0..0);
    let entry = IndexEntry {
        code_end: Some(bytes.end),
        has_code: !code.is_empty(),
        time: None,
        bytecode_size: identity.bytecode_size,
        entry_line: None,
        platform: None,
        is_static: None,
        has_id: true,
        predates_compact_headers: true,
        unusable_reason: Some(errors::BARE_CRASH_CODE),
        block: Block { bytes, line, signature: None },
    };
    let NmethodHeader { id, name, compiler, osr_bci, .. } = identity;
    let line = Some(line);
    (Header { id, name, descriptor, compiler, osr_bci, code, line, ..Header::default() }, entry)
}

fn find_code_end(block: &[u8]) -> Option<usize> {
    let is_end_marker = |&offset: &usize| {
        [&b"[/MachCode]"[..], b"[/Disassembly]"].iter().any(|end| block[offset..].starts_with(end))
            // A mark before any code is other output, and would hide the whole method.
            && iter_code_rows(&block[..offset]).next().is_some()
    };
    finder!("[/").find_iter(block).find(is_end_marker).or_else(|| {
        // JDK 8 and 11 have no such mark, but the deoptimization handler comes last.
        let handler = find_line_range(block, finder!("[Deopt Handler Code]").find(block)?).end;
        let lines = block[handler..].split_inclusive(|&byte| byte == b'\n');
        let mut end = handler;
        for line in lines.take(MAX_HANDLER_LINES) {
            let text = line.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            if line_kind::has_end_mark(text) {
                return Some(end + tables::find_inline_map_list(text).unwrap_or(0));
            }
            end += line.len();
        }
        Some(end)
    })
}

/// The first lines of a block, up to its code.
fn get_head(body: &[u8]) -> &[u8] {
    let head = &body[..body.len().min(MAX_HEAD_SIZE)];
    &head[..finder!("[Constant Pool").find(head).unwrap_or(head.len())]
}

fn count_maps(body: &[u8], is_delimited: bool) -> u32 {
    // Without a known end, a list of maps may follow those beside the code.
    let is_comment = |&offset: &usize| {
        body[..offset].ends_with(b"; ") || body[..offset].ends_with(b"; Immutable")
    };
    let is_map = |offset: &usize| {
        is_comment(offset)
            || is_delimited
                && !blocks::is_in_string_constant(body, *offset)
                && body[offset + 6..].trim_ascii_start().starts_with(b"{")
    };
    finder!("OopMap").find_iter(body).filter(is_map).count() as u32
}

/// Returns the address and the remaining text of each row of code.
fn iter_code_rows(body: &[u8]) -> impl DoubleEndedIterator<Item = (Address, &str)> {
    body.split(|&byte| byte == b'\n').filter_map(|line| {
        split_address(find_row(line)?)
            .filter(|(_, rest)| !rest.is_empty() && !rest.starts_with("0x"))
    })
}

/// Whether the first rows of `body` build a frame as AArch64 code does.
fn has_aarch64_prologue(body: &[u8]) -> bool {
    const MAX_ROW_COUNT: usize = 24;
    let (mut bytes, mut row_bytes) = (Vec::new(), [0; hex::MAX_ROW_SIZE]);
    for (_, row) in iter_code_rows(body).take(MAX_ROW_COUNT) {
        match hex::parse_row(row, &mut row_bytes) {
            Some(length) => bytes.extend(&row_bytes[..length]),
            None if row.contains("stp") && row.contains("x29, x30") => return true,
            None => {}
        }
    }
    aarch64::has_prologue(&bytes)
}

/// Returns the suffix of `line` that starts at its address.
fn find_row(line: &[u8]) -> Option<&str> {
    let start = finder!("0x").find(line)?;
    let text = line[start..].utf8_chunks().next()?.valid();
    finder!("; ").find(&line[..start]).is_none().then(|| Some(&text[find_address(text)?..]))?
}

/// A 32-bit JVM prints addresses with eight digits.
fn has_short_addresses(body: &[u8]) -> bool {
    let rows = body.split(|&byte| byte == b'\n').filter_map(find_row);
    rows.take(3).filter(|row| row.find(':') == Some("0x12345678".len())).count() >= 2
}

/// Infers the code range when there is no section list. A complete method is padded to a multiple
/// of eight bytes, and a profiler's excerpt is not.
fn infer_code_range(body: &[u8], is_delimited: bool, is_excerpt: bool) -> Option<Range<Address>> {
    let mut rows = iter_code_rows(body);
    let first = rows.next()?;
    let is_near =
        |row: &(Address, &str)| row.0.wrapping_sub(first.0) < crate::read::limits::MAX_CODE_SIZE;
    let last = match is_delimited {
        true => rows.rfind(is_near),
        false => {
            let take_adjacent = |last: &mut Address, row: (Address, _)| {
                (row.0.wrapping_sub(std::mem::replace(last, row.0)) <= MAX_ADDRESS_GAP)
                    .then_some(row)
            };
            rows.scan(first.0, take_adjacent).take_while(is_near).last()
        }
    };
    let (address, text) = last.unwrap_or(first);
    let text = strip_wrappers(text.as_bytes(), false);
    let text = text.split(';').next()?.trim_ascii();
    let length = match hex::parse_row(text, &mut [0; hex::MAX_ROW_SIZE]) {
        Some(length) => length as u64,
        None if text == "hlt" => 1,
        None => rows::find_shortest_length(text, address).unwrap_or(1),
    };
    let alignment = if is_excerpt { 1 } else { 8 };
    Some(first.0..address.checked_add(length.max(1))?.checked_next_multiple_of(alignment)?)
}

/// Parses the LogCompilation element for the blob that JDK 8's `Decoding compiled method` names.
fn parse_logged_header(head: &str, block: &[u8]) -> Option<(NmethodHeader, Option<Descriptor>)> {
    let blob = find_text_after(head, "Decoding compiled method ")?.split(':').next()?;
    let offset = memmem::find(block, format!(" address='{blob}'").as_bytes())?;
    NmethodHeader::parse_element(&strip_wrappers(&block[find_line_range(block, offset)], true))
}

/// Infers the header from the code, if the log has no header line.
fn infer_header(
    body: &[u8],
    block: &[u8],
    declared: Option<&MethodRef>,
    sections: &Sections,
) -> Option<NmethodHeader> {
    let name = declared.map(MethodRef::get_qualified_name).or_else(|| find_outermost_method(body));
    let name = name.or(sections.get_code_range().map(|_| "(unnamed)".to_owned()))?;
    let find_text = |text: &str| memmem::find(body, text.as_bytes());
    // C2's deoptimization handler starts with a call, C1's with a move.
    let compiler = match find_text("[Deopt Handler Code]")
        .and_then(|offset| iter_code_rows(&body[offset..]).next())
    {
        Some((_, text)) if text.starts_with("call") || text.starts_with("e8") => Compiler::C2,
        Some(_) => Compiler::C1,
        // A native wrapper is skipped, so other output that ends `body` early must not make one.
        None if memmem::find(block, b"; - ").is_none() && find_text("{poll_return}").is_none() => {
            Compiler::Native
        }
        None if find_text("method data for").is_some() => Compiler::C1,
        None => Compiler::C2,
    };
    let is_osr =
        declared.is_some() && compiler != Compiler::Native && find_text("(sp of caller)").is_none();
    let osr_bci = is_osr.then_some(UNKNOWN_BCI);
    Some(NmethodHeader {
        id: 0,
        name,
        compiler,
        tier: None,
        osr_bci,
        time: None,
        bytecode_size: None,
    })
}

/// Returns the outermost method of the first scope.
fn find_outermost_method(body: &[u8]) -> Option<String> {
    let start = memmem::find(body, b"; - ")?;
    let text = strip_wrappers(&body[start..body.len().min(start + MAX_HEAD_SIZE)], false);
    let frames = text
        .lines()
        .map_while(|line| comments::parse_frame(find_text_after(line, "; - ")?.trim_ascii()));
    frames.last().map(|frame| frame.method.to_owned())
}

/// JDK 25 omits most signatures, but profiled code starts by counting its own invocation.
fn find_profiled_descriptor(body: &[u8], identity: &NmethodHeader) -> Option<Descriptor> {
    matches!(identity.tier, Some(2 | 3)).then_some(())?;
    // The second mention is of the same method, and serves if other output split the first.
    let parse = |offset| {
        values::parse_method(&strip_wrappers(
            &body[offset..find_line_range(body, offset).end],
            false,
        ))
    };
    let method = finder!("{method} {").find_iter(body).take(2).find_map(parse)?;
    values::is_same_name(&method.get_qualified_name(), &identity.name).then_some(method.descriptor)
}

fn find_entry_line(body: &[u8], name: &str) -> Option<u32> {
    let offset = finder!("@-1 (line ").find(body)?;
    let line = strip_wrappers(&body[find_line_range(body, offset)], false);
    parse_number_after(find_text_after(&line, name)?.strip_prefix("@-1")?, "(line")
}
