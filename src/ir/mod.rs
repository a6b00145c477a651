//! The intermediate representation of machine code. `arch` lifts each instruction into it once, and
//! every analysis reads it instead of the instruction set.

mod code;
mod instruction;
mod micro_op;

pub use code::*;
pub use instruction::*;
pub use micro_op::*;
