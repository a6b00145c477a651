//! Takes compiled methods, with the tables that only a debug build prints, from a JVM's memory.
//!
//! The JVM gets no agent and no flag, and only the recording of calls writes to it. It may be
//! started here, be running already, or be a core file. Only x86-64 Linux is supported.

mod error;
mod hotspot;
mod launcher;
mod process;
mod profile;
mod session;

pub use error::CaptureError;
pub use hotspot::Knowledge;
pub use process::{CoreOptions, end_by_signal, is_core};

use crate::model::HeapPolicy;
use crate::read::{Selection, snapshot::Recording};
use error::Result;
use std::{ffi::OsString, path::Path, process::ExitStatus};
use {hotspot::Vm, launcher::Launcher, process::Memory, session::Session};

/// How much application data is kept, starting from the constants and statics that code refers to.
#[derive(Clone, Copy, Debug)]
pub struct HeapLimits {
    /// How many objects a chain of references may pass. At zero, none is kept. At `u32::MAX`,
    /// the roots also include the state of every class, which the bytecode interpreter needs.
    pub depth: u32,
    /// Bytes in the largest object whose contents are kept.
    pub object_size: u64,
}

impl HeapLimits {
    /// Bytes in all the objects of one JVM together.
    pub const TOTAL_SIZE: u64 = 64 << 20;
    /// Those of `--heap`.
    pub const DEFAULT: HeapLimits = HeapLimits { depth: u32::MAX, object_size: 4 << 20 };
    /// No application data: only what class files determine.
    pub const NONE: HeapLimits = HeapLimits { depth: 0, object_size: 0 };

    /// Whether every chain of references is followed to its end.
    pub fn is_unlimited_in_depth(self) -> bool {
        self.depth == u32::MAX
    }

    fn get_policy(self) -> HeapPolicy {
        match self {
            HeapLimits { depth: 0, .. } => HeapPolicy::ConstantsOnly,
            HeapLimits { depth, object_size } => HeapPolicy::Heap { depth, object_size },
        }
    }
}

/// What to keep.
#[derive(Clone, Debug)]
pub struct CaptureOptions {
    /// The methods.
    pub selection: Selection,
    /// The objects.
    pub heap: HeapLimits,
    /// Whether to sample where the JVMs of a command spend their CPU time.
    pub profile: bool,
    /// How many real calls of each selected method to record in the JVMs of a command. More than
    /// zero implies [`HeapLimits::DEFAULT`], unless `heap` has another unlimited depth.
    pub call_count: u32,
}

impl Default for CaptureOptions {
    /// Every method, and no application data.
    fn default() -> CaptureOptions {
        CaptureOptions {
            selection: Selection::default(),
            heap: HeapLimits::NONE,
            profile: false,
            call_count: 0,
        }
    }
}

/// What was read from one JVM.
#[derive(Debug)]
pub struct CapturedJvm {
    /// Its methods and all that they share.
    pub recording: Recording,
    /// How many of the methods are unusable.
    pub defective_count: usize,
    /// How many more have an unreadable header, as when their class is being unloaded.
    pub unreadable_count: usize,
    /// How many of the methods were read as the JVM discarded them.
    pub saved_count: usize,
    /// How many objects were kept that may be application data.
    pub heap_object_count: usize,
    /// Their size.
    pub heap_bytes: u64,
    /// Whether the JVM was reporting a fatal error.
    pub has_crashed: bool,
    /// Whether it was moving objects, so that some may be missing.
    pub was_collecting: bool,
}

/// A JVM that a command started.
#[derive(Debug)]
pub struct LaunchedJvm {
    /// Its process id.
    pub pid: u32,
    /// How it ended. `None` if it outlived the command.
    pub status: Option<ExitStatus>,
    /// What was read from it.
    pub captured: Result<CapturedJvm>,
    /// Why the methods that it discarded could not be read in time.
    pub breakpoint_error: Option<String>,
    /// Why its calls could not be recorded.
    pub call_error: Option<String>,
}

/// Runs a command, and reads each JVM among its descendants as that discards methods and exits.
///
/// Returns the command's status and the JVMs. It reaps every child of the calling thread.
pub fn launch_command(
    command: &[OsString],
    options: &CaptureOptions,
) -> Result<(ExitStatus, Vec<LaunchedJvm>)> {
    let mut launcher = Launcher::new(options);
    let status = process::trace_command(command, &mut launcher)?;
    Ok((status, launcher.jvms))
}

/// Suspends a running JVM, reads it, and resumes it.
pub fn attach_process(
    pid: u32,
    options: &CaptureOptions,
    knowledge: &Knowledge,
) -> Result<CapturedJvm> {
    let libjvm = Vm::find_libjvm(&Memory::from_process(pid)?)?;
    Session::new(libjvm, knowledge, None).read_running(pid, options)
}

/// Reads a JVM's core file.
pub fn read_core(path: &Path, core: CoreOptions, options: &CaptureOptions) -> Result<CapturedJvm> {
    let memory = Memory::from_core(path, core)?;
    Session::new(Vm::find_libjvm(&memory)?, &Knowledge::default(), None)
        .read_stopped(memory, options)
}
