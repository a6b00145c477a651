//! Evaluates the operands of an instruction that is about to execute.

use super::decode::decode_machine_instruction;
use super::registers::get_gpr;
use crate::model::{Address, Gpr, Segment};
use iced_x86::{InstructionInfoFactory, OpAccess};
use smallvec::SmallVec;

pub const MAX_INSTRUCTION_LENGTH: u64 = 15;
/// A repeat count is clamped to this, which exceeds any string instruction on guarded memory.
const MAX_REPEAT_COUNT: u64 = 1 << 20;

/// One explicit or implicit memory operand.
#[derive(Clone, Copy)]
pub struct MemoryAccess {
    pub address: Address,
    pub size: u64,
    pub reads: bool,
    pub writes: bool,
}

/// The accesses of the instruction at `pc`, except those of a gather or scatter.
pub fn list_memory_accesses(
    code: &Segment,
    pc: Address,
    read_gpr: impl Fn(Gpr) -> u64,
) -> SmallVec<MemoryAccess, 2> {
    let instruction = decode_machine_instruction(code, pc);
    let is_repeated = instruction.is_string_instruction()
        && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
    let count = if is_repeated { read_gpr(Gpr::Rcx).min(MAX_REPEAT_COUNT) } else { 1 };
    let mut factory = InstructionInfoFactory::new();
    let operands = factory.info(&instruction).used_memory().iter();
    let accesses = operands.filter(|used| !used.index().is_vector_register()).filter_map(|used| {
        Some(MemoryAccess {
            address: used.virtual_address(0, |register, _, _| {
                Some(get_gpr(register).map_or(0, &read_gpr))
            })?,
            size: count * used.memory_size().size().max(instruction.memory_size().size()) as u64,
            reads: !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite),
            writes: !matches!(used.access(), OpAccess::Read | OpAccess::CondRead),
        })
    });
    accesses.collect()
}

/// Whether a mask selects the bytes of its memory operand that the instruction at `pc` accesses.
pub fn is_masked_access(code: &Segment, pc: Address) -> bool {
    use iced_x86::Mnemonic::{Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    let instruction = decode_machine_instruction(code, pc);
    instruction.has_op_mask()
        || matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq)
}

/// A vector or mask register, at the width that an instruction names.
#[derive(Clone, Copy)]
pub struct VectorOperand(iced_x86::Register);

impl VectorOperand {
    /// The first operand of the instruction at `pc`, if it is such a register.
    pub fn find_destination(code: &Segment, pc: Address) -> Option<VectorOperand> {
        let register = decode_machine_instruction(code, pc).op0_register();
        (register.is_vector_register() || register.is_k()).then_some(VectorOperand(register))
    }

    pub fn is_mask(self) -> bool {
        self.0.is_k()
    }

    pub fn get_number(self) -> u8 {
        self.0.number() as u8
    }

    /// The width in bytes.
    pub fn get_size(self) -> usize {
        self.0.size()
    }

    pub fn get_name(self) -> String {
        format!("{:?}", self.0).to_lowercase()
    }
}
