//! Replays the recorded calls of a snapshot, and compares each with the JVM's result.

use super::replay::CallRequest;
use super::{Error, Result, ResultExt};
use crate::ci::Status;
use crate::engine::{Emulator, EngineKind};
use crate::read::{Dump, Selection};
use crate::replay::recorded::{
    CallId, CallReader, CallVerdict, RecordedReplay, list_recorded_calls,
};
use crate::replay::{Replayer, Scenario, build_recorded_scenario};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Each worker has its own copy of a state and of the bytecode.
const MAX_WORKER_COUNT: usize = 8;

/// The recorded calls of the methods that match `selection`, or only that with `number`.
pub fn select_calls(
    dump: &Dump,
    selection: &Selection,
    number: Option<usize>,
) -> Result<Vec<CallId>> {
    let mut calls = list_recorded_calls(dump, selection);
    calls.retain(|call| number.is_none_or(|number| number == call.number));
    let name = dump.name();
    Err(Error::Input(match number {
        _ if !calls.is_empty() => return Ok(calls),
        _ if dump.runs().iter().all(|process| process.call_recording.is_none()) => {
            format!("{name} has no recorded call; use `reheat capture --calls N`")
        }
        Some(number) => format!("{name} has no recorded call {number} of a selected method"),
        None => format!("{name} has no recorded call of a selected method"),
    }))
}

/// The JVM at the entry of the call that `scenario` names, if it names one.
pub fn open_scenario_state(dump: &Dump, scenario: &Scenario) -> Result<Option<Dump>> {
    let Some(number) = scenario.recorded_call else { return Ok(None) };
    let call = select_calls(dump, &Selection::default(), Some(number))?[0];
    Ok(Some(CallReader::new(dump).open_call(call).into_job_result()?.dump))
}

fn replay_call(
    dump: &Dump,
    reader: &mut CallReader,
    id: CallId,
    request: &CallRequest,
) -> Result<RecordedReplay> {
    let call = reader.open_call(id).into_job_result()?;
    let replayer = Replayer::new(&call.dump, call.index, &request.scenario, request.options)
        .into_job_result()?;
    let replay = request.replay_cases(&replayer, std::slice::from_ref(&call.case))?.remove(0);
    let args = match replay.changed_args.is_empty() && replay.args.len() == call.case.args.len() {
        true => replay.args.clone(),
        false => (replayer.read_entry_arguments(&mut Emulator::new()?, &call.case))
            .unwrap_or_else(|| call.case.args.iter().map(|argument| argument.0.clone()).collect()),
    };
    let header = dump.headers()[id.method_index].clone();
    Ok(RecordedReplay { number: id.number, header, args, replay })
}

/// Returns one result for each of `calls`, which are in ascending order.
pub fn replay_calls(
    dump: &Dump,
    calls: &[CallId],
    request: &CallRequest,
) -> Result<Vec<RecordedReplay>> {
    let next_index = AtomicUsize::new(0);
    let run_worker = || {
        let mut reader = CallReader::new(dump);
        let assigned = std::iter::from_fn(|| calls.get(next_index.fetch_add(1, Ordering::Relaxed)));
        assigned.map(|&id| replay_call(dump, &mut reader, id, request)).collect::<Result<Vec<_>>>()
    };
    let groups = match request.engine {
        // The sandbox is a fork of this process, in which no other thread may hold a lock.
        EngineKind::Native => vec![run_worker()],
        _ => rayon::broadcast(|worker| match worker.index() < MAX_WORKER_COUNT {
            true => run_worker(),
            false => Ok(Vec::new()),
        }),
    };
    let mut results: Vec<_> =
        groups.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    results.sort_by_key(|result| result.number);
    Ok(results)
}

pub fn compute_status(results: &[RecordedReplay]) -> Status {
    let get_status = |result: &RecordedReplay| match result.get_verdict() {
        CallVerdict::Matched => Status::Clean,
        CallVerdict::Differed => Status::Findings,
        CallVerdict::Stopped => Status::Incomplete,
    };
    results.iter().map(get_status).max().unwrap_or(Status::Clean)
}

/// A scenario, as TOML, of the first call of the last compiled version among `calls`.
pub fn build_scenario(dump: &Dump, calls: &[CallId], request: &CallRequest) -> Result<String> {
    let get_header = |call: &CallId| &dump.headers()[call.method_index];
    let last = calls.iter().rev().max_by_key(|call| get_header(call).id);
    let &id = last.ok_or_else(|| Error::Input("there is no recorded call".into()))?;
    let is_same_method = |call| {
        let [left, right] = [call, &id].map(get_header);
        (&left.name, &left.descriptor) == (&right.name, &right.descriptor)
    };
    if !calls.iter().all(is_same_method) {
        let message =
            "several methods have recorded calls; choose one with --method, --id or --call";
        return Err(Error::Input(message.into()));
    }
    let call = CallReader::new(dump).open_call(id).into_job_result()?;
    build_recorded_scenario(&mut Emulator::new()?, dump, id, &call, request.options)
        .into_job_result()
}
