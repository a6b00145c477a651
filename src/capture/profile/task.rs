//! Reads the scheduler's view of one thread from `/proc`.

use crate::model::CpuTime;
use std::{fs::File, os::unix::fs::FileExt};

/// The unit of the times in `stat`.
const CLOCK_TICK: CpuTime = 10_000;
/// The fields that are used lie within this many bytes of the start of their files.
const MAX_FILE_SIZE: usize = 512;

/// A file of one thread. It stays open, since opening it costs more than reading it.
struct TaskFile {
    path: String,
    file: Option<File>,
}

impl TaskFile {
    fn read_with<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        if self.file.is_none() {
            self.file = File::open(&self.path).ok();
        }
        let mut buffer = [0; MAX_FILE_SIZE];
        let length = self.file.as_ref()?.read_at(&mut buffer, 0).ok()?;
        parse(&String::from_utf8_lossy(&buffer[..length]))
    }
}

pub struct Task {
    statistics: TaskFile,
    status: TaskFile,
    system_call: TaskFile,
}

#[derive(Clone, Copy, Default)]
pub struct TaskUsage {
    pub cpu_time: CpuTime,
    /// How often the thread was given a processor. Zero if the kernel does not count that.
    pub timeslice_count: u64,
}

#[derive(Debug, PartialEq)]
pub struct TaskStatus {
    pub name: String,
    /// Whether it is on a processor, or waits for one.
    pub is_runnable: bool,
    cpu_time: CpuTime,
}

impl Task {
    pub fn new(pid: u32, thread: u32) -> Task {
        let [statistics, status, system_call] = ["schedstat", "stat", "syscall"]
            .map(|name| TaskFile { path: format!("/proc/{pid}/task/{thread}/{name}"), file: None });
        Task { statistics, status, system_call }
    }

    /// A later read opens them again.
    pub fn close_files(&mut self) {
        (self.statistics.file, self.status.file, self.system_call.file) = (None, None, None);
    }

    /// A kernel without scheduler statistics has the time only in clock ticks.
    pub fn read_usage(&mut self) -> Option<TaskUsage> {
        let usage = self.statistics.read_with(|line| {
            let mut fields = line.split_ascii_whitespace().map(|field| field.parse::<u64>().ok());
            let (nanoseconds, timeslice_count) = (fields.next()??, fields.nth(1)??);
            (nanoseconds > 0).then_some(TaskUsage { cpu_time: nanoseconds / 1000, timeslice_count })
        });
        usage.or_else(|| {
            Some(TaskUsage { cpu_time: self.read_status()?.cpu_time, timeslice_count: 0 })
        })
    }

    pub fn read_status(&mut self) -> Option<TaskStatus> {
        self.status.read_with(TaskStatus::parse)
    }

    /// Whether the thread, which is stopped, is at the end of a system call.
    pub fn is_in_system_call(&mut self) -> bool {
        let parse_number = |line: &str| line.split(' ').next()?.parse::<u32>().ok();
        self.system_call.read_with(parse_number).is_some()
    }
}

impl TaskStatus {
    /// Parses `id (name) state …`, whose 14th and 15th fields are the user and system time.
    fn parse(line: &str) -> Option<TaskStatus> {
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        let is_runnable = fields.next()? == "R";
        let ticks = fields.skip(10).take(2).map(|field| field.parse::<u64>().ok());
        let cpu_time = ticks.sum::<Option<u64>>()? * CLOCK_TICK;
        Some(TaskStatus { name: name.to_owned(), is_runnable, cpu_time })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_name_may_contain_parentheses() {
        let status = TaskStatus::parse("7 (a) S (b) R 1 7 7 0 -1 64 90 0 0 0 31 4 0 0 20 0 1");
        let name = "a) S (b".to_owned();
        assert_eq!(status, Some(TaskStatus { name, is_runnable: true, cpu_time: 350_000 }));
    }
}
