//! The arguments, progress bar and output that `verify` and `fuzz` share.

use super::{error::Result, output};
use crate::ci::Shard;
use crate::job::check::install_panic_hook;
use crate::job::{self, Event, Listener};
use crate::report::check::{Check, CheckResults, junit, sarif, text};
use crate::report::text::escape;
use indicatif::{ProgressBar, ProgressStyle};
use std::path::PathBuf;

const PROGRESS_TEMPLATE: &str = "{bar:30} {pos}/{len} methods, {eta} left  {wide_msg}";

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Accept the findings that this file lists
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Add all findings of this run to a baseline
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub save_baseline: Option<PathBuf>,
    /// Check only the K-th of N equal shards of the methods
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// The output format
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: Format,
    /// List everything that was not checked, proved or compared, and print every note
    #[arg(long, short, help_heading = "Output")]
    verbose: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Junit,
}

impl CheckArgs {
    /// Calls `run_job` with a progress bar, and prints its results.
    pub fn run_check<C: Check>(
        &self,
        run_job: impl FnOnce(Listener) -> job::Result<CheckResults<C>>,
        render_json: fn(&CheckResults<C>) -> serde_json::Value,
    ) -> Result {
        install_panic_hook();
        let style = ProgressStyle::with_template(PROGRESS_TEMPLATE)?;
        let bar = ProgressBar::no_length().with_style(style);
        let results = run_job(&|event| show_event(&bar, event))?;
        match self.format {
            Format::Text if results.has_only_errors() && results.capture_gaps.is_empty() => {}
            Format::Text => output::print_text(&text::render(&results, self.verbose))?,
            Format::Json => output::print_json(render_json(&results))?,
            Format::Sarif => output::print_document(&sarif::render(&results))?,
            Format::Junit => output::print_document(&junit::render(&results))?,
        }
        Ok(results.get_status())
    }
}

/// `bar` is drawn only on a terminal.
fn show_event(bar: &ProgressBar, event: Event) {
    match event {
        Event::InputStarted { name, method_count } => {
            bar.reset();
            bar.set_length(method_count as u64);
            bar.set_message(escape(name).into_owned());
        }
        Event::MethodFinished => bar.inc(1),
        Event::InputFinished => bar.finish_and_clear(),
        diagnostic => output::print_event(diagnostic),
    }
}
