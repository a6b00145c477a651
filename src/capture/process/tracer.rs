//! Runs a command, and reports to an [`Observer`] while one of its threads is stopped.
//!
//! The kernel stops an exiting thread before it releases its address space. When a process's main
//! thread is in that stop, the others are exiting too, so its memory no longer changes. If the tracer
//! is killed, the kernel resumes every tracee.

use super::breakpoints::{self, BreakpointHit};
use super::sys::{self, ResumeRequest, SignalForwarder, SuspendedChild, WaitStatus};
use super::{threads, x86_64};
use crate::capture::error::{CaptureError, Result};
use crate::model::Address;
use nix::sys::ptrace::{self, Options};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};
use std::{collections::BTreeSet, ffi::OsString, io, process::ExitStatus};

const OPTIONS: Options = Options::PTRACE_O_TRACECLONE
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEEXIT);
/// How long a thread that has hit a breakpoint may take to report it.
const TRAP_TIMEOUT: Duration = Duration::from_secs(5);

/// Receives the events of the command's processes.
pub trait Observer {
    /// Process `pid` has started a new program.
    fn handle_exec(&mut self, pid: u32);
    /// The new `thread` of process `pid` has not run yet.
    fn handle_new_thread(&mut self, pid: u32, thread: u32);
    /// `thread` has ended.
    fn handle_thread_end(&mut self, thread: u32);
    /// A thread of process `pid` is stopped at a breakpoint. Returns whether the observer set it.
    fn handle_breakpoint(&mut self, pid: u32, hit: BreakpointHit) -> bool;
    /// `thread` is stopped at the sampling signal, at `pc`.
    fn handle_sample(&mut self, thread: u32, pc: Address);
    /// The command has ended. Tracing ends next, so no breakpoint may remain.
    fn remove_breakpoints(&mut self);
    /// Process `pid` is stopped at its exit with `status`, or else outlives the command.
    fn handle_end(&mut self, pid: u32, status: Option<ExitStatus>);
}

/// Runs the command, and returns its status.
pub fn trace_command(command: &[OsString], observer: &mut impl Observer) -> Result<ExitStatus> {
    let name = command.first().map_or_else(String::new, |word| word.to_string_lossy().into());
    let to_launch_error = |cause| CaptureError::Launch(name.clone(), cause);
    let mut child = SuspendedChild::fork(command).map_err(to_launch_error)?;
    let pid = child.pid;
    ptrace::seize(sys::to_pid(pid), OPTIONS)
        .map_err(|cause| CaptureError::Refused(pid, cause.into()))?;
    let forwarder = SignalForwarder::install(pid).map_err(to_launch_error)?;
    child.release().map_err(to_launch_error)?;
    let mut tracer = Tracer { observer, programs: BTreeSet::new() };
    let status = tracer.run_until_exit(pid).map_err(to_launch_error)?;
    drop(forwarder);
    tracer.finish();
    child.take_exec_error().map_or(Ok(status), |cause| Err(to_launch_error(cause)))
}

struct Tracer<'a, O> {
    observer: &'a mut O,
    /// The processes that have called `exec`. Any other child has its parent's memory or a copy.
    programs: BTreeSet<u32>,
}

impl<O: Observer> Tracer<'_, O> {
    fn run_until_exit(&mut self, root: u32) -> io::Result<ExitStatus> {
        loop {
            let (thread, wait_status) = sys::wait_any()?;
            self.handle_wait_status(thread, wait_status);
            if let WaitStatus::Ended(status) = wait_status
                && thread == root
            {
                return Ok(ExitStatus::from_raw(status));
            }
        }
    }

    /// Reports the processes that outlive the command.
    fn finish(mut self) {
        self.observer.remove_breakpoints();
        // A breakpoint's `SIGTRAP` would kill a thread that receives it untraced.
        let deadline = Instant::now() + TRAP_TIMEOUT;
        loop {
            let is_pending = self.programs.iter().any(|&pid| threads::has_pending_trap(pid));
            while let Ok(Some((thread, wait_status))) = sys::poll_any() {
                self.handle_wait_status(thread, wait_status);
            }
            if !is_pending || Instant::now() > deadline {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.programs.iter().for_each(|&pid| self.observer.handle_end(pid, None));
    }

    fn handle_wait_status(&mut self, thread: u32, wait_status: WaitStatus) {
        let request = match wait_status {
            WaitStatus::Ended(_) => {
                self.programs.remove(&thread);
                return self.observer.handle_thread_end(thread);
            }
            WaitStatus::Signal(libc::SIGTRAP) if self.handle_trap(thread) => {
                ResumeRequest::Continue(0)
            }
            WaitStatus::Signal(sys::SAMPLING_SIGNAL) if sys::is_sampling_signal(thread) => {
                let pc = x86_64::read_pc(sys::to_pid(thread));
                pc.into_iter().for_each(|pc| self.observer.handle_sample(thread, pc));
                ResumeRequest::Continue(0)
            }
            WaitStatus::Signal(signal) => ResumeRequest::Continue(signal),
            WaitStatus::Event(libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => {
                if let Some(pid) = threads::get_process_id(thread).filter(|&pid| pid != thread) {
                    self.observer.handle_new_thread(pid, thread);
                }
                ResumeRequest::Continue(0)
            }
            WaitStatus::Event(libc::PTRACE_EVENT_STOP, _) => ResumeRequest::Listen,
            WaitStatus::Event(libc::PTRACE_EVENT_EXEC, _) => {
                self.programs.insert(thread);
                self.observer.handle_exec(thread);
                ResumeRequest::Continue(0)
            }
            WaitStatus::Event(libc::PTRACE_EVENT_EXIT, _) if self.programs.remove(&thread) => {
                let status =
                    ptrace::getevent(sys::to_pid(thread)).map_or(libc::SIGKILL, |it| it as i32);
                self.observer.handle_end(thread, Some(ExitStatus::from_raw(status)));
                ResumeRequest::Continue(0)
            }
            WaitStatus::Event(..) => ResumeRequest::Continue(0),
        };
        // This fails only if the thread was killed meanwhile, which the next wait reports.
        let _ = sys::resume_thread(thread, request);
    }

    /// Returns whether the `SIGTRAP` came from one of the observer's breakpoints.
    fn handle_trap(&mut self, thread: u32) -> bool {
        let hit = breakpoints::get_hit(thread);
        hit.and_then(|hit| Some((threads::get_process_id(thread)?, hit)))
            .is_some_and(|(pid, hit)| self.observer.handle_breakpoint(pid, hit))
    }
}
