//! Prints results to standard output, and diagnostics to standard error.
//!
//! Color depends on the terminal and `NO_COLOR`. A closed pipe is not an error: the command runs to
//! completion, so that `reheat verify log | head` keeps its exit code.

use super::error::{Error, Result};
use crate::job::Event;
use crate::report::json;
use crate::report::text::{Style, Text};
use anstream::{AutoStream, ColorChoice};
use std::fmt::Display;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

static IS_PIPE_CLOSED: AtomicBool = AtomicBool::new(false);

pub fn print_text(text: &Text) -> Result<()> {
    match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => print_document(&text.to_string()),
        _ => print_document(&text.to_ansi()),
    }
}

/// The number of columns, if standard output is a terminal.
pub fn get_terminal_width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, column_count)| column_count.into())
}

/// Prints the object `body` with the schema version added.
pub fn print_json(body: serde_json::Value) -> Result<()> {
    print_document(&json::format_document(body))
}

/// Prints `document`, which its renderer has already escaped.
pub fn print_document(document: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(document.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            IS_PIPE_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        result => result.map_err(|error| Error::with_context("cannot write the output", error)),
    }
}

/// The state of an output that a job emits in parts.
#[derive(Default)]
pub struct OutputStream {
    error: Option<Error>,
}

impl OutputStream {
    /// Records the `result` of printing one part. Breaks after an error, or if the pipe is closed.
    pub fn record_result(&mut self, result: Result<()>) -> ControlFlow<()> {
        self.error = self.error.take().or(result.err());
        match self.error.is_some() || IS_PIPE_CLOSED.load(Ordering::Relaxed) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    /// Returns the first error.
    pub fn finish(self) -> Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}

/// Prints a job's diagnostic, and ignores its progress.
pub fn print_event(event: Event) {
    match event {
        Event::Note(message) => print_diagnostic(Style::Note, "note", message),
        Event::Warning(message) => print_diagnostic(Style::Warning, "warning", message),
        Event::Error(message) => print_error(message),
        Event::InputStarted { .. } | Event::MethodFinished | Event::InputFinished => {}
    }
}

pub fn print_error(message: impl Display) {
    print_diagnostic(Style::Error, "error", message);
}

/// Indents continuation lines, so that text from a dump cannot imitate a diagnostic.
fn print_diagnostic(style: Style, label: &str, message: impl Display) {
    let mut text = Text::from_styled(style, format_args!("{label}:"));
    for (index, line) in message.to_string().lines().enumerate() {
        text.push_plain(if index == 0 { " " } else { "  " }).push_line(line);
    }
    // A failure of standard error cannot be reported.
    let _ = anstream::stderr().write_all(text.to_ansi().as_bytes());
}
