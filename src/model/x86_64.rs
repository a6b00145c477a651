//! The registers of x86-64 and their roles.

use super::{Gpr, Location, RegisterRoles};

impl Gpr {
    /// Every register of x86-64, indexed by its encoding.
    #[rustfmt::skip]
    pub const ALL: [Gpr; 16] = {
        use Gpr::*;
        [Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15]
    };
}

pub(super) const GPR_NAMES: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

/// The register roles of x86-64, for the layers that support no other architecture.
pub const REGISTERS: RegisterRoles = RegisterRoles {
    stack_pointer: Gpr::Rsp,
    frame_pointer: Gpr::Rbp,
    thread: Gpr::R15,
    heap_base: Gpr::R12,
    result: Gpr::Rax,
    second_result: Gpr::Rdx,
    float_result: Location::Xmm(0),
    exception: Gpr::Rax,
    exception_pc: Gpr::Rdx,
    scratch: Gpr::R10,
    super_klass: Gpr::Rax,
    result_klass: Gpr::Rbx,
    inline_cache: Gpr::Rax,
    reserves_zero_heap_base: true,
    pushed_return_address_size: 8,
    gprs: &Gpr::ALL,
    get_vector: Location::Xmm,
};
