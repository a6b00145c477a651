//! Captures the JVMs of a command, a process or a core file, and writes their snapshot.

use super::event::{Event, Listener};
use super::{Error, Result};
use crate::capture::{
    self, CaptureOptions, CapturedJvm, CoreOptions, HeapLimits, Knowledge, LaunchedJvm,
};
use crate::output_file::{FileFormat, OutputFile};
use crate::read::snapshot;
use crate::report::capture as report;
use crate::report::text::format_count_with_noun;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::{ffi::OsString, process::ExitStatus, sync::Arc};

/// What to capture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CaptureTarget {
    /// A program and its arguments. Every JVM among its descendants is captured.
    Command(Vec<OsString>),
    /// The process id of a running JVM, which is suspended while it is read.
    Process(u32),
    /// A JVM's core file.
    CoreFile(PathBuf),
    /// A JVM's core file, and the directory that has its libraries.
    CoreFileWithSysroot(PathBuf, PathBuf),
}

pub struct CaptureResults {
    /// The exit status of a [`CaptureTarget::Command`].
    pub command_status: Option<ExitStatus>,
    /// The number of methods in the snapshot, or why it is missing or incomplete.
    pub method_count: Result<usize>,
}

pub fn capture_snapshot(
    target: &CaptureTarget,
    output: &Path,
    options: &CaptureOptions,
    listener: Listener,
) -> Result<CaptureResults> {
    let (name, inputs): (String, Vec<&Path>) = match target {
        CaptureTarget::Command(words) => {
            let program = words.first().ok_or(Error::Input("the command is empty".into()))?;
            (format!("`{}`", program.display()), words.iter().map(Path::new).collect())
        }
        CaptureTarget::Process(pid) => (format!("process {pid}"), Vec::new()),
        CaptureTarget::CoreFile(path) | CaptureTarget::CoreFileWithSysroot(path, _) => {
            (path.display().to_string(), vec![path])
        }
    };
    if options.profile && !matches!(target, CaptureTarget::Command(_)) {
        return Err(Error::Input(format!("only a command can be profiled, and not {name}")));
    }
    let mut options = options.clone();
    if options.call_count > 0 {
        if !matches!(target, CaptureTarget::Command(_)) {
            return Err(Error::Input(format!(
                "calls are recorded only in a command, and not in {name}"
            )));
        }
        if !options.heap.is_unlimited_in_depth() {
            options.heap = HeapLimits::DEFAULT;
        }
    }
    let options = &options;
    let file = OutputFile::prepare(output, FileFormat::Snapshot, &inputs)?;
    let job = CaptureJob { name: &name, file, options, listener };
    let build_error = |cause| Error::Capture { target: name.clone(), cause: Arc::new(cause) };
    let jvm = match target {
        CaptureTarget::Command(words) => {
            let (status, jvms) = capture::launch_command(words, options).map_err(build_error)?;
            let method_count = job.write_launched_jvms(jvms);
            return Ok(CaptureResults { command_status: Some(status), method_count });
        }
        CaptureTarget::Process(pid) => {
            capture::attach_process(*pid, options, &Knowledge::default())
        }
        CaptureTarget::CoreFile(path) => capture::read_core(path, CoreOptions::default(), options),
        CaptureTarget::CoreFileWithSysroot(path, sysroot) => {
            capture::read_core(path, CoreOptions { sysroot: Some(sysroot), objects: &[] }, options)
        }
    };
    let jvm = jvm.map_err(build_error)?;
    job.report_jvm(&name, &jvm);
    Ok(CaptureResults { command_status: None, method_count: job.write_snapshot(vec![jvm]) })
}

struct CaptureJob<'a> {
    /// The target's name in messages.
    name: &'a str,
    file: OutputFile,
    options: &'a CaptureOptions,
    listener: Listener<'a>,
}

impl CaptureJob<'_> {
    fn write_launched_jvms(&self, jvms: Vec<LaunchedJvm>) -> Result<usize> {
        let launched_count = jvms.len();
        let call_error = jvms.iter().find_map(|jvm| {
            Some(format!(
                "the calls of JVM {} could not be recorded: {}",
                jvm.pid,
                jvm.call_error.as_ref()?
            ))
        });
        let jvms: Vec<_> =
            jvms.into_iter().filter_map(|jvm| self.report_launched_jvm(jvm)).collect();
        let message = match launched_count - jvms.len() {
            _ if launched_count == 0 => {
                format!("{} started no HotSpot JVM, so there is nothing to capture", self.name)
            }
            0 if let Some(message) = call_error => self.write_snapshot(jvms).map(|_| message)?,
            0 => return self.write_snapshot(jvms),
            _ if jvms.is_empty() => "no JVM could be captured".to_owned(),
            failed_count => {
                self.write_snapshot(jvms)?;
                format!("the snapshot lacks {}", format_count_with_noun(failed_count, "JVM"))
            }
        };
        Err(Error::IncompleteCapture(message))
    }

    /// Returns the JVM, unless it could not be captured.
    fn report_launched_jvm(&self, jvm: LaunchedJvm) -> Option<CapturedJvm> {
        let name = format!("JVM {}", jvm.pid);
        let warn = |message| (self.listener)(Event::Warning(message));
        let captured = jvm.captured.inspect_err(|error| warn(format!("{name}: {error}"))).ok()?;
        match jvm.status {
            None => (self.listener)(Event::Note(format!(
                "{name} outlives the command, and was read as it runs"
            ))),
            Some(status) if status.signal().is_some() && !captured.has_crashed => {
                warn(format!("{name} was killed by {status}"));
            }
            Some(_) => {}
        }
        self.report_jvm(&name, &captured);
        if self.options.call_count > 0 && jvm.call_error.is_none() {
            (self.listener)(Event::Note(report::describe_calls(&name, &captured)));
        }
        if let Some(cause) = jvm.breakpoint_error
            && captured.recording.run.discarded_methods != Some(0)
        {
            warn(format!("{name}: discarded methods could not be captured: {cause}"));
        }
        Some(captured)
    }

    fn report_jvm(&self, name: &str, jvm: &CapturedJvm) {
        report::iter_warnings(name, jvm).map(Event::Warning).for_each(self.listener);
        (self.listener)(Event::Note(report::describe_jvm(name, jvm)));
    }

    /// Returns the number of methods that are written.
    fn write_snapshot(&self, mut jvms: Vec<CapturedJvm>) -> Result<usize> {
        jvms.retain(|jvm| jvm.recording.method_count() > 0);
        if jvms.is_empty() {
            let message = "no compiled method was kept, so no snapshot is written";
            return Err(Error::IncompleteCapture(message.to_owned()));
        }
        let heap_description = report::describe_heap(&jvms, self.options.heap);
        let recordings: Vec<_> = jvms.into_iter().map(|jvm| jvm.recording).collect();
        let size = self.file.write(|file| snapshot::write(&recordings, file))?;
        let note = report::describe_snapshot(self.file.get_path(), size, &heap_description);
        (self.listener)(Event::Note(note));
        Ok(recordings.iter().map(|recording| recording.method_count()).sum())
    }
}
