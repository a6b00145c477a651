//! Limits on address space, and on the size of a SARIF file.

use crate::scratch::Scratch;
use crate::{FAULTY, LEDGER, assert_contains, read_text, run_reheat, run_shell};
use serde_json::Value;

#[test]
fn every_command_gives_the_same_result_in_4_gb_of_address_space() {
    let call = format!("{LEDGER} --method Ledger::chain --arg [1,2,3]");
    let mut commands = vec![
        format!("list {LEDGER}"),
        format!("show {LEDGER}"),
        format!("verify {LEDGER} {FAULTY}"),
        format!("bench {call} --no-time"),
    ];
    for engine in ["unicorn", "native"] {
        commands.push(format!("replay {call} --engine {engine}"));
        commands.push(format!("replay {call} --engine {engine} --compare"));
        let timed = format!("reheat bench {call} --engine {engine} --time 0.01");
        assert_contains(
            &run_shell(&format!("ulimit -v 4000000; {timed}")).exits(0).stdout,
            "per call",
        );
    }
    for command in commands {
        let expected = run_reheat(&command);
        assert!(expected.code <= 1, "{expected:?}");
        for thread_count in [1, 500] {
            let script = format!(
                "set -f; ulimit -v 4000000; RAYON_NUM_THREADS={thread_count} reheat {command}"
            );
            assert_eq!(
                run_shell(&script).exits(expected.code).stdout,
                expected.stdout,
                "{command}"
            );
        }
    }
}

#[test]
fn engine_startup_failure_is_error() {
    // Enough to read a log, and too little for an emulator.
    let limit = "ulimit -v 80000; export MALLOC_ARENA_MAX=1";
    run_shell(&format!("{limit}; reheat verify {FAULTY} --no-run")).exits(1);
    let call = format!("{LEDGER} --method Ledger::spread --arg [1,2]");
    for command in [format!("verify {FAULTY}"), format!("replay {call}"), format!("bench {call}")] {
        let output = run_shell(&format!("set -f; {limit}; reheat {command}")).exits(2);
        assert_contains(&output.stderr, "raise `ulimit -v`");
    }
}

#[test]
fn sarif_is_truncated_to_github_limit_with_notification() {
    // Each slot far outside the frame is one finding.
    let entries: String = (0..1000).map(|index| format!("[{}]=Oop ", 8000 + 8 * index)).collect();
    let method = read_text(FAULTY).replacen("OopMap {}", &format!("OopMap {{{entries}}}"), 1);
    let last = read_text("corpus/real-bugs/early-load-17.0.3-faulty.txt");
    let scratch = Scratch::new();
    let log = scratch.write("many.log", method.repeat(25) + &last);
    let output = run_reheat(&format!("verify {log} --no-run --format sarif"));
    assert_eq!(output.code, 1);
    let run: &Value = &output.json()["runs"][0];
    let results = run["results"].as_array().unwrap();
    assert_eq!(results.len(), 25_000);
    assert!(results.iter().any(|result| result["ruleId"] == "not-an-oop"));
    let notifications = run["invocations"][0]["toolExecutionNotifications"].to_string();
    assert_contains(&notifications, "52 more findings are omitted");
}
