//! The results of `bench`.

use crate::bench::{CountChange, Measurement};
use crate::ci::Status;
use crate::model::{Header, Method, VmProcess};
use crate::replay::Case;
use crate::report::header::format_version;
use crate::report::profile::TimeShare;
use std::fmt;

pub struct BenchResults<'a> {
    pub groups: Vec<Group<'a>>,
    /// The descriptions of the scenario's entries that no call used.
    pub unused_entries: Vec<String>,
    pub status: Status,
}

/// Benchmarks that are reported together.
pub struct Group<'a> {
    pub benchmarks: Vec<Benchmark<'a>>,
    pub kind: GroupKind<'a>,
}

pub enum GroupKind<'a> {
    /// One case on one version.
    Single,
    /// One case on several versions.
    Comparison(VersionComparison),
    /// Recorded calls of one version, of which there may be none.
    Recorded(Box<HotMethod<'a>>),
}

/// A method whose recorded calls are measured.
pub struct HotMethod<'a> {
    pub file: &'a str,
    /// The measured version.
    pub header: &'a Header,
    pub process: &'a VmProcess,
    /// The hottest compiled version of it, or of a method that inlines it.
    pub hottest_version: Method,
    /// The time of all those versions, if the process was profiled.
    pub share: Option<TimeShare>,
    pub recorded_call_count: usize,
}

/// The two versions of a group that are compared in detail.
pub struct VersionComparison {
    /// Their indexes in the group, reference first.
    pub indexes: [usize; 2],
    /// `None` unless both have a time.
    pub ratio: Option<TimeRatio>,
    /// Two recorded calls may have different ones.
    pub has_equal_arguments: bool,
}

/// The time of one version divided by that of another, from rounds in which they alternated.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TimeRatio {
    /// The median of the rounds' ratios.
    pub median: f64,
    /// A 95% confidence interval for that median.
    pub interval: [f64; 2],
    /// The number of rounds.
    pub round_count: usize,
}

/// One case on one compiled version.
pub struct Benchmark<'a> {
    /// The name of the version's input.
    pub file: &'a str,
    /// Whether there are two inputs, so that `file` is needed to identify the version.
    pub shows_file: bool,
    pub header: Header,
    pub process: &'a VmProcess,
    pub case: Case,
    pub measurement: Measurement,
    /// The estimate for the hottest loop, or why there is none, if `llvm-mca` was consulted.
    pub estimate: Option<Result<LoopEstimate, String>>,
    /// The differences from the baseline, if there is one.
    pub changes: Option<Vec<CountChange>>,
}

/// What `llvm-mca` predicts for a loop, if every load hits the cache and every branch is predicted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoopEstimate {
    /// LLVM's name for the processor that it simulated, which is the host's.
    pub processor: String,
    /// The cycles for one execution of the loop's header.
    pub cycles_per_iteration: f64,
    /// What limits the loop.
    pub bottleneck: Bottleneck,
}

/// What limits the throughput of a loop.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bottleneck {
    /// The number of micro-operations that the processor dispatches in a cycle.
    Dispatch,
    /// The execution ports or units with these names in LLVM's model.
    Resources(Vec<String>),
    /// The latency of a chain of dependencies through registers.
    RegisterDependencies,
    /// The latency of a chain of dependencies through memory.
    MemoryDependencies,
    /// `llvm-mca` found none.
    Unknown,
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Bottleneck::Dispatch => f.write_str("dispatch width"),
            Bottleneck::Resources(names) => write!(f, "execution units ({})", names.join(", ")),
            Bottleneck::RegisterDependencies => f.write_str("register dependencies"),
            Bottleneck::MemoryDependencies => f.write_str("memory dependencies"),
            Bottleneck::Unknown => f.write_str("unknown"),
        }
    }
}

impl<'a> BenchResults<'a> {
    pub fn iter_benchmarks(&self) -> impl Iterator<Item = &Benchmark<'a>> {
        self.groups.iter().flat_map(|group| &group.benchmarks)
    }
}

impl<'a> Group<'a> {
    /// The indexes of the benchmarks whose loops are reported.
    pub fn list_main_indexes(&self) -> Vec<usize> {
        match &self.kind {
            GroupKind::Single => vec![0],
            GroupKind::Comparison(comparison) => comparison.indexes.to_vec(),
            GroupKind::Recorded(_) => {
                let measurements = self.benchmarks.iter().map(|it| &it.measurement).enumerate();
                let completed = measurements.filter(|(_, measurement)| !measurement.has_stopped());
                let longest =
                    completed.max_by_key(|(_, measurement)| measurement.counts.instructions);
                longest.into_iter().map(|(index, _)| index).collect()
            }
        }
    }

    pub fn get_main_benchmark(&self) -> Option<&Benchmark<'a>> {
        self.list_main_indexes().last().map(|&index| &self.benchmarks[index])
    }
}

impl Benchmark<'_> {
    /// Identifies its version: `c2, id 53 in new.log`.
    pub fn format_label(&self) -> String {
        let version = format_version(&self.header);
        if self.shows_file { format!("{version} in {}", self.file) } else { version }
    }

    pub fn has_regression(&self) -> bool {
        self.changes.iter().flatten().any(|change| change.is_regression)
    }
}
