//! How Linux saves the registers of an x86-64 thread, in a core file and in a signal frame.

use crate::model::{Address, Gpr, Gpr::*};
use std::collections::BTreeMap;

/// The size of the kernel's `ucontext`. In a signal frame, the `siginfo` follows it.
pub const SIGNAL_CONTEXT_SIZE: u64 = 304;
pub const DWARF_STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub const DWARF_FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
pub const DWARF_RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;

/// The registers of a stopped thread.
#[derive(Clone, Debug)]
pub struct CpuState {
    pub pc: Address,
    pub registers: BTreeMap<Gpr, u64>,
}

impl CpuState {
    /// Parses the `elf_prstatus` of an `NT_PRSTATUS` note.
    pub fn from_status_note(note: &[u8]) -> Option<CpuState> {
        let order = [R15, R14, R13, R12, Rbp, Rbx, R11, R10, R9, R8, Rax, Rcx, Rdx, Rsi, Rdi];
        let mut state = CpuState::from_words(note.get(112..)?, &order)?;
        state.registers.insert(Rsp, read_word(note.get(112..)?, 19)?);
        Some(state)
    }

    /// Parses a `ucontext`.
    pub fn from_signal_context(context: &[u8]) -> Option<CpuState> {
        let order = [R8, R9, R10, R11, R12, R13, R14, R15, Rdi, Rsi, Rbp, Rbx, Rdx, Rax, Rcx, Rsp];
        CpuState::from_words(context.get(40..)?, &order)
    }

    /// `words` starts with the registers in `order`. Both layouts have the pc in word 16.
    fn from_words(words: &[u8], order: &[Gpr]) -> Option<CpuState> {
        let read_register = |(index, &register)| Some((register, read_word(words, index)?));
        let registers = order.iter().enumerate().map(read_register).collect::<Option<_>>()?;
        Some(CpuState { pc: read_word(words, 16)?, registers })
    }
}

fn read_word(words: &[u8], index: usize) -> Option<u64> {
    words.as_chunks().0.get(index).map(|&word| u64::from_le_bytes(word))
}
