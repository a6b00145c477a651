//! Serves one case of a replay to GDB.

use super::event::{Event, Listener};
use super::{Error, Result, ResultExt};
use crate::debugger::{GdbAddress, Session, Streams, serve_session};
use crate::engine::Emulator;
use crate::replay::{Case, PausedCall, Replay, Replayer};
use crate::report::{self, listing::Annotator};

/// Waits for GDB at `address`.
pub fn accept_connection(address: GdbAddress, listener: Listener) -> Result<Streams<'static>> {
    let announce = |it| listener(Event::Note(format!("waiting for GDB: target remote {it}")));
    address.accept(announce).map_err(|error| Error::Input(format!("--gdb: {error}")))
}

/// Replays the only one of `cases`, and then serves it on the streams that `connect` returns.
pub fn debug_case<'s>(
    replayer: &Replayer,
    cases: &[Case],
    annotator: &Annotator,
    listener: Listener,
    connect: impl FnOnce() -> Result<Streams<'s>>,
) -> Result<Replay> {
    let [case] = cases else {
        let names: Vec<_> = cases.iter().map(|case| format!("`{}`", case.name)).collect();
        return Err(Error::Input(format!(
            "GDB debugs one case; choose one of {} with --case",
            names.join(", ")
        )));
    };
    let emulator = &mut Emulator::new()?;
    let (replay, plan) = replayer.plan(emulator, case).into_job_result()?;
    let result = report::replay::render_text(
        &replayer.get_method().header,
        None,
        std::slice::from_ref(&replay),
    );
    let call =
        plan.as_ref().and_then(|plan| PausedCall::start(replayer, emulator, case, plan).ok());
    let call = call.ok_or_else(|| Error::Input(format!("the call cannot start: {result}")))?;
    listener(Event::Note(format!("the call's result: {result}")));
    serve_session(Session { call, replay: &replay, annotator }, connect()?)
        .map_err(|message| Error::Input(format!("the GDB session failed: {message}")))?;
    Ok(replay)
}
