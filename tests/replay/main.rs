//! `reheat replay`, as users call it. `tests/oracle.rs` compares its results with the JVM's.

#[path = "../common/mod.rs"]
mod common;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod collector;
mod compare;
mod control;
mod identities;
mod inputs;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod interpretation;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod recordings;
mod scenarios;
mod snapshots;
mod value_classes;

use common::{Output, corpus};
use std::ffi::OsString;
use std::path::Path;

/// Replays with `options`, which are split at spaces.
fn replay(file: &Path, options: &str) -> Output {
    let options = options.split_whitespace().map(OsString::from);
    common::reheat(["replay".into(), file.into()].into_iter().chain(options))
}

fn replay_ledger(options: &str) -> Output {
    replay(&corpus("stock/ledger-17.txt"), options)
}

fn replay_control(options: &str) -> Output {
    replay(&corpus("stock/control-17.txt"), options)
}

/// Calls `run` with the options that name a file holding `scenario`.
fn with_scenario(scenario: &str, run: impl FnOnce(&str) -> Output) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, scenario).unwrap();
    run(&format!("--scenario {} --format json", file.path().display()))
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
