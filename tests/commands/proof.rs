//! Every format reports the proved and the unproved safepoints.

use crate::scratch::Scratch;
use crate::{CORRECT, FAULTY, LEDGER, assert_contains, read_text, run_reheat};
use reheat::{Status, VerifyFilesOptions};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Selects a method of `LEDGER` that has two safepoints, and no reference that is live at them.
const PROVED_METHOD: &str = "--id 32 --no-run";

fn get_rows<'a>(document: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    document[key].as_array().unwrap().iter()
}

#[test]
fn each_safepoint_is_proved_faulty_or_unproved() {
    let report = run_reheat(&format!("verify {LEDGER} {FAULTY} --no-run --format json")).json();
    let get_key = |row: &Value| format!("{} {} {}", row["file"], row["id"], row["pc"]);
    let rows = get_rows(&report, "findings").chain(get_rows(&report, "unproved"));
    let other_count = rows.map(get_key).collect::<BTreeSet<_>>().len() as u64;
    let summary = &report["summary"];
    assert_eq!(summary["safepoints"], summary["proved"].as_u64().unwrap() + other_count);
    let mut reason_counts = BTreeMap::<_, u64>::new();
    for row in get_rows(&report, "unproved") {
        *reason_counts.entry(row["reason"].as_str().unwrap()).or_default() += 1;
    }
    assert!(!reason_counts.is_empty());
    assert_eq!(summary["unproved_reasons"], Value::from_iter(reason_counts));
}

#[test]
fn require_proof_changes_only_a_clean_exit_code() {
    for (arguments, default_code, strict_code) in [
        (format!("{CORRECT} --no-run"), 0, 3),
        (format!("{LEDGER} {PROVED_METHOD}"), 0, 0),
        (format!("{LEDGER} {FAULTY} --no-run"), 1, 1),
        (format!("{CORRECT} absent.log --no-run"), 2, 2),
    ] {
        run_reheat(&format!("verify {arguments}")).exits(default_code);
        run_reheat(&format!("verify {arguments} --require-proof")).exits(strict_code);
    }
}

#[test]
fn every_format_has_reasons_and_required_proof_adds_safepoints() {
    // A stock log has no scope values, so what deoptimization reads in this method is unknown.
    let command = format!("verify {CORRECT} --no-run");
    let report = run_reheat(&format!("{command} --format json")).json();
    let [pc, reason] = ["pc", "reason"].map(|key| report["unproved"][0][key].as_str().unwrap());
    for (option, exit_code, lists_safepoints) in [("", 0, false), ("--require-proof", 3, true)] {
        let command = format!("{command} {option}");
        let outputs = ["text", "sarif", "junit"].map(|format| {
            run_reheat(&format!("{command} --format {format}")).exits(exit_code).stdout
        });
        let page = Scratch::new().render_page(&Vec::from_iter(command.split_whitespace()));
        for output in outputs.iter().chain([&page]) {
            assert_contains(output, &format!("({reason})"));
            assert_eq!(output.contains(pc), lists_safepoints, "{output}");
        }
        let [text, _, junit] = &outputs;
        assert!(text.ends_with(&format!(", {} proved\n", report["summary"]["proved"])), "{text}");
        assert_eq!(text.lines().last().unwrap().starts_with("ok"), exit_code == 0);
        assert_eq!(junit.contains("type=\"unproved\""), lists_safepoints);
    }
}

#[test]
fn baseline_does_not_accept_unproved_safepoint() {
    let scratch = Scratch::new();
    let command = format!("verify {CORRECT} {FAULTY} --no-run");
    let baseline = scratch.get_path("known.json");
    run_reheat(&format!("{command} --require-proof --save-baseline {baseline}")).exits(3);
    run_reheat(&format!("{command} --require-proof --baseline {baseline}")).exits(3);
    run_reheat(&format!("{command} --baseline {baseline}")).exits(0);
}

#[test]
fn library_requires_proof() {
    let mut options = VerifyFilesOptions::default();
    (options.requires_proof, options.verify.runs_dynamic_check) = (true, false);
    let report = reheat::verify_files(&[CORRECT], &options).unwrap();
    assert_eq!(report.get_status(), Status::Incomplete);
    let unproved_count: usize =
        report.get_methods().iter().map(|method| method.unproved.len()).sum();
    let summary = report.get_summary();
    assert_eq!(summary.proved_count + unproved_count as u64, summary.safepoint_count);
}

#[test]
fn missing_barrier_is_reported_in_every_format_and_accepted_by_baseline() {
    // Replaces the card check of `Ledger$Entry::<init>` with nops.
    let log = read_text(LEDGER).replace("03fa 803f | 0475 4548", "03fa 9090 | 9090 9048");
    let scratch = Scratch::new();
    let command = format!("verify {} --id 43", scratch.write("faulty.log", log));
    for format in ["text", "sarif", "junit"] {
        let output = run_reheat(&format!("{command} --format {format}")).exits(1);
        assert_contains(&output.stdout, "missing-barrier");
    }
    let finding = &run_reheat(&format!("{command} --format json")).json()["findings"][0];
    assert_eq!(finding["steps"][0]["instruction"], "mov     [r14+0x18], r8d");
    assert_eq!(finding["steps"][0]["role"], "access");
    let page = scratch.render_page(&Vec::from_iter(command.split_whitespace()));
    assert_contains(&page, "◀ a reference is stored here");
    let baseline = scratch.get_path("known.json");
    run_reheat(&format!("{command} --save-baseline {baseline}")).exits(0);
    run_reheat(&format!("{command} --baseline {baseline}")).exits(0);
}
