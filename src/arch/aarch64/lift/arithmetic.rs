//! Lifts the instructions that compute in registers.
//!
//! Moves, address arithmetic, shifts and comparisons have their own rules. Any other instruction
//! makes its first operand a function of the rest.

use super::builder::{
    NONE, OpBuilder, STACK_POINTER, TEMPORARY, build_constant, get_operand_size, lift_condition,
    lift_operand,
};
use crate::ir::{self, ArithmeticKind, MemoryOperand, Register};
use crate::model::Gpr;
use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand, ShiftStyle};

const HEAP_BASE: ir::Operand = ir::Operand::from_gpr(Gpr::X27);

pub fn lift_operation(builder: &mut OpBuilder, instruction: &Instruction) {
    use Opcode::*;
    let (opcode, operands) = (instruction.opcode, instruction.operands);
    let [destination, first, second, third] = operands.map(lift_operand);
    let is_vector = matches!(destination, ir::Operand::Register(Register::Vector(_)));
    let condition = operands.iter().find_map(|operand| match *operand {
        Operand::ConditionCode(code) => Some(lift_condition(code)),
        _ => None,
    });
    builder.reads_flags = condition.is_some() || matches!(opcode, ADC | ADCS | SBC | SBCS);
    builder.writes_flags = matches!(
        opcode,
        ADDS | SUBS | ANDS | BICS | ADCS | SBCS | CCMP | CCMN | FCMP | FCMPE | FCCMP | FCCMPE
    );
    let is_lane = |operand| matches!(operand, Operand::SIMDRegisterElementsLane(..));
    match opcode {
        FMOV if first.as_register().is_some() && !is_lane(operands[0]) && !is_lane(operands[1]) => {
            builder.size = builder.size.min(get_operand_size(operands[1]));
            builder.emit_move(destination, first);
        }
        ORR if is_vector && first == second => builder.emit_move(destination, first),
        EOR if is_vector && first == second => builder.emit_move(destination, build_constant(0)),
        CCMP | CCMN | FCMP | FCMPE | FCCMP | FCCMPE => {
            builder.emit_computation(ArithmeticKind::Bitwise, NONE, &[destination, first]);
        }
        _ if is_vector => {
            let kept = if is_lane(operands[0]) { destination } else { NONE };
            builder.emit_computation(
                ArithmeticKind::Numeric,
                destination,
                &[kept, first, second, third],
            );
        }
        ADD | ADDS | SUB | SUBS => lift_addition(builder, instruction),
        AND | ANDS | ORR | EOR => lift_logical_operation(builder, instruction),
        UBFM | SBFM if let Some(fields) = second.as_constant().zip(third.as_constant()) => {
            lift_bit_field_move(builder, opcode == SBFM, [destination, first], fields);
        }
        LSLV => builder.emit_op(ir::Opcode::ShiftLeft, destination, [first, second]),
        LSRV => builder.emit_op(ir::Opcode::ShiftRight, destination, [first, second]),
        ASRV => builder.emit_op(ir::Opcode::ShiftRightSigned, destination, [first, second]),
        CSEL if let Some(condition) = condition => {
            let [chosen, other] = [first, second].map(|operand| {
                operand.as_constant().map_or(operand, |_| {
                    builder.emit_move(TEMPORARY, operand);
                    TEMPORARY
                })
            });
            builder.emit_op(ir::Opcode::Select(condition), destination, [other, chosen]);
        }
        CSINC
            if let Some(condition) = condition
                && first == second
                && first.as_constant().is_some() =>
        {
            builder.emit_op(ir::Opcode::SetIf(condition.negate()), destination, [NONE; 2]);
        }
        BIC | BICS | ORN | EON => {
            builder.emit_computation(ArithmeticKind::Bitwise, destination, &[first, second])
        }
        BFM | PACIA | PACIZA | AUTIA | AUTIZA | XPACI => {
            builder.emit_computation(
                ArithmeticKind::RightShifting(63),
                destination,
                &[destination, first],
            );
        }
        _ => {
            builder.emit_computation(ArithmeticKind::Numeric, destination, &[first, second, third])
        }
    }
}

/// The value of a register that may be shifted or extended.
fn lift_shifted_operand(builder: &mut OpBuilder, operand: Operand) -> ir::Operand {
    let register = lift_operand(operand);
    let Operand::RegShift(style, count, ..) = operand else { return register };
    let (opcode, source) = match style {
        ShiftStyle::LSL | ShiftStyle::UXTX | ShiftStyle::SXTX => (ir::Opcode::ShiftLeft, register),
        ShiftStyle::LSR => (ir::Opcode::ShiftRight, register),
        ShiftStyle::ASR => (ir::Opcode::ShiftRightSigned, register),
        ShiftStyle::ROR => (ir::Opcode::Compute(ArithmeticKind::RightShifting(63)), register),
        _ => {
            builder.emit_computation(ArithmeticKind::Bitwise, TEMPORARY, &[register]);
            (ir::Opcode::ShiftLeft, TEMPORARY)
        }
    };
    if count == 0 {
        return source;
    }
    builder.emit_op(opcode, TEMPORARY, [source, build_constant(count.into())]);
    TEMPORARY
}

fn lift_addition(builder: &mut OpBuilder, instruction: &Instruction) {
    let [destination, first, second, _] = instruction.operands.map(lift_operand);
    let subtracts = matches!(instruction.opcode, Opcode::SUB | Opcode::SUBS);
    let (shift, is_plain) = match instruction.operands[2] {
        Operand::RegShift(ShiftStyle::LSL | ShiftStyle::UXTX, count, ..) => {
            (Some(count), count == 0)
        }
        Operand::RegShift(ShiftStyle::UXTW | ShiftStyle::SXTW | ShiftStyle::SXTX, count, ..) => {
            (Some(count), false)
        }
        Operand::RegShift(..) => (None, false),
        _ => (Some(0), true),
    };
    let stack_offset =
        builder.find_scratch_value(second).filter(|_| first == STACK_POINTER && is_plain);
    let constant = second.as_constant().or(stack_offset);
    let is_address = builder.size == 8 && !builder.writes_flags && first.as_gpr().is_some();
    match (constant, shift) {
        (Some(0), _) if !builder.writes_flags => return builder.emit_move(destination, first),
        // Decoding with a base of zero.
        (None, Some(count))
            if first.as_constant() == Some(0) && !subtracts && destination.as_gpr().is_some() =>
        {
            return match count {
                0 => builder.emit_move(destination, second),
                _ => builder.emit_op(
                    ir::Opcode::ShiftLeft,
                    destination,
                    [second, build_constant(count.into())],
                ),
            };
        }
        // A pointer into the frame.
        (Some(offset), _)
            if is_address && first == STACK_POINTER && destination != STACK_POINTER =>
        {
            let offset = if subtracts { offset.wrapping_neg() } else { offset };
            let address =
                MemoryOperand { size: 0, ..builder.build_address(first.as_gpr(), offset as i64) };
            return builder.emit_op(
                ir::Opcode::Address,
                destination,
                [ir::Operand::Memory(address), NONE],
            );
        }
        (None, Some(shift)) if is_address && !subtracts && (!is_plain || first == HEAP_BASE) => {
            let base = builder.build_address(first.as_gpr(), 0);
            let address = MemoryOperand { index: second.as_register(), shift, size: 0, ..base };
            return builder.emit_op(
                ir::Opcode::Address,
                destination,
                [ir::Operand::Memory(address), NONE],
            );
        }
        _ => {}
    }
    let second = constant
        .map_or_else(|| lift_shifted_operand(builder, instruction.operands[2]), build_constant);
    match (destination.as_constant(), subtracts) {
        (Some(_), true) => builder.emit_op(ir::Opcode::Compare, NONE, [first, second]),
        (Some(_), false) if let Some(constant) = constant => {
            builder.emit_op(
                ir::Opcode::Compare,
                NONE,
                [first, build_constant(constant.wrapping_neg())],
            );
        }
        (None, true) if first.as_register().is_some() => {
            builder.emit_op(ir::Opcode::Subtract, destination, [first, second])
        }
        (None, false) => builder.emit_op(ir::Opcode::Add, destination, [first, second]),
        _ => builder.emit_computation(ArithmeticKind::Bitwise, destination, &[first, second]),
    }
}

fn lift_logical_operation(builder: &mut OpBuilder, instruction: &Instruction) {
    let [destination, first, ..] = instruction.operands.map(lift_operand);
    let second = lift_shifted_operand(builder, instruction.operands[2]);
    match instruction.opcode {
        Opcode::ORR if first.as_constant() == Some(0) => builder.emit_move(destination, second),
        // The shifted operand is first, since it is the pointer where ZGC adds a color.
        Opcode::ORR if second == TEMPORARY => {
            builder.emit_op(ir::Opcode::Or, destination, [second, first])
        }
        Opcode::ORR => builder.emit_op(ir::Opcode::Or, destination, [first, second]),
        Opcode::EOR => builder.emit_op(ir::Opcode::Xor, destination, [first, second]),
        _ if destination.as_constant().is_some() => {
            builder.emit_op(ir::Opcode::Test, NONE, [first, second])
        }
        _ => builder.emit_op(ir::Opcode::And, destination, [first, second]),
    }
}

/// Lifts `ubfm` or `sbfm`, which rotate right by `rotation` the bits up to `top_bit`. Shifts and
/// extensions are their aliases.
fn lift_bit_field_move(
    builder: &mut OpBuilder,
    is_signed: bool,
    [destination, source]: [ir::Operand; 2],
    (rotation, top_bit): (u64, u64),
) {
    let width = 8 * u64::from(builder.size);
    let (rotation, bit_count) = (rotation % width, top_bit % width + 1);
    let build_mask = |bit_count| build_constant(u64::MAX >> (64 - bit_count));
    let mut emit = |opcode, destination, sources| builder.emit_op(opcode, destination, sources);
    match (is_signed, rotation, bit_count) {
        (true, ..) if bit_count == width => {
            emit(ir::Opcode::ShiftRightSigned, destination, [source, build_constant(rotation)])
        }
        (true, 0, 8 | 16 | 32) => {
            emit(ir::Opcode::SignExtend(bit_count as u8 / 8), destination, [source, NONE])
        }
        (true, ..) => {
            emit(ir::Opcode::Compute(ArithmeticKind::Numeric), destination, [source, NONE])
        }
        (_, 0, _) if bit_count == width => emit(ir::Opcode::Move, destination, [source, NONE]),
        _ if bit_count == width => {
            emit(ir::Opcode::ShiftRight, destination, [source, build_constant(rotation)])
        }
        _ if bit_count == rotation => {
            emit(ir::Opcode::ShiftLeft, destination, [source, build_constant(width - rotation)])
        }
        (_, 0, _) => emit(ir::Opcode::And, destination, [source, build_mask(bit_count)]),
        _ if bit_count > rotation => {
            emit(ir::Opcode::ShiftRight, TEMPORARY, [source, build_constant(rotation)]);
            emit(ir::Opcode::And, destination, [TEMPORARY, build_mask(bit_count - rotation)]);
        }
        _ => {
            emit(ir::Opcode::And, TEMPORARY, [source, build_mask(bit_count)]);
            emit(ir::Opcode::ShiftLeft, destination, [TEMPORARY, build_constant(width - rotation)]);
        }
    }
}
