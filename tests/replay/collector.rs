//! The moving collector, and `--gc-stress`.

use crate::common::{Output, get_jdk_home, reheat};
use crate::recordings::{RecordedCall, Recording};
use crate::{assert_contains, replay, replay_ledger};
use std::sync::LazyLock;

const NO_INLINING: &str = "-XX:CompileCommand=dontinline,Garbage::*";

static GARBAGE: LazyLock<(Recording, Vec<RecordedCall>)> = LazyLock::new(|| {
    let recording = Recording::capture(None, "Garbage", NO_INLINING);
    let calls = recording.list_calls(&[]);
    (recording, calls)
});

/// The last of `calls` is too long for stress.
fn check_under_stress(recording: &Recording, calls: &[RecordedCall], variants: &[&str]) {
    for call in &calls[..calls.len() - 1] {
        for options in variants {
            let report = recording.assert_replays(call, &format!("--gc-stress {options}"));
            assert!(report["collections"].as_u64() > Some(10), "{report}");
        }
    }
}

#[test]
fn correct_maps_keep_the_result_under_stress() {
    let variants = ["--compiler c1", "--compiler c2", "--compiler c2 --engine native"];
    check_under_stress(&GARBAGE.0, &GARBAGE.1, &variants);
}

#[test]
#[ignore = "needs JDK 21, 27 and 28"]
fn every_object_layout_keeps_the_result_under_stress() {
    for (release, options) in [
        ("21.0.10", "-XX:-UseCompressedOops -XX:+UseParallelGC"),
        ("27", "-XX:+UseCompactObjectHeaders -XX:+UseZGC"),
        ("28", "--enable-preview -Xmx8g"),
    ] {
        let options = format!("{NO_INLINING} {options}");
        let recording = Recording::capture(Some(get_jdk_home(release)), "Garbage", &options);
        check_under_stress(
            &recording,
            &recording.list_calls(&[]),
            &["--compiler c1", "--compiler c2"],
        );
    }
}

#[test]
fn a_full_heap_is_collected() {
    let (recording, calls) = &*GARBAGE;
    for engine in ["unicorn", "native"] {
        let report = recording.assert_replays(calls.last().unwrap(), &format!("--engine {engine}"));
        assert_eq!(report["collections"], 2, "the call allocates 157 MiB");
    }
}

#[test]
fn an_entry_removed_from_a_map_is_named() {
    let recording = &GARBAGE.0;
    let printing = ["-XX:-TieredCompilation", "-XX:CompileCommand=print,Garbage::scanArray"];
    let log = Output::of(&mut recording.build_java_command(&printing)).exits(0).stdout;
    let (path, scenario) =
        (recording.get_directory().join("edited.log"), recording.get_directory().join("stub.toml"));
    std::fs::write(&scenario, "[[stub]]\ncall = 'opaque'\nreturns = 1").unwrap();
    let options = format!(
        "--method Garbage::scanArray --arg 21 --gc-stress --format json --scenario {}",
        scenario.display()
    );
    std::fs::write(&path, &log).unwrap();
    assert_eq!(replay(&path, &options).exits(0).json()["value"], 210);

    // The map at the call keeps the array in one location.
    let version = log.rfind("Compiled method (c2)").unwrap();
    let call = version + log[version..].find(";*invokestatic opaque").unwrap();
    let start = log[..call].rfind("OopMap {").unwrap() + "OopMap {".len();
    let (location, rest) = log[start..].split_once("=Oop ").unwrap();
    std::fs::write(&path, format!("{}{rest}", &log[..start])).unwrap();
    let wrong_map = &replay(&path, &options).exits(1).json()["wrong_map"];
    assert_eq!(
        (&wrong_map["kind"], &wrong_map["location"]),
        (&"missing-oop".into(), &location.into())
    );
}

#[test]
fn an_object_of_unknown_layout_is_not_moved() {
    let options = "--method Ledger::chain --arg [1,2] --gc-stress";
    assert_contains(
        &replay_ledger(options).exits(3).stdout,
        "the heap cannot be collected: the input lacks the layout of",
    );
}

#[test]
#[ignore = "needs JDK 17.0.3"]
fn raw_oop_fails_at_the_maps_that_verify_names() {
    let options = "--add-modules=jdk.incubator.vector -XX:-TieredCompilation -XX:CompileCommand=dontinline,RawOop::pause";
    let snapshot = Recording::capture(Some(get_jdk_home("17.0.3")), "RawOop", options);
    let path = snapshot.get_snapshot();
    let report =
        reheat(["verify", path.to_str().unwrap(), "--method", "RawOop::make", "--format", "json"]);
    let findings = report.exits(1).json()["findings"].take();
    for argument in [true, false] {
        let options = format!("--method RawOop::make --arg {argument} --format json");
        replay(&path, &options).exits(0);
        let wrong_map =
            &replay(&path, &format!("{options} --gc-stress")).exits(1).json()["wrong_map"];
        let is_same = |finding: &serde_json::Value| {
            ["kind", "id", "pc", "location"].iter().all(|key| finding[key] == wrong_map[key])
        };
        assert!(
            findings.as_array().unwrap().iter().any(is_same),
            "{wrong_map} is not in {findings}"
        );
    }
}
