//! The properties of an instruction that benchmarks count.

use super::decode::decode_machine_instruction;
use crate::model::{Address, Segment};
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess};

/// The cost of one execution of an instruction.
pub struct InstructionCost {
    /// The memory operands that it reads, implicit ones included.
    pub load_count: u64,
    /// The memory operands that it writes, implicit ones included.
    pub store_count: u64,
    /// Its width in bits, if it operates on several lanes.
    pub vector_width: Option<u32>,
}

pub fn compute_instruction_cost(code: &Segment, pc: Address) -> InstructionCost {
    let instruction = decode_machine_instruction(code, pc);
    let vector_width = get_vector_width(&instruction);
    let mut cost = InstructionCost { load_count: 0, store_count: 0, vector_width };
    for operand in InstructionInfoFactory::new().info(&instruction).used_memory() {
        let access = operand.access();
        cost.load_count += u64::from(!matches!(access, OpAccess::Write | OpAccess::CondWrite));
        cost.store_count += u64::from(!matches!(access, OpAccess::Read | OpAccess::CondRead));
    }
    cost
}

fn get_vector_width(instruction: &Instruction) -> Option<u32> {
    let registers = (0..instruction.op_count()).map(|index| instruction.op_register(index));
    let vectors = registers.filter(|register| register.is_vector_register());
    let width = 8 * vectors.map(|register| register.size() as u32).max()?;
    let is_packed = instruction.memory_size().is_packed() && !is_scalar_idiom(instruction);
    (width > 128 || is_packed).then_some(width)
}

/// Whether scalar code uses this packed instruction to copy, clear or negate a number.
#[rustfmt::skip]
fn is_scalar_idiom(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Movaps | Movapd | Xorps | Xorpd | Andps | Andpd
            | Vmovaps | Vmovapd | Vxorps | Vxorpd | Vandps | Vandpd
    )
}
