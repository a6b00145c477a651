//! The engines that execute x86-64 code.

mod allowlist;
mod calls;
mod emulator;
mod lane;
mod machine;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(super) mod native;
mod ops;
mod program;
mod spills;

pub use emulator::Emulator;

/// Whether the engines can execute `instruction` exactly.
pub fn is_supported(instruction: &iced_x86::Instruction) -> bool {
    allowlist::is_allowed(instruction) || ops::decode(instruction).is_some()
}
