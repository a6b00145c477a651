//! The counts of executions and blocks, and the reasons why inputs were not compared.

use crate::fuzz::{MethodResult, Obstacle};
use crate::report::check::{Check, CheckResults, CheckedMethod, Gap, GapReason, json};
use crate::report::text::format_count_with_noun;
use serde_json::{Value, json};
use std::{cmp::Reverse, collections::BTreeMap};

pub type FuzzResults = CheckResults<FuzzSummary>;

/// How much of one method was compared with its bytecode.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FuzzCoverage {
    /// The number of inputs that were executed.
    pub execution_count: u64,
    /// The number of those on which both the compiled code and the bytecode ran to their end.
    pub compared_execution_count: u64,
    /// The number of basic blocks that an input could reach.
    pub block_count: u64,
    /// The number of those that some input reached.
    pub covered_block_count: u64,
    /// Why inputs were not compared, most frequent first.
    pub obstacles: Vec<Obstacle>,
}

impl FuzzCoverage {
    pub(crate) fn from_result(result: &MethodResult) -> FuzzCoverage {
        FuzzCoverage {
            execution_count: result.execution_count,
            compared_execution_count: result.compared_count,
            block_count: result.block_count as u64,
            covered_block_count: result.covered_block_count as u64,
            obstacles: result.obstacles.clone(),
        }
    }

    /// The obstacles but those that prevent every execution, which make the method unchecked.
    fn iter_input_obstacles(&self) -> impl Iterator<Item = &Obstacle> {
        self.obstacles.iter().filter(|obstacle| obstacle.input_count > 0)
    }

    fn render_counts(&self) -> Value {
        json!({
            "executions": self.execution_count,
            "compared_executions": self.compared_execution_count,
            "blocks": self.block_count,
            "covered_blocks": self.covered_block_count,
        })
    }

    fn describe_counts(&self) -> Option<String> {
        let FuzzCoverage { execution_count, block_count, covered_block_count, .. } = *self;
        (execution_count > 0).then(|| {
            format!(
                "{}, {} compared; {covered_block_count} of {} covered ({}%)",
                format_count_with_noun(execution_count as usize, "execution"),
                self.compared_execution_count,
                format_count_with_noun(block_count as usize, "block"),
                100 * covered_block_count / block_count.max(1)
            )
        })
    }
}

/// The reason, followed by the help if there is one.
pub fn describe_obstacle(Obstacle { reason, help, .. }: &Obstacle) -> String {
    format!("{reason}{}", help.as_ref().map_or_default(|help| format!(" ({help})")))
}

/// The totals of `fuzz` over all methods.
#[derive(Clone, Debug, Default)]
pub struct FuzzSummary {
    /// The number of methods of which some input was compared.
    pub compared_method_count: u64,
    /// The sums of the methods' counts. It has no obstacles.
    pub coverage: FuzzCoverage,
    /// The numbers of uncompared inputs and of their methods, by reason.
    uncompared_counts: BTreeMap<String, (u64, usize)>,
}

impl FuzzSummary {
    pub(crate) fn add_method(&mut self, method: &FuzzCoverage) {
        self.compared_method_count += u64::from(method.compared_execution_count > 0);
        self.coverage.execution_count += method.execution_count;
        self.coverage.compared_execution_count += method.compared_execution_count;
        self.coverage.block_count += method.block_count;
        self.coverage.covered_block_count += method.covered_block_count;
        for obstacle in method.iter_input_obstacles() {
            let (input_count, method_count) =
                self.uncompared_counts.entry(describe_obstacle(obstacle)).or_default();
            *input_count += obstacle.input_count;
            *method_count += 1;
        }
    }
}

impl Check for FuzzSummary {
    type Details = FuzzCoverage;
    const COMMAND: &str = "fuzz";
    const GAP_LABEL: &str = "uncompared";
    const COLUMNS: &[&str] = &["executions", "compared", "blocks", "covered"];

    fn list_counts(details: &FuzzCoverage) -> Vec<u64> {
        let FuzzCoverage { execution_count, block_count, covered_block_count, .. } = *details;
        vec![execution_count, details.compared_execution_count, block_count, covered_block_count]
    }

    fn describe_counts(details: &FuzzCoverage) -> Option<String> {
        details.describe_counts()
    }

    fn list_gaps(details: &FuzzCoverage) -> Vec<Gap> {
        let build_gap = |obstacle: &Obstacle| {
            let Obstacle { reason, help, input_count } = obstacle;
            let inputs = format_count_with_noun(*input_count as usize, "input");
            Gap {
                pc: None,
                description: format!("{inputs}: {}", describe_obstacle(obstacle)),
                fields: json!({"inputs": input_count, "reason": reason, "help": help}),
            }
        };
        details.iter_input_obstacles().map(build_gap).collect()
    }

    fn describe_totals(&self) -> Option<String> {
        self.coverage.describe_counts()
    }

    fn render_totals(&self) -> Value {
        let methods = json!({"compared": self.compared_method_count});
        json::merge_objects([methods, self.coverage.render_counts()])
    }

    fn list_caveats(&self) -> Vec<String> {
        let FuzzCoverage { block_count, covered_block_count, .. } = self.coverage;
        let uncovered_count = block_count.saturating_sub(covered_block_count);
        let caveat = format!("no input reached {uncovered_count} of the {block_count} blocks");
        Vec::from_iter((uncovered_count > 0).then_some(caveat))
    }

    fn rank_gap_reasons(&self) -> Vec<GapReason> {
        let build_reason = |(reason, &(count, method_count)): (&String, &(u64, usize))| {
            let inputs = format_count_with_noun(count as usize, "input");
            let methods = format_count_with_noun(method_count, "method");
            let description = format!("{inputs} of {methods}: {reason}");
            GapReason { code: reason.clone(), count, description }
        };
        let mut reasons: Vec<_> = self.uncompared_counts.iter().map(build_reason).collect();
        reasons.sort_by_key(|reason| Reverse(reason.count));
        reasons
    }

    fn rejects_gaps(&self) -> bool {
        false
    }
}

/// The document that `verify` has too, with each method's counts under `coverage`.
pub fn render_json(results: &FuzzResults) -> Value {
    let render_method = |method: &CheckedMethod<FuzzCoverage>| {
        let identity = json!({"method": method.name, "id": method.id, "file": method.file});
        json::merge_objects([identity, method.details.render_counts()])
    };
    let mut document = json::render(results);
    document["coverage"] = results.methods.iter().map(render_method).collect();
    document
}
