//! Resolves the callee of each call, and of each jump out of the method.

use super::call_inference::leaf::infer_leaf_name;
use super::calls::{CallSite, Callee};
use crate::ir::{Code, ControlFlow, InstructionIndex, Target};
use crate::model::{Address, Dispatch, Method, RelocationKind, VmProcess};
use crate::runtime::{self, Routine};

/// Every call and jump out of the method, sorted by pc. Jump table dispatches are excluded.
pub fn find_call_sites(method: &Method, code: &Code, process: &VmProcess) -> Vec<CallSite> {
    let indexes = code.instructions.indices();
    indexes.filter_map(|index| build_call_site(method, code, process, index)).collect()
}

fn build_call_site(
    method: &Method,
    code: &Code,
    process: &VmProcess,
    index: InstructionIndex,
) -> Option<CallSite> {
    let instruction = &code.instructions[index];
    let (pc, next_pc) = (instruction.pc, instruction.get_next_pc());
    if method.get_rules().is_object_code {
        let (target, callee) = (method.find_function(pc)?.address, Callee::Java(Dispatch::Static));
        return Some(CallSite { pc, next_pc, target, target_load: None, callee });
    }
    let find_target_load = || method.get_instruction_set().find_target_load(code, index);
    let (target, load_index) = match instruction.flow {
        ControlFlow::Call(Target::Indirect) => find_target_load().unzip(),
        ControlFlow::Jump(Target::Indirect) => Some(find_target_load()?).unzip(),
        _ => {
            let target = instruction.get_direct_target()?;
            // A resolved call may go to the method's own stub section, or to its own entry.
            let is_relocated = || {
                let mut relocations = method.get_relocations(pc..next_pc).iter();
                relocations.any(|relocation| matches!(relocation.kind, RelocationKind::JavaCall(_)))
            };
            let is_java_call = instruction.is_call()
                && (method.find_safepoint(next_pc).is_some() || is_relocated());
            let calls_trampoline = instruction.is_call()
                && method
                    .entries
                    .stubs
                    .is_some_and(|stubs| (pc..=target).contains(&stubs) && pc < stubs);
            let exits_method =
                is_java_call || calls_trampoline || !method.code.get_range().contains(&target);
            (Some(exits_method.then_some(target)?), None)
        }
    };
    let target_load = load_index.map(|load_index| code.instructions[load_index].pc);
    let callee = resolve_callee(method, code, process, index, target_load, target);
    Some(CallSite { pc, next_pc, target, target_load, callee })
}

fn resolve_callee(
    method: &Method,
    code: &Code,
    process: &VmProcess,
    index: InstructionIndex,
    load_pc: Option<Address>,
    target: Option<Address>,
) -> Callee {
    let call = &code.instructions[index];
    let mut printed_name = None;
    for relocation in method.get_relocations(load_pc.unwrap_or(call.pc)..call.get_next_pc()) {
        match &relocation.kind {
            RelocationKind::JavaCall(dispatch) => return Callee::Java(*dispatch),
            RelocationKind::RuntimeCall(Some(name)) => printed_name = Some(name.as_str()),
            _ => {}
        }
    }
    let symbol =
        target.and_then(|target| process.find_symbol(target)).map(|symbol| symbol.name.as_str());
    let find_contract = |name| runtime::find_contract(name, method.header.compiler);
    let by_name = symbol.into_iter().chain(printed_name).find_map(find_contract);
    if let Some(contract) = by_name.or_else(|| find_contract(infer_leaf_name(method, code, index)?))
    {
        let deoptimizes = contract.routine == Routine::Patch
            && !method.get_instruction_set().patches_unresolved_sites();
        return Callee::Runtime(if deoptimizes { &runtime::DEOPTIMIZING_PATCH } else { contract });
    }
    // C2 calls through a vtable entry with no relocation.
    if target.is_none() && method.find_safepoint(call.get_next_pc()).is_some() {
        return Callee::Java(Dispatch::Virtual);
    }
    Callee::Unknown(symbol.or(printed_name).map(str::to_owned))
}
