//! Fills the lists, sets and maps among the inputs by running the JDK's own code.

use super::build_error::{BuildError, check_class, reject_input};
use super::collections::{CollectionInput, CollectionKind, UnfilledCollection, get_item_type};
use super::{PreparedCall, inputs::InputBuilder, types::abbreviate_value};
use crate::model::{Address, Initialization, JavaType, MethodRef};
use crate::vm::{Machine, MissingInput, StopReason};
use serde_json::Value;

impl<'s> InputBuilder<'s> {
    /// Allocates a collection of `class` where a `declared` is expected.
    pub(super) fn allocate_collection(
        machine: &mut Machine,
        class: &JavaType,
        declared: &JavaType,
    ) -> Result<Address, BuildError> {
        check_class(machine, class, declared)?;
        let state = machine.process.java_runtime.classes.get(&class.to_string());
        if state.is_none_or(|state| state.initialization != Initialization::Complete)
            || machine.model.get_instance_size(class).is_none()
        {
            let subject = format!("the class {class}, as the JVM initialized it");
            let help = "use `reheat capture --heap`, or name a class that the JVM used".to_owned();
            return Err(MissingInput::Described { subject, help }.into());
        }
        Ok(machine.new_instance(class)?)
    }

    /// Starts the elements, or the keys and values, of the collection `object`.
    pub(super) fn start_items(
        &mut self,
        machine: &mut Machine,
        object: Address,
        input: CollectionInput<'s>,
    ) -> Result<(), BuildError> {
        let CollectionInput { class, kind, contents } = input;
        let entries: Option<Vec<(Option<&String>, &[Value])>> = match (kind, contents) {
            (CollectionKind::Map, Value::Object(entries)) => Some(
                entries
                    .iter()
                    .map(|(key, value)| (Some(key), std::slice::from_ref(value)))
                    .collect(),
            ),
            (CollectionKind::Map, Value::Array(pairs)) => {
                let get_pair = |pair: &'s Value| pair.as_array().filter(|pair| pair.len() == 2);
                pairs.iter().map(|pair| Some((None, &get_pair(pair)?[..]))).collect()
            }
            (_, Value::Array(elements)) => Some(elements.chunks(1).map(|it| (None, it)).collect()),
            _ => None,
        };
        let Some(entries) = entries else {
            let expected = if kind == CollectionKind::Map {
                "an object or [key, value] pairs"
            } else {
                "an array"
            };
            return reject_input(format!(
                "expected {expected} for a {class}, found {}",
                abbreviate_value(contents)
            ));
        };
        let mut items = Vec::new();
        for (index, (key, values)) in entries.into_iter().enumerate() {
            items.extend(key.map(|key| self.identities.build_string(machine, key)).transpose()?);
            for value in values {
                let item = self.start_input(machine, value, &get_item_type(value));
                items.push(
                    item.map_err(|error| error.with_context(format_args!("element {index}")))?,
                );
            }
        }
        self.unfilled_collections.push(UnfilledCollection { object, class, kind, items });
        Ok(())
    }
}

impl<'a> PreparedCall<'a> {
    /// The bits that a register holds for `value`, with all that it refers to built.
    pub(super) fn build_input(
        &mut self,
        value: &'a Value,
        java_type: &JavaType,
    ) -> Result<u64, BuildError> {
        let bits = self.inputs.build_value(&mut self.machine, value, java_type)?;
        self.fill_collections().map(|()| bits)
    }

    /// Inner collections come first, since an outer one may hash them.
    pub(super) fn fill_collections(&mut self) -> Result<(), BuildError> {
        while let Some(UnfilledCollection { object, class, kind, items }) =
            self.inputs.unfilled_collections.pop()
        {
            let (name, descriptor, argument_count) = match kind {
                CollectionKind::Map => {
                    ("put", "(Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;", 2)
                }
                _ => ("add", "(Ljava/lang/Object;)Z", 1),
            };
            self.call_builder(&class, "<init>", "()V", &[object])?;
            for arguments in items.chunks(argument_count) {
                self.call_builder(&class, name, descriptor, &[&[object], arguments].concat())?;
            }
        }
        Ok(())
    }

    fn call_builder(
        &mut self,
        class: &JavaType,
        name: &str,
        descriptor: &str,
        arguments: &[u64],
    ) -> Result<(), BuildError> {
        let descriptor = descriptor.parse().expect("it is a literal");
        let callee = MethodRef { holder: class.to_string(), name: name.to_owned(), descriptor };
        self.create_interpreter();
        let Some(interpreter) = &mut self.interpreter else { return Ok(()) };
        let was_invalidated = interpreter.has_invalidated_code();
        match interpreter.call_method(&mut self.machine, &callee, arguments)? {
            Err(exception) => {
                let exception = self.machine.read_class(exception)?;
                reject_input(format!("{} throws {exception}", callee.get_qualified_name()))
            }
            Ok(_) if interpreter.has_invalidated_code() && !was_invalidated => {
                Err(StopReason::Refused(format!(
                    "filling the {class} needs a class that the JVM had not initialized"
                ))
                .into())
            }
            Ok(_) => Ok(()),
        }
    }
}
