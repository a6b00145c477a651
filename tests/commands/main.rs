//! The guarantees of every command: no lost file, no leaked string, and no pass without a check.

mod baselines;
mod bench;
#[path = "../common/mod.rs"]
mod common;
mod coverage;
mod leaks;
mod library;
mod limits;
mod output_files;
mod proof;
mod scratch;
mod show;

use common::Output;
use std::process::Command;

const FAULTY: &str = "corpus/real-bugs/raw-oop-17.0.3-faulty.txt";
const CORRECT: &str = "corpus/real-bugs/raw-oop-17.0.8-correct.txt";
const LEDGER: &str = "corpus/stock/ledger-17.txt";

/// Runs a command line whose words are separated by spaces.
fn run_reheat(line: &str) -> Output {
    common::reheat(line.split_whitespace())
}

/// Runs `script` under bash in the repository's root, with `reheat` as the binary under test.
fn run_shell(script: &str) -> Output {
    let mut bash = Command::new("bash");
    let script = format!("reheat() {{ \"$0\" \"$@\"; }}; {script}");
    Output::of(bash.args(["-c", &script, env!("CARGO_BIN_EXE_reheat")]).current_dir(common::root()))
}

/// A relative `path` is under the repository's root.
fn read_text(path: &str) -> String {
    std::fs::read_to_string(common::root().join(path)).unwrap()
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}
