//! Snapshots of JVMs.

use crate::capture::CaptureOptions;
use crate::job::capture::{CaptureTarget, capture_snapshot};
use crate::job::{Error, Event};
use std::{panic, path::Path, process::ExitStatus, sync::mpsc, thread};

/// The result of [`capture`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CaptureReport {
    /// The exit status of a [`CaptureTarget::Command`]. A command that fails is still captured.
    pub command_status: Option<ExitStatus>,
    /// The number of compiled methods in the snapshot.
    pub method_count: usize,
    /// The warnings that `reheat capture` prints, such as for a JVM that crashed.
    pub warnings: Vec<String>,
}

/// Writes a snapshot of `target` to the file `output`, as `reheat capture` does.
///
/// While a command runs, this process forwards its termination signals to it.
///
/// ```no_run
/// use reheat::{CaptureOptions, CaptureTarget, Dump};
///
/// let target = CaptureTarget::Command(["java", "-jar", "app.jar"].map(Into::into).into());
/// reheat::capture(&target, "app.reheat", &CaptureOptions::default())?;
/// assert!(Dump::open("app.reheat")?.verify().iter().all(|report| report.verdict.passes()));
/// # Ok::<(), reheat::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Output`] if `output` cannot be written, [`Error::Capture`] if `target` cannot be
/// started or read, and [`Error::IncompleteCapture`] if no method was recorded or one of a
/// command's JVMs is missing.
pub fn capture(
    target: &CaptureTarget,
    output: impl AsRef<Path>,
    options: &CaptureOptions,
) -> Result<CaptureReport, Error> {
    let (output, (sender, receiver)) = (output.as_ref(), mpsc::channel());
    let listener = move |event: Event| {
        if let Event::Warning(message) = event {
            sender.send(message).expect("`receiver` outlives the job");
        }
    };
    // The tracer reaps every child of its thread, so it must not run in the caller's.
    let results = thread::scope(|scope| {
        let tracer = scope.spawn(move || capture_snapshot(target, output, options, &listener));
        tracer.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })?;
    let warnings: Vec<String> = receiver.into_iter().collect();
    let method_count = results.method_count.map_err(|error| match error {
        // The warnings say why each missing JVM could not be captured.
        Error::IncompleteCapture(message) => {
            Error::IncompleteCapture([&[message], &warnings[..]].concat().join("\n"))
        }
        error => error,
    })?;
    Ok(CaptureReport { command_status: results.command_status, method_count, warnings })
}
