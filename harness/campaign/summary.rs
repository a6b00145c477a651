//! Stores the result of each batch, and groups the findings of all by cause.

use super::settings::{Result, Settings};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{fmt, fs};

#[derive(Serialize, Deserialize)]
pub struct BatchResult {
    pub counts: Counts,
    pub flags: Vec<String>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    tests: u64,
    /// A test may have several compiled versions, or none.
    methods: u64,
    compared_methods: u64,
    compared_executions: u64,
    blocks: u64,
    covered_blocks: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub kind: String,
    /// The options without which it disappears, or the VM's frame at a crash.
    pub cause: String,
    /// Whether the real JVM shows it.
    pub is_confirmed: bool,
    /// The directory of its reproducer, relative to the output directory.
    pub directory: PathBuf,
    /// The length of the test's source. The shortest test represents its group.
    pub size: usize,
}

impl Counts {
    /// `report` is the JSON of `fuzz`.
    pub fn from_report(test_count: u64, report: &Value) -> Counts {
        let get_count = |key: &str| report["summary"][key].as_u64().unwrap_or_default();
        Counts {
            tests: test_count,
            methods: get_count("methods"),
            compared_methods: get_count("compared"),
            compared_executions: get_count("compared_executions"),
            blocks: get_count("blocks"),
            covered_blocks: get_count("covered_blocks"),
        }
    }

    fn add_counts(&mut self, other: Counts) {
        self.tests += other.tests;
        self.methods += other.methods;
        self.compared_methods += other.compared_methods;
        self.compared_executions += other.compared_executions;
        self.blocks += other.blocks;
        self.covered_blocks += other.covered_blocks;
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Counts { tests, methods, compared_methods, compared_executions, .. } = self;
        write!(
            f,
            "{tests} tests, {compared_methods} of {methods} compiled methods compared in \
             {compared_executions} executions, {}% of blocks covered",
            100 * self.covered_blocks / self.blocks.max(1)
        )
    }
}

fn get_result_path(settings: &Settings, index: u64) -> PathBuf {
    settings.output.join(format!("results/{index}.json"))
}

pub fn has_result(settings: &Settings, index: u64) -> bool {
    get_result_path(settings, index).exists()
}

/// The rename makes the write atomic, so an interrupted batch is run again.
pub fn write_result(settings: &Settings, index: u64, result: &BatchResult) -> Result<()> {
    let path = get_result_path(settings, index);
    let temporary_path = path.with_extension("partial");
    fs::write(&temporary_path, serde_json::to_string_pretty(result)?)?;
    Ok(fs::rename(temporary_path, path)?)
}

/// Prints the groups of all results in the output directory, whichever shard wrote them.
pub fn print_summary(settings: &Settings) -> Result<ExitCode> {
    let (mut totals, mut groups) = (Counts::default(), BTreeMap::<_, Vec<_>>::new());
    for entry in fs::read_dir(settings.output.join("results"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let result: BatchResult = serde_json::from_slice(&fs::read(path)?)?;
            totals.add_counts(result.counts);
            for Finding { kind, cause, is_confirmed, directory, size } in result.findings {
                groups.entry((!is_confirmed, kind, cause)).or_default().push((size, directory));
            }
        }
    }
    for ((is_unconfirmed, kind, cause), members) in &groups {
        let (_, directory) = members.iter().min().expect("a group has a member");
        let state = if *is_unconfirmed { "unconfirmed" } else { "confirmed" };
        let path = settings.output.join(directory);
        println!("{:>4} {state} {kind} ({cause}): {}", members.len(), path.display());
    }
    println!("{totals}; {} groups of findings", groups.len());
    Ok(ExitCode::from(match groups.len() {
        0 if totals.compared_methods == 0 => 3,
        0 => 0,
        _ => 1,
    }))
}
