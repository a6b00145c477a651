//! The machine code that calls a method many times.

use crate::model::{Address, Location, Segment};
use iced_x86::Register::{R10, RAX, RSP, XMM0};
use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand};

/// More than the loop takes for 255 arguments.
pub const MAX_BATCH_LOOP_SIZE: u64 = 8192;

/// What the loop calls, and where it continues afterwards.
pub struct BatchCall<'a> {
    pub entry: Address,
    pub arguments: &'a [(Location, u64)],
    /// The stack pointer before the call.
    pub stack_pointer: Address,
    /// The offset from `stack_pointer` of the number of calls that have yet to return.
    pub counter_offset: i32,
    pub exit: Address,
}

pub struct BatchLoop {
    pub code: Segment,
    pub instruction_pcs: Vec<Address>,
    /// Where the call returns to. A return to here with another stack pointer goes straight to the exit.
    pub return_address: Address,
    /// A breakpoint that the loop does not reach.
    pub breakpoint: Address,
}

fn build_argument_moves(call: &BatchCall) -> Result<Vec<Instruction>, IcedError> {
    let mut moves = Vec::new();
    for &(location, value) in call.arguments {
        let register = if let Location::Gpr(gpr) = location { RAX + gpr as u32 } else { R10 };
        moves.push(Instruction::with2(Code::Mov_r64_imm64, register, value)?);
        match location {
            Location::Gpr(_) => {}
            Location::Xmm(number) | Location::Simd(number) => {
                moves.push(Instruction::with2(Code::Movq_xmm_rm64, XMM0 + u32::from(number), R10)?);
            }
            Location::Stack(offset) => {
                let slot = MemoryOperand::with_base_displ(RSP, offset.into());
                moves.push(Instruction::with2(Code::Mov_rm64_r64, slot, R10)?);
            }
        }
    }
    Ok(moves)
}

/// Encodes the loop at `start`. It changes only the arguments' registers, `r10` and the flags.
pub fn encode_batch_loop(start: Address, call: &BatchCall) -> Result<BatchLoop, IcedError> {
    let mut instructions = build_argument_moves(call)?;
    instructions.push(Instruction::with_branch(Code::Call_rel32_64, call.entry)?);
    let return_index = instructions.len();
    let counter = MemoryOperand::with_base_displ(RSP, call.counter_offset.into());
    instructions.extend([
        Instruction::with2(Code::Mov_r64_imm64, R10, call.stack_pointer)?,
        Instruction::with2(Code::Cmp_rm64_r64, RSP, R10)?,
        Instruction::with_branch(Code::Jne_rel32_64, call.exit)?,
        Instruction::with1(Code::Dec_rm64, counter)?,
        Instruction::with_branch(Code::Jg_rel32_64, start)?,
        Instruction::with_branch(Code::Jmp_rel32_64, call.exit)?,
        Instruction::with(Code::Hlt),
    ]);
    let (mut encoder, mut pc, mut instruction_pcs) = (Encoder::new(64), start, Vec::new());
    for instruction in &instructions {
        instruction_pcs.push(pc);
        pc += encoder.encode(instruction, pc)? as u64;
    }
    Ok(BatchLoop {
        code: Segment { start, bytes: encoder.take_buffer() },
        return_address: instruction_pcs[return_index],
        breakpoint: instruction_pcs[instructions.len() - 1],
        instruction_pcs,
    })
}
