//! Lifts AArch64 instructions into the IR.
//!
//! A constant that takes several instructions becomes one move at the first of them, where its
//! relocation is, and the others become no-ops. The zero register becomes a constant.

mod arithmetic;
mod builder;
mod constants;
mod memory;
pub mod sve;

use crate::ir::{self, ArithmeticKind, Condition, ControlFlow, Instruction, Register, Target};
use crate::model::Address;
use builder::{NONE, OpBuilder, build_constant, lift_condition, lift_operand};
use smallvec::SmallVec;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, Operand};

pub const INSTRUCTION_SIZE: u64 = 4;

/// The decoder's form of `word`. It has none for SVE.
pub fn decode_word(word: u32) -> Option<a64::Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(&word.to_le_bytes())).ok()
}

/// Whether `word` is an instruction that always raises a signal.
pub fn is_trap(word: u32) -> bool {
    decode_word(word)
        .is_some_and(|it| matches!(it.opcode, Opcode::BRK | Opcode::HLT | Opcode::DCPS1))
}

/// Lifts consecutive instructions.
#[derive(Default)]
pub struct Lifter {
    builder: OpBuilder,
    /// How many more instructions belong to the last constant.
    merged_count: usize,
}

impl Lifter {
    pub fn lift_without_effect(pc: Address, flow: ControlFlow) -> Instruction {
        Instruction {
            pc,
            length: INSTRUCTION_SIZE as u8,
            flow,
            ops: SmallVec::new(),
            reads_flags: false,
            writes_flags: false,
            is_atomic: false,
        }
    }

    /// Lifts the first of `words`, which is at `pc`.
    pub fn lift_instruction(&mut self, pc: Address, words: &[u32]) -> Instruction {
        let builder = &mut self.builder;
        let mut flow = ControlFlow::Next;
        builder.start_instruction(pc);
        if self.merged_count > 0 {
            self.merged_count -= 1;
        } else if let Some(instruction) = decode_word(words[0]) {
            builder.size = builder::get_operand_size(instruction.operands[0]);
            if let Some(count) = constants::lift_constant(builder, &instruction, &words[1..]) {
                self.merged_count = count;
            } else if let Some(transfer) = lift_control_transfer(builder, &instruction) {
                flow = transfer;
            } else if !lift_system_instruction(builder, &instruction, words[0])
                && !memory::lift_access(builder, &instruction)
            {
                arithmetic::lift_operation(builder, &instruction);
            }
        } else if !sve::lift_instruction(builder, words[0]) {
            flow = ControlFlow::Invalid;
        }
        builder.finish_instruction(Lifter::lift_without_effect(pc, flow))
    }
}

fn lift_control_transfer(
    builder: &mut OpBuilder,
    instruction: &a64::Instruction,
) -> Option<ControlFlow> {
    let ([first, second, ..], pc) = (instruction.operands, builder.pc);
    let target = instruction.operands.iter().find_map(|operand| match *operand {
        Operand::PCOffset(offset) => Some(pc.wrapping_add_signed(offset)),
        _ => None,
    });
    let mut branch_on = |opcode, value, is_taken_if_zero| {
        // The flags stay, but no longer describe the last comparison.
        builder.writes_flags = true;
        builder.emit_op(opcode, NONE, [lift_operand(first), build_constant(value)]);
        let condition = if is_taken_if_zero { Condition::Equal } else { Condition::NotEqual };
        Some(ControlFlow::Branch { condition, target: target? })
    };
    Some(match instruction.opcode {
        Opcode::B => ControlFlow::Jump(Target::Direct(target?)),
        Opcode::BL => ControlFlow::Call(Target::Direct(target?)),
        Opcode::Bcc(14 | 15) => ControlFlow::Jump(Target::Direct(target?)),
        Opcode::Bcc(code) | Opcode::BCcc(code) => {
            builder.reads_flags = true;
            ControlFlow::Branch { condition: lift_condition(code), target: target? }
        }
        Opcode::CBZ | Opcode::CBNZ => {
            branch_on(ir::Opcode::Compare, 0, instruction.opcode == Opcode::CBZ)?
        }
        Opcode::TBZ | Opcode::TBNZ => {
            let mask = 1 << (lift_operand(second).as_constant()? % 64);
            branch_on(ir::Opcode::Test, mask, instruction.opcode == Opcode::TBZ)?
        }
        Opcode::BR | Opcode::BLR => {
            builder.emit_op(ir::Opcode::Use, NONE, [lift_operand(first), NONE]);
            match instruction.opcode {
                Opcode::BR => ControlFlow::Jump(Target::Indirect),
                _ => ControlFlow::Call(Target::Indirect),
            }
        }
        Opcode::RET | Opcode::RETAA | Opcode::RETAB => ControlFlow::Return,
        Opcode::UDF | Opcode::BRK | Opcode::HLT | Opcode::DCPS1 => ControlFlow::Halt,
        _ => return None,
    })
}

/// Returns whether `instruction`, which `word` encodes, is a system instruction.
fn lift_system_instruction(
    builder: &mut OpBuilder,
    instruction: &a64::Instruction,
    word: u32,
) -> bool {
    const DATA_CACHE_ZERO: u32 = 0xd50b_7420;
    const CACHE_LINE_SIZE: u8 = 64;
    if word & 0xffc0_0000 != 0xd500_0000 {
        return false;
    }
    // The decoder gives some of these the wrong register.
    let register = builder::find_gpr(word & 31);
    builder.size = 8;
    match (instruction.opcode, register) {
        (_, Some(register)) if word & !31 == DATA_CACHE_ZERO => {
            builder.size = CACHE_LINE_SIZE;
            builder.emit_move(builder.build_memory(register, 0), build_constant(0));
        }
        (Opcode::MRS, Some(register)) => {
            builder.reads_flags = true;
            let opcode = ir::Opcode::Compute(ArithmeticKind::Numeric);
            builder.emit_op(opcode, ir::Operand::Register(Register::Gpr(register)), [NONE; 2]);
        }
        (Opcode::MSR, _) => builder.writes_flags = true,
        // Hints, barriers and cache maintenance.
        _ => {}
    }
    true
}
