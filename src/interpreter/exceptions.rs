//! The exceptions that the JVM throws by itself, with its messages.
//!
//! A message that the input does not determine stays unknown, so that code which reads it stops.

use super::error::{Abrupt, Outcome};
use super::ids::{ClassId, MethodId};
use super::null_messages::describe_null_pointer;
use super::runtime::Runtime;
use crate::model::{Address, JavaType};
use crate::vm::StopReason;
use crate::vm::hierarchy::{CLASS, OBJECT, THROWABLE};
use std::{fmt::Display, rc::Rc};

pub const NULL_POINTER: &str = "java.lang.NullPointerException";
/// The value of `NullPointerException.extendedMessageState` once the message is computed.
const MESSAGE_COMPUTED: u64 = 2;
const MAX_DESCRIBED_CAUSES: usize = 4;

impl Runtime<'_, '_, '_> {
    /// An exception whose message is unknown.
    fn new_exception(&mut self, class_name: &str) -> Outcome<Address> {
        if self.find_named_field(THROWABLE, "detailMessage").is_some() {
            let class = self.get_named_class(class_name);
            self.load_class(class)?;
            self.state.has_invalidated_code |= self.state.classes[class].is_new;
        }
        self.heap.new_exception(&JavaType::object(class_name))
    }

    fn new_exception_with_message(
        &mut self,
        class_name: &str,
        message: Option<&str>,
    ) -> Outcome<Address> {
        let exception = self.new_exception(class_name)?;
        if self.find_named_field(THROWABLE, "detailMessage").is_some() {
            let message = message.map_or(Ok(0), |message| self.heap.new_string(message))?;
            self.write_field(exception, THROWABLE, "detailMessage", message)?;
        }
        Ok(exception)
    }

    pub fn throw_new(&mut self, class_name: &str, message: impl Display) -> Abrupt {
        convert_to_throw(self.new_exception_with_message(class_name, Some(&message.to_string())))
    }

    pub fn throw_without_message(&mut self, class_name: &str) -> Abrupt {
        convert_to_throw(self.new_exception_with_message(class_name, None))
    }

    pub fn throw_with_unknown_message(&mut self, class_name: &str) -> Abrupt {
        convert_to_throw(self.new_exception(class_name))
    }

    /// Turns an exception of `action` into a stop. The JVM would remember the failure and throw a
    /// linkage error at each later attempt.
    pub fn stop_at_exception<T>(&mut self, result: Outcome<T>, action: impl Display) -> Outcome<T> {
        let Err(Abrupt::Throw(exception)) = result else { return result };
        let description = self.describe_exception(exception)?;
        Err(StopReason::Refused(format!("{action} throws {description}")).into())
    }

    /// The class and the known message of `exception` and of its first causes.
    fn describe_exception(&mut self, mut exception: Address) -> Outcome<String> {
        let mut parts = Vec::new();
        while exception != 0 && parts.len() < MAX_DESCRIBED_CAUSES {
            let class = self.heap.read_type(exception)?;
            let message = self.find_field_value(exception, THROWABLE, "detailMessage");
            parts.push(
                match message.filter(|&it| it != 0).and_then(|it| self.read_text(it).ok()) {
                    Some(message) => format!("{class} ({message})"),
                    None => class.to_string(),
                },
            );
            let cause = self.find_field_value(exception, THROWABLE, "cause");
            exception = cause.filter(|&cause| cause != exception).unwrap_or(0);
        }
        Ok(parts.join(", caused by "))
    }

    /// Throws as a native method does if `object` is null.
    pub fn require_non_null(&mut self, object: Address) -> Outcome<()> {
        if object == 0 { Err(convert_to_throw(self.new_null_pointer(None))) } else { Ok(()) }
    }

    /// Throws for a null operand of the top frame's current instruction.
    pub fn throw_null_pointer(&mut self) -> Abrupt {
        let frame = *self.state.get_top_frame();
        let message = self.get_null_message(frame.method, frame.pc);
        convert_to_throw(self.new_null_pointer(message.as_deref()))
    }

    /// The message for a null operand of the instruction `pc` of `method`, if HotSpot gives one.
    pub fn get_null_message(&mut self, method: MethodId, pc: usize) -> Option<Rc<str>> {
        let code = &self.state.methods[method];
        let is_described = !self.is_hidden_frame(code.holder);
        let describe = || describe_null_pointer(code, pc).filter(|_| is_described).map(Rc::from);
        self.state.caches.null_messages.entry((method, pc)).or_insert_with(describe).clone()
    }

    /// Whether stack traces omit the methods of `holder`.
    pub fn is_hidden_frame(&self, holder: ClassId) -> bool {
        let name = self.state.get_class_name(holder);
        self.is_hidden(holder) || name.starts_with("java.lang.invoke.") && name.ends_with("$Holder")
    }

    fn new_null_pointer(&mut self, extended_message: Option<&str>) -> Outcome<Address> {
        let exception = self.new_exception(NULL_POINTER)?;
        if self.find_named_field(NULL_POINTER, "extendedMessage").is_some() {
            let message =
                extended_message.map_or(Ok(0), |message| self.heap.new_string(message))?;
            self.write_field(exception, NULL_POINTER, "extendedMessage", message)?;
            self.write_field(exception, NULL_POINTER, "extendedMessageState", MESSAGE_COMPUTED)?;
        }
        Ok(exception)
    }

    pub fn throw_class_cast(&mut self, object: Address, target: ClassId) -> Abrupt {
        const CLASS_CAST: &str = "java.lang.ClassCastException";
        let source = self.get_object_class(object).ok();
        match source.and_then(|source| self.describe_failed_cast(source, target)) {
            Some(message) => self.throw_new(CLASS_CAST, message),
            None => self.throw_with_unknown_message(CLASS_CAST),
        }
    }

    fn describe_failed_cast(&mut self, source: ClassId, target: ClassId) -> Option<String> {
        let [from, to] =
            [source, target].map(|it| self.get_external_name(&self.state.classes[it].java_type));
        let origins = match (self.describe_origin(source)?, self.describe_origin(target)?) {
            (first, second) if first == second => format!("{from} and {to} are in {first}"),
            (first, second) => format!("{from} is in {first}; {to} is in {second}"),
        };
        Some(format!("class {from} cannot be cast to class {to} ({origins})"))
    }

    /// The module and loader of `class`, where that needs no version or identity hash.
    fn describe_origin(&mut self, mut class: ClassId) -> Option<String> {
        while let Some(element) = self.get_element_class(class) {
            let is_primitive = !self.state.classes[element].java_type.is_reference();
            class = if is_primitive { self.get_named_class(OBJECT) } else { element };
        }
        let mirror = self.get_mirror(class).ok()?;
        let loader_name = match self.find_field_value(mirror, CLASS, "classLoader")? {
            0 => "'bootstrap'".to_owned(),
            loader => {
                let name = self.find_field_value(loader, "java.lang.ClassLoader", "nameAndId")?;
                self.read_text(name).ok()?
            }
        };
        let module = self.find_field_value(mirror, CLASS, "module")?;
        let module_name = match self.find_field_value(module, "java.lang.Module", "name")? {
            0 => "unnamed module".to_owned(),
            name => format!("module {}", self.read_text(name).ok().filter(|it| it == "java.base")?),
        };
        Some(format!("{module_name} of loader {loader_name}"))
    }
}

fn convert_to_throw(exception: Outcome<Address>) -> Abrupt {
    exception.map_or_else(|abrupt| abrupt, Abrupt::Throw)
}
