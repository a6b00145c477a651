//! The command line: parses arguments, calls a job, and prints its results.
//!
//! Each command is a file with an `Arguments` type and a `run` function.

mod args;
mod bench;
mod call_args;
mod capture;
mod check_args;
mod crash;
mod error;
mod fuzz;
mod list;
mod manual;
mod output;
mod replay;
mod show;
mod verify;

use crate::ci::Status;
use clap::{Parser, Subcommand};
use error::Result;
use std::process::ExitCode;

const AFTER_HELP: &str = "\
Examples:
  java -XX:+UnlockDiagnosticVMOptions -XX:+PrintAssembly -jar app.jar > app.log
  reheat list app.log
  reheat show app.log --method 'java.util.HashMap::put'
  reheat verify app.log

Exit status:
  0  Done, and nothing wrong
  1  Findings, a failed expectation or a regression
  2  Bad usage or unreadable input
  3  No findings, but something could not be run or checked";

#[derive(Parser)]
#[command(version, about, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the compiled methods in the input
    List(list::Arguments),
    /// Print annotated disassembly
    Show(show::Arguments),
    /// Run one method on given inputs
    Replay(replay::Arguments),
    /// Check oop maps at safepoints
    Verify(verify::Arguments),
    /// Compare compiled code with its bytecode
    Fuzz(fuzz::Arguments),
    /// Measure a method and its loops
    Bench(bench::Arguments),
    /// Run a JVM and keep its compiled code
    Capture(capture::Arguments),
    /// Explain a crash log or a core file
    Crash(crash::Arguments),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages
    Man(manual::Man),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    run_command(Cli::parse().command).unwrap_or_else(|error| {
        output::print_error(error.message);
        Status::Unreadable.get_exit_code().into()
    })
}

fn run_command(command: Command) -> Result<ExitCode> {
    // `capture` handles signals in its only thread, and starts no workers.
    if !matches!(command, Command::Capture(_)) {
        crate::job::limit_thread_count()?;
    }
    let status = match command {
        Command::List(arguments) => list::run(arguments),
        Command::Show(arguments) => show::run(arguments),
        Command::Replay(arguments) => replay::run(arguments),
        Command::Verify(arguments) => verify::run(arguments),
        Command::Fuzz(arguments) => fuzz::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Capture(arguments) => return capture::run(arguments),
        Command::Crash(arguments) => crash::run(arguments),
        Command::Completions(arguments) => manual::print_completions(arguments),
        Command::Man(arguments) => manual::write_man_pages(arguments),
    };
    Ok(status?.get_exit_code().into())
}
