//! Linux processes: starting, tracing and suspending them, and reading their memory and libraries.
//!
//! Nothing here depends on HotSpot.

mod breakpoints;
mod core_file;
mod core_registers_x86_64;
mod elf;
mod library;
mod mapping;
mod memory;
mod remote;
mod suspend;
mod sys;
mod threads;
mod tracer;
mod unwind;
mod x86_64;

pub use breakpoints::{BreakpointHit, Breakpoints, ThreadBreakpoint};
pub use core_file::{CoreOptions, is_core};
pub use core_registers_x86_64::{CpuState, SIGNAL_CONTEXT_SIZE};
pub use library::{Libraries, Library};
pub use memory::{Memory, PAGE_SIZE};
pub use remote::RemoteMemory;
pub use suspend::SuspendedProcess;
pub use sys::{Trigger, end_by_signal, send_sampling_signal};
pub use threads::{ThreadStatus, list_threads};
pub use tracer::{Observer, trace_command};
pub use unwind::{FrameRegisters, NativeCaller, NativeUnwinder};
pub use x86_64::Registers;
