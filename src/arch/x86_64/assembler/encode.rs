//! Enumerates the encodings of one instruction that have a given length.
//!
//! If a line is missing, the previous instruction appears longer than it is. So a non-minimal
//! encoding is accepted only where HotSpot's assembler is known to emit one.

use super::bind::BoundForm;
use super::syntax::Statement;

use iced_x86::*;
use smallvec::SmallVec;

pub type Encoding = SmallVec<u8, 16>;

/// HotSpot's longest no-op, which disassemblers may print without its `66` prefixes.
const MAX_NOP_LENGTH: usize = 11;

/// Encodes instructions for one address and length.
pub struct FormEncoder<'a> {
    pub statement: &'a Statement<'a>,
    pub address: u64,
    pub length: usize,
    /// Whether to accept every encoding, for misaligned bytes that no assembler chose.
    pub is_exhaustive: bool,
    pub state: &'a mut EncoderState,
}

pub struct EncoderState {
    encoder: Encoder,
    formatter: IntelFormatter,
    texts: [String; 2],
}

impl Default for EncoderState {
    fn default() -> Self {
        let mut formatter = IntelFormatter::new();
        formatter.options_mut().set_show_branch_size(false);
        EncoderState { encoder: Encoder::new(64), formatter, texts: Default::default() }
    }
}

impl FormEncoder<'_> {
    /// Adds the encodings of `bound` that have the required length to `encodings`. Returns whether
    /// it has an encoding of any length.
    pub fn add_encodings(&mut self, bound: &BoundForm, encodings: &mut Vec<Encoding>) -> bool {
        let mut is_encodable = false;
        let is_vex = bound.instruction.encoding() == EncodingKind::VEX;
        for instruction in self.enumerate_address_forms(bound) {
            for use_vex3 in [false, true].into_iter().filter(|&long| !long || is_vex) {
                let Some(bytes) = self.encode(&instruction, use_vex3) else { continue };
                is_encodable = true;
                if self.is_exhaustive || !is_non_minimal(&instruction) {
                    let bytes = self
                        .add_padding_prefixes(bytes, &instruction)
                        .filter(|bytes| self.round_trips(bytes, &instruction));
                    encodings.extend(bytes.filter(|bytes| !encodings.contains(bytes)));
                }
            }
        }
        is_encodable
    }

    /// Returns the instruction with each encoding of its memory operand.
    fn enumerate_address_forms(&self, bound: &BoundForm) -> SmallVec<Instruction, 3> {
        let Some(memory) = bound.memory else { return SmallVec::from([bound.instruction]) };
        let displacement = memory.displacement.unwrap_or(0);
        let with_address = |base, displacement, size| {
            let mut instruction = bound.instruction;
            instruction.set_memory_base(base);
            instruction.set_memory_displacement64(displacement);
            instruction.set_memory_displ_size(size);
            instruction
        };
        let relative = self.address.wrapping_add(self.length as u64).wrapping_add(displacement);
        // To iced, a size of one means "if it fits" and eight means 32 bits.
        let with_size = |size| with_address(memory.base, displacement, size);
        let allows_any_size = self.is_exhaustive || bound.instruction.mnemonic() == Mnemonic::Nop;
        match (memory.base, memory.index, memory.displacement) {
            (Register::RIP, ..) => SmallVec::from([with_address(Register::RIP, relative, 8)]),
            // Some disassemblers print a pc-relative operand as its target.
            (Register::None, Register::None, _) => {
                SmallVec::from([with_size(8), with_address(Register::RIP, displacement, 8)])
            }
            (Register::None, ..) => SmallVec::from([with_size(8)]),
            (_, _, None) if allows_any_size => {
                SmallVec::from([with_size(0), with_size(1), with_size(8)])
            }
            (_, _, Some(_)) if allows_any_size => SmallVec::from([with_size(1), with_size(8)]),
            // C1 reserves 32 bits for the offset of an unresolved field.
            (_, _, None) => SmallVec::from([with_size(0), with_size(8)]),
            (_, _, Some(0)) => SmallVec::from([with_size(1), with_size(8)]),
            (_, _, Some(_)) => SmallVec::from([with_size(1)]),
        }
    }

    fn encode(&mut self, instruction: &Instruction, use_vex3: bool) -> Option<Encoding> {
        let (encoder, statement) = (&mut self.state.encoder, self.statement);
        encoder.set_prevent_vex2(use_vex3);
        let mut encode_at = |address| {
            let result = encoder.encode(instruction, address);
            let mut buffer = encoder.take_buffer();
            let bytes = result.ok().map(|_| Encoding::from(&buffer[..]));
            buffer.clear();
            encoder.set_buffer(buffer);
            bytes
        };
        let mut bytes = encode_at(self.address)?;
        // Prefixes move the end of the instruction, from which relative operands count.
        if let Some(added @ 1..) = self.length.checked_sub(bytes.len()) {
            bytes = encode_at(self.address.wrapping_add(added as u64)).unwrap_or(bytes);
        }
        if let Some(rex) = statement.rex {
            set_rex(&mut bytes, rex);
        }
        bytes.splice(0..0, statement.prefixes.iter().copied());
        Some(bytes)
    }

    /// Adds the redundant prefixes that HotSpot emits and some disassemblers omit.
    fn add_padding_prefixes(
        &self,
        mut bytes: Encoding,
        instruction: &Instruction,
    ) -> Option<Encoding> {
        let padding_length = self.length.checked_sub(bytes.len())?;
        let is_nop = instruction.mnemonic() == Mnemonic::Nop
            || bytes.ends_with(&[0x66, 0x90]) && instruction.mnemonic() == Mnemonic::Xchg;
        if is_nop
            && self.statement.prefixes.is_empty()
            && padding_length <= 3
            && self.length <= MAX_NOP_LENGTH
            && (bytes.contains(&0x66) || bytes[..] == [0x90])
        {
            bytes.splice(0..0, std::iter::repeat_n(0x66, padding_length));
        } else if padding_length == 1 && has_redundant_rex(instruction) {
            set_rex(&mut bytes, 0x48);
        }
        (bytes.len() == self.length).then_some(bytes)
    }

    /// Whether `bytes` decodes to an instruction that formats like `expected`.
    fn round_trips(&mut self, bytes: &[u8], expected: &Instruction) -> bool {
        let decoded = Decoder::with_ip(64, bytes, self.address, DecoderOptions::NONE).decode();
        // `fstcw` is one name for two instructions, `wait` and `fnstcw`.
        if expected.op_code().fwait() {
            return decoded.mnemonic() == Mnemonic::Wait;
        }
        let EncoderState { formatter, texts, .. } = &mut *self.state;
        for (instruction, text) in [&decoded, expected].into_iter().zip(texts.iter_mut()) {
            text.clear();
            formatter.format_mnemonic_options(
                instruction,
                text,
                FormatMnemonicOptions::NO_PREFIXES,
            );
            formatter.format_all_operands(instruction, text);
        }
        let are_nops =
            [&decoded, expected].iter().all(|instruction| instruction.mnemonic() == Mnemonic::Nop);
        decoded.len() == bytes.len() && !decoded.is_invalid() && (texts[0] == texts[1] || are_nops)
    }
}

/// Returns `bytes` and the encodings that differ from it only in bits that the processor ignores.
pub fn enumerate_equivalent_encodings(bytes: &Encoding) -> Vec<Encoding> {
    /// A prefix, two bytes of opcode, ModRM and SIB.
    const MAX_OPCODE_LENGTH: usize = 5;
    let decode = |bytes: &[u8]| {
        let mut instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
        if instruction.memory_index() == Register::None {
            instruction.set_memory_index_scale(1);
        }
        if !matches!(instruction.segment_prefix(), Register::FS | Register::GS) {
            instruction.set_segment_prefix(Register::None);
        }
        let mnemonic = Some(instruction.mnemonic()).filter(|&it| it != Mnemonic::Sal);
        let semantics = (mnemonic.unwrap_or(Mnemonic::Shl), instruction.memory_size());
        instruction.set_code(Code::INVALID);
        (instruction.len(), semantics, instruction)
    };
    let expected = decode(bytes);
    let replace_byte = |index: usize, value| {
        let mut other = bytes.clone();
        other[index] = value;
        other
    };
    let positions = 0..bytes.len().min(MAX_OPCODE_LENGTH);
    let variants =
        positions.flat_map(|index| (0..=u8::MAX).map(move |value| replace_byte(index, value)));
    variants.filter(|other| decode(other) == expected).collect()
}

/// Whether HotSpot emits `instruction` with a redundant REX.W prefix.
fn has_redundant_rex(instruction: &Instruction) -> bool {
    instruction.is_string_instruction()
        || matches!(instruction.code(), Code::Push_rm64 | Code::Pop_rm64)
}

/// Replaces the REX prefix, or inserts one before the opcode.
fn set_rex(bytes: &mut Encoding, rex: u8) {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let index = bytes.iter().take_while(is_prefix).count();
    match bytes.get_mut(index) {
        Some(old @ 0x40..=0x4f) => *old |= rex,
        _ => bytes.insert(index, rex),
    }
}

/// Whether `instruction` has a shorter form that HotSpot would use.
fn is_non_minimal(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.code() {
        Code::Nop_rm64 => return true,
        Code::Push_rm64 | Code::Pop_rm64 | Code::Mov_rm32_imm32 => {
            return instruction.op0_kind() == OpKind::Register;
        }
        _ => {}
    }
    let is_wide = instruction
        .op_kinds()
        .any(|kind| matches!(kind, OpKind::Immediate32 | OpKind::Immediate32to64));
    let is_small = (0..instruction.op_count())
        .find_map(|index| instruction.try_immediate(index).ok())
        .is_some_and(|value| i8::try_from(value as i32).is_ok());
    let has_short_form = matches!(
        instruction.mnemonic(),
        Add | Adc | Sub | Sbb | And | Or | Xor | Cmp | Imul | Push
    );
    // The frame allocation must be long enough to overwrite, and barriers are patched.
    let is_patchable = instruction.op0_register() == Register::RSP
        || instruction.op0_kind() == OpKind::Memory && matches!(instruction.mnemonic(), Cmp | Or);
    is_wide && is_small && has_short_form && !is_patchable
}
