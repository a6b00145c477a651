//! The calling conventions of x86-64.

use super::Convention;
use crate::model::{Architecture, Gpr::*};

pub(super) const SYSTEM_V: Convention = Convention {
    architecture: Architecture::X86_64,
    integer_registers: &[Rdi, Rsi, Rdx, Rcx, R8, R9],
    float_register_count: 8,
    is_positional: false,
    shadow_space: 0,
    callee_saved: &[Rbx, Rbp, R12, R13, R14, R15],
    callee_saved_vectors: 0,
};

pub(super) const WINDOWS: Convention = Convention {
    integer_registers: &[Rcx, Rdx, R8, R9],
    float_register_count: 4,
    is_positional: true,
    shadow_space: 32,
    callee_saved: &[Rbx, Rbp, Rsi, Rdi, R12, R13, R14, R15],
    ..SYSTEM_V
};

// `r12` also survives a Java call, but only while it is the heap base.
pub(super) const JAVA_UNIX: Convention = Convention {
    integer_registers: &[Rsi, Rdx, Rcx, R8, R9, Rdi],
    callee_saved: &[Rbp, R15],
    ..SYSTEM_V
};

pub(super) const JAVA_WINDOWS: Convention =
    Convention { integer_registers: &[Rdx, R8, R9, Rdi, Rsi, Rcx], ..JAVA_UNIX };
