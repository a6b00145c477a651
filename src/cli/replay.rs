//! `reheat replay`.

use super::args::{FormatArgs, InputArgs, ListingArgs, SelectionArgs, SysrootArgs};
use super::call_args::CallArgs;
use super::error::{Error, Result};
use super::output::{self, OutputStream};
use crate::ci::Status;
use crate::debugger::GdbAddress;
use crate::job::debugger::{accept_connection, debug_case};
use crate::job::input::{IndexedInput, InputOptions, open_dump};
use crate::job::replay::{CallRequest, DEFAULT_INPUT_COUNT, ReplayOptions};
use crate::job::{self, recorded, trace};
use crate::moar::SpeshLog;
use crate::read::{Dump, Selection};
use crate::replay::{Case, Replay, Replayer, build_scenario_template, select_versions};
use crate::report::{self, Format};
use serde_json::Value;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reheat replay app.log --method 'Ledger::spread' --arg '[3, 9, 40]'
  reheat replay app.log --method 'Ledger::total' --init > total.toml
  reheat replay app.log --scenario total.toml
  reheat replay calls.reheat --recorded
  reheat replay app.log --method 'Ledger::spread' --compare")]
pub struct Arguments {
    /// A log, snapshot or object file; `-` is standard input
    file: PathBuf,
    /// With --compare, a second input whose versions of the method are included
    #[arg(requires = "compare")]
    other: Option<PathBuf>,
    /// Run the calls that `capture --calls` recorded, and exit 1 if one differs from the JVM's result
    #[arg(long, conflicts_with_all = ["trace", "compare", "args", "scenario", "descriptor"])]
    recorded: bool,
    /// With --recorded, take only the call with this number
    #[arg(long, value_name = "N", requires = "recorded")]
    call: Option<usize>,
    /// Print a scenario of a recorded call or, without one, a template that names what the method needs
    #[arg(long, conflicts_with_all = ["trace", "compare", "args"])]
    init: bool,
    /// Print each instruction with the registers that it changed
    #[arg(long, conflicts_with_all = ["compare", "engine"])]
    trace: bool,
    /// Run every compiled version on the same inputs, and exit 1 if two differ
    #[arg(long)]
    compare: bool,
    /// Move all objects at every safepoint, and exit 1 if an oop map is wrong
    #[arg(long, conflicts_with_all = ["init", "compare"])]
    gc_stress: bool,
    /// Serve GDB's remote protocol on a loopback address or a port; `-` is standard input and output
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["init", "trace", "compare", "engine", "format", "recorded"])]
    gdb: Option<GdbAddress>,
    /// The number of inputs that --compare generates if none are given
    #[arg(long, value_name = "N", default_value_t = DEFAULT_INPUT_COUNT, requires = "compare")]
    inputs: u64,
    #[command(flatten)]
    calls: CallArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    core: SysrootArgs,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    listing: ListingArgs,
}

pub fn run(arguments: Arguments) -> Result {
    if arguments.gdb == Some(GdbAddress::StandardStreams) && arguments.file.as_os_str() == "-" {
        return Err(Error::new("with `--gdb -`, FILE cannot be standard input too"));
    }
    let options = ReplayOptions { gc_stress: arguments.gc_stress, ..arguments.calls.to_options() };
    let request = arguments.calls.read_request(&options)?;
    let (read, objects) = (arguments.input.to_options(), request.list_object_addresses());
    let options =
        InputOptions { read: &read, sysroot: arguments.core.sysroot.as_deref(), objects: &objects };
    match IndexedInput::open(&arguments.file, options, &Selection::default())? {
        IndexedInput::MachineCode(dump) if arguments.compare => {
            let other_dump = arguments.other.iter().map(|path| open_dump(path, options));
            let dumps: std::result::Result<Vec<_>, _> =
                [Ok(dump)].into_iter().chain(other_dump).collect();
            compare_versions(&arguments, &request, &dumps?)
        }
        IndexedInput::MachineCode(dump) if arguments.recorded => {
            replay_recorded_calls(&arguments, &request, &dump)
        }
        IndexedInput::MachineCode(dump) => {
            let state = recorded::open_scenario_state(&dump, &request.scenario)?;
            replay_method(&arguments, &request, &state.unwrap_or(dump))
        }
        IndexedInput::Moar(log) => replay_specialization(&arguments, &request, &log),
    }
}

fn replay_recorded_calls(arguments: &Arguments, request: &CallRequest, dump: &Dump) -> Result {
    let calls = recorded::select_calls(dump, &arguments.selection.to_selection(), arguments.call)?;
    if arguments.init {
        output::print_document(&recorded::build_scenario(dump, &calls, request)?)?;
        return Ok(Status::Clean);
    }
    let results = recorded::replay_calls(dump, &calls, request)?;
    match arguments.output.format {
        Format::Text => output::print_text(&report::recorded::render_text(&results)),
        Format::Json => output::print_json(report::recorded::render_json(&results)),
    }?;
    Ok(recorded::compute_status(&results))
}

fn replay_method(arguments: &Arguments, request: &CallRequest, dump: &Dump) -> Result {
    let selection = arguments.selection.to_selection();
    if arguments.init && recorded::select_calls(dump, &selection, None).is_ok() {
        return replay_recorded_calls(arguments, request, dump);
    }
    let version = request.select_version(dump, &selection, &output::print_event)?;
    let replayer = request.create_replayer(version)?;
    if arguments.init {
        output::print_document(&build_scenario_template(&replayer)?)?;
        return Ok(Status::Clean);
    }
    let cases = request.get_cases();
    if let Some(address) = arguments.gdb {
        let (annotator, listener) =
            (arguments.listing.to_options().create_annotator()?, &output::print_event);
        let replay = debug_case(&replayer, &cases, &annotator, listener, || {
            accept_connection(address, listener)
        })?;
        return Ok(request.compute_status(&[replay]));
    }
    let (replays, traces) = match arguments.trace {
        true => trace_cases(arguments, &replayer, &cases)?,
        false => (request.replay_cases(&replayer, &cases)?, Vec::new()),
    };
    let names: Vec<_> = cases.iter().map(|case| case.name.as_str()).collect();
    let names = arguments.calls.has_named_cases().then_some(&names[..]);
    let header = &replayer.get_method().header;
    match arguments.output.format {
        Format::Text => output::print_text(&report::replay::render_text(header, names, &replays)),
        Format::Json => {
            output::print_json(report::replay::render_json(header, names, &replays, traces))
        }
    }?;
    Ok(request.compute_status(&replays))
}

/// Prints each trace as text, or returns it as JSON.
fn trace_cases(
    arguments: &Arguments,
    replayer: &Replayer,
    cases: &[Case],
) -> Result<(Vec<Replay>, Vec<Value>)> {
    let annotator = arguments.listing.to_options().create_annotator()?;
    let trace_case = |case| match arguments.output.format {
        Format::Json => Ok(trace::trace_as_json(replayer, case, &annotator)?),
        Format::Text => {
            let mut stream = OutputStream::default();
            let replay = trace::trace_as_text(replayer, case, &annotator, &mut |text| {
                stream.record_result(output::print_text(text))
            })?;
            stream.finish().map(|()| (replay, Value::Null))
        }
    };
    cases.iter().map(trace_case).collect()
}

fn compare_versions(arguments: &Arguments, request: &CallRequest, dumps: &[Dump]) -> Result {
    let versions = select_versions(dumps, &request.scenario, &arguments.selection.to_selection())?;
    let (comparison, status) = request.compare_versions(&versions, arguments.inputs)?;
    match arguments.output.format {
        Format::Text => output::print_text(&report::compare::render_text(&versions, &comparison)),
        Format::Json => output::print_json(report::compare::render_json(&versions, &comparison)),
    }?;
    Ok(status)
}

fn replay_specialization(arguments: &Arguments, request: &CallRequest, log: &SpeshLog) -> Result {
    let &Arguments { init, trace, compare, gc_stress, .. } = arguments;
    if arguments.recorded
        || init
        || trace
        || compare
        || gc_stress
        || arguments.gdb.is_some()
        || arguments.calls.has_named_cases()
    {
        return Err(Error::with_context(&log.name, "a MoarVM log is replayed with --arg alone"));
    }
    let selection = arguments.selection.to_selection();
    let replay = job::moar::replay_log(log, &selection, request, &output::print_event)?;
    match arguments.output.format {
        Format::Text => output::print_text(&report::moar::format_replay(&replay.result)),
        Format::Json => {
            output::print_json(report::moar::build_replay_json(&replay.result, &replay.arguments))
        }
    }?;
    Ok(replay.status)
}
