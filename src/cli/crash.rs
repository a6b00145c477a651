//! `reheat crash`.

use super::args::{FormatArgs, HtmlArgs, InputArgs, ListingArgs, SysrootArgs};
use super::error::Result;
use super::output;
use crate::job::crash::{CrashOptions, explain_crash_file};
use crate::report::Format;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reheat crash hs_err_pid4242.log
  reheat crash core --html crash.html
  reheat crash core --sysroot /mnt/server --all")]
pub struct Arguments {
    /// An hs_err file, a core file, or the snapshot of a JVM that crashed; `-` is standard input
    file: PathBuf,
    /// Print every thread, frame and finding
    #[arg(long)]
    all: bool,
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

pub fn run(arguments: Arguments) -> Result {
    let options = CrashOptions {
        read: arguments.input.to_options(),
        sysroot: arguments.core.sysroot,
        listing: arguments.listing.to_options(),
        shows_all: arguments.all,
        html: arguments.page.html,
    };
    let results = explain_crash_file(&arguments.file, &options, &output::print_event)?;
    match arguments.output.format {
        Format::Text => output::print_text(&results.text),
        Format::Json => output::print_json(results.json),
    }?;
    Ok(results.status)
}
