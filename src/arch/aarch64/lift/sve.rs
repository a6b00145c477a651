//! Lifts SVE instructions, from the classes and bit fields of their operands.

use super::builder::{NONE, OpBuilder, get_base_gpr, lift_gpr, lift_vector};
use crate::ir::{ArithmeticKind, MemoryOperand, Operand, Register};
use disarm64::{Insn, InsnOpcode, InsnOperand};
use disarm64_defn::{InsnOperandClass, InsnOperandKind};

/// The decoder's table row for `word`, if that is an SVE instruction.
pub fn decode_definition(word: u32) -> Option<&'static Insn> {
    let is_sve = word >> 25 & 0b1111 == 0b0010;
    Some(disarm64::decoder::decode(word).filter(|_| is_sve)?.definition())
}

pub fn get_register_number(operand: &InsnOperand, word: u32) -> u32 {
    operand.bit_fields.first().map_or(0, |field| word >> field.lsb & !(u32::MAX << field.width))
}

fn lift_operand(builder: &OpBuilder, operand: &InsnOperand, word: u32) -> Operand {
    use {InsnOperandClass::*, InsnOperandKind::*};
    let number = get_register_number(operand, word);
    match (operand.class, operand.kind) {
        (_, Rd_SP | Rn_SP | SVE_Rn_SP) => Operand::from_gpr(get_base_gpr(number)),
        (INT_REG, _) => lift_gpr(number),
        (SVE_REG | SVE_REGLIST | SIMD_REG | FP_REG | SISD_REG, _) => lift_vector(number),
        (PRED_REG, _) => Operand::Register(Register::Other),
        // The size and the offset depend on the vector length. HotSpot uses no vector as a base.
        (ADDRESS, _) => {
            let base = builder.build_address(Some(get_base_gpr(word >> 5)), 0);
            Operand::Memory(MemoryOperand { index: Some(Register::Other), size: 0, ..base })
        }
        _ => NONE,
    }
}

/// Returns whether `word` is an SVE instruction.
pub fn lift_instruction(builder: &mut OpBuilder, word: u32) -> bool {
    let Some(definition) = decode_definition(word) else { return false };
    let mut operands: Vec<_> =
        definition.operands.iter().map(|it| lift_operand(builder, it, word)).collect();
    let memory_index = operands.iter().position(|operand| operand.as_memory().is_some());
    let destination = match memory_index {
        Some(index) if definition.mnemonic.starts_with("st") => operands.remove(index),
        // `incb` and its kin update their register, whereas `cntb` and `rdvl` only write it.
        _ if definition.mnemonic.contains("inc") || definition.mnemonic.contains("dec") => {
            operands[0]
        }
        _ if operands.is_empty() => NONE,
        _ => operands.remove(0),
    };
    builder.size = 8;
    // Most instructions that produce a predicate also set the flags.
    builder.writes_flags = destination == Operand::Register(Register::Other);
    builder.emit_computation(ArithmeticKind::Vector, destination, &operands);
    true
}
