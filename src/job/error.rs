//! The errors that end a job.

use crate::bench::{self, BenchError};
use crate::capture::CaptureError;
use crate::ci;
use crate::engine::EngineError;
use crate::output_file::OutputError;
use crate::read::{ReadError, SelectError};
use crate::replay::{Case, CompareError, ReplayError, VersionError};
use std::mem::discriminant;
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a job has no result. A finding is not an error, nor is a replay that stops.
///
/// Two errors are equal if their variants and their messages are.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input cannot be read, or contains no compiled method.
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    /// The selection matches no method, or several different methods.
    #[error(transparent)]
    Selection(#[from] SelectError),
    /// An argument, an option or the scenario is invalid.
    #[error("{0}")]
    Input(String),
    /// The engine cannot start, or cannot allocate memory.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// A baseline is malformed, or has no entry for a benchmark.
    #[error("{0}")]
    Baseline(String),
    /// An output file is refused, or cannot be written.
    #[error(transparent)]
    Output(Arc<OutputError>),
    /// A JVM cannot be captured.
    #[error("{prefix}{cause}", prefix = format_prefix(.target, .cause))]
    Capture {
        /// The command, process or core file.
        target: String,
        /// Why it cannot be captured.
        #[source]
        cause: Arc<CaptureError>,
    },
    /// A capture recorded no method, or only some of a command's JVMs.
    #[error("{0}")]
    IncompleteCapture(String),
}

fn format_prefix(target: &str, cause: &CaptureError) -> String {
    if cause.has_subject() { String::new() } else { format!("{target}: ") }
}

impl Error {
    /// Adds the name of `case`, if it has one, to an error that is specific to the case.
    pub(super) fn with_case(mut self, case: &Case) -> Error {
        if let Error::Input(message) = &mut self
            && !case.name.is_empty()
        {
            *message = format!("case `{}`: {message}", case.name);
        }
        self
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Error) -> bool {
        discriminant(self) == discriminant(other) && self.to_string() == other.to_string()
    }
}

impl Eq for Error {}

impl From<OutputError> for Error {
    fn from(error: OutputError) -> Error {
        Error::Output(Arc::new(error))
    }
}

/// An error of a lower layer. A `From` conversion would make its type part of the public interface.
pub(crate) trait InternalError {
    fn into_public(self) -> Error;
}

pub(crate) trait ResultExt<T> {
    /// Converts an [`InternalError`] to an [`Error`].
    fn into_job_result(self) -> Result<T>;
}

impl<T, E: InternalError> ResultExt<T> for std::result::Result<T, E> {
    fn into_job_result(self) -> Result<T> {
        self.map_err(E::into_public)
    }
}

impl InternalError for ReplayError {
    fn into_public(self) -> Error {
        match self {
            ReplayError::Read(cause) => cause.into(),
            ReplayError::Input(message) => Error::Input(message),
        }
    }
}

impl InternalError for VersionError {
    fn into_public(self) -> Error {
        match self {
            VersionError::Selection(cause) => cause.into(),
            _ => Error::Input(self.to_string()),
        }
    }
}

impl InternalError for CompareError {
    fn into_public(self) -> Error {
        match self {
            CompareError::Replay(cause) => cause.into_public(),
            CompareError::Engine(cause) => cause.into(),
        }
    }
}

impl InternalError for BenchError {
    fn into_public(self) -> Error {
        match self {
            BenchError::Replay(cause) => cause.into_public(),
            BenchError::Engine(cause) => cause.into(),
        }
    }
}

impl InternalError for bench::BaselineError {
    fn into_public(self) -> Error {
        Error::Baseline(self.to_string())
    }
}

impl InternalError for ci::BaselineError {
    fn into_public(self) -> Error {
        match self {
            ci::BaselineError::Unreadable(cause) => cause.into(),
            _ => Error::Baseline(self.to_string()),
        }
    }
}
