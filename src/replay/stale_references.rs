//! Traces the use of a stale reference to the oop map that omitted it.
//!
//! Several unlisted locations may have held the address, most of them dead. The case runs again with
//! each set to null in that collection. Only a location that the code uses changes how the run ends.

use super::call_result::{classify_stop, describe_stop, get_code_position};
use super::{
    Case, CodePosition, Interruption, Plan, PreparedCall, Replay, WrongMap, build_error::BuildError,
};
use super::{context::ReplayContext, identities::Aliasing};
use crate::analysis::scopes::get_safepoint_instruction_pc;
use crate::engine::Engine;
use crate::vm::{FrameLocation, OopMapError, StopReason};

/// Each costs a run.
const MAX_SUSPECTS: usize = 16;

/// The replay of a case whose run under `plan` ended with `error`.
pub(super) fn describe_wrong_map(
    context: &ReplayContext,
    engine: &mut dyn Engine,
    case: &Case,
    plan: &Plan,
    mut error: OopMapError,
) -> Replay {
    if let OopMapError::StaleReference { address, suspects } = &error {
        let mut is_used = |suspect: &&FrameLocation| !matches!(run_without(context, engine, case, plan, **suspect), Some(OopMapError::StaleReference { address: other, .. }) if other == *address);
        if let Some(&location) = suspects.iter().take(MAX_SUSPECTS).find(&mut is_used) {
            error = OopMapError::MissingOop(location);
        }
    }
    let wrong_map = error.get_location().map(|FrameLocation { safepoint, location, .. }| {
        let decoded = &plan.program.methods[safepoint.method_index];
        let instruction_pc = get_safepoint_instruction_pc(&decoded.code, safepoint.pc);
        let kind = match error {
            OopMapError::NotAnOop(..) => "not-an-oop",
            OopMapError::BadLocation(_) => "bad-location",
            _ => "missing-oop",
        };
        let safepoint =
            CodePosition { pc: safepoint.pc, ..get_code_position(decoded, instruction_pc) };
        WrongMap { kind: kind.to_owned(), safepoint, location }
    });
    let stop = StopReason::from(error);
    Replay {
        position: wrong_map.as_ref().map(|it| it.safepoint.clone()),
        stop_kind: Some(classify_stop(&stop)),
        wrong_map,
        ..Replay::from_outcome(describe_stop(&stop, &context.process))
    }
}

/// The oop map error that the case ends with if the collector clears `location`.
fn run_without(
    context: &ReplayContext,
    engine: &mut dyn Engine,
    case: &Case,
    plan: &Plan,
    location: FrameLocation,
) -> Option<OopMapError> {
    let mut call = PreparedCall::new(context, engine, case, plan, Aliasing::default()).ok()?;
    call.machine.collector.cleared_location = Some(location);
    let before = call.read_arguments().ok()?;
    match call.run(None).map(|end| call.build_replay(&Ok(end), &before)) {
        Err(Interruption::Stop(StopReason::WrongOopMap(error)))
        | Ok(Err(BuildError::Stop(StopReason::WrongOopMap(error)))) => Some(error),
        _ => None,
    }
}
