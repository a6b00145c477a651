//! The x86-64 parts of ELF and of LLVM's stack maps: relocation types and register numbers.

use crate::model::{Gpr, Location};
use goblin::elf::reloc::*;

/// The `e_machine` value of a supported file.
pub const MACHINE: u16 = goblin::elf::header::EM_X86_64;
/// The bytes that a call pushes. A stack map's frame size excludes them.
pub const RETURN_ADDRESS_SIZE: u32 = 8;
/// `ccc`, `fastcc` and `x86_64_sysvcc`, which have the same argument and callee-saved registers.
pub const SYSTEM_V_CONVENTIONS: [i32; 3] = [0, 8, 78];

#[rustfmt::skip]
const DWARF_REGISTERS: [Gpr; 16] = {
    use Gpr::*;
    [Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15]
};

/// How a relocation's value is computed, in the psABI's notation: `S` is the symbol, `A` the addend,
/// `P` the relocated address, `GOT` the global offset table, and `G` the symbol's offset in it.
pub enum RelocationFormula {
    Zero,
    /// `S + A`.
    Absolute,
    /// `S + A - P`.
    PcRelative,
    /// `S + A - GOT`.
    GotRelative,
    /// `GOT + A - P`.
    GotPcRelative,
    /// `G + A`.
    SlotGotRelative,
    /// `GOT + G + A - P`.
    SlotPcRelative,
    /// `S`, written to the symbol's slot in a linked file's table.
    GotEntry,
}

/// Returns the formula and the size in bytes of `relocation_type`, if it is supported.
pub fn classify_relocation(relocation_type: u32) -> Option<(RelocationFormula, usize)> {
    use RelocationFormula::*;
    Some(match relocation_type {
        R_X86_64_NONE => (Zero, 0),
        R_X86_64_64 | R_X86_64_RELATIVE => (Absolute, 8),
        R_X86_64_32 | R_X86_64_32S => (Absolute, 4),
        R_X86_64_PC32 | R_X86_64_PLT32 => (PcRelative, 4),
        R_X86_64_PC64 => (PcRelative, 8),
        R_X86_64_GOTOFF64 | R_X86_64_PLTOFF64 => (GotRelative, 8),
        R_X86_64_GOTPC32 => (GotPcRelative, 4),
        R_X86_64_GOTPC64 => (GotPcRelative, 8),
        R_X86_64_GOT64 => (SlotGotRelative, 8),
        R_X86_64_GOTPCREL | R_X86_64_GOTPCRELX | R_X86_64_REX_GOTPCRELX => (SlotPcRelative, 4),
        R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT => (GotEntry, 8),
        // A thread-local variable is accessed through `fs` or a call. Execution stops at either, so
        // the value is irrelevant.
        R_X86_64_GOTTPOFF | R_X86_64_TLSGD | R_X86_64_TLSLD => (PcRelative, 4),
        R_X86_64_TPOFF32 | R_X86_64_DTPOFF32 => (Zero, 4),
        _ => return None,
    })
}

pub fn convert_dwarf_register(number: u16) -> Result<Location, String> {
    match number {
        0..=15 => Ok(Location::Gpr(DWARF_REGISTERS[usize::from(number)])),
        17..=32 => Ok(Location::Xmm(number as u8 - 17)),
        67..=82 => Ok(Location::Xmm(number as u8 - 67 + 16)),
        _ => Err(format!("uses the unknown DWARF register {number}")),
    }
}
