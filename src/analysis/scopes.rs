//! Maps instructions to their oop maps and scopes.
//!
//! HotSpot records a call's debug information at its return address, a poll's at its own pc, and
//! that of any other instruction at or after its end.

use crate::ir::Code;
use crate::model::{Address, Method, Safepoint, ScopeDesc};

/// The pc of the instruction that an oop map at `map_pc` belongs to: the call that ends there, or
/// else the instruction that starts there.
pub fn get_safepoint_instruction_pc(code: &Code, map_pc: Address) -> Address {
    let preceding = code.find_instruction_ending_at(map_pc);
    preceding.filter(|call| call.is_call()).map_or(map_pc, |call| call.pc)
}

/// The oop map of the instruction at `pc`.
pub fn find_safepoint<'a>(method: &'a Method, code: &Code, pc: Address) -> Option<&'a Safepoint> {
    let next_pc = code.find_instruction(pc)?.get_next_pc();
    let mut candidates = [next_pc, pc].into_iter().filter_map(|pc| method.find_safepoint(pc));
    candidates.find(|safepoint| get_safepoint_instruction_pc(code, safepoint.pc) == pc)
}

/// The scope of the instruction at `pc`: its own, or else that of the next `PcDesc`.
pub fn find_scope<'a>(method: &'a Method, code: &Code, pc: Address) -> Option<&'a ScopeDesc> {
    let recorded_pc = match find_safepoint(method, code, pc) {
        Some(safepoint) => safepoint.pc,
        None => code.find_instruction(pc)?.get_next_pc(),
    };
    Some(&method.find_next_pc_desc(recorded_pc)?.scope)
}

/// The scope of the instruction at `pc`, if a `PcDesc` was recorded for exactly that instruction.
pub fn find_exact_scope<'a>(method: &'a Method, code: &Code, pc: Address) -> Option<&'a ScopeDesc> {
    if let Some(safepoint) = find_safepoint(method, code, pc) {
        return method.find_scope(safepoint.pc);
    }
    let next_pc = code.find_instruction(pc)?.get_next_pc();
    method.find_scope(next_pc).filter(|_| method.find_safepoint(next_pc).is_none())
}
