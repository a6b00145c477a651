//! Verifies files, directories and archives, applies a baseline, and writes the output files.

mod checker;
mod options;
mod selection;

pub use options::{VerifyFilesOptions, VerifyOptions};
pub use selection::select_methods;

use super::Result;
use super::check::{CheckOptions, check_files};
use super::event::Listener;
use crate::report::verify::{VerifyResults, VerifyTotals};
use crate::verify::{Options, Summary};
use checker::VerifyChecker;
use std::path::Path;

/// An unreadable input does not end the job: it is recorded in the results.
pub fn verify_files(
    paths: &[impl AsRef<Path>],
    options: &VerifyFilesOptions,
    listener: Listener,
) -> Result<VerifyResults> {
    let check_options = CheckOptions {
        read: &options.read,
        sysroot: options.sysroot.as_deref(),
        selection: &options.selection,
        shard: options.shard,
        scenario: options.verify.scenario.as_deref(),
        baseline: options.baseline.as_deref(),
        save_baseline: options.save_baseline.as_deref(),
        html: options.html.as_deref(),
    };
    let create_checker = || {
        let verifier_options =
            Options { reports_frames: options.html.is_some(), ..options.verify.resolve()? };
        Ok(VerifyChecker::new(verifier_options, options.listing.create_annotator()?))
    };
    let totals =
        VerifyTotals { summary: Summary::default(), requires_proof: options.requires_proof };
    let mut results = check_files(paths, &check_options, create_checker, totals, listener)?;
    results.totals.summary.finding_count -= results.accepted_count;
    Ok(results)
}
