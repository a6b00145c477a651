//! Compares the end of a call with its case's expectations.

use super::collections::is_reserved_key;
use super::{
    Outcome, PreparedCall, build_error::BuildError, types::abbreviate_value, values::ValueReader,
};
use crate::model::JavaType;
use serde_json::Value;

impl<'a> PreparedCall<'a> {
    pub(super) fn list_failures(
        &mut self,
        outcome: &Outcome,
        result: (JavaType, u64),
    ) -> Result<Vec<String>, BuildError> {
        let expect = &self.case.expect;
        let implied = expect
            .value
            .as_ref()
            .map(|_| "returned")
            .or(expect.exception.as_ref().map(|_| "threw"));
        let expected = expect.outcome.as_deref().or(implied);
        // A stop has no result, so it fails no expectation.
        if matches!(outcome, Outcome::Stopped { .. }) {
            return Ok(Vec::new());
        }
        if let Some(expected) = expected.filter(|expected| *expected != outcome.name()) {
            return Ok(vec![format!(
                "expected the outcome `{expected}`, found `{}`",
                outcome.name()
            )]);
        }
        let mut failures = Vec::new();
        if let (Some(expected), Outcome::Threw(class)) = (&expect.exception, outcome) {
            failures.extend(
                (expected != class)
                    .then(|| format!("expected {expected} to be thrown, found {class}")),
            );
        }
        if let Some(value) = &expect.value {
            failures.extend(self.find_mismatch("the value", &value.0, result)?);
        }
        let args = expect.args.as_deref().unwrap_or_default();
        if expect.args.is_some() && args.len() != self.arguments.len() {
            return Err(BuildError::Input(format!(
                "`expect.args` has {} values for {} arguments",
                args.len(),
                self.arguments.len()
            )));
        }
        for (index, (value, argument)) in args.iter().zip(self.arguments.clone()).enumerate() {
            if let Some(argument) = argument {
                failures.extend(self.find_mismatch(
                    &format!("argument {index}"),
                    &value.0,
                    argument,
                )?);
            }
        }
        Ok(failures)
    }

    /// Builds the expected value and reads both back, so that only real differences remain.
    fn find_mismatch(
        &mut self,
        subject: &str,
        expected: &'a Value,
        (java_type, bits): (JavaType, u64),
    ) -> Result<Option<String>, BuildError> {
        if java_type == JavaType::Void && expected.is_null() {
            return Ok(None);
        }
        self.inputs.forget_names();
        let named = std::iter::once(expected)
            .chain(self.context.scenario.objects.iter().map(|object| &object.0));
        named.into_iter().try_for_each(|value| self.inputs.declare_ids(value))?;
        let built = self
            .build_input(expected, &java_type)
            .map_err(|error| error.with_context(format_args!("what is expected of {subject}")))?;
        let mut read = |bits| {
            let mut reader = ValueReader::new(&mut self.machine, &self.inputs);
            reader.sorts_sets = true;
            reader.read_value(bits, &java_type).map(|value| (value, Value::from(reader.overflow)))
        };
        let (expected, found) = (read(built)?, read(bits)?);
        let difference = find_first_difference(&expected.0, &found.0)
            .or_else(|| find_first_difference(&expected.1, &found.1));
        Ok(difference.map(|(path, expected, found)| {
            format!(
                "expected {subject}{path} to be {}, found {}",
                abbreviate_value(expected),
                abbreviate_value(found)
            )
        }))
    }
}

/// The path to the first value in `found` that differs from `expected`. Fields whose layout only the
/// found object shows are not checked.
pub(super) fn find_first_difference<'v>(
    expected: &'v Value,
    found: &'v Value,
) -> Option<(String, &'v Value, &'v Value)> {
    let descend = |step: String, expected, found| {
        find_first_difference(expected, found).map(|(path, a, b)| (step + &path, a, b))
    };
    match (expected, found) {
        (Value::Array(expected_items), Value::Array(found_items))
            if expected_items.len() == found_items.len() =>
        {
            let index = expected_items
                .iter()
                .zip(found_items)
                .position(|(a, b)| find_first_difference(a, b).is_some())?;
            descend(format!("[{index}]"), &expected_items[index], &found_items[index])
        }
        (Value::Object(expected_items), Value::Object(found_items))
            if expected_items.keys().all(|key| found_items.contains_key(key))
                && (expected_items.len() == found_items.len()
                    || found_items.keys().any(|key| is_reserved_key(key))) =>
        {
            expected_items
                .iter()
                .find_map(|(key, value)| descend(format!(".{key}"), value, &found_items[key]))
        }
        // Zeros of different signs are equal as numbers.
        (Value::Number(a), Value::Number(b))
            if a == b && a.as_f64().map(f64::to_bits) == b.as_f64().map(f64::to_bits) =>
        {
            None
        }
        _ if expected == found && !expected.is_number() => None,
        _ => Some((String::new(), expected, found)),
    }
}
