//! The library gives the results of the command line, with typed errors.

use crate::common::{corpus, get_jdk_home};
use crate::scratch::Scratch;
use crate::{CORRECT, FAULTY, LEDGER, assert_contains, read_text, run_reheat};
use reheat::{
    BenchOptions, CaptureError, CaptureOptions, CaptureTarget, CompareOptions, Dump, EngineKind,
    Error, ListingOptions, ReplayOptions, SelectError, Selection, Status, Verdict,
    VerifyFilesOptions, VerifyOptions, json,
};
use std::{assert_matches, process::Command};

fn select_name(name: &str) -> Selection {
    Selection { method: Some(name.to_owned()), ..Selection::default() }
}

#[test]
fn verify_files_matches_command_in_every_format() {
    let paths = [FAULTY, CORRECT, "absent.log"];
    let report = reheat::verify_files(&paths, &VerifyFilesOptions::default()).unwrap();
    let run_command = |options| run_reheat(&format!("verify {} {options}", paths.join(" ")));
    assert_eq!(report.to_json(), run_command("--format json").json());
    assert_eq!(report.to_sarif(), run_command("--format sarif").stdout);
    assert_eq!(report.to_junit(), run_command("--format junit").stdout);
    let exit_code = report.get_status().get_exit_code().into();
    assert_eq!(report.to_string(), run_command("--verbose").exits(exit_code).stdout);
    assert_eq!(report.get_read_errors()[0].input, "absent.log");
    assert_eq!(report.get_methods()[0].findings[0].kind, "missing-oop");
}

#[test]
fn verify_files_applies_baseline_and_writes_page() {
    let (scratch, mut options) = (Scratch::new(), VerifyFilesOptions::default());
    let (baseline, page) = (scratch.get_path("known.json"), scratch.get_path("page.html"));
    run_reheat(&format!("verify {FAULTY} --save-baseline {baseline}")).exits(0);
    (options.baseline, options.html) = (Some(baseline.into()), Some(page.clone().into()));
    assert_eq!(reheat::verify_files(&[FAULTY], &options).unwrap().get_status(), Status::Clean);
    assert_contains(&read_text(&page), "2 findings in the baseline");

    options.baseline = Some(scratch.write("invalid.json", "[").into());
    assert_matches!(reheat::verify_files(&[FAULTY], &options), Err(Error::Baseline(_)));
    options.html = Some(scratch.write("notes.txt", "notes").into());
    assert_matches!(reheat::verify_files(&[FAULTY], &options), Err(Error::Output(_)));
}

#[test]
fn verify_options_disable_execution_and_select_address() {
    let (dump, mut options) = (Dump::open(FAULTY).unwrap(), VerifyOptions::default());
    (options.runs_dynamic_check, options.address) = (false, Some(0x7fb1214829a4));
    let report = dump.verify_with(&Selection::default(), &options).unwrap().remove(0);
    assert_eq!((&report.verdict, report.findings.len()), (&Verdict::Faulty, 1));
    assert!(!report.findings[0].observed());
    assert_eq!(dump.method("RawOop::make").unwrap().verify_with(&options), Ok(report));
}

#[test]
fn errors_have_typed_causes() {
    let Err(Error::Unreadable(cause)) = Dump::open("corpus/moarvm/rotr.log") else { panic!() };
    assert_eq!(cause.input, "corpus/moarvm/rotr.log");
    let dump = Dump::open(LEDGER).unwrap();
    assert_matches!(
        dump.method("Ledger::*"),
        Err(Error::Selection(SelectError::Several(names))) if names.len() > 1
    );
    assert_matches!(
        dump.verify_with(&select_name("Absent::*"), &VerifyOptions::default()),
        Err(Error::Selection(SelectError::Nothing))
    );
    assert_matches!(dump.method("Ledger::spread").unwrap().replay([1, 2]), Err(Error::Input(_)));
}

#[test]
fn replay_options_select_engine() {
    let (dump, mut options) = (Dump::open(LEDGER).unwrap(), ReplayOptions::default());
    options.engine = EngineKind::Native;
    let replay = dump.method("Ledger::spread").unwrap().replay_with([[3, 9, 40]], &options);
    assert_eq!(replay.unwrap().value(), Some(&json!(37)));

    let dump = Dump::open(corpus("stock/control-17.txt")).unwrap();
    let method = dump.method("Control::scaled").unwrap();
    let scenario = "stub = [{ call = 'factor', returns.double = 2.5 }]\ncase = [{ args = [4] }]";
    let replays = method.replay_scenario_with(scenario, &options).unwrap();
    assert_eq!(replays[0].value(), Some(&json!(10.0)));
}

#[test]
fn bench_and_disassemble_match_command() {
    let (dump, mut options) = (Dump::open(LEDGER).unwrap(), BenchOptions::default());
    let method = dump.method("Ledger::chain").unwrap();
    let selection = format!("{LEDGER} --id {}", method.header().id);
    options.duration = Some(std::time::Duration::from_millis(10));
    let benchmark = method.bench([[1, 2, 3]], &options).unwrap();
    let expected = run_reheat(&format!("bench {selection} --arg [1,2,3] --no-time --format json"));
    assert_eq!(expected.json()["instructions"], benchmark.counts.instructions);
    assert_matches!(benchmark.timing, Some(Ok(timing)) if timing.sample_count > 0);
    let benchmarks = method.bench_scenario("case = [{ args = [[1, 2, 3]] }]", &options).unwrap();
    assert_eq!(benchmarks[0].counts, benchmark.counts);
    assert_eq!(
        method.disassemble(&ListingOptions::default()).unwrap(),
        run_reheat(&format!("show {selection}")).stdout
    );
}

#[test]
fn compare_finds_difference_in_second_dump() {
    let dump = Dump::open(LEDGER).unwrap();
    let faulty_dump = Dump::open(corpus("commands/compare-c2-crash.log")).unwrap();
    let (selection, options) = (select_name("Ledger::interest"), CompareOptions::default());
    let report = dump.compare(&selection, Some(&faulty_dump), &options).unwrap();
    assert_eq!(report.status, Status::Findings);
    let [_, (version_index, _)] = report.comparison.difference.unwrap().replays;
    assert!(version_index >= 2, "the first dump's two versions are correct");
}

#[test]
fn capture_errors_are_typed() {
    let (scratch, options) = (Scratch::new(), CaptureOptions::default());
    let capture_command = |words: &[&str]| {
        let target = CaptureTarget::Command(words.iter().map(Into::into).collect());
        reheat::capture(&target, scratch.get_path("out.reheat"), &options)
    };
    assert_matches!(capture_command(&[]), Err(Error::Input(_)));
    assert_matches!(capture_command(&["true"]), Err(Error::IncompleteCapture(_)));
    assert_matches!(
        capture_command(&[&scratch.get_path("absent")]),
        Err(Error::Capture { cause, .. }) if matches!(*cause, CaptureError::Launch(..))
    );
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn capture_writes_snapshot_and_reaps_no_other_child() {
    let (scratch, java) = (Scratch::new(), get_jdk_home("21.0.10").join("bin/java"));
    let mut other_child = Command::new("true").spawn().unwrap();
    let script = format!("'{}' -Xbatch --list-modules > /dev/null", java.display());
    let target = CaptureTarget::Command(["sh", "-c", &script].map(Into::into).into());
    let path = scratch.get_path("out.reheat");
    let report = reheat::capture(&target, &path, &CaptureOptions::default()).unwrap();
    assert!(report.command_status.unwrap().success() && other_child.wait().unwrap().success());
    assert_eq!(Dump::open(path).unwrap().methods().len(), report.method_count);
}
