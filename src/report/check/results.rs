//! The results of a check, independent of the input and output formats.

use super::diagnostic::Diagnostic;
use crate::ci::Status;
use crate::model::{Address, Header};
use crate::read::ReadError;
use crate::verify::Verdict;
use serde_json::Value;
use std::fmt::Debug;

/// The totals of one command, and the parts of its reports that the other lacks.
pub trait Check {
    /// What the command records for each method.
    type Details: Debug + Send;
    /// The name of the command.
    const COMMAND: &str;
    /// The adjective for a [`Gap`], which is also its JSON key.
    const GAP_LABEL: &str;
    /// The page's columns for [`Check::list_counts`].
    const COLUMNS: &[&str];

    /// The values of [`Check::COLUMNS`].
    fn list_counts(details: &Self::Details) -> Vec<u64>;
    /// One line with a method's counts, unless it has none.
    fn describe_counts(details: &Self::Details) -> Option<String>;
    /// The limitations of one method's result that [`Check::list_caveats`] totals.
    fn list_method_caveats(_details: &Self::Details) -> Vec<String> {
        Vec::new()
    }
    fn list_gaps(details: &Self::Details) -> Vec<Gap>;

    /// One phrase with the totals, unless all are zero.
    fn describe_totals(&self) -> Option<String>;
    /// The totals as a JSON object.
    fn render_totals(&self) -> Value;
    fn list_caveats(&self) -> Vec<String>;
    /// The reasons of all gaps, most frequent first.
    fn rank_gap_reasons(&self) -> Vec<GapReason>;
    /// Whether a gap makes the results incomplete.
    fn rejects_gaps(&self) -> bool;
}

/// A part of a checked method that has no conclusion: an unproved safepoint, or uncompared inputs.
pub struct Gap {
    pub pc: Option<Address>,
    pub description: String,
    /// A JSON object.
    pub fields: Value,
}

/// The gaps of all methods that have one reason.
pub struct GapReason {
    /// Its JSON key.
    pub code: String,
    pub count: u64,
    /// A sentence that includes `count`.
    pub description: String,
}

/// The results for all inputs.
#[derive(Debug)]
pub struct CheckResults<C: Check> {
    pub methods: Vec<CheckedMethod<C::Details>>,
    pub totals: C,
    /// The number of findings that the baseline accepts.
    pub accepted_count: u64,
    pub unreadable: Vec<ReadError>,
    /// The files of which nothing was checked, each with a reason that is not an error.
    pub ignored_files: Vec<(String, &'static str)>,
    pub capture_gaps: Vec<CaptureGap>,
    /// Why no method is selected.
    pub selection_error: Option<String>,
    /// Whether options exclude methods, safepoints or executions.
    pub is_restricted: bool,
    /// What the options excluded, and what the baseline did not match.
    pub notes: Vec<String>,
}

/// The limitations of the capture of one JVM.
#[derive(Debug)]
pub struct CaptureGap {
    pub file: String,
    /// The number of compiled methods that the snapshot lacks, if it is known.
    pub discarded_count: Option<u32>,
    /// The JDK's release, if `capture` was not tested with it.
    pub untested_release: Option<u32>,
}

/// The result for one compiled method, or one MoarVM specialization.
#[derive(Debug)]
pub struct CheckedMethod<D> {
    /// The name of its input.
    pub file: String,
    /// The line on which it starts, if the input is text.
    pub line: Option<u64>,
    /// Its qualified name.
    pub name: String,
    /// Its descriptor, if the input has one.
    pub descriptor: Option<String>,
    /// The name of its compiler, such as `c2`.
    pub compiler: String,
    /// Its compile id.
    pub id: u32,
    /// The verdict, before any baseline is applied.
    pub verdict: Verdict,
    /// What the command records beyond findings.
    pub details: D,
    /// The findings that no baseline accepts.
    pub findings: Vec<Diagnostic>,
    /// Anomalies that are not findings.
    pub(crate) notes: Vec<Diagnostic>,
}

impl<D> CheckedMethod<D> {
    /// A result with no findings.
    pub(crate) fn from_header(file: &str, header: &Header, verdict: Verdict, details: D) -> Self {
        CheckedMethod {
            file: file.to_owned(),
            line: header.line,
            name: header.name.clone(),
            descriptor: header.descriptor.as_ref().map(ToString::to_string),
            compiler: header.compiler.to_string(),
            id: header.id,
            verdict,
            details,
            findings: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// `RawOop::make (c2, id 24)`.
    pub(crate) fn format_title(&self) -> String {
        format!("{} ({}, id {})", self.name, self.compiler, self.id)
    }
}

impl<C: Check> CheckResults<C> {
    pub fn new(totals: C) -> Self {
        CheckResults {
            methods: Vec::new(),
            totals,
            accepted_count: 0,
            unreadable: Vec::new(),
            ignored_files: Vec::new(),
            capture_gaps: Vec::new(),
            selection_error: None,
            is_restricted: false,
            notes: Vec::new(),
        }
    }

    pub fn iter_findings(&self) -> impl Iterator<Item = (&CheckedMethod<C::Details>, &Diagnostic)> {
        let methods = self.methods.iter();
        methods.flat_map(|method| method.findings.iter().map(move |finding| (method, finding)))
    }

    /// The methods that could not be checked, each with the reason.
    pub fn iter_unchecked(&self) -> impl Iterator<Item = (&CheckedMethod<C::Details>, &str)> {
        self.methods.iter().filter_map(|method| match &method.verdict {
            Verdict::Unchecked(reason) => Some((method, reason.as_str())),
            _ => None,
        })
    }

    /// The methods that have nothing to check, each with the reason.
    pub fn iter_skipped(&self) -> impl Iterator<Item = (&CheckedMethod<C::Details>, &str)> {
        self.methods.iter().filter_map(|method| match &method.verdict {
            Verdict::Skipped(reason) => Some((method, reason.as_str())),
            _ => None,
        })
    }

    pub fn iter_gaps(&self) -> impl Iterator<Item = (&CheckedMethod<C::Details>, Gap)> {
        self.methods.iter().flat_map(|method| {
            C::list_gaps(&method.details).into_iter().map(move |gap| (method, gap))
        })
    }

    /// A sentence for each gap.
    pub fn iter_gap_descriptions(&self) -> impl Iterator<Item = String> {
        self.iter_gaps().map(|(method, Gap { pc, description, .. })| {
            let position = pc.map_or_default(|pc| format!(" at {pc:#x}"));
            format!("{}{position} in {}: {description}", method.format_title(), method.file)
        })
    }

    /// Whether gaps are rejected, and `method` has one.
    pub fn has_rejected_gap(&self, method: &CheckedMethod<C::Details>) -> bool {
        self.totals.rejects_gaps() && !C::list_gaps(&method.details).is_empty()
    }

    /// The number of findings that no baseline accepts.
    pub fn count_findings(&self) -> u64 {
        self.iter_findings().count() as u64
    }

    pub fn get_status(&self) -> Status {
        match self.count_findings() {
            _ if self.has_errors() => Status::Unreadable,
            1.. => Status::Findings,
            0 => Status::from_incomplete(
                self.iter_unchecked().next().is_some()
                    || self.has_checked_nothing()
                    || self.methods.iter().any(|method| self.has_rejected_gap(method)),
            ),
        }
    }

    /// Whether every method was skipped, or there is none.
    pub fn has_checked_nothing(&self) -> bool {
        self.iter_skipped().count() == self.methods.len()
    }

    pub fn has_errors(&self) -> bool {
        !self.unreadable.is_empty() || self.selection_error.is_some()
    }

    pub fn has_only_errors(&self) -> bool {
        self.methods.is_empty() && self.has_errors()
    }

    /// The messages of the unreadable inputs and of an empty selection.
    pub fn list_errors(&self) -> Vec<String> {
        let read_errors = self.unreadable.iter().map(ToString::to_string);
        read_errors.chain(self.selection_error.clone()).collect()
    }

    /// The number of methods that the snapshots are known to omit.
    pub fn count_discarded(&self) -> u64 {
        self.capture_gaps.iter().filter_map(|gap| gap.discarded_count).map(u64::from).sum()
    }
}
