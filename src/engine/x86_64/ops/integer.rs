//! The most common integer instructions and the branches.
//!
//! Unicorn can execute these too. They are here because entering it costs as much as a hundred of
//! them: a vector loop keeps its counter in Rust, and so does a run that stops at every step.

use super::operand::{Op, Operand, OperandKind};
use super::{Handler, OpResult, Trap};
use crate::engine::x86_64::machine::{Flags, Machine};
use iced_x86::{Code, ConditionCode, Instruction, Mnemonic, OpKind};

/// A [`shaped!`] handler that gives `$body` the instruction's source. With an immediate, `b` is the
/// target again.
macro_rules! with_source {
    ($instruction:expr, $op:expr, $body:expr) => {
        with_source!($instruction, $op, $body, [Gpr Gpr 4, Gpr Gpr 8] [Gpr Gpr 4, Gpr Gpr 8])
    };
    ($instruction:expr, $op:expr, $body:expr, [$($direct:tt)*] [$($indirect:tt)*]) => {
        match is_direct($instruction) {
            true => shaped!($op, |m, op| $body(m, op, op.immediate), $($direct)*),
            false => shaped!($op, |m, op| {
                let source = m.read_operand(op, op.b)?;
                $body(m, op, source)
            }, $($indirect)*),
        }
    };
}

/// One handler for each condition, in which `$body` gets the condition's truth.
macro_rules! with_condition {
    ($instruction:expr, $body:expr) => {
        with_condition!($instruction, $body, o no b ae e ne be a s ns p np l ge le g)
    };
    ($instruction:expr, $body:expr, $($code:ident)*) => {
        match $instruction.condition_code() {
            $(ConditionCode::$code => |m, op| {
                let is_true = evaluate_condition(ConditionCode::$code, &m.registers.flags);
                $body(m, op, is_true)
            },)*
            ConditionCode::None => return None,
        }
    };
}

pub fn find_handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    use Mnemonic::*;
    let i = instruction;
    Some(match i.mnemonic() {
        Pause if i.len() == 2 => |_, _| Ok(()),
        Nop | Endbr64 | Lfence | Mfence | Sfence | Serialize => |_, _| Ok(()),
        // There is no cache to write back, but these fault as a load of one byte does.
        Clflush | Clflushopt | Clwb => |m, op| m.load(op.compute_address(m), 1).map(drop),
        Prefetch | Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw => |_, _| Ok(()),
        Hlt => |_, _| Err(Trap::Halt),
        Mov | Movzx | Movnti => with_source!(
            i, op, assign,
            [Gpr Gpr 4, Gpr Gpr 8, Memory Memory 4, Memory Memory 8]
            [Gpr Gpr 4, Gpr Gpr 8, Gpr Memory 4, Gpr Memory 8, Memory Gpr 4, Memory Gpr 8]
        ),
        Movsxd if op.target.size == 2 => return None,
        Movsxd if op.target.size == 8 => |m, op| {
            let value = m.read_operand(op, Operand { size: 4, ..op.b })? as i32;
            m.write_operand(op, op.specialize(OperandKind::Gpr, op.b.kind, 8).target, value as u64)
        },
        Movsx | Movsxd => |m, op| {
            let value = op.b.sign_extend(m.read_operand(op, op.b)?);
            m.write_operand(op, op.target, value as u64)
        },
        Lea => |m, op| {
            m.write_operand(
                op,
                Operand { kind: OperandKind::Gpr, ..op.target },
                op.compute_address(m),
            )
        },
        Xchg => |m, op| exchange(m, op, |_, _, _, b| b),
        Xadd => |m, op| exchange(m, op, add),
        Adc => {
            with_source!(i, op, |m, op, b| modify_target(m, op, b, add_with_carry::<false>), [] [])
        }
        Sbb => {
            with_source!(i, op, |m, op, b| modify_target(m, op, b, add_with_carry::<true>), [] [])
        }
        Add => with_source!(i, op, |m, op, b| modify_target(m, op, b, add)),
        Sub => with_source!(i, op, |m, op, b| modify_target(m, op, b, subtract)),
        And => {
            with_source!(i, op, |m, op, b| modify_target(m, op, b, |f, s, a, b| set_logic_flags(
                f,
                s,
                a & b
            )))
        }
        Or => with_source!(i, op, |m, op, b| modify_target(
            m,
            op,
            b,
            |f, s, a, b| set_logic_flags(f, s, a | b)
        )),
        Xor => {
            with_source!(i, op, |m, op, b| modify_target(m, op, b, |f, s, a, b| set_logic_flags(
                f,
                s,
                a ^ b
            )))
        }
        Cmp => with_source!(i, op, |m, op, b| compare(m, op, b, subtract)),
        Test => with_source!(i, op, |m, op, b| compare(m, op, b, |f, s, a, b| set_logic_flags(
            f,
            s,
            a & b
        ))),
        Inc => shaped!(op, |m, op| modify_target(m, op, 1, increment::<false>)),
        Dec => shaped!(op, |m, op| modify_target(m, op, 1, increment::<true>)),
        Neg => |m, op| modify_target(m, op, 0, |f, size, a, zero| subtract(f, size, zero, a)),
        Not => |m, op| modify_target(m, op, 0, |_, _, a, _| !a),
        Shl | Sal => with_source!(i, op, |m, op, b| modify_target(m, op, b, shift_left)),
        Shr => with_source!(i, op, |m, op, b| modify_target(m, op, b, shift_right::<false>)),
        Sar => with_source!(i, op, |m, op, b| modify_target(m, op, b, shift_right::<true>)),
        Rol if op.target.size >= 4 => {
            with_source!(i, op, |m, op, b| modify_target(m, op, b, rotate::<false>))
        }
        Ror if op.target.size >= 4 => {
            with_source!(i, op, |m, op, b| modify_target(m, op, b, rotate::<true>))
        }
        Imul if i.op_count() == 2 => shaped!(op, |m, op| {
            let factor = m.read_operand(op, op.target)?;
            multiply(m, op, factor)
        }),
        Imul if i.op_count() == 3 => shaped!(op, |m, op| multiply(m, op, op.immediate)),
        _ if i.condition_code() != ConditionCode::None => return find_conditional_handler(i),
        _ => return find_control_handler(i, op),
    })
}

/// Whether the last operand is an immediate or the target of a direct branch.
fn is_direct(instruction: &Instruction) -> bool {
    !matches!(instruction.op_kind(instruction.op_count() - 1), OpKind::Register | OpKind::Memory)
}

fn find_conditional_handler(instruction: &Instruction) -> Option<Handler> {
    Some(match instruction.op_count() {
        _ if instruction.is_jcc_short_or_near() => {
            with_condition!(instruction, |m: &mut Machine, op: &Op, is_true| {
                if is_true { m.jump(op.immediate) } else { Ok(()) }
            })
        }
        _ if instruction.is_loopcc() => return None,
        1 => with_condition!(instruction, set_byte),
        2 => with_condition!(instruction, move_if),
        _ => return None,
    })
}

#[inline(always)]
fn assign(m: &mut Machine, op: &Op, value: u64) -> OpResult {
    m.write_operand(op, op.target, value)
}

/// A store of a 64-bit register. The immediate of `op` is an index into the machine's `store_increases`.
pub fn store_and_sum_increase(m: &mut Machine, op: &Op) -> OpResult {
    let (old, new) = (m.read_for_update(op, op.target)?, m.read_operand(op, op.b)?);
    if let Some((_, sum)) = m.store_increases.get_mut(op.immediate as usize) {
        *sum = sum.wrapping_add(new.wrapping_sub(old));
    }
    m.write_operand(op, op.target, new)
}

fn set_byte(m: &mut Machine, op: &Op, is_true: bool) -> OpResult {
    m.write_operand(op, op.target, is_true.into())
}

fn move_if(m: &mut Machine, op: &Op, is_true: bool) -> OpResult {
    let (old, new) = (m.read_operand(op, op.target)?, m.read_operand(op, op.b)?);
    m.write_operand(op, op.target, if is_true { new } else { old })
}

fn call(m: &mut Machine, op: &Op, target: u64) -> OpResult {
    m.push(op.next)?;
    m.jump(target)
}

fn find_control_handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    Some(match instruction.code() {
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => |m, op| m.jump(op.immediate),
        Code::Jmp_rm64 => |m, op| m.read_operand(op, op.b).and_then(|target| m.jump(target)),
        Code::Call_rel32_64 | Code::Call_rm64 => with_source!(instruction, op, call, [] []),
        Code::Retnq => |m, _| m.pop().and_then(|target| m.jump(target)),
        Code::Push_r64 | Code::Push_rm64 | Code::Pushq_imm8 | Code::Pushq_imm32 => {
            with_source!(instruction, op, |m: &mut Machine, _, value| m.push(value), [] [])
        }
        Code::Pop_r64 => |m, op| m.pop().and_then(|value| m.write_operand(op, op.target, value)),
        Code::Pushfq => |m, _| m.push(m.registers.flags.bits()),
        Code::Popfq => |m, _| m.pop().map(|bits| m.registers.flags = Flags::from_bits(bits)),
        _ => return None,
    })
}

#[inline(always)]
fn evaluate_condition(condition: ConditionCode, flags: &Flags) -> bool {
    use ConditionCode::*;
    let less = flags.sign != flags.overflow;
    match condition {
        None => true,
        o => flags.overflow,
        no => !flags.overflow,
        b => flags.carry,
        ae => !flags.carry,
        e => flags.zero,
        ne => !flags.zero,
        be => flags.carry | flags.zero,
        a => !(flags.carry | flags.zero),
        s => flags.sign,
        ns => !flags.sign,
        p => flags.is_parity_set(),
        np => !flags.is_parity_set(),
        l => less,
        ge => !less,
        le => less | flags.zero,
        g => !(less | flags.zero),
    }
}

/// Replaces the target by `operation` of it and `source`.
#[inline(always)]
fn modify_target(
    m: &mut Machine,
    op: &Op,
    source: u64,
    operation: impl Fn(&mut Flags, Operand, u64, u64) -> u64,
) -> OpResult {
    let old = m.read_for_update(op, op.target)?;
    let new = operation(&mut m.registers.flags, op.target, old, source);
    m.write_operand(op, op.target, new)
}

/// Like [`modify_target`], and `b` gets what the target held.
fn exchange(
    m: &mut Machine,
    op: &Op,
    operation: impl Fn(&mut Flags, Operand, u64, u64) -> u64,
) -> OpResult {
    let (old, source) = (m.read_for_update(op, op.target)?, m.read_operand(op, op.b)?);
    modify_target(m, op, source, operation)?;
    let is_same_register = op.target.kind == OperandKind::Gpr && op.target.number == op.b.number;
    if is_same_register { Ok(()) } else { m.write_operand(op, op.b, old) }
}

/// Like [`modify_target`], for the flags alone.
#[inline(always)]
fn compare(
    m: &mut Machine,
    op: &Op,
    source: u64,
    operation: impl Fn(&mut Flags, Operand, u64, u64) -> u64,
) -> OpResult {
    let first = m.read_operand(op, op.target)?;
    operation(&mut m.registers.flags, op.target, first, source);
    Ok(())
}

/// Sets the flags as `and` does, and passes `result` on.
#[inline(always)]
pub fn set_logic_flags(flags: &mut Flags, size: Operand, result: u64) -> u64 {
    let top = result << size.count_unused_bits();
    flags.zero = top == 0;
    flags.sign = (top as i64) < 0;
    flags.parity = result as u8 ^ 1;
    (flags.carry, flags.overflow, flags.adjust) = (false, false, false);
    result
}

// Operands are moved to the top of a word, where the host's carry and overflow are the guest's.

#[inline(always)]
fn add(flags: &mut Flags, size: Operand, a: u64, b: u64) -> u64 {
    let result = set_logic_flags(flags, size, a.wrapping_add(b));
    let (high_a, high_b) = (a << size.count_unused_bits(), b << size.count_unused_bits());
    flags.carry = high_a.overflowing_add(high_b).1;
    flags.overflow = (high_a as i64).overflowing_add(high_b as i64).1;
    flags.adjust = (a ^ b ^ result) & 0x10 != 0;
    result
}

#[inline(always)]
pub fn subtract(flags: &mut Flags, size: Operand, a: u64, b: u64) -> u64 {
    let result = set_logic_flags(flags, size, a.wrapping_sub(b));
    let (high_a, high_b) = (a << size.count_unused_bits(), b << size.count_unused_bits());
    flags.carry = high_a < high_b;
    flags.overflow = (high_a as i64).overflowing_sub(high_b as i64).1;
    flags.adjust = (a ^ b ^ result) & 0x10 != 0;
    result
}

#[inline(always)]
fn increment<const DOWN: bool>(flags: &mut Flags, size: Operand, a: u64, one: u64) -> u64 {
    let carry = flags.carry;
    let result = if DOWN { subtract(flags, size, a, one) } else { add(flags, size, a, one) };
    flags.carry = carry;
    result
}

/// Only one of the two steps can carry, and two overflows undo each other.
fn add_with_carry<const DOWN: bool>(flags: &mut Flags, size: Operand, a: u64, b: u64) -> u64 {
    let (step, carry) = (if DOWN { subtract } else { add }, flags.carry.into());
    let (partial, first) = (step(flags, size, a, b), *flags);
    let result = step(flags, size, partial, carry);
    flags.carry |= first.carry;
    flags.adjust |= first.adjust;
    flags.overflow ^= first.overflow;
    result
}

#[inline(always)]
fn rotate<const RIGHT: bool>(flags: &mut Flags, size: Operand, value: u64, count: u64) -> u64 {
    if mask_shift_count(size, count) == 0 {
        return value;
    }
    let result = rotate_right(size, value, if RIGHT { count } else { count.wrapping_neg() });
    let top = size.sign_extend(result) < 0;
    flags.carry = if RIGHT { top } else { result & 1 != 0 };
    flags.overflow = top != if RIGHT { size.sign_extend(result << 1) < 0 } else { flags.carry };
    result
}

/// The part of a count that a shift of this size uses.
#[inline(always)]
pub fn mask_shift_count(size: Operand, count: u64) -> u32 {
    count as u32 & if size.size == 8 { 63 } else { 31 }
}

#[inline(always)]
fn shift_left(flags: &mut Flags, size: Operand, value: u64, count: u64) -> u64 {
    let Some(all_but_last) = mask_shift_count(size, count).checked_sub(1) else { return value };
    let partly_shifted = value << all_but_last;
    let result = set_logic_flags(flags, size, partly_shifted << 1);
    flags.carry = size.sign_extend(partly_shifted) < 0;
    flags.overflow = flags.carry != flags.sign;
    result
}

#[inline(always)]
fn shift_right<const SIGNED: bool>(
    flags: &mut Flags,
    size: Operand,
    value: u64,
    count: u64,
) -> u64 {
    let Some(all_but_last) = mask_shift_count(size, count).checked_sub(1) else { return value };
    let signed = size.sign_extend(value);
    let shifted = |by: u32| if SIGNED { (signed >> by) as u64 } else { value >> by };
    let result = set_logic_flags(flags, size, shifted(all_but_last + 1));
    flags.carry = shifted(all_but_last) & 1 != 0;
    flags.overflow = !SIGNED && signed < 0;
    result
}

#[inline(always)]
fn multiply(m: &mut Machine, op: &Op, factor: u64) -> OpResult {
    let size = op.target;
    let other = size.sign_extend(m.read_operand(op, op.b)?);
    let (product, wrapped) = size.sign_extend(factor).overflowing_mul(other);
    let flags = &mut m.registers.flags;
    flags.carry = wrapped || size.sign_extend(product as u64) != product;
    flags.overflow = flags.carry;
    m.write_operand(op, size, product as u64)
}

#[inline(always)]
pub fn rotate_right(size: Operand, value: u64, count: u64) -> u64 {
    let count = mask_shift_count(size, count);
    value >> count | value.unbounded_shl(size.bits() - count)
}
