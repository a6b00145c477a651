//! Replays a scenario's cases, and records the paths that these real inputs take.

use super::dynamic::CasePath;
use super::{BlindSpot, MethodReport, Verdict};
use crate::engine::{Emulator, Engine};
use crate::read::Dump;
use crate::replay::{self, Outcome, Replayer, Scenario, StopKind};
use std::{error::Error, ops::ControlFlow};

/// The paths of a scenario's cases through one method, and why some are incomplete.
#[derive(Default)]
pub struct CasePaths {
    pub paths: Vec<CasePath>,
    /// Whether a case was still running at the end of its budget.
    is_truncated: bool,
    /// Names the first case that stopped for another reason, which its scenario does not expect.
    stop_message: Option<String>,
}

/// Runs each case on the method at `index`. The cases share `budget` instructions equally.
pub fn record_paths(
    dump: &Dump,
    index: usize,
    scenario: &Scenario,
    budget: u64,
) -> Result<CasePaths, Box<dyn Error>> {
    let budget = budget / scenario.cases.len().max(1) as u64;
    // A path that depends on an assumption is still a path through the code.
    let mode = replay::ExecutionMode::Compiled;
    let options = replay::Options { assume: true, budget, mode, ..replay::Options::default() };
    let replayer = Replayer::new(dump, index, scenario, options)?;
    let mut engine = Emulator::new()?;
    let mut recorded = CasePaths::default();
    for (number, case) in (1..).zip(&scenario.cases) {
        let (replay, plan) = replayer.plan(&mut engine, case)?;
        match replay.outcome {
            _ if replay.stop_kind == Some(StopKind::OutOfBudget) => {
                recorded.is_truncated = true;
            }
            Outcome::Stopped { reason, .. }
                if case.expect.outcome.as_deref() != Some("stopped") =>
            {
                let name = match case.name.as_str() {
                    "" => number.to_string(),
                    name => format!("`{name}`"),
                };
                recorded.stop_message.get_or_insert(format!("case {name} stopped: {reason}"));
            }
            _ => {}
        }
        let Some(plan) = plan else { continue };
        let mut pcs = Vec::new();
        replayer.trace(&mut engine, case, &plan, &mut |step| {
            pcs.extend((step.site.method_index == 0).then_some(step.site.pc));
            ControlFlow::Continue(())
        });
        recorded.paths.push(CasePath { name: case.name.clone(), pcs });
    }
    engine.check_allocations()?;
    Ok(recorded)
}

impl CasePaths {
    /// Records in `report` the cases that did not run to their end.
    pub fn add_gaps_to(self, report: &mut MethodReport) {
        if !matches!(report.verdict, Verdict::Clean | Verdict::Faulty) {
            return;
        }
        if self.is_truncated {
            report.blind_spots.push((BlindSpot::CaseBudget, report.header.safepoints));
        }
        if let Some(message) = self.stop_message {
            report.verdict = Verdict::Unchecked(message);
        }
    }
}
