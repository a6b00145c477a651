//! Accumulates the results of inputs, which are checked one at a time.

use super::options::CheckOptions;
use crate::job::event::{Event, Listener};
use crate::model::Header;
use crate::read::{Dump, ReadError, SelectError, Selection};
use crate::report::check::{CaptureGap, Check, CheckResults, CheckedMethod, Diagnostic};
use crate::report::header::get_code_size;
use crate::report::html::{MethodView, ViewBudget};
use std::collections::BTreeSet;

/// Whether a baseline accepts a finding.
type AcceptanceTest<'a> = &'a (dyn Fn(&Diagnostic) -> bool + Sync);

pub struct Runner<'a, C: Check> {
    pub options: &'a CheckOptions<'a>,
    pub listener: Listener<'a>,
    pub view_budget: ViewBudget,
    pub results: CheckResults<C>,
    pub input_count: usize,
    /// The number of methods that match the selection, in all shards together.
    pub selected_count: usize,
    is_accepted: AcceptanceTest<'a>,
    /// The page's view of each of `results.methods`.
    views: Vec<Option<MethodView>>,
}

impl<'a, C: Check> Runner<'a, C> {
    pub(super) fn new(
        options: &'a CheckOptions<'a>,
        totals: C,
        is_accepted: AcceptanceTest<'a>,
        listener: Listener<'a>,
    ) -> Self {
        Runner {
            options,
            listener,
            view_budget: ViewBudget::new(options.html.is_some()),
            results: CheckResults::new(totals),
            input_count: 0,
            selected_count: 0,
            is_accepted,
            views: Vec::new(),
        }
    }

    pub fn add_read_error(&mut self, error: ReadError, is_explicit: bool) {
        if error.is_unrecognized() && !is_explicit {
            (self.listener)(Event::Note(format!("{} holds no compiled code", error.input)));
            self.add_file_without_code(error.input);
        } else {
            (self.listener)(Event::Error(error.to_string()));
            self.results.unreadable.push(error);
        }
    }

    pub(super) fn add_file_without_code(&mut self, name: String) {
        self.results.ignored_files.push((name, "no compiled code"));
    }

    /// Counts the `selected` methods of the input called `name`, and returns those of this shard.
    pub fn filter_shard<T>(&mut self, name: &str, selected: Vec<T>) -> Vec<T> {
        if selected.is_empty() {
            self.results.ignored_files.push((name.to_owned(), "no method matches the selection"));
        }
        let (shard, indexes) = (self.options.shard, self.selected_count..);
        self.input_count += 1;
        self.selected_count += selected.len();
        let methods = indexes.zip(selected);
        let methods = methods.filter(|&(index, _)| shard.is_none_or(|shard| shard.contains(index)));
        methods.map(|(_, method)| method).collect()
    }

    /// Returns this shard's part of the `selected` indexes, and for each whether the method is within
    /// the view budget.
    pub fn start_dump(&mut self, dump: &Dump, selected: Vec<usize>) -> Vec<(usize, bool)> {
        self.add_capture_gaps(dump);
        if dump.has_crash() {
            let note =
                format!("{} records a crash of the JVM; `reheat crash` explains it", dump.name());
            self.results.notes.push(note);
        }
        let indexes = self.filter_shard(dump.name(), selected);
        (self.listener)(Event::InputStarted { name: dump.name(), method_count: indexes.len() });
        let reserve_view = |index: usize| {
            (index, self.view_budget.try_reserve(get_code_size(&dump.headers()[index])))
        };
        indexes.into_iter().map(reserve_view).collect()
    }

    /// Returns `methods`, or none after an error. A file that has changed since it was opened
    /// invalidates all of its results.
    pub fn finish_dump<T>(&mut self, dump: &Dump, methods: Result<Vec<T>, ReadError>) -> Vec<T> {
        (self.listener)(Event::InputFinished);
        dump.check_unchanged().and(methods).unwrap_or_else(|error| {
            self.add_read_error(error, true);
            Vec::new()
        })
    }

    pub fn add_method(&mut self, result: CheckedMethod<C::Details>, view: Option<MethodView>) {
        self.results.methods.push(result);
        self.views.push(view);
    }

    /// A method with findings has a view even if the budget is exhausted.
    pub fn needs_view(&self, result: &CheckedMethod<C::Details>) -> bool {
        self.options.html.is_some() && !result.findings.is_empty()
    }

    /// Each finding of `result`, and whether a baseline accepts it.
    pub fn classify_findings<'r>(
        &self,
        result: &'r CheckedMethod<C::Details>,
    ) -> Vec<(&'r Diagnostic, bool)> {
        result.findings.iter().map(|finding| (finding, (self.is_accepted)(finding))).collect()
    }

    /// Records the limitations of the capture of each JVM in a snapshot.
    fn add_capture_gaps(&mut self, dump: &Dump) {
        let is_captured =
            |header: &&Header| header.line.is_none() && !header.compiler.get_rules().is_object_code;
        let process_indexes: BTreeSet<usize> =
            dump.headers().iter().filter(is_captured).map(|header| header.run).collect();
        for process in process_indexes.into_iter().map(|index| &dump.runs()[index]) {
            let release = process.facts.release.unwrap_or_default();
            self.results.capture_gaps.push(CaptureGap {
                file: dump.name().to_owned(),
                discarded_count: process.discarded_methods,
                untested_release: process.is_untested_release.then_some(release),
            });
        }
    }

    /// Returns the results, and the page's view of each of their methods.
    pub(super) fn into_results(self) -> (CheckResults<C>, Vec<Option<MethodView>>) {
        let Runner { options, mut results, views, input_count, selected_count, .. } = self;
        if selected_count == 0 && results.selection_error.is_none() {
            results.selection_error = match input_count {
                0 if !results.unreadable.is_empty() => None,
                0 => Some("no file there holds compiled code".to_owned()),
                _ => Some(SelectError::Nothing.to_string()),
            };
        }
        if let Some(shard) = options.shard {
            let method_count = results.methods.len();
            let note = format!(
                "shard {shard} has {method_count} of the {selected_count} selected methods"
            );
            results.notes.insert(0, note);
        }
        results.is_restricted |=
            *options.selection != Selection::default() || options.shard.is_some();
        (results, views)
    }
}
