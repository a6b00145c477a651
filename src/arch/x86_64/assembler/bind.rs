//! Binds a statement's operands to one form of its mnemonic.
//!
//! Register classes are checked later, by iced's encoder.

use super::form::{Form, OperandSlot, classify_operand};
use super::syntax::{Memory, Operand, Statement, Syntax};
use iced_x86::{Code, CodeSize, Instruction, Mnemonic, OpCodeOperandKind, OpKind, Register};

/// A form with its operands bound, and the memory operand as it was parsed.
pub struct BoundForm {
    pub instruction: Instruction,
    pub memory: Option<Memory>,
}

/// Returns `None` if `operands` do not match the operand kinds of `form`.
pub fn bind_operands(
    form: Form,
    statement: &Statement,
    operands: &[Operand],
    syntax: Syntax,
) -> Option<BoundForm> {
    let mut bound =
        BoundForm { instruction: create_instruction(form.code, statement), memory: None };
    let implied = form.implied.map(|value| Operand::Immediate(value.into()));
    let mut operands = operands.iter().copied().chain(implied).peekable();
    for (index, &kind) in (0..).zip(form.code.op_code().op_kinds()) {
        let slot = classify_operand(kind);
        if operands
            .peek()
            .is_some_and(|&operand| bound.set_operand(index, slot, operand, syntax).is_some())
        {
            operands.next();
        } else {
            bound.set_omitted_operand(index, slot)?;
        }
    }
    // SSE's blends and SHA's rounds read `xmm0` without encoding it.
    let is_implicit = |extra: &Operand| {
        *extra == Operand::Register(Register::XMM0)
            && form.code.op_code().op_count() == 2
            && reads_xmm0(&bound.instruction)
    };
    operands.next_if(is_implicit);
    operands.next().is_none().then_some(bound)
}

fn reads_xmm0(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Pblendvb | Blendvps | Blendvpd | Sha256rnds2)
}

fn create_instruction(code: Code, statement: &Statement) -> Instruction {
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    instruction.set_code_size(CodeSize::Code64);
    instruction.set_op_mask(statement.mask);
    instruction.set_zeroing_masking(statement.zeroing);
    instruction.set_is_broadcast(statement.broadcast);
    instruction.set_rounding_control(statement.rounding);
    instruction.set_suppress_all_exceptions(statement.suppresses_exceptions);
    instruction
}

impl BoundForm {
    fn set_operand(
        &mut self,
        index: u32,
        slot: OperandSlot,
        operand: Operand,
        syntax: Syntax,
    ) -> Option<()> {
        let operand = match operand {
            Operand::Number(value) if slot != OperandSlot::Branch => match syntax {
                Syntax::Att => {
                    Operand::Memory(Memory { displacement: Some(value), ..Memory::default() })
                }
                Syntax::Intel => Operand::Immediate(value),
            },
            other => other,
        };
        match (slot, operand) {
            (
                OperandSlot::Register | OperandSlot::RegisterOrMemory,
                Operand::Register(register),
            ) => self.set_register(index, register),
            (OperandSlot::Fixed(fixed), Operand::Register(register)) if fixed == register => {
                self.set_register(index, register)
            }
            (OperandSlot::Memory | OperandSlot::RegisterOrMemory, Operand::Memory(memory)) => {
                self.set_memory(index, memory)
            }
            (OperandSlot::StringOperand(_), Operand::Memory(memory))
                if matches!(memory.base, Register::RSI | Register::RDI) =>
            {
                self.has_size(memory.size).then(|| self.set_omitted_operand(index, slot))?
            }
            (OperandSlot::Immediate(kind, bits), Operand::Immediate(value)) => {
                self.set_immediate(index, kind, bits, value)
            }
            (OperandSlot::One, Operand::Immediate(1)) => self.set_omitted_operand(index, slot),
            (OperandSlot::Branch, Operand::Number(target)) => {
                self.instruction.set_op_kind(index, OpKind::NearBranch64);
                self.instruction.set_near_branch64(target);
                Some(())
            }
            _ => None,
        }
    }

    fn set_omitted_operand(&mut self, index: u32, slot: OperandSlot) -> Option<()> {
        match slot {
            OperandSlot::One => self.set_immediate(index, OpKind::Immediate8, 8, 1),
            OperandSlot::Fixed(register)
                if register.is_st() || self.instruction.is_string_instruction() =>
            {
                self.set_register(index, register)
            }
            OperandSlot::StringOperand(kind) => self.instruction.try_set_op_kind(index, kind).ok(),
            _ => None,
        }
    }

    fn set_register(&mut self, index: u32, register: Register) -> Option<()> {
        self.instruction.set_op_kind(index, OpKind::Register);
        self.instruction.try_set_op_register(index, register).ok()
    }

    fn set_memory(&mut self, index: u32, memory: Memory) -> Option<()> {
        let scale = memory.scale.filter(|_| memory.index != Register::None).unwrap_or(1);
        // iced's encoder asserts that the two agree, and does not check.
        let mixes_widths = memory.index.is_gpr()
            && memory.base != Register::None
            && memory.base.size() != memory.index.size();
        if !self.has_size(memory.size) || ![1, 2, 4, 8].contains(&scale) || mixes_widths {
            return None;
        }
        let instruction = &mut self.instruction;
        instruction.set_op_kind(index, OpKind::Memory);
        instruction.set_memory_base(memory.base);
        instruction.set_memory_index(memory.index);
        instruction.set_memory_index_scale(scale);
        instruction.set_memory_displacement64(memory.displacement.unwrap_or(0));
        // Intel syntax marks an absolute address with `ds:`, which is no prefix.
        if memory.segment != Register::DS || memory.base != Register::None {
            instruction.set_segment_prefix(memory.segment);
        }
        self.memory = Some(memory);
        Some(())
    }

    /// Whether the `printed` operand size matches. Disassemblers disagree for `lea` and `prefetch`,
    /// which access no memory.
    fn has_size(&self, printed: Option<usize>) -> bool {
        let size = self.instruction.memory_size().size();
        let is_hint = self.instruction.op_count() == 1
            && size == 1
            && self.instruction.op_code().op0_kind() == OpCodeOperandKind::mem;
        printed.is_none_or(|printed| printed == size || size == 0 || is_hint)
    }

    /// Sets operand `index` to `value`, printed signed or unsigned, if the immediate can encode it.
    fn set_immediate(&mut self, index: u32, kind: OpKind, bits: u32, value: u64) -> Option<()> {
        let sign_extend = |bits: u32| ((value << (64 - bits)) as i64) >> (64 - bits);
        let signed = sign_extend(bits);
        let encoded_bits = match kind {
            OpKind::Immediate8to16 | OpKind::Immediate8to32 | OpKind::Immediate8to64 => 8,
            OpKind::Immediate32to64 => 32,
            _ => bits,
        };
        let fits = (signed as u64 == value || value >> (bits - 1) <= 1)
            && sign_extend(encoded_bits) == signed;
        let follows_immediate = index > 0 && self.instruction.try_immediate(index - 1).is_ok();
        self.instruction
            .set_op_kind(index, if follows_immediate { OpKind::Immediate8_2nd } else { kind });
        fits.then(|| self.instruction.try_set_immediate_i64(index, signed).ok())?
    }
}
