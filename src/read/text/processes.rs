//! Partitions a log's methods into VM processes, and collects the facts of each process.
//!
//! Splitting one process in two only loses information, whereas merging two would mix their
//! addresses. So any evidence of a new JVM starts a process.

use super::bytecodes::BytecodeListings;
use super::log_markers::LogMarker;
use super::nmethod_header::Platform;
use super::{descriptors, facts, index::IndexEntry};
use crate::analysis::call_inference::RelocationsByAddress;
use crate::model::*;
use rustc_hash::FxHashSet;
use std::{mem::take, ops::Range, sync::OnceLock};

/// The maximum size of HotSpot's code cache.
const MAX_CODE_CACHE_SIZE: u64 = 2 << 30;

/// The per-process state that parsing a method needs.
#[derive(Default)]
pub struct ProcessContext {
    pub methods: Range<usize>,
    pub platform: Option<Platform>,
    pub is_xml: bool,
    pub is_crash_log: bool,
    pub crash_pc: Option<Address>,
    pub bytecode_listings: BytecodeListings,
    /// The relocation of each known call target. Computed on first use.
    pub call_targets: OnceLock<RelocationsByAddress>,
}

impl ProcessContext {
    pub fn get_abi(&self) -> Option<Abi> {
        match self.platform {
            Some(Platform::Supported(abi)) => Some(abi),
            _ => None,
        }
    }
}

/// The methods and processes of a log. `entries` is parallel to `headers`, and `contexts` to
/// `runs`.
#[derive(Default)]
pub struct Index {
    pub headers: Vec<Header>,
    pub entries: Vec<IndexEntry>,
    pub runs: Vec<VmProcess>,
    pub contexts: Vec<ProcessContext>,
}

/// Builds an [`Index`] from a log's methods and markers, in log order.
#[derive(Default)]
pub struct ProcessSplitter {
    index: Index,
    process: VmProcess,
    context: ProcessContext,
    /// The facts that JMH states for all following forks.
    fork_facts: VmFacts,
    ids: FxHashSet<u32>,
    time: u64,
    /// An address in the current process's code cache.
    address: Option<Address>,
}

impl ProcessSplitter {
    pub fn add_marker(&mut self, marker: LogMarker) {
        match marker {
            LogMarker::VmStart => {
                self.finish_process();
                self.process.facts = self.fork_facts.clone();
            }
            LogMarker::XmlLog => {
                self.finish_process();
                self.context.is_xml = true;
            }
            LogMarker::CrashLog(_) => {
                self.finish_process();
                self.context.is_crash_log = true;
                // Only `crash` parses the details.
                self.process.crash = Some(Crash::default());
            }
            LogMarker::CrashPc(pc) => self.context.crash_pc = self.context.crash_pc.or(Some(pc)),
            LogMarker::Startup(line) => {
                if self.has_methods() || self.context.is_crash_log {
                    self.finish_process();
                }
                self.add_vm_info(&line);
            }
            LogMarker::VmInfo(line) => self.add_vm_info(&line),
            LogMarker::JmhForkInfo(line) => {
                if line.contains("# VM version") {
                    self.fork_facts = VmFacts::default();
                }
                facts::parse_facts(&line, &mut self.fork_facts);
            }
            LogMarker::Stub(stub) => {
                if self.is_outside_code_cache(stub.symbol.range.start) {
                    self.finish_process();
                }
                self.address = Some(stub.symbol.range.start);
                self.process.symbols.push(stub.symbol);
                self.process.memory.extend(stub.code);
            }
            LogMarker::Bytecodes(listing) => self.context.bytecode_listings.add(listing),
        }
    }

    pub fn add_method(&mut self, mut header: Header, entry: IndexEntry) {
        let is_numbered =
            entry.has_id && entry.unusable_reason.is_none() && header.compiler != Compiler::Native;
        let is_duplicate_id = is_numbered && self.ids.contains(&header.id);
        let is_earlier = entry.time.is_some_and(|time| time < self.time);
        if is_duplicate_id || is_earlier || self.is_outside_code_cache(header.code.start) {
            self.finish_process();
        }
        if is_numbered {
            self.ids.insert(header.id);
        }
        if !entry.has_id {
            header.id = (self.index.headers.len() + 1) as u32;
        }
        self.address = Some(header.code.start).filter(|&start| start != 0).or(self.address);
        self.time = entry.time.unwrap_or(self.time);
        self.context.platform = self.context.platform.or(entry.platform);
        if entry.predates_compact_headers {
            self.process.facts.compact_headers =
                self.process.facts.compact_headers.or(Fact::inferred(false));
        }
        header.run = self.index.runs.len();
        self.index.headers.push(header);
        self.index.entries.push(entry);
    }

    pub fn finish(mut self) -> Index {
        self.finish_process();
        self.index
    }

    fn add_vm_info(&mut self, line: &str) {
        // JMH's `# VM version` describes the forks to come, not the one that just ended.
        if !line.contains("# VM ") {
            facts::parse_facts(line, &mut self.process.facts);
            self.context.platform = facts::parse_platform(line).or(self.context.platform);
        }
    }

    fn has_methods(&self) -> bool {
        self.index.headers.len() > self.context.methods.start
    }

    /// Whether `address` cannot be in the current process's code cache.
    fn is_outside_code_cache(&self, address: Address) -> bool {
        address != 0
            && self.address.is_some_and(|known| known.abs_diff(address) > MAX_CODE_CACHE_SIZE)
    }

    /// Ends the current process, and discards it if it has no methods.
    fn finish_process(&mut self) {
        let (mut process, mut context) = (take(&mut self.process), take(&mut self.context));
        let Index { headers, entries, runs, contexts } = &mut self.index;
        context.methods.end = headers.len();
        self.context.methods.start = headers.len();
        (self.ids, self.time, self.address) = Default::default();
        if context.methods.is_empty() {
            // A crash's summary follows the methods that were printed before it.
            contexts
                .last_mut()
                .into_iter()
                .for_each(|last| last.crash_pc = last.crash_pc.or(context.crash_pc));
            return;
        }
        let methods = context.methods.clone();
        descriptors::infer_descriptors(
            &mut headers[methods.clone()],
            &mut entries[methods],
            &context.bytecode_listings,
        );
        remove_overlaps(&mut process.symbols, |symbol| symbol.range.clone());
        remove_overlaps(&mut process.memory, Segment::get_range);
        runs.push(process);
        contexts.push(context);
    }
}

fn remove_overlaps<T>(items: &mut Vec<T>, range: impl Fn(&T) -> Range<Address>) {
    items.retain(|item| !range(item).is_empty());
    items.sort_by_key(|item| range(item).start);
    items.dedup_by(|later, earlier| range(later).start < range(earlier).end);
}
