//! Finds the start of each method with a substring search.
//!
//! HotSpot prints up to four header lines for a method, always in the same order. Any of them may
//! be missing or malformed, so a method starts wherever that order restarts.

use super::crash_log::is_pointer_description;
use super::lines::{count_lines, find_line_range};
use crate::read::{Bytes, ReadError, limits};
use memchr::memmem::Finder;
use rayon::prelude::*;
use std::ops::Range;

/// A chunk is searched once for each pattern, so it must fit in the cache.
const CHUNK_SIZE: usize = 256 << 10;

/// The kinds of header line, in the order in which they are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum HeaderLineKind {
    /// `Compiled method (c2) …`, or a profiler's `[Hottest Region 1]`.
    CompiledMethod,
    /// ` total in heap [0x…`.
    Sections,
    /// JDK 8's `Decoding compiled method 0x…`.
    Decoding,
    /// `# {method} …`.
    Signature,
}

const HEADER_LINE_PATTERNS: [(&str, HeaderLineKind); 5] = [
    ("Compiled method (", HeaderLineKind::CompiledMethod),
    ("..[Hottest Region ", HeaderLineKind::CompiledMethod),
    ("total in heap ", HeaderLineKind::Sections),
    ("Decoding compiled method 0x", HeaderLineKind::Decoding),
    ("# {method} ", HeaderLineKind::Signature),
];

/// The suffixes of the lines before a signature: entry labels, and JDK 11's title with the code
/// range.
const SIGNATURE_PRELUDE_SUFFIXES: [&str; 5] =
    ["Entry Point]", "(RO)]", "[Constants]", " bytes", "x86-64']"];

/// A method's text and any text after it, up to the next method.
#[derive(Clone, Debug)]
pub struct Block {
    pub bytes: Range<usize>,
    /// The number of its first line.
    pub line: u64,
    /// The offset of its `# {method}` line.
    pub signature: Option<usize>,
}

struct HeaderLineMatch {
    offset: usize,
    kind: HeaderLineKind,
    /// The number of lines between the start of its chunk and it.
    line_count: u64,
    /// Whether it is a header with which a crash log describes a pointer.
    is_description: bool,
}

/// Returns the blocks of `log`, in order.
pub fn find_blocks(log: &Bytes) -> Result<Vec<Block>, ReadError> {
    let finders = HEADER_LINE_PATTERNS.map(|(text, kind)| (Finder::new(text), kind));
    let search = |chunk: usize| search_chunk(log, chunk * CHUNK_SIZE, &finders);
    let chunks: Vec<_> =
        (0..log.len().div_ceil(CHUNK_SIZE)).into_par_iter().with_min_len(8).map(search).collect();

    let mut blocks: Vec<Block> = Vec::new();
    let (mut first_line, mut previous, mut line_length) = (1, HeaderLineKind::Signature, 0);
    let (mut previous_match, mut is_description) = (HeaderLineKind::Signature, false);
    for (header_lines, line_count) in chunks {
        line_length = if line_count == 0 { line_length + CHUNK_SIZE } else { 0 };
        if line_length > limits::MAX_LINE_LENGTH {
            return Err(ReadError::at_line(first_line, limits::LINE_TOO_LONG));
        }
        for header_line in header_lines {
            // The header in a pointer's description is followed by a section list.
            is_description = header_line.is_description
                || is_description
                    && header_line.kind == HeaderLineKind::Sections
                    && previous_match == HeaderLineKind::CompiledMethod;
            previous_match = header_line.kind;
            if is_description {
                continue;
            }
            if header_line.kind <= previous {
                let lower_bound = blocks.last().map_or(0, |block| block.bytes.start);
                let (start, preceding_line_count) =
                    find_block_start(log, lower_bound, &header_line);
                let line = first_line + header_line.line_count - preceding_line_count;
                blocks.last_mut().into_iter().for_each(|block| block.bytes.end = start);
                blocks.push(Block { bytes: start..log.len(), line, signature: None });
            }
            if let (HeaderLineKind::Signature, Some(block)) = (header_line.kind, blocks.last_mut())
            {
                block.signature = Some(header_line.offset);
            }
            previous = header_line.kind;
        }
        if blocks.len() > limits::MAX_METHOD_COUNT {
            return Err(ReadError::at_line(first_line, limits::TOO_MANY_METHODS));
        }
        first_line += line_count;
    }
    Ok(blocks)
}

/// Returns the header lines that start in the chunk at `start`, and the chunk's line count.
fn search_chunk(
    log: &Bytes,
    start: usize,
    finders: &[(Finder, HeaderLineKind)],
) -> (Vec<HeaderLineMatch>, u64) {
    let end = log.len().min(start + CHUNK_SIZE);
    let mut header_lines = Vec::new();
    for (finder, kind) in finders {
        let haystack = &log[start..log.len().min(end + finder.needle().len() - 1)];
        let offsets = finder.find_iter(haystack).map(|offset| start + offset);
        let printed = offsets.filter(|&offset| !is_in_string_constant(log, offset));
        header_lines.extend(printed.map(|offset| {
            let is_description =
                *kind == HeaderLineKind::CompiledMethod && is_pointer_description(log, offset);
            HeaderLineMatch { offset, kind: *kind, line_count: 0, is_description }
        }));
    }
    header_lines.sort_unstable_by_key(|header_line| header_line.offset);
    let (mut counted, mut line_count) = (start, 0);
    for header_line in &mut header_lines {
        line_count += count_lines(&log[counted..header_line.offset]);
        (counted, header_line.line_count) = (header_line.offset, line_count);
    }
    line_count += count_lines(&log[counted..end]);
    log.release(start..end);
    (header_lines, line_count)
}

/// Whether `offset` is inside a string constant. A program that parses HotSpot's logs has the
/// header patterns among its constants.
pub fn is_in_string_constant(log: &[u8], offset: usize) -> bool {
    let before = &log[offset.saturating_sub(1024)..offset];
    let line = &before[find_line_range(before, before.len())];
    memchr::memchr(b'{', line).is_some() && memchr::memmem::find(line, b"{oop(").is_some()
}

/// Returns the block's start offset, and the number of lines from there to `header_line`.
fn find_block_start(log: &[u8], lower_bound: usize, header_line: &HeaderLineMatch) -> (usize, u64) {
    if header_line.kind == HeaderLineKind::CompiledMethod
        || header_line.kind == HeaderLineKind::Decoding
    {
        // JDK 11 prints it on the last line of the previous method.
        return (header_line.offset, 0);
    }
    let find_line_start = |offset: usize| {
        lower_bound + find_line_range(&log[lower_bound..offset], offset - lower_bound).start
    };
    let (mut start, mut preceding_line_count) = (find_line_start(header_line.offset), 0);
    while start > lower_bound && preceding_line_count < 8 {
        let previous_start = find_line_start(start - 1);
        let text = log[previous_start..start].trim_ascii_end();
        if !SIGNATURE_PRELUDE_SUFFIXES.iter().any(|end| text.ends_with(end.as_bytes())) {
            break;
        }
        (start, preceding_line_count) = (previous_start, preceding_line_count + 1);
    }
    (start, preceding_line_count)
}
