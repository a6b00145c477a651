//! Renders the recorded calls of one method.

use super::figures::{describe_engine, format_count, format_duration, format_time};
use super::results::{Benchmark, Group, HotMethod};
use super::text::{ValueDisplay, render_measurement, render_outcome};
use crate::bench::Measurement;
use crate::model::{Compiler, CpuTime};
use crate::report::header::{format_version, render_signature};
use crate::report::listing::{AnnotatedListing, Annotator};
use crate::report::table::{Align, render_table};
use crate::report::text::{Style, Text, format_count_with_noun};
use crate::verify::FieldNamer;

/// A loop with less time has too few samples to contradict a call's counts.
const MIN_LOOP_TIME: CpuTime = 100_000;

/// The mean time of `benchmarks` in nanoseconds, if each has a complete one.
pub fn compute_mean_time(benchmarks: &[Benchmark]) -> Option<f64> {
    let timings = benchmarks.iter().map(|benchmark| benchmark.measurement.get_timing());
    let times =
        timings.map(|timing| timing.filter(|it| it.excluded.is_empty()).map(|it| it.median));
    Some(times.sum::<Option<f64>>()? / benchmarks.len() as f64).filter(|mean| mean.is_finite())
}

/// The method's share, a row for each call, and the longest call with the code of `loop_count`
/// loops. If no call was measured, the samples give the hottest loop.
pub fn render_hot_method(
    group: &Group,
    method: &HotMethod,
    loop_count: usize,
    display: ValueDisplay,
    annotator: &Annotator,
) -> Text {
    let (benchmarks, mut text) = (&group.benchmarks, render_heading(method));
    if benchmarks.is_empty() {
        text.push_styled(Style::Warning, "no recorded call").push_line(": only samples follow");
    } else {
        text.end_line().append(&render_calls(benchmarks, method.recorded_call_count));
    }
    for benchmark in benchmarks {
        let measurement = &benchmark.measurement;
        if measurement.has_stopped() || !measurement.replay.failures.is_empty() {
            text.push_styled(Style::Label, format_args!("{}: ", benchmark.case.name));
            text.append(&render_outcome(benchmark, display));
        }
    }
    match group.get_main_benchmark() {
        Some(longest) => {
            text.end_line().push_styled(Style::Label, format_args!("{}: ", longest.case.name));
            text.append(&render_outcome(longest, display));
            text.append(&render_measurement(longest, loop_count, annotator));
            let listing =
                annotator.annotate(&longest.measurement.profiles[0].decoded.method, method.process);
            if has_other_sampled_loop(&listing, &longest.measurement) {
                text.end_line().push_styled(Style::Warning, "warning");
                text.push_line(
                    ": most samples are in another loop, so these calls may be atypical",
                );
                if loop_count > 0 {
                    text.append(&render_sampled_loop(listing));
                }
            }
        }
        None if loop_count > 0 => {
            text.append(&render_sampled_loop(
                annotator.annotate(&method.hottest_version, method.process),
            ));
        }
        None => {}
    }
    text
}

fn render_heading(method: &HotMethod) -> Text {
    let (header, hottest) = (method.header, &method.hottest_version.header);
    let mut text = render_signature(header);
    text.push_styled(Style::Faint, format_args!("  {}", format_version(header))).end_line();
    if let Some(share) = method.share.filter(|share| share.microseconds > 0) {
        text.push_plain("  ").push_line(share.describe());
        if hottest.name != header.name {
            text.push_line(format_args!(
                "  with that of {}, id {}, which calls it",
                hottest.name, hottest.id
            ));
        }
        if header.compiler == Compiler::C1 && hottest.compiler != Compiler::C1 {
            text.push_styled(Style::Warning, "  warning").push_line(format_args!(
                ": only C1's code has recorded calls, and the hottest code is {}",
                format_version(hottest)
            ));
        }
    }
    text
}

fn render_calls(benchmarks: &[Benchmark], recorded_call_count: usize) -> Text {
    let columns = [
        ("", Align::Left),
        ("outcome", Align::Left),
        ("time", Align::Right),
        ("instructions", Align::Right),
        ("allocated", Align::Right),
    ];
    let build_row = |Benchmark { case, measurement, .. }: &Benchmark| {
        let mut row = vec![Text::from_styled(Style::Label, &case.name)];
        row.push(Text::from_plain(measurement.replay.outcome.name()));
        if !measurement.has_stopped() {
            let time = measurement.get_timing().map_or("-".to_owned(), format_time);
            let counts = [measurement.counts.instructions, measurement.counts.allocated_bytes];
            row.extend([time].into_iter().chain(counts.map(format_count)).map(Text::from_plain));
        }
        row
    };
    let mut text = render_table(&columns, benchmarks.iter().map(build_row));
    if let Some((mean, timing)) =
        compute_mean_time(benchmarks).zip(benchmarks[0].measurement.get_timing())
    {
        let (time, engine) = (format_duration(mean), describe_engine(timing));
        let calls = format_count_with_noun(recorded_call_count, "recorded call");
        text.push_styled(Style::Strong, format_args!("{time} per call, {engine}"))
            .push_line(format_args!(" (mean of {} of {calls})", benchmarks.len()));
    }
    text
}

/// Whether the method of `listing` spent most of its time in a loop other than its hottest one in
/// `measurement`.
fn has_other_sampled_loop(listing: &AnnotatedListing, measurement: &Measurement) -> bool {
    let Some((sampled, share)) = listing.find_hottest_loop().zip(listing.compute_method_share())
    else {
        return false;
    };
    let measured = measurement.loops.iter().find(|measured| measured.method_index == 0);
    sampled.share.microseconds > MIN_LOOP_TIME.max(share.microseconds / 2)
        && measured.is_none_or(|measured| measured.header != sampled.header)
}

fn render_sampled_loop(listing: AnnotatedListing) -> Text {
    let mut text = Text::new();
    let Some(hottest) = listing.find_hottest_loop() else { return text };
    let namer = FieldNamer::new(listing.process);
    let listing = listing.with_field_names(&namer);
    let version = format_version(&listing.method.header);
    text.end_line().push_styled(Style::Strong, format_args!("hottest loop of {version}"));
    text.push_line(format_args!(": {}", hottest.share.describe()));
    for (index, range) in hottest.ranges.into_iter().enumerate() {
        if index > 0 {
            text.push_styled(Style::Faint, "...").end_line();
        }
        text.append(
            &listing.render_excerpt(range, |it| listing.render_share_column(it.get_range())),
        );
    }
    text
}
