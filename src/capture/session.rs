//! The final read of a JVM, while all of its threads are stopped.

use super::error::{CaptureError, Result};
use super::hotspot::{Knowledge, Recorder, Vm};
use super::process::{Library, Memory, SuspendedProcess};
use super::{CaptureOptions, CapturedJvm};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How long to wait until no collection is in progress.
const COLLECTION_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Session<'a> {
    libjvm: Rc<Library>,
    knowledge: &'a Knowledge,
    /// What was read while the JVM ran.
    recorder: Option<Recorder>,
}

impl<'a> Session<'a> {
    pub fn new(libjvm: Rc<Library>, knowledge: &'a Knowledge, recorder: Option<Recorder>) -> Self {
        Session { libjvm, knowledge, recorder }
    }

    fn open_vm(&self, memory: Memory) -> Result<Vm> {
        Vm::open(memory, self.libjvm.clone(), self.knowledge)
    }

    /// Reads a JVM whose `memory` no longer changes.
    pub fn read_stopped(self, memory: Memory, options: &CaptureOptions) -> Result<CapturedJvm> {
        let recorder = match self.recorder {
            Some(mut recorder) => {
                recorder.vm.memory = memory;
                recorder
            }
            None => Recorder::new(self.open_vm(memory)?)?,
        };
        recorder.finish(options)
    }

    /// Suspends process `pid` outside a collection, reads it, and resumes it.
    pub fn read_running(self, pid: u32, options: &CaptureOptions) -> Result<CapturedJvm> {
        // An unknown libjvm fails here, before the JVM is suspended.
        let vm = self.open_vm(Memory::from_process(pid)?)?;
        let deadline = Instant::now() + COLLECTION_TIMEOUT;
        while Instant::now() < deadline {
            let suspended = SuspendedProcess::suspend(pid)?;
            vm.memory.clear_cache();
            if !vm.is_collecting()? || vm.has_crashed() {
                return self.read_stopped(Memory::from_process(pid)?, options);
            }
            drop(suspended);
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(CaptureError::Busy("it is collecting garbage all the time"))
    }
}
