//! Recorded calls replay to the results that the same JVM printed.

use crate::common::{self, Output};
use crate::format::write_snapshot;
use crate::{Scratch, build_command, configure_jvms, get_launcher, iter_methods};
use reheat::internals::model::*;
use reheat::internals::read::snapshot::{pack_value, unpack_value};
use reheat::{CallVerdict, ReplayOptions, Selection};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock};

const SELECTION: [&str; 2] = ["--method", "Recorded::test*"];
/// Each selected method is compiled at its first call, whatever its profile.
const COMPILER_FLAGS: &str = "-Xcomp -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,Recorded::test* \
    -XX:CompileCommand=dontinline,Recorded::test* -Xmn4m";
const EXACT_METHODS: &str =
    "Concat ManyArguments Static Mutation Throw Recursion Thread OldHash Collection";

/// A snapshot of the group `exact` on the default JVM, and what that printed.
static EXACT: LazyLock<(Vec<u8>, String)> = LazyLock::new(|| {
    let scratch = Scratch::new();
    let output = record_calls(&scratch, &build_jvm("java"), "exact", &["--calls", "2"]);
    (std::fs::read(scratch.get_path("out")).unwrap(), output.stdout)
});

fn build_jvm(java: &str) -> Vec<String> {
    vec![java.to_owned(), "-XX:-TieredCompilation".to_owned()]
}

fn build_group_command(jvm: &[String], group: &str) -> Vec<String> {
    let jvm: Vec<_> =
        jvm.iter().cloned().chain(COMPILER_FLAGS.split(' ').map(String::from)).collect();
    [build_command(&jvm, "Recorded"), vec![group.into()]].concat()
}

fn record_calls(scratch: &Scratch, jvm: &[String], group: &str, options: &[&str]) -> Output {
    scratch
        .capture_command(&[options, &SELECTION].concat(), &build_group_command(jvm, group))
        .exits(0)
}

fn copy_exact_snapshot() -> Scratch {
    let scratch = Scratch::new();
    std::fs::write(scratch.get_path("out"), &EXACT.0).unwrap();
    scratch
}

fn run_replay(scratch: &Scratch, options: &[&str]) -> Output {
    Output::of(
        common::command().current_dir(scratch.get_path("")).args(["replay", "out"]).args(options),
    )
}

fn replay_as_json(scratch: &Scratch) -> Output {
    run_replay(scratch, &["--recorded", "--format", "json"])
}

/// The calls in `report` of `Recorded::test{name}`. There is at least one.
fn list_calls<'a>(report: &'a Value, name: &str) -> Vec<&'a Value> {
    let calls = report["calls"].as_array().unwrap().iter();
    let calls: Vec<_> =
        calls.filter(|call| call["method"] == format!("Recorded::test{name}")).collect();
    assert!(!calls.is_empty(), "no call of test{name} in {report:#}");
    calls
}

/// `printed` is the output of the group `exact`.
fn check_exact_calls(scratch: &Scratch, printed: &str) {
    let report = replay_as_json(scratch).exits(0).json();
    assert_eq!(report["summary"]["matched"], report["summary"]["calls"]);
    EXACT_METHODS.split(' ').for_each(|name| drop(list_calls(&report, name)));
    let is_printed = |text: &str| printed.lines().any(|line| line == text);
    for call in list_calls(&report, "Concat") {
        assert_eq!(call["value"], format!("x{}", call["args"][1]));
    }
    for call in list_calls(&report, "Mutation") {
        let value = call["args"][0]["value"].as_i64().unwrap() + 1;
        assert_eq!([&call["value"]["value"], &call["args_after"][0]["value"]], [value, value]);
    }
    for call in ["ManyArguments", "Static"].into_iter().flat_map(|name| list_calls(&report, name)) {
        assert!(is_printed(&call["value"].to_string()), "{call}");
    }
    assert!(is_printed(list_calls(&report, "Thread")[0]["value"].as_str().unwrap()));
    assert_eq!(list_calls(&report, "Throw")[0]["exception"], "java.lang.IllegalStateException");
}

fn check_deoptimized_calls(jvm: &[String]) {
    let scratch = Scratch::new();
    let printed = record_calls(&scratch, jvm, "deoptimized", &["--calls", "1"]).stdout;
    assert_eq!(printed, "67\nRecorded$UnloadedException\n4\n");
    let dump = scratch.open_snapshot();
    let get_end = |name: &str| {
        let is_named = |id| dump.headers().iter().any(|it| it.id == id && it.bare_name() == name);
        let mut calls = dump.runs()[0].call_recording.as_ref().unwrap().calls.iter();
        let call = calls.find(|call| is_named(call.method_id)).expect(name);
        unpack_value::<RecordedResult>(&call.result).unwrap().end
    };
    assert_eq!(get_end("testDeoptimizedReturn"), CallEnd::Returned(67));
    assert_eq!(
        get_end("testDeoptimizedThrow"),
        CallEnd::Threw(JavaType::object("Recorded$UnloadedException"))
    );
    assert!(
        matches!(get_end("testInvalidatedCaller"), CallEnd::Returned(bits) if bits as i32 == 4)
    );
    let report = replay_as_json(&scratch).json();
    assert_eq!(report["summary"]["differed"], 0);
    let call = list_calls(&report, "DeoptimizedReturn")[0];
    assert_eq!(
        (&call["verdict"], &call["deoptimizations"][0]["count"]),
        (&json!("matched"), &json!(1))
    );
}

#[test]
fn recorded_calls_match_the_jvm() {
    check_exact_calls(&copy_exact_snapshot(), &EXACT.1);
}

#[test]
fn recording_does_not_change_the_output() {
    let command = build_group_command(&build_jvm("java"), "exact");
    assert_eq!(Output::of(Command::new(&command[0]).args(&command[1..])).exits(0).stdout, EXACT.1);
}

#[test]
fn calls_are_followed_through_deoptimization() {
    check_deoptimized_calls(&build_jvm("java"));
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn calls_are_recorded_on_each_jdk() {
    for (version, flags) in [
        ("21.0.10", "-XX:+UseParallelGC -XX:-UseCompressedOops -XX:TieredStopAtLevel=3"),
        ("25.0.2", "-XX:+UseG1GC -XX:+UseCompactObjectHeaders -XX:-TieredCompilation"),
        ("26", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"),
        ("27", "-XX:-TieredCompilation"),
        ("28", "-XX:-TieredCompilation"),
    ] {
        let jvm: Vec<_> =
            [get_launcher(version)].into_iter().chain(flags.split(' ').map(String::from)).collect();
        let scratch = Scratch::new();
        check_exact_calls(
            &scratch,
            &record_calls(&scratch, &jvm, "exact", &["--calls", "1"]).stdout,
        );
    }
    check_deoptimized_calls(&build_jvm(&get_launcher("27")));
}

#[test]
fn races_limits_and_the_environment_are_stops() {
    let scratch = Scratch::new();
    record_calls(
        &scratch,
        &build_jvm("java"),
        "uncertain",
        &["--calls", "1", "--heap-object-size", "100000"],
    );
    let report = replay_as_json(&scratch).exits(3).json();
    for (name, expected) in
        [("NewHash", "identity hashes"), ("Clock", "nanoTime"), ("LargeArray", "needs")]
    {
        let call = list_calls(&report, name)[0];
        assert!(call["reason"].as_str().is_some_and(|reason| reason.contains(expected)), "{call}");
    }
    // The recorded header may show the lock.
    assert_ne!(list_calls(&report, "CallerLock")[0]["verdict"], "differed");
    // The other thread may get no processor during the call.
    let call = list_calls(&report, "Race")[0];
    assert!(
        call["verdict"] == "matched" || call["reason"] == "another thread ran during the call",
        "{call}"
    );
}

/// A copy of the snapshot of the group `exact`, with the changes of `edit`.
fn edit_recording(edit: impl FnOnce(&mut CallRecording)) -> Scratch {
    let scratch = copy_exact_snapshot();
    let dump = scratch.open_snapshot();
    let (mut process, methods) = (dump.runs()[0].clone(), Vec::from_iter(iter_methods(&dump)));
    drop(dump);
    edit(Arc::make_mut(process.call_recording.as_mut().unwrap()));
    std::fs::write(scratch.get_path("out"), write_snapshot(process, &methods)).unwrap();
    scratch
}

#[test]
fn another_value_exception_or_side_effect_is_a_difference() {
    let scratch = edit_recording(|recording| {
        for call in &mut recording.calls {
            let mut result: RecordedResult = unpack_value(&call.result).unwrap();
            let mut objects = result.objects.iter_mut();
            match (
                &mut result.end,
                objects.find(|it| it.class == JavaType::object("Recorded$Node")),
            ) {
                (_, Some(node)) if !result.have_objects_moved => node.contents.bytes[12] ^= 1,
                (CallEnd::Threw(class), _) => *class = JavaType::object("java.lang.Error"),
                (CallEnd::Returned(bits), _) => *bits = if *bits == 0 { 1 } else { 0 },
            }
            call.result = pack_value(&RecordedResult { uncertainty: None, ..result });
        }
    });
    let report = replay_as_json(&scratch).exits(1).json();
    for name in ["Concat", "ManyArguments", "Static", "Mutation", "Throw", "Recursion", "OldHash"] {
        assert!(
            list_calls(&report, name).iter().all(|call| call["verdict"] == "differed"),
            "{name}"
        );
    }
}

#[test]
fn damaged_recordings_get_an_error() {
    fn edit_state(recording: &mut CallRecording, edit: fn(&mut StateDelta)) {
        let mut delta = unpack_value(&recording.states[0]).unwrap();
        edit(&mut delta);
        recording.states[0] = pack_value(&delta);
    }
    let edits: [fn(&mut CallRecording); 9] = [
        |it| it.states[0].frame[100] ^= 1,
        |it| it.states[0].size = u64::MAX,
        |it| it.states.truncate(1),
        |it| it.classes.truncate(1),
        |it| it.calls[0].arguments.push(0),
        |it| it.calls[0].result.frame.truncate(5),
        |it| edit_state(it, |delta| delta.pages[0].address = u64::MAX - 4095),
        |it| edit_state(it, |delta| delta.pages[0].bytes.truncate(3)),
        |it| edit_state(it, |delta| delta.methods.clear()),
    ];
    for edit in edits {
        let output = run_replay(&edit_recording(edit), &["--recorded", "--call", "1"]).exits(2);
        assert!(output.stderr.contains("is a damaged snapshot"), "{}", output.stderr);
    }
}

#[test]
fn a_recorded_call_becomes_a_scenario() {
    let scratch = copy_exact_snapshot();
    for (name, needs_state) in
        [("Concat", false), ("Mutation", false), ("Throw", false), ("Static", true)]
    {
        let method = format!("Recorded::test{name}");
        let text = run_replay(&scratch, &["--method", &method, "--init"]).exits(0).stdout;
        assert_eq!(text.contains("recorded_call"), needs_state, "{text}");
        assert!(text.contains("expect.value") || text.contains("expect.exception"), "{text}");
        std::fs::write(scratch.get_path("call.toml"), text).unwrap();
        run_replay(&scratch, &["--scenario", "call.toml"]).exits(0);
    }
}

#[test]
fn the_library_replays_recorded_calls() {
    let dump = reheat::Dump::from_bytes("snapshot", EXACT.0.clone()).unwrap();
    let selection =
        Selection { method: Some("Recorded::testStatic".into()), ..Selection::default() };
    let mut options = ReplayOptions::default();
    options.gc_stress = true;
    let call = dump.replay_recorded(&selection, &options).unwrap().remove(0);
    assert_eq!((call.get_verdict(), &call.args[..]), (CallVerdict::Matched, &[json!("pen")][..]));
    let (method, scenario) = dump.build_recorded_scenario(call.number).unwrap();
    assert_eq!(method.replay_scenario(&scenario).unwrap()[0].value(), call.replay.value());
}

#[test]
fn an_unsupported_collector_is_an_error_that_keeps_the_snapshot() {
    let (scratch, jvms) = (Scratch::new(), configure_jvms("java", &[&["-XX:+UseZGC"], &[]]));
    let output = scratch
        .capture_command(&["--calls", "1"], &build_group_command(&jvms[0], "deoptimized"))
        .exits(2);
    assert!(output.stderr.contains("could not be recorded: it uses ZGC"), "{}", output.stderr);
    assert!(run_replay(&scratch, &["--recorded"]).exits(2).stderr.contains("has no recorded call"));
}

fn check_jvm_survives_killed_capture(java: &str) {
    let scratch = Scratch::new();
    let mut command = scratch.build_capture_command();
    command
        .args(["--calls", "9"])
        .args(SELECTION)
        .arg("--")
        .args(build_group_command(&build_jvm(java), "wait"));
    let mut capture = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (capture.stdin.take().unwrap(), BufReader::new(capture.stdout.take().unwrap()));
    let mut printed = String::new();
    output.read_line(&mut printed).unwrap();
    // The JVM now waits for input, with a breakpoint or an armed barrier for the next call.
    std::thread::sleep(std::time::Duration::from_millis(200));
    capture.kill().unwrap();
    capture.wait().unwrap();
    input.write_all(b"\n").unwrap();
    output.read_to_string(&mut printed).unwrap();
    assert!(printed.ends_with("done\n"), "{printed}");
}

#[test]
fn the_jvm_survives_a_killed_capture() {
    check_jvm_survives_killed_capture("java");
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn the_jvm_survives_a_killed_capture_with_an_armed_barrier() {
    check_jvm_survives_killed_capture(&get_launcher("25.0.2"));
}
