//! The messages about captured JVMs and their snapshot.

use super::text::format_count_with_noun;
use crate::capture::{CapturedJvm, HeapLimits};
use indicatif::HumanBytes;
use std::{collections::BTreeSet, path::Path};

fn format_method_count(count: usize) -> String {
    format_count_with_noun(count, "compiled method")
}

/// The conditions under which the capture of the JVM called `name` may be incomplete.
pub fn iter_warnings(name: &str, jvm: &CapturedJvm) -> impl Iterator<Item = String> {
    let process = &jvm.recording.run;
    let release = process.facts.release.unwrap_or_default();
    let &CapturedJvm { unreadable_count, defective_count, .. } = jvm;
    let warnings = [
        (jvm.has_crashed, "crashed; its code is kept as it was at the crash".to_owned()),
        (jvm.was_collecting, "was collecting garbage, so constant objects may be missing".into()),
        (
            unreadable_count > 0,
            format!("has {} that could not be read", format_method_count(unreadable_count)),
        ),
        (
            defective_count > 0,
            format!("has {} that cannot be run or checked", format_method_count(defective_count)),
        ),
        (
            process.is_untested_release,
            format!("is JDK {release}, which capture was not tested with; every check passed"),
        ),
    ];
    warnings
        .into_iter()
        .filter_map(move |(applies, text)| applies.then(|| format!("{name} {text}")))
}

/// `JVM 4242 (JDK 21): kept 80 compiled methods`.
pub fn describe_jvm(name: &str, jvm: &CapturedJvm) -> String {
    let process = &jvm.recording.run;
    let saved = match jvm.saved_count {
        0 => String::new(),
        count => format!(", {count} of them as it discarded them"),
    };
    let missing = match process.discarded_methods {
        Some(0) => String::new(),
        Some(count) => format!("; it had already discarded {count}"),
        None => "; it had already discarded an unknown number".into(),
    };
    let release = process.facts.release.unwrap_or_default();
    let methods = format_method_count(jvm.recording.method_count());
    format!("{name} (JDK {release}): kept {methods}{saved}{missing}")
}

/// `JVM 4242: recorded 12 calls of 4 compiled methods`.
pub fn describe_calls(name: &str, jvm: &CapturedJvm) -> String {
    let calls = jvm.recording.run.call_recording.as_ref().map_or(&[][..], |it| &it.calls);
    let method_ids: BTreeSet<_> = calls.iter().map(|call| call.method_id).collect();
    let calls = format_count_with_noun(calls.len(), "call");
    format!("{name}: recorded {calls} of {}", format_method_count(method_ids.len()))
}

/// The application data that was captured from `jvms` under `limits`.
pub fn describe_heap(jvms: &[CapturedJvm], limits: HeapLimits) -> String {
    if limits.depth == 0 {
        return "no application objects; --heap keeps them, for replay".into();
    }
    let objects =
        format_count_with_noun(jvms.iter().map(|jvm| jvm.heap_object_count).sum(), "object");
    let size = HumanBytes(jvms.iter().map(|jvm| jvm.heap_bytes).sum());
    let extent = match limits.is_unlimited_in_depth() {
        true => "that code can reach".to_owned(),
        false => format!(
            "that the code uses, {} deep and up to {} each",
            limits.depth,
            HumanBytes(limits.object_size)
        ),
    };
    let has_calls = jvms.iter().any(|jvm| jvm.recording.run.call_recording.is_some());
    let calls = if has_calls { ", and the heap at each recorded call" } else { "" };
    format!("application data: {objects} ({size}) {extent}{calls}")
}

pub fn describe_snapshot(path: &Path, size: u64, heap_description: &str) -> String {
    let (path, size) = (path.display(), HumanBytes(size));
    format!("wrote {path} ({size}), readable by you alone\nit holds {heap_description}")
}
