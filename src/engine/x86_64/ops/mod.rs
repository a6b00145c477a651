//! Instructions executed in Rust: all that Unicorn lacks or gets wrong, and their common neighbours.
//!
//! An instruction is decoded once into an [`Op`], which holds the function that executes it. Only
//! portable Rust is used, so the host needs no particular extension.
//!
//! An instruction that traps has changed nothing, but for the ones that the processor too leaves
//! half done: repeated string instructions, gathers and scatters. Flags that the manual leaves
//! undefined may differ from any real processor's, and the exception flags of MXCSR and of the x87
//! status word are never set.

#[macro_use]
mod operand;
mod bits;
mod integer;
mod mul_div;
mod strings;
mod vector;
mod x87;

pub use integer::store_and_sum_increase;
pub use operand::Op;
pub use vector::iterate_set_bits;

use super::machine::Machine;
use iced_x86::Instruction;

/// Why the next instruction is not the one to execute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    /// It has completed, and set the pc. After all the others it has not completed.
    Branched,
    DivideError,
    /// See [`Machine::memory_fault`].
    Memory,
    Halt,
    OutOfBudget,
    Unsupported,
    /// Only Unicorn can execute it.
    NeedsUnicorn,
}

pub type OpResult<T = ()> = Result<T, Trap>;

/// Executes an instruction. None reads the pc, and only a taken branch sets it.
pub type Handler = fn(&mut Machine, &Op) -> OpResult;

/// The instruction as Rust executes it, if Rust can.
pub fn decode(instruction: &Instruction) -> Option<Op> {
    if let Some(op) = x87::decode(instruction) {
        return Some(op);
    }
    let mut op = Op::with_operands(instruction)?;
    op.run = integer::find_handler(instruction, &op)
        .or_else(|| bits::find_handler(instruction, &op))
        .or_else(|| mul_div::find_handler(instruction, &op))
        .or_else(|| strings::find_handler(instruction))
        .or_else(|| vector::find_handler(instruction, &mut op))?;
    Some(op)
}
