//! The overall result of a command, which is also its exit code.

/// The overall result of a job. Of two, the greater takes precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Status {
    /// The job is complete, and found nothing wrong.
    Clean,
    /// There are no findings, but a replay stopped or a check is incomplete.
    Incomplete,
    /// There is a finding, a failed expectation or a regression.
    Findings,
    /// An input cannot be read, or the selection matches nothing.
    Unreadable,
}

impl Status {
    /// The exit code of the `reheat` command.
    pub fn get_exit_code(self) -> u8 {
        match self {
            Status::Clean => 0,
            Status::Findings => 1,
            Status::Unreadable => 2,
            Status::Incomplete => 3,
        }
    }

    /// [`Status::Incomplete`] if `is_incomplete`, and otherwise [`Status::Clean`].
    pub(crate) fn from_incomplete(is_incomplete: bool) -> Status {
        if is_incomplete { Status::Incomplete } else { Status::Clean }
    }
}
