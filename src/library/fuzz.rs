//! Differential testing of compiled code against its bytecode.

use crate::ci::Status;
use crate::job::fuzz::FuzzFilesOptions;
use crate::job::{self, Error};
use crate::read::ReadError;
use crate::report::check::{CheckedMethod, junit, sarif, text};
use crate::report::fuzz::{FuzzCoverage, FuzzResults, FuzzSummary, render_json};
use crate::report::json::add_schema;
use serde_json::Value;
use std::{fmt, path::Path};

/// Fuzzes the methods of the files, directories and archives at `paths`, as `reheat fuzz` does.
///
/// ```no_run
/// use reheat::{FuzzFilesOptions, Status};
///
/// let mut options = FuzzFilesOptions::default();
/// options.max_executions = Some(1000);
/// let report = reheat::fuzz_files(&["app.reheat"], &options)?;
/// assert_eq!(report.get_status(), Status::Clean, "{report}");
/// # Ok::<(), reheat::Error>(())
/// ```
///
/// # Errors
///
/// An error if a baseline is invalid, an output file cannot be written, or the emulator cannot
/// start. An unreadable input is not an error: it gives [`Status::Unreadable`].
pub fn fuzz_files(
    paths: &[impl AsRef<Path>],
    options: &FuzzFilesOptions,
) -> Result<FuzzReport, Error> {
    job::fuzz::fuzz_files(paths, options, &|_| {}).map(FuzzReport)
}

/// The results of [`fuzz_files`]. `Display` gives the text that `reheat fuzz --verbose` prints.
#[derive(Debug)]
pub struct FuzzReport(FuzzResults);

impl FuzzReport {
    /// The overall result. Assert on it: a method that was never compared has no findings either.
    pub fn get_status(&self) -> Status {
        self.0.get_status()
    }

    /// The totals.
    pub fn get_summary(&self) -> &FuzzSummary {
        &self.0.totals
    }

    /// The result of each method, in the order of the inputs.
    pub fn get_methods(&self) -> &[CheckedMethod<FuzzCoverage>] {
        &self.0.methods
    }

    /// The inputs that cannot be read.
    pub fn get_read_errors(&self) -> &[ReadError] {
        &self.0.unreadable
    }

    /// One sentence for each limitation of the results, such as a file that was not checked.
    pub fn list_caveats(&self) -> Vec<String> {
        self.0.list_caveats()
    }

    /// The document of `--format json`, which has each finding's input and scenario.
    pub fn to_json(&self) -> Value {
        add_schema(render_json(&self.0))
    }

    /// The document of `--format sarif`.
    pub fn to_sarif(&self) -> String {
        sarif::render(&self.0)
    }

    /// The document of `--format junit`.
    pub fn to_junit(&self) -> String {
        junit::render(&self.0)
    }
}

impl fmt::Display for FuzzReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::render(&self.0, true).fmt(f)
    }
}
