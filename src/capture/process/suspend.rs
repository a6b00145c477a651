//! Suspends every thread of a running process.
//!
//! It uses ptrace and never `SIGSTOP`, so the kernel resumes the process even if the tracer is killed.

use super::sys::{self, ResumeRequest, WaitStatus};
use super::threads::{is_traced, list_threads};
use crate::capture::error::{CaptureError, Result};
use crate::output_file::SignalMaskGuard;
use nix::sys::ptrace::{self, Options};
use std::time::{Duration, Instant};
use std::{collections::BTreeMap, io};

/// How long threads may take to stop. One in an uninterruptible wait may never stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// A suspended process. Dropping this resumes it.
pub struct SuspendedProcess {
    /// The threads that were asked to stop, each with the signal that it was about to receive.
    threads: BTreeMap<u32, i32>,
    _signal_mask: SignalMaskGuard,
}

impl SuspendedProcess {
    pub fn suspend(pid: u32) -> Result<SuspendedProcess> {
        let mut process =
            SuspendedProcess { threads: BTreeMap::new(), _signal_mask: SignalMaskGuard::new() };
        let deadline = Instant::now() + STOP_TIMEOUT;
        // A thread may start another before it stops.
        loop {
            let mut running = list_threads(pid)?;
            running.retain(|thread| !process.threads.contains_key(thread));
            if running.is_empty() {
                return Ok(process);
            }
            for &thread in &running {
                // Seizing fails for a thread that we trace already, and then is not needed.
                let seized = ptrace::seize(sys::to_pid(thread), Options::empty());
                match ptrace::interrupt(sys::to_pid(thread)).or(seized).map_err(io::Error::from) {
                    Err(cause) if thread == pid => return Err(CaptureError::Refused(pid, cause)),
                    Err(cause) if is_traced(thread) => {
                        return Err(CaptureError::Refused(pid, cause));
                    }
                    _ => process.threads.insert(thread, 0),
                };
            }
            for thread in running {
                process.threads.insert(thread, wait_for_stop(thread, deadline)?);
            }
        }
    }
}

impl Drop for SuspendedProcess {
    fn drop(&mut self) {
        for (&thread, &signal) in &self.threads {
            // A thread that has ended needs nothing, and one that never stopped is detached at our exit.
            let _ = sys::resume_thread(thread, ResumeRequest::Detach(signal));
        }
    }
}

/// Returns the signal that the thread must receive when it resumes, or zero.
fn wait_for_stop(thread: u32, deadline: Instant) -> Result<i32> {
    loop {
        match sys::poll_thread(thread) {
            Ok(Some(WaitStatus::Signal(signal))) => return Ok(signal),
            Ok(Some(_)) | Err(_) => return Ok(0),
            Ok(None) if Instant::now() > deadline => {
                return Err(CaptureError::Busy("one of its threads does not stop"));
            }
            Ok(None) => std::thread::sleep(Duration::from_micros(200)),
        }
    }
}
