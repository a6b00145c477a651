//! Fits the worker threads into the process's address space limit.

use rayon::{ThreadPoolBuildError, ThreadPoolBuilder};
use std::num::NonZero;

/// The address space of one worker: its stack, its `malloc` arena and its emulator.
const BYTES_PER_THREAD: u64 = 128 << 20;

/// Under `ulimit -v`, starts only as many workers as fit in a third of the limit, which leaves the
/// rest for inputs and guest memory. Results do not depend on the number of workers.
pub fn limit_thread_count() -> Result<(), ThreadPoolBuildError> {
    let Some(limit) = read_address_space_limit() else { return Ok(()) };
    let configured_count =
        std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    let requested_count = configured_count.or(std::thread::available_parallelism().ok());
    let max_count = (limit / 3 / BYTES_PER_THREAD).max(1) as usize;
    if requested_count.map_or(1, NonZero::get) <= max_count {
        return Ok(());
    }
    ThreadPoolBuilder::new().num_threads(max_count).build_global()
}

/// The soft `RLIMIT_AS` in bytes, unless it is unlimited.
fn read_address_space_limit() -> Option<u64> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    let values = limits.lines().find_map(|line| line.strip_prefix("Max address space"))?;
    values.split_whitespace().next()?.parse().ok()
}
