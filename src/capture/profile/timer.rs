//! Interrupts the threads of a process as they use CPU time.
//!
//! It needs only `/proc` and a signal. The tracer suppresses that signal, and a process ignores it
//! by default, so it is harmless even if the tracer is killed.

use super::task::{Task, TaskUsage};
use crate::capture::process::{list_threads, send_sampling_signal};
use crate::model::CpuTime;
use crate::output_file::SignalMaskGuard;
use rustc_hash::FxHashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// The microseconds between two polls. They are random, so that no periodic program is in phase.
const POLL_INTERVAL: std::ops::Range<u64> = 4000..10_000;
/// A thread is interrupted only after it has used this much.
const MIN_SAMPLE_TIME: CpuTime = 1000;
/// The interval is at least this for each interrupted thread, since the tracer serves one at a time.
const INTERVAL_PER_SAMPLE: Duration = Duration::from_millis(1);
/// The interval is at least this for each polled thread, which bounds the timer's own CPU time.
const INTERVAL_PER_POLL: Duration = Duration::from_micros(100);
/// Threads are listed, and idle ones polled, once in this many polls.
const FULL_POLL_PERIOD: u64 = 8;
/// The files of only this many threads stay open, since descriptors are limited.
const MAX_OPEN_TASK_COUNT: usize = 64;

pub struct Sample {
    /// What the thread has used since its last sample.
    pub cpu_time: CpuTime,
    pub thread_name: String,
}

struct ThreadState {
    task: Task,
    /// The usage at the last poll.
    usage: TaskUsage,
    /// The CPU time that earlier samples stand for.
    sampled_time: CpuTime,
    /// The index of the last poll at which the CPU time had advanced.
    active_poll_index: u64,
    /// The thread's name and timeslice count when the signal was sent, until it stops at that.
    pending_signal: Option<(String, u64)>,
}

#[derive(Clone, Default)]
struct ThreadTable(Arc<Mutex<FxHashMap<u32, ThreadState>>>);

impl ThreadTable {
    fn lock(&self) -> MutexGuard<'_, FxHashMap<u32, ThreadState>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Dropping this stops the timer.
pub struct SamplingTimer {
    threads: ThreadTable,
    /// The thread ends when the sender is dropped.
    worker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl SamplingTimer {
    pub fn start(pid: u32) -> SamplingTimer {
        let (threads, (sender, receiver)) = (ThreadTable::default(), mpsc::channel());
        let table = threads.clone();
        // The thread inherits the mask, so termination signals reach only the tracer.
        let _signal_mask = SignalMaskGuard::new();
        let thread = thread::spawn(move || poll_until_disconnected(pid, &table, &receiver));
        SamplingTimer { threads, worker: Some((sender, thread)) }
    }

    /// The sample for `thread`, which is stopped at the sampling signal, if this timer sent that.
    pub fn take_sample(&self, thread: u32) -> Option<Sample> {
        let mut threads = self.threads.lock();
        let state = threads.get_mut(&thread)?;
        let (thread_name, timeslice_count) = state.pending_signal.take()?;
        let usage = state.task.read_usage()?;
        // It had woken and was waiting for a processor, so it is where it slept and not where it
        // used its time. Its next sample stands for that time too.
        if usage.timeslice_count != timeslice_count && state.task.is_in_system_call() {
            return None;
        }
        let previous_time = std::mem::replace(&mut state.sampled_time, usage.cpu_time);
        Some(Sample { cpu_time: usage.cpu_time.saturating_sub(previous_time), thread_name })
    }
}

impl Drop for SamplingTimer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.worker.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn poll_until_disconnected(pid: u32, table: &ThreadTable, receiver: &Receiver<()>) {
    for poll_index in 0.. {
        if poll_index % FULL_POLL_PERIOD == 0 {
            let Ok(ids) = list_threads(pid) else { return };
            let mut threads = table.lock();
            let take_state =
                |id| (id, threads.remove(&id).unwrap_or_else(|| ThreadState::new(pid, id)));
            *threads = ids.into_iter().map(take_state).collect();
        }
        let (mut min_interval, mut due_threads) = (Duration::ZERO, Vec::new());
        for (index, (&id, state)) in table.lock().iter_mut().enumerate() {
            let is_active = poll_index - state.active_poll_index < FULL_POLL_PERIOD;
            if is_active || poll_index % FULL_POLL_PERIOD == 0 {
                min_interval += INTERVAL_PER_POLL;
                due_threads.extend(state.poll_thread(poll_index).then_some(id));
            }
            if index >= MAX_OPEN_TASK_COUNT {
                state.task.close_files();
            }
        }
        for id in due_threads {
            min_interval += INTERVAL_PER_SAMPLE;
            // This fails only if the thread has ended.
            let _ = send_sampling_signal(pid, id);
        }
        let interval = Duration::from_micros(fastrand::u64(POLL_INTERVAL)).max(min_interval);
        if receiver.recv_timeout(interval) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

impl ThreadState {
    fn new(pid: u32, thread: u32) -> ThreadState {
        let (usage, sampled_time, active_poll_index, pending_signal) = Default::default();
        ThreadState {
            task: Task::new(pid, thread),
            usage,
            sampled_time,
            active_poll_index,
            pending_signal,
        }
    }

    /// Returns whether the thread is to be interrupted.
    fn poll_thread(&mut self, poll_index: u64) -> bool {
        let Some(usage) = self.task.read_usage() else { return false };
        if std::mem::replace(&mut self.usage, usage).cpu_time != usage.cpu_time {
            self.active_poll_index = poll_index;
        }
        // A blocked thread's pc says nothing of where it used its time.
        if usage.cpu_time.saturating_sub(self.sampled_time) >= MIN_SAMPLE_TIME
            && let Some(status) = self.task.read_status().filter(|status| status.is_runnable)
        {
            self.pending_signal = Some((status.name, usage.timeslice_count));
            return true;
        }
        false
    }
}
