//! The progress and diagnostics that a job reports while it runs.

/// A diagnostic, or a change in progress.
pub enum Event<'a> {
    Note(String),
    Warning(String),
    /// An error that affects the job's status, but does not end the job.
    Error(String),
    InputStarted {
        name: &'a str,
        method_count: usize,
    },
    /// Worker threads send this one concurrently.
    MethodFinished,
    InputFinished,
}

/// Receives the events of a job.
pub type Listener<'a> = &'a (dyn Fn(Event) + Sync);
