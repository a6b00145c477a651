//! Recovers the relocations that a log omits.
//!
//! HotSpot prints only the first relocation of a window, which may be a filler. The others are
//! inferred from the code: every call to one target has the same name, and some instruction
//! sequences always have the same relocation.

use crate::analysis::call_inference::{CallNameVotes, RelocationsByAddress, find_external_target};
use crate::arch::idioms;
use crate::ir::{Code, Instruction, InstructionIndex};
use crate::model::*;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;

/// Returns the call targets that the relocations of `method` name.
pub fn collect_named_targets(method: &Method, code: &Code) -> RelocationsByAddress {
    let get_named_target = |relocation: &Relocation| match &relocation.kind {
        RelocationKind::RuntimeCall(Some(_)) | RelocationKind::JavaCall(_) => {
            let target = find_external_target(method, code, code.find_index(relocation.pc)?)?;
            Some((target, relocation.kind.clone()))
        }
        _ => None,
    };
    method.relocations.rows.iter().filter_map(get_named_target).collect()
}

/// Adds the omitted relocations to `method`. `find_in_process` looks up a call target among the
/// other methods of the VM process.
pub fn recover_relocations(
    method: &mut Method,
    code: &Code,
    find_in_process: &dyn Fn(Address) -> Option<RelocationKind>,
) {
    let named_targets = LazyCell::new(|| collect_named_targets(method, code));
    let inferred_targets = LazyCell::new(|| {
        let mut votes = CallNameVotes::default();
        votes.add_method(method, code);
        votes.into_majority_names()
    });
    let mut recovered = Vec::new();
    let mut rows = method.relocations.rows.iter().peekable();
    for (index, instruction) in code.instructions.iter_enumerated() {
        let pc = instruction.pc;
        let printed =
            std::iter::from_fn(|| rows.next_if(|row| row.pc <= pc)).filter(|row| row.pc == pc);
        let is_omitted = match printed.last() {
            Some(row) if row.kind != RelocationKind::RuntimeCall(None) => continue,
            row => row.is_none(),
        };
        let previous = code.get_preceding(index).last();
        let kind = match find_external_target(method, code, index) {
            // Once a direct call is resolved, its stub jumps to an adapter.
            Some(_) if previous.is_some_and(|load| is_static_stub(method, load)) => None,
            Some(target) => infer_exception_handler_target(method, instruction)
                .or_else(|| named_targets.get(&target).cloned())
                .or_else(|| find_in_process(target))
                .or_else(|| inferred_targets.get(&target).cloned())
                .or_else(|| infer_resolved_call(method, code, index).filter(|_| is_omitted))
                .or(is_omitted.then_some(RelocationKind::RuntimeCall(None))),
            None => infer_from_idiom(method, code, index).filter(|_| is_omitted),
        };
        recovered.extend(kind.map(|kind| Relocation { pc, kind }));
    }
    merge_relocations(&mut method.relocations.rows, recovered);
    let table_entries = iter_jump_table_entries(method, code).collect();
    merge_relocations(&mut method.relocations.rows, table_entries);
}

fn is_static_stub(method: &Method, instruction: &Instruction) -> bool {
    method.get_instruction_set().starts_static_stub(instruction)
        && method.entries.stubs.is_some_and(|stubs| instruction.pc >= stubs)
}

/// Adds the sorted `recovered` to `rows`. Each replaces an unnamed runtime call at its pc.
fn merge_relocations(rows: &mut Vec<Relocation>, recovered: Vec<Relocation>) {
    rows.retain(|row| {
        row.kind != RelocationKind::RuntimeCall(None)
            || recovered.binary_search_by_key(&row.pc, |it| it.pc).is_err()
    });
    rows.extend(recovered);
    rows.sort_by_key(|row| row.pc);
}

/// The stub section starts with a filler relocation, which hides that of the exception handler.
fn infer_exception_handler_target(method: &Method, branch: &Instruction) -> Option<RelocationKind> {
    let name = match method.header.compiler {
        _ if Some(branch.pc) != method.entries.exception_handler => return None,
        Compiler::C1 => "handle_exception_from_callee Runtime1 stub",
        Compiler::C2 => "ExceptionBlob",
        _ => return None,
    };
    Some(RelocationKind::RuntimeCall(Some(name.to_owned())))
}

/// Matches a Java call whose target no other site names, because the VM has already resolved it.
fn infer_resolved_call(
    method: &Method,
    code: &Code,
    index: InstructionIndex,
) -> Option<RelocationKind> {
    let call = &code.instructions[index];
    method.find_safepoint(call.get_next_pc()).filter(|_| idioms::is_patchable_call(call))?;
    let scope = method.find_scope(call.get_next_pc()).filter(|scope| !scope.reexecute)?;
    let invoke_kind = scope.bytecode.as_deref()?.split(' ').next()?.strip_prefix("invoke")?;
    let load = code.get_preceding(index).last()?.match_pointer_load();
    if load.is_some_and(|(register, _)| register == method.get_registers().inline_cache) {
        return Some(RelocationKind::JavaCall(Dispatch::Virtual));
    }
    // A trap or a throw may have the same bytecode, but only a direct call has a static stub.
    let is_direct_call = |row: &&Relocation| {
        matches!(row.kind, RelocationKind::JavaCall(Dispatch::Static | Dispatch::OptimizedVirtual))
    };
    let stub_code =
        code.instructions.iter().rev().take_while(|it| Some(it.pc) >= method.entries.stubs);
    let stub_count = stub_code.filter(|it| is_static_stub(method, it)).count();
    let has_unmatched_stub =
        stub_count > method.relocations.rows.iter().filter(is_direct_call).count();
    let dispatch = match invoke_kind {
        "static" | "dynamic" => Dispatch::Static,
        _ => Dispatch::OptimizedVirtual,
    };
    has_unmatched_stub.then_some(RelocationKind::JavaCall(dispatch))
}

fn infer_from_idiom(
    method: &Method,
    code: &Code,
    index: InstructionIndex,
) -> Option<RelocationKind> {
    let instruction = &code.instructions[index];
    if method.get_instruction_set().is_poll(instruction) {
        return method.find_safepoint(instruction.pc).map(|_| RelocationKind::Poll);
    }
    if method.get_instruction_set().is_return_poll(code, index) {
        return Some(RelocationKind::PollReturn);
    }
    let (_, address) = instruction.match_pointer_load()?;
    if is_static_stub(method, instruction) {
        Some(RelocationKind::StaticStub)
    } else if method.code.get_range().contains(&address) {
        Some(RelocationKind::InternalWord)
    } else {
        method.constants.get_range().contains(&address).then_some(RelocationKind::SectionWord)
    }
}

/// The words of the constant section that point to instructions. That section has no comments.
fn iter_jump_table_entries(method: &Method, code: &Code) -> impl Iterator<Item = Relocation> {
    let words = method.constants.get_range().step_by(8).filter(|_| !method.relocations.is_complete);
    let entries = words.filter(|&pc| {
        method.constants.read_word(pc).is_some_and(|target| code.find_index(target).is_some())
    });
    entries.map(|pc| Relocation { pc, kind: RelocationKind::InternalWord })
}

/// Gives the constant at each of `hidden_pcs` the relocation of another load of the same value.
pub fn propagate_constant_relocations(method: &mut Method, code: &Code, hidden_pcs: &[Address]) {
    let get_constant = |pc| {
        let immediate = code.find_instruction(pc)?.get_encoded_immediate()?;
        (immediate.value != 0).then_some(immediate.value)
    };
    let kinds_by_value = LazyCell::new(|| {
        let rows = method.relocations.rows.iter().filter(|row| {
            matches!(
                row.kind,
                RelocationKind::Oop(_)
                    | RelocationKind::Metadata(_)
                    | RelocationKind::ExternalWord(_)
            )
        });
        rows.filter_map(|row| Some((get_constant(row.pc)?, &row.kind))).collect::<FxHashMap<_, _>>()
    });
    let recover = |&pc: &Address| {
        let value = get_constant(pc).filter(|_| method.get_relocations(pc..pc + 1).is_empty())?;
        Some(Relocation { pc, kind: (*kinds_by_value.get(&value)?).clone() })
    };
    let recovered = hidden_pcs.iter().filter_map(recover).collect();
    drop(kinds_by_value);
    merge_relocations(&mut method.relocations.rows, recovered);
}
