//! The results of `verify`, `fuzz` and `bench` that a method's view displays beside its code.

use crate::bench::MethodProfile;
use crate::model::Address;
use crate::report::check::Diagnostic;
use crate::report::json::format_address;
use crate::report::listing::AnnotatedListing;
use crate::verify::{MethodReport, SafepointReport, SafepointVerdict};

#[derive(Default)]
pub struct MethodAnnotations<'a> {
    /// The result of `verify`, with frames.
    pub report: Option<&'a MethodReport>,
    /// Each finding, and whether a baseline accepts it.
    pub findings: Vec<(&'a Diagnostic, bool)>,
    /// The start of each block that `fuzz` reached.
    pub covered_pcs: &'a [Address],
    pub crash_pc: Option<Address>,
    /// The execution counts of `bench`.
    pub profile: Option<&'a MethodProfile>,
    pub loops: Vec<LoopSummary>,
}

pub struct LoopSummary {
    pub header: Address,
    pub source: String,
    /// The fraction of the call's instructions that it executed, inner loops included.
    pub total_share: f64,
    /// Like `total_share`, without inner loops.
    pub own_share: f64,
    /// Names and formatted values.
    pub figures: Vec<(String, String)>,
}

/// The result at a safepoint, in order of severity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SafepointState {
    Faulty,
    Accepted,
    Unchecked,
    Unproved,
    Proved,
    /// The command does not verify.
    Unverified,
}

impl SafepointState {
    /// Its label, which is also its CSS class.
    pub fn get_name(self) -> &'static str {
        match self {
            SafepointState::Faulty => "faulty",
            SafepointState::Accepted => "accepted",
            SafepointState::Unchecked => "unchecked",
            SafepointState::Unproved => "unproved",
            SafepointState::Proved => "proved",
            SafepointState::Unverified => "safepoint",
        }
    }
}

impl<'a> MethodAnnotations<'a> {
    /// The findings at the oop map of `map_pc`, and whether a baseline accepts each.
    pub(super) fn iter_findings_at(
        &self,
        map_pc: Address,
    ) -> impl Iterator<Item = (&'a Diagnostic, bool)> {
        let pc = format_address(map_pc);
        self.findings.iter().copied().filter(move |(finding, _)| finding.pc == pc)
    }

    pub(super) fn find_safepoint_report(&self, map_pc: Address) -> Option<&'a SafepointReport> {
        let reports = &self.report?.safepoints;
        Some(&reports[reports.binary_search_by_key(&map_pc, |report| report.pc).ok()?])
    }

    pub(super) fn get_safepoint_state(&self, map_pc: Address) -> SafepointState {
        let findings = self.iter_findings_at(map_pc);
        let is_accepted = findings.map(|(_, is_accepted)| is_accepted).min();
        match (is_accepted, self.find_safepoint_report(map_pc)) {
            _ if self.report.is_none() => SafepointState::Unverified,
            (Some(false), _) => SafepointState::Faulty,
            (Some(true), _) => SafepointState::Accepted,
            (None, Some(report)) if report.verdict == SafepointVerdict::Proved => {
                SafepointState::Proved
            }
            (None, Some(_)) => SafepointState::Unproved,
            (None, None) => SafepointState::Unchecked,
        }
    }

    pub(super) fn count_executions(&self, pc: Address) -> u64 {
        self.profile.map_or(0, |profile| profile.count_executions(pc))
    }
}

/// The element id of the instruction at `pc`. URLs contain it without its first letter.
pub fn format_row_id(listing: &AnnotatedListing, pc: Address) -> String {
    listing.format_offset(pc).replace('+', "i")
}
