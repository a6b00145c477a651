//! The code outside compiled methods: runtime blobs, stub routines and the VM's C functions.

use super::{code_cache::Blob, vm::Vm};
use crate::arch::live_code;
use crate::capture::error::{CaptureError, Result};
use crate::model::{Address, Method, RelocationKind, Segment, Symbol};
use crate::runtime::{Group, parse_name};
use std::{cell::RefCell, collections::BTreeMap, ops::Range};

/// The name of the blobs whose code is kept, besides the stub generator's buffers.
const KEPT_BLOB: &str = "zgc_load_barrier";
/// More descriptors than this are a cycle.
const MAX_STUBS: usize = 4096;
/// What is kept of a table in libjvm.
const MAX_TABLE_SIZE: u64 = 64 << 10;
/// What is kept at an address in libjvm that no symbol covers.
const UNNAMED_DATA_SIZE: u64 = 64;

/// Names addresses, and collects the code and data that a replay may need.
pub struct Stubs<'a> {
    vm: &'a Vm,
    /// The blobs that hold the stub routines.
    buffers: Vec<Range<Address>>,
    symbols: RefCell<BTreeMap<Address, Symbol>>,
    /// The blobs that unlinked calls lead to, in the order of `Dispatch`.
    resolvers: [Option<Address>; 3],
    /// Variables and tables of libjvm, each as its end by its start.
    data: RefCell<BTreeMap<Address, Address>>,
}

impl<'a> Stubs<'a> {
    pub fn new(vm: &'a Vm, blobs: &[Blob]) -> Self {
        let is_buffer = |blob: &&Blob| {
            parse_name(&blob.name).0 == Group::StubGenerator || blob.name.starts_with(KEPT_BLOB)
        };
        let (buffers, others): (Vec<_>, Vec<_>) =
            blobs.iter().filter(|blob| !blob.is_method()).partition(is_buffer);
        let resolvers = ["resolve_static_call", "resolve_opt_virtual_call", "resolve_virtual_call"]
            .map(|name| {
                others.iter().find(|blob| blob.name.contains(name)).map(|blob| blob.code.start)
            });
        let is_callable = |blob: &&Blob| {
            // A compiler's scratch buffer is no routine, and C1's `buffer_value_args` is one.
            !["adapters", "vtable", " buffer", "Buffer"].iter().any(|kind| blob.name.contains(kind))
        };
        let blobs = others
            .into_iter()
            .filter(is_callable)
            .map(|blob| Symbol { range: blob.code.clone(), name: blob.name.clone() });
        let buffers: Vec<_> = buffers.into_iter().map(|blob| blob.code.clone()).collect();
        let is_routine =
            |symbol: &Symbol| buffers.iter().any(|buffer| buffer.contains(&symbol.range.start));
        let described: Vec<_> = list_described_routines(vm, is_routine);
        // A variable may point into a described routine, as `_call_stub_return_address` does.
        let is_undescribed =
            |symbol: &Symbol| !described.iter().any(|it| it.range.contains(&symbol.range.start));
        let mut routines = list_routine_variables(vm);
        routines.retain(|symbol| is_routine(symbol) && is_undescribed(symbol));
        routines.extend(described);
        let symbols = blobs.chain(routines).map(|symbol| (symbol.range.start, symbol)).collect();
        Stubs { vm, buffers, symbols: RefCell::new(symbols), resolvers, data: RefCell::default() }
    }

    /// Names the method's runtime calls and external words, and unlinks its Java calls, so that
    /// nothing depends on which version of a callee was current.
    pub fn link_method(&self, method: &mut Method) -> Result<()> {
        let code = &mut method.code;
        for row in &mut method.relocations.rows {
            match &mut row.kind {
                RelocationKind::RuntimeCall(name) | RelocationKind::ExternalWord(name) => {
                    let target = live_code::find_address_operand(code, row.pc);
                    *name = target.and_then(|target| self.resolve_symbol(target));
                }
                RelocationKind::JavaCall(dispatch) => {
                    (self.resolvers[*dispatch as usize])
                        .and_then(|resolver| live_code::write_direct_call(code, row.pc, resolver))
                        .ok_or(CaptureError::Malformed("code cache"))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Notes that code refers to `address`, and returns its name.
    pub fn resolve_symbol(&self, address: Address) -> Option<String> {
        let mut symbols = self.symbols.borrow_mut();
        let before = symbols.range(..=address).next_back().map(|entry| entry.1);
        if let Some(symbol) = before.filter(|symbol| symbol.range.contains(&address)) {
            return Some(symbol.name.clone());
        }
        let vm = self.vm;
        let is_in_libjvm = vm.libjvm.range.contains(&address);
        let library = if is_in_libjvm {
            vm.libjvm.clone()
        } else {
            vm.libraries.find_library(&vm.memory, address)?
        };
        let definition = library.find_definition(address);
        if is_in_libjvm && !definition.is_some_and(|found| found.is_function) {
            let whole = definition
                .map(|found| found.range.clone())
                .filter(|r| r.end - r.start <= MAX_TABLE_SIZE);
            let range = whole.unwrap_or(address..address + UNNAMED_DATA_SIZE);
            self.data.borrow_mut().insert(range.start, range.end);
        }
        let symbol = library.build_symbol(definition?);
        Some(symbols.entry(symbol.range.start).or_insert(symbol).name.clone())
    }

    /// The symbols, and the stub routines with all the data that they and the methods refer to.
    pub fn finish(self) -> (Vec<Symbol>, Vec<Segment>) {
        let vm = self.vm;
        let read = |range: Range<Address>| {
            Some(Segment { start: range.start, bytes: vm.memory.read_range(range).ok()? })
        };
        let mut memory: Vec<_> = self.buffers.iter().cloned().filter_map(read).collect();
        for buffer in &memory {
            // Data lies between routines, so decoding restarts at each.
            let mut starts: Vec<_> =
                self.symbols.borrow().range(buffer.get_range()).map(|entry| *entry.0).collect();
            starts.insert(0, buffer.start);
            starts.push(buffer.get_range().end);
            for &[start, end] in starts.array_windows() {
                let code = buffer.get(start, (end - start) as usize).unwrap_or_default();
                for address in live_code::iter_address_operands(code, start) {
                    self.resolve_symbol(address);
                }
            }
        }
        memory.extend(self.data.take().into_iter().filter_map(|(start, end)| read(start..end)));
        let mut symbols: Vec<Symbol> = self.symbols.take().into_values().collect();
        // One routine may have another's entry inside it.
        for index in 1..symbols.len() {
            symbols[index - 1].range.end =
                symbols[index - 1].range.end.min(symbols[index].range.start);
        }
        (symbols, memory)
    }
}

/// The entries that the static fields of `StubRoutines` hold. Routines from an AOT cache have no
/// descriptors, and a stripped libjvm has only the fields that vmStructs lists.
fn list_routine_variables(vm: &Vm) -> Vec<Symbol> {
    let exported =
        vm.structs.members.iter().filter(|row| row.1.is_static).filter_map(|(name, member)| {
            Some((name.strip_prefix("StubRoutines::_")?.to_owned(), member.offset_or_address))
        });
    let private = vm.libjvm.iter_variables("_ZN12StubRoutines").filter_map(|variable| {
        Some((variable.name.strip_prefix("StubRoutines::_")?.to_owned(), variable.range.start))
    });
    let variables: BTreeMap<_, _> = exported.chain(private).collect();
    let to_symbol = |(name, address)| {
        let start = vm.memory.read_pointer(address).ok()?;
        Some(Symbol { range: start..start + 1, name })
    };
    // Of several names for one entry, the last counts.
    variables.into_iter().rev().filter_map(to_symbol).collect()
}

/// The VM's list of `StubCodeDesc`: a link, a group, a name, an index in JDK 8, a start and an end.
fn list_described_routines(vm: &Vm, is_routine: impl Fn(&Symbol) -> bool) -> Vec<Symbol> {
    let first = vm.read_symbol_value("_ZN12StubCodeDesc5_listE", 8);
    let descriptors =
        std::iter::successors(first, |&descriptor| vm.memory.read_pointer(descriptor).ok());
    let read_symbol = |descriptor: Address| {
        let name = vm.memory.read_c_string(vm.memory.read_pointer(descriptor + 16).ok()?).ok()?;
        [24, 32].into_iter().find_map(|offset| {
            let range = vm.read_pointers(descriptor + offset, 2).ok()?;
            let symbol = Symbol { range: range[0]..range[1], name: name.clone() };
            (!symbol.range.is_empty() && is_routine(&symbol)).then_some(symbol)
        })
    };
    descriptors
        .take_while(|&descriptor| descriptor != 0)
        .take(MAX_STUBS)
        .filter_map(read_symbol)
        .collect()
}
