//! Determines whether the heap base register is reserved. HotSpot reserves it under compressed
//! oops, and otherwise allocates it like any other register.

use crate::ir::{Code, Instruction, Opcode, Operand, Register};
use crate::model::{Compiler, Method, RegisterRoles};

/// What a method's code shows about the heap base register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapBaseUse {
    /// No instruction writes it, so every read of it reads the heap base.
    Reserved,
    /// It is only saved, restored or loaded with constants. Debug builds and JDK 8 and 11 do that to
    /// the heap base, but the register allocator may too.
    Undetermined,
    /// The register allocator assigned it, which implies uncompressed oops if a zero base is reserved.
    Allocated,
}

impl HeapBaseUse {
    pub fn classify(method: &Method, code: &Code) -> HeapBaseUse {
        let registers = method.get_registers();
        let is_write = |it: &&Instruction| it.writes_register(Register::Gpr(registers.heap_base));
        let mut writes = code.instructions.iter().filter(is_write).peekable();
        let is_jit_code = matches!(method.header.compiler, Compiler::C1 | Compiler::C2);
        match writes.peek().copied() {
            None => HeapBaseUse::Reserved,
            Some(_) if is_jit_code && writes.any(|it| moves_program_value(it, registers)) => {
                HeapBaseUse::Allocated
            }
            Some(_) => HeapBaseUse::Undetermined,
        }
    }
}

/// Whether `instruction` moves a value that is neither a constant nor a saved register.
fn moves_program_value(instruction: &Instruction, registers: &RegisterRoles) -> bool {
    instruction.get_single_op().is_some_and(|op| {
        matches!(op.opcode, Opcode::Move | Opcode::Address | Opcode::SignExtend(4))
            && match op.sources[0] {
                Operand::Memory(memory) => {
                    memory.base != Some(registers.stack_pointer)
                        && memory.get_relative_address().is_none()
                }
                source => source.as_gpr().is_some(),
            }
    })
}
