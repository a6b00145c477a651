//! Runs a job in a sandboxed child process, and returns its result.
//!
//! The child has no environment and one open file, the pipe for its result. A seccomp filter lets it
//! manage its own memory, read clocks, write to that pipe and exit. The parent kills it past the
//! limits below. If any step of this fails, the job does not start.
//!
//! The child is a copy of the parent, so hostile code can read what the parent had in memory, and
//! can forge its own result. It can reach nothing else.
#![allow(unsafe_code)]

use crate::engine::{EngineError, PAGE};
use libc::c_long;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::{prctl, wait::waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(600);
/// Memory that the child may touch, and addresses that it may reserve, beyond the parent's.
const MEMORY_LIMIT: u64 = 6 << 30;
const ADDRESS_LIMIT: u64 = 512 << 30;
const RESULT_LIMIT: usize = 1 << 30;
const WATCH_INTERVAL_MS: u8 = 20;

const ALLOWED_CALLS: [c_long; 11] = [
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_brk,
    libc::SYS_getrandom,
    libc::SYS_clock_gettime,
    libc::SYS_setitimer,
    libc::SYS_rt_sigreturn,
    libc::SYS_write,
    libc::SYS_exit_group,
];

pub fn check_errno(status: impl Into<c_long>) -> io::Result<()> {
    if status.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn build_sandbox_error(error: io::Error) -> EngineError {
    EngineError(format!("the native engine does not run, because it cannot be confined: {error}"))
}

/// Forks, calls `prepare` in the child, enters the sandbox, and calls `job`.
pub fn run_in_sandbox<S, T: Serialize + DeserializeOwned>(
    prepare: impl FnOnce() -> Result<S, EngineError>,
    job: impl FnOnce(S) -> T,
) -> Result<T, EngineError> {
    let (reader, mut writer) = io::pipe().map_err(build_sandbox_error)?;
    let (_, resident) = read_memory_usage("self").map_err(build_sandbox_error)?;
    // SAFETY: the child ends in `_exit`, never returning here. Other threads are gone in it, and a
    // lock that one of them held can only stall it until the parent's limit.
    let forked = unsafe { fork() }.map_err(|errno| build_sandbox_error(errno.into()))?;
    let ForkResult::Parent { child } = forked else {
        let result = catch_unwind(AssertUnwindSafe(|| {
            let state = prepare()?;
            enter_sandbox(&writer).map_err(build_sandbox_error)?;
            let result = Ok::<T, String>(job(state));
            serde_json::to_vec(&result).map_err(|error| EngineError(error.to_string()))
        }));
        let crashed = || Err(EngineError("the native engine failed with an internal error".into()));
        let message = result.unwrap_or_else(|_| crashed()).unwrap_or_else(|EngineError(reason)| {
            serde_json::json!({ "Err": reason }).to_string().into_bytes()
        });
        let to_error = writer.write_all(&message).is_err();
        // SAFETY: nothing of the parent's may be flushed or dropped here.
        unsafe { libc::_exit(to_error.into()) }
    };
    drop(writer);
    let message = read_child_result(child, reader, resident + MEMORY_LIMIT);
    // The child has not been reaped, so `child` is still its pid. It may have exited already.
    let _ = kill(child, Signal::SIGKILL);
    let _ = waitpid(child, None);
    let crashed = |_| Err("the native code crashed the process that confined it".to_owned());
    serde_json::from_slice::<Result<T, String>>(&message?)
        .unwrap_or_else(crashed)
        .map_err(EngineError)
}

/// A process's address space and its resident memory, in bytes.
fn read_memory_usage(process: &str) -> io::Result<(u64, u64)> {
    let text = std::fs::read_to_string(format!("/proc/{process}/statm"))?;
    let mut sizes = text.split(' ').map(|pages| pages.parse::<u64>().unwrap_or(0) * PAGE);
    Ok((sizes.next().unwrap_or(0), sizes.next().unwrap_or(0)))
}

/// Reads all that the child writes, as long as it stays within its limits.
fn read_child_result(
    child: Pid,
    mut reader: PipeReader,
    max_resident: u64,
) -> Result<Vec<u8>, EngineError> {
    let to_error = |error| EngineError(format!("cannot watch the native code: {error}"));
    let build_stop_error =
        |cause: String| Err(EngineError(format!("the native code was stopped {cause}")));
    let (start, mut message, mut chunk) = (Instant::now(), Vec::new(), vec![0; 1 << 16]);
    loop {
        let pipe = PollFd::new(reader.as_fd(), PollFlags::POLLIN);
        if poll(&mut [pipe], WATCH_INTERVAL_MS).is_ok_and(|ready_count| ready_count > 0) {
            match reader.read(&mut chunk).map_err(to_error)? {
                0 => return Ok(message),
                length => message.extend_from_slice(&chunk[..length]),
            }
        }
        if start.elapsed() > TIME_LIMIT {
            return build_stop_error(format!("after {} seconds", TIME_LIMIT.as_secs()));
        }
        let (_, resident) = read_memory_usage(&child.to_string()).map_err(to_error)?;
        if resident > max_resident || message.len() > RESULT_LIMIT {
            return build_stop_error(format!(
                "for using over {} GiB of memory",
                MEMORY_LIMIT >> 30
            ));
        }
    }
}

fn enter_sandbox(pipe: &PipeWriter) -> io::Result<()> {
    let (addresses, _) = read_memory_usage("self")?;
    let limits = [
        (Resource::RLIMIT_AS, addresses + ADDRESS_LIMIT),
        (Resource::RLIMIT_CPU, TIME_LIMIT.as_secs()),
        (Resource::RLIMIT_CORE, 0),
    ];
    for (resource, maximum) in limits {
        let limit = getrlimit(resource)?.0.min(maximum);
        setrlimit(resource, limit, limit)?;
    }
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    prctl::set_dumpable(false)?;
    let pipe_fd = pipe.as_raw_fd() as u32;
    // SAFETY: this process has one thread, and never again uses a file that is closed here.
    unsafe {
        if let Some(below) = pipe_fd.checked_sub(1) {
            check_errno(libc::syscall(libc::SYS_close_range, 0, below, 0))?;
        }
        check_errno(libc::syscall(libc::SYS_close_range, pipe_fd + 1, u32::MAX, 0))?;
        wipe_environment();
    }
    apply_system_call_filter().map_err(io::Error::other)
}

/// Overwrites the variables, which would otherwise stay readable on the stack.
///
/// # Safety
/// No other thread exists.
unsafe fn wipe_environment() {
    unsafe extern "C" {
        static environ: *const *mut libc::c_char;
    }
    // SAFETY: `environ` is null, or a list of writable C strings that ends in null.
    unsafe {
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            (*entry).write_bytes(0, libc::strlen(*entry));
            entry = entry.add(1);
        }
        libc::clearenv();
    }
}

/// A call that is not in `ALLOWED_CALLS` raises SIGSYS. One through a 32-bit interface kills the process.
fn apply_system_call_filter() -> Result<(), seccompiler::Error> {
    let rules = ALLOWED_CALLS.into_iter().map(|call| (call, Vec::new())).collect();
    let filter =
        SeccompFilter::new(rules, SeccompAction::Trap, SeccompAction::Allow, TargetArch::x86_64)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
