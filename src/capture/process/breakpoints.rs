//! Hardware breakpoints in a traced process. They change no byte of it.
//!
//! They are perf events, not ptrace's debug registers. Those stay set when the tracer is killed,
//! and the next hit then kills the process; an event ends with our file descriptor.

use super::sys::{self, Trigger};
use super::{threads, x86_64};
use crate::model::Address;
use std::{io, os::fd::OwnedFd};

/// Breakpoints in every thread of one process. Dropping this removes them.
pub struct Breakpoints {
    _events: Vec<OwnedFd>,
}

/// A breakpoint in one thread. Dropping this removes it.
pub struct ThreadBreakpoint {
    pub trigger: Trigger,
    _event: OwnedFd,
}

/// A thread that a [`Trigger`] has stopped.
#[derive(Clone, Copy)]
pub struct BreakpointHit {
    pub thread: u32,
    /// That of the trigger, or zero if it has none.
    pub address: Address,
    /// The first two arguments of the function at `address`. `None` if the thread is not there, as
    /// when it had blocked `SIGTRAP` and ran on.
    pub arguments: Option<[u64; 2]>,
}

impl BreakpointHit {
    /// Whether the trigger is a [`Trigger::CpuTime`].
    pub fn is_tick(&self) -> bool {
        self.address == 0
    }
}

impl ThreadBreakpoint {
    pub fn set(thread: u32, trigger: Trigger) -> io::Result<ThreadBreakpoint> {
        Ok(ThreadBreakpoint { trigger, _event: sys::open_trigger_event(thread, trigger, false)? })
    }
}

impl Breakpoints {
    /// New threads inherit the breakpoints. A processor has four.
    pub fn set(pid: u32, triggers: &[Trigger]) -> io::Result<Breakpoints> {
        let mut events = Vec::new();
        for thread in threads::list_threads(pid).map_err(io::Error::other)? {
            for &trigger in triggers {
                match sys::open_trigger_event(thread, trigger, true) {
                    Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => {}
                    event => events.push(event?),
                }
            }
        }
        Ok(Breakpoints { _events: events })
    }
}

/// The breakpoint that caused the `SIGTRAP` at which `thread` is stopped, if one did.
pub fn get_hit(thread: u32) -> Option<BreakpointHit> {
    let (code, address) = sys::get_signal_source(thread).ok()?;
    let read_arguments = || x86_64::read_arguments(sys::to_pid(thread), address);
    (code == libc::TRAP_PERF).then(|| BreakpointHit {
        thread,
        address,
        arguments: read_arguments(),
    })
}
