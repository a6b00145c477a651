//! The counts of safepoints, and the descriptions of those that are unproved.

use crate::report::check::{Check, CheckResults, CheckedMethod, Gap, GapReason};
use crate::report::json::format_address;
use crate::report::text::format_count_with_noun;
use crate::verify::{BlindSpot, Summary, Unproved, UnprovedReason};
use serde_json::{Value, json};
use std::{cmp::Reverse, ops::Deref};

pub type VerifyResults = CheckResults<VerifyTotals>;

/// The result of verifying one method. It dereferences to its [`SafepointResults`].
pub type MethodResult = CheckedMethod<SafepointResults>;

/// The results at the safepoints of one method.
#[derive(Debug, Default)]
pub struct SafepointResults {
    /// The number of its oop maps.
    pub safepoint_count: u32,
    /// The number of its safepoints that the dynamic check reached.
    pub reached_count: u32,
    /// The number of its oop maps that are proved.
    pub proved_count: u32,
    /// Its oop maps that are not proved and have no finding, by pc.
    pub unproved: Vec<Unproved>,
    /// The checks that the input does not allow, each with its number of safepoints.
    pub coverage_gaps: Vec<(BlindSpot, u32)>,
}

impl Deref for MethodResult {
    type Target = SafepointResults;

    fn deref(&self) -> &SafepointResults {
        &self.details
    }
}

#[derive(Debug)]
pub struct VerifyTotals {
    /// Its `finding_count` excludes the findings that the baseline accepts.
    pub summary: Summary,
    /// Whether an unproved safepoint makes the results incomplete.
    pub requires_proof: bool,
}

/// `[16]: a value is loaded from … (field-layout)`.
pub fn describe_unproved(unproved: &Unproved) -> String {
    let location = unproved.location.map_or_default(|location| format!("`{location}`: "));
    format!("{location}{} ({})", unproved.reason, unproved.reason.code())
}

impl Check for VerifyTotals {
    type Details = SafepointResults;
    const COMMAND: &str = "verify";
    const GAP_LABEL: &str = "unproved";
    const COLUMNS: &[&str] = &["safepoints", "proved", "reached"];

    fn list_counts(details: &SafepointResults) -> Vec<u64> {
        [details.safepoint_count, details.proved_count, details.reached_count].map(u64::from).into()
    }

    fn describe_counts(details: &SafepointResults) -> Option<String> {
        let SafepointResults { proved_count, safepoint_count, .. } = *details;
        (safepoint_count > 0)
            .then(|| format!("{proved_count} of {safepoint_count} safepoints proved"))
    }

    fn list_method_caveats(details: &SafepointResults) -> Vec<String> {
        details.coverage_gaps.iter().map(|(gap, count)| gap.describe(u64::from(*count))).collect()
    }

    fn list_gaps(details: &SafepointResults) -> Vec<Gap> {
        let build_gap = |unproved: &Unproved| Gap {
            pc: Some(unproved.pc),
            description: describe_unproved(unproved),
            fields: json!({
                "pc": format_address(unproved.pc),
                "location": unproved.location.map(|location| location.to_string()),
                "reason": unproved.reason.code(),
            }),
        };
        details.unproved.iter().map(build_gap).collect()
    }

    fn describe_totals(&self) -> Option<String> {
        let Summary { safepoint_count, reached_count, proved_count, .. } = self.summary;
        let safepoints = format_count_with_noun(safepoint_count as usize, "safepoint");
        (safepoint_count > 0).then(|| {
            format!("{safepoints}, {reached_count} reached by a run, {proved_count} proved")
        })
    }

    fn render_totals(&self) -> Value {
        let Summary { safepoint_count, reached_count, proved_count, .. } = self.summary;
        json!({"safepoints": safepoint_count, "observed": reached_count, "proved": proved_count})
    }

    fn list_caveats(&self) -> Vec<String> {
        self.summary.coverage_gaps.iter().map(|(gap, &count)| gap.describe(count)).collect()
    }

    fn rank_gap_reasons(&self) -> Vec<GapReason> {
        let build_reason = |(reason, &count): (&UnprovedReason, &u64)| {
            let safepoints = format_count_with_noun(count as usize, "safepoint");
            let description = format!("{safepoints} where {reason} ({})", reason.code());
            GapReason { code: reason.code().to_owned(), count, description }
        };
        let mut reasons: Vec<_> = self.summary.unproved_counts.iter().map(build_reason).collect();
        reasons.sort_by_key(|reason| Reverse(reason.count));
        reasons
    }

    fn rejects_gaps(&self) -> bool {
        self.requires_proof
    }
}
