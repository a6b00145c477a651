//! The page of `bench`: its measurements, and each method shaded by execution count.

use super::annotations::{LoopSummary, MethodAnnotations};
use super::method::build_method_view;
use super::page::{Card, Page, Row, format_status};
use crate::bench::{Counts, LoopCounts, Measurement};
use crate::replay::Outcome;
use crate::report::bench::{
    BenchResults, Benchmark, Group, GroupKind, ValueDisplay, describe_engine, format_count,
    format_count_name, format_loop_source, format_time, format_vector_share, render_benchmark,
    render_comparison, render_hot_method,
};
use crate::report::header::{format_version, render_signature};
use crate::report::listing::Annotator;
use crate::report::table::Align;
use crate::report::text::{Style, Text, format_count_with_noun};
use crate::verify::FieldNamer;

const COLUMNS: [(&str, Align); 7] = [
    ("instructions", Align::Right),
    ("loads", Align::Right),
    ("stores", Align::Right),
    ("loops", Align::Right),
    ("case", Align::Left),
    ("version", Align::Left),
    ("method", Align::Left),
];

/// A condition that the first screen must show: its style, its name, and its test.
type Anomaly = (Style, &'static str, fn(&Benchmark) -> bool);

/// In order of severity.
const ANOMALIES: [Anomaly; 6] = [
    (Style::Error, "failed an expectation", |benchmark| {
        !benchmark.measurement.replay.failures.is_empty()
    }),
    (Style::Error, "regressed", |benchmark| benchmark.has_regression()),
    (Style::Warning, "stopped", |benchmark| benchmark.measurement.has_stopped()),
    (Style::Warning, "not timed", |benchmark| matches!(benchmark.measurement.timing, Some(Err(_)))),
    (Style::Warning, "deoptimized", |benchmark| {
        matches!(benchmark.measurement.replay.outcome, Outcome::Deoptimized { .. })
    }),
    (Style::Warning, "threw", |benchmark| {
        matches!(benchmark.measurement.replay.outcome, Outcome::Threw(_))
    }),
];

pub fn build_bench_page(results: &BenchResults, annotator: &Annotator) -> Page {
    let (mut cards, mut rows) = (Vec::new(), Vec::new());
    for group in &results.groups {
        cards.extend(build_group_card(group, annotator).map(|card| (ANOMALIES.len(), card)));
        for benchmark in &group.benchmarks {
            let first_row_id = rows.len();
            add_rows(&mut rows, benchmark, annotator);
            let method_id = (rows.len() > first_row_id).then_some(first_row_id);
            let rank = ANOMALIES.iter().position(|(_, _, applies)| applies(benchmark));
            let card = Card {
                method_id,
                finding_index: None,
                title: render_title(benchmark),
                body: render_benchmark(benchmark, 0, ValueDisplay::PrimitivesOnly, annotator),
                is_open: rank.is_some(),
            };
            cards.push((rank.unwrap_or(ANOMALIES.len()), card));
        }
    }
    cards.sort_by_key(|(rank, _)| *rank);
    cards[0].1.is_open = true;
    let mut files: Vec<_> = match &results.groups[0].kind {
        GroupKind::Recorded(method) => vec![method.file],
        _ => results.groups[0].benchmarks.iter().map(|benchmark| benchmark.file).collect(),
    };
    files.dedup();
    let format_unused = |entry| Text::from_labeled(Style::Warning, "unused", entry);
    Page {
        command: "bench",
        input: files.join(" and "),
        status: results.status,
        conclusion: render_conclusion(results),
        problems: results.unused_entries.iter().map(format_unused).collect(),
        cards: cards.into_iter().map(|(_, card)| card).collect(),
        caveats: Vec::new(),
        columns: COLUMNS.to_vec(),
        rows,
    }
}

/// `failed: 3 measurements, 1 regressed`.
fn render_conclusion(results: &BenchResults) -> Text {
    let mut text = format_status(results.status);
    let measurements = format_count_with_noun(results.iter_benchmarks().count(), "measurement");
    text.push_styled(Style::Strong, format_args!(": {measurements}"));
    for (style, name, applies) in ANOMALIES {
        let benchmarks = results.iter_benchmarks();
        if let count @ 1.. = benchmarks.filter(|benchmark| applies(benchmark)).count() {
            text.push_plain(", ").push_styled(style, format_args!("{count} {name}"));
        }
    }
    text
}

fn build_group_card(group: &Group, annotator: &Annotator) -> Option<Card> {
    let (benchmarks, display) = (&group.benchmarks, ValueDisplay::PrimitivesOnly);
    let (title, body) = match &group.kind {
        GroupKind::Single => return None,
        GroupKind::Recorded(method) => (
            format!("Recorded calls of {}", method.header.name),
            render_hot_method(group, method, 1, display, annotator),
        ),
        GroupKind::Comparison(comparison) => (
            format!("Side by side {}", benchmarks[0].case.name),
            render_comparison(benchmarks, comparison, true, display, annotator),
        ),
    };
    let title = Text::from_styled(Style::Strong, title);
    Some(Card { method_id: None, finding_index: None, title, body, is_open: false })
}

fn render_title(benchmark: &Benchmark) -> Text {
    let mut title = Text::new();
    for (style, name, _) in ANOMALIES.iter().filter(|(_, _, applies)| applies(benchmark)) {
        title.push_styled(*style, format_args!("{name}: "));
    }
    title
        .push_styled(Style::Strong, &benchmark.header.name)
        .push_plain(format_args!(" ({}) ", benchmark.format_label()))
        .push_styled(Style::Label, &benchmark.case.name);
    if let Some(timing) = benchmark.measurement.get_timing() {
        title.push_styled(
            Style::Faint,
            format_args!(" {} {}", format_time(timing), describe_engine(timing)),
        );
    }
    title
}

/// Adds a row for each method that `benchmark` executed. A row's counts exclude callees.
fn add_rows(rows: &mut Vec<Row>, benchmark: &Benchmark, annotator: &Annotator) {
    let (measurement, namer) = (&benchmark.measurement, FieldNamer::new(benchmark.process));
    for (method_index, profile) in measurement.profiles.iter().enumerate() {
        let (method, counts) = (&profile.decoded.method, profile.counts.iter().sum::<Counts>());
        if counts.instructions == 0 {
            continue;
        }
        let loops = measurement.loops.iter().filter(|counts| counts.method_index == method_index);
        let annotations = MethodAnnotations {
            profile: Some(profile),
            loops: loops.map(|loop_counts| summarize_loop(measurement, loop_counts)).collect(),
            ..MethodAnnotations::default()
        };
        let numbers =
            [counts.instructions, counts.loads, counts.stores, annotations.loops.len() as u64];
        let labels = [benchmark.case.name.clone(), format_version(&method.header)];
        let mut name = render_signature(&method.header);
        if benchmark.shows_file {
            name.push_styled(Style::Faint, format_args!("  {}", benchmark.file));
        }
        let cells = numbers.map(format_count).into_iter().chain(labels).map(Text::from_plain);
        let listing = annotator.annotate(method, benchmark.process).with_field_names(&namer);
        rows.push(Row {
            id: rows.len(),
            cells: cells.chain([name]).collect(),
            view: Some(build_method_view(benchmark.file, listing, &annotations)),
            warning: None,
        });
    }
}

fn summarize_loop(measurement: &Measurement, loop_counts: &LoopCounts) -> LoopSummary {
    let costs = loop_counts.counts.list_costs().into_iter().filter(|(_, count)| *count > 0);
    let mut figures = vec![("iterations".to_owned(), format_count(loop_counts.iterations))];
    figures.extend(costs.map(|(name, count)| (format_count_name(name), format_count(count))));
    figures.push(("vector work".to_owned(), format_vector_share(&loop_counts.counts)));
    let compute_share = |count: u64| count as f64 / measurement.counts.instructions.max(1) as f64;
    LoopSummary {
        header: loop_counts.header,
        source: format_loop_source(measurement, loop_counts),
        total_share: compute_share(loop_counts.counts.instructions),
        own_share: compute_share(loop_counts.own_instructions),
        figures,
    }
}
