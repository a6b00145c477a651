//! Encodes the sequences that instrumented code has beside the original instructions.
//!
//! None of them changes a register or the stack, and only a counter that is allowed to changes the flags.

use crate::model::Address;
use iced_x86::Register::{AL, ECX, RAX, RBX, RCX, RDX, RIP, RSI};
use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, OpKind, Register};

/// One bucket for each value of a target's low byte.
pub const BUCKET_COUNT: u64 = 256;
/// The registers that the lookup of an indirect branch's target uses. The first holds the target.
const LOOKUP_REGISTERS: [Register; 3] = [RAX, RCX, RDX];

/// The addresses of the instrumented code's variables.
#[derive(Clone, Copy)]
pub struct DataLayout {
    pub start: Address,
}

impl DataLayout {
    fn get_spill_slot(self, index: usize) -> Address {
        self.start + 8 * index as u64
    }

    /// Holds the target that the lookup did not find.
    pub fn get_missed_target_slot(self) -> Address {
        self.get_spill_slot(LOOKUP_REGISTERS.len())
    }

    /// Holds the address of the first landing pad that may be for `target`.
    pub fn get_bucket(self, target: Address) -> Address {
        self.get_missed_target_slot() + 8 + 8 * (target % BUCKET_COUNT)
    }

    pub fn get_counter(self, index: usize) -> Address {
        self.get_bucket(0) + 8 * (BUCKET_COUNT + index as u64)
    }
}

fn to_operand(address: Address) -> MemoryOperand {
    MemoryOperand::with_base_displ(RIP, address as i64)
}

fn get_memory_operand(instruction: &Instruction) -> MemoryOperand {
    MemoryOperand::with_base_index_scale_displ_size(
        instruction.memory_base(),
        instruction.memory_index(),
        instruction.memory_index_scale(),
        instruction.memory_displacement64() as i64,
        instruction.memory_displ_size(),
    )
}

pub struct CodeBuffer {
    pub start: Address,
    pub bytes: Vec<u8>,
    data: DataLayout,
    encoder: Encoder,
}

impl CodeBuffer {
    pub fn new(start: Address, data: DataLayout) -> CodeBuffer {
        CodeBuffer { start, bytes: Vec::new(), data, encoder: Encoder::new(64) }
    }

    pub fn get_end(&self) -> Address {
        self.start + self.bytes.len() as u64
    }

    pub fn emit_instruction(&mut self, instruction: Instruction) -> Result<(), IcedError> {
        let pc = self.get_end();
        self.encoder.set_buffer(std::mem::take(&mut self.bytes));
        let result = self.encoder.encode(&instruction, pc);
        self.bytes = self.encoder.take_buffer();
        result.map(drop)
    }

    pub fn emit_branch(&mut self, code: Code, target: Address) -> Result<(), IcedError> {
        self.emit_instruction(Instruction::with_branch(code, target)?)
    }

    /// Points the 32-bit displacement of the branch that ends at `branch_end` to `target`, which is
    /// in this buffer.
    pub fn set_branch_target(&mut self, branch_end: Address, target: Address) {
        let displacement = target.wrapping_sub(branch_end) as u32;
        let end = (branch_end - self.start) as usize;
        self.bytes[end - 4..end].copy_from_slice(&displacement.to_le_bytes());
    }

    fn emit_load(&mut self, register: Register, from: MemoryOperand) -> Result<(), IcedError> {
        self.emit_instruction(Instruction::with2(Code::Mov_r64_rm64, register, from)?)
    }

    fn emit_store(&mut self, address: Address, register: Register) -> Result<(), IcedError> {
        self.emit_instruction(Instruction::with2(
            Code::Mov_rm64_r64,
            to_operand(address),
            register,
        )?)
    }

    fn emit_sum(&mut self, register: Register, sum: MemoryOperand) -> Result<(), IcedError> {
        self.emit_instruction(Instruction::with2(Code::Lea_r64_m, register, sum)?)
    }

    fn emit_spills(&mut self, registers: &[Register]) -> Result<(), IcedError> {
        (0..).zip(registers).try_for_each(|(index, &register)| {
            self.emit_store(self.data.get_spill_slot(index), register)
        })
    }

    fn emit_reloads(&mut self, registers: &[Register]) -> Result<(), IcedError> {
        (0..).zip(registers).try_for_each(|(index, &register)| {
            self.emit_load(register, to_operand(self.data.get_spill_slot(index)))
        })
    }

    pub fn emit_counter(&mut self, index: usize, can_clobber_flags: bool) -> Result<(), IcedError> {
        let counter = self.data.get_counter(index);
        if can_clobber_flags {
            return self.emit_instruction(Instruction::with1(Code::Inc_rm64, to_operand(counter))?);
        }
        self.emit_spills(&[RAX])?;
        self.emit_load(RAX, to_operand(counter))?;
        self.emit_sum(RAX, MemoryOperand::with_base_displ(RAX, 1))?;
        self.emit_store(counter, RAX)?;
        self.emit_reloads(&[RAX])
    }

    /// Adds to counter `index` what `store`, a `mov [memory], register`, is about to add to its word.
    pub fn emit_increase(&mut self, index: usize, store: &Instruction) -> Result<(), IcedError> {
        let (counter, source) = (self.data.get_counter(index), store.op1_register());
        let [difference, total] =
            if [RAX, RCX].contains(&source) { [RBX, RSI] } else { [RAX, RCX] };
        self.emit_spills(&[difference, total])?;
        self.emit_load(difference, get_memory_operand(store))?;
        self.emit_instruction(Instruction::with1(Code::Not_rm64, difference)?)?;
        self.emit_sum(difference, MemoryOperand::with_base_index(source, difference))?;
        self.emit_load(total, to_operand(counter))?;
        let sum = MemoryOperand::with_base_index_scale_displ_size(total, difference, 1, 1, 1);
        self.emit_sum(total, sum)?;
        self.emit_store(counter, total)?;
        self.emit_reloads(&[difference, total])
    }

    /// Branches as the indirect `branch` does, but to the first landing pad in its target's bucket.
    pub fn emit_lookup(&mut self, branch: &Instruction) -> Result<(), IcedError> {
        self.emit_spills(&LOOKUP_REGISTERS)?;
        match branch.op0_kind() {
            OpKind::Register => {
                let source = branch.op0_register();
                self.emit_instruction(Instruction::with2(Code::Mov_r64_rm64, RAX, source)?)?;
            }
            _ => self.emit_load(RAX, get_memory_operand(branch))?,
        }
        self.emit_instruction(Instruction::with2(Code::Movzx_r32_rm8, ECX, AL)?)?;
        self.emit_sum(RDX, to_operand(self.data.get_bucket(0)))?;
        let bucket = MemoryOperand::with_base_index_scale(RDX, RCX, 8);
        self.emit_instruction(Instruction::with1(branch.code(), bucket)?)
    }

    /// The start of a landing pad, which continues only if the lookup is for `target`.
    pub fn emit_target_check(
        &mut self,
        target: Address,
        next_pad: Address,
    ) -> Result<(), IcedError> {
        const JRCXZ_AND_JMP_LENGTH: u64 = 7;
        self.emit_instruction(Instruction::with2(
            Code::Mov_r64_imm64,
            RCX,
            target.wrapping_neg(),
        )?)?;
        self.emit_sum(RCX, MemoryOperand::with_base_index(RCX, RAX))?;
        self.emit_branch(Code::Jrcxz_rel8_64, self.get_end() + JRCXZ_AND_JMP_LENGTH)?;
        self.emit_branch(Code::Jmp_rel32_64, next_pad)?;
        self.emit_reloads(&LOOKUP_REGISTERS)
    }

    /// No-ops up to `end`.
    pub fn emit_padding(&mut self, end: Address) {
        const MAX_PREFIX_COUNT: u64 = 3;
        while let Some(prefix_count) = (end - self.get_end()).checked_sub(1) {
            self.bytes.extend((0..prefix_count.min(MAX_PREFIX_COUNT)).map(|_| 0x66).chain([0x90]));
        }
    }

    /// A jump that reaches any `target`.
    pub fn emit_far_jump(&mut self, target: Address) -> Result<(), IcedError> {
        const LENGTH: u64 = 6;
        let literal = to_operand(self.get_end() + LENGTH);
        self.emit_instruction(Instruction::with1(Code::Jmp_rm64, literal)?)?;
        self.bytes.extend(target.to_le_bytes());
        Ok(())
    }

    /// The last landing pad of every bucket. It stores the target and halts.
    pub fn emit_lookup_miss(&mut self) -> Result<(), IcedError> {
        self.emit_store(self.data.get_missed_target_slot(), RAX)?;
        self.emit_reloads(&LOOKUP_REGISTERS)?;
        self.emit_instruction(Instruction::with(Code::Hlt))
    }
}
