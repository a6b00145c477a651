//! Calls and deoptimizations between compiled code and the interpreter.

use crate::common::get_jdk_home;
use crate::recordings::Recording;
use crate::{assert_contains, replay, with_scenario};
use std::path::PathBuf;
use std::sync::LazyLock;

fn capture_transfers(jdk_home: Option<PathBuf>) -> Recording {
    let options = "-XX:CompileCommand=dontinline,Transfers::opaque* -XX:CompileCommand=exclude,Transfers::uncompiled \
        -XX:CompileCommand=exclude,Transfers::callAll";
    Recording::capture(jdk_home, "Transfers", options)
}

static TRANSFERS: LazyLock<Recording> = LazyLock::new(|| capture_transfers(None));

fn check_cold_paths(recording: &Recording, variants: &[&str]) {
    for call in recording.list_calls(&["-1", "-6"]) {
        for options in variants {
            recording.assert_replays(&call, options);
        }
    }
}

#[test]
fn cold_paths_give_the_result_of_the_jvm() {
    check_cold_paths(
        &TRANSFERS,
        &["--compiler c1", "--compiler c2 --gc-stress", "--compiler c2 --engine native"],
    );
}

#[test]
#[ignore = "needs JDK 21, 25 and 27"]
fn cold_paths_give_the_result_of_each_release() {
    for release in ["21.0.10", "25.0.2", "27"] {
        check_cold_paths(
            &capture_transfers(Some(get_jdk_home(release))),
            &["--compiler c1 --gc-stress", "--compiler c2"],
        );
    }
}

#[test]
fn a_deoptimization_is_listed_or_ends_the_call() {
    let (snapshot, options) = (TRANSFERS.get_snapshot(), "--method Transfers::nestFrames --arg -1");
    let report = replay(&snapshot, &format!("{options} --format json")).exits(0).json();
    let [deoptimization] = &report["deoptimizations"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    assert_eq!(deoptimization["reason"], "unstable_if");
    assert_eq!(deoptimization["at"]["scope"][0]["method"], "Transfers::inlinedStep");
    assert_contains(
        &replay(&snapshot, options).stdout,
        "  deoptimized: unstable_if at Transfers::inlinedStep@",
    );
    let ended = replay(&snapshot, &format!("{options} --no-interpret")).exits(0).stdout;
    assert!(ended.starts_with("deoptimized: unstable_if"), "{ended}");
}

#[test]
fn a_case_that_expects_a_deoptimization_ends_there() {
    let scenario =
        "method = 'Transfers::nestFrames'\n[[case]]\nargs = [-1]\nexpect.outcome = 'deoptimized'";
    let report = with_scenario(scenario, |options| replay(&TRANSFERS.get_snapshot(), options));
    assert_eq!(report.exits(0).json()["outcome"], "deoptimized");
}

#[test]
fn a_stub_replaces_a_call_by_the_interpreter() {
    // `bounce(5)` is `uncompiled(5) * 3 + 5`, and `uncompiled(5)` is `2 + bounce(4)`.
    let scenario = "method = 'Transfers::bounce'\n[[stub]]\ncall = 'Transfers::bounce'\nreturns = 10\n[[case]]\nargs = [5]";
    let report = with_scenario(scenario, |options| replay(&TRANSFERS.get_snapshot(), options));
    assert_eq!(report.exits(0).json()["value"], 41);
}

#[test]
fn no_interpret_stops_at_an_uncompiled_callee() {
    let output =
        replay(&TRANSFERS.get_snapshot(), "--method Transfers::bounce --arg 1 --no-interpret");
    assert_contains(
        &output.exits(3).stdout,
        "needs the target of the call to Transfers::uncompiled",
    );
}

#[test]
#[ignore = "needs JDK 25"]
fn the_thread_clocks_library_routines_and_vector_boxes_are_supported() {
    let recording = Recording::capture(
        Some(get_jdk_home("25.0.2")),
        "Routines",
        "--add-modules=jdk.incubator.vector -XX:-TieredCompilation -XX:CompileThreshold=2000",
    );
    for call in recording.list_calls(&["cold"]) {
        let report = recording.assert_replays(&call, "--compiler c2");
        let reads_clock = report["inputs"].to_string().contains("System::nanoTime");
        assert_eq!(reads_clock, call.method.ends_with("readClock"), "{report}");
    }
}

fn check_interning(jdk_home: Option<PathBuf>, options: &str) {
    let recording = Recording::capture(jdk_home, "Interning", options);
    for call in recording.list_calls(&["-1"]) {
        recording.assert_replays(&call, "--compiler c2");
    }
}

#[test]
fn a_cold_literal_is_the_string_that_the_jvm_interned() {
    check_interning(None, "");
}

#[test]
#[ignore = "needs JDK 21, 25, 27 and 28"]
fn the_string_table_of_each_release_is_read() {
    for (release, collector) in [("21.0.10", "G1"), ("25.0.2", "Z"), ("27", "Serial"), ("28", "G1")]
    {
        check_interning(Some(get_jdk_home(release)), &format!("-XX:+Use{collector}GC"));
    }
}

#[test]
fn an_interned_string_that_the_snapshot_omits_stops_a_comparison() {
    let limits = ["--heap-depth", "1", "--heap-object-size", "24"];
    let recording = Recording::capture_with(None, "Interning", "", &limits);
    let options = "--method Interning::compareInterned --compiler c2 --arg -1";
    let output = replay(&recording.get_snapshot(), options).exits(3);
    assert_contains(&output.stdout, "is the literal \"interned at run time\"");
}
