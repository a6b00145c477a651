//! Renders benchmarks.

mod comparison;
mod figures;
mod json;
mod loop_diff;
mod mca;
mod recorded;
mod results;
mod text;

pub use comparison::render_comparison;
pub use figures::{
    describe_engine, format_count, format_count_name, format_loop_source, format_time,
    format_vector_share,
};
pub use json::render_json;
pub use mca::{list_hot_path, render_assembly, render_mca};
pub use recorded::render_hot_method;
pub use results::{
    BenchResults, Benchmark, Bottleneck, Group, GroupKind, HotMethod, LoopEstimate, TimeRatio,
    VersionComparison,
};
pub use text::{ValueDisplay, render_benchmark};

use super::listing::Annotator;
use super::text::{Style, Text};

/// All of `results`. A case with one version is printed with the code of `loop_count` loops.
pub fn render_text(results: &BenchResults, loop_count: usize, annotator: &Annotator) -> Text {
    let mut text = Text::new();
    let display = ValueDisplay::Full;
    for (index, group @ Group { benchmarks, kind }) in results.groups.iter().enumerate() {
        if index > 0 {
            text.end_line();
        }
        text.append(&match kind {
            GroupKind::Single => render_benchmark(&benchmarks[0], loop_count, display, annotator),
            GroupKind::Recorded(method) => {
                render_hot_method(group, method, loop_count, display, annotator)
            }
            GroupKind::Comparison(comparison) => {
                render_comparison(benchmarks, comparison, loop_count > 0, display, annotator)
            }
        });
    }
    for entry in &results.unused_entries {
        text.push_styled(Style::Warning, "unused: ").push_line(entry);
    }
    text
}
