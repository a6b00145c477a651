//! Registers and stack slots, as HotSpot spells them.

use serde::{Deserialize, Serialize};

/// The greatest number of general-purpose registers that an architecture has.
pub const MAX_GPR_COUNT: usize = 32;

/// A general-purpose register.
///
/// `R10` to `R15` belong to both architectures, since they have one name and one number in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the processor's")]
#[rustfmt::skip]
pub enum Gpr {
    Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15,
    X0 = 32, X1, X2, X3, X4, X5, X6, X7, X8, X9,
    X16 = 48, X17, X18, X19, X20, X21, X22, X23, X24, X25, X26, X27, X28, X29, X30, Sp,
}

impl Gpr {
    /// The number that encodes it.
    pub const fn index(self) -> usize {
        self as usize % MAX_GPR_COUNT
    }
}

/// A register or stack slot that can hold a value at a safepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Location {
    /// A general-purpose register.
    Gpr(Gpr),
    /// The low bits of a vector register of x86-64.
    Xmm(u8),
    /// Bytes above the frame's stack pointer.
    Stack(i32),
    /// The low bits of a vector register of AArch64.
    Simd(u8),
}

/// The registers that have a fixed role, so that other modules need not name one.
#[derive(Debug)]
pub struct RegisterRoles {
    /// The stack pointer.
    pub stack_pointer: Gpr,
    /// The register that a prologue saves next to the return address.
    pub frame_pointer: Gpr,
    /// Points to the `JavaThread` in HotSpot's code.
    pub thread: Gpr,
    /// Holds the base of compressed oops, where the VM compresses them.
    pub heap_base: Gpr,
    /// An integer or reference result.
    pub result: Gpr,
    /// The second half of a pair that a C function returns.
    pub second_result: Gpr,
    /// A floating-point result.
    pub float_result: Location,
    /// The exception at a handler's entry.
    pub exception: Gpr,
    /// The throwing pc at a handler's entry.
    pub exception_pc: Gpr,
    /// The first of the registers that HotSpot's assembler macros overwrite.
    pub scratch: Gpr,
    /// The superklass in a search of secondary supertypes.
    pub super_klass: Gpr,
    /// The klass with which C1 buffers a scalarized result.
    pub result_klass: Gpr,
    /// Carries a virtual call's inline cache to the unverified entry.
    pub inline_cache: Gpr,
    /// Whether `heap_base` is reserved even if the base is zero.
    pub reserves_zero_heap_base: bool,
    /// The number of bytes by which a call moves the stack pointer.
    pub pushed_return_address_size: i32,
    /// Every general-purpose register, by [`Gpr::index`].
    pub gprs: &'static [Gpr],
    /// The location of the vector register with a number.
    pub get_vector: fn(u8) -> Location,
}

impl RegisterRoles {
    /// Whether `location` is on the stack, or is a register of this architecture.
    pub fn has_location(&self, location: Location) -> bool {
        match location {
            Location::Gpr(register) => self.gprs.get(register.index()) == Some(&register),
            Location::Xmm(number) | Location::Simd(number) => {
                number < 32 && location == (self.get_vector)(number)
            }
            Location::Stack(_) => true,
        }
    }
}
