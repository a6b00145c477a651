//! Formats counts, times and the source positions of loops.

use crate::bench::{Counts, LoopCounts, Measurement, Timing};
use crate::engine::EngineKind;

/// `1,234,567`.
pub fn format_count(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A time with three significant digits.
pub fn format_duration(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| nanoseconds >= *size).unwrap_or((1.0, "ns"));
    let value = nanoseconds / size;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// `emulated` or `native`.
pub fn describe_engine(timing: &Timing) -> &'static str {
    match timing.engine {
        EngineKind::Native => "native",
        _ => "emulated",
    }
}

/// The median, with qualifiers if it is imprecise or a part of the call was not timed.
pub fn format_time(timing: &Timing) -> String {
    let suffix = if timing.excluded.is_empty() { "" } else { " in compiled code" };
    let prefix = if timing.is_imprecise() { "about " } else { "" };
    format!("{prefix}{}{suffix}", format_duration(timing.median))
}

/// The sentences that qualify `timing`.
pub fn list_timing_notes(timing: &Timing) -> Vec<String> {
    let mut notes = timing.notes.clone();
    if timing.engine != EngineKind::Native {
        notes.push("Emulated time says little about hardware.".to_owned());
    }
    notes.extend(timing.excluded.iter().map(|work| {
        let count = format!("{:.4}", work.count_per_call);
        let count = count.trim_end_matches('0').trim_end_matches('.');
        format!(
            "Not timed, since reheat does it in the JVM's place: {}, {count} per call.",
            work.name
        )
    }));
    notes
}

/// `62% × 256 bits`.
pub fn format_vector_share(counts: &Counts) -> String {
    let share = 100.0 * counts.get_vector_share();
    counts.get_vector_width().map_or("-".to_owned(), |width| format!("{share:.0}% × {width} bits"))
}

/// `Ledger::total, lines 12-14; inlines Ledger::amount`.
pub fn format_loop_source(measurement: &Measurement, loop_counts: &LoopCounts) -> String {
    let Some(((outer, lines), inlined)) = loop_counts.sources.split_first() else {
        return measurement.profiles[loop_counts.method_index].decoded.method.header.name.clone();
    };
    let lines = match (lines.first(), lines.last()) {
        (Some(first), Some(last)) if first != last => format!(", lines {first}-{last}"),
        (Some(line), _) => format!(", line {line}"),
        _ => String::new(),
    };
    let names: Vec<_> = inlined.iter().map(|(name, _)| &**name).collect();
    let inlines = if names.is_empty() { "" } else { "; inlines " };
    format!("{outer}{lines}{inlines}{}", names.join(", "))
}

pub fn format_count_name(name: &str) -> String {
    name.replace('_', " ")
}
