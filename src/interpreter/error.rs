//! How an operation ends other than with its result.

use crate::model::Address;
use crate::vm::{MissingInput, StopReason};

pub type Outcome<T> = Result<T, Abrupt>;

/// An abrupt completion.
#[derive(Debug)]
pub enum Abrupt {
    /// This Java exception is thrown.
    Throw(Address),
    Stop(Box<StopReason>),
}

impl<Cause: Into<StopReason>> From<Cause> for Abrupt {
    #[cold]
    fn from(cause: Cause) -> Self {
        Abrupt::Stop(Box::new(cause.into()))
    }
}

/// A stop because the input lacks `subject`. `help` says how to supply it.
pub fn build_missing_error(subject: impl Into<String>, help: impl Into<String>) -> StopReason {
    MissingInput::Described { subject: subject.into(), help: help.into() }.into()
}

/// A stop at a feature of the JVM that the interpreter lacks.
pub fn build_unsupported_error(feature: impl std::fmt::Display) -> StopReason {
    StopReason::Refused(format!("the interpreter does not support {feature}"))
}

/// A stop at a class file that is invalid, or that does not fit the classes that it uses.
pub fn build_bytecode_error(
    location: impl std::fmt::Display,
    cause: impl std::fmt::Display,
) -> StopReason {
    StopReason::Refused(format!("the bytecode of {location} cannot be run: {cause}"))
}
