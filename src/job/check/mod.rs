//! What `verify` and `fuzz` share: inputs, shards, baselines and the page.

mod options;
mod panic_hook;
mod runner;

pub(super) use options::CheckOptions;
pub use panic_hook::install_panic_hook;
pub(super) use panic_hook::suppress_panic_messages;
pub(super) use runner::Runner;

use super::event::{Event, Listener};
use super::input::{IndexedInput, InputOptions, iter_inputs, iter_option_paths};
use super::input_files::{InputFile, InputFiles};
use super::{Result, ResultExt};
use crate::ci::Baseline;
use crate::output_file::{FileFormat, OutputFile};
use crate::report::check::{Check, CheckResults, Diagnostic};
use crate::report::{html, json};
use std::path::Path;

/// The part of a job that depends on its command.
pub(super) trait Checker {
    type Totals: Check;

    /// Adds the selected methods of `input`, which is in the file at `path`, to `runner`.
    fn check_input(
        &mut self,
        runner: &mut Runner<Self::Totals>,
        path: &Path,
        input: &IndexedInput,
    ) -> Result<()>;

    /// Completes the results after the last input, before a baseline is applied.
    fn finish(&self, runner: &mut Runner<Self::Totals>);
}

/// An unreadable input does not end the job: it is recorded in the results. `create_checker` may
/// read files, so it is called after the outputs have been checked.
pub(super) fn check_files<C: Checker>(
    paths: &[impl AsRef<Path>],
    options: &CheckOptions,
    create_checker: impl FnOnce() -> Result<C>,
    totals: C::Totals,
    listener: Listener,
) -> Result<CheckResults<C::Totals>> {
    let mut inputs = InputFiles::expand(paths);
    let (page_file, baseline_file) = prepare_outputs(options, &mut inputs)?;
    let baseline = options.baseline.map(Baseline::read).transpose().into_job_result()?;
    let find_entry = baseline.as_ref().map(Baseline::build_matcher);
    let is_accepted = |finding: &Diagnostic| {
        baseline_file.is_some()
            || find_entry.as_ref().is_some_and(|find_entry| {
                find_entry(&finding.baseline_entry, &finding.fingerprint).is_some()
            })
    };
    let mut checker = create_checker()?;
    let mut runner = Runner::new(options, totals, &is_accepted, listener);
    runner.results.ignored_files = inputs.ignored;
    inputs.errors.into_iter().for_each(|error| runner.add_read_error(error, true));
    for file in &inputs.files {
        check_file(file, options, &mut checker, &mut runner)?;
    }
    checker.finish(&mut runner);
    let (mut results, views) = runner.into_results();
    results.selection_error.iter().cloned().map(Event::Error).for_each(listener);
    if let Some(file) = baseline_file.filter(|_| !results.has_only_errors()) {
        let saved_baseline = save_baseline(&file, &results)?;
        results.apply_baseline(&saved_baseline);
    }
    baseline.iter().for_each(|baseline| results.apply_baseline(baseline));
    if let Some(file) = page_file {
        file.write_bytes(html::build_check_page(&results, views).render())?;
    }
    Ok(results)
}

/// Checks the files of `options.html` and `options.save_baseline`, and returns them in that order.
fn prepare_outputs(
    options: &CheckOptions,
    inputs: &mut InputFiles,
) -> Result<(Option<OutputFile>, Option<OutputFile>)> {
    let CheckOptions { html, save_baseline, baseline, scenario, read, .. } = *options;
    html.into_iter().chain(save_baseline).for_each(|output| inputs.exclude_output(output));
    let option_paths = scenario.into_iter().chain(baseline);
    let paths: Vec<_> =
        inputs.iter_paths().chain(option_paths).chain(iter_option_paths(read)).collect();
    let page_file = OutputFile::prepare_optional(html, FileFormat::Html, &paths)?;
    let baseline_file =
        OutputFile::prepare_optional(save_baseline, FileFormat::VerifyBaseline, &paths)?;
    OutputFile::check_all_distinct(page_file.iter().chain(&baseline_file))?;
    baseline_file.as_ref().map(Baseline::read_existing).transpose().into_job_result()?;
    Ok((page_file, baseline_file))
}

/// Reads `file` again under a lock, since other shards may save to it concurrently.
fn save_baseline(file: &OutputFile, results: &CheckResults<impl Check>) -> Result<Baseline> {
    let _lock = file.lock_for_update();
    let mut baseline = Baseline::read_existing(file).into_job_result()?;
    results.update_baseline(&mut baseline);
    file.write_bytes(json::format_printable(&serde_json::json!(baseline)))?;
    Ok(baseline)
}

fn check_file<C: Checker>(
    InputFile { path, is_explicit }: &InputFile,
    options: &CheckOptions,
    checker: &mut C,
    runner: &mut Runner<C::Totals>,
) -> Result<()> {
    let (mut unrecognized_members, previous_count) = (Vec::new(), runner.input_count);
    let input_options = InputOptions::new(options.read, options.sysroot);
    for input in iter_inputs(path, input_options, options.selection, &mut unrecognized_members) {
        match input {
            Ok(input) => checker.check_input(runner, path, &input)?,
            Err(error) => runner.add_read_error(error, *is_explicit),
        }
    }
    // An archive with no dump is reported as one file, since a jar has thousands of members.
    if runner.input_count > previous_count {
        unrecognized_members.into_iter().for_each(|name| runner.add_file_without_code(name));
    }
    Ok(())
}
