//! `reheat crash` on crash logs, core files and snapshots, and `replay --gdb`.

#[path = "../common/mod.rs"]
mod common;
mod cores;
mod gdb;
mod jvm;
mod logs;

use serde_json::Value;
use std::path::Path;

/// The value of the environment variable, the static field and the thread names of `Faults.java`.
const SECRET: &str = "hunter2secret";

/// The JSON document for the file at `path`, whose exit status must be `status`.
#[track_caller]
fn explain(path: &Path, status: i32) -> Value {
    common::reheat(["crash", "--format", "json", path.to_str().unwrap()]).exits(status).json()
}

/// The number of the line of the program `name` that contains `marker`.
fn find_line(name: &str, marker: &str) -> usize {
    let source =
        std::fs::read_to_string(common::root().join("harness/programs").join(name)).unwrap();
    1 + source.lines().position(|line| format!("{line}\n").contains(marker)).unwrap()
}

/// The frame of `method` among those of `thread`, or of a whole document.
#[track_caller]
fn find_frame<'a>(thread: &'a Value, method: &str) -> Option<&'a Value> {
    thread["frames"].as_array().unwrap().iter().find(|frame| frame["method"] == method)
}
