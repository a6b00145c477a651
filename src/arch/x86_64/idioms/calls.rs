//! The sequences before and after calls.

use crate::arch::x86_64::decode::decode_machine_instruction;
use crate::ir::{Code, ControlFlow, Instruction, InstructionIndex, Opcode, Operand, Register};
use crate::model::{Address, Gpr, Segment};
use iced_x86::Mnemonic;

/// The target of the indirect call or jump at `index`, if it ends `mov reg, target; call reg`, and
/// the index of that `mov`.
pub fn find_target_load(
    code: &Code,
    index: InstructionIndex,
) -> Option<(Address, InstructionIndex)> {
    let branch = code.instructions[index].match_op(Opcode::Use)?;
    let (register, target) = code.get_preceding(index).last()?.match_constant_load()?;
    (branch.sources[0].as_gpr() == Some(register)).then(|| (target, index - 1))
}

/// `mov rbx, method`, with which the stub that leads a direct call to the interpreter starts.
pub fn starts_static_stub(instruction: &Instruction) -> bool {
    match_64_bit_load(instruction, Gpr::Rbx).is_some()
}

/// Whether `instruction` starts C1's `athrow`, which passes its own address as the throwing pc.
pub fn is_throw_start(instruction: &Instruction) -> bool {
    match_64_bit_load(instruction, Gpr::Rdx) == Some(instruction.pc)
}

fn match_64_bit_load(instruction: &Instruction, expected: Gpr) -> Option<u64> {
    let (register, value) = instruction.match_pointer_load()?;
    (register == expected).then_some(value)
}

/// Whether the instruction at `index` ends `rax &= (rax & 1) - 1`. A scalarized result has a buffer
/// or a tagged klass in `rax`, and this leaves the buffer or null.
pub fn is_clearing_result_tag(code: &Code, index: InstructionIndex) -> bool {
    const RAX: Operand = Operand::from_gpr(Gpr::Rax);
    let [.., copy, mask, subtract] = code.get_preceding(index) else { return false };
    let Some([RAX, temporary]) =
        code.instructions[index].match_op(Opcode::And).map(|op| op.sources)
    else {
        return false;
    };
    let applies_one = |instruction: &Instruction, opcode| {
        let op = instruction.match_op(opcode);
        op.is_some_and(|op| op.destination == temporary && op.sources[1].as_constant() == Some(1))
    };
    applies_one(subtract, Opcode::Subtract)
        && applies_one(mask, Opcode::And)
        && copy
            .match_op(Opcode::Move)
            .is_some_and(|op| (op.destination, op.sources[0]) == (temporary, RAX))
}

/// The operand sizes of a truncating conversion from floating point to integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truncation {
    pub is_from_double: bool,
    pub is_to_long: bool,
}

/// Matches `cvttss2si` and `cvttsd2si`. `segment` contains `instruction`.
pub fn match_truncation(segment: &Segment, instruction: &Instruction) -> Option<Truncation> {
    let is_from_double = match decode_machine_instruction(segment, instruction.pc).mnemonic() {
        Mnemonic::Cvttsd2si | Mnemonic::Vcvttsd2si => true,
        Mnemonic::Cvttss2si | Mnemonic::Vcvttss2si => false,
        _ => return None,
    };
    Some(Truncation { is_from_double, is_to_long: instruction.get_single_op()?.size == 8 })
}

/// The conversion whose overflow the call at `index` corrects: `cvttsd2si r, x`, and then
/// `sub rsp, 8; movsd [rsp], x; call; pop r`, inline or in a stub that jumps back.
pub fn match_conversion_fixup(
    segment: &Segment,
    code: &Code,
    index: InstructionIndex,
) -> Option<Truncation> {
    const MAX_CONVERSION_DISTANCE: usize = 6;
    let ([.., reserve, spill], [pop, after, ..]) =
        (code.get_preceding(index), code.get_following(index))
    else {
        return None;
    };
    let result = pop.match_op(Opcode::Pop)?.destination.as_register()?;
    let spill = spill.match_op(Opcode::Move)?;
    let is_match = reserve.writes_register(Register::Gpr(Gpr::Rsp))
        && spill.destination.as_memory()?.base == Some(Gpr::Rsp)
        && matches!(spill.sources[0], Operand::Register(Register::Vector(_)));
    let find_conversion_before = |end: InstructionIndex| {
        let earlier = code.get_preceding(end).iter().rev().take(MAX_CONVERSION_DISTANCE);
        earlier
            .filter(|instruction| instruction.writes_register(result))
            .find_map(|instruction| match_truncation(segment, instruction))
    };
    is_match.then_some(())?;
    find_conversion_before(index - 2).or_else(|| {
        let resume_pc =
            after.get_direct_target().filter(|_| matches!(after.flow, ControlFlow::Jump(_)));
        find_conversion_before(code.find_index(resume_pc?)?)
    })
}
