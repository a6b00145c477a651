//! Presents the JVM as it was at the entry of a recorded call, as a dump of its own.
//!
//! Code, klasses and bytecode come from the rest of the snapshot. Every object comes from the
//! call's state, so each address of an object is translated.

mod methods;
mod process;
mod state;

use super::snapshot::build_corruption_error;
use super::{Dump, ReadError};
use crate::model::{CallRecording, Compiler, RecordedCall, VmProcess};
use methods::EntryInput;
use state::EntryState;
use std::sync::Arc;

/// Reads the states of one VM process. That is fastest in ascending order.
pub struct StateReader<'a> {
    dump: &'a Dump,
    run: usize,
    recording: &'a CallRecording,
    state: EntryState,
    /// Shared with the last dump that was returned. It is changed in place once that is dropped.
    process: Arc<VmProcess>,
}

impl<'a> StateReader<'a> {
    /// `recording` is that of the process with the index `run`.
    pub fn new(dump: &'a Dump, run: usize, recording: &'a CallRecording) -> Self {
        let process = Arc::new(process::create_process(&dump.runs()[run], recording));
        StateReader { dump, run, recording, state: EntryState::default(), process }
    }

    /// The JVM at the entry of `call`, with the methods that could then be called.
    pub fn open_state(&mut self, call: &RecordedCall) -> Result<Dump, ReadError> {
        let (dump, recording) = (self.dump, self.recording);
        self.state
            .seek(recording, call.state_index)
            .map_err(|error| error.in_input(dump.name()))?;
        if !self.state.methods.contains_key(&call.method_id) {
            let error = build_corruption_error("a recorded call's state lacks its method");
            return Err(error.in_input(dump.name()));
        }
        let process = Arc::make_mut(&mut self.process);
        let objects =
            process::update_process(process, &dump.runs()[self.run], recording, &self.state);
        process.java_runtime.thread = call.thread;
        let (mut headers, mut methods) = (Vec::new(), Vec::new());
        for (index, header) in dump.headers().iter().enumerate() {
            if header.run == self.run
                && header.compiler != Compiler::Native
                && let Some(constants) = self.state.methods.get(&header.id)
            {
                headers.push(crate::model::Header { run: 0, ..header.clone() });
                methods.push((index, constants.clone()));
            }
        }
        let reader = EntryInput {
            source: dump.reader.clone(),
            run: self.run,
            process: self.process.clone(),
            headers,
            methods,
            objects,
            placeholders: Default::default(),
        };
        Ok(Dump { name: dump.name.clone(), reader: Arc::new(reader), bytes: dump.bytes.clone() })
    }
}
