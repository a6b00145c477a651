//! Renders one benchmark as text.

use super::figures::{
    describe_engine, format_count, format_count_name, format_duration, format_loop_source,
    format_time, format_vector_share, list_timing_notes,
};
use super::mca::render_estimate;
use super::results::Benchmark;
use crate::bench::{CountChange, Counts, LoopCounts, Measurement};
use crate::model::JavaType;
use crate::replay::{Outcome, Replay};
use crate::report::header::render_signature;
use crate::report::line_width::truncate_lines;
use crate::report::listing::Annotator;
use crate::report::table::{Align, render_table};
use crate::report::text::{Style, Text};
use crate::verify::FieldNamer;

/// How much of a call's result a report may quote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueDisplay {
    Full,
    /// No strings, objects or arrays, which may be run-time data of the captured program.
    PrimitivesOnly,
}

/// `benchmark` in full, with the code of its `loop_count` hottest loops.
pub fn render_benchmark(
    benchmark: &Benchmark,
    loop_count: usize,
    display: ValueDisplay,
    annotator: &Annotator,
) -> Text {
    let mut text = render_title(benchmark, true);
    text.append(&render_outcome(benchmark, display));
    text.append(&render_measurement(benchmark, loop_count, annotator));
    text
}

/// The time, the counts, and the code of the `loop_count` hottest loops.
pub(super) fn render_measurement(
    benchmark: &Benchmark,
    loop_count: usize,
    annotator: &Annotator,
) -> Text {
    let (measurement, mut text) = (&benchmark.measurement, Text::new());
    if measurement.has_stopped() {
        return text;
    }
    text.end_line()
        .append(&render_timing(measurement))
        .append(&truncate_lines(render_counts_table(measurement), annotator.max_width))
        .append(&render_changes(benchmark));
    if let Some(estimate) = &benchmark.estimate {
        text.end_line().push_styled(Style::Strong, "loop 1, ").append(&render_estimate(estimate));
    }
    for (number, loop_counts) in (1..).zip(&measurement.loops).take(loop_count) {
        text.end_line().push_styled(Style::Strong, format_args!("loop {number}")).push_plain(": ");
        text.push_styled(Style::Source, format_loop_source(measurement, loop_counts)).end_line();
        text.append(&render_loop_code(benchmark, loop_counts, annotator));
    }
    text
}

pub(super) fn render_title(benchmark: &Benchmark, shows_version: bool) -> Text {
    let mut title = render_signature(&benchmark.header);
    if shows_version {
        title.push_styled(Style::Faint, format_args!("  {}", benchmark.format_label()));
    }
    if !benchmark.case.name.is_empty() {
        title.push_styled(Style::Label, format_args!("  {}", benchmark.case.name));
    }
    title.end_line();
    title
}

/// The executed instructions of a loop, each with its execution count and its sampled time.
fn render_loop_code(
    benchmark: &Benchmark,
    loop_counts: &LoopCounts,
    annotator: &Annotator,
) -> Text {
    let profile = &benchmark.measurement.profiles[loop_counts.method_index];
    let listing = annotator.annotate(&profile.decoded.method, benchmark.process);
    let listing = listing.with_field_names(&FieldNamer::new(benchmark.process));
    let max_count = profile.counts.iter().map(|counts| counts.instructions).max().unwrap_or(0);
    let (mut text, width) = (Text::new(), format_count(max_count).len());
    for (index, range) in loop_counts.ranges.iter().enumerate() {
        if index > 0 {
            text.push_styled(Style::Faint, format_args!("{:>width$}", "...")).end_line();
        }
        text.append(&listing.render_excerpt(range.clone(), |instruction| {
            let count = format_count(profile.count_executions(instruction.pc));
            let mut gutter = Text::from_plain(format_args!("{count:>width$}  "));
            gutter.append(&listing.render_share_column(instruction.get_range()));
            gutter
        }));
    }
    text
}

/// The outcome of the call, without the values that it changed, which may be large.
pub(super) fn render_outcome(benchmark: &Benchmark, display: ValueDisplay) -> Text {
    const MAX_VALUE_LENGTH: usize = 100;
    let replay = &benchmark.measurement.replay;
    let mut header = benchmark.header.clone();
    let mut summary = Replay {
        position: replay.position.clone(),
        assumptions: replay.assumptions.clone(),
        failures: replay.failures.clone(),
        deoptimizations: replay.deoptimizations.clone(),
        ..Replay::from_outcome(replay.outcome.clone())
    };
    let is_redacted = display == ValueDisplay::PrimitivesOnly;
    let is_hidden = |value: &serde_json::Value| {
        value.to_string().len() > MAX_VALUE_LENGTH
            || is_redacted && (value.is_string() || value.is_array() || value.is_object())
    };
    if replay.value().is_some_and(is_hidden) {
        // A method without a result is reported as just "returned".
        header.descriptor.iter_mut().for_each(|descriptor| descriptor.result = JavaType::Void);
        summary.outcome = Outcome::Returned(serde_json::Value::Null);
    }
    if is_redacted {
        summary.failures.fill("an expectation of the scenario".to_owned());
        if let Outcome::Deoptimized { frames, .. } = &mut summary.outcome {
            *frames = None;
        }
    }
    crate::report::replay::render_text(&header, None, &[summary])
}

fn render_timing(measurement: &Measurement) -> Text {
    let mut text = Text::new();
    let timing = match &measurement.timing {
        None => return text,
        Some(Ok(timing)) => timing,
        Some(Err(reason)) => {
            text.push_styled(Style::Error, "no time")
                .push_line(format_args!(": {reason}"))
                .end_line();
            return text;
        }
    };
    let state = if timing.is_cold { ", cold" } else { "" };
    text.push_styled(
        Style::Strong,
        format_args!("{} per call, {}{state}", format_time(timing), describe_engine(timing)),
    );
    text.push_line(format_args!(
        " (median of {} samples ± {:.1}%, fastest {})",
        timing.sample_count,
        100.0 * timing.get_relative_spread(),
        format_duration(timing.fastest)
    ));
    let mut add_note =
        |note: &str| _ = text.push_styled(Style::Faint, format_args!("  {note}")).end_line();
    list_timing_notes(timing).iter().for_each(|note| add_note(note));
    if timing.is_imprecise() {
        add_note(&format!(
            "Imprecise: {} of overhead was subtracted from each call.",
            format_duration(timing.overhead)
        ));
    }
    text.end_line();
    text
}

fn render_counts_table(measurement: &Measurement) -> Text {
    let headings = [
        "iterations",
        "instructions",
        "loads",
        "stores",
        "taken",
        "polls",
        "allocated",
        "runtime",
        "vector",
    ];
    let mut columns = vec![("", Align::Left)];
    columns.extend(headings.map(|heading| (heading, Align::Right)));
    columns.push(("", Align::Left));
    let build_row = |name: String, iterations: String, counts: &Counts, source: String| {
        let mut row = vec![Text::from_styled(Style::Strong, name), Text::from_plain(iterations)];
        row.extend(counts.list_costs().map(|(_, count)| Text::from_plain(format_count(count))));
        row.extend([
            Text::from_plain(format_vector_share(counts)),
            Text::from_styled(Style::Source, source),
        ]);
        row
    };
    let mut rows =
        vec![build_row("call".into(), String::new(), &measurement.counts, String::new())];
    for (number, loop_counts) in (1..).zip(&measurement.loops) {
        let is_parent = |other: &LoopCounts| {
            other.method_index == loop_counts.method_index
                && Some(other.header) == loop_counts.parent
        };
        let parent = measurement.loops.iter().position(is_parent);
        let name = parent
            .map_or(format!("loop {number}"), |index| format!("loop {number} in {}", index + 1));
        rows.push(build_row(
            name,
            format_count(loop_counts.iterations),
            &loop_counts.counts,
            format_loop_source(measurement, loop_counts),
        ));
    }
    render_table(&columns, rows)
}

pub(super) fn render_changes(benchmark: &Benchmark) -> Text {
    let mut text = Text::new();
    let Some(changes) = &benchmark.changes else { return text };
    text.end_line();
    if changes.is_empty() {
        text.push_styled(Style::Good, "as in the baseline")
            .push_line(format_args!(": {}", benchmark.format_label()));
    }
    for &CountChange { name, before, after, is_regression } in changes {
        let (style, verdict) = match after > before {
            _ if is_regression => (Style::Error, "regression"),
            true => (Style::Warning, "within the threshold"),
            false => (Style::Good, "improvement"),
        };
        let percent = 100.0 * (after as f64 / before as f64 - 1.0);
        let percent = if before == 0 { String::new() } else { format!(" ({percent:+.1}%)") };
        let (name, before, after) =
            (format_count_name(name), format_count(before), format_count(after));
        let label = benchmark.format_label();
        text.push_styled(style, verdict)
            .push_line(format_args!(": {name} {before} -> {after}{percent} in {label}"));
    }
    text
}
