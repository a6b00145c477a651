//! The thread's CPU-time clock.

use nix::time::{ClockId, clock_gettime};
use std::time::Duration;

/// The processor time that this thread has used, if the system reports it.
pub fn read_thread_cpu_time() -> Option<Duration> {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).ok().map(Duration::from)
}
