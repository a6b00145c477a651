//! Renders the benchmarks of several versions side by side.

use super::figures::{
    describe_engine, format_count, format_count_name, format_time, format_vector_share,
    list_timing_notes,
};
use super::loop_diff::render_loop_diff;
use super::mca::render_estimate;
use super::results::{Benchmark, TimeRatio, VersionComparison};
use super::text::{ValueDisplay, render_changes, render_outcome, render_title};
use crate::bench::{Measurement, Timing};
use crate::report::header::render_signature;
use crate::report::listing::Annotator;
use crate::report::table::{Align, render_table};
use crate::report::text::{Style, Text};

/// The figures of all `versions`, then the ratio and the hottest loops of the two in `comparison`.
pub fn render_comparison(
    versions: &[Benchmark],
    comparison: &VersionComparison,
    shows_loops: bool,
    display: ValueDisplay,
    annotator: &Annotator,
) -> Text {
    let mut text = render_side_by_side(versions, display);
    let pair = comparison.indexes.map(|index| &versions[index]);
    let labels = comparison.indexes.map(|index| format!("[{}]", index + 1));
    if let Some(ratio) = comparison.ratio {
        text.end_line().append(&render_ratio(ratio, &labels));
    }
    let mut remarks = Text::new();
    if !comparison.has_equal_arguments {
        remarks.push_styled(Style::Warning, "warning").push_line(": the calls' arguments differ");
    }
    for (benchmark, label) in pair.iter().zip(&labels) {
        for note in benchmark.measurement.get_timing().into_iter().flat_map(list_timing_notes) {
            remarks.push_styled(Style::Faint, format_args!("{label} {note}")).end_line();
        }
        if let Some(estimate) = &benchmark.estimate {
            remarks.push_plain(format_args!("{label} ")).append(&render_estimate(estimate));
        }
    }
    if !remarks.is_empty() {
        text.end_line().append(&remarks);
    }
    if shows_loops && !pair.iter().any(|benchmark| benchmark.measurement.has_stopped()) {
        let titles = [0, 1].map(|side| render_loop_title(&labels[side], &pair[side].measurement));
        let diff = render_loop_diff(pair, titles, annotator);
        if !diff.is_empty() {
            text.end_line().append(&diff);
        }
    }
    text
}

fn render_loop_title(label: &str, measurement: &Measurement) -> Text {
    let description = measurement.loops.first().map_or("no loop".to_owned(), |hottest| {
        format!("hottest loop, {} iterations", format_count(hottest.iterations))
    });
    Text::from_styled(Style::Strong, format_args!("{label} {description}"))
}

fn render_ratio(ratio: TimeRatio, [reference, other]: &[String; 2]) -> Text {
    let TimeRatio { median, interval: [lower, upper], round_count } = ratio;
    let mut text = match (upper < 1.0, lower > 1.0) {
        (true, _) => Text::from_styled(Style::Good, "faster"),
        (_, true) => Text::from_styled(Style::Error, "slower"),
        _ => Text::from_styled(Style::Strong, "no significant difference"),
    };
    text.push_line(format_args!(": {other} takes {median:.3}× the time of {reference}"));
    text.push_line(format_args!(
        "  95% confidence interval {lower:.3} to {upper:.3}, from {round_count} interleaved rounds"
    ));
    text
}

/// The versions of one case, each in a column. Ratios are relative to the first.
fn render_side_by_side(versions: &[Benchmark], display: ValueDisplay) -> Text {
    let is_one_method = versions.iter().all(|other| other.header.name == versions[0].header.name);
    let is_one_case = versions.iter().all(|other| other.case.name == versions[0].case.name);
    let shows_title = is_one_method && is_one_case;
    let mut text = if shows_title { render_title(&versions[0], false) } else { Text::new() };
    let (mut labels, mut measurements) = (Vec::new(), Vec::new());
    for (number, benchmark) in (1..).zip(versions) {
        text.push_styled(Style::Label, format_args!("[{number}] "));
        if !shows_title {
            text.append(&render_signature(&benchmark.header)).push_plain("  ");
            if !benchmark.case.name.is_empty() {
                text.push_plain(format_args!("{}  ", benchmark.case.name));
            }
        }
        text.push_styled(Style::Label, format_args!("{}: ", benchmark.format_label()))
            .append(&render_outcome(benchmark, display));
        if let Some(Err(reason)) = &benchmark.measurement.timing {
            text.push_styled(Style::Error, "  no time").push_line(format_args!(": {reason}"));
        }
        if !benchmark.measurement.has_stopped() {
            labels.push(format!("[{number}] {}", benchmark.header.compiler));
            measurements.push(&benchmark.measurement);
        }
    }
    let Some(first) = measurements.first() else { return text };
    if measurements.iter().any(|other| other.replay.outcome != first.replay.outcome) {
        text.push_styled(Style::Warning, "warning").push_line(": the versions' outcomes differ");
    }
    let mut columns = vec![("", Align::Left)];
    columns.extend(
        labels.iter().flat_map(|label| [(label.as_str(), Align::Right), ("", Align::Right)]),
    );
    text.end_line().append(&render_table(&columns, build_rows(&measurements)));
    for benchmark in versions {
        text.append(&render_changes(benchmark));
    }
    text
}

/// The text of a cell, and the value from which its ratio is computed.
type Figure = (String, Option<f64>);

fn build_rows(measurements: &[&Measurement]) -> Vec<Vec<Text>> {
    let mut rows = Vec::new();
    let mut add_row = |name: &str, get_figure: &dyn Fn(&Measurement) -> Figure| {
        rows.push(build_row(name, measurements.iter().copied().map(get_figure).collect()));
    };
    let from_count = |count: u64| (format_count(count), Some(count as f64));
    if let Some(timing) = measurements.iter().find_map(|measurement| measurement.get_timing()) {
        add_row(&format!("{} time", describe_engine(timing)), &|measurement| {
            let timing = measurement.get_timing();
            (
                timing.map_or("-".into(), format_timing),
                timing.filter(|it| it.excluded.is_empty()).map(|timing| timing.median),
            )
        });
    }
    for (index, (name, _)) in measurements[0].counts.list_costs().into_iter().enumerate() {
        add_row(&format_count_name(name), &|measurement| {
            from_count(measurement.counts.list_costs()[index].1)
        });
    }
    add_row("vector work", &|measurement| (format_vector_share(&measurement.counts), None));
    add_row("hottest loop's iterations", &|measurement| {
        from_count(measurement.loops.first().map_or(0, |hottest| hottest.iterations))
    });
    rows
}

fn build_row(name: &str, figures: Vec<Figure>) -> Vec<Text> {
    let base = figures[0].1.filter(|&base| base > 0.0);
    let mut row = vec![Text::from_styled(Style::Strong, name)];
    for (index, (text, value)) in figures.into_iter().enumerate() {
        let ratio = value.zip(base).filter(|_| index > 0).map(|(value, base)| value / base);
        let ratio = ratio.map_or_default(|ratio| format!("{ratio:.2}×"));
        row.extend([Text::from_plain(text), Text::from_styled(Style::Faint, ratio)]);
    }
    row
}

fn format_timing(timing: &Timing) -> String {
    let median = format_time(timing);
    match timing.is_imprecise() {
        true => median,
        false => format!("{median} ± {:.1}%", 100.0 * timing.get_relative_spread()),
    }
}
