//! The registers of x86-64, as GDB and DWARF number them.

use crate::engine::Cpu;
use crate::model::{Gpr, Gpr::*, Location};
use crate::replay::StateEdit;
use gdbstub_arch::x86::reg::X86_64CoreRegs;

pub use gdbstub_arch::x86::X86_64_SSE as Architecture;
pub use object::elf::EM_X86_64 as ELF_MACHINE;

pub const DWARF_STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub const DWARF_FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
pub const DWARF_RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;

const GDB_ORDER: [Gpr; 16] =
    [Rax, Rbx, Rcx, Rdx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15];

pub fn read_registers(cpu: &dyn Cpu) -> X86_64CoreRegs {
    let read_xmm = |number: usize| {
        let [low, high, ..] = cpu.get_vector(number as u8);
        u128::from(high) << 64 | u128::from(low)
    };
    X86_64CoreRegs {
        regs: GDB_ORDER.map(|register| cpu.get_gpr(register)),
        eflags: cpu.get_flags() as u32,
        rip: cpu.get_pc(),
        xmm: std::array::from_fn(read_xmm),
        ..X86_64CoreRegs::default()
    }
}

/// The edits that give `cpu` the values in `registers`. `None` if one has no effect on a replay.
pub fn list_register_edits(cpu: &dyn Cpu, registers: &X86_64CoreRegs) -> Option<Vec<StateEdit>> {
    let (old, &X86_64CoreRegs { regs, eflags, rip, xmm, .. }) = (read_registers(cpu), registers);
    (X86_64CoreRegs { regs, eflags, rip, xmm, ..X86_64CoreRegs::default() } == *registers)
        .then_some(())?;
    let integers = (0..regs.len()).filter(|&index| regs[index] != old.regs[index]);
    let integers = integers.map(|index| (Location::Gpr(GDB_ORDER[index]), regs[index].into()));
    let vectors = (0..xmm.len()).filter(|&index| xmm[index] != old.xmm[index]);
    let vectors = vectors.map(|index| (Location::Xmm(index as u8), xmm[index]));
    let edits =
        integers.chain(vectors).map(|(location, value)| StateEdit::Register(location, value));
    let edits = edits.chain((rip != old.rip).then_some(StateEdit::Pc(rip)));
    Some(edits.chain((eflags != old.eflags).then_some(StateEdit::Flags(eflags.into()))).collect())
}
