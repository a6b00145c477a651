//! The ways in which a call ends.

use crate::common::corpus;
use crate::{assert_contains, replay, replay_control, with_scenario};
use serde_json::json;

#[test]
fn c1_throws_with_the_source_line() {
    for (options, class, line) in [
        ("--method Control::ratio --arg 7 --arg 0", "ArithmeticException", 13),
        ("--method Control::inner --arg [1,2] --arg 2", "ArrayIndexOutOfBoundsException", 19),
        ("--method Control::inner --arg null --arg 0", "NullPointerException", 19),
    ] {
        let result =
            replay_control(&format!("{options} --compiler c1 --format json")).exits(0).json();
        assert_eq!(result["exception"], format!("java.lang.{class}"));
        assert_eq!(result["at"]["scope"][0]["line"], line);
    }
}

#[test]
fn c2_deoptimizes_with_the_reason() {
    for (options, reason) in [
        ("--method Control::ratio --arg 7 --arg 0", "div0_check"),
        ("--method Control::inner --arg [1,2] --arg -1", "range_check"),
        ("--method Control::inner --arg null --arg 0", "null_check"),
    ] {
        let result =
            replay_control(&format!("{options} --compiler c2 --format json")).exits(0).json();
        assert_eq!(result["outcome"], "deoptimized");
        assert_contains(result["reason"].as_str().unwrap(), reason);
    }
}

#[test]
fn the_one_overflowing_division_wraps() {
    for compiler in ["c1", "c2"] {
        let options =
            format!("--method Control::ratio --arg -2147483648 --arg -1 --compiler {compiler}");
        assert_eq!(replay_control(&options).exits(0).stdout, "returned -2147483648\n");
    }
}

#[test]
fn a_trap_rebuilds_the_interpreter_frame() {
    let dump = corpus("debug-build/ledger-17-debug-g1.txt.xz");
    insta::assert_snapshot!(replay(&dump, "--method Ledger::spread --arg [9,2]").exits(0).stdout);
}

#[test]
fn a_callee_matched_by_name_needs_the_assume_option() {
    let options = "--method Control::depth --arg 1000 --format json";
    let stopped = replay_control(options).exits(3).json();
    assert_contains(stopped["help"].as_str().unwrap(), "Control::depth matches by name");
    let assumed = replay_control(&format!("{options} --assume")).exits(0).json();
    assert_eq!(assumed["value"], 1000);
    assert_eq!(assumed["assumptions"], json!(["the call to depth runs Control::depth"]));
}

#[test]
fn endless_recursion_overflows_the_stack() {
    for compiler in ["c1", "c2"] {
        let options = format!(
            "--method Control::depth --arg -1 --assume --compiler {compiler} --format json"
        );
        assert_eq!(
            replay_control(&options).exits(0).json()["exception"],
            "java.lang.StackOverflowError"
        );
    }
}

#[test]
fn an_exception_unwinds_through_a_compiled_caller() {
    let scenario = "method = 'Control::outer'\ncompiler = 'c1'\nstub = [{ call = 'inner', runs = 'Control::inner' }]\n\
                    case = [{ args = [[5], 0] }, { args = [[5], 1] }]";
    let cases = with_scenario(scenario, replay_control).exits(0).json()["cases"].take();
    assert_eq!(with_scenario(scenario, replay_control).json()["unused"], json!([]));
    assert_eq!(cases[0]["value"], 6);
    assert_eq!(cases[1]["exception"], "java.lang.ArrayIndexOutOfBoundsException");
    assert_eq!(cases[1]["at"]["method"], "Control::inner");
}

#[test]
fn a_handler_runs_only_where_the_table_is_known() {
    let scenario = "method = 'Ledger::rejected'\ncompiler = 'c1'\ncase = [{ args = [[5, 1, 10]] }]\n\
                    stub = [{ call = '*', throws = 'java.lang.IllegalArgumentException' }]";
    let stock = with_scenario(scenario, crate::replay_ledger).exits(3).json();
    assert_contains(
        stock["reason"].as_str().unwrap(),
        "the exception handlers of Ledger::rejected",
    );
    let dump = corpus("debug-build/ledger-17-debug-g1.txt.xz");
    let debug = with_scenario(scenario, |options| replay(&dump, &format!("{options} --assume")));
    assert_eq!(debug.exits(0).json()["value"], 3);
}

#[test]
fn an_endless_loop_ends_at_the_budget() {
    let cyclic_list = r#"{"next":{"@id":1,"next":{"@ref":1}}}"#.replace("next", "ref@16");
    let options =
        format!("--method Control::cycleLength --arg {cyclic_list} --budget 100000 --format json");
    assert_contains(
        replay_control(&options).exits(3).json()["reason"].as_str().unwrap(),
        "--budget",
    );
}

#[test]
fn an_osr_method_starts_from_given_locals() {
    let listed = crate::common::reheat([
        "list",
        "--format",
        "json",
        corpus("stock/control-17.txt").to_str().unwrap(),
    ])
    .json();
    let is_osr =
        |method: &&serde_json::Value| method["osr"] == true && method["name"] == "Control::spin";
    let methods: Vec<_> = listed["methods"].as_array().unwrap().iter().filter(is_osr).collect();
    assert!(!methods.is_empty());
    for method in methods {
        // The slots of n, sum (two) and i. Control.main prints spin(1000).
        let options =
            format!("--id {} --descriptor (I)J --arg 1000 --arg {{}} --arg 0", method["id"]);
        // C2 compiled the loop before it had ever ended, so it traps at the exit.
        let end =
            if method["compiler"] == "c1" { "returned 8089364538683361052" } else { "unstable_if" };
        assert_contains(&replay_control(&format!("{options} --arg 0")).exits(0).stdout, end);
        assert_contains(&replay_control(&options).exits(3).stdout, "local variable");
    }
}

#[test]
fn a_trace_shows_each_change() {
    insta::assert_snapshot!(
        replay_control("--method Control::inner --arg [10,20] --arg 1 --trace").exits(0).stdout
    );
}

#[test]
fn a_call_to_the_interpreter_is_not_linked_to_its_caller() {
    let dump = corpus("replay/replay-self-link-a.txt");
    let options = r#"--method Facade::measure --arg {"int@12":0,"ref@16":{"int[]":[10,20,30]}}"#;
    assert_contains(
        &replay(&dump, options).exits(3).stdout,
        "measure, which leads to the interpreter",
    );
    let assumed = replay(&dump, &format!("{options} --assume")).exits(0);
    assert_contains(&assumed.stdout, "it does nothing and returns zero or null");
}

#[test]
fn a_trap_of_jdk_24_has_its_own_reason() {
    let options = "--method Main::test --arg true --format json";
    let result = replay(&corpus("replay/trap-reason-24.reheat"), options).exits(0).json();
    assert_eq!(result["reason"], "unstable_if");
}

#[test]
fn an_unknown_runtime_call_is_a_stop_that_quotes_its_name() {
    let log = std::fs::read_to_string(corpus("stock/control-17.txt")).unwrap();
    let renamed = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &renamed,
        log.replace("throw_range_check_failed Runtime1 stub", "grow_array (C3 runtime)"),
    )
    .unwrap();
    let options = "--method Control::inner --compiler c1 --arg [1,2] --arg 2";
    assert_contains(&replay(renamed.path(), options).exits(3).stdout, "`grow_array (C3 runtime)`");
}
