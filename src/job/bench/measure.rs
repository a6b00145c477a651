//! Counts and times calls. Those that are compared are timed in alternation.

use super::mca::estimate_hottest_loop;
use super::statistics::estimate_ratio;
use crate::bench::{Bencher, Measurement, Timing, TimingOptions};
use crate::ci::Status;
use crate::job::replay::CallRequest;
use crate::job::{Result, ResultExt};
use crate::replay::{Case, Version, collect_unused};
use crate::report::bench::{BenchResults, Benchmark, Group, GroupKind, VersionComparison};
use std::time::Duration;

/// The default time for measuring one case.
pub const DEFAULT_DURATION: Duration = Duration::from_millis(500);
/// The time for which one version runs before it is the next one's turn.
const ROUND_DURATION: Duration = Duration::from_millis(40);
/// With fewer rounds, one disturbed round would decide the confidence interval.
const MIN_ROUND_COUNT: u32 = 9;
const MAX_ROUND_COUNT: u32 = 100;

/// How each call is timed.
#[derive(Clone, Copy)]
pub struct MeasureOptions {
    /// The time for each case and version, or `None` to only count.
    pub duration: Option<Duration>,
    /// Whether each call starts from the initial state.
    pub is_cold: bool,
}

/// A case, and the version on which it is measured.
pub(super) struct Subject<'a, 'b> {
    /// The version in the user's input. `bencher` may have a copy in another state of the JVM.
    pub version: Version<'a>,
    pub bencher: &'b Bencher<'b>,
    pub case: &'b Case,
}

pub(super) fn create_bencher<'a>(
    version: Version<'a>,
    request: &'a CallRequest,
) -> Result<Bencher<'a>> {
    let bencher = Bencher::new(version.dump, version.index, &request.scenario, request.options);
    Ok(bencher.into_job_result()?.with_engine(request.engine))
}

impl MeasureOptions {
    pub(super) fn to_timing_options(self, request: &CallRequest) -> Option<TimingOptions> {
        let (engine, is_cold) = (request.engine, self.is_cold);
        self.duration.map(|duration| TimingOptions { engine, duration, is_cold })
    }
}

impl<'a> Subject<'a, '_> {
    pub fn measure(&self, timing_options: Option<TimingOptions>) -> Result<Benchmark<'a>> {
        let Subject { version, bencher, case } = *self;
        let measurement = bencher.measure_case(case, timing_options).into_job_result();
        Ok(Benchmark {
            file: version.dump.name(),
            shows_file: false,
            header: bencher.get_replayer().get_method().header.clone(),
            process: &version.dump.runs()[version.header().run],
            case: case.clone(),
            measurement: measurement.map_err(|error| error.with_case(case))?,
            estimate: None,
            changes: None,
        })
    }
}

/// Measures each case on each of `versions`, and compares those if there are several.
pub fn measure_versions<'a>(
    versions: &[Version<'a>],
    request: &CallRequest,
    options: MeasureOptions,
) -> Result<BenchResults<'a>> {
    let benchers = versions.iter().map(|&version| create_bencher(version, request));
    let benchers: Vec<_> = benchers.collect::<Result<_>>()?;
    let timing_options = options.to_timing_options(request);
    let measure_case = |case| {
        let subjects = versions.iter().zip(&benchers);
        let subjects = subjects.map(|(&version, bencher)| Subject { version, bencher, case });
        match &subjects.collect::<Vec<_>>()[..] {
            [subject] => {
                let benchmarks = vec![subject.measure(timing_options)?];
                Ok(Group { benchmarks, kind: GroupKind::Single })
            }
            subjects => compare_subjects(subjects, true, timing_options),
        }
    };
    let cases = request.get_cases();
    Ok(collect_results(cases.iter().map(measure_case).collect::<Result<_>>()?, request))
}

/// Adds the estimates of `llvm-mca` to what was timed, and computes the status.
pub(super) fn collect_results<'a>(
    mut groups: Vec<Group<'a>>,
    request: &CallRequest,
) -> BenchResults<'a> {
    for group in &mut groups {
        for index in group.list_main_indexes() {
            let Benchmark { measurement, estimate, .. } = &mut group.benchmarks[index];
            *estimate =
                measurement.timing.as_ref().and_then(|_| estimate_hottest_loop(measurement));
        }
    }
    let benchmarks = groups.iter().flat_map(|group| &group.benchmarks);
    let measurements = benchmarks.map(|benchmark| &benchmark.measurement);
    let replays: Vec<_> = measurements.clone().map(|it| it.replay.clone()).collect();
    let is_incomplete = measurements.clone().any(|it| matches!(it.timing, Some(Err(_))))
        || groups.iter().any(|group| group.benchmarks.is_empty());
    let unused_entries = collect_unused(&replays).into_iter();
    BenchResults {
        status: request.compute_status(&replays).max(Status::from_incomplete(is_incomplete)),
        unused_entries: unused_entries.map(|entry| entry.description.clone()).collect(),
        groups,
    }
}

/// Measures two or more `subjects`. The last is compared with the last of another input if there is
/// one, and otherwise with its predecessor: those are the most optimized versions.
pub(super) fn compare_subjects<'a>(
    subjects: &[Subject<'a, '_>],
    has_equal_arguments: bool,
    timing_options: Option<TimingOptions>,
) -> Result<Group<'a>> {
    let last_index = subjects.len() - 1;
    let last_dump = subjects[last_index].version.dump;
    let other_input = subjects.iter().rposition(|it| !std::ptr::eq(it.version.dump, last_dump));
    let indexes = [other_input.unwrap_or(last_index - 1), last_index];
    let benchmarks = subjects.iter().map(|subject| {
        Ok(Benchmark { shows_file: other_input.is_some(), ..subject.measure(None)? })
    });
    let mut benchmarks: Vec<_> = benchmarks.collect::<Result<_>>()?;
    let mut ratio = None;
    if let Some(timing_options) = timing_options {
        let measurements: Vec<_> = benchmarks.iter().map(|it| &it.measurement).collect();
        let rounds = time_in_alternation(subjects, &measurements, timing_options)?;
        if let [Ok(references), Ok(others)] = indexes.map(|index| &rounds[index]) {
            let pairs = references.iter().zip(others).map(|(a, b)| [a.median, b.median]);
            // The ratio of two partial times says nothing.
            let is_exact = references.iter().chain(others).all(|it| it.excluded.is_empty());
            ratio = estimate_ratio(&pairs.collect::<Vec<_>>()).filter(|_| is_exact);
        }
        for (benchmark, rounds) in benchmarks.iter_mut().zip(rounds) {
            benchmark.measurement.timing = rounds.map(|it| Timing::merge(&it)).transpose();
        }
    }
    Ok(Group {
        benchmarks,
        kind: GroupKind::Comparison(VersionComparison { indexes, ratio, has_equal_arguments }),
    })
}

/// For each of `subjects`, its time in each round, or why it has none. One that stopped has no round.
fn time_in_alternation(
    subjects: &[Subject],
    measurements: &[&Measurement],
    options: TimingOptions,
) -> Result<Vec<std::result::Result<Vec<Timing>, String>>> {
    let round_count = (options.duration.div_duration_f64(ROUND_DURATION) as u32)
        .clamp(MIN_ROUND_COUNT, MAX_ROUND_COUNT);
    let options = TimingOptions { duration: options.duration / round_count, ..options };
    let mut rounds = vec![Ok(Vec::new()); subjects.len()];
    let mut order: Vec<_> =
        (0..subjects.len()).filter(|&index| !measurements[index].has_stopped()).collect();
    for _ in 0..round_count {
        for &index in &order {
            let (Subject { bencher, case, .. }, Ok(timings)) =
                (&subjects[index], &mut rounds[index])
            else {
                continue;
            };
            match bencher.time_case(case, measurements[index], options)? {
                Ok(timing) => timings.push(timing),
                Err(reason) => rounds[index] = Err(reason),
            }
        }
        // A drift in the machine's speed then favors no version.
        order.reverse();
    }
    Ok(rounds)
}
