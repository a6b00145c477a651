//! The registers of AArch64 and their roles.

use super::{Gpr, Gpr::*, Location, RegisterRoles};

/// HotSpot names most registers by their role in its interpreter.
#[rustfmt::skip]
pub(super) const GPR_NAMES: [&str; 32] = [
    "c_rarg0", "c_rarg1", "c_rarg2", "c_rarg3", "c_rarg4", "c_rarg5", "c_rarg6", "c_rarg7",
    "rscratch1", "rscratch2", "r10", "r11", "r12", "r13", "r14", "r15",
    "r16", "r17", "r18_tls", "r19", "resp", "rdispatch", "rbcp", "r23",
    "rlocals", "r25", "rcpool", "rheapbase", "rthread", "rfp", "lr", "sp",
];

/// The names that only older releases print.
const FORMER_NAMES: [(&str, Gpr); 2] = [("r18", X18), ("rmonitors", X25)];

pub(super) fn parse_gpr(name: &str) -> Option<Gpr> {
    let names = GPR_NAMES.into_iter().zip(REGISTERS.gprs.iter().copied());
    names.chain(FORMER_NAMES).find(|row| row.0 == name).map(|row| row.1)
}

#[rustfmt::skip]
pub(super) const REGISTERS: RegisterRoles = RegisterRoles {
    stack_pointer: Sp,
    frame_pointer: X29,
    thread: X28,
    heap_base: X27,
    result: X0,
    second_result: X1,
    float_result: Location::Simd(0),
    exception: X0,
    exception_pc: X3,
    scratch: X8,
    super_klass: X0,
    result_klass: X19,
    inline_cache: X9,
    reserves_zero_heap_base: false,
    pushed_return_address_size: 0,
    gprs: &[
        X0, X1, X2, X3, X4, X5, X6, X7, X8, X9, R10, R11, R12, R13, R14, R15,
        X16, X17, X18, X19, X20, X21, X22, X23, X24, X25, X26, X27, X28, X29, X30, Sp,
    ],
    get_vector: Location::Simd,
};
