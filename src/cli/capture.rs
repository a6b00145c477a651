//! `reheat capture`.

use super::args::SelectionArgs;
use super::{error::Result, output};
use crate::capture::{self, CaptureOptions, HeapLimits};
use crate::job::capture::{CaptureTarget, capture_snapshot};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::{ffi::OsString, path::PathBuf};

#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("jvm").required(true)),
    override_usage = "reheat capture [OPTIONS] -o FILE -- COMMAND...
       reheat capture [OPTIONS] -o FILE --pid PID
       reheat capture [OPTIONS] -o FILE CORE",
    after_help = "Examples:
  reheat capture -o app.reheat -- java -jar app.jar
  reheat capture -o tests.reheat --method 'com.example.*' -- mvn test
  reheat capture -o calls.reheat --calls 3 --compiler c2 -- java -jar app.jar
  reheat capture -o server.reheat --pid 4242

The exit status is the command's own. It is 2 if the command succeeded but a JVM could not be
captured, or none ran."
)]
pub struct Arguments {
    /// The snapshot to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Read this running JVM, which is suspended meanwhile
    #[arg(long, group = "jvm", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Option<u32>,
    /// Read this core file of a JVM
    #[arg(group = "jvm")]
    core: Option<PathBuf>,
    /// For a core file, a copy of the crashed machine's root directory, or of its JDK
    #[arg(long, value_name = "DIRECTORY", requires = "core")]
    sysroot: Option<PathBuf>,
    /// Run this command, and read every JVM that it starts
    #[arg(last = true, group = "jvm")]
    command: Vec<OsString>,
    /// Also keep application data: the static fields that code reads, and every object that they reach
    #[arg(long)]
    heap: bool,
    /// Keep only what compiled code uses, to a depth of N objects; implies --heap
    #[arg(long, value_name = "N")]
    heap_depth: Option<u32>,
    /// The largest application object whose contents are kept; implies --heap [default: 4194304]
    #[arg(long, value_name = "BYTES")]
    heap_object_size: Option<u64>,
    /// Record up to N real calls of each selected method, for replay --recorded; implies --heap
    #[arg(long, value_name = "N", conflicts_with_all = ["pid", "core", "heap_depth"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    calls: Option<u32>,
    /// Sample where the command's JVMs spend their time, for list, show and bench --recorded
    #[arg(long, conflicts_with_all = ["pid", "core"])]
    profile: bool,
    #[command(flatten)]
    selection: SelectionArgs,
}

impl Arguments {
    fn get_heap_limits(&self) -> HeapLimits {
        match (self.heap, self.heap_depth, self.heap_object_size) {
            (false, None, None) => HeapLimits::NONE,
            (_, depth, object_size) => HeapLimits {
                depth: depth.unwrap_or(HeapLimits::DEFAULT.depth),
                object_size: object_size.unwrap_or(HeapLimits::DEFAULT.object_size),
            },
        }
    }
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let heap = arguments.get_heap_limits();
    let selection = arguments.selection.to_selection();
    let options = CaptureOptions {
        selection,
        heap,
        profile: arguments.profile,
        call_count: arguments.calls.unwrap_or(0),
    };
    let target = match (arguments.pid, arguments.core) {
        (Some(pid), _) => CaptureTarget::Process(pid),
        (_, Some(path)) if let Some(sysroot) = arguments.sysroot => {
            CaptureTarget::CoreFileWithSysroot(path, sysroot)
        }
        (_, Some(path)) => CaptureTarget::CoreFile(path),
        _ => CaptureTarget::Command(arguments.command),
    };
    let results = capture_snapshot(&target, &arguments.output, &options, &output::print_event)?;
    match results.command_status.filter(|status| !status.success()) {
        // The command's failure takes precedence over that of the capture.
        Some(status) => {
            results.method_count.err().into_iter().for_each(output::print_error);
            Ok(forward_status(status))
        }
        None => Ok(results.method_count.map(|_| ExitCode::SUCCESS)?),
    }
}

/// Ends this process by the signal that ended the command, or else returns its exit code.
fn forward_status(status: ExitStatus) -> ExitCode {
    let signal = status.signal().inspect(|&signal| capture::end_by_signal(signal));
    ExitCode::from(status.code().or(signal.map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
