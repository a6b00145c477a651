//! One machine instruction: its micro-operations, and where control goes after them.

use super::{Condition, Immediate, MemoryOperand, MicroOp, Opcode, Operand, Register};
use crate::model::{Address, Gpr};
use smallvec::SmallVec;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub pc: Address,
    /// The encoded size in bytes.
    pub length: u8,
    pub flow: ControlFlow,
    /// In execution order. Padding, hints and direct jumps have none, and most others have one.
    pub ops: SmallVec<MicroOp, 1>,
    pub reads_flags: bool,
    pub writes_flags: bool,
    /// Whether its memory accesses are one atomic operation.
    pub is_atomic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlFlow {
    /// To the next instruction.
    Next,
    /// To `target` if `condition` holds, and otherwise to the next instruction.
    Branch {
        condition: Condition,
        target: Address,
    },
    Jump(Target),
    Call(Target),
    Return,
    /// Nowhere: the instruction raises a signal. Compilers also pad with these.
    Halt,
    /// The bytes are not an instruction.
    Invalid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Direct(Address),
    /// The source of the instruction's [`Opcode::Use`].
    Indirect,
}

impl Instruction {
    pub fn get_next_pc(&self) -> Address {
        self.pc.wrapping_add(self.length.into())
    }

    pub fn get_range(&self) -> Range<Address> {
        self.pc..self.get_next_pc()
    }

    /// The micro-op, if there is exactly one.
    pub fn get_single_op(&self) -> Option<&MicroOp> {
        if let [op] = &self.ops[..] { Some(op) } else { None }
    }

    /// The micro-op, if there is exactly one and it has `opcode`.
    pub fn match_op(&self, opcode: Opcode) -> Option<&MicroOp> {
        self.get_single_op().filter(|op| op.opcode == opcode)
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, ControlFlow::Call(_))
    }

    /// Whether it has no effect on the state that the IR models.
    pub fn is_nop(&self) -> bool {
        self.flow == ControlFlow::Next && self.ops.is_empty()
    }

    /// The target of a direct branch, jump or call.
    pub fn get_direct_target(&self) -> Option<Address> {
        match self.flow {
            ControlFlow::Branch { target, .. }
            | ControlFlow::Jump(Target::Direct(target))
            | ControlFlow::Call(Target::Direct(target)) => Some(target),
            _ => None,
        }
    }

    /// The condition, if this is a conditional branch.
    pub fn get_branch_condition(&self) -> Option<Condition> {
        if let ControlFlow::Branch { condition, .. } = self.flow { Some(condition) } else { None }
    }

    /// The register and the value, if this moves a constant to a general-purpose register.
    pub fn match_constant_load(&self) -> Option<(Gpr, u64)> {
        let op = self.match_op(Opcode::Move)?;
        Some((op.destination.as_gpr()?, op.sources[0].as_constant()?))
    }

    /// The register and the value of a 64-bit constant, the form of a relocated pointer.
    pub fn match_pointer_load(&self) -> Option<(Gpr, u64)> {
        self.match_constant_load()
            .filter(|_| self.get_encoded_immediate().is_some_and(|it| it.size == 8))
    }

    /// The address that it materializes, as an immediate or relative to the pc.
    pub fn get_loaded_address(&self) -> Option<Address> {
        let op = self.get_single_op()?;
        match op.opcode {
            Opcode::Move => op.sources[0].as_constant(),
            Opcode::Address => op.sources[0].as_memory()?.get_relative_address(),
            _ => None,
        }
    }

    /// Whether it materializes its own pc, as C1's `athrow`, deoptimization handlers and native
    /// wrappers do.
    pub fn loads_own_address(&self) -> bool {
        self.get_loaded_address() == Some(self.pc)
    }

    /// Whether compilers fill the gaps between blocks with it.
    pub fn is_padding(&self) -> bool {
        self.is_nop() || self.flow == ControlFlow::Halt
    }

    /// The first memory operand.
    pub fn get_memory_operand(&self) -> Option<MemoryOperand> {
        self.ops.iter().find_map(MicroOp::get_memory_operand)
    }

    /// The first immediate operand.
    pub fn get_immediate(&self) -> Option<Immediate> {
        self.ops.iter().flat_map(|op| op.sources).find_map(Operand::as_immediate)
    }

    /// The first immediate operand that the opcode does not imply.
    pub fn get_encoded_immediate(&self) -> Option<Immediate> {
        self.get_immediate().filter(|immediate| immediate.size > 0)
    }

    /// Whether a micro-op reads `register`, as a source or in an address. The stack pointer that a
    /// push, pop, call or return uses implicitly does not count.
    pub fn reads_register(&self, register: Register) -> bool {
        self.ops.iter().flat_map(MicroOp::iter_read_registers).any(|read| read == register)
    }

    /// Whether `register` is the destination of a micro-op.
    pub fn writes_register(&self, register: Register) -> bool {
        self.ops.iter().any(|op| op.destination == Operand::Register(register))
    }
}
