//! What ended the JVM: the error that it reported, or the signal in its core file.

use crate::capture::hotspot::vm::Vm;
use crate::capture::process::{CpuState, SIGNAL_CONTEXT_SIZE};
use crate::model::{Address, CrashEvent};
use nix::sys::signal::Signal::{self, *};

/// The part of a `siginfo` that ends with the fault address.
const SIGNAL_INFO_SIZE: u64 = 24;
/// The values of `VMErrorType`: an internal error, then three failed native allocations.
const INTERNAL_ERROR: u32 = 0xe000_0000;
const ALLOCATORS: [&str; 3] = ["malloc", "mmap", "mprotect"];

pub struct FatalError {
    pub event: CrashEvent,
    /// The registers at the signal.
    pub state: Option<CpuState>,
}

impl FatalError {
    /// Reads the signal frame whose `ucontext` is at `context`.
    pub fn from_signal_frame(vm: &Vm, context: Address) -> Option<FatalError> {
        let info =
            vm.memory.read_bytes(context.checked_add(SIGNAL_CONTEXT_SIZE)?, SIGNAL_INFO_SIZE);
        Some(FatalError {
            event: parse_signal_info(&info.ok()?)?,
            state: read_context(vm, context),
        })
    }

    /// Reads the static fields of `VMError`. JDK 8 and a stripped library have none.
    pub fn from_error_report(vm: &Vm) -> Option<FatalError> {
        let get_symbol = |name: &str| format!("_ZN7VMError{}{name}E", name.len());
        let read_value = |name, width| vm.read_symbol_value(&get_symbol(name), width);
        let read_text = |address: Option<u64>| vm.memory.read_c_string(address?).ok();
        let id = read_value("_id", 4).filter(|&id| id != 0)? as u32;
        let Some(error_index) = id.checked_sub(INTERNAL_ERROR) else {
            let info = vm.memory.read_bytes(read_value("_siginfo", 8)?, SIGNAL_INFO_SIZE).ok()?;
            let state = read_context(vm, read_value("_context", 8)?);
            return Some(FatalError { event: parse_signal_info(&info)?, state });
        };
        let detail =
            read_text(vm.libjvm.find_address(&get_symbol("_detail_msg"))).unwrap_or_default();
        let event = match ALLOCATORS.get((error_index as usize).wrapping_sub(1)) {
            Some(allocator) => {
                let size = read_value("_size", 8)?;
                let request = format!(
                    "Native memory allocation ({allocator}) failed for {size} bytes: {detail}"
                );
                CrashEvent::OutOfMemory { request: request.trim_end_matches('.').to_owned() }
            }
            None => {
                let path = read_text(read_value("_filename", 8)).unwrap_or_default();
                let position =
                    format!("{}:{}", path.rsplit('/').next()?, read_value("_lineno", 4)?);
                let message = read_text(read_value("_message", 8)).unwrap_or_default();
                let message =
                    if detail.is_empty() { message } else { format!("{message}: {detail}") };
                CrashEvent::from_internal_error(&position, &message)
            }
        };
        Some(FatalError { event, state: None })
    }
}

pub fn read_context(vm: &Vm, context: Address) -> Option<CpuState> {
    CpuState::from_signal_context(&vm.memory.read_bytes(context, SIGNAL_CONTEXT_SIZE).ok()?)
}

/// Parses a `siginfo`. Returns `None` for a signal that does not end a JVM with a core file.
pub fn parse_signal_info(info: &[u8]) -> Option<CrashEvent> {
    let read_int = |index: usize| info.as_chunks().0.get(index).map(|&it| i32::from_le_bytes(it));
    let (signal, code) = (Signal::try_from(read_int(0)?).ok()?, read_int(2)?);
    matches!(signal, SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGABRT | SIGSYS).then_some(())?;
    let code_name = match (signal, code) {
        (_, libc::SI_USER) => Some("SI_USER"),
        (_, libc::SI_QUEUE) => Some("SI_QUEUE"),
        (_, libc::SI_TKILL) => Some("SI_TKILL"),
        (_, libc::SI_KERNEL) => Some("SI_KERNEL"),
        (SIGSEGV, 1) => Some("SEGV_MAPERR"),
        (SIGSEGV, 2) => Some("SEGV_ACCERR"),
        (SIGBUS, libc::BUS_ADRERR) => Some("BUS_ADRERR"),
        _ => None,
    };
    let has_address = matches!(signal, SIGSEGV | SIGBUS) && (1..libc::SI_KERNEL).contains(&code);
    let address = info.as_chunks().0.get(2).map(|&word| u64::from_le_bytes(word));
    Some(CrashEvent::Signal {
        name: signal.as_str().to_owned(),
        code: code_name.map(str::to_owned),
        fault_address: address.filter(|_| has_address),
    })
}
