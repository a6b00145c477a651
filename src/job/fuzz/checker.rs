//! Fuzzes the methods of each input, and converts their results.

use super::options::FuzzFilesOptions;
use super::workers::{Outcome, fuzz_methods};
use crate::fuzz::MethodResult;
use crate::job::Result;
use crate::job::check::{self, Checker};
use crate::job::input::IndexedInput;
use crate::model::{Compiler, Header};
use crate::output_file::{FileFormat, OutputFile};
use crate::read::Dump;
use crate::report::check::{CheckedMethod, Diagnostic};
use crate::report::fuzz::{
    FindingContext, FuzzCoverage, FuzzSummary, Reproducer, build_diagnostic, describe_obstacle,
};
use crate::report::html::{self, MethodAnnotations};
use crate::report::listing::{AnnotatedListing, Annotator};
use crate::verify::Verdict;
use std::path::Path;

type Runner<'a> = check::Runner<'a, FuzzSummary>;

pub struct FuzzChecker<'a> {
    pub options: &'a FuzzFilesOptions,
    pub annotator: Annotator,
}

/// A dump, and the file that contains it.
#[derive(Clone, Copy)]
struct Source<'a> {
    dump: &'a Dump,
    path: &'a Path,
}

impl Checker for FuzzChecker<'_> {
    type Totals = FuzzSummary;

    fn check_input(
        &mut self,
        runner: &mut Runner,
        path: &Path,
        input: &IndexedInput,
    ) -> Result<()> {
        let dump = match input {
            IndexedInput::MachineCode(dump) => dump,
            IndexedInput::Moar(log) => {
                runner.results.ignored_files.push((log.name.clone(), "no machine code"));
                return Ok(());
            }
        };
        let tasks = runner.start_dump(dump, dump.select(&self.options.selection));
        let indexes: Vec<usize> = tasks.iter().map(|&(index, _)| index).collect();
        let outcomes =
            fuzz_methods(dump, &indexes, &self.options.to_fuzzer_options(), runner.listener)?;
        for (task, outcome) in tasks.into_iter().zip(runner.finish_dump(dump, Ok(outcomes))) {
            self.add_method(runner, Source { dump, path }, task, outcome)?;
        }
        Ok(())
    }

    fn finish(&self, runner: &mut Runner) {
        // Random inputs cannot show that a finding is fixed, so no baseline entry is removed.
        runner.results.is_restricted = true;
    }
}

impl FuzzChecker<'_> {
    /// `has_view` says whether the method at `index` is within the view budget.
    fn add_method(
        &self,
        runner: &mut Runner,
        source @ Source { dump, .. }: Source,
        (index, has_view): (usize, bool),
        outcome: Outcome,
    ) -> Result<()> {
        let header = &dump.headers()[index];
        let verdict = compute_verdict(header, &outcome);
        let result = outcome.unwrap_or_default();
        let coverage = FuzzCoverage::from_result(&result);
        runner.results.totals.add_method(&coverage);
        let mut checked = CheckedMethod::from_header(dump.name(), header, verdict, coverage);
        let method = match result.findings.is_empty() {
            false => Some(dump.method(index)?),
            // The verdict of an unreadable method already has its error.
            true => has_view.then(|| dump.method(index).ok()).flatten(),
        };
        let mut view = None;
        if let Some(method) = &method {
            let listing = self.annotator.annotate(method, &dump.runs()[header.run]);
            checked.findings = self.report_findings(runner, source, &result, &listing)?;
            if has_view || runner.needs_view(&checked) {
                let annotations = MethodAnnotations {
                    findings: runner.classify_findings(&checked),
                    covered_pcs: &result.covered_pcs,
                    ..MethodAnnotations::default()
                };
                view = Some(html::build_method_view(dump.name(), listing, &annotations));
            }
        }
        runner.add_method(checked, view);
        Ok(())
    }

    /// Writes the reproducers of the findings of `result`, and returns their diagnostics.
    fn report_findings(
        &self,
        runner: &Runner,
        Source { dump, path }: Source,
        result: &MethodResult,
        listing: &AnnotatedListing,
    ) -> Result<Vec<Diagnostic>> {
        let output_directory = self.options.reproducer_directory.as_deref();
        let context = FindingContext {
            listing,
            file: dump.name(),
            input_arguments: &runner.options.format_input_arguments(path),
            fuzz_arguments: &self.options.format_arguments(),
            output_directory,
        };
        let report_finding = |(index, finding)| {
            let reproducer = Reproducer::build(finding, &context);
            for (file, text) in output_directory.iter().flat_map(|it| reproducer.iter_files(it)) {
                OutputFile::prepare(&file, FileFormat::Reproducer, &[path])?.write_bytes(text)?;
            }
            Ok(build_diagnostic(index, finding, &reproducer, &context))
        };
        result.findings.iter().enumerate().map(report_finding).collect()
    }
}

fn compute_verdict(header: &Header, outcome: &Outcome) -> Verdict {
    match outcome {
        _ if header.compiler == Compiler::Native => {
            Verdict::Skipped("a native wrapper has no bytecode".to_owned())
        }
        Err(reason) => Verdict::Unchecked(reason.clone()),
        Ok(result) if !result.findings.is_empty() => Verdict::Faulty,
        Ok(result) if result.compared_count > 0 => Verdict::Clean,
        Ok(result) => Verdict::Unchecked(
            result.obstacles.first().map_or("no input was compared".to_owned(), describe_obstacle),
        ),
    }
}
