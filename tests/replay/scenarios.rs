//! Scenario files.

use crate::common::{corpus, root, shared};
use crate::{assert_contains, replay, replay_control, replay_ledger, with_scenario};
use serde_json::json;

fn scenario(name: &str) -> String {
    format!("--scenario {}", root().join("harness/scenarios").join(name).display())
}

#[test]
fn cases_run_by_field_name_on_every_release() {
    for release in [17, 21, 25] {
        let output =
            replay(&corpus(&format!("stock/ledger-{release}.txt")), &scenario("ledger-total.toml"));
        assert_eq!(
            output.exits(0).stdout,
            "two of three: returned 200\nno such account: returned 0\n2 cases: 0 failed, 0 stopped\n"
        );
    }
}

#[test]
fn a_failed_expectation_exits_1_and_says_where() {
    let scenario = "method = 'Ledger::interest'\ncompiler = 'c1'\n\
                    case = [{ args = [[1, 0.25], 0], expect = { value = 0.75, args = [[0.75, -0.0], 0] } }]";
    let result = with_scenario(scenario, replay_ledger).exits(1).json();
    assert_eq!(result["failures"], json!(["expected argument 0[1] to be -0.0, found 0.0"]));
}

#[test]
fn statics_are_requested_supplied_and_reported() {
    assert_contains(
        &replay_control("--method Control::next").exits(3).stdout,
        "static field at offset",
    );
    let scenario = "method = 'Control::next'\nstatics.Control = { 'long@120' = 42, 'int@128' = 7 }";
    for compiler in ["c1", "c2"] {
        let result = with_scenario(scenario, |options| {
            replay_control(&format!("{options} --compiler {compiler}"))
        })
        .exits(0)
        .json();
        // Control.main prints this for a seed of 42.
        let value = json!(-7964744663189004623i64);
        assert_eq!(result["value"], value);
        assert_eq!(result["statics"], json!({ "Control": { "int@128": 8, "long@120": value } }));
    }
}

#[test]
fn a_constant_array_is_requested_and_supplied() {
    let stopped = replay_control("--method Control::weigh --arg 2 --format json").exits(3).json();
    let address = stopped["reason"].as_str().unwrap().rsplit(' ').next().unwrap();
    let scenario = format!(
        "method = 'Control::weigh'\nconstants.{address} = [3, 1, 4, 1, 5]\ncase = [{{ args = [2] }}]"
    );
    assert_eq!(with_scenario(&scenario, replay_control).exits(0).json()["value"], 40);
}

#[test]
fn a_stub_must_give_the_result_that_the_code_reads() {
    let scenario = |stub| {
        format!(
            "method = 'Control::scaled'\ncase = [{{ args = [4] }}]\n[[stub]]\ncall = 'factor'\n{stub}"
        )
    };
    assert_eq!(
        with_scenario(&scenario("returns.double = 2.5"), replay_control).exits(0).json()["value"],
        10.0
    );
    let silent = with_scenario(&scenario(""), replay_control).exits(3).json();
    assert_contains(silent["reason"].as_str().unwrap(), "the value that the stubbed call to");
}

#[test]
fn a_stub_can_return_a_different_value_for_each_call() {
    let scenario = "method = 'Ledger::fees'\nstub = [{ call = 'on', returns_each = [100, 20, 3] }]\n\
                    case = [{ args = [[{ class = 'Other' }], [1, 2, 3]] }]";
    assert_eq!(with_scenario(scenario, replay_ledger).exits(0).json()["value"], 123);
}

#[test]
fn a_virtual_call_dispatches_on_the_receiver() {
    let rules = r#"[{"class":"Ledger$Flat"},{"class":"Ledger$Share"},{"class":"Ledger$Free"}]"#;
    let options = format!(
        "--method Ledger::fees --arg {rules} --arg [1,500,7,1,1000] --assume --format json"
    );
    let result = replay_ledger(&options).exits(0).json();
    assert_eq!(result["value"], 25 + 10 + 25 + 20);
    assert_eq!(result["assumptions"].as_array().unwrap().len(), 3);
}

#[test]
fn scenario_errors_are_named() {
    for (scenario, message) in [
        ("methd = 'x'", "line 1"),
        ("version = 2\nnew_key = 1", "format 2"),
        ("stub = [{ call = 'f', returns = 1, throws = 'E' }]", "only one of"),
        ("case = [{ expect.outcome = 'passed' }]", "`passed` is no outcome"),
        ("method = 'Ledger::total'\nvm.oops = 'off'", "contradicts the code"),
        ("method = 'Ledger::total'\ndescriptor = '()V'", "has the descriptor"),
        ("method = 'Ledger::total'\nclasses.A.fields.f = 'int'", "`int@12`"),
    ] {
        assert_contains(&with_scenario(scenario, replay_ledger).exits(2).stderr, message);
    }
}

#[test]
fn templates_name_what_a_method_needs() {
    for (name, method) in [("fields", "cycleLength"), ("statics", "next"), ("stub", "scaled")] {
        let template = replay_control(&format!("--method Control::{method} --compiler c1 --init"))
            .exits(0)
            .stdout;
        insta::assert_snapshot!(format!("skeleton_{name}"), template);
        let result =
            with_scenario(&template, |options| replay_control(&format!("{options} --compiler c1")));
        assert_ne!(result.exits(0).json()["outcome"], "stopped");
    }
}

#[test]
#[ignore = "reads the shared seeds"]
fn the_seed_replays_down_both_branches() {
    let seed = shared("seeds/compress-jmh-fastdebug.txt");
    for compiler in ["c1", "c2"] {
        let options =
            format!("{} --compiler {compiler} --format json --trace", scenario("compress.toml"));
        let cases = replay(&seed, &options).exits(0).json()["cases"].take();
        let calls_decompress =
            |case: usize| cases[case]["trace"].to_string().contains("Decompressor::decompress");
        assert!(!calls_decompress(0) && calls_decompress(1));
        // C2 inlined the constructor, which writes the magic number and options of a 16-bit LZW file.
        let written = if compiler == "c2" {
            json!([31, -99, -112, 0, 0, 0])
        } else {
            json!([0, 0, 0, 0, 0, 0])
        };
        assert_eq!(cases[0]["args"][3], written);
    }
}

#[test]
fn a_stub_that_matches_no_call_is_reported_in_every_format() {
    let dump = corpus("replay/probe.reheat");
    let options = format!("--scenario {}", corpus("replay/unused-stub.toml").display());
    let message = "the stub for `java.lang.String::equals` was never called";
    assert_contains(&replay(&dump, &options).exits(3).stdout, message);
    let document = replay(&dump, &format!("{options} --format json")).exits(3).json();
    assert_contains(document["unused"][0].as_str().unwrap(), message);
}

#[test]
fn entries_that_no_case_uses_are_warnings() {
    let scenario = "method = 'Control::depth'\ncompiler = 'c1'\nstub = [{ call = 'depth', returns = 1 }]\n\
                    statics.Control.'int@200' = 1\nconstants.0x1234 = []\ncase = [{ args = [0] }]";
    let unused =
        |scenario: &str| with_scenario(scenario, replay_control).exits(0).json()["unused"].take();
    let data = [
        "the constant at 0x1234 was never read",
        "the static field Control.int@200 was never read",
    ];
    assert_eq!(
        unused(scenario),
        json!(["the stub for `depth` was never called", data[0], data[1]])
    );
    assert_eq!(unused(&scenario.replace("[0] }", "[0] }, { args = [3] }")), json!(data));
}
