//! What a baseline of `verify` accepts, and what saving it keeps.

use crate::scratch::Scratch;
use crate::{CORRECT, FAULTY, assert_contains, read_text, run_reheat, run_shell};
use serde_json::Value;

const ORIGINAL: &str = "corpus/commands/baseline-old.log";
const OVERLOAD: &str = "corpus/commands/baseline-overload.log";
const EARLY_LOAD: &str = "corpus/real-bugs/early-load-17.0.3-faulty.txt";

/// What reheat 0.1.0 wrote for `FAULTY`.
const RELEASED_BASELINE: &str = r#"{"schema": 1, "accepted": {
    "dba0462064116988": {"kind": "missing-oop", "method": "RawOop::make"},
    "dba0472064116b3b": {"kind": "missing-oop", "method": "RawOop::make"}}}"#;

fn count_entries(path: &str) -> usize {
    serde_json::from_str::<Value>(&read_text(path)).unwrap()["accepted"].as_object().unwrap().len()
}

#[test]
fn overload_or_other_location_is_new_finding() {
    let scratch = Scratch::new();
    let baseline = scratch.get_path("known.json");
    run_reheat(&format!("verify {ORIGINAL} --save-baseline {baseline}")).exits(0);
    run_reheat(&format!("verify {ORIGINAL} --baseline {baseline}")).exits(0);
    run_reheat(&format!("verify {OVERLOAD} --baseline {baseline}")).exits(1);
    // The same bytecode, with the reference in `[32]` where the baseline has `[8]`.
    run_reheat(&format!("verify {FAULTY} --baseline {baseline}")).exits(1);
}

#[test]
fn input_without_descriptors_matches_entry_with_descriptor() {
    let scratch = Scratch::new();
    let text = read_text(FAULTY);
    let lines: Vec<_> = text.lines().filter(|line| !line.contains("# {method}")).collect();
    let without_descriptors = scratch.write("without_descriptors.log", lines.join("\n"));
    for (name, saved, checked) in
        [("a.json", FAULTY, &*without_descriptors), ("b.json", &without_descriptors, FAULTY)]
    {
        let baseline = scratch.get_path(name);
        run_reheat(&format!("verify {saved} --save-baseline {baseline}")).exits(0);
        run_reheat(&format!("verify {checked} --baseline {baseline}")).exits(0);
    }
}

#[test]
fn released_baseline_accepts_its_findings_and_saving_upgrades_it() {
    let scratch = Scratch::new();
    let baseline = scratch.write("known.json", RELEASED_BASELINE);
    let output = run_reheat(&format!("verify {FAULTY} --baseline {baseline}")).exits(0);
    assert_contains(&output.stdout, "2 findings by entries that name no descriptor or location");
    run_reheat(&format!("verify {EARLY_LOAD} --baseline {baseline}")).exits(1);

    run_reheat(&format!("verify {EARLY_LOAD} --save-baseline {baseline}")).exits(0);
    run_reheat(&format!("verify {FAULTY} {EARLY_LOAD} --baseline {baseline}")).exits(0);
    run_reheat(&format!("verify {FAULTY} --save-baseline {baseline}")).exits(0);
    assert_eq!(count_entries(&baseline), 4);
    let output = run_reheat(&format!("verify {FAULTY} --baseline {baseline}")).exits(0);
    assert!(!output.stdout.contains("no descriptor"), "{}", output.stdout);
}

#[test]
fn only_complete_run_removes_entry() {
    let scratch = Scratch::new();
    let baseline = scratch.get_path("known.json");
    run_reheat(&format!("verify {FAULTY} --save-baseline {baseline}")).exits(0);
    let saved = read_text(&baseline);
    let truncated = scratch.write("truncated.log", &read_text(FAULTY)[..3500]);
    for (arguments, code) in [
        ("absent.log".to_owned(), 2),
        (format!("{CORRECT} absent.log"), 2),
        (format!("{CORRECT} {truncated}"), 3),
        (format!("{CORRECT} {FAULTY} --shard 1/2"), 0),
        (format!("{FAULTY} --shard 2/2"), 3),
        (format!("{CORRECT} --method RawOop::*"), 0),
        (format!("{FAULTY} --method Absent::*"), 2),
        (format!("{FAULTY} --at 0x7fb1214829a4"), 0),
        (format!("{CORRECT} --no-run"), 0),
        ("corpus/commands/total.log".to_owned(), 0),
    ] {
        run_reheat(&format!("verify {arguments} --save-baseline {baseline}")).exits(code);
        assert_eq!(read_text(&baseline), saved, "{arguments}");
    }
    let output = run_reheat(&format!("verify {CORRECT} --baseline {baseline}")).exits(0);
    assert_contains(&output.stdout, "no finding of this run matches 2 of the baseline's 2 entries");
    run_reheat(&format!("verify {CORRECT} --save-baseline {baseline}")).exits(0);
    assert_eq!(count_entries(&baseline), 0);
}

#[test]
fn concurrent_shards_save_into_one_baseline() {
    let scratch = Scratch::new();
    let (baseline, files) =
        (scratch.get_path("known.json"), format!("{FAULTY} {EARLY_LOAD} {OVERLOAD}"));
    let save = format!("reheat verify {files} --shard $shard/3 --save-baseline {baseline}");
    run_shell(&format!("for shard in 1 2 3; do {save} & done; wait")).exits(0);
    run_reheat(&format!("verify {files} --baseline {baseline}")).exits(0);
}
