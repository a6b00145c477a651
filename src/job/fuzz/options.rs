//! The options of `fuzz`.

use crate::ci::Shard;
use crate::fuzz;
use crate::job::ListingOptions;
use crate::read::{ReadOptions, Selection};
use std::{path::PathBuf, time::Duration};

/// The options of [`fuzz_files`](crate::fuzz_files), which are those of `reheat fuzz`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FuzzFilesOptions {
    /// Class files that supplement the inputs.
    pub read: ReadOptions,
    /// The directory that has the libraries of a core file from another machine.
    pub sysroot: Option<PathBuf>,
    /// The methods to fuzz.
    pub selection: Selection,
    /// Fuzz only this shard of the selected methods.
    pub shard: Option<Shard>,
    /// The CPU time for each method. The default is one second, or no limit with `max_executions`.
    pub time: Option<Duration>,
    /// The number of inputs for each method. Without `time`, the results depend only on `seed`.
    pub max_executions: Option<u64>,
    /// The seed of the input generator.
    pub seed: u64,
    /// How findings quote code.
    pub listing: ListingOptions,
    /// A baseline file, whose findings are accepted.
    pub baseline: Option<PathBuf>,
    /// A baseline file to which all findings are added, which accepts them.
    pub save_baseline: Option<PathBuf>,
    /// The file to which the HTML page is written.
    pub html: Option<PathBuf>,
    /// The directory to which each finding's scenario and Java program are written.
    pub reproducer_directory: Option<PathBuf>,
}

impl FuzzFilesOptions {
    pub(super) fn to_fuzzer_options(&self) -> fuzz::Options {
        let defaults = fuzz::Options::default();
        fuzz::Options {
            time: self.time.or(self.max_executions.map(|_| Duration::MAX)).unwrap_or(defaults.time),
            max_executions: self.max_executions.unwrap_or(defaults.max_executions),
            seed: self.seed,
        }
    }

    /// The shell words of the seed and the limits.
    pub(super) fn format_arguments(&self) -> String {
        let time = self.time.map_or_default(|time| format!(" --time {}", time.as_secs_f64()));
        let count = self.max_executions.map_or_default(|count| format!(" --executions {count}"));
        format!("--seed {}{time}{count}", self.seed)
    }
}
