//! `reheat bench`.

use super::args::{FormatArgs, HtmlArgs, InputArgs, ListingArgs, SelectionArgs, SysrootArgs};
use super::call_args::CallArgs;
use super::error::{Error, Result};
use super::output;
use crate::job::bench::{self as job, BenchFiles, BenchPaths, MeasureOptions, RecordedLimits};
use crate::job::input::{InputOptions, iter_option_paths, open_dump};
use crate::job::replay::CallRequest;
use crate::read::{Dump, ReadOptions, Selection};
use crate::report::bench::BenchResults;
use crate::report::{Format, bench as report, listing::Annotator};
use nix::unistd::dup2_stdout;
use std::time::Duration;
use std::{ffi::OsString, io, num::NonZero, os::fd::AsFd, path::PathBuf};

const MAX_SECONDS: f64 = 60.0;

#[derive(clap::Args)]
#[command(group(
    clap::ArgGroup::new("recording").multiple(true).conflicts_with_all(
        ["args", "scenario", "descriptor", "baseline", "save_baseline"]
    )
))]
#[command(after_help = "Examples:
  reheat bench -- java -jar benchmarks.jar -f 1
  reheat bench app.reheat --recorded
  reheat bench app.log --method 'Ledger::spread' --arg @numbers.json
  reheat bench old.log new.log --scenario spread.toml --compare
  reheat bench app.log --method 'Ledger::spread' --compare --other-method 'Ledger::range' --arg '[1, 5]'
  reheat bench app.log --scenario spread.toml --no-time --baseline counts.json
  reheat bench app.log --scenario spread.toml --mca loop.s")]
pub struct Arguments {
    /// A log, snapshot or object file; `-` is standard input
    #[arg(required_unless_present = "command")]
    file: Option<PathBuf>,
    /// With --compare, a second input whose versions of the method are included
    #[arg(requires = "compare", conflicts_with_all = ["baseline", "save_baseline"])]
    other: Option<PathBuf>,
    /// Run this command under `capture --profile --calls`, and measure its hottest method
    #[arg(last = true, conflicts_with_all = ["file", "compare", "id"], group = "recording")]
    command: Vec<OsString>,
    /// Measure the recorded calls of the selected methods, or else of the hottest ones
    #[arg(long, group = "recording")]
    recorded: bool,
    /// The number of methods whose recorded calls are measured [default: 3, or 1 for a command, or all that are selected]
    #[arg(long, value_name = "N", requires = "recording", conflicts_with = "compare")]
    top: Option<NonZero<usize>>,
    /// The number of recorded calls that are measured for each method
    #[arg(long = "calls", value_name = "N", requires = "recording", conflicts_with = "compare")]
    #[arg(default_value_t = job::DEFAULT_CALL_COUNT, value_parser = clap::value_parser!(u32).range(1..))]
    call_count: u32,
    /// Keep the command's snapshot in this file
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FILE",
        requires = "command",
        conflicts_with = "file"
    )]
    snapshot: Option<PathBuf>,
    /// Measure every compiled version of the method, in alternation, and print them side by side
    #[arg(long)]
    compare: bool,
    /// With --compare, compare the selected method with this one, which is in the last input
    #[arg(long, value_name = "GLOB", requires = "compare")]
    other_method: Option<String>,
    /// Restore the initial state before each timed call, instead of reaching a steady state
    #[arg(long, conflicts_with = "no_time")]
    cold: bool,
    /// How long to time each case, warm-up included
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = parse_seconds)]
    time: Duration,
    /// Only count, and do not measure time
    #[arg(long, conflicts_with = "time")]
    no_time: bool,
    /// The number of hottest loops whose code is printed
    #[arg(long, value_name = "N", default_value_t = 1)]
    loops: usize,
    /// Add the counts to this file
    #[arg(long, value_name = "FILE")]
    save_baseline: Option<PathBuf>,
    /// Exit 1 if a count exceeds its value in this file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The increase that --baseline allows
    #[arg(long, value_name = "PERCENT", default_value = "0", requires = "baseline", value_parser = parse_percent)]
    threshold: f64,
    /// Write the hottest loop as assembly for llvm-mca
    #[arg(long, value_name = "FILE", conflicts_with = "compare")]
    mca: Option<PathBuf>,
    /// With --mca, write loop N instead
    #[arg(long = "loop", value_name = "N", default_value_t = 1, requires = "mca")]
    mca_loop: usize,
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
    #[command(flatten)]
    page: HtmlArgs,
}

fn parse_seconds(text: &str) -> std::result::Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or(format!("expected 0 to {MAX_SECONDS} seconds"))
}

fn parse_percent(text: &str) -> std::result::Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| *percent >= 0.0);
    percent.ok_or("expected a percentage, such as 2.5")
}

pub fn run(arguments: Arguments) -> Result {
    let (options, selection) = (arguments.input.to_options(), arguments.selection.to_selection());
    let input_options = InputOptions::new(&options, arguments.core.sysroot.as_deref());
    let dump_paths = || arguments.file.iter().chain(&arguments.other);
    let option_paths = iter_option_paths(&options).chain(arguments.calls.iter_paths());
    let paths = BenchPaths {
        baseline: arguments.baseline.clone(),
        save_baseline: arguments.save_baseline.clone(),
        html: arguments.page.html.clone(),
        mca: arguments.mca.clone(),
        snapshot: arguments.snapshot.clone(),
    };
    let input_paths = dump_paths().map(PathBuf::as_path).chain(option_paths).collect();
    let files = BenchFiles::prepare(&paths, input_paths)?;
    let request = arguments.calls.read_request(&arguments.calls.to_options())?;
    let annotator = arguments.listing.to_options().create_annotator()?;
    if paths.mca.is_some() && request.scenario.cases.len() > 1 {
        return Err(Error::new("--mca needs one case; choose it with --case"));
    }
    let dumps = dump_paths().map(|path| open_dump(path, input_options));
    let mut dumps = dumps.collect::<std::result::Result<Vec<_>, _>>()?;
    if !arguments.command.is_empty() {
        dumps.push(arguments.capture_command(&options, &selection)?);
    }
    let mut results = arguments.measure_dumps(&dumps, &selection, &request)?;
    files.apply_baseline(&mut results, arguments.threshold)?;
    files.write_page(&results, &annotator)?;
    match arguments.output.format {
        Format::Text => {
            let annotator = Annotator { max_width: output::get_terminal_width(), ..annotator };
            output::print_text(&report::render_text(&results, arguments.loops, &annotator))
        }
        Format::Json => output::print_json(report::render_json(&results)),
    }?;
    files.write_measurements(&results, arguments.mca_loop, &output::print_event)?;
    Ok(results.status)
}

impl Arguments {
    /// The command's standard output goes to standard error, so that ours has only the results.
    fn capture_command(&self, options: &ReadOptions, selection: &Selection) -> Result<Dump> {
        let stdout = io::stdout().as_fd().try_clone_to_owned()?;
        dup2_stdout(io::stderr())?;
        let (snapshot, listener) = (self.snapshot.as_deref(), &output::print_event);
        let dump = job::capture_command(
            &self.command,
            snapshot,
            options,
            selection,
            self.call_count,
            listener,
        );
        dup2_stdout(stdout)?;
        Ok(dump?)
    }

    fn measure_dumps<'a>(
        &self,
        dumps: &'a [Dump],
        selection: &Selection,
        request: &CallRequest,
    ) -> Result<BenchResults<'a>> {
        let options =
            MeasureOptions { duration: (!self.no_time).then_some(self.time), is_cold: self.cold };
        let (first_dump, last_dump, listener) =
            (&dumps[0], &dumps[dumps.len() - 1], &output::print_event);
        let other_selection = Selection {
            method: self.other_method.clone().or(selection.method.clone()),
            id: None,
            compiler: selection.compiler,
        };
        let versions = match (self.recorded || !self.command.is_empty(), self.compare) {
            (true, true) if self.other.is_none() && self.other_method.is_none() => {
                return Err(Error::new(
                    "--recorded --compare needs a second input, or --other-method",
                ));
            }
            (true, true) => {
                let sides = [(first_dump, selection), (last_dump, &other_selection)];
                return Ok(job::compare_recorded_calls(sides, request, options)?);
            }
            (true, false) => {
                let is_hottest_only = !self.command.is_empty() && selection.method.is_none();
                let method_count = self.top.map(NonZero::get).or(is_hottest_only.then_some(1));
                let limits = RecordedLimits { method_count, call_count: self.call_count };
                return Ok(job::measure_recorded_calls(
                    first_dump, selection, limits, request, options,
                )?);
            }
            (false, true) if self.other_method.is_some() => {
                job::select_two_methods(dumps, [selection, &other_selection], request, listener)?
            }
            (false, true) => job::select_all_versions(dumps, selection, request, listener)?,
            (false, false) => vec![request.select_version(first_dump, selection, listener)?],
        };
        Ok(job::measure_versions(&versions, request, options)?)
    }
}
