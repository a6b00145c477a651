//! Prologues, epilogues, and other sequences that use the frame or a reserved register.

use crate::ir::{Code, Instruction, InstructionIndex, Opcode, Operand};
use crate::model::Gpr;

/// The register in which string intrinsics save the stack pointer, to restore it by `pop rsp`.
pub const STACK_POINTER_BACKUP: Gpr = Gpr::Rcx;

/// `mov [rsp-offset], eax`, which touches a page below the frame.
pub fn is_stack_bang(instruction: &Instruction) -> bool {
    let store = instruction.match_op(Opcode::Move).and_then(|op| op.destination.as_memory());
    store.is_some_and(|slot| slot.base == Some(Gpr::Rsp) && slot.displacement < 0)
}

/// `push rbp`.
pub fn saves_frame_pointer(instruction: &Instruction) -> bool {
    instruction.match_op(Opcode::Push).is_some_and(|op| op.sources[0].as_gpr() == Some(Gpr::Rbp))
}

/// `add rsp, size`, which starts an epilogue.
pub fn pops_frame(instruction: &Instruction) -> bool {
    instruction.match_op(Opcode::Add).is_some_and(|op| op.destination.as_gpr() == Some(Gpr::Rsp))
}

/// The offset in `add rsp, [rsp+offset]`, which removes a frame that stores its own size, up to the
/// saved `rbp`.
pub fn match_stack_repair(instruction: &Instruction) -> Option<i64> {
    let size_slot = instruction.get_memory_operand().filter(|_| pops_frame(instruction))?;
    size_slot.get_offset_from(Gpr::Rsp)
}

/// The instruction count of the sequence at the start of `instructions` by which C2 moves a word
/// between stack slots. It borrows `rax`, which it saves below the stack pointer.
pub fn match_stack_move(instructions: &[Instruction]) -> Option<usize> {
    let [save, _, _, restore, ..] = instructions else { return None };
    let (save, restore) = (save.match_op(Opcode::Move)?, restore.match_op(Opcode::Move)?);
    let is_match = save.destination.as_memory()?.get_offset_from(Gpr::Rsp) == Some(-8)
        && save.sources[0].as_gpr() == Some(Gpr::Rax)
        && (restore.destination, restore.sources[0]) == (save.sources[0], save.destination);
    is_match.then_some(4)
}

/// Whether the instruction at `index` ends `mov r12, base; add x, r12; xor r12, r12`. JDK 8 and 11
/// borrow the heap base register like that to decode a klass.
pub fn restores_heap_base(code: &Code, index: InstructionIndex) -> bool {
    const R12: Operand = Operand::from_gpr(Gpr::R12);
    let [.., load, sum] = code.get_preceding(index) else { return false };
    code.instructions[index].match_constant_load() == Some((Gpr::R12, 0))
        && sum.match_op(Opcode::Add).is_some_and(|op| op.sources[1] == R12)
        && load.match_constant_load().is_some_and(|(register, _)| register == Gpr::R12)
        && load.get_immediate().is_some_and(|base| base.size == 8)
}
