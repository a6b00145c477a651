//! What `bench` times, and what it says that it leaves out. No test here depends on a time.

use crate::common::{Output, reheat, root};
use serde_json::{Value, json};
use std::process::Command;
use std::sync::LazyLock;
use tempfile::TempDir;

/// Holds `code.reheat`, a snapshot of `harness/kernels/Repeated.java`.
static RECORDING: LazyLock<TempDir> = LazyLock::new(|| {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (path, source) = (directory.path().display(), root().join("harness/kernels/Repeated.java"));
    Output::of(Command::new("javac").arg("-d").arg(directory.path()).arg(source)).exits(0);
    let java = "java -Xbatch -XX:+UseG1GC -XX:-TieredCompilation -XX:-UseOnStackReplacement \
        -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Repeated::*";
    reheat(
        format!("capture --heap -o {path}/code.reheat -- {java} -cp {path} Repeated")
            .split_whitespace(),
    )
    .exits(0);
    directory
});

fn run_command(command: &str, call: &str) -> Value {
    let path = RECORDING.path().display();
    let line = format!("{command} {path}/code.reheat --format json --method Repeated::{call}");
    reheat(line.split_whitespace()).exits(0).json()
}

fn run_bench(call: &str) -> Value {
    run_command("bench --time 0.01", call)
}

fn list_excluded(report: &Value) -> Vec<(&str, f64)> {
    let excluded = report["time"]["excluded"].as_array().unwrap().iter();
    excluded
        .map(|it| (it["name"].as_str().unwrap(), it["count_per_call"].as_f64().unwrap()))
        .collect()
}

#[test]
fn the_jvms_own_stubs_are_timed_without_an_exit() {
    let values: Value = (0..40).collect();
    let calls = [
        (format!("copyRange --arg {values}"), (1..39).collect()),
        ("growList --arg 30".into(), json!(30)),
    ];
    for (call, expected) in calls {
        for (option, engine) in [("", "native"), ("--engine unicorn", "unicorn")] {
            let report = run_bench(&format!("{call} {option}"));
            assert_eq!((&report["value"], &report["engine"]), (&expected, &json!(engine)));
            assert_ne!(report["runtime_calls"], 0, "{call} copies an array with a stub");
            assert_eq!(list_excluded(&report), [], "{call} on {engine}");
        }
    }
}

#[test]
fn a_routine_that_the_snapshot_lacks_is_excluded() {
    assert_eq!(list_excluded(&run_bench("createGrid --arg 3")), [("multianewarray2", 1.0)]);
}

#[test]
fn the_steady_state_keeps_what_the_first_call_cached() {
    let [steady, cold] =
        ["", "--cold"].map(|option| run_bench(&format!("sumCached --arg [0] --arg 500 {option}")));
    assert_eq!(steady["instructions"], cold["instructions"]);
    let cached = run_bench("sumCached --arg [1] --arg 500");
    let expected = format!("A timed call executes {} instructions", cached["instructions"]);
    assert!(steady["time"]["notes"][0].as_str().unwrap().contains(&expected), "{steady}");
    assert_eq!([&steady["time"]["cold"], &cold["time"]["cold"]], [false, true]);
    assert_eq!([&cached["time"]["notes"], &cold["time"]["notes"]], [&json!([]); 2]);
}

#[test]
fn a_call_that_cannot_be_repeated_is_timed_cold() {
    for option in ["", "--no-interpret"] {
        let report = run_bench(&format!("takeNext --arg [0] --arg [7,8,9,10,11,12,13] {option}"));
        assert_eq!((&report["value"], &report["time"]["cold"]), (&json!(7), &json!(true)));
        assert_eq!(list_excluded(&report), []);
        assert!(report["time"]["notes"][0].as_str().unwrap().contains("ends differently"));
    }
}

#[test]
fn a_change_to_an_object_of_the_snapshot_is_restored() {
    // A sixth call in a row would be out of bounds.
    let report = run_bench("takeTicket");
    assert_eq!((&report["value"], &report["time"]["cold"]), (&json!(10), &json!(true)));
    assert_eq!(list_excluded(&report), []);
}

#[test]
fn the_interpreter_gives_the_result_and_is_not_timed() {
    let report = run_bench("halve --arg -5");
    assert_eq!(report["value"], 15);
    assert_eq!(list_excluded(&report), [("deoptimization", 1.0)]);
    assert_eq!(run_bench("halve --arg -5 --no-interpret")["outcome"], "deoptimized");
}

#[test]
fn only_a_long_call_moves_to_the_native_engine() {
    for (count, engine) in [(1000i64, "unicorn"), (2_000_000, "native")] {
        let call = format!("sumSquares --arg {count}");
        let expected = json!((0..count).map(|index| index * index).sum::<i64>());
        let [replayed, counted] =
            ["replay", "bench --no-time"].map(|command| run_command(command, &call));
        for report in [&replayed, &counted] {
            assert_eq!((&report["value"], &report["engine"]), (&expected, &json!(engine)));
        }
        let mut emulated = run_command("bench --no-time --engine unicorn", &call);
        emulated["engine"] = json!(engine);
        assert_eq!(counted, emulated);
    }
}
