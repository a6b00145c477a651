//! Calling conventions, as data.

mod aarch64;
mod x86_64;

use super::{Architecture, Gpr, JavaType, Location, RegisterRoles};
use serde::{Deserialize, Serialize};
use x86_64::{JAVA_UNIX, JAVA_WINDOWS, SYSTEM_V, WINDOWS};

/// The calling conventions of a method's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Abi {
    /// HotSpot on x86-64, under Linux and macOS.
    #[default]
    HotSpotUnix,
    /// HotSpot on x86-64, under Windows.
    HotSpotWindows,
    /// Plain System V code with no thread or heap-base register, such as LLVM's.
    SystemV,
    /// HotSpot on AArch64.
    HotSpotAArch64,
}

/// The locations of arguments, and the callee-saved registers.
#[derive(Debug, PartialEq, Eq)]
pub struct Convention {
    /// The architecture of its registers.
    pub architecture: Architecture,
    /// Registers for integers and references, in order.
    pub integer_registers: &'static [Gpr],
    /// How many vector registers, from the first, carry floating-point arguments.
    pub float_register_count: u8,
    /// Whether the n-th argument takes the n-th register of its kind, as on Windows.
    pub is_positional: bool,
    /// Bytes that the caller reserves below the first stack argument.
    pub shadow_space: i32,
    /// The registers that the callee preserves, other than the stack pointer.
    pub callee_saved: &'static [Gpr],
    /// A bit for each vector register of which it preserves the low 64 bits.
    pub callee_saved_vectors: u32,
}

impl Abi {
    /// The HotSpot ABI that passes the first Java argument in `register`.
    pub(crate) fn find_by_first_argument(register: Gpr) -> Option<Abi> {
        let mut candidates = [Abi::HotSpotUnix, Abi::HotSpotWindows].into_iter();
        candidates.find(|abi| abi.get_java_convention().integer_registers[0] == register)
    }

    /// The convention between compiled methods.
    pub fn get_java_convention(self) -> &'static Convention {
        match self {
            Abi::HotSpotUnix => &JAVA_UNIX,
            Abi::HotSpotWindows => &JAVA_WINDOWS,
            Abi::SystemV => &SYSTEM_V,
            Abi::HotSpotAArch64 => &aarch64::JAVA,
        }
    }

    /// The platform's C convention.
    pub fn get_native_convention(self) -> &'static Convention {
        match self {
            Abi::HotSpotUnix | Abi::SystemV => &SYSTEM_V,
            Abi::HotSpotWindows => &WINDOWS,
            Abi::HotSpotAArch64 => &aarch64::AAPCS64,
        }
    }

    /// The instruction set of the code.
    pub fn get_architecture(self) -> Architecture {
        self.get_java_convention().architecture
    }

    /// The registers and their roles.
    pub fn get_registers(self) -> &'static RegisterRoles {
        self.get_architecture().get_registers()
    }

    /// The register that points to the VM's thread structure.
    pub fn get_thread_register(self) -> Option<Gpr> {
        (self != Abi::SystemV).then_some(self.get_registers().thread)
    }
}

impl Convention {
    /// The location of each of `arguments`. Stack offsets are from the caller's stack pointer.
    pub fn assign_locations<'a>(
        &self,
        arguments: impl IntoIterator<Item = &'a JavaType>,
    ) -> Vec<Location> {
        let (mut integer_count, mut float_count, mut stack_offset) = (0, 0, self.shadow_space);
        let assign_location = |(position, java_type): (usize, &JavaType)| {
            let count = if java_type.is_floating() { &mut float_count } else { &mut integer_count };
            let index = if self.is_positional { position } else { *count };
            *count += 1;
            let register = if java_type.is_floating() {
                (index < self.float_register_count as usize)
                    .then(|| (self.architecture.get_registers().get_vector)(index as u8))
            } else {
                self.integer_registers.get(index).copied().map(Location::Gpr)
            };
            register.unwrap_or_else(|| {
                stack_offset += 8;
                Location::Stack(stack_offset - 8)
            })
        };
        arguments.into_iter().enumerate().map(assign_location).collect()
    }
}
