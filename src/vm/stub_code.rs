//! Loads the VM's own stub routines, where the input holds their code.
//!
//! They stay at their addresses, so they need no relocation.

use super::{MissingInput, Program, StopReason};
use crate::analysis::DecodedMethod;
use crate::analysis::calls::{CallSite, Callee};
use crate::arch::{decode_instruction, patch::Patcher};
use crate::engine::{Engine, PAGE};
use crate::ir::{ControlFlow, Instruction};
use crate::model::{Address, Segment, VmProcess};
use crate::runtime::{Routine, lookup, parse_name};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

const MATH_STUBS: [&str; 10] =
    ["dsin", "dcos", "dtan", "dlog", "dlog10", "dexp", "dpow", "dtanh", "dsinh", "dcbrt"];

#[derive(Default)]
pub(super) struct StubCode {
    entries: BTreeSet<Address>,
    /// The data that each instruction which became a breakpoint would have read.
    missing: BTreeMap<Address, MissingInput>,
}

/// Whether only the VM's own code gives the exact effect of `call`.
pub(super) fn is_opaque_call(call: &CallSite) -> bool {
    match call.callee {
        Callee::Java(_) => false,
        Callee::Runtime(runtime) => runtime.routine == Routine::Opaque,
        Callee::Unknown(_) => true,
    }
}

/// What a call in a timed machine goes to, in place of a trampoline.
pub(super) enum Binding {
    /// The VM's own code at this address.
    Stub(Address),
    /// An immediate return.
    Return,
}

/// Whether `routine` only does the collector's or the profiler's bookkeeping.
fn has_no_effect(routine: Routine) -> bool {
    matches!(
        routine,
        Routine::Nothing | Routine::SatbBarrier | Routine::CardBarrier | Routine::StoreBarrier
    )
}

pub(super) fn find_binding(
    process: &VmProcess,
    caller: &DecodedMethod,
    call: &CallSite,
) -> Option<Binding> {
    caller.code.find_instruction(call.pc).filter(|instruction| instruction.is_call())?;
    match call.callee {
        Callee::Java(_) => None,
        Callee::Runtime(runtime) if !runtime.returns => None,
        Callee::Runtime(runtime) if has_no_effect(runtime.routine) => Some(Binding::Return),
        _ if caller.method.find_safepoint(call.next_pc).is_some() => None,
        _ => {
            call.target.filter(|&target| process.find_segment(target).is_some()).map(Binding::Stub)
        }
    }
}

/// Whether `call`, which follows `previous` in a stub, goes to a function of the VM that has no effect here.
fn is_bookkeeping_call(process: &VmProcess, previous: &Instruction, call: &Instruction) -> bool {
    let target =
        call.get_direct_target().or(previous.match_constant_load().map(|(_, value)| value));
    let symbol = target.filter(|_| call.is_call()).and_then(|target| process.find_symbol(target));
    symbol.and_then(|it| lookup(&it.name)).is_some_and(|it| has_no_effect(it.routine))
}

impl StubCode {
    /// Loads the stubs that `process` holds and `program` calls, and those of `Math` if `includes_math`.
    pub fn load(
        engine: &mut dyn Engine,
        process: &VmProcess,
        program: &Program,
        includes_math: bool,
        binds_routines: bool,
    ) -> Result<StubCode, StopReason> {
        let targets = program.methods.iter().flat_map(|decoded| {
            let is_bound = move |call| {
                binds_routines
                    && matches!(find_binding(process, decoded, call), Some(Binding::Stub(_)))
            };
            let calls =
                decoded.calls.iter().filter(move |&call| is_opaque_call(call) || is_bound(call));
            calls.filter_map(|call| call.target)
        });
        let math = MATH_STUBS
            .iter()
            .filter(|_| includes_math)
            .filter_map(|name| find_math_stub(process, name));
        let entries =
            targets.chain(math).filter(|&target| process.find_segment(target).is_some()).collect();
        let mut missing = BTreeMap::new();
        let share_image = |first: &Instruction, second: &Instruction| {
            second.pc / PAGE <= first.get_next_pc() / PAGE + 1
        };
        for instructions in decode_reachable(process, &entries).chunk_by(share_image) {
            let start = instructions[0].pc & !(PAGE - 1);
            let end = instructions[instructions.len() - 1].get_next_pc().next_multiple_of(PAGE);
            let mut patcher = Patcher::new(start..end, [&read_known_bytes(process, start..end)], 0);
            for instruction in instructions {
                if let Some(operand) = find_missing_operand(process, instruction, start..end) {
                    missing.insert(instruction.pc, operand);
                    patcher.insert_breakpoint(instruction);
                }
            }
            let mut pcs: Vec<_> = instructions.iter().map(|instruction| instruction.pc).collect();
            for [previous, call] in instructions.array_windows() {
                if binds_routines && is_bookkeeping_call(process, previous, call) {
                    patcher.remove_instruction(call);
                    pcs.extend(call.get_range());
                }
            }
            engine.load_code(&patcher.finish().0, &pcs)?;
        }
        Ok(StubCode { entries, missing })
    }

    pub fn has_entry(&self, address: Address) -> bool {
        self.entries.contains(&address)
    }

    /// Why stub code cannot continue at `pc`.
    pub fn get_stop_reason(&self, pc: Address) -> StopReason {
        let unknown = || MissingInput::Routine { name: "that a stub calls".to_owned(), target: pc };
        self.missing.get(&pc).cloned().unwrap_or_else(unknown).into()
    }
}

/// Stubs keep tables between their instructions, so only what control reaches is decoded.
fn decode_reachable(process: &VmProcess, entries: &BTreeSet<Address>) -> Vec<Instruction> {
    let mut found = BTreeMap::new();
    let mut worklist: Vec<_> = entries.iter().copied().collect();
    while let Some(pc) = worklist.pop() {
        let Some(segment) =
            process.find_segment(pc).filter(|_| !found.contains_key(&pc) && pc < 1 << 47)
        else {
            continue;
        };
        let instruction = decode_instruction(segment, pc);
        worklist.extend(instruction.get_direct_target());
        if matches!(
            instruction.flow,
            ControlFlow::Next | ControlFlow::Call(_) | ControlFlow::Branch { .. }
        ) {
            worklist.push(instruction.get_next_pc());
        }
        found.insert(pc, instruction);
    }
    let mut instructions: Vec<_> = found.into_values().collect();
    instructions.dedup_by(|later, earlier| later.pc < earlier.get_next_pc());
    instructions
}

fn read_known_bytes(process: &VmProcess, range: Range<Address>) -> Segment {
    let read_byte = |address| {
        process.find_segment(address).map_or(0, |it| it.bytes[(address - it.start) as usize])
    };
    Segment { start: range.start, bytes: range.map(read_byte).collect() }
}

/// All of `pages` is readable, so an operand in them that the input lacks must be found statically.
fn find_missing_operand(
    process: &VmProcess,
    instruction: &Instruction,
    pages: Range<Address>,
) -> Option<MissingInput> {
    let memory = instruction.get_memory_operand();
    let loaded = instruction.get_immediate().filter(|it| it.size == 8 && pages.contains(&it.value));
    let address = memory.and_then(|it| it.get_relative_address()).or(loaded.map(|it| it.value))?;
    let size = memory.map_or(0, |it| it.size).max(1).into();
    process.find_segment(address).is_none().then_some(MissingInput::Data { address, size })
}

/// The entry of the stub `name`, such as `dsin`, which a VM may also call `libmSin`.
pub(super) fn find_math_stub(process: &VmProcess, name: &str) -> Option<Address> {
    let is_match = |symbol: &str| {
        let function = symbol.strip_prefix("libm").or(symbol.strip_prefix('d'));
        function
            .zip(name.strip_prefix('d'))
            .is_some_and(|(function, expected)| function.eq_ignore_ascii_case(expected))
    };
    // Parsing every name would take longer than a short replay does.
    let mut symbols =
        process.symbols.iter().filter(|it| it.name.contains(name) || it.name.contains("libm"));
    symbols.find(|symbol| is_match(parse_name(&symbol.name).1)).map(|symbol| symbol.range.start)
}
