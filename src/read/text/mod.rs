//! Reads HotSpot's printed code, hexadecimal or disassembled by hsdis, from anywhere in a log.
//!
//! Opening a log finds its methods ([`blocks`]), builds their headers ([`index`]) and partitions
//! them into VM processes ([`processes`]). Reading a method strips the wrappers from its lines
//! ([`lines`]), parses them ([`body`]), removes interleaved output ([`deinterleave`]), resolves the
//! pc of each comment ([`comment_pcs`]), and checks the result ([`integrity`]).
//!
//! Any ambiguity makes the method unusable, with a reason. A deleted comment line cannot be
//! detected: it is indistinguishable from a table entry that the compiler omitted.

mod blocks;
mod body;
mod bytecodes;

mod call_targets;
mod comment_pcs;
mod comments;
mod crash_log;
mod deinterleave;
mod descriptors;
mod entries;
mod errors;
mod facts;
mod hex;
mod index;
mod integrity;
mod line_kind;
mod lines;
mod log_markers;
mod method;
mod nmethod_header;

mod processes;
mod relocation_recovery;

mod rows;
mod scope_values;
mod signatures;
mod stubs;
mod tables;
mod unanimous;
mod values;
mod xml_writers;

pub use crash_log::{CrashLog, parse_crash_log};

use super::{Bytes, InputFormat, ReadError, limits};
use crate::ir::Code;
use crate::model::{Address, Header, Method, VmProcess};
use log_markers::LogMarker;
use nmethod_header::Platform;
use processes::{Index, ProcessSplitter};
use rayon::prelude::*;
use std::ops::Range;

/// An indexed log.
pub struct Log {
    bytes: Bytes,
    index: Index,
}

/// A method or a marker, in log order.
enum IndexItem {
    Method(Header, index::IndexEntry),
    Marker(LogMarker),
}

/// Returns the items in `gap`, the text between two methods. `get_line` returns its first line
/// number.
fn scan_gap(log: &[u8], gap: Range<usize>, get_line: impl Fn() -> u64) -> Vec<IndexItem> {
    let mut items = Vec::new();
    let mut position = None;
    for marker in log_markers::find_markers(&log[gap.clone()]) {
        let report =
            if let LogMarker::CrashLog(offset) = marker { Some(gap.start + offset) } else { None };
        items.push(IndexItem::Marker(marker));
        let Some(start) = report else { continue };
        for method in crash_log::find_bare_methods(&log[start..gap.end]) {
            let (offset, line) = position.unwrap_or_else(|| (gap.start, get_line()));
            let line = line + lines::count_lines(&log[offset..start]);
            position = Some((start, line));
            let (header, entry) = index::index_bare_method(log, method, start, line);
            items.push(IndexItem::Method(header, entry));
        }
    }
    items
}

impl Log {
    /// Indexes a log that contains the code of at least one method.
    pub fn open(bytes: Bytes) -> Result<Log, ReadError> {
        let blocks = blocks::find_blocks(&bytes)?;
        let preamble = 0..blocks.first().map_or(bytes.len(), |block| block.bytes.start);
        let first_items = scan_gap(&bytes, preamble.clone(), || 1);
        bytes.release(preamble);
        let index_block = |block: blocks::Block| {
            let (range, line) = (block.bytes.clone(), block.line);
            let method = index::index_block(&bytes, block);
            let gap_start =
                method.as_ref().and_then(|(_, entry)| entry.code_end).unwrap_or(range.start);
            let get_line = || line + lines::count_lines(&bytes[range.start..gap_start]);
            let items = scan_gap(&bytes, gap_start..range.end, get_line);
            bytes.release(range);
            method.map(|(header, entry)| IndexItem::Method(header, entry)).into_iter().chain(items)
        };
        let indexed: Vec<_> = blocks.into_par_iter().with_min_len(64).map(index_block).collect();
        let mut splitter = ProcessSplitter::default();
        for item in first_items.into_iter().chain(indexed.into_iter().flatten()) {
            match item {
                IndexItem::Method(header, entry) => splitter.add_method(header, entry),
                IndexItem::Marker(marker) => splitter.add_marker(marker),
            }
        }

        let log = Log { index: splitter.finish(), bytes };
        let mut fatal_errors =
            (0..log.index.headers.len()).map(|index| log.find_fatal_error(index));
        match fatal_errors.next() {
            None => Err(errors::explain_missing_methods(&log.bytes)),
            Some(Some(first)) if fatal_errors.all(|error| error.is_some()) => Err(first),
            Some(_) => Ok(log),
        }
    }

    /// Returns the error that prevents even showing the method at `index`, if any.
    fn find_fatal_error(&self, index: usize) -> Option<ReadError> {
        let (header, entry) = (&self.index.headers[index], &self.index.entries[index]);
        let message = match self.index.contexts[header.run].platform {
            Some(Platform::Unsupported(architecture)) => {
                errors::describe_unsupported_architecture(architecture)
            }
            _ if entry.has_code => return None,
            _ => errors::explain_missing_code(&self.bytes[entry.block.bytes.clone()], &header.name),
        };
        Some(ReadError::at_line(entry.block.line, message))
    }

    fn parse_method(&self, index: usize) -> Result<(Method, Code), ReadError> {
        if let Some(error) = self.find_fatal_error(index) {
            return Err(error);
        }
        let (header, entry) = (&self.index.headers[index], &self.index.entries[index]);
        let (context, block) = (&self.index.contexts[header.run], &entry.block.bytes);
        let text_range = block.start
            ..entry.find_text_end(&self.bytes).min(block.start + limits::MAX_METHOD_TEXT_SIZE);
        if entry.code_end.is_some_and(|end| end > text_range.end) {
            return Err(ReadError::at_line(entry.block.line, limits::TEXT_TOO_LARGE));
        }
        let thread_text = xml_writers::extract_thread(&self.bytes, text_range.clone());
        let text = lines::strip_wrappers(&thread_text, context.is_xml);
        let parsed = method::read_method(&text, header, entry, context.get_abi());
        self.bytes.release(text_range);
        parsed
    }
}

impl InputFormat for Log {
    fn headers(&self) -> &[Header] {
        &self.index.headers
    }

    fn runs(&self) -> &[VmProcess] {
        &self.index.runs
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        let (mut method, code) = self.parse_method(index)?;
        let run = method.header.run;
        let context = &self.index.contexts[run];
        let find_call_target = |target| {
            context
                .call_targets
                .get_or_init(|| self.collect_call_targets(run))
                .get(&target)
                .cloned()
        };
        relocation_recovery::recover_relocations(&mut method, &code, &find_call_target);
        context.bytecode_listings.resolve_callees(&mut method, &code);
        Ok(method)
    }

    fn get_crash_pc(&self, run: usize) -> Option<Address> {
        self.index.contexts.get(run)?.crash_pc
    }

    fn find_truncated_method(&self) -> Option<usize> {
        let (last, before) = self.index.entries.split_last()?;
        last.code_end.is_none().then_some(before.len())
    }
}
