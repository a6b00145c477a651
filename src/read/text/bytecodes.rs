//! Parses the bytecode listings that `-XX:CompileCommand=print` appends when the JVM exits.
//!
//! They have the descriptors that scopes lack: the method's own, and those of its callees.

use super::lines::{find_line_range, iter_lines, strip_wrappers};
use crate::ir::Code;
use crate::model::*;
use rustc_hash::FxHashMap;

/// The classes whose `invoke…` methods are linked with other arguments than the bytecode declares.
const SIGNATURE_POLYMORPHIC_HOLDERS: [&str; 2] =
    ["java.lang.invoke.MethodHandle", "java.lang.invoke.VarHandle"];

/// One method's listing.
pub struct BytecodeListing {
    /// `a.B::m`.
    pub name: String,
    pub descriptor: Descriptor,
    pub is_static: bool,
    /// The bytecode size, as in the nmethod header.
    pub size: u32,
    calls: FxHashMap<i32, MethodRef>,
}

impl BytecodeListing {
    /// Parses the listing whose second line starts at `counters_offset` in `gap`.
    pub fn parse(gap: &[u8], counters_offset: usize) -> Option<BytecodeListing> {
        let start = find_line_range(gap, counters_offset.checked_sub(1)?).start;
        let is_separator = |line: &&[u8]| line.trim_ascii_end().ends_with(b"-----");
        let all = gap[counters_offset..].split_inclusive(|&byte| byte == b'\n');
        let is_next =
            |line: &[u8]| memchr::memmem::find(line, b"interpreter_invocation_count:").is_some();
        let own_lines = all
            .enumerate()
            .take_while(|(index, line)| !is_separator(line) && (*index == 0 || !is_next(line)));
        let length: usize = own_lines.map(|(_, line)| line.len()).sum();
        let text = strip_wrappers(&gap[start..counters_offset + length], false);

        let mut rows = iter_lines(&text, 0).map(|line| line.text);
        let title = rows.next()?;
        let (name, descriptor) = title.split_at(title.find('(')?);
        let mut listing = BytecodeListing {
            name: name.rsplit(' ').next()?.to_owned(),
            descriptor: descriptor.parse().ok()?,
            is_static: name.split(' ').any(|word| word == "static"),
            size: 0,
            calls: FxHashMap::default(),
        };
        for (bci, instruction) in rows.filter_map(parse_bytecode_row) {
            listing.size = u32::from(bci) + if instruction.starts_with("goto ") { 3 } else { 1 };
            listing.calls.extend(parse_callee(instruction).map(|callee| (bci.into(), callee)));
        }
        Some(listing)
    }
}

/// Parses `62 invokestatic …`, but not the profile row `88 bci: 62 …`.
fn parse_bytecode_row(row: &str) -> Option<(u16, &str)> {
    let (bci, rest) = row.split_once(' ')?;
    let is_bytecode =
        rest.starts_with(|c: char| c.is_ascii_lowercase()) && !rest.starts_with("bci:");
    Some((bci.parse().ok().filter(|_| is_bytecode)?, rest))
}

/// Parses `invokestatic 63 <java/lang/Math.abs(D)D>`.
fn parse_callee(instruction: &str) -> Option<MethodRef> {
    let (kind, rest) = instruction.split_once(' ')?;
    let kinds =
        ["invokestatic", "invokespecial", "invokevirtual", "invokeinterface", "invokevfinal"];
    kinds.iter().find(|known| kind.ends_with(*known))?;
    let (name, descriptor) = rest
        .split_once(" <")?
        .1
        .strip_suffix('>')
        .and_then(|text| Some(text.split_at(text.find('(')?)))?;
    let (holder, name) = name.rsplit_once('.')?;
    let holder = Some(holder.replace('/', "."))
        .filter(|holder| !SIGNATURE_POLYMORPHIC_HOLDERS.contains(&holder.as_str()))?;
    Some(MethodRef { holder, name: name.to_owned(), descriptor: descriptor.parse().ok()? })
}

/// The listings of one VM process, keyed by method name.
#[derive(Default)]
pub struct BytecodeListings(FxHashMap<String, Vec<BytecodeListing>>);

impl BytecodeListings {
    pub fn add(&mut self, listing: BytecodeListing) {
        self.0.entry(listing.name.clone()).or_default().push(listing);
    }

    /// The listings of the overloads that have this name.
    pub fn find_overloads(&self, name: &str) -> &[BytecodeListing] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Sets the callee of each Java call whose bytecode is in exactly one listing.
    pub fn resolve_callees(&self, method: &mut Method, code: &Code) {
        if self.0.is_empty() {
            return;
        }
        for index in 0..method.safepoints.len() {
            let pc = method.safepoints[index].pc;
            let is_java = code.find_instruction_ending_at(pc).is_some_and(|call| {
                let mut kinds = method.get_relocations(call.pc..pc).iter().map(|row| &row.kind);
                kinds.any(|kind| matches!(kind, RelocationKind::JavaCall(_)))
                    || call.is_call() && call.get_memory_operand().is_some()
            });
            let scope = method.find_scope(pc).filter(|_| is_java);
            method.safepoints[index].callee =
                scope.and_then(|scope| self.find_callee(scope, &method.header));
        }
    }

    fn find_callee(&self, scope: &ScopeDesc, header: &Header) -> Option<MethodRef> {
        let (frame, callee_name) =
            (scope.frames.first()?, scope.bytecode.as_deref()?.split_once(' ')?.1);
        let descriptor = header.descriptor.as_ref().filter(|_| scope.frames.len() == 1);
        let overloads = self
            .find_overloads(&frame.method)
            .iter()
            .filter(|listing| descriptor.is_none_or(|expected| *expected == listing.descriptor));
        let calls = overloads.filter_map(|listing| listing.calls.get(&frame.bci));
        super::unanimous::get_unanimous(calls.filter(|callee| callee.name == callee_name)).cloned()
    }
}
