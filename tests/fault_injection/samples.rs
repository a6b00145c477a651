//! Verdicts on real dumps, correct and faulty.

use crate::common::{corpus, reheat, shared};
use reheat::internals::read::Dump;
use reheat::internals::verify::{Options, Verdict, verify_methods};
use serde_json::{Value, json};
use std::path::Path;

fn verify_file(file: &Path, options: &[&str], expected_code: i32) -> Value {
    reheat([&["verify", file.to_str().unwrap(), "--format", "json"], options].concat())
        .exits(expected_code)
        .json()
}

/// Each finding's kind and location, and whether the dynamic check reproduced it.
fn get_findings(report: &Value) -> Vec<Value> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| json!([finding["kind"], finding["location"], finding["observed"]]))
        .collect()
}

#[test]
fn correct_dumps_are_clean_and_their_safepoints_are_reached() {
    for directory in crate::CORRECT_DUMPS {
        let summary = &verify_file(&corpus(directory), &[], 0)["summary"];
        let [reached_count, safepoint_count] =
            ["observed", "safepoints"].map(|key| summary[key].as_f64().unwrap());
        assert!(
            reached_count >= 0.95 * safepoint_count && safepoint_count > 0.0,
            "{directory}: {summary}"
        );
    }
}

/// The proof covers every path, so even a forced path must show no fault at a proved safepoint.
#[test]
fn no_execution_contradicts_a_proof() {
    let options = Options { trusts_forced_paths: true, ..Options::default() };
    let (mut proved_count, mut contradictions) = (0, Vec::new());
    for file in crate::list_correct_dumps() {
        let dump = Dump::open(&file).unwrap();
        let indexes = Vec::from_iter(0..dump.headers().len());
        for report in verify_methods(&dump, &indexes, &options, &|_| ()) {
            proved_count += report.proved;
            if let Verdict::Unchecked(reason) = &report.verdict
                && reason.contains("contradicts the proof")
            {
                let findings = Vec::from_iter(
                    report.findings.iter().map(|it| (it.pc, &it.message, &it.witness)),
                );
                contradictions.push(format!(
                    "{} --id {}: {reason}: {findings:x?}",
                    dump.name(),
                    report.header.id
                ));
            }
        }
    }
    println!("{proved_count} proved safepoints");
    assert!(proved_count > 0 && contradictions.is_empty(), "{}", contradictions.join("\n"));
}

#[test]
fn real_bugs_are_found_and_their_fixes_are_clean() {
    for (name, kind, location) in
        [("raw-oop", "missing-oop", "[32]"), ("early-load", "not-an-oop", "[20]")]
    {
        let file = corpus(&format!("real-bugs/{name}-17.0.3-faulty.txt"));
        for (options, is_observed) in [(&[][..], true), (&["--no-run"], false)] {
            assert_eq!(
                get_findings(&verify_file(&file, options, 1)),
                vec![json!([kind, location, is_observed]); 2]
            );
        }
    }
    for name in ["raw-oop-17.0.8", "early-load-21.0.10", "stale-align-25.0.2"] {
        verify_file(&corpus(&format!("real-bugs/{name}-correct.txt")), &[], 0);
    }
}

#[test]
fn directed_execution_forces_a_conditional_move() {
    let correct =
        std::fs::read_to_string(corpus("real-bugs/stale-align-25.0.2-correct.txt")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, correct.replace("bf04 0000", "bf20 0000")).unwrap();
    assert_eq!(
        get_findings(&verify_file(file.path(), &[], 1))[0],
        json!(["stale-address", "[24]", true])
    );
}

#[test]
fn scenario_selects_its_method_and_must_match_its_parameters() {
    let ledger = corpus("stock/ledger-17.txt");
    let report = verify_file(&ledger, &["--scenario", "harness/scenarios/ledger-total.toml"], 0);
    assert_eq!(report["summary"]["methods"], 2);
    let invalid_scenario = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&invalid_scenario, "method = 'Ledger::total'\n[[case]]\nargs = [1]").unwrap();
    let report =
        verify_file(&ledger, &["--scenario", invalid_scenario.path().to_str().unwrap()], 3);
    assert!(report["unchecked"][0]["reason"].as_str().unwrap().contains("expected 2"), "{report}");
}

#[test]
#[ignore = "reads REHEAT_SHARED"]
fn dynamic_check_reaches_every_safepoint_of_the_jmh_log() {
    let summary = &verify_file(&shared("seeds/compress-jmh-fastdebug.txt"), &[], 0)["summary"];
    assert_eq!((&summary["safepoints"], &summary["observed"]), (&json!(74), &json!(74)));
}

#[test]
#[ignore = "reads REHEAT_SHARED"]
fn injected_faults_are_detected_in_a_debug_build_log() {
    let scores = crate::score_files(
        &[shared("samples/debug-build/javac-17-debug-g1.txt.xz")],
        500,
        &Default::default(),
    );
    let traps = &scores[&crate::Mutation::TrapEntryDropped];
    assert!(traps.injected_count >= 50 && traps.get_detection_percent() >= 99.0, "{traps:?}");
}
