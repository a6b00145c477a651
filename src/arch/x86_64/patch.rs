//! Rewrites a copy of a method for a new address. Instructions keep their lengths.

use crate::ir::Instruction;
use crate::model::{Address, Gpr, Segment};
use iced_x86::{
    self as iced, Code, ConstantOffsets, Decoder, DecoderOptions, Encoder, IcedError,
    MemoryOperand, Register,
};
use std::ops::Range;

/// The alignment of each literal and each piece of dispatch code, none of which is larger.
pub const CACHE_LINE_SIZE: u64 = 64;
const HLT: u8 = 0xf4;
const NOP: u8 = 0x90;
const RET: u8 = 0xc3;
/// `jmp [rip]`, which its target follows.
const JUMP_TO_NEXT_WORD: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
/// The opcode of `mov register, [memory]`.
const MOV_LOAD: u8 = 0x8b;

/// A test that the 32 bits at `offset` of the object in `receiver`, shifted right, equal `klass`.
#[derive(Clone, Copy, Debug)]
pub struct KlassCheck {
    pub receiver: Gpr,
    pub offset: i64,
    pub shift: u32,
    pub klass: u32,
}

/// An image under construction. Instructions are given as they are in the dump, and targets as
/// they are after relocation.
pub struct Patcher {
    image: Segment,
    delta: u64,
    /// The pc of each instruction that was appended.
    emitted_pcs: Vec<Address>,
}

impl Patcher {
    /// An image of `sections`, which lie in `range`, moved by `delta`. Gaps hold breakpoints.
    pub fn new<'s>(
        range: Range<Address>,
        sections: impl IntoIterator<Item = &'s Segment>,
        delta: u64,
    ) -> Patcher {
        let mut bytes = vec![HLT; (range.end - range.start) as usize];
        for section in sections.into_iter().filter(|section| !section.bytes.is_empty()) {
            let offset = (section.start - range.start) as usize;
            bytes[offset..].iter_mut().zip(&section.bytes).for_each(|(to, from)| *to = *from);
        }
        Patcher {
            image: Segment { start: range.start.wrapping_add(delta), bytes },
            delta,
            emitted_pcs: Vec::new(),
        }
    }

    /// The image, and the pcs of the instructions that were appended to it.
    pub fn finish(self) -> (Segment, Vec<Address>) {
        (self.image, self.emitted_pcs)
    }

    fn get_bytes_mut(&mut self, original: Address, length: usize) -> &mut [u8] {
        let offset = (original.wrapping_add(self.delta) - self.image.start) as usize;
        &mut self.image.bytes[offset..offset + length]
    }

    /// The encoding of `instruction`, and the offsets of its displacement and immediate.
    fn get_encoding_mut(&mut self, instruction: &Instruction) -> (&mut [u8], ConstantOffsets) {
        let bytes = self.get_bytes_mut(instruction.pc, instruction.length.into());
        let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
        let decoded = decoder.decode();
        let offsets = decoder.get_constant_offsets(&decoded);
        (bytes, offsets)
    }

    fn compute_displacement(&self, instruction: &Instruction, target: Address) -> u64 {
        target.wrapping_sub(instruction.get_next_pc().wrapping_add(self.delta))
    }

    /// Replaces the word that is at `original` in the dump.
    pub fn write_word(&mut self, original: Address, value: u64) {
        self.get_bytes_mut(original, 8).copy_from_slice(&value.to_le_bytes());
    }

    pub fn set_immediate(&mut self, instruction: &Instruction, value: u64) {
        let (bytes, offsets) = self.get_encoding_mut(instruction);
        let size = offsets.immediate_size();
        bytes[offsets.immediate_offset()..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }

    /// Changes the target of a direct call or jump, or of the move that loads an indirect one's.
    /// Returns false if the encoding is too short for an arbitrary `target`.
    pub fn redirect_call(&mut self, instruction: &Instruction, target: Address) -> bool {
        let (size, value) = match instruction.get_direct_target() {
            Some(_) => (4, self.compute_displacement(instruction, target)),
            None => (8, target),
        };
        let fits = self.get_encoding_mut(instruction).1.immediate_size() == size;
        if fits {
            self.set_immediate(instruction, value);
        }
        fits
    }

    /// Points a pc-relative memory operand at `target`. Returns false if that is out of range.
    pub fn redirect_operand(&mut self, instruction: &Instruction, target: Address) -> bool {
        let Ok(displacement) = i32::try_from(self.compute_displacement(instruction, target) as i64)
        else {
            return false;
        };
        let (bytes, offsets) = self.get_encoding_mut(instruction);
        bytes[offsets.displacement_offset()..][..4].copy_from_slice(&displacement.to_le_bytes());
        true
    }

    /// Turns `lea register, [rip+target]` into `mov register, [rip+literal]`.
    pub fn replace_address_by_literal(&mut self, instruction: &Instruction, target: Address) {
        let (bytes, offsets) = self.get_encoding_mut(instruction);
        bytes[offsets.displacement_offset() - 2] = MOV_LOAD;
        let literal = self.append_literal(&target.to_le_bytes());
        self.redirect_operand(instruction, literal);
    }

    pub fn insert_breakpoint(&mut self, instruction: &Instruction) {
        self.get_bytes_mut(instruction.pc, instruction.length.into()).fill(HLT);
    }

    pub fn remove_instruction(&mut self, instruction: &Instruction) {
        self.get_bytes_mut(instruction.pc, instruction.length.into()).fill(NOP);
    }

    fn get_append_address(&self) -> Address {
        self.image.get_range().end.next_multiple_of(CACHE_LINE_SIZE)
    }

    /// Appends `bytes`, and returns their address.
    pub fn append_literal(&mut self, bytes: &[u8]) -> Address {
        let address = self.get_append_address();
        self.image.bytes.resize((address - self.image.start) as usize, HLT);
        self.image.bytes.extend_from_slice(bytes);
        address
    }

    /// Appends a routine that only returns, and returns its address.
    pub fn emit_return(&mut self) -> Address {
        self.emitted_pcs.push(self.get_append_address());
        self.append_literal(&[RET])
    }

    /// Appends a jump that reaches any `target`, and returns its address.
    pub fn emit_far_jump(&mut self, target: Address) -> Address {
        self.emitted_pcs.push(self.get_append_address());
        self.append_literal(&[&JUMP_TO_NEXT_WORD[..], &target.to_le_bytes()].concat())
    }

    /// Appends code that jumps to `hit` if the receiver is not null and passes `check`, and
    /// otherwise to `miss`. Returns its address.
    pub fn emit_dispatch(
        &mut self,
        check: KlassCheck,
        hit: Address,
        miss: Address,
    ) -> Result<Address, IcedError> {
        let receiver = Register::RAX + check.receiver as u32;
        let header = MemoryOperand::with_base_displ(receiver, check.offset);
        let (mut encoder, mut pc) = (Encoder::new(64), self.get_append_address());
        for instruction in [
            iced::Instruction::with2(Code::Test_rm64_r64, receiver, receiver)?,
            iced::Instruction::with_branch(Code::Je_rel32_64, miss)?,
            iced::Instruction::with2(Code::Mov_r32_rm32, Register::R10D, header)?,
            iced::Instruction::with2(Code::Shr_rm32_imm8, Register::R10D, check.shift)?,
            iced::Instruction::with2(Code::Cmp_rm32_imm32, Register::R10D, check.klass)?,
            iced::Instruction::with_branch(Code::Je_rel32_64, hit)?,
            iced::Instruction::with_branch(Code::Jmp_rel32_64, miss)?,
        ] {
            self.emitted_pcs.push(pc);
            pc += encoder.encode(&instruction, pc)? as u64;
        }
        Ok(self.append_literal(&encoder.take_buffer()))
    }
}
