//! Benchmarks as JSON.

use super::figures::describe_engine;
use super::recorded::compute_mean_time;
use super::results::{
    BenchResults, Benchmark, Group, GroupKind, HotMethod, LoopEstimate, VersionComparison,
};
use crate::bench::{CountChange, Counts, LoopCounts, Measurement, Timing};
use crate::replay::Outcome;
use crate::report::json::format_address;
use serde_json::{Map, Value, json};

/// The fields of a single benchmark, or else all of them under `benchmarks`.
pub fn render_json(results: &BenchResults) -> Value {
    let benchmarks: Vec<_> = results.iter_benchmarks().map(render_benchmark).collect();
    let (mut comparisons, mut methods, mut first_index) = (Vec::new(), Vec::new(), 0);
    for group in &results.groups {
        match &group.kind {
            GroupKind::Single => {}
            GroupKind::Comparison(it) => comparisons.push(render_comparison(it, first_index)),
            GroupKind::Recorded(it) => methods.push(render_hot_method(group, it, first_index)),
        }
        first_index += group.benchmarks.len();
    }
    let mut document = match &benchmarks[..] {
        [benchmark] if methods.is_empty() => benchmark.clone(),
        _ => json!({ "benchmarks": benchmarks }),
    };
    for (name, rows) in [("comparisons", comparisons), ("methods", methods)] {
        if !rows.is_empty() {
            document[name] = rows.into();
        }
    }
    document["unused"] = json!(results.unused_entries);
    document
}

/// `first_index` is that of its group's first benchmark in the document.
fn render_comparison(comparison: &VersionComparison, first_index: usize) -> Value {
    json!({
        "benchmarks": comparison.indexes.map(|index| first_index + index),
        "equal_arguments": comparison.has_equal_arguments,
        "ratio": comparison.ratio.map(|ratio| ratio.median),
        "interval": comparison.ratio.map(|ratio| ratio.interval),
        "rounds": comparison.ratio.map(|ratio| ratio.round_count),
    })
}

/// `first_index` is that of the first benchmark of `group` in the document.
fn render_hot_method(group: &Group, method: &HotMethod, first_index: usize) -> Value {
    let mut fields = json!({
        "method": method.header.name,
        "id": method.header.id,
        "compiler": method.header.compiler,
        "run": method.header.run,
        "hottest_id": method.hottest_version.header.id,
        "recorded_calls": method.recorded_call_count,
        "ns_per_call": compute_mean_time(&group.benchmarks),
        "benchmarks": (first_index..).take(group.benchmarks.len()).collect::<Value>(),
    });
    method.share.into_iter().for_each(|share| share.add_json_fields(&mut fields));
    fields
}

fn render_estimate(estimate: &Result<LoopEstimate, String>) -> Value {
    match estimate {
        Err(reason) => json!({ "reason": reason }),
        Ok(estimate) => json!({
            "processor": estimate.processor,
            "cycles_per_iteration": estimate.cycles_per_iteration,
            "bottleneck": estimate.bottleneck.to_string(),
        }),
    }
}

/// One object with the fields of all `objects`.
fn merge_objects<const N: usize>(objects: [Value; N]) -> Value {
    let fields = objects.into_iter().filter_map(|object| match object {
        Value::Object(fields) => Some(fields),
        _ => None,
    });
    fields.flatten().collect::<Map<_, _>>().into()
}

fn render_benchmark(benchmark: &Benchmark) -> Value {
    let (header, measurement) = (&benchmark.header, &benchmark.measurement);
    let replay = &measurement.replay;
    let identity = json!({
        "method": header.name,
        "id": header.id,
        "compiler": header.compiler,
        "file": benchmark.shows_file.then_some(benchmark.file),
        "case": Some(&benchmark.case.name).filter(|name| !name.is_empty()),
        "engine": measurement.get_engine(),
        "outcome": replay.outcome.name(),
        "assumptions": replay.assumptions,
        "failures": replay.failures,
        "deoptimization_count": replay.deoptimizations.iter().map(|it| it.count).sum::<u64>(),
    });
    let outcome = match &replay.outcome {
        Outcome::Returned(value) => json!({ "value": value }),
        Outcome::Threw(class) => json!({ "exception": class }),
        Outcome::Deoptimized { reason, .. } => json!({ "reason": reason }),
        Outcome::Stopped { reason, help } => {
            return merge_objects([identity, json!({ "reason": reason, "help": help })]);
        }
    };
    let time = json!({
        "ns_per_call": measurement.get_timing().map(|timing| timing.median),
        "time": measurement.timing.as_ref().map(render_timing),
    });
    let changes = benchmark.changes.as_ref().map(|changes| {
        let rows = changes.iter().map(|&CountChange { name, before, after, is_regression }| {
            json!({"count": name, "before": before, "after": after, "regression": is_regression})
        });
        rows.collect::<Value>()
    });
    let mut loops: Value =
        measurement.loops.iter().map(|loop_counts| render_loop(measurement, loop_counts)).collect();
    if let Some(estimate) = &benchmark.estimate {
        loops[0]["mca"] = render_estimate(estimate);
    }
    let details = json!({ "loops": loops, "changes": changes });
    merge_objects([identity, outcome, time, render_counts(&measurement.counts), details])
}

fn render_timing(timing: &Result<Timing, String>) -> Value {
    match timing {
        Err(reason) => json!({ "reason": reason }),
        Ok(timing) => json!({
            "kind": describe_engine(timing),
            "fastest_ns": timing.fastest,
            "quartiles_ns": timing.quartiles,
            "overhead_ns": timing.overhead,
            "samples": timing.sample_count,
            "calls": timing.call_count,
            "imprecise": timing.is_imprecise(),
            "cold": timing.is_cold,
            "notes": timing.notes,
            "excluded": timing.excluded,
        }),
    }
}

fn render_counts(counts: &Counts) -> Value {
    let vector = json!({
        "vector_instructions": counts.vector.iter().sum::<u64>(),
        "vector_share": counts.get_vector_share(),
        "vector_width": counts.get_vector_width(),
    });
    merge_objects([counts.list_costs().into_iter().collect(), vector])
}

fn render_loop(measurement: &Measurement, loop_counts: &LoopCounts) -> Value {
    let header = &measurement.profiles[loop_counts.method_index].decoded.method.header;
    let identity = json!({
        "header": format_address(loop_counts.header),
        "method": header.name,
        "id": header.id,
        "parent": loop_counts.parent.map(format_address),
        "iterations": loop_counts.iterations,
        "own_instructions": loop_counts.own_instructions,
    });
    let sources =
        loop_counts.sources.iter().map(|(method, lines)| json!({"method": method, "lines": lines}));
    merge_objects([
        identity,
        render_counts(&loop_counts.counts),
        json!({ "sources": sources.collect::<Value>() }),
    ])
}
