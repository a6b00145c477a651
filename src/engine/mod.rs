//! Executes machine code behind one small trait. It has no Java concepts.
//!
//! The caller sees a register file and flat memory. It calls [`Engine::run`] in a loop and deals
//! with each [`Exit`], so the same stubs serve every engine.

mod arena;
mod clock;
mod memory;
mod profile;
mod regions;
pub mod x86_64;

pub use clock::read_thread_cpu_time;
pub use profile::{ExecutedRange, ExecutionProfile, ProfileRequest};
pub use x86_64::Emulator;

use crate::model::{Address, Gpr, Segment};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The granularity of mapping and protection.
pub const PAGE: u64 = 4096;

/// What guest code may do with a page. Rust code may always read and write a mapped one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Every access faults.
    None,
    Read,
    ReadWrite,
}

/// An access by Rust code to an address that is not mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no memory at {0:#x}")]
#[allow(unnameable_types, reason = "only a `From` conversion to `EngineError` exposes it")]
pub struct Unmapped(pub Address);

/// A failure of the engine itself, never of the guest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct EngineError(pub String);

impl From<Unmapped> for EngineError {
    fn from(error: Unmapped) -> Self {
        EngineError(error.to_string())
    }
}

/// Registers and memory.
pub trait Cpu {
    fn get_gpr(&self, register: Gpr) -> u64;
    fn set_gpr(&mut self, register: Gpr, value: u64);
    fn get_pc(&self) -> Address;
    fn set_pc(&mut self, pc: Address);
    fn get_flags(&self) -> u64;
    fn set_flags(&mut self, flags: u64);
    /// All of vector register `number`, low word first.
    fn get_vector(&self, number: u8) -> [u64; 8];
    fn set_vector(&mut self, number: u8, value: [u64; 8]);
    /// Predicate register `number`.
    fn get_mask(&self, number: u8) -> u64;
    #[cfg(feature = "internals")]
    fn set_mask(&mut self, number: u8, value: u64);

    /// Transfers control to `target` as a call instruction that ends at `return_address` does.
    fn enter_call(&mut self, target: Address, return_address: Address) -> Result<(), Unmapped>;
    /// Undoes [`Cpu::enter_call`] at a callee's entry. The pc becomes the return address.
    fn return_from_call(&mut self) -> Result<Address, Unmapped>;

    /// Maps zeroed pages. The range is page-aligned; pages in it that are already mapped stay as
    /// they are. Untouched pages cost nothing, so a range may span gigabytes.
    fn map(&mut self, start: Address, length: u64, access: Access) -> Result<(), EngineError>;
    /// Changes what guest code may do with mapped pages.
    fn protect(&mut self, start: Address, length: u64, access: Access);
    /// What guest code may do at `address`, if it is mapped.
    fn get_access(&self, address: Address) -> Option<Access>;
    fn read(&self, address: Address, into: &mut [u8]) -> Result<(), Unmapped>;
    fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), Unmapped>;
    /// Like `memmove`.
    fn copy(&mut self, from: Address, to: Address, length: u64) -> Result<(), Unmapped>;
    /// Like `memset`.
    fn fill(&mut self, start: Address, length: u64, byte: u8) -> Result<(), Unmapped>;

    /// The little-endian number of `size` bytes, at most eight, at `address`.
    fn load(&self, address: Address, size: u64) -> Result<u64, Unmapped> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..size as usize])?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn store(&mut self, address: Address, size: u64, value: u64) -> Result<(), Unmapped> {
        self.write(address, &value.to_le_bytes()[..size as usize])
    }
}

/// Why the guest stopped. Unless said otherwise the pc is that of the instruction at fault, which
/// has had no effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Exit {
    /// Control reached this trampoline. The pc is the trampoline's address.
    Trampoline(u32),
    /// A breakpoint instruction.
    Halt,
    /// A load or store that the page does not allow.
    Fault { address: Address, write: bool },
    /// A division by zero, or one that overflows.
    DivideError,
    /// The pc is not the start of a loaded instruction.
    WildJump,
    /// An instruction that this engine cannot execute exactly, as text.
    Unsupported(String),
    /// The budget is used up.
    OutOfBudget,
    /// The observer asked to stop.
    Interrupted,
}

/// A callback that runs before each instruction.
pub trait Observer {
    /// May change registers and memory. After `set_pc` the instruction is skipped.
    fn before_instruction(&mut self, cpu: &mut dyn Cpu, pc: Address) -> std::ops::ControlFlow<()>;
}

/// An execution backend: the emulator, or the host's processor.
pub trait Engine: Cpu {
    /// Discards all memory, code and register contents.
    fn reset(&mut self);

    /// Maps `image` read-only and lets the guest execute the instructions that start at
    /// `instruction_pcs`, and nothing else in it. Images share no page.
    fn load_code(
        &mut self,
        image: &Segment,
        instruction_pcs: &[Address],
    ) -> Result<(), EngineError>;

    /// Maps `count` trampolines at the page-aligned `start`, [`TRAMPOLINE_SIZE`] bytes apart.
    fn map_trampolines(&mut self, start: Address, count: u32) -> Result<(), EngineError>;

    /// Sets how much work the guest may still do, in all later runs together. An engine may count
    /// loosely, but no loop escapes it, and the unit is about one instruction. [`UNLIMITED`]
    /// turns the counting off, and is the budget of a new engine.
    fn set_budget(&mut self, instructions: u64);

    /// Runs from the pc until the guest needs its caller.
    fn run(&mut self) -> Result<Exit, EngineError>;

    /// Executes one instruction. `None` means that it completed.
    fn step(&mut self) -> Result<Option<Exit>, EngineError>;

    /// Like [`Engine::run`], but slower, and calls `observer` before every instruction.
    fn run_observed(&mut self, observer: &mut dyn Observer) -> Result<Exit, EngineError>;

    /// Returns the first failure to get memory from the host since the last call. Some of the
    /// accesses of [`Cpu`] can report one only as [`Unmapped`], so any result since then is invalid.
    fn check_allocations(&mut self) -> Result<(), EngineError>;

    /// Starts to record what executes. The code must not change until the recording ends.
    fn start_profile(&mut self, request: &ProfileRequest) -> Result<(), EngineError>;

    /// Ends the recording and returns it. A call that started during the recording cannot return.
    fn take_profile(&mut self) -> Result<ExecutionProfile, EngineError>;
}

/// The engines that a user can choose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    /// The host's processor if it can run and confine the code, and otherwise the emulator. A call
    /// that is not timed stays on the emulator if it is too short to gain.
    #[default]
    Auto,
    /// The emulator, which works on any host.
    Unicorn,
    /// The host's processor, in a confined child process.
    Native,
}

/// Runs `job` with a new engine of this kind. For [`EngineKind::Auto`] that is the emulator: see
/// [`with_fastest_engine`].
///
/// The job may run in another process, which can open and print nothing. Only its result comes
/// back: whatever else it changes is lost.
pub fn with_engine<T: Serialize + DeserializeOwned>(
    kind: EngineKind,
    job: impl FnOnce(&mut dyn Engine) -> T,
) -> Result<T, EngineError> {
    let checked_job = |engine: &mut dyn Engine| {
        let result = job(engine);
        engine.check_allocations().map(|()| result)
    };
    match kind {
        EngineKind::Auto | EngineKind::Unicorn => checked_job(&mut Emulator::new()?),
        EngineKind::Native => cfg_select! {
            all(target_os = "linux", target_arch = "x86_64") => x86_64::native::run_sandboxed(checked_job)?,
            _ => Err(EngineError("the native engine needs Linux on x86-64".into())),
        },
    }
}

/// Like [`with_engine`] for the native engine, but fails if `job` needed what the sandbox denies, such
/// as a file.
pub fn with_native_engine<T: Serialize + DeserializeOwned>(
    job: impl FnOnce(&mut dyn Engine) -> T,
) -> Result<T, EngineError> {
    let was_denied = || {
        cfg_select! {
            all(target_os = "linux", target_arch = "x86_64") => x86_64::native::has_denied_system_call(),
            _ => false,
        }
    };
    with_engine(EngineKind::Native, |engine| {
        let result = job(engine);
        (!was_denied()).then_some(result)
    })?
    .ok_or_else(|| EngineError("the call needs a file, which the native engine cannot open".into()))
}

/// Runs `job` on the emulator and, if the guest runs for long, again on the host's processor. Returns
/// the result and the engine that gave it.
///
/// `is_conclusive` tells whether a native result stands. If it does not, or the host cannot run and
/// confine the code, the emulator runs `job` to its end.
pub fn with_fastest_engine<T: Serialize + DeserializeOwned>(
    emulator: &mut Emulator,
    job: impl Fn(&mut dyn Engine) -> T,
    is_conclusive: impl Fn(&T) -> bool,
) -> Result<(T, EngineKind), EngineError> {
    let result = match emulator.run_unless_long(&job) {
        Some(result) => result,
        None => match with_native_engine(&job) {
            Ok(result) if is_conclusive(&result) => return Ok((result, EngineKind::Native)),
            _ => job(emulator),
        },
    };
    emulator.check_allocations().map(|()| (result, EngineKind::Unicorn))
}

/// A budget that never runs out.
pub const UNLIMITED: u64 = u64::MAX;

/// The distance between trampolines.
pub const TRAMPOLINE_SIZE: u64 = 16;
