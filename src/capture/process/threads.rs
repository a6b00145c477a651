//! Reads the state of a process's threads from `/proc`.

use crate::capture::error::{CaptureError, Result};

pub fn list_threads(pid: u32) -> Result<Vec<u32>> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task"));
    let tasks = tasks.map_err(|_| CaptureError::NoSuchProcess(pid))?;
    Ok(tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok()).collect())
}

fn read_status(thread: u32) -> Option<String> {
    std::fs::read(format!("/proc/{thread}/status")).ok().map(String::from_utf8_lossy_owned)
}

fn find_status_value<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(":\t"))
}

fn read_status_number(thread: u32, key: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(find_status_value(&read_status(thread)?, key)?, radix).ok()
}

pub struct ThreadStatus {
    /// At most 15 bytes of its name.
    pub name: String,
    /// Whether it is on a processor or waits for one.
    pub is_running: bool,
    /// How often it has left a processor.
    pub switch_count: u64,
}

impl ThreadStatus {
    pub fn read(thread: u32) -> Option<ThreadStatus> {
        let status = read_status(thread)?;
        let get_count = |key| find_status_value(&status, key)?.parse::<u64>().ok();
        Some(ThreadStatus {
            name: find_status_value(&status, "Name")?.to_owned(),
            is_running: find_status_value(&status, "State")?.starts_with('R'),
            switch_count: get_count("voluntary_ctxt_switches")?
                + get_count("nonvoluntary_ctxt_switches")?,
        })
    }
}

pub fn get_process_id(thread: u32) -> Option<u32> {
    read_status_number(thread, "Tgid", 10).map(|pid| pid as u32)
}

/// Distinguishes a thread that has another tracer from one that has just exited.
pub fn is_traced(thread: u32) -> bool {
    read_status_number(thread, "TracerPid", 10).is_some_and(|tracer| tracer != 0)
}

/// Whether a thread of process `pid` has a `SIGTRAP` that is not yet delivered.
pub fn has_pending_trap(pid: u32) -> bool {
    list_threads(pid).unwrap_or_default().into_iter().any(|thread| {
        read_status_number(thread, "SigPnd", 16)
            .is_some_and(|signals| signals >> (libc::SIGTRAP - 1) & 1 != 0)
    })
}
