//! The error with which a command ends.

use crate::ci::Status;
use std::fmt::Display;

/// Bad usage or unreadable input. `?` converts any error to one, by its `Display` output.
#[derive(Debug)]
pub struct Error {
    pub message: String,
}

impl Error {
    pub fn new(message: impl Display) -> Error {
        Error { message: message.to_string() }
    }

    /// Prefixes `cause` with `subject`, such as a path.
    pub fn with_context(subject: impl Display, cause: impl Display) -> Error {
        Error::new(format_args!("{subject}: {cause}"))
    }
}

impl<Cause: std::error::Error> From<Cause> for Error {
    fn from(cause: Cause) -> Error {
        Error::new(cause)
    }
}

pub type Result<T = Status> = std::result::Result<T, Error>;
