//! The failure to build a value that a user wrote.

use crate::model::JavaType;
use crate::vm::{Machine, StopReason, hierarchy};

/// Why a value could not be built.
pub enum BuildError {
    Input(String),
    Stop(StopReason),
}

impl<Cause: Into<StopReason>> From<Cause> for BuildError {
    fn from(cause: Cause) -> BuildError {
        BuildError::Stop(cause.into())
    }
}

impl BuildError {
    /// Says where in the input a wrong value is.
    pub fn with_context(self, location: impl std::fmt::Display) -> BuildError {
        match self {
            BuildError::Input(message) => BuildError::Input(format!("{location}: {message}")),
            stop => stop,
        }
    }
}

pub fn reject_input<T>(message: String) -> Result<T, BuildError> {
    Err(BuildError::Input(message))
}

/// Compiled code trusts declared types, so a value of another type would give nonsense.
pub fn check_class(
    machine: &Machine,
    class: &JavaType,
    declared: &JavaType,
) -> Result<(), BuildError> {
    let is_typed = machine.layout.headers.is_some();
    match hierarchy::is_subtype(&machine.model.classes, class, declared) {
        Some(false) if is_typed => reject_input(format!("expected {declared}, found {class}")),
        _ => Ok(()),
    }
}
