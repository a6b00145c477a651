//! Distributes the methods of one dump over all threads, each of which has its own fuzzer.

use crate::fuzz::{Fuzzer, MethodResult, Options};
use crate::job::Result;
use crate::job::check::suppress_panic_messages;
use crate::job::event::{Event, Listener};
use crate::read::Dump;
use crate::verify::catch_internal_error;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The result of a method, or why it has none.
pub type Outcome = std::result::Result<MethodResult, String>;

/// Returns the outcome of each of the methods at `indexes`, in that order.
pub fn fuzz_methods(
    dump: &Dump,
    indexes: &[usize],
    options: &Options,
    listener: Listener,
) -> Result<Vec<Outcome>> {
    let next_task = AtomicUsize::new(0);
    let run_worker = || -> Result<Vec<(usize, Outcome)>> {
        let (mut idle_fuzzer, mut outcomes) = (None, Vec::new());
        loop {
            let task = next_task.fetch_add(1, Ordering::Relaxed);
            let Some(&index) = indexes.get(task) else { return Ok(outcomes) };
            let mut fuzzer = idle_fuzzer.take().map_or_else(|| Fuzzer::new(dump), Ok)?;
            let result = suppress_panic_messages(|| {
                catch_internal_error(|| fuzzer.fuzz_method(index, options))
            });
            // A panic may leave the fuzzer inconsistent.
            idle_fuzzer = result.is_ok().then_some(fuzzer);
            outcomes.push((task, result.and_then(|it| it.map_err(|error| error.to_string()))));
            listener(Event::MethodFinished);
        }
    };
    let worker_outcomes = rayon::broadcast(|_| run_worker()).into_iter();
    let mut outcomes = worker_outcomes.collect::<Result<Vec<_>>>()?.concat();
    outcomes.sort_by_key(|&(task, _)| task);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}
