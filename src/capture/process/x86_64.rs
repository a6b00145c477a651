//! The ELF machine and the registers of a traced x86-64 process.

use super::sys::to_pid;
use crate::model::{Address, Gpr, Location};
use nix::{sys::ptrace, unistd::Pid};

pub const ELF_MACHINE: u16 = goblin::elf::header::EM_X86_64;

/// The first two arguments of the C function at `entry`, if `thread` is stopped there.
pub fn read_arguments(thread: Pid, entry: Address) -> Option<[u64; 2]> {
    let registers = ptrace::getregs(thread).ok()?;
    (registers.rip == entry).then_some([registers.rdi, registers.rsi])
}

/// The pc of the stopped `thread`.
pub fn read_pc(thread: Pid) -> Option<Address> {
    ptrace::getregs(thread).ok().map(|registers| registers.rip)
}

/// The registers of a stopped thread.
pub struct Registers {
    thread: Pid,
    general: libc::user_regs_struct,
}

impl Registers {
    pub fn read(thread: u32) -> Option<Registers> {
        let thread = to_pid(thread);
        Some(Registers { thread, general: ptrace::getregs(thread).ok()? })
    }

    pub fn get_pc(&self) -> Address {
        self.general.rip
    }

    #[rustfmt::skip]
    pub fn get_gpr(&self, register: Gpr) -> u64 {
        let libc::user_regs_struct { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, .. } = self.general;
        [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15][register as usize]
    }

    /// The low 64 bits of the register at `location`. `None` for a stack slot.
    pub fn read_register(&self, location: Location) -> Option<u64> {
        match location {
            Location::Gpr(register) => Some(self.get_gpr(register)),
            Location::Xmm(number) => {
                let state = ptrace::getregset::<ptrace::regset::NT_PRFPREG>(self.thread).ok()?;
                let &[low, high, ..] =
                    state.xmm_space.as_chunks::<4>().0.get(usize::from(number))?;
                Some(u64::from(high) << 32 | u64::from(low))
            }
            Location::Simd(_) | Location::Stack(_) => None,
        }
    }
}
