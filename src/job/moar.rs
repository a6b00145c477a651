//! Replays a specialization of a MoarVM log.

use super::event::{Event, Listener};
use super::replay::CallRequest;
use super::{Error, Result};
use crate::ci::Status;
use crate::moar::{self, Number, ReplayOutcome, ReplayResult, SpeshLog};
use crate::read::Selection;
use serde_json::Value;

pub struct MoarReplay {
    pub arguments: Vec<Number>,
    pub result: ReplayResult,
    pub status: Status,
}

/// Replays the last specialization that matches `selection`.
pub fn replay_log(
    log: &SpeshLog,
    selection: &Selection,
    request: &CallRequest,
    listener: Listener,
) -> Result<MoarReplay> {
    let versions = log.select_versions(&request.scenario.merge_selection(selection.clone()))?;
    let specialization = versions[versions.len() - 1];
    if versions.len() > 1 {
        let (name, count, id) = (&specialization.name, versions.len(), specialization.id);
        let note = format!("{name} has {count} versions; using id {id}. --id picks another");
        listener(Event::Note(note));
    }
    let values = request.scenario.cases.iter().flat_map(|case| &case.args);
    let arguments: Vec<_> = values.map(|value| parse_number(&value.0)).collect::<Result<_>>()?;
    let options =
        moar::ReplayOptions { assume: request.options.assume, budget: request.options.budget };
    let result = moar::replay_specialization(specialization, &arguments, options)
        .map_err(|error| Error::Input(error.to_string()))?;
    let status = Status::from_incomplete(matches!(result.outcome, ReplayOutcome::Stopped(_)));
    Ok(MoarReplay { arguments, result, status })
}

fn parse_number(value: &Value) -> Result<Number> {
    let parse_non_finite = || value.as_str()?.parse().ok().filter(|float: &f64| !float.is_finite());
    let float = value.as_f64().filter(|_| value.is_f64()).or_else(parse_non_finite);
    let number = value.as_i64().map(Number::Int).or(float.map(Number::Num));
    number.ok_or_else(|| {
        Error::Input(format!("{value}: a MoarVM routine takes 64-bit integers and floats"))
    })
}
