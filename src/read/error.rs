//! The error type of the readers.

use std::{fmt, io};

/// An input, or one method of it, that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ReadError {
    /// The input's name. `Dump` fills it in.
    pub input: String,
    /// The 1-based line number of the error, if the input is text.
    pub line: Option<u64>,
    /// The cause and, if there is one, the fix.
    pub message: String,
    is_unrecognized: bool,
}

impl ReadError {
    /// Creates an error about the whole input.
    pub fn new(message: impl Into<String>) -> Self {
        ReadError {
            input: String::new(),
            line: None,
            message: message.into(),
            is_unrecognized: false,
        }
    }

    /// Creates an error at the 1-based `line`.
    pub fn at_line(line: u64, message: impl Into<String>) -> Self {
        ReadError { line: Some(line), ..ReadError::new(message) }
    }

    /// Marks the input as unrecognized: nothing in it indicates compiled code.
    pub fn mark_unrecognized(self) -> Self {
        ReadError { is_unrecognized: true, ..self }
    }

    /// Whether the input is some other kind of file, rather than a malformed or unusable dump.
    pub fn is_unrecognized(&self) -> bool {
        self.is_unrecognized
    }

    /// Sets the input's name to `name`, unless it is already set.
    pub fn in_input(mut self, name: &str) -> Self {
        if self.input.is_empty() {
            name.clone_into(&mut self.input);
        }
        self
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        ReadError::new(error.to_string())
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.input.as_str(), self.line) {
            ("", None) => {}
            ("", Some(line)) => write!(f, "line {line}: ")?,
            (input, None) => write!(f, "{input}: ")?,
            (input, Some(line)) => write!(f, "{input}, line {line}: ")?,
        }
        f.write_str(&self.message)
    }
}
