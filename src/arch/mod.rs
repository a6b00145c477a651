//! Everything that depends on the instruction set.
//!
//! Readers and analyses reach an architecture through [`InstructionSet`]. The other exports are for
//! what only x86-64 supports: execution, capture, object files, disassembled text, and the [`idioms`]
//! that have no counterpart on AArch64.

pub mod aarch64;
mod instruction_set;
mod listing;
pub mod x86_64;

pub use instruction_set::{Coloring, InstructionSet};
pub use listing::{ListingFormatter, Syntax, TokenKind};
pub use x86_64::find_unsupported_extension;
pub use x86_64::{Prologue, assembler, batch_loop, live_code, repair_not_entrant_entry};
pub use x86_64::{compute_instruction_cost, format_for_assembler};
pub use x86_64::{decode_code, decode_instruction, idioms, match_patch_stub, operands, patch};

use crate::ir::Code;
use crate::model::{Abi, Architecture, Method};

pub fn get_instruction_set(abi: Abi) -> &'static dyn InstructionSet {
    match abi.get_architecture() {
        Architecture::X86_64 => &x86_64::X86_64,
        Architecture::AArch64 => &aarch64::AArch64,
    }
}

impl Method {
    pub(crate) fn get_instruction_set(&self) -> &'static dyn InstructionSet {
        get_instruction_set(self.abi)
    }
}

/// Decodes and lifts all of the code of `method`.
pub fn decode_method(method: &Method) -> Code {
    method.get_instruction_set().decode_code(&method.code)
}
