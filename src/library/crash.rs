//! The `crash` command.

use crate::ci::Status;
use crate::crash::CrashExplanation;
use crate::job::Error;
use crate::job::crash::{CrashOptions, explain_crash_file};
use crate::report::json::add_schema;
use serde_json::Value;
use std::{fmt, path::Path};

/// The result of [`explain_crash`]. `Display` gives the command's text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrashReport {
    /// The command's exit status.
    pub status: Status,
    /// The instruction, the frames and the diagnosis.
    pub explanation: CrashExplanation,
    /// The command's JSON document.
    pub json: Value,
    text: String,
}

impl fmt::Display for CrashReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Explains an `hs_err` file, a core file, or the snapshot of a JVM that crashed.
///
/// ```
/// use reheat::{CrashOptions, DiagnosisKind, explain_crash};
///
/// let report = explain_crash("corpus/crash/hs_err-21.log", &CrashOptions::default())?;
/// assert_eq!(report.explanation.diagnosis.kind, DiagnosisKind::InvalidReference);
/// assert_eq!(report.explanation.get_frames()[0].name, "Crash::sum");
/// # Ok::<(), reheat::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Unreadable`] if the file cannot be read or records no crash, and [`Error::Output`] if
/// the page cannot be written.
pub fn explain_crash(path: impl AsRef<Path>, options: &CrashOptions) -> Result<CrashReport, Error> {
    let results = explain_crash_file(path.as_ref(), options, &|_| {})?;
    Ok(CrashReport {
        status: results.status,
        explanation: results.explanation,
        json: add_schema(results.json),
        text: results.text.to_string(),
    })
}
