//! `reheat verify`.

use super::args::{HtmlArgs, InputArgs, ListingArgs, SelectionArgs, SysrootArgs, parse_address};
use super::check_args::CheckArgs;
use super::error::Result;
use crate::job::verify::{VerifyFilesOptions, VerifyOptions, verify_files};
use crate::model::Address;
use crate::report::check::json;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reheat verify app.log
  reheat verify logs/ --format sarif --source src/main/java > reheat.sarif
  reheat verify app.log --baseline known.json --shard 1/4
  reheat verify app.log --html report.html")]
pub struct Arguments {
    /// Logs, snapshots, object files, or directories or archives of them; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only analyze the code; do not execute it
    #[arg(long)]
    no_run: bool,
    /// Exit 3 if a safepoint is unproved
    #[arg(long)]
    require_proof: bool,
    /// A TOML file that names a method, with its descriptor or cases to run as well
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// Report only the safepoint at this address
    #[arg(long, value_name = "HEX", value_parser = parse_address)]
    at: Option<Address>,
    /// The total number of instructions to execute for one method
    #[arg(long, value_name = "N", default_value_t = VerifyOptions::default().instruction_budget)]
    budget: u64,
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

pub fn run(arguments: Arguments) -> Result {
    let options = VerifyFilesOptions {
        read: arguments.input.to_options(),
        sysroot: arguments.core.sysroot.clone(),
        selection: arguments.selection.to_selection(),
        shard: arguments.check.shard,
        verify: VerifyOptions {
            runs_dynamic_check: !arguments.no_run,
            instruction_budget: arguments.budget,
            address: arguments.at,
            scenario: arguments.scenario,
            reports_frames: false,
        },
        requires_proof: arguments.require_proof,
        listing: arguments.listing.to_options(),
        baseline: arguments.check.baseline.clone(),
        save_baseline: arguments.check.save_baseline.clone(),
        html: arguments.page.html,
    };
    arguments
        .check
        .run_check(|listener| verify_files(&arguments.files, &options, listener), json::render)
}
