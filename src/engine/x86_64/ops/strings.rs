//! The string instructions: `stos` clears new objects, and `scas` searches a class's supertypes.

use super::integer::subtract;
use super::operand::Op;
use super::{Handler, OpResult, Trap};
use crate::engine::PAGE;
use crate::engine::x86_64::machine::Machine;
use crate::model::Gpr::{self, Rax, Rcx, Rdi, Rsi};
use iced_x86::{Instruction, Mnemonic};

pub fn find_handler(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    if !instruction.is_string_instruction() {
        return None;
    }
    let prefixes = (instruction.has_repe_prefix(), instruction.has_repne_prefix());
    Some(match (instruction.mnemonic(), prefixes) {
        (Stosb | Stosw | Stosd | Stosq, (false, false)) => store,
        (Stosb | Stosw | Stosd | Stosq, (true, false)) => fill,
        (Movsb | Movsw | Movsd | Movsq, (false, false)) => copy,
        (Movsb | Movsw | Movsd | Movsq, (true, false)) => |m, op| repeat(m, op, copy, None),
        (Scasb | Scasw | Scasd | Scasq, (false, false)) => scan,
        (Scasb | Scasw | Scasd | Scasq, (true, false)) => |m, op| repeat(m, op, scan, Some(false)),
        (Scasb | Scasw | Scasd | Scasq, (false, true)) => |m, op| repeat(m, op, scan, Some(true)),
        _ => return None,
    })
}

/// Does `once` until rcx is zero, or the zero flag is `until_zero`.
fn repeat(m: &mut Machine, op: &Op, once: Handler, until_zero: Option<bool>) -> OpResult {
    while *m.get_gpr_mut(Rcx) != 0 {
        if !m.consume_budget(1) {
            return Err(Trap::OutOfBudget);
        }
        once(m, op)?;
        *m.get_gpr_mut(Rcx) -= 1;
        if until_zero == Some(m.registers.flags.zero) {
            break;
        }
    }
    Ok(())
}

fn advance_pointer(m: &mut Machine, op: &Op, pointer: Gpr) {
    let size = i64::from(op.target.size);
    let step = if m.registers.flags.direction { -size } else { size };
    *m.get_gpr_mut(pointer) = m.get_gpr_mut(pointer).wrapping_add_signed(step);
}

fn store(m: &mut Machine, op: &Op) -> OpResult {
    let (address, value) = (*m.get_gpr_mut(Rdi), *m.get_gpr_mut(Rax));
    m.store(address, op.target.size, value)?;
    advance_pointer(m, op, Rdi);
    Ok(())
}

/// `rep stos`, which clears a page at a time where it can.
fn fill(m: &mut Machine, op: &Op) -> OpResult {
    let size = u64::from(op.target.size);
    let clears = op.target.truncate(*m.get_gpr_mut(Rax)) == 0 && !m.registers.flags.direction;
    while clears && *m.get_gpr_mut(Rcx) != 0 && m.get_gpr_mut(Rdi).is_multiple_of(size) {
        let address = *m.get_gpr_mut(Rdi);
        let count = ((PAGE - address % PAGE) / size).min(*m.get_gpr_mut(Rcx));
        if !m.consume_budget(count * size / 32) {
            return Err(Trap::OutOfBudget);
        }
        m.store_slow_path(address, &[0; PAGE as usize][..(count * size) as usize])?;
        *m.get_gpr_mut(Rdi) = address.wrapping_add(count * size);
        *m.get_gpr_mut(Rcx) -= count;
    }
    repeat(m, op, store, None)
}

fn copy(m: &mut Machine, op: &Op) -> OpResult {
    let (from, to) = (*m.get_gpr_mut(Rsi), *m.get_gpr_mut(Rdi));
    let value = m.load(from, op.target.size)?;
    m.store(to, op.target.size, value)?;
    advance_pointer(m, op, Rsi);
    advance_pointer(m, op, Rdi);
    Ok(())
}

fn scan(m: &mut Machine, op: &Op) -> OpResult {
    let (address, expected) = (*m.get_gpr_mut(Rdi), *m.get_gpr_mut(Rax));
    let found = m.load(address, op.target.size)?;
    subtract(&mut m.registers.flags, op.target, expected, found);
    advance_pointer(m, op, Rdi);
    Ok(())
}
