//! Names the leaf calls whose position in a method identifies them.

use crate::arch::idioms;
use crate::ir::{Code, Condition, Instruction, InstructionIndex};
use crate::model::{Address, Method};

/// An upper bound on the instruction count of a prologue.
const MAX_PROLOGUE_LENGTH: usize = 24;

/// The name in the runtime call table of the call at `index`.
pub fn infer_leaf_name(
    method: &Method,
    code: &Code,
    index: InstructionIndex,
) -> Option<&'static str> {
    let call = &code.instructions[index];
    if method.find_safepoint(call.get_next_pc()).is_some() {
        return None;
    }
    let barrier_pc = find_entry_barrier_call(method, code);
    if barrier_pc == Some(call.pc) {
        return Some("method_entry_barrier");
    }
    if let Some(conversion) = idioms::match_conversion_fixup(&method.code, code, index) {
        let names = [["f2i_fixup", "f2l_fixup"], ["d2i_fixup", "d2l_fixup"]];
        return Some(
            names[usize::from(conversion.is_from_double)][usize::from(conversion.is_to_long)],
        );
    }
    // The first call of an OSR method, after its entry barrier, frees the OSR buffer.
    method.header.osr_bci?;
    let entry = code.find_index(method.entries.verified)?;
    let is_other_call = |other: &Instruction| other.is_call() && Some(other.pc) != barrier_pc;
    let is_first = !code.get_preceding(index).get(entry.index()..)?.iter().any(is_other_call);
    is_first.then_some("OSR_migration_end")
}

fn find_entry_barrier_call(method: &Method, code: &Code) -> Option<Address> {
    let body = code.get_suffix(code.find_index(method.entries.verified)?);
    let mut pairs = body[..body.len().min(MAX_PROLOGUE_LENGTH)].array_windows();
    let [_, branch] = pairs.find(|&pair: &&[_; 2]| idioms::is_entry_guard(pair))?;
    let is_inline = branch.get_branch_condition() == Some(Condition::Equal);
    if is_inline { Some(branch.get_next_pc()) } else { branch.get_direct_target() }
}
