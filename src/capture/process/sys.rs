//! The system calls that tracing needs, as safe functions.
//!
//! `nix` has no real-time signals, which the JVM uses, and no `PTRACE_LISTEN`. So waiting for a thread
//! and resuming it use `libc`.

#![allow(unsafe_code)]

use libc::{c_int, pid_t};
use nix::errno::Errno;
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use nix::sys::{prctl, ptrace};
use nix::unistd::{self, ForkResult, Pid};
use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{ptr, time::Duration};

pub fn to_pid(thread: u32) -> Pid {
    Pid::from_raw(thread as pid_t)
}

/// How a stopped thread is resumed.
#[derive(Clone, Copy)]
pub enum ResumeRequest {
    /// Deliver this signal, or none if it is zero.
    Continue(c_int),
    /// Stay in a job-control stop until `SIGCONT`.
    Listen,
    /// Like `Continue`, and stop tracing.
    Detach(c_int),
}

pub fn resume_thread(thread: u32, request: ResumeRequest) -> io::Result<()> {
    let (request, signal) = match request {
        ResumeRequest::Continue(signal) => (libc::PTRACE_CONT, signal),
        ResumeRequest::Listen => (libc::PTRACE_LISTEN, 0),
        ResumeRequest::Detach(signal) => (libc::PTRACE_DETACH, signal),
    };
    // SAFETY: none of these requests reads or writes memory.
    Errno::result(unsafe { libc::ptrace(request, thread as pid_t, 0usize, signal as usize) })?;
    Ok(())
}

/// The `si_code` and `si_addr` of the signal at which `thread` is stopped.
pub fn get_signal_source(thread: u32) -> io::Result<(c_int, u64)> {
    let info = ptrace::getsiginfo(to_pid(thread))?;
    // SAFETY: the kernel initializes the whole union, and any bits are a valid address.
    Ok((info.si_code, unsafe { info.si_addr() } as u64))
}

/// The signal that stops a thread for a sample. A process ignores it by default.
pub const SAMPLING_SIGNAL: c_int = libc::SIGURG;

pub fn send_sampling_signal(pid: u32, thread: u32) -> io::Result<()> {
    // SAFETY: the call takes no pointers.
    Errno::result(unsafe { libc::tgkill(pid as pid_t, thread as pid_t, SAMPLING_SIGNAL) })?;
    Ok(())
}

/// Whether `thread` is stopped at a signal from `send_sampling_signal`. A sender in an outer pid
/// namespace has the pid zero.
pub fn is_sampling_signal(thread: u32) -> bool {
    ptrace::getsiginfo(to_pid(thread)).is_ok_and(|info| {
        // SAFETY: the kernel initializes the whole union, and any bits are a valid pid.
        let sender = unsafe { info.si_pid() } as u32;
        info.si_code == libc::SI_TKILL && [0, std::process::id()].contains(&sender)
    })
}

/// The kernel's `perf_event_attr`, as far as a breakpoint uses it.
#[derive(Default)]
#[repr(C)]
struct PerfEventAttributes {
    event_type: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_events: u32,
    breakpoint_type: u32,
    breakpoint_address: u64,
    breakpoint_length: u64,
    unused: [u64; 7],
}

/// When a thread gets `SIGTRAP`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// Before it executes the instruction at this address.
    Execution(u64),
    /// After it has read or written the word at this address.
    Access(u64),
    /// Each time that it has used this much CPU time, if it is then in user mode.
    CpuTime(Duration),
}

/// Sets `trigger` for `thread` and, if `is_inherited`, for the threads that it starts.
pub fn open_trigger_event(
    thread: u32,
    trigger: Trigger,
    is_inherited: bool,
) -> io::Result<OwnedFd> {
    const PERF_TYPE_SOFTWARE: u32 = 1;
    const PERF_TYPE_BREAKPOINT: u32 = 5;
    const PERF_COUNT_SW_TASK_CLOCK: u64 = 1;
    const HW_BREAKPOINT_RW: u32 = 3;
    const HW_BREAKPOINT_X: u32 = 4;
    const PERF_FLAG_FD_CLOEXEC: usize = 8;
    const INHERIT: u64 = 1 << 1;
    const EXCLUDE_KERNEL: u64 = 1 << 5;
    const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
    const INHERIT_THREAD: u64 = 1 << 35;
    const REMOVE_ON_EXEC: u64 = 1 << 36;
    const SIGTRAP: u64 = 1 << 37;
    let build_breakpoint = |breakpoint_type, breakpoint_address| PerfEventAttributes {
        event_type: PERF_TYPE_BREAKPOINT,
        sample_period: 1,
        breakpoint_type,
        breakpoint_address,
        breakpoint_length: size_of::<libc::c_long>() as u64,
        ..PerfEventAttributes::default()
    };
    let mut attributes = match trigger {
        Trigger::Execution(address) => build_breakpoint(HW_BREAKPOINT_X, address),
        Trigger::Access(address) => build_breakpoint(HW_BREAKPOINT_RW, address),
        Trigger::CpuTime(period) => PerfEventAttributes {
            event_type: PERF_TYPE_SOFTWARE,
            config: PERF_COUNT_SW_TASK_CLOCK,
            sample_period: period.as_nanos() as u64,
            ..PerfEventAttributes::default()
        },
    };
    let inheritance = if is_inherited { INHERIT | INHERIT_THREAD } else { 0 };
    attributes.size = size_of::<PerfEventAttributes>() as u32;
    attributes.flags = inheritance | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR | REMOVE_ON_EXEC | SIGTRAP;
    let (any_cpu, no_group) = (-1 as c_int, -1 as c_int);
    // SAFETY: the call reads `size` bytes of `attributes`, and returns a descriptor that we own.
    unsafe {
        let descriptor = Errno::result(libc::syscall(
            libc::SYS_perf_event_open,
            &raw const attributes,
            thread as pid_t,
            any_cpu,
            no_group,
            PERF_FLAG_FD_CLOEXEC,
        ))?;
        Ok(OwnedFd::from_raw_fd(descriptor as c_int))
    }
}

/// A result of `waitpid`. Signals are raw numbers.
#[derive(Clone, Copy)]
pub enum WaitStatus {
    /// It has exited, with this wait status.
    Ended(c_int),
    /// It is about to receive this signal.
    Signal(c_int),
    /// It is stopped at this ptrace event, with this signal.
    Event(c_int, c_int),
}

fn wait(target: pid_t, flags: c_int) -> io::Result<Option<(u32, WaitStatus)>> {
    let mut status = 0;
    let thread = loop {
        // SAFETY: the call writes one `c_int`.
        match Errno::result(unsafe { libc::waitpid(target, &mut status, libc::__WALL | flags) }) {
            Err(Errno::EINTR) => {}
            result => break result?,
        }
    };
    let wait_status = match (libc::WIFSTOPPED(status), status >> 16) {
        (false, _) => WaitStatus::Ended(status),
        (true, 0) => WaitStatus::Signal(libc::WSTOPSIG(status)),
        (true, event) => WaitStatus::Event(event, libc::WSTOPSIG(status)),
    };
    Ok((thread != 0).then_some((thread as u32, wait_status)))
}

/// Waits for any child or tracee of the calling thread.
pub fn wait_any() -> io::Result<(u32, WaitStatus)> {
    wait(-1, libc::__WNOTHREAD)?.ok_or_else(|| io::ErrorKind::WouldBlock.into())
}

/// Like [`wait_any`], without waiting.
pub fn poll_any() -> io::Result<Option<(u32, WaitStatus)>> {
    wait(-1, libc::__WNOTHREAD | libc::WNOHANG)
}

/// The pending status change of this tracee, if any.
pub fn poll_thread(thread: u32) -> io::Result<Option<WaitStatus>> {
    Ok(wait(thread as pid_t, libc::WNOHANG)?.map(|(_, wait_status)| wait_status))
}

/// A child that runs its command only once released, so that it can be traced from the start.
///
/// `std::process::Command` cannot do this: it returns only after the `exec`.
pub struct SuspendedChild {
    pub pid: u32,
    release_writer: PipeWriter,
    error_reader: PipeReader,
}

impl SuspendedChild {
    pub fn fork(command: &[OsString]) -> io::Result<SuspendedChild> {
        let arguments = command.iter().map(|argument| CString::new(argument.as_bytes()));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let program = arguments.first().ok_or(io::ErrorKind::InvalidInput)?.as_ptr();
        let argv: Vec<_> =
            arguments.iter().map(|argument| argument.as_ptr()).chain([ptr::null()]).collect();
        let ((mut release_reader, release_writer), (error_reader, mut error_writer)) =
            (io::pipe()?, io::pipe()?);
        // SAFETY: the child neither allocates nor locks, and ends in `exec` or `_exit`. `argv` is
        // null-terminated and points into `arguments`, which outlives it.
        unsafe {
            if let ForkResult::Parent { child } = unistd::fork()? {
                return Ok(SuspendedChild {
                    pid: child.as_raw() as u32,
                    release_writer,
                    error_reader,
                });
            }
            libc::close(release_writer.as_raw_fd());
            if release_reader.read_exact(&mut [0]).is_ok() {
                // Rust's runtime ignores it, and `exec` would pass that on.
                let _ = signal::signal(Signal::SIGPIPE, SigHandler::SigDfl);
                libc::execvp(program, argv.as_ptr());
                let _ = error_writer.write_all(&Errno::last_raw().to_ne_bytes());
            }
            libc::_exit(127)
        }
    }

    pub fn release(&mut self) -> io::Result<()> {
        self.release_writer.write_all(&[0])
    }

    /// Why the command never ran. Call it only after the child has ended.
    pub fn take_exec_error(mut self) -> Option<io::Error> {
        let mut cause = [0; 4];
        self.error_reader.read_exact(&mut cause).ok()?;
        Some(io::Error::from_raw_os_error(c_int::from_ne_bytes(cause)))
    }
}

static FORWARD_TARGET: AtomicI32 = AtomicI32::new(0);

extern "C" fn forward_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let target = FORWARD_TARGET.load(Ordering::Relaxed);
    // SAFETY: the kernel passes a valid `info`, and `kill` may be called in a handler.
    unsafe {
        // What the terminal sends has reached the command already.
        if target != 0 && (*info).si_code != libc::SI_KERNEL {
            libc::kill(target, signal);
        }
    }
}

/// Forwards termination signals to the command until it is dropped, so that capture survives them.
pub struct SignalForwarder {
    previous_actions: Vec<(Signal, SigAction)>,
}

impl SignalForwarder {
    pub fn install(pid: u32) -> io::Result<SignalForwarder> {
        FORWARD_TARGET.store(pid as pid_t, Ordering::Relaxed);
        let handler = SigHandler::SigAction(forward_signal);
        let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
        let mut forwarder = SignalForwarder { previous_actions: Vec::new() };
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT] {
            // SAFETY: `forward_signal` is async-signal-safe.
            let previous = unsafe { signal::sigaction(signal, &action) }?;
            forwarder.previous_actions.push((signal, previous));
        }
        Ok(forwarder)
    }
}

impl Drop for SignalForwarder {
    fn drop(&mut self) {
        FORWARD_TARGET.store(0, Ordering::Relaxed);
        for (signal, previous) in &self.previous_actions {
            // SAFETY: `previous` was the installed action.
            let _ = unsafe { signal::sigaction(*signal, previous) };
        }
    }
}

/// Terminates this process with `signal`, without a core file. Returns if that signal is not fatal.
pub fn end_by_signal(signal: i32) {
    let _ = prctl::set_dumpable(false);
    // SAFETY: these calls take no pointers.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
