//! Instructions on bits, of which Unicorn gets several wrong, and `cmpxchg`, which it gets wrong too.

use super::integer::{mask_shift_count, rotate_right, set_logic_flags, subtract};
use super::operand::{Op, Operand, OperandKind};
use super::{Handler, OpResult};
use crate::engine::x86_64::machine::{Flags, Machine};
use crate::model::Gpr;
use iced_x86::{Instruction, Mnemonic};

pub fn find_handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Shlx => |m, op| apply_binary(m, op, |_, size, a, b| a << mask_shift_count(size, b)),
        Shrx => |m, op| apply_binary(m, op, |_, size, a, b| a >> mask_shift_count(size, b)),
        Sarx => |m, op| {
            apply_binary(m, op, |_, size, a, b| {
                (size.sign_extend(a) >> mask_shift_count(size, b)) as u64
            })
        },
        Rorx => shaped!(op, |m, op| {
            let value = m.read_operand(op, op.b)?;
            m.write_operand(op, op.target, rotate_right(op.target, value, op.immediate))
        }),
        Andn => {
            |m, op| apply_binary(m, op, |flags, size, a, b| set_logic_flags(flags, size, !a & b))
        }
        Bzhi => |m, op| apply_binary(m, op, zero_high_bits),
        Bextr => |m, op| {
            apply_binary(m, op, |flags, size, a, b| {
                let field = a.unbounded_shr((b as u8).into()) & get_low_mask((b >> 8) as u8);
                set_logic_flags(flags, size, field)
            })
        },
        Blsi => |m, op| {
            apply_binary(m, op, |flags, size, _, b| {
                let lowest = set_logic_flags(flags, size, b.isolate_lowest_one());
                flags.carry = b != 0;
                lowest
            })
        },
        Pdep => |m, op| apply_binary(m, op, |_, _, a, b| deposit_bits(a, b)),
        Cmpxchg => compare_and_exchange,
        _ if op.target.size < 4 => return None,
        Blsr => |m, op| {
            apply_binary(m, op, |flags, size, _, b| {
                let rest = set_logic_flags(flags, size, b & b.wrapping_sub(1));
                flags.carry = b == 0;
                rest
            })
        },
        Popcnt => |m, op| {
            apply_binary(m, op, |flags, _, _, b| {
                *flags = Flags { zero: b == 0, ..flags.clear_status_flags() };
                b.count_ones().into()
            })
        },
        Lzcnt => |m, op| count_zeros(m, op, |size, b| b.leading_zeros() - size.count_unused_bits()),
        Tzcnt => |m, op| count_zeros(m, op, |size, b| b.trailing_zeros().min(size.bits())),
        Bswap | Movbe => |m, op| {
            let value = m.read_operand(op, op.b)?;
            m.write_operand(op, op.target, value.swap_bytes() >> op.target.count_unused_bits())
        },
        Bt if op.target.kind == OperandKind::Gpr && instruction.op1_register().is_gpr() => {
            |m, op| {
                let (value, position) = (m.read_operand(op, op.target)?, m.read_operand(op, op.b)?);
                m.registers.flags.carry = value >> mask_shift_count(op.target, position) & 1 != 0;
                Ok(())
            }
        }
        _ => return None,
    })
}

#[inline(always)]
fn apply_binary(
    m: &mut Machine,
    op: &Op,
    operation: impl Fn(&mut Flags, Operand, u64, u64) -> u64,
) -> OpResult {
    let (a, b) = (m.read_operand(op, op.a)?, m.read_operand(op, op.b)?);
    let result = operation(&mut m.registers.flags, op.target, a, b);
    m.write_operand(op, op.target, result)
}

fn count_zeros(m: &mut Machine, op: &Op, count: impl Fn(Operand, u64) -> u32) -> OpResult {
    apply_binary(m, op, |flags, size, _, b| {
        let zeros = set_logic_flags(flags, size, count(size, b).into());
        flags.carry = b == 0;
        zeros
    })
}

/// A word whose lowest `count` bits are set.
pub fn get_low_mask(count: u8) -> u64 {
    !u64::MAX.unbounded_shl(count.into())
}

fn zero_high_bits(flags: &mut Flags, size: Operand, value: u64, index: u64) -> u64 {
    let result = set_logic_flags(flags, size, value & get_low_mask(index as u8));
    flags.carry = u32::from(index as u8) >= size.bits();
    result
}

fn deposit_bits(mut bits: u64, mut mask: u64) -> u64 {
    let mut result = 0;
    while mask != 0 {
        result |= mask.isolate_lowest_one() * (bits & 1);
        mask &= mask - 1;
        bits >>= 1;
    }
    result
}

fn compare_and_exchange(m: &mut Machine, op: &Op) -> OpResult {
    let accumulator = Operand::from_gpr(Gpr::Rax, op.target.size);
    let found = m.read_for_update(op, op.target)?;
    let (expected, new) = (m.read_operand(op, accumulator)?, m.read_operand(op, op.b)?);
    subtract(&mut m.registers.flags, op.target, expected, found);
    if expected == found {
        m.write_operand(op, op.target, new)
    } else {
        m.write_operand(op, accumulator, found)
    }
}
