//! The calling conventions of AArch64.

use super::Convention;
use crate::model::{Architecture, Gpr::*};

/// macOS packs stack arguments, which no runtime call of compiled code has.
pub(super) const AAPCS64: Convention = Convention {
    architecture: Architecture::AArch64,
    integer_registers: &[X0, X1, X2, X3, X4, X5, X6, X7],
    float_register_count: 8,
    is_positional: false,
    shadow_space: 0,
    callee_saved: &[X19, X20, X21, X22, X23, X24, X25, X26, X27, X28, X29],
    callee_saved_vectors: 0xff00,
};

// `x27` also survives a Java call, but only while it is the heap base.
pub(super) const JAVA: Convention = Convention {
    integer_registers: &[X1, X2, X3, X4, X5, X6, X7, X0],
    callee_saved: &[X28, X29],
    callee_saved_vectors: 0,
    ..AAPCS64
};
