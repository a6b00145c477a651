//! Instruction forms, and the kinds of operand that they accept.

use iced_x86::{Code, OpCodeOperandKind, OpKind, Register};

/// One opcode that a mnemonic can denote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    pub code: Code,
    /// The immediate operand, if the mnemonic implies it, as in `cmpltps`.
    pub implied: Option<u8>,
}

/// The kind of one operand of a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandSlot {
    Register,
    Memory,
    RegisterOrMemory,
    /// An immediate of this kind, extended to this many bits.
    Immediate(OpKind, u32),
    Branch,
    /// A shift count of one, which a disassembler may omit.
    One,
    /// A fixed register, which a disassembler may omit from string and x87 instructions.
    Fixed(Register),
    /// A string instruction's memory operand, which a disassembler may omit.
    StringOperand(OpKind),
    /// An operand that no 64-bit compiler emits.
    Unsupported,
}

pub fn classify_operand(kind: OpCodeOperandKind) -> OperandSlot {
    use OpCodeOperandKind::*;
    match kind {
        imm8 | imm4_m2z => OperandSlot::Immediate(OpKind::Immediate8, 8),
        imm8sex16 => OperandSlot::Immediate(OpKind::Immediate8to16, 16),
        imm8sex32 => OperandSlot::Immediate(OpKind::Immediate8to32, 32),
        imm8sex64 => OperandSlot::Immediate(OpKind::Immediate8to64, 64),
        imm16 => OperandSlot::Immediate(OpKind::Immediate16, 16),
        imm32 => OperandSlot::Immediate(OpKind::Immediate32, 32),
        imm32sex64 => OperandSlot::Immediate(OpKind::Immediate32to64, 64),
        imm64 => OperandSlot::Immediate(OpKind::Immediate64, 64),
        imm8_const_1 => OperandSlot::One,
        br64_1 | br64_4 | xbegin_4 => OperandSlot::Branch,
        al => OperandSlot::Fixed(Register::AL),
        ax => OperandSlot::Fixed(Register::AX),
        eax => OperandSlot::Fixed(Register::EAX),
        rax => OperandSlot::Fixed(Register::RAX),
        st0 => OperandSlot::Fixed(Register::ST0),
        seg_rSI => OperandSlot::StringOperand(OpKind::MemorySegRSI),
        es_rDI => OperandSlot::StringOperand(OpKind::MemoryESRDI),
        seg_rDI => OperandSlot::StringOperand(OpKind::MemorySegRDI),
        mem | mem_offs | sibmem | mem_vsib32x | mem_vsib64x | mem_vsib32y | mem_vsib64y
        | mem_vsib32z | mem_vsib64z => OperandSlot::Memory,
        r8_or_mem | r16_or_mem | r32_or_mem | r64_or_mem | mm_or_mem | xmm_or_mem | ymm_or_mem
        | zmm_or_mem | k_or_mem => OperandSlot::RegisterOrMemory,
        farbr2_2 | farbr4_2 | br16_1 | br32_1 | br16_2 | br32_4 | xbegin_2 | brdisp_2
        | brdisp_4 | seg_rBX_al => OperandSlot::Unsupported,
        _ => OperandSlot::Register,
    }
}
