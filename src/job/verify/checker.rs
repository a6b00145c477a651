//! Verifies the methods of each input.

use super::options::VerifyOptions;
use super::selection::{merge_selection, select_methods};
use crate::job::Result;
use crate::job::check::{self, Checker, suppress_panic_messages};
use crate::job::event::Event;
use crate::job::input::IndexedInput;
use crate::moar::{self, SpeshLog};
use crate::read::{Dump, ReadError};
use crate::report;
use crate::report::html::{self, MethodAnnotations, MethodView};
use crate::report::listing::Annotator;
use crate::report::verify::machine_code::{self, InputContext};
use crate::report::verify::{MethodResult, VerifyTotals};
use crate::verify::{self, MethodReport, Summary, Verdict, Verifier};
use rayon::prelude::*;
use std::path::Path;

type Runner<'a> = check::Runner<'a, VerifyTotals>;

pub struct VerifyChecker {
    options: verify::Options,
    annotator: Annotator,
    /// For each method that covers the selected address but has no safepoint there, a message that
    /// gives its nearest safepoints.
    address_hints: Vec<String>,
}

/// The output of a worker thread for one method.
struct VerifiedMethod {
    result: MethodResult,
    summary: Summary,
    view: Option<MethodView>,
}

impl Checker for VerifyChecker {
    type Totals = VerifyTotals;

    fn check_input(
        &mut self,
        runner: &mut Runner,
        path: &Path,
        input: &IndexedInput,
    ) -> Result<()> {
        match input {
            IndexedInput::MachineCode(dump) => self.verify_dump(runner, path, dump)?,
            IndexedInput::Moar(log) => self.verify_moar_log(runner, log),
        }
        Ok(())
    }

    /// Adds a note for each option that excludes safepoints or cases.
    fn finish(&self, runner: &mut Runner) {
        let (options, results) = (&self.options, &mut runner.results);
        runner.selected_count -= self.address_hints.len();
        if let Some(address) = options.selected_address {
            if runner.selected_count == 0 && runner.input_count > 0 {
                results.selection_error = Some(format!(
                    "no selected method has a safepoint at {address:#x}{}",
                    self.address_hints.concat()
                ));
            } else if !results.methods.is_empty() {
                results.notes.push(format!("only the safepoint at {address:#x} is reported"));
            }
        }
        let has_cases = options.scenario.iter().any(|scenario| !scenario.cases.is_empty());
        if has_cases && !options.runs_dynamic_check {
            results.notes.push("the scenario's cases were not run, because of --no-run".to_owned());
        }
        results.is_restricted = options.selected_address.is_some()
            || options.scenario.is_some()
            || !options.runs_dynamic_check
            || options.instruction_budget < verify::Options::default().instruction_budget;
    }
}

impl VerifyChecker {
    pub fn new(options: verify::Options, annotator: Annotator) -> VerifyChecker {
        VerifyChecker { options, annotator, address_hints: Vec::new() }
    }

    fn add_method(&mut self, runner: &mut Runner, method: VerifiedMethod) {
        let VerifiedMethod { result, summary, view } = method;
        if let Verdict::Skipped(reason) = &result.verdict
            && self.options.selected_address.is_some()
        {
            let MethodResult { name, id, .. } = &result;
            self.address_hints.push(format!("; it is in {name} (id {id}), and {reason}"));
            return;
        }
        runner.results.totals.summary += summary;
        runner.add_method(result, view);
    }

    fn verify_moar_log(&mut self, runner: &mut Runner, log: &SpeshLog) {
        let selection = merge_selection(runner.options.selection, &self.options);
        let mut selected = log.select_specializations(&selection);
        // A graph has no addresses.
        selected.retain(|_| self.options.selected_address.is_none());
        for specialization in runner.filter_shard(&log.name, selected) {
            let violations = moar::check_specialization(specialization);
            let result = report::moar::build_method_result(&log.name, specialization, &violations);
            let code_size = report::moar::estimate_code_size(specialization);
            let has_view = runner.view_budget.try_reserve(code_size) || runner.needs_view(&result);
            let findings = violations.iter().filter(|violation| !violation.is_note);
            let is_accepted = runner.classify_findings(&result).into_iter().map(|pair| pair.1);
            let findings: Vec<_> = findings.zip(is_accepted).collect();
            let view = has_view.then(|| html::build_moar_view(specialization, &findings));
            let summary = report::moar::compute_summary(&result);
            self.add_method(runner, VerifiedMethod { result, summary, view });
        }
    }

    fn verify_dump(&mut self, runner: &mut Runner, path: &Path, dump: &Dump) -> Result<()> {
        let selected = select_methods(dump, runner.options.selection, &self.options)?;
        let tasks = runner.start_dump(dump, selected);
        if self.options.runs_dynamic_check && !tasks.is_empty() {
            verify::start_emulators()?;
        }
        let verifier = Verifier::new(dump, &self.options);
        let mut command = format!("reheat verify {}", runner.options.format_input_arguments(path));
        if self.options.instruction_budget != VerifyOptions::default().instruction_budget {
            command += &format!(" --budget {}", self.options.instruction_budget);
        }
        let context = InputContext { file: dump.name(), command: &command };
        let verify_method = |(index, has_view)| {
            let report = suppress_panic_messages(|| verifier.verify_index(index));
            (runner.listener)(Event::MethodFinished);
            self.describe_method(runner, dump, index, &report, &context, has_view)
        };
        let methods = tasks.into_par_iter().map(verify_method).collect();
        for method in runner.finish_dump(dump, methods) {
            self.add_method(runner, method);
        }
        Ok(())
    }

    /// `has_view` says whether the method is within the view budget.
    fn describe_method(
        &self,
        runner: &Runner,
        dump: &Dump,
        index: usize,
        report: &MethodReport,
        context: &InputContext,
        has_view: bool,
    ) -> std::result::Result<VerifiedMethod, ReadError> {
        let method = match report.findings.is_empty() {
            false => Some(dump.method(index)?),
            // The verdict of an unreadable method already has its error.
            true => has_view.then(|| dump.method(index).ok()).flatten(),
        };
        let process = &dump.runs()[report.header.run];
        let code = method.as_ref().map(|method| self.annotator.annotate(method, process));
        let result = machine_code::build_method_result(report, code.as_ref(), context);
        let view = code.filter(|_| has_view || runner.needs_view(&result)).map(|code| {
            let annotations = MethodAnnotations {
                report: Some(report),
                findings: runner.classify_findings(&result),
                crash_pc: dump.get_crash_pc(&report.header),
                ..MethodAnnotations::default()
            };
            html::build_method_view(dump.name(), code, &annotations)
        });
        Ok(VerifiedMethod { result, summary: Summary::from_reports([report]), view })
    }
}
