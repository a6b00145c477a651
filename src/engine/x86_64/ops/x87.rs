//! The x87 instructions of HotSpot's floating-point remainder: `fprem`, and the loads, stores and
//! status word around it.
//!
//! Registers hold doubles. That is exact here: only floats and doubles are loaded, and a remainder
//! of doubles is a double. `fprem` always finishes its reduction in one step.

use super::operand::Op;
use super::{Handler, OpResult};
use crate::engine::x86_64::machine::{Machine, X87State};
use iced_x86::{Code, Instruction};

/// What a masked invalid operation, stack overflow or stack underflow yields.
const INDEFINITE: f64 = f64::from_bits(0xfff8 << 48);

pub fn decode(instruction: &Instruction) -> Option<Op> {
    let with_operands = |run: Handler| Some(Op { run, ..Op::with_operands(instruction)? });
    // `immediate` is the i of the operand ST(i).
    let with_register = |run: Handler| {
        let register = instruction.op_register(instruction.op_count() - 1);
        Some(Op { immediate: register.number() as u64, ..Op::without_operands(instruction, run) })
    };
    match instruction.code() {
        Code::Fld_m32fp | Code::Fld_m64fp => with_operands(load),
        Code::Fst_m32fp | Code::Fst_m64fp => with_operands(store),
        Code::Fstp_m32fp | Code::Fstp_m64fp => {
            with_operands(|m, op| store(m, op).map(|()| m.registers.x87.pop()))
        }
        Code::Fstp_sti => with_register(|m, op| {
            let x87 = &mut m.registers.x87;
            *x87.get_slot(op.immediate) = Some(x87.read(0));
            x87.pop();
            Ok(())
        }),
        Code::Fxch_st0_sti => with_register(|m, op| {
            let x87 = &mut m.registers.x87;
            let (top, other) = (x87.read(0), x87.read(op.immediate));
            (*x87.get_slot(0), *x87.get_slot(op.immediate)) = (Some(other), Some(top));
            x87.quotient_bits &= !1;
            Ok(())
        }),
        Code::Fprem => with_operands(compute_remainder),
        Code::Fnstsw_AX | Code::Fnstsw_m2byte => {
            with_operands(|m, op| m.write_operand(op, op.target, m.registers.x87.get_status_word()))
        }
        Code::Wait => with_operands(|_, _| Ok(())),
        _ => None,
    }
}

impl X87State {
    /// ST(`index`).
    fn get_slot(&mut self, index: u64) -> &mut Option<f64> {
        &mut self.slots[(usize::from(self.top) + index as usize) % 8]
    }

    fn read(&mut self, index: u64) -> f64 {
        self.get_slot(index).unwrap_or(INDEFINITE)
    }

    fn push(&mut self, value: f64) {
        self.top = (self.top + 7) % 8;
        let slot = self.get_slot(0);
        *slot = Some(if slot.is_some() { INDEFINITE } else { value });
        self.quotient_bits &= !1;
    }

    fn pop(&mut self) {
        *self.get_slot(0) = None;
        self.top = (self.top + 1) % 8;
        self.quotient_bits &= !1;
    }

    /// The quotient's bits 0, 1 and 2 are the condition codes C1, C3 and C0.
    fn get_status_word(&self) -> u64 {
        let bits = u64::from(self.quotient_bits);
        u64::from(self.top) << 11 | (bits & 1) << 9 | (bits >> 1 & 1) << 14 | (bits >> 2) << 8
    }
}

fn load(m: &mut Machine, op: &Op) -> OpResult {
    let bits = m.read_operand(op, op.b)?;
    let value = match op.b.size {
        4 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    };
    m.registers.x87.push(select_nan(value, value).unwrap_or(value));
    Ok(())
}

fn store(m: &mut Machine, op: &Op) -> OpResult {
    let value = m.registers.x87.read(0);
    let bits = if op.target.size == 4 { (value as f32).to_bits().into() } else { value.to_bits() };
    m.write_operand(op, op.target, bits)
}

fn compute_remainder(m: &mut Machine, _: &Op) -> OpResult {
    let x87 = &mut m.registers.x87;
    let (dividend, divisor) = (x87.read(0), x87.read(1));
    let remainder = dividend % divisor;
    let result = if remainder.is_nan() {
        select_nan(dividend, divisor).unwrap_or(INDEFINITE)
    } else {
        // Reducing by eight divisors first leaves the low three bits of the quotient.
        let reduced = dividend % (8.0 * divisor);
        x87.quotient_bits = ((reduced - remainder) / divisor).abs().round() as u8;
        remainder
    };
    *x87.get_slot(0) = Some(result);
    Ok(())
}

/// The operand that is a NaN, made quiet. Of two, x87 takes the larger significand, and then the
/// positive sign.
fn select_nan(first: f64, second: f64) -> Option<f64> {
    const QUIET_BIT: u64 = 1 << 51;
    let nans = [first, second].into_iter().filter(|value| value.is_nan());
    let largest = nans.max_by_key(|nan| (nan.abs().to_bits(), nan.is_sign_positive()))?;
    Some(f64::from_bits(largest.to_bits() | QUIET_BIT))
}
