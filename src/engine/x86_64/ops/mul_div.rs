//! Multiplication, division and sign extension on the pair `rdx:rax`.

use super::operand::{Op, Operand};
use super::{Handler, OpResult, Trap};
use crate::engine::x86_64::machine::Machine;
use crate::model::Gpr::{Rax, Rdx};
use iced_x86::{Instruction, Mnemonic};

pub fn find_handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Cdq => |m, op| extend_sign_into_rdx(m, op, 4),
        Cqo => |m, op| extend_sign_into_rdx(m, op, 8),
        Cdqe => |m, _| {
            *m.get_gpr_mut(Rax) = *m.get_gpr_mut(Rax) as i32 as u64;
            Ok(())
        },
        // The narrow forms use other registers, and are left to Unicorn.
        _ if op.target.size < 4 => return None,
        Mul => |m, op| multiply(m, op, |_, value| value.into()),
        Imul => |m, op| multiply(m, op, |size, value| size.sign_extend(value) as u128),
        Div => divide,
        Idiv => shaped!(op, |m, op| divide_signed(m, op)),
        _ => return None,
    })
}

#[inline(always)]
fn extend_sign_into_rdx(m: &mut Machine, op: &Op, size: u8) -> OpResult {
    let high = Operand::from_gpr(Rdx, size);
    let signs = high.sign_extend(*m.get_gpr_mut(Rax)) >> 63;
    m.write_operand(op, high, signs as u64)
}

#[inline(always)]
fn set_rdx_rax(m: &mut Machine, size: Operand, high: u64, low: u64) {
    (*m.get_gpr_mut(Rdx), *m.get_gpr_mut(Rax)) = (size.truncate(high), size.truncate(low));
}

#[inline(always)]
fn multiply(m: &mut Machine, op: &Op, widen: impl Fn(Operand, u64) -> u128) -> OpResult {
    let size = op.target;
    let factor = widen(size, m.read_operand(op, size)?);
    let product = widen(size, size.truncate(*m.get_gpr_mut(Rax))).wrapping_mul(factor);
    let flags = &mut m.registers.flags;
    flags.carry = widen(size, size.truncate(product as u64)) != product;
    flags.overflow = flags.carry;
    set_rdx_rax(m, size, (product >> size.bits()) as u64, product as u64);
    Ok(())
}

fn divide(m: &mut Machine, op: &Op) -> OpResult {
    let size = op.target;
    let divisor = u128::from(m.read_operand(op, size)?);
    let [high, low] = [Rdx, Rax].map(|half| u128::from(size.truncate(*m.get_gpr_mut(half))));
    if high >= divisor {
        return Err(Trap::DivideError);
    }
    let dividend = high << size.bits() | low;
    set_rdx_rax(m, size, (dividend % divisor) as u64, (dividend / divisor) as u64);
    Ok(())
}

#[inline(always)]
fn divide_signed(m: &mut Machine, op: &Op) -> OpResult {
    let size = op.target;
    let divisor = size.sign_extend(m.read_operand(op, size)?);
    let (high, low) = (size.sign_extend(*m.get_gpr_mut(Rdx)), size.truncate(*m.get_gpr_mut(Rax)));
    let dividend = i128::from(high) << size.bits() | i128::from(low);
    let quotient = match i64::try_from(dividend) {
        Ok(narrow) => narrow.checked_div(divisor),
        Err(_) => dividend.checked_div(divisor.into()).and_then(|wide| wide.try_into().ok()),
    };
    let fits = |quotient: &i64| size.sign_extend(*quotient as u64) == *quotient;
    let quotient = quotient.filter(fits).ok_or(Trap::DivideError)?;
    let remainder = (dividend as i64).wrapping_sub(quotient.wrapping_mul(divisor));
    set_rdx_rax(m, size, remainder as u64, quotient as u64);
    Ok(())
}
