//! Applies a baseline to the results of a run, and updates one from them.

use super::{Check, CheckResults};
use crate::ci::{Baseline, BaselineEntry};
use crate::report::text::format_count_with_noun;
use crate::verify::Verdict;
use std::collections::{HashMap, HashSet};

impl<C: Check> CheckResults<C> {
    /// Whether the run could miss a finding that another run of the same inputs reports.
    fn is_partial(&self) -> bool {
        self.is_restricted
            || !self.unreadable.is_empty()
            || self.capture_gaps.iter().any(|gap| gap.discarded_count != Some(0))
    }

    /// Adds every finding to `baseline`. An old entry is removed only if this run shows that its
    /// finding is fixed: the run is not partial, and checked every version of the entry's method.
    pub fn update_baseline(&self, baseline: &mut Baseline) {
        let mut versions_by_name = HashMap::<_, Vec<_>>::new();
        for method in self.methods.iter().filter(|_| !self.is_partial()) {
            versions_by_name.entry(&method.name).or_default().push(method);
        }
        let is_obsolete = |entry: &BaselineEntry| {
            let Some(versions) = versions_by_name.get(&entry.method) else { return false };
            let covers_entry = versions.iter().any(|version| {
                entry.site.as_ref().is_none_or(|site| {
                    site.compiler == version.compiler && site.descriptor == version.descriptor
                })
            });
            covers_entry
                && versions
                    .iter()
                    .all(|version| matches!(version.verdict, Verdict::Clean | Verdict::Faulty))
        };
        baseline.update(
            self.iter_findings().map(|(_, finding)| finding.baseline_entry.clone()),
            is_obsolete,
        );
    }

    /// Removes the findings that `baseline` accepts.
    pub fn apply_baseline(&mut self, baseline: &Baseline) {
        let find_entry = baseline.build_matcher();
        let previous_count = self.count_findings();
        let (mut matched_keys, mut imprecise_count) = (HashSet::new(), 0);
        for method in &mut self.methods {
            method.findings.retain(|finding| {
                let Some((key, entry)) = find_entry(&finding.baseline_entry, &finding.fingerprint)
                else {
                    return true;
                };
                matched_keys.insert(key);
                imprecise_count += usize::from(entry.site.is_none());
                false
            });
        }
        self.accepted_count += previous_count - self.count_findings();
        if imprecise_count > 0 {
            self.notes.push(format!(
                "the baseline accepts {} by entries that name no descriptor or location; \
                 --save-baseline adds them",
                format_count_with_noun(imprecise_count, "finding")
            ));
        }
        let entry_count = baseline.count_entries();
        if let unmatched_count @ 1.. = entry_count - matched_keys.len() {
            self.notes.push(format!(
                "no finding of this run matches {unmatched_count} of the baseline's {entry_count} entries"
            ));
        }
    }
}
