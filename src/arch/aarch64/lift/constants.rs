//! Lifts the instructions that build a constant, 16 bits or one page at a time.

use super::builder::{NONE, OpBuilder, lift_operand};
use crate::ir::{self, Immediate, Register};
use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand};

const REGISTER_MASK: u32 = 31;
const PAGE_MASK: u64 = 0xfff;

/// The field and its shift, if `word` is a `movk` to the register `number`.
fn match_insertion(word: u32, number: u32) -> Option<(u64, u32)> {
    (word & 0x7f80_001f == 0x7280_0000 | number)
        .then_some(((word >> 5 & 0xffff).into(), 16 * (word >> 21 & 3)))
}

/// The constant, if `word` adds one to the register `number` in place.
fn match_page_offset(word: u32, number: u32) -> Option<u64> {
    (word & 0xffc0_03ff == 0x9100_0000 | number << 5 | number)
        .then_some(u64::from(word >> 10) & PAGE_MASK)
}

/// If `instruction` starts a constant, lifts it, and returns how many of `following` complete it.
pub fn lift_constant(
    builder: &mut OpBuilder,
    instruction: &Instruction,
    following: &[u32],
) -> Option<usize> {
    let [register @ Operand::Register(_, number), operand, ..] = instruction.operands else {
        return None;
    };
    let (destination, number) = (lift_operand(register), u32::from(number) & REGISTER_MASK);
    let mut value = match (instruction.opcode, operand) {
        // A post-call no-op.
        (Opcode::MOVK | Opcode::MOVZ, _) if destination.as_gpr().is_none() => return Some(0),
        (Opcode::MOVZ, _) => lift_operand(operand).as_constant()?,
        (Opcode::MOVN, _) => !lift_operand(operand).as_constant()?,
        (Opcode::ADRP, Operand::PCOffset(offset)) => {
            (builder.pc & !PAGE_MASK).wrapping_add_signed(offset)
        }
        (Opcode::ADR, Operand::PCOffset(offset)) => {
            let address =
                builder.build_address(None, builder.pc.wrapping_add_signed(offset) as i64);
            let address = ir::Operand::Memory(ir::MemoryOperand { size: 0, ..address });
            builder.emit_op(ir::Opcode::Address, destination, [address, NONE]);
            return Some(0);
        }
        // Alone, it adds the base of the class space to a narrow klass.
        (Opcode::MOVK, _) => {
            builder.emit_op(
                ir::Opcode::Add,
                destination,
                [destination, ir::Operand::Register(Register::Other)],
            );
            return Some(0);
        }
        _ => return None,
    };
    let (mut count, mut last_shift) = (0, 0);
    for (field, shift) in following.iter().take(3).map_while(|&word| match_insertion(word, number))
    {
        value = value & !(0xffff << shift) | field << shift;
        (count, last_shift) = (count + 1, shift);
    }
    let is_page = instruction.opcode == Opcode::ADRP;
    if is_page
        && let Some(offset) = following.get(count).and_then(|&word| match_page_offset(word, number))
    {
        (value, count) = (value.wrapping_add(offset), count + 1);
    }
    // A narrow oop or klass has its high half first.
    if !is_page && (count, last_shift) == (1, 0) && value <= u32::MAX.into() {
        builder.size = 4;
    }
    let value = if builder.size == 4 { value & u64::from(u32::MAX) } else { value };
    let size = if count == 0 && !is_page { 2 } else { builder.size };
    builder.emit_move(destination, ir::Operand::Immediate(Immediate { value, size }));
    Some(count)
}
