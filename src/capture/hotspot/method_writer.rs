//! Encodes and compresses methods on a second thread, while the first reads the next ones.

use super::stubs::Stubs;
use crate::model::{ConstantDetail, Method, RelocationKind};
use crate::read::snapshot::Recording;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

/// How many methods may wait to be encoded.
const QUEUE_LENGTH: usize = 256;

pub struct MethodWriter {
    queue: SyncSender<Method>,
    thread: JoinHandle<(Recording, usize)>,
}

impl MethodWriter {
    pub fn start() -> MethodWriter {
        let (queue, methods) = mpsc::sync_channel(QUEUE_LENGTH);
        MethodWriter { queue, thread: thread::spawn(|| record_methods(methods)) }
    }

    pub fn add_method(&self, stubs: &Stubs, mut method: Method) {
        if let Err(cause) = stubs.link_method(&mut method) {
            method
                .unusable_reason
                .get_or_insert(format!("its calls could not be unlinked: {cause}"));
        }
        // This fails only after a panic in the thread, which `finish` passes on.
        let _ = self.queue.send(method);
    }

    /// The methods with the literals that they name, and how many of them are unusable.
    pub fn finish(self) -> (Recording, usize) {
        drop(self.queue);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn record_methods(methods: Receiver<Method>) -> (Recording, usize) {
    let (mut recording, mut defective_count) = (Recording::default(), 0);
    for method in methods {
        for row in &method.relocations.rows {
            if let RelocationKind::Oop(Some(constant)) = &row.kind
                && let Some(ConstantDetail::Text(text)) = &constant.detail
            {
                recording.run.literals.insert(text.clone());
            }
        }
        defective_count += usize::from(method.unusable_reason.is_some());
        recording.add(&method);
    }
    (recording, defective_count)
}
