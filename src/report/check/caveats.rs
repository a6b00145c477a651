//! The limitations of the results, as sentences that every format includes.

use super::{CaptureGap, Check, CheckResults};
use crate::report::text::format_count_with_noun;
use std::collections::BTreeMap;

/// The default limit on the files or methods that one caveat names.
const MAX_NAME_COUNT: usize = 5;

pub const NOTHING_CHECKED: &str = "nothing was checked";

impl<C: Check> CheckResults<C> {
    pub fn list_caveats(&self) -> Vec<String> {
        self.format_caveats(MAX_NAME_COUNT)
    }

    /// Like [`CheckResults::list_caveats`], with up to `max_name_count` names in each.
    pub fn format_caveats(&self, max_name_count: usize) -> Vec<String> {
        let mut caveats = self.totals.list_caveats();
        if let note_count @ 1.. = self.methods.iter().map(|method| method.notes.len()).sum() {
            caveats.push(format!(
                "{} on invariants that MoarVM does not maintain during optimization; --verbose prints them",
                format_count_with_noun(note_count, "note")
            ));
        }
        let skipped = self.iter_skipped().map(|(method, reason)| (method.name.as_str(), reason));
        caveats.extend(group_by_reason(skipped, "method", "skipped", max_name_count));
        let ignored = self.ignored_files.iter().map(|(file, reason)| (file.as_str(), *reason));
        caveats.extend(group_by_reason(ignored, "file", "passed over", max_name_count));
        caveats.extend(self.capture_gaps.iter().flat_map(describe_capture_gap));
        caveats.extend(self.notes.iter().cloned());
        if self.has_checked_nothing() {
            caveats.push(NOTHING_CHECKED.to_owned());
        }
        caveats
    }
}

/// `2 files passed over (no compiled code): a.txt, b.txt`, for each reason.
fn group_by_reason<'a>(
    items: impl Iterator<Item = (&'a str, &'a str)>,
    noun: &str,
    verb: &str,
    max_name_count: usize,
) -> Vec<String> {
    let mut names_by_reason = BTreeMap::<_, Vec<_>>::new();
    items.for_each(|(name, reason)| names_by_reason.entry(reason).or_default().push(name));
    let describe = |(reason, names): (&str, Vec<&str>)| {
        let (shown, hidden) = names.split_at(names.len().min(max_name_count));
        let suffix =
            if hidden.is_empty() { String::new() } else { format!(" and {} more", hidden.len()) };
        format!(
            "{} {verb} ({reason}): {}{suffix}",
            format_count_with_noun(names.len(), noun),
            shown.join(", ")
        )
    };
    names_by_reason.into_iter().map(describe).collect()
}

fn describe_capture_gap(gap: &CaptureGap) -> impl Iterator<Item = String> {
    let file = &gap.file;
    let missing = match gap.discarded_count {
        Some(0) => None,
        Some(count) => Some(format_count_with_noun(count as usize, "compiled method")),
        None => Some("an unknown number of compiled methods".to_owned()),
    };
    let discarded = missing.map(|missing| {
        format!("{file} lacks {missing} that the JVM discarded, which could not be checked")
    });
    let untested = gap.untested_release.map(|release| {
        format!(
            "{file} was captured from JDK {release}, an untested release; the checks of its data \
             structures passed"
        )
    });
    discarded.into_iter().chain(untested)
}
