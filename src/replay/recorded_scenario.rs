//! Writes a recorded call as a scenario.

use super::recorded::{CallId, OpenedCall};
use super::scenario::VERSION;
use super::scenario_template::{NULL, format_key, quote_string};
use super::types::{CLASS_KEY, CONSTANT_KEY, ID_KEY, decode_primitive};
use super::{Options, Outcome, Replay, ReplayError, Replayer, Scenario};
use crate::engine::Engine;
use crate::model::{CallEnd, Header};
use crate::read::Dump;
use serde_json::{Map, Value};

/// A scenario whose one case is `call`, which has the `id` in `dump`, and expects the JVM's result.
///
/// Its arguments are written out if that gives the same result. Otherwise they are objects of the
/// call's state, which the scenario then names.
pub fn build_recorded_scenario(
    engine: &mut dyn Engine,
    dump: &Dump,
    id: CallId,
    call: &OpenedCall,
    options: Options,
) -> Result<String, ReplayError> {
    let empty = Scenario::default();
    let replayer = Replayer::new(&call.dump, call.index, &empty, options)?;
    let replay = replayer.run(engine, &call.case)?;
    let header = &dump.headers()[id.method_index];
    let given = || call.case.args.iter().map(|argument| argument.0.clone());
    let values =
        replayer.read_entry_arguments(engine, &call.case).unwrap_or_else(|| given().collect());
    let expectation = format_expectation(header, call, &replay);
    let mut is_reproduced = |text: &str, dump, index| {
        let run_scenario = |scenario: Scenario| {
            Replayer::new(dump, index, &scenario, options)?.run(engine, &scenario.cases[0])
        };
        let replay = Scenario::parse(text).and_then(run_scenario);
        replay.is_ok_and(|it| it.failures.is_empty() && it.stop_kind.is_none())
    };
    if let Some(expectation) = &expectation {
        let text = format_scenario(header, id, false, &values, expectation);
        if !text.contains(CONSTANT_KEY) && is_reproduced(&text, dump, id.method_index) {
            return Ok(text);
        }
    }
    let arguments: Vec<_> =
        given().zip(&values).map(|(it, value)| add_primitive_fields(it, value)).collect();
    let complete = expectation.map(|it| format_scenario(header, id, true, &arguments, &it));
    let is_reference = header.descriptor.as_ref().is_some_and(|it| it.result.is_reference());
    Ok(complete
        .filter(|text| {
            !is_reference || replay.value().is_none() || is_reproduced(text, &call.dump, call.index)
        })
        .unwrap_or_else(|| format_scenario(header, id, true, &arguments, "outcome = \"returned\"")))
}

/// The JVM's result as a key of `expect`. `None` if it is an object that `replay` does not give.
fn format_expectation(header: &Header, call: &OpenedCall, replay: &Replay) -> Option<String> {
    let result_type = &header.descriptor.as_ref()?.result;
    let value = match (&call.case.expect.recorded.as_ref()?.end, &replay.outcome) {
        (CallEnd::Threw(class), _) => {
            return Some(format!("exception = {}", quote_string(&class.to_string())));
        }
        (&CallEnd::Returned(bits), _) if !result_type.is_reference() || bits == 0 => {
            decode_primitive(bits, result_type)
        }
        (_, Outcome::Returned(value))
            if replay.failures.is_empty() && replay.objects.is_empty() =>
        {
            value.clone()
        }
        _ => return None,
    };
    Some(format!("value = {}", format_value(&value)))
}

/// Gives the `@constant` in `argument` the class and the primitive fields that `value` shows, for editing.
fn add_primitive_fields(mut argument: Value, value: &Value) -> Value {
    if let (Some(keys), Some(fields)) = (argument.as_object_mut(), value.as_object())
        && fields.contains_key(CLASS_KEY)
    {
        let is_kept = |(key, field): &(&String, &Value)| {
            *key == CLASS_KEY || *key != ID_KEY && (field.is_number() || field.is_boolean())
        };
        keys.extend(fields.iter().filter(is_kept).map(|(key, field)| (key.clone(), field.clone())));
    }
    argument
}

fn format_scenario(
    header: &Header,
    id: CallId,
    needs_state: bool,
    arguments: &[Value],
    expectation: &str,
) -> String {
    let mut lines = vec![
        format!("# Recorded call {}, with the JVM's result.", id.number),
        format!("version = {VERSION}"),
        format!("method = {}", quote_string(&header.name)),
        format!("id = {}", header.id),
    ];
    if needs_state {
        lines.push(
            "# The cases run on the heap and the static fields at the entry of this call.".into(),
        );
        lines.push(format!("recorded_call = {}", id.number));
    }
    lines.push(format!("\n[[case]]\nname = \"call {}\"\nargs = [", id.number));
    lines.extend(arguments.iter().map(|argument| format!("  {},", format_value(argument))));
    lines.push(format!("]\nexpect.{expectation}\n"));
    lines.join("\n")
}

/// `value` as an inline value of TOML.
fn format_value(value: &Value) -> String {
    let format_table = |fields: &Map<String, Value>| {
        let rows = fields
            .iter()
            .map(|(key, field)| format!("{} = {}", format_key(key), format_value(field)));
        format!("{{ {} }}", Vec::from_iter(rows).join(", "))
    };
    match value {
        Value::Null => NULL.to_owned(),
        Value::String(text) => quote_string(text),
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(format_value)).join(", "))
        }
        Value::Object(fields) => format_table(fields),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
