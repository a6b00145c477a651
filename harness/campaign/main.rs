//! Generates methods, lets a JVM compile them, and checks the code with `verify` and `fuzz`.
//!
//! `docs/campaign.md` is the manual.

mod batch;
mod flags;
pub mod generator;
mod grammar;
pub mod settings;
mod summary;
mod triage;

use clap::Parser;
use settings::{Result, Settings};
use std::process::ExitCode;
use std::time::Instant;

fn main() -> ExitCode {
    run_campaign(&Settings::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}

/// Runs the batches that have no result yet, and prints the summary of all.
pub fn run_campaign(settings: &Settings) -> Result<ExitCode> {
    settings.prepare_output()?;
    let start = Instant::now();
    for index in (0..settings.batches).filter(|&index| settings.shard.contains(index as usize)) {
        if settings.time.is_some_and(|seconds| start.elapsed().as_secs() >= seconds) {
            break;
        }
        if !summary::has_result(settings, index) {
            let result = batch::run_batch(settings, index)?;
            eprintln!("batch {index}: {}, {} findings", result.counts, result.findings.len());
            summary::write_result(settings, index, &result)?;
        }
    }
    summary::print_summary(settings)
}
