//! Methods that the JVM discards while the command runs.

use crate::common::{self, Output};
use crate::processes::{RunningProgram, build_shell_command};
use crate::{
    Scratch, build_command, get_default_jvm, iter_methods, list_constants, list_jdk_launchers,
};
use reheat::internals::arch::decode_instruction;
use reheat::internals::model::*;
use reheat::internals::read::Dump;
use std::collections::BTreeSet;
use std::io::Read;
use std::process::{Command, Stdio};

/// The id and name of each Java method that `-XX:+PrintCompilation` reports as installed.
fn parse_compilations(output: &str) -> BTreeSet<(u32, String)> {
    let parse_line = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let name = words.iter().find(|word| word.contains("::"))?;
        let is_native = words.contains(&"n") || line.contains("(native)");
        (!is_native).then_some((words[1].parse().ok()?, (*name).to_owned()))
    };
    let skipped = output.lines().filter(|line| line.contains("COMPILE SKIPPED"));
    let skipped: BTreeSet<_> = skipped.filter_map(parse_line).collect();
    output.lines().filter_map(parse_line).filter(|row| !skipped.contains(row)).collect()
}

/// The command that runs `Unloading`, with each method of the plugin compiled on its own.
fn build_unloading_command(jvm: &[String]) -> Vec<String> {
    let flags = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Unloading$Plugin::*"];
    build_command(&[jvm, &flags.map(String::from)].concat(), "Unloading")
}

fn assert_has_every_method(jvm: &[String]) -> Scratch {
    let (scratch, mut jvm) = (Scratch::new(), jvm.to_vec());
    jvm.extend(["-Xmx64m", "-XX:+PrintCompilation"].map(String::from));
    let output = scratch.capture_command(&[], &build_unloading_command(&jvm)).exits(0);
    assert!(output.stderr.contains("as it discarded them"), "{jvm:?}: {}", output.stderr);
    let (dump, printed) = (scratch.open_snapshot(), parse_compilations(&output.stdout));
    // A later class of one name has its address as a suffix.
    let strip_suffix = |name: &str| {
        let (class, method) = name.split_once("::").unwrap();
        format!("{}::{method}", class.split('/').next().unwrap())
    };
    let java_methods = dump.headers().iter().filter(|header| header.compiler != Compiler::Native);
    let mut captured: Vec<_> = java_methods.map(|it| (it.id, strip_suffix(&it.name))).collect();
    captured.sort();
    let expected: Vec<_> = printed.iter().map(|(id, name)| (*id, strip_suffix(name))).collect();
    assert_eq!(captured, expected, "{jvm:?}");
    assert_eq!(dump.runs()[0].discarded_methods, Some(0), "{jvm:?}");
    assert!(iter_methods(&dump).all(|method| method.unusable_reason.is_none()), "{jvm:?}");
    assert_constants_are_consistent(&dump);
    assert_colors_are_current(&dump);
    common::reheat(["verify".as_ref(), "--no-run".as_ref(), scratch.get_path("out").as_os_str()])
        .exits(0);
    scratch
}

/// Under generational ZGC, every load barrier removes the color that the snapshot's fields have.
fn assert_colors_are_current(dump: &Dump) {
    let expected = dump.runs()[0].facts.constants.get("ZPointerLoadShift").map(|&it| it as u64);
    for method in iter_methods(dump) {
        for row in method.relocations.rows.iter().filter(|it| it.kind == RelocationKind::Barrier(0))
        {
            let shift = decode_instruction(&method.code, row.pc).get_immediate();
            assert_eq!(shift.map(|it| it.value), expected, "{}", method.header.name);
        }
    }
}

/// Every version of a method names the same objects, and nothing is read through a stale address.
fn assert_constants_are_consistent(dump: &Dump) {
    let run = &dump.runs()[0];
    let versions = iter_methods(dump).filter(|method| method.header.name == "Unloading::choose");
    let addresses = versions.map(|method| {
        let constants = list_constants(&method).into_iter();
        let chosen = constants.filter(|it| it.class != JavaType::object("java.lang.Class"));
        chosen.map(|constant| constant.address).collect::<BTreeSet<_>>()
    });
    let addresses: Vec<_> = addresses.collect();
    assert!(addresses.len() > 1 && addresses[0].len() == 3, "{addresses:?}");
    assert!(addresses.iter().all(|other| *other == addresses[0]), "{addresses:?}");

    let plugins = run.classes.iter().filter(|row| row.0.starts_with("Unloading$Plugin"));
    assert!(plugins.filter(|row| row.1.loaded.is_none()).count() >= 3);
    let readers = iter_methods(dump).filter(|it| it.header.name == "Unloading$Plugin::readTable");
    let constants: Vec<_> = readers.flat_map(|method| list_constants(&method)).collect();
    assert!(!constants.is_empty());
    assert!(constants.iter().all(|constant| run.find_segment(constant.address).is_none()));
}

#[test]
fn a_snapshot_has_the_methods_of_unloaded_classes() {
    let scratch = assert_has_every_method(&get_default_jvm());
    let replay = |name: &str| {
        let mut command = common::command();
        command.arg("replay").arg(scratch.get_path("out")).args(["--arg", "5", "--format", "json"]);
        Output::of(command.args(["--method", &format!("Unloading$Plugin::{name}")]))
    };
    assert_eq!(replay("scale").exits(0).json()["value"], 21);
    assert_eq!(replay("readTable").exits(3).json()["outcome"], "stopped");
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn a_snapshot_has_every_installed_method_under_each_collector() {
    for java in list_jdk_launchers() {
        for collector in ["Z", "G1", "Serial", "Parallel", "Shenandoah"] {
            let jvm = [java.clone(), format!("-XX:+Use{collector}GC")];
            if crate::can_start(&jvm) {
                assert_has_every_method(&jvm);
            }
        }
    }
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn a_real_bug_in_an_unloaded_class_is_found() {
    let (scratch, home) = (Scratch::new(), common::get_jdk_home("17.0.3"));
    let mut javac = Command::new(home.join("bin/javac"));
    javac.args(["--add-modules", "jdk.incubator.vector", "-d"]).arg(scratch.get_path("c"));
    Output::of(javac.arg(common::root().join("harness/programs/RawOop.java"))).exits(0);
    let flags = "--add-modules jdk.incubator.vector -XX:-TieredCompilation \
        -XX:CompileCommand=dontinline,RawOop::pause";
    let java = home.join("bin/java").to_str().unwrap().to_owned();
    let jvm: Vec<_> = [java].into_iter().chain(flags.split(' ').map(String::from)).collect();
    let mut command = build_command(&jvm, "Isolated");
    command.push("unload".into());
    scratch.capture_command(&[], &command).exits(0);
    assert_eq!(scratch.open_snapshot().runs()[0].classes["RawOop"].loaded, None);
    let mut verify = common::command();
    verify.arg("verify").arg(scratch.get_path("out")).args(["--format", "json"]);
    let report = Output::of(&mut verify).exits(1).json();
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["kind"] == "missing-oop"), "{report}");
    assert_eq!(findings.iter().filter(|finding| finding["method"] == "RawOop::make").count(), 2);
}

fn build_waiting_command() -> Vec<String> {
    [build_unloading_command(&get_default_jvm()), vec!["wait".into()]].concat()
}

/// Ends the input of `Unloading`, which then unloads more classes and must survive that.
fn assert_runs_to_completion(mut running: RunningProgram, input: Option<std::process::ChildStdin>) {
    drop(input);
    let mut rest = String::new();
    running.output.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "done\n");
}

#[test]
fn attaching_counts_the_discarded_methods() {
    let (scratch, words) = (Scratch::new(), build_waiting_command());
    let running = RunningProgram::start(Command::new(&words[0]).args(&words[1..]));
    Output::of(scratch.build_capture_command().args(["--pid", &running.child.id().to_string()]))
        .exits(0);
    // Two plugins are unloaded, each with four methods.
    assert!(scratch.open_snapshot().runs()[0].discarded_methods >= Some(8));
}

#[test]
fn no_breakpoint_remains_when_capture_is_killed() {
    let scratch = Scratch::new();
    let mut running = RunningProgram::start(
        scratch.build_capture_command().arg("--").args(build_waiting_command()),
    );
    let input = running.child.stdin.take();
    running.child.kill().unwrap();
    running.child.wait().unwrap();
    assert_runs_to_completion(running, input);
}

#[test]
fn no_breakpoint_remains_in_a_jvm_that_outlives_the_command() {
    let scratch = Scratch::new();
    let mut capture = scratch.build_capture_command();
    capture
        .arg("--")
        .args(build_shell_command(crate::processes::DAEMON_SCRIPT, &build_waiting_command()));
    let mut running = RunningProgram::start(capture.stderr(Stdio::null()));
    let input = running.child.stdin.take();
    assert!(running.child.wait().unwrap().success());
    assert_eq!(scratch.open_snapshot().runs()[0].discarded_methods, Some(0));
    assert_runs_to_completion(running, input);
}
