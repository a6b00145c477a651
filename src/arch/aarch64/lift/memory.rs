//! Lifts loads, stores and atomic operations.

use super::builder::{
    NONE, OpBuilder, TEMPORARY, build_constant, find_gpr, get_base_gpr, get_operand_size, lift_gpr,
    lift_operand, lift_vector,
};
use crate::ir::{self, ArithmeticKind, Condition, MemoryOperand, Register};
use crate::model::Gpr;
use smallvec::SmallVec;
use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand};

#[derive(Clone, Copy, PartialEq)]
enum AccessKind {
    Load,
    SignedLoad,
    Store,
    /// A store whose first register gets its status.
    ExclusiveStore,
    Swap,
    CompareAndSwap,
    /// Any other atomic update. The second register gets the old value.
    Update,
    Prefetch,
}

/// What `opcode` does, with its size if that is not the register's.
#[rustfmt::skip]
fn classify_access(opcode: Opcode) -> Option<(AccessKind, Option<u8>)> {
    use {AccessKind::*, Opcode::*};
    Some(match opcode {
        LDR | LDUR | LDAR | LDAPR | LDAPUR | LDXR | LDAXR | LDP | LDNP | LDXP | LDAXP
        | LD1 | LD2 | LD3 | LD4 | LD1R | LD2R | LD3R | LD4R => (Load, None),
        LDRB | LDURB | LDARB | LDAPRB | LDAPURB | LDXRB | LDAXRB => (Load, Some(1)),
        LDRH | LDURH | LDARH | LDAPRH | LDAPURH | LDXRH | LDAXRH => (Load, Some(2)),
        LDRSB | LDURSB | LDAPURSB => (SignedLoad, Some(1)),
        LDRSH | LDURSH | LDAPURSH => (SignedLoad, Some(2)),
        LDRSW | LDURSW | LDAPURSW | LDPSW => (SignedLoad, Some(4)),
        STR | STUR | STLR | STLUR | STP | STNP | ST1 | ST2 | ST3 | ST4 => (Store, None),
        STRB | STURB | STLRB | STLURB => (Store, Some(1)),
        STRH | STURH | STLRH | STLURH => (Store, Some(2)),
        STRW => (Store, Some(4)),
        STXR | STLXR | STXP | STLXP => (ExclusiveStore, None),
        STXRB | STLXRB => (ExclusiveStore, Some(1)),
        STXRH | STLXRH => (ExclusiveStore, Some(2)),
        SWP(_) => (Swap, None),
        SWPB(_) => (Swap, Some(1)),
        SWPH(_) => (Swap, Some(2)),
        CAS(_) => (CompareAndSwap, None),
        CASB(_) => (CompareAndSwap, Some(1)),
        CASH(_) => (CompareAndSwap, Some(2)),
        LDADD(_) | LDCLR(_) | LDEOR(_) | LDSET(_) | LDSMAX(_) | LDSMIN(_) | LDUMAX(_) | LDUMIN(_) => (Update, None),
        LDADDB(_) | LDCLRB(_) | LDEORB(_) | LDSETB(_) => (Update, Some(1)),
        LDADDH(_) | LDCLRH(_) | LDEORH(_) | LDSETH(_) => (Update, Some(2)),
        PRFM | PRFUM => (Prefetch, None),
        _ => return None,
    })
}

/// The address of `operand`, and what is added to its base register afterwards.
fn lift_address(
    builder: &OpBuilder,
    operand: Operand,
) -> Option<(MemoryOperand, Option<ir::Operand>)> {
    let add_to = |base, offset| builder.build_address(Some(get_base_gpr(base)), offset);
    let build_offset = |offset: i32| build_constant(i64::from(offset) as u64);
    let find_stack_offset = |base, index| {
        builder.find_scratch_value(lift_gpr(index)).filter(|_| get_base_gpr(base) == Gpr::Sp)
    };
    Some(match operand {
        Operand::PCOffset(offset) => {
            (builder.build_address(None, builder.pc.wrapping_add_signed(offset) as i64), None)
        }
        Operand::RegPreIndex(base, offset, writes_back) => {
            (add_to(base, offset.into()), writes_back.then(|| build_offset(offset)))
        }
        Operand::RegPostIndex(base, offset) => (add_to(base, 0), Some(build_offset(offset))),
        Operand::RegPostIndexReg(base, index) => (
            add_to(base, 0),
            Some(find_stack_offset(base, index).map_or(lift_gpr(index), build_constant)),
        ),
        Operand::RegRegOffset(base, index, _, _, shift) => match find_stack_offset(base, index) {
            Some(offset) => (add_to(base, offset.unbounded_shl(shift.into()) as i64), None),
            None => (
                MemoryOperand {
                    index: find_gpr(index).map(Register::Gpr),
                    shift,
                    ..add_to(base, 0)
                },
                None,
            ),
        },
        _ => return None,
    })
}

/// Each register that `operand` names.
fn list_registers(operand: Operand) -> impl Iterator<Item = ir::Operand> {
    let (first, count) = match operand {
        Operand::SIMDRegisterGroup(_, first, _, count)
        | Operand::SIMDRegisterGroupLane(first, _, count, _) => (Some(first), count),
        _ => (None, 1),
    };
    (0..u16::from(count))
        .map(move |index| first.map_or(lift_operand(operand), |first| lift_vector(first + index)))
}

/// Returns whether `instruction` is a known access to memory.
pub fn lift_access(builder: &mut OpBuilder, instruction: &Instruction) -> bool {
    let Some((kind, narrow_size)) = classify_access(instruction.opcode) else { return false };
    let operands = &instruction.operands;
    let Some(position) =
        operands.iter().rposition(|it| *it != Operand::Nothing).filter(|&it| it > 0)
    else {
        return false;
    };
    let register_size = get_operand_size(operands[position - 1]);
    builder.size = narrow_size.unwrap_or(register_size);
    let Some((address, increment)) = lift_address(builder, operands[position]) else {
        return false;
    };
    let registers: SmallVec<_, 4> =
        operands[..position].iter().copied().flat_map(list_registers).collect();
    let memory = ir::Operand::Memory(address);
    let get_element = |index: usize| {
        let displacement =
            address.displacement.wrapping_add(index as i64 * i64::from(address.size));
        ir::Operand::Memory(MemoryOperand { displacement, ..address })
    };
    match (kind, &registers[..]) {
        (AccessKind::Prefetch, _) => builder.emit_op(ir::Opcode::Prefetch, NONE, [memory, NONE]),
        // A load into `wzr` is a poll, and one into `xzr` a null check.
        (AccessKind::Load, &[zero @ ir::Operand::Immediate(_)]) => match register_size {
            4 => builder.emit_op(ir::Opcode::Test, NONE, [memory, zero]),
            _ => builder.emit_op(ir::Opcode::Compare, NONE, [zero, memory]),
        },
        (AccessKind::Load | AccessKind::SignedLoad, _) => {
            let opcode = match (kind, narrow_size) {
                _ if matches!(operands[0], Operand::SIMDRegisterGroupLane(..)) => {
                    ir::Opcode::Compute(ArithmeticKind::Vector)
                }
                (AccessKind::SignedLoad, Some(size)) => ir::Opcode::SignExtend(size),
                (_, Some(size)) => ir::Opcode::ZeroExtend(size),
                _ => ir::Opcode::Move,
            };
            builder.size = register_size;
            let mut loads: SmallVec<_, 4> = registers.iter().copied().enumerate().collect();
            loads.sort_by_key(|load| load.1.as_gpr().is_some() && load.1.as_gpr() == address.base);
            for (index, register) in loads {
                builder.emit_op(opcode, register, [get_element(index), NONE]);
            }
        }
        (AccessKind::Store, values) | (AccessKind::ExclusiveStore, [_, values @ ..]) => {
            for (index, &value) in values.iter().enumerate() {
                builder.emit_move(get_element(index), value);
            }
            if kind == AccessKind::ExclusiveStore {
                builder.is_atomic = true;
                builder.emit_computation(ArithmeticKind::Numeric, registers[0], &[]);
            }
        }
        (_, &[first, second]) => lift_atomic_operation(builder, kind, memory, [first, second]),
        _ => return false,
    }
    if let Some((base, increment)) = address.base.map(ir::Operand::from_gpr).zip(increment) {
        builder.size = 8;
        builder.emit_op(ir::Opcode::Add, base, [base, increment]);
    }
    true
}

fn lift_atomic_operation(
    builder: &mut OpBuilder,
    kind: AccessKind,
    memory: ir::Operand,
    [first, second]: [ir::Operand; 2],
) {
    builder.is_atomic = true;
    builder.emit_move(TEMPORARY, memory);
    match kind {
        AccessKind::CompareAndSwap => {
            builder.emit_op(ir::Opcode::Compare, NONE, [first, TEMPORARY]);
            builder.emit_op(ir::Opcode::Select(Condition::Equal), memory, [TEMPORARY, second]);
        }
        AccessKind::Swap => builder.emit_move(memory, first),
        _ => builder.emit_computation(ArithmeticKind::Numeric, memory, &[TEMPORARY, first]),
    }
    builder.emit_move(if kind == AccessKind::CompareAndSwap { first } else { second }, TEMPORARY);
}
