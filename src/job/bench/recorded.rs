//! Measures recorded calls, each in the state that the JVM had at its entry.

use super::hottest::{Candidate, list_candidates};
use super::measure::{MeasureOptions, Subject, collect_results, compare_subjects, create_bencher};
use crate::bench::TimingOptions;
use crate::capture::CaptureOptions;
use crate::engine::Emulator;
use crate::job::capture::{CaptureTarget, capture_snapshot};
use crate::job::event::{Event, Listener};
use crate::job::input::open_dump;
use crate::job::replay::CallRequest;
use crate::job::{Error, Result, ResultExt};
use crate::read::{Dump, ReadOptions, Selection};
use crate::replay::Version;
use crate::replay::recorded::CallReader;
use crate::report::bench::{BenchResults, Group, GroupKind, HotMethod};
use std::{ffi::OsString, path::Path};

/// The number of methods that are measured if none is selected.
pub const DEFAULT_METHOD_COUNT: usize = 3;
pub const DEFAULT_CALL_COUNT: u32 = 3;

/// How many recorded calls are measured.
#[derive(Clone, Copy)]
pub struct RecordedLimits {
    /// The default is all that are selected, or [`DEFAULT_METHOD_COUNT`] without a selection.
    pub method_count: Option<usize>,
    /// For each method.
    pub call_count: u32,
}

/// Runs `command`, and opens the snapshot of its samples and calls. That is kept at `output`, if
/// that is given. A command that fails is still measured.
pub fn capture_command(
    command: &[OsString],
    output: Option<&Path>,
    read_options: &ReadOptions,
    selection: &Selection,
    call_count: u32,
    listener: Listener,
) -> Result<Dump> {
    let directory = tempfile::tempdir()
        .map_err(|error| Error::Input(format!("cannot create a temporary directory: {error}")))?;
    let temporary_path = directory.path().join("snapshot.reheat");
    let path = output.unwrap_or(&temporary_path);
    let (selection, defaults) = (selection.clone(), CaptureOptions::default());
    let options = CaptureOptions { selection, profile: true, call_count, ..defaults };
    let forward_event = |event: Event| {
        if output.is_some() || !matches!(event, Event::Note(_)) {
            listener(event);
        }
    };
    let target = CaptureTarget::Command(command.to_vec());
    let results = capture_snapshot(&target, path, &options, &forward_event)?;
    if let Some(status) = results.command_status.filter(|status| !status.success()) {
        listener(Event::Warning(format!("the command failed with {status}")));
    }
    match results.method_count {
        // The samples are of use even if no call could be recorded.
        Err(error) if output.is_none() && path.exists() => {
            listener(Event::Warning(error.to_string()))
        }
        result => drop(result?),
    }
    Ok(open_dump(path, read_options)?)
}

/// Measures the methods of `selection`, or without one the hottest. Each method's calls share the
/// duration.
pub fn measure_recorded_calls<'a>(
    dump: &'a Dump,
    selection: &Selection,
    limits: RecordedLimits,
    request: &CallRequest,
    options: MeasureOptions,
) -> Result<BenchResults<'a>> {
    let default_count =
        if *selection == Selection::default() { DEFAULT_METHOD_COUNT } else { usize::MAX };
    let candidates = list_candidates(dump, selection)?.into_iter();
    let (mut reader, mut groups) = (CallReader::new(dump), Vec::new());
    for Candidate { index, hottest_index, share, calls } in
        candidates.take(limits.method_count.unwrap_or(default_count).max(1))
    {
        let call_count = calls.len().min(limits.call_count.max(1) as usize);
        let mut benchmarks = Vec::new();
        for position in 0..call_count {
            let call =
                reader.open_call(calls[position * calls.len() / call_count]).into_job_result()?;
            let bencher = create_bencher(Version { dump: &call.dump, index: call.index }, request)?;
            let subject =
                Subject { version: Version { dump, index }, bencher: &bencher, case: &call.case };
            let timing_options = options.to_timing_options(request).map(|options| TimingOptions {
                duration: options.duration / call_count as u32,
                ..options
            });
            benchmarks.push(subject.measure(timing_options)?);
        }
        let header = &dump.headers()[index];
        let method = HotMethod {
            file: dump.name(),
            header,
            process: &dump.runs()[header.run],
            hottest_version: dump.method(hottest_index)?,
            share,
            recorded_call_count: calls.len(),
        };
        groups.push(Group { benchmarks, kind: GroupKind::Recorded(Box::new(method)) });
    }
    Ok(collect_results(groups, request))
}

/// Compares the first recorded call of the hottest selected method of each of two `sides`.
pub fn compare_recorded_calls<'a>(
    sides: [(&'a Dump, &Selection); 2],
    request: &CallRequest,
    options: MeasureOptions,
) -> Result<BenchResults<'a>> {
    let mut opened_calls = Vec::new();
    for (dump, selection) in sides {
        let Candidate { index, calls, .. } = list_candidates(dump, selection)?.remove(0);
        let Some(&id) = calls.first() else {
            let (file, name) = (dump.name(), &dump.headers()[index].name);
            return Err(Error::Input(format!(
                "{file} has no recorded call of its hottest method, {name}"
            )));
        };
        let call = CallReader::new(dump).open_call(id).into_job_result()?;
        opened_calls.push((Version { dump, index: id.method_index }, call));
    }
    let benchers = opened_calls
        .iter()
        .map(|(_, call)| create_bencher(Version { dump: &call.dump, index: call.index }, request));
    let benchers: Vec<_> = benchers.collect::<Result<_>>()?;
    let subjects = opened_calls.iter().zip(&benchers);
    let subjects = subjects.map(|((version, call), bencher)| Subject {
        version: *version,
        bencher,
        case: &call.case,
    });
    let subjects: Vec<_> = subjects.collect();
    let mut arguments = Vec::new();
    for Subject { bencher, case, .. } in &subjects {
        arguments.push(bencher.get_replayer().read_entry_arguments(&mut Emulator::new()?, case));
    }
    let timing_options = options.to_timing_options(request);
    let group = compare_subjects(&subjects, arguments[0] == arguments[1], timing_options)?;
    Ok(collect_results(vec![group], request))
}
