//! Generates, compiles, captures and checks the tests that share one set of JVM options.

use super::flags::choose_flags;
use super::generator::Test;
use super::settings::{Result, Settings, run_command};
use super::summary::{BatchResult, Counts, Finding};
use super::triage::{SUPPORT_SOURCES, Triage, describe_failure};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The wall time after which the warm-up of a batch counts as an endless loop, in seconds.
const WARMUP_TIMEOUT: &str = "300";
/// The CPU time for a method whose executions are slow, in seconds for each 1,000 of them.
const SECONDS_PER_1000_EXECUTIONS: f64 = 0.25;

pub fn run_batch(settings: &Settings, index: u64) -> Result<BatchResult> {
    let first_test = settings.get_first_test(index);
    let tests: Vec<_> =
        (first_test..first_test + settings.batch_size).map(Test::generate).collect();
    let directory = settings.output.join(format!("batches/{index}"));
    // An interrupted run may have left it.
    if directory.exists() {
        fs::remove_dir_all(&directory)?;
    }
    compile_tests(settings, &tests, &directory)?;
    let flags = choose_flags(first_test);
    let triage = Triage { settings, tests: &tests, flags: &flags, directory: &directory };
    let mut findings = capture_tests(&triage)?;

    let snapshots = directory.join("snapshots");
    let verified = run_check(Command::new(&settings.reheat).arg("verify").arg(&snapshots))?;
    let time = SECONDS_PER_1000_EXECUTIONS * settings.executions as f64 / 1000.0;
    let mut fuzz = Command::new(&settings.reheat);
    fuzz.arg("fuzz").arg(&snapshots).arg("--reproducers").arg(directory.join("reproducers"));
    fuzz.args([format!("--executions={}", settings.executions), format!("--time={time}")]);
    let fuzzed = run_check(fuzz.arg(format!("--seed={first_test}")))?;
    fs::write(directory.join("fuzz.json"), format!("{fuzzed:#}"))?;
    findings.extend(triage.examine_findings(&verified, &fuzzed)?);

    if findings.is_empty() && !settings.keep {
        fs::remove_dir_all(&directory)?;
    }
    Ok(BatchResult { counts: Counts::from_report(settings.batch_size, &fuzzed), flags, findings })
}

fn compile_tests(settings: &Settings, tests: &[Test], directory: &Path) -> Result<()> {
    fs::create_dir_all(directory.join("snapshots"))?;
    let test_source: String = tests.iter().map(|test| test.source.as_str()).collect();
    let mut paths: Vec<PathBuf> = Vec::new();
    for (name, source) in [&SUPPORT_SOURCES[..], &[("Tests.java", &test_source)]].concat() {
        fs::write(paths.push_mut(directory.join(name)), source)?;
    }
    settings.compile_sources(&paths, &directory.join("classes"))
}

/// Warms up every test. A test that ends its JVM is a finding, and a new JVM runs the rest.
fn capture_tests(triage: &Triage) -> Result<Vec<Finding>> {
    let Triage { settings, tests, directory, .. } = *triage;
    let (mut remaining_tests, mut findings) = (tests, Vec::new());
    while let Some(first_test) = remaining_tests.first() {
        let mut capture = Command::new(&settings.reheat);
        capture.args(["capture", "--heap", "--method", "T*::test", "-o"]);
        capture.arg(directory.join(format!("snapshots/{}.reheat", first_test.name))).arg("--");
        capture.arg("timeout").args(triage.list_jvm_arguments(WARMUP_TIMEOUT)).arg("WarmUp");
        capture.args(remaining_tests.iter().map(|test| &test.name));
        let output = capture.output().map_err(|error| format!("cannot run reheat: {error}"))?;
        if output.status.success() {
            break;
        }
        let stdout = String::from_utf8_lossy(&output.stdout);
        let has_started = |test: &Test| stdout.lines().any(|line| line == test.name);
        let Some((index, (kind, cause))) =
            remaining_tests.iter().rposition(has_started).zip(describe_failure(&output))
        else {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(format!("capture failed with {}:\n{stderr}", output.status).into());
        };
        findings.push(triage.examine_failure(&remaining_tests[index], kind, cause)?);
        remaining_tests = &remaining_tests[index + 1..];
    }
    Ok(findings)
}

/// Returns the JSON report of `verify` or `fuzz`.
fn run_check(command: &mut Command) -> Result<Value> {
    let output = run_command(command.args(["--format", "json"]), &[0, 1, 3])?;
    Ok(serde_json::from_slice(&output.stdout)?)
}
