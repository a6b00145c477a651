//! Decides whether the replays of one input agree.

use crate::replay::expect::find_first_difference;
use crate::replay::{Outcome, Replay, StopKind, types::abbreviate_value};
use serde_json::{Value, json};

/// Two versions, by index, whose replays of one input conflict.
pub enum Conflict {
    /// Both calls finished, and `summary` says where their effects first differ.
    Effects { versions: [usize; 2], summary: String },
    /// `faulting` crashed, and `other` did not.
    Fault { other: usize, faulting: usize },
    /// `running` used up its budget, and `finished` did not.
    Timeout { finished: usize, running: usize },
}

/// Whether the call finished. Frames differ in size, so a stack may overflow in one version alone.
pub fn has_result(outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Returned(_) => true,
        Outcome::Threw(class) => class != "java.lang.StackOverflowError",
        _ => false,
    }
}

/// The most conclusive conflict among `replays`, which has one replay for each version.
pub fn find_conflict(replays: &[Replay]) -> Option<Conflict> {
    let find_stop =
        |java_type| replays.iter().position(|replay| replay.stop_kind == Some(java_type));
    let mut finished_versions =
        (0..replays.len()).filter(|&index| has_result(&replays[index].outcome));
    let finished = finished_versions.next();
    let effects = finished.and_then(|first| {
        finished_versions.find_map(|second| {
            let summary = describe_difference(&replays[first], &replays[second])?;
            Some(Conflict::Effects { versions: [first, second], summary })
        })
    });
    let fault = || {
        let without_fault = || replays.iter().position(|it| it.stop_kind != Some(StopKind::Fault));
        let other = finished.or_else(without_fault)?;
        Some(Conflict::Fault { other, faulting: find_stop(StopKind::Fault)? })
    };
    let timeout = || {
        Some(Conflict::Timeout { finished: finished?, running: find_stop(StopKind::OutOfBudget)? })
    };
    effects.or_else(fault).or_else(timeout)
}

fn describe_difference(first: &Replay, second: &Replay) -> Option<String> {
    let collect_effects = |replay: &Replay| {
        let (value, exception) = match &replay.outcome {
            Outcome::Returned(value) => (value.clone(), None),
            Outcome::Threw(class) => (Value::Null, Some(class.clone())),
            _ => (Value::Null, None),
        };
        remove_addresses(json!({
            "exception": exception,
            "value": value,
            "args": replay.args,
            "statics": replay.statics,
            "objects": replay.objects,
        }))
    };
    let (first, second) = (collect_effects(first), collect_effects(second));
    let swapped = || {
        find_first_difference(&second, &first).map(|(path, second, first)| (path, first, second))
    };
    let (path, first, second) = find_first_difference(&first, &second).or_else(swapped)?;
    let path = path.trim_start_matches('.');
    Some(format!(
        "{path} is {} in one and {} in the other",
        abbreviate_value(first),
        abbreviate_value(second)
    ))
}

/// A constant has another address in another JVM, or after a collection.
pub fn remove_addresses(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(remove_addresses).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(key, _)| key != "@constant" && !key.starts_with("0x"))
            .map(|(key, value)| (key, remove_addresses(value)))
            .collect(),
        _ => value,
    }
}
