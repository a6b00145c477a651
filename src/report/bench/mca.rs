//! Exports a loop as assembly for `llvm-mca`, and renders that tool's estimate.

use super::figures::format_loop_source;
use super::results::LoopEstimate;
use crate::arch::format_for_assembler;
use crate::bench::{LoopCounts, Measurement};
use crate::ir::Instruction;
use crate::report::text::{Style, Text, escape};

/// `llvm-mca` follows no branch, so this label is the target of all of them.
const LOOP_LABEL: &str = ".Lloop";

/// The instructions that at least half of the loop's iterations execute, from its header on.
pub fn list_hot_path<'a>(
    measurement: &'a Measurement,
    loop_counts: &LoopCounts,
) -> Vec<&'a Instruction> {
    let profile = &measurement.profiles[loop_counts.method_index];
    let is_hot = |instruction: &&Instruction| {
        loop_counts.ranges.iter().any(|range| range.contains(&instruction.pc))
            && profile.count_executions(instruction.pc) >= loop_counts.iterations.div_ceil(2)
    };
    let mut path: Vec<_> = profile.get_code().instructions.iter().filter(is_hot).collect();
    let header_index = path.partition_point(|instruction| instruction.pc < loop_counts.header);
    path.rotate_left(header_index);
    path
}

/// The hot path through the loop. It has no text from the dump.
pub fn render_assembly(measurement: &Measurement, loop_counts: &LoopCounts) -> String {
    let code = &measurement.profiles[loop_counts.method_index].decoded.method.code;
    let format_line =
        |it: &Instruction| format!("\t{}\n", format_for_assembler(code, it.pc, LOOP_LABEL));
    let body: String =
        list_hot_path(measurement, loop_counts).into_iter().map(format_line).collect();
    format!("{LOOP_LABEL}:\n{body}")
}

/// The hot path through the loop, after a comment with its source position.
pub fn render_mca(measurement: &Measurement, loop_counts: &LoopCounts) -> String {
    let source = format_loop_source(measurement, loop_counts);
    format!("# {}\n{}", escape(&source), render_assembly(measurement, loop_counts))
}

/// One line: `llvm-mca: 4.0 cycles per iteration on znver3; bottleneck: register dependencies`.
pub fn render_estimate(estimate: &Result<LoopEstimate, String>) -> Text {
    let mut text = Text::from_styled(Style::Note, "llvm-mca: ");
    match estimate {
        Ok(LoopEstimate { processor, cycles_per_iteration, bottleneck }) => text
            .push_styled(Style::Strong, format_args!("{cycles_per_iteration:.1} cycles"))
            .push_line(format_args!(" per iteration on {processor}; bottleneck: {bottleneck}")),
        Err(reason) => text.push_line(format_args!("no estimate: {reason}")),
    };
    text
}
