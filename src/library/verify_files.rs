//! Verification of files, directories and archives.

use crate::ci::Status;
use crate::job::verify::VerifyFilesOptions;
use crate::job::{self, Error};
use crate::read::ReadError;
use crate::report::check::{json, junit, sarif, text};
use crate::report::json::add_schema;
use crate::report::verify::{MethodResult, VerifyResults};
use crate::verify::Summary;
use serde_json::Value;
use std::{fmt, path::Path};

/// Verifies the files, directories and archives at `paths`, as `reheat verify` does.
///
/// ```
/// use reheat::{Status, VerifyFilesOptions};
///
/// let report = reheat::verify_files(&["corpus/real-bugs"], &VerifyFilesOptions::default())?;
/// assert_eq!(report.get_status(), Status::Findings);
/// assert_eq!(report.get_summary().finding_count, 4);
/// # Ok::<(), reheat::Error>(())
/// ```
///
/// # Errors
///
/// An error if a scenario or a baseline is invalid, an output file cannot be written, or the
/// emulator cannot start. An unreadable input is not an error: it gives [`Status::Unreadable`].
pub fn verify_files(
    paths: &[impl AsRef<Path>],
    options: &VerifyFilesOptions,
) -> Result<VerifyReport, Error> {
    job::verify::verify_files(paths, options, &|_| {}).map(VerifyReport)
}

/// The results of [`verify_files`]. `Display` gives the text that `reheat verify --verbose` prints.
#[derive(Debug)]
pub struct VerifyReport(VerifyResults);

impl VerifyReport {
    /// The overall result. Assert on it: an unchecked method has no findings either.
    pub fn get_status(&self) -> Status {
        self.0.get_status()
    }

    /// The totals. Findings that a baseline accepts are not counted.
    pub fn get_summary(&self) -> &Summary {
        &self.0.totals.summary
    }

    /// The result of each method, in the order of the inputs.
    pub fn get_methods(&self) -> &[MethodResult] {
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

    /// The document of `--format json`.
    pub fn to_json(&self) -> Value {
        add_schema(json::render(&self.0))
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

impl fmt::Display for VerifyReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::render(&self.0, true).fmt(f)
    }
}
