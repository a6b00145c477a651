//! `reheat fuzz`.

use super::args::{HtmlArgs, InputArgs, ListingArgs, SelectionArgs, SysrootArgs};
use super::check_args::CheckArgs;
use super::{error::Result, output};
use crate::job::Event;
use crate::job::fuzz::{FuzzFilesOptions, fuzz_files};
use crate::report::fuzz::render_json;
use std::{num::NonZero, path::PathBuf, time::Duration};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reheat capture --heap -o app.reheat -- java -jar app.jar
  reheat fuzz app.reheat --compiler c2 --time 0.2
  reheat fuzz app.reheat --method 'app.Codec::*' --reproducers findings
  reheat fuzz app.reheat --executions 1000 --seed 7 --shard 1/4 --format junit")]
pub struct Arguments {
    /// Snapshots or core files, or directories or archives of them; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The CPU time for each method [default: 1, or no limit with --executions]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    time: Option<Duration>,
    /// The number of inputs for each method; without --time, the results depend only on the seed
    #[arg(long, value_name = "N")]
    executions: Option<NonZero<u64>>,
    /// The seed of the input generator
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The engine that executes the code
    #[arg(long, default_value = "auto")]
    engine: EngineName,
    /// Write a scenario and a Java program for each finding to this directory
    #[arg(long, value_name = "DIRECTORY")]
    reproducers: Option<PathBuf>,
    #[command(flatten)]
    check: CheckArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    core: SysrootArgs,
    #[command(flatten)]
    listing: ListingArgs,
    #[command(flatten)]
    page: HtmlArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum EngineName {
    /// The emulator
    Auto,
    /// The emulator
    Unicorn,
    /// Also the emulator, with a warning, since the host's processor cannot check each access
    Native,
}

fn parse_seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|it| !it.is_zero()).ok_or("expected a positive number of seconds, such as 0.2")
}

pub fn run(arguments: Arguments) -> Result {
    if arguments.engine == EngineName::Native {
        let message =
            "fuzz checks each memory access, so it uses the emulator despite --engine native";
        output::print_event(Event::Warning(message.to_owned()));
    }
    let options = FuzzFilesOptions {
        read: arguments.input.to_options(),
        sysroot: arguments.core.sysroot.clone(),
        selection: arguments.selection.to_selection(),
        shard: arguments.check.shard,
        time: arguments.time,
        max_executions: arguments.executions.map(NonZero::get),
        seed: arguments.seed,
        listing: arguments.listing.to_options(),
        baseline: arguments.check.baseline.clone(),
        save_baseline: arguments.check.save_baseline.clone(),
        html: arguments.page.html,
        reproducer_directory: arguments.reproducers,
    };

    arguments
        .check
        .run_check(|listener| fuzz_files(&arguments.files, &options, listener), render_json)
}
