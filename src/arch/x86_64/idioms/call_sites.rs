//! The shapes that identify a call, or a relocated constant, when a log does not name it.

use crate::arch::x86_64::decode::decode_machine_instruction;
use crate::ir::{ControlFlow, Instruction, Opcode, Operand, Register, Target};
use crate::model::{Gpr, Segment};
use iced_x86::Mnemonic;

/// The size of a direct call, and the maximum distance from a Java call's relocation to its return
/// address.
pub const CALL_SIZE: u64 = 5;

/// Whether `instruction` is a direct call whose displacement is aligned for atomic patching, as that
/// of every Java call is.
pub fn is_patchable_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow, ControlFlow::Call(Target::Direct(_)))
        && instruction.get_next_pc().is_multiple_of(4)
}

/// The no-op that C2 emits for `ensureMaterializedForStackWalk`, which keeps the call's oop map.
pub fn is_call_placeholder(instruction: &Instruction) -> bool {
    instruction.is_nop() && u64::from(instruction.length) == CALL_SIZE
}

/// Whether `instruction` is a `nop`. The IR has no micro-op for `vzeroupper` either, but that
/// belongs to a call sequence. `segment` contains `instruction`.
pub fn is_alignment_nop(segment: &Segment, instruction: &Instruction) -> bool {
    instruction.is_nop()
        && decode_machine_instruction(segment, instruction.pc).mnemonic() == Mnemonic::Nop
}

/// `and rsp, -16`, which precedes a call to C code from an unaligned frame.
pub fn aligns_stack(instruction: &Instruction) -> bool {
    instruction.match_op(Opcode::And).is_some_and(|op| op.destination.as_gpr() == Some(Gpr::Rsp))
}

/// The stored value, if `instruction` stores parameter `index` of a C1 runtime stub.
pub fn match_stub_parameter(instruction: &Instruction, index: usize) -> Option<Operand> {
    let store = instruction.match_op(Opcode::Move)?;
    let offset = store.destination.as_memory()?.get_offset_from(Gpr::Rsp)?;
    let is_integer = !matches!(store.sources[0], Operand::Register(Register::Vector(_)));
    (offset == 8 * index as i64 && is_integer).then_some(store.sources[0])
}

/// Whether `instruction` encodes a zero displacement in 32 bits, as the template in a C1 patching
/// stub does. `segment` contains `instruction`.
pub fn has_displacement_placeholder(segment: &Segment, instruction: &Instruction) -> bool {
    // iced reports a 32-bit displacement in a 64-bit address as size 8.
    instruction.get_memory_operand().is_some_and(|it| it.base.is_some() && it.displacement == 0)
        && decode_machine_instruction(segment, instruction.pc).memory_displ_size() == 8
}
