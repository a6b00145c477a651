//! Safepoint polls, null checks, subtype checks, entry barriers and padding.

use crate::arch::x86_64::decode::decode_machine_instruction;
use crate::ir::{Code, Condition, Instruction, InstructionIndex, Opcode, Operand};
use crate::model::{Gpr, Segment};
use iced_x86::Mnemonic;

/// `test [page], eax`. The value of `eax` is irrelevant. JDK 8 addresses the page relative to the pc.
pub fn is_poll(instruction: &Instruction) -> bool {
    instruction.match_op(Opcode::Test).is_some_and(|op| {
        let [Operand::Memory(page), dummy] = op.sources else { return false };
        op.size == 4
            && dummy.as_gpr() == Some(Gpr::Rax)
            && page.index.is_none()
            && (page.displacement == 0 || page.get_relative_address().is_some())
    })
}

/// Whether the instruction at `index` is the comparison of `pop rbp; cmp rsp, [r15+poll_word]`.
pub fn is_return_poll(code: &Code, index: InstructionIndex) -> bool {
    let compares_stack_pointer =
        code.instructions[index].match_op(Opcode::Compare).is_some_and(|op| {
            op.sources[0].as_gpr() == Some(Gpr::Rsp)
                && op.sources[1].as_memory().is_some_and(|field| field.base == Some(Gpr::R15))
        });
    compares_stack_pointer
        && code.get_preceding(index).last().is_some_and(|pop| pop.match_op(Opcode::Pop).is_some())
}

/// `cmp rax, [object]`, the form of an explicit null check. See [`is_null_check`].
pub fn has_null_check_form(instruction: &Instruction) -> bool {
    instruction.match_op(Opcode::Compare).is_some_and(|op| {
        op.sources[0].as_gpr() == Some(Gpr::Rax)
            && op.sources[1].as_memory().is_some_and(|object| object.displacement == 0)
    })
}

/// Whether the instruction at `index` is `cmp rax, [object]` with dead flags, so that the value of
/// `rax` is irrelevant.
pub fn is_null_check(code: &Code, index: InstructionIndex) -> bool {
    let has_dead_flags = || {
        let mut following = code.get_following(index).iter().take_while(|next| !next.is_call());
        let flags_access = following.find(|next| next.reads_flags || next.writes_flags);
        flags_access.is_none_or(|next| !next.reads_flags)
    };
    has_null_check_form(&code.instructions[index]) && has_dead_flags()
}

/// Whether `instructions` start an entry barrier: a thread field is tested for equality with an
/// immediate that is encoded in 32 bits so that the VM can patch it.
pub fn is_entry_guard(instructions: &[Instruction]) -> bool {
    let [compare, branch, ..] = instructions else { return false };
    let Some(op) = compare.match_op(Opcode::Compare) else { return false };
    let [Operand::Memory(field), Operand::Immediate(guard)] = op.sources else { return false };
    (field.base, op.size, guard.size) == (Some(Gpr::R15), 4, 4)
        && matches!(branch.get_branch_condition(), Some(Condition::Equal | Condition::NotEqual))
}

/// Whether `instruction`, in `segment`, is the population count by which a subtype check indexes a
/// klass's hashed table of secondary supers.
pub fn counts_bits(segment: &Segment, instruction: &Instruction) -> bool {
    instruction.get_single_op().is_some_and(|op| matches!(op.opcode, Opcode::Compute(_)))
        && decode_machine_instruction(segment, instruction.pc).mnemonic() == Mnemonic::Popcnt
}
