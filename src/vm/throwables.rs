//! The contents of exception objects. Placeholders stand for stack traces and for the messages that
//! are unknown, and code that reads one stops.

use super::{
    Machine, MissingInput, StopReason, hierarchy, machine::ExceptionState,
    runtime_calls::NULL_POINTER,
};
use crate::model::{Address, JavaType, SourceFrame};

/// The value that a constructor gives `NullPointerException.extendedMessageState`.
const MESSAGE_PENDING: u64 = 1;

impl Machine<'_> {
    /// An exception of `class` as the VM creates it.
    pub fn new_exception(&mut self, class: &JavaType) -> Result<Address, StopReason> {
        let has_handlers = self.code.methods.iter().any(|loaded| {
            loaded.decoded.method.handlers.as_ref().is_some_and(|handlers| !handlers.is_empty())
        });
        if self.model.get_instance_size(class).is_none() {
            // Without headers, only the guarded part of the heap records an object's class.
            return match has_handlers || self.layout.headers.is_none() {
                true => self.get_placeholder(class, "the fields"),
                false => self.new_instance(class),
            };
        }
        let exception = self.new_instance(class)?;
        let string = JavaType::object(hierarchy::STRING);
        let message = match class.to_string().as_str() {
            NULL_POINTER | "java.lang.StackOverflowError" => 0,
            _ => self.get_placeholder(&string, "the message")?,
        };
        self.store_throwable_field(exception, "detailMessage", message)?;
        self.store_throwable_field(exception, "cause", exception)?;
        let sentinel =
            self.with_strict_mode(|it| it.load_static(hierarchy::THROWABLE, "SUPPRESSED_SENTINEL"));
        let suppressed = match sentinel {
            Ok((_, sentinel)) => sentinel,
            Err(_) => {
                self.get_placeholder(&JavaType::object("java.util.List"), "the suppressed list")?
            }
        };
        self.store_throwable_field(exception, "suppressedExceptions", suppressed)?;
        if class.to_string() != NULL_POINTER {
            return self.fill_in_stack_trace(exception).map(|()| exception);
        }
        let backtrace = match self.exceptions.null_pointer_backtraces.get(&self.site) {
            Some(&backtrace) => backtrace,
            None => {
                self.new_placeholder(&JavaType::object(hierarchy::OBJECT), "the stack trace")?
            }
        };
        self.exceptions.null_pointer_backtraces.insert(self.site, backtrace);
        // In any other state, `getMessage` would not ask the VM for the message.
        self.store_throwable_field(exception, "extendedMessageState", MESSAGE_PENDING)?;
        self.store_throwable_field(exception, "backtrace", backtrace).map(|()| exception)
    }

    /// Like [`Machine::new_exception`], with the message that the VM has given since JDK 11.
    pub(super) fn new_exception_with_message(
        &mut self,
        class: &str,
        message: &str,
    ) -> Result<Address, StopReason> {
        let exception = self.new_exception(&JavaType::object(class))?;
        if self.process.facts.release >= Some(11)
            && self.model.get_instance_size(&JavaType::object(class)).is_some()
        {
            let message = self.new_string(message)?;
            self.store_throwable_field(exception, "detailMessage", message)?;
        }
        Ok(exception)
    }

    /// The bytecode at which the VM threw the `NullPointerException` that has this `backtrace`.
    /// `None` if Java code constructed it.
    pub fn find_null_pointer_origin(
        &self,
        backtrace: Address,
    ) -> Result<Option<SourceFrame>, MissingInput> {
        let missing = MissingInput::ExceptionState("the message");
        let mut backtraces = self.exceptions.null_pointer_backtraces.iter();
        let Some((site, _)) = backtraces.find(|row| *row.1 == backtrace) else {
            return self.exceptions.placeholders.get(&backtrace).map(|_| None).ok_or(missing);
        };
        let scope = site.and_then(|site| {
            let decoded = self.get_method(site.method_index);
            decoded.method.find_scope(decoded.find_call_site(site.pc)?.next_pc)
        });
        scope.and_then(|scope| scope.frames.first().cloned()).map(Some).ok_or(missing)
    }

    /// With a backtrace, `getStackTrace` calls a native method instead of returning an empty array.
    pub(super) fn fill_in_stack_trace(&mut self, exception: Address) -> Result<(), StopReason> {
        let backtrace =
            self.get_placeholder(&JavaType::object(hierarchy::OBJECT), "the stack trace")?;
        self.store_throwable_field(exception, "backtrace", backtrace)
    }

    fn store_throwable_field(
        &mut self,
        exception: Address,
        name: &str,
        value: Address,
    ) -> Result<(), StopReason> {
        let classes = self.model.classes.clone();
        let mut fields = [hierarchy::THROWABLE, NULL_POINTER]
            .into_iter()
            .flat_map(|holder| hierarchy::iter_instance_fields(&classes, holder));
        let field = fields.find(|(field, _)| field.name == name);
        field.map_or(Ok(()), |(field, offset)| {
            self.store_field(exception + offset, &field.field_type, value)
        })
    }

    /// An object of `class` whose contents are unknown. `role` says which part of an exception it is.
    fn get_placeholder(
        &mut self,
        class: &JavaType,
        role: &'static str,
    ) -> Result<Address, StopReason> {
        let ExceptionState { placeholders, null_pointer_backtraces, .. } = &self.exceptions;
        let is_shared = |object| !null_pointer_backtraces.values().any(|it| it == object);
        match placeholders
            .iter()
            .find(|(object, it)| it.0 == *class && it.1 == role && is_shared(*object))
        {
            Some((&object, _)) => Ok(object),
            None => self.new_placeholder(class, role),
        }
    }

    fn new_placeholder(
        &mut self,
        class: &JavaType,
        role: &'static str,
    ) -> Result<Address, StopReason> {
        let object = self.new_guarded_instance(class)?;
        self.exceptions.placeholders.insert(object, (class.clone(), role));
        Ok(object)
    }
}
