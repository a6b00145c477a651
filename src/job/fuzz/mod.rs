//! Fuzzes the methods of files, directories and archives, and writes the output files.

mod checker;
mod options;
mod workers;

pub use options::FuzzFilesOptions;

use super::Result;
use super::check::{CheckOptions, check_files};
use super::event::Listener;
use crate::output_file::OutputFile;
use crate::report::fuzz::{FuzzResults, FuzzSummary};
use checker::FuzzChecker;
use std::path::Path;

/// An unreadable input does not end the job: it is recorded in the results.
pub fn fuzz_files(
    paths: &[impl AsRef<Path>],
    options: &FuzzFilesOptions,
    listener: Listener,
) -> Result<FuzzResults> {
    let check_options = CheckOptions {
        read: &options.read,
        sysroot: options.sysroot.as_deref(),
        selection: &options.selection,
        shard: options.shard,
        scenario: None,
        baseline: options.baseline.as_deref(),
        save_baseline: options.save_baseline.as_deref(),
        html: options.html.as_deref(),
    };
    let create_checker = || {
        options.reproducer_directory.as_deref().map(OutputFile::prepare_directory).transpose()?;
        Ok(FuzzChecker { options, annotator: options.listing.create_annotator()? })
    };
    check_files(paths, &check_options, create_checker, FuzzSummary::default(), listener)
}
