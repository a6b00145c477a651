//! The output formats, baselines, shards and reproducers of `reheat fuzz`.

#[path = "../campaign/mod.rs"]
mod campaign;
#[path = "../../common/mod.rs"]
mod common;

use common::{Output, expand_page, get_jdk_home, reheat, root};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, sync::LazyLock};

const FAULTY_JDK: &str = "25.0.2";
const FIXED_JDK: &str = "26";
const JVM_FLAGS: [&str; 4] = [
    "-Xbatch",
    "-XX:-TieredCompilation",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Masks::*",
];

/// The classes of `Masks.java`, and the snapshot `masks.reheat` of the faulty JDK.
static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fuzz-reports");
    compile_sources(&directory, &[root().join("tests/fuzz/reports/Masks.java")]);
    let mut capture = common::command();
    capture.args(["capture", "--heap", "--method", "Masks::*", "-o"]);
    capture.arg(directory.join("masks.reheat")).arg("--");
    capture.arg(get_jdk_home(FAULTY_JDK).join("bin/java")).args(JVM_FLAGS);
    Output::of(capture.args(["-XX:-UseOnStackReplacement", "-cp"]).arg(&directory).arg("Masks"))
        .exits(0);
    directory
});

fn compile_sources(output_directory: &Path, sources: &[PathBuf]) {
    let mut javac = Command::new(get_jdk_home(FAULTY_JDK).join("bin/javac"));
    Output::of(javac.arg("-d").arg(output_directory).args(sources)).exits(0);
}

fn get_snapshot() -> String {
    DIRECTORY.join("masks.reheat").display().to_string()
}

fn run_fuzz(options: &[&str]) -> Output {
    reheat([&["fuzz", &get_snapshot(), "--executions", "300"], options].concat())
}

fn list_values<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[key]).collect()
}

#[test]
fn invalid_limits_are_usage_errors() {
    for limit in ["--time=0", "--time=-1", "--time=NaN", "--time=1e300", "--executions=0"] {
        reheat(["fuzz", "corpus/stock/ledger-17.txt", limit]).exits(2);
    }
}

#[test]
fn log_without_bytecode_is_incomplete() {
    let report = reheat(["fuzz", "corpus/stock/ledger-17.txt", "--format=json"]).exits(3).json();
    assert_eq!(report["summary"]["compared"], 0);
    assert_eq!(report["summary"]["unchecked"], report["summary"]["methods"]);
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn json_has_the_input_and_both_results() {
    let report = run_fuzz(&["--format=json", "--method=Masks::compress"]).exits(1).json();
    assert_eq!(report["summary"]["compared"], 1);
    let finding = &report["findings"][0];
    assert_eq!(finding["kind"], "wrong-result");
    // Only the sign bit is set, so it moves to the index of the number of lower mask bits.
    let mask = finding["args"][0].as_i64().unwrap() as i32;
    let expected = if mask < 0 { 1i32 << (mask.count_ones() - 1) } else { 0 };
    assert_eq!(finding["expected"], expected);
    assert_ne!(finding["actual"], expected);
    assert_eq!(list_values(&report["coverage"], "method"), [&json!("Masks::compress")]);
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn every_format_has_the_findings_and_the_coverage() {
    let directory = tempfile::tempdir().unwrap();
    let page_path = directory.path().join("report.html");
    let text = run_fuzz(&["--source=tests/fuzz/reports", "--html", page_path.to_str().unwrap()]);
    let text = text.exits(1).stdout;
    assert!(text.contains("failed: 2 findings in 3 methods; "), "{text}");
    assert!(text.contains("| output[0] = Integer.compress("), "{text}");
    let page = expand_page(fs::read_to_string(page_path).unwrap());
    assert!(page.contains("wrong-result") && page.contains("--heat:"));
    let junit = run_fuzz(&["--format=junit"]).exits(1).stdout;
    assert_eq!(junit.matches("<failure").count(), 2);
    assert_eq!(junit.matches(" covered (").count(), 3);
    let sarif = run_fuzz(&["--format=sarif"]).exits(1).json();
    assert_eq!(list_values(&sarif["runs"][0]["results"], "ruleId"), [&json!("wrong-result"); 2]);
    assert_eq!(sarif["runs"][0]["properties"]["compared"], 3);
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn shards_and_library_agree_with_one_run() {
    let report = run_fuzz(&["--format=json"]).exits(1).json();
    let mut options = reheat::FuzzFilesOptions::default();
    options.max_executions = Some(300);
    assert_eq!(reheat::fuzz_files(&[get_snapshot()], &options).unwrap().to_json(), report);
    let run_shard =
        |shard| run_fuzz(&["--format=json", "--shard", shard]).json()["coverage"][0].take();
    assert_eq!(json!(["1/3", "2/3", "3/3"].map(run_shard)), report["coverage"]);
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn baseline_accepts_the_findings_of_another_seed() {
    let directory = tempfile::tempdir().unwrap();
    let baseline = directory.path().join("known.json").display().to_string();
    run_fuzz(&["--save-baseline", &baseline]).exits(0);
    let report = run_fuzz(&["--baseline", &baseline, "--seed=9", "--format=json"]).exits(0).json();
    assert_eq!(report["summary"]["accepted"], 2);
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn reproducers_fail_only_on_the_faulty_jdk() {
    let directory = tempfile::tempdir().unwrap();
    let options = ["--format=json", "--reproducers", directory.path().to_str().unwrap()];
    let findings = run_fuzz(&options).exits(1).json()["findings"].take();
    for scenario in list_values(&findings, "scenario_file") {
        reheat(["replay", &get_snapshot(), "--scenario", scenario.as_str().unwrap()]).exits(1);
    }
    let sources = list_values(&findings, "reproducer_file").into_iter();
    let sources: Vec<PathBuf> = sources.map(|path| path.as_str().unwrap().into()).collect();
    assert_eq!(sources.len(), 2);
    compile_sources(directory.path(), &sources);
    let class_path = std::env::join_paths([&DIRECTORY, directory.path()]).unwrap();
    let runs = [(FAULTY_JDK, None, 1), (FAULTY_JDK, Some("Masks"), 1), (FIXED_JDK, None, 0)];
    for (source, (jdk, main_class, exit_code)) in
        sources.iter().flat_map(|it| runs.map(|run| (it, run)))
    {
        let mut java = Command::new(get_jdk_home(jdk).join("bin/java"));
        java.args(JVM_FLAGS).arg("-cp").arg(&class_path).arg(source.file_stem().unwrap());
        let output = Output::of(java.args(main_class)).exits(exit_code);
        assert!(output.stdout.contains("the outcomes "), "{output:?}");
    }
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn reproducer_does_not_replace_another_file() {
    let directory = tempfile::tempdir().unwrap();
    let options = ["--format=json", "--reproducers", directory.path().to_str().unwrap()];
    run_fuzz(&options).exits(1);
    let path = run_fuzz(&options).exits(1).json()["findings"][0]["reproducer_file"].take();
    fs::write(path.as_str().unwrap(), "class Edited {}").unwrap();
    run_fuzz(&options).exits(2);
    assert_eq!(fs::read_to_string(path.as_str().unwrap()).unwrap(), "class Edited {}");
}
