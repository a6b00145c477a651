//! Replays a case on the emulator, and renders each executed instruction.

use super::{Error, Result, ResultExt};
use crate::engine::Emulator;
use crate::replay::{Case, Replay, Replayer, Step};
use crate::report::listing::Annotator;
use crate::report::text::Text;
use crate::report::trace::TracePrinter;
use serde_json::Value;
use std::ops::ControlFlow;

/// A JSON document is kept in memory, whereas text is emitted in batches.
const MAX_JSON_STEP_COUNT: usize = 200_000;
const TEXT_BATCH_SIZE: usize = 512;

/// Passes the trace to `emit` in batches of steps, until that breaks.
pub fn trace_as_text(
    replayer: &Replayer,
    case: &Case,
    annotator: &Annotator,
    emit: &mut dyn FnMut(&Text) -> ControlFlow<()>,
) -> Result<Replay> {
    let (mut text, mut step_count) = (Text::new(), 0);
    let replay = trace_case(replayer, case, annotator, |printer, step| {
        printer.add_step(&mut text, step);
        step_count += 1;
        match step_count % TEXT_BATCH_SIZE {
            0 => emit(&std::mem::take(&mut text)),
            _ => ControlFlow::Continue(()),
        }
    })?;
    let _ = emit(&text);
    Ok(replay)
}

/// Returns the replay, and an array of its steps.
pub fn trace_as_json(
    replayer: &Replayer,
    case: &Case,
    annotator: &Annotator,
) -> Result<(Replay, Value)> {
    let mut steps = Vec::new();
    let replay = trace_case(replayer, case, annotator, |printer, step| {
        steps.push(printer.render_json(step));
        match steps.len() {
            MAX_JSON_STEP_COUNT => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    })?;
    if steps.len() >= MAX_JSON_STEP_COUNT {
        return Err(Error::Input(format!(
            "the trace has over {MAX_JSON_STEP_COUNT} steps, which is too many for JSON; use text"
        )));
    }
    Ok((replay, steps.into()))
}

fn trace_case(
    replayer: &Replayer,
    case: &Case,
    annotator: &Annotator,
    mut on_step: impl FnMut(&mut TracePrinter, &Step) -> ControlFlow<()>,
) -> Result<Replay> {
    let emulator = &mut Emulator::new()?;
    let (replay, plan) = replayer.plan(emulator, case).into_job_result()?;
    if let Some(plan) = plan {
        let mut printer = TracePrinter::new(&plan, replayer.get_process(), annotator);
        replayer.trace(emulator, case, &plan, &mut |step| on_step(&mut printer, &step));
    }
    Ok(replay)
}
